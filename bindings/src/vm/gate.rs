//! Lending the world to Lua, and taking it back for each call into Rust.

use std::cell::Cell;
use std::ffi::c_int;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;

use mlua::ffi::{self, lua_State};
use overlua_reflect::__private::{ErrorExt, WorldInternals};
use overlua_reflect::{Error, ErrorKind, Result, World};

use super::failure::replace_with_failure;
use super::{Moment, Part, Stack, Vm};

/// Who has the world: Rust, or Lua on loan.
///
/// Invariant: `lent` is null, or it points at the world with the id `world`, and nothing else
/// borrows that world.
pub(super) struct Gate {
    lent: Cell<*mut World>,
    /// The Lua thread of the innermost call into Rust, or null if there is none.
    thread: Cell<*mut lua_State>,
    /// Whether [`exclusive`](Self::exclusive) work is under way.
    is_busy: Cell<bool>,
    /// The world's id while the gate is open, and otherwise zero.
    world: Cell<u32>,
}

impl Gate {
    pub(super) fn new() -> Self {
        Self {
            lent: Cell::new(null_mut()),
            thread: Cell::new(null_mut()),
            is_busy: Cell::new(false),
            world: Cell::new(0),
        }
    }

    pub(super) fn open(&self, world: &World) {
        self.world.set(world.id().get());
    }

    pub(super) fn close(&self) {
        self.world.set(0);
    }

    pub(super) fn is_open(&self) -> bool {
        self.world.get() != 0
    }

    #[inline]
    pub(super) fn check(&self, world: &World) -> Result<()> {
        if world.id().get() == self.world.get() { Ok(()) } else { Err(another_world()) }
    }

    #[inline(always)]
    pub(super) fn lent(&self) -> *mut World {
        self.lent.get()
    }

    #[inline(always)]
    pub(super) fn thread(&self) -> *mut lua_State {
        self.thread.get()
    }

    pub(super) fn exclusive(&self) -> Result<Restore<'_, bool>> {
        if self.is_busy.replace(true) {
            let message = "a finalizer cannot use the world while a value is crossing into Lua";
            return Err(Error::new(ErrorKind::WrongWorld, message));
        }
        Ok(Restore(&self.is_busy, false))
    }
}

/// Puts a cell's old value back when it drops.
pub(crate) struct Restore<'a, T: Copy>(&'a Cell<T>, T);

impl<'a, T: Copy> Restore<'a, T> {
    /// Sets `cell` until the result drops.
    #[inline(always)]
    pub(crate) fn set(cell: &'a Cell<T>, value: T) -> Self {
        Self(cell, cell.replace(value))
    }
}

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
        // SAFETY: the borrow that `take_world` handed out has ended, and the lender's has not.
        if unsafe { (*self.1).id().get() } == self.0.world.get() {
            self.0.lent.set(self.1);
        }
    }
}

/// Takes the debug hook back when it drops, in case the host's code has set its own meanwhile.
/// It also shows a profiler that the call into Rust has ended.
struct ReclaimHook<'a>(&'a Vm, *mut lua_State);

impl Drop for ReclaimHook<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: the thread is running the call into Rust that this guard is a part of.
        unsafe {
            self.0.hook.reclaim(self.1);
            self.0.probe.pass(Stack::new(self.0, self.1), Moment::LeaveRust);
        }
    }
}

#[cold]
#[inline(never)]
pub(super) fn out_of_reach() -> Error {
    let message = "the world is out of reach here: scripts can use it only during a call from the \
                   host, and the host's own Lua calls need `Scripts::with_lua`";
    Error::new(ErrorKind::WrongWorld, message)
}

#[cold]
#[inline(never)]
fn another_world() -> Error {
    Error::new(ErrorKind::WrongWorld, "these scripts belong to another world")
}

/// Lets Lua code on `stack` reach the world while `body` runs.
#[inline]
pub(super) fn lend_world<P: Part, R>(
    stack: Stack<'_, P>,
    world: &mut World,
    body: impl FnOnce() -> R,
) -> Result<R> {
    let vm = stack.vm();
    vm.check(world)?;
    vm.begin_call();
    // SAFETY: a stack's thread is alive.
    unsafe { vm.hook.reclaim(stack.state()) };
    vm.probe.pass(stack.of_vm(), Moment::EnterLua);
    let _lent = Restore::set(&vm.gate.lent, world);
    let result = body();
    vm.probe.pass(stack.of_vm(), Moment::LeaveLua);
    Ok(result)
}

/// Takes the world back while `body` runs on behalf of `thread`, which is calling into Rust.
#[inline(always)]
pub(super) fn take_world<R>(
    vm: &Vm,
    thread: *mut lua_State,
    body: impl FnOnce(&mut World) -> Result<R>,
) -> Result<R> {
    let world = vm.gate.lent.replace(null_mut());
    if world.is_null() {
        return Err(out_of_reach());
    }
    let _hook = ReclaimHook(vm, thread);
    let _taken = Taken(&vm.gate, world);
    let _thread = Restore::set(&vm.gate.thread, thread);
    // SAFETY: the thread is running the C function that makes this call.
    vm.probe.pass(unsafe { Stack::new(vm, thread) }, Moment::EnterRust);
    // SAFETY: see the invariant of `Gate`. Nothing can take the world again until `_taken` drops.
    body(unsafe { &mut *world })
}

/// Takes the world back during a call through LuaJIT's FFI, unless it is not lent.
#[inline(always)]
pub(super) fn take_world_in_ffi<R>(vm: &Vm, body: impl FnOnce(&mut World) -> R) -> Option<R> {
    let world = vm.gate.lent.replace(null_mut());
    if world.is_null() {
        return None;
    }
    let _taken = Taken(&vm.gate, world);
    // SAFETY: see the invariant of `Gate`. Nothing can take the world again until `_taken` drops.
    Some(body(unsafe { &mut *world }))
}

/// The body of every C function that needs the world. `body` gives the number of results. An error
/// or a panic is raised in Lua after every Rust value has been dropped.
///
/// # Safety
/// Lua has called the current C function on `state`, and no frame of that function holds a value
/// that needs dropping.
#[inline(always)]
pub(crate) unsafe fn crossing<'a, P: Part>(
    part: &'a P,
    state: *mut lua_State,
    body: impl FnOnce(Stack<'a, P>, &mut World) -> Result<c_int>,
) -> c_int {
    // SAFETY: the caller's promise is the one that `guarded` asks for.
    unsafe {
        guarded(
            part,
            state,
            #[inline(always)]
            |stack| take_world(part.vm(), state, |world| body(stack, world)),
        )
    }
}

/// Like [`crossing`], for a C function that needs no world.
///
/// # Safety
/// Lua has called the current C function on `state`, and no frame of that function holds a value
/// that needs dropping.
#[inline(always)]
pub(super) unsafe fn guarded<'a, P: Part>(
    part: &'a P,
    state: *mut lua_State,
    body: impl FnOnce(Stack<'a, P>) -> Result<c_int>,
) -> c_int {
    // SAFETY: `state` is running this C function.
    let stack = unsafe { Stack::new(part, state) };
    {
        // Kept apart from the count: a `Result` of both is stored in halves and loaded whole,
        // which stalls the processor.
        let mut failure = None;
        let run = || match body(stack) {
            Ok(results) => results,
            Err(error) => {
                failure = Some(error);
                0
            }
        };
        match (catch_unwind(AssertUnwindSafe(run)), failure) {
            (Ok(results), None) => return results,
            (Ok(_), Some(error)) => replace_with_failure(stack.of_vm(), Ok(error)),
            (Err(panic), _) => replace_with_failure(stack.of_vm(), Err(panic)),
        }
    }
    // SAFETY: the error value is on top, and the jump passes no destructor.
    unsafe { ffi::lua_error(state) }
}
