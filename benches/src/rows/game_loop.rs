//! Events, spawning, and a whole frame.

use std::hint::black_box;

use overlua::prelude::*;

use super::from_rust::repeat;
use crate::game::{Actor, ActorFunctions, Game, Unit, UnitBatchCalls};
use crate::measure::{Contender, Row, Who};
use crate::peers::handwritten::{self, Peer};
use crate::{Outcome, scaled};

const LISTENERS: u64 = 4;

fn broadcast() -> Outcome<Contender> {
    let mut world = Game::new()?.world;
    let source = world.spawn(Unit::default())?;
    let options = || Spawn::new().module("listener").arg("source", source);
    let owners = (0..LISTENERS).map(|_| world.spawn_with(Actor::default(), options()));
    let owners = owners.collect::<Result<Vec<_>>>()?;
    let event = world.get(source)?.on_hit.clone();
    Ok(Box::new(move |rounds| {
        (0..rounds).try_for_each(|_| event.broadcast(&mut world, (black_box(1),)))?;
        owners.iter().map(|&owner| Ok(i64::from(world.get_mut(owner)?.echo(0)?))).sum()
    }))
}

fn peer_broadcast(style: Who) -> Outcome<Contender> {
    let peer = Peer::new(style)?;
    let (source, native) = peer.spawn_parts()?;
    let owners = (0..LISTENERS).map(|_| peer.spawn()).collect::<Outcome<Vec<_>>>()?;
    for owner in &owners {
        peer.function("listen")?.call::<()>((owner, &source))?;
    }
    let (event, tell) = (native.borrow::<handwritten::Actor>()?.parts(), peer.function("tell")?);
    Ok(Box::new(move |rounds| {
        let _open = &peer;
        (0..rounds).try_for_each(|_| event.broadcast(black_box(1)))?;
        owners.iter().map(|owner| Ok(tell.call::<i64>(owner)?)).sum()
    }))
}

fn lifecycle() -> Outcome<Contender> {
    let mut world = Game::new()?.world;
    repeat(move || {
        let actor = world.spawn_with(Actor::default(), Spawn::new().module("actor"))?;
        let armor = world.get(actor)?.armor;
        world.destroy(actor)?;
        Ok(armor)
    })
}

/// The host keeps the object until it destroys the userdata, so that later uses fail.
fn peer_lifecycle(style: Who) -> Outcome<Contender> {
    let peer = Peer::new(style)?;
    repeat(move || {
        let (_object, native) = peer.spawn_parts()?;
        Ok(native.take::<handwritten::Actor>()?.armor)
    })
}

/// A multiple of eight, so that each frame has the same number of events.
const SOLDIERS: u64 = scaled(10_000) / 8 * 8;

fn frame() -> Outcome<Contender> {
    let Game { mut world, scripts } = Game::new()?;
    scripts.bind::<Unit>(&mut world, "soldier")?;
    (0..SOLDIERS).try_for_each(|_| world.spawn(Unit::default()).map(drop))?;
    repeat(move || Ok(world.batch::<Unit>().tick(black_box(1))?.iter().map(|(_, sum)| sum).sum()))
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
    target: Some(2.0),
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
        operations: 1,
        yields: LISTENERS as i64,
        target: Some(1.0),
        contenders: &[
            (Who::Overlua, broadcast),
            (Who::Userdata, || peer_broadcast(Who::Userdata)),
            (Who::Wrapper, || peer_broadcast(Who::Wrapper)),
        ],
    },
    Row {
        key: "lifecycle",
        title: "Spawn with a module, `Initialize`, destroy",
        operations: 1,
        yields: 2,
        target: Some(1.0),
        contenders: &[
            (Who::Overlua, lifecycle),
            (Who::Userdata, || peer_lifecycle(Who::Userdata)),
            (Who::Wrapper, || peer_lifecycle(Who::Wrapper)),
        ],
    },
    FRAME,
];
