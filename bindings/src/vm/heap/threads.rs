//! The values on the stack of a coroutine.

use std::ffi::{CStr, c_int};

use mlua::ffi::{self, lua_State};

use super::walk::{CURRENT, Via, Walk};
use super::weights::kind_at;
use super::{Kind, Sight, Visitor};
use crate::vm::Part;

/// How deep a stack may be. Finding a level costs as many steps as its number.
pub(crate) const MOST_LEVELS: c_int = 4096;

fn is_temporary(name: &CStr) -> bool {
    name.to_bytes().ends_with(b"temporary)")
}

impl<P: Part, V: Visitor<P>> Walk<'_, P, V> {
    /// Visits each frame's function, locals, temporaries and extra arguments.
    ///
    /// # Safety
    /// `state` is running a [`step`](Walk::step), and the current value is a thread.
    pub(super) unsafe fn scan_thread(&mut self, state: *mut lua_State) {
        // SAFETY: the thread has room for the one value that each read pushes, and that is moved
        // off it at once. None of these calls raises.
        unsafe {
            let thread = ffi::lua_tothread(state, CURRENT);
            let mut frame: ffi::lua_Debug = std::mem::zeroed();
            if ffi::lua_getstack(thread, MOST_LEVELS, &mut frame) != 0
                || ffi::lua_checkstack(thread, 1) == 0
            {
                self.is_incomplete = true;
                return;
            }
            // A thread that has not started has values but no frame.
            for index in (1..=ffi::lua_gettop(thread)).filter(|_| thread != state) {
                ffi::lua_pushvalue(thread, index);
                ffi::lua_xmove(thread, state, 1);
                self.visit(state, Via::Part(""));
            }
            // The top frame of this very thread is the walk's own.
            let mut level = c_int::from(thread == state);
            while ffi::lua_getstack(thread, level, &mut frame) != 0 {
                ffi::lua_getinfo(thread, c"f".as_ptr(), &mut frame);
                ffi::lua_xmove(thread, state, 1);
                if V::WEIGHS
                    && let Kind::Function(chunk) = kind_at(state, -1)
                {
                    self.tell(Sight::Frame(chunk));
                }
                self.visit(state, Via::Part(" (call)"));
                for direction in [1, -1] {
                    for local in 1.. {
                        let name = ffi::lua_getlocal(thread, &frame, direction * local);
                        if name.is_null() {
                            break;
                        }
                        // Under a hook, the running function's free registers show as temporaries.
                        // They have what earlier calls left there, which is not this frame's.
                        let is_on_top = thread == state && level == 1;
                        if V::WEIGHS && is_on_top && is_temporary(CStr::from_ptr(name)) {
                            ffi::lua_pop(thread, 1);
                            continue;
                        }
                        ffi::lua_xmove(thread, state, 1);
                        self.visit(state, Via::Variable(name));
                    }
                }
                level += 1;
            }
        }
    }
}
