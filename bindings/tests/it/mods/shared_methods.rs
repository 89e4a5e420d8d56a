//! Mods whose modules inherit from the host's, and mods that wrap a listener's method.

use super::Game;
use crate::host::module;

#[test]
fn a_patch_inherits_the_hosts_functions_and_its_data_stays_read_only() {
    let mut game = Game::new();
    game.write("root", "return { word = function() return 'root' end, loot = { gold = 1 } }");
    game.write(
        "base",
        "return setmetatable({ trail = function(self) return self:word() end }, { __index = require 'root' })",
    );
    let patch = "local M = setmetatable({}, { __index = require 'host:base' })
        function M:steal() self.loot.gold = 0 end return M";
    game.add("heir", "", "", patch);
    game.load_all();
    let actor = game.actor;
    assert_eq!(game.host.trail(actor), "root");
    game.fails("actor:steal()", &["read-only"]);
    assert_eq!(game.eval::<i32>("return actor.loot.gold"), 1);
}

#[test]
fn the_hosts_listener_outlasts_a_mod_that_had_wrapped_its_method() {
    let mut game = Game::new();
    let own = "function M:hear() print('host') end
        function M:Initialize() bell.on_ring:Add(self, self.hear) end";
    game.write("m", &module(own));
    game.add("loud", "", "", &module("function M:hear() print('mod') M.Super.hear(self) end"));
    game.load_all();
    game.exec("Spawn(Native.Actor, { module = 'm' }) bell.on_ring:Broadcast()");
    assert_eq!(game.printed(), ["[loud] mod", "host"]);
    game.unload("loud").unwrap();
    game.exec("bell.on_ring:Broadcast()");
    assert_eq!(game.printed(), ["host"]);
}

#[test]
fn a_mods_module_that_is_also_its_global_stays_one_table() {
    let mut game = Game::new();
    let version = |n: i32| {
        format!("Rules = {{ n = {n} }} function Rules.armor() return Rules.n end return Rules")
    };
    game.add("rules", "", "", &version(2));
    game.load_all();
    game.file("rules/patch.lua", version(3));
    game.host.scripts.reload(&mut game.host.world, "rules:patch").unwrap();
    assert_eq!(game.eval::<i32>("return actor:armor()"), 3);
    assert_eq!(game.eval::<i32>("require('rules:patch').n = 4 return actor:armor()"), 4);
}

#[test]
fn a_listener_is_removed_by_the_guarded_override_of_a_mod() {
    let mut game = Game::with(|builder| builder.on_mod_error(|_| {}));
    game.exec("bell.on_ring:Add(actor, actor.armor)");
    game.add_armor("loud", "print('mod') return 1");
    game.load_all();
    game.exec("bell.on_ring:Add(actor, actor.armor) bell.on_ring:Broadcast()");
    assert_eq!(game.printed(), ["[loud] mod"]);
    game.exec("bell.on_ring:Remove(actor, actor.armor) assert(not bell.on_ring:IsBound())");
}

#[test]
fn a_listener_moves_on_from_a_mod_that_is_left_off_its_object() {
    let mut game = Game::with(|builder| builder.on_mod_error(|_| {}));
    let own = "function M:hear() print('host') end
        function M:Initialize() bell.on_ring:Add(self, self.hear) end";
    game.write("m", &module(own));
    let broken = "function M:hear() print('mod') end
        function M:Initialize() assert(self == require('host:known').actor) end";
    game.write("known", "return { actor = actor }");
    game.add("broken", "", "", &module(broken));
    game.load_all();
    game.exec("Spawn(Native.Actor, { module = 'm' }) bell.on_ring:Broadcast()");
    assert_eq!(game.printed(), ["host"]);
}
