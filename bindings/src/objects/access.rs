//! Reading and writing the names of an object: `__index` and `__newindex`.
//!
//! `__index` looks a name up in a table of members, whose values say what the name is:
//!
//! | Value | The name is |
//! |---|---|
//! | a function | that function |
//! | a marker | the property with that index, or `Super` or `Overridden` |
//! | a table | a field of that table, such as a module's data |

use std::ffi::c_int;

use mlua::ffi::{self, lua_State};
use mlua::{Function, Table, Value};
use overlua_reflect::__private::{Data, ErrorExt, RESERVED_NAMES, Values, nearest};
use overlua_reflect::{ClassInfo, Error, ErrorKind, Handle, Result, World};

use super::favourite;
use crate::modules::push_callers_link;
use crate::runtime::raw::{self, Found, Peek};
use crate::runtime::{Call, OrError, Runtime, Stack, StackValues, no_receiver};

/// The markers of `Super` and `Overridden`, which no class has so many properties to reach.
pub(super) const SUPER: usize = u32::MAX as usize;
pub(super) const OVERRIDDEN: usize = SUPER - 1;

pub(super) fn index_function(runtime: &Runtime, members: Table) -> Result<Function> {
    // SAFETY: these are the upvalues that `index` expects.
    let function =
        unsafe { runtime.c_closure(index, [Value::Table(members.clone()), runtime.as_upvalue()]) }?;
    runtime.objects.compiled.reader(members, function)
}

unsafe extern "C-unwind" fn index(state: *mut lua_State) -> c_int {
    // SAFETY: the upvalues are a table and the runtime, and a C function has room. The indexes of
    // missing arguments are acceptable, and read as nil.
    unsafe {
        if Runtime::from_upvalue(state, 2).objects.samples.is_due() {
            return read_sample(state);
        }
        read(state, raw::look_up(state, 1, 2), None)
    }
}

#[cold]
#[inline(never)]
unsafe extern "C-unwind" fn read_sample(state: *mut lua_State) -> c_int {
    // SAFETY: as in `index`, whose last step this is.
    unsafe {
        let found = raw::look_up(state, 1, 2);
        favourite::sample(state, Runtime::from_upvalue(state, 2), found == Found::Function);
        read(state, found, None)
    }
}

/// Gives the member that a look-up of the second argument has found. Without an `object`, the first
/// argument is the object.
///
/// # Safety
/// The running C function has the upvalues of [`index`], and this is its last step. That goes for
/// the functions below as well.
#[inline(always)]
pub(super) unsafe fn read(state: *mut lua_State, found: Found, object: Option<&Handle>) -> c_int {
    // SAFETY: as the caller promises.
    unsafe {
        match found {
            Found::Function => 1,
            Found::Marker(marker) => {
                let stack = Stack::new(Runtime::from_upvalue(state, 2), state);
                match read_scalar(
                    stack,
                    marker,
                    object.copied().or_else(|| stack.recent_handle_at(1)),
                ) {
                    true => 1,
                    false => read_marked(state, marker, object),
                }
            }
            Found::Nothing => 0,
            Found::Other => read_other(state, object),
        }
    }
}

#[inline(always)]
unsafe fn read_scalar(stack: Stack<'_>, property: usize, object: Option<Handle>) -> bool {
    // SAFETY: as in `index`. Reading a scalar runs no other code, and cannot panic.
    unsafe {
        let value = object.and_then(|object| stack.runtime.glimpse()?.scalar(object, property));
        value.is_some_and(|value| stack.push_scalar(&value))
    }
}

#[inline(never)]
unsafe extern "C-unwind" fn read_marked(
    state: *mut lua_State,
    marker: usize,
    object: Option<&Handle>,
) -> c_int {
    // SAFETY: as in `index`.
    unsafe {
        let stack = Stack::new(Runtime::from_upvalue(state, 2), state);
        if let SUPER | OVERRIDDEN = marker {
            return push_callers_link(state, stack.runtime, marker == SUPER);
        }
        let is_unknown = object.is_none() && stack.recent_handle_at(1).is_none();
        if is_unknown && read_scalar(stack, marker, stack.live_handle_at(1)) {
            return 1;
        }
        read_property(state, marker, object)
    }
}

#[inline(never)]
unsafe extern "C-unwind" fn read_property(
    state: *mut lua_State,
    property: usize,
    object: Option<&Handle>,
) -> c_int {
    // SAFETY: as in `index`.
    unsafe {
        let object = object.copied();
        Runtime::from_upvalue(state, 2).crossing(state, |stack, world| {
            let object = object.map_or_else(|| receiver(stack, world), Ok)?;
            let pushed = match world.property(object, property)?.as_data() {
                Data::Rust(value) => stack.push_property(world, object, property, value),
                data => stack.push_reserved(world, data),
            };
            pushed.map_err(|error| error.within(world.property_path(object, property)))?;
            Ok(1)
        })
    }
}

#[inline(never)]
unsafe extern "C-unwind" fn read_other(state: *mut lua_State, object: Option<&Handle>) -> c_int {
    // SAFETY: as in `index`, and raw reads do not raise.
    unsafe {
        ffi::lua_pushvalue(state, 2);
        match ffi::lua_rawget(state, ffi::lua_upvalueindex(1)) {
            ffi::LUA_TLIGHTUSERDATA => {
                read_marked(state, ffi::lua_touserdata(state, -1).addr(), object)
            }
            ffi::LUA_TTABLE => {
                ffi::lua_pushvalue(state, 2);
                ffi::lua_rawget(state, -2);
                1
            }
            _ => 1,
        }
    }
}

/// The object that is the first argument of a metamethod.
#[inline(always)]
fn receiver(stack: Stack<'_>, world: &World) -> Result<Handle> {
    // SAFETY: the first index is always acceptable in a C function.
    unsafe { stack.handle_at(1) }.ok_or_else(|| no_receiver("a metamethod", "f", Data::Nil, world))
}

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
    let function = runtime.objects.compiled.writer(known, function)?;
    let anchor = runtime.anchor(&function)?;
    cached.get_or_init(|| anchor);
    Ok(function)
}

/// Its table has a marker for each property, and `true` for names that are fine as script fields.
unsafe extern "C-unwind" fn assign(state: *mut lua_State) -> c_int {
    // SAFETY: as in `index`. Setting a scalar runs no other code, and cannot panic.
    unsafe {
        let property = match raw::look_up(state, 1, 2) {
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
/// Only [`assign`] calls this, as its last step. That goes for the next one as well.
#[inline(never)]
unsafe extern "C-unwind" fn assign_property(state: *mut lua_State, property: usize) -> c_int {
    // SAFETY: as in `index`.
    unsafe {
        Runtime::from_upvalue(state, 2).crossing(state, |stack, world| {
            let object = receiver(stack, world)?;
            stack.runtime.assign(world, object, property, &StackValues::above(stack, 2)).map(|()| 0)
        })
    }
}

#[inline(never)]
unsafe extern "C-unwind" fn assign_other(state: *mut lua_State) -> c_int {
    // SAFETY: as in `index`. The raw writes may raise, but no Rust value is live around them.
    unsafe {
        ffi::lua_settop(state, 3);
        ffi::lua_pushvalue(state, 2);
        let found = ffi::lua_rawget(state, ffi::lua_upvalueindex(1));
        if found == ffi::LUA_TLIGHTUSERDATA {
            let property = ffi::lua_touserdata(state, -1).addr();
            ffi::lua_pop(state, 1);
            return assign_property(state, property);
        }
        if found == ffi::LUA_TNIL && ffi::lua_type(state, 2) == ffi::LUA_TSTRING {
            let remember = Runtime::from_upvalue(state, 2).crossing(state, |stack, world| {
                let object = receiver(stack, world)?;
                check_field(stack, world, object).map(c_int::from)
            });
            if remember != 0 {
                ffi::lua_pushvalue(state, 2);
                ffi::lua_pushboolean(state, 1);
                ffi::lua_rawset(state, ffi::lua_upvalueindex(1));
            }
        }
        ffi::lua_settop(state, 3);
        ffi::luaL_checktype(state, 1, ffi::LUA_TTABLE);
        ffi::lua_rawset(state, 1);
        0
    }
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

/// The metatable that finds an object's own, and then repeats the access.
pub(super) fn stale_metatable(runtime: &Runtime) -> Result<Table> {
    let metatable = runtime.table()?;
    for (name, function) in
        [("__index", stale_index as ffi::lua_CFunction), ("__newindex", stale_assign)]
    {
        // SAFETY: this is the upvalue that both expect.
        let function = unsafe { runtime.c_closure(function, [runtime.as_upvalue()]) }?;
        metatable.raw_set(name, function).or_error()?;
    }
    Ok(metatable)
}

/// # Safety
/// The caller is a C function whose upvalue is the runtime, and holds nothing to drop.
unsafe fn refresh_receiver(state: *mut lua_State, arguments: c_int) {
    // SAFETY: as the caller promises.
    unsafe {
        ffi::lua_settop(state, arguments);
        Runtime::from_upvalue(state, 1).crossing(state, |stack, world| {
            stack.runtime.refresh(world.object(receiver(stack, world)?)?).map(|_| 0)
        });
    }
}

unsafe extern "C-unwind" fn stale_index(state: *mut lua_State) -> c_int {
    // SAFETY: the object and the key are on top, and no Rust value is live if the access raises.
    unsafe {
        refresh_receiver(state, 2);
        ffi::lua_gettable(state, 1);
    }
    1
}

unsafe extern "C-unwind" fn stale_assign(state: *mut lua_State) -> c_int {
    // SAFETY: as in `stale_index`, with the value too.
    unsafe {
        refresh_receiver(state, 3);
        ffi::lua_settable(state, 1);
    }
    0
}

/// The metatable of dead objects, on which only identity still works.
pub(super) fn dead_metatable(runtime: &Runtime) -> Result<Table> {
    fn refuse(call: &Call<'_>, world: &mut World) -> Result<()> {
        world.object(call.receiver("a metamethod", world)?).map(drop)
    }
    let metatable = runtime.table()?;
    runtime.define(&metatable, "__newindex", refuse)?;
    runtime.define(&metatable, "__index", |call, world| match call.get(1, world)? {
        Data::Bytes(b"IsValid" | b"IfAlive" | b"GetId" | b"GetClass" | b"IsA") => {
            let methods = &call.runtime.objects.shared().methods;
            call.give_value(methods.raw_get::<Value>(call.value(1)?).or_error()?)
        }
        _ => refuse(call, world),
    })?;
    Ok(metatable)
}
