//! The plugin, as a game uses it.
#![allow(clippy::unwrap_used)]

mod components;
mod entities;
mod messages;
mod mods;
mod page;
mod saves;
mod stress;
mod support;
mod systems;
mod time;
mod tools;
