//! Types, values, the registry, the world's objects and their dispatch tables.
//!
//! This crate knows no Lua. Programs use it through the `overlua` crate, whose exports are the
//! stable API.

extern crate self as overlua_reflect;

mod dispatch;
mod error;
mod events;
mod latent;
mod plain;
mod registry;
mod script_types;
mod types;
mod world;

pub use dispatch::Batch;
pub use error::{Error, ErrorKind, Result};
pub use events::{Delegate, Event, ListenerId};
pub use latent::{AsyncThis, AsyncWorld, Completer, Latent};
pub use overlua_macros::{Class, Reflect, functions, interface, methods, overridable};
pub use registry::{
    AnyClass, Class, ClassBuilder, ClassInfo, ConstantInfo, Describe, Exports, FieldInfo,
    FunctionInfo, Inherits, Interface, InterfaceInfo, Kind, OpaqueInfo, OpaqueType, ParamInfo,
    Passing, PropertyInfo, Registry, TypeInfo, VariantInfo,
};
pub use types::hosted;
pub use types::{Arguments, Bytes, ClassOf, IntoValue, Opaque, Reflect, Serde, Tuple, Value};
pub use world::{Base, Handle, Spawn, This, World};
pub use world::{
    Boxed, Checkpoint, Holder, LeakReport, Lifetime, ObjectCounts, ObserverId, Retention, Root,
    Shared,
};

/// What the macros and the sibling crates need. Not part of the stable API.
#[doc(hidden)]
pub mod __private {
    pub use crate::dispatch::{
        Answer, BatchReceiver, Body, Depth, Frame, Give, Handler, Mut, Params, Receiver, Ref,
        Reply, Slice, Slot, StaticSlot, Str, Table, Turns, Val, call_with, dispatch_static,
        read_arguments,
    };
    pub use crate::error::{Cause, ErrorExt, ErrorFault, Fault, did_you_mean, failure, nearest};
    pub use crate::events::{Channel, Listener, ScriptEvent};
    pub use crate::latent::{LatentCall, Pending};
    pub use crate::plain::{
        ErrorProbe, ErrorSupport, FailureHandler, LayerCount, ListedFunction, NoErrorSupport,
        Optional, Outcome, PlainFunction, Process, call_plain, fail_innermost, install_process,
        serve_plain,
    };
    pub use crate::registry::{
        AddForeign, ClassSpec, Declared, Derived, ExportedBody, ExportedFunction, Functions,
        InterfaceRef, Members, NoBase, NoDeref, NoFunctions, OpaqueField, OperatorInfo, Probe,
        RESERVED_NAMES, Subject, TypeProbe, WithDefault, WithoutDefault, call_interface,
        implements, pointer_to,
    };
    pub use crate::script_types::ScriptType;
    pub use crate::types::{
        Convert, ConvertFn, Data, Instance, Keys, List, MAX_NESTING, NoMethods, NoValues, Outline,
        Parts, PartsMut, Plain, Pointee, Reader, Record, Reflected, Remote, RemoteSource, Single,
        Spread, Step, Tracer, Type, TypeRef, Unseen, VARIANT, Values, Visit, data_of, equal,
        no_field, order, position, read_fields, read_variant, required, subject, subject_mut,
    };
    pub use crate::world::{
        Catalog, Change, Declarations, DeclaredProperty, DeclaredValue, ErrorCollector,
        FIRST_DECLARED, FileIds, Header, Hooks, Marks, Object, ObjectField, OwnWorld, Reach,
        SavedId, WorldId, WorldInternals, WorldSaving,
    };
    pub use inventory;
}
