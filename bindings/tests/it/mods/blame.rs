//! Whose failure an error is, and what suspension stops.

use std::time::Duration;

use super::carrying_on::{Chest, ChestFunctions};
use super::{BUSY, Game};
use crate::host::{Actor, Host, marking, module, says};

fn failures(game: &Game) -> Vec<u64> {
    game.scripts.mods().iter().map(|mod_| mod_.failure_count()).collect()
}

#[test]
fn each_kind_of_failure_counts_once_against_its_mod() {
    let mut game = Game::new();
    let start = "
        bell.on_ring:Add(nil, function() error('listener') end)
        Timer.Start{ duration = 1, callback = function() error('timer') end }
        Task.Start(nil, function() Task.Wait(1) error('task') end)";
    let hooks = "function M:Initialize() assert(self.health == 0) end
                 function M:Deinitialize() error('hook') end";
    game.add("a", "", start, &module(hooks));
    game.add_armor("b", "bell.on_ring:Broadcast() return 1");
    game.load_all();
    let errors = [
        game.fails("bell.on_ring:Broadcast()", &["listener"]),
        says(game.armor(), &["listener"]),
        says(game.tick(), &["timer", "task"]),
        says(game.world.spawn(Actor { health: 1, ..Actor::default() }), &["assert"]),
        game.fails("actor:Destroy()", &["hook"]),
    ];
    for error in errors.iter().flat_map(|error| error.failures()) {
        assert_eq!(error.mod_name(), Some("a"), "{error}");
    }
    assert_eq!(failures(&game), [6, 0]);
    assert_eq!(says(game.run("c", "error('start')"), &["start"]).mod_name(), Some("c"));
    assert_eq!(game.fails("error('host')", &["host"]).mod_name(), None);
}

#[test]
fn a_hosts_listener_is_not_the_failure_of_the_mod_that_broadcasts() {
    let mut game = Game::new();
    game.exec("bell.on_ring:Add(nil, function() error('listener') end)");
    game.add_armor("a", "bell.on_ring:Broadcast() return 1");
    game.load_all();
    assert_eq!(says(game.armor(), &["listener"]).mod_name(), None);
    assert_eq!(failures(&game), [0]);
}

#[test]
fn a_result_that_does_not_fit_is_blamed_on_the_mod_that_gave_it() {
    for top in ["return M.Super.armor(self) + 1", "return M.Super.armor(self)"] {
        for low in ["M.Super.armor(self)", "return {}", "return 0.5"] {
            let mut game = Game::with(|builder| builder.suspend_after(1));
            game.add_armor("a", low);
            game.add_armor("b", "return M.Super.armor(self)");
            game.add_armor("c", top);
            game.load_all();
            let error = says(game.armor(), &["a:patch.lua:1"]);
            assert_eq!((error.mod_name(), error.layer()), (Some("a"), Some("a:patch")));
            assert_eq!(failures(&game), [1, 0, 0]);
            game.armor().unwrap();
        }
    }
}

#[test]
fn the_error_of_a_body_is_nobodys_failure() {
    let register = |registry: &mut overlua::Registry| registry.register::<Chest>().map(drop);
    let mut host = Host::build(register, |builder| builder.suspend_after(1), &[]).unwrap();
    let chest = host.spawn::<Chest>("chest");
    let mut game =
        Game { actor: host.spawn("actor"), host, directory: tempfile::tempdir().unwrap() };
    game.file("a/mod.json", r#"{ "name": "a", "version": "1.0.0", "patches": { "Chest": "p" } }"#);
    game.file("a/p.lua", module("function M:open() return M.Super.open(self) + 1 end"));
    game.load_all();
    assert_eq!(says(game.world.get_mut(chest).unwrap().open(), &["locked"]).mod_name(), None);
    assert_eq!(game.fails("chest:open()", &["locked"]).mod_name(), None);
    assert_eq!((failures(&game), game.scripts.suspended_modules()), (vec![0], vec![]));
}

#[test]
fn suspension_stops_all_of_a_module_until_it_is_resumed() {
    let mut game = Game::with(|builder| builder.suspend_after(2));
    let members = format!(
        "{BUSY}
         Task.Start(nil, function() Task.WaitFor(bell.on_ring) print('rung') end)
         function M:Initialize() assert(self.health == 0) print('enter') end
         function M:Deinitialize() print('leave') end
         return M"
    );
    game.add("a", "", "", &marking("a", None).replace("return M", &members));
    game.load_all();
    for _ in 0..2 {
        says(game.world.spawn(Actor { health: 1, ..Actor::default() }), &["assert"]);
    }
    assert_eq!(game.scripts.suspended_modules(), ["a:patch"]);
    game.printed();
    let late = game.world.spawn(Actor { health: 1, ..Actor::default() }).unwrap();
    game.exec("Spawn(Native.Actor, { module = 'a:patch' }):Destroy()");
    assert_eq!((game.printed(), game.layers()), (vec![], "Actor".into()));
    (0..3).for_each(|_| assert_eq!(game.activity(), [""; 0]));

    game.world.get_mut(late).unwrap().health = 0;
    let Host { scripts, world, .. } = &mut game.host;
    says(scripts.resume_module(world, "a:pach"), &["did you mean `a:patch`"]);
    scripts.resume_module(world, "a:patch").unwrap();
    assert_eq!((game.printed().len(), game.trail(late)), (1, "a Actor".into()));
    assert_eq!(game.scripts.suspended_modules(), [""; 0]);
    let activity = game.activity();
    for (word, most) in [("listener", 1), ("rung", 1), ("task", 1), ("timer", 2)] {
        let runs = activity.iter().filter(|line| line.contains(word)).count();
        assert!((1..=most).contains(&runs), "{activity:?}");
    }
}

#[test]
fn a_module_that_is_no_layer_is_suspended_too() {
    let mut game = Game::with(|builder| builder.suspend_after(2));
    let start = "Timer.Start{ duration = 0, iterations = math.huge, callback = error }";
    game.run("a", start).unwrap();
    (0..2).for_each(|_| drop(game.tick().unwrap_err()));
    game.tick().unwrap();
    assert_eq!((failures(&game), game.layers()), (vec![2], "a Actor".into()));
    assert_eq!(game.scripts.suspended_modules(), ["a:start"]);
}

#[test]
fn resuming_a_layer_resumes_its_module() {
    let mut game = Game::with(|builder| builder.suspend_after(1));
    game.write("p", &module(&format!("{BUSY} function M:armor() error('no') end")));
    let layer = game.patch::<Actor>("p");
    says(game.armor(), &["no"]);
    assert_eq!(game.activity(), [""; 0]);
    layer.resume(&mut game.world).unwrap();
    assert!(game.activity().len() >= 3);
}

#[test]
fn listeners_timers_and_tasks_are_timed() {
    let starts = [
        "bell.on_ring:Add(nil, function() end)",
        "Timer.Start{ duration = 1, callback = function() end }",
        "Task.Start(nil, function() Task.Wait(1) end)",
    ];
    for start in starts {
        let mut game = Game::with(|builder| builder.profile_mods(true));
        game.run("a", start).unwrap();
        let before = game.scripts.mods()[0].time();
        game.activity();
        assert!(game.scripts.mods()[0].time() - before > Duration::ZERO, "{start}");
    }
}

#[test]
fn an_override_that_calls_itself_overflows_with_a_place_and_a_hint() {
    let mut game = Game::new();
    // Large frames fill the stack sooner.
    let locals = format!("local {}_", "_, ".repeat(150));
    game.write("p", &module(&format!("function M:armor() {locals} return self:armor() end")));
    let layer = game.patch::<Actor>("p");
    says(game.armor(), &["p.lua:2: stack overflow", "`M.Super.f(self)`"]);
    layer.restore(&mut game.world).unwrap();
    game.add_armor("a", &format!("{locals} return self:armor() + 1"));
    game.load_all();
    let error = game.fails("actor:armor()", &["a:patch.lua:1: stack overflow", "Super"]);
    assert_eq!((error.kind(), error.mod_name()), (overlua::ErrorKind::Recursion, Some("a")));
}

#[test]
fn a_layer_leaves_even_if_its_deinitialize_spawns_its_class() {
    let splits = module("function M:Deinitialize() Spawn(Native.Actor) Spawn(Native.Actor) end");
    let mut game = Game::new();
    game.add("slime", "", "", &splits);
    game.load_all();
    game.unload("slime").unwrap();
    assert_eq!(game.world.objects::<Actor>().len(), 3);
    game.write("slime", &splits);
    game.patch::<Actor>("slime").restore(&mut game.world).unwrap();
    assert_eq!(game.world.objects::<Actor>().len(), 9);
}
