//! The few stack operations that the hot crossings are made of. None of them raises an error,
//! allocates Lua memory or runs a finalizer.
//!
//! A call into Lua's C API costs more than most of these operations do, and cannot be inlined. So
//! where the layout of the vendored Lua is known, [`inline`] does them in place. Everywhere else
//! [`portable`] does, and it is the reference that tests hold the other to.
//!
//! # Safety
//! Each function takes a valid thread that is idle or is running a C function. An `index` is an
//! acceptable index from one up. A function that pushes needs room for one value.

#[cfg(all(not(feature = "luajit"), target_pointer_width = "64"))]
mod inline;
#[allow(dead_code, reason = "`inline` takes the place of most of it")]
mod portable;
#[cfg(test)]
mod tests;

use std::ffi::c_int;

cfg_select! {
    all(not(feature = "luajit"), target_pointer_width = "64") => {
        pub(crate) use inline::*;
    }
    _ => {
        pub(crate) use portable::*;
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
    /// A light userdata, with its address.
    Marker(usize),
    Nothing,
    /// Anything at all, even one of the above. The caller must make the read itself.
    Other,
}
