//! The patches that were given as text.
//!
//! A restored patch's calls may still be running, as in a task that waits, and need its module for
//! `Super`. So the module first lets go of its Lua values, and goes once Lua has collected them.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use mlua::Table;
use overlua_reflect::Result;
use rustc_hash::FxHashMap;

use crate::binding::{Binder, Module};
use crate::vm::{Anchor, OrError, Part};

const FEWEST_TO_SWEEP: usize = 16;

#[derive(Default)]
pub(super) struct TextPatches {
    by_name: RefCell<FxHashMap<String, TextPatch>>,
    /// How many the last sweep left.
    survivors: Cell<usize>,
}

struct TextPatch {
    module: Rc<Module>,
    text: String,
    /// What the module has let go of, as weak keys.
    remains: Option<Anchor>,
}

impl TextPatches {
    /// The latest module with this name, and whether it has this text.
    pub(super) fn get(&self, name: &str, text: &str) -> Option<(Rc<Module>, bool)> {
        self.by_name.borrow().get(name).map(|patch| (patch.module.clone(), patch.text == text))
    }

    #[cfg(feature = "debug")]
    pub(super) fn text(&self, script: &crate::scope::Script) -> Option<String> {
        let patches = self.by_name.borrow();
        let patch = patches.get(script.name()).filter(|patch| patch.module.id() == script.id())?;
        Some(patch.text.clone())
    }

    /// Those that have not been retired.
    pub(super) fn live(&self) -> Vec<Rc<Module>> {
        let patches = self.by_name.borrow();
        let modules = patches.values().map(|patch| patch.module.clone());
        modules.filter(|module| module.is_live_text()).collect()
    }

    pub(super) fn insert(&self, name: &str, module: &Rc<Module>, text: &str) {
        let patch = TextPatch { module: module.clone(), text: text.into(), remains: None };
        let _old = self.by_name.borrow_mut().insert(name.into(), patch);
    }

    /// Forgets the restored patches that nothing can call, once enough are new to pay for a look.
    pub(super) fn sweep(&self, binder: &Binder) -> Result<()> {
        let survivors = self.survivors.get();
        if self.by_name.borrow().len() < survivors + FEWEST_TO_SWEEP.max(survivors / 8) {
            return Ok(());
        }
        // Making a table may run a finalizer, so nothing is borrowed meanwhile.
        let is_idle = |patch: &TextPatch| {
            !patch.module.is_live_text() && Rc::strong_count(&patch.module) == 1
        };
        let idle: Vec<_> = self.by_name.borrow_mut().extract_if(|_, p| is_idle(p)).collect();
        let is_empty = |weak: &Anchor| binder.vm().fetch(weak).is_ok_and(|t: Table| t.is_empty());
        let mut outcome = Ok(());
        for (name, mut patch) in idle {
            if patch.remains.as_ref().is_some_and(is_empty) {
                let chunk = patch.module.script().chunk();
                drop(patch);
                binder.scopes().scripts().forget_unused(chunk.as_bytes());
                continue;
            }
            if patch.remains.is_none() && outcome.is_ok() {
                outcome = release(binder, &patch.module).map(|weak| patch.remains = Some(weak));
            }
            self.by_name.borrow_mut().entry(name).or_insert(patch);
        }
        self.survivors.set(self.by_name.borrow().len());
        outcome
    }

    pub(super) fn clear(&self) {
        self.by_name.take();
    }
}

fn release(binder: &Binder, module: &Module) -> Result<Anchor> {
    let remains = binder.vm().new_weak_table("k")?;
    let table: Table = binder.vm().fetch(&remains)?;
    module.release(|value| table.raw_set(value, true).or_error())?;
    Ok(remains)
}
