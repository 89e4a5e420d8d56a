//! The functions that are running on a Lua thread.

use std::ffi::{CStr, c_int};

use mlua::ffi;

use super::{Part, Stack, backend};

/// Whether a chunk's name is that of a C function or of Overlua's own Lua, which are no scripts.
pub(crate) fn is_own_chunk(chunk: &[u8]) -> bool {
    chunk.starts_with(b"=[")
}

/// How far up a stack to look. Finding a level costs as many steps as its number.
const MOST_LEVELS: c_int = 64;

/// One running script function.
pub(crate) struct ScriptFrame<'a> {
    /// The name of its chunk.
    pub(crate) chunk: &'a [u8],
    stack: Stack<'a>,
    record: &'a mut ffi::lua_Debug,
}

impl ScriptFrame<'_> {
    /// The file and line, as in `actors/goblin.lua:14`.
    pub(crate) fn place(&mut self) -> String {
        // SAFETY: the record comes from `lua_getstack`, and this option cannot raise.
        unsafe { ffi::lua_getinfo(self.stack.state(), c"l".as_ptr(), self.record) };
        let file = match self.chunk {
            [b'@' | b'=', name @ ..] => String::from_utf8_lossy(name),
            _ => "a string".into(),
        };
        format!("{file}:{}", self.record.currentline)
    }

    /// Whether it is a method whose `self` is a plain value, as after `object.f(1)`.
    fn has_stray_self(&mut self) -> bool {
        let _mark = self.stack.mark();
        // SAFETY: there is room for the local's value, and its name is a C string.
        self.stack.reserve(1).is_ok()
            && unsafe {
                let name = ffi::lua_getlocal(self.stack.state(), self.record, 1);
                !name.is_null()
                    && CStr::from_ptr(name) == c"self"
                    && !matches!(
                        ffi::lua_type(self.stack.state(), -1),
                        ffi::LUA_TTABLE | ffi::LUA_TUSERDATA
                    )
            }
    }

    /// Whether its call has taken the place of its caller's.
    pub(crate) fn is_tail_call(&mut self) -> bool {
        // SAFETY: the record comes from `lua_getstack`.
        unsafe { backend::is_tail_call(self.stack.state(), self.record) }
    }
}

/// The stack at the place where an error was raised, kept until the error has come out of Lua.
pub(crate) struct Trace {
    pub(crate) traceback: String,
    /// The chunk name of each running function, from the innermost out.
    pub(crate) chunks: Vec<Box<[u8]>>,
    /// The file and line of the innermost script function.
    pub(crate) place: Option<String>,
    /// See [`ScriptFrame::has_stray_self`].
    pub(crate) has_stray_self: bool,
    /// What the `__tostring` of a raised table has said.
    pub(super) table_text: Option<String>,
}

impl Trace {
    pub(super) fn new(stack: Stack<'_>, traceback: &str, table_text: Option<String>) -> Self {
        let lines = traceback.lines().filter(|line| !line.starts_with("\t[overlua"));
        let mut chunks = Vec::new();
        stack.find_any_frame(1, |frame| {
            chunks.push(frame.chunk.into());
            None::<()>
        });
        Self {
            traceback: lines.collect::<Vec<_>>().join("\n"),
            chunks,
            place: stack.calling_place(),
            has_stray_self: stack.find_frame(|frame| Some(frame.has_stray_self())) == Some(true),
            table_text,
        }
    }

    /// Forgets the chunks of the functions that are still on `stack`, now that the error has ended
    /// a call from Rust. They have no part in it so far. A trace that is cut short stays as it is.
    pub(super) fn forget_callers(&mut self, stack: Stack<'_>) {
        if self.chunks.len() + 1 < MOST_LEVELS as usize {
            stack.find_any_frame(0, |_| self.chunks.pop().is_none().then_some(()));
        }
    }
}

impl<P: Part> Stack<'_, P> {
    /// Visits the script frames from the innermost out, until `visit` gives a result.
    pub(crate) fn find_frame<R>(
        self,
        visit: impl FnMut(&mut ScriptFrame<'_>) -> Option<R>,
    ) -> Option<R> {
        self.find_frame_from(1, visit)
    }

    /// Like [`find_frame`](Self::find_frame). In a hook, the running function is at level zero.
    pub(crate) fn find_frame_from<R>(
        self,
        first: c_int,
        mut visit: impl FnMut(&mut ScriptFrame<'_>) -> Option<R>,
    ) -> Option<R> {
        self.find_any_frame(first, |frame| (!is_own_chunk(frame.chunk)).then(|| visit(frame))?)
    }

    /// Visits C functions and Overlua's own Lua too.
    pub(crate) fn find_any_frame<R>(
        self,
        first: c_int,
        mut visit: impl FnMut(&mut ScriptFrame<'_>) -> Option<R>,
    ) -> Option<R> {
        for level in first..MOST_LEVELS {
            // SAFETY: a zeroed record is valid, neither call raises, and the source is a C string
            // that lives as long as its function, which is running.
            let (mut record, chunk) = unsafe {
                let mut record: ffi::lua_Debug = std::mem::zeroed();
                if ffi::lua_getstack(self.state(), level, &mut record) == 0 {
                    break;
                }
                ffi::lua_getinfo(self.state(), c"S".as_ptr(), &mut record);
                let chunk = CStr::from_ptr(record.source).to_bytes();
                (record, chunk)
            };
            if let Some(found) =
                visit(&mut ScriptFrame { chunk, stack: self.of_vm(), record: &mut record })
            {
                return Some(found);
            }
        }
        None
    }

    /// The files and lines of the innermost script functions. Lua's own traceback searches every
    /// loaded module for each function's name, which is too slow for errors that scripts catch.
    pub(super) fn short_traceback(self) -> String {
        const MOST_LINES: usize = 20;
        let mut lines = vec!["stack traceback:".to_owned()];
        self.find_frame(|frame| {
            lines.push(frame.place());
            (lines.len() > MOST_LINES).then_some(())
        });
        lines.join("\n\t")
    }

    /// Whether the stack has more levels than [`find_any_frame`](Self::find_any_frame) visits.
    pub(crate) fn has_unseen_frames(self) -> bool {
        // SAFETY: a zeroed record is valid, and the call does not raise.
        unsafe { ffi::lua_getstack(self.state(), MOST_LEVELS, &mut std::mem::zeroed()) != 0 }
    }

    /// Whether the stack is too deep for Lua's own traceback, which walks all of it some sixty times.
    pub(super) fn is_very_deep(self) -> bool {
        const DEEP: c_int = 2000;
        // SAFETY: a zeroed record is valid, and the call does not raise.
        unsafe { ffi::lua_getstack(self.state(), DEEP, &mut std::mem::zeroed()) != 0 }
    }

    /// The file and line of the calling script function.
    pub(crate) fn calling_place(self) -> Option<String> {
        self.find_frame(|frame| Some(frame.place()))
    }
}
