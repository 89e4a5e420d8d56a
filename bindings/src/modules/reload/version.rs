//! The version of a module that a reload replaces.

use std::cell::RefCell;
use std::ffi::c_void;
use std::rc::Rc;

use mlua::{Function, Table, Value};
use overlua_reflect::{Result, World};
use rustc_hash::FxHashMap;

use super::closures::Closures;
use crate::modules::hooks::Hooks;
use crate::modules::{ByName, Module};
use crate::runtime::{Anchor, OrError, Runtime};

/// Everything about a module that running its file changes.
pub(in crate::modules) struct Version {
    pub(super) module: Rc<Module>,
    value: Rc<Anchor>,
    /// If the value is a table.
    contents: Option<Rc<Contents>>,
    parent: Option<Rc<Module>>,
    functions: ByName<Rc<Anchor>>,
    hooks: Hooks,
    static_class: Option<usize>,
    text: Rc<str>,
    next_text: String,
    /// How running the next text went. A script may catch a failure, but it still counts.
    outcome: RefCell<Option<Result<()>>>,
}

/// What a module's table held.
pub(in crate::modules) struct Contents {
    fields: Anchor,
    metatable: Anchor,
    /// A metatable that leads to `fields`. Filling a table takes memory, and setting this does not.
    stand_in: Anchor,
}

impl Module {
    /// Puts the fields of a restored version back into its table, unless that is done. Until then,
    /// Lua finds them through the stand-in.
    pub(in crate::modules) fn finish_restore(&self) -> Result<()> {
        let Some(contents) = self.restoring.borrow().clone() else { return Ok(()) };
        let (runtime, table) = (self.live()?.runtime, self.table()?);
        let put_back = |key: Value, value: Value| match table.raw_get(&key)? {
            Value::Nil => table.raw_set(key, value),
            _ => Ok(()),
        };
        runtime.fetch::<Table>(&contents.fields)?.for_each(put_back).or_error()?;
        self.inherit(&runtime)?;
        table.set_metatable(runtime.fetch(&contents.metatable)?).or_error()?;
        self.restoring.take();
        Ok(())
    }
}

fn refill(table: &Table, from: &Table, replace: impl Fn(Value) -> Value) -> Result<()> {
    table.clear().or_error()?;
    from.for_each(|key: Value, value: Value| table.raw_set(key, replace(value))).or_error()
}

impl Version {
    pub(super) fn of(runtime: &Runtime, module: &Rc<Module>, next_text: &str) -> Result<Self> {
        let copy = |table: Table| -> Result<_> {
            let (fields, stand_in) = (runtime.table()?, runtime.table()?);
            refill(&fields, &table, |value| value)?;
            stand_in.raw_set("__index", &fields).or_error()?;
            stand_in.raw_set("__metatable", false).or_error()?;
            Ok(Rc::new(Contents {
                fields: runtime.anchor(fields)?,
                metatable: runtime.anchor(runtime.metatable(&table)?)?,
                stand_in: runtime.anchor(stand_in)?,
            }))
        };
        module.finish_restore()?;
        Ok(Self {
            module: module.clone(),
            value: module.value.borrow().clone().expect("a loaded module has a value"),
            contents: module.table().ok().map(copy).transpose()?,
            parent: module.parent.borrow().clone(),
            functions: module.functions.borrow().clone(),
            hooks: module.hooks.borrow().clone(),
            static_class: module.static_class.get(),
            text: module.text.borrow().clone(),
            next_text: next_text.into(),
            outcome: RefCell::new(None),
        })
    }

    fn table(&self, runtime: &Runtime) -> Result<Option<Table>> {
        self.contents.as_ref().map(|_| runtime.fetch(&self.value)).transpose()
    }

    /// Runs the next text as the module's file, once.
    pub(super) fn replace(&self, runtime: &Runtime, world: &mut World) -> Result<()> {
        if let Some(outcome) = self.outcome.borrow().clone() {
            return outcome;
        }
        let outcome = self.run(runtime, world, &self.next_text);
        self.outcome.replace(Some(outcome.clone()));
        outcome
    }

    /// What the file defines ends up in the old table.
    fn run(&self, runtime: &Runtime, world: &mut World, text: &str) -> Result<()> {
        let (module, table) = (&self.module, self.table(runtime)?);
        module.value.take();
        module.static_class.set(None);
        module.heir.replace(table.clone());
        let outcome = runtime.run_file(world, module, text);
        module.heir.take();
        outcome?;
        if let (Some(old), Ok(new)) = (table, module.table())
            && old != new
        {
            self.adopt(runtime, &old, &new)?;
        }
        if module.links.get().is_some() && module.table().is_ok() {
            module.equip(runtime)?;
        }
        Ok(())
    }

    /// Moves a plain table that the file has made into the old one.
    fn adopt(&self, runtime: &Runtime, old: &Table, new: &Table) -> Result<()> {
        let (from, to) = (Value::Table(new.clone()), Value::Table(old.clone()));
        // A file that hands on another module's table has nothing of its own to move.
        let is_anothers = |other: &Rc<Module>| {
            other.id != self.module.id && other.table().is_ok_and(|t| t == *old || t == *new)
        };
        if runtime.loaded_modules().iter().any(is_anothers) {
            return Ok(());
        }
        let closures = Closures::of(runtime, &self.module, new)?;
        closures.redirect(&from, &to)?;
        let state: Value = old.raw_get("State").or_error()?;
        if let (true, fresh @ Value::Table(_)) =
            (state.is_table(), new.raw_get("State").or_error()?)
        {
            closures.redirect(&fresh, &state)?;
        }
        refill(old, new, |value| if value == from { to.clone() } else { value })?;
        if !state.is_nil() {
            old.raw_set("State", state).or_error()?;
        }
        old.set_metatable(self.module.live()?.runtime.metatable(new)?).or_error()?;
        self.module.value.replace(Some(self.value.clone()));
        Ok(())
    }

    /// What has become of each of this version's functions, by address: the function of the same
    /// name, or `None` for a member that is gone.
    pub(super) fn successors(
        &self,
        runtime: &Runtime,
    ) -> Result<FxHashMap<*const c_void, Option<Function>>> {
        let mut successors = FxHashMap::default();
        let (Some(contents), Ok(table)) = (&self.contents, self.module.table()) else {
            return Ok(successors);
        };
        let old = Closures::of(runtime, &self.module, &runtime.fetch(&contents.fields)?)?;
        let new = Closures::of(runtime, &self.module, &table)?;
        for (name, function) in old.named() {
            let address = runtime.fetch::<Value>(function)?.to_pointer();
            match new.find(name) {
                Some(next) => _ = successors.insert(address, Some(runtime.fetch(next)?)),
                None if self.functions.contains_key(name) => {
                    _ = successors.entry(address).or_insert(None)
                }
                None => {}
            }
        }
        Ok(successors)
    }

    /// Makes this the module's version again.
    pub(super) fn restore(&self, runtime: &Runtime) -> Result<()> {
        let (table, module) = (self.table(runtime), &self.module);
        module.heir.take();
        module.value.replace(Some(self.value.clone()));
        module.parent.replace(self.parent.clone());
        module.functions.replace(self.functions.clone());
        module.hooks.replace(self.hooks.clone());
        module.static_class.set(self.static_class);
        module.text.replace(self.text.clone());
        let (Some(table), Some(contents)) = (table?, &self.contents) else { return Ok(()) };
        module.restoring.replace(Some(contents.clone()));
        table.clear().or_error()?;
        module.finish_restore().or_else(|_| {
            let fields: Table = runtime.fetch(&contents.fields)?;
            fields.set_metatable(runtime.fetch(&contents.metatable)?).or_error()?;
            table.set_metatable(runtime.fetch(&contents.stand_in)?).or_error()
        })
    }
}
