//! The few stack operations that the hot crossings are made of. None of them raises an error,
//! allocates Lua memory or runs a finalizer.
//!
//! A call into Lua's C API costs more than most of these operations do, and cannot be inlined. So
//! where the layout of the vendored Lua is known, `puc` or `jit` does them in place. Everywhere
//! else, and under the feature `portable`, [`portable`] does, and it is the reference that tests hold the others to.
//!
//! # Safety
//! Each function takes a valid thread that is idle or is running a C function or a hook. An `index`
//! is an acceptable index from one up. A function that pushes needs room for one value.

#[allow(dead_code, reason = "`puc` or `jit` takes the place of most of it")]
mod portable;
#[cfg(test)]
mod tests;

use std::ffi::{c_int, c_void};

use mlua::ffi::{self, lua_State};
use mlua::{LightUserData, Lua, Value};
use overlua_reflect::__private::ErrorExt;
use overlua_reflect::{Error, ErrorKind, Result};

use super::stack::with_c_api;

cfg_select! {
    all(not(feature = "portable"), not(feature = "luajit"), target_pointer_width = "64") => {
        mod probe;
        mod puc;
        pub(crate) use portable::{address_of_first, pointer};
        pub(crate) use puc::*;
    }
    all(not(feature = "portable"), feature = "luajit", target_arch = "x86_64") => {
        mod jit;
        mod probe;
        pub(crate) use jit::*;
        #[cfg(any(test, feature = "debug"))]
        pub(crate) use portable::running_lines;
        pub(crate) use portable::{bytes, is_in_c, is_string, replace_with_item, userdata};
    }
    _ => {
        pub(crate) use portable::*;
    }
}

/// Refuses a Lua whose structures are not laid out as these operations expect.
pub(super) fn check_layout(lua: &Lua) -> Result<()> {
    let is_fit = std::cell::Cell::new(false);
    // SAFETY: the call is protected and has room, which is all that `fits` needs.
    unsafe { with_c_api::<(), _>(lua, (), |state| is_fit.set(fits(state))) }?;
    if is_fit.get() {
        return Ok(());
    }
    let message = "the Lua that is linked is not laid out as Overlua expects; enable Overlua's \
                   feature `portable`, which uses only Lua's C API";
    Err(Error::new(ErrorKind::Invalid, message))
}

/// A number below 2^32 as a value that no script can make, for [`look_up`] to find.
pub(crate) fn marker(number: usize) -> Value {
    Value::LightUserData(LightUserData(std::ptr::without_provenance_mut(number)))
}

/// A count or an address as an upvalue that [`number_upvalue`] reads.
pub(crate) fn number(number: usize) -> Value {
    pointer(std::ptr::without_provenance::<()>(number))
}

/// An upvalue of the running C closure, which must be a [`number`].
#[inline(always)]
pub(crate) unsafe fn number_upvalue(state: *mut lua_State, upvalue: c_int) -> usize {
    // SAFETY: the closure has this upvalue.
    unsafe { pointer_upvalue(state, upvalue) }.addr()
}

/// Pushes a userdata whose memory [`userdata`] can find, and gives that memory. Unlike the other
/// operations this allocates, and may raise.
#[inline]
pub(crate) unsafe fn new_userdata(state: *mut lua_State, size: usize) -> *mut c_void {
    // SAFETY: there is room, and the caller is ready for an error.
    unsafe {
        cfg_select! {
            feature = "luajit" => ffi::lua_newuserdata(state, size),
            _ => ffi::lua_newuserdatauv(state, size, 0),
        }
    }
}

/// What a look at a value on the stack shows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Peek {
    Nil,
    Bool(bool),
    Int(i64),
    Float(f64),
    /// A table, with its address.
    Table(usize),
    /// Any other value, with its type.
    Other(c_int),
}

/// What [`look_up`] has found.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Found {
    /// A function, which is pushed.
    Function,
    /// A [`marker`], with its number.
    Marker(usize),
    Nothing,
    /// Anything at all, even one of the above. The caller must make the read itself.
    Other,
}
