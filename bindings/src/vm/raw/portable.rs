//! The raw operations through Lua's C API. See the parent module for what they require.

use std::ffi::{CStr, c_int, c_void};

use mlua::ffi::{self, lua_State};
use mlua::{LightUserData, Value};

use super::{Found, Peek};
use crate::vm::backend::holds;

/// Whether these operations fit the Lua that is linked. It may raise a memory error.
pub(crate) unsafe fn fits(_: *mut lua_State) -> bool {
    true
}

#[inline(always)]
pub(crate) unsafe fn top(state: *mut lua_State) -> c_int {
    // SAFETY: the state is valid.
    unsafe { ffi::lua_gettop(state) }
}

/// Drops the values above `top`, of which none may be to-be-closed.
#[inline(always)]
pub(crate) unsafe fn truncate(state: *mut lua_State, top: c_int) {
    // SAFETY: the stack has had this many values.
    unsafe { ffi::lua_settop(state, top) }
}

/// Makes room for `count` more values, and tells whether it could. This alone may allocate.
#[inline(always)]
pub(crate) unsafe fn reserve(state: *mut lua_State, count: c_int) -> bool {
    // SAFETY: this call reports failure and never raises.
    unsafe { ffi::lua_checkstack(state, count) != 0 }
}

#[inline(always)]
pub(crate) unsafe fn peek(state: *mut lua_State, index: c_int) -> Peek {
    // SAFETY: the index is acceptable, and each read matches the value's type.
    unsafe {
        match ffi::lua_type(state, index) {
            ffi::LUA_TNUMBER => cfg_select! {
                not(feature = "luajit") => match ffi::lua_isinteger(state, index) {
                    0 => Peek::Float(ffi::lua_tonumber(state, index)),
                    _ => Peek::Int(ffi::lua_tointeger(state, index)),
                },
                _ => whole_or_float(ffi::lua_tonumber(state, index)),
            },
            ffi::LUA_TNIL | ffi::LUA_TNONE => Peek::Nil,
            ffi::LUA_TBOOLEAN => Peek::Bool(ffi::lua_toboolean(state, index) != 0),
            ffi::LUA_TTABLE => Peek::Table(ffi::lua_topointer(state, index).addr()),
            other => Peek::Other(other),
        }
    }
}

/// The value at an index up to the top, if [`peek`] shows an integer there.
#[inline(always)]
pub(crate) unsafe fn integer(state: *mut lua_State, index: c_int) -> Option<i64> {
    // SAFETY: the index is valid.
    if let Peek::Int(value) = unsafe { peek(state, index) } { Some(value) } else { None }
}

/// For a Lua whose numbers are all floats.
#[inline(always)]
pub(super) fn whole_or_float(number: f64) -> Peek {
    let whole = number as i64;
    let is_exact = (whole as f64).to_bits() == number.to_bits() && holds(whole);
    if is_exact { Peek::Int(whole) } else { Peek::Float(number) }
}

/// The address of a table. Any other value gives one that no table has.
#[inline(always)]
pub(crate) unsafe fn table_address(state: *mut lua_State, index: c_int) -> usize {
    // SAFETY: the index is acceptable.
    unsafe {
        match ffi::lua_type(state, index) {
            ffi::LUA_TTABLE => ffi::lua_topointer(state, index).addr(),
            _ => 0,
        }
    }
}

#[inline(always)]
pub(crate) unsafe fn is_string(state: *mut lua_State, index: c_int) -> bool {
    // SAFETY: the index is acceptable.
    unsafe { ffi::lua_type(state, index) == ffi::LUA_TSTRING }
}

/// The bytes of the value at `index`, which must be a string, for as long as it stays there.
#[inline(always)]
pub(crate) unsafe fn bytes<'a>(state: *mut lua_State, index: c_int) -> &'a [u8] {
    let mut length = 0;
    // SAFETY: reading a string converts nothing.
    unsafe {
        let start = ffi::lua_tolstring(state, index, &mut length);
        std::slice::from_raw_parts(start.cast(), length)
    }
}

/// The memory of the value at `index`, which must come from [`new_userdata`](super::new_userdata).
#[inline(always)]
pub(crate) unsafe fn userdata(state: *mut lua_State, index: c_int) -> *mut c_void {
    // SAFETY: the index is valid.
    unsafe { ffi::lua_touserdata(state, index) }
}

/// Replaces the table on top with what it has raw under `key`, or else pops it and returns false.
/// It needs room for one value.
#[inline(always)]
pub(crate) unsafe fn replace_with_item(state: *mut lua_State, key: u32) -> bool {
    // SAFETY: there is room, and a raw read of a table cannot raise.
    unsafe {
        if ffi::lua_rawgeti(state, -1, key.into()) == ffi::LUA_TNIL {
            ffi::lua_pop(state, 2);
            return false;
        }
        ffi::lua_replace(state, -2);
    }
    true
}

/// What `options` tell of the function that a hook has interrupted.
#[inline(always)]
unsafe fn running(state: *mut lua_State, options: &CStr) -> ffi::lua_Debug {
    // SAFETY: a zeroed record is valid, and the options in this file neither raise nor push.
    unsafe {
        let mut record = std::mem::zeroed();
        if ffi::lua_getstack(state, 0, &mut record) != 0 {
            ffi::lua_getinfo(state, options.as_ptr(), &mut record);
        }
        record
    }
}

/// Whether the running function is written in C. Lua without debug information may count as that.
#[inline(always)]
pub(crate) unsafe fn is_in_c(state: *mut lua_State) -> bool {
    // SAFETY: the state is valid.
    unsafe { running(state, c"l") }.currentline < 0
}

/// The `linedefined` and `lastlinedefined` of the running function.
#[inline(always)]
pub(crate) unsafe fn running_lines(state: *mut lua_State) -> (c_int, c_int) {
    // SAFETY: the state is valid.
    let record = unsafe { running(state, c"S") };
    (record.linedefined, record.lastlinedefined)
}

#[inline(always)]
pub(crate) unsafe fn push_nil(state: *mut lua_State) {
    // SAFETY: there is room.
    unsafe { ffi::lua_pushnil(state) }
}

#[inline(always)]
pub(crate) unsafe fn push_bool(state: *mut lua_State, value: bool) {
    // SAFETY: there is room.
    unsafe { ffi::lua_pushboolean(state, value.into()) }
}

#[inline(always)]
pub(crate) unsafe fn push_int(state: *mut lua_State, value: i64) {
    // SAFETY: there is room.
    unsafe { ffi::lua_pushinteger(state, value) }
}

#[inline(always)]
pub(crate) unsafe fn push_float(state: *mut lua_State, value: f64) {
    // SAFETY: there is room.
    unsafe { ffi::lua_pushnumber(state, value) }
}

/// An address as an upvalue that [`pointer_upvalue`] reads.
pub(crate) fn pointer<T>(pointer: *const T) -> Value {
    Value::LightUserData(LightUserData(pointer.cast_mut().cast()))
}

/// An upvalue of the running C closure, which must be a [`pointer`].
#[inline(always)]
pub(crate) unsafe fn pointer_upvalue(state: *mut lua_State, upvalue: c_int) -> *mut c_void {
    // SAFETY: the closure has this upvalue.
    unsafe { ffi::lua_touserdata(state, ffi::lua_upvalueindex(upvalue)) }
}

/// A quick raw read, with the key at `index`, from an upvalue that must be a table.
#[inline(always)]
pub(crate) unsafe fn look_up(state: *mut lua_State, upvalue: c_int, index: c_int) -> Found {
    // SAFETY: there is room, and a raw read of a table cannot raise.
    unsafe {
        ffi::lua_pushvalue(state, index);
        let found = match ffi::lua_rawget(state, ffi::lua_upvalueindex(upvalue)) {
            ffi::LUA_TFUNCTION => return Found::Function,
            ffi::LUA_TLIGHTUSERDATA => Found::Marker(ffi::lua_touserdata(state, -1).addr()),
            ffi::LUA_TNIL => Found::Nothing,
            _ => Found::Other,
        };
        ffi::lua_pop(state, 1);
        found
    }
}

/// Removes every field of the table on top. It needs room for three values.
pub(crate) unsafe fn clear_table(state: *mut lua_State) {
    // SAFETY: clearing fields that exist is allowed during a traversal, and allocates nothing.
    unsafe {
        ffi::lua_pushnil(state);
        while ffi::lua_next(state, -2) != 0 {
            ffi::lua_pop(state, 1);
            ffi::lua_pushvalue(state, -1);
            ffi::lua_pushnil(state);
            ffi::lua_rawset(state, -4);
        }
    }
}

/// The quickest way to push a value that is in Lua's registry.
#[derive(Clone, Copy)]
pub(crate) struct Held(c_int);

impl Held {
    pub(crate) const NIL: Self = Self(ffi::LUA_REFNIL);

    /// For the value at a valid `index`, which the registry has at `reference`.
    pub(crate) unsafe fn new(_: *mut lua_State, _index: c_int, reference: c_int) -> Self {
        Self(reference)
    }

    /// The registry must still have the value.
    #[inline(always)]
    pub(crate) unsafe fn push(self, state: *mut lua_State) {
        // SAFETY: there is room, and a raw read cannot raise.
        unsafe { ffi::lua_rawgeti(state, ffi::LUA_REGISTRYINDEX, self.0.into()) };
    }
}

/// The address of the table that is the first item of the table `list`, or zero for any other item.
/// It needs room for two values, and leaves the stack as it was.
#[inline(always)]
pub(crate) unsafe fn address_of_first(state: *mut lua_State, list: super::Held) -> usize {
    // SAFETY: there is room, `list` is a table, and a raw read cannot raise.
    unsafe {
        list.push(state);
        ffi::lua_rawgeti(state, -1, 1);
        let address = table_address(state, top(state));
        ffi::lua_pop(state, 2);
        address
    }
}

/// The quickest way to read Lua's registry.
#[derive(Clone, Copy)]
pub(crate) struct RegistryTable(());

impl RegistryTable {
    /// `index` is that of the registry. Only the probe gives another table's.
    pub(crate) unsafe fn new(_: *mut lua_State, _index: c_int) -> Self {
        Self(())
    }

    /// Pushes the table that the registry has at `reference`, and gives its address.
    #[inline(always)]
    pub(crate) unsafe fn push_table(self, state: *mut lua_State, reference: c_int) -> usize {
        // SAFETY: there is room, and a raw read cannot raise.
        unsafe {
            ffi::lua_rawgeti(state, ffi::LUA_REGISTRYINDEX, reference.into());
            ffi::lua_topointer(state, -1).addr()
        }
    }
}
