//! Mods and their limits, and reloading.

use std::time::{Duration, Instant};

use overlua::Sandbox;
use overlua_bevy::with_scripts;

use crate::support::*;

const MANIFEST: (&str, &str) =
    ("mod.json", r#"{ "name": "m", "version": "1.0.0", "patches": { "Systems": "systems" } }"#);

fn starve(mut all: Query<&mut Health>) {
    all.iter_mut().for_each(|mut health| health.hp -= 1);
}

#[test]
fn an_endless_mod_is_stopped_and_named_and_the_system_runs() {
    let mut app = game(&[]);
    app.add_systems(Update, starve.overridable("starve"));
    let e = app.named("e", Health { hp: 5 });
    app.load(&[MANIFEST, ("systems.lua", "return { starve = function() while true do end end }")]);
    app.frames(1);
    let errors = app.errors();
    assert_eq!((errors[0].kind(), errors[0].mod_name()), (ErrorKind::Limit, Some("m")));
    with_scripts(app.world_mut(), |scripts, world| scripts.unload_mod(world, "m")).unwrap();
    app.frames(1);
    assert_eq!(app.of::<Health>(e).hp, 3);
    app.assert_no_errors();
}

#[test]
fn the_entities_that_a_mod_has_met_first_outlast_it() {
    let mut app = game(&[]);
    let e = app.world_mut().spawn(Health { hp: 5 }).id();
    let text =
        "for _, health in require('overlua').Query(Native.Health) do health.hp = 6 end return {}";
    app.load(vec![MANIFEST, ("systems.lua", text)].leak());
    with_scripts(app.world_mut(), |scripts, world| scripts.unload_mod(world, "m")).unwrap();
    app.frames(1);
    assert_eq!(app.of::<Health>(e).hp, 6);
    app.assert_no_errors();
}

#[test]
fn what_a_mod_puts_in_components_counts_as_its_memory() {
    const HOARDS: [Files; 2] = [
        &[
            MANIFEST,
            (
                "systems.lua",
                "return { starve = function()
            local items = Spawn(Native.Entity, { properties = { Bag = {} } }).Bag.items
            for i = 1, 64 do items[i] = { name = ('x'):rep(65536), count = 1 } end
          end }",
            ),
        ],
        &[
            MANIFEST,
            (
                "systems.lua",
                "return { starve = function()
            for _ = 1, 64 do Spawn(Native.Entity).Bag = { corner = { 1, ('x'):rep(65536) } } end
          end }",
            ),
        ],
    ];
    for files in HOARDS {
        let sandbox = || Sandbox::new().native_memory(1 << 20).time(Duration::from_secs(60));
        let mut app =
            game_with(OverluaPlugin::new().configure(move |it| it.sandbox(sandbox())), &[]);
        app.add_systems(Update, starve.overridable("starve"));
        app.load(files);
        app.frames(1);
        let error = &app.errors()[0];
        assert!(error.kind() == ErrorKind::Limit && error.message().contains("memory"), "{error}");
    }
}

#[test]
fn a_mod_that_does_not_load_is_a_message() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("bad")).unwrap();
    std::fs::write(folder.path().join("bad/mod.json"), "{").unwrap();
    let mut app = game_with(OverluaPlugin::new().mods(folder.path()), &[]);
    app.frames(1);
    assert!(app.errors()[0].message().contains("mod.json"));
}

#[test]
fn a_watched_script_is_reloaded_as_it_is_saved() {
    let folder = tempfile::tempdir().unwrap();
    let write = |hp: i32| {
        let text = format!("return {{ update = function(self) self.Health.hp = {hp} end }}");
        std::fs::write(folder.path().join("ai.lua"), text).unwrap();
    };
    write(1);
    let mut app = game_with(OverluaPlugin::new().scripts(folder.path()).watch(), &[]);
    let e = app.world_mut().spawn((Health { hp: 0 }, Script::new("ai"))).id();
    app.frames(1);
    assert_eq!(app.of::<Health>(e).hp, 1);
    write(2);
    let start = Instant::now();
    while app.of::<Health>(e).hp != 2 {
        assert!(start.elapsed() < Duration::from_secs(30), "no reload");
        std::thread::sleep(Duration::from_millis(20));
        app.frames(1);
    }
}
