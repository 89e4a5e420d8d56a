//! A host's own debug hook, beside the limits.

use std::cell::Cell;
use std::rc::Rc;

use overlua::Sandbox;
use overlua::mlua::{HookTriggers, Lua, VmState};
use overlua::prelude::*;

use super::Game;
use crate::host::says;

/// It ends by itself, so that a limit that is lost fails the test and does not hang it.
const LONG_LOOP: &str = "for _ = 1, 1e7 do end return 1";

fn limited(armor: &str) -> Game {
    let game = Game::with(|builder| builder.sandbox(Sandbox::new().instructions(100_000)));
    game.add_armor("m", armor);
    game
}

/// Sets a hook, and gives the number of its calls.
fn count_events(lua: &Lua, triggers: HookTriggers) -> Rc<Cell<u32>> {
    let count = Rc::new(Cell::new(0));
    let events = count.clone();
    let hook = move |_: &Lua, _: &_| {
        events.set(events.get() + 1);
        Ok(VmState::Continue)
    };
    lua.set_hook(triggers, move |lua, debug| hook(lua, &debug.event())).unwrap();
    count
}

#[test]
fn the_limits_and_a_hosts_hook_both_work_whichever_came_first() {
    let every_100 = HookTriggers::new().every_nth_instruction(100);
    for triggers in [HookTriggers::EVERY_LINE, HookTriggers::ON_CALLS, every_100] {
        for hook_first in [true, false] {
            let mut game = limited(LONG_LOOP);
            let early = hook_first.then(|| count_events(game.scripts.lua(), triggers));
            game.load_all();
            let events = early.unwrap_or_else(|| count_events(game.scripts.lua(), triggers));
            events.set(0);
            says(game.armor(), &["mod `m` was stopped"]);
            assert!(events.get() > 0, "{triggers:?}");
        }
    }
}

#[test]
fn a_hosts_count_hook_keeps_its_own_pace() {
    for (every, expected) in [(100, 495..=505), (10_000, 4..=5)] {
        let mut game = limited("for _ = 1, 50000 do end return 1");
        game.load_all();
        let triggers = HookTriggers::new().every_nth_instruction(every);
        let events = count_events(game.scripts.lua(), triggers);
        assert_eq!(game.armor().unwrap(), 1);
        assert!(expected.contains(&events.get()), "{every}: {}", events.get());
    }
}

#[test]
fn removing_a_hook_ends_that_one_and_leaves_the_limits() {
    let mut game = limited(LONG_LOOP);
    game.load_all();
    let events = count_events(game.scripts.lua(), HookTriggers::EVERY_LINE);
    game.exec("local _ = 1");
    game.scripts.lua().remove_hook();
    events.set(0);
    says(game.armor(), &["mod `m` was stopped"]);
    assert_eq!(events.get(), 0);
}

#[test]
fn the_limits_outlast_a_hook_that_removes_itself() {
    let mut game = limited(LONG_LOOP);
    game.load_all();
    let once = |lua: &Lua| {
        lua.remove_hook();
        Ok(VmState::Continue)
    };
    game.scripts.lua().set_hook(HookTriggers::EVERY_LINE, move |lua, _| once(lua)).unwrap();
    says(game.armor(), &["mod `m` was stopped"]);
}

#[test]
fn the_limits_outlast_a_hook_that_rust_removes_under_a_mods_call() {
    let mut game = limited(&format!("M.Super.armor(self) {LONG_LOOP}"));
    let lua = game.scripts.lua().weak();
    let layer =
        RustLayer::<crate::host::Actor>::new("unhook").method("armor", move |_, _: &mut (), _| {
            lua.upgrade().remove_hook();
            Ok(1)
        });
    layer.install(&mut game.world).unwrap();
    game.load_all();
    says(game.armor(), &["mod `m` was stopped"]);
}
