//! The classes that a mod's manifest lists.

use overlua_override::__private::{Layers, Target};
use overlua_override::LayerKind;
use overlua_reflect::__private::{ErrorExt, WorldInternals};
use overlua_reflect::{Result, World};
use rustc_hash::FxHashSet;

use super::manifest::Name;
use super::{Mod, ModInfo, Mods};
use crate::binding::check_against;
use crate::binding::content::{define, find_dependency, install, rebase, remove_classes};
use crate::scope::{Transaction, name_mod};
use crate::vm::Part;

impl Mods {
    /// Runs the files of a mod's classes, and adds those that are new, so that `main` can use them.
    /// A class that another version of the mod has loaded is only checked.
    pub(super) fn define_classes(&self, world: &mut World, mod_: &Mod) -> Result<()> {
        let mut modules = Vec::new();
        for name in &mod_.manifest.classes {
            let module = self.loader.require(world, &mod_.scope, name.as_str());
            modules.push(module.map_err(|error| {
                name_mod(error.located(mod_.manifest.place(name)), mod_.name())
            })?);
        }
        if modules.is_empty() {
            return Ok(());
        }
        let mut add = || {
            self.binder.vm().check(world)?;
            let definitions = define(&self.binder, world, &modules)?;
            mod_.classes.replace(definitions.clone());
            definitions.iter().try_for_each(|class| match class.replaces {
                None => install(&self.binder, world, class),
                Some(_) => check_against(
                    &self.binder,
                    world,
                    Target::Class(class.class),
                    &class.module,
                    LayerKind::ClassModule,
                ),
            })
        };
        add().map_err(|error| name_mod(error, mod_.name()))
    }

    /// Puts a mod's version of each of its classes in force.
    pub(super) fn install_classes(&self, world: &mut World, mod_: &Mod) -> Result<()> {
        let definitions = mod_.classes.borrow().clone();
        let mut apply = || {
            self.binder.vm().check(world)?;
            if rebase(&self.binder, world, &definitions) {
                Layers::of(world).refresh(world)?;
            }
            definitions.iter().try_for_each(|class| install(&self.binder, world, class))
        };
        apply().map_err(|error| name_mod(error, mod_.name()))
    }

    /// Removes the classes that this version of a mod defines now. A class that it has taken over
    /// from a version that stays goes back to that.
    pub(super) fn remove_classes(&self, world: &mut World, mod_: &Mod) -> Result<()> {
        let content = self.binder.content();
        let mut going = Vec::new();
        for class in mod_.classes.take() {
            if content.module_of(class.class).is_some_and(|module| mod_.owns(&module)) {
                match class.replaces {
                    Some(old) => content.give_back(class.class, old),
                    None => going.push(class.class),
                }
            }
        }
        remove_classes(&self.binder, world, &going)
    }

    /// The id of the class that a key of `patches` names, unless that is of an optional mod that is
    /// absent.
    pub(super) fn patched_class(
        &self,
        world: &World,
        mod_: &Mod,
        name: &Name,
    ) -> Result<Option<usize>> {
        let owner = name.as_str().split_once(':').map(|(owner, _)| owner);
        let is_absent = |other: &Name| {
            Some(other.as_str()) == owner && !self.binder.scopes().has_mod(other.as_str())
        };
        if mod_.manifest.optional.iter().any(|(other, _)| is_absent(other)) {
            return Ok(None);
        }
        find_dependency(&self.binder, world, &mod_.scope, name.as_str()).map(Some)
    }

    /// Applies the patches that were left out because their classes are of these optional mods,
    /// which have only now loaded. One that fails gives a warning, as its own mod has loaded already.
    pub(super) fn patch_newcomers(&self, world: &mut World, new: &[ModInfo]) -> Result<()> {
        let names = FxHashSet::from_iter(new.iter().map(ModInfo::name));
        let is_new = |class: &Name| {
            class.as_str().split_once(':').is_some_and(|(owner, _)| names.contains(owner))
        };
        for mod_ in self.all() {
            for (class, module) in mod_.manifest.patches.iter().filter(|(class, _)| is_new(class)) {
                if let Err(error) = self.patch_late(world, &mod_, class, module) {
                    self.binder.vm().check(world)?;
                    let error = name_mod(error.located(mod_.manifest.place(module)), mod_.name());
                    self.binder
                        .vm()
                        .warn(format!("the patch on {class} is left out: {}", error.message()));
                }
            }
        }
        Ok(())
    }

    fn patch_late(&self, world: &mut World, mod_: &Mod, class: &Name, module: &Name) -> Result<()> {
        let Some(class) = self.patched_class(world, mod_, class)? else { return Ok(()) };
        if mod_.patches.borrow().iter().any(|(other, _)| *other == class) {
            return Ok(());
        }
        let scopes = self.binder.scopes();
        Transaction::begin(scopes).run(scopes, world, |world, transaction| {
            let module =
                self.loader.require_in(transaction, world, &mod_.scope, module.as_str())?;
            let patch = [(class, module)];
            self.attach_patches(world, mod_, &patch)?;
            mod_.patches.borrow_mut().extend(patch);
            Ok(())
        })
    }
}

impl Mod {
    /// Its load has succeeded, so no earlier version gets its classes back.
    pub(super) fn keep_classes(&self, world: &World) {
        let mut classes = self.classes.borrow_mut();
        classes.retain(|class| world.catalog().is_loaded(class.class));
        classes.iter_mut().for_each(|class| class.replaces = None);
    }
}
