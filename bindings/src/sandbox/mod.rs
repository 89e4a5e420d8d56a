//! What keeps untrusted scripts within their bounds: their own globals, and limits.
#![forbid(unsafe_code)]

mod census;
mod determinism;
mod environment;
mod heap_limit;
mod libraries;
mod meter;
mod options;
mod pattern;
mod random;
mod standard;
mod strings;

pub(crate) use determinism::Determinism;
pub(crate) use environment::Environments;
pub use libraries::Printed;
pub(crate) use libraries::{Sink, guard_libraries};
pub(crate) use meter::Meter;
pub use options::Sandbox;
pub(crate) use standard::Standard;
