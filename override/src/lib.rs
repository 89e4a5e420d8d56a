//! Layers, their order, the pointer swap and restore.
//!
//! This crate knows no Lua. Programs use it through the `overlua` crate, whose exports are the
//! stable API.

mod layers;
mod ledger;
mod rust_layer;
mod source;
mod stack;

pub use layers::{Layer, Override, WorldOverrides};
pub use rust_layer::{Next, RustLayer};
pub use stack::LayerKind;

/// What the `overlua` crate needs. Not part of the stable API.
#[doc(hidden)]
pub mod __private {
    pub use crate::layers::{Group, Layers, Target, Watcher};
    pub use crate::source::{Args, LayerSource, SourceId, chain};
    pub use crate::stack::{Attachment, Link, Place, Placed, Stack};
}
