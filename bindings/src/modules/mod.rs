//! Lua modules: loading them, checking them against classes, and running them as layers.

mod binder;
mod handler;
mod links;
mod loader;
mod module;
mod reload;
mod table;

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::{Rc, Weak};

use indexmap::IndexMap;
use mlua::{Function, Table};
use overlua_reflect::Result;
use rustc_hash::FxHashMap;

pub(crate) use links::push_callers_link;
pub(crate) use module::Module;

use crate::runtime::Runtime;
use crate::source::Source;

/// The functions of a module that the binder calls itself.
pub(crate) const HOOKS: &[&str] = &["Initialize", "Deinitialize", "OnReload"];

/// A set of module names with its roots and globals: the host's, or one mod's.
pub(crate) struct Scope {
    /// The mod's name, or `None` for the host.
    pub(crate) name: Option<Rc<str>>,
    pub(crate) roots: Vec<Rc<dyn Source>>,
    pub(crate) globals: Table,
    /// The modules that have loaded, by their names within the scope.
    pub(crate) modules: RefCell<IndexMap<String, Rc<Module>>>,
}

impl Scope {
    pub(crate) fn new(
        name: Option<Rc<str>>,
        roots: Vec<Rc<dyn Source>>,
        globals: Table,
    ) -> Rc<Self> {
        Rc::new(Self { name, roots, globals, modules: RefCell::default() })
    }

    /// A module's name or path as everyone else knows it.
    pub(crate) fn qualify(&self, name: &str) -> String {
        self.name.as_ref().map_or_else(|| name.to_owned(), |scope| format!("{scope}:{name}"))
    }
}

/// The modules of one runtime.
pub(crate) struct Modules {
    pub(crate) host: Rc<Scope>,
    /// The modules whose files are running, outermost first.
    loading: RefCell<Vec<Rc<Module>>>,
    /// The batch that is being reloaded.
    reloading: RefCell<Option<Rc<[reload::Version]>>>,
    /// How many times a file has run to its end.
    pub(crate) files_run: Cell<u64>,
    by_chunk: RefCell<FxHashMap<Box<[u8]>, Weak<Module>>>,
    /// The patches that were given as text, by name, with that text.
    texts: RefCell<FxHashMap<String, (Rc<Module>, String)>>,
    /// The function from `links.lua`.
    make_forwarder: OnceCell<Function>,
}

impl Modules {
    pub(crate) fn new(host: Rc<Scope>) -> Self {
        Self {
            host,
            loading: RefCell::default(),
            reloading: RefCell::default(),
            files_run: Cell::new(0),
            by_chunk: RefCell::default(),
            texts: RefCell::default(),
            make_forwarder: OnceCell::new(),
        }
    }

    /// The module whose file has this chunk name.
    #[inline]
    pub(crate) fn by_chunk(&self, chunk: &[u8]) -> Option<Rc<Module>> {
        self.by_chunk.borrow().get(chunk)?.upgrade()
    }

    pub(crate) fn clear(&self) {
        self.host.modules.take();
        self.texts.take();
    }
}

impl Runtime {
    /// The scope of the script that is calling into Rust.
    pub(crate) fn calling_scope(&self) -> Rc<Scope> {
        let scope = self.stack().calling_module().and_then(|module| module.scope.upgrade());
        scope.unwrap_or_else(|| self.modules.host.clone())
    }
}

/// Defines `Class` and `require` in the host's globals.
pub(crate) fn install(runtime: &Runtime) -> Result<()> {
    let make_forwarder = runtime.run_own(include_str!("links.lua"), ())?;
    runtime.modules.make_forwarder.get_or_init(|| make_forwarder);
    runtime.install_loader(&runtime.modules.host)
}
