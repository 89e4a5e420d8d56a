//! The `defaults` of modules.

use overlua::prelude::*;

use super::{Game, class, declaring};
use crate::host::{Goblin, warnings};

/// Appends a digit to `health`, which shows the order.
fn appending(digit: u32) -> String {
    format!(
        "defaults = {{ health = function(h) calls = (calls or 0) + 1 return h * 10 + {digit} end }}"
    )
}

#[test]
fn defaults_go_from_the_base_to_the_most_derived_each_with_its_patches() {
    let mut game = Game::new();
    game.load_class("imp", &class("Imp", "Native.Goblin", &appending(5))).unwrap();
    game.patch_class("Imp", "f", &declaring(&appending(6), "")).unwrap();
    let on_goblin = game.patch_class("Goblin", "d", &declaring(&appending(4), "")).unwrap();
    game.patch_class("Actor", "b", &declaring(&appending(2), "")).unwrap();
    for (class, module, digit) in [("Goblin", "c", 3), ("Actor", "a", 1)] {
        game.write(module, &declaring(&appending(digit), ""));
        game.host.scripts.bind_class(&mut game.host.world, class, module).unwrap();
    }
    game.exec("calls = 0");
    let (imp, knight) = (game.make("imp", "Imp"), game.make("knight", "Knight"));
    assert_eq!((game.int(imp, "health"), game.int(knight, "health")), (123_456, 12));
    assert_eq!(game.eval::<i32>("return calls"), 0, "a spawn runs no function");

    for _ in 0..2 {
        game.reload("d", &declaring(&appending(4), "")).unwrap();
    }
    assert_eq!(game.eval::<i32>("return Spawn('Imp').health"), 123_456);
    game.exec("calls = 0");
    on_goblin.restore(&mut game.world).unwrap();
    assert_eq!(game.eval::<(i32, i32)>("return Spawn('Imp').health, calls"), (12_356, 5));
    assert_eq!(game.int(imp, "health"), 123_456, "a live object keeps its value");
}

#[test]
fn a_value_from_rust_takes_only_the_defaults_of_declared_properties() {
    let mut game = Game::new();
    let text =
        declaring("properties = { mana = 'integer' }, defaults = { mana = 2, rage = 3 }", "");
    game.patch_class("Goblin", "magic", &text).unwrap();
    let given = game.world.spawn(Goblin { rage: 9, ..Goblin::default() }).unwrap().erase();
    assert_eq!((game.int(given, "mana"), game.int(given, "rage")), (2, 9));
    assert_eq!(game.eval::<i32>("return Spawn(Native.Goblin).rage"), 3);
    assert_eq!(
        game.eval::<i32>("return Spawn(Native.Goblin, { properties = { rage = 4 } }).rage"),
        4
    );
}

#[test]
fn a_function_changes_a_copy_of_a_struct_or_a_list() {
    let mut game = Game::new();
    game.patch_class(
        "Item",
        "a",
        &declaring("properties = { tags = { type = 'string[]', default = { 'a' } } }", ""),
    )
    .unwrap();
    let options = "defaults = { stats = function(s) s.power = s.power + 1 return s end,
                                tags = function(tags) tags:Add('b') return tags end }";
    let layer = game.patch_class("Item", "b", &declaring(options, "")).unwrap();
    let spawn = "local item = Spawn(Native.Item) item.tags:Add('!') return item.stats.power .. table.concat(item.tags)";
    assert_eq!(game.eval::<String>(spawn), "1ab!");
    assert_eq!(game.eval::<String>(spawn), "1ab!");
    layer.restore(&mut game.world).unwrap();
    assert_eq!(game.eval::<String>(spawn), "0a!");
}

#[test]
fn a_default_whose_property_has_gone_is_passed_over() {
    let mut game = Game::new();
    let declares = game
        .patch_class("Goblin", "a", &declaring("properties = { mana = 'integer' }", ""))
        .unwrap();
    game.patch_class("Goblin", "b", &declaring("defaults = { mana = 1, rage = 2 }", "")).unwrap();
    let warned = warnings(|| declares.restore(&mut game.world).unwrap());
    assert!(
        warned[0].contains("the default of `mana` in `b`: Goblin has no such property"),
        "{warned:?}"
    );
    game.patch_class("Actor", "c", &declaring("defaults = { health = 3 }", "")).unwrap();
    let goblin = game.world.spawn_by_name("Goblin", Spawn::new()).unwrap();
    assert_eq!((game.int(goblin, "rage"), game.int(goblin, "health")), (2, 3));
}

#[test]
fn a_default_keeps_a_managed_object_alive_for_later_spawns() {
    let mut game = Game::new();
    let options = "properties = { relic = 'Item?' },
        defaults = { relic = function() return Spawn(Native.Item) end }";
    let patch = game.patch_class("Goblin", "relics", &declaring(options, "")).unwrap();
    assert_eq!(game.world.collect().unwrap(), 0);
    game.exec("assert(Spawn(Native.Goblin).relic:IsValid())");
    patch.restore(&mut game.world).unwrap();
    assert_eq!(game.world.collect().unwrap(), 1);
}
