//! Reading the names of an object.
//!
//! `__index` looks a name up in a table of members, whose values say what the name is:
//!
//! | Value | The name is |
//! |---|---|
//! | a function | that function |
//! | a marker | the property with that index, or else `Super`, `Overridden` or a constant |
//! | a table | a field of that table, such as a module's data |

use std::ffi::c_int;

use mlua::ffi::{self, lua_State};
use mlua::{Function, Table, Value};
use overlua_reflect::__private::{Data, ErrorExt, WorldInternals};
use overlua_reflect::{Handle, Result, World};

use super::favourite;
use crate::modules::push_callers_link;
use crate::runtime::raw::{self, Found};
use crate::runtime::{Runtime, Stack, no_receiver};

/// The markers of `Super`, `Overridden` and any constant. No class has so many properties.
pub(super) const SUPER: usize = u32::MAX as usize;
pub(super) const OVERRIDDEN: usize = SUPER - 1;
pub(super) const CONSTANT: usize = SUPER - 2;

pub(super) fn index_function(runtime: &Runtime, members: Table) -> Result<Function> {
    // SAFETY: these are the upvalues that `index` expects.
    let function =
        unsafe { runtime.c_closure(index, [Value::Table(members.clone()), runtime.as_upvalue()]) }?;
    runtime.objects.compiled.reader(members, function)
}

unsafe extern "C-unwind" fn index(state: *mut lua_State) -> c_int {
    // SAFETY: the upvalues are a table and the runtime, and a C function has room. The indexes of
    // missing arguments are acceptable, and read as nil.
    unsafe {
        if Runtime::from_upvalue(state, 2).objects.samples.is_due() {
            return read_sample(state);
        }
        read(state, raw::look_up(state, 1, 2), None)
    }
}

#[cold]
#[inline(never)]
unsafe extern "C-unwind" fn read_sample(state: *mut lua_State) -> c_int {
    // SAFETY: as in `index`, whose last step this is.
    unsafe {
        let found = raw::look_up(state, 1, 2);
        favourite::sample(state, Runtime::from_upvalue(state, 2), found == Found::Function);
        read(state, found, None)
    }
}

/// Gives the member that a look-up of the second argument has found. Without an `object`, the first
/// argument is the object.
///
/// # Safety
/// The running C function has the upvalues of [`index`], and this is its last step. That goes for
/// the functions below as well.
#[inline(always)]
pub(super) unsafe fn read(state: *mut lua_State, found: Found, object: Option<&Handle>) -> c_int {
    // SAFETY: as the caller promises.
    unsafe {
        match found {
            Found::Function => 1,
            Found::Marker(marker) => {
                let stack = Stack::new(Runtime::from_upvalue(state, 2), state);
                match read_scalar(
                    stack,
                    marker,
                    object.copied().or_else(|| stack.recent_handle_at(1)),
                ) {
                    true => 1,
                    false => read_marked(state, marker, object),
                }
            }
            Found::Nothing => 0,
            Found::Other => read_other(state, object),
        }
    }
}

#[inline(always)]
unsafe fn read_scalar(stack: Stack<'_>, property: usize, object: Option<Handle>) -> bool {
    // SAFETY: as in `index`. Reading a scalar runs no other code, and cannot panic.
    unsafe {
        let value = object.and_then(|object| stack.runtime.glimpse()?.scalar(object, property));
        value.is_some_and(|value| stack.push_scalar(&value))
    }
}

#[inline(never)]
unsafe extern "C-unwind" fn read_marked(
    state: *mut lua_State,
    marker: usize,
    object: Option<&Handle>,
) -> c_int {
    // SAFETY: as in `index`.
    unsafe {
        let stack = Stack::new(Runtime::from_upvalue(state, 2), state);
        if let SUPER | OVERRIDDEN = marker {
            return push_callers_link(state, stack.runtime, marker == SUPER);
        }
        if marker == CONSTANT {
            return read_constant(state, object.copied());
        }
        let is_unknown = object.is_none() && stack.recent_handle_at(1).is_none();
        if is_unknown && read_scalar(stack, marker, stack.live_handle_at(1)) {
            return 1;
        }
        read_property(state, marker, object)
    }
}

#[inline(never)]
unsafe extern "C-unwind" fn read_property(
    state: *mut lua_State,
    property: usize,
    object: Option<&Handle>,
) -> c_int {
    // SAFETY: as in `index`.
    unsafe {
        let object = object.copied();
        Runtime::from_upvalue(state, 2).crossing(state, |stack, world| {
            let object = object.map_or_else(|| receiver(stack, world), Ok)?;
            let pushed = match world.property(object, property)?.as_data() {
                Data::Rust(value) => stack.push_property(world, object, property, value),
                data => stack.push_reserved(world, data),
            };
            pushed.map_err(|error| error.within(world.property_path(object, property)))?;
            Ok(1)
        })
    }
}

#[cold]
#[inline(never)]
unsafe fn read_constant(state: *mut lua_State, object: Option<Handle>) -> c_int {
    // SAFETY: as in `index`. No Rust value is live if the read from the class raises.
    unsafe {
        Runtime::from_upvalue(state, 2).crossing(state, |stack, world| {
            let object = object.map_or_else(|| receiver(stack, world), Ok)?;
            stack.push(world, Data::Class(world.class_of(object)?.index())).map(|()| 1)
        });
        ffi::lua_pushvalue(state, 2);
        ffi::lua_gettable(state, -2);
    }
    1
}

#[inline(never)]
unsafe extern "C-unwind" fn read_other(state: *mut lua_State, object: Option<&Handle>) -> c_int {
    // SAFETY: as in `index`, and raw reads do not raise.
    unsafe {
        ffi::lua_pushvalue(state, 2);
        match ffi::lua_rawget(state, ffi::lua_upvalueindex(1)) {
            ffi::LUA_TLIGHTUSERDATA => {
                read_marked(state, ffi::lua_touserdata(state, -1).addr(), object)
            }
            ffi::LUA_TTABLE => {
                ffi::lua_pushvalue(state, 2);
                ffi::lua_rawget(state, -2);
                1
            }
            _ => 1,
        }
    }
}

/// The object that is the first argument of a metamethod.
#[inline(always)]
pub(super) fn receiver(stack: Stack<'_>, world: &World) -> Result<Handle> {
    // SAFETY: the first index is always acceptable in a C function.
    unsafe { stack.handle_at(1) }.ok_or_else(|| no_receiver("a metamethod", "f", Data::Nil, world))
}
