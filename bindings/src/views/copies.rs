//! Values that Lua gets a copy of: as a view that owns it, or as plain tables.

use std::ffi::c_int;

use mlua::ffi;
use overlua_reflect::__private::{
    Data, ErrorExt, List, Parts, Reader, Reflected, Step, Type, Values, Visit, data_of, position,
};
use overlua_reflect::{ClassOf, Error, Reflect, Result, Value, World};

use super::node::{Node, Place};
use crate::runtime::{Call, Runtime, Stack};

/// Whether scripts reach a value through a view.
#[inline]
pub(super) fn is_viewed(value: &dyn Reflected) -> bool {
    matches!(value.as_parts(), Parts::Record(_) | Parts::List(_) | Parts::Map(_))
}

/// Whether it is a list whose items a table holds just as well, and reads far faster.
fn is_flat_list(value: &dyn Reflected) -> bool {
    let Parts::List(list) = value.as_parts() else { return false };
    list.holds_scalars()
        || matches!(value.reflected_type(), Type::List(_, item) | Type::Array(item, _)
            if matches!(*item, Type::String | Type::Object(_)))
}

impl Stack<'_> {
    /// Pushes a copy of a Rust value that has parts. An error lacks its subject.
    pub(crate) fn push_copy(self, world: &World, value: &dyn Reflected) -> Result<()> {
        if is_flat_list(value) {
            self.push_plain(Data::Rust(value), &Reader::unmetered(world))?;
            return self.give_list_methods();
        }
        self.push_owned_copy(world, value, false)
    }

    fn push_owned_copy(self, world: &World, value: &dyn Reflected, readonly: bool) -> Result<()> {
        self.runtime.check(world)?;
        let reader = Reader::unmetered(world);
        if !is_viewed(value) {
            return self.push_plain(Data::Rust(value), &reader);
        }
        reader.admit(Data::Rust(value))?;
        let node = Node::new(world, Place::Owned(value.boxed_copy()), readonly);
        self.push_new_view(node, false, reader.bytes_seen())
    }

    /// Pushes a value that Lua may keep as it is.
    pub(super) fn push_boxed(self, world: &World, value: Box<dyn Reflected>) -> Result<()> {
        if !is_viewed(&*value) {
            return self.push(world, value.as_data());
        }
        let reader = Reader::unmetered(world);
        reader.admit(value.as_data())?;
        self.push_new_view(Node::new(world, Place::Owned(value), false), false, reader.bytes_seen())
    }

    /// Gives the table on top the methods of a list.
    fn give_list_methods(self) -> Result<()> {
        self.push_anchor(&self.runtime.views.shared().plain_list)?;
        // SAFETY: a table and its metatable are on top. That has no finalizer, so nothing allocates.
        unsafe { ffi::lua_setmetatable(self.state(), -2) };
        Ok(())
    }

    /// Pushes a value with plain tables for all its parts. An error lacks its subject.
    pub(super) fn push_plain(self, data: Data<'_>, reader: &Reader<'_>) -> Result<()> {
        let world = reader.world();
        let Data::Rust(value) = data else { return self.push(world, data) };
        match value.as_parts() {
            Parts::None => self.push(world, data),
            Parts::List(list) if list.holds_scalars() => {
                reader.nested(|| self.push_scalars(list, reader))
            }
            Parts::List(list) => {
                self.push_list(list.len(), |index| data_of(list.item(index)), reader)
            }
            parts @ Parts::Record(record) => {
                self.push_table(record.outline().len, true, &|visit| parts.each(visit), reader)
            }
            parts @ Parts::Map(map) => {
                self.push_table(map.len(), false, &|visit| parts.each(visit), reader)
            }
            Parts::Plain(plain) => match &*plain.to_value()? {
                Value::List(items) => self.push_list(items.len(), |at| items[at].data(), reader),
                map @ Value::Map(entries) => {
                    self.push_table(entries.len(), true, &|v| map.each(v).unwrap_or(Ok(())), reader)
                }
                Value::Class(class) => {
                    let class = world.registry().class(ClassOf::name(*class))?;
                    self.push(world, Data::Class(class.index()))
                }
                scalar => self.push(world, scalar.data()),
            },
        }
    }

    /// Pushes a table with room for this many items and entries.
    pub(super) fn push_empty(self, items: usize, entries: usize) -> Result<()> {
        let size = |count| {
            c_int::try_from(count).map_err(|_| Error::about_value("is too large for a table"))
        };
        let (items, entries) = (size(items)?, size(entries)?);
        self.reserve(4)?;
        // SAFETY: there is room, and only memory can run out.
        unsafe { self.protect(0, |state| ffi::lua_createtable(state, items, entries)) }
    }

    /// Pushes a table of `length` values, which `push` pushes one at a time.
    #[inline]
    pub(super) fn push_row(
        self,
        length: usize,
        mut push: impl FnMut(usize) -> Result<()>,
    ) -> Result<()> {
        self.push_empty(length, 0)?;
        for index in 0..length {
            push(index)?;
            // SAFETY: the table and the item are on top, and the table has room for the item, so
            // the write neither allocates nor raises.
            unsafe { ffi::lua_rawseti(self.state(), -2, index as ffi::lua_Integer + 1) };
        }
        Ok(())
    }

    fn push_scalars(self, list: &dyn List, reader: &Reader<'_>) -> Result<()> {
        let mut batch = [Data::Nil; 64];
        self.push_row(list.len(), |index| {
            if index % batch.len() == 0 {
                list.items_from(index, &mut batch);
            }
            let item = &batch[index % batch.len()];
            // SAFETY: `push_empty` leaves room above the table.
            if unsafe { self.push_scalar(item) } {
                return Ok(());
            }
            let step = Step::Key(position(index));
            self.push(reader.world(), *item).map_err(|error| reader.within(error, step))
        })
    }

    #[inline]
    fn push_list<'a>(
        self,
        length: usize,
        item: impl Fn(usize) -> Data<'a>,
        reader: &Reader<'_>,
    ) -> Result<()> {
        let push = |index| {
            let pushed = match item(index) {
                data @ Data::Rust(_) => self.push_plain(data, reader),
                // SAFETY: `push_empty` leaves room above the table.
                data => unsafe { self.push_reserved(reader.world(), data) },
            };
            pushed.map_err(|error| reader.within(error, Step::Key(position(index))))
        };
        reader.nested(|| self.push_row(length, push))
    }

    fn push_table(
        self,
        length: usize,
        named: bool,
        each: &dyn Fn(Visit<'_>) -> Result<()>,
        reader: &Reader<'_>,
    ) -> Result<()> {
        self.push_empty(0, length)?;
        let mut set = |key: Data<'_>, value: Data<'_>| {
            let step = if named { Step::member(key) } else { Step::Key(key) };
            self.push_plain(key, reader).map_err(|error| error.within(" has a key that"))?;
            self.push_plain(value, reader).map_err(|error| reader.within(error, step))?;
            self.reserve(2)?;
            // SAFETY: the table, the key and the value are on top, and there is room. Only a key
            // that equals itself and is not nil gets to the write, so only memory can run out.
            unsafe {
                if ffi::lua_isnil(self.state(), -2) != 0
                    || ffi::lua_rawequal(self.state(), -2, -2) == 0
                {
                    return Err(Error::about_value(
                        "has a nil or NaN key, which no table can hold",
                    ));
                }
                self.protect(3, |state| ffi::lua_rawset(state, 1))
            }
        };
        reader.nested(|| each(&mut set))
    }
}

impl Runtime {
    /// A value that all scripts share, so that none may change it. An error lacks its subject.
    pub(crate) fn constant(&self, world: &World, data: Data<'_>) -> Result<mlua::Value> {
        let stack = self.stack();
        let _mark = stack.mark();
        match data {
            Data::Rust(value) => stack.push_owned_copy(world, value, true)?,
            other => stack.push(world, other)?,
        }
        stack.value(stack.top())
    }
}

/// `Copy(value)`.
pub(super) fn copy(call: &Call<'_>, world: &mut World) -> Result<()> {
    let copied = match call.get(0, world)? {
        Data::Rust(value) => call.stack.push_owned_copy(world, value, false),
        data @ Data::Table(_) => push_detached(call.stack, data, world).and_then(|()| {
            let had_methods = call.value(0)?.as_table().map(|table| call.runtime.metatable(table));
            let had_methods = had_methods.transpose()?.flatten();
            let methods: mlua::Table =
                call.runtime.fetch(&call.runtime.views.shared().plain_list)?;
            if had_methods == Some(methods) { call.stack.give_list_methods() } else { Ok(()) }
        }),
        other => call.stack.push(world, other),
    };
    copied.map_err(|error| error.within("the value").context("Copy"))
}

/// `ToTable(value)`.
pub(super) fn to_table(call: &Call<'_>, world: &mut World) -> Result<()> {
    let pushed = push_detached(call.stack, call.get(0, world)?, world);
    pushed.map_err(|error| error.within("the value").context("ToTable"))
}

fn push_detached(stack: Stack<'_>, data: Data<'_>, world: &World) -> Result<()> {
    let reader = Reader::unmetered(world);
    match data {
        Data::Table(_) => stack.push_plain(Value::read(data, &Reader::new(world))?.data(), &reader),
        other => stack.push_plain(other, &reader),
    }
}
