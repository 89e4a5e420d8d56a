//! The tools that hear the debug hook's events: a debugger and a profiler.
//!
//! A listener asks for some events on every thread, and may add more on the thread that it has just
//! heard from. That lets a debugger pay for line events only inside the functions that need them.

use std::cell::{Cell, RefCell};
use std::ffi::c_int;
use std::ops::BitOr;
use std::rc::Weak;

use mlua::ffi::{self, lua_Debug};
use rustc_hash::FxHashMap;

use super::{Stack, contain, raw};

/// A set of the kinds of [`HookEvent`].
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct HookMask(pub(super) c_int);

impl HookMask {
    pub(crate) const NONE: Self = Self(0);
    /// Calls and tail calls.
    pub(crate) const CALLS: Self = Self(ffi::LUA_MASKCALL);
    pub(crate) const RETURNS: Self = Self(ffi::LUA_MASKRET);
    pub(crate) const LINES: Self = Self(ffi::LUA_MASKLINE);
    pub(crate) const COUNTS: Self = Self(ffi::LUA_MASKCOUNT);

    /// The kind of a raw event.
    pub(super) fn of(event: c_int) -> Self {
        if event == ffi::LUA_HOOKTAILCALL { Self::CALLS } else { Self(1 << event) }
    }

    pub(crate) fn has(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

impl BitOr for HookMask {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// What is happening in the function at level zero of the stack.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum HookEvent {
    /// It has been called. LuaJIT reports a tail call so too.
    Call,
    /// It has taken the place of its caller, which gets no `Return`.
    TailCall,
    /// It is about to return. An error skips this, and LuaJIT has none for C functions.
    Return,
    /// It is about to run this line.
    Line(u32),
    /// About a thousand instructions have run.
    Count,
}

impl HookEvent {
    pub(super) fn of(record: &lua_Debug) -> Self {
        match record.event {
            ffi::LUA_HOOKCALL => Self::Call,
            ffi::LUA_HOOKTAILCALL => Self::TailCall,
            ffi::LUA_HOOKRET => Self::Return,
            ffi::LUA_HOOKLINE => Self::Line(record.currentline.max(0).unsigned_abs()),
            _ => Self::Count,
        }
    }
}

/// Hears what running Lua code does.
pub(crate) trait HookListener {
    /// Hears an event. A result replaces the events that this listener has added on this thread.
    /// On LuaJIT, all threads count as one.
    fn hear(&self, stack: Stack<'_>, event: HookEvent) -> Option<HookMask>;

    /// Hears of an error that will reach Rust, where it is raised. It is the stack's first value.
    fn hear_error(&self, _stack: Stack<'_>) {}
}

/// Each kind of listener has one place.
#[derive(Clone, Copy)]
pub(crate) enum ListenerSlot {
    /// It hears no calls of C functions.
    #[cfg_attr(not(feature = "debug"), allow(dead_code))]
    Debugger,
    Profiler,
}

#[derive(Default)]
struct Slot {
    listener: RefCell<Option<Weak<dyn HookListener>>>,
    everywhere: Cell<HookMask>,
    /// By the address of a thread. The entry of a dead thread costs its successor some events.
    added: RefCell<FxHashMap<usize, HookMask>>,
}

impl Slot {
    fn added_on(&self, thread: usize) -> HookMask {
        let added = self.added.borrow();
        if added.is_empty() { None } else { added.get(&thread).copied() }.unwrap_or_default()
    }
}

#[derive(Default)]
pub(super) struct Listeners {
    slots: [Slot; 2],
    is_any: Cell<bool>,
    /// The events that the debugger adds on each thread whose hook is set meanwhile.
    pub(super) adding: Cell<HookMask>,
}

impl Listeners {
    #[inline]
    pub(super) fn is_any(&self) -> bool {
        self.is_any.get()
    }

    pub(super) fn set(&self, slot: ListenerSlot, to: Option<(Weak<dyn HookListener>, HookMask)>) {
        let slot = &self.slots[slot as usize];
        slot.everywhere.set(to.as_ref().map_or(HookMask::NONE, |(_, mask)| *mask));
        slot.listener.replace(to.map(|(listener, _)| listener));
        slot.added.take();
        self.is_any.set(self.slots.iter().any(|slot| slot.listener.borrow().is_some()));
    }

    /// The events that any listener wants on a thread.
    pub(super) fn mask(&self, thread: usize) -> HookMask {
        if self.adding.get() != HookMask::NONE {
            let debugger = &self.slots[ListenerSlot::Debugger as usize];
            debugger.added.borrow_mut().insert(thread, self.adding.get());
        }
        let wanted = self.slots.iter().map(|slot| slot.everywhere.get() | slot.added_on(thread));
        wanted.fold(HookMask::NONE, BitOr::bitor)
    }

    /// The events that the profiler wants on a thread.
    pub(super) fn mask_of_profiler(&self, thread: usize) -> HookMask {
        let profiler = &self.slots[ListenerSlot::Profiler as usize];
        profiler.everywhere.get() | profiler.added_on(thread)
    }

    pub(super) fn tell_error(&self, stack: Stack<'_>) {
        for slot in &self.slots {
            let listener = slot.listener.borrow().as_ref().and_then(Weak::upgrade);
            contain(|| listener.map(|listener| listener.hear_error(stack)));
        }
    }

    /// Passes an event to those who want it. Returns whether they now want others on the thread.
    ///
    /// # Safety
    /// The stack's thread is running the hook, which has got `record`.
    pub(super) unsafe fn tell(&self, stack: Stack<'_>, thread: usize, record: &lua_Debug) -> bool {
        let kind = HookMask::of(record.event);
        let mut has_changed = false;
        for (index, slot) in self.slots.iter().enumerate() {
            if !slot.everywhere.get().has(kind) && !slot.added_on(thread).has(kind) {
                continue;
            }
            if index == ListenerSlot::Debugger as usize
                && kind == HookMask::CALLS
                // SAFETY: the thread is running the hook.
                && unsafe { raw::is_in_c(stack.state()) }
            {
                continue;
            }
            let listener = slot.listener.borrow().as_ref().and_then(Weak::upgrade);
            let hear = || listener?.hear(stack, HookEvent::of(record));
            if let Some(added) = contain(hear).flatten()
                && added != slot.added_on(thread)
            {
                let mut all = slot.added.borrow_mut();
                _ = if added == HookMask::NONE {
                    all.remove(&thread)
                } else {
                    all.insert(thread, added)
                };
                has_changed = true;
            }
        }
        has_changed
    }
}
