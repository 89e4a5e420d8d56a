//! Saves that are loaded by a game whose classes, files or mods have changed.

use overlua::prelude::*;
use overlua::{Patch, Save};

use super::{NOTHING, Setup, declaring, losses, mods, reread};
use crate::host::{module, says};

#[test]
fn a_declared_property_may_be_named_like_a_saved_field_or_an_alias() {
    #[derive(Class, Default)]
    struct Chest {
        #[save]
        seed: i32,
        #[property(alias = "lid")]
        cover: i32,
        #[property(alias = "opened")]
        on_open: Event,
    }

    let mut registry = Registry::new();
    registry.register::<Chest>().unwrap();
    let text = declaring(
        "properties = { seed = 'integer', lid = 'integer[]', opened = 'Event<>' }",
        "function M:Initialize() self.opened:Add(self, self.count) self.view = self.lid end
        function M:count() self.seed = self.seed + 1 end",
    );
    let set_up = |world: &mut World| {
        let files = overlua::MemorySource::new().with("chest.lua", &*text);
        let scripts = Scripts::builder().source(files).attach(world).unwrap();
        scripts.patch_with::<Chest>(world, Patch::module("chest")).unwrap();
        scripts
    };
    let mut world = World::new(registry.clone());
    let scripts = set_up(&mut world);
    let chest = world.spawn(Chest { seed: 1, cover: 2, ..Chest::default() }).unwrap();
    world.set_property(chest, "seed", 30).unwrap();
    world.set_property(chest, "lid", vec![4]).unwrap();
    let save = reread(&scripts.save(&mut world).unwrap());

    let mut world = save.world(registry);
    let scripts = set_up(&mut world);
    assert_eq!(losses(scripts.load(&mut world, &save).unwrap().losses()), NOTHING);
    let chest = world.objects::<Chest>()[0];
    assert_eq!((world.get(chest).unwrap().seed, world.get(chest).unwrap().cover), (1, 2));
    scripts.set_global(&mut world, "chest", chest).unwrap();
    let check = "chest.opened:Broadcast(); assert(chest.seed == 31 and chest.view[1] == 4)";
    scripts.exec(&mut world, check).unwrap();
}

#[test]
fn a_property_that_is_renamed_to_a_name_in_the_save_takes_its_own_value() {
    #[derive(Class, Default)]
    struct Old {
        #[property]
        hp: i32,
        #[property]
        health: i32,
    }

    #[derive(Class, Default)]
    #[class(alias = "Old")]
    struct New {
        #[property(alias = "hp")]
        health: i32,
    }

    let [mut old, mut new] = [Registry::new(), Registry::new()];
    old.register::<Old>().unwrap();
    new.register::<New>().unwrap();
    let mut world = World::new(old);
    world.spawn(Old { hp: 7, health: 1 }).unwrap();
    let save = Save::of(&world).unwrap();
    let mut world = save.world(new);
    let report = save.load(&mut world).unwrap();
    assert_eq!(world.get(world.objects::<New>()[0]).unwrap().health, 7);
    assert_eq!(losses(report.losses()), ["New.health is replaced by the saved `hp`, its alias"]);

    let setup =
        Setup::new(&[("fat", &declaring("properties = { a = 'integer', b = 'integer' }", ""))]);
    let mut game = setup.start();
    game.exec("S.unit = Spawn('Unit', { module = 'fat' }); S.unit.a, S.unit.b = 7, 1");
    setup.write("fat", &declaring("properties = { b = { type = 'integer', alias = 'a' } }", ""));
    let (mut game, report) = setup.load(&game.save());
    assert_eq!(game.eval::<i32>("return S.unit.b"), 7);
    assert_eq!(report, ["Unit.b is replaced by the saved `a`, its alias"]);
}

#[test]
fn a_file_that_needs_an_absent_mod_waits_with_it() {
    let setup = mods::undead();
    let garlic = declaring(
        "properties = { cloves = 'integer' }",
        "local main = require('undead:main')
        function M:Initialize() M.Data(self).smell = 1 print('garlic') end",
    );
    let stake = declaring(
        "properties = { splinters = 'integer' }",
        "local main = require('undead:main')
        function M:Initialize() Timer.Start{ duration = 1, owner = self, callback = self.strike } end
        function M:strike() self.splinters = self.splinters + M.State.force end",
    );
    let keys = r#""optional": { "undead": "*" }, "patches": { "undead:Vampire": "garlic" }"#;
    setup.write_mod("hunters", "1.0.0", keys, &[("garlic", &garlic), ("stake", &stake)]);
    setup.write("bridge", &module("M.roll = require('undead:main').roll"));
    let both = setup.with_mods(&["undead", "hunters"]);
    let mut game = mods::haunted(&both);
    game.exec(
        "S.v.cloves, require('hunters:stake').State.force, require('bridge').State.toll = 6, 2, 3
        S.stake, S.strike = S.unit:AddLayer('hunters:stake'), require('hunters:stake').strike
        S.unit.splinters = 5",
    );
    let alone = setup.with_mods(&["hunters"]);
    let (mut without, report) = alone.load(&game.save());
    assert_eq!(report.len(), 4, "{report:?}");
    assert!(report[1].starts_with("bridge needs a mod that is absent"), "{report:?}");
    says(without.scripts.exec(&mut without.world, "S.strike()"), &["`hunters:stake`"]);
    let (mut again, _) = alone.load(&without.save());
    let (mut back, report) = both.load(&again.save());
    assert_eq!(report, NOTHING);
    assert_eq!(game.save().diff(&back.save()), NOTHING);
    back.tick(1.0);
    back.exec("assert(S.v.cloves == 6 and S.unit.splinters == 7)");

    // Once the file runs in mid-game, it has a state of its own.
    setup.write("bridge", &module(""));
    again.exec("require('bridge').State.toll = 4");
    let save = again.lossy_save();
    assert_eq!(Vec::from_iter(save.losses().iter().map(|it| it.path())), ["modules.bridge"]);
    both.load(&save).0.exec("assert(require('bridge').State.toll == 4)");

    // A file that fails for another reason is a fault of the game.
    setup.write("bridge", &module("require('nowhere')"));
    says(both.try_load(&save).map(drop), &["the saved module `bridge`", "nowhere"]);
}

#[test]
fn a_file_that_starts_things_in_another_order_begins_afresh() {
    let timer = "Timer.Start{ duration = 1, callback = function() print('timer') end }";
    let listener = "on_dawn:Add(nil, function() print('dawn') end)";
    let setup = Setup::new(&[("waves", &module(&format!("{timer}\n{listener}")))]);
    let mut game = setup.start();
    game.exec("require('waves')");
    game.tick(1.0);
    setup.write("waves", &module(&format!("{listener}\n{timer}")));
    let (mut game, report) = setup.load(&game.save());
    game.exec("on_dawn:Broadcast()");
    assert_eq!(game.printed(), ["dawn"]);
    assert!(report[0].starts_with("waves starts other listeners"), "{report:?}");
}

#[test]
fn a_saved_timer_does_not_replace_one_that_a_file_has_gained() {
    let ring = "function M.ring(_, _, what) print(what) end\n";
    let setup = Setup::new(&[("bell", &module(ring))]);
    let mut game = setup.start();
    game.exec("Timer.Start{ duration = 1, callback = require('bell').ring, data = 'saved' }");
    let start = "Timer.Start{ duration = 2, callback = M.ring, data = 'new' }";
    setup.write("bell", &module(&format!("{ring}{start}")));
    let (mut game, _) = setup.load(&game.save());
    game.tick(2.0);
    assert_eq!(game.printed(), ["saved", "new"]);
}

#[test]
fn a_file_that_spawns_other_objects_is_reported() {
    let setup = Setup::new(&[("camp", &module("M.chief = Spawn('Orc')"))]);
    let mut game = setup.start();
    game.exec("require('camp')");
    let save = game.save();
    for first in ["Unit", "Orc"] {
        setup.write("camp", &module(&format!("M.cook, M.chief = Spawn('{first}'), Spawn('Orc')")));
        let (_, report) = setup.load(&save);
        assert!(report.concat().starts_with("camp spawns other objects"), "{report:?}");
    }
}

#[test]
fn a_file_whose_property_names_a_class_of_an_absent_mod_waits_with_it() {
    let setup = mods::undead();
    let members = "function M:Initialize()
          M.Data(self).fury = 2
          Timer.Start{ duration = 1, owner = self, callback = self.brood }
        end
        function M:brood() print('fury ' .. M.Data(self).fury) end";
    setup.write("grudge", &declaring("properties = { foe = 'undead:Vampire?' }", members));
    let mut game = mods::haunted(&setup);
    game.exec("S.unit:AddLayer('grudge'); S.unit.foe = S.v");
    let (mut without, report) = setup.with_mods(&[]).load(&game.save());
    assert!(report.len() == 2 && report[1].starts_with("grudge needs a mod"), "{report:?}");
    without.tick(2.0);
    assert_eq!(without.printed(), NOTHING);
    let (mut back, report) = setup.load(&without.save());
    assert_eq!(report, NOTHING);
    back.exec("assert(S.unit.foe == S.v)");
    back.tick(1.0);
    assert_eq!(back.printed().last().unwrap(), "fury 2");
}

#[test]
fn a_file_may_need_a_mod_that_was_unloaded_before_the_save() {
    let setup = mods::undead();
    setup.write("bridge", &module("require('undead:main')"));
    let mut game = setup.start();
    game.exec("require('bridge').State.toll = 3");
    game.scripts.unload_mod(&mut game.world, "undead").unwrap();
    let (mut without, report) = setup.with_mods(&[]).load(&game.save());
    assert!(report.concat().starts_with("bridge needs a mod"), "{report:?}");
    setup.load(&without.save()).0.exec("assert(require('bridge').State.toll == 3)");
}
