//! Lists that grow and shrink: their methods, and the `table` library on them.

use std::rc::Rc;

use mlua::{Function, Table, Value};
use overlua_reflect::__private::{
    Data, ErrorExt, List, Parts, PartsMut, Reader, Values, data_of, equal, position,
};
use overlua_reflect::{Error, ErrorKind, Result, World};

use super::access::{normal, sought};
use super::edit::{convert_part, replace};
use super::sort;
use crate::calls::{Call, builtin, define};
use crate::convert::{Converter, Key, Node, StackValues, ValueStack, is_viewed, moved};
use crate::vm::{OrError, Part, backend};

type Method = fn(&Rc<Node>, StackValues<'_>, &mut World) -> Result<()>;

pub(super) const METHODS: [(&str, Method); 5] =
    [("Add", add), ("Insert", insert_at), ("Remove", remove_at), ("Find", find), ("Clear", clear)];

pub(super) fn methods(converter: &Converter) -> Result<Table> {
    let table = converter.vm().table()?;
    for (name, method) in METHODS {
        define(converter, &table, name, move |call, world| run(name, method, call, world))?;
    }
    Ok(table)
}

fn run(name: &str, method: Method, call: &Call<'_>, world: &mut World) -> Result<()> {
    match call.view(0) {
        Some(node) if matches!(node.parts(world)?, Parts::List(_)) => {
            let run = |world: &mut World| method(&node, call.skip(1), world);
            if name == "Find" { run(world) } else { node.editing(world, run) }
        }
        _ => {
            let error = call.get(0, world)?.mismatch("a list", world);
            if name.starts_with("table.") {
                return Err(error.within("argument 1").context(name));
            }
            let error = error.within("`self`").context(name);
            Err(error.note(format_args!("; call it with a colon, as in `list:{name}(…)`")))
        }
    }
}

/// The list, if scripts may change its length.
fn resizable<'a>(node: &'a Node, world: &'a World) -> Result<&'a dyn List> {
    match node.writable(world)? {
        Parts::List(list) if list.can_resize() => Ok(list),
        Parts::List(list) => {
            Err(node.refuse(world, format_args!("always has {} items", list.len())))
        }
        _ => Err(moved()),
    }
}

pub(super) fn list_mut<'a>(node: &'a Node, world: &'a mut World) -> Result<&'a mut dyn List> {
    if let PartsMut::List(list) = node.get_mut(world)?.as_parts_mut() {
        Ok(list)
    } else {
        Err(moved())
    }
}

/// The index of a position from one to `last`.
fn index_of(node: &Node, place: Data<'_>, last: usize, world: &World) -> Result<usize> {
    match normal(place) {
        Data::Int(place @ 1..) if place as u64 <= last as u64 => Ok(place as usize - 1),
        _ => {
            let path = node.path(world);
            let place = place.describe(world);
            let message = match last {
                0 => format!("{path} is empty, so it has no position {place}"),
                _ => format!("a position in {path} must be from 1 to {last}, got {place}"),
            };
            Err(Error::new(ErrorKind::Conversion, message))
        }
    }
}

fn insert(node: &Rc<Node>, index: usize, item: StackValues<'_>, world: &mut World) -> Result<()> {
    let convert = resizable(node, world)?.item_converter();
    let converter = item.converter();
    let item = convert_part(node, &Key::Item(index), convert, item.get(0, world), world)?;
    converter.charge_edit(world, node, || None, &[&*item])?;
    let list = list_mut(node, world)?;
    list.insert(index, item);
    let length = list.len();
    node.shift(world, index, 1, length);
    Ok(())
}

/// Takes an item out. A view of it becomes its owner.
fn remove(node: &Rc<Node>, index: usize, converter: &Converter, world: &mut World) -> Result<()> {
    converter.charge_edit(world, node, || Key::Item(index).find(node.parts(world).ok()?), &[])?;
    let list = list_mut(node, world)?;
    let item = list.remove(index).ok_or_else(moved)?;
    let length = list.len();
    let child = node.take_child(&Key::Item(index));
    node.shift(world, index, -1, length);
    if let Some(child) = child {
        converter.detach(world, &child, Some(item));
    }
    Ok(())
}

/// Pushes the item first, so that one that cannot cross stays in its list.
fn give_removed(
    node: &Rc<Node>,
    index: usize,
    stack: ValueStack<'_>,
    world: &mut World,
) -> Result<()> {
    let key = Key::Item(index);
    match data_of(key.find(node.parts(world)?)) {
        Data::Rust(item) if is_viewed(item) => {
            stack.converter().views().push_node(stack, node.child(key, world)?)?;
        }
        item => stack.push(world, item).map_err(|e| e.within(node.path_to(&key, world)))?,
    }
    remove(node, index, stack.converter(), world)
}

/// `list[place] = item` for any place but those before the last: one past the end appends, and
/// nil removes a last item that cannot be nil.
#[inline(never)]
pub(super) fn write_at_end(
    node: &Rc<Node>,
    entry: StackValues<'_>,
    world: &mut World,
) -> Result<()> {
    let Parts::List(list) = node.parts(world)? else { return Err(moved()) };
    let length = list.len();
    let grows = list.can_resize();
    let item = entry.skip(1);
    let index = index_of(node, entry.get(0, world)?, length + usize::from(grows), world)?;
    let removes = grows
        && matches!(item.get(0, world), Ok(Data::Nil))
        && list.item_converter()(Data::Nil, &Reader::new(world)).is_err();
    if removes {
        if index < length { remove(node, index, entry.converter(), world) } else { Ok(()) }
    } else if index < length {
        replace(node, &Key::Item(index), item, world)
    } else {
        insert(node, index, item, world)
    }
}

fn add(node: &Rc<Node>, arguments: StackValues<'_>, world: &mut World) -> Result<()> {
    insert(node, resizable(node, world)?.len(), arguments, world)
}

fn insert_at(node: &Rc<Node>, arguments: StackValues<'_>, world: &mut World) -> Result<()> {
    let last = resizable(node, world)?.len() + 1;
    insert(node, index_of(node, arguments.get(0, world)?, last, world)?, arguments.skip(1), world)
}

fn remove_at(node: &Rc<Node>, arguments: StackValues<'_>, world: &mut World) -> Result<()> {
    let index = index_of(node, arguments.get(0, world)?, resizable(node, world)?.len(), world)?;
    give_removed(node, index, arguments.stack(), world)
}

fn find(node: &Rc<Node>, arguments: StackValues<'_>, world: &mut World) -> Result<()> {
    let Parts::List(list) = node.parts(world)? else { return Err(moved()) };
    let item = sought(list.item_converter(), arguments.get(0, world)?, world);
    if let Some(item) = item.map_err(|error| error.within("the item").context("Find"))? {
        let reader = Reader::unmetered(world);
        for index in 0..list.len() {
            if equal(data_of(list.item(index)), item.as_data(), &reader)? {
                return arguments.stack().push(world, position(index));
            }
        }
    }
    arguments.stack().push(world, Data::Nil)
}

fn clear(node: &Rc<Node>, arguments: StackValues<'_>, world: &mut World) -> Result<()> {
    let converter = arguments.converter();
    let list = resizable(node, world)?;
    converter.charge_edit(world, node, || (0..list.len()).filter_map(|at| list.item(at)), &[])?;
    let mut children: Vec<_> = node.take_children().collect();
    while let Some((Key::Item(index), child)) = children.pop() {
        let list = list_mut(node, world)?;
        list.truncate(index + 1);
        let item = list.remove(index);
        converter.detach(world, &child, item);
    }
    list_mut(node, world)?.truncate(0);
    Ok(())
}

fn table_insert(node: &Rc<Node>, arguments: StackValues<'_>, world: &mut World) -> Result<()> {
    match arguments.count() {
        1 => add(node, arguments, world),
        2 => insert_at(node, arguments, world),
        _ => Err(Error::new(ErrorKind::Conversion, "table.insert: takes 2 or 3 arguments")),
    }
}

fn table_remove(node: &Rc<Node>, arguments: StackValues<'_>, world: &mut World) -> Result<()> {
    let length = resizable(node, world)?.len();
    let place = match normal(arguments.get(0, world)?) {
        Data::Nil => Data::Int(length as i64),
        place => place,
    };
    match place {
        Data::Int(place) if place as u64 == length as u64 + 1 || (place, length) == (0, 0) => {
            arguments.stack().push(world, Data::Nil)
        }
        _ => give_removed(node, index_of(node, place, length, world)?, arguments.stack(), world),
    }
}

/// Lua's own `table.insert` and `table.remove` move one item at a time. On a view that would copy
/// each, and would stop halfway at a bad item. `adapt_move` makes a `table.move` for views.
pub(super) fn adapt_table_library(
    converter: &Converter,
    globals: &Table,
    views: &Table,
    adapt_move: &Function,
) -> Result<()> {
    let function_of = |name: &'static str, method: Method| {
        builtin(converter, move |call, world| run(name, method, call, world))
    };
    let adapt_sort = sort::adapter(converter)?;
    if backend::TABLE_LIBRARY_IS_RAW {
        let insert = function_of("table.insert", table_insert)?;
        let remove = function_of("table.remove", table_remove)?;
        let arguments = (globals, views, insert, remove, adapt_sort);
        return converter.vm().run_own(include_str!("luajit.lua"), arguments);
    }
    let Value::Table(library) = globals.raw_get("table").or_error()? else { return Ok(()) };
    for key in ["insert", "remove", "move", "sort"] {
        let Value::Function(original) = library.raw_get(key).or_error()? else { continue };
        let for_views = match key {
            "insert" => function_of("table.insert", table_insert),
            "remove" => function_of("table.remove", table_remove),
            "sort" => adapt_sort.call((&original, &original)).or_error(),
            _ => adapt_move.call(&original).or_error(),
        }?;
        let chooser = converter.vm().choose_by_metatable(original, for_views, views)?;
        library.raw_set(key, chooser).or_error()?;
    }
    Ok(())
}
