//! `M.Data`: Lua tables that are kept for an object and a module, out of other scripts' sight.

use std::cell::RefCell;

use mlua::{Table, Value};
use overlua_reflect::{Handle, Result};
use rustc_hash::FxHashMap;

use crate::vm::{Anchor, AnchorIndex, OrError, Stack, Vm};

/// For each live object that has private data, a table of each module's, by the module's id.
#[derive(Default)]
pub(crate) struct PrivateData(RefCell<FxHashMap<Handle, Anchor>>);

impl PrivateData {
    /// Where all of an object's data is in Lua's registry.
    pub(crate) fn index(&self, object: Handle) -> Option<AnchorIndex> {
        self.0.borrow().get(&object).map(Anchor::index)
    }

    /// Pushes a module's data for a live object, which is made on first use.
    pub(super) fn push(&self, stack: Stack<'_>, object: Handle, module: u64) -> Result<()> {
        let known = self.0.borrow().get(&object).map(|all| stack.push_subtable(all, module));
        if known.transpose()? == Some(true) {
            return Ok(());
        }
        let vm = stack.vm();
        let all = match self.of_object(vm, object)? {
            Some(all) => all,
            None => {
                let all = vm.table()?;
                let anchor = vm.anchor(&all)?;
                self.0.borrow_mut().insert(object, anchor);
                all
            }
        };
        let data = vm.table()?;
        all.raw_set(module, &data).or_error()?;
        stack.push_value(data)
    }

    #[inline]
    fn of_object(&self, vm: &Vm, object: Handle) -> Result<Option<Table>> {
        self.0.borrow().get(&object).map(|anchor| vm.fetch(anchor)).transpose()
    }

    /// Shows `visit` each table of data, with the id of its module. Lua's collector must be paused.
    pub(crate) fn each(&self, vm: &Vm, mut visit: impl FnMut(u64, Table)) -> Result<()> {
        for all in self.0.borrow().values() {
            let all: Table = vm.fetch(all)?;
            all.pairs().flatten().for_each(|(module, data)| visit(module, data));
        }
        Ok(())
    }

    /// Pushes the table of all of an object's data, and returns whether it has one.
    #[cfg(feature = "save")]
    pub(crate) fn push_all(&self, stack: Stack<'_>, object: Handle) -> Result<bool> {
        self.0.borrow().get(&object).map_or(Ok(false), |all| stack.push_anchor(all).map(|()| true))
    }

    /// Replaces all of a live object's data with a table of tables, by the id of their module.
    #[cfg(feature = "save")]
    pub(crate) fn set_all(&self, object: Handle, all: Anchor) {
        let _old = self.0.borrow_mut().insert(object, all);
    }

    /// Drops one module's data for an object.
    #[inline]
    pub(super) fn remove_module(&self, vm: &Vm, object: Handle, module: u64) -> Result<()> {
        if self.0.borrow().is_empty() { Ok(()) } else { self.remove_entry(vm, object, module) }
    }

    #[inline(never)]
    fn remove_entry(&self, vm: &Vm, object: Handle, module: u64) -> Result<()> {
        let Some(all) = self.of_object(vm, object)? else { return Ok(()) };
        all.raw_set(module, Value::Nil).or_error()
    }

    #[inline]
    pub(crate) fn remove_object(&self, object: Handle) {
        if !self.0.borrow().is_empty() {
            let _removed = self.0.borrow_mut().remove(&object);
        }
    }

    pub(super) fn clear(&self) {
        self.0.take();
    }
}
