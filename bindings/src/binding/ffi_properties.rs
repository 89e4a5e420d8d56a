//! Scalar properties within LuaJIT's compiled code. `convert/ffi.rs` has the rules.

use mlua::{Function, Table};
use overlua_reflect::__private::{Table as DispatchTable, Type, WorldInternals};
use overlua_reflect::{PropertyInfo, Result};

use super::Binder;
use crate::convert::ffi::{DECLINED, address, decode, encode, redeem};
use crate::vm::{OrError, Part, Vm};

pub(super) fn install(binder: &Binder) -> Result<()> {
    let vm = binder.vm();
    let Some(tools) = binder.converter.ffi().tools(vm)? else { return Ok(()) };
    let callees = (address(read as *const ()), address(write as *const ()));
    vm.run_own(include_str!("ffi_properties.lua"), (tools, address(vm), callees.0, callees.1))
}

/// The `__index` for a table's objects, in front of the C function `index`, if the FFI is on.
pub(super) fn reader(
    binder: &Binder,
    table: &DispatchTable,
    members: &Table,
    index: &Function,
) -> Result<Option<Function>> {
    let (vm, ffi) = (binder.vm(), binder.converter.ffi());
    if !ffi.is_on() {
        return Ok(None);
    }
    let scalars = indexes(vm, table, is_scalar)?;
    let structs = vm.table()?;
    for (index, property) in table.class().properties().enumerate() {
        if property.is_field() && is_struct(property.value_type()) {
            structs.raw_set(property.name(), index).or_error()?;
        }
    }
    ffi.call(vm, "reader", (members, index, scalars, structs))
}

/// The `__newindex` for a table's objects, which is to go into `metatable`.
pub(super) fn writer(
    binder: &Binder,
    table: &DispatchTable,
    metatable: &Table,
    general: Function,
) -> Result<Function> {
    let (vm, ffi) = (binder.vm(), binder.converter.ffi());
    if !ffi.is_on() {
        return Ok(general);
    }
    ffi.note_holder(vm, metatable)?;
    let scalars = indexes(vm, table, |it| is_scalar(it) && it.notifies().is_none())?;
    Ok(ffi.call(vm, "writer", (&general, scalars))?.unwrap_or(general))
}

fn is_scalar(property: &PropertyInfo) -> bool {
    matches!(property.value_type(), Type::Bool | Type::Int(_) | Type::Float(_))
        && !property.is_computed()
}

fn is_struct(of: &Type) -> bool {
    if let Type::Option(inner) = of { is_struct(inner) } else { matches!(of, Type::Named(_)) }
}

/// The index of each property that is worth a try, by name. The callee decides.
fn indexes(vm: &Vm, table: &DispatchTable, wanted: fn(&PropertyInfo) -> bool) -> Result<Table> {
    let indexes = vm.table()?;
    for (property, _) in table.declarations().iter().flat_map(|all| &all.properties) {
        if matches!(&*property.type_name, "integer" | "number" | "boolean") {
            indexes.raw_set(&*property.name, *property.index).or_error()?;
        }
    }
    for (index, property) in table.class().properties().enumerate() {
        indexes.raw_set(property.name(), wanted(property).then_some(index)).or_error()?;
    }
    Ok(indexes)
}

extern "C" fn read(vm: &Vm, ticket: f64, property: i32) -> f64 {
    // SAFETY: reading a scalar runs no other code, and cannot panic.
    let Some(world) = (unsafe { vm.world_unchecked() }) else { return DECLINED };
    world.scalar(redeem(world, ticket), property as usize).map_or(DECLINED, encode)
}

/// Returns zero if it declines.
extern "C" fn write(vm: &Vm, ticket: f64, property: i32, value: f64) -> i32 {
    // SAFETY: setting a scalar runs no other code, and cannot panic.
    let Some(world) = (unsafe { vm.world_unchecked() }) else { return 0 };
    let object = redeem(world, ticket);
    decode(value).is_some_and(|value| world.set_scalar(object, property as usize, value)).into()
}
