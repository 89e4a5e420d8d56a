//! Overlua through its public API, by topic.

#![allow(clippy::unwrap_used)]

mod binding;
mod events;
mod failures;
mod heap;
mod host;
mod lifetimes;
mod mods;
mod overrides;
mod reload;
mod stress;
mod time;
mod values;
#[cfg(feature = "watch")]
mod watch;
