//! The hidden locals through which a module's own calls reach `Super` and `Overridden`.
//!
//! `vm/backend/link_calls.rs` rewrites those calls. The file then starts with globals of its own,
//! which hold only what it imports, and its first statement gives it its real ones. So no script
//! ever finds these values under a name.

use std::cell::{OnceCell, RefCell};
use std::ffi::c_int;
use std::rc::Rc;

use mlua::ffi::lua_State;
use mlua::{Function, Value};
use overlua_reflect::{Result, World};

use super::access::stack_of;
use super::callers::outside_module;
use super::links::link_function;
use super::{Binder, Module};
use crate::calls::lazy_table;
use crate::convert::Converter;
use crate::scope::{Scope, unloaded};
use crate::vm::backend::{Import, link_calls};
use crate::vm::{Anchor, OrError, Part, Vm, raw};

/// The functions that all files share.
#[derive(Default)]
pub(super) struct SharedImports {
    enter: OnceCell<Function>,
    is_object: OnceCell<Function>,
}

impl SharedImports {
    /// Comes after the forwarders and the shapes.
    pub(super) fn install(&self, binder: &Binder) -> Result<()> {
        _ = self.enter.set(binder.builtin(|_, call, _| {
            if let (Value::Function(file), Value::Table(globals)) = (call.value(0)?, call.value(1)?)
            {
                file.set_environment(globals).or_error()?;
            }
            Ok(())
        })?);
        _ = self.is_object.set(match binder.forwarders.object_test(binder.shapes.tostring())? {
            Some(compiled) => compiled,
            // SAFETY: this is the upvalue that `is_object` expects.
            None => unsafe { binder.vm().c_closure(is_object, [binder.as_upvalue()]) }?,
        });
        Ok(())
    }
}

unsafe extern "C-unwind" fn is_object(state: *mut lua_State) -> c_int {
    // SAFETY: the upvalue is the binder. A C function has room, and its first index is acceptable.
    unsafe { raw::push_bool(state, stack_of(state, 1).live_handle_at(1).is_some()) };
    1
}

/// The tables of functions that one module's file has imported. All its versions share them.
#[derive(Default)]
pub(super) struct ImportedTables(RefCell<Vec<(Import, Anchor)>>);

impl ImportedTables {
    /// Has each function found again at its next call.
    pub(super) fn clear(&self, vm: &Vm) {
        self.0.borrow().iter().for_each(|(_, table)| vm.clear_table(table));
    }
}

/// Compiles a module's file with its calls of `Super` and `Overridden` rewritten. `None` if it has
/// no such call, or if the added locals take it past one of Lua's limits. `text` must compile.
pub(crate) fn compile_linked(
    binder: &Binder,
    module: &Rc<Module>,
    scope: &Scope,
    text: &[u8],
) -> Result<Option<Function>> {
    let vm = binder.vm();
    let Some(linked) = link_calls(text) else { return Ok(None) };
    let Ok(file) = scope.compile(vm, &module.script().chunk(), &linked.text) else {
        return Ok(None);
    };
    let first = vm.table()?;
    for import in linked.imports {
        first.raw_set(import.name(), value_of(binder, module, import)?).or_error()?;
    }
    first.raw_set("enter", binder.imports.enter.get()).or_error()?;
    first.raw_set("file", &file).or_error()?;
    first.raw_set("globals", scope.globals()).or_error()?;
    file.set_environment(first).or_error()?;
    Ok(Some(file))
}

fn value_of(binder: &Binder, module: &Rc<Module>, import: Import) -> Result<Value> {
    let weak = Rc::downgrade(module);
    let (spelling, count) = match import {
        Import::IsObject => {
            return Ok(binder.imports.is_object.get().cloned().map_or(Value::Nil, Value::Function));
        }
        Import::IsModule => {
            let test = binder.builtin(move |_, call, world| {
                let own = weak.upgrade().ok_or_else(unloaded)?.value()?;
                call.give(world, own.is_table() && own == call.value(0)?)
            });
            return test.map(Value::Function);
        }
        Import::Super(count) => ("Super", count),
        Import::Overridden => ("Overridden", None),
    };
    if let Some((_, table)) = module.imported.0.borrow().iter().find(|(it, _)| *it == import) {
        return binder.vm().fetch(table);
    }
    let this = binder.rc();
    let find = move |_: &Converter, _: &mut World, name: &str| {
        if weak.upgrade().ok_or_else(unloaded)?.links.get().is_none() {
            return Err(outside_module(spelling));
        }
        link_function(&this, &weak, spelling, name, count).map(Value::Function)
    };
    let table = lazy_table(binder.converter(), spelling, find)?;
    binder.converter().ffi().note_cache(binder.vm(), &table)?;
    let anchor = binder.vm().anchor(&table)?;
    module.imported.0.borrow_mut().push((import, anchor));
    Ok(Value::Table(table))
}
