//! Values on their way out of Lua.

use std::any::Any;
use std::ffi::c_int;
use std::rc::Rc;

use mlua::{Value, ffi};
use overlua_reflect::__private::{
    Channel, Data, ErrorExt, Keys, Reader, Remote, RemoteSource, Values, Visit,
};
use overlua_reflect::{Error, Handle, Reflect, Result, World};

use super::{Converter, Node, ValueStack};
use crate::vm::raw::{self, Peek};

impl ValueStack<'_> {
    /// The object, alive or dead, whose value is at `index`.
    ///
    /// # Safety
    /// `index` is an acceptable index from one up.
    #[inline(always)]
    pub(crate) unsafe fn handle_at(self, index: c_int) -> Option<Handle> {
        // SAFETY: the index is acceptable.
        unsafe {
            self.live_handle_at(index).or_else(|| self.converter().objects.dead_at(self, index))
        }
    }

    /// The live object whose value is at `index`. It never panics.
    ///
    /// # Safety
    /// `index` is an acceptable index from one up.
    #[inline(always)]
    pub(crate) unsafe fn live_handle_at(self, index: c_int) -> Option<Handle> {
        // SAFETY: the index is acceptable.
        self.converter().objects.live_at(unsafe { raw::table_address(self.state(), index) })
    }

    /// The live object that is the first argument. Unlike [`live_handle_at`](Self::live_handle_at), this
    /// has the whole search inline, which pays in a function that makes no other call.
    #[inline(always)]
    pub(crate) fn live_receiver(self) -> Option<Handle> {
        // SAFETY: the first index is always acceptable.
        self.converter().objects.live_at_inline(unsafe { raw::table_address(self.state(), 1) })
    }

    /// The object at `index`, if it is the one that has crossed last, which is the quickest to find.
    ///
    /// # Safety
    /// `index` is an acceptable index from one up.
    #[inline(always)]
    pub(crate) unsafe fn recent_handle_at(self, index: c_int) -> Option<Handle> {
        // SAFETY: the index is acceptable.
        self.converter().objects.recent_at(unsafe { raw::table_address(self.state(), index) })
    }

    /// The object, alive or dead, whose value is at an index from one up.
    pub(crate) fn object_at(self, index: c_int) -> Option<Handle> {
        // SAFETY: the index is valid.
        (1..=self.top()).contains(&index).then(|| unsafe { self.handle_at(index) })?
    }

    /// # Safety
    /// `index` is from one up to the top, and its value stays there while the result is in use.
    #[inline(always)]
    pub(crate) unsafe fn data<'a>(&'a self, index: c_int, world: &'a World) -> Result<Data<'a>> {
        // SAFETY: the index is valid, and each read matches the value's type.
        unsafe {
            Ok(match raw::peek(self.state(), index) {
                Peek::Int(value) => Data::Int(value),
                Peek::Float(value) => Data::Float(value),
                Peek::Nil => Data::Nil,
                Peek::Bool(value) => Data::Bool(value),
                Peek::Other(ffi::LUA_TSTRING) => Data::Bytes(self.bytes(index)),
                Peek::Table(_) => match self.handle_at(index) {
                    Some(handle) => Data::Object(handle),
                    None => Data::Table(Remote { source: self, index }),
                },
                Peek::Other(ffi::LUA_TUSERDATA) => return self.userdata(index, world),
                Peek::Other(_) => Data::Foreign(Remote { source: self, index }),
            })
        }
    }

    /// What [`data`](Self::data) gives for a number, a boolean, a string or a live object.
    ///
    /// # Safety
    /// `index` is from one up to the top, and its value stays there while the result is in use.
    #[inline(always)]
    pub(crate) unsafe fn plain<'a>(self, index: c_int) -> Option<Data<'a>> {
        // SAFETY: the index is valid, and each read matches the value's type.
        unsafe {
            match raw::peek(self.state(), index) {
                Peek::Int(value) => Some(Data::Int(value)),
                Peek::Float(value) => Some(Data::Float(value)),
                Peek::Bool(value) => Some(Data::Bool(value)),
                Peek::Other(ffi::LUA_TSTRING) => Some(Data::Bytes(self.bytes(index))),
                Peek::Table(_) => self.live_handle_at(index).map(Data::Object),
                Peek::Nil | Peek::Other(_) => None,
            }
        }
    }

    /// # Safety
    /// The value at `index` is a full userdata, and stays there while the result is in use.
    #[inline(never)]
    unsafe fn userdata<'a>(&'a self, index: c_int, world: &'a World) -> Result<Data<'a>> {
        self.vm().check(world)?;
        if let Some(node) = self.converter().views.node_at(*self, index) {
            // SAFETY: the store keeps the node for as long as the userdata is alive and the world is.
            return unsafe { &*Rc::as_ptr(&node) }.get(world).map(|value| value.as_data());
        }
        Ok(match self.converter().classes.at(self.address(index)) {
            Some(class) => Data::Class(class),
            None => Data::Foreign(Remote { source: self, index }),
        })
    }
}

// Only `ValueStack::data` makes a `Remote` of a stack, so each index is valid and has the right type.
impl RemoteSource for ValueStack<'_> {
    fn type_name(&self, index: c_int) -> &'static str {
        // SAFETY: the index is valid.
        match unsafe { ffi::lua_type(self.state(), index) } {
            ffi::LUA_TTABLE => "table",
            ffi::LUA_TFUNCTION => "function",
            ffi::LUA_TTHREAD => "coroutine",
            _ => "userdata",
        }
    }

    fn extract(&self, index: c_int) -> Result<Box<dyn Any>> {
        Ok(Box::new(self.value(index)?))
    }

    fn shared(&self, index: c_int) -> Option<Rc<dyn Any>> {
        let (converter, address) = (self.converter(), self.address(index));
        match converter.opaque.at(address) {
            Some(instance) => Some(instance),
            None => Some(converter.events.at(address)?.channel()?),
        }
    }

    fn numbers(&self, index: c_int, visit: &mut dyn FnMut(&[Data<'static>]) -> bool) -> bool {
        if self.reserve(2).is_err() || !matches!(self.may_inherit(index), Ok(false)) {
            return false;
        }
        let (state, mark) = (self.state(), self.mark());
        let (mut batch, mut count) = ([Data::Nil; 64], 0);
        // SAFETY: there is room, and converting numbers runs no code that could change the table.
        unsafe {
            raw::push_nil(state);
            while ffi::lua_next(state, index) != 0 {
                let is_next = matches!(raw::peek(state, mark.top() + 1), Peek::Int(key) if key == count as i64 + 1);
                batch[count % batch.len()] = match raw::peek(state, mark.top() + 2) {
                    Peek::Int(value) if is_next => Data::Int(value),
                    Peek::Float(value) if is_next => Data::Float(value),
                    _ => return false,
                };
                raw::truncate(state, mark.top() + 1);
                count += 1;
                if count % batch.len() == 0 && !visit(&batch) {
                    return false;
                }
            }
        }
        count > 0 && visit(&batch[..count % batch.len()])
    }

    fn bind(&self, index: c_int, delegate: Rc<dyn Any>, world: &World) -> Result<bool> {
        let Value::Function(function) = self.value(index)? else { return Ok(false) };
        let Ok(delegate) = delegate.downcast::<Channel>() else { return Ok(false) };
        self.converter().events.bind(self.converter(), world, &delegate, &function).map(|()| true)
    }

    fn each(&self, index: c_int, world: &World, visit: Visit<'_>) -> Result<()> {
        let _outer = self.mark();
        let index = self.converter().scopes.stand_ins().look_behind(self.of_vm(), index)?;
        self.each_raw(index, world, visit)
    }

    fn each_visible(
        &self,
        index: c_int,
        keys: Keys<'_>,
        reader: &Reader<'_>,
        visit: Visit<'_>,
    ) -> Result<()> {
        let _outer = self.mark();
        let mut index = self.converter().scopes.stand_ins().look_behind(self.of_vm(), index)?;
        if self.may_inherit(index)?
            && let Value::Table(table) = self.value(index)?
        {
            self.push_value(self.converter().flatten(table, keys, reader)?)?;
            index = self.top();
        }
        self.each_raw(index, reader.world(), visit)
    }
}

impl ValueStack<'_> {
    /// Whether the value at a valid index has a metatable, other than that of Overlua's own lists.
    #[inline]
    fn may_inherit(self, index: c_int) -> Result<bool> {
        self.reserve(1)?;
        // SAFETY: the index is valid, there is room, and neither call raises.
        unsafe {
            if ffi::lua_getmetatable(self.state(), index) == 0 {
                return Ok(false);
            }
            ffi::lua_pop(self.state(), 1);
        }
        Ok(!self.has_metatable(index, self.converter().views.plain_list_metatable())?)
    }

    /// Visits the table's own entries. `visit` may run a host's `Deserialize`, `Hash` or `Drop`, and
    /// those may change the table.
    fn each_raw(&self, index: c_int, world: &World, visit: Visit<'_>) -> Result<()> {
        // SAFETY: the index is valid.
        let address = unsafe { raw::table_address(self.state(), index) };
        assert!(address != 0, "only a table has entries");
        self.reserve(3)?;
        let mark = self.mark();
        // SAFETY: there is room, and `lua_next` raises only for a key that is not in the table.
        unsafe {
            ffi::lua_pushnil(self.state());
            while ffi::lua_next(self.state(), index) != 0 {
                visit(self.data(mark.top() + 1, world)?, self.data(mark.top() + 2, world)?)?;
                ffi::lua_pushvalue(self.state(), mark.top() + 1);
                if ffi::lua_rawget(self.state(), index) == ffi::LUA_TNIL {
                    return Err(Error::about_value("has changed while it was being read"));
                }
                raw::truncate(self.state(), mark.top() + 1);
            }
        }
        Ok(())
    }
}

/// A run of values on a stack: the arguments or the results of a call.
#[derive(Clone, Copy)]
pub(crate) struct StackValues<'a> {
    stack: ValueStack<'a>,
    /// The index below the first value.
    base: c_int,
    count: usize,
}

impl<'a> StackValues<'a> {
    /// The values above index `base`. They must stay on the stack while this is in use.
    #[inline]
    pub(crate) fn above(stack: ValueStack<'a>, base: c_int) -> Self {
        Self { stack, base, count: usize::try_from(stack.top() - base).unwrap_or(0) }
    }

    #[inline(always)]
    pub(crate) fn stack(&self) -> ValueStack<'a> {
        self.stack
    }

    #[inline(always)]
    pub(crate) fn converter(&self) -> &'a Converter {
        self.stack.converter()
    }

    /// The node of a value that is a view.
    #[inline]
    pub(crate) fn view(&self, position: usize) -> Option<Rc<Node>> {
        self.converter().views.node_at(self.stack, self.index(position)?)
    }

    /// Without the first `count` values.
    #[inline]
    pub(crate) fn skip(self, count: usize) -> Self {
        let count = count.min(self.count);
        Self { stack: self.stack, base: self.base + count as c_int, count: self.count - count }
    }

    /// Without nils at the end, down to `least` values.
    #[inline]
    pub(crate) fn trimmed(mut self, least: usize) -> Self {
        // SAFETY: the index is within the run.
        let is_nil = |index| unsafe { ffi::lua_isnil(self.stack.state(), index) != 0 };
        while self.count > least && is_nil(self.base + self.count as c_int) {
            self.count -= 1;
        }
        self
    }

    /// The stack index of a value, if there are that many.
    #[inline]
    pub(crate) fn index(&self, position: usize) -> Option<c_int> {
        (position < self.count).then(|| self.base + 1 + position as c_int)
    }

    #[inline]
    pub(crate) fn is_number(&self, position: usize) -> bool {
        // SAFETY: the index is within the run.
        let kind = |index| unsafe { ffi::lua_type(self.stack.state(), index) };
        self.index(position).is_some_and(|index| kind(index) == ffi::LUA_TNUMBER)
    }

    /// The value, if there is just one and it is an integer.
    #[inline(always)]
    pub(crate) fn only_integer(&self) -> Option<i64> {
        // SAFETY: the index is within the run.
        match (self.count == 1).then(|| unsafe { raw::peek(self.stack.state(), self.base + 1) })? {
            Peek::Int(value) => Some(value),
            _ => None,
        }
    }

    /// One value, if it can be read without the world.
    #[inline(always)]
    pub(crate) fn plain(&self, position: usize) -> Option<Data<'_>> {
        // SAFETY: the index is within the run, which stays on the stack.
        unsafe { self.stack.plain(self.index(position)?) }
    }

    /// One value as `mlua`'s, or nil past the end.
    pub(crate) fn value(&self, position: usize) -> Result<Value> {
        self.index(position).map_or(Ok(Value::Nil), |index| self.stack.value(index))
    }

    /// Converts one value. The error does not name the value, so the caller adds that.
    #[inline]
    pub(crate) fn read<T: Reflect>(&self, position: usize, world: &World) -> Result<T> {
        T::read(self.get(position, world)?, &Reader::new(world))
    }
}

impl Values for StackValues<'_> {
    #[inline]
    fn count(&self) -> usize {
        self.count
    }

    #[inline]
    fn get<'a>(&'a self, position: usize, world: &'a World) -> Result<Data<'a>> {
        let Some(index) = self.index(position) else { return Ok(Data::Nil) };
        // SAFETY: the index is within the run, which stays on the stack.
        unsafe { self.stack.data(index, world) }
    }
}
