//! Loading, order, module names and unloading.

use overlua::WorldOverrides;
use overlua::prelude::*;

use super::{BUSY, Game, names};
use crate::host::{marking, says};

#[test]
fn the_manifests_decide_the_order() {
    let mut game = Game::new();
    game.add_marking("a", r#""depends": { "c": "^1" },"#);
    game.add_marking("b", r#""priority": -1,"#);
    game.add_marking("c", r#""priority": 5,"#);
    game.add_marking("d", r#""before": ["b"],"#);
    let report = game.load();
    assert_eq!(names(report.loaded()), ["d", "b", "c", "a"]);
    assert_eq!(report.to_string().lines().next(), Some("loaded d 1.0.0"));
    assert_eq!(game.layers(), "a c b d Actor");
    let overrides = game.world.overrides();
    let owners = overrides.iter().filter(|o| o.class() == "Actor").map(|o| o.owner().unwrap());
    assert_eq!(Vec::from_iter(owners), ["a", "c", "b", "d"]);
}

#[test]
fn a_mod_gets_its_own_priority_back_even_if_the_one_below_fails_as_it_unloads() {
    let mut game = Game::new();
    game.add("a", r#""priority": 5,"#, "", "return { Deinitialize = function() error('no') end }");
    game.add_marking("b", r#""after": ["a"],"#);
    game.load_all();
    assert_eq!(game.world.overrides()[0].priority(), 5);
    says(game.unload("a"), &["no"]);
    assert_eq!(game.world.overrides()[0].priority(), 0);
}

#[test]
fn a_mod_that_is_loaded_late_takes_its_own_place() {
    let mut game = Game::new();
    for name in ["c", "a", "b"] {
        game.add_marking(name, "");
        game.load_one(name).unwrap();
    }
    assert_eq!(game.layers(), "c b a Actor");
    assert_eq!(names(&game.scripts.mods()), ["a", "b", "c"]);
    says(game.load_one("b"), &["`b` is already loaded"]);
}

#[test]
fn a_bad_mod_stops_only_itself_and_its_dependents() {
    let mut game = Game::new();
    game.add_marking("good", r#""after": ["crash"],"#);
    game.add("crash", "", "error('no', 0)", "");
    game.add_marking("child", r#""depends": { "crash": "*" },"#);
    game.add_marking("lonely", r#""depends": { "god": "*" },"#);
    game.add_marking("egg", r#""depends": { "hen": "*" },"#);
    game.add_marking("hen", r#""depends": { "egg": "*" },"#);
    game.add_marking("typo", r#""prority": 1,"#);
    game.add("syntax", "", "", "\nlocal = 1");
    game.file("comma/mod.json", "{ \"name\": \"comma\",\n \"version\": \"1.0.0\", }");
    game.file("class/mod.json", r#"{"name":"class","version":"1.0.0","patches":{"Actr":"p"}}"#);
    game.file("nested/inner/mod.json", "{}");
    game.file("nested/inner/a.lua", "");
    for folder in ["twin1", "twin2"] {
        game.file(&format!("{folder}/mod.json"), r#"{ "name": "twin", "version": "1.0.0" }"#);
    }
    game.file("screenshots/a.png", "");
    game.file(".git/a.lua", "");
    let report = game.load();
    assert_eq!(names(report.loaded()), ["good"]);
    let expected: [&[&str]; 12] = [
        &["mod.json:1:", "`child` depends on `crash`, which failed"],
        &["mod `class`", "did you mean `Actor`?", "mod.json:1:"],
        &["mod.json:2:", "comma"],
        &["mod `crash`: no"],
        &["mod `egg`", "circle"],
        &["mod `hen`", "circle"],
        &["mod `lonely`", "`god`", "missing"],
        &["mod.json is missing", "up a level"],
        &["syntax:patch.lua:2:"],
        &["same name", "twin2"],
        &["same name", "twin1"],
        &["mod.json:1:", "did you mean `priority`?"],
    ];
    assert_eq!(report.failed().len(), expected.len(), "{report}");
    for (failure, parts) in report.failed().iter().zip(expected) {
        says(Err::<(), _>(failure.error().clone()), parts);
    }
    assert_eq!(game.layers(), "good Actor");
}

#[test]
fn a_wrong_directory_is_an_error() {
    let mut game = Game::new();
    game.add_marking("a", "");
    let (scripts, absent, one) = (game.scripts.clone(), game.folder("absent"), game.folder("a"));
    assert_eq!(says(scripts.load_mods(&mut game.world, absent), &["absent"]).kind(), ErrorKind::Io);
    says(scripts.load_mods(&mut game.world, one), &["is one mod"]);
    says(game.unload("a"), &["no mod `a` is loaded"]);
}

#[test]
fn files_load_the_same_however_they_were_saved() {
    let manifest = "{\n\"patches\": {\"Actor\": \"règles.mon patch\"},\n\"version\": \"1.0.0\", \"name\": \"Épée dorée\"}\n";
    let script = "local M = Class()\nfunction M:trail() return [[é\n]] end\nfunction M:armor() error('x') end\nreturn M\n";
    let utf16 = |text: &str| format!("\u{feff}{text}").encode_utf16().collect::<Vec<_>>();
    type Save<'a> = &'a dyn Fn(&str) -> Vec<u8>;
    let ways: [Save<'_>; 5] = [
        &|text| text.into(),
        &|text| format!("\u{feff}{text}").into(),
        &|text| text.replace('\n', "\r\n").into(),
        &|text| utf16(&text.replace('\n', "\r\n")).into_iter().flat_map(u16::to_le_bytes).collect(),
        &|text| utf16(text).into_iter().flat_map(u16::to_be_bytes).collect(),
    ];
    for save in ways {
        let mut game = Game::new();
        game.file("mon mod (1)/mod.json", save(manifest));
        game.file("mon mod (1)/règles/mon patch.lua", save(script));
        assert_eq!(game.load().to_string(), "loaded Épée dorée 1.0.0");
        assert_eq!(game.layers(), "é\n");
        says(game.armor(), &["Épée dorée:règles/mon patch.lua:4: x"]);
    }
}

#[test]
fn each_mod_has_its_own_module_names_and_reaches_the_hosts_and_its_dependencies() {
    let mut game = Game::new();
    game.write("tables", "return { who = 'host' }");
    game.write("base", &marking("base", None));
    game.add_marking("core", "");
    game.file("core/tables.lua", "return { who = 'core' }");
    let start =
        "print(require('tables').who, require('core:tables').who, require('host:tables').who)
        print(Spawn(Native.Actor, { module = 'elite' }):trail())";
    game.add("user", r#""depends": { "core": "1" },"#, start, &marking("user", None));
    game.file("user/tables.lua", "return { who = 'user' }");
    game.file("user/elite.lua", marking("elite", Some("host:base")));
    game.load_all();
    assert_eq!(game.printed(), ["[user] user\tcore\thost", "[user] core elite base Actor"]);
    assert_eq!(game.eval::<String>("return require('core:tables').who"), "core");
    says(game.run("stranger", "require('core:tables')"), &["add `core` to `depends`"]);
    says(game.run("lost", "require('base')"), &["module `base` not found", "(lost:start.lua:1)"]);
}

#[test]
fn unloading_and_a_failed_load_take_back_everything() {
    let mut game = Game::new();
    game.write("shield", &marking("shield", None));
    game.exec("function host_tick() print('host function') end");
    let start = format!(
        "{BUSY} Timer.Start{{ duration = 1, iterations = 9, callback = host_tick }}
        actor:AddLayer('effect') actor:AddLayer('host:shield')
        actor.target = Spawn(Native.Actor, {{ module = 'effect' }})"
    );
    let patch = "local M = Class() function M:helper() end
        function M:Deinitialize() print('bye') end return M";
    game.add("busy", "", &start, patch);
    game.file("busy/effect.lua", marking("effect", None));
    let is_gone = |game: &mut Game| {
        assert_eq!(game.layers(), "Actor");
        assert_eq!(game.eval::<String>("return actor.target:trail()"), "Actor");
        assert!(game.eval::<bool>("return actor.helper == nil"));
        assert_eq!(game.activity(), [""; 0]);
        assert!(game.scripts.mods().is_empty());
    };
    game.load_all();
    assert_eq!(game.layers(), "shield effect Actor");
    assert_eq!(game.activity().len(), 4);
    game.unload("busy").unwrap();
    assert_eq!(game.printed(), ["[busy] bye"; 2]);
    is_gone(&mut game);

    game.file("busy/patch.lua", patch.replace("Deinitialize() print", "Initialize() error"));
    says(game.load_one("busy"), &["busy:patch.lua:2: bye"]);
    is_gone(&mut game);
}

#[test]
fn dependents_are_unloaded_too_and_a_failing_hook_keeps_nothing() {
    let mut game = Game::new();
    game.add_marking("base", "");
    game.add_marking("child", r#""depends": { "base": "1" },"#);
    game.add("rude", "", "", "return { Deinitialize = function() error('stay') end }");
    game.load_all();
    assert_eq!(names(&game.unload("base").unwrap()), ["base", "child"]);
    says(game.unload("rude"), &["rude:patch.lua:1: stay"]);
    assert_eq!((game.layers().as_str(), game.scripts.mods().len()), ("Actor", 0));
}

#[test]
fn code_that_outlives_its_mod_can_start_nothing() {
    let mut game = Game::new();
    game.run("a", &format!("function actor.later() {BUSY} end")).unwrap();
    game.unload("a").unwrap();
    game.fails("actor.later()", &["mod `a` has been unloaded"]);
    assert_eq!(game.activity(), [""; 0]);
}

#[test]
fn loading_and_unloading_again_and_again_leaks_no_lua_memory() {
    let mut game = Game::new();
    game.add("busy", "", BUSY, &marking("busy", None));
    let mut heap_after = |rounds| {
        for _ in 0..rounds {
            game.load_all();
            game.reload("busy").unwrap();
            assert_eq!(game.layers(), "busy Actor");
            game.unload("busy").unwrap();
            game.tick().unwrap();
        }
        (0..4).for_each(|_| game.scripts.lua().gc_collect().unwrap());
        game.scripts.lua().used_memory()
    };
    let (early, late) = (heap_after(5), heap_after(30));
    assert!(late < early + 8_000, "{early} bytes grew to {late}");
}

#[test]
fn against_the_hosts_patches_a_mod_has_its_priority_or_that_of_the_mods_below_it() {
    let mut game = Game::new();
    game.add_marking("low", r#""priority": -5,"#);
    game.add_marking("high", r#""priority": 5,"#);
    game.add_marking("child", r#""priority": -5, "depends": { "high": "1" },"#);
    game.load_all();
    game.write("fix", &marking("fix", None));
    game.patch::<crate::host::Actor>("fix");
    assert_eq!(game.layers(), "child high fix low Actor");
}

#[test]
fn super_in_a_call_that_waits_past_its_mods_end_says_that_the_code_is_unloaded() {
    for spelling in ["M", "self"] {
        let mut game = Game::new();
        let patch = format!(
            "local M = Class()
            function M:trail() coroutine.yield() return 'b ' .. {spelling}.Super.trail(self) end
            return M"
        );
        game.add("b", "", "", &patch);
        game.load_all();
        game.exec("step = coroutine.wrap(actor.trail) step(actor)");
        game.unload("b").unwrap();
        let message = game.eval::<String>("return tostring(select(2, pcall(step)))");
        assert!(message.contains("this code has been unloaded"), "{message}");
    }
}
