//! Values that Lua gets a copy of: as a view that owns it, or as plain tables.
//!
//! The errors here do not name the value, so the caller adds that.

use std::ffi::c_int;

use mlua::ffi;
use overlua_reflect::__private::{
    Data, ErrorExt, List, Parts, Reader, Reflected, Step, Type, Visit, WorldInternals, data_of,
    position,
};
use overlua_reflect::{ClassOf, Error, Reflect, Result, Value, World};

use super::{Node, Place, ValueStack};

/// Whether scripts reach a value through a view.
#[inline]
pub(crate) fn is_viewed(value: &dyn Reflected) -> bool {
    matches!(value.as_parts(), Parts::Record(_) | Parts::List(_) | Parts::Map(_))
}

/// Whether it is a list whose items a table holds just as well, and reads far faster.
fn is_flat_list(value: &dyn Reflected) -> bool {
    let Parts::List(list) = value.as_parts() else { return false };
    list.holds_scalars()
        || matches!(value.reflected_type(), Type::List(_, item) | Type::Array(item, _)
            if matches!(*item, Type::String | Type::Object(_)))
}

/// Pushes a copy of a Rust value that has parts.
pub(super) fn push_copy(stack: ValueStack<'_>, world: &World, value: &dyn Reflected) -> Result<()> {
    if is_flat_list(value) {
        push_plain(stack, Data::Rust(value), &Reader::unmetered(world))?;
        return give_list_methods(stack);
    }
    push_owned_copy(stack, world, value, false)
}

/// Pushes a view that owns a copy of the value, or plain tables if it has no view.
pub(crate) fn push_owned_copy(
    stack: ValueStack<'_>,
    world: &World,
    value: &dyn Reflected,
    readonly: bool,
) -> Result<()> {
    stack.vm().check(world)?;
    let reader = Reader::unmetered(world);
    if !is_viewed(value) {
        return push_plain(stack, Data::Rust(value), &reader);
    }
    reader.admit(Data::Rust(value))?;
    let node = Node::new(world, Place::Owned(value.boxed_copy()), readonly);
    stack.converter().charge_copy(world, &node)?;
    stack.converter().views.push_new(stack, node, false, reader.bytes_seen())
}

/// Pushes a value that Lua may keep as it is.
pub(crate) fn push_boxed(
    stack: ValueStack<'_>,
    world: &World,
    value: Box<dyn Reflected>,
) -> Result<()> {
    if !is_viewed(&*value) {
        return stack.push(world, value.as_data());
    }
    let reader = Reader::unmetered(world);
    reader.admit(value.as_data())?;
    let node = Node::new(world, Place::Owned(value), false);
    stack.converter().charge_copy(world, &node)?;
    stack.converter().views.push_new(stack, node, false, reader.bytes_seen())
}

/// Gives the table on top the methods of a list.
pub(crate) fn give_list_methods(stack: ValueStack<'_>) -> Result<()> {
    // SAFETY: the top index is acceptable.
    assert!(unsafe { crate::vm::raw::table_address(stack.state(), stack.top().max(1)) } != 0);
    stack.push_anchor(stack.converter().views.plain_list_metatable())?;
    // SAFETY: a table and its metatable are on top. That has no finalizer, so nothing allocates.
    unsafe { ffi::lua_setmetatable(stack.state(), -2) };
    Ok(())
}

/// Pushes a value with plain tables for all its parts.
pub(crate) fn push_plain(stack: ValueStack<'_>, data: Data<'_>, reader: &Reader<'_>) -> Result<()> {
    let world = reader.world();
    let data = data.pointee(world).unwrap_or(data);
    let Data::Rust(value) = data else { return stack.push(world, data) };
    match value.as_parts() {
        Parts::None => stack.push(world, data),
        Parts::List(list) if list.holds_scalars() => {
            reader.nested(|| push_scalars(stack, list, reader))
        }
        Parts::List(list) => {
            push_list(stack, list.len(), |index| data_of(list.item(index)), reader)
        }
        parts @ Parts::Record(record) => {
            push_table(stack, record.outline().len, true, &|visit| parts.each(visit), reader)
        }
        parts @ Parts::Map(map) => {
            push_table(stack, map.len(), false, &|visit| parts.each(visit), reader)
        }
        Parts::Plain(plain) => match &*plain.to_value()? {
            Value::List(items) => push_list(stack, items.len(), |at| items[at].data(), reader),
            map @ Value::Map(entries) => {
                push_table(stack, entries.len(), true, &|v| map.each(v).unwrap_or(Ok(())), reader)
            }
            Value::Class(class) => {
                stack.push(world, Data::Class(world.catalog().find_any(ClassOf::name(*class))?))
            }
            scalar => stack.push(world, scalar.data()),
        },
    }
}

/// Pushes a table with room for this many items and entries.
fn push_empty(stack: ValueStack<'_>, items: usize, entries: usize) -> Result<()> {
    let size =
        |count| c_int::try_from(count).map_err(|_| Error::about_value("is too large for a table"));
    let (items, entries) = (size(items)?, size(entries)?);
    stack.reserve(4)?;
    // SAFETY: there is room, and only memory can run out.
    unsafe { stack.protect(0, |state| ffi::lua_createtable(state, items, entries)) }
}

/// Pushes a table of `length` values, which `push` pushes one at a time.
#[inline]
pub(crate) fn push_row(
    stack: ValueStack<'_>,
    length: usize,
    mut push: impl FnMut(usize) -> Result<()>,
) -> Result<()> {
    push_empty(stack, length, 0)?;
    let table = stack.top();
    for index in 0..length {
        push(index)?;
        assert!(stack.top() == table + 1, "one value for each item");
        // SAFETY: the table and the item are on top, and the table has room for the item, so
        // the write neither allocates nor raises.
        unsafe { ffi::lua_rawseti(stack.state(), table, index as ffi::lua_Integer + 1) };
    }
    Ok(())
}

fn push_scalars(stack: ValueStack<'_>, list: &dyn List, reader: &Reader<'_>) -> Result<()> {
    let mut batch = [Data::Nil; 64];
    push_row(stack, list.len(), |index| {
        if index % batch.len() == 0 {
            list.items_from(index, &mut batch);
        }
        let item = &batch[index % batch.len()];
        // SAFETY: `push_empty` leaves room above the table.
        if unsafe { stack.push_scalar(item) } {
            return Ok(());
        }
        let step = Step::Key(position(index));
        stack.push(reader.world(), *item).map_err(|error| reader.within(error, step))
    })
}

#[inline]
fn push_list<'a>(
    stack: ValueStack<'_>,
    length: usize,
    item: impl Fn(usize) -> Data<'a>,
    reader: &Reader<'_>,
) -> Result<()> {
    let push = |index| {
        let pushed = match item(index) {
            data @ Data::Rust(_) => push_plain(stack, data, reader),
            // SAFETY: `push_empty` leaves room above the table.
            data => unsafe { stack.push_reserved(reader.world(), data) },
        };
        pushed.map_err(|error| reader.within(error, Step::Key(position(index))))
    };
    reader.nested(|| push_row(stack, length, push))
}

fn push_table(
    stack: ValueStack<'_>,
    length: usize,
    named: bool,
    each: &dyn Fn(Visit<'_>) -> Result<()>,
    reader: &Reader<'_>,
) -> Result<()> {
    push_empty(stack, 0, length)?;
    let mut set = |key: Data<'_>, value: Data<'_>| {
        let step = if named { Step::member(key) } else { Step::Key(key) };
        push_plain(stack, key, reader).map_err(|error| error.within(" has a key that"))?;
        push_plain(stack, value, reader).map_err(|error| reader.within(error, step))?;
        stack.reserve(2)?;
        // SAFETY: the table, the key and the value are on top, and there is room. Only a key
        // that equals itself and is not nil gets to the write, so only memory can run out.
        unsafe {
            if ffi::lua_isnil(stack.state(), -2) != 0
                || ffi::lua_rawequal(stack.state(), -2, -2) == 0
            {
                return Err(Error::about_value("has a nil or NaN key, which no table can hold"));
            }
            stack.protect(3, |state| ffi::lua_rawset(state, 1))
        }
    };
    reader.nested(|| each(&mut set))
}
