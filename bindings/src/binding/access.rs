//! Reading the names of an object.
//!
//! `__index` looks a name up in a table of members, whose values say what the name is:
//!
//! | Value | The name is |
//! |---|---|
//! | a function | that function |
//! | a marker | the property with that index, or else `Super`, `Overridden` or a constant |
//! | a number | a property that [LuaJIT's FFI](ffi_properties) may serve |
//! | a table | a field of that table, such as a module's data |
//!
//! # Safety
//! Each `unsafe` function here is the last step of a C function whose upvalues are that table and
//! the [`Binder`]. Such a function has room on its stack, and its missing arguments read as nil.

use std::ffi::c_int;

use mlua::ffi::{self, lua_State};
use mlua::{Function, Table, Value};
use overlua_reflect::__private::{
    Data, ErrorExt, Reflected, Table as DispatchTable, WorldInternals,
};
use overlua_reflect::{Handle, Result, World};

use super::callers::push_callers_link;
use super::{Binder, ffi_properties};
use crate::calls::no_receiver;
use crate::convert::ValueStack;
use crate::vm::raw::{self, Found};
use crate::vm::{Part, Stack, from_upvalue};

/// The markers of `Super`, `Overridden` and any constant. No class has so many properties.
pub(super) const SUPER: usize = u32::MAX as usize;
pub(super) const OVERRIDDEN: usize = SUPER - 1;
pub(super) const CONSTANT: usize = SUPER - 2;

pub(super) fn index_function(
    binder: &Binder,
    table: &DispatchTable,
    metatable: &Table,
    members: Table,
) -> Result<Function> {
    let upvalues = [Value::Table(members.clone()), binder.as_upvalue()];
    // SAFETY: these are the upvalues that `index` expects.
    let index = unsafe { binder.vm().c_closure(index, upvalues) }?;
    let quick = ffi_properties::reader(binder, table, metatable, &members, &index)?;
    quick.map_or_else(|| binder.compiled.reader(members, index), Ok)
}

/// The stack of the running C function.
///
/// # Safety
/// That function has the [`Binder`] as this upvalue.
#[inline(always)]
pub(super) unsafe fn stack_of<'a>(state: *mut lua_State, upvalue: c_int) -> ValueStack<'a> {
    // SAFETY: the upvalue is a `Binder`, and `state` is running a C function of its Lua.
    unsafe { Stack::new(from_upvalue::<Binder>(state, upvalue).converter(), state) }.into()
}

unsafe extern "C-unwind" fn index(state: *mut lua_State) -> c_int {
    // SAFETY: the upvalues are the members and the binder, and each call is the last step.
    unsafe {
        match raw::look_up(state, 1, 2) {
            Found::Function => 1,
            Found::Marker(marker) => read_marked(state, marker),
            Found::Nothing => 0,
            Found::Other => read_other(state),
        }
    }
}

#[inline(always)]
unsafe fn read_marked(state: *mut lua_State, marker: usize) -> c_int {
    // SAFETY: the second upvalue is the binder, and at most one value has been pushed.
    unsafe {
        if marker < CONSTANT { read_scalar(state, marker) } else { read_special(state, marker) }
    }
}

#[inline(never)]
unsafe extern "C-unwind" fn read_special(state: *mut lua_State, marker: usize) -> c_int {
    // SAFETY: the second upvalue is the binder, and at most one value has been pushed.
    unsafe {
        match marker {
            CONSTANT => read_constant(state),
            _ => push_callers_link(state, from_upvalue(state, 2), marker == SUPER),
        }
    }
}

/// A property is tried as a scalar, then as a view that exists, and then in a crossing.
#[inline(never)]
unsafe extern "C-unwind" fn read_scalar(state: *mut lua_State, property: usize) -> c_int {
    // SAFETY: the second upvalue is the binder, and there is room. Reading a scalar runs no other
    // code, and cannot panic.
    unsafe {
        let stack = stack_of(state, 2);
        let (Some(object), Some(world)) = (stack.live_receiver(), stack.vm().world_unchecked())
        else {
            return read_property(state, property);
        };
        if world.scalar(object, property).is_some_and(|value| stack.push_scalar(&value)) {
            return 1;
        }
        read_view(state, property)
    }
}

/// Follows `read_scalar`, which has found the world lent and the receiver alive.
#[inline(never)]
unsafe extern "C-unwind" fn read_view(state: *mut lua_State, property: usize) -> c_int {
    // SAFETY: the second upvalue is the binder, and there is room.
    unsafe {
        let stack = stack_of(state, 2);
        if let Some(object) = stack.recent_handle_at(1)
            && stack.converter().views().push_known_property(stack, object, property)
        {
            return 1;
        }
        read_property(state, property)
    }
}

#[inline(never)]
unsafe extern "C-unwind" fn read_property(state: *mut lua_State, property: usize) -> c_int {
    // SAFETY: the second upvalue is the binder, there is room, and nothing here needs dropping.
    unsafe {
        stack_of(state, 2).converter().crossing(state, |stack, world| {
            let object = receiver(stack, world)?;
            match world.own_property(object, property) {
                Some(value) => push_stored(stack, world, (object, property), value),
                None => read_elsewhere(stack, world, object, property),
            }
        })
    }
}

#[inline(always)]
unsafe fn push_stored(
    stack: ValueStack<'_>,
    world: &World,
    (object, property): (Handle, usize),
    value: &dyn Reflected,
) -> Result<c_int> {
    let views = stack.converter().views();
    let pushed = match value.as_data() {
        Data::Rust(value) => views.push_property(stack, world, (object, property), value),
        // SAFETY: the running C function has room.
        data => unsafe { stack.push_reserved(world, data) },
    };
    pushed.map(|()| 1).map_err(|error| error.within(world.property_path(object, property)))
}

/// Pushes a hosted or a computed property, or fails for an object that is dead.
#[inline(never)]
unsafe fn read_elsewhere(
    stack: ValueStack<'_>,
    world: &World,
    object: Handle,
    property: usize,
) -> Result<c_int> {
    match world.has_hosted_struct(object, property) {
        Some(true) => {
            let views = stack.converter().views();
            return views.push_property_view(stack, world, (object, property)).map(|()| 1);
        }
        Some(false) => return stack.push(world, Data::Nil).map(|()| 1),
        None => {}
    }
    if let Ok(value) = world.property(object, property) {
        // SAFETY: this is the last step of the running C function.
        return unsafe { push_stored(stack, world, (object, property), value) };
    }
    let Some(value) = world.compute(object, property)? else { return Ok(0) };
    stack.push_computed(world, (object, property), value).map(|()| 1)
}

#[cold]
#[inline(never)]
unsafe fn read_constant(state: *mut lua_State) -> c_int {
    // SAFETY: the second upvalue is the binder. No Rust value is live if the read from the class
    // raises.
    unsafe {
        stack_of(state, 2).converter().crossing(state, |stack, world| {
            let class = world.class_of(receiver(stack, world)?)?;
            stack.push(world, Data::Class(class.index())).map(|()| 1)
        });
        ffi::lua_pushvalue(state, 2);
        ffi::lua_gettable(state, -2);
    }
    1
}

#[inline(never)]
unsafe extern "C-unwind" fn read_other(state: *mut lua_State) -> c_int {
    // SAFETY: the first upvalue is a table, there is room, and raw reads do not raise.
    unsafe {
        ffi::lua_pushvalue(state, 2);
        match ffi::lua_rawget(state, ffi::lua_upvalueindex(1)) {
            ffi::LUA_TLIGHTUSERDATA => read_marked(state, ffi::lua_touserdata(state, -1).addr()),
            ffi::LUA_TNUMBER => {
                read_marked(state, ffi_properties::index_of(ffi::lua_tointeger(state, -1)))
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
pub(super) fn receiver(stack: ValueStack<'_>, world: &World) -> Result<Handle> {
    // SAFETY: the first index is always acceptable in a C function.
    unsafe { stack.handle_at(1) }.ok_or_else(|| no_receiver("a metamethod", "f", Data::Nil, world))
}
