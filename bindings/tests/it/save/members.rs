//! What a file makes at its top level, where that meets `State` or a reload.

use super::{Loot, NOTHING, Setup, losses};
use crate::host::{module, says};

#[test]
fn a_member_in_state_goes_by_name_until_it_changes() {
    let text = |damage: i32| {
        module(&format!(
            "M.weapons = {{ sword = {{ damage = {damage} }} }}
            M.State.weapon = M.State.weapon or M.weapons.sword
            M.State.bag = M.State.bag or {{ coins = {{}} }}
            M.bag = M.State.bag"
        ))
    };
    let mut game = Setup::new(&[("hero", &text(1))]).start();
    game.exec("require('hero')");
    let mut game = game.reopen();
    game.exec(
        "local hero = require('hero') assert(hero.bag == hero.State.bag) hero.bag.coins.gold = 50",
    );
    for is_reloaded in [false, true] {
        if is_reloaded {
            game.scripts.reload(&mut game.world, "hero").unwrap();
        }
        let save = game.lossy_save();
        assert_eq!(Vec::from_iter(save.losses().iter().map(|it| it.path())), ["hero.bag"]);
        game.setup.write("hero", &text(2));
        let (mut loaded, report) = game.setup.load(&save);
        assert_eq!(report, NOTHING);
        loaded.reopen().exec(
            "local state = require('hero').State
            assert(state.bag.coins.gold == 50 and state.weapon.damage == 2)",
        );
    }
}

#[test]
fn state_that_a_reload_makes_a_member_keeps_its_contents() {
    let start = "M.State.bag = M.State.bag or {}";
    let mut game = Setup::new(&[("hero", &module(start))]).start();
    game.exec("require('hero').State.bag.coins = { gold = 50 }");
    game.setup.write("hero", &module(&format!("{start} M.bag = M.State.bag")));
    game.scripts.reload(&mut game.world, "hero").unwrap();
    game.reopen().exec("assert(require('hero').State.bag.coins.gold == 50)");
}

#[test]
fn a_spawn_that_a_reload_has_skipped_is_not_made_twice() {
    let lair = module("M.State.boss = M.State.boss or Spawn('Orc')");
    let mut game = Setup::new(&[("lair", &lair)]).start();
    game.exec("require('lair').State.boss.rage = 3");
    game.scripts.reload(&mut game.world, "lair").unwrap();
    game.reopen()
        .exec("assert(#Native.Orc.GetObjects() == 1 and require('lair').State.boss.rage == 3)");
}

#[test]
fn an_event_that_a_reload_has_replaced_keeps_its_listeners_to_itself() {
    let bell =
        module("M.rung = require('overlua').Event() function M.hear(_, what) print(what) end");
    let mut game = Setup::new(&[("bell", &bell)]).start();
    game.exec("local bell = require('bell') S.old = bell.rung S.old:Add(nil, bell.hear)");
    game.scripts.reload(&mut game.world, "bell").unwrap();
    let mut loaded = game.reopen();
    for game in [&mut game, &mut loaded] {
        game.exec("require('bell').rung:Broadcast('new') S.old:Broadcast('old')");
        assert_eq!(game.printed(), ["old"]);
    }
    game.exec("unsaved, S.old = S.old, nil");
    let save = game.lossy_save();
    assert!(losses(save.losses())[0].contains("nothing that is saved has its event"));
    game.setup.load(&save).0.exec("assert(not require('bell').rung:IsBound())");
}

#[test]
fn a_reload_that_fails_leaves_what_the_file_has_made() {
    let made = "M.boss = Spawn('Orc')
        Timer.Start{ duration = 1, iterations = 3, callback = function(_, run) print(run) end }";
    let setup = Setup::new(&[("lair", &module(made))]);
    let mut game = setup.then(|world, scripts| scripts.bind::<Loot>(world, "lair")).start();
    game.tick(1.5);
    game.setup.write("lair", &module(&format!("{made} function M:weight() end")));
    says(game.scripts.reload(&mut game.world, "lair"), &["is a property"]);
    game.setup.write("lair", &module(made));
    let mut loaded = game.reopen();
    loaded.tick(1.0);
    assert_eq!(loaded.printed(), ["2"]);
    loaded.exec("assert(require('lair').boss:GetId() == 1)");
}
