//! Lua values that are kept for an object, out of its scripts' sight.

use std::cell::RefCell;

use mlua::{Table, ffi};
use overlua_reflect::{Handle, Result};
use rustc_hash::FxHashMap;

use super::{Anchor, Runtime, Stack};

/// One private table for each live object that needs one. It goes when the object does.
#[derive(Default)]
pub(crate) struct Kept(RefCell<FxHashMap<Handle, Anchor>>);

impl Kept {
    /// Where the object's table is in Lua's registry.
    pub(crate) fn index(&self, object: Handle) -> Option<mlua::ffi::lua_Integer> {
        self.0.borrow().get(&object).map(Anchor::index)
    }

    #[inline]
    pub(crate) fn remove(&self, object: Handle) {
        if !self.0.borrow().is_empty() {
            let _removed = self.0.borrow_mut().remove(&object);
        }
    }

    pub(super) fn clear(&self) {
        self.0.take();
    }
}

impl Runtime {
    /// The object's private table, if it has one.
    #[inline]
    pub(crate) fn kept_table(&self, object: Handle) -> Result<Option<Table>> {
        self.kept.0.borrow().get(&object).map(|anchor| self.fetch(anchor)).transpose()
    }

    /// The private table of a live object.
    pub(crate) fn keep_for(&self, object: Handle) -> Result<Table> {
        if let Some(table) = self.kept_table(object)? {
            return Ok(table);
        }
        let table = self.table()?;
        let anchor = self.anchor(&table)?;
        self.kept.0.borrow_mut().insert(object, anchor);
        Ok(table)
    }
}

impl Stack<'_> {
    /// Pushes the table that the object's private table has under `key`, if it has one.
    pub(crate) fn push_kept(self, object: Handle, key: u64) -> Result<bool> {
        let kept = self.runtime.kept.0.borrow();
        let Some(table) = kept.get(&object) else { return Ok(false) };
        self.reserve(2)?;
        self.push_anchor(table)?;
        // SAFETY: there is room, the anchor is a table, and a raw read cannot raise.
        unsafe {
            ffi::lua_pushnumber(self.state(), key as ffi::lua_Number);
            let found = ffi::lua_rawget(self.state(), -2) == ffi::LUA_TTABLE;
            ffi::lua_replace(self.state(), -2);
            ffi::lua_pop(self.state(), (!found).into());
            Ok(found)
        }
    }
}
