//! Replacing mods by their new versions, all or nothing.
//!
//! The new files run first, while the old layers are only suspended, so a broken file costs the
//! old version nothing. Then the old layers leave and the new ones enter.

use std::cell::RefCell;
use std::rc::Rc;

use overlua_override::__private::{LayerSource, Layers, SourceId};
use overlua_reflect::__private::ErrorExt;
use overlua_reflect::{Error, ErrorKind, Result, World};

use super::order::plan;
use super::placement::{Placement, placements, placements_of, take_layers};
use super::{Mod, ModInfo, Mods};
use crate::binding::content::Series;
use crate::binding::{Module, attach};
use crate::scope::{Transaction, name_mod};
use crate::vm::Part;

/// One replacement of mods in progress.
struct Replacement<'a> {
    mods: &'a Mods,
    old: Vec<Rc<Mod>>,
    new: Vec<Rc<Mod>>,
    /// All mods, with the old versions and with the new.
    before: Vec<Rc<Mod>>,
    after: Vec<Rc<Mod>>,
    /// Where the old versions' layers lay.
    placements: Vec<Placement>,
    /// Those that have been taken off, apart from the manifests' patches. `None` while all are on.
    taken: RefCell<Option<Vec<Placement>>>,
}

impl Mods {
    /// Starts a mod and its dependents afresh from their folders.
    pub(crate) fn reload(&self, world: &mut World, name: &str) -> Result<ModInfo> {
        let scopes = self.binder.scopes();
        scopes.vm().check(world)?;
        let _change = self.begin_change()?;
        let old = self.with_dependents(name)?;
        let mut others = self.all();
        others.retain(|mod_| !old.iter().any(|going| Rc::ptr_eq(going, mod_)));
        let new = successors(self, &old, &others)?;
        let replacement = Replacement {
            mods: self,
            before: self.all(),
            after: [others, new.clone()].concat(),
            placements: old.iter().flat_map(|mod_| placements_of(world, mod_)).collect(),
            taken: RefCell::new(None),
            old,
            new,
        };
        let replaced = Series::run(&self.binder, world, |world, series| {
            Transaction::begin(scopes).run(scopes, world, |world, transaction| {
                transaction.on_failure(|world| replacement.undo(world));
                replacement.apply(world)?;
                series.verify(world)
            })
        });
        replaced.map_err(|error| name_mod(error, name))?;
        let Replacement { old, new, placements, .. } = &replacement;
        new.iter().for_each(|mod_| mod_.keep_classes(world));
        for mod_ in old {
            if let Err(error) = self.remove_classes(world, mod_) {
                scopes.vm().warn(error.message().into());
            }
            self.close_mod(world, mod_);
        }
        for (old, new) in old.iter().flat_map(|old| new.iter().map(move |new| (old, new))) {
            if old.name() == new.name() {
                inherit_places(world, placements, old, new);
            }
        }
        self.restack(world);
        self.follow_order(world);
        Ok(self.info(&*self.find(name)?))
    }
}

impl Replacement<'_> {
    fn apply(&self, world: &mut World) -> Result<()> {
        let Self { mods, old, new, placements, .. } = self;
        placements.iter().for_each(|placed| placed.adjust(world, |to| to.suspended = true));
        self.put_in_force(&self.after);
        new.iter().try_for_each(|mod_| mods.run_files(world, mod_))?;
        for placed in placements
            .iter()
            .filter(|placed| !placed.is_class() && !old.iter().any(|m| placed.is_patch_of(m)))
        {
            self.successor_of(world, &placed.module)?;
        }
        self.put_in_force(&self.before);
        reinstate(world, placements);
        let mut failures = Vec::new();
        for mod_ in old.iter().rev() {
            failures.extend(mods.announce_unload(world, mod_));
            let layers = take_layers(world, mod_, &mut failures);
            let further =
                layers.into_iter().filter(|placed| !placed.is_class() && !placed.is_patch_of(mod_));
            self.taken.borrow_mut().get_or_insert_default().extend(further);
        }
        // A version whose `Deinitialize` is broken must still give way to the mended one.
        failures.iter().for_each(|error| mods.binder.vm().warn(error.message().into()));
        self.put_in_force(&self.after);
        new.iter().try_for_each(|mod_| mods.apply_patches(world, mod_))?;
        for placement in self.taken.borrow().iter().flatten() {
            if let Some(module) = self.successor_of(world, &placement.module)? {
                self.put_back(world, placement, &module)?;
            }
        }
        Ok(())
    }

    fn undo(&self, world: &mut World) -> Result<()> {
        self.mods.binder.scopes().accounts().allowance().renew();
        let mut failures = Vec::new();
        self.put_in_force(&self.after);
        for mod_ in self.new.iter().rev() {
            take_layers(world, mod_, &mut failures);
            failures.extend(self.mods.remove_classes(world, mod_).err());
            self.mods.close_mod(world, mod_);
        }
        self.put_in_force(&self.before);
        if let Some(taken) = self.taken.take() {
            self.old.iter().for_each(|mod_| mod_.scope.set_leaving(false));
            let mut outcomes: Vec<_> =
                self.old.iter().map(|mod_| self.mods.apply_patches(world, mod_)).collect();
            outcomes
                .extend(taken.iter().map(|placed| self.put_back(world, placed, &placed.module)));
            let stays_off =
                |error: Error| error.context("after a failed reload, a layer stays off");
            failures.extend(outcomes.into_iter().filter_map(Result::err).map(stays_off));
        }
        reinstate(world, &self.placements);
        self.mods.follow_order(world);
        Error::gather(failures)
    }

    /// Makes names and chunks stand for these mods' modules.
    fn put_in_force(&self, mods: &[Rc<Mod>]) {
        let scopes = self.mods.binder.scopes();
        self.mods.list.replace(mods.to_vec());
        for mod_ in mods {
            scopes.admit(&mod_.scope);
            for module in self.mods.loader.namespaces().of_scope(&mod_.scope) {
                scopes.scripts().claim_chunk(module.script());
            }
        }
    }

    /// What a module's name stands for now. `None` if its file is gone, or is not a mod's.
    fn successor_of(&self, world: &mut World, module: &Module) -> Result<Option<Rc<Module>>> {
        if module.owner().is_none() {
            return Ok(None);
        }
        self.mods
            .loader
            .try_require(world, self.mods.binder.scopes().host(), module.name())
            .map(Result::ok)
    }

    /// Attaches `module` where `placement` was, unless a hook has done so.
    fn put_back(
        &self,
        world: &mut World,
        placement: &Placement,
        module: &Rc<Module>,
    ) -> Result<()> {
        let Placement { target, attachment: was, .. } = placement;
        let Ok(present) = Layers::of(world).attachments(world, *target) else { return Ok(()) };
        if !present.iter().any(|other| other.is(was.kind, SourceId::of(&**module))) {
            attach(&self.mods.binder, world, *target, module, was.kind, was.priority, None)?;
            let now = Placement { module: module.clone(), ..placement.clone() };
            now.adjust(world, |to| to.sequence = was.sequence);
        }
        Ok(())
    }
}

/// The mods that the folders of `old` hold now, in the order to load them.
fn successors(mods: &Mods, old: &[Rc<Mod>], others: &[Rc<Mod>]) -> Result<Vec<Rc<Mod>>> {
    let mut packages = Vec::new();
    for mod_ in old {
        let mut package = mod_.package.read_again().map_err(|e| name_mod(e, mod_.name()))?;
        let manifest = &package.manifest;
        if manifest.name.as_str() != mod_.name() {
            let cause = format!("was loaded as `{}`; unload that, and load this", mod_.name());
            return Err(manifest.error(&manifest.name, ErrorKind::Invalid, cause));
        }
        for lost in package.manifest.settings.inherit(mod_.name(), &mod_.settings.borrow()) {
            mods.binder.vm().warn(format!("a reload drops a value: {}", lost.message()));
        }
        packages.push(package);
    }
    let plan = plan(
        &Vec::from_iter(others.iter().map(|mod_| &mod_.manifest)),
        &Vec::from_iter(packages.iter().map(|package| &package.manifest)),
    );
    Error::gather(plan.failures.into_iter().map(|(_, error)| error).collect())?;
    plan.warnings.iter().for_each(|(_, warning)| mods.binder.vm().warn(warning.to_string()));
    plan.order.into_iter().map(|index| mods.open_mod(&packages[index])).collect()
}

/// Gives layers the places and the states that they had.
fn reinstate(world: &mut World, before: &[Placement]) {
    for placement in before {
        placement.adjust(world, |to| *to = placement.attachment.clone());
    }
}

/// Gives each patch of `new` the place in time that the patch of `old` had on its class.
fn inherit_places(world: &mut World, before: &[Placement], old: &Mod, new: &Mod) {
    for patch in placements(world, false).iter().filter(|patch| patch.is_patch_of(new)) {
        if let Some(was) =
            before.iter().find(|was| was.target == patch.target && was.is_patch_of(old))
        {
            patch.adjust(world, |to| to.sequence = was.attachment.sequence);
        }
    }
}
