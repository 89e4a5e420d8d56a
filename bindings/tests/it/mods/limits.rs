//! Runaway mods.

use std::time::Duration;

use overlua::Sandbox;
use overlua::prelude::*;

use super::{Game, names};
use crate::host::{says, warnings};

fn limited(sandbox: Sandbox) -> Game {
    Game::with(|builder| builder.sandbox(sandbox))
}

fn tight() -> Game {
    limited(Sandbox::new().instructions(100_000))
}

#[test]
fn a_loop_is_stopped_and_named_wherever_it_hides() {
    let loops = [
        "spin()",
        "while true do pcall(spin) end",
        "pcall(spin) return 1",
        "xpcall(spin, spin) return 1",
        "xpcall(error, spin) return 1",
        "while true do try(spin) end",
        "coroutine.resume(coroutine.create(spin)) return 1",
        "coroutine.wrap(function() local _ <close> = closer spin() end)()",
        "in_coroutine(function() local _ <close> = closer spin() end)",
        "local _ <close> = closer return 1",
        "local function again() local _ <close> = setmetatable({}, { __close = again }) spin() end again()",
        "local function fork(n) for _ = 1, n do coroutine.wrap(fork)(n - 1) end end fork(20)",
        "local function fork(_, n) for _ = 1, n do Task.Start(nil, fork, n - 1) end end fork(nil, 20)",
        "error(setmetatable({}, { __tostring = spin }))",
        "table.sort({ 1, 2, 3 }, spin)",
        "load('while true do end', '=[C]')()",
        "load(math.random)",
        "while true do self:heal(0) end",
        "while true do pcall(self.take_damage, self, 1) end",
        "host_spin()",
        "return ('a'):rep(40):find(('a*'):rep(40) .. 'b')",
        "return string.gsub(('a'):rep(40), ('a*'):rep(40) .. 'b', '')",
        "return pcall(('a'):rep(40):gmatch(('a*'):rep(40) .. 'b'))",
        "return (''):rep(1e15)",
        "return table.move({}, 1, 1e15, 2)",
        "return table.concat(setmetatable({}, { __index = type }), '', 1, 1e15)",
        "table.insert(huge, 1, 1)",
        "table.remove(huge, 1)",
        "table.sort(huge)",
        "while true do print() end",
    ];
    // LuaJIT has no `<close>`, and its `table` library follows no metamethods.
    let needs_lua54 = |body: &&str| ["<close>", "huge", "__index"].iter().any(|x| body.contains(x));
    for body in loops.into_iter().filter(|body| !(cfg!(feature = "luajit") && needs_lua54(body))) {
        let mut game = tight();
        game.exec(
            "function try(f) pcall(f) end function host_spin() while true do end end
            function in_coroutine(f) coroutine.wrap(f)() end",
        );
        let helpers = "local function spin() while true do end end
            local closer = setmetatable({}, { __close = spin })
            local huge = setmetatable({}, { __len = function() return 1000000000 end })";
        game.add_armor("bad", &format!("{helpers} {body}"));
        game.add_marking("good", "");
        game.load_all();
        for _ in 0..2 {
            let error = game.armor().expect_err(body);
            assert!(error.message().contains("mod `bad` was stopped"), "{body}: {error}");
            assert_eq!((error.kind(), error.layer()), (ErrorKind::Limit, Some("bad:patch")));
            assert_eq!(game.layers(), "good Actor");
        }
    }
}

#[test]
fn calls_that_nest_through_c_without_end_are_an_error() {
    for body in [
        "local function f() coroutine.wrap(f)() end f()",
        "local function f() table.sort({ 1, 2 }, f) end f()",
        "local function f() ('a'):gsub('a', f) end f()",
        "local t = setmetatable({}, { __tostring = function(t) return ('%s'):format(t) end }) print(t)",
    ] {
        let mut game = limited(Sandbox::new().instructions(u64::MAX).time(Duration::MAX));
        let error = game.run("deep", body).expect_err(body);
        assert!(matches!(error.kind(), ErrorKind::Recursion | ErrorKind::Limit), "{body}: {error}");
    }
}

#[test]
#[cfg(not(feature = "luajit"))] // Its `table` library follows no metamethods.
fn a_length_that_changes_is_read_once() {
    let text = "local reads = 0
        local function length() reads = reads + 1 return reads == 1 and 1 or 1 << 50 end
        table.insert(setmetatable({}, { __len = length }), 1, 'x')
        assert(reads == 1)";
    tight().run("a", text).unwrap();
}

#[test]
fn a_mod_is_stopped_when_the_hosts_lua_calls_it() {
    let mut game = tight();
    game.exec(
        "old = coroutine.wrap(function() coroutine.yield() actor:armor() end) old()
        unstarted = coroutine.wrap(function() actor:armor() end)
        Task.Start(nil, function() Task.Wait(1) actor:armor() end)",
    );
    game.add_armor("bad", "while true do end");
    game.load_all();
    for text in ["actor:armor()", "pcall(actor.armor, actor)", "old()", "unstarted()"] {
        game.fails(text, &["mod `bad` was stopped", "100000 instructions", "(bad:patch.lua:1)"]);
    }
    says(game.tick(), &["mod `bad` was stopped"]);
    let scripts = game.scripts.clone();
    says(scripts.with_lua(&mut game.world, |lua| lua.load("actor:armor()").exec()), &["`bad`"]);
    game.exec("for _ = 1, 1e6 do end");
}

#[test]
fn the_mod_with_the_loop_is_blamed_and_not_its_caller_or_its_helper() {
    let mut game = tight();
    game.add_armor("low", "while true do end");
    game.add_armor("top", "for _ = 1, 20000 do end return self.Super.armor(self) + 1");
    game.file("low/helper.lua", "return function() for _ = 1, 5 do end end");
    game.load_all();
    says(game.armor(), &["mod `low` was stopped"]);
    let start = "local help = require('low:helper') while true do help() end";
    game.add("user", r#""depends": { "low": "1" },"#, start, "");
    says(game.load_one("user"), &["mod `user` was stopped"]);
}

#[test]
fn other_listeners_and_timers_carry_on() {
    let mut game = tight();
    let start = |body: &str| {
        format!(
            "local function f() {body} end
            bell.on_ring:Add(nil, f) Timer.Start{{ duration = 1, callback = f }}"
        )
    };
    game.run("bad", &start("while true do end")).unwrap();
    game.run("good", &start("for _ = 1, 60000 do end print('ran')")).unwrap();
    game.fails("bell.on_ring:Broadcast()", &["mod `bad` was stopped"]);
    says(game.tick(), &["mod `bad` was stopped"]);
    assert_eq!(game.printed(), ["[good] ran"; 2]);
}

#[test]
fn each_call_has_a_new_budget() {
    let mut game = tight();
    game.add_armor("a", "for _ = 1, 60000 do end return 2");
    game.load_all();
    (0..5).for_each(|_| assert_eq!(game.armor().unwrap(), 2));
}

#[test]
fn slow_instructions_run_out_of_time() {
    let mut game = limited(Sandbox::new().instructions(u64::MAX).time(Duration::from_millis(50)));
    says(game.run("slow", "while true do end"), &["mod `slow` was stopped", "50ms"]);
}

#[test]
fn endless_allocation_is_stopped_and_named() {
    let bodies = [
        "local list = {} while true do list[#list + 1] = {} end",
        "local text = 'x' while true do text = text .. text end",
        "local text = 'x' while true do pcall(function() text = text .. text end) end",
        "return #('x'):rep(1e8)",
        "return #(''):rep(2e5, 123456789012)",
        "local s = ('x'):rep(1e6) local t = s..s..s..s..s..s..s..s..s..s..s..s return #t",
        "local s = ('x'):rep(3000) return #s:gsub('.', s)",
    ];
    for body in bodies {
        let mut game = limited(Sandbox::new().memory(2 << 20));
        game.add_armor("bad", body);
        game.add_marking("good", "");
        game.load_all();
        for outcome in
            [game.armor().map(drop), game.scripts.clone().exec(&mut game.world, "actor:armor()")]
        {
            let error = outcome.expect_err(body);
            assert!(
                error.message().contains("`bad` was stopped: it passed the memory"),
                "{body}: {error}"
            );
            assert_eq!(error.kind(), ErrorKind::Limit);
        }
        assert_eq!((game.layers().as_str(), game.scripts.mods().len()), ("good Actor", 2));
    }
}

#[test]
fn a_mod_that_keeps_the_heap_full_is_unloaded() {
    let mut game = limited(Sandbox::new().memory(2 << 20));
    game.add_armor("hoarder", "while true do hoard = { hoard } end");
    game.load_all();
    game.run(
        "good",
        "function actor.work() local list = {} for i = 1, 5000 do list[i] = {} end end",
    )
    .unwrap();
    let warned = warnings(|| drop(says(game.armor(), &["mod `hoarder` was stopped"])));
    assert_eq!(warned, ["mod `hoarder` is unloaded, as it left Lua's heap nearly full"]);
    assert_eq!(names(&game.scripts.mods()), ["good"]);
    game.exec("actor.work()");
}

#[test]
fn garbage_does_not_count_against_the_limit() {
    let mut game = limited(Sandbox::new().memory(1 << 20));
    game.run("a", "for i = 1, 100000 do local _ = { i } end").unwrap();
}

#[test]
fn without_mods_no_hook_is_set() {
    let mut game = Game::new();
    let has_hook = |game: &Game| {
        // SAFETY: the state is open, and reading its hook changes nothing.
        unsafe { overlua::mlua::ffi::lua_gethookmask(game.scripts.lua().state()) != 0 }
    };
    game.load_all();
    assert!(!has_hook(&game));
    game.run("a", "").unwrap();
    assert!(has_hook(&game));
}

#[test]
fn a_tail_call_into_a_list_method_is_stopped_too() {
    let mut game = tight();
    let huge = "setmetatable({}, { __len = function() return 1 << 50 end })";
    game.add_armor("bad", &format!("return bell:scale().Find({huge}, 1)"));
    game.load_all();
    assert_eq!(says(game.armor(), &["mod `bad`", "was stopped"]).kind(), ErrorKind::Limit);
    game.exec(
        "local list = bell:scale() for i = 3, 1e5 do list[i] = i end assert(not list:Find(0))",
    );
}

#[test]
fn a_stopped_mod_can_be_mended_at_once() {
    let mut game = tight();
    game.add_armor("a", "while true do end");
    game.load_all();
    says(game.armor(), &["was stopped"]);
    game.add_armor("a", "return 7");
    game.reload("a").unwrap();
    assert_eq!(game.armor().unwrap(), 7);
}
