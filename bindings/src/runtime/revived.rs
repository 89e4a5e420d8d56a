//! `mlua`'s error values and functions, when a script's finalizer brings one back.
//!
//! Each has a userdata whose contents `mlua` drops in a finalizer, and would go on reading.
//!
//! An error value is known by its metatable. Taking that away leaves a userdata that nothing reads.
//!
//! A function reads its userdata unchecked, so that gets the bytes of a function whose
//! [`Lua::scope`] has ended: a call is then an error. The closure cannot drop yet, since a script
//! may have called it between the two finalizers, and that call may be running. It moves to a second
//! userdata, which only the first one holds, and drops when Lua next finds the function unreachable.

use std::ffi::c_int;

use mlua::ffi::{self, lua_State};
use mlua::{Lua, Value};
use overlua_reflect::Result;

use super::{OrError, Runtime};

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
                    ffi::lua_pushcclosure(state, finalize_error, 1);
                    ffi::lua_setfield(state, 2, c"__gc".as_ptr());
                }
            }
            ffi::lua_settop(state, 0);
        })
    };
    wrapped.or_error()
}

unsafe extern "C-unwind" fn finalize_error(state: *mut lua_State) -> c_int {
    // SAFETY: only Lua's collector has this function, and calls it with the value. The upvalue is
    // `mlua`'s finalizer, which takes the value from the top and neither raises nor unwinds.
    unsafe {
        ffi::lua_pushnil(state);
        ffi::lua_setmetatable(state, 1);
        ffi::lua_tocfunction(state, ffi::lua_upvalueindex(1)).map_or(0, |own| own(state))
    }
}

impl Runtime {
    /// Wraps the finalizer of `mlua`'s functions, once for each Lua state.
    pub(crate) fn disarm_functions(&self) -> Result<()> {
        let lua = self.lua();
        let ended = lua.scope(|scope| scope.create_function(|_, ()| Ok(()))).or_error()?;
        // SAFETY: `exec_raw` protects the calls, and gives them the two values and room.
        let wrapped = unsafe {
            lua.exec_raw::<()>((ended, self.as_upvalue()), |state| {
                if !ffi::lua_getupvalue(state, 1, 1).is_null()
                    && ffi::lua_getmetatable(state, 3) != 0
                {
                    ffi::lua_getfield(state, 4, c"__gc".as_ptr());
                    // `mlua`'s own finalizer has no upvalue.
                    if ffi::lua_getupvalue(state, 5, 1).is_null() {
                        ffi::lua_pushvalue(state, 2);
                        ffi::lua_pushvalue(state, 3);
                        ffi::lua_pushvalue(state, 5);
                        ffi::lua_createtable(state, 0, 1);
                        ffi::lua_pushvalue(state, 5);
                        ffi::lua_setfield(state, -2, c"__gc".as_ptr());
                        ffi::lua_pushcclosure(state, finalize_function, 4);
                        ffi::lua_setfield(state, 4, c"__gc".as_ptr());
                    }
                }
                ffi::lua_settop(state, 0);
            })
        };
        wrapped.or_error()
    }
}

/// Its upvalues are a runtime, the userdata of an ended function, `mlua`'s finalizer, and a
/// metatable with that finalizer.
unsafe extern "C-unwind" fn finalize_function(state: *mut lua_State) -> c_int {
    let [ended, own, dropping] = [2, 3, 4].map(ffi::lua_upvalueindex);
    // SAFETY: only Lua's collector has this function, and calls it with a userdata of the same type
    // as the ended one. The contents have one owner at each call that can raise. The bytes that
    // replace them are never dropped, and point only to what `mlua` keeps until Lua has closed.
    unsafe {
        let (contents, size) = (ffi::lua_touserdata(state, 1), ffi::lua_rawlen(state, 1));
        if Runtime::from_upvalue(state, 1).live().is_none() {
            // While Lua closes, no function is running, and a new finalizer would never run.
            ffi::lua_tocfunction(state, own).map(|own| own(state));
        } else {
            // If there is no memory for what follows, this has the next collection try again.
            ffi::lua_getmetatable(state, 1);
            ffi::lua_setmetatable(state, 1);
            // The second userdata is held by the first one's new metatable.
            ffi::lua_createtable(state, 1, 0);
            ffi::lua_newuserdata(state, size).copy_from(contents, size);
            ffi::lua_pushvalue(state, -1);
            ffi::lua_rawseti(state, 2, 1);
            ffi::lua_pushvalue(state, dropping);
            ffi::lua_setmetatable(state, 3);
            ffi::lua_settop(state, 2);
            ffi::lua_setmetatable(state, 1);
        }
        contents.copy_from(ffi::lua_touserdata(state, ended), size);
    }
    0
}
