//! One module's new text, and the version that it replaces.

use std::cell::RefCell;
use std::ffi::c_void;
use std::rc::Rc;

use mlua::{Function, Table, Value};
use overlua_reflect::{Result, World};
use rustc_hash::FxHashMap;

use super::closures::Closures;
use crate::binding::{Module, Snapshot};
use crate::loader::Loader;
use crate::vm::{OrError, Part};

pub(in crate::loader) struct Replacement {
    pub(super) old: Snapshot,
    text: Vec<u8>,
    /// How running the text went. A script may catch a failure, but it still counts.
    outcome: RefCell<Option<Result<()>>>,
}

impl Replacement {
    pub(super) fn new(loader: &Loader, module: &Rc<Module>, text: &[u8]) -> Result<Self> {
        let old = Snapshot::of(loader.binder.vm(), module)?;
        Ok(Self { old, text: text.into(), outcome: RefCell::new(None) })
    }

    pub(super) fn module(&self) -> &Rc<Module> {
        self.old.module()
    }

    /// Runs the new text as the module's file, once.
    pub(super) fn apply(&self, loader: &Loader, world: &mut World) -> Result<()> {
        if let Some(outcome) = self.outcome.borrow().clone() {
            return outcome;
        }
        let outcome = self.run(loader, world);
        self.outcome.replace(Some(outcome.clone()));
        outcome
    }

    /// What the file defines ends up in the old table.
    fn run(&self, loader: &Loader, world: &mut World) -> Result<()> {
        let table = self.old.table(loader.binder.vm())?;
        self.old.clear_module();
        loader.run_file(world, self.module(), &self.text, table.clone())?;
        if let (Some(old), Ok(new)) = (table, self.module().table())
            && old != new
        {
            self.adopt(loader, &old, &new)?;
        }
        self.old.reinstall_members()
    }

    /// Moves a plain table that the file has made into the old one.
    fn adopt(&self, loader: &Loader, old: &Table, new: &Table) -> Result<()> {
        // A file that hands on another module's table has nothing of its own to move.
        let is_anothers = |other: &Rc<Module>| {
            other.id() != self.module().id() && other.table().is_ok_and(|t| t == *old || t == *new)
        };
        if loader.loaded_modules().iter().any(is_anothers) {
            return Ok(());
        }
        let from = Value::Table(new.clone());
        let to = Value::Table(old.clone());
        let closures = Closures::of(loader, self.module(), new)?;
        closures.redirect(&from, &to)?;
        let state: Value = old.raw_get("State").or_error()?;
        if let (true, fresh @ Value::Table(_)) =
            (state.is_table(), new.raw_get("State").or_error()?)
        {
            closures.redirect(&fresh, &state)?;
        }
        old.clear().or_error()?;
        let copy =
            |key: Value, value: Value| old.raw_set(key, if value == from { &to } else { &value });
        new.for_each(copy).or_error()?;
        if !state.is_nil() {
            old.raw_set("State", state).or_error()?;
        }
        old.set_metatable(loader.binder.vm().metatable(new)?).or_error()?;
        self.old.keep_table();
        Ok(())
    }

    /// What has become of each of the old version's functions, by address: the function of the same
    /// name, or `None` for a member that is gone.
    pub(super) fn successors(
        &self,
        loader: &Loader,
    ) -> Result<FxHashMap<*const c_void, Option<Function>>> {
        let vm = loader.binder.vm();
        let mut successors = FxHashMap::default();
        let (Some(fields), Ok(table)) = (self.old.fields(vm)?, self.module().table()) else {
            return Ok(successors);
        };
        let old = Closures::of(loader, self.module(), &fields)?;
        let new = Closures::of(loader, self.module(), &table)?;
        for (name, function) in old.named() {
            let address = vm.fetch::<Value>(function)?.to_pointer();
            match new.find(name) {
                Some(next) => _ = successors.insert(address, Some(vm.fetch(next)?)),
                None if self.old.had_function(name) => {
                    _ = successors.entry(address).or_insert(None)
                }
                None => {}
            }
        }
        Ok(successors)
    }
}
