//! The registry, the world and dispatch, without layers or Lua.

mod by_name;
mod classes;
mod world;
