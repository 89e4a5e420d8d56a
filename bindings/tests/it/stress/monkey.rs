//! A script that calls everything it can reach, with wrong, dead, foreign and forged values.

use std::time::Duration;

use overlua::mlua::{Function, LightUserData};
use overlua::prelude::*;

use super::zoo::{self, Point, Zoo, ZooFunctions};
use crate::host::{Actor, Host, marking};

const LAYER: &str = "local M = Class()
    function M:Initialize(args) monkey(self, args, M.Data(self)) end
    function M:Deinitialize() monkey(self) end
    function M:carry(name, to) monkey(to, self.Super) return M.Super.carry(self, name, to) end
    function M:armor() return monkey(self.Overridden) end
    return M";

/// Returns how many things the monkey has tried, and how many objects it has made to try them on.
fn play(seed: u64) -> (u64, u64) {
    let mut host = Host::with(
        zoo::register,
        &[("layer", LAYER), ("plain", "return { n = 1 }"), ("after", &marking("after", None))],
    );
    let foreign = Host::new(&[]).spawn::<Actor>("foreign");
    let round: Function = host
        .scripts
        .with_lua(&mut host.world, |lua| {
            let forged = LightUserData(std::ptr::without_provenance_mut(seed as usize % 4));
            lua.load(include_str!("monkey.lua")).set_name("=monkey").call((seed + 1, forged))
        })
        .unwrap();
    host.scripts.lua().globals().set("round", round).unwrap();
    let (mut tried, mut made) = (0, 0);
    // Any of these may fail, as the monkey runs within them. None may panic.
    for _ in 0..10 {
        (tried, made) =
            host.scripts.eval(&mut host.world, "return round(100)").unwrap_or((tried, made));
        for object in host.world.objects::<Zoo>().into_iter().take(3) {
            _ = host.world.set_property(object, "target", foreign);
            if let Ok(mut this) = host.world.get_mut(object) {
                this.target = Some(foreign);
                _ = this.carry("from Rust", &mut Point::default());
                _ = this.ring();
            }
        }
        _ = host.scripts.tick(&mut host.world, Duration::from_millis(10));
        _ = host.scripts.reload(&mut host.world, "layer");
        _ = host.world.collect();
    }
    let actor = host.world.spawn_with(Actor::default(), Spawn::new().module("after")).unwrap();
    assert_eq!(host.trail(actor), "after Actor");
    (tried, made)
}

#[test]
fn a_monkey_causes_no_crash_and_leaves_the_world_working() {
    let seeds = super::rounds(12);
    let play =
        |seed| std::panic::catch_unwind(|| play(seed)).unwrap_or_else(|_| panic!("seed {seed}"));
    let (tried, made) =
        (0..seeds).map(play).fold((0, 0), |sum, one| (sum.0 + one.0, sum.1 + one.1));
    assert!(tried >= seeds * 2000 && made >= seeds * 10, "only {tried} calls on {made} objects");
    println!("{tried} calls on {made} objects in {seeds} worlds");
}
