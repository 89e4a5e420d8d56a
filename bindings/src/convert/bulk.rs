//! Reading and building very many plain tables, as a save does, without a handle of `mlua`'s for each.

use std::ffi::c_int;

use mlua::ffi;
use overlua_reflect::__private::{Data, ErrorExt, Object, Values};
use overlua_reflect::{Error, Result, World};

use super::{StackValues, ValueStack};
use crate::vm::raw::{self, Peek};
use crate::vm::{Anchor, out_of_memory};

/// The type of a value that has an address.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reference {
    Table,
    Function,
    Userdata,
    /// A coroutine or a light userdata.
    Other,
}

impl ValueStack<'_> {
    fn is_table(self, index: c_int) -> bool {
        // SAFETY: the index is valid.
        (1..=self.top()).contains(&index)
            && matches!(unsafe { raw::peek(self.state(), index) }, Peek::Table(_))
    }

    /// Shows `read` the value at an index from one up, if it is a number, a boolean, a string or a
    /// live object.
    #[inline(always)]
    pub(crate) fn with_plain<R>(self, index: c_int, read: impl FnOnce(Data<'_>) -> R) -> Option<R> {
        assert!(index >= 1);
        StackValues::above(self, index - 1).plain(0).map(read)
    }

    /// Shows `read` the value at an index from one up.
    pub(crate) fn with_data<R>(
        self,
        world: &World,
        index: c_int,
        read: impl FnOnce(Data<'_>) -> R,
    ) -> Result<R> {
        assert!(index >= 1);
        StackValues::above(self, index - 1).get(0, world).map(read)
    }

    /// The type of the value at an index from one up to the top, unless that is nil or plain.
    #[inline]
    pub(crate) fn reference(self, index: c_int) -> Option<Reference> {
        assert!((1..=self.top()).contains(&index));
        // SAFETY: the index is valid.
        match unsafe { raw::peek(self.state(), index) } {
            Peek::Table(_) => Some(Reference::Table),
            Peek::Other(ffi::LUA_TFUNCTION) => Some(Reference::Function),
            Peek::Other(ffi::LUA_TUSERDATA) => Some(Reference::Userdata),
            Peek::Other(ffi::LUA_TSTRING) | Peek::Nil | Peek::Bool(_) => None,
            Peek::Int(_) | Peek::Float(_) => None,
            Peek::Other(_) => Some(Reference::Other),
        }
    }

    /// Calls `visit` for each entry of the table at `table`, with the index of its key. The value
    /// is at the next index. `visit` must leave both there.
    #[inline]
    pub(crate) fn each_entry(
        self,
        table: c_int,
        mut visit: impl FnMut(c_int) -> Result<()>,
    ) -> Result<()> {
        assert!(self.is_table(table), "only a table has entries");
        self.reserve(4)?;
        let mark = self.mark();
        let key = mark.top() + 1;
        // SAFETY: there is room, and `lua_next` raises only for a key that is not in the table.
        unsafe {
            raw::push_nil(self.state());
            while ffi::lua_next(self.state(), table) != 0 {
                visit(key)?;
                assert!(self.top() > key);
                raw::truncate(self.state(), key);
                ffi::lua_pushvalue(self.state(), key);
                if ffi::lua_rawget(self.state(), table) == ffi::LUA_TNIL {
                    return Err(
                        Error::about_value("has changed while it was being read").within("a table")
                    );
                }
                raw::truncate(self.state(), key);
            }
        }
        Ok(())
    }

    /// Pushes the real metatable of the table at `table`, and returns whether it has one.
    #[inline]
    pub(crate) fn push_metatable(self, table: c_int) -> Result<bool> {
        assert!(self.is_table(table));
        self.reserve(1)?;
        // SAFETY: the index is valid, there is room, and the call does not raise.
        Ok(unsafe { ffi::lua_getmetatable(self.state(), table) != 0 })
    }

    /// Pushes the value of a live object and returns true, if Lua has ever seen it.
    #[inline]
    pub(crate) fn push_if_seen(self, world: &World, object: &Object) -> Result<bool> {
        use overlua_reflect::__private::WorldInternals;
        let is_seen = self.converter().objects().anchor_index(object).is_some();
        if is_seen {
            self.push_handle(world, object.handle(world.id()))?;
        }
        Ok(is_seen)
    }

    /// Pushes an empty table with room for this many items and entries.
    #[inline]
    pub(crate) fn push_sized_table(self, items: usize, entries: usize) -> Result<()> {
        let items = c_int::try_from(items).map_err(|_| out_of_memory())?;
        let entries = c_int::try_from(entries).map_err(|_| out_of_memory())?;
        self.reserve(2)?;
        // SAFETY: there is room, and only memory can run out.
        unsafe { self.protect(0, |state| ffi::lua_createtable(state, items, entries)) }
    }

    /// Moves the keys and values that lie in turn above the table at `table` into it. It leaves out
    /// a key that is nil or NaN. No mark may have been made since the table was pushed.
    #[inline]
    pub(crate) fn set_entries(self, table: c_int) -> Result<()> {
        let count = self.top() - table;
        assert!(self.is_table(table) && count % 2 == 0);
        if count == 0 {
            return Ok(());
        }
        self.reserve(2)?;
        // SAFETY: there is room, and the table and its entries are the arguments. Only a key that
        // equals itself and is not nil gets to the write, so only memory can run out.
        unsafe {
            self.protect(count + 1, |state| {
                for key in (2..count + 2).step_by(2) {
                    let is_key = match raw::peek(state, key) {
                        Peek::Nil => false,
                        Peek::Float(number) => !number.is_nan(),
                        _ => true,
                    };
                    if is_key {
                        ffi::lua_pushvalue(state, key);
                        ffi::lua_pushvalue(state, key + 1);
                        ffi::lua_rawset(state, 1);
                    }
                }
                ffi::lua_settop(state, 1);
            })
        }
    }
}

/// A growing list of Lua values, which it keeps alive.
#[derive(Default)]
pub(crate) struct ValueList {
    /// Invariant: each is a table with an array of [`Self::PAGE`] places, which no script can reach.
    pages: Vec<Anchor>,
    length: usize,
}

impl ValueList {
    const PAGE: usize = 1024;

    /// Adds the value at an index from one up to the top, and gives its position.
    #[inline]
    pub(crate) fn add(&mut self, stack: ValueStack<'_>, index: c_int) -> Result<u32> {
        assert!((1..=stack.top()).contains(&index));
        let _mark = stack.mark();
        let position = self.length;
        if position == self.pages.len() * Self::PAGE {
            stack.push_sized_table(Self::PAGE, 0)?;
            self.pages.push(Anchor::new(*stack, stack.top())?);
        }
        stack.push_anchor(&self.pages[position / Self::PAGE])?;
        stack.reserve(1)?;
        // SAFETY: there is room, and the write is within the page's array, so it does not allocate.
        unsafe {
            ffi::lua_pushvalue(stack.state(), index);
            ffi::lua_rawseti(stack.state(), -2, (position % Self::PAGE + 1) as ffi::lua_Integer);
        }
        self.length += 1;
        u32::try_from(position).map_err(|_| out_of_memory())
    }

    /// Pushes the value at a position that [`add`](Self::add) has given.
    #[inline]
    pub(crate) fn push(&self, stack: ValueStack<'_>, position: u32) -> Result<()> {
        let position = position as usize;
        stack.push_anchor(&self.pages[position / Self::PAGE])?;
        stack.reserve(1)?;
        // SAFETY: there is room, a page is a table, and a raw read does not raise.
        unsafe {
            let page = raw::top(stack.state());
            ffi::lua_rawgeti(stack.state(), page, (position % Self::PAGE + 1) as ffi::lua_Integer);
            ffi::lua_copy(stack.state(), page + 1, page);
            raw::truncate(stack.state(), page);
        }
        Ok(())
    }
}
