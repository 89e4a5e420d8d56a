//! Loading and unloading.

use std::cell::{OnceCell, RefCell};
use std::path::Path;
use std::rc::Rc;

use overlua_override::__private::{Layers, Target};
use overlua_override::LayerKind;
use overlua_reflect::__private::{ErrorExt, WorldInternals};
use overlua_reflect::{Error, Result, World};
use rustc_hash::FxHashSet;

use super::conflicts::warn_of_shared_helpers;
use super::library::Hooks;
use super::order::{dependency_failed, plan};
use super::placement::{self, take_layers};
use super::relations::named_by;
use super::{Discovery, Mod, ModFailure, ModInfo, ModReport, ModSet, Mods, Package};
use crate::binding::content::{Series, declare};
use crate::binding::{Module, attach, check_against};
use crate::loader::define_globals;
use crate::scope::{Origin, Scope, Transaction, name_mod};
use crate::vm::Part;

impl Mods {
    /// Loads the mod in each folder of `directory`.
    pub(crate) fn load_all(&self, world: &mut World, directory: &Path) -> Result<ModReport> {
        self.load_found(world, &Package::discover(directory)?)
    }

    pub(crate) fn load_set(&self, world: &mut World, set: &ModSet) -> Result<ModReport> {
        self.load_found(world, &set.found)
    }

    fn load_found(&self, world: &mut World, found: &Discovery) -> Result<ModReport> {
        let Discovery { packages, unread, skipped } = found;
        let mut report = self.load_packages(world, packages)?;
        skipped.iter().for_each(|stray| self.binder.vm().warn(stray.to_string()));
        report.skipped.clone_from(skipped);
        report.failed.extend_from_slice(unread);
        report.failed.sort_by(|a, b| a.folder().cmp(b.folder()));
        Ok(report)
    }

    pub(crate) fn load_one(&self, world: &mut World, folder: &Path) -> Result<ModInfo> {
        let packages = &[Package::read(folder)?];
        Ok(self.load_packages(world, packages)?.into_result()?.remove(0))
    }

    fn load_packages(&self, world: &mut World, new: &[Package]) -> Result<ModReport> {
        self.binder.vm().check(world)?;
        let _change = self.begin_change()?;
        let loaded = self.all();
        let plan = plan(
            &Vec::from_iter(loaded.iter().map(|mod_| &mod_.manifest)),
            &Vec::from_iter(new.iter().map(|package| &package.manifest)),
        );
        plan.warnings.iter().for_each(|(_, warning)| self.binder.vm().warn(warning.to_string()));
        let failure = |Package { manifest, folder, .. }: &Package, error| {
            ModFailure::new(Some(manifest.name.as_str()), folder.clone(), error)
        };
        let failed = plan.failures.into_iter().map(|(index, error)| failure(&new[index], error));
        let mut report =
            ModReport { loaded: Vec::new(), failed: failed.collect(), skipped: Vec::new() };
        for package in plan.order.iter().map(|&index| &new[index]) {
            match self.load_package(world, package) {
                Ok(mod_) => report.loaded.push(self.info(&mod_)),
                Err(error) => report.failed.push(failure(package, error)),
            }
        }
        self.binder.vm().check(world)?;
        self.patch_newcomers(world, &report.loaded)?;
        self.restack(world);
        Ok(report)
    }

    fn load_package(&self, world: &mut World, package: &Package) -> Result<Rc<Mod>> {
        let manifest = &package.manifest;
        let mut depends = manifest.depends.iter().map(|(name, _)| name);
        if let Some(missing) =
            depends.find(|name| self.binder.scopes().find_mod(name.as_str()).is_err())
        {
            return Err(dependency_failed(manifest, missing));
        }
        let mod_ = self.open_mod(package)?;
        let scopes = self.binder.scopes();
        self.list.borrow_mut().push(mod_.clone());
        scopes.admit(&mod_.scope);
        Series::run(&self.binder, world, |world, series| {
            Transaction::begin(scopes).run(scopes, world, |world, transaction| {
                transaction.on_failure(|world| self.remove_mod(world, &mod_));
                self.run_files(world, &mod_)?;
                self.apply_patches(world, &mod_)?;
                series.verify(world).map_err(|error| name_mod(error, mod_.name()))?;
                self.start(world, &mod_)
            })
        })?;
        Ok(mod_)
    }

    /// Puts the mods, and their patches, in the order that their manifests ask for.
    pub(super) fn restack(&self, world: &mut World) {
        let mut mods = self.all();
        if placement::restack(world, &mut mods) {
            self.follow_order(world);
        }
        warn_of_shared_helpers(self.binder.vm(), world, &mods);
        self.list.replace(mods);
    }

    /// Works the defaults out again, after patches have changed places.
    pub(super) fn follow_order(&self, world: &mut World) {
        if let Err(error) = declare(&self.binder, world, None, None) {
            self.binder.vm().warn(error.message().into());
        }
    }

    /// Gives a mod its scope. None of its code runs.
    pub(super) fn open_mod(&self, package: &Package) -> Result<Rc<Mod>> {
        let name = package.manifest.name.as_str();
        let open = || {
            let dependencies = package.manifest.uses().map(|name| name.as_str().into());
            let scope = Scope::new(
                Some(name.into()),
                vec![package.source()],
                self.binder.vm().table()?,
                dependencies.collect(),
            );
            self.strikes.forgive(&scope.qualify(""));
            self.environments.init_globals(&scope)?;
            define_globals(&self.loader, &scope).map(|()| scope)
        };
        Ok(Rc::new(Mod {
            scope: open().map_err(|error| name_mod(error, name))?,
            manifest: package.manifest.clone(),
            package: package.clone(),
            settings: package.manifest.settings.clone().into(),
            settings_cache: OnceCell::new(),
            hooks: Hooks::default(),
            classes: RefCell::default(),
            patches: RefCell::default(),
        }))
    }

    /// Runs the files of the classes, `main` and the files of the patches,
    /// and checks those against their classes.
    pub(super) fn run_files(&self, world: &mut World, mod_: &Mod) -> Result<()> {
        let manifest = &mod_.manifest;
        let blame =
            |at| move |error: Error| name_mod(error.located(manifest.place(at)), mod_.name());
        self.define_classes(world, mod_)?;
        let mut patches = Vec::new();
        for (name, module) in &manifest.patches {
            patches.extend(
                self.patched_class(world, mod_, name)
                    .map_err(blame(name))?
                    .map(|class| (class, module)),
            );
        }
        if let Some(main) = &manifest.main {
            self.loader.require(world, &mod_.scope, main.as_str()).map_err(blame(main))?;
        }
        patches.sort_by_key(|(class, _)| {
            (world.catalog().is_scripts(*class), world.catalog().depth(*class))
        });
        for (class, name) in patches {
            let module =
                self.loader.require(world, &mod_.scope, name.as_str()).map_err(blame(name))?;
            let target = Target::Class(class);
            check_against(&self.binder, world, target, &module, LayerKind::Patch)
                .map_err(blame(name))?;
            mod_.patches.borrow_mut().push((class, module));
        }
        Ok(())
    }

    /// Attaches the patches on Rust's classes, the mod's own classes, and the patches on scripts'.
    pub(super) fn apply_patches(&self, world: &mut World, mod_: &Mod) -> Result<()> {
        let patches = mod_.patches.borrow().clone();
        let first_script =
            patches.partition_point(|(class, _)| !world.catalog().is_scripts(*class));
        self.attach_patches(world, mod_, &patches[..first_script])?;
        self.install_classes(world, mod_)?;
        self.attach_patches(world, mod_, &patches[first_script..])
    }

    pub(super) fn attach_patches(
        &self,
        world: &mut World,
        mod_: &Mod,
        patches: &[(usize, Rc<Module>)],
    ) -> Result<()> {
        let priority = mod_.manifest.priority;
        for (class, module) in patches.iter().cloned() {
            let target = Target::Class(class);
            let layer =
                attach(&self.binder, world, target, &module, LayerKind::Patch, priority, None);
            let layer = layer.map_err(|error| name_mod(error, mod_.name()))?;
            mod_.scope.note_layer(world, module.script(), &layer);
        }
        Ok(())
    }

    pub(crate) fn unload(&self, world: &mut World, name: &str) -> Result<Vec<ModInfo>> {
        self.binder.vm().check(world)?;
        let _change = self.begin_change()?;
        let mods = self.with_dependents(name)?;
        let unloaded = mods.iter().map(|mod_| self.info(mod_)).collect();
        let failures = mods.iter().rev().flat_map(|mod_| {
            let mut failures = self.announce_unload(world, mod_);
            failures.extend(self.remove_mod(world, mod_).err());
            failures
        });
        let outcome = Error::gather(failures.collect());
        if self.binder.vm().check(world).is_ok() && self.have_ordered_others(&mods) {
            self.restack(world);
        }
        outcome.map(|()| unloaded)
    }

    /// Whether a manifest ties one of these unloaded mods to a loaded one. If none does, the rest
    /// lie as they would have without them.
    fn have_ordered_others(&self, gone: &[Rc<Mod>]) -> bool {
        let names: FxHashSet<&str> = gone.iter().map(|mod_| mod_.name()).collect();
        let named: FxHashSet<&str> =
            gone.iter().flat_map(|mod_| named_by(&mod_.manifest)).collect();
        self.list.borrow().iter().any(|mod_| {
            named.contains(mod_.name()) || named_by(&mod_.manifest).any(|name| names.contains(name))
        })
    }

    fn remove_mod(&self, world: &mut World, mod_: &Rc<Mod>) -> Result<()> {
        let mut failures = Vec::new();
        take_layers(world, mod_, &mut failures);
        failures.extend(self.remove_classes(world, mod_).err());
        self.list.borrow_mut().retain(|other| !Rc::ptr_eq(other, mod_));
        self.binder.scopes().dismiss(&mod_.scope);
        self.close_mod(world, mod_);
        Error::gather(failures)
    }

    /// Ends what waits on a mod's behalf, and lets go of its modules. Its layers are off by now.
    pub(super) fn close_mod(&self, world: &mut World, mod_: &Mod) {
        let modules = self.loader.namespaces().take_scope(&mod_.scope);
        mod_.scope.set_leaving(true);
        let ids: FxHashSet<u64> = modules.iter().map(|module| module.id()).collect();
        self.binder.scopes().subscriptions().end_all(|waiting| {
            waiting.script().is_some_and(|id| ids.contains(&id))
                || waiting.is_made_by(&mod_.scope)
                || matches!(waiting.origin(), Origin::File(id) | Origin::Hook(id, _) if ids.contains(&id))
        });
        Layers::of(world).sweep();
    }
}
