//! Loading and unloading.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::rc::Rc;

use overlua_override::__private::{Layers, Target};
use overlua_override::LayerKind;
use overlua_reflect::__private::ErrorExt;
use overlua_reflect::{Error, Result, World};

use super::order::{dependency_failed, plan};
use super::{Mod, ModFailure, ModInfo, ModReport, Package};
use crate::modules::Scope;
use crate::runtime::{Origin, Runtime};
use crate::sandbox::name_mod;

/// Runs `undo` if `work` fails or panics.
pub(super) fn or_undo(
    world: &mut World,
    work: impl FnOnce(&mut World) -> Result<()>,
    undo: impl FnOnce(&mut World),
) -> Result<()> {
    let outcome = catch_unwind(AssertUnwindSafe(|| work(world)));
    if !matches!(outcome, Ok(Ok(()))) {
        undo(world);
    }
    outcome.unwrap_or_else(|panic| resume_unwind(panic))
}

impl Runtime {
    pub(super) fn load_packages(&self, world: &mut World, new: Vec<Package>) -> Result<ModReport> {
        self.check(world)?;
        let _change = self.mods.begin_change()?;
        let loaded = self.mods.all();
        let plan = plan(
            &Vec::from_iter(loaded.iter().map(|mod_| &mod_.manifest)),
            &Vec::from_iter(new.iter().map(|package| &package.manifest)),
        );
        let failure = |Package { manifest, folder }: &Package, error| {
            ModFailure::new(Some(manifest.name.as_str()), folder.clone(), error)
        };
        let failed = plan.failures.into_iter().map(|(index, error)| failure(&new[index], error));
        let mut report = ModReport { loaded: Vec::new(), failed: failed.collect() };
        for package in plan.order.iter().map(|&index| &new[index]) {
            match self.load_package(world, package) {
                Ok(mod_) => report.loaded.push(ModInfo::new(self, &mod_)),
                Err(error) => report.failed.push(failure(package, error)),
            }
        }
        self.check(world)?;
        self.restack(world);
        Ok(report)
    }

    fn load_package(&self, world: &mut World, package: &Package) -> Result<Rc<Mod>> {
        let manifest = &package.manifest;
        let mut depends = manifest.depends.iter().map(|(name, _)| name);
        if let Some(missing) = depends.find(|name| self.mods.find(name.as_str()).is_err()) {
            return Err(dependency_failed(manifest, missing));
        }
        let mod_ = self.open_mod(package)?;
        self.mods.list.borrow_mut().push(mod_.clone());
        let start = |world: &mut World| {
            self.run_files(world, &mod_)?;
            self.apply_patches(world, &mod_)
        };
        or_undo(world, start, |world| _ = self.remove_mod(world, &mod_))?;
        Ok(mod_)
    }

    /// Gives a mod its scope. None of its code runs.
    pub(super) fn open_mod(&self, package: &Package) -> Result<Rc<Mod>> {
        let name = package.manifest.name.as_str();
        let open = || {
            let scope =
                Scope::new(Some(name.into()), vec![Rc::new(package.source())], self.table()?);
            self.furnish(&scope)?;
            self.install_loader(&scope).map(|()| scope)
        };
        Ok(Rc::new(Mod {
            scope: open().map_err(|error| name_mod(error, name))?,
            manifest: package.manifest.clone(),
            folder: package.folder.clone(),
            patches: RefCell::default(),
            borrowed: RefCell::default(),
        }))
    }

    /// Runs `main` and the files of the patches, and checks those against their classes.
    pub(super) fn run_files(&self, world: &mut World, mod_: &Mod) -> Result<()> {
        let manifest = &mod_.manifest;
        let blame =
            |at| move |error: Error| name_mod(error.located(manifest.place(at)), mod_.name());
        let mut patches = Vec::new();
        for (name, module) in &manifest.patches {
            patches.push((self.registry.class(name.as_str()).map_err(blame(name))?, module));
        }
        if let Some(main) = &manifest.main {
            self.require(world, &mod_.scope, main.as_str()).map_err(blame(main))?;
        }
        patches.sort_by_key(|(class, _)| class.depth());
        for (class, name) in patches {
            let module = self.require(world, &mod_.scope, name.as_str()).map_err(blame(name))?;
            let target = Target::Class(class.index());
            self.prepare(world, target, &module, LayerKind::Patch).map_err(blame(name))?;
            mod_.patches.borrow_mut().push((class.index(), module));
        }
        Ok(())
    }

    pub(super) fn apply_patches(&self, world: &mut World, mod_: &Mod) -> Result<()> {
        let (patches, priority) = (mod_.patches.borrow().clone(), mod_.manifest.priority);
        for (class, module) in patches {
            let target = Target::Class(class);
            let layer = self.attach(world, target, &module, LayerKind::Patch, priority, None);
            let layer = layer.map_err(|error| name_mod(error, mod_.name()))?;
            self.note_layer(world, &mod_.scope, &module, &layer);
        }
        Ok(())
    }

    pub(crate) fn unload_mod(&self, world: &mut World, name: &str) -> Result<Vec<ModInfo>> {
        self.check(world)?;
        let _change = self.mods.begin_change()?;
        let mods = self.mods.with_dependents(name)?;
        let unloaded = mods.iter().map(|mod_| ModInfo::new(self, mod_)).collect();
        let failures = mods.iter().rev().filter_map(|mod_| self.remove_mod(world, mod_).err());
        let outcome = Error::gather(failures.collect());
        if self.check(world).is_ok() {
            self.restack(world);
        }
        outcome.map(|()| unloaded)
    }

    fn remove_mod(&self, world: &mut World, mod_: &Rc<Mod>) -> Result<()> {
        let mut failures = Vec::new();
        self.take_layers(world, mod_, &mut failures);
        self.mods.list.borrow_mut().retain(|other| !Rc::ptr_eq(other, mod_));
        self.close_mod(world, mod_);
        Error::gather(failures)
    }

    /// Ends what waits on a mod's behalf, and lets go of its modules. Its layers are off by now.
    pub(super) fn close_mod(&self, world: &mut World, mod_: &Mod) {
        let modules = mod_.scope.modules.take();
        mod_.scope.leaving.set(true);
        let owns = |id| modules.values().any(|module| module.id == id);
        self.end_subscriptions(|waiting| {
            waiting.module.is_some_and(owns)
                || waiting.maker.as_ptr() == Rc::as_ptr(&mod_.scope)
                || matches!(waiting.origin, Origin::File(id) | Origin::Initialize(id, _) if owns(id))
        });
        Layers::of(world).sweep();
    }
}
