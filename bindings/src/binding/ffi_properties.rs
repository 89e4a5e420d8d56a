//! Properties within LuaJIT's compiled code. `convert/ffi.rs` has the rules.

use mlua::{Function, Table, Value};
use overlua_reflect::__private::{Data, Table as DispatchTable, Type, WorldInternals};
use overlua_reflect::{Handle, PropertyInfo, Result, World};

use super::Binder;
use crate::convert::Converter;
use crate::convert::ffi::{DECLINED, address, callees, decode, encode, receiver};
use crate::vm::backend::compiled_getmetatable;
use crate::vm::{OrError, Part};

pub(super) fn install(binder: &Binder) -> Result<()> {
    let vm = binder.vm();
    let Some(tools) = binder.converter.ffi().tools(vm)? else { return Ok(()) };
    let all = [("read", read as *const ()), ("find", find as _), ("write", write as _)];
    let real_metatable = compiled_getmetatable(&vm.lua())?;
    let arguments = (tools, real_metatable, address(binder.converter()), callees(vm, &all)?);
    vm.run_own(include_str!("ffi_properties.lua"), arguments)
}

/// The `__index` that is to go into `metatable` in front of the C function `index`, if the FFI is on.
/// The properties that it serves get numbers in place of their markers in `members`.
pub(super) fn reader(
    binder: &Binder,
    table: &DispatchTable,
    metatable: &Table,
    members: &Table,
    index: &Function,
) -> Result<Option<Function>> {
    let ffi = binder.converter.ffi();
    let Some(tools) = ffi.tools(binder.vm())?.filter(|_| ffi.is_on()) else { return Ok(None) };
    let fields = table.class().properties().enumerate().filter(|(_, it)| it.is_field());
    let userdata = fields.filter(|(_, property)| is_userdata(property.value_type()));
    let userdata = userdata.map(|(index, property)| (property.name().into(), !(index as i64)));
    for (name, number) in scalars(table, is_scalar).into_iter().chain(userdata) {
        if let Value::LightUserData(marker) = members.raw_get(&*name).or_error()?
            && marker.0.addr() == index_of(number)
        {
            members.raw_set(name, number).or_error()?;
        }
    }
    metatable.raw_set("index", index).or_error()?;
    metatable.raw_set("members", members).or_error()?;
    tools.raw_get("index").or_error()
}

/// The index of the property that has this number among the members.
pub(super) fn index_of(number: i64) -> usize {
    number.max(!number) as usize
}

/// Gives a new metatable its `__newindex`, which is `general` unless the FFI is on.
pub(super) fn set_writer(
    binder: &Binder,
    table: &DispatchTable,
    metatable: &Table,
    general: Function,
) -> Result<()> {
    let vm = binder.vm();
    if binder.converter.ffi().tools(vm)?.is_none() {
        return metatable.raw_set("__newindex", general).or_error();
    }
    let scalars = scalars(table, |it| is_scalar(it) && it.notifies().is_none());
    metatable.raw_set("assign", general).or_error()?;
    metatable.raw_set("scalars", vm.lua().create_table_from(scalars).or_error()?).or_error()?;
    switch_writer(binder, metatable)
}

/// Makes the `__newindex` of a metatable the one for the FFI's present state.
pub(super) fn switch_writer(binder: &Binder, metatable: &Table) -> Result<()> {
    let ffi = binder.converter.ffi();
    let writer = match ffi.tools(binder.vm())?.filter(|_| ffi.is_on()) {
        Some(tools) => tools.raw_get::<Function>("newindex"),
        None => metatable.raw_get("assign"),
    };
    writer.and_then(|writer| metatable.raw_set("__newindex", writer)).or_error()
}

fn is_scalar(property: &PropertyInfo) -> bool {
    matches!(property.value_type(), Type::Bool | Type::Int(_) | Type::Float(_))
        && !property.is_computed()
}

/// Whether a value may cross as a struct's view, an event or a delegate.
fn is_userdata(of: &Type) -> bool {
    match of {
        Type::Option(inner) => is_userdata(inner),
        _ => matches!(of, Type::Named(_) | Type::Event(_) | Type::Delegate(..)),
    }
}

/// The name and the index of each property that is worth a try as a scalar. The callee decides.
fn scalars(table: &DispatchTable, wanted: fn(&PropertyInfo) -> bool) -> Vec<(String, i64)> {
    let (class, mut found) = (table.class(), Vec::new());
    for (property, _) in table.declarations().iter().flat_map(|all| &all.properties) {
        // A subclass may have a member of the name that a script has declared on its base.
        let is_hidden = || class.member_names().any(|name| name == &*property.name);
        if matches!(&*property.type_name, "integer" | "number" | "boolean") && !is_hidden() {
            found.push((property.name.to_string(), *property.index as i64));
        }
    }
    let of_rust = class.properties().enumerate().filter(|(_, it)| wanted(it));
    found.extend(of_rust.map(|(index, property)| (property.name().into(), index as i64)));
    found
}

extern "C" fn read(converter: &Converter, property: i32) -> f64 {
    // SAFETY: reading a scalar runs no other code, and cannot panic.
    let Some(world) = (unsafe { converter.vm().world_unchecked() }) else { return DECLINED };
    let value = receiver(converter).and_then(|object| world.scalar(object, property as usize));
    value.map_or(DECLINED, encode)
}

/// Gives the number of the view that a read of a property would give, or the negated number of the
/// event or the delegate.
extern "C" fn find(converter: &Converter, property: i32) -> f64 {
    // SAFETY: looking at a field runs only Overlua's code, and cannot panic.
    let Some(world) = (unsafe { converter.vm().world_unchecked() }) else { return DECLINED };
    let Some(object) = receiver(converter) else { return DECLINED };
    match converter.views().number_of_property(world, object, property as usize) {
        Some(number) => number as f64,
        None => {
            event_in(converter, world, object, property as usize).map_or(DECLINED, |it| -it as f64)
        }
    }
}

/// The number of the event or the delegate that a field holds.
#[inline(never)]
fn event_in(converter: &Converter, world: &World, object: Handle, property: usize) -> Option<i64> {
    let value = world.field(object, property)?.get(world).filter(|value| !value.is_hosted())?;
    let Data::Foreign(remote) = value.as_data() else { return None };
    converter.events().number_of(remote.source.shared(remote.index)?.downcast_ref()?)
}

/// Gives zero if it has stored the value.
extern "C" fn write(converter: &Converter, property: i32, value: f64) -> f64 {
    // SAFETY: setting a scalar runs no other code, and cannot panic.
    let Some(world) = (unsafe { converter.vm().world_unchecked() }) else { return DECLINED };
    let Some(object) = receiver(converter) else { return DECLINED };
    let is_stored = decode(value).is_some_and(|it| world.set_scalar(object, property as usize, it));
    if is_stored { 0.0 } else { DECLINED }
}
