//! Writing through a view. Each write converts first, so that a bad value changes nothing.

use std::rc::Rc;

use overlua_reflect::__private::{
    Convert, Data, ErrorExt, Parts, PartsMut, Reader, Reflected, VARIANT, Values, WorldInternals,
    no_field,
};
use overlua_reflect::{Error, Result, World};

use super::access::{no_parts, normal};
use super::lists;
use crate::convert::{Key, Node, StackValues, moved};

#[cold]
pub(super) fn bad_key(node: &Node, error: Error, world: &World) -> Error {
    error.within(format_args!("a key of {}", node.path(world)))
}

/// Converts the value that is to become the part `key` of `node`.
pub(super) fn convert_part(
    node: &Node,
    key: &Key,
    convert: Convert,
    data: Result<Data<'_>>,
    world: &World,
) -> Result<Box<dyn Reflected>> {
    let reader = Reader::at_depth(world, node.depth(world)? + 1);
    let converted = data.and_then(|data| convert(data, &reader));
    converted.map_err(|error| error.within(node.path_to(key, world)))
}

/// `view[key] = value`, where `entry` is the key and the value.
#[inline(always)]
pub(super) fn write(node: &Rc<Node>, entry: StackValues<'_>, world: &mut World) -> Result<()> {
    if write_hosted_scalar(node, entry, world) || write_scalar_field(node, entry, world) {
        return Ok(());
    }
    let key = match (node.writable(world)?, normal(entry.get(0, world)?)) {
        (Parts::Record(record), key) => match record.outline().find(key) {
            Some(index) => Key::Field(index, record.outline()),
            None if matches!(key, Data::Bytes(name) if name == VARIANT.as_bytes()) => {
                return Err(
                    node.refuse(world, "cannot change its variant in place; assign it whole")
                );
            }
            None => {
                let error = no_field(record.outline(), key, [], &Reader::new(world));
                return Err(error.within(node.path(world)));
            }
        },
        (Parts::List(list), Data::Int(place @ 1..)) if (place as u64) < list.len() as u64 => {
            Key::Item(place as usize - 1)
        }
        (Parts::List(_), _) => return lists::write_at_end(node, entry, world),
        (Parts::Map(_), _) => return write_entry(node, entry, world),
        (Parts::None | Parts::Plain(_), _) => return Err(no_parts(node, world)),
    };
    replace(node, &key, entry.skip(1), world)
}

/// Sets a named field to a number or a boolean in one step, if that is what `entry` asks for
/// and it fits. A part of another value takes the long way, which checks that it is still there.
#[inline(always)]
fn write_scalar_field(node: &Node, entry: StackValues<'_>, world: &mut World) -> bool {
    if !node.is_readonly()
        && node.is_whole(world)
        && let Some(name @ Data::Bytes(_)) = entry.plain(0)
        && let Some(scalar) = scalar(&entry.skip(1), world)
        && let Ok(value) = node.get_mut(world)
        && let PartsMut::Record(record) = value.as_parts_mut()
        && let Some(index) = record.outline().find(name)
        && let Some(part) = Key::Field(index, record.outline()).find_mut(PartsMut::Record(record))
    {
        return part.store_scalar(scalar);
    }
    false
}

/// Like [`write_scalar_field`] for a hosted property, without making a proxy of its value.
#[inline(always)]
fn write_hosted_scalar(node: &Node, entry: StackValues<'_>, world: &mut World) -> bool {
    if let Some((object, property)) = node.hosted_property(world)
        && !node.is_readonly()
        && let Some(key) = entry.plain(0)
        && let Some(scalar) = scalar(&entry.skip(1), world)
        && let Some(field) = world.hosted_scalar_mut(object, property, key)
    {
        return field.store_scalar(scalar);
    }
    false
}

/// Replaces a field or an item by the first of `values`.
#[inline(always)]
pub(super) fn replace(
    node: &Rc<Node>,
    key: &Key,
    values: StackValues<'_>,
    world: &mut World,
) -> Result<()> {
    if let Some(scalar) = scalar(&values, world)
        && let Some(part) = key.find_mut(node.get_mut(world)?.as_parts_mut())
        && part.store_scalar(scalar)
    {
        return Ok(());
    }
    let convert = key.find(node.parts(world)?).ok_or_else(moved)?.converter();
    if is_own_place(node, key, values) {
        return Ok(());
    }
    let mut value = convert_part(node, key, convert, values.get(0, world), world)?;
    values.converter().charge_edit(
        world,
        node,
        || key.find(node.parts(world).ok()?),
        &[&*value],
    )?;
    key.find_mut(node.get_mut(world)?.as_parts_mut()).ok_or_else(moved)?.exchange(&mut *value);
    if let Some(child) = node.take_child(key) {
        values.converter().detach(world, &child, Some(value));
    }
    Ok(())
}

/// Whether the first of `values` is the view of the very part that it is assigned to.
fn is_own_place(node: &Node, key: &Key, values: StackValues<'_>) -> bool {
    let child = || node.existing_child(key);
    values.view(0).is_some_and(|view| child().is_some_and(|child| Rc::ptr_eq(&child, &view)))
}

/// The first of `values`, if it is a number or a boolean, which borrows nothing.
#[inline(always)]
fn scalar(values: &StackValues<'_>, world: &World) -> Option<Data<'static>> {
    match values.get(0, world) {
        Ok(Data::Int(value)) => Some(Data::Int(value)),
        Ok(Data::Float(value)) => Some(Data::Float(value)),
        Ok(Data::Bool(value)) => Some(Data::Bool(value)),
        _ => None,
    }
}

#[inline(never)]
fn write_entry(node: &Rc<Node>, entry: StackValues<'_>, world: &mut World) -> Result<()> {
    let Parts::Map(map) = node.parts(world)? else { return Err(moved()) };
    let reader = Reader::at_depth(world, node.depth(world)? + 1);
    let key = match entry.get(0, world)? {
        Data::Nil => Err(Error::about_value("must not be nil")),
        key => map.key_converter()(key, &reader),
    };
    let key = key.map_err(|error| bad_key(node, error, world))?;
    let step = Key::Entry(key.boxed_copy().into());
    if is_own_place(node, &step, entry.skip(1)) && step.find(Parts::Map(map)).is_some() {
        return Ok(());
    }
    let value = match entry.get(1, world) {
        Ok(Data::Nil) => None,
        data => Some(convert_part(node, &step, map.value_converter(), data, world)?),
    };
    let value = value.filter(|value| !map.is_set() || value.downcast_ref() == Some(&true));
    let old = || map.get(&*key).into_iter().flat_map(|old| [&*key, old]);
    let new = value.as_deref().map(|value| [&*key, value]);
    entry.converter().charge_edit(world, node, old, new.as_slice().as_flattened())?;
    let PartsMut::Map(map) = node.get_mut(world)?.as_parts_mut() else { return Err(moved()) };
    let old = match value {
        Some(value) => map.insert(key, value),
        None => map.remove(&*key),
    };
    if let Some(child) = node.take_child(&step) {
        entry.converter().detach(world, &child, old);
    }
    Ok(())
}
