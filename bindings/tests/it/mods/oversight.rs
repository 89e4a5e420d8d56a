//! Warnings, counts and suspension.

use std::time::Duration;

use super::Game;
use crate::host::{marking, says, warnings};

#[test]
fn every_error_names_its_mod() {
    let bodies = [
        ("error('plain')", "a:patch.lua:1: plain"),
        ("error('bare', 0)", "mod `a`: bare"),
        ("return 'text'", "(a:patch.lua:1)"),
        ("self.health = 'x'", "(a:patch.lua:1)"),
        ("table.insert(nil, 1)", "a:patch.lua:1: bad argument #1 to 'insert'"),
        ("load('error(true)')()", "mod `a`"),
    ];
    for (body, expected) in bodies {
        let mut game = Game::new();
        game.add_armor("a", body);
        game.load_all();
        assert_eq!(says(game.armor(), &[expected]).layer(), Some("a:patch"));
    }
    let mut game = Game::new();
    game.run("b", "Timer.Start{ duration = 1, callback = function() error('late', 0) end }")
        .unwrap();
    says(game.tick(), &["mod `b`: late"]);
}

#[test]
fn unrelated_mods_with_one_helper_get_a_warning() {
    let mut game = Game::new();
    let patch = "return { roll = function() end, armor = function() return 1 end }";
    game.add("a", "", "", patch);
    game.add("b", r#""after": ["a"],"#, "", patch);
    assert_eq!(warnings(|| game.load_all()), [""; 0]);
    game.add("c", r#""depends": { "a": "1" },"#, "", patch);
    let warned = warnings(|| drop(game.load_one("c").unwrap()));
    assert_eq!(warned.len(), 1, "{warned:?}");
    assert!(warned[0].contains("mods `c` and `b` both define `roll` on Actor"), "{warned:?}");
}

#[test]
fn skipping_another_mod_with_overridden_gets_a_warning() {
    let mut game = Game::new();
    game.add_armor("top", "return M.Overridden.armor(self)");
    game.load_all();
    assert_eq!(warnings(|| assert_eq!(game.armor().unwrap(), 1)), [""; 0]);
    game.add_armor("low", "return 9");
    game.load_one("low").unwrap();
    let warned = warnings(|| (0..2).for_each(|_| assert_eq!(game.armor().unwrap(), 1)));
    assert_eq!(warned.len(), 1);
    assert!(warned[0].contains("mod `top` calls `Overridden.armor`"), "{warned:?}");
    assert!(warned[0].contains("skips the mod `low`"), "{warned:?}");
}

#[test]
fn calls_and_time_are_counted_for_each_mod_only_on_request() {
    const NAP: Duration = Duration::from_millis(100);
    for enabled in [true, false] {
        let mut game = Game::with(|builder| builder.profile_mods(enabled));
        let lua = game.scripts.lua();
        let nap = lua.create_function(|_, ()| {
            std::thread::sleep(NAP);
            Ok(())
        });
        lua.globals().set("nap", nap.unwrap()).unwrap();
        game.add_armor("low", "nap() return 2");
        game.add_armor("top", "return self.Super.armor(self) + 1");
        game.load_all();
        assert_eq!((game.armor().unwrap(), game.eval::<i32>("return actor:armor()")), (3, 3));
        let [low, top] = &game.scripts.mods()[..] else { panic!("two mods are loaded") };
        assert_eq!([low.call_count(), top.call_count()], [if enabled { 2 } else { 0 }; 2]);
        assert_eq!(low.time() >= 2 * NAP, enabled);
        assert!(top.time() < 2 * NAP);
    }
}

#[test]
fn a_layer_is_suspended_after_so_many_failures() {
    let mut game = Game::with(|builder| builder.suspend_after(3));
    game.add_armor("bad", "error('no')");
    game.add_armor("good", "return self.Super.armor(self) + 1");
    game.load_all();
    says(game.armor(), &["no"]);
    game.fails("actor:take_damage(1)", &["no"]);
    let warned = warnings(|| drop(says(game.armor(), &["no"])));
    assert_eq!(warned, ["the layer `bad:patch` is suspended after 3 failures"]);
    assert_eq!(game.armor().unwrap(), 2);
    assert_eq!(Vec::from_iter(game.scripts.mods().iter().map(|m| m.failure_count())), [3, 0]);
    game.file("bad/patch.lua", marking("mended", None));
    game.reload("bad").unwrap();
    assert_eq!(game.layers(), "mended Actor");
}

#[test]
fn what_fails_while_a_load_is_taken_back_is_logged() {
    let mut game = Game::new();
    let hooks = "local M = Class() function M:Deinitialize() error('stubborn') end return M";
    game.add("m", "", "actor:AddLayer('extra') error('broken')", "return {}");
    game.file("m/extra.lua", hooks);
    let log = crate::host::warnings(|| _ = crate::host::says(game.load_one("m"), &["broken"]));
    assert!(
        log.iter().any(|line| line.contains("taken back") && line.contains("stubborn")),
        "{log:?}"
    );
}
