//! Events, spawning, and a whole frame.

use std::hint::black_box;

use overlua::Profiler;
use overlua::prelude::*;

use super::PARTY;
use super::from_rust::repeat;
use crate::game::{Actor, ActorFunctions, Game, Unit, UnitBatchCalls};
use crate::measure::{Contender, Row, Sampling, Who};
use crate::peers::handwritten::{self, Peer};
use crate::{Outcome, scaled};

/// How many objects listen to the event of each source.
const LISTENERS: u64 = 4;

fn broadcast() -> Outcome<Contender> {
    let mut world = Game::new()?.world;
    let mut events = Vec::new();
    let mut owners = Vec::new();
    for _ in 0..PARTY {
        let source = world.spawn(Unit::default())?;
        for _ in 0..LISTENERS {
            let options = Spawn::new().module("listener").arg("source", source);
            owners.push(world.spawn_with(Actor::default(), options)?);
        }
        events.push(world.get(source)?.on_hit.clone());
    }
    Ok(Box::new(move |rounds| {
        for _ in 0..rounds {
            events.iter().try_for_each(|event| event.broadcast(&mut world, (black_box(1),)))?;
        }
        Ok(world.get_mut(owners[0])?.echo(0)?.into())
    }))
}

fn peer_broadcast(style: Who) -> Outcome<Contender> {
    let peer = Peer::new(style)?;
    let listen = peer.function("listen")?;
    let mut events = Vec::new();
    for _ in 0..PARTY {
        let (source, native) = peer.spawn_parts()?;
        for _ in 0..LISTENERS {
            listen.call::<()>((peer.spawn()?, &source))?;
        }
        events.push(native.borrow::<handwritten::Actor>()?.parts());
    }
    let tell = peer.function("tell")?;
    Ok(Box::new(move |rounds| {
        let _open = &peer;
        for _ in 0..rounds {
            events.iter().try_for_each(|event| event.broadcast(black_box(1)))?;
        }
        Ok(tell.call(())?)
    }))
}

/// A round spawns a whole party, and then destroys it.
fn lifecycle() -> Outcome<Contender> {
    let mut world = Game::new()?.world;
    let mut actors = Vec::new();
    repeat(move || {
        for _ in 0..PARTY {
            actors.push(world.spawn_with(Actor::default(), Spawn::new().module("actor"))?);
        }
        let mut sum = 0;
        for actor in actors.drain(..) {
            sum += world.get(actor)?.armor;
            world.destroy(actor)?;
        }
        Ok(sum)
    })
}

/// The host keeps the object until it destroys the userdata, so that later uses fail.
fn peer_lifecycle(style: Who) -> Outcome<Contender> {
    let peer = Peer::new(style)?;
    let mut actors = Vec::new();
    repeat(move || {
        for _ in 0..PARTY {
            actors.push(peer.spawn_parts()?);
        }
        let mut sum = 0;
        for (_object, native) in actors.drain(..) {
            sum += native.take::<handwritten::Actor>()?.armor;
        }
        Ok(sum)
    })
}

/// A multiple of eight, so that each frame has the same number of events.
const SOLDIERS: u64 = scaled(10_000) / 8 * 8;

pub(super) fn army(mut game: Game) -> Outcome<Game> {
    game.scripts.bind::<Unit>(&mut game.world, "soldier")?;
    (0..SOLDIERS).try_for_each(|_| game.world.spawn(Unit::default()).map(drop))?;
    Ok(game)
}

pub(super) fn march(Game { mut world, scripts }: Game, is_profiled: bool) -> Outcome<Contender> {
    let mut profiler = is_profiled.then(|| Profiler::start(&scripts)).transpose()?;
    repeat(move || {
        let sum = world.batch::<Unit>().tick(black_box(1))?.iter().map(|(_, sum)| sum).sum();
        black_box(profiler.as_mut().map(Profiler::take));
        Ok(sum)
    })
}

pub(super) fn frame_in(game: Game, is_profiled: bool) -> Outcome<Contender> {
    march(army(game)?, is_profiled)
}

pub(super) fn frame() -> Outcome<Contender> {
    frame_in(Game::new()?, false)
}

fn peer_frame(style: Who) -> Outcome<Contender> {
    let peer = Peer::new(style)?;
    let (soldiers, enlist) = (peer.lua.create_table()?, peer.function("enlist")?);
    for id in 1..=SOLDIERS {
        let soldier = peer.spawn()?;
        enlist.call::<()>((&soldier, id))?;
        soldiers.raw_push(soldier)?;
    }
    let frame = peer.function("frame")?;
    repeat(move || {
        let _open = &peer;
        Ok(frame.call((&soldiers, black_box(1)))?)
    })
}

/// Each soldier gives its step and its health, and each eighth a wound of two.
pub const FRAME: Row = Row {
    key: "frame",
    title: "A whole frame of 10,000 actors, per actor",
    operations: SOLDIERS,
    yields: (SOLDIERS * 101 + SOLDIERS / 8 * 2) as i64,
    sampling: Sampling { states: 24, operations: SOLDIERS },
    contenders: &[
        (Who::Overlua, frame),
        (Who::Userdata, || peer_frame(Who::Userdata)),
        (Who::Wrapper, || peer_frame(Who::Wrapper)),
    ],
};

pub const ROWS: &[Row] = &[
    Row {
        key: "broadcast",
        title: "Rust broadcasts to four Lua listeners",
        operations: PARTY,
        yields: (LISTENERS * PARTY) as i64,
        sampling: Sampling { states: 24, operations: 2 * PARTY },
        contenders: &[
            (Who::Overlua, broadcast),
            (Who::Userdata, || peer_broadcast(Who::Userdata)),
            (Who::Wrapper, || peer_broadcast(Who::Wrapper)),
        ],
    },
    Row {
        key: "lifecycle",
        title: "Spawn with a module, `Initialize`, destroy",
        operations: PARTY,
        yields: 2 * PARTY as i64,
        sampling: Sampling { states: 10, operations: 40 * PARTY },
        contenders: &[
            (Who::Overlua, lifecycle),
            (Who::Userdata, || peer_lifecycle(Who::Userdata)),
            (Who::Wrapper, || peer_lifecycle(Who::Wrapper)),
        ],
    },
    FRAME,
];
