//! Objects and classes as scripts use them, and Lua modules as their layers.
//!
//! An object's metatable belongs to its dispatch table, and finds the members of its layers and its
//! class: see `shape.rs`. A [`Module`] is checked against a class, attached as a layer, and reaches
//! the layers below through `Super`: see `links.rs`.

mod access;
mod assign;
mod attach;
mod batch;
mod callers;
mod check;
mod class_queries;
mod classes;
mod compiled;
pub(crate) mod content;
mod defaults;
mod dynamic;
mod ffi_properties;
mod field_makers;
mod forward;
mod guard;
mod handler;
mod hooks;
mod imports;
mod inherited;
mod interfaces;
mod leaves;
mod links;
mod methods;
mod misfit;
mod module;
mod natives;
mod original;
mod private_data;
#[cfg(feature = "save")]
mod saving;
mod script_methods;
mod shape;
mod shapeless;
mod shortcuts;
mod snapshot;
mod sole;
mod table;

use std::cell::OnceCell;
use std::rc::{Rc, Weak};

use indexmap::IndexMap;
use mlua::{Function, Table, Value};
use overlua_override::__private::{LayerSource, Target, Watcher};
use overlua_reflect::__private::{Header, Object, Table as DispatchTable};
use overlua_reflect::{Handle, Registry, Result, World};
use rustc_hash::FxBuildHasher;

pub(crate) use attach::{attach, bind_at_spawn};
pub(crate) use check::{Site, check_against, check_against_table};
#[cfg(feature = "cli")]
pub(crate) use check::{Verdict, judge};
pub(crate) use classes::{Classes, class_argument, is_within};
pub(crate) use dynamic::find_dynamic_members;
pub(crate) use field_makers::{FieldMakers, remove_fields};
pub(crate) use imports::compile_linked;
pub(crate) use interfaces::Interfaces;
pub(crate) use module::Module;
pub(crate) use private_data::PrivateData;
pub(crate) use script_methods::call_method;
pub(crate) use snapshot::{Contents, Functions, Snapshot};

use self::batch::Batches;
use self::callers::Callers;
use self::compiled::Compiled;
use self::content::Content;
use self::forward::Forwarders;
use self::guard::Guards;
use self::imports::SharedImports;
use self::leaves::Leaves;
use self::methods::Methods;
use self::shape::Shapes;
use crate::calls::{self, Call};
use crate::convert::{ClassSupport, Converter};
use crate::scope::Scopes;
use crate::vm::raw::Held;
use crate::vm::{Part, Vm};

/// An ordered map with a quick hash, since each spawn looks up its module.
pub(crate) type ByName<T> = IndexMap<String, T, FxBuildHasher>;

/// The functions of a module that the binder calls itself.
pub(crate) const HOOKS: &[&str] = &["Initialize", "Deinitialize", "OnReload"];

/// Makes the Lua functions for latent Rust functions, which suspend a task.
pub(crate) trait LatentFunctions {
    /// For the function with this index in the class with this index.
    fn latent_function(self: Rc<Self>, class: usize, function: usize) -> Result<Function>;
}

/// The members of objects and classes, around the [`Converter`] that gives them their values.
pub(crate) struct Binder {
    converter: Converter,
    shapes: Shapes,
    classes: Classes,
    content: Content,
    interfaces: Interfaces,
    private_data: PrivateData,
    callers: Callers,
    methods: Methods,
    batches: Batches,
    forwarders: Forwarders,
    imports: SharedImports,
    guards: Guards,
    compiled: Compiled,
    leaves: Leaves,
    /// The function from `defaults.lua`.
    wrap_with_defaults: OnceCell<Function>,
    latent: OnceCell<Weak<dyn LatentFunctions>>,
    #[cfg(feature = "save")]
    restore_functions: once_cell::unsync::OnceCell<crate::vm::Anchor>,
    this: Weak<Binder>,
}

impl Part for Binder {
    #[inline(always)]
    fn vm(&self) -> &Vm {
        self.converter.vm()
    }
}

impl Binder {
    pub(crate) fn new(converter: Converter) -> Rc<Self> {
        Rc::new_cyclic(|this| Self {
            classes: Classes::new(converter.registry()),
            converter,
            shapes: Shapes::default(),
            content: Content::default(),
            interfaces: Interfaces::default(),
            private_data: PrivateData::default(),
            callers: Callers::default(),
            methods: Methods::default(),
            batches: Batches::default(),
            forwarders: Forwarders::default(),
            imports: SharedImports::default(),
            guards: Guards::default(),
            compiled: Compiled::default(),
            leaves: Leaves::default(),
            wrap_with_defaults: OnceCell::new(),
            latent: OnceCell::new(),
            #[cfg(feature = "save")]
            restore_functions: Default::default(),
            this: this.clone(),
        })
    }

    /// Comes before `xpcall` is wrapped, since a guard must catch what no script may.
    pub(crate) fn install_guards(&self) -> Result<()> {
        self.guards.install(self.vm())
    }

    /// Every module that is still in use, oldest first.
    pub(crate) fn modules(&self) -> Vec<Rc<Module>> {
        self.callers.modules()
    }

    /// Comes before any script, which might replace the standard functions.
    pub(crate) fn install(&self) -> Result<()> {
        let vm = self.vm();
        self.compiled.install(vm)?;
        self.converter.ffi().install(vm)?;
        ffi_properties::install(self)?;
        leaves::install(self)?;
        let this = self.this.clone();
        vm.hook()
            .on_compiler_switch(move |is_on| this.upgrade().map_or(Ok(()), |it| it.use_ffi(is_on)));
        self.forwarders.install(vm)?;
        _ = self.wrap_with_defaults.set(vm.run_own(include_str!("defaults.lua"), ())?);
        self.shapes.install(self)?;
        self.imports.install(self)?;
        self.scopes().subscriptions().set_method_lookup(self.this.clone());
        let dead = vm.anchor(shapeless::dead_metatable(self)?)?;
        self.converter.install_classes(self.this.clone(), dead)
    }

    /// Follows LuaJIT's compiler as it is turned on or off, since the FFI is slower than a C function in
    /// the interpreter.
    pub(crate) fn use_ffi(&self, is_on: bool) -> Result<()> {
        let vm = self.vm();
        if !self.converter.ffi().switch(vm, is_on)? {
            return Ok(());
        }
        self.shapes.mark_all_stale(vm);
        self.shapes
            .metatables(vm)?
            .iter()
            .try_for_each(|it| ffi_properties::switch_writer(self, it))
    }

    pub(crate) fn set_latent_functions(&self, latent: Weak<dyn LatentFunctions>) {
        _ = self.latent.set(latent);
    }

    #[inline(always)]
    pub(crate) fn converter(&self) -> &Converter {
        &self.converter
    }

    #[inline(always)]
    pub(crate) fn scopes(&self) -> &Scopes {
        self.converter.scopes()
    }

    #[inline]
    pub(crate) fn registry(&self) -> &Registry {
        self.converter.registry()
    }

    pub(crate) fn classes(&self) -> &Classes {
        &self.classes
    }

    pub(crate) fn content(&self) -> &Content {
        &self.content
    }

    pub(crate) fn interfaces(&self) -> &Interfaces {
        &self.interfaces
    }

    #[inline]
    pub(crate) fn private_data(&self) -> &PrivateData {
        &self.private_data
    }

    /// The methods that every object has. They must be added before the first object crosses.
    pub(crate) fn object_methods(&self) -> &Table {
        self.shapes.object_methods()
    }

    /// Lets go of the world and of all that was kept for its objects. No script runs.
    pub(crate) fn close(&self) {
        self.converter.close();
        self.shapes.mark_all_stale(self.vm());
        self.private_data.clear();
        self.content.clear();
    }

    /// A [`calls::builtin`] whose body also gets this binder.
    pub(crate) fn builtin(
        &self,
        body: impl Fn(&Self, &Call<'_>, &mut World) -> Result<()> + 'static,
    ) -> Result<Function> {
        let this = self.rc();
        calls::builtin(&self.converter, move |call, world| body(&this, call, world))
    }

    /// A [`calls::read_only`] value whose `find` also gets this binder.
    fn read_only(
        &self,
        label: &str,
        find: impl Fn(&Self, &mut World, &str) -> Result<Value> + 'static,
    ) -> Result<(Value, Table)> {
        let this = self.rc();
        calls::read_only(&self.converter, label, move |_, world, name| find(&this, world, name))
    }

    fn rc(&self) -> Rc<Self> {
        self.this.upgrade().expect("a binder is made in an `Rc`, and is in use")
    }
}

impl ClassSupport for Binder {
    fn metatable(&self, object: &Header) -> Held {
        self.shapes.metatable(object)
    }

    fn class_value(&self, world: &World, class: usize) -> Result<Value> {
        self.classes.new_value(self, world, class)
    }
}

impl Watcher for Binder {
    fn rebuilt(&self, table: &DispatchTable) {
        self.shapes.mark_table_stale(self.vm(), table);
        if table.class_id() == table.class().index() {
            self.classes.forget_members(self.vm(), table.class().index());
        }
        shortcuts::note_overrides(self.vm(), table);
        sole::drop_guards(self, table);
    }

    fn moved(&self, object: &Object) {
        self.shapes.set_metatable(self.vm(), object);
    }

    fn committed(&self, world: &World, object: Option<Handle>) {
        self.settle(world, object);
    }

    fn declare(
        &self,
        world: &mut World,
        target: Option<Target>,
        added: Option<&Rc<dyn LayerSource>>,
    ) -> Result<()> {
        content::declare(self, world, target, added)
    }
}
