//! Quicker functions for `Overridden`, and for a `Super` that leads to the native body, as most do.
//!
//! Each stands in front of the general function, and leaves it any call that it is not sure of.

use std::cell::RefCell;
use std::ffi::c_int;

use mlua::ffi::{self, lua_State};
use mlua::{Function, Value};
use overlua_override::__private::{Group, SourceId};
use overlua_reflect::__private::{Object, Reach, Table, WorldInternals};
use overlua_reflect::{FunctionInfo, Result};
use rustc_hash::FxHashMap;

use super::access::stack_of;
use super::natives::TO_LUA;
use super::{Binder, Module, leaves};
use crate::calls::{call_direct, call_native};
use crate::vm::backend::{self, IS_JIT};
use crate::vm::{Anchor, Part, Vm, from_upvalue, raw};

/// What a module's overrides have been overrides of.
pub(super) struct Shortcuts {
    /// By name. `None` once a name has stood for the methods of two classes.
    methods: RefCell<FxHashMap<&'static str, Option<Method>>>,
    /// The functions that have been read from its `Super`.
    supers: Anchor,
}

#[derive(Clone, Copy, PartialEq)]
struct Method {
    /// The class that declares it, and its index there.
    place: (usize, usize),
    /// Whether there has never been a layer below the module's.
    is_lowest: bool,
}

impl Shortcuts {
    pub(super) fn new(supers: Anchor) -> Self {
        Self { methods: RefCell::default(), supers }
    }

    fn note(&self, vm: &Vm, module: &Module, function: &FunctionInfo, is_lowest: bool) {
        let place = (function.declaring_index(), function.index());
        let mut methods = self.methods.borrow_mut();
        let known = methods.entry(function.name()).or_insert(Some(Method { place, is_lowest }));
        let Some(before) = *known else { return };
        let is_lowest = is_lowest && before.is_lowest;
        *known = (before.place == place).then_some(Method { place, is_lowest });
        if before.is_lowest && *known != Some(before) {
            vm.clear_table(&self.supers);
            module.imported.clear(vm);
        }
    }
}

/// Tells the modules of a table that has been rebuilt where they lie.
pub(super) fn note_overrides(vm: &Vm, table: &Table) {
    let (class, stack) = (table.class(), Group::of(table).stack());
    for slot in 0..class.slot_count() {
        let Some(method) = class.function_in_slot(slot).filter(|f| f.has_receiver()) else {
            continue;
        };
        for (height, link) in stack.links(slot).iter().rev().enumerate() {
            if let Some(module) = Module::of(&link.placed.source)
                && let Some(links) = module.links.get()
            {
                links.shortcuts.note(vm, &module, method, height == 0);
            }
        }
    }
}

fn method(module: &Module, name: &str) -> Option<Method> {
    *module.links.get()?.shortcuts.methods.borrow().get(name)?
}

/// The function for `Overridden.name`. A mod's calls are checked for the mods that they skip.
pub(super) fn quicker_overridden(
    binder: &Binder,
    module: &Module,
    name: &str,
    general: Function,
) -> Result<Function> {
    let is_plain = module.script().owner().is_none() && module.static_class.get().is_none();
    let Some(Method { place: (class, index), .. }) = method(module, name).filter(|_| is_plain)
    else {
        return Ok(general);
    };
    let method = binder.registry().class_at(class).function_at(index);
    let upvalues = [binder.as_upvalue(), raw::pointer(method), Value::Function(general)];
    // SAFETY: these are the upvalues that it expects. The binder keeps its registry.
    let direct = unsafe { binder.vm().c_closure(to_original, upvalues) }?;
    leaves::quicker(binder, method, Reach::Native, direct)
}

/// The function for `Super.name`. LuaJIT compiles the forwarder, and could not yield across a
/// function in front of it.
pub(super) fn quicker_super(
    binder: &Binder,
    module: &Module,
    name: &str,
    forwarder: Function,
) -> Result<Function> {
    let method = method(module, name).filter(|method| method.is_lowest && !IS_JIT);
    let Some(Method { place: (class, index), .. }) = method else { return Ok(forwarder) };
    let [latest, kept] = binder.vm().variable(u64::MAX)?;
    let upvalues = [
        binder.as_upvalue(),
        raw::pointer(binder.registry().class_at(class).function_at(index)),
        // The forwarder holds the module weakly, so no other source gets its address.
        raw::number(SourceId::of(module).get()),
        Value::Function(forwarder),
        // The stamp of the latest table in which the module was the lowest.
        latest,
        kept,
    ];
    // SAFETY: these are the upvalues that `to_native` expects. The binder keeps its registry.
    unsafe { binder.vm().c_closure(to_native, upvalues) }
}

/// Calls the native body for an object that has the method, with plain arguments.
unsafe extern "C-unwind" fn to_original(state: *mut lua_State) -> c_int {
    // SAFETY: see `quicker_overridden` for the upvalues. A C function has room, and the last call
    // passes no Rust value if it raises.
    unsafe {
        let method = &*raw::pointer_upvalue(state, 2).cast::<FunctionInfo>();
        let results = stack_of(state, 1).converter().crossing(state, |stack, world| {
            call_direct(world, stack, method, Reach::Native).unwrap_or(Ok(TO_LUA))
        });
        if results != TO_LUA {
            return results;
        }
        ffi::lua_pushvalue(state, ffi::lua_upvalueindex(3));
        backend::finish_with_call(state)
    }
}

/// Calls the native body if that is what lies below the module for this object. Any other call goes
/// to the forwarder: a mistake, or one through a local that has outlasted a change of layers.
unsafe extern "C-unwind" fn to_native(state: *mut lua_State) -> c_int {
    // SAFETY: see `quicker_super` for the upvalues. A C function has room, and the last call passes no
    // Rust value if it raises or yields.
    unsafe {
        let method = &*raw::pointer_upvalue(state, 2).cast::<FunctionInfo>();
        let results = stack_of(state, 1).converter().crossing(state, |stack, world| {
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
    // SAFETY: see `quicker_super` for the upvalues.
    let (source, latest) =
        unsafe { (raw::number_upvalue(state, 3), raw::pointer_upvalue(state, 5)) };
    let table = object.table();
    let is_lowest = method.slot().is_some_and(|slot| {
        let own = table.class().function_in_slot(slot);
        own.is_some_and(|own| own.declaring_index() == method.declaring_index())
            && Group::of(&table).is_lowest(slot, SourceId::at(source))
    });
    // SAFETY: the first upvalue is the binder.
    let binder = unsafe { from_upvalue::<Binder>(state, 1) };
    binder.shapes.stamp(binder, object);
    if is_lowest && object.stamp() != 0 {
        // SAFETY: the running closure keeps its variable.
        unsafe { latest.cast::<u64>().write(object.stamp()) };
    }
    is_lowest
}
