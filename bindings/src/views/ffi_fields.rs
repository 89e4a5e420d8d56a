//! The fields of structs within LuaJIT's compiled code. `convert/ffi.rs` has the rules.
//!
//! The callees serve only views that [lie in an object](Node::lies_in_object), so that finding a value
//! runs none of the host's code. Those that return an integer give zero if they decline.
//!
//! # Safety
//! Each name is the bytes of a Lua string with its length, and each slot is that of a view's userdata.

use std::rc::Rc;

use mlua::Table;
use overlua_reflect::__private::{Data, Parts, PartsMut, Reflected};
use overlua_reflect::{Result, World};

use crate::convert::ffi::{DECLINED, address, decode, encode, redeem};
use crate::convert::{Converter, Key, Node, is_viewed};
use crate::vm::backend::compiled_getmetatable;
use crate::vm::{OrError, Part};

/// Puts functions in front of the `__index` and `__newindex` of views, if the FFI is on.
pub(super) fn install(converter: &Converter, metatable: &Table) -> Result<()> {
    let vm = converter.vm();
    let Some(tools) = converter.ffi().tools(vm)? else { return Ok(()) };
    let callees = [
        ("read", address(read as *const ())),
        ("write", address(write as *const ())),
        ("is_property", address(is_property as *const ())),
        ("is_field", address(is_field as *const ())),
    ];
    let callees = vm.lua().create_table_from(callees).or_error()?;
    let real_metatable = compiled_getmetatable(&vm.lua())?;
    let arguments = (tools, metatable, real_metatable, address(converter), callees);
    vm.run_own(include_str!("ffi_fields.lua"), arguments)
}

/// Gives `body` the lent world, and the node of a view that lies in an object.
///
/// # Safety
/// `body` does not panic, and runs neither Lua nor the host's code.
#[inline(always)]
unsafe fn with_node<R>(
    converter: &Converter,
    slot: u32,
    body: impl FnOnce(&Rc<Node>, &mut World) -> Option<R>,
) -> Option<R> {
    // SAFETY: the caller's promise is the one that `world_unchecked` asks for.
    let world = unsafe { converter.vm().world_unchecked() }?;
    // The store keeps the node, so this count is not the last.
    let node = converter.views().node_in(slot).filter(|node| node.lies_in_object(world))?;
    body(&node, world)
}

#[inline(always)]
fn field<'a>(node: &'a Node, name: &[u8], world: &'a World) -> Option<(Key, &'a dyn Reflected)> {
    let Ok(Parts::Record(record)) = node.parts(world) else { return None };
    let index = record.outline().find(Data::Bytes(name))?;
    Some((Key::Field(index, record.outline()), record.field(index)?))
}

unsafe extern "C" fn read(converter: &Converter, slot: &u32, name: *const u8, length: i32) -> f64 {
    // SAFETY: the string is an argument of the caller. Reading a field runs only Overlua's code.
    unsafe {
        let name = std::slice::from_raw_parts(name, length as usize);
        let value = with_node(converter, *slot, |node, world| {
            Some(encode(field(node, name, world)?.1.as_data()))
        });
        value.unwrap_or(DECLINED)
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
    unsafe {
        let name = Data::Bytes(std::slice::from_raw_parts(name, length as usize));
        let stored = with_node(converter, *slot, |node, world| {
            let value = decode(value).filter(|_| !node.is_readonly() && !node.notifies())?;
            if !node.is_whole(world) {
                node.parts(world).ok()?;
            }
            let PartsMut::Record(record) = node.get_mut(world).ok()?.as_parts_mut() else {
                return None;
            };
            Some(record.field_mut(record.outline().find(name)?)?.store_scalar(value))
        });
        (stored == Some(true)).into()
    }
}

/// Whether reading a property would give this very view.
extern "C" fn is_property(converter: &Converter, slot: &u32, ticket: f64, property: i32) -> i32 {
    let is_it = |node: &Rc<Node>, world: &mut World| {
        Some(
            node.is_property(world, redeem(world, ticket), property as usize)
                && node.is_latest(*slot)
                && node.get(world).is_ok_and(is_viewed),
        )
    };
    // SAFETY: reading a field runs only Overlua's code.
    (unsafe { with_node(converter, *slot, is_it) } == Some(true)).into()
}

/// Whether reading a field of `owner` would give this very view.
unsafe extern "C" fn is_field(
    converter: &Converter,
    slot: &u32,
    owner: &u32,
    name: *const u8,
    length: i32,
) -> i32 {
    // SAFETY: the string is an argument of the caller. Reading a field runs only Overlua's code.
    unsafe {
        let name = std::slice::from_raw_parts(name, length as usize);
        let is_it = with_node(converter, *owner, |owner, world| {
            let (key, part) = field(owner, name, world)?;
            let node = converter.views().node_in(*slot)?;
            let is_view = matches!(part.as_data(), Data::Rust(value) if is_viewed(value));
            Some(is_view && node.is_latest(*slot) && owner.has_child(&key, &node))
        });
        (is_it == Some(true)).into()
    }
}
