//! A `Super` that leads to the native body, as most do, without the hop through Lua.

use std::cell::RefCell;
use std::ffi::c_int;

use mlua::ffi::{self, lua_State};
use mlua::{Function, Value};
use overlua_override::__private::{Group, UnitId};
use overlua_reflect::__private::{Object, Reach, Table};
use overlua_reflect::{FunctionInfo, Result};
use rustc_hash::FxHashMap;

use super::Module;
use crate::objects::{TO_LUA, call_native};
use crate::runtime::backend::{self, IS_JIT};
use crate::runtime::{Anchor, Runtime, raw};

/// Which of a module's overrides have never had a layer below them.
pub(super) struct Lowest {
    /// The class that declares each method that it has overridden, and the method's index. `None`
    /// once there has been a layer below, or a second class.
    methods: RefCell<FxHashMap<&'static str, Option<(usize, usize)>>>,
    /// The functions that have been read from its `Super`.
    known: Anchor,
}

impl Lowest {
    pub(super) fn new(known: Anchor) -> Self {
        Self { methods: RefCell::default(), known }
    }

    fn note(&self, runtime: &Runtime, function: &FunctionInfo, is_lowest: bool) {
        let now = is_lowest.then_some((function.declaring_index(), function.index()));
        let mut methods = self.methods.borrow_mut();
        let before = methods.entry(function.name()).or_insert(now);
        if *before != now && before.take().is_some() {
            runtime.clear_table(&self.known);
        }
    }
}

impl Runtime {
    /// Tells the modules of a table that has been rebuilt where they lie.
    pub(crate) fn note_lowest_layers(&self, table: &Table) {
        let (class, stack) = (table.class(), Group::of(table).stack());
        for slot in 0..class.slot_count() {
            let Some(method) = class.function_in_slot(slot).filter(|f| f.has_receiver()) else {
                continue;
            };
            for (height, link) in stack.links(slot).iter().rev().enumerate() {
                let module = Module::of(&link.placed.unit);
                if let Some(links) = module.as_ref().and_then(|module| module.links.get()) {
                    links.lowest.note(self, method, height == 0);
                }
            }
        }
    }
}

impl Module {
    /// A quicker function that does what `forwarder` does for `Super.name`, or else that one.
    /// LuaJIT compiles the hop, and could not yield across this.
    pub(super) fn shortcut(
        &self,
        runtime: &Runtime,
        name: &str,
        forwarder: Function,
    ) -> Result<Function> {
        let method = self.links.get().and_then(|links| *links.lowest.methods.borrow().get(name)?);
        let Some((class, index)) = method.filter(|_| !IS_JIT) else { return Ok(forwarder) };
        let [latest, kept] = runtime.variable(u64::MAX)?;
        let upvalues = [
            runtime.as_upvalue(),
            raw::pointer(runtime.registry.class_at(class).function_at(index)),
            // The forwarder holds the module weakly, so no other unit gets its address.
            raw::number(UnitId::of(self).get()),
            Value::Function(forwarder),
            // The stamp of the latest table in which the module was the lowest.
            latest,
            kept,
        ];
        // SAFETY: these are the upvalues that `to_native` expects. The runtime keeps its registry.
        unsafe { runtime.c_closure(to_native, upvalues) }
    }
}

/// Calls the native body if that is what lies below the module for this object. Any other call goes
/// to the forwarder: a mistake, or one through a local that has outlasted a change of layers.
unsafe extern "C-unwind" fn to_native(state: *mut lua_State) -> c_int {
    // SAFETY: see `shortcut` for the upvalues. A C function has room, and the last call passes no
    // Rust value if it raises or yields.
    unsafe {
        let method = &*raw::pointer_upvalue(state, 2).cast::<FunctionInfo>();
        let results = Runtime::from_upvalue(state, 1).crossing(state, |stack, world| {
            let latest = *raw::pointer_upvalue(state, 5).cast::<u64>();
            match stack.live_handle_at(1).and_then(|object| world.find(object)) {
                Some(object) if object.stamp() == latest || is_lowest(state, object, method) => {
                    call_native(world, stack, method, Reach::Native)
                }
                _ => Ok(TO_LUA),
            }
        });
        if results != TO_LUA {
            return results;
        }
        ffi::lua_pushvalue(state, ffi::lua_upvalueindex(4));
        backend::finish_with_call(state)
    }
}

/// # Safety
/// Only [`to_native`] calls this.
#[inline(never)]
unsafe fn is_lowest(state: *mut lua_State, object: &Object, method: &FunctionInfo) -> bool {
    // SAFETY: see `shortcut` for the upvalues.
    let (unit, latest) = unsafe { (raw::number_upvalue(state, 3), raw::pointer_upvalue(state, 5)) };
    let table = object.table();
    let is_lowest = method.slot().is_some_and(|slot| {
        let own = table.class().function_in_slot(slot);
        own.is_some_and(|own| own.declaring_index() == method.declaring_index())
            && Group::of(&table).is_lowest(slot, UnitId::at(unit))
    });
    // SAFETY: as above.
    unsafe { Runtime::from_upvalue(state, 1) }.stamp(object);
    if is_lowest && object.stamp() != 0 {
        // SAFETY: the running closure keeps its variable.
        unsafe { latest.cast::<u64>().write(object.stamp()) };
    }
    is_lowest
}
