//! What follows when a script's error reaches the host: suspending a layer, or unloading a mod.

use std::cell::RefCell;
use std::rc::Rc;

use overlua_reflect::{Error, World};
use rustc_hash::FxHashMap;

use super::Mods;
use super::placement::placements;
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

    fn failure_reached_host(&self, world: &mut World, error: &Error) {
        let vm = self.binder.vm();
        if let Some(layer) = error.layer()
            && let Some(most) = self.strikes.add(layer)
        {
            suspend_module(world, layer);
            vm.warn(format!("the layer `{layer}` is suspended after {most} failures"));
        }
        // A mod that still holds the memory that it was stopped for would keep all others from running.
        if let Some(name) = self.environments.meter().take_hoarder()
            && self.find(&name).is_ok()
        {
            if let Err(error) = self.unload(world, &name) {
                vm.warn(format!("while unloading the mod `{name}`: {}", error.message()));
            }
            if self.find(&name).is_err() {
                vm.warn(format!("mod `{name}` is unloaded, as it left Lua's heap nearly full"));
            }
        }
    }
}

/// Suspends every layer that has the module with this name in it.
fn suspend_module(world: &mut World, name: &str) {
    for placement in placements(world, true) {
        if placement.module.lineage().any(|module| module.name() == name) {
            placement.adjust(world, |attachment| attachment.suspended = true);
        }
    }
}
