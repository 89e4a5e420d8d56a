//! The host's calls for mods.

use std::path::Path;

use overlua_reflect::{Result, World};

use super::Scripts;
use crate::mods::{ModInfo, ModReport};

impl Scripts {
    /// Loads the mod in each folder of `directory`, in an order that depends only on the
    /// manifests. A mod that fails stops only itself and its dependents, and the report says why.
    ///
    /// ```no_run
    /// use overlua::prelude::*;
    ///
    /// let mut world = World::new(Registry::new());
    /// let scripts = Scripts::builder().root("scripts").attach(&mut world)?;
    /// for failure in scripts.load_mods(&mut world, "mods")?.failed() {
    ///     eprintln!("{failure}");
    /// }
    /// # Ok::<(), overlua::Error>(())
    /// ```
    ///
    /// # Errors
    /// `directory` cannot be read.
    pub fn load_mods(&self, world: &mut World, directory: impl AsRef<Path>) -> Result<ModReport> {
        self.parts.mods.load_all(world, directory.as_ref())
    }

    /// Loads the mod in `folder`. Its patches take the place that they would have if it had been
    /// loaded together with the others.
    ///
    /// # Errors
    /// The mod does not load. Its layers, listeners, timers and tasks are then taken back.
    pub fn load_mod(&self, world: &mut World, folder: impl AsRef<Path>) -> Result<ModInfo> {
        self.parts.mods.load_one(world, folder.as_ref())
    }

    /// Takes back the layers, listeners, timers and tasks of a mod and of all that depend on it.
    /// Returns those mods in an order in which they can be loaded again.
    ///
    /// # Errors
    /// No such mod is loaded, or a `Deinitialize` fails. A failing hook does not keep its mod.
    pub fn unload_mod(&self, world: &mut World, name: &str) -> Result<Vec<ModInfo>> {
        self.parts.mods.unload(world, name)
    }

    /// Starts a mod and its dependents afresh from their folders, manifests included. Their layers
    /// keep their places.
    ///
    /// # Errors
    /// No such mod is loaded, or one of the new versions does not load. The old ones then stay.
    pub fn reload_mod(&self, world: &mut World, name: &str) -> Result<ModInfo> {
        self.parts.mods.reload(world, name)
    }

    /// The modules that [`suspend_after`](crate::ScriptsBuilder::suspend_after) has suspended, by
    /// names such as `hard_mode:patches.actor`.
    pub fn suspended_modules(&self) -> Vec<String> {
        self.parts.mods.suspended_modules()
    }

    /// Lets a suspended module run again. Its `Initialize` runs, without `args`, on the objects
    /// that have gone without it. For a module that is not suspended this does nothing.
    ///
    /// # Errors
    /// No such module is loaded, or an `Initialize` fails. The module is resumed even then.
    pub fn resume_module(&self, world: &mut World, name: &str) -> Result<()> {
        self.parts.mods.resume_module(world, name)
    }

    /// The loaded mods, from the lowest up. [`WorldOverrides`](crate::WorldOverrides) lists which
    /// of them overrides which function.
    pub fn mods(&self) -> Vec<ModInfo> {
        self.parts.mods.infos()
    }
}
