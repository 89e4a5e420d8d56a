//! `mlua`'s error values, when a script's finalizer brings one back.
//!
//! `mlua` drops such a value's contents in its finalizer, and goes on knowing it by its metatable.
//! Taking the metatable away leaves a userdata that nothing reads.

use std::ffi::c_int;

use mlua::ffi::{self, lua_State};
use mlua::{Lua, Value};
use overlua_reflect::Result;

use super::OrError;

/// Wraps the finalizer of `mlua`'s error values, once for each Lua state.
pub(super) fn disarm_errors(lua: &Lua) -> Result<()> {
    let sample = Value::Error(Box::new(mlua::Error::StackError));
    // SAFETY: `exec_raw` protects the calls, and gives them the value and room.
    let wrapped = unsafe {
        lua.exec_raw::<()>(sample, |state| {
            if ffi::lua_getmetatable(state, 1) != 0 {
                ffi::lua_getfield(state, 2, c"__gc".as_ptr());
                // `mlua`'s own finalizer has no upvalue.
                if ffi::lua_getupvalue(state, 3, 1).is_null() {
                    ffi::lua_pushcclosure(state, finalize, 1);
                    ffi::lua_setfield(state, 2, c"__gc".as_ptr());
                }
            }
            ffi::lua_settop(state, 0);
        })
    };
    wrapped.or_error()
}

unsafe extern "C-unwind" fn finalize(state: *mut lua_State) -> c_int {
    // SAFETY: only Lua's collector has this function, and calls it with the value. The upvalue is
    // `mlua`'s finalizer, which takes the value from the top and neither raises nor unwinds.
    unsafe {
        ffi::lua_pushnil(state);
        ffi::lua_setmetatable(state, 1);
        ffi::lua_tocfunction(state, ffi::lua_upvalueindex(1)).map_or(0, |own| own(state))
    }
}
