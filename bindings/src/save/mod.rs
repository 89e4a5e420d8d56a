//! Saving a world with its scripts, and loading it into a new one.
//!
//! `capture` turns a world into a document, `format` turns that into a file and back, and `restore`
//! builds a world from it. A document holds names and plain values, and never code.

#![forbid(unsafe_code)]

mod capture;
mod edit;
mod format;
mod kept;
mod layout;
mod names;
mod report;
mod restore;

use std::fmt;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use mlua::Table;
use overlua_override::__private::Layers;
use overlua_reflect::__private::{ErrorExt, WorldInternals, did_you_mean};
use overlua_reflect::{Error, ErrorKind, Registry, Result, World};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use edit::{SavedObject, SavedValue};
pub use format::SaveError;
pub(crate) use kept::Kept;
pub use report::{LoadReport, Loss, SavedMod};

use self::format::{Difference, Document, Host, word};
use crate::binding::Binder;
use crate::events::Events;
use crate::loader::Loader;
use crate::mods::Mods;
use crate::scope::Scope;
use crate::time::Time;
use crate::vm::{OrError, Part};

/// A saved game: a world's objects, the state of its scripts and mods, and the host's own state.
///
/// It refers to no world, so another thread can write it. `docs/saves.md` says what it holds. It
/// needs the `save` feature.
///
/// ```
/// use overlua::Save;
/// use overlua::prelude::*;
/// # #[derive(overlua::Class, Default)]
/// # struct Actor { #[property] health: i32 }
/// # let mut registry = overlua::Registry::new();
/// # registry.register::<Actor>()?;
///
/// let mut world = World::new(registry.clone());
/// let scripts = Scripts::builder().attach(&mut world)?;
/// let hero = world.spawn(Actor { health: 7 })?;
/// let mut save = scripts.save(&mut world)?;
/// save.insert("hero", &hero.id())?;
/// let bytes = save.to_bytes()?; // or `save.write("slot1.sav")`
///
/// let save = Save::from_bytes(&bytes)?;
/// let mut world = save.world(registry);
/// let scripts = Scripts::builder().attach(&mut world)?;
/// let report = scripts.load(&mut world, &save)?;
/// assert!(report.losses().is_empty());
/// let hero = world.object_by_id(save.get("hero")?).expect("it was alive");
/// assert_eq!(world.get_property::<i32>(hero, "health")?, 7);
/// # Ok::<(), overlua::Error>(())
/// ```
#[derive(Clone)]
pub struct Save {
    document: Arc<Document>,
    host: Host,
    losses: Vec<Loss>,
}

/// The parts of one world's scripts that a save covers.
#[derive(Clone, Copy)]
pub(crate) struct Runtime<'a> {
    pub(crate) binder: &'a Rc<Binder>,
    pub(crate) loader: &'a Loader,
    pub(crate) events: &'a Rc<Events>,
    pub(crate) time: &'a Rc<Time>,
    pub(crate) mods: &'a Mods,
}

impl Runtime<'_> {
    /// What the sandbox's Lua keeps for a confined scope.
    fn reader_of(&self, scope: &Scope) -> Result<Option<Table>> {
        scope.confinement().map(|confined| self.binder.vm().fetch(&confined.reader)).transpose()
    }

    /// The set of the metatables that a confined scope has set.
    fn metatables_set_by(&self, scope: &Scope) -> Result<Option<Table>> {
        self.reader_of(scope)?.map(|reader| reader.raw_get("metatables").or_error()).transpose()
    }
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Invalid, message)
}

/// Refuses to `verb` in the middle of a call, whose state is on a stack.
fn check_idle(world: &World, runtime: Option<Runtime<'_>>, verb: &str) -> Result<()> {
    let is_busy = |runtime: Runtime<'_>| runtime.time.is_ticking() || runtime.mods.is_changing();
    if world.depth().get() > 0 || runtime.is_some_and(is_busy) {
        return Err(invalid(format!(
            "cannot {verb} while a script, a layer or a tick is running; do it between calls"
        )));
    }
    if runtime.is_none() && world.hooks::<Layers>().is_some_and(|layers| layers.is_watched()) {
        return Err(invalid(format!("this world has scripts; use `Scripts::{verb}`")));
    }
    Ok(())
}

impl Save {
    /// Saves a world that has no scripts. For any other, use [`Scripts::save`](crate::Scripts::save).
    ///
    /// # Errors
    /// The world has scripts, a layer is running, or an object could not be loaded again.
    pub fn of(world: &World) -> Result<Self> {
        check_idle(world, None, "save")?;
        let save = capture::plain(world)?;
        save.losses.iter().for_each(|loss| tracing::warn!(target: "overlua", "{loss}"));
        Ok(save)
    }

    pub(crate) fn of_scripts(
        world: &World,
        runtime: Runtime<'_>,
        kept: Option<&Kept>,
    ) -> Result<Self> {
        check_idle(world, Some(runtime), "save")?;
        capture::scripted(world, runtime, kept)
    }

    /// An empty world to load this save into, in which the saved objects' ids are reserved.
    pub fn world(&self, registry: Registry) -> World {
        restore::empty_world(&self.document, registry)
    }

    /// Loads this save into a [`world`](Self::world) that has no scripts. For any other, use
    /// [`Scripts::load`](crate::Scripts::load).
    ///
    /// # Errors
    /// As for [`Scripts::load`](crate::Scripts::load).
    pub fn load(&self, world: &mut World) -> Result<LoadReport> {
        check_idle(world, None, "load")?;
        let report = restore::plain(&self.document, world)?;
        report.losses.iter().for_each(|loss| tracing::warn!(target: "overlua", "{loss}"));
        Ok(report)
    }

    /// `keep` gets what the save has of absent mods, before any hook of a script runs.
    pub(crate) fn load_scripts(
        &self,
        world: &mut World,
        runtime: Runtime<'_>,
        keep: impl FnOnce(Kept),
    ) -> Result<LoadReport> {
        check_idle(world, Some(runtime), "load")?;
        restore::scripted(&self.document, world, runtime, keep)
    }

    /// Reads a save from a file.
    ///
    /// # Errors
    /// The file cannot be read, or is refused with a [`SaveError`].
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::from_bytes(&format::read_file(path)?).map_err(|error| error.context(path.display()))
    }

    /// Reads a save from what [`to_bytes`](Self::to_bytes) has given.
    ///
    /// # Errors
    /// They are refused with a [`SaveError`].
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let (document, host) = format::decode_body(format::unseal(bytes)?)?;
        Ok(Self { document: Arc::new(document), host, losses: Vec::new() })
    }

    /// Writes the save to a file, and waits until that is on the disk. Whatever happens meanwhile,
    /// `path` has either the whole old file or the whole new one.
    ///
    /// # Errors
    /// The file cannot be written, or would be larger than 1 GiB.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        format::write_file(path.as_ref(), &self.to_bytes()?)
    }

    /// The bytes that [`write`](Self::write) would put in a file.
    ///
    /// # Errors
    /// There would be more than 1 GiB of them.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        format::seal(|bytes| format::encode_body(&self.document, &self.host, bytes))
    }

    /// Adds some of the host's own state, in place of any under this name.
    ///
    /// # Errors
    /// The value cannot be serialized, or nests too deeply to be read again.
    pub fn insert<T: Serialize + ?Sized>(&mut self, name: &str, value: &T) -> Result<()> {
        let refuse = |problem: &dyn fmt::Display| {
            Error::new(ErrorKind::Conversion, format!("`{name}` cannot be saved: {problem}"))
        };
        let bytes = minicbor_serde::to_vec(value).map_err(|error| refuse(&error))?;
        format::decode_one(&bytes).map_err(|_| refuse(&"it nests too deeply"))?;
        self.host.insert(name.into(), bytes);
        Ok(())
    }

    /// The state that the host has [inserted](Self::insert) under this name.
    ///
    /// # Errors
    /// There is none, which has the kind [`NotFound`](ErrorKind::NotFound), or it is no `T`.
    pub fn get<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        let Some(bytes) = self.host.get(name) else {
            let hint = did_you_mean(name, self.host.keys().map(String::as_str));
            return Err(Error::new(ErrorKind::NotFound, format!("the save has no `{name}`{hint}")));
        };
        // The deserializer recurses as deep as the value goes.
        format::decode_one(bytes)?;
        minicbor_serde::from_slice(bytes).map_err(|error| {
            Error::new(ErrorKind::Conversion, format!("the save's `{name}` does not fit: {error}"))
        })
    }

    /// The mods whose state the save has, sorted by name.
    pub fn mods(&self) -> Vec<SavedMod> {
        let document = &*self.document;
        let mods = document.named(document.get(document.root, word::MODS));
        mods.map(|(name, record)| SavedMod::read(document, name, record)).collect()
    }

    /// What could not be saved. A save that has been read from a file lists nothing.
    pub fn losses(&self) -> &[Loss] {
        &self.losses
    }

    /// Shows `edit` each object in spawn order, to bring an old save in line with today's classes.
    ///
    /// ```
    /// use overlua::{Save, SavedValue};
    /// # let mut save = Save::of(&overlua::World::new(overlua::Registry::new()))?;
    ///
    /// save.edit(|object| {
    ///     if let Some(SavedValue::Int(coins)) = object.remove_property("coins") {
    ///         object.set_property("gold", SavedValue::Float(coins as f64 / 100.0));
    ///     }
    /// });
    /// # Ok::<(), overlua::Error>(())
    /// ```
    pub fn edit(&mut self, edit: impl FnMut(&mut SavedObject<'_>)) {
        edit::edit_objects(Arc::make_mut(&mut self.document), edit);
    }

    /// The paths at which two saves differ, such as `objects[3].properties.health`, nearest to the
    /// top first.
    pub fn diff(&self, other: &Self) -> Vec<String> {
        self.differences(other).into_iter().map(|difference| difference.path).collect()
    }

    pub(crate) fn differences(&self, other: &Self) -> Vec<Difference> {
        let mut found = format::diff(&self.document, &other.document);
        let only_other = other.host.keys().filter(|name| !self.host.contains_key(*name));
        for name in self.host.keys().chain(only_other) {
            if self.host.get(name) != other.host.get(name) {
                let values = ["one value".into(), "another".into()];
                found.push(Difference { path: format!("host.{name}"), values });
            }
        }
        found
    }

    /// A hash of all that it has but the host's own state. It is the same for equal games.
    pub(crate) fn state_hash(&self) -> Result<u64> {
        Ok(format::checksum(&format::encode_state(&self.document)?))
    }

    #[cfg(feature = "cli")]
    pub(crate) fn json(&self) -> impl Serialize {
        format::Json(&self.document, &self.host)
    }
}

impl fmt::Debug for Save {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let objects = self.document.map(self.document.get(self.document.root, word::OBJECTS));
        f.debug_struct("Save").field("objects", &objects.len()).finish_non_exhaustive()
    }
}
