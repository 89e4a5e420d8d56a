//! What keeps untrusted scripts within their bounds, and keeps count of what each mod does.

mod budget;
mod environment;
mod hook;
mod meter;
mod options;
mod outcome;
mod pattern;
mod strings;
mod tail_calls;
mod usage;
mod views;

pub(crate) use meter::{Meter, Policy};
pub use options::Sandbox;
pub(crate) use outcome::{name_mod, relocate};
pub(crate) use tail_calls::compile_traceable;
pub(crate) use usage::Usage;
