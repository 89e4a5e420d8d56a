//! The hooks of mods that a load runs.

use std::rc::Rc;

use overlua_reflect::{Result, World};
use semver::Version;

use super::library::author;
use super::{Mod, Mods};
use crate::sandbox::Environments;
use crate::scope::Scope;

impl Mods {
    pub(crate) fn environments(&self) -> &Environments {
        &self.environments
    }

    pub(crate) fn is_changing(&self) -> bool {
        self.changing.get()
    }

    /// The scope and the version of each loaded mod, from the lowest up.
    pub(crate) fn versions(&self) -> Vec<(Rc<Scope>, Version)> {
        let describe = |mod_: &Rc<Mod>| (mod_.scope.clone(), mod_.manifest.version.clone());
        self.list.borrow().iter().map(describe).collect()
    }

    /// The mods that have joined this game, loaded or not, in no fixed order.
    pub(crate) fn started(&self) -> Vec<String> {
        self.started.borrow().iter().cloned().collect()
    }

    pub(crate) fn mark_started(&self, name: &str) {
        self.started.borrow_mut().insert(name.into());
    }

    /// Runs each mod's migrations for the versions after the one that `saved` gives for it.
    pub(crate) fn migrate(
        &self,
        world: &mut World,
        saved: impl Fn(&str) -> Option<Version>,
    ) -> Result<()> {
        for mod_ in self.all() {
            let Some(old) = saved(mod_.name()) else { continue };
            let mut due = mod_.hooks.migrate.borrow().clone();
            due.retain(|(version, _)| old < *version);
            due.sort_by(|a, b| a.0.cmp(&b.0));
            due.iter().try_for_each(|(_, hook)| self.call_hook(world, &mod_, hook))?;
        }
        Ok(())
    }

    /// Runs the `OnStart` functions that have waited for a load, of the mods that are new to the game.
    pub(crate) fn start_waiting(&self, world: &mut World) -> Result<()> {
        let scopes = self.binder.scopes();
        self.all().iter().try_for_each(|mod_| {
            self.start(world, mod_)
                .or_else(|error| scopes.blame().callback_failed(scopes, world, error, author(mod_)))
        })
    }
}
