//! A script that calls everything it can reach, with wrong, dead, foreign and forged values.

use std::fs;
use std::time::Duration;

use overlua::mlua::{Function, LightUserData};
use overlua::prelude::*;

use super::zoo::{self, Point, Zoo, ZooFunctions};
use crate::host::{Actor, Host, marking};

const MONKEY: &str = include_str!("monkey.lua");
const PLAIN: &str = "return { n = 1 }";
const GATE: &str = "local M = Class()
    function M.admit(to) monkey(to, M.Super.admit) monkey(pcall(M.Super.admit, to)) return 1 end
    function M.toll(count) monkey(M.Super, M.Overridden) return M.Super.toll(count) end
    return M";
const LAYER: &str = "local M = Class()
    function M:Initialize(args) monkey(self, args, M.Data(self)) end
    function M:Deinitialize() monkey(self) end
    function M:carry(name, to) monkey(to, self.Super) return M.Super.carry(self, name, to) end
    function M:feed(amount) monkey(self.load, self.fed) return M.Super.feed(self, amount) end
    function M:armor() return monkey(self.Overridden) end
    return M";
const BEAST: &str = "local M = Class{ name = 'Beast', extends = Native.Zoo,
      defaults = { numbers = function(numbers) if monkey then monkey(numbers) end return numbers end },
      properties = { blood = 'integer', prey = 'Beast?', trophies = 'Item[]', mood = 'Order',
        lairs = 'table<Zoo, Point[]>', on_bite = 'Event<Point?, Actor?>' } }
    function M:Deinitialize() monkey(self, self.trophies, self.on_bite) end
    function M:sneak(...) return monkey(self, ...) end
    return M";
/// Its options are the monkey's, and are read again on each reload.
const DECLARING: &str = "return Class(options or { properties = { ward = 'Point' } })";

/// The things tried, the objects made to try them on, and the latent calls that came back.
type Counts = (u64, u64, u64);

/// A host with the globals `forged` and `shared`. Every fourth is deterministic.
fn host(seed: u64) -> Host {
    let after = marking("after", None);
    let modules = [
        ("layer", LAYER),
        ("plain", PLAIN),
        ("after", &after),
        ("beast", BEAST),
        ("declaring", DECLARING),
    ];
    let configure = |builder: overlua::ScriptsBuilder| match seed % 4 {
        3 => builder.deterministic(),
        _ => builder,
    };
    let mut host = Host::build(zoo::register_with_exports, configure, &modules).unwrap();
    let forged = LightUserData(std::ptr::without_provenance_mut(seed as usize % 4));
    host.scripts.lua().globals().set("forged", forged).unwrap();
    host.exec("shared = { 3, 1, 2, at = { x = 1 } }");
    host
}

/// Runs `round`, with calls from Rust, a tick, reloads and a collection in between. `scope` goes in
/// front of the modules' names.
fn play(host: &mut Host, round: &str, scope: &str) -> Counts {
    let foreign = Host::new(&[]).spawn::<Actor>("foreign");
    let mut counts = (0, 0, 0);
    host.scripts.patch_class(&mut host.world, "gate", Patch::source("gate", GATE)).unwrap();
    // Any of these may fail, as the monkey runs within them. None may panic.
    for _ in 0..10 {
        counts = host.scripts.eval(&mut host.world, round).unwrap_or(counts);
        for object in host.world.objects::<Zoo>().into_iter().rev().take(3) {
            _ = host.world.set_property(object, "target", foreign);
            if let Ok(mut this) = host.world.get_mut(object) {
                this.target = Some(foreign);
                this.deliver();
                _ = this.carry("from Rust", &mut Point::default());
                _ = this.ring();
            }
            _ = host.world.set_property(object, "prey", foreign);
            _ = host.world.get_property::<overlua::Value>(object, "lairs");
            _ = host.world.call::<overlua::Value>(object, "sneak", (object, 1));
        }
        _ = host.world.enter(|| zoo::toll(2));
        _ = host.scripts.tick(&mut host.world, Duration::from_millis(10));
        for module in ["layer", "beast", "declaring"] {
            _ = host.scripts.reload(&mut host.world, &format!("{scope}{module}"));
        }
        _ = host.world.collect();
    }
    let actor = host.world.spawn_with(Actor::default(), Spawn::new().module("after")).unwrap();
    assert_eq!(host.trail(actor), "after Actor");
    counts
}

fn for_each_seed(play: fn(u64) -> Counts) {
    let seeds = super::rounds(12);
    let play =
        |seed| std::panic::catch_unwind(|| play(seed)).unwrap_or_else(|_| panic!("seed {seed}"));
    let add = |sum: Counts, one: Counts| (sum.0 + one.0, sum.1 + one.1, sum.2 + one.2);
    let (tried, made, resumed) = (0..seeds).map(play).fold((0, 0, 0), add);
    println!("{tried} calls on {made} objects in {seeds} worlds; {resumed} latent calls came back");
    assert!(tried >= seeds * 2000 && made >= seeds * 10 && resumed >= seeds * 3);
}

#[test]
fn a_monkey_causes_no_crash_and_leaves_the_world_working() {
    for_each_seed(|seed| {
        let mut host = host(seed);
        let start = format!("round = monkey_file({}, forged, shared)", seed + 1);
        let lua = host.scripts.lua().clone();
        let file: Function = lua.load(MONKEY).set_name("=monkey").into_function().unwrap();
        lua.globals().set("monkey_file", file).unwrap();
        host.exec(&start);
        host.scripts.load_class(&mut host.world, "beast").unwrap();
        let counts = play(&mut host, "return round(100)", "");
        _ = host.scripts.unload_class(&mut host.world, "Beast");
        _ = host.scripts.exec(&mut host.world, "round(100)");
        assert_eq!(host.scripts.classes(&host.world, "Zoo").unwrap().len(), 1);
        counts
    });
}

#[test]
fn a_monkey_in_a_mod_changes_nothing_of_the_hosts_and_unloads_whole() {
    for_each_seed(|seed| {
        let (mut host, folder) = (host(seed), tempfile::tempdir().unwrap());
        let manifest =
            r#"{ "name": "ape", "version": "1.0.0", "main": "start", "classes": ["beast"] }"#;
        let start = format!("return (function(...) {MONKEY} end)({}, forged, shared)", seed + 1);
        let files = [
            ("mod.json", manifest),
            ("start.lua", &start),
            ("layer.lua", LAYER),
            ("plain.lua", PLAIN),
            ("beast.lua", BEAST),
            ("declaring.lua", DECLARING),
        ];
        files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
        host.exec(include_str!("snapshot.lua"));
        let snapshot = "return snapshot { shared, Timer, Task, string, table, coroutine, Native }";
        let before: String = host.eval(snapshot);

        host.scripts.load_mod(&mut host.world, folder.path()).unwrap();
        let round = "return require('ape:start')(100)";
        let counts = play(&mut host, round, "ape:");
        _ = host.scripts.reload_mod(&mut host.world, "ape");
        _ = host.scripts.exec(&mut host.world, round);
        _ = host.scripts.unload_mod(&mut host.world, "ape");

        assert!(host.scripts.mods().is_empty());
        assert_eq!(host.scripts.classes(&host.world, "Zoo").unwrap().len(), 1);
        assert!(host.world.overrides().iter().all(|layer| layer.owner().is_none()));
        assert_eq!(host.eval::<String>(snapshot), before);
        counts
    });
}
