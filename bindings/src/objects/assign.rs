//! Writing the names of an object: `__newindex`.

use std::ffi::c_int;

use mlua::ffi::{self, lua_State};
use mlua::{Function, Value};
use overlua_reflect::__private::{Data, ErrorExt, RESERVED_NAMES, Values, WorldInternals, nearest};
use overlua_reflect::{ClassInfo, Error, ErrorKind, Handle, Result, World};

use super::access::receiver;
use crate::runtime::raw::{self, Found, Peek};
use crate::runtime::{OrError, Runtime, Stack, StackValues};

/// The marker of a name that is fine as a script field.
const FIELD: usize = u32::MAX as usize;

/// The `__newindex` of a class's objects.
pub(super) fn assign_function(runtime: &Runtime, class: &ClassInfo) -> Result<Function> {
    let cached = &runtime.objects.classes[class.index()].assign;
    if let Some(function) = cached.get() {
        return runtime.fetch(function);
    }
    let known = runtime.table()?;
    for (index, property) in class.properties().enumerate() {
        known.raw_set(property.name(), raw::marker(index)).or_error()?;
    }
    // SAFETY: these are the upvalues that `assign` expects.
    let function =
        unsafe { runtime.c_closure(assign, [Value::Table(known.clone()), runtime.as_upvalue()]) }?;
    let function = runtime.objects.compiled.writer(known, raw::marker(FIELD), function)?;
    let anchor = runtime.anchor(&function)?;
    cached.get_or_init(|| anchor);
    Ok(function)
}

/// Its table has a marker for each property, and for each script field that has been checked.
unsafe extern "C-unwind" fn assign(state: *mut lua_State) -> c_int {
    // SAFETY: the upvalues are a table and the runtime, and a C function has room. The indexes of missing
    // arguments are acceptable. Setting a scalar runs no other code, and cannot panic.
    unsafe {
        let property = match raw::look_up(state, 1, 2) {
            Found::Marker(FIELD) => return assign_field(state),
            Found::Marker(property) => property,
            _ => return assign_other(state),
        };
        let runtime = Runtime::from_upvalue(state, 2);
        if let Some(object) = Stack::new(runtime, state).live_handle_at(1)
            && let Some(world) = runtime.glimpse()
            && match raw::peek(state, 3) {
                Peek::Int(value) => world.set_scalar(object, property, Data::Int(value)),
                Peek::Float(value) => world.set_scalar(object, property, Data::Float(value)),
                Peek::Bool(value) => world.set_scalar(object, property, Data::Bool(value)),
                _ => false,
            }
        {
            return 0;
        }
        assign_property(state, property)
    }
}

/// # Safety
/// Only [`assign`] calls this, as its last step. That goes for the next two as well.
#[inline(never)]
unsafe extern "C-unwind" fn assign_property(state: *mut lua_State, property: usize) -> c_int {
    // SAFETY: as in `assign`.
    unsafe {
        Runtime::from_upvalue(state, 2).crossing(state, |stack, world| {
            let object = receiver(stack, world)?;
            stack.runtime.assign(world, object, property, &StackValues::above(stack, 2)).map(|()| 0)
        })
    }
}

#[inline(never)]
unsafe extern "C-unwind" fn assign_other(state: *mut lua_State) -> c_int {
    // SAFETY: as in `assign`. The raw writes may raise, but no Rust value is live around them.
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
            let remember = Runtime::from_upvalue(state, 2).crossing(state, |stack, world| {
                let object = receiver(stack, world)?;
                check_field(stack, world, object).map(c_int::from)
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
    // SAFETY: as in `assign_other`.
    unsafe {
        if raw::top(state) != 3 || raw::table_address(state, 1) == 0 {
            ffi::lua_settop(state, 3);
            ffi::luaL_checktype(state, 1, ffi::LUA_TTABLE);
        }
        ffi::lua_rawset(state, 1);
    }
    0
}

impl Runtime {
    /// Sets a property to the first of `values`, for a script.
    #[inline(always)]
    pub(crate) fn assign(
        &self,
        world: &mut World,
        object: Handle,
        property: usize,
        values: &StackValues<'_>,
    ) -> Result<()> {
        match values.is_number(0) {
            true => world.assign(object, property, values),
            false => self.replace_property(world, object, property, values),
        }
    }
}

/// Refuses a new script field that would hide a member, and warns of one that looks misspelt.
/// Returns whether the name should be remembered as checked.
fn check_field(stack: Stack<'_>, world: &World, object: Handle) -> Result<bool> {
    /// Beyond this, an object is being used as a map, and its keys are not names.
    const MOST_CHECKED: usize = 1024;
    let arguments = StackValues::above(stack, 1);
    let Data::Bytes(name) = arguments.get(0, world)? else { return Ok(false) };
    let (name, class) = (String::from_utf8_lossy(name), world.object(object)?.class());
    if class.member_names().chain(RESERVED_NAMES.iter().copied()).any(|member| member == name) {
        let fix = match class.find_function(&name).is_some_and(|f| f.is_overridable()) {
            true => "to override it on one object, use `AddLayer`",
            false => "give the script field another name",
        };
        let message = format!("{}.{name} cannot be assigned; {fix}", class.name());
        return Err(Error::new(ErrorKind::Invalid, message));
    }
    let checked = &stack.runtime.objects.classes[class.index()].checked_fields;
    if checked.get() == MOST_CHECKED {
        return Ok(false);
    }
    checked.set(checked.get() + 1);
    if let Some(near) = nearest(&name, class.member_names()) {
        let (class, place) = (class.name(), stack.calling_place().unwrap_or_default());
        let message =
            format!("{class}.{name} is a new script field; did you mean `{near}`? ({place})");
        stack.runtime.warn(message);
    }
    Ok(true)
}
