//! What differs between the C APIs and the standard libraries of Lua 5.4, Lua 5.5 and LuaJIT.

use std::ffi::c_int;

use mlua::ffi::{self, lua_State};
use mlua::{Lua, Table, Value};
use overlua_reflect::Result;

use super::OrError;

pub(crate) const IS_JIT: bool = cfg!(feature = "luajit");

/// LuaJIT grows a stack, which can raise, when a push takes the last slot that was reserved.
pub(crate) const SPARE_SLOTS: usize = IS_JIT as usize;

/// Whether Lua has an exact value for an integer. LuaJIT's numbers are all floats.
#[inline(always)]
pub(crate) fn holds(integer: i64) -> bool {
    !IS_JIT || integer.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS
}

/// Makes sure that releasing a registry reference never allocates.
pub(super) fn prepare_registry(lua: &Lua) -> Result<()> {
    if !IS_JIT {
        return Ok(());
    }
    // SAFETY: `exec_raw` protects the calls. Zero at the key zero is an empty list of free
    // references, which LuaJIT otherwise leaves nil until the first release.
    unsafe {
        let prepare = |state| {
            if ffi::lua_rawgeti(state, ffi::LUA_REGISTRYINDEX, 0) == ffi::LUA_TNIL {
                ffi::lua_pushinteger(state, 0);
                ffi::lua_rawseti(state, ffi::LUA_REGISTRYINDEX, 0);
            }
        };
        lua.exec_raw((), prepare).or_error()
    }
}

/// Takes away LuaJIT's modules that hand out raw memory, which `mlua` leaves within reach.
pub(super) fn withhold_raw_memory(lua: &Lua, package: &Table) -> mlua::Result<()> {
    if IS_JIT {
        // The first such literal loads `ffi`, and registers it for `require`.
        lua.load("return 0LL").exec()?;
        package.raw_get::<Table>("loaded")?.raw_set("ffi", Value::Nil)?;
        package.raw_get::<Table>("preload")?.clear()?;
    }
    Ok(())
}

const IS_COLLECTING: c_int = cfg_select! { feature = "luajit" => 9, _ => ffi::LUA_GCISRUNNING };

/// Whether Lua's collector is running.
pub(crate) fn is_collecting(lua: &Lua) -> bool {
    // SAFETY: this option only reads a flag.
    lua.exec_raw_lua(|raw| unsafe { ffi::lua_gc(raw.state(), IS_COLLECTING, 0) == 1 })
}

/// Has a running collector work as if this much had been allocated, which is at most a GiB.
///
/// # Safety
/// `state` is running a protected C function that may run finalizers.
pub(crate) unsafe fn add_debt(state: *mut lua_State, kibibytes: usize) {
    let debt = cfg_select! { feature = "lua55" => kibibytes << 10, _ => kibibytes as c_int };
    // SAFETY: the argument has the type and the unit that this backend reads.
    unsafe {
        if ffi::lua_gc(state, IS_COLLECTING, 0) == 1 {
            ffi::lua_gc(state, ffi::LUA_GCSTEP, debt);
        }
    }
}

/// Whether the caller of the running C function could yield.
///
/// # Safety
/// `state` is a live thread.
pub(super) unsafe fn can_yield(state: *mut lua_State) -> bool {
    #[cfg(not(feature = "luajit"))]
    use ffi::lua_isyieldable;
    #[cfg(feature = "luajit")]
    unsafe extern "C-unwind" {
        fn lua_isyieldable(state: *mut lua_State) -> c_int;
    }
    // SAFETY: the state is valid.
    unsafe { lua_isyieldable(state) != 0 }
}

/// Pushes one of the values, from 1 up, that Lua keeps with the value at `index` apart from its
/// metatable and its contents, or returns false. These are the user values of a userdata, and on
/// LuaJIT the environment of a userdata, a function or a thread.
///
/// # Safety
/// The index is valid, and there is room for one value.
pub(crate) unsafe fn push_attached(state: *mut lua_State, index: c_int, position: c_int) -> bool {
    // SAFETY: as the caller promises. Each call pushes one value, and none raises.
    unsafe {
        #[cfg(feature = "luajit")]
        let ((), found) = (ffi::lua_getfenv(state, index), position == 1);
        #[cfg(not(feature = "luajit"))]
        let found = match ffi::lua_type(state, index) {
            ffi::LUA_TUSERDATA => ffi::lua_getiuservalue(state, index, position) != ffi::LUA_TNONE,
            _ => return false,
        };
        if !found {
            ffi::lua_pop(state, 1);
        }
        found
    }
}
