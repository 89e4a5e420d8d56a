//! A walk over the Lua values that Lua's own collector would keep.
//!
//! Lua does not tell what a value holds, or why the value is alive. A [`Walk`] finds that out from
//! the [`Roots`] that its caller chooses, and shows each table and userdata to a [`Visitor`]. It
//! runs no Lua code and changes no value.

mod pause;
mod threads;
mod trail;
mod walk;

use std::ffi::c_int;

pub(crate) use pause::CollectorPause;
pub(crate) use threads::MOST_LEVELS;
pub(crate) use walk::{ValueId, Walk};

use super::{AnchorIndex, Stack};

/// An anchor that a walk takes as a root, and how a route that starts there names it.
pub(crate) type Start = (AnchorIndex, &'static str);

/// Where a walk starts, apart from the anchors that [`Walk::run`] is given.
#[derive(Clone, Copy)]
pub(crate) enum Roots<'a> {
    /// The globals, the running code, the metatables of basic types, and all of the registry but
    /// these anchors.
    LuaExcept(&'a [AnchorIndex]),
    /// None of Lua's own roots.
    #[allow(dead_code, reason = "for adding up the memory that one scope holds")]
    OnlyGiven,
}

/// Is shown each table and each full userdata of a walk once, at `index` of `stack`.
///
/// A visitor must not pop the values that it finds on the stack. What it pushes is dropped. If it
/// runs Lua code or changes a value, the walk may miss values. A panic ends the walk, and resumes
/// in the caller of [`Walk::run`].
pub(crate) trait Visitor<P> {
    fn table(&mut self, stack: Stack<'_, P>, index: c_int, value: ValueId);

    fn userdata(&mut self, stack: Stack<'_, P>, index: c_int, value: ValueId);
}
