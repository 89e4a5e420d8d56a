//! Mods: folders of scripts with a manifest.
#![forbid(unsafe_code)]

mod classes;
mod conflicts;
mod discover;
mod hoarders;
mod json;
mod library;
mod load;
pub(crate) mod manifest;
pub(crate) mod order;
mod oversight;
mod package;
mod placement;
pub(crate) mod relations;
mod reload;
mod report;
#[cfg(feature = "save")]
mod saving;
mod set;
mod settings;

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::{Rc, Weak};

use overlua_reflect::__private::ErrorExt;
use overlua_reflect::{Error, ErrorKind, Result};
use rustc_hash::FxHashSet;

pub(crate) use discover::Discovery;
pub(crate) use package::Package;
pub use report::{ModFailure, ModInfo, ModReport};
pub use set::ModSet;
pub use settings::ModSetting;

use self::library::Hooks;
use self::manifest::Manifest;
use self::oversight::Strikes;
use self::settings::Settings;
use crate::binding::content::Definition;
use crate::binding::{Binder, Module};
use crate::loader::Loader;
use crate::sandbox::Environments;
use crate::scope::{Scope, Supervisor};
use crate::vm::Restore;

/// A mod that has loaded, or is loading.
struct Mod {
    manifest: Manifest,
    /// What it was loaded from.
    package: Package,
    settings: RefCell<Settings>,
    /// The settings that its scripts have read.
    settings_cache: OnceCell<mlua::Table>,
    hooks: Hooks,
    /// Its one root is the package's source.
    scope: Rc<Scope>,
    /// The manifest's classes, each base before its subclasses.
    classes: RefCell<Vec<Definition>>,
    /// The manifest's patches, each with its class's id, from the lowest up.
    patches: RefCell<Vec<(usize, Rc<Module>)>>,
}

impl Mod {
    fn name(&self) -> &str {
        self.manifest.name.as_str()
    }

    fn owns(&self, module: &Module) -> bool {
        module.script().is_of(&self.scope)
    }
}

/// The mods of one world.
pub(crate) struct Mods {
    binder: Rc<Binder>,
    loader: Rc<Loader>,
    environments: Environments,
    strikes: Strikes,
    /// From the lowest up. A mod follows its dependencies.
    list: RefCell<Vec<Rc<Mod>>>,
    /// The mods that have joined this world, whose `OnStart` has therefore had its turn.
    started: RefCell<FxHashSet<String>>,
    /// Whether a load, unload or reload is under way.
    changing: Cell<bool>,
}

/// The one change of mods that may be under way.
struct Change<'a> {
    mods: &'a Mods,
    _round: Restore<'a, bool>,
}

impl Drop for Change<'_> {
    fn drop(&mut self) {
        self.mods.changing.set(false);
        self.mods.binder.scopes().advance_generation();
    }
}

impl Mods {
    pub(crate) fn install(
        binder: &Rc<Binder>,
        loader: &Rc<Loader>,
        environments: Environments,
        suspend_after: Option<u32>,
    ) -> Rc<Self> {
        let mods = Rc::new(Self {
            binder: binder.clone(),
            loader: loader.clone(),
            environments,
            strikes: Strikes::new(suspend_after),
            list: RefCell::default(),
            started: RefCell::default(),
            changing: Cell::new(false),
        });
        mods.install_library();
        binder.scopes().blame().set_supervisor(Rc::downgrade(&mods) as Weak<dyn Supervisor>);
        mods
    }

    /// The loaded mods, from the lowest up.
    pub(crate) fn infos(&self) -> Vec<ModInfo> {
        self.all().iter().map(|mod_| self.info(mod_)).collect()
    }

    fn info(&self, mod_: &Mod) -> ModInfo {
        ModInfo::new(mod_, self.binder.scopes().accounts().of(&mod_.scope).usage())
    }

    fn all(&self) -> Vec<Rc<Mod>> {
        self.list.borrow().clone()
    }

    fn find(&self, name: &str) -> Result<Rc<Mod>> {
        let scope = self.binder.scopes().find_mod(name)?;
        let found = self.list.borrow().iter().find(|mod_| Rc::ptr_eq(&mod_.scope, &scope)).cloned();
        Ok(found.expect("a mod's name is in use only while the mod is listed"))
    }

    pub(crate) fn clear(&self) {
        self.list.take();
    }

    fn begin_change(&self) -> Result<Change<'_>> {
        if self.changing.replace(true) {
            let message = "mods cannot change while one is being loaded, unloaded or reloaded";
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        Ok(Change { mods: self, _round: self.binder.scopes().accounts().allowance().begin_round() })
    }

    /// A mod and all that depend on it, from the lowest up.
    fn with_dependents(&self, name: &str) -> Result<Vec<Rc<Mod>>> {
        let mut found = vec![self.find(name)?];
        let mut names = FxHashSet::from_iter([name.to_owned()]);
        for mod_ in self.all().into_iter().skip_while(|mod_| mod_.name() != name).skip(1) {
            if mod_.manifest.uses().any(|other| names.contains(other.as_str())) {
                names.insert(mod_.name().to_owned());
                found.push(mod_);
            }
        }
        Ok(found)
    }
}
