//! What size and limits cost: each row's peer is Overlua in a small world, or without limits.

use std::hint::black_box;
use std::time::Duration;

use overlua::Sandbox;
use overlua::prelude::*;

use super::PARTY;
use super::from_rust::repeat;
use super::game_loop::{FRAME, frame_in};
use crate::game::{Actor, ActorFunctions, Game};
use crate::measure::{Contender, Row, Sampling, Who};
use crate::{Outcome, scaled};

/// The round trip on up to 1,000 actors in turn, spread evenly among `count` scripted ones.
pub(super) fn round_trips(mut game: Game, count: u64) -> Outcome<Contender> {
    game.scripts.bind::<Actor>(&mut game.world, "actor")?;
    let actors = game.spawn(count)?;
    let step = actors.len().div_ceil(1000);
    let visited: Vec<_> = actors.into_iter().step_by(step).collect();
    let mut visits = (0..visited.len()).cycle();
    repeat(move || {
        let actor = visited[visits.next().ok_or("there are no actors")?];
        Ok(game.world.get_mut(actor)?.take_damage(black_box(5))?)
    })
}

fn among_objects(count: u64) -> Outcome<Contender> {
    round_trips(Game::new()?, count)
}

fn confined(confined: bool) -> Outcome<Contender> {
    let builder = Scripts::builder().sandbox(Sandbox::new().host_scripts(confined));
    round_trips(Game::with(Registry::new(), builder)?, PARTY)
}

/// The limits have Lua count its instructions, and so does the profiler.
fn confined_frame(is_profiled: bool) -> Outcome<Contender> {
    let builder = Scripts::builder().sandbox(Sandbox::new().host_scripts(true));
    frame_in(Game::with(Registry::new(), builder)?, is_profiled)
}

/// Reloads the module of `count` actors, and calls the next of them.
fn reload(count: u64) -> Outcome<Contender> {
    let mut game = Game::bound("actor")?;
    let mut actors = game.spawn(count)?.into_iter().cycle();
    repeat(move || {
        let actor = actors.next().ok_or("there are no actors")?;
        game.scripts.reload(&mut game.world, "actor")?;
        Ok(game.world.get_mut(actor)?.take_damage(5)?)
    })
}

fn idle_tick(timers: u64) -> Outcome<Contender> {
    let Game { mut world, scripts } = Game::new()?;
    let start = "Timer.Start{ duration = 1e6 + i, callback = error }";
    scripts.exec(&mut world, &format!("for i = 1, {timers} do {start} end"))?;
    repeat(move || Ok(scripts.tick(&mut world, Duration::from_micros(1)).map(|()| 3)?))
}

pub(super) const fn pair(key: &'static str, title: &'static str) -> Row {
    Row {
        key,
        title,
        operations: 1,
        yields: 3,
        sampling: Sampling { states: 32, operations: 1000 },
        contenders: &[],
    }
}

pub const ROWS: &[Row] = &[
    Row {
        contenders: &[
            (Who::Overlua, || among_objects(scaled(1_000_000))),
            (Who::Other, || among_objects(1000)),
        ],
        sampling: Sampling { states: 2, operations: 1000 },
        ..pair("objects", "Round trip among 1,000,000 objects, and 1,000")
    },
    #[cfg(feature = "many-classes")]
    super::classes::ROW,
    Row {
        contenders: &[(Who::Overlua, || confined(true)), (Who::Other, || confined(false))],
        ..pair("limits", "Round trip with the sandbox's limits, and without")
    },
    Row {
        key: "profiler",
        title: "A whole frame with the profiler on, and off",
        contenders: &[
            (Who::Overlua, || frame_in(Game::new()?, true)),
            (Who::Other, || frame_in(Game::new()?, false)),
        ],
        ..FRAME
    },
    Row {
        key: "profiler_limits",
        title: "The same with the sandbox's limits, as in a game with mods",
        contenders: &[
            (Who::Overlua, || confined_frame(true)),
            (Who::Other, || confined_frame(false)),
        ],
        ..FRAME
    },
    Row {
        contenders: &[(Who::Overlua, || reload(scaled(100_000))), (Who::Other, || reload(PARTY))],
        sampling: Sampling { states: 3, operations: 100 },
        ..pair("reload", "Reload of a module with 100,000 objects, and 250")
    },
    Row {
        contenders: &[(Who::Overlua, || idle_tick(scaled(100_000))), (Who::Other, || idle_tick(1))],
        sampling: Sampling { states: 2, operations: 1000 },
        ..pair("idle_tick", "Idle tick with 100,000 timers, and one")
    },
];
