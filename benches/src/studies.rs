//! The parts of the report that are no ratio of two best times.

use std::time::{Duration, Instant};

use overlua::Root;
use overlua::prelude::*;

use crate::game::{Actor, Game, Unit};
use crate::measure::Who;
use crate::peers::handwritten::Peer;
use crate::table::{head, line, number};
use crate::{Outcome, growth, heap, rows, saves, scaled};

/// Measures something, and prints a table.
pub type Study = fn() -> Outcome<()>;

/// Every study with its name, in the report's order.
pub const ALL: &[(&str, Study)] = &[
    ("frames", frames),
    ("collection", collection),
    ("growth", growth::report),
    ("memory", memory),
    ("saves", saves::report),
];

fn milliseconds(time: Duration) -> String {
    number(time.as_secs_f64() * 1e3)
}

/// The contenders take turns, one frame each.
fn frames() -> Outcome<()> {
    let mut field = Vec::new();
    for &(who, build) in rows::FRAME.contenders {
        let mut contender = build()?;
        rows::FRAME.time(who, &mut contender, 8)?;
        field.push((who, contender, Vec::new()));
    }
    for _ in 0..scaled(300) {
        for (who, contender, times) in &mut field {
            times.push(rows::FRAME.time(*who, contender, 1)?);
        }
    }
    head(&["300 frames of 10,000 actors, in milliseconds", "Median", "Worst"]);
    for (who, _, mut times) in field {
        times.sort();
        line(who.title(), &[times[times.len() / 2], times[times.len() - 1]].map(milliseconds));
    }
    Ok(())
}

#[derive(Class, Default)]
#[class(lifetime = managed)]
struct Node {
    #[property]
    next: Option<Handle<Node>>,
    #[property]
    all: Vec<Handle<Node>>,
}

/// A graph of `count` nodes, each held by the one before it or all by the root.
fn graph(count: u64, wide: bool, scripted: bool) -> Outcome<(World, Root<Node>)> {
    let mut registry = Registry::new();
    registry.register::<Node>()?;
    let Game { mut world, scripts } = Game::with(registry, Scripts::builder())?;
    if scripted {
        let text = "return { Initialize = function(self) self.seen = true end }";
        scripts.patch_with::<Node>(&mut world, Patch::source("node", text))?;
    }
    let mut top = Node::default();
    for _ in 1..count {
        let node = world.spawn(Node { next: top.next, all: Vec::new() })?;
        if wide { top.all.push(node) } else { top.next = Some(node) }
    }
    let root = world.spawn_rooted(top)?;
    Ok((world, root))
}

fn timed_collection(world: &mut World, expected: u64) -> Outcome<Duration> {
    let start = Instant::now();
    match world.collect()? as u64 {
        freed if freed == expected => Ok(start.elapsed()),
        freed => Err(format!("a collection freed {freed} objects, not {expected}").into()),
    }
}

/// The best of three for each graph: a collection that keeps all, and one that frees all.
fn collection() -> Outcome<()> {
    let title = "Collection, in nanoseconds per object kept / freed";
    head(&[title, "10,000", "100,000", "1,000,000"]);
    for (title, wide, scripted) in [
        ("Chain", false, false),
        ("Wide", true, false),
        ("Chain with Lua values", false, true),
        ("Wide with Lua values", true, true),
    ] {
        let mut cells = Vec::new();
        for count in [10_000, 100_000, 1_000_000].map(scaled) {
            let (mut keeping, mut freeing) = (Duration::MAX, Duration::MAX);
            for _ in 0..if cfg!(debug_assertions) { 1 } else { 3 } {
                let (mut world, root) = graph(count, wide, scripted)?;
                keeping = timed_collection(&mut world, 0)?.min(keeping);
                drop(root);
                freeing = timed_collection(&mut world, count)?.min(freeing);
            }
            let each = |time: Duration| number(time.as_nanos() as f64 / count as f64);
            cells.push(format!("{} / {}", each(keeping), each(freeing)));
        }
        line(title, &cells);
    }
    Ok(())
}

/// Bytes as they are asked of the allocator, without its own overhead.
fn memory() -> Outcome<()> {
    let count = scaled(100_000);
    let report = |title: &str, bytes: isize, own: usize| {
        line(title, &[number(bytes as f64 / count as f64 - own as f64)]);
    };
    let name = Actor::default().name.capacity();
    head(&["Bytes per object beyond its own, among 100,000", "Rust and Lua"]);
    for (title, mut game) in
        [("Never seen by Lua", Game::new()?), ("With a script field", Game::bound("actor")?)]
    {
        let (bytes, spawned) = heap::growth(|| game.spawn(count).map(drop));
        spawned.map(|()| report(title, bytes, size_of::<Actor>() + name))?;
    }
    let peer = Peer::new(Who::Wrapper)?;
    let (bytes, kept) = heap::growth(|| peer.crowd(count));
    kept.map(|_| report("The wrapper peer with a script field", bytes, Peer::OWN_BYTES + name))?;

    let Game { mut world, scripts } = Game::new()?;
    let unit = world.spawn(Unit::default())?;
    scripts.set_global(&mut world, "unit", unit)?;
    let text = format!(
        "collectgarbage('stop')
         local function read(count) for _ = 1, count do assert(unit.pos.x == 4) end end
         read({count})
         local before = collectgarbage('count')
         read({count})
         return (collectgarbage('count') - before) * 1024"
    );
    let garbage: f64 = scripts.eval(&mut world, &text)?;
    report("Garbage from each read of `self.pos.x`", garbage as isize, 0);
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_study_runs_and_passes_its_own_checks() {
        super::ALL.iter().for_each(|(name, study)| study().expect(name));
    }
}
