//! What a host learns about its mods.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use overlua_reflect::__private::ErrorExt;
use overlua_reflect::{Error, Result};

use super::manifest::{About, Name};
use super::{Mod, ModSetting, Package};
use crate::scope::Usage;

/// A mod, as it was when this was asked for. It displays as its name and version.
#[derive(Clone, Debug)]
pub struct ModInfo {
    name: String,
    version: String,
    about: About,
    folder: PathBuf,
    settings: Vec<ModSetting>,
    depends: Vec<(String, String)>,
    optional: Vec<(String, String)>,
    conflicts: Vec<(String, String)>,
    usage: Usage,
}

impl ModInfo {
    pub(super) fn new(mod_: &Mod, usage: Usage) -> Self {
        let settings = mod_.settings.borrow().all().to_vec();
        Self { settings, usage, ..Self::unloaded(&mod_.package) }
    }

    pub(super) fn unloaded(Package { manifest, folder, .. }: &Package) -> Self {
        let texts = |ranges: &[(Name, semver::VersionReq)]| {
            ranges.iter().map(|(name, range)| (name.to_string(), range.to_string())).collect()
        };
        Self {
            name: manifest.name.to_string(),
            version: manifest.version.to_string(),
            about: manifest.about.clone(),
            folder: folder.clone(),
            settings: manifest.settings.all().to_vec(),
            depends: texts(&manifest.depends),
            optional: texts(&manifest.optional),
            conflicts: texts(&manifest.conflicts),
            usage: Usage::default(),
        }
    }

    /// The name in its manifest.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its version, such as `1.2.0`.
    pub fn version(&self) -> &str {
        &self.version
    }

    /// The description in its manifest.
    pub fn description(&self) -> Option<&str> {
        self.about.description.as_deref()
    }

    /// The mod's name to show to players, if its manifest gives one.
    pub fn title(&self) -> Option<&str> {
        self.about.title.as_deref()
    }

    /// The author in the mod's manifest. Several are joined by commas.
    pub fn author(&self) -> Option<&str> {
        self.about.author.as_deref()
    }

    /// The homepage in the mod's manifest. It is unchecked text, and need not be a safe address.
    pub fn homepage(&self) -> Option<&str> {
        self.about.homepage.as_deref()
    }

    /// The license in the mod's manifest.
    pub fn license(&self) -> Option<&str> {
        self.about.license.as_deref()
    }

    /// The `extra` in the mod's manifest, as JSON text.
    pub fn extra(&self) -> Option<&str> {
        self.about.extra.as_deref()
    }

    /// The mod's settings, in the order of its manifest.
    pub fn settings(&self) -> &[ModSetting] {
        &self.settings
    }

    /// The manifest's `depends`: the name and version range of each mod that this one needs.
    pub fn depends(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        self.depends.iter().map(|(name, range)| (&**name, &**range))
    }

    /// The manifest's `optional`: the name and version range of each mod that this one uses if it
    /// is there.
    pub fn optional(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        self.optional.iter().map(|(name, range)| (&**name, &**range))
    }

    /// The manifest's `conflicts`: the name and version range of each mod that this one cannot load
    /// with.
    pub fn conflicts(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        self.conflicts.iter().map(|(name, range)| (&**name, &**range))
    }

    /// The folder or zip that holds it, or the label of its source.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// How often its overrides have been called, from Rust or from Lua. Zero without
    /// [`profile_mods`](crate::ScriptsBuilder::profile_mods).
    pub fn call_count(&self) -> u64 {
        self.usage.calls
    }

    /// The time in those calls and in its hooks, listeners, timers and tasks, less the time in other
    /// mods' code below them.
    pub fn time(&self) -> Duration {
        self.usage.time
    }

    /// How many failures of its overrides, hooks, listeners, timers and tasks have reached the host
    /// or [`on_mod_error`](crate::ScriptsBuilder::on_mod_error).
    pub fn failure_count(&self) -> u64 {
        self.usage.failures
    }
}

impl fmt::Display for ModInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.name, self.version)
    }
}

/// A mod that did not load. It displays as its error's message.
#[derive(Clone, Debug)]
pub struct ModFailure {
    name: Option<String>,
    folder: PathBuf,
    error: Error,
}

impl ModFailure {
    pub(super) fn new(name: Option<&str>, folder: PathBuf, error: Error) -> Self {
        Self { name: name.map(Into::into), folder, error }
    }

    /// The name in its manifest, if that could be read.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// Its folder, or the file or link that was skipped.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Why it did not load.
    pub fn error(&self) -> &Error {
        &self.error
    }
}

impl fmt::Display for ModFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.error.message())
    }
}

/// What [`Scripts::load_mods`](crate::Scripts::load_mods) has loaded, and what it has not. It
/// displays as a line for each mod.
#[derive(Clone, Debug)]
#[must_use = "some mods may have failed to load"]
pub struct ModReport {
    pub(super) loaded: Vec<ModInfo>,
    pub(super) failed: Vec<ModFailure>,
    pub(super) skipped: Vec<ModFailure>,
}

impl ModReport {
    /// The mods that loaded, first to last.
    pub fn loaded(&self) -> &[ModInfo] {
        &self.loaded
    }

    /// The mods that did not, by folder.
    pub fn failed(&self) -> &[ModFailure] {
        &self.failed
    }

    /// The files and links that look like mods but are no folders, such as a loose script, and
    /// each zip that gives way to a folder. They are no failures to [`into_result`](Self::into_result).
    pub fn skipped(&self) -> &[ModFailure] {
        &self.skipped
    }

    /// The mods that loaded, or an error that holds every failure. Either way they stay loaded.
    pub fn into_result(self) -> Result<Vec<ModInfo>> {
        Error::gather(self.failed.into_iter().map(|failure| failure.error).collect())?;
        Ok(self.loaded)
    }
}

impl fmt::Display for ModReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let loaded = self.loaded.iter().map(|mod_| format!("loaded {mod_}"));
        let failed = self.failed.iter().map(|failure| format!("failed: {failure}"));
        let skipped = self.skipped.iter().map(|stray| format!("skipped: {stray}"));
        f.write_str(&Vec::from_iter(loaded.chain(failed).chain(skipped)).join("\n"))
    }
}
