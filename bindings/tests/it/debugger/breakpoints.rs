//! Where the game stops.

use overlua::Sandbox;

use super::*;

#[test]
fn a_breakpoint_stops_once_for_each_visit_and_shows_layers_scopes_and_rust_bodies() {
    for configure in [|builder| builder, |builder: ScriptsBuilder| builder.on_mod_error(|_| ())] {
        let game = Game::with(&[UNIT, MANIFEST, MOD], 0.into(), configure);
        let mut client = game.break_at("unit.lua", &[5, 12]);
        for _ in 0..2 {
            let dealt = game.eval("local dealt = unit:hit(5) return dealt");
            assert_eq!(client.stopped("breakpoint"), "unit.lua:5");
            client.resume();
            client.stopped("breakpoint");
            assert_eq!(
                client.stack_of(json!(1)),
                [
                    "armor [unit, host] unit.lua:12",
                    "hit [native]",
                    "hit [unit, host] unit.lua:5",
                    "hit [hard:unit, mod hard] hard:unit.lua:6",
                    "main chunk [host] eval:1",
                ]
            );
            let path = PathBuf::from(client.frames[3]["source"]["path"].as_str().unwrap());
            assert_eq!(fs::read_to_string(path).unwrap(), MOD.1);
            client.resume();
            assert_eq!(dealt.wait(), Ok(8));
        }
    }
}

#[test]
fn a_breakpoint_moves_to_a_line_with_code_or_says_why_not() {
    let game = Game::new(&[UNIT]);
    let mut client = game.attach();
    let lines = json!([{ "line": 9 }, { "line": 10 }, { "line": 99 }]);
    let set = client.set_breakpoints(json!({ "path": game.path("unit.lua") }), lines.clone());
    assert_eq!([&set[0]["line"], &set[1]["line"]], [12, 12]);
    assert_eq!(set[2]["message"], "there is no code on this line or after it");
    let set = client.set_breakpoints(json!({ "path": game.path("absent.lua") }), lines);
    assert_eq!(set[0]["verified"], false);
}

#[test]
fn conditions_and_log_messages_see_the_frame() {
    let text = "local sum = 0\nfor i = 1, 4 do\n  sum = sum + i\n  sum = sum + 0\nend\nreturn sum";
    let game = Game::new(&[("sum.lua", text)]);
    let mut client = game.attach();
    let all = json!([
        { "line": 3, "condition": "i == 3" },
        { "line": 4, "condition": "i == 2", "logMessage": "{'sum'} is {sum} of {#{1, 2}} {" },
        { "line": 6, "condition": "sum.x.y" },
    ]);
    client.set_breakpoints(json!({ "path": game.path("sum.lua") }), all);
    let sum = game.eval("return (require('sum'))");
    assert_eq!(client.event("output")["output"], "sum is 3 of 2 {\n");
    assert_eq!(client.stopped("breakpoint"), "sum.lua:3");
    assert_eq!(client.evaluate("i").unwrap(), "3");
    client.resume();
    let complaint = client.event("output");
    assert!(complaint["output"].as_str().unwrap().starts_with("the condition `sum.x.y` fails"));
    assert_eq!(client.stopped("breakpoint"), "sum.lua:6");
    client.resume();
    assert_eq!(sum.wait(), Ok(10));
}

#[test]
fn a_breakpoint_survives_a_reload_of_its_module_and_of_its_mod() {
    let game = Game::new(&[UNIT, MANIFEST, MOD]);
    let mut client = game.break_at("unit.lua", &[13]);
    client.set_breakpoints(json!({ "path": game.path(MOD.0) }), json!([{ "line": 4 }]));
    fs::write(game.path("unit.lua"), UNIT.1.replace("armor = 2", "armor = 3")).unwrap();
    game.start(|scripts, world| {
        scripts.reload(world, "unit").unwrap();
        scripts.reload_mod(world, "hard").unwrap();
    })
    .wait();
    let dealt = game.eval("return unit:hit(5)");
    assert_eq!(client.stopped("breakpoint"), "hard:unit.lua:4");
    client.resume();
    assert_eq!(client.stopped("breakpoint"), "unit.lua:13");
    client.resume();
    assert_eq!(dealt.wait(), Ok(7));
}

#[test]
fn a_text_patch_has_a_source_and_breakpoints() {
    const TEXT: &str = "return { armor = function()\n  local armor = 4\n  return armor\nend }";
    let game = Game::new(&[]);
    let mut client = game.attach();
    client.set_breakpoints(json!({ "name": "patch fix" }), json!([{ "line": 2 }]));
    game.start(|scripts, world| {
        _ = scripts.patch_with::<Unit>(world, Patch::source("fix", TEXT)).unwrap()
    })
    .wait();
    let dealt = game.eval("return unit:hit(5)");
    assert_eq!(client.stopped("breakpoint"), "patch fix:2");
    let source = client.frames[0]["source"].clone();
    assert_eq!(client.ask("loadedSources", Json::Null)["sources"], json!([source]));
    let text = client.ask("source", json!({ "sourceReference": source["sourceReference"] }));
    assert_eq!(text["content"], TEXT);
    client.set_breakpoints(source, json!([{ "line": 3 }]));
    client.resume();
    assert_eq!(client.stopped("breakpoint"), "patch fix:3");
    client.resume();
    assert_eq!(dealt.wait(), Ok(1));
}

#[test]
fn a_breakpoint_is_found_after_a_caught_error_and_in_calls_that_were_already_running() {
    let text = "local function fail() error('no') end
local function inner()
  return 1
end
local co = coroutine.wrap(function()
  coroutine.yield()
  inner()
end)
co()
inner()
pcall(fail)
co()
return 7";
    let game = Game::new(&[("flow.lua", text)]);
    let mut client = game.break_at("flow.lua", &[3]);
    let done = game.eval("return (require('flow'))");
    assert_eq!(client.stopped("breakpoint"), "flow.lua:3");
    let lines = json!([{ "line": 7 }, { "line": 12 }, { "line": 13 }]);
    client.set_breakpoints(json!({ "path": game.path("flow.lua") }), lines);
    for place in ["flow.lua:12", "flow.lua:7", "flow.lua:13"] {
        client.resume();
        assert_eq!(client.stopped("breakpoint"), place);
    }
    client.resume();
    assert_eq!(done.wait(), Ok(7));
}

#[test]
#[cfg(not(feature = "luajit"))]
fn line_events_are_on_only_in_a_function_with_a_breakpoint() {
    let text = "local M = {}
function M.plain() local on = has_lines() return on end
function M.marked(never)
  local before, within = has_lines(), M.plain()
  if never then
    print(never)
  end
  return before * 100 + within * 10 + has_lines()
end
return M";
    let game = Game::new(&[("m.lua", text)]);
    game.start(|scripts, _| {
        let has_lines = scripts.lua().create_function(|lua, ()| {
            // SAFETY: the thread is running this function.
            let mask = unsafe { overlua::mlua::ffi::lua_gethookmask(lua.current_thread().state()) };
            Ok(i32::from(mask & overlua::mlua::ffi::LUA_MASKLINE != 0))
        });
        scripts.lua().globals().set("has_lines", has_lines.unwrap()).unwrap();
    })
    .wait();
    let _client = game.break_at("m.lua", &[6]);
    assert_eq!(game.eval("return require('m').marked()").wait(), Ok(101));
    assert_eq!(game.eval("return require('m').plain()").wait(), Ok(0));
}

#[test]
fn a_mods_clock_stops_while_it_is_paused() {
    const LIMIT: Duration = Duration::from_millis(700);
    let configure =
        |builder: ScriptsBuilder| builder.sandbox(Sandbox::new().time(LIMIT)).profile_mods(true);
    let game = Game::with(&[MANIFEST, MOD], 0.into(), configure);
    let mut client = game.break_at(MOD.0, &[4]);
    let dealt = game.eval("return unit:hit(5)");
    client.stopped("breakpoint");
    thread::sleep(LIMIT + Duration::from_millis(100));
    assert_eq!(client.evaluate("os and os.execute").unwrap(), "nil");
    client.resume();
    assert_eq!(dealt.wait(), Ok(9));
    assert!(game.start(|scripts, _| scripts.mods()[0].time()).wait() < LIMIT);
}

#[test]
fn a_mods_limits_hold_while_line_events_come_and_go() {
    let text = "local function other() end
return { armor = function(self)
  while true do
    other()
    if not self then
      other()
    end
  end
end }";
    let configure = |builder: ScriptsBuilder| builder.sandbox(Sandbox::new().instructions(50_000));
    let game = Game::with(&[MANIFEST, (MOD.0, text)], 0.into(), configure);
    let _client = game.break_at(MOD.0, &[6]);
    let error = game.eval("return unit:armor()").wait().unwrap_err();
    assert!(error.contains("used up its budget of 50000 instructions"), "{error}");
}

#[test]
fn an_error_stops_once_where_it_is_raised() {
    let text = "return { armor = function(self)
  pcall(error, 'caught')
  local reason = 'rust'
  error(raised or reason)
end }";
    let game = Game::new(&[("unit.lua", text)]);
    let mut client = game.attach();
    client.ask("setExceptionBreakpoints", json!({ "filters": ["error"] }));
    for call in ["return unit:hit(1)", "raised = {} return unit:hit(1)"] {
        let failed = game.eval(call);
        assert_eq!(client.stopped("exception"), "unit.lua:4");
        assert_eq!(client.evaluate("reason").unwrap(), "\"rust\"");
        client.evaluate("error('another')").unwrap_err();
        client.resume();
        let error = failed.wait().unwrap_err();
        assert!(!error.contains("another"), "{error}");
    }
    client.ask("setExceptionBreakpoints", json!({ "filters": [] }));
    game.eval("return unit:hit(1)").wait().unwrap_err();
}

#[test]
fn every_line_that_takes_a_breakpoint_is_reached() {
    let text = "local sum = 0
local function add(a,
    b)
  sum = sum
    + a + b
end
local double = function(n) -- a header
  sum = sum + n
end
while true do
  add(1, 2)
  if sum > 0 then
    double(sum)
  end
  break
end
repeat
  local list = {
    --[[ a long
    comment ]]
    one = 1,
  }
  sum =
    sum + list.one
until true
for _ = 1, 2 do
  pcall(function()
    add(0, 0)
  end)
end
return sum";
    for text in [text.to_owned(), text.replace('\n', "\r\n") + "\r\n"] {
        let game = Game::new(&[("lines.lua", &text)]);
        let mut client = game.attach();
        let all = (1..=31).map(|line| json!({ "line": line, "logMessage": line.to_string() }));
        let set = client.set_breakpoints(json!({ "path": game.path("lines.lua") }), all.collect());
        for (asked, moved) in [(1, 1), (8, 8), (11, 11), (14, 15), (27, 27), (28, 28), (31, 31)] {
            // LuaJIT has an instruction for more of the lines.
            assert!(
                set[asked - 1]["line"] == moved || (IS_JIT && asked != moved),
                "{asked}: {set}"
            );
        }
        assert_eq!(game.eval("return (require('lines'))").wait(), Ok(7));
        client.ask("threads", Json::Null);
        for line in 1..=31 {
            let is_its_own = |event: &Json| event["body"]["output"] == format!("{line}\n");
            assert!(client.events.iter().any(is_its_own), "{line}: {}", set[line - 1]);
        }
    }
}

#[test]
fn a_log_message_and_the_console_of_a_running_game_show_the_parts_of_a_value() {
    let text = "local list = { 1, { x = 2 } }
local named = setmetatable({}, { __tostring = function() return 'its name' end })
local _, problem = pcall(function() unit.health = 'x' end)
local last = 0
return last";
    let game = Game::new(&[("parts.lua", text)]);
    let mut client = game.attach();
    assert_eq!(
        client.evaluate("unit.at, unit.bag").unwrap(),
        r#"Point { x = 0, y = 0 }, { "rope" }"#
    );
    let all = json!([{ "line": 4, "logMessage": "{list}, {unit.at}, {named}" }, { "line": 5 }]);
    client.set_breakpoints(json!({ "path": game.path("parts.lua") }), all);
    let last = game.eval("return (require('parts'))");
    let logged = "{ 1, { x = 2 } }, Point { x = 0, y = 0 }, its name\n";
    assert_eq!(client.event("output")["output"], logged);
    client.stopped("breakpoint");
    let problem = &client.variables(&["Locals"])["problem"];
    assert!(problem.contains("Unit.health must be"), "{problem}");
    assert_eq!(client.evaluate("Task.Start(nil, function() end)").unwrap(), "Task");
    client.resume();
    assert_eq!(last.wait(), Ok(0));
}

#[test]
fn a_profile_leaves_out_a_stop_and_its_evaluations() {
    const PAUSE: Duration = Duration::from_secs(1);
    for start in [overlua::Profiler::start, overlua::Profiler::start_detailed] {
        let game = Game::new(&[UNIT]);
        let mut client = game.break_at("unit.lua", &[5]);
        let measured = game.start(move |scripts, world| {
            let began = std::time::Instant::now();
            let mut profiler = start(scripts).unwrap();
            scripts.exec(world, "unit:hit(5)").unwrap();
            let profile = profiler.take();
            (profile, began.elapsed())
        });
        client.stopped("breakpoint");
        assert_eq!(client.evaluate("self:armor()").unwrap(), "2");
        thread::sleep(PAUSE);
        client.resume();
        let (profile, real) = measured.wait();
        assert!(profile.duration() + PAUSE <= real, "{profile}");
        assert!(profile.script_time() <= profile.duration(), "{profile}");
        let armor = profile.functions().into_iter().find(|row| row.function() == Some("armor"));
        assert_eq!(armor.and_then(|row| row.call_count()).unwrap_or(1), 1, "{profile}");
    }
}
