//! One loaded file: its table, its members and its runs.

mod layer;

use std::any::Any;
use std::cell::{Cell, OnceCell, RefCell};
use std::rc::{Rc, Weak};

use mlua::{Table, Value};
use overlua_override::__private::LayerSource;
use overlua_reflect::__private::{ErrorExt, Table as DispatchTable};
use overlua_reflect::{Error, ErrorKind, Handle, Result, World};

use super::content::Declaration;
use super::guard::Wrappers;
use super::hooks::{self, Hooks};
use super::imports::ImportedTables;
use super::inherited::{Chain, Field, Heritage};
use super::links::Links;
use super::snapshot::{self, Contents};
use super::{Binder, ByName, HOOKS, table};
use crate::scope::{Scope, Script, Started, unloaded};
use crate::vm::{Anchor, Live, OrError, Part, Restore, Vm};

/// A file that has run, or is running.
pub(crate) struct Module {
    script: Rc<Script>,
    binder: Weak<Binder>,
    /// What the file returned, or the table that `Class` has made for it.
    pub(super) value: RefCell<Option<Rc<Anchor>>>,
    pub(super) parent: RefCell<Option<Rc<Module>>>,
    /// The functions that its table had or inherited when the file returned.
    pub(super) functions: RefCell<ByName<Rc<Anchor>>>,
    pub(super) hooks: RefCell<Hooks>,
    /// What the text that last ran to its end has given to `Class`, and what the running one has.
    pub(super) declaration: RefCell<Option<Rc<Declaration>>>,
    next_declaration: RefCell<Option<Rc<Declaration>>>,
    pub(super) heritage: Cell<Heritage>,
    /// The functions that an `__index` function has given for it, once that has been asked.
    pub(super) answers: RefCell<Option<Rc<Anchor>>>,
    /// The class whose static functions it overrides.
    pub(super) static_class: Cell<Option<usize>>,
    /// The text that last ran to its end.
    pub(super) text: RefCell<Option<Rc<[u8]>>>,
    pub(super) links: OnceCell<Links>,
    pub(super) imported: ImportedTables,
    /// The table that holds `Super`, `Overridden`, `Data` and `State` for it.
    pub(super) provided: OnceCell<Anchor>,
    /// After a failed reload, what there has been no memory to put back into its table.
    pub(super) restoring: RefCell<Option<Rc<Contents>>>,
    /// The classes that it has been checked against for a spawn, and the tables of such objects.
    pub(super) fits: RefCell<Vec<(usize, Weak<DispatchTable>)>>,
    /// Its overrides within their guards, and as the layers above call them.
    guarded: Wrappers,
    inspected: Wrappers,
    is_running: Cell<bool>,
    /// How many classes and objects it is a patch on.
    patches: Cell<usize>,
    /// Whether it has been given as text, and has not been retired since.
    is_live_text: Cell<bool>,
}

impl Module {
    /// `name` and `path` are those within `scope`.
    pub(crate) fn new(binder: &Binder, scope: &Rc<Scope>, name: &str, path: &str) -> Rc<Self> {
        let module = Rc::new(Self {
            script: Script::new(binder.vm(), scope, name, path),
            binder: binder.this.clone(),
            value: RefCell::default(),
            parent: RefCell::default(),
            functions: RefCell::default(),
            hooks: RefCell::default(),
            declaration: RefCell::default(),
            next_declaration: RefCell::default(),
            heritage: Cell::new(Heritage::Nothing),
            answers: RefCell::default(),
            static_class: Cell::new(None),
            text: RefCell::default(),
            links: OnceCell::new(),
            imported: ImportedTables::default(),
            provided: OnceCell::new(),
            restoring: RefCell::default(),
            fits: RefCell::default(),
            guarded: Wrappers::default(),
            inspected: Wrappers::default(),
            is_running: Cell::new(false),
            patches: Cell::new(0),
            is_live_text: Cell::new(false),
        });
        binder.callers.add_module(&module);
        module
    }

    /// The module that a layer is made of, if it is one.
    pub(crate) fn of(source: &Rc<dyn LayerSource>) -> Option<Rc<Self>> {
        (source.clone() as Rc<dyn Any>).downcast().ok()
    }

    #[inline]
    pub(crate) fn script(&self) -> &Rc<Script> {
        &self.script
    }

    #[inline]
    pub(crate) fn id(&self) -> u64 {
        self.script.id()
    }

    /// With its mod's name in front, if it has one.
    pub(crate) fn name(&self) -> &str {
        self.script.name()
    }

    /// Itself and its parents, from the top down.
    pub(crate) fn lineage(self: &Rc<Self>) -> impl Iterator<Item = Rc<Self>> + use<> {
        std::iter::successors(Some(self.clone()), |module| module.parent.borrow().clone())
    }

    #[inline]
    pub(super) fn binder(&self) -> Result<Live<Binder>> {
        let gone = || Error::new(ErrorKind::WrongWorld, "the module's scripts have been dropped");
        self.binder.upgrade().and_then(|binder| binder.live()).ok_or_else(gone)
    }

    /// What `require` gives, or nil before the file has made it.
    pub(crate) fn value(&self) -> Result<Value> {
        let binder = self.binder()?;
        self.value.borrow().as_ref().map_or(Ok(Value::Nil), |anchor| binder.vm().fetch(anchor))
    }

    /// Its table, and the one with its `State`.
    pub(crate) fn own_tables(&self, vm: &Vm) -> Vec<Table> {
        let value = self.value.borrow().clone();
        let anchors = value.as_deref().into_iter().chain(self.provided.get());
        anchors.filter_map(|anchor| vm.fetch(anchor).ok()).collect()
    }

    /// What `require` gives to the scripts of `scope`.
    pub(crate) fn value_for(&self, scope: &Scope) -> Result<Value> {
        let binder = self.binder()?;
        if self.script.is_of(scope) {
            return self.value();
        }
        binder.scopes().stand_ins().import(binder.vm(), scope, self.value()?)
    }

    pub(crate) fn table(&self) -> Result<Table> {
        match self.value()? {
            Value::Table(table) if !self.binder()?.converter.objects().is_live(&table) => Ok(table),
            _ => {
                let (name, path) = (self.name(), self.script.path());
                let message =
                    format!("the module `{name}` must return a table; end {path} with `return M`");
                Err(Error::new(ErrorKind::Invalid, message))
            }
        }
    }

    /// The fields that objects find in it now, by name.
    pub(crate) fn members(&self) -> Result<Vec<(String, Value)>> {
        Ok(self.member_fields()?.into_iter().map(|field| (field.name, field.value)).collect())
    }

    pub(super) fn member_fields(&self) -> Result<Vec<Field>> {
        let mut members = self.fields()?;
        members.retain(|field| Self::is_member_name(&field.name));
        Ok(members)
    }

    /// Whether objects find a field of this name in their modules.
    pub(super) fn is_member_name(name: &str) -> bool {
        !HOOKS.contains(&name) && name != "State" && !name.starts_with("__")
    }

    pub(crate) fn declaration(&self) -> Option<Rc<Declaration>> {
        self.declaration.borrow().clone()
    }

    /// The fields that it has or inherits now, by name.
    pub(super) fn fields(&self) -> Result<Vec<Field>> {
        self.chain()?.fields()
    }

    pub(super) fn chain(&self) -> Result<Chain> {
        snapshot::finish_restore(self)?;
        Chain::of(&*self.binder()?, self)
    }

    /// Its `State`, or nil if it has none.
    pub(crate) fn state(&self) -> Result<Value> {
        match (self.table()?.raw_get("State").or_error()?, self.provided.get()) {
            (Value::Nil, Some(provided)) => {
                self.binder()?.vm().fetch::<Table>(provided)?.raw_get("State").or_error()
            }
            (state, _) => Ok(state),
        }
    }

    /// Whether it had this function when its file returned.
    pub(crate) fn has_function(&self, name: &str) -> bool {
        self.functions.borrow().contains_key(name)
    }

    pub(crate) fn anchored_function(&self, name: &str) -> Option<Rc<Anchor>> {
        self.functions.borrow().get(name).cloned()
    }

    /// Refuses a module that is, or inherits from, one of a mod that has been unloaded.
    #[inline]
    pub(super) fn check_loaded(&self) -> Result<()> {
        let check = |link: &Self| match link.script.owner() {
            Some(_) => link.script.scope().ok_or_else(unloaded)?.check_loaded(),
            None => Ok(()),
        };
        check(self)?;
        self.parent.borrow().iter().flat_map(Self::lineage).try_for_each(|link| check(&link))
    }

    /// Runs one of its hooks, such as `OnReload`, on an object, if it has that hook.
    pub(crate) fn run_hook(&self, world: &mut World, object: Handle, name: &str) -> Result<()> {
        hooks::run_named(self, world, object, name)
    }

    /// Marks its file as running, until the guard drops.
    pub(crate) fn begin_run(&self) -> Restore<'_, bool> {
        self.next_declaration.take();
        Restore::set(&self.is_running, true)
    }

    /// Whether its file is running for a reload.
    pub(super) fn is_running_again(&self) -> bool {
        self.is_running.get() && self.text.borrow().is_some()
    }

    pub(crate) fn has_value(&self) -> bool {
        self.value.borrow().is_some()
    }

    /// Takes the table that `Class` gives to its running file.
    pub(crate) fn start_class(
        self: &Rc<Self>,
        parent: Option<Rc<Self>>,
        declaration: Option<Rc<Declaration>>,
        own: &Table,
    ) -> Result<()> {
        let binder = self.binder()?;
        if let Some(parent) = &parent {
            table::install_members(&binder, parent)?;
        }
        self.parent.replace(parent);
        self.next_declaration.replace(declaration);
        own.clear().and_then(|()| own.set_metatable(None)).or_error()?;
        self.value.replace(Some(binder.vm().anchor(own)?.into()));
        table::install_members(&binder, self)
    }

    /// Takes what its file has returned, and notes the functions in that.
    pub(crate) fn finish_run(self: &Rc<Self>, returned: Value, text: &[u8]) -> Result<()> {
        let binder = self.binder()?;
        match (self.value()?, returned) {
            (Value::Nil, returned) => {
                let value = if returned.is_nil() { Value::Boolean(true) } else { returned };
                self.value.replace(Some(binder.vm().anchor(value)?.into()));
            }
            (made, returned) if made == returned => {}
            _ => {
                let path = self.script.path();
                let message = format!("{path} must end by returning the table from `Class()`");
                let error = Error::new(ErrorKind::Invalid, message).showing_place(path);
                return Err(error.in_layer(self.name()));
            }
        }
        self.note_functions()?;
        self.declaration.replace(self.next_declaration.take());
        self.text.replace(Some(text.into()));
        Ok(())
    }

    /// Whether this is the text that last ran to its end.
    #[cfg(feature = "watch")]
    pub(crate) fn has_text(&self, text: &[u8]) -> bool {
        self.text.borrow().as_deref() == Some(text)
    }

    /// Has the next spawn with this module check it against the class again.
    pub(crate) fn forget_checks(&self) {
        self.fits.take();
    }

    /// Stops or restarts its hooks, listeners, timers and tasks. Layers that are made of it from now
    /// on start out the same way, and the caller sees to those that exist.
    pub(crate) fn set_suspended(&self, is_suspended: bool) {
        if self.script.is_suspended() != is_suspended {
            self.script.set_suspended(is_suspended);
            let modules = self.binder.upgrade().map(|binder| binder.modules());
            modules.iter().flatten().for_each(|module| module.forget_checks());
        }
    }

    pub(crate) fn is_patch(&self) -> bool {
        self.patches.get() > 0
    }

    /// Has it [retire](Self::retire_text) as soon as it is no longer a patch on anything.
    pub(crate) fn mark_as_text(&self) {
        self.is_live_text.set(true);
    }

    pub(crate) fn is_live_text(&self) -> bool {
        self.is_live_text.get()
    }

    /// Shows `watch` its table and its functions, and then lets go of them. It can no longer be a
    /// layer, but the `Super` of a running call still works.
    pub(crate) fn release(&self, watch: impl Fn(Value) -> Result<()>) -> Result<()> {
        let binder = self.binder()?;
        let functions: Vec<_> = self.functions.borrow().values().cloned().collect();
        functions.iter().try_for_each(|function| watch(binder.vm().fetch(function)?))?;
        if let (Ok(table), Some(provided)) = (self.table(), self.provided.get()) {
            // `State` may lead back to the table, so only the table may hold it from here on.
            let provided: Table = binder.vm().fetch(provided)?;
            table.raw_set("State", provided.raw_get::<Value>("State").or_error()?).or_error()?;
            provided.raw_set("State", Value::Nil).or_error()?;
            watch(Value::Table(table))?;
        }
        self.functions.take();
        self.hooks.take();
        self.declaration.take();
        self.answers.take();
        self.value.take();
        Ok(())
    }

    /// Ends what a patch that was given as text has started.
    pub(crate) fn retire_text(&self) {
        if let Some(binder) = self.binder.upgrade().filter(|_| self.is_live_text.take()) {
            let started = Started::WithScript(self.id());
            binder.scopes().subscriptions().end_all(|waiting| waiting.was(started));
        }
    }
}
