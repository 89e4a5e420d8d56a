//! Optional mods, conflicts, settings, `overlua.Mod`, and choosing mods before they run.

use overlua::{MemorySource, ModSet, Value};

use super::{Game, names};
use crate::host::{module, says, warnings};

const MOD: &str = "local Mod = require('overlua').Mod ";
const RATE: &str =
    r#""settings": { "rate": { "type": "integer", "default": 2, "min": 0, "max": 9 } },"#;

fn add(game: &Game, name: &str, keys: &str, start: &str) {
    game.add(name, keys, &format!("{MOD}{start}"), &module(""));
}

#[test]
fn an_optional_mod_is_used_and_ordered_only_if_it_is_there() {
    let mut game = Game::new();
    let start = "print(Mod.Find('z') and require('z:start').n or 'alone')";
    add(&game, "a", r#""optional": { "z": "^1" },"#, start);
    game.load_all();
    game.unload("a").unwrap();
    add(&game, "z", "", "error('broken')");
    assert_eq!(names(game.load().loaded()), ["a"]);
    game.unload("a").unwrap();
    add(&game, "z", "", "return { n = 7 }");
    assert_eq!(names(game.load().loaded()), ["z", "a"]);
    assert_eq!(game.printed(), ["[a] alone", "[a] alone", "[a] 7"]);
    assert_eq!(names(&game.unload("z").unwrap()), ["z", "a"]);
}

#[test]
fn mods_that_rule_each_other_out_never_run_together() {
    for rule in [r#""conflicts": { "b": "^1" },"#, r#""optional": { "b": "^2" },"#] {
        let mut game = Game::new();
        game.add_marking("a", rule);
        game.add_marking("b", "");
        game.add_marking("c", r#""conflicts": { "b": "<1" },"#);
        let report = game.load();
        assert_eq!(names(report.loaded()), ["b", "c"]);
        says(report.into_result(), &["mod.json:1:", "mod `a`", "version 1.0.0 is there"]);
        game.unload("b").unwrap();
        game.load_one("a").unwrap();
        says(game.load_one("b"), &["cannot join `a`"]);
    }
}

#[test]
fn a_wrong_setting_gives_its_place_and_cause() {
    for (setting, cause) in [
        (r#""type": "float", "default": 1"#, "must be one of boolean, integer"),
        (r#""type": "number""#, "has no `default`"),
        (r#""type": "integer", "default": 1.5"#, "must be an integer"),
        (r#""type": "number", "default": 1, "min": 2"#, "at least 2, got 1"),
        (r#""type": "number", "default": 1, "min": 2, "max": 0"#, "is below `min`"),
        (r#""type": "string", "default": "a", "max": 2"#, "has no `max`"),
        (r#""type": "string", "default": "a", "choices": ["b"]"#, "one of \"b\""),
        (r#""type": "boolean", "default": true, "mni": 1"#, "unknown key `mni`"),
    ] {
        let mut game = Game::new();
        game.add_marking("a", &format!("\n\"settings\": {{ \"x\": {{ {setting} }} }},"));
        says(game.load_one("a"), &["mod.json:2:", cause]);
    }
}

#[test]
fn the_host_chooses_and_sets_before_any_code_runs() {
    let mut game = Game::new();
    let patch = format!("{MOD}{}", module("function M:armor() return Mod.settings.rate end"));
    let start = format!("{MOD}print(Mod.settings.rate)");
    game.add("a", &format!(r#"{RATE} "extra": [1],"#), &start, &patch);
    add(&game, "b", "", "print('unwanted')");
    let mut set = ModSet::new();
    set.add_directory(game.folder("")).unwrap();
    set.retain(|found| found.extra() == Some("[1]"));
    assert_eq!(set.mods()[0].settings()[0].max(), Some(9.0));
    set.set_setting("a", "rate", 4.0).unwrap();
    game.host.scripts.load_mod_set(&mut game.host.world, &set).unwrap().into_result().unwrap();
    assert_eq!(game.printed(), ["[a] 4"]);
    assert_eq!(game.armor().unwrap(), 4);

    says(game.scripts.set_mod_setting("a", "rate", Value::Int(10)), &["at most 9"]);
    says(game.scripts.set_mod_setting("a", "rates", Value::Int(1)), &["no setting `rates`"]);
    says(game.scripts.set_mod_setting("a", "rate", "fast"), &["an integer", "got \"fast\""]);
    says(game.scripts.set_mod_setting("a", "rate", u64::MAX), &["got 18446744073709551615"]);
    says(game.scripts.set_mod_setting("a", "rate", vec![1]), &["got another kind of value"]);
    assert_eq!(game.armor().unwrap(), 4);
    game.scripts.set_mod_setting("a", "rate", Value::Nil).unwrap();
    assert_eq!(game.armor().unwrap(), 2);
    game.scripts.set_mod_setting("a", "rate", 8_u8).unwrap();
    assert_eq!(game.armor().unwrap(), 8);
    assert_eq!(game.reload("a").unwrap().settings()[0].value(), &Value::Int(8));
    game.add("a", &RATE.replace('9', "5"), &start, &patch);
    assert_eq!(warnings(|| drop(game.reload("a").unwrap())).len(), 1);
    assert_eq!(game.armor().unwrap(), 2);
}

#[test]
fn a_mod_reads_only_its_own_files_and_cannot_change_its_settings() {
    let mut game = Game::new();
    game.file("a/data/x.txt", "text");
    add(
        &game,
        "a",
        RATE,
        "print(Mod.name .. Mod.version .. Mod.Read('data/x.txt')) assert(not Mod.Read('y'))",
    );
    game.load_all();
    assert_eq!(game.printed(), ["[a] a1.0.0text"]);
    assert_eq!(game.eval::<String>("return require('overlua').Mod.Find('a')"), "1.0.0");
    for (start, cause) in [
        ("Mod.Read('../a/mod.json')", "not a path within the mod"),
        ("Mod.settings.rate = 1", "read-only"),
        ("print(Mod.settings.other)", "no setting `other`"),
        ("Mod.OnStart(1)", "expected a function"),
    ] {
        add(&game, "b", RATE, start);
        says(game.load_one("b"), &[cause]);
    }
}

#[test]
fn on_start_runs_once_and_on_unload_before_each_unload_or_reload() {
    let mut game = Game::new();
    add(&game, "a", "", "Mod.OnStart(function() error('early') end)");
    says(game.load_one("a"), &["early"]);
    assert!(game.scripts.mods().is_empty());
    let hooks =
        "Mod.OnStart(function() print('start') end) Mod.OnUnload(function() print('end') end)";
    add(&game, "a", "", hooks);
    game.load_all();
    assert_eq!(game.printed(), ["[a] start"]);
    game.host.scripts.reload(&mut game.host.world, "a:start").unwrap();
    game.reload("a").unwrap();
    assert_eq!(game.printed(), ["[a] end"]);
    game.unload("a").unwrap();
    game.load_all();
    assert_eq!(game.printed(), ["[a] end"]);

    add(&game, "b", "", "Mod.OnUnload(function() error('late') end)");
    game.load_one("b").unwrap();
    says(game.unload("b"), &["late"]);
    assert_eq!(names(&game.scripts.mods()), ["a"]);
}

#[test]
fn a_mod_loads_and_reloads_from_any_source() {
    let mut game = Game::new();
    let files = MemorySource::new()
        .with("mod.json", r#"{ "name": "a", "version": "1", "main": "start" }"#)
        .with("start.lua", "print('one')");
    let mut set = ModSet::new();
    says(set.add_source("empty", MemorySource::new()), &["mod.json is missing"]);
    set.add_source("built-in", files.clone()).unwrap();
    game.host.scripts.load_mod_set(&mut game.host.world, &set).unwrap().into_result().unwrap();
    files.set("start.lua", "print('two')");
    game.reload("a").unwrap();
    assert_eq!(game.printed(), ["[a] one", "[a] two"]);
}
