//! Errors, panics and stops on their way through Lua.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::ffi::c_int;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use mlua::{Lua, RegistryKey, Value, ffi};
use overlua_reflect::__private::{Cause, ErrorExt};
use overlua_reflect::{Error, ErrorKind, Result};

use super::error_value::{self, OUT_OF_MEMORY, TOO_DEEP};
use super::raised_tables::RaisedTables;
use super::{OrError, Stack, Trace, Vm};

type Panic = Box<dyn Any + Send>;

/// How a call into Lua has failed.
pub(crate) enum Raised {
    /// A limit has stopped the running code.
    Stop(Error),
    OutOfMemory,
    /// Any other error, with the stack at the place where it was raised.
    Error(Error, Option<Box<Trace>>),
}

/// What is unwinding Lua. A panic and a stop must reach Rust, so no script may catch them.
pub(crate) struct Failures {
    panic: RefCell<Option<Panic>>,
    /// Numbers the host's outermost calls.
    call: Cell<u64>,
    /// The call that is being stopped, or zero, and the error that it will end with.
    stopping: Cell<u64>,
    stop: Cell<Option<Error>>,
    /// What the message handler saw for the error that is on its way out.
    trace: Cell<Option<Trace>>,
    /// The last error that Rust raised, for when `mlua` has turned its value into text.
    last: Cell<Option<Error>>,
    tables: RaisedTables,
    /// The value to raise when there is no memory to make one.
    out_of_memory: RegistryKey,
    /// The value to raise when Lua allows no further C call to make one.
    too_deep: RegistryKey,
}

impl Failures {
    pub(super) fn new(lua: &Lua) -> Result<Self> {
        Ok(Self {
            panic: RefCell::default(),
            call: Cell::new(1),
            stopping: Cell::new(0),
            stop: Cell::new(None),
            trace: Cell::new(None),
            last: Cell::new(None),
            tables: RaisedTables::default(),
            out_of_memory: lua.create_registry_value(OUT_OF_MEMORY).or_error()?,
            too_deep: lua.create_registry_value(TOO_DEEP).or_error()?,
        })
    }

    #[inline(always)]
    pub(super) fn begin_call(&self) {
        self.call.set(self.call.get() + 1);
    }

    /// The number of the host's outermost call, which is what budgets and stops belong to.
    #[inline]
    pub(crate) fn call(&self) -> u64 {
        self.call.get()
    }

    /// Whether Lua is being unwound by something that no script may catch.
    #[inline]
    pub(crate) fn is_unwinding(&self) -> bool {
        self.panic.borrow().is_some() || self.is_stopping()
    }

    /// Whether Lua is being unwound because a limit was passed.
    #[inline(always)]
    pub(crate) fn is_stopping(&self) -> bool {
        self.stopping.get() == self.call.get()
    }

    /// Unwinds Lua to the nearest call from Rust, which ends with `error`. An earlier stop that is
    /// still on its way there wins.
    pub(crate) fn stop(&self, error: Error) {
        if self.stopping.replace(self.call.get()) != self.call.get() {
            self.stop.set(Some(error));
        }
    }

    /// The error of the stop that has come out of Lua, if one has.
    pub(crate) fn take_stop(&self) -> Option<Error> {
        let is_stopping = self.stopping.replace(0) == self.call.get();
        self.stop.take().filter(|_| is_stopping)
    }

    /// Keeps a panic for the Rust caller, unless an earlier one is on its way there.
    fn keep_panic(&self, panic: Panic) {
        match self.panic.take() {
            Some(first) => {
                contain(|| drop(panic));
                self.panic.replace(Some(first))
            }
            None => self.panic.replace(Some(panic)),
        };
    }

    fn resume_panic(&self) {
        if let Some(panic) = self.panic.take() {
            resume_unwind(panic);
        }
    }

    pub(super) fn set_trace(&self, trace: Option<Trace>) {
        self.trace.set(trace);
    }

    /// What an `xpcall` with [`message_handler`](super::message_handler) has caught.
    pub(crate) fn caught(&self, vm: &Vm, value: Value) -> Raised {
        if error_value::is_out_of_memory(&value) {
            self.trace.take();
            return Raised::OutOfMemory;
        }
        self.raised(vm, value, self.trace.take())
    }

    fn raised(&self, vm: &Vm, value: Value, mut trace: Option<Trace>) -> Raised {
        let error = match value {
            Value::Table(table) => {
                let text = trace.as_mut().and_then(|trace| trace.table_text.take());
                self.tables.error(vm, table, text)
            }
            other => error_value::from_value(other),
        };
        Raised::Error(error, trace.map(Box::new))
    }

    /// Lets go of the raised tables whose errors are gone, so that they keep no object alive.
    pub(crate) fn sweep(&self) {
        self.tables.sweep();
    }

    /// The outcome of a host's own `mlua` calls. `mlua` turns one of Overlua's error values into
    /// its text, so an error with the text of the last one that was raised is that one.
    pub(crate) fn recover<T>(&self, outcome: mlua::Result<T>) -> Result<T> {
        self.resume_panic();
        let last = self.last.take();
        self.take_stop().map_or(Ok(()), Err)?;
        outcome.or_error().map_err(|error| match (last, error.traceback()) {
            (Some(last), Some(trace)) if last.message() == error.message() => {
                last.with_traceback(trace)
            }
            _ => error,
        })
    }
}

/// Runs work that has no caller for a panic to resume in, such as a finalizer's.
pub(crate) fn contain<R>(work: impl FnOnce() -> R) -> Option<R> {
    // Dropping a panic's payload may panic in turn.
    let discard = |panic| catch_unwind(AssertUnwindSafe(|| drop(panic))).map_err(std::mem::forget);
    catch_unwind(AssertUnwindSafe(work)).map_err(discard).ok()
}

/// Empties the stack of a C function, and pushes the value to raise. It never panics.
#[cold]
#[inline(never)]
pub(super) fn replace_with_failure(stack: Stack<'_>, failure: Result<Error, Panic>) {
    let failures = stack.vm().failures();
    // SAFETY: a C function may empty its own stack, and then has room.
    unsafe { ffi::lua_settop(stack.state(), 0) };
    // This drops errors, and with them values of the host's.
    let pushed = catch_unwind(AssertUnwindSafe(|| push_failure(stack, failure)));
    let spare = match pushed.map_err(|panic| failures.keep_panic(panic)) {
        Ok(Ok(())) => return,
        Ok(Err(obstacle)) if obstacle.is_caused_by(Cause::StackOverflow) => &failures.too_deep,
        _ => &failures.out_of_memory,
    };
    // SAFETY: there is room, and a raw read cannot raise.
    unsafe { ffi::lua_rawgeti(stack.state(), ffi::LUA_REGISTRYINDEX, spare.id().into()) };
}

/// Fails if memory has run out, C calls are nested as deep as Lua allows, or Lua is closing.
fn push_failure(stack: Stack<'_>, failure: Result<Error, Panic>) -> Result<()> {
    let failures = stack.vm().failures();
    let error = match (failure, stack.calling_place()) {
        (Ok(error), Some(place)) if error.place() != Some(&place) => error.located(place),
        (Ok(error), _) => error,
        (Err(panic), _) => {
            failures.keep_panic(panic);
            Error::new(ErrorKind::Script, "a Rust function has panicked")
        }
    };
    let lua = stack.vm().try_lua().ok_or_else(super::gate::out_of_reach)?;
    if let Some(table) = failures.tables.table(stack.vm(), &error) {
        return stack.push_value(table);
    }
    failures.last.set(Some(error.clone()));
    let traceback = error.traceback().map_or_else(|| stack.short_traceback(), str::to_owned);
    error_value::to_value(&lua, error, traceback).and_then(|value| stack.push_value(value))
}

/// How a protected call that ended with `status` has failed. Its error value is on top.
#[cold]
#[inline(never)]
pub(super) fn take_failure(stack: Stack<'_>, status: c_int) -> Raised {
    let failures = stack.vm().failures();
    let trace = failures.trace.take();
    failures.last.take();
    failures.resume_panic();
    match (failures.take_stop(), trace) {
        (Some(stop), Some(trace)) => Raised::Stop(stop.with_traceback(trace.traceback)),
        (Some(stop), None) => Raised::Stop(stop),
        (None, _) if status == ffi::LUA_ERRMEM => Raised::OutOfMemory,
        (None, trace) => {
            let mut trace = trace.filter(|_| status == ffi::LUA_ERRRUN);
            trace.iter_mut().for_each(|trace| trace.forget_callers(stack));
            match stack.value(stack.top()) {
                Ok(value) => failures.raised(stack.vm(), value, trace),
                Err(error) => Raised::Error(error, trace.map(Box::new)),
            }
        }
    }
}
