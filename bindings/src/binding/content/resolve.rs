//! Giving declared properties their types, first values and indexes.
//!
//! A type may name a class whose file runs later, so this waits until the module is to be a layer.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};

use overlua_reflect::__private::{
    DeclaredProperty, ErrorExt, FIRST_DECLARED, Reader, Reflected, ScriptType, Values,
};
use overlua_reflect::{Error, ErrorKind, Result, World};
use rustc_hash::FxHashMap;

use super::declaration::{Declaration, Property, invalid};
use super::find_dependency;
use super::memory::Charge;
use crate::binding::access::CONSTANT;
use crate::binding::{Binder, Module};
use crate::scope::unloaded;
use crate::vm::Part;

/// A declared property that is ready for objects.
pub(crate) struct Resolved {
    pub(crate) property: Rc<DeclaredProperty>,
    pub(super) first: Rc<dyn Reflected>,
    /// Whether its script has stated `first`.
    pub(super) has_default: bool,
    pub(super) charge: Charge,
}

/// A property's owner, name and type.
type Identity = (Option<Rc<str>>, String, String);

/// The index of each declared property, for as long as a module or an object has it.
#[derive(Default)]
pub(super) struct Indexes {
    known: RefCell<FxHashMap<Identity, Weak<usize>>>,
    issued: Cell<usize>,
}

impl Indexes {
    fn get(&self, identity: Identity) -> Result<Rc<usize>> {
        let mut known = self.known.borrow_mut();
        if let Some(index) = known.get(&identity).and_then(Weak::upgrade) {
            return Ok(index);
        }
        let index = Rc::new(FIRST_DECLARED + self.issued.get());
        if *index >= CONSTANT {
            return Err(Error::new(ErrorKind::Limit, "this world has had too many properties"));
        }
        self.issued.set(self.issued.get() + 1);
        if known.len() == known.capacity() {
            known.retain(|_, index| index.strong_count() > 0);
        }
        known.insert(identity, Rc::downgrade(&index));
        Ok(index)
    }
}

impl Declaration {
    /// Its properties, which are checked the first time. `module` is the one that has it.
    pub(crate) fn resolve(
        &self,
        binder: &Binder,
        world: &World,
        module: &Module,
    ) -> Result<&[Resolved]> {
        if let Some(resolved) = self.resolved.get() {
            return Ok(resolved);
        }
        let one = |property: &Property| {
            resolve(binder, world, module, property).map_err(|error| {
                let error = error.context(format_args!(
                    "the property `{}` of `{}`",
                    property.name,
                    module.name()
                ));
                self.locate(module, &["properties", &property.name], error)
            })
        };
        let resolved = self.properties.iter().map(one).collect::<Result<_>>()?;
        Ok(self.resolved.get_or_init(|| resolved))
    }
}

fn resolve(binder: &Binder, world: &World, module: &Module, given: &Property) -> Result<Resolved> {
    let scope = module.script().scope().ok_or_else(unloaded)?;
    let spelt = ScriptType::parse(&given.type_name, world, &|name| {
        find_dependency(binder, world, &scope, name)
    })?;
    let (convert, reader) = (spelt.converter(), Reader::new(world));
    let is_event = matches!(*spelt, ScriptType::Event(_));
    let first = match &given.default {
        Some(_) if is_event => return Err(invalid("an event has no default")),
        Some(default) => {
            let default: mlua::Value = binder.vm().fetch(default)?;
            let read = binder
                .converter()
                .with_value(default, |values| convert(values.get(0, world)?, &reader));
            read.map_err(|error| error.within("the default"))?
        }
        None => spelt.first_value(&reader).ok_or_else(|| {
            invalid(format!(
                "`{spelt}` has no value to start with; write `{}?`, or give a `default`",
                given.type_name.trim()
            ))
        })?,
    };
    let owner = scope.name().cloned();
    let property = DeclaredProperty {
        index: binder.content.indexes.get((
            owner.clone(),
            given.name.clone(),
            spelt.to_string(),
        ))?,
        name: given.name.as_str().into(),
        owner,
        type_name: spelt.to_string(),
        convert,
        is_event,
        doc: given.notes.doc.clone(),
        is_transient: given.notes.is_transient,
        alias: given.notes.alias.clone(),
    };
    Ok(Resolved {
        charge: binder.content.memory.charge(binder, scope.name(), &*first, property.doc.len())?,
        property: Rc::new(property),
        first: first.into(),
        has_default: given.default.is_some(),
    })
}
