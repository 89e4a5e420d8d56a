//! Override Rust functions from Lua.

pub use mlua;
pub use overlua_reflect::{Error, ErrorKind, Result};
