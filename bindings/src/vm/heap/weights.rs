//! About how much of Lua's heap each value takes, for a [`Visitor`] that weighs.

use std::ffi::{CStr, c_int};

use mlua::ffi::{self, lua_State};

use super::walk::Walk;
use super::{Kind, Sight, Visitor};
use crate::vm::{Part, backend, contain};

const STRING_BYTES: usize = 24;
const ITEM_BYTES: usize = if backend::IS_JIT { 8 } else { 16 };
const ENTRY_BYTES: usize = 32;

impl Kind<'_> {
    /// The size of such a value without its contents.
    pub(crate) fn bytes(self) -> usize {
        match self {
            Self::Table | Self::Userdata => 56,
            Self::Function(_) => 80,
            Self::Thread => 1000,
        }
    }
}

/// The kind of a value that a walk has listed. The chunk's name lasts as long as the function.
///
/// # Safety
/// The index is valid, and there is room for one value.
pub(super) unsafe fn kind_at<'a>(state: *mut lua_State, index: c_int) -> Kind<'a> {
    // SAFETY: a zeroed record is valid. `>` pops the copy of the function, this option cannot
    // raise, and the source is a C string.
    unsafe {
        match ffi::lua_type(state, index) {
            ffi::LUA_TTABLE => Kind::Table,
            ffi::LUA_TTHREAD => Kind::Thread,
            ffi::LUA_TFUNCTION => {
                let mut record: ffi::lua_Debug = std::mem::zeroed();
                ffi::lua_pushvalue(state, index);
                ffi::lua_getinfo(state, c">S".as_ptr(), &mut record);
                Kind::Function(CStr::from_ptr(record.source).to_bytes())
            }
            _ => Kind::Userdata,
        }
    }
}

/// # Safety
/// The index is valid, and its value stays there while the result is in use.
unsafe fn text_at<'a>(state: *mut lua_State, index: c_int) -> Option<&'a [u8]> {
    // SAFETY: only a string is read as one, which converts nothing.
    unsafe {
        (ffi::lua_type(state, index) == ffi::LUA_TSTRING).then(|| {
            let mut length = 0;
            let start = ffi::lua_tolstring(state, index, &mut length);
            std::slice::from_raw_parts(start.cast(), length)
        })
    }
}

impl<P: Part, V: Visitor<P>> Walk<'_, P, V> {
    /// A panic must not pass through Lua, so it only leaves the walk incomplete.
    #[inline]
    pub(super) fn tell(&mut self, sight: Sight<'_>) {
        if V::WEIGHS && contain(|| self.visitor_mut().see(sight)).is_none() {
            self.is_incomplete = true;
        }
    }

    /// Tells the size of the value at `index`, if that is a string that has not been weighed.
    ///
    /// # Safety
    /// The index is valid.
    #[inline]
    pub(super) unsafe fn weigh_text(&mut self, state: *mut lua_State, index: c_int) {
        if V::WEIGHS
            // SAFETY: the index is valid, and the value stays.
            && let Some(text) = unsafe { text_at(state, index) }
            && self.seen.insert(text.as_ptr().addr())
        {
            self.tell(Sight::Bytes(STRING_BYTES + text.len()));
        }
    }

    /// Tells of one entry of the current table. Even a weak table keeps its strings.
    ///
    /// # Safety
    /// A key and its value are on top.
    #[inline]
    pub(super) unsafe fn weigh_entry(&mut self, state: *mut lua_State) {
        if V::WEIGHS {
            // SAFETY: both values are there, and stay.
            unsafe {
                let is_item = ffi::lua_type(state, -2) == ffi::LUA_TNUMBER;
                self.tell(Sight::Entry(text_at(state, -2)));
                self.tell(Sight::Bytes(if is_item { ITEM_BYTES } else { ENTRY_BYTES }));
                self.weigh_text(state, -2);
                self.weigh_text(state, -1);
            }
        }
    }
}
