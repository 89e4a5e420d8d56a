//! Deciding at which line a step ends.
//!
//! A step goes by the height of the stack on one thread. `Super` and Rust bodies run on their
//! caller's thread, so it passes through them. A task that waits is suspended, and the step with it.

use std::cell::RefCell;

use mlua::Thread;

use crate::vm::{Activity, Frame, Stack};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum StepKind {
    In,
    Over,
    Out,
}

/// A step from a script's function.
pub(super) struct Step {
    kind: StepKind,
    thread: Thread,
    height: i32,
    function: usize,
    /// The host's call that the function is a part of. A coroutine outlasts those.
    call: Option<u64>,
}

impl Step {
    pub(super) fn new(kind: StepKind, thread: Thread, frame: &Frame, call: Option<u64>) -> Self {
        let function = frame.function.to_pointer().addr();
        Self { kind, thread, height: frame.height, function, call }
    }

    /// Whether the step ends at the line of a script that is about to run.
    pub(super) fn ends_at(&self, stack: Stack<'_>) -> bool {
        if self.call.is_some_and(|call| call != stack.vm().failures().call()) {
            return true;
        }
        if stack.thread_address() != self.thread.state().addr() {
            return match stack.vm().activity(&self.thread) {
                Activity::Active => self.kind == StepKind::In,
                Activity::Suspended => false,
                Activity::Idle => true,
            };
        }
        if self.kind == StepKind::In {
            return true;
        }
        if stack.span_at(self.height, |_| ()).is_some() {
            return false;
        }
        // After a tail call, another function is at the same height.
        stack.height() < self.height
            || (self.kind == StepKind::Over && stack.running_function() == self.function)
    }
}

/// LuaJIT reports a line again when a call in it returns. This tells those events from new visits,
/// for the lines at which the debugger has done something.
#[derive(Default)]
pub(super) struct Visits(RefCell<Vec<Visit>>);

struct Visit {
    thread: usize,
    height: i32,
    line: u32,
    /// Whether other Lua has run since the line was last reported.
    has_called: bool,
}

impl Visits {
    pub(super) fn add(&self, stack: Stack<'_>, line: u32) {
        /// A coroutine may never go on, and leaves its visits behind.
        const MOST_VISITS: usize = 256;
        let mut visits = self.0.borrow_mut();
        if visits.len() == MOST_VISITS {
            visits.remove(0);
        }
        let thread = stack.thread_address();
        visits.push(Visit { thread, height: stack.height(), line, has_called: false });
    }

    /// Forgets the visits on a thread, whose functions an error is ending.
    pub(super) fn abandon(&self, stack: Stack<'_>) {
        self.0.borrow_mut().retain(|visit| visit.thread != stack.thread_address());
    }

    pub(super) fn clear(&self) {
        self.0.take();
    }

    /// Takes each line event, and says whether it only continues a visit.
    #[inline]
    pub(super) fn is_repeat(&self, stack: Stack<'_>, line: u32) -> bool {
        let mut height = None;
        let mut is_repeat = false;
        self.0.borrow_mut().retain_mut(|visit| {
            if visit.thread != stack.thread_address()
                || *height.get_or_insert_with(|| stack.height()) > visit.height
            {
                visit.has_called = true;
                return true;
            }
            let is_same = height == Some(visit.height) && line == visit.line;
            let goes_on = is_same && std::mem::take(&mut visit.has_called);
            is_repeat |= goes_on;
            goes_on
        });
        is_repeat
    }
}
