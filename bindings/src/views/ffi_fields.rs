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

/// Gives the number of the view that a read of a field would give.
unsafe extern "C" fn find(converter: &Converter, slot: &u32, name: *const u8, length: i32) -> i32 {
    // SAFETY: the string is an argument of the caller. Reading a field runs only Overlua's code.
    unsafe {
        let name = std::slice::from_raw_parts(name, length as usize);
        let number = with_node(converter, *slot, |node, world| {
            let (key, part) = field(node, name, world)?;
            let is_view = matches!(part.as_data(), Data::Rust(value) if is_viewed(value));
            node.existing_child(&key).filter(|_| is_view)?.number()?.try_into().ok()
        });
        number.unwrap_or(0)
    }
}
