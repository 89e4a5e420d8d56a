//! Override Rust functions from Lua.

#[allow(dead_code)]
mod mods;
#[allow(dead_code)]
mod sandbox;
#[allow(dead_code, unused_imports)]
mod source;

pub use mlua;
pub use overlua_reflect::{Error, ErrorKind, Result};
pub use source::{MemorySource, Source};
