//! What follows a script's failure: suspending its module, or unloading a mod.

use std::cell::RefCell;
use std::rc::Rc;

use overlua_override::__private::Layers;
use overlua_reflect::__private::{ErrorExt, did_you_mean};
use overlua_reflect::{Error, ErrorKind, Result, World};
use rustc_hash::FxHashMap;

use super::Mods;
use super::placement::placements;
use crate::binding::Module;
use crate::scope::{Account, Supervisor};
use crate::vm::Part;

/// Counts the failures of each module, for `suspend_after`.
pub(super) struct Strikes {
    most: Option<u32>,
    /// By the module's name, since it was last suspended for them.
    counts: RefCell<FxHashMap<String, u32>>,
}

impl Strikes {
    pub(super) fn new(most: Option<u32>) -> Self {
        Self { most, counts: RefCell::default() }
    }

    /// Gives the modules whose names start with `prefix` a new start.
    pub(super) fn forgive(&self, prefix: &str) {
        self.counts.borrow_mut().retain(|layer, _| !layer.starts_with(prefix));
    }

    /// Counts a failure. Gives the number of them if that is enough to suspend the module.
    fn add(&self, layer: &str) -> Option<u32> {
        let most = self.most?;
        let mut counts = self.counts.borrow_mut();
        let count = counts.entry(layer.into()).or_default();
        *count += 1;
        (*count >= most).then(|| counts.remove(layer).map(|_| most))?
    }
}

impl Supervisor for Mods {
    fn out_of_memory(&self, suspect: Option<&Rc<Account>>) -> Option<Error> {
        self.environments.meter().blame_for_memory(suspect)
    }

    fn module_failed(&self, world: &mut World, name: &str) {
        if let Some(most) = self.strikes.add(name) {
            self.set_suspended(world, name, true);
            self.binder.vm().warn(format!("the layer `{name}` is suspended after {most} failures"));
        }
    }

    fn failure_reached_host(&self, world: &mut World) {
        self.unload_hoarder(world);
    }
}

impl Mods {
    /// The modules of the host and of the loaded mods, oldest first.
    fn loaded_modules(&self) -> impl Iterator<Item = Rc<Module>> {
        let is_loaded = |module: &Rc<Module>| {
            module.script().scope().is_some_and(|scope| scope.check_loaded().is_ok())
        };
        self.binder.modules().into_iter().filter(is_loaded)
    }

    pub(crate) fn suspended_modules(&self) -> Vec<String> {
        let suspended = self.loaded_modules().filter(|module| module.script().is_suspended());
        suspended.map(|module| module.name().to_owned()).collect()
    }

    pub(crate) fn resume_module(&self, world: &mut World, name: &str) -> Result<()> {
        self.binder.vm().check(world)?;
        let all: Vec<_> = self.loaded_modules().collect();
        let Some(module) = all.iter().rfind(|module| module.name() == name) else {
            let hint = did_you_mean(name, all.iter().map(|module| module.name()));
            return Err(Error::new(
                ErrorKind::NotFound,
                format!("no module `{name}` is loaded{hint}"),
            ));
        };
        if !module.script().is_suspended() {
            return Ok(());
        }
        self.strikes.counts.borrow_mut().remove(name);
        self.set_suspended(world, name, false);
        Layers::of(world).readmit(world, None, module.clone())
    }

    /// Suspends or resumes a module, and every layer that has it in it.
    fn set_suspended(&self, world: &mut World, name: &str, is_suspended: bool) {
        let named = self.binder.modules().into_iter().filter(|module| module.name() == name);
        named.for_each(|module| module.set_suspended(is_suspended));
        if let Err(error) = Layers::of(world).finish_refresh(world) {
            self.binder.vm().warn(error.message().to_owned());
        }
        for placement in placements(world, true) {
            if placement.module.lineage().any(|module| module.name() == name) {
                let is_held = placement.module.lineage().any(|link| link.script().is_suspended());
                placement.adjust(world, |attachment| attachment.suspended = is_held);
            }
        }
    }
}
