//! The registry, the world and dispatch, without layers or Lua.

#![allow(clippy::unwrap_used)]

mod by_name;
mod classes;
mod lifetimes;
mod values;
mod world;
