//! Mods: folders of scripts with a manifest.

mod api;
mod conflicts;
mod discover;
mod json;
mod load;
pub(crate) mod manifest;
pub(crate) mod order;
mod placement;
mod reload;
mod report;

use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::rc::Rc;

use overlua_override::Layer;
use overlua_reflect::__private::{ErrorExt, did_you_mean};
use overlua_reflect::{Error, ErrorKind, Result, World};

pub(crate) use discover::Package;
pub use report::{ModFailure, ModInfo, ModReport};

use self::manifest::Manifest;
use crate::modules::{Module, Scope};
use crate::runtime::Runtime;

/// A mod that has loaded, or is loading.
pub(crate) struct Mod {
    pub(crate) manifest: Manifest,
    pub(crate) folder: PathBuf,
    /// Its one root is the folder.
    pub(crate) scope: Rc<Scope>,
    /// The manifest's patches, each with its class's index, from the lowest up.
    patches: RefCell<Vec<(usize, Rc<Module>)>>,
    /// The layers that it has made of modules that are not its own.
    borrowed: RefCell<Vec<Layer>>,
}

impl Mod {
    pub(crate) fn name(&self) -> &str {
        self.manifest.name.as_str()
    }

    fn depends_on(&self, other: &str) -> bool {
        self.manifest.depends.iter().any(|(name, _)| name.as_str() == other)
    }

    fn owns(&self, module: &Module) -> bool {
        module.scope.as_ptr() == Rc::as_ptr(&self.scope)
    }
}

/// The mods of one runtime.
#[derive(Default)]
pub(crate) struct Mods {
    /// From the lowest up. A mod follows its dependencies.
    list: RefCell<Vec<Rc<Mod>>>,
    /// Whether a load, unload or reload is under way.
    changing: Cell<bool>,
    /// Rises with each of those.
    generation: Cell<u64>,
}

/// The one change of mods that may be under way.
struct Change<'a>(&'a Mods);

impl Drop for Change<'_> {
    fn drop(&mut self) {
        self.0.changing.set(false);
        self.0.generation.set(self.0.generation.get() + 1);
    }
}

impl Mods {
    /// The mods, from the lowest up.
    pub(crate) fn all(&self) -> Vec<Rc<Mod>> {
        self.list.borrow().clone()
    }

    pub(crate) fn find(&self, name: &str) -> Result<Rc<Mod>> {
        let list = self.list.borrow();
        list.iter().find(|mod_| mod_.name() == name).cloned().ok_or_else(|| {
            let hint = did_you_mean(name, list.iter().map(|mod_| mod_.name()));
            Error::new(ErrorKind::NotFound, format!("no mod `{name}` is loaded{hint}"))
        })
    }

    pub(crate) fn generation(&self) -> u64 {
        self.generation.get()
    }

    pub(crate) fn clear(&self) {
        self.list.take();
    }

    fn begin_change(&self) -> Result<Change<'_>> {
        if self.changing.replace(true) {
            let message = "mods cannot change while one is being loaded, unloaded or reloaded";
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        Ok(Change(self))
    }

    /// A mod and all that depend on it, from the lowest up.
    fn with_dependents(&self, name: &str) -> Result<Vec<Rc<Mod>>> {
        let mut found = vec![self.find(name)?];
        for mod_ in self.all() {
            if found.iter().any(|other| mod_.depends_on(other.name())) {
                found.push(mod_);
            }
        }
        Ok(found)
    }
}

impl Runtime {
    /// The scope that `from` means by a module name such as `host:a.b`, and the name within it.
    pub(crate) fn resolve_module<'a>(
        &self,
        from: &Rc<Scope>,
        name: &'a str,
    ) -> Result<(Rc<Scope>, &'a str)> {
        let Some((owner, module)) = name.split_once(':') else { return Ok((from.clone(), name)) };
        match from.name.as_deref() {
            _ if owner == "host" => Ok((self.modules.host.clone(), module)),
            Some(own) if own == owner => Ok((from.clone(), module)),
            Some(own) if !self.mods.find(own)?.depends_on(owner) => {
                let message = format!(
                    "mod `{own}` cannot use `{name}`; add `{owner}` to `depends` in its mod.json"
                );
                Err(Error::new(ErrorKind::Invalid, message))
            }
            _ => Ok((self.mods.find(owner)?.scope.clone(), module)),
        }
    }

    /// Whether a scope is the mod with this name, or depends on it.
    pub(crate) fn trusts(&self, scope: &Scope, other: &str) -> bool {
        let depends = |own| self.mods.find(own).is_ok_and(|mod_| mod_.depends_on(other));
        scope.name.as_deref().is_some_and(|own| own == other || depends(own))
    }

    /// Notes a layer that a script has made, so that it goes with the script's mod.
    pub(crate) fn note_layer(&self, world: &World, maker: &Scope, module: &Module, layer: &Layer) {
        let maker = maker.name.as_deref().and_then(|name| self.mods.find(name).ok());
        if let Some(maker) = maker.filter(|maker| !maker.owns(module)) {
            let mut borrowed = maker.borrowed.borrow_mut();
            if borrowed.len() == borrowed.capacity() {
                borrowed.retain(|layer| layer.is_installed(world));
                let kept = borrowed.len();
                borrowed.reserve(kept);
            }
            borrowed.push(layer.clone());
        }
    }
}
