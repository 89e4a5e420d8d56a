//! Read-only views as Rust reads them. A view is an empty table, so a raw read must look behind it.

use std::ffi::c_int;
use std::rc::Weak;

use mlua::{Table, Value, ffi};
use overlua_reflect::Result;

use crate::modules::Scope;
use crate::runtime::{OrError, Runtime, Stack};

impl Runtime {
    /// The table from each view to the table behind it, with weak keys.
    pub(super) fn originals(&self) -> Result<Table> {
        self.weak_table(&self.meter.originals, "k")
    }

    /// A value of the scope `from` as the scripts of `to` get it: read-only, if those are confined.
    pub(crate) fn import(&self, from: &Weak<Scope>, to: &Scope, value: Value) -> Result<Value> {
        match to.view.get().filter(|_| !std::ptr::eq(from.as_ptr(), to)) {
            Some(view) => self.meter.unmetered(|| view.call(value)).or_error(),
            None => Ok(value),
        }
    }

    /// A table itself, or for a view a plain table of the fields that the calling script sees.
    pub(crate) fn plain_fields(&self, table: &Table) -> Result<Table> {
        let originals = self.meter.originals.get().map(|anchor| self.fetch::<Table>(anchor));
        let original = originals.transpose()?.map(|all| all.raw_get::<Option<Table>>(table));
        let Some(original) = original.transpose().or_error()?.flatten() else {
            return Ok(table.clone());
        };
        let (fields, scope, elsewhere) = (self.table()?, self.calling_scope(), Weak::new());
        for pair in original.pairs::<Value, Value>() {
            let (key, value) = pair.or_error()?;
            fields.raw_set(key, self.import(&elsewhere, &scope, value)?).or_error()?;
        }
        Ok(fields)
    }
}

impl Stack<'_> {
    /// The index of the table to read in place of the one at `index`. For a view, that is pushed.
    ///
    /// # Safety
    /// `index` is from one up to the top.
    pub(crate) unsafe fn behind_view(self, index: c_int) -> Result<c_int> {
        let Some(originals) = self.runtime.meter.originals.get() else { return Ok(index) };
        self.reserve(2)?;
        self.push_anchor(originals)?;
        // SAFETY: there is room, the anchor is a table, and a raw read cannot raise.
        let is_view = unsafe {
            ffi::lua_pushvalue(self.state(), index);
            ffi::lua_rawget(self.state(), -2) == ffi::LUA_TTABLE
        };
        Ok(if is_view { self.top() } else { index })
    }
}
