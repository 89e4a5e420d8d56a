//! The read-only stand-ins that confined code gets for the tables of other scopes.
//!
//! A stand-in is an empty table with metamethods, so Rust's raw reads must look behind it.

use std::ffi::c_int;

use mlua::{Table, Value};
use once_cell::unsync::OnceCell;
use overlua_reflect::Result;

use super::{Scope, Scopes};
use crate::vm::{Anchor, OrError, Stack, Vm};

#[derive(Default)]
pub(crate) struct StandIns {
    originals: OnceCell<Anchor>,
    shared: OnceCell<Anchor>,
    hidden_metatable: OnceCell<Table>,
}

impl StandIns {
    /// The table from each stand-in to the table behind it, with weak keys.
    pub(crate) fn originals(&self, vm: &Vm) -> Result<Table> {
        vm.weak_table(&self.originals, "k")
    }

    /// The tables that their scopes have shared, as weak keys. They get no stand-in.
    pub(crate) fn shared(&self, vm: &Vm) -> Result<Table> {
        vm.weak_table(&self.shared, "k")
    }

    /// Names the metatable that LuaJIT needs on a plain table to compare it with its stand-in.
    pub(crate) fn set_hidden_metatable(&self, metatable: Table) {
        _ = self.hidden_metatable.set(metatable);
    }

    #[cfg(feature = "save")]
    pub(crate) fn hidden_metatable(&self) -> Option<&Table> {
        self.hidden_metatable.get()
    }

    /// The metatable that a script has given a table.
    pub(crate) fn visible_metatable(&self, vm: &Vm, table: &Table) -> Result<Option<Table>> {
        Ok(vm.metatable(table)?.filter(|found| self.hidden_metatable.get() != Some(found)))
    }

    /// Another scope's value as the scripts of `to` get it: read-only, if those are confined.
    pub(crate) fn import(&self, vm: &Vm, to: &Scope, value: Value) -> Result<Value> {
        match to.confinement() {
            Some(confined) => vm.hook().unsampled(|| confined.stand_in.call(value)).or_error(),
            None => Ok(value),
        }
    }

    /// A table itself, or for a stand-in a plain table of the fields that the calling script sees.
    pub(crate) fn plain_fields(&self, scopes: &Scopes, table: &Table) -> Result<Table> {
        let vm = &scopes.vm;
        let Some(originals) = self.originals.get() else { return Ok(table.clone()) };
        let original: Option<Table> = vm.fetch::<Table>(originals)?.raw_get(table).or_error()?;
        let Some(original) = original else { return Ok(table.clone()) };
        let fields = vm.table()?;
        let scope = scopes.calling();
        for pair in original.pairs::<Value, Value>() {
            let (key, value) = pair.or_error()?;
            fields.raw_set(key, self.import(vm, &scope, value)?).or_error()?;
        }
        Ok(fields)
    }

    /// The index of the table to read in place of the one at `index`. This may push values.
    pub(crate) fn look_behind(&self, stack: Stack<'_>, index: c_int) -> Result<c_int> {
        let Some(originals) = self.originals.get() else { return Ok(index) };
        Ok(if stack.push_field(originals, index)? { stack.top() } else { index })
    }
}
