//! `mlua`'s error values and functions, when a script's finalizer brings one back.
//!
//! Each has a userdata whose contents `mlua` drops in a finalizer.
//!
//! An error value then loses its metatable here, so that it is a userdata that nothing reads.
//!
//! A function may have been called between the script's finalizer and `mlua`'s, and that call may
//! still be running, so its closure cannot drop yet. The closure moves to a second userdata, which
//! only the first one holds, and drops when Lua next finds the function unreachable. The first gets
//! the bytes of a function whose [`Lua::scope`] has ended, so a further call is an error. That relies
//! on how `mlua` stores a function, which [`is_movable`] checks first.

use std::ffi::c_int;

use mlua::ffi::{self, lua_State};
use mlua::{Function, Lua, Value};
use overlua_reflect::Result;

use super::stack::with_c_api;
use super::{OrError, Part, Vm, from_upvalue};

/// Wraps the two finalizers, once for each Lua state.
pub(super) fn guard_mlua_finalizers(vm: &Vm) -> Result<()> {
    let lua = vm.lua();
    guard_errors(&lua)?;
    let ended = lua.scope(|scope| scope.create_function(|_, ()| Ok(()))).or_error()?;
    if is_movable(&lua, &ended)? {
        return guard_functions(vm, ended);
    }
    let message = "this version of `mlua` stores functions in a way that Overlua does not know, so \
                   a script's `__gc` must not bring one of them back";
    vm.warn(message.into());
    Ok(())
}

fn guard_errors(lua: &Lua) -> Result<()> {
    let sample = Value::Error(Box::new(mlua::Error::StackError));
    // SAFETY: the stack has the value, and room.
    unsafe {
        with_c_api(lua, sample, |state| {
            if ffi::lua_getmetatable(state, 1) != 0 {
                ffi::lua_getfield(state, 2, c"__gc".as_ptr());
                if is_mluas_own(state, 3) {
                    ffi::lua_pushcclosure(state, finalize_error, 1);
                    ffi::lua_setfield(state, 2, c"__gc".as_ptr());
                }
            }
            ffi::lua_settop(state, 0);
        })
    }
}

/// Whether a finalizer is a C function without upvalues, and so not one of the wrappers here.
///
/// # Safety
/// The index is valid. There is room for one value, which is left on the stack after `false`.
unsafe fn is_mluas_own(state: *mut lua_State, index: c_int) -> bool {
    // SAFETY: the index is valid, and there is room.
    unsafe {
        ffi::lua_iscfunction(state, index) != 0 && ffi::lua_getupvalue(state, index, 1).is_null()
    }
}

unsafe extern "C-unwind" fn finalize_error(state: *mut lua_State) -> c_int {
    // SAFETY: only Lua's collector has this function, and calls it with the value. The upvalue is
    // `mlua`'s finalizer, which needs no upvalue, and neither raises nor unwinds.
    unsafe {
        ffi::lua_tocfunction(state, ffi::lua_upvalueindex(1)).map(|own| own(state));
        ffi::lua_pushnil(state);
        ffi::lua_setmetatable(state, 1);
    }
    0
}

/// Whether a function's one upvalue is a userdata of three words: two that point to its closure,
/// and one that all functions of the state share. None leads back to the userdata, so they can move.
fn is_movable(lua: &Lua, ended: &Function) -> Result<bool> {
    type Words = [usize; 3];
    let storage = |function: &Function| -> Result<Option<*const Words>> {
        let found = std::cell::Cell::new(None);
        // SAFETY: the stack has the function, and room.
        unsafe {
            with_c_api::<(), _>(lua, function, |state| {
                if !ffi::lua_getupvalue(state, 1, 1).is_null()
                    && ffi::lua_type(state, 2) == ffi::LUA_TUSERDATA
                    && ffi::lua_rawlen(state, 2) == size_of::<Words>()
                    && ffi::lua_getupvalue(state, 1, 2).is_null()
                {
                    found.set(Some(ffi::lua_touserdata(state, 2).cast_const().cast()));
                }
                ffi::lua_settop(state, 0);
            })?;
        }
        Ok(found.get())
    };
    let (text, number) = ("sample", 1);
    let first = lua.create_function(move |_, ()| Ok(text)).or_error()?;
    let second = lua.create_function(move |_, ()| Ok(number)).or_error()?;
    let (Some(a), Some(b), Some(_)) = (storage(&first)?, storage(&second)?, storage(ended)?) else {
        return Ok(false);
    };
    // SAFETY: both functions are alive, and each userdata has this size and Lua's alignment.
    let (first_words, second_words) = unsafe { (a.read(), b.read()) };
    let shared = first_words.iter().zip(second_words).filter(|(a, b)| **a == *b).count();
    let is_refused = |error: mlua::Error| {
        matches!(
            error,
            mlua::Error::CallbackError { cause, .. } if matches!(*cause, mlua::Error::CallbackDestructed)
        )
    };
    Ok(shared == 1
        && !first_words.contains(&a.addr())
        && ended.call::<()>(()).is_err_and(is_refused))
}

fn guard_functions(vm: &Vm, ended: Function) -> Result<()> {
    // SAFETY: the stack has the two values, and room. The probe has found the upvalue.
    unsafe {
        with_c_api(&vm.lua(), (ended, vm.as_upvalue()), |state| {
            ffi::lua_getupvalue(state, 1, 1);
            if ffi::lua_getmetatable(state, 3) != 0 {
                ffi::lua_getfield(state, 4, c"__gc".as_ptr());
                if is_mluas_own(state, 5) {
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
    }
}

/// Its upvalues are a [`Vm`], the userdata of an ended function, `mlua`'s finalizer, and a
/// metatable with that finalizer.
unsafe extern "C-unwind" fn finalize_function(state: *mut lua_State) -> c_int {
    let [ended, own, dropping] = [2, 3, 4].map(ffi::lua_upvalueindex);
    // SAFETY: only Lua's collector has this function, and calls it with a userdata of the same type
    // as the ended one. The contents have one owner at each call that can raise. The bytes that
    // replace them are never dropped, and point only to what `mlua` keeps until Lua has closed.
    unsafe {
        if from_upvalue::<Vm>(state, 1).try_lua().is_none() {
            // While Lua closes, no function is running, and a new finalizer would never run.
            return ffi::lua_tocfunction(state, own).map_or(0, |own| own(state));
        }
        let contents = ffi::lua_touserdata(state, 1);
        let size = ffi::lua_rawlen(state, 1);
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
        contents.copy_from(ffi::lua_touserdata(state, ended), size);
    }
    0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_probe_knows_this_mlua_and_no_other_kind_of_function() {
        let lua = Lua::new();
        let ended = lua.scope(|scope| scope.create_function(|_, ()| Ok(()))).unwrap();
        assert!(is_movable(&lua, &ended).unwrap());
        assert!(!is_movable(&lua, &lua.create_function(|_, ()| Ok(())).unwrap()).unwrap());
        assert!(!is_movable(&lua, &lua.globals().get("print").unwrap()).unwrap());
    }
}
