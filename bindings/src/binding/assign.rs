//! Writing the names of an object: `__newindex`.
//!
//! # Safety
//! Each `unsafe` function here is the last step of a C function whose upvalues are a table of known
//! names, the [`Binder`] and a class of the binder's registry. Such a function has room on its stack,
//! and its missing arguments read as nil.

use std::ffi::c_int;

use mlua::ffi::{self, lua_State};
use mlua::{Function, Value};
use overlua_reflect::__private::{
    Data, Declarations, ErrorExt, RESERVED_NAMES, Values, WorldInternals, nearest,
};
use overlua_reflect::{ClassInfo, Error, ErrorKind, Handle, Result, World};

use super::Binder;
use super::access::{receiver, stack_of};
use crate::convert::{StackValues, ValueStack};
use crate::vm::raw::{self, Found, Peek};
use crate::vm::{OrError, Part, from_upvalue};

/// The marker of a name that is fine as a script field.
const FIELD: usize = u32::MAX as usize;

/// Beyond so many script fields, an object is being used as a map, and its keys are not names.
pub(super) const MOST_CHECKED: usize = 1024;

/// Makes the `__newindex` of a class's objects, or of those that also have `declared` properties.
pub(super) fn assign_function(
    binder: &Binder,
    class: &ClassInfo,
    declared: Option<&Declarations>,
) -> Result<Function> {
    let known = binder.vm().table()?;
    for (index, property) in class.properties().enumerate() {
        known.raw_set(property.name(), raw::marker(index)).or_error()?;
    }
    for (property, _) in declared.iter().flat_map(|all| &all.properties) {
        known.raw_set(&*property.name, raw::marker(*property.index)).or_error()?;
    }
    let class: &ClassInfo = binder.registry().class_at(class.index());
    let upvalues = [Value::Table(known.clone()), binder.as_upvalue(), raw::pointer(class)];
    // SAFETY: these are the upvalues that `assign` expects.
    let function = unsafe { binder.vm().c_closure(assign, upvalues) }?;
    binder.compiled.writer(known, raw::marker(FIELD), function)
}

/// Its table has a marker for each property, and for each script field that has been checked.
unsafe extern "C-unwind" fn assign(state: *mut lua_State) -> c_int {
    // SAFETY: the upvalues are a table and the binder, and each call is the last step.
    unsafe {
        match raw::look_up(state, 1, 2) {
            Found::Marker(FIELD) => assign_field(state),
            Found::Marker(property) => assign_scalar(state, property),
            _ => assign_other(state),
        }
    }
}

#[inline(never)]
unsafe extern "C-unwind" fn assign_scalar(state: *mut lua_State, property: usize) -> c_int {
    // SAFETY: the second upvalue is the binder, which keeps the class that is the third. The indexes
    // of missing arguments are acceptable. Setting a scalar runs no other code, and cannot panic.
    unsafe {
        let stack = stack_of(state, 2);
        let class = &*raw::pointer_upvalue(state, 3).cast::<ClassInfo>();
        if let Some(object) = stack.live_receiver()
            && let Some(world) = stack.vm().world_unchecked()
            && match raw::peek(state, 3) {
                Peek::Int(value) => world.set_scalar_as(class, object, property, Data::Int(value)),
                Peek::Float(value) => {
                    world.set_scalar_as(class, object, property, Data::Float(value))
                }
                Peek::Bool(value) => {
                    world.set_scalar_as(class, object, property, Data::Bool(value))
                }
                _ => false,
            }
        {
            return 0;
        }
        assign_property(state, property)
    }
}

#[inline(never)]
unsafe extern "C-unwind" fn assign_property(state: *mut lua_State, property: usize) -> c_int {
    // SAFETY: the second upvalue is the binder, and nothing here needs dropping.
    unsafe {
        stack_of(state, 2).converter().crossing(state, |stack, world| {
            let object = receiver(stack, world)?;
            let value = StackValues::above(stack, 2);
            if value.is_number(0) {
                return world.assign(object, property, &value).map(|()| 0);
            }
            stack.converter().views().replace_property(world, object, property, &value).map(|()| 0)
        })
    }
}

#[inline(never)]
unsafe extern "C-unwind" fn assign_other(state: *mut lua_State) -> c_int {
    // SAFETY: the upvalues are a table and the binder. The raw writes may raise, but no Rust value is live around them.
    unsafe {
        ffi::lua_settop(state, 3);
        ffi::lua_pushvalue(state, 2);
        let found = ffi::lua_rawget(state, ffi::lua_upvalueindex(1));
        if found == ffi::LUA_TLIGHTUSERDATA {
            let marker = ffi::lua_touserdata(state, -1).addr();
            ffi::lua_pop(state, 1);
            return if marker == FIELD {
                assign_field(state)
            } else {
                assign_property(state, marker)
            };
        }
        if found == ffi::LUA_TNIL && ffi::lua_type(state, 2) == ffi::LUA_TSTRING {
            let remember = stack_of(state, 2).converter().crossing(state, |stack, world| {
                let object = receiver(stack, world)?;
                check_field(from_upvalue(state, 2), stack, world, object).map(c_int::from)
            });
            if remember != 0 {
                ffi::lua_pushvalue(state, 2);
                ffi::lua_pushlightuserdata(state, std::ptr::without_provenance_mut(FIELD));
                ffi::lua_rawset(state, ffi::lua_upvalueindex(1));
            }
        }
        assign_field(state)
    }
}

#[inline(never)]
unsafe extern "C-unwind" fn assign_field(state: *mut lua_State) -> c_int {
    // SAFETY: the first argument is checked to be a table. No Rust value is live if a call raises.
    unsafe {
        if raw::top(state) != 3 || raw::table_address(state, 1) == 0 {
            ffi::lua_settop(state, 3);
            ffi::luaL_checktype(state, 1, ffi::LUA_TTABLE);
        }
        ffi::lua_rawset(state, 1);
    }
    0
}

/// Refuses a new script field that would hide a member, and warns of one that looks misspelt.
/// Returns whether the name should be remembered as checked.
fn check_field(
    binder: &Binder,
    stack: ValueStack<'_>,
    world: &World,
    object: Handle,
) -> Result<bool> {
    let arguments = StackValues::above(stack, 1);
    let Data::Bytes(key) = arguments.get(0, world)? else { return Ok(false) };
    let (name, class) = (String::from_utf8_lossy(key), world.object(object)?.class());
    if class.member_names().chain(RESERVED_NAMES.iter().copied()).any(|member| member == name) {
        let fix = if class.find_function(&name).is_some_and(|f| f.is_overridable()) {
            "to override it on one object, use `AddLayer`"
        } else {
            "give the script field another name"
        };
        let message = format!("{}.{name} cannot be assigned; {fix}", class.name());
        return Err(Error::new(ErrorKind::Invalid, message));
    }
    // Objects with declared properties have a table of known names for each shape.
    if binder.classes.field_makers(class.index()).has(key) {
        return Ok(true);
    }
    let checked = binder.classes.checked_fields(class);
    if checked.get() == MOST_CHECKED {
        return Ok(false);
    }
    checked.set(checked.get() + 1);
    let maker = binder.scopes().accounts().calling(stack.of_vm());
    binder.classes.field_makers(class.index()).add(key, maker.as_deref());
    let declared = world.declared_values(object).iter().map(|value| &*value.property().name);
    if let Some(near) =
        nearest(&name, declared.chain(class.member_names().map(|name| -> &str { name })))
    {
        let (class, place) = (
            world.catalog().name(world.catalog().of(object)?),
            stack.calling_place().unwrap_or_default(),
        );
        let message =
            format!("{class}.{name} is a new script field; did you mean `{near}`? ({place})");
        stack.vm().warn(message);
    }
    Ok(true)
}
