//! The state that C functions point at, and how long it lives.
//!
//! A crossing needs the state of several folders, and has no time to look each one up. So each of
//! those folders holds the state of the one below by value: `Binder { Converter { Scopes { Vm } } }`.
//! One pointer then reaches all that a function needs at constant offsets. The Lua state owns the
//! outermost part until after its last function has run, which keeps such a pointer valid.

use std::cell::{Cell, RefCell};
use std::ffi::c_int;
use std::ops::Deref;
use std::ptr::NonNull;
use std::rc::Rc;

use mlua::Lua;
use mlua::ffi::lua_State;
use overlua_reflect::__private::ErrorExt;
use overlua_reflect::{Error, ErrorKind, Result};

use super::{Stack, Vm, raw};

/// The [`Vm`], or a struct that holds it by value.
pub(crate) trait Part: 'static {
    fn vm(&self) -> &Vm;

    /// The stack that calls into Lua use. Calls nest on the thread that called into Rust, so that
    /// Lua's own count of C calls covers them all.
    #[inline]
    fn raw_stack(&self) -> Stack<'_, Self>
    where
        Self: Sized,
    {
        let thread = self.vm().gate.thread();
        let thread = if thread.is_null() { self.vm().lua().state() } else { thread };
        // SAFETY: either thread is running a C function, or is the idle main thread.
        unsafe { Stack::new(self, thread) }
    }

    /// A handle that keeps this part and its Lua state alive, or `None` once that is closing.
    #[inline]
    fn live(&self) -> Option<Live<Self>>
    where
        Self: Sized,
    {
        Some(Live { part: Extent::pointer_to(self), lua: self.vm().try_lua()? })
    }

    /// The value from which [`from_upvalue`] gets this part back.
    fn as_upvalue(&self) -> mlua::Value
    where
        Self: Sized,
    {
        raw::pointer(Extent::pointer_to(self).as_ptr())
    }
}

/// The part that the running C closure has as an upvalue.
///
/// # Safety
/// The upvalue is [`Part::as_upvalue`] of a `P` of this Lua state.
#[inline(always)]
pub(crate) unsafe fn from_upvalue<'a, P: Part>(state: *mut lua_State, upvalue: c_int) -> &'a P {
    // SAFETY: the state owns the part until after its last function has run.
    unsafe { &*raw::pointer_upvalue(state, upvalue).cast() }
}

/// A part together with the strong reference that keeps its Lua state open.
pub(crate) struct Live<P> {
    /// Invariant: `lua` owns it.
    part: NonNull<P>,
    lua: Lua,
}

impl<P> Clone for Live<P> {
    fn clone(&self) -> Self {
        Self { part: self.part, lua: self.lua.clone() }
    }
}

impl<P> Deref for Live<P> {
    type Target = P;

    #[inline(always)]
    fn deref(&self) -> &P {
        // SAFETY: the state owns the part, never lends it mutably, and is held by `self`.
        unsafe { self.part.as_ref() }
    }
}

/// The addresses of the outermost part around a [`Vm`]. Empty until the Lua state owns that.
#[derive(Default)]
pub(super) struct Extent {
    start: Cell<usize>,
    size: Cell<usize>,
}

impl Extent {
    /// A pointer that is valid for as long as the part's Lua state is.
    #[inline]
    fn pointer_to<P: Part>(part: &P) -> NonNull<P> {
        let Self { start, size } = &part.vm().extent;
        let offset = std::ptr::from_ref(part).addr().wrapping_sub(start.get());
        assert!(offset < size.get(), "a part that its Lua state does not own");
        NonNull::from(part)
    }
}

/// The outermost parts of the worlds that have used one Lua state. All but the last are closed.
///
/// Invariant: the list never leaves the state and only grows, since C functions point into it.
#[derive(Clone, Default)]
pub(super) struct StateParts(Rc<RefCell<Vec<Rc<dyn Part>>>>);

impl StateParts {
    pub(super) fn of(lua: &Lua) -> Result<Self> {
        let busy = || Error::new(ErrorKind::Invalid, "this Lua state's app data is borrowed");
        if let Some(parts) = lua.try_app_data_ref::<Self>().map_err(|_| busy())? {
            return Ok(parts.clone());
        }
        let parts = Self::default();
        lua.try_set_app_data(parts.clone()).map(|_| parts).map_err(|_| busy())
    }

    pub(super) fn is_in_use(&self) -> bool {
        self.0.borrow().last().is_some_and(|last| last.vm().is_open())
    }

    pub(super) fn adopt<P: Part>(&self, outermost: &Rc<P>) {
        self.0.borrow_mut().push(outermost.clone());
        let extent = &outermost.vm().extent;
        extent.start.set(Rc::as_ptr(outermost).addr());
        extent.size.set(size_of::<P>());
    }
}
