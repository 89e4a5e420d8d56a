//! Exports, as the registry describes them.

use std::any::{Any, TypeId};
use std::fmt;
use std::sync::Arc;

use crate::dispatch::Frame;
use crate::error::{Error, ErrorExt, ErrorKind, Result};
use crate::registry::{ConstantInfo, FieldInfo, FunctionInfo};
use crate::types::{Data, Reflected, Type, Upcast, Values};
use crate::world::World;

/// Gets the receiver as the first of its values, if the function has one.
type Call =
    dyn Fn(&mut World, &dyn Values, &FunctionInfo, &mut dyn Frame) -> Result<()> + Send + Sync;
pub(super) type Get = dyn Fn(Data<'_>, &World) -> Result<Box<dyn Reflected>> + Send + Sync;
pub(super) type Set = dyn Fn(Data<'_>, Data<'_>, &World) -> Result<()> + Send + Sync;
pub(super) type Show = dyn Fn(Data<'_>, &World) -> Result<String> + Send + Sync;

/// What runs when an exported function is called.
#[derive(Clone)]
pub enum ExportedBody {
    /// A Rust function of reflected types.
    Native(Arc<Call>),
    /// Glue that only one language's runtime knows how to call.
    Foreign(Arc<dyn Any + Send + Sync>),
}

/// A free function, or a function of an opaque type.
#[derive(Clone)]
pub struct ExportedFunction {
    /// Its name and signature.
    pub info: FunctionInfo,
    /// What runs.
    pub body: ExportedBody,
    /// Whether `require("overlua")` has it too.
    pub in_library: bool,
}

/// A field of an opaque type. Both accessors take the value first.
#[derive(Clone)]
pub struct OpaqueField {
    /// Its name and type.
    pub info: FieldInfo,
    /// Gives a copy.
    pub get: Arc<Get>,
    /// `None` if it is read-only.
    pub set: Option<Arc<Set>>,
}

/// The free exports of a registry, or the members of an opaque type.
#[derive(Clone, Default)]
pub struct Members {
    /// In the order of declaration, as are the others.
    pub functions: Vec<ExportedFunction>,
    /// Its constants.
    pub constants: Vec<ConstantInfo>,
    /// Only a type has fields.
    pub fields: Vec<OpaqueField>,
}

impl Members {
    /// The name of each member.
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        let functions = self.functions.iter().map(|function| function.info.name());
        let constants = self.constants.iter().map(ConstantInfo::name);
        functions.chain(constants).chain(self.fields.iter().map(|field| field.info.name()))
    }

    pub(crate) fn mentioned_types(&self) -> impl Iterator<Item = &Type> {
        let functions = self.functions.iter().flat_map(|function| function.info.mentioned_types());
        let constants = self.constants.iter().map(ConstantInfo::value_type);
        functions.chain(constants).chain(self.fields.iter().map(|field| field.info.value_type()))
    }

    /// Refuses a name that stands twice or is no identifier. `owner` is whose members they are.
    pub(crate) fn check(&self, owner: &str) -> Result<()> {
        let mut seen = rustc_hash::FxHashSet::default();
        for name in self.names() {
            let reason = match name {
                "Super" => "has a name that the binder reserves; rename it",
                _ if !is_identifier(name) => "needs a name of letters, digits and underscores",
                _ if !seen.insert(name) => "is declared twice; rename one",
                _ => continue,
            };
            return Err(Error::new(ErrorKind::Registration, format!("{owner}.{name} {reason}")));
        }
        Ok(())
    }
}

pub(super) fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_alphanumeric() || c == '_')
}

#[derive(Clone)]
pub(crate) struct BaseLink {
    pub(crate) type_id: TypeId,
    pub(crate) rust_name: &'static str,
    /// As it is exported. Empty until the registry has found it.
    pub(crate) name: &'static str,
    pub(crate) upcast: Arc<dyn Upcast>,
}

/// An opaque type in a [`Registry`](crate::Registry). It lists its own members, without those of
/// its `Super`.
pub struct OpaqueInfo {
    pub(super) name: &'static str,
    pub(super) doc: &'static str,
    pub(crate) rust_name: &'static str,
    pub(crate) type_id: TypeId,
    pub(crate) base: Option<BaseLink>,
    pub(crate) members: Members,
    pub(super) show: Option<Arc<Show>>,
}

impl OpaqueInfo {
    /// The name that scripts and tools know it by.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Its documentation, or an empty string.
    pub fn doc(&self) -> &str {
        self.doc
    }

    /// The name of its `Super` type.
    pub fn base(&self) -> Option<&'static str> {
        self.base.as_ref().map(|base| base.name)
    }

    /// Its fields.
    pub fn fields(&self) -> impl ExactSizeIterator<Item = &FieldInfo> {
        self.members.fields.iter().map(|field| &field.info)
    }

    /// Whether it has a field of this name that scripts can assign.
    pub fn is_writable(&self, field: &str) -> bool {
        self.members.fields.iter().any(|other| other.info.name() == field && other.set.is_some())
    }

    /// Its methods, and its functions without a receiver.
    pub fn functions(&self) -> impl ExactSizeIterator<Item = &FunctionInfo> {
        self.members.functions.iter().map(|function| &function.info)
    }

    /// Its constants.
    pub fn constants(&self) -> impl ExactSizeIterator<Item = &ConstantInfo> {
        self.members.constants.iter()
    }
}

/// For Overlua's own crates.
#[doc(hidden)]
impl OpaqueInfo {
    pub fn members(&self) -> &Members {
        &self.members
    }

    /// The value's own text, if the type declares one.
    pub fn show(&self, value: Data<'_>, world: &World) -> Option<Result<String>> {
        Some(self.show.as_ref()?(value, world))
    }
}

impl fmt::Debug for OpaqueInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OpaqueInfo").field("name", &self.name).finish_non_exhaustive()
    }
}
