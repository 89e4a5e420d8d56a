//! The host's calls for mods.

use std::path::Path;

use overlua_reflect::{IntoValue, Result, World};

use super::Scripts;
use crate::mods::{ModInfo, ModReport, ModSet};

impl Scripts {
    /// Loads the mod in each folder of `directory`, and with the feature `zip` in each zip, in an
    /// order that depends only on the manifests.
    ///
    /// A mod that fails stops only itself and its dependents, and the report says why.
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

    /// Loads the mods of a set, as [`load_mods`](Self::load_mods) does those of a directory.
    ///
    /// # Errors
    /// Mods are being loaded, unloaded or reloaded already.
    pub fn load_mod_set(&self, world: &mut World, set: &ModSet) -> Result<ModReport> {
        self.parts.mods.load_set(world, set)
    }

    /// Changes a loaded mod's setting. Its scripts see the value from their next read on, and a
    /// reload keeps it. [`Value::Nil`](crate::Value::Nil) stands for the default.
    ///
    /// # Errors
    /// There is no such mod or setting, or the value does not fit.
    pub fn set_mod_setting(
        &self,
        mod_name: &str,
        setting: &str,
        value: impl IntoValue,
    ) -> Result<()> {
        self.parts.mods.set_setting(mod_name, setting, value.to_data())
    }

    /// Loads the mod in a folder or zip. Its patches take the place that they would have if it had been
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
    /// No such mod is loaded, or an `OnUnload` or `Deinitialize` fails. A failing hook does not
    /// keep its mod.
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
