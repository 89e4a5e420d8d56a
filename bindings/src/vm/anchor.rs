//! Strong references to Lua values, of which there can be millions.

use std::cell::Cell;
use std::ffi::c_int;
use std::rc::Rc;

use mlua::ffi;
use overlua_reflect::Result;

use super::raw::Held;
use super::stack::IdleThread;
use super::{Part, Stack, Vm};

/// Where a value is in Lua's registry.
pub(crate) type AnchorIndex = c_int;

/// Keeps a Lua value alive until it drops. `mlua`'s own handles share one bounded stack, so
/// whatever is kept per object, listener or function uses this.
///
/// Invariant: its entry in the registry does not change until it drops.
pub(crate) struct Anchor {
    index: AnchorIndex,
    held: Held,
    /// Releases the entry, and tells which [`Vm`] has made it.
    idle: Rc<IdleThread>,
}

impl Anchor {
    /// Anchors the value at an index from one up to the top.
    pub(crate) fn new<P: Part>(stack: Stack<'_, P>, index: c_int) -> Result<Self> {
        assert!((1..=stack.top()).contains(&index));
        stack.reserve(3)?;
        let made = Cell::new(ffi::LUA_NOREF);
        // SAFETY: the index is valid, there is room, and only memory can run out.
        let held = unsafe {
            ffi::lua_pushvalue(stack.state(), index);
            stack.protect(1, |state| made.set(ffi::luaL_ref(state, ffi::LUA_REGISTRYINDEX)))?;
            Held::new(stack.state(), index, made.get())
        };
        Ok(Self { index: made.get(), held, idle: stack.vm().idle.clone() })
    }

    #[inline]
    pub(crate) fn index(&self) -> AnchorIndex {
        self.index
    }

    #[inline]
    pub(super) fn is_of(&self, vm: &Vm) -> bool {
        Rc::ptr_eq(&self.idle, &vm.idle)
    }

    /// A copy of the value, which may be pushed for as long as this anchor lasts.
    #[inline]
    pub(crate) fn held(&self) -> Held {
        self.held
    }

    /// # Safety
    /// `state` is a thread of the anchor's Lua, with room for one more value.
    #[inline(always)]
    pub(crate) unsafe fn push_on(&self, state: *mut ffi::lua_State) {
        // SAFETY: the registry still has the value, by the invariant of `Anchor`.
        unsafe { self.held.push(state) }
    }
}

impl Drop for Anchor {
    fn drop(&mut self) {
        // SAFETY: releasing a reference writes only to entries that exist.
        unsafe { self.idle.run(|state| ffi::luaL_unref(state, ffi::LUA_REGISTRYINDEX, self.index)) }
    }
}
