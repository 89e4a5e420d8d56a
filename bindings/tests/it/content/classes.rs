//! Script classes of the host's.

use overlua::prelude::*;
use overlua::{Console, Value};

use super::{Game, Item, class, declaring};
use crate::host::{Actor, Goblin, marking, says};

fn undead() -> Game {
    let mut game = Game::new();
    let ghoul = class("Ghoul", "Native.Goblin", "properties = { rot = 'integer' }, doc = 'Rots.'");
    game.load_class("ghoul", &ghoul).unwrap();
    game.load_class("vampire", &class("Vampire", "'Ghoul'", "defaults = { rot = 2, health = 40 }"))
        .unwrap();
    game
}

#[test]
fn a_class_is_a_layer_directly_above_its_bases_module() {
    let mut game = undead();
    let (vampire, goblin) = (game.make("v", "Vampire"), game.make("g", "Goblin"));
    game.write("own", &marking("own", None));
    game.write("goblin", &marking("module", None));
    game.bind::<Goblin>("goblin");
    game.patch_class("Actor", "all", &marking("all", None)).unwrap();
    let fix = game.patch_class("Ghoul", "fix", &marking("fix", None)).unwrap();
    game.host.scripts.bind_object(&mut game.host.world, vampire, "own").unwrap();
    assert_eq!(game.layers(vampire), "fix all own Vampire Ghoul module Goblin Actor");
    assert_eq!(game.layers(goblin), "all module Goblin Actor");
    let listed = fix.overrides(&game.world).iter().map(ToString::to_string).collect::<Vec<_>>();
    assert_eq!(listed, ["Ghoul.trail by fix", "Vampire.trail by fix"]);
    assert_eq!(game.world.class_of(vampire).unwrap().name(), "Goblin");
    assert_eq!(game.world.objects::<Goblin>().len(), 2);
}

#[test]
fn a_class_serves_wherever_a_rust_class_does() {
    let mut game = undead();
    game.exec(
        "g, v = Spawn(Native.Goblin), Spawn('Vampire', { properties = { rot = 5 } })
         local Vampire = v:GetClass()
         assert(Vampire.GetName() == 'Vampire' and tostring(v) == 'Vampire#2' and v.rot == 5)
         assert(v:IsA('Ghoul') and v:IsA(Vampire) and v:IsA(Native.Actor) and not g:IsA('Ghoul'))
         assert(v:Cast('Ghoul') == v and Vampire.IsChildOf('Ghoul') and not Native.Goblin.IsChildOf(Vampire))
         assert(Vampire.trail(v) == v:trail() and Vampire.bounty(2) == 20)
         local other = Spawn(Vampire)
         assert(other:GetClass() == Vampire and other.rot == 2 and other.health == 40)
         local all = Native.Actor.GetObjects()
         assert(#all == 3 and all[1] == g and all[2] == v and all[3] == other and #Vampire.GetObjects() == 2)
         local names = {}
         for i, class in ipairs(Native.Actor.GetSubclasses()) do names[i] = class.GetName() end
         assert(table.concat(names, ' ') == 'Goblin Knight Ghoul Vampire')
         item = Spawn(Native.Item, { properties = { summons = 'Ghoul' } })
         item.summons = Vampire
         assert(item.summons == Vampire)",
    );
    let item: Handle<Item> = game.eval("return item");
    let summons = game.world.get(item).unwrap().summons;
    let summoned = summons.spawn(&mut game.world, Spawn::new()).unwrap();
    assert_eq!(game.class_of(summoned.erase()), "Vampire");

    let original: Handle = game.eval("return v");
    let copy = game.world.spawn_copy(original, Spawn::new()).unwrap();
    assert_eq!((game.class_of(copy), game.int(copy, "rot")), ("Vampire", 5));
    game.fails("Spawn('Vampyre')", &["there is no class `Vampyre`; did you mean `Vampire`?"]);
}

#[test]
fn the_host_lists_classes_with_their_defaults_and_spawns_nothing() {
    let game = undead();
    assert_eq!(game.names_under("Goblin"), ["Goblin", "Ghoul", "Vampire"]);
    let listed = game.scripts.classes(&game.world, "Ghoul").unwrap();
    assert_eq!((listed[0].doc(), listed[0].module()), ("Rots.", Some("ghoul")));
    assert_eq!(listed[1].base(), Some(listed[0].class()));
    let names: Vec<_> = listed[1].defaults().map(|(name, _)| name).collect();
    assert_eq!(names, ["health", "name", "target", "rage", "rot"]);
    assert_eq!(listed[0].default_value("health"), Some(&Value::Int(0)));
    assert_eq!(listed[1].default_value("health"), Some(&Value::Int(40)));
    assert!(game.world.object_counts().is_empty());
}

#[test]
fn a_call_by_name_reaches_a_scripts_method() {
    let mut game = Game::new();
    let members =
        "function M:add(a, b) return a + b, 'sum' end\nfunction M:Initialize() end\nM.data = 1";
    game.load_class("imp", &declaring("name = 'Imp', extends = Native.Actor", members)).unwrap();
    let imp = game.make("imp", "Imp");
    assert_eq!(game.world.call::<(i32, String)>(imp, "add", (1, 2)).unwrap(), (3, "sum".into()));
    says(
        game.world.call::<bool>(imp, "add", (1, 2)),
        &["`add` in `imp`", "must be a boolean", "imp.lua:4"],
    );
    let error = says(game.world.call::<i32>(imp, "add", (1,)), &["imp.lua:4", "arithmetic"]);
    assert_eq!(error.layer(), Some("imp"));
    for name in ["Initialize", "data", "nothing"] {
        says(game.world.call::<()>(imp, name, ()), &["has no function"]);
    }
}

#[test]
fn objects_become_the_nearest_class_that_remains() {
    let mut game = undead();
    let vampire = game.make("v", "Vampire");
    game.write("own", &marking("own", None));
    game.exec("v:AddLayer('own') v.rot, v.note, Vampire = 7, 'kept', v:GetClass()");
    let fix = game.patch_class("Vampire", "fix", &marking("fix", None)).unwrap();
    game.host.scripts.unload_class(&mut game.host.world, "Vampire").unwrap();
    assert_eq!((game.class_of(vampire), game.int(vampire, "rot")), ("Ghoul", 7));
    assert_eq!(game.layers(vampire), "own Ghoul Goblin Actor");
    assert!(!fix.is_installed(&game.world));
    game.fails("Spawn(Vampire)", &["the class Vampire has been unloaded"]);

    game.host.scripts.load_class(&mut game.host.world, "vampire").unwrap();
    game.exec("assert(not v:IsA(Vampire) and Spawn(Vampire):IsA('Ghoul'))");
    game.host.scripts.unload_class(&mut game.host.world, "Ghoul").unwrap();
    assert_eq!(game.names_under("Goblin"), ["Goblin"]);
    game.exec("assert(v:GetClass() == Native.Goblin and v.rot == nil and v.note == 'kept') v.rot = 'free'");
    says(
        game.host.scripts.unload_class(&mut game.host.world, "Goblin"),
        &["not a class of the host's"],
    );
}

#[test]
fn a_class_that_does_not_fit_gives_its_line_and_is_not_added() {
    let mut game = undead();
    for (options, cause) in [
        ("name = 'X', extends = 'Ghool'", "there is no class `Ghool`; did you mean `Ghoul`?"),
        ("name = 'X', extends = 'X'", "circle: X -> X"),
        ("name = 'X', extends = Native.Altar", "Altar has no `Default`"),
        ("name = 'Ghoul', extends = Native.Actor", "taken by `ghoul`"),
        ("name = 'Stats', extends = Native.Actor", "taken by `Native.Stats`"),
        (
            "name = 'X', extends = 'Ghoul', properties = { a = 'Itme[]' }",
            "no type `Itme`; did you mean `Item`?",
        ),
        ("name = 'X', extends = 'Ghoul', properties = { a = 'Item' }", "write `Item?`"),
        (
            "name = 'X', extends = 'Ghoul', properties = { a = 'table<string>' }",
            "in the place of `,`",
        ),
        ("name = 'X', extends = 'Ghoul', properties = { a = 'Event<>[]' }", "cannot be a part"),
        (
            "name = 'X', extends = 'Ghoul', properties = { rage = 'integer' }",
            "named like Goblin.rage",
        ),
        (
            "name = 'X', extends = 'Ghoul', properties = { rot = 'string' }",
            "also declared as `integer`",
        ),
        (
            "name = 'X', extends = 'Ghoul', properties = { a = { type = 'integer', default = 1.5 } }",
            "the default must be an i64, got 1.5",
        ),
        ("name = 'X', extends = 'Ghoul', defaults = { helth = 1 }", "did you mean `health`?"),
        ("name = 'X', extends = 'Ghoul', defaults = { health = 'x' }", "must be an i32"),
        ("name = 'X', extends = 'Ghoul', defaults = { name = 'x' }", "read-only"),
        ("name = 'X', extends = 'Ghoul', defaults = { rot = function() error('no') end }", "no"),
    ] {
        says(game.load_class("x", &declaring(options, "")), &[cause, "x.lua:2"]);
        assert_eq!(game.names_under("Actor"), ["Actor", "Goblin", "Knight", "Ghoul", "Vampire"]);
    }
    for (options, cause) in [
        ("name = 'X'", "needs a base"),
        ("extends = Native.Actor", "needs a `name`"),
        ("name = 'a:b', extends = Native.Actor", "cannot name a class"),
        ("propertes = {}", "did you mean `properties`?"),
        ("properties = { a = { default = 1 } }", "needs a type"),
        ("properties = { Super = 'integer' }", "a name that the binder uses"),
    ] {
        says(game.load_class("x", &declaring(options, "")), &[cause, "x.lua:1"]);
    }
    says(game.load_class("x", &marking("x", None)), &["`x` is no class"]);
    says(
        game.host.scripts.patch::<Actor>(&mut game.host.world, "ghoul"),
        &["is the class Ghoul", "ghoul.lua:2"],
    );
    game.load_class("x", &class("X", "'Ghoul'", "transient = true, alias = 'Y'")).unwrap();
}

#[test]
fn a_reload_may_change_the_base_but_not_the_rust_class() {
    let mut game = undead();
    let vampire = game.make("v", "Vampire");
    game.exec("v.rot = 9");
    for (module, text, cause) in [
        ("ghoul", class("Ghoul", "'Vampire'", ""), "circle: Ghoul -> Vampire -> Ghoul"),
        (
            "vampire",
            class("Vampire", "Native.Knight", ""),
            "cannot turn objects of Goblin into Knight",
        ),
        ("vampire", class("Bat", "'Ghoul'", ""), "cannot rename"),
        (
            "vampire",
            class("Vampire", "Native.Goblin", "defaults = { rot = 1 }"),
            "no such property",
        ),
    ] {
        says(game.reload(module, &text), &[cause, ".lua:2"]);
        assert_eq!(
            (game.layers(vampire), game.int(vampire, "rot")),
            ("Vampire Ghoul Goblin Actor".into(), 9)
        );
    }
    game.reload("vampire", &class("Vampire", "Native.Goblin", "")).unwrap();
    assert_eq!(game.layers(vampire), "Vampire Goblin Actor");
    game.exec("assert(v.rot == nil and not v:IsA('Ghoul'))");
    game.reload("ghoul", &class("Ghoul", "'Vampire'", "")).unwrap();
    let ghoul = game.make("g", "Ghoul");
    assert_eq!(game.layers(ghoul), "Ghoul Vampire Goblin Actor");
}

#[test]
fn a_parent_module_lies_under_its_class() {
    let mut game = Game::new();
    game.write(
        "flying",
        &declaring("properties = { height = 'number' }", "function M:trail() return 'flying' end"),
    );
    game.load_class(
        "bat",
        &class("Bat", "Native.Actor", "parent = 'flying', defaults = { height = 1.5 }"),
    )
    .unwrap();
    let bat = game.make("bat", "Bat");
    assert_eq!(game.layers(bat), "Bat flying");
    assert_eq!(game.eval::<f64>("return bat.height"), 1.5);
}

#[test]
fn the_console_shows_and_completes_what_a_script_declares() {
    let mut game = undead();
    game.make("v", "Vampire");
    let mut console = Console::new(&game.scripts);
    let shown = console.enter(&mut game.world, "v").unwrap().unwrap();
    assert!(shown.starts_with("Vampire#1") && shown.contains("rot = 2"), "{shown}");
    assert_eq!(console.enter(&mut game.world, "v:GetClass()").unwrap().unwrap(), "class Vampire");
    assert_eq!(console.complete(&mut game.world, "v.ro").names(), ["rot"]);
    assert_eq!(console.complete(&mut game.world, "Native.Actor.GetO").names(), ["GetObjects"]);
}
