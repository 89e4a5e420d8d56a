//! Strong references to Lua values, of which there can be millions.

use std::cell::Cell;
use std::ffi::c_int;
use std::rc::Weak;

use mlua::{FromLua, IntoLua, ffi};
use overlua_reflect::Result;

use super::{OrError, Runtime, Stack};

/// Keeps a Lua value alive until it drops. `mlua`'s own handles share one bounded stack, so
/// whatever is kept per object, listener or function uses this.
pub(crate) struct Anchor {
    index: c_int,
    runtime: Weak<Runtime>,
}

impl Runtime {
    pub(crate) fn anchor(&self, value: impl IntoLua) -> Result<Anchor> {
        let stack = self.stack();
        let _mark = stack.mark();
        stack.push_value(value)?;
        stack.anchor(stack.top())
    }

    /// The anchored value.
    pub(crate) fn fetch<T: FromLua>(&self, anchor: &Anchor) -> Result<T> {
        let stack = self.stack();
        let _mark = stack.mark();
        stack.push_anchor(anchor)?;
        T::from_lua(stack.value(stack.top())?, &self.lua()).or_error()
    }
}

impl Stack<'_> {
    /// Anchors the value at an index from one up to the top.
    pub(crate) fn anchor(self, index: c_int) -> Result<Anchor> {
        assert!((1..=self.top()).contains(&index));
        self.reserve(3)?;
        let made = Cell::new(ffi::LUA_NOREF);
        // SAFETY: the index is valid, there is room, and only memory can run out.
        unsafe {
            ffi::lua_pushvalue(self.state(), index);
            self.protect(1, |state| made.set(ffi::luaL_ref(state, ffi::LUA_REGISTRYINDEX)))?;
        }
        Ok(Anchor { index: made.get(), runtime: self.runtime.weak() })
    }

    #[inline]
    pub(crate) fn push_anchor(self, anchor: &Anchor) -> Result<()> {
        self.reserve(1)?;
        // SAFETY: there is room, and a raw read cannot raise.
        unsafe { ffi::lua_rawgeti(self.state(), ffi::LUA_REGISTRYINDEX, anchor.index.into()) };
        Ok(())
    }
}

impl Anchor {
    /// Where the value is in Lua's registry.
    #[inline]
    pub(crate) fn index(&self) -> ffi::lua_Integer {
        self.index.into()
    }
}

impl Drop for Anchor {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.upgrade() {
            // SAFETY: releasing a reference writes only to entries that exist.
            unsafe {
                runtime
                    .infallibly(|state| ffi::luaL_unref(state, ffi::LUA_REGISTRYINDEX, self.index));
            }
        }
    }
}
