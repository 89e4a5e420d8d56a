//! The fields of structs within LuaJIT's compiled code. `convert/ffi.rs` has the rules.
//!
//! The callees serve only views that are [at hand](Node::at_hand) or [lie in an object](Node::in_object),
//! so that finding a value runs none of the host's code.
//! Those that return an integer give zero if they decline.
//!
//! # Safety
//! Each name is the bytes of a Lua string with its length, and each slot is that of a view's userdata.

use std::slice::from_raw_parts;

use mlua::Table;
use overlua_reflect::__private::{Data, Parts, Reflected};
use overlua_reflect::{Result, World};

use crate::convert::ffi::{DECLINED, address, callees, decode, encode};
use crate::convert::{Converter, Key, Node, is_viewed};
use crate::vm::Part;

/// Puts functions in front of the `__index` and `__newindex` of views, if the FFI is on.
pub(super) fn install(converter: &Converter, metatable: &Table) -> Result<()> {
    let vm = converter.vm();
    let Some(tools) = converter.ffi().tools(vm)? else { return Ok(()) };
    let all = [("read", read as *const ()), ("find", find as _), ("write", write as _)];
    let views: Table = vm.fetch(converter.views().by_number())?;
    let arguments = (tools, metatable, views, address(converter), callees(vm, &all)?);
    vm.run_own(include_str!("ffi_fields.lua"), arguments)
}

/// The node of a view, and the lent world.
///
/// # Safety
/// Until both references end, nothing panics, and neither Lua nor the host's code runs.
#[inline(always)]
#[allow(clippy::mut_from_ref, reason = "the converter only points at the world")]
unsafe fn node_and_world(converter: &Converter, slot: u32) -> Option<(&Node, &mut World)> {
    // SAFETY: nothing runs that could take the world, or make or sweep a view.
    unsafe { Some((converter.views().node_in(slot)?, converter.vm().world_unchecked()?)) }
}

/// A field of any record that lies in an object.
#[inline(never)]
fn field<'a>(node: &'a Node, name: &[u8], world: &'a World) -> Option<(Key, &'a dyn Reflected)> {
    let Parts::Record(record) = node.parts_of(node.in_object(world)?) else { return None };
    let index = record.outline().find(Data::Bytes(name))?;
    let value = record.field(index).filter(|value| !value.is_hosted())?;
    Some((Key::Field(index, record.outline()), value))
}

/// Sets a scalar field of any record that lies in an object.
#[inline(never)]
fn set_field(node: &Node, name: &[u8], value: Data<'_>, world: &mut World) -> Option<bool> {
    let (key, _) = field(node, name, world).filter(|_| !node.is_readonly() && !node.notifies())?;
    Some(key.find_mut(node.get_mut(world).ok()?.as_parts_mut())?.store_scalar(value))
}

unsafe extern "C" fn read(converter: &Converter, slot: &u32, name: *const u8, length: i32) -> f64 {
    // SAFETY: the string is an argument of the caller. Reading a field runs only Overlua's code.
    let (name, found) =
        unsafe { (from_raw_parts(name, length as usize), node_and_world(converter, *slot)) };
    let Some((node, world)) = found else { return DECLINED };
    match node.at_hand(world).and_then(|value| value.load_scalar_field(name)) {
        Some(value) => encode(value),
        None => field(node, name, world).map_or(DECLINED, |(_, value)| encode(value.as_data())),
    }
}

unsafe extern "C" fn write(
    converter: &Converter,
    slot: &u32,
    name: *const u8,
    length: i32,
    value: f64,
) -> i32 {
    // SAFETY: the string is an argument of the caller. Storing a scalar runs only Overlua's code.
    let (name, found) =
        unsafe { (from_raw_parts(name, length as usize), node_and_world(converter, *slot)) };
    let Some(((node, world), value)) = found.zip(decode(value)) else { return 0 };
    let is_stored = node.at_hand_mut(world).is_some_and(|it| it.store_scalar_field(name, value))
        || set_field(node, name, value, world) == Some(true);
    is_stored.into()
}

/// Gives the number of the view that a read of a field would give.
unsafe extern "C" fn find(converter: &Converter, slot: &u32, name: *const u8, length: i32) -> i32 {
    // SAFETY: the string is an argument of the caller. Reading a field runs only Overlua's code.
    let (name, found) =
        unsafe { (from_raw_parts(name, length as usize), node_and_world(converter, *slot)) };
    let number = found.and_then(|(node, world)| {
        let (key, part) = field(node, name, world)?;
        let is_view = matches!(part.as_data(), Data::Rust(value) if is_viewed(value));
        node.existing_child(&key).filter(|_| is_view)?.number()?.try_into().ok()
    });
    number.unwrap_or(0)
}
