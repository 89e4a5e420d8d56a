//! Override Rust functions from Lua, call the original, and restore it at run time.
//!
//! Register classes in a [`Registry`], put their objects in a [`World`], and attach [`Scripts`].
//! A Lua function with the name of an `#[overridable]` Rust function then takes its place for
//! every caller.
//!
//! ```
//! use overlua::prelude::*;
//!
//! #[derive(Class)]
//! struct Actor {
//!     #[property]
//!     health: i32,
//! }
//!
//! #[functions]
//! impl Actor {
//!     #[overridable]
//!     fn take_damage(&mut self, amount: i32) -> i32 {
//!         self.health -= amount;
//!         self.health
//!     }
//! }
//!
//! let mut registry = Registry::new();
//! registry.register::<Actor>()?;
//! let mut world = World::new(registry);
//! let scripts = Scripts::builder().attach(&mut world)?;
//! let hero = world.spawn(Actor { health: 100 })?;
//!
//! let text = "
//!     local M = Class()
//!     function M:take_damage(amount) return M.Super.take_damage(self, math.min(amount, 5)) end
//!     return M
//! ";
//! let fix = scripts.patch_with::<Actor>(&mut world, Patch::source("damage_cap", text))?;
//! assert_eq!(world.get_mut(hero)?.take_damage(10)?, 95); // Lua, then the Rust body
//! fix.restore(&mut world)?;
//! assert_eq!(world.get_mut(hero)?.take_damage(10)?, 85); // the Rust body alone
//! # Ok::<(), overlua::Error>(())
//! ```
//!
//! # Where to look
//!
//! | To | Use |
//! |---|---|
//! | Override a function of existing code | [`overridable`], [`Hotfixes`], [`World::enter`] |
//! | Declare a class | [`Class`](macro@Class), [`functions`], [`interface`]; without macros, [`Describe`] |
//! | Pass your own values | [`Reflect`](macro@Reflect), [`methods`], [`Serde`], [`Bytes`], [`ClassOf`] |
//! | Make and use objects | [`World`], [`Spawn`], [`Handle`], [`This`] |
//! | Override and restore | [`Scripts`], [`Patch`], [`RustLayer`], [`Layer`], [`WorldOverrides`] |
//! | Decide when objects end | [`Lifetime`], [`Shared`], [`Root`] |
//! | Notify, or wait | [`Event`], [`Delegate`], [`Latent`], [`Scripts::tick`] |
//! | Export what is not a class | [`Exports`], [`OpaqueType`], [`Glue`], [`Userdata`] |
//! | Show the values of an ECS | [`hosted`], or the package `overlua-bevy` |
//! | Load mods | [`Scripts::load_mods`], [`ModSet`], [`Sandbox`] |
//! | Use the classes that scripts add | [`Scripts::load_class`], [`Scripts::classes`], [`World::spawn_by_name`] |
//! | Find what is slow | [`Profiler`] |
//! | Build a tool | [`Registry`], [`ClassInfo`], [`Value`], [`World::call`] |
//!
//! The repository's `docs` folder has a tutorial, guides and the reference for the Lua side.
//!
//! # Features
//!
//! | Feature | Gives |
//! |---|---|
//! | `lua54` (default), `lua55`, `luajit` | The Lua to build. Choose exactly one. |
//! | `glam` | `glam`'s vectors and quaternions as reflected types. |
//! | `glam-033` | The same for `glam` 0.33, which Bevy 0.20 has. |
//! | `portable` | Only Lua's C API, for a Lua whose structures Overlua does not know. It is slower. |
//! | `watch` | `Scripts::watch`, which reloads files as they are saved. |
//! | `save` | `Save`: saving and loading a world with its scripts and mods. |
//! | `zip` | Mods in zips. |
//! | `debug` | `Scripts::debugger`, which lets an editor set breakpoints in scripts. |
//! | `cli` | The `cli` module: commands for script authors, in a host's own binary. |
//!
//! # Stability
//!
//! The API is what these pages show. Hidden items serve the macros and Overlua's own crates, and
//! may change in any release. The API includes types or traits of [`mlua`], `serde`, `indexmap`,
//! `smallvec` and `glam`. Use `mlua` through the re-export, so that the versions match. Each `glam`
//! feature stays with its version of `glam`, and several may be on together.

extern crate self as overlua;

mod binding;
mod calls;
#[cfg(feature = "cli")]
pub mod cli;
mod collect;
mod console;
mod convert;
#[cfg(feature = "debug")]
mod debug;
mod events;
mod exports;
mod globals;
mod hotfix;
mod loader;
mod mods;
mod profile;
mod sandbox;
#[cfg(feature = "save")]
mod save;
mod scope;
mod scripts;
mod source;
mod time;
mod views;
mod vm;
#[cfg(feature = "watch")]
mod watch;

pub use console::{Completions, Console};
#[cfg(feature = "debug")]
pub use debug::DebugOptions;
pub use exports::Glue;
pub use hotfix::{Hotfix, Hotfixes, HotfixesBuilder};
pub use mlua;
pub use mods::{ModFailure, ModInfo, ModReport, ModSet, ModSetting};
pub use overlua_override::{Layer, LayerKind, Next, Override, RustLayer, WorldOverrides};
#[doc(hidden)]
pub use overlua_reflect::__private;
pub use overlua_reflect::hosted;
pub use overlua_reflect::{
    AnyClass, Arguments, AsyncThis, AsyncWorld, Base, Batch, Boxed, Bytes, Checkpoint, Class,
    ClassBuilder, ClassInfo, ClassOf, Completer, ConstantInfo, Delegate, Describe, Error,
    ErrorKind, Event, Exports, FieldInfo, FunctionInfo, Handle, Holder, Inherits, Interface,
    InterfaceInfo, IntoValue, Kind, Latent, LeakReport, Lifetime, ListenerId, ObjectCounts,
    ObserverId, Opaque, OpaqueInfo, OpaqueType, ParamInfo, Passing, PropertyInfo, Reflect,
    Registry, Result, Retention, Root, Serde, Shared, Spawn, This, Tuple, TypeInfo, Value,
    VariantInfo, World, functions, interface, methods, overridable,
};
pub use profile::{Profile, ProfileRow, Profiler};
pub use sandbox::{Printed, Sandbox};
#[cfg(feature = "save")]
pub use save::{LoadReport, Loss, Save, SaveError, SavedMod, SavedObject, SavedValue};
pub use scripts::{ClassListing, Patch, Scripts, ScriptsBuilder, Userdata};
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
