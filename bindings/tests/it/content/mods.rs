//! The classes and properties of mods.

use std::time::Duration;

use overlua::Sandbox;
use overlua::prelude::*;

use super::{Game, class, declaring};
use crate::host::{Actor, module, says, warnings};

const CLASSES: &str = r#""classes": ["vampire", "ghoul"]"#;

fn write_undead(game: &Game, vampire: &str) {
    let ghoul = class("Ghoul", "Native.Goblin", "properties = { master = 'Vampire?' }");
    game.write_mod("undead", CLASSES, &[("ghoul", &ghoul), ("vampire", vampire)]);
}

fn vampire(health: i32, blood: &str) -> String {
    let options = format!(
        "defaults = {{ health = {health} }}, properties = {{ blood = '{blood}', on_bite = 'Event<>' }}"
    );
    class("Vampire", "'Ghoul'", &options)
}

fn write_tough(game: &Game) {
    let keys = r#""optional": { "undead": "*" }, "patches": { "undead:Vampire": "double" }"#;
    let double = declaring("defaults = { health = function(h) return h * 2 end }", "");
    game.write_mod("tough", keys, &[("double", &double)]);
}

fn undead() -> Game {
    let mut game = Game::new();
    write_undead(&game, &vampire(40, "integer"));
    game.load_mod("undead").unwrap();
    game
}

const HEALTH: &str = "return Spawn('undead:Vampire').health";

#[test]
fn a_mod_adjusts_anothers_class_and_leaves_no_trace() {
    let mut game = undead();
    assert_eq!(game.names_under("Goblin"), ["Goblin", "undead:Ghoul", "undead:Vampire"]);
    write_tough(&game);
    game.load_mod("tough").unwrap();
    for name in ["tough", "undead", "tough"] {
        assert!(warnings(|| _ = game.reload_mod(name).unwrap()).is_empty());
        assert_eq!(game.eval::<i32>(HEALTH), 80);
    }
    game.unload_mod("tough");
    assert_eq!(game.eval::<i32>(HEALTH), 40);
    game.unload_mod("undead");
    game.load_mod("tough").unwrap();
    assert_eq!(game.eval::<i32>("return #Native.Goblin.GetObjects()"), 4);
    game.fails(HEALTH, &["undead:Vampire has been unloaded"]);
}

#[test]
fn a_patch_waits_for_the_class_of_an_optional_mod_that_comes_later() {
    let mut game = Game::new();
    write_undead(&game, &vampire(40, "integer"));
    write_tough(&game);
    let keys = r#""optional": { "undead": "*" }, "patches": { "undead:Ghoul": "typo" }"#;
    game.write_mod("sloppy", keys, &[("typo", &declaring("defaults = { helth = 1 }", ""))]);
    game.load_mod("tough").unwrap();
    game.load_mod("sloppy").unwrap();
    let warned = warnings(|| _ = game.load_mod("undead").unwrap());
    assert_eq!(warned.len(), 1);
    assert!(
        warned[0].contains("on undead:Ghoul is left out")
            && warned[0].contains("sloppy:typo.lua:2")
    );
    assert_eq!(game.eval::<i32>(HEALTH), 80);
    game.reload_mod("tough").unwrap();
    assert_eq!(game.eval::<i32>(HEALTH), 80);
    game.unload_mod("tough");
    assert_eq!(game.eval::<i32>(HEALTH), 40);
    game.fails("Spawn('Vampire')", &["did you mean `undead:Vampire`?"]);
}

#[test]
fn defaults_follow_the_order_of_the_manifests() {
    let mut game = Game::new();
    for (name, digit) in [("b", 2), ("a", 1)] {
        let text = declaring(
            &format!("defaults = {{ health = function(h) return h * 10 + {digit} end }}"),
            "",
        );
        game.write_mod(name, r#""patches": { "Actor": "patch" }"#, &[("patch", &text)]);
        game.load_mod(name).unwrap();
    }
    game.reload_mod("a").unwrap();
    assert_eq!(game.eval::<i32>("return Spawn(Native.Actor).health"), 12);
}

#[test]
fn a_reload_keeps_objects_values_and_others_listeners_and_a_failed_one_changes_nothing() {
    let mut game = undead();
    let object = game.make("v", "undead:Vampire");
    game.exec("v.blood, v.master = 5, v v.on_bite:Add(nil, function() end)");
    game.patch_class("undead:Vampire", "fix", &declaring("defaults = { blood = 1 }", "")).unwrap();
    game.load_class("count", &class("Count", "'undead:Vampire'", "")).unwrap();
    let count = game.make("c", "Count");
    let whole = "assert(v.blood == 5 and v.master == v and v.on_bite:IsBound() and Spawn('Count').blood == 1)";

    let late = declaring(
        "name = 'Vampire', extends = Native.Goblin, properties = { blood = 'boolean' }",
        "function M:Initialize() error('late') end",
    );
    for (text, cause) in [
        (vampire(50, "Nothing"), "undead:vampire.lua:2"),
        (class("Vampire", "'Ghoul'", "defaults = { helth = 1 }"), "undead:vampire.lua:2"),
        (class("Vampire", "'Count'", ""), "circle"),
        (late, "late"),
    ] {
        write_undead(&game, &text);
        assert_eq!(
            says(game.reload_mod("undead"), &[cause]).mod_name().unwrap_or("undead"),
            "undead"
        );
        game.exec(whole);
        assert_eq!(game.layers(count), "Count Vampire Ghoul Goblin Actor");
        assert_eq!(game.eval::<i32>(HEALTH), 40);
    }
    write_undead(&game, &vampire(50, "number"));
    game.reload_mod("undead").unwrap();
    game.exec(whole);
    assert_eq!((game.class_of(object), game.eval::<i32>(HEALTH)), ("undead:Vampire", 50));

    game.write_mod(
        "undead",
        r#""classes": ["ghoul"]"#,
        &[("ghoul", &class("Ghoul", "Native.Goblin", ""))],
    );
    game.reload_mod("undead").unwrap();
    assert_eq!((game.class_of(object), game.class_of(count)), ("undead:Ghoul", "undead:Ghoul"));
    game.exec("assert(v.blood == nil and v.master == nil)");
}

#[test]
fn a_load_that_fails_adds_nothing() {
    let mut game = undead();
    let actor = game.world.spawn(Actor::default()).unwrap();
    let mana = declaring("properties = { mana = 'integer' }", "");
    let (a, b) = (class("A", "'B'", ""), class("B", "'A'", ""));
    let (fine, foreign) = (class("Fine", "Native.Actor", ""), class("X", "'undead:Ghoul'", ""));
    let (blood, typo) = (
        declaring("properties = { blood = 'integer' }", ""),
        class("X", "Native.Actor", "defaults = { nana = 1 }"),
    );
    let modules = [
        ("mana", &*mana),
        ("a", &a),
        ("b", &b),
        ("fine", &fine),
        ("foreign", &foreign),
        ("blood", &blood),
        ("typo", &typo),
        ("main", "error('late')"),
    ];
    for (keys, causes) in [
        (r#""classes": ["a", "b"]"#, ["circle: bad:A -> bad:B -> bad:A", "bad:a.lua:2"]),
        (r#""classes": ["foreign"]"#, ["add `undead` to `depends`", "bad:foreign.lua:2"]),
        (r#""classes": ["fine", "none"]"#, ["none", "mod.json:1:"]),
        (r#""classes": ["fine"], "main": "main""#, ["late", "bad:main.lua:1"]),
        (
            r#""classes": ["typo"], "patches": { "Actor": "mana" }"#,
            ["did you mean `mana`?", "bad:typo.lua:2"],
        ),
        (
            r#""classes": ["fine"], "patches": { "Actor": "mana", "Goblin": "blood" }"#,
            ["also declared by", "bad:blood.lua:2"],
        ),
    ] {
        game.write_mod("bad", keys, &modules);
        says(game.load_mod("bad"), &causes);
        assert_eq!(game.names_under("Actor").len(), 5);
        says(game.world.get_property::<i32>(actor, "mana"), &["has no property"]);
    }
}

#[test]
fn a_mod_knows_its_own_classes_by_their_short_names() {
    let mut game = Game::new();
    let imp = declaring(
        "name = 'Imp', extends = Native.Actor, defaults = { mana = 3 }, properties = { age = 'integer' }",
        "function M:Deinitialize() print(self.mana, self.age) end",
    );
    let main = "assert(Spawn('Imp', { properties = { age = 2 } }):IsA('Imp'))";
    let modules = [
        ("imp", &*imp),
        ("main", main),
        ("mana", &declaring("properties = { mana = 'integer' }", "")),
        ("fix", &module("function M:armor() return 7 end")),
    ];
    game.write_mod(
        "imps",
        r#""classes": ["imp"], "main": "main", "patches": { "Actor": "mana", "Imp": "fix" }"#,
        &modules,
    );
    game.load_mod("imps").unwrap();
    game.exec("local imp = Spawn('imps:Imp') assert(imp.mana == 3 and imp:armor() == 7)");
    game.unload_mod("imps");
    assert_eq!(game.printed(), ["[imps] 3\t2", "[imps] 3\t0"]);
}

fn limited() -> Game {
    Game::with(|builder| builder.sandbox(Sandbox::default().native_memory(1 << 20)))
}

#[test]
fn what_a_mod_stores_counts_against_its_native_memory() {
    let hoard = class("Hoard", "Native.Actor", "properties = { texts = 'string[]' }");
    for main in [
        "local hoard = Spawn('Hoard') for _ = 1, 1e4 do hoard.texts:Add(('x'):rep(1000)) end",
        "for _ = 1, 1e4 do Spawn('Hoard', { properties = { texts = { ('x'):rep(1000) } } }) end",
        "local all, Event = {}, require('overlua').Event for i = 1, 1e4 do all[i] = Event() end",
    ] {
        let mut game = limited();
        game.write_mod(
            "m",
            r#""classes": ["hoard"], "main": "main""#,
            &[("hoard", &hoard), ("main", main)],
        );
        says(game.load_mod("m"), &["on native memory"]);
    }
    let mut game = limited();
    game.write_mod(
        "m",
        r#""main": "main""#,
        &[("main", "for _ = 1, 1e4 do require('overlua').Event() end")],
    );
    game.load_mod("m").unwrap();
}

#[test]
fn a_mods_defaults_count_against_it_whoever_spawns() {
    let mut game = limited();
    let write = |game: &Game, bytes: usize| {
        let text = declaring(
            &format!(
                "properties = {{ text = {{ type = 'string', default = ('x'):rep({bytes}) }} }}"
            ),
            "",
        );
        game.write_mod("m", r#""patches": { "Actor": "patch" }"#, &[("patch", &text)]);
    };
    write(&game, 100_000);
    says(game.load_mod("m"), &["at most 64 KiB", "m:patch.lua:2"]);
    write(&game, 50_000);
    game.load_mod("m").unwrap();
    game.exec("for _ = 1, 30 do Spawn(Native.Actor) end");
    let warned = warnings(|| game.host.scripts.tick(&mut game.host.world, Duration::ZERO).unwrap());
    assert!(
        warned[0].contains("mod `m` is unloaded, as its properties and defaults"),
        "{warned:?}"
    );
    assert_eq!(says(game.load_mod("m"), &["on native memory"]).kind(), ErrorKind::Limit);
}
