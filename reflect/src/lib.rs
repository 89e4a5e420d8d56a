//! Types, values, the registry, the world's objects and their dispatch tables.
//!
//! This crate knows no Lua. Programs use it through the `overlua` crate, whose exports are the
//! stable API.

extern crate self as overlua_reflect;

mod dispatch;
mod error;
mod events;
mod exports;
mod latent;
mod registry;
mod types;
mod world;

pub use dispatch::Batch;
pub use error::{Error, ErrorKind, Result};
pub use events::{Delegate, Event, ListenerId};
pub use exports::{Exports, Opaque, OpaqueInfo, OpaqueType};
pub use latent::{AsyncThis, AsyncWorld, Completer, Latent};
pub use overlua_macros::{Class, Reflect, functions, interface, methods};
pub use registry::{
    AnyClass, Class, ClassBuilder, ClassInfo, ConstantInfo, Describe, FieldInfo, FunctionInfo,
    Inherits, Interface, InterfaceInfo, Kind, ParamInfo, Passing, PropertyInfo, Registry, TypeInfo,
    VariantInfo,
};
pub use types::{Arguments, Bytes, ClassOf, IntoValue, Reflect, Serde, Tuple, Value};
pub use world::{Base, Handle, Spawn, This, World};
pub use world::{
    Boxed, Checkpoint, Holder, LeakReport, Lifetime, ObjectCounts, ObserverId, Retention, Root,
    Shared,
};

/// What the macros and the sibling crates need. Not part of the stable API.
#[doc(hidden)]
pub mod __private {
    pub use crate::dispatch::*;
    pub use crate::error::{ErrorExt, did_you_mean, failure, nearest};
    pub use crate::events::internal::*;
    pub use crate::exports::internal::*;
    pub use crate::latent::internal::*;
    pub use crate::registry::internal::*;
    pub use crate::types::internal::*;
    pub use crate::world::internal::*;
}
