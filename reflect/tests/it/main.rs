//! The registry, the world and dispatch, without layers or Lua.

mod by_name;
mod classes;
mod lifetimes;
mod world;
