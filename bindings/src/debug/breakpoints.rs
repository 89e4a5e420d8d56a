//! The client's breakpoints, and the events that finding them takes.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::rc::Rc;

use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::Program;
use super::sources::{self, Origin, Sources};
use crate::vm::{HookMask, Span, Stack, backend};

/// A breakpoint as the client asks for it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Wanted {
    line: u32,
    condition: Option<String>,
    log_message: Option<String>,
}

pub(super) struct Breakpoint {
    pub(super) id: u64,
    origin: Rc<Origin>,
    line: u32,
    pub(super) condition: Option<String>,
    pub(super) log_message: Option<String>,
}

#[derive(Default)]
pub(super) struct Breakpoints {
    /// Sorted by line, so that most functions and lines are passed over without a look at the chunk.
    all: RefCell<Vec<Rc<Breakpoint>>>,
    last_id: Cell<u64>,
    pub(super) sources: Sources,
}

impl Breakpoints {
    pub(super) fn is_empty(&self) -> bool {
        self.all.borrow().is_empty()
    }

    pub(super) fn clear(&self) {
        self.all.take();
    }

    /// Replaces those of one source, and describes each. `shift` is what Lua's line numbers are
    /// ahead of the client's. One on a line without code moves down to the next line with some.
    pub(super) fn replace(
        &self,
        program: &Program,
        origin: Origin,
        wanted: Vec<Wanted>,
        shift: u32,
    ) -> Vec<Json> {
        self.sources.forget_origins();
        let (lua, text) = (program.vm().lua(), sources::text(program, &origin));
        let code_lines = text.as_ref().map(|text| backend::CodeLines::new(&lua, text));
        let origin = Rc::new(origin);
        let mut all = self.all.borrow_mut();
        all.retain(|breakpoint| breakpoint.origin != origin);
        let add = |wanted: Wanted| {
            let id = self.last_id.get() + 1;
            self.last_id.set(id);
            let asked = wanted.line.saturating_add(shift);
            let line = match (&code_lines, &*origin) {
                (Some(lines), _) => {
                    lines.first_from(asked).ok_or("there is no code on this line or after it")
                }
                (None, Origin::Chunk(_)) => Ok(asked),
                (None, Origin::File(_)) => Err("the game cannot read this file"),
            };
            let line = match line {
                Ok(line) => line,
                Err(message) => return json!({ "id": id, "verified": false, "message": message }),
            };
            let given = |text: Option<String>| text.filter(|text| !text.trim().is_empty());
            all.push(Rc::new(Breakpoint {
                id,
                origin: origin.clone(),
                line,
                condition: given(wanted.condition),
                log_message: given(wanted.log_message),
            }));
            json!({ "id": id, "verified": true, "line": line - shift })
        };
        let described = wanted.into_iter().map(add).collect();
        all.sort_by_key(|breakpoint| breakpoint.line);
        described
    }

    /// Shows `visit` the breakpoints on these lines of any source, if there are some.
    #[inline]
    fn on_lines<R>(
        &self,
        lines: Range<u32>,
        visit: impl FnOnce(&[Rc<Breakpoint>]) -> R,
    ) -> Option<R> {
        let all = self.all.borrow();
        let rest = &all[all.partition_point(|breakpoint| breakpoint.line < lines.start)..];
        let found = &rest[..rest.partition_point(|breakpoint| breakpoint.line < lines.end)];
        (!found.is_empty()).then(|| visit(found))
    }

    /// Those on the line that the running function is at.
    #[inline]
    pub(super) fn at(&self, program: &Program, stack: Stack<'_>, line: u32) -> Vec<Rc<Breakpoint>> {
        let found = self.on_lines(line..line + 1, |found| {
            let origin = stack.span_at(0, |span| self.sources.origin(program, span.chunk()))?;
            Some(found.iter().filter(|found| found.origin == origin).cloned().collect())
        });
        found.flatten().unwrap_or_default()
    }

    #[inline]
    fn are_in(&self, program: &Program, span: &Span<'_>) -> bool {
        let found = self.on_lines(span.lines(), |found| {
            let origin = self.sources.origin(program, span.chunk());
            found.iter().any(|found| found.origin == origin)
        });
        found == Some(true)
    }

    /// The events that a thread needs besides calls, now that a Lua function has been called.
    #[inline]
    pub(super) fn after_call(&self, program: &Program, stack: Stack<'_>) -> Option<HookMask> {
        let may_have_one = self.on_lines(stack.running_lines(), |_| ()).is_some();
        if may_have_one && stack.span_at(0, |span| self.are_in(program, span))? {
            return Some(HookMask::LINES | HookMask::RETURNS);
        }
        stack.has_line_events().then_some(HookMask::RETURNS)
    }

    /// The events that a thread needs besides calls, while the function at `level` runs. It needs
    /// lines in a function with a breakpoint, and returns above one, to notice the way back.
    pub(super) fn events_in(&self, program: &Program, stack: Stack<'_>, level: i32) -> HookMask {
        /// Finding a level costs as many steps as its number.
        const MOST_LEVELS: i32 = 32;
        for at in level..MOST_LEVELS {
            match stack.span_at(at, |span| self.are_in(program, span)) {
                None => return HookMask::NONE,
                Some(true) if at == level => return HookMask::LINES | HookMask::RETURNS,
                Some(true) => break,
                Some(false) => {}
            }
        }
        HookMask::RETURNS
    }
}
