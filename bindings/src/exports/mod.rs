//! The static exports under `Native`: free functions, constants and opaque types.
#![forbid(unsafe_code)]

mod functions;
mod glue;
mod opaque;

use std::cell::RefCell;
use std::rc::Rc;

use mlua::Value;
use overlua_reflect::__private::ExportedFunction;
use overlua_reflect::{Result, World};
use rustc_hash::FxHashMap;

pub use glue::Glue;

use crate::convert::Converter;
use crate::vm::Anchor;

/// What one world's scripts keep about static exports.
pub(crate) struct Exported {
    /// `Native.Name` of each opaque type that scripts have read.
    types: RefCell<FxHashMap<&'static str, Rc<Anchor>>>,
}

impl Exported {
    /// Lets opaque values cross. `converter` holds the result only weakly, so the caller keeps it.
    pub(crate) fn install(converter: &Converter) -> Result<Rc<Self>> {
        let exported = Rc::new(Self { types: RefCell::default() });
        let maker = Rc::downgrade(&exported);
        converter.opaque().install(maker);
        Ok(exported)
    }

    /// A new Lua function for an exported one.
    pub(crate) fn function(converter: &Converter, function: &ExportedFunction) -> Result<Value> {
        functions::exported_function(converter, function).map(Value::Function)
    }

    /// The export at `Native[name]`, if there is one. `Native` remembers it.
    pub(crate) fn find(
        self: &Rc<Self>,
        converter: &Converter,
        world: &World,
        name: &str,
    ) -> Result<Option<Value>> {
        let registry = converter.registry();
        let free = functions::member_value(converter, world, registry.free_exports(), name)?;
        if free.is_some() {
            return Ok(free);
        }
        let opaque = registry.opaque_types().find(|other| other.name() == name);
        opaque.map(|opaque| self.opaque_type_value(converter, opaque.name())).transpose()
    }
}
