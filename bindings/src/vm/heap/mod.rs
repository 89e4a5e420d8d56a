//! A walk over the Lua values that Lua's own collector would keep.
//!
//! Lua does not tell what a value holds, or why the value is alive. A [`Walk`] finds that out from
//! Lua's roots, less the anchors that its caller withholds, and shows each table and userdata to a [`Visitor`]. It
//! runs no Lua code and changes no value.

mod pause;
mod threads;
mod trail;
mod walk;
mod weights;

use std::ffi::c_int;

pub(crate) use pause::CollectorPause;
pub(crate) use threads::MOST_LEVELS;
pub(crate) use walk::{ValueId, Walk};

use super::{AnchorIndex, Stack};

/// An anchor that a walk takes as a root, and how a route that starts there names it.
pub(crate) type Start = (AnchorIndex, &'static str);

/// The type of a value that can hold others.
#[derive(Clone, Copy)]
pub(crate) enum Kind<'a> {
    Table,
    Userdata,
    /// With the name of its chunk.
    Function(&'a [u8]),
    Thread,
}

/// What a visitor that weighs is told while the walk looks into a value.
pub(crate) enum Sight<'a> {
    /// A new value has been found. It has the next [`ValueId::position`].
    Listed,
    /// An entry or a string takes about this much memory.
    Bytes(usize),
    /// The next entry of a table begins, with its key if that is a string.
    Entry(Option<&'a [u8]>),
    /// The next frame of a thread begins, with the name of its chunk.
    Frame(&'a [u8]),
}

/// Is shown each table and each full userdata of a walk once, at `index` of `stack`.
///
/// A visitor must not pop the values that it finds on the stack. What it pushes is dropped. If it
/// runs Lua code or changes a value, the walk may miss values. A panic ends the walk, and resumes
/// in the caller of [`Walk::run`].
pub(crate) trait Visitor<P> {
    /// Whether the walk calls `enters` and `see`, in place of `table` and `userdata`.
    const WEIGHS: bool = false;

    fn table(&mut self, _: Stack<'_, P>, _index: c_int, _: ValueId) {}

    fn userdata(&mut self, _: Stack<'_, P>, _index: c_int, _: ValueId) {}

    /// Whether the walk looks into a value now. If not, it waits for [`Walk::return_to`].
    fn enters(&mut self, _: Stack<'_, P>, _index: c_int, _: ValueId, _: Kind<'_>) -> bool {
        true
    }

    fn see(&mut self, _: Sight<'_>) {}
}
