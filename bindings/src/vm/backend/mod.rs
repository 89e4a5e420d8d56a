//! What differs between Lua 5.4, Lua 5.5 and LuaJIT.
//!
//! `puc.rs` serves the first two and `jit.rs` the third. Both have the same items. Those of `puc.rs`
//! carry the documentation, and those of `jit.rs` say only what is different there.

cfg_select! {
    feature = "luajit" => {
        mod jit;
        pub(crate) use jit::*;
    }
    _ => {
        mod puc;
        pub(crate) use puc::*;
    }
}

#[cfg(feature = "debug")]
mod code_lines;
mod link_calls;
mod self_calls;
#[cfg(any(feature = "luajit", test))]
mod tail_calls;
mod tokens;

use mlua::chunk::ChunkMode;
use mlua::{Function, Lua, LuaOptions, StdLib, Table, Value, ffi};
use overlua_reflect::Result;

#[cfg(feature = "debug")]
pub(crate) use code_lines::CodeLines;
pub(crate) use link_calls::{HIDDEN_PREFIX, Import, link_calls};
pub(crate) use self_calls::keep_self_calls;

use super::OrError;

/// A Lua state with the safe standard libraries, in which only the roots provide modules.
pub(crate) fn new_lua() -> Result<Lua> {
    // Without `catch_rust_panics`, `mlua` would put in a `pcall` that nothing can yield across.
    let lua = Lua::new_with(StdLib::ALL_SAFE, LuaOptions::new()).or_error()?;
    let package: Table = lua.globals().raw_get("package").or_error()?;
    for name in ["searchers", "loaders"] {
        if let Value::Table(searchers) = package.raw_get(name).or_error()? {
            // The first one looks in `package.preload`. The others read files, bytecode too.
            let files = 2..=searchers.raw_len();
            files.rev().try_for_each(|index| searchers.raw_set(index, Value::Nil)).or_error()?;
        }
    }
    withhold_raw_memory(&lua, &package).or_error()?;
    Ok(lua)
}

/// Compiles text, and never bytecode. `name` starts with `@` or `=`.
pub(crate) fn compile(
    lua: &Lua,
    name: &str,
    text: &[u8],
    globals: Table,
) -> mlua::Result<Function> {
    lua.load(text).set_name(name).set_mode(ChunkMode::Text).set_environment(globals).into_function()
}

/// Whether Lua's collector is running.
pub(super) fn is_collecting(lua: &Lua) -> bool {
    // SAFETY: this option only reads a flag.
    unsafe { ffi::lua_gc(lua.state(), IS_COLLECTING, 0) == 1 }
}

/// Has a running collector work as if this much had been allocated, which is at most a GiB.
///
/// # Safety
/// `state` is running a protected C function that may run finalizers.
pub(crate) unsafe fn add_debt(state: *mut ffi::lua_State, kibibytes: usize) {
    // SAFETY: the argument has the type and the unit that this backend reads.
    unsafe {
        if ffi::lua_gc(state, IS_COLLECTING, 0) == 1 {
            ffi::lua_gc(state, ffi::LUA_GCSTEP, step_size(kibibytes));
        }
    }
}
