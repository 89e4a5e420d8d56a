//! Who is calling: the script frames on a Lua thread.

use std::ffi::{CStr, c_int};
use std::rc::Rc;

use mlua::ffi;

use super::{Stack, backend};
use crate::modules::Module;

/// How the chunks that Overlua itself loads are named. They are nobody's caller.
const OWN_CHUNK: &[u8] = b"=[";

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
    pub(crate) fn has_stray_self(&mut self) -> bool {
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

    /// The module that the function is written in.
    pub(crate) fn module(&self) -> Option<Rc<Module>> {
        self.stack.runtime.modules.by_chunk(self.chunk)
    }
}

impl Stack<'_> {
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
        self.find_any_frame(first, |frame| {
            (!frame.chunk.starts_with(OWN_CHUNK)).then(|| visit(frame))?
        })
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
            if let Some(found) = visit(&mut ScriptFrame { chunk, stack: self, record: &mut record })
            {
                return Some(found);
            }
        }
        None
    }

    /// The module that the calling script function is written in.
    pub(crate) fn calling_module(self) -> Option<Rc<Module>> {
        self.find_frame(|frame| Some(frame.module()))?
    }

    /// The file and line of the calling script function.
    pub(crate) fn calling_place(self) -> Option<String> {
        self.find_frame(|frame| Some(frame.place()))
    }
}
