//! One loaded file, and what it does as a layer.

use std::any::Any;
use std::cell::{Cell, OnceCell, RefCell};
use std::rc::{Rc, Weak};

use mlua::{Function, Table, Value};
use overlua_override::__private::{Args, Unit};
use overlua_reflect::__private::{ErrorExt, Handler, Table as DispatchTable};
use overlua_reflect::{Error, ErrorKind, FunctionInfo, Handle, Result, World};

use super::handler::LuaHandler;
use super::hooks::Hooks;
use super::links::Links;
use super::reload::Contents;
use super::{HOOKS, Scope};
use crate::runtime::{Anchor, Live, OrError, Runtime};

/// A file that has run, or is running.
pub(crate) struct Module {
    pub(crate) id: u64,
    /// With its mod's name in front, if it has one.
    pub(crate) name: String,
    /// Its file as messages name it. The chunk name is this after an `@`.
    pub(crate) path: String,
    pub(crate) scope: Weak<Scope>,
    pub(super) owner: Option<Rc<str>>,
    pub(super) runtime: Weak<Runtime>,
    /// What the file returned, or the table that `Class` has made for it.
    pub(super) value: RefCell<Option<Rc<Anchor>>>,
    pub(super) parent: RefCell<Option<Rc<Module>>>,
    /// The functions in its table when the file returned.
    pub(super) functions: RefCell<super::ByName<Rc<Anchor>>>,
    pub(super) links: OnceCell<Links>,
    /// The table that holds `Super`, `Overridden`, `Data` and `State` for it.
    pub(super) provided: OnceCell<Anchor>,
    /// During a reload, the old table, which `Class` gives out again.
    pub(super) heir: RefCell<Option<Table>>,
    /// After a failed reload, what there has been no memory to put back into its table.
    pub(super) restoring: RefCell<Option<Rc<Contents>>>,
    /// The text that last ran.
    pub(crate) text: RefCell<Rc<str>>,
    /// Whether its file has ever returned.
    pub(super) has_run: Cell<bool>,
    /// The class whose functions without a receiver it overrides.
    pub(super) static_class: Cell<Option<usize>>,
    /// Whether it has ever been attached, itself or as a parent.
    pub(super) bound: Cell<bool>,
    /// How many classes and objects it is a patch on.
    pub(super) patches: Cell<usize>,
    pub(super) hooks: RefCell<Hooks>,
    /// The classes that it has been checked against for a spawn, and the tables of such objects.
    pub(super) fits: RefCell<Vec<(usize, Weak<DispatchTable>)>>,
}

impl Module {
    pub(super) fn new(runtime: &Runtime, scope: &Rc<Scope>, name: &str, path: &str) -> Rc<Self> {
        Rc::new(Self {
            id: runtime.next_number(),
            name: scope.qualify(name),
            path: scope.qualify(path),
            scope: Rc::downgrade(scope),
            owner: scope.name.clone(),
            runtime: runtime.weak(),
            value: RefCell::default(),
            parent: RefCell::default(),
            functions: RefCell::default(),
            links: OnceCell::new(),
            provided: OnceCell::new(),
            heir: RefCell::default(),
            restoring: RefCell::default(),
            text: RefCell::default(),
            has_run: Cell::new(false),
            static_class: Cell::new(None),
            bound: Cell::new(false),
            patches: Cell::new(0),
            hooks: RefCell::default(),
            fits: RefCell::default(),
        })
    }

    /// The module that a unit is, if it is one.
    pub(crate) fn of(unit: &Rc<dyn Unit>) -> Option<Rc<Self>> {
        (unit.clone() as Rc<dyn Any>).downcast().ok()
    }

    /// Itself and its parents, from the top down.
    pub(crate) fn lineage(self: &Rc<Self>) -> impl Iterator<Item = Rc<Self>> + use<> {
        std::iter::successors(Some(self.clone()), |module| module.parent.borrow().clone())
    }

    pub(crate) fn is_layer(&self) -> bool {
        self.bound.get()
    }

    #[inline]
    pub(super) fn live(&self) -> Result<Live> {
        let gone = || Error::new(ErrorKind::WrongWorld, "the module's scripts have been dropped");
        self.runtime.upgrade().and_then(|runtime| runtime.live()).ok_or_else(gone)
    }

    /// What `require` gives.
    pub(crate) fn value(&self) -> Result<Value> {
        let live = self.live()?;
        self.value.borrow().as_ref().map_or(Ok(Value::Nil), |anchor| live.runtime.fetch(anchor))
    }

    pub(crate) fn table(&self) -> Result<Table> {
        let runtime = self.live()?.runtime;
        match self.value()? {
            Value::Table(table) if !runtime.is_object(&table) => Ok(table),
            _ => {
                let Self { name, path, .. } = self;
                let message =
                    format!("the module `{name}` must return a table; end {path} with `return M`");
                Err(Error::new(ErrorKind::Invalid, message))
            }
        }
    }

    /// The fields that objects find in it now, by name.
    pub(crate) fn members(&self) -> Result<Vec<(String, Value)>> {
        let mut members = self.fields()?;
        members.retain(|(name, _)| {
            !HOOKS.contains(&name.as_str()) && name != "State" && !name.starts_with("__")
        });
        Ok(members)
    }

    pub(super) fn fields(&self) -> Result<Vec<(String, Value)>> {
        self.finish_restore()?;
        let mut fields = Vec::new();
        for pair in self.table()?.pairs::<Value, Value>() {
            if let (Value::String(name), value) = pair.or_error()?
                && let Ok(name) = name.to_str()
            {
                fields.push((name.to_owned(), value));
            }
        }
        fields.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(fields)
    }

    /// Notes the functions that its table has now.
    pub(super) fn read_functions(self: &Rc<Self>, runtime: &Runtime) -> Result<()> {
        let mut functions = super::ByName::default();
        let fields = if self.table().is_ok() { self.fields()? } else { Vec::new() };
        for (name, value) in fields {
            let Value::Function(function) = value else { continue };
            let anchor = Rc::new(runtime.anchor(&function)?);
            runtime.modules.callers.add(self, &function, &anchor);
            functions.insert(name, anchor);
        }
        self.hooks.replace(Hooks::among(runtime, &functions)?);
        self.functions.replace(functions);
        Ok(())
    }

    /// A function that it had when its file returned.
    pub(crate) fn anchored_function(&self, name: &str) -> Option<Rc<Anchor>> {
        self.functions.borrow().get(name).cloned()
    }

    pub(crate) fn function(&self, name: &str) -> Result<Option<Function>> {
        self.callable(name)?.map(|anchor| self.live()?.runtime.fetch(&anchor)).transpose()
    }

    /// An override as calls reach it, which for a mod may be through the profiler.
    fn callable(&self, name: &str) -> Result<Option<Rc<Anchor>>> {
        let profiled = |body| self.live()?.runtime.profiled(self.owner.as_deref(), body);
        self.anchored_function(name).map(profiled).transpose()
    }

    /// Refuses a module that is, or inherits from, one of a mod that has been unloaded.
    #[inline]
    pub(super) fn check_loaded(&self) -> Result<()> {
        let check = |link: &Self| match link.owner {
            Some(_) => link.scope.upgrade().ok_or_else(super::loader::unloaded)?.check_loaded(),
            None => Ok(()),
        };
        check(self)?;
        self.parent.borrow().iter().flat_map(Self::lineage).try_for_each(|link| check(&link))
    }
}

impl Unit for Module {
    fn name(&self) -> &str {
        &self.name
    }

    fn owner(&self) -> Option<&str> {
        self.owner.as_deref()
    }

    fn parent(&self) -> Option<Rc<dyn Unit>> {
        self.parent.borrow().clone().map(|parent| parent as Rc<dyn Unit>)
    }

    fn handler(self: Rc<Self>, function: &FunctionInfo) -> Option<Rc<dyn Handler>> {
        let name = function.name();
        let body = self.callable(name).unwrap_or_else(|_| self.anchored_function(name))?;
        Some(Rc::new(LuaHandler {
            live: self.live().ok()?,
            module: self,
            body,
            function: function.clone(),
        }))
    }

    fn has_enter_hook(&self) -> bool {
        self.hooks.borrow().has_initialize()
    }

    fn has_leave_hook(&self) -> bool {
        self.hooks.borrow().has_deinitialize()
    }

    fn on_patch(&self, attached: bool) {
        self.patches.set(if attached { self.patches.get() + 1 } else { self.patches.get() - 1 });
        if let (0, Some(runtime)) = (self.patches.get(), self.runtime.upgrade()) {
            runtime.retire_text(self);
        }
    }

    fn enter(&self, world: &mut World, object: Handle, args: Args<'_>) -> Result<()> {
        self.initialize(world, object, args.and_then(|args| args.downcast_ref()))
    }

    fn leave(&self, world: &mut World, object: Handle) -> Result<()> {
        self.deinitialize(world, object)
    }
}
