//! Working out the properties and defaults that a class has with its layers.

use std::rc::Rc;

use mlua::Value;
use overlua_override::__private::{Attachment, Group, LayerSource, Layers, Target, chain};
use overlua_reflect::__private::{
    Convert, Declarations, ErrorExt, FIRST_DECLARED, Reader, Reflected, Table, Values,
    WorldInternals, did_you_mean,
};
use overlua_reflect::{ClassInfo, Error, ErrorKind, Result, World};
use rustc_hash::{FxHashMap, FxHashSet};

use super::declaration::{Declaration, invalid};
use super::memory::Charge;
use super::names::check_room;
use super::resolve::Resolved;
use crate::binding::{Binder, Module};
use crate::convert::ValueStack;
use crate::vm::Part;

/// By index. A computed property has none.
type PropertyValues = Vec<Option<Box<dyn Reflected>>>;

type Declarer = (Rc<Module>, Rc<Declaration>);

/// One pass over the classes and tables that a change of layers affects.
pub(super) struct Derivation<'a> {
    binder: &'a Binder,
    layers: Rc<Layers>,
    /// The source that the change attaches.
    added: Option<&'a Rc<dyn LayerSource>>,
    /// What the pass has found for each class so far, and the charges for that.
    pub(super) classes: FxHashMap<usize, (Option<Rc<Declarations>>, Vec<Charge>)>,
    /// The declarations whose defaults have been applied, and whether all of those have worked.
    tried: Vec<(Rc<Declaration>, bool)>,
    /// The properties of each Rust class's `Default`, once a function has asked for one.
    rust_values: FxHashMap<usize, Option<PropertyValues>>,
}

/// The modules among `attachments` that declare anything and are not in `seen`, from the lowest up.
fn declarers(
    table: &Table,
    attachments: &[Attachment],
    seen: &mut FxHashSet<u64>,
) -> Vec<Declarer> {
    let modules =
        Layers::sources_of(table, attachments).into_iter().filter_map(|it| Module::of(&it));
    let found = modules.filter_map(|module| {
        Some((module.clone(), module.declaration().filter(|it| it.has_effect())?))
    });
    found.filter(|(module, _)| seen.insert(module.id())).collect()
}

fn set_size(all: &mut Declarations, index: usize, module: &Module, bytes: usize) {
    all.sizes.retain(|(other, ..)| *other != index);
    all.sizes.extend(module.script().owner().map(|owner| (index, owner.into(), bytes)));
}

impl<'a> Derivation<'a> {
    pub(super) fn new(
        binder: &'a Binder,
        world: &mut World,
        added: Option<&'a Rc<dyn LayerSource>>,
    ) -> Self {
        let layers = Layers::of(world);
        Self {
            binder,
            layers,
            added,
            classes: FxHashMap::default(),
            tried: Vec::new(),
            rust_values: FxHashMap::default(),
        }
    }

    /// Whether the change is a module's own: it is being attached, or its file has run again.
    fn is_new(&self, module: &Module) -> bool {
        let mut added =
            self.added.cloned().into_iter().flat_map(chain).filter_map(|it| Module::of(&it));
        added.any(|other| other.id() == module.id())
            || module.declaration().is_some_and(|it| !it.is_proven.get())
    }

    /// The change has succeeded.
    pub(super) fn prove(&self) {
        self.tried.iter().filter(|(_, worked)| *worked).for_each(|(it, _)| it.is_proven.set(true));
        self.tried.iter().filter(|(_, worked)| !worked).for_each(|(it, _)| it.is_proven.set(false));
    }

    fn of_class(&self, world: &World, class: usize) -> Option<Rc<Declarations>> {
        let found = self.classes.get(&class).map(|(found, _)| found.clone());
        found.unwrap_or_else(|| world.class_table(class).declarations())
    }

    /// Works out a class, after its base. This runs the functions among the `defaults`.
    pub(super) fn add_class(&mut self, world: &mut World, class: usize) -> Result<()> {
        let (catalog, table) = (world.catalog(), world.class_table(class));
        let mut seen = FxHashSet::default();
        let mut levels = Vec::new();
        for level in Vec::from_iter(catalog.lineage(class)).into_iter().rev() {
            levels.push((
                level,
                declarers(
                    &table,
                    &self.layers.attachments(world, Target::Class(level))?,
                    &mut seen,
                ),
            ));
        }
        // A Rust class has values of its own to start from. A script's class starts from its base's.
        let base = catalog.base(class).filter(|_| catalog.is_scripts(class));
        let mut found = base.and_then(|base| self.of_class(world, base));
        levels.retain(|(level, declarers)| {
            !declarers.is_empty() && (base.is_none() || *level == class)
        });
        let mut charges = Vec::new();
        for (level, declarers) in levels {
            let all = Rc::make_mut(found.get_or_insert_default());
            self.add_properties(world, all, table.class(), &declarers)?;
            for declarer in &declarers {
                self.add_defaults(world, all, (level, table.class()), declarer, &mut charges)?;
            }
        }
        self.classes.insert(class, (found, charges));
        Ok(())
    }

    /// What the objects of a table declare, with the layers that are their own. This runs no script.
    pub(super) fn of_table(
        &self,
        world: &World,
        table: &Table,
    ) -> Result<Option<Rc<Declarations>>> {
        let mut found = self.of_class(world, table.class_id());
        let own = declarers(table, Group::of(table).own(), &mut FxHashSet::default());
        if own.iter().any(|(_, declaration)| !declaration.properties.is_empty()) {
            self.add_properties(
                world,
                Rc::make_mut(found.get_or_insert_default()),
                table.class(),
                &own,
            )?;
        }
        if let Some(all) = found.as_ref().filter(|all| !all.properties.is_empty()) {
            self.check_members(table, all)?;
        }
        Ok(found)
    }

    /// Refuses a module that has a function or a value under the name of a declared property.
    fn check_members(&self, table: &Table, all: &Declarations) -> Result<()> {
        let stack = Group::of(table).stack();
        let modules: Vec<_> = stack.attached().iter().filter_map(Module::of).collect();
        for module in modules.iter().filter(|module| module.has_value()) {
            let members = module.chain()?;
            for (property, _) in &all.properties {
                let name = &*property.name;
                let member = members.get(name)?;
                if member.is_nil() {
                    continue;
                }
                let declarer = modules.iter().find_map(|other| {
                    let declaration = other.declaration()?;
                    declaration
                        .properties
                        .iter()
                        .any(|it| it.name == name)
                        .then_some((other, declaration))
                });
                let Some((declarer, declaration)) = declarer else { continue };
                let error = invalid(format!(
                    "`{name}` is both a member of `{}` and a property that `{}` declares; rename one",
                    module.name(),
                    declarer.name()
                ));
                if self.is_new(declarer) {
                    return Err(declaration.locate(declarer, &["properties", name], error));
                }
                // Taking a layer off must not fail for a member that a script has added later.
                if self.is_new(module) || module.has_function(name) {
                    let line =
                        member.as_function().and_then(|function| function.info().line_defined);
                    let line = line.map(|line| format!(":{line}")).unwrap_or_default();
                    return Err(error
                        .located(format_args!("{}{line}", module.script().path()))
                        .in_layer(module.name()));
                }
            }
        }
        Ok(())
    }

    fn add_properties(
        &self,
        world: &World,
        all: &mut Declarations,
        class: &ClassInfo,
        declarers: &[Declarer],
    ) -> Result<()> {
        for (module, declaration) in declarers {
            for resolved in declaration.resolve(self.binder, world, module)? {
                let name = &*resolved.property.name;
                add_property(all, class, module, resolved).map_err(|cause| {
                    let error =
                        invalid(format!("the property `{name}` of `{}` {cause}", module.name()));
                    self.blame_clash(module, declaration, name, error)
                })?;
            }
        }
        all.properties.sort_by_key(|(property, _)| *property.index);
        Ok(())
    }

    /// Points at the module that is being attached, if that is one of the two that clash.
    fn blame_clash(
        &self,
        module: &Module,
        declaration: &Declaration,
        name: &str,
        error: Error,
    ) -> Error {
        let added =
            self.added.cloned().into_iter().flat_map(chain).filter_map(|it| Module::of(&it));
        for other in added {
            if let Some(own) =
                other.declaration().filter(|own| own.properties.iter().any(|it| it.name == name))
            {
                return own.locate(&other, &["properties", name], error);
            }
        }
        declaration.locate(module, &["properties", name], error)
    }

    /// `level` is the class that the module is attached to, and `class` the Rust class of the objects.
    fn add_defaults(
        &mut self,
        world: &mut World,
        all: &mut Declarations,
        (level, class): (usize, &ClassInfo),
        (module, declaration): &Declarer,
        charges: &mut Vec<Charge>,
    ) -> Result<()> {
        let mut has_worked = true;
        for (name, given) in &declaration.defaults {
            let target = find_target(world, all, level, name);
            if target.is_err() && self.binder.content.postpone() {
                has_worked = !self.is_new(module);
                continue;
            }
            let applied = target.and_then(|(index, convert)| {
                let given = self.binder.vm().fetch(given)?;
                let Some(value) = self.evaluate(world, all, class, (index, &convert), given)?
                else {
                    return Ok(());
                };
                let scope = module.script().scope();
                let owner = scope.as_ref().and_then(|scope| scope.name());
                let charge = self.binder.content.memory.charge(self.binder, owner, &*value, 0)?;
                set_size(all, index, module, charge.bytes);
                charges.push(charge);
                set_value(all, index, value.into());
                Ok(())
            });
            if let Err(error) = applied {
                let error =
                    error.context(format_args!("the default of `{name}` in `{}`", module.name()));
                let error = declaration.locate(module, &["defaults", name], error);
                if self.is_new(module) {
                    return Err(error);
                }
                self.binder.vm().warn(format!("a default is passed over: {}", error.message()));
            }
        }
        self.tried.push((declaration.clone(), has_worked));
        Ok(())
    }

    /// The value that one entry of `defaults` gives. A function gives none for a class that has no
    /// `Default`, as such a class is never spawned with one.
    fn evaluate(
        &mut self,
        world: &mut World,
        all: &Declarations,
        class: &ClassInfo,
        (index, convert): (usize, &Convert),
        given: Value,
    ) -> Result<Option<Box<dyn Reflected>>> {
        let converter = self.binder.converter();
        let read = |values: &dyn Values, world: &World, subject: &str| {
            let value = values.get(0, world).and_then(|data| convert(data, &Reader::new(world)));
            value.map(Some).map_err(|error| error.within(subject))
        };
        if !given.is_function() {
            return converter.with_value(given, |values| read(values, world, "the value"));
        }
        let declared = all.properties.iter().map(|(property, value)| (*property.index, value));
        let mut values = declared.chain(all.defaults.iter().map(|(index, value)| (*index, value)));
        let so_far = match values.find(|(other, _)| *other == index) {
            Some((_, value)) => Some(&**value),
            None => {
                let make = || world.default_properties(class.index());
                let values = self.rust_values.entry(class.index()).or_insert_with(make);
                values.as_ref().and_then(|values| values[index].as_deref())
            }
        };
        let Some(so_far) = so_far else { return Ok(None) };
        let push = |stack: ValueStack<'_>, world: &World| {
            stack.push_value(given)?;
            stack.push(world, so_far.as_data())
        };
        let outcome =
            converter.enter(world, push, |results, world| read(results, world, "the result"));
        self.binder.vm().check(world).and(outcome)
    }
}

/// The error is the end of a sentence about the property.
fn add_property(
    all: &mut Declarations,
    class: &ClassInfo,
    module: &Module,
    new: &Resolved,
) -> Result<(), String> {
    let property = &new.property;
    check_room(class, &property.name)?;
    match all.properties.iter().position(|(other, _)| other.name == property.name) {
        None => all.properties.push((property.clone(), new.first.clone())),
        Some(at) => {
            let other = &all.properties[at].0;
            if other.owner != property.owner {
                let owner = other
                    .owner
                    .as_ref()
                    .map_or("the host".into(), |name| format!("the mod `{name}`"));
                return Err(format!("is also declared by {owner}; rename one"));
            }
            if other.index != property.index {
                return Err(format!(
                    "is also declared as `{}`, by another module of these objects",
                    other.type_name
                ));
            }
            // One module may be on both the class and the object, and then has had its turn.
            if !new.has_default || Rc::ptr_eq(other, property) {
                return Ok(());
            }
            all.properties[at] = (property.clone(), new.first.clone());
        }
    }
    set_size(all, *property.index, module, new.charge.bytes);
    Ok(())
}

/// The index and the converter of the property that a default on the class `level` names.
fn find_target(
    world: &World,
    all: &Declarations,
    level: usize,
    name: &str,
) -> Result<(usize, Convert)> {
    let class = world.catalog().native(level);
    let declared = all.properties.iter().map(|(property, _)| property);
    match (declared.clone().find(|property| *property.name == *name), class.property_index(name)) {
        (Some(property), _) if property.is_event => Err(invalid("an event has no default")),
        (Some(property), _) => Ok((*property.index, property.convert.clone())),
        (None, Ok(index)) => match class.property_at(index) {
            property if property.is_computed() => Err(invalid("the property is computed")),
            property if property.is_readonly() => Err(invalid("the property is read-only")),
            property => Ok((index, Convert::Rust(property.converter()))),
        },
        (None, Err(_)) => {
            let names = class.properties().map(|property| -> &str { property.name() });
            let hint = did_you_mean(name, declared.map(|property| &*property.name).chain(names));
            let message = format!("{} has no such property{hint}", world.catalog().name(level));
            Err(Error::new(ErrorKind::NotFound, message))
        }
    }
}

fn set_value(all: &mut Declarations, index: usize, value: Rc<dyn Reflected>) {
    if index < FIRST_DECLARED {
        all.defaults.retain(|(other, _)| *other != index);
        all.defaults.push((index, value));
    } else if let Some(entry) = all.properties.iter_mut().find(|(it, _)| *it.index == index) {
        entry.1 = value;
    }
}
