//! The rows whose loop is in Rust.

use std::hint::black_box;

use overlua::prelude::*;

use super::{CROWD, PARTY};
use crate::Outcome;
use crate::game::{Actor, ActorBatchCalls, ActorFunctions, Game};
use crate::measure::{Contender, Row, Sampling, Who};
use crate::peers::bare::Bare;
use crate::peers::handwritten::{self, Peer};

const ARGUMENT: i32 = 5;

/// A contender whose round is one call of `call`.
pub(super) fn repeat(mut call: impl FnMut() -> Outcome<i32> + 'static) -> Outcome<Contender> {
    Ok(Box::new(move |rounds| {
        let mut sum = 0;
        for _ in 0..rounds {
            sum += i64::from(call()?);
        }
        Ok(sum)
    }))
}

/// Calls a function of each actor of a party.
fn overlua(
    module: &str,
    call: impl Fn(&mut This<'_, Actor>, i32) -> Result<i32> + 'static,
) -> Outcome<Contender> {
    let mut game = Game::bound(module)?;
    let actors = game.spawn(PARTY)?;
    repeat(move || {
        let mut sum = 0;
        for &actor in &actors {
            sum += call(&mut game.world.get_mut(actor)?, black_box(ARGUMENT))?;
        }
        Ok(sum)
    })
}

fn peer(style: Who, function: &str) -> Outcome<Contender> {
    let peer = Peer::new(style)?;
    let function = peer.function(function)?;
    let actors = (0..PARTY).map(|_| peer.spawn()).collect::<Outcome<Vec<_>>>()?;
    repeat(move || {
        let _open = &peer;
        let mut sum = 0;
        for actor in &actors {
            sum += function.call::<i32>((actor, black_box(ARGUMENT)))?;
        }
        Ok(sum)
    })
}

fn native_crowd() -> Outcome<Contender> {
    let mut game = Game::new()?;
    let actors = game.spawn(CROWD)?;
    repeat(move || {
        let (mut sum, argument) = (0, black_box(ARGUMENT));
        for &actor in &actors {
            sum += game.world.get_mut(actor)?.absorb(argument)?;
        }
        Ok(sum)
    })
}

trait Absorb {
    fn absorb(&self, amount: i32) -> i32;
}

impl Absorb for handwritten::Actor {
    fn absorb(&self, amount: i32) -> i32 {
        amount - self.armor
    }
}

fn trait_objects() -> Outcome<Contender> {
    let make = |_| black_box(Box::new(handwritten::Actor::default()) as Box<dyn Absorb>);
    let actors: Vec<_> = (0..CROWD).map(make).collect();
    repeat(move || {
        let argument = black_box(ARGUMENT);
        Ok(actors.iter().map(|actor| actor.absorb(argument)).sum())
    })
}

fn batch() -> Outcome<Contender> {
    let mut game = Game::bound("actor")?;
    game.spawn(CROWD)?;
    repeat(move || {
        let results = game.world.batch::<Actor>().echo(black_box(ARGUMENT))?;
        Ok(results.iter().map(|(_, result)| result).sum())
    })
}

fn peer_crowd(style: Who) -> Outcome<Contender> {
    let peer = Peer::new(style)?;
    let actors = peer.crowd(CROWD)?;
    let function = peer.function("echo")?;
    repeat(move || {
        let (_open, argument) = (&peer, black_box(ARGUMENT));
        actors.iter().map(|actor| Ok(function.call::<i32>((actor, argument))?)).sum()
    })
}

const fn each_of_party(key: &'static str, title: &'static str, yields: i32) -> Row {
    let yields = yields as i64 * PARTY as i64;
    Row { key, title, operations: PARTY, yields, sampling: Sampling::USUAL, contenders: &[] }
}

const fn each_of_crowd(key: &'static str, title: &'static str, yields: i32) -> Row {
    let yields = yields as i64 * CROWD as i64;
    let sampling = Sampling { states: 4, operations: CROWD };
    Row { key, title, operations: CROWD, yields, sampling, contenders: &[] }
}

pub const ROWS: &[Row] = &[
    Row {
        contenders: &[(Who::Overlua, native_crowd), (Who::Other, trait_objects)],
        ..each_of_crowd("no_override", "Rust call with no override; peer `Box<dyn Trait>`", 3)
    },
    Row {
        contenders: &[
            (Who::Overlua, || overlua("actor", |actor, value| actor.echo(value))),
            (Who::Userdata, || peer(Who::Userdata, "echo")),
            (Who::Wrapper, || peer(Who::Wrapper, "echo")),
            (Who::Bare, || {
                let mut echo = Bare::new().echo(PARTY)?;
                repeat(move || Ok(echo(black_box(ARGUMENT))))
            }),
        ],
        ..each_of_party("override", "Rust calls an override", ARGUMENT)
    },
    Row {
        contenders: &[
            (Who::Overlua, batch),
            (Who::Userdata, || peer_crowd(Who::Userdata)),
            (Who::Wrapper, || peer_crowd(Who::Wrapper)),
        ],
        ..each_of_crowd("batch", "The same in a batch of 10,000, per object", ARGUMENT)
    },
    Row {
        contenders: &[
            (Who::Overlua, || overlua("actor", |actor, amount| actor.take_damage(amount))),
            (Who::Userdata, || peer(Who::Userdata, "take_damage")),
            (Who::Wrapper, || peer(Who::Wrapper, "take_damage")),
        ],
        ..each_of_party(
            "round_trip",
            "Round trip: an override, a field, a property, `Overridden`",
            3,
        )
    },
    Row {
        contenders: &[
            (Who::Overlua, || overlua("layer3", |actor, value| actor.echo(value))),
            (Who::Userdata, || peer(Who::Userdata, "layered_echo")),
            (Who::Wrapper, || peer(Who::Wrapper, "layered_echo")),
        ],
        ..each_of_party("super", "`M.Super` three deep; the peer names its parents", ARGUMENT + 3)
    },
    Row {
        contenders: &[
            (Who::Overlua, || overlua("own3", |actor, value| actor.echo(value))),
            (Who::Userdata, || peer(Who::Userdata, "layered_echo")),
            (Who::Wrapper, || peer(Who::Wrapper, "layered_echo")),
        ],
        ..each_of_party("self_super", "`self.Super` three deep; the same peer", ARGUMENT + 3)
    },
];
