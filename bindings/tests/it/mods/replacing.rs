//! Reloading a whole mod.

use super::{BUSY, Game};
use crate::host::{Actor, marking, says};

#[test]
fn the_order_is_stable_through_an_unload_a_reload_and_a_failure() {
    let mut game = Game::new();
    game.add_marking("a", "");
    game.add_marking("b", "");
    let fails = "function M:armor() error({}) end\nreturn M";
    game.add("c", "", "", &marking("c", None).replace("return M", fails));
    game.load_all();
    game.write("fix", &marking("fix", None));
    game.patch::<Actor>("fix");
    game.unload("b").unwrap();
    assert_eq!(game.layers(), "fix c a Actor");
    game.file("a/patch.lua", marking("a2", None));
    game.reload("a").unwrap();
    assert_eq!(game.layers(), "fix c a2 Actor");
    assert_eq!(says(game.armor(), &["mod `c`"]).layer(), Some("c:patch"));
    game.reload("c").unwrap();
    assert_eq!(game.layers(), "fix c a2 Actor");
}

#[test]
fn a_reload_leaves_one_of_everything_and_moves_object_layers_over() {
    let mut game = Game::new();
    game.add("a", "", BUSY, &marking("a", None));
    game.file("a/effect.lua", marking("old", None));
    game.load_all();
    game.exec("actor:AddLayer('a:effect')");
    game.file("a/effect.lua", marking("new", None));
    (0..3).for_each(|_| drop(game.reload("a").unwrap()));
    assert_eq!(game.activity(), ["[a] listener", "[a] timer", "[a] task"]);
    assert_eq!(game.layers(), "new a Actor");
}

#[test]
fn a_failed_reload_leaves_the_old_version_in_force() {
    let new = marking("new", None);
    let breakages = [
        ("a/patch.lua", "\nlocal = 1", "a:patch.lua:2:"),
        ("a/start.lua", &format!("{BUSY} error('halfway')"), "a:start.lua:5: halfway"),
        (
            "a/patch.lua",
            "return { Initialize = function() error('late') end }",
            "a:patch.lua:1: late",
        ),
        ("a/effect.lua", "return { health = 1 }", "is a property"),
        ("a/mod.json", "{", "mod.json:1:"),
        ("a/mod.json", r#"{ "name": "a", "version": "2.0.0" }"#, "its version is 2.0.0"),
        ("a/mod.json", r#"{ "name": "z", "version": "1.0.0" }"#, "was loaded as `a`"),
        ("b/start.lua", "error('dependent')", "b:start.lua:1: dependent"),
    ];
    for (path, text, cause) in breakages {
        let mut game = Game::new();
        game.add("a", "", BUSY, &marking("a", None));
        game.file("a/effect.lua", marking("effect", None));
        game.add_marking("b", r#""depends": { "a": "1" },"#);
        game.add_marking("c", "");
        game.load_all();
        game.exec("actor:AddLayer('a:effect')");
        game.file("a/patch.lua", &new);
        game.file(path, text);
        says(game.reload("a"), &[cause]);
        assert_eq!(game.layers(), "effect c b a Actor", "{cause}");
        assert_eq!(game.activity(), ["[a] listener", "[a] timer", "[a] task"], "{cause}");
    }
}

#[test]
fn a_broken_file_runs_no_hook_of_the_old_version() {
    let mut game = Game::new();
    let patch = "local M = Class()
        function M:Initialize() M.Data(self).n = 0 end
        function M:armor() M.Data(self).n = M.Data(self).n + 1 return M.Data(self).n end
        return M";
    game.add("a", "", "", patch);
    game.load_all();
    assert_eq!(game.armor().unwrap(), 1);
    game.file("a/patch.lua", "error('broken')");
    says(game.reload("a"), &["broken"]);
    assert_eq!(game.armor().unwrap(), 2);
}

#[test]
fn dependents_see_the_new_version() {
    let mut game = Game::new();
    game.add_marking("a", "");
    game.file("a/numbers.lua", "return { armor = 5 }");
    let patch =
        "local armor = require('a:numbers').armor return { armor = function() return armor end }";
    game.add("b", r#""depends": { "a": "1" },"#, "", patch);
    game.load_all();
    game.file("a/numbers.lua", "return { armor = 6 }");
    game.reload("a").unwrap();
    assert_eq!(game.armor().unwrap(), 6);
}

#[test]
fn one_module_of_a_mod_reloads_in_its_sandbox() {
    let mut game = Game::new();
    game.add_marking("a", "");
    game.load_all();
    game.file("a/patch.lua", format!("assert(io == nil) {}", marking("a2", None)));
    game.scripts.clone().reload(&mut game.world, "a:patch").unwrap();
    assert_eq!(game.layers(), "a2 Actor");
}

#[test]
fn a_layer_that_the_host_holds_for_a_mods_module_counts_as_restored_after_a_reload() {
    let mut game = Game::new();
    game.add_marking("a", "");
    game.file("a/effect.lua", marking("effect", None));
    game.load_all();
    let layer = game.patch::<Actor>("a:effect");
    game.reload("a").unwrap();
    assert!(!layer.is_installed(&game.world));
    assert_eq!(game.layers(), "effect a Actor");
}
