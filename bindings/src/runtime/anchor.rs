//! Strong references to Lua values, of which there can be millions.

use std::cell::Cell;
use std::ffi::c_int;
use std::rc::Weak;

use mlua::{FromLua, IntoLua, ffi};
use overlua_reflect::Result;

use super::raw::Held;
use super::{OrError, Runtime, Stack};

/// Keeps a Lua value alive until it drops. `mlua`'s own handles share one bounded stack, so
/// whatever is kept per object, listener or function uses this.
///
/// Invariant: its entry in the registry does not change until it drops.
pub(crate) struct Anchor {
    index: c_int,
    held: Held,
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
        // SAFETY: the index is valid.
        let held = unsafe { Held::new(self.state(), index, made.get()) };
        Ok(Anchor { index: made.get(), held, runtime: self.runtime.weak() })
    }

    #[inline]
    pub(crate) fn push_anchor(self, anchor: &Anchor) -> Result<()> {
        self.reserve(1)?;
        assert!(anchor.is_of(self.runtime), "an anchor of other scripts");
        // SAFETY: there is room, and the anchor is this runtime's.
        unsafe { self.push_own_anchor(anchor) };
        Ok(())
    }

    /// # Safety
    /// The stack has room for one more value, and the anchor was made by its runtime.
    #[inline(always)]
    pub(crate) unsafe fn push_own_anchor(self, anchor: &Anchor) {
        // SAFETY: as the caller promises.
        unsafe { anchor.push_on(self.state()) }
    }
}

impl Anchor {
    /// Where the value is in Lua's registry.
    #[inline]
    pub(crate) fn index(&self) -> ffi::lua_Integer {
        self.index.into()
    }

    #[inline]
    pub(super) fn is_of(&self, runtime: &Runtime) -> bool {
        std::ptr::eq(self.runtime.as_ptr(), runtime)
    }

    /// The value, for as long as this anchor lasts.
    pub(crate) fn held(&self) -> Held {
        self.held
    }

    /// # Safety
    /// `state` is a thread of the anchor's Lua, with room for one more value.
    #[inline(always)]
    pub(crate) unsafe fn push_on(&self, state: *mut ffi::lua_State) {
        // SAFETY: see the invariant.
        unsafe { self.held.push(state) }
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
