//! Override Rust functions from Lua, call the original, and restore it at run time.
//!
//! Register classes in a [`Registry`], put their objects in a [`World`], and attach [`Scripts`].
//! A Lua function with the name of an `#[overridable]` Rust function then takes its place for
//! every caller.

extern crate self as overlua;

#[cfg(feature = "cli")]
pub mod cli;
mod collect;
mod console;
mod events;
mod exports;
mod mods;
mod modules;
mod objects;
mod runtime;
mod sandbox;
mod scripts;
mod source;
mod time;
mod views;
#[cfg(feature = "watch")]
mod watch;

pub use console::{Completions, Console};
pub use exports::{Glue, Userdata};
pub use mlua;
pub use mods::{ModFailure, ModInfo, ModReport};
pub use overlua_override::{Layer, LayerKind, Next, Override, RustLayer, WorldOverrides};
#[doc(inline)]
pub use overlua_reflect::*;
pub use runtime::Printed;
pub use sandbox::Sandbox;
pub use scripts::{Patch, Scripts, ScriptsBuilder};
pub use source::{MemorySource, Source};

/// The names that most programs use.
pub mod prelude {
    pub use crate::{
        Class, Error, ErrorKind, Handle, Reflect, Registry, Result, Spawn, This, World, functions,
        methods,
    };
    pub use crate::{Delegate, Event, Exports, Glue, Opaque, OpaqueType, interface};
    pub use crate::{Layer, Patch, RustLayer, Scripts, WorldOverrides};
    pub use crate::{Lifetime, Root, Shared};
}
