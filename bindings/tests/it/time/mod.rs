//! Timers, tasks and latent functions.

mod events;
mod latent;
mod tasks;
mod timers;

use std::time::Duration;

use overlua::Result;

use crate::host::Host;

fn try_tick(host: &mut Host, seconds: f64) -> Result<()> {
    host.scripts.tick(&mut host.world, Duration::from_secs_f64(seconds))
}

/// Ticks, and gives the lines printed since the last look.
#[track_caller]
fn tick(host: &mut Host, seconds: f64) -> String {
    try_tick(host, seconds).unwrap();
    host.printed().join(" | ").replace('\t', " ")
}

fn lua_kilobytes(host: &mut Host) -> f64 {
    host.eval("for _ = 1, 6 do collectgarbage() end return collectgarbage('count')")
}
