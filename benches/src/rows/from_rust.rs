//! The rows whose loop is in Rust.

use std::hint::black_box;

use overlua::prelude::*;

use super::CROWD;
use crate::Outcome;
use crate::game::{Actor, ActorFunctions, Game};
use crate::measure::{Contender, Row, Who};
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

/// Calls a function of one actor.
fn overlua(
    module: &str,
    call: impl Fn(&mut This<'_, Actor>, i32) -> Result<i32> + 'static,
) -> Outcome<Contender> {
    let mut world = Game::bound(module)?.world;
    let actor = world.spawn(Actor::default())?;
    repeat(move || Ok(call(&mut world.get_mut(actor)?, black_box(ARGUMENT))?))
}

fn peer(style: Who, function: &str) -> Outcome<Contender> {
    let peer = Peer::new(style)?;
    let (function, actor) = (peer.function(function)?, peer.spawn()?);
    repeat(move || {
        let _open = &peer;
        Ok(function.call((&actor, black_box(ARGUMENT)))?)
    })
}

fn overlua_crowd(mut game: Game) -> Outcome<Contender> {
    let actors = game.spawn(CROWD)?;
    repeat(move || {
        let (mut sum, argument) = (0, black_box(ARGUMENT));
        for &actor in &actors {
            sum += game.world.get_mut(actor)?.echo(argument)?;
        }
        Ok(sum)
    })
}

trait Echo {
    fn echo(&self, value: i32) -> i32;
}

impl Echo for handwritten::Actor {
    fn echo(&self, value: i32) -> i32 {
        value
    }
}

fn trait_objects() -> Outcome<Contender> {
    let make = |_| black_box(Box::new(handwritten::Actor::default()) as Box<dyn Echo>);
    let actors: Vec<_> = (0..CROWD).map(make).collect();
    repeat(move || {
        let argument = black_box(ARGUMENT);
        Ok(actors.iter().map(|actor| actor.echo(argument)).sum())
    })
}

const fn one_call(key: &'static str, title: &'static str, yields: i32) -> Row {
    Row { key, title, operations: 1, yields: yields as i64, target: None, contenders: &[] }
}

const fn each_of_crowd(key: &'static str, title: &'static str) -> Row {
    Row { operations: CROWD, ..one_call(key, title, ARGUMENT * CROWD as i32) }
}

pub const ROWS: &[Row] = &[
    Row {
        target: Some(0.5),
        contenders: &[(Who::Overlua, || overlua_crowd(Game::new()?)), (Who::Other, trait_objects)],
        ..each_of_crowd("no_override", "Rust call with no override; peer `Box<dyn Trait>`")
    },
    Row {
        target: Some(1.2),
        contenders: &[
            (Who::Overlua, || overlua("actor", |actor, value| actor.echo(value))),
            (Who::Userdata, || peer(Who::Userdata, "echo")),
            (Who::Wrapper, || peer(Who::Wrapper, "echo")),
            (Who::Bare, || {
                let mut echo = Bare::new().echo()?;
                repeat(move || Ok(echo(black_box(ARGUMENT))))
            }),
        ],
        ..one_call("override", "Rust calls an override", ARGUMENT)
    },
    Row {
        target: Some(1.8),
        contenders: &[
            (Who::Overlua, || overlua("actor", |actor, amount| actor.take_damage(amount))),
            (Who::Userdata, || peer(Who::Userdata, "take_damage")),
            (Who::Wrapper, || peer(Who::Wrapper, "take_damage")),
        ],
        ..one_call("round_trip", "Round trip: an override, a field, a property, `Overridden`", 3)
    },
    Row {
        contenders: &[
            (Who::Overlua, || overlua("layer3", |actor, value| actor.echo(value))),
            (Who::Userdata, || peer(Who::Userdata, "layered_echo")),
            (Who::Wrapper, || peer(Who::Wrapper, "layered_echo")),
        ],
        ..one_call("super", "`M.Super` three deep; the peer names its parents", ARGUMENT + 3)
    },
    Row {
        contenders: &[
            (Who::Overlua, || overlua("own3", |actor, value| actor.echo(value))),
            (Who::Userdata, || peer(Who::Userdata, "layered_echo")),
            (Who::Wrapper, || peer(Who::Wrapper, "layered_echo")),
        ],
        ..one_call("self_super", "`self.Super` three deep; the same peer", ARGUMENT + 3)
    },
];
