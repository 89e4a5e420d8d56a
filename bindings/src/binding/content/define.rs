//! Making named modules the classes of a world, and taking those away again.

use std::rc::Rc;

use indexmap::IndexMap;
use overlua_override::__private::{Layers, Target};
use overlua_override::LayerKind;
use overlua_reflect::__private::{ErrorExt, WorldInternals};
use overlua_reflect::{Error, ErrorKind, Result, World};
use rustc_hash::FxBuildHasher;

use super::declaration::{Declaration, Extends, invalid};
use super::names::is_native_name;
use super::{check_dependency, find_dependency};
use crate::binding::{Binder, Module, attach};
use crate::scope::unloaded;
use crate::vm::Part;

/// How many script classes may lie above one Rust class.
pub(crate) const MOST_BASES: usize = 64;

/// A script class with the version of its module that is to be in force.
#[derive(Clone)]
pub(crate) struct Definition {
    pub(crate) class: usize,
    pub(crate) base: usize,
    pub(crate) module: Rc<Module>,
    /// The module that the class had, if it was loaded before.
    pub(crate) replaces: Option<Rc<Module>>,
}

/// Modules that are defined together, by the full names of their classes.
struct Batch<'a> {
    binder: &'a Binder,
    world: &'a World,
    classes: IndexMap<String, (Rc<Module>, Rc<Declaration>), FxBuildHasher>,
}

impl Batch<'_> {
    fn add(&mut self, module: &Rc<Module>) -> Result<()> {
        let declaration = module.declaration();
        let Some((name, declaration)) =
            declaration.as_ref().and_then(|it| Some((it.name.as_deref()?, it)))
        else {
            let error = invalid(format!(
                "`{}` is no class; start it with `Class{{ name = \"…\", extends = … }}`",
                module.name()
            ));
            return Err(error.located(module.script().path()).in_layer(module.name()));
        };
        let name = module.script().scope().ok_or_else(unloaded)?.qualify(name);
        let refuse = |by: String| {
            let error = invalid(format!("the class name `{name}` is taken by {by}"));
            Err(declaration.locate(module, &["name"], error))
        };
        if is_native_name(self.world.registry(), &name) {
            return refuse(format!("`Native.{name}`"));
        }
        let loaded = self
            .world
            .catalog()
            .find_script(&name)
            .and_then(|it| self.binder.content.module_of(it));
        // A module of another version of the mod gives way.
        let loaded = loaded.filter(|other| {
            module.script().scope().is_some_and(|scope| other.script().is_of(&scope))
        });
        let holder = self.classes.get(&name).map(|(other, _)| other.clone()).or(loaded);
        if let Some(other) = holder.filter(|other| other.id() != module.id()) {
            return refuse(format!("`{}`", other.name()));
        }
        self.classes.insert(name, (module.clone(), declaration.clone()));
        Ok(())
    }

    /// The full name of what a class is to extend, or `None` for a Rust class.
    fn base_of(&self, name: &str) -> Result<Option<String>> {
        let catalog = self.world.catalog();
        let Some((module, declaration)) = self.classes.get(name) else {
            let base = catalog.find_script(name).and_then(|class| catalog.base(class));
            return Ok(base.map(|base| catalog.name(base).to_owned()));
        };
        let scope = module.script().scope().ok_or_else(unloaded)?;
        let base = match &declaration.extends {
            Some(Extends::Named(base)) => {
                let full =
                    [scope.qualify(base), base.strip_prefix("host:").unwrap_or(base).to_owned()];
                if let Some(found) = full.into_iter().find(|name| self.classes.contains_key(name)) {
                    return Ok(Some(found));
                }
                find_dependency(self.binder, self.world, &scope, base)
            }
            Some(Extends::Class(base)) => {
                check_dependency(self.binder, self.world, &scope, *base).map(|()| *base)
            }
            None => return Ok(None),
        };
        base.map(|base| Some(catalog.name(base).to_owned()))
            .map_err(|error| self.about_base(name, error))
    }

    fn about_base(&self, name: &str, error: Error) -> Error {
        let (module, declaration) = &self.classes[name];
        declaration.locate(module, &["extends"], error.context(format_args!("the base of {name}")))
    }

    /// A class and its bases as they are to be, down to the Rust class.
    fn lineage(&self, name: &str) -> Result<Vec<String>> {
        let mut lineage = vec![name.to_owned()];
        while let Some(base) = self.base_of(&lineage[lineage.len() - 1])? {
            let is_circle = lineage.contains(&base);
            lineage.push(base);
            if is_circle {
                let error = invalid(format!(
                    "classes extend each other in a circle: {}",
                    lineage.join(" -> ")
                ));
                return Err(self.about_base(name, error));
            }
            if lineage.len() > MOST_BASES + 1 {
                let message =
                    format!("at most {MOST_BASES} script classes may extend each other in a row");
                return Err(self.about_base(name, Error::new(ErrorKind::Limit, message)));
            }
        }
        let catalog = self.world.catalog();
        let native = self.world.registry().class(&lineage[lineage.len() - 1])?;
        let before = catalog
            .find_script(name)
            .filter(|class| catalog.is_loaded(*class))
            .map(|class| catalog.native(class));
        let cause = match before {
            _ if !native.has_default() => {
                format!("{} has no `Default`, so no subclass could be spawned", native.name())
            }
            Some(before) if before.index() != native.index() => format!(
                "a reload cannot turn objects of {} into {}; unload the class first",
                before.name(),
                native.name()
            ),
            _ => return Ok(lineage),
        };
        Err(self.about_base(name, invalid(cause)))
    }
}

/// Makes modules the definitions of the classes that they name, or fails and changes nothing. A class
/// that is new is added without its layer. Each base comes before its subclasses in the result.
pub(crate) fn define(
    binder: &Binder,
    world: &mut World,
    modules: &[Rc<Module>],
) -> Result<Vec<Definition>> {
    let mut batch = Batch { binder, world, classes: IndexMap::default() };
    modules.iter().try_for_each(|module| batch.add(module))?;
    let mut bases = IndexMap::<String, String, FxBuildHasher>::default();
    for name in batch.classes.keys() {
        for pair in batch
            .lineage(name)?
            .windows(2)
            .rev()
            .filter(|pair| batch.classes.contains_key(&pair[0]))
        {
            bases.entry(pair[0].clone()).or_insert_with(|| pair[1].clone());
        }
    }
    let classes = batch.classes;
    let layers = Layers::of(world);
    let mut definitions = Vec::new();
    for (name, base) in bases {
        let base = world.catalog().find(&base)?;
        let known =
            world.catalog().find_script(&name).filter(|class| world.catalog().is_loaded(*class));
        let class = known.unwrap_or_else(|| layers.add_class(world, &name, base));
        if known.is_none() {
            binder.classes.forget_script_members(binder, class);
        }
        let module = classes[&name].0.clone();
        let replaces = binder.content.modules.borrow_mut().insert(class, module.clone());
        definitions.push(Definition { class, base, module, replaces });
    }
    Ok(definitions)
}

/// Gives classes their modules and bases, and runs no script. Returns whether a base has changed,
/// after which the layers need a refresh.
pub(crate) fn rebase(binder: &Binder, world: &mut World, definitions: &[Definition]) -> bool {
    let mut has_changed = false;
    for Definition { class, base, module, .. } in definitions {
        let catalog = world.catalog();
        if !catalog.is_loaded(*class) {
            continue;
        }
        binder.content.modules.borrow_mut().insert(*class, module.clone());
        if catalog.base(*class) != Some(*base)
            && catalog.is_loaded(*base)
            && !catalog.is_within(*base, *class)
        {
            world.rebase_script_class(*class, *base);
            has_changed = true;
        }
    }
    has_changed
}

/// Lays a class's module over it, unless it is there.
pub(crate) fn install(binder: &Binder, world: &mut World, definition: &Definition) -> Result<()> {
    let (target, module) = (Target::Class(definition.class), &definition.module);
    world.catalog().check_loaded(definition.class)?;
    let present = Layers::of(world).attachments(world, target)?;
    let is_it = |other: Rc<Module>| other.id() == module.id();
    if present
        .iter()
        .any(|it| it.kind == LayerKind::ClassModule && Module::of(&it.source).is_some_and(is_it))
    {
        return Ok(());
    }
    attach(binder, world, target, module, LayerKind::ClassModule, 0, None).map(drop)
}

/// Removes script classes and those that extend them, even if a hook fails.
pub(crate) fn remove_classes(binder: &Binder, world: &mut World, classes: &[usize]) -> Result<()> {
    if classes.is_empty() {
        return Ok(());
    }
    binder.vm().check(world)?;
    let outcome = Layers::of(world).remove_classes(world, classes);
    binder.vm().check(world)?;
    let is_gone = |class: &usize| !world.catalog().is_loaded(*class);
    let _gone =
        Vec::from_iter(binder.content.modules.borrow_mut().extract_if(|class, _| is_gone(class)));
    binder.content.memory.of_classes.borrow_mut().retain(|class, _| !is_gone(class));
    outcome
}
