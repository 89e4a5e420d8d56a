//! The host's calls for mods.

use std::path::Path;

use overlua_reflect::{Result, World};

use super::{ModInfo, ModReport, Package};
use crate::Scripts;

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
        let (packages, unread) = Package::discover(directory.as_ref())?;
        let mut report = self.runtime().load_packages(world, packages)?;
        report.failed.extend(unread);
        report.failed.sort_by(|a, b| a.folder().cmp(b.folder()));
        Ok(report)
    }

    /// Loads the mod in `folder`. Its patches take the place that they would have if it had been
    /// loaded together with the others.
    ///
    /// # Errors
    /// The mod does not load. Its layers, listeners, timers and tasks are then taken back.
    pub fn load_mod(&self, world: &mut World, folder: impl AsRef<Path>) -> Result<ModInfo> {
        let packages = vec![Package::read(folder.as_ref())?];
        Ok(self.runtime().load_packages(world, packages)?.into_result()?.remove(0))
    }

    /// Takes back the layers, listeners, timers and tasks of a mod and of all that depend on it.
    /// Returns those mods in an order in which they can be loaded again.
    ///
    /// # Errors
    /// No such mod is loaded, or a `Deinitialize` fails. A failing hook does not keep its mod.
    pub fn unload_mod(&self, world: &mut World, name: &str) -> Result<Vec<ModInfo>> {
        self.runtime().unload_mod(world, name)
    }

    /// Starts a mod and its dependents afresh from their folders, manifests included. Their layers
    /// keep their places.
    ///
    /// # Errors
    /// No such mod is loaded, or one of the new versions does not load. The old ones then stay.
    pub fn reload_mod(&self, world: &mut World, name: &str) -> Result<ModInfo> {
        let runtime = self.runtime();
        runtime.reload_mod(world, name)?;
        Ok(ModInfo::new(runtime, &*runtime.mods.find(name)?))
    }

    /// The loaded mods, from the lowest up. [`WorldOverrides`](crate::WorldOverrides) lists which
    /// of them overrides which function.
    pub fn mods(&self) -> Vec<ModInfo> {
        let runtime = self.runtime();
        runtime.mods.all().iter().map(|mod_| ModInfo::new(runtime, mod_)).collect()
    }
}
