//! The metatables of objects that have no shape to go by: those whose shape is stale, and the dead.

use std::ffi::c_int;

use mlua::ffi::{self, lua_State};
use mlua::{Function, Table, Value};
use overlua_reflect::__private::{Data, Values, WorldInternals};
use overlua_reflect::{Result, World};

use super::Binder;
use super::access::{receiver, stack_of};
use crate::calls::{Call, define};
use crate::vm::{OrError, Part, Vm, from_upvalue};

fn object_metatable(vm: &Vm, tostring: &Function) -> Result<Table> {
    let metatable = vm.table()?;
    metatable.raw_set("__tostring", tostring).or_error()?;
    metatable.raw_set("__metatable", false).or_error()?;
    Ok(metatable)
}

/// The metatable that finds an object's own, and then repeats the access.
pub(super) fn stale_metatable(binder: &Binder, tostring: &Function) -> Result<Table> {
    let metatable = object_metatable(binder.vm(), tostring)?;
    for (name, function) in
        [("__index", stale_index as ffi::lua_CFunction), ("__newindex", stale_assign)]
    {
        // SAFETY: this is the upvalue that both expect.
        let function = unsafe { binder.vm().c_closure(function, [binder.as_upvalue()]) }?;
        metatable.raw_set(name, function).or_error()?;
    }
    Ok(metatable)
}

/// # Safety
/// The caller is a C function whose upvalue is the binder, and holds nothing to drop.
unsafe fn refresh_receiver(state: *mut lua_State, arguments: c_int) {
    // SAFETY: the upvalue is the binder, and an error jumps over no destructor.
    unsafe {
        ffi::lua_settop(state, arguments);
        stack_of(state, 1).converter().crossing(state, |stack, world| {
            let binder = from_upvalue::<Binder>(state, 1);
            binder.shapes.refresh(binder, world.object(receiver(stack, world)?)?).map(|_| 0)
        });
    }
}

unsafe extern "C-unwind" fn stale_index(state: *mut lua_State) -> c_int {
    // SAFETY: the object and the key are on top, and no Rust value is live if the access raises.
    unsafe {
        refresh_receiver(state, 2);
        ffi::lua_gettable(state, 1);
    }
    1
}

unsafe extern "C-unwind" fn stale_assign(state: *mut lua_State) -> c_int {
    // SAFETY: the object, the key and the value are on top, and no Rust value is live if the access
    // raises.
    unsafe {
        refresh_receiver(state, 3);
        ffi::lua_settable(state, 1);
    }
    0
}

/// The metatable of dead objects, on which only identity still works.
pub(super) fn dead_metatable(binder: &Binder) -> Result<Table> {
    fn refuse(call: &Call<'_>, world: &mut World) -> Result<()> {
        world.object(call.receiver("a metamethod", world)?).map(drop)
    }
    let metatable = object_metatable(binder.vm(), binder.shapes.tostring())?;
    let methods = binder.object_methods().clone();
    define(binder.converter(), &metatable, "__newindex", refuse)?;
    define(binder.converter(), &metatable, "__index", move |call, world| {
        match call.get(1, world)? {
            Data::Bytes(b"IsValid" | b"IfAlive" | b"GetId" | b"GetClass" | b"IsA") => {
                call.give_value(methods.raw_get::<Value>(call.value(1)?).or_error()?)
            }
            _ => refuse(call, world),
        }
    })?;
    Ok(metatable)
}
