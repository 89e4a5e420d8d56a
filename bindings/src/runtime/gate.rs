//! Lending the world to Lua, and taking it back for each call into Rust.

use std::cell::Cell;
use std::ffi::c_int;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;

use mlua::ffi::{self, lua_State};
use overlua_reflect::__private::{ErrorExt, WorldInternals};
use overlua_reflect::{Error, ErrorKind, Result, World};

use super::{Runtime, Stack, raw};

/// Invariant: `lent` is null, or it points at this runtime's world, which nothing else borrows.
pub(super) struct Gate {
    lent: Cell<*mut World>,
    /// The Lua thread of the innermost call into Rust, or null if there is none.
    thread: Cell<*mut lua_State>,
    /// Whether work is under way that must be [`alone`](Runtime::alone).
    is_busy: Cell<bool>,
    /// The world's id, or zero once the runtime is closed.
    world: Cell<u32>,
}

impl Gate {
    pub(super) fn new(world: &World) -> Self {
        let (lent, thread) = (Cell::new(null_mut()), Cell::new(null_mut()));
        Self { lent, thread, is_busy: Cell::new(false), world: Cell::new(world.id().get()) }
    }

    pub(super) fn close(&self) {
        self.world.set(0);
    }
}

/// Puts a cell's old value back.
pub(crate) struct Restore<'a, T: Copy>(pub(crate) &'a Cell<T>, pub(crate) T);

impl<T: Copy> Drop for Restore<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.0.set(self.1);
    }
}

/// The world while Rust has it back. It is lent again only if it is still the same world.
struct Taken<'a>(&'a Gate, *mut World);

impl Drop for Taken<'_> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the borrow that `take` handed out has ended, and the lender's has not.
        if unsafe { (*self.1).id().get() } == self.0.world.get() {
            self.0.lent.set(self.1);
        }
    }
}

#[cold]
#[inline(never)]
fn out_of_reach() -> Error {
    let message = "the world is out of reach here: scripts can use it only during a call from the \
                   host, and the host's own Lua calls need `Scripts::with_lua`";
    Error::new(ErrorKind::WrongWorld, message)
}

#[cold]
#[inline(never)]
fn another_world() -> Error {
    Error::new(ErrorKind::WrongWorld, "these scripts belong to another world")
}

impl Runtime {
    pub(crate) fn is_open(&self) -> bool {
        self.gate.world.get() != 0
    }

    /// Refuses any world but this runtime's.
    #[inline]
    pub(crate) fn check(&self, world: &World) -> Result<()> {
        if world.id().get() == self.gate.world.get() { Ok(()) } else { Err(another_world()) }
    }

    /// For work that makes or frees Lua values while the host only shares the world. A finalizer
    /// can then have the world too, and must not begin more such work until the guard drops.
    pub(crate) fn alone(&self) -> Result<Restore<'_, bool>> {
        if self.gate.is_busy.replace(true) {
            let message = "a finalizer cannot use the world while a value is crossing into Lua";
            return Err(Error::new(ErrorKind::WrongWorld, message));
        }
        Ok(Restore(&self.gate.is_busy, false))
    }

    /// The stack that calls into Lua use. Calls nest on the thread that called into Rust, so that
    /// Lua's own count of C calls covers them all.
    #[inline]
    pub(crate) fn stack(&self) -> Stack<'_> {
        let thread = self.gate.thread.get();
        // SAFETY: either thread is running a C function, or is the idle main thread.
        unsafe { Stack::new(self, if thread.is_null() { self.lua().state() } else { thread }) }
    }

    /// Whether no call from Lua into Rust is under way.
    #[inline]
    pub(crate) fn is_outermost(&self) -> bool {
        self.gate.thread.get().is_null()
    }

    /// Gives a call that the host makes itself a new budget.
    #[inline(always)]
    pub(crate) fn begin_call(&self) {
        if self.is_outermost() {
            self.meter.begin_call();
        }
    }

    /// Lets Lua code reach the world while `body` runs.
    #[inline]
    pub(crate) fn lend<R>(&self, world: &mut World, body: impl FnOnce() -> R) -> Result<R> {
        self.check(world)?;
        self.begin_call();
        let _lent = Restore(&self.gate.lent, self.gate.lent.replace(world));
        Ok(body())
    }

    /// Takes the world back while `body` runs on behalf of `thread`.
    #[inline(always)]
    fn take<R>(
        &self,
        thread: *mut lua_State,
        body: impl FnOnce(&mut World) -> Result<R>,
    ) -> Result<R> {
        let world = self.gate.lent.replace(null_mut());
        if world.is_null() {
            return Err(out_of_reach());
        }
        let _taken = Taken(&self.gate, world);
        let _thread = Restore(&self.gate.thread, self.gate.thread.replace(thread));
        // SAFETY: see the invariant. Nothing can take the world again until `_taken` drops.
        body(unsafe { &mut *world })
    }

    /// The lent world, for work that needs no [`crossing`](Self::crossing).
    ///
    /// # Safety
    /// Until the reference ends, nothing panics, and neither Lua code nor the host's code runs.
    #[inline(always)]
    #[allow(clippy::mut_from_ref)]
    pub(crate) unsafe fn glimpse(&self) -> Option<&mut World> {
        // SAFETY: see the invariant. No other code runs, so nothing else can take the world.
        unsafe { self.gate.lent.get().as_mut() }
    }

    /// Takes the world back inside one of `mlua`'s own callbacks.
    pub(crate) fn with_world<R>(&self, body: impl FnOnce(&mut World) -> Result<R>) -> Result<R> {
        let lua = self.lua.try_upgrade().ok_or_else(out_of_reach)?;
        self.take(lua.state(), body)
    }

    /// The body of every C function that needs the world. `body` gives the number of results. An
    /// error or a panic is raised in Lua after every Rust value has been dropped.
    ///
    /// # Safety
    /// Lua has called the current C function on `state`, and no frame of that function holds a
    /// value that needs dropping.
    #[inline(always)]
    pub(crate) unsafe fn crossing(
        &self,
        state: *mut lua_State,
        body: impl FnOnce(Stack<'_>, &mut World) -> Result<c_int>,
    ) -> c_int {
        // SAFETY: `state` is running this C function.
        let stack = unsafe { Stack::new(self, state) };
        {
            // Kept apart from the count: a `Result` of both is stored in halves and loaded whole,
            // which stalls the processor.
            let mut failure = None;
            let run = || match self.take(state, |world| body(stack, world)) {
                Ok(results) => results,
                Err(error) => {
                    failure = Some(error);
                    0
                }
            };
            match (catch_unwind(AssertUnwindSafe(run)), failure) {
                (Ok(results), None) => return results,
                (Ok(_), Some(error)) => stack.replace_with_failure(Ok(error)),
                (Err(panic), _) => stack.replace_with_failure(Err(panic)),
            }
        }
        // SAFETY: the error value is on top, and the jump passes no destructor.
        unsafe { ffi::lua_error(state) }
    }

    /// The runtime that a C closure has as an upvalue.
    ///
    /// # Safety
    /// The upvalue is [`as_upvalue`](Self::as_upvalue) of a runtime of this Lua state.
    #[inline]
    pub(crate) unsafe fn from_upvalue<'a>(state: *mut lua_State, upvalue: c_int) -> &'a Self {
        // SAFETY: the state owns the runtime until after its last function has run.
        unsafe { &*raw::pointer_upvalue(state, upvalue).cast() }
    }

    pub(crate) fn as_upvalue(&self) -> mlua::Value {
        raw::pointer(self.this.as_ptr())
    }
}
