//! The floor on LuaJIT: its FFI with no checks. It is sound only for the scripts that the rows run.

use mlua::{LightUserData, Lua, Value};

use crate::Outcome;

/// `health` is the first field of an actor.
extern "C" fn heal(health: &mut i32, amount: i32) -> i32 {
    *health = health.wrapping_add(amount);
    amount
}

/// A state, and so many actors in it.
pub fn actors(count: u64) -> Outcome<(Lua, Vec<Value>)> {
    // SAFETY: the state runs only `ffi.lua` and the loops of the rows.
    let lua = unsafe { Lua::unsafe_new() };
    let heal = LightUserData(heal as *mut _);
    let actors = lua.load(include_str!("../../lua/ffi.lua")).call((heal, count))?;
    Ok((lua, actors))
}
