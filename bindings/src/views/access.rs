//! Reading through a view: its length, its keys, and the members that are not parts of its value.

use overlua_reflect::__private::{
    Convert, Data, ErrorExt, Parts, Reader, Record, Reflected, VARIANT, Values, did_you_mean,
    no_field, order,
};
use overlua_reflect::{Error, ErrorKind, Result, World};

use super::{Views, edit, lists};
use crate::calls::Call;
use crate::convert::{Node, StackValues, push_row};
use crate::vm::Anchor;

#[cold]
pub(super) fn no_view() -> Error {
    Error::new(ErrorKind::WrongWorld, "this value's world is gone")
}

/// `#view`.
#[inline(always)]
pub(super) fn length(node: &Node, world: &World) -> Result<usize> {
    match node.parts(world)? {
        Parts::List(list) => Ok(list.len()),
        Parts::Map(map) => Ok(map.len()),
        Parts::Record(record) if record.outline().is_positional() => Ok(record.outline().len),
        Parts::Record(_) => Err(node.refuse(world, "has fields, and no length")),
        Parts::None | Parts::Plain(_) => Err(no_parts(node, world)),
    }
}

/// A key as a table would take it: `2.0` is `2`.
#[inline]
pub(super) fn normal(key: Data<'_>) -> Data<'_> {
    match key {
        Data::Float(value) if value as i64 as f64 == value => Data::Int(value as i64),
        other => other,
    }
}

/// The error for a view whose value Rust has replaced by nil or by a variant without fields.
#[cold]
pub(super) fn no_parts(node: &Node, world: &World) -> Error {
    let now = node.get(world).map(|value| value.as_data().describe(world)).unwrap_or_default();
    node.refuse(world, format_args!("is out of date, as Rust has set it to {now}; read it again"))
}

/// Converts a value that is only looked for. One of another type is just not there, but a table
/// with a wrong field is a mistake.
pub(super) fn sought(
    convert: Convert,
    data: Data<'_>,
    world: &World,
) -> Result<Option<Box<dyn Reflected>>> {
    match convert(data, &Reader::new(world)) {
        Err(error) if matches!(data, Data::Table(_)) => Err(error),
        other => Ok(other.ok()),
    }
}

/// Pushes what `table` has under the first of `values`, and tells whether that is not nil.
fn push_member(table: &Anchor, values: StackValues<'_>) -> Result<bool> {
    values.stack().push_field(table, values.index(0).ok_or_else(no_view)?)
}

/// Reads a key of a list that is not a position.
#[inline(never)]
pub(super) fn read_list_method(
    views: &Views,
    node: &Node,
    values: StackValues<'_>,
    world: &World,
) -> Result<()> {
    if push_member(&views.list_methods, values)? {
        return Ok(());
    }
    let Data::Bytes(name) = values.get(0, world)? else { return Ok(()) };
    let name = String::from_utf8_lossy(name);
    let hint = did_you_mean(&name, lists::METHODS.map(|(name, _)| name));
    let message = format!("{} is a list, and has no `{name}`{hint}", node.path(world));
    Err(Error::new(ErrorKind::NotFound, message))
}

/// Reads what is not one of a record's current fields.
#[inline(never)]
pub(super) fn read_member(
    views: &Views,
    node: &Node,
    record: &dyn Record,
    values: StackValues<'_>,
    world: &World,
) -> Result<()> {
    let stack = values.stack();
    let outline = record.outline();
    let key = normal(values.get(0, world)?);
    let members = views.members_of(values.converter(), record)?;
    let info = members.as_ref().map(|members| &members.info);
    if let Some(members) = &members
        && push_member(&members.methods, values)?
    {
        return Ok(());
    }
    let of_a_variant = |name: &[u8]| {
        let variants = info.into_iter().flat_map(|info| info.variants());
        variants.flat_map(|variant| variant.fields()).any(|field| field.name().as_bytes() == name)
    };
    match (key, outline.variant) {
        (Data::Bytes(name), Some((_, variant))) if name == VARIANT.as_bytes() => {
            stack.push_bytes(variant.as_bytes())
        }
        (Data::Bytes(name), Some(_)) if of_a_variant(name) => stack.push(world, Data::Nil),
        (Data::Int(_), variant) if outline.is_positional() || variant.is_some() => {
            stack.push(world, Data::Nil)
        }
        _ => {
            let methods = info.into_iter().flat_map(|info| info.functions()).map(|f| f.name());
            let others = methods.chain(outline.variant.map(|_| VARIANT));
            Err(no_field(outline, key, others, &Reader::new(world)).within(node.path(world)))
        }
    }
}

/// Gives the keys of a view as a list, or nothing if they are 1, 2 and so on.
pub(super) fn keys(call: &Call<'_>, world: &mut World) -> Result<()> {
    let node = call.view(0).ok_or_else(no_view)?;
    let stack = call.stack();
    let keys: Vec<Data<'_>> = match node.parts(world)? {
        Parts::List(_) => return Ok(()),
        Parts::Record(record) => {
            let outline = record.outline();
            let variant = outline.variant.map(|_| Data::Bytes(VARIANT.as_bytes()));
            variant.into_iter().chain((0..outline.len).map(|index| outline.key(index))).collect()
        }
        Parts::Map(map) => {
            let mut keys: Vec<Data<'_>> = map.entries().map(|(key, _)| key.as_data()).collect();
            if !map.is_ordered() {
                keys.sort_by(|a, b| order(*a, *b));
            }
            keys.retain(|key| !matches!(key, Data::Nil));
            keys
        }
        Parts::None | Parts::Plain(_) => return Err(no_parts(&node, world)),
    };
    let pushed = push_row(stack, keys.len(), |index| stack.push(world, keys[index]));
    pushed.map_err(|error| edit::bad_key(&node, error, world))
}
