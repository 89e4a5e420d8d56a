//! Steps, pauses and threads.

use super::*;

#[test]
fn stepping_in_goes_through_super_and_a_rust_body() {
    let game = Game::new(&[UNIT, MANIFEST, MOD]);
    let mut client = game.break_at(MOD.0, &[6]);
    let dealt = game.eval("return unit:hit(5)");
    client.stopped("breakpoint");
    for place in ["unit.lua:4", "unit.lua:5", "unit.lua:12", "unit.lua:13", "unit.lua:6"] {
        assert_eq!(client.step("stepIn"), place);
    }
    assert_eq!(client.step("stepOut"), "hard:unit.lua:7");
    client.resume();
    assert_eq!(dealt.wait(), Ok(8));
}

#[test]
fn stepping_over_passes_calls_and_tail_calls_but_not_breakpoints() {
    let text = "local function last(n)
  return n
end
local function down(n)
  if n > 0 then down(n - 1) end
  return last(n)
end
down(2)
down(0)
return unit:hit(3) + 0";
    let game = Game::new(&[UNIT, ("flow.lua", text)]);
    let mut client = game.break_at("flow.lua", &[8]);
    client.set_breakpoints(json!({ "path": game.path("unit.lua") }), json!([{ "line": 12 }]));
    let done = game.eval("return (require('flow'))");
    client.stopped("breakpoint");
    assert_eq!(client.step("stepIn"), "flow.lua:5");
    assert_eq!(client.step("next"), "flow.lua:6");
    assert_eq!(client.evaluate("n").unwrap(), "2");
    assert_eq!(client.step("next"), "flow.lua:9");
    assert_eq!(client.step("next"), "flow.lua:10");
    client.ask("next", Json::Null);
    assert_eq!(client.stopped("breakpoint"), "unit.lua:12");
    client.resume();
    assert_eq!(done.wait(), Ok(1));
}

#[test]
fn a_step_follows_its_task_through_a_wait() {
    let text = "Task.Start(nil, function()
  while true do Task.Wait(0.1) end
end)
Task.Start(unit, function(self)
  local before = 1
  Task.Wait(1)
  Task.Wait(1)
  self.health = before
end)
return 0";
    let game = Game::new(&[("tasks.lua", text)]);
    let mut client = game.break_at("tasks.lua", &[6]);
    let started = game.eval("return (require('tasks'))");
    client.stopped("breakpoint");
    let task = client.thread.clone();
    let threads = client.ask("threads", Json::Null)["threads"].take();
    assert_eq!(threads.as_array().unwrap().len(), 3);
    assert_eq!(threads[2]["id"], task);
    assert!(threads[2]["name"].as_str().unwrap().contains(" of Unit"), "{threads}");
    assert!(client.stack_of(threads[1]["id"].clone())[0].ends_with("tasks.lua:2"));
    assert!(client.stack_of(json!(1))[0].ends_with("tasks.lua:4"));
    assert_eq!(client.step("next"), "tasks.lua:7");
    assert_eq!(started.wait(), Ok(0));
    assert_eq!(client.step("stepIn"), "tasks.lua:8");
    assert_eq!(client.thread, task);
    client.resume();
    assert_eq!(game.eval("return unit.health").wait(), Ok(1));
}

#[test]
fn a_waiting_task_has_variables() {
    let text = "Task.Start(nil, function()
  local count = 1
  while not go do Task.Wait(0.1) end
  unit.health = count
end)
return 0";
    let game = Game::new(&[UNIT, ("tasks.lua", text)]);
    game.eval("return (require('tasks'))").wait().unwrap();
    let mut client = game.break_at("unit.lua", &[12]);
    client.set_breakpoints(json!({ "path": game.path("tasks.lua") }), json!([{ "line": 4 }]));
    let _armor = game.eval("return unit:armor()");
    client.stopped("breakpoint");
    let task = client.ask("threads", Json::Null)["threads"][1]["id"].take();
    client.stack_of(task);
    assert_eq!(client.set(&["Locals"], "count", "count + 41").unwrap(), "42");
    client.evaluate("go = true").unwrap();
    client.resume();
    assert_eq!(client.stopped("breakpoint"), "tasks.lua:4");
    client.resume();
    assert_eq!(game.eval("return unit.health").wait(), Ok(42));
}

#[test]
fn a_step_past_the_hosts_call_ends_in_the_next_script() {
    let game = Game::new(&[UNIT]);
    let mut client = game.break_at("unit.lua", &[13]);
    let armor = game.start(|scripts, world| {
        let unit: Handle<Unit> = scripts.get_global(world, "unit").unwrap();
        world.get_mut(unit).unwrap().armor().unwrap()
    });
    client.stopped("breakpoint");
    client.ask("stepOut", Json::Null);
    assert_eq!(armor.wait(), 2);
    let _next = game.eval("return 1");
    assert_eq!(client.stopped("step"), "eval:1");
}

#[test]
fn a_client_can_attach_to_an_endless_loop_and_pause_it() {
    let game = Game::new(&[]);
    let (has_begun, begun) = channel();
    let done = game.start(move |scripts, world| {
        has_begun.send(()).unwrap();
        scripts.eval::<i32>(world, "local n = 0\nwhile n == 0 do end\nreturn n").unwrap()
    });
    begun.recv().unwrap();
    let mut client = game.attach();
    client.ask("pause", Json::Null);
    assert_eq!(client.stopped("pause"), "eval:2");
    client.evaluate("n = 5").unwrap();
    client.resume();
    assert_eq!(done.wait(), 5);
}

#[test]
fn a_game_without_running_scripts_pauses_in_its_tick() {
    let game = Game::new(&[]);
    let mut client = game.attach();
    assert_eq!(client.evaluate("unit.health").unwrap(), "100");
    client.ask("pause", Json::Null);
    assert_eq!(client.stopped("pause"), "");
    let health = game.eval("return unit.health");
    client.evaluate("unit.health = 3").unwrap();
    client.resume();
    assert_eq!(health.wait(), Ok(3));
}
