//! `Native`, `Spawn`, `IsValid`, and the methods that every object has.
#![forbid(unsafe_code)]

mod methods;
mod ownership;
mod spawn;

use std::rc::Rc;

use mlua::{Table, Value};
use overlua_reflect::__private::{Data, ErrorExt, Values, did_you_mean, fail_innermost};
use overlua_reflect::{ClassInfo, Error, ErrorKind, Result, World};

use crate::binding::Binder;
use crate::calls::{builtin, define, read_only};
use crate::convert::new_event;
use crate::exports::Exported;
use crate::loader::Loader;
use crate::views::Views;
use crate::vm::OrError;

/// What the global functions work with. Their Lua closures own it.
pub(crate) struct Globals {
    binder: Rc<Binder>,
    loader: Rc<Loader>,
    views: Rc<Views>,
    exported: Rc<Exported>,
}

impl Globals {
    pub(crate) fn new(
        binder: Rc<Binder>,
        loader: Rc<Loader>,
        views: Rc<Views>,
        exported: Rc<Exported>,
    ) -> Rc<Self> {
        Rc::new(Self { binder, loader, views, exported })
    }

    /// Defines the globals in `table`, and gives objects their methods.
    pub(crate) fn install(self: Rc<Self>, table: &Table) -> Result<()> {
        let binder = self.binder.clone();
        let converter = binder.converter();
        methods::install(&self)?;
        self.loader.library().add("Fail", |converter, _| {
            builtin(converter, |call, world| Err(fail_innermost(world, call.get(0, world)?)))
                .map(Value::Function)
        });
        self.loader.library().add("Event", |converter, _| {
            builtin(converter, |call, world| call.give_value(new_event(call.converter(), world)?))
                .map(Value::Function)
        });
        let exported = converter.registry().free_exports().functions.iter();
        for function in exported.filter(|function| function.in_library).cloned() {
            let name = function.info.name();
            self.loader
                .library()
                .add_export(name, move |converter, _| Exported::function(converter, &function));
        }
        define(converter, table, "IsValid", methods::is_valid)?;
        let this = self.clone();
        define(converter, table, "Spawn", move |call, world| spawn::spawn(&this, call, world))?;
        let (native, _) =
            read_only(converter, "Native", move |_, world, name| self.native(world, name))?;
        table.raw_set("Native", native).or_error()
    }

    /// The value at `Native[name]`.
    fn native(&self, world: &World, name: &str) -> Result<Value> {
        let converter = self.binder.converter();
        let registry = converter.registry();
        // A group that shares its name with a type has given that type its functions.
        if let (Ok(class), None) = (registry.class(name), registry.find_type(name)) {
            return converter.to_lua(world, Data::Class(class.index()));
        }
        if let Some((_, info)) = registry.find_type(name) {
            return self.views.type_value(converter, info);
        }
        if let Some(export) = self.exported.find(converter, world, name)? {
            return Ok(export);
        }
        if let Some(interface) = registry.interfaces().find(|other| other.name() == name) {
            return self.binder.interfaces().new_value(&self.binder, interface.name());
        }
        let types = registry.types().map(|info| info.name()).chain(registry.exported_names());
        let hint = did_you_mean(name, registry.classes().map(ClassInfo::name).chain(types));
        Err(Error::new(ErrorKind::NotFound, format!("Native has no `{name}`{hint}")))
    }
}
