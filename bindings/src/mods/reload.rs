//! Replacing mods by their new versions, all or nothing.
//!
//! The new files run first, while the old layers are only suspended, so a broken file costs the
//! old version nothing. Then the old layers leave and the new ones enter.

use std::cell::RefCell;
use std::rc::Rc;

use overlua_override::__private::{Layers, Unit, UnitId};
use overlua_reflect::__private::ErrorExt;
use overlua_reflect::{Error, ErrorKind, Result, World};

use super::load::or_undo;
use super::order::plan;
use super::placement::{Placement, placements, placements_of};
use super::{Mod, Package};
use crate::modules::Module;
use crate::runtime::Runtime;
use crate::sandbox::name_mod;

impl Runtime {
    pub(crate) fn reload_mod(&self, world: &mut World, name: &str) -> Result<()> {
        self.check(world)?;
        let _change = self.mods.begin_change()?;
        let old = self.mods.with_dependents(name)?;
        let mut others = self.mods.all();
        others.retain(|mod_| !old.iter().any(|going| Rc::ptr_eq(going, mod_)));
        let new =
            self.successors(&old, &others).inspect_err(|_| self.put_in_force(&self.mods.all()))?;
        let (before, after) = (self.mods.all(), [others, new.clone()].concat());
        let lay: Vec<_> = old.iter().flat_map(|mod_| placements_of(world, mod_)).collect();
        // `None` for as long as the old layers are on.
        let taken = RefCell::new(None);

        let replace = |world: &mut World| {
            lay.iter().for_each(|placed| placed.adjust(world, |to| to.suspended = true));
            self.put_in_force(&after);
            new.iter().try_for_each(|mod_| self.run_files(world, mod_))?;
            for placed in lay.iter().filter(|placed| !old.iter().any(|m| placed.is_patch_of(m))) {
                self.successor_of(world, &placed.module)?;
            }
            self.put_in_force(&before);
            reinstate(world, &lay);
            let mut failures = Vec::new();
            for mod_ in old.iter().rev() {
                let layers = self.take_layers(world, mod_, &mut failures);
                let further = layers.into_iter().filter(|placed| !placed.is_patch_of(mod_));
                taken.borrow_mut().get_or_insert_with(Vec::new).extend(further);
            }
            // A version whose `Deinitialize` is broken must still give way to the mended one.
            failures.iter().for_each(|error| self.warn(error.message().into()));
            self.put_in_force(&after);
            new.iter().try_for_each(|mod_| self.apply_patches(world, mod_))?;
            for placement in taken.borrow().iter().flatten() {
                if let Some(module) = self.successor_of(world, &placement.module)? {
                    self.put_back(world, placement, &module)?;
                }
            }
            Ok(())
        };
        let go_back = |world: &mut World| {
            self.put_in_force(&after);
            for mod_ in new.iter().rev() {
                self.take_layers(world, mod_, &mut Vec::new());
                self.close_mod(world, mod_);
            }
            self.put_in_force(&before);
            if let Some(taken) = taken.take() {
                old.iter().for_each(|mod_| mod_.scope.leaving.set(false));
                let mut outcomes: Vec<_> =
                    old.iter().map(|m| self.apply_patches(world, m)).collect();
                outcomes.extend(taken.iter().map(|p| self.put_back(world, p, &p.module)));
                for error in outcomes.into_iter().filter_map(Result::err) {
                    self.warn(format!(
                        "after a failed reload, a layer stays off: {}",
                        error.message()
                    ));
                }
            }
            reinstate(world, &lay);
        };
        or_undo(world, replace, go_back).map_err(|error| name_mod(error, name))?;

        old.iter().for_each(|mod_| self.close_mod(world, mod_));
        for (old, new) in old.iter().flat_map(|old| new.iter().map(move |new| (old, new))) {
            if old.name() == new.name() {
                inherit_places(world, &lay, old, new);
            }
        }
        self.restack(world);
        Ok(())
    }

    /// The mods that the folders of `old` hold now, in the order to load them.
    fn successors(&self, old: &[Rc<Mod>], others: &[Rc<Mod>]) -> Result<Vec<Rc<Mod>>> {
        let mut packages = Vec::new();
        for mod_ in old {
            let package = Package::read(&mod_.folder).map_err(|e| name_mod(e, mod_.name()))?;
            let manifest = &package.manifest;
            if manifest.name.as_str() != mod_.name() {
                let cause = format!("was loaded as `{}`; unload that, and load this", mod_.name());
                return Err(manifest.error(&manifest.name, ErrorKind::Invalid, cause));
            }
            packages.push(package);
        }
        let plan = plan(
            &Vec::from_iter(others.iter().map(|mod_| &mod_.manifest)),
            &Vec::from_iter(packages.iter().map(|package| &package.manifest)),
        );
        Error::gather(plan.failures.into_iter().map(|(_, error)| error).collect())?;
        plan.order.into_iter().map(|index| self.open_mod(&packages[index])).collect()
    }

    /// Makes names and chunks stand for these mods' modules.
    fn put_in_force(&self, mods: &[Rc<Mod>]) {
        self.mods.list.replace(mods.to_vec());
        for mod_ in mods {
            self.modules.claim_chunks(&mod_.scope);
            self.meter.admit(&mod_.scope);
        }
    }

    /// What a module's name stands for now. `None` if its file is gone, or is not a mod's.
    fn successor_of(&self, world: &mut World, module: &Module) -> Result<Option<Rc<Module>>> {
        if module.owner().is_none() {
            return Ok(None);
        }
        self.try_require(world, &self.modules.host, &module.name).map(Result::ok)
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
        if !present.iter().any(|other| other.is(was.kind, UnitId::of(&**module))) {
            self.attach(world, *target, module, was.kind, was.priority, None)?;
            let now = Placement { module: module.clone(), ..placement.clone() };
            now.adjust(world, |to| to.sequence = was.sequence);
        }
        Ok(())
    }
}

/// Gives layers the places and the states that they had.
fn reinstate(world: &mut World, lay: &[Placement]) {
    for placement in lay {
        placement.adjust(world, |to| *to = placement.attachment.clone());
    }
}

/// Gives each patch of `new` the place in time that the patch of `old` had on its class.
fn inherit_places(world: &mut World, lay: &[Placement], old: &Mod, new: &Mod) {
    for patch in placements(world, false).iter().filter(|patch| patch.is_patch_of(new)) {
        if let Some(was) = lay.iter().find(|was| was.target == patch.target && was.is_patch_of(old))
        {
            patch.adjust(world, |to| to.sequence = was.attachment.sequence);
        }
    }
}
