//! Shows a profiler the moments at which control passes between Rust and Lua.
//!
//! Reading the clock at each of them would cost more than most crossings do. So another thread
//! raises [`TICKS`] at a steady pace, and the [`Observer`] hears only of the first moment after
//! each tick. Without an observer, a moment costs one test of a flag.

use std::cell::{Cell, RefCell};
use std::ffi::{CStr, c_int};
use std::rc::Weak;
use std::sync::atomic::{AtomicU32, Ordering};

use mlua::ffi;

use super::{Part, Stack, Vm, contain};

/// Counts the ticks of all profilers in the process.
pub(crate) static TICKS: AtomicU32 = AtomicU32::new(0);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Moment {
    /// Rust calls Lua.
    EnterLua,
    /// That call has ended.
    LeaveLua,
    /// Lua calls Rust.
    EnterRust,
    /// That call has ended.
    LeaveRust,
    /// A sandboxed library function has much work to do.
    Library,
}

pub(crate) trait Observer {
    fn observe(&self, stack: Stack<'_>, moment: Moment);

    /// Leaves out all that happens from a call with true until one with false.
    #[cfg_attr(not(feature = "debug"), allow(dead_code))]
    fn set_paused(&self, is_paused: bool);
}

#[derive(Default)]
pub(crate) struct Probe {
    is_on: Cell<bool>,
    /// While this is the number of ticks, the observer hears only of [`Moment::Library`].
    seen: Cell<u32>,
    observer: RefCell<Option<Weak<dyn Observer>>>,
}

impl Probe {
    pub(crate) fn is_on(&self) -> bool {
        self.is_on.get()
    }

    pub(crate) fn set_observer(&self, observer: Option<Weak<dyn Observer>>) {
        self.is_on.set(observer.is_some());
        self.observer.replace(observer);
    }

    /// Has the observer hear of the first moment after tick number `tick`, which may have passed.
    pub(crate) fn wait_past(&self, tick: u32) {
        self.seen.set(tick);
    }

    /// Does work that is no part of the game, so that the observer counts none of it.
    #[cfg(feature = "debug")]
    pub(crate) fn unobserved<R>(&self, work: impl FnOnce() -> R) -> R {
        struct Resume(Weak<dyn Observer>);
        impl Drop for Resume {
            fn drop(&mut self) {
                self.0.upgrade().inspect(|observer| observer.set_paused(false));
            }
        }
        let observer = self.observer.borrow().clone();
        observer.as_ref().and_then(Weak::upgrade).inspect(|observer| observer.set_paused(true));
        let _resume = observer.map(Resume);
        work()
    }

    #[inline(always)]
    pub(super) fn pass(&self, stack: Stack<'_>, moment: Moment) {
        if self.is_on.get()
            && (moment == Moment::Library || TICKS.load(Ordering::Relaxed) != self.seen.get())
        {
            self.tell(stack, moment);
        }
    }

    #[cold]
    #[inline(never)]
    fn tell(&self, stack: Stack<'_>, moment: Moment) {
        let observer = self.observer.borrow().as_ref().and_then(Weak::upgrade);
        contain(|| observer.map(|observer| observer.observe(stack, moment)));
    }
}

impl Vm {
    pub(crate) fn probe(&self) -> &Probe {
        &self.probe
    }

    /// Whether a call that has lent the world to Lua is under way.
    pub(crate) fn is_running_scripts(&self) -> bool {
        !self.gate.lent().is_null() || !self.is_outermost()
    }
}

/// A function on the stack, with its lines.
pub(crate) struct Activation<'a> {
    pub(crate) chunk: &'a [u8],
    /// Its first and last line. The first is zero for a whole file.
    pub(crate) span: (u32, u32),
    pub(crate) line: u32,
}

impl<'a, P: Part> Stack<'a, P> {
    /// What `options` tell of the function at `level`, if the stack is that deep.
    fn record_at(self, level: c_int, options: &'static CStr) -> Option<ffi::lua_Debug> {
        // SAFETY: a zeroed record is valid, and the options in this file neither raise nor push.
        unsafe {
            let mut record: ffi::lua_Debug = std::mem::zeroed();
            let is_there = ffi::lua_getstack(self.state(), level, &mut record) != 0;
            (is_there && ffi::lua_getinfo(self.state(), options.as_ptr(), &mut record) != 0)
                .then_some(record)
        }
    }

    /// The function at `level`, where zero is the innermost.
    pub(crate) fn activation(self, level: c_int) -> Option<Activation<'a>> {
        let record = self.record_at(level, c"Sl")?;
        let line = |line: c_int| line.max(0).unsigned_abs();
        // SAFETY: the source is a C string that lives as long as its function, which runs for as
        // long as this stack may be used.
        let source = unsafe { CStr::from_ptr(record.source) }.to_bytes();
        Some(Activation {
            // Some of LuaJIT's library is bytecode, whose source is the function's name.
            chunk: if record.linedefined < 0 { b"=[C]" } else { source },
            span: (line(record.linedefined), line(record.lastlinedefined)),
            line: line(record.currentline),
        })
    }

    /// The name by which the function at `level` has been called, if Lua can tell.
    pub(crate) fn called_name(self, level: c_int) -> Option<String> {
        let name = self.record_at(level, c"n")?.name;
        // SAFETY: the name is a C string that the running caller keeps.
        (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) }.to_string_lossy().into_owned())
    }
}
