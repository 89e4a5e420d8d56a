//! A copy of a module's version, which a failed reload puts back.

use std::rc::Rc;

use mlua::{Table, Value};
use overlua_reflect::Result;

use super::content::Declaration;
use super::hooks::Hooks;
use super::inherited::Heritage;
use super::{ByName, Module, table};
use crate::vm::{Anchor, OrError, Part, Vm};

/// Everything about a module that running its file changes.
pub(crate) struct Snapshot {
    module: Rc<Module>,
    value: Rc<Anchor>,
    /// If the value is a table.
    contents: Option<Rc<Contents>>,
    parent: Option<Rc<Module>>,
    functions: Functions,
    declaration: Option<Rc<Declaration>>,
    static_class: Option<usize>,
    text: Option<Rc<[u8]>>,
}

/// The functions that a module had or inherited.
pub(crate) struct Functions {
    by_name: ByName<Rc<Anchor>>,
    hooks: Hooks,
    heritage: Heritage,
    answers: Option<Rc<Anchor>>,
}

impl Functions {
    pub(crate) fn of(module: &Module) -> Self {
        Self {
            by_name: module.functions.borrow().clone(),
            hooks: module.hooks.borrow().clone(),
            heritage: module.heritage.get(),
            answers: module.answers.borrow().clone(),
        }
    }

    pub(crate) fn restore(&self, module: &Module) {
        module.functions.replace(self.by_name.clone());
        module.hooks.replace(self.hooks.clone());
        module.heritage.set(self.heritage);
        module.answers.replace(self.answers.clone());
    }
}

/// What a module's table held, or that of one of its classes.
pub(crate) struct Contents {
    fields: Anchor,
    metatable: Anchor,
    /// A metatable that leads to `fields`. Filling a table takes memory, and setting this does not.
    fallback: Anchor,
}

impl Contents {
    pub(crate) fn of(vm: &Vm, table: &Table) -> Result<Rc<Self>> {
        let fields = vm.table()?;
        table.for_each(|key: Value, value: Value| fields.raw_set(key, value)).or_error()?;
        let fallback = vm.table()?;
        fallback.raw_set("__index", &fields).or_error()?;
        fallback.raw_set("__metatable", false).or_error()?;
        Ok(Rc::new(Self {
            fields: vm.anchor(fields)?,
            metatable: vm.anchor(vm.metatable(table)?)?,
            fallback: vm.anchor(fallback)?,
        }))
    }

    /// Gives a table these contents again, through the fallback if there is no memory to fill it.
    pub(crate) fn put_back(&self, vm: &Vm, table: &Table) -> Result<()> {
        table.clear().or_error()?;
        let fields: Table = vm.fetch(&self.fields)?;
        match fields.for_each(|key: Value, value: Value| table.raw_set(key, value)) {
            Ok(()) => table.set_metatable(vm.fetch(&self.metatable)?).or_error(),
            Err(_) => self.fall_back(vm, table),
        }
    }

    fn fall_back(&self, vm: &Vm, table: &Table) -> Result<()> {
        let fields: Table = vm.fetch(&self.fields)?;
        fields.set_metatable(vm.fetch(&self.metatable)?).or_error()?;
        table.set_metatable(vm.fetch(&self.fallback)?).or_error()
    }
}

/// Puts the fields of a restored version back into its table, unless that is done. Until then, Lua
/// finds them through the fallback metatable.
pub(super) fn finish_restore(module: &Module) -> Result<()> {
    let Some(contents) = module.restoring.borrow().clone() else { return Ok(()) };
    let binder = module.binder()?;
    let own = module.table()?;
    let put_back = |key: Value, value: Value| match own.raw_get(&key)? {
        Value::Nil => own.raw_set(key, value),
        _ => Ok(()),
    };
    binder.vm().fetch::<Table>(&contents.fields)?.for_each(put_back).or_error()?;
    table::inherit(binder.vm(), module)?;
    own.set_metatable(binder.vm().fetch(&contents.metatable)?).or_error()?;
    module.restoring.take();
    Ok(())
}

impl Snapshot {
    pub(crate) fn of(vm: &Vm, module: &Rc<Module>) -> Result<Self> {
        finish_restore(module)?;
        Ok(Self {
            module: module.clone(),
            value: module.value.borrow().clone().expect("a loaded module has a value"),
            contents: module.table().ok().map(|table| Contents::of(vm, &table)).transpose()?,
            parent: module.parent.borrow().clone(),
            functions: Functions::of(module),
            declaration: module.declaration(),
            static_class: module.static_class.get(),
            text: module.text.borrow().clone(),
        })
    }

    pub(crate) fn module(&self) -> &Rc<Module> {
        &self.module
    }

    /// The table that the module had, if its value was one. It is the very table, not a copy.
    pub(crate) fn table(&self, vm: &Vm) -> Result<Option<Table>> {
        self.contents.as_ref().map(|_| vm.fetch(&self.value)).transpose()
    }

    pub(crate) fn had_function(&self, name: &str) -> bool {
        self.functions.by_name.contains_key(name)
    }

    /// Takes the module's parent away, so that two modules can trade places without a circle.
    pub(crate) fn detach_parent(&self) {
        self.module.parent.take();
    }

    /// Readies the module for its file to run again.
    pub(crate) fn clear_module(&self) {
        self.module.value.take();
        self.module.static_class.set(None);
    }

    /// Makes the old table the module's value again, after the new file has returned another.
    pub(crate) fn keep_table(&self) {
        self.module.value.replace(Some(self.value.clone()));
    }

    /// Gives the new version `Super` and its kin, if the old one had them.
    pub(crate) fn reinstall_members(&self) -> Result<()> {
        let module = &self.module;
        if module.links.get().is_none() || module.table().is_err() {
            return Ok(());
        }
        table::install_members(&*module.binder()?, module)
    }

    /// Makes this the module's version again.
    pub(crate) fn restore(&self, vm: &Vm) -> Result<()> {
        let module = &self.module;
        self.keep_table();
        module.parent.replace(self.parent.clone());
        self.functions.restore(module);
        module.declaration.replace(self.declaration.clone());
        module.static_class.set(self.static_class);
        module.text.replace(self.text.clone());
        let (Some(table), Some(contents)) = (self.table(vm)?, &self.contents) else {
            return Ok(());
        };
        module.restoring.replace(Some(contents.clone()));
        table.clear().or_error()?;
        finish_restore(module).or_else(|_| contents.fall_back(vm, &table))
    }
}
