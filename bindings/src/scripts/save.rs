//! The host's calls for saves.

use std::rc::Rc;

use overlua_reflect::{Result, World};

use super::Scripts;
use crate::save::{LoadReport, Runtime, Save};

impl Scripts {
    /// Saves the world with the state of its scripts and mods. No script runs. What cannot be saved
    /// is left out, with a warning and an entry in [`Save::losses`].
    ///
    /// # Errors
    /// A script, a layer or a tick is running, or an object could not be loaded again.
    pub fn save(&self, world: &mut World) -> Result<Save> {
        let save = self.capture(world)?;
        save.losses().iter().for_each(|loss| self.vm().warn(loss.to_string()));
        Ok(save)
    }

    /// Loads a save into the world that [`Save::world`] has given, once that is set up as for a new
    /// game but has no objects of the host's. Then it runs the mods' migrations, each layer's
    /// `OnLoad` or `Initialize`, the spawn observers, and `OnStart` of the mods that are new.
    ///
    /// # Errors
    /// The world is another one or has objects, a class is gone, a property's value no longer
    /// converts, the save is [damaged](crate::SaveError::Damaged), or a script fails. The world is
    /// then partly loaded, and is good only to be dropped.
    pub fn load(&self, world: &mut World, save: &Save) -> Result<LoadReport> {
        self.vm().check(world)?;
        let keep = |kept| _ = self.parts.kept.replace(Some(Rc::new(kept)));
        let report = save.load_scripts(world, self.runtime(), keep)?;
        report.losses().iter().for_each(|loss| self.vm().warn(loss.to_string()));
        Ok(report)
    }

    /// A hash of all that [`save`](Self::save) would hold, which takes about as long to get. Two
    /// games in the same state have the same one, in any process. Another version of Overlua may
    /// give another.
    ///
    /// # Errors
    /// As for [`save`](Self::save).
    pub fn state_hash(&self, world: &World) -> Result<u64> {
        self.capture(world)?.state_hash()
    }

    /// A save that warns of nothing.
    pub(crate) fn capture(&self, world: &World) -> Result<Save> {
        self.vm().check(world)?;
        let kept = self.parts.kept.borrow().clone();
        Save::of_scripts(world, self.runtime(), kept.as_deref())
    }

    fn runtime(&self) -> Runtime<'_> {
        let parts = &*self.parts;
        Runtime {
            binder: &parts.binder,
            loader: &parts.loader,
            events: &parts.events,
            time: &parts.time,
            mods: &parts.mods,
        }
    }
}
