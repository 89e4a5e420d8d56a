//! The metatables of objects that have no shape to go by: those whose shape is stale, and the dead.

use std::ffi::c_int;

use mlua::ffi::{self, lua_State};
use mlua::{Table, Value};
use overlua_reflect::__private::{Data, Values, WorldInternals};
use overlua_reflect::{Result, World};

use super::access::receiver;
use crate::runtime::{Call, OrError, Runtime};

/// The metatable that finds an object's own, and then repeats the access.
pub(super) fn stale_metatable(runtime: &Runtime) -> Result<Table> {
    let metatable = runtime.table()?;
    for (name, function) in
        [("__index", stale_index as ffi::lua_CFunction), ("__newindex", stale_assign)]
    {
        // SAFETY: this is the upvalue that both expect.
        let function = unsafe { runtime.c_closure(function, [runtime.as_upvalue()]) }?;
        metatable.raw_set(name, function).or_error()?;
    }
    Ok(metatable)
}

/// # Safety
/// The caller is a C function whose upvalue is the runtime, and holds nothing to drop.
unsafe fn refresh_receiver(state: *mut lua_State, arguments: c_int) {
    // SAFETY: as the caller promises.
    unsafe {
        ffi::lua_settop(state, arguments);
        Runtime::from_upvalue(state, 1).crossing(state, |stack, world| {
            stack.runtime.refresh(world.object(receiver(stack, world)?)?).map(|_| 0)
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
    // SAFETY: as in `stale_index`, with the value too.
    unsafe {
        refresh_receiver(state, 3);
        ffi::lua_settable(state, 1);
    }
    0
}

/// The metatable of dead objects, on which only identity still works.
pub(super) fn dead_metatable(runtime: &Runtime) -> Result<Table> {
    fn refuse(call: &Call<'_>, world: &mut World) -> Result<()> {
        world.object(call.receiver("a metamethod", world)?).map(drop)
    }
    let metatable = runtime.table()?;
    runtime.define(&metatable, "__newindex", refuse)?;
    runtime.define(&metatable, "__index", |call, world| match call.get(1, world)? {
        Data::Bytes(b"IsValid" | b"IfAlive" | b"GetId" | b"GetClass" | b"IsA") => {
            let methods = &call.runtime.objects.shared().methods;
            call.give_value(methods.raw_get::<Value>(call.value(1)?).or_error()?)
        }
        _ => refuse(call, world),
    })?;
    Ok(metatable)
}
