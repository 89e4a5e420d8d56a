//! Mods that have been found, and have not run.

use std::fmt;
use std::path::Path;
use std::rc::Rc;

use overlua_reflect::__private::{ErrorExt, did_you_mean};
use overlua_reflect::{Error, ErrorKind, IntoValue, Result};

use super::package::Kind;
use super::{Discovery, ModFailure, ModInfo, Package};
use crate::source::Source;

/// Mods whose manifests have been read, for [`Scripts::load_mod_set`](crate::Scripts::load_mod_set).
/// It needs no world and runs no script, so a menu can show the mods, choose among them and change
/// their settings first.
///
/// ```
/// use overlua::prelude::*;
/// use overlua::{MemorySource, ModSet};
///
/// let files = MemorySource::new().with("mod.json", r#"{ "name": "base", "version": "1" }"#);
/// let mut set = ModSet::new();
/// set.add_source("built-in", files)?;
/// set.retain(|found| found.name() != "cheats");
///
/// let mut world = World::new(Registry::new());
/// let scripts = Scripts::builder().attach(&mut world)?;
/// assert_eq!(scripts.load_mod_set(&mut world, &set)?.to_string(), "loaded base 1.0.0");
/// # Ok::<(), overlua::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct ModSet {
    pub(super) found: Discovery,
}

impl ModSet {
    /// A set with no mods.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds what [`load_mods`](crate::Scripts::load_mods) would find in `directory`.
    ///
    /// # Errors
    /// `directory` cannot be read. A mod that cannot is listed in [`failed`](Self::failed).
    pub fn add_directory(&mut self, directory: impl AsRef<Path>) -> Result<()> {
        let Discovery { packages, unread, skipped } = Package::discover(directory.as_ref())?;
        self.found.packages.extend(packages);
        self.found.unread.extend(unread);
        self.found.skipped.extend(skipped);
        Ok(())
    }

    /// Adds the mod in a folder or, with the feature `zip`, in a zip.
    ///
    /// # Errors
    /// The zip or the manifest cannot be read.
    pub fn add_mod(&mut self, path: impl AsRef<Path>) -> Result<ModInfo> {
        Package::read(path.as_ref()).map(|package| self.add(package))
    }

    /// Adds the mod whose `mod.json` is at the top of `source`. `label` stands for its folder in
    /// errors and in [`ModInfo::folder`].
    ///
    /// # Errors
    /// The manifest cannot be read.
    pub fn add_source(&mut self, label: &str, source: impl Source) -> Result<ModInfo> {
        Package::new(label.as_ref(), Rc::new(source), Kind::Source).map(|found| self.add(found))
    }

    fn add(&mut self, package: Package) -> ModInfo {
        let info = ModInfo::unloaded(&package);
        self.found.packages.push(package);
        info
    }

    /// The mods, in the order in which they were added.
    pub fn mods(&self) -> Vec<ModInfo> {
        self.found.packages.iter().map(ModInfo::unloaded).collect()
    }

    /// The mods that [`add_directory`](Self::add_directory) has found, and could not read.
    pub fn failed(&self) -> &[ModFailure] {
        &self.found.unread
    }

    /// Keeps only the mods for which `keep` is true.
    pub fn retain(&mut self, mut keep: impl FnMut(&ModInfo) -> bool) {
        self.found.packages.retain(|package| keep(&ModInfo::unloaded(package)));
    }

    /// Sets the value that a mod's setting has when the mod loads. [`Value::Nil`](crate::Value::Nil)
    /// stands for the default.
    ///
    /// # Errors
    /// There is no such mod or setting, the value does not fit, or two mods have that name.
    pub fn set_setting(
        &mut self,
        mod_name: &str,
        setting: &str,
        value: impl IntoValue,
    ) -> Result<()> {
        let manifests = self.found.packages.iter_mut().map(|package| &mut package.manifest);
        let (mut named, others): (Vec<_>, Vec<_>) =
            manifests.partition(|manifest| manifest.name.as_str() == mod_name);
        match &mut named[..] {
            [manifest] => manifest.settings.set(mod_name, setting, value.to_data()),
            [] => {
                let near = did_you_mean(mod_name, others.iter().map(|other| other.name.as_str()));
                Err(Error::new(ErrorKind::NotFound, format!("there is no mod `{mod_name}`{near}")))
            }
            _ => Err(Error::new(ErrorKind::Invalid, format!("two mods are named `{mod_name}`"))),
        }
    }
}

impl fmt::Debug for ModSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let folders = Vec::from_iter(self.found.packages.iter().map(|package| &package.folder));
        f.debug_tuple("ModSet").field(&folders).finish()
    }
}
