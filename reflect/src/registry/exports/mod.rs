//! Static exports: free functions, constants, and Rust types whose insides stay hidden.

mod builder;
mod info;
mod opaque_type;

use std::any::TypeId;
use std::sync::Arc;

use indexmap::IndexMap;
use rustc_hash::FxHashMap;

pub use builder::{AddForeign, Exports};
pub use info::{ExportedBody, ExportedFunction, Members, OpaqueField, OpaqueInfo};
pub use opaque_type::OpaqueType;

use super::{ConstantInfo, FunctionInfo, Registry, named};
use crate::error::{Error, ErrorExt, ErrorKind, Result};
use crate::types::Type;
use info::is_identifier;

/// The free functions, constants and opaque types of a registry.
#[derive(Clone, Default)]
pub(super) struct Exported {
    free: Members,
    name2opaque: IndexMap<&'static str, Arc<OpaqueInfo>>,
    by_type: FxHashMap<TypeId, usize>,
}

impl Exported {
    /// What has this name, for messages.
    pub(super) fn holder_of(&self, name: &str) -> Option<&'static str> {
        let free = || self.free.names().find(|other| *other == name);
        self.name2opaque.get(name).map(|info| info.rust_name).or_else(free)
    }
}

fn refuse(message: String) -> Error {
    Error::new(ErrorKind::Registration, message)
}

impl Registry {
    /// Exports free functions and constants, and registers every type that they mention.
    ///
    /// # Errors
    /// A name is taken or is no identifier. The registry is then unchanged.
    pub fn export(&mut self, exports: Exports) -> Result<&mut Self> {
        let members = exports.members;
        members.check("Native")?;
        members.names().try_for_each(|name| self.check_export_name(name))?;
        self.add_export(members.mentioned_types().cloned().collect(), |exported| {
            exported.free.functions.extend(members.functions);
            exported.free.constants.extend(members.constants);
        })
    }

    /// Exports an opaque type, and registers every type that its members mention.
    ///
    /// # Errors
    /// As for [`export`](Self::export), or `T` is exported already, or its `Super` is not yet.
    pub fn export_type<T: 'static>(&mut self, exported: OpaqueType<T>) -> Result<&mut Self> {
        let mut info = exported.finish();
        let name = info.name();
        self.check_export_name(name)?;
        info.members.check(name)?;
        if let Some(earlier) = self.opaque_of(info.type_id) {
            return Err(refuse(format!("`{}` is exported as {}", info.rust_name, earlier.name())));
        }
        if let Some(base) = &mut info.base {
            let early = || refuse(format!("export `{}` before {name}", base.rust_name));
            base.name = self.opaque_of(base.type_id).ok_or_else(early)?.name();
        }
        self.add_export(info.members.mentioned_types().cloned().collect(), |exported| {
            exported.by_type.insert(info.type_id, exported.name2opaque.len());
            exported.name2opaque.insert(name, Arc::new(info));
        })
    }

    fn check_export_name(&self, name: &str) -> Result<()> {
        match self.0.holder_of(name) {
            Some(other) => Err(refuse(format!("the name `{name}` is taken by `{other}`"))),
            None if is_identifier(name) => Ok(()),
            None => {
                Err(refuse(format!("`{name}` is not a name of letters, digits and underscores")))
            }
        }
    }

    /// The export takes its names first, so that the types it mentions cannot take them too.
    fn add_export(
        &mut self,
        mentioned: Vec<Type>,
        add: impl FnOnce(&mut Exported),
    ) -> Result<&mut Self> {
        let mut changed = self.clone();
        add(&mut Arc::make_mut(&mut changed.0).exported);
        changed.add_types(mentioned)?;
        *self = changed;
        Ok(self)
    }

    /// The exported free functions, in the order of registration.
    pub fn functions(&self) -> impl ExactSizeIterator<Item = &FunctionInfo> {
        self.0.exported.free.functions.iter().map(|function| &function.info)
    }

    /// The exported free constants, in the order of registration.
    pub fn constants(&self) -> impl ExactSizeIterator<Item = &ConstantInfo> {
        self.0.exported.free.constants.iter()
    }

    /// The opaque types in the order of registration, which puts each `Super` first.
    pub fn opaque_types(&self) -> impl ExactSizeIterator<Item = &OpaqueInfo> {
        self.0.exported.name2opaque.values().map(Arc::as_ref)
    }

    /// The opaque type with this name.
    pub fn opaque_type(&self, name: &str) -> Result<&OpaqueInfo> {
        named(&self.0.exported.name2opaque, "opaque type", name).map(Arc::as_ref)
    }

    /// The export of a Rust type, as a `Type::Opaque` names it.
    #[doc(hidden)]
    pub fn opaque_of(&self, type_id: TypeId) -> Option<&Arc<OpaqueInfo>> {
        let exported = &self.0.exported;
        Some(&exported.name2opaque[*exported.by_type.get(&type_id)?])
    }

    #[doc(hidden)]
    pub fn free_exports(&self) -> &Members {
        &self.0.exported.free
    }

    /// The names of its interfaces and exports.
    #[doc(hidden)]
    pub fn exported_names(&self) -> impl Iterator<Item = &'static str> {
        let types = self.0.name2interfaces.keys().chain(self.0.exported.name2opaque.keys());
        types.copied().chain(self.0.exported.free.names())
    }
}
