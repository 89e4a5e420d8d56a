//! Following running scripts, and deciding where to stop them.

use std::rc::Rc;

use mlua::Value;
use overlua_reflect::{Result, World};
use serde_json::json;

use super::breakpoints::Breakpoint;
use super::{Debugger, Mode};
use crate::vm::{Frame, HookEvent, HookListener, HookMask, Stack, backend, is_own_chunk};

/// LuaJIT reports no return from `pcall` or from a coroutine, so there the debugger could not tell
/// when a function with a breakpoint goes on.
const NEEDS_ALL_LINES: bool = backend::IS_JIT;

fn is_in_script(stack: Stack<'_>) -> bool {
    stack.span_at(0, |span| !span.is_native() && !is_own_chunk(span.chunk())) == Some(true)
}

impl HookListener for Debugger {
    fn hear(&self, stack: Stack<'_>, event: HookEvent) -> Option<HookMask> {
        if self.is_busy.get() {
            return None;
        }
        if self.server.has_message() && is_in_script(stack) {
            _ = stack.with_world(|world| self.work(|| self.serve_waiting(world)));
        }
        if let HookEvent::Line(line) = event {
            self.reach_line(stack, line);
        }
        if !self.follows_calls.get() {
            return None;
        }
        match event {
            HookEvent::Call | HookEvent::TailCall => {
                self.breakpoints.after_call(&self.program, stack)
            }
            HookEvent::Return => Some(self.breakpoints.events_in(&self.program, stack, 1)),
            HookEvent::Line(_) => Some(self.breakpoints.events_in(&self.program, stack, 0)),
            HookEvent::Count => None,
        }
    }

    fn hear_error(&self, stack: Stack<'_>) {
        if self.is_busy.get() {
            return;
        }
        self.visits.abandon(stack);
        // A stop is on its way out, and an evaluation would take it.
        if self.stops_at_errors.get() && !stack.vm().failures().is_unwinding() {
            _ = stack.with_world(|world| self.work(|| self.stop_at_error(stack, world)));
        }
    }
}

impl Debugger {
    /// The events that every thread needs, and those that each needs until it has been heard from.
    pub(super) fn events(&self) -> (HookMask, HookMask) {
        let is_running = matches!(*self.mode.borrow(), Mode::Run);
        if is_running && self.breakpoints.is_empty() {
            (HookMask::COUNTS, HookMask::NONE)
        } else if is_running && !NEEDS_ALL_LINES {
            (HookMask::COUNTS | HookMask::CALLS, HookMask::LINES | HookMask::RETURNS)
        } else {
            (HookMask::COUNTS | HookMask::LINES, HookMask::NONE)
        }
    }

    #[inline]
    fn reach_line(&self, stack: Stack<'_>, line: u32) {
        if backend::IS_JIT && self.visits.is_repeat(stack, line) {
            return;
        }
        let reason = match &*self.mode.borrow() {
            Mode::Run => None,
            Mode::NextLine(reason) => is_in_script(stack).then_some(*reason),
            Mode::Step(step) => (is_in_script(stack) && step.ends_at(stack)).then_some("step"),
        };
        let reached = self.breakpoints.at(&self.program, stack, line);
        if reason.is_some() || !reached.is_empty() {
            if backend::IS_JIT {
                self.visits.add(stack, line);
            }
            _ = stack.with_world(|world| self.work(|| self.visit(stack, world, reason, &reached)));
        }
    }

    #[inline(never)]
    fn visit(
        &self,
        stack: Stack<'_>,
        world: &mut World,
        reason: Option<&str>,
        reached: &[Rc<Breakpoint>],
    ) -> Result<()> {
        let thread = stack.thread()?;
        let Some(frame) = self.program.top_frame(&thread)?.map(Rc::new) else { return Ok(()) };
        // An evaluation would take a stop that is on its way out.
        if stack.vm().failures().is_unwinding() {
            return Ok(());
        }
        let hit = reached.iter().filter(|breakpoint| self.is_hit(world, &frame, breakpoint));
        let ids: Vec<u64> = hit.map(|breakpoint| breakpoint.id).collect();
        if !ids.is_empty() {
            self.stay(world, thread, json!({ "reason": "breakpoint", "hitBreakpointIds": ids }));
        } else if let Some(reason) = reason {
            self.stay(world, thread, json!({ "reason": reason }));
        }
        Ok(())
    }

    /// Whether a breakpoint stops the game. One whose condition fails does, so that it is noticed.
    fn is_hit(&self, world: &mut World, frame: &Rc<Frame>, breakpoint: &Breakpoint) -> bool {
        if let Some(condition) = &breakpoint.condition {
            let values = self.program.evaluate(world, Some(frame), &format!("({condition}\n)"));
            match values.as_ref().map(|values| values.front()) {
                Ok(None | Some(Value::Nil | Value::Boolean(false))) => return false,
                Ok(_) => {}
                Err(error) => {
                    let message = format!("the condition `{condition}` fails: {}", error.message());
                    self.log(frame, &message);
                    return true;
                }
            }
        }
        let Some(message) = &breakpoint.log_message else { return true };
        let text = interpolate(message, |expression| {
            match self.program.evaluate(world, Some(frame), expression).map(|mut v| v.pop_front()) {
                Ok(Some(Value::String(text))) => text.to_string_lossy(),
                Ok(value) => self.program.whole_text(world, &value.unwrap_or(Value::Nil)),
                Err(error) => format!("<{}>", error.message()),
            }
        });
        self.log(frame, &text);
        false
    }

    fn log(&self, frame: &Frame, text: &str) {
        let body = json!({
            "category": "console",
            "output": format!("{text}\n"),
            "source": self.breakpoints.sources.describe(&self.program, &frame.chunk),
            "line": frame.line.saturating_sub(self.line_shift.get()),
        });
        self.event("output", body);
    }

    /// An error comes here again at each Rust function or guard that it passes. Only the first stops.
    fn stop_at_error(&self, stack: Stack<'_>, world: &mut World) -> Result<()> {
        let thread = stack.thread()?;
        let raised = stack.value(1)?;
        let error = stack.vm().error_of(raised.clone());
        let table =
            (stack.vm().failures().call(), raised.as_table().map(|it| it.to_pointer().addr()));
        let is_same_table = self.last_raised.replace(table) == table && raised.is_table();
        if error.traceback().is_some() || is_same_table || self.program.is_passed_on(&thread)? {
            return Ok(());
        }
        let text = match raised {
            Value::Integer(_) | Value::Number(_) => self.program.summary(world, &raised).text,
            _ => error.message().into(),
        };
        self.stay(world, thread, json!({ "reason": "exception", "text": text }));
        Ok(())
    }
}

/// Replaces each `{expression}`, which may have braces of its own.
fn interpolate(message: &str, mut evaluate: impl FnMut(&str) -> String) -> String {
    let mut text = String::new();
    let mut depth = 0;
    let mut copied = 0;
    for (at, character) in message.char_indices() {
        if character == '{' {
            if depth == 0 {
                text += &message[copied..at];
                copied = at;
            }
            depth += 1;
        } else if character == '}' && depth > 0 {
            depth -= 1;
            if depth == 0 {
                text += &evaluate(&message[copied + 1..at]);
                copied = at + 1;
            }
        }
    }
    text + &message[copied..]
}
