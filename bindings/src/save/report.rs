//! What a save or a load tells the host.

use std::fmt;

use overlua_reflect::{Root, Shared};

use super::format::{Document, Item, word};

/// Something that a save could not hold, or that a load has had no place for. It displays as a
/// sentence with the reason.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Loss {
    pub(super) scope: Option<String>,
    pub(super) path: String,
    pub(super) file: Option<String>,
    pub(super) line: Option<usize>,
    /// The end of a sentence whose subject is the path.
    pub(super) reason: String,
}

impl Loss {
    pub(super) fn new(path: impl Into<String>, reason: impl Into<String>) -> Self {
        Self { scope: None, path: path.into(), file: None, line: None, reason: reason.into() }
    }

    /// Takes its scope from the name of a module or a file, which may start with a mod's.
    pub(super) fn within(self, name: &str) -> Self {
        Self { scope: super::names::mod_of(name).map(String::from), ..self }
    }

    /// The mod that the lost item belongs to, or `None` for the host.
    pub fn mod_name(&self) -> Option<&str> {
        self.scope.as_deref()
    }

    /// The lost item's place in the save, such as `objects[3].fields.on_hit`.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// The script file of a lost function or task. Other losses may have none.
    pub fn file(&self) -> Option<&str> {
        self.file.as_deref()
    }

    /// The line of [`file`](Self::file) where the lost function starts.
    pub fn line(&self) -> Option<usize> {
        self.line
    }
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.path, self.reason)?;
        match (&self.file, self.line, &self.scope) {
            (Some(file), Some(line), _) => write!(f, " ({file}:{line})"),
            (Some(file), None, _) => write!(f, " ({file})"),
            (None, _, Some(scope)) => write!(f, " (mod `{scope}`)"),
            (None, _, None) => Ok(()),
        }
    }
}

/// A mod whose state a save has, as [`Save::mods`](crate::Save::mods) lists it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SavedMod {
    name: String,
    version: String,
    was_loaded: bool,
}

impl SavedMod {
    pub(super) fn read(document: &Document, name: &str, record: Item) -> Self {
        Self {
            name: name.into(),
            version: document.str_at(record, word::VERSION).unwrap_or_default().into(),
            was_loaded: !document.get(record, word::ABSENT).is_set(),
        }
    }

    /// The name in the mod's manifest.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The version of the mod that the saved state is from, such as `1.2.0`.
    pub fn version(&self) -> &str {
        &self.version
    }

    /// Whether the mod was loaded in the game that was saved. If not, its state is from an earlier
    /// save.
    pub fn was_loaded(&self) -> bool {
        self.was_loaded
    }
}

/// What a load has found. It holds the counted and the managed objects until it is dropped, so the
/// host has time to take its own `Shared` and `Root` again.
#[must_use = "dropping the report ends the counted objects that nothing else holds"]
pub struct LoadReport {
    pub(super) losses: Vec<Loss>,
    pub(super) absent_mods: Vec<String>,
    pub(super) new_mods: Vec<String>,
    pub(super) shared: Vec<Shared>,
    pub(super) roots: Vec<Root>,
}

impl LoadReport {
    pub(super) fn new() -> Self {
        Self {
            losses: Vec::new(),
            absent_mods: Vec::new(),
            new_mods: Vec::new(),
            shared: Vec::new(),
            roots: Vec::new(),
        }
    }

    /// What the save has, and today's game has no place for: a property that is gone, say.
    pub fn losses(&self) -> &[Loss] {
        &self.losses
    }

    /// The mods that the save has and that are not loaded. Later saves keep their state.
    pub fn absent_mods(&self) -> &[String] {
        &self.absent_mods
    }

    /// The loaded mods whose state the save lacks.
    pub fn new_mods(&self) -> &[String] {
        &self.new_mods
    }
}

/// One line for each finding, and nothing if there is none.
impl fmt::Display for LoadReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let absent = self
            .absent_mods
            .iter()
            .map(|name| format!("mod `{name}` is absent, and its state is kept"));
        let new = self.new_mods.iter().map(|name| format!("mod `{name}` is new"));
        let lines = absent.chain(new).chain(self.losses.iter().map(Loss::to_string));
        f.write_str(&lines.collect::<Vec<_>>().join("\n"))
    }
}

impl fmt::Debug for LoadReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LoadReport")
            .field("losses", &self.losses)
            .field("absent_mods", &self.absent_mods)
            .field("new_mods", &self.new_mods)
            .finish_non_exhaustive()
    }
}
