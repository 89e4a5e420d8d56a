//! The threads that the client sees, and the stack of each.

use mlua::{Thread, Value};
use overlua_reflect::__private::WorldInternals;
use overlua_reflect::{Result, World};

use super::{Program, invalid};
use crate::vm::{Frame, GUARD_CHUNK};

pub(super) const MAIN: u64 = 1;

/// The coroutine that the game has stopped in, if that is no task.
const COROUTINE: u64 = 2;

/// How many calls of one thread are looked at.
const MOST_FRAMES: i32 = 500;

/// How many tasks are listed, besides the one that is running.
const MOST_TASKS: usize = 1000;

/// A client's ids have 31 bits.
fn task_id(number: u64) -> u64 {
    COROUTINE + 1 + number % (1 << 30)
}

/// One row of a stack. Only a script's function has a frame.
pub(super) struct Row {
    pub(super) name: String,
    pub(super) frame: Option<Frame>,
}

impl Program {
    pub(super) fn thread_id(&self, thread: &Thread) -> u64 {
        if thread.state() == self.main_thread.state() {
            return MAIN;
        }
        self.time.task_on(thread).map_or(COROUTINE, |task| task_id(task.id()))
    }

    /// `running` is the thread that the game has stopped in.
    pub(super) fn thread(&self, id: u64, running: &Thread) -> Result<Thread> {
        if id == self.thread_id(running) {
            return Ok(running.clone());
        }
        if id == MAIN {
            return Ok(self.main_thread.clone());
        }
        let task = self.time.task_subscriptions().into_iter().find(|task| task_id(task.id()) == id);
        let task = task.ok_or_else(|| invalid(format!("there is no thread {id}")))?;
        self.vm().fetch(&*task.callback().ok_or_else(|| invalid("the task has ended"))?)
    }

    /// The id and the name of each thread.
    pub(super) fn threads(
        &self,
        world: Option<&World>,
        running: Option<&Thread>,
    ) -> Vec<(u64, String)> {
        let mut threads = vec![(MAIN, "main".to_owned())];
        for task in self.time.task_subscriptions().iter().take(MOST_TASKS) {
            let owner = task.owner().zip(world).map(|(owner, world)| world.label(owner));
            let owner = owner.map(|owner| format!(" of {owner}")).unwrap_or_default();
            let scope = task.payer().and_then(|account| account.name().cloned());
            let scope = scope.map_or("host".into(), |name| format!("mod {name}"));
            threads.push((task_id(task.id()), format!("task {}{owner} [{scope}]", task.id())));
        }
        if let Some(id) = running.map(|thread| self.thread_id(thread))
            && threads.iter().all(|(other, _)| *other != id)
        {
            threads.push((id, if id == COROUTINE { "coroutine" } else { "task" }.into()));
        }
        threads
    }

    /// The innermost function of a script on a thread.
    pub(super) fn top_frame(&self, thread: &Thread) -> Result<Option<Frame>> {
        const MOST_HIDDEN: i32 = 32;
        for most in [1, MOST_HIDDEN] {
            if let Some(frame) = self.vm().frames(thread, most)?.into_iter().find(Frame::is_script)
            {
                return Ok(Some(frame));
            }
        }
        Ok(None)
    }

    /// Whether the error that the message handler has got is only being passed on by a guard.
    pub(super) fn is_passed_on(&self, thread: &Thread) -> Result<bool> {
        let frames = self.vm().frames(thread, 3)?;
        Ok(frames.get(2).is_some_and(|frame| frame.chunk == GUARD_CHUNK.as_bytes()))
    }

    /// A thread's script functions from the innermost out, with one row for the native code between
    /// two of them. Overlua's own Lua is left out.
    pub(super) fn stack(&self, thread: &Thread) -> Result<Vec<Row>> {
        let modules = self.loader.modules_and_patches();
        let mut rows = Vec::new();
        let mut hidden: Vec<Frame> = Vec::new();
        for frame in self.vm().frames(thread, MOST_FRAMES)? {
            if !frame.is_script() {
                hidden.push(frame);
                continue;
            }
            let is_protected_call =
                |frame: &Frame| frame.name.as_ref().is_some_and(|name| name.ends_with("pcall"));
            let has_body = hidden.iter().any(|frame| frame.is_native && !is_protected_call(frame));
            if has_body && !rows.is_empty() {
                let name = hidden.last().and_then(|outermost| outermost.name.as_deref());
                rows.push(Row {
                    name: format!("{} [native]", name.unwrap_or("Rust")),
                    frame: None,
                });
            }
            hidden.clear();
            let script = self.scopes().scripts().by_chunk(&frame.chunk);
            let module = script.as_ref().and_then(|it| modules.iter().find(|m| m.id() == it.id()));
            let members = module.and_then(|module| module.members().ok()).unwrap_or_default();
            let function = Value::Function(frame.function.clone());
            let member = members.into_iter().find(|(_, value)| *value == function);
            let name =
                member.map(|(name, _)| name).or_else(|| match frame.function.info().line_defined {
                    Some(0) => Some("main chunk".into()),
                    line => {
                        frame.name.clone().or(line.map(|line| format!("function at line {line}")))
                    }
                });
            let layer = script.map(|script| format!("{}, ", script.name())).unwrap_or_default();
            let scope = self.scope_of(&frame.chunk);
            let scope = scope.name().map_or("host".into(), |name| format!("mod {name}"));
            let name = format!("{} [{layer}{scope}]", name.unwrap_or_default());
            rows.push(Row { name, frame: Some(frame) });
        }
        Ok(rows)
    }
}
