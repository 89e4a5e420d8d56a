//! What scripts find under `Native` besides classes and value types: interfaces and static exports.

mod functions;
mod glue;
mod interfaces;
mod opaque;
mod userdata;

use std::any::{Any, TypeId};
use std::cell::RefCell;
use std::rc::Rc;

use mlua::Value;
use once_cell::unsync::OnceCell;
use overlua_reflect::__private::{ErrorExt, Instance};
use overlua_reflect::{Error, Result, World};
use rustc_hash::FxHashMap;

pub use glue::Glue;
pub use userdata::Userdata;

use crate::runtime::{Anchor, Runtime, Stack};

/// What a runtime keeps about interfaces and exports.
#[derive(Default)]
pub(crate) struct Exported {
    /// The opaque values that Lua holds, by the address of their Lua values.
    instances: RefCell<FxHashMap<usize, Rc<Instance>>>,
    /// A weak table of those Lua values by identity, so that each stays one value.
    values: OnceCell<Anchor>,
    metatables: RefCell<FxHashMap<TypeId, Rc<Anchor>>>,
    /// `Native.Name` of each opaque type.
    types: RefCell<FxHashMap<&'static str, Rc<Anchor>>>,
    /// The names of interfaces, by the address of their Lua values, which are anchored.
    interfaces: RefCell<FxHashMap<usize, (&'static str, Anchor)>>,
}

impl Exported {
    pub(crate) fn clear(&self) {
        self.instances.take();
    }
}

impl Runtime {
    /// The interface or export at `Native[name]`, if there is one. `Native` remembers it.
    pub(crate) fn export(&self, world: &World, name: &str) -> Result<Option<Value>> {
        if let Some(value) = self.member_value(world, self.registry.free_exports(), name)? {
            return Ok(Some(value));
        }
        if let Some(interface) = self.registry.interfaces().find(|other| other.name() == name) {
            return self.interface_value(interface.name()).map(Some);
        }
        let opaque = self.registry.opaque_types().find(|other| other.name() == name);
        opaque.map(|opaque| self.opaque_type_value(opaque.name())).transpose()
    }

    /// The Rust value that the Lua value with this address refers to.
    pub(crate) fn shared_at(&self, address: usize) -> Option<Rc<dyn Any>> {
        match self.exported.instances.borrow().get(&address) {
            Some(instance) => Some(instance.clone()),
            None => Some(self.events.channel_at(address)?),
        }
    }
}

impl Stack<'_> {
    /// Pushes a value that crosses by reference. An error lacks its subject.
    pub(crate) fn push_shared(self, shared: Rc<dyn Any>) -> Result<()> {
        let shared = match shared.downcast() {
            Ok(channel) => return self.push_channel(&channel),
            Err(other) => other,
        };
        match shared.downcast() {
            Ok(instance) => self.push_instance(instance),
            Err(other) => match other.downcast_ref() {
                Some(held) => self.push_userdata(held),
                None => Err(Error::about_value("is not a value that Lua can hold")),
            },
        }
    }
}
