//! Lua modules: loading them, checking them against classes, and running them as layers.

mod batch;
pub(crate) mod binder;
mod callers;
mod defaults;
mod direct;
mod handler;
mod hooks;
mod links;
mod loader;
mod module;
mod original;
mod reload;
mod shortcuts;
mod table;

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::{Rc, Weak};

use indexmap::IndexMap;
use mlua::{Function, Table};
use overlua_reflect::__private::ErrorExt;
use overlua_reflect::{Error, ErrorKind, Result};
use rustc_hash::{FxBuildHasher, FxHashMap};

pub(crate) use callers::push_callers_link;
pub(crate) use module::Module;

use crate::runtime::{Anchor, Runtime};
use crate::source::Source;

/// An ordered map with a quick hash, since each spawn looks up its module.
pub(crate) type ByName<T> = IndexMap<String, T, FxBuildHasher>;

/// The functions of a module that the binder calls itself.
pub(crate) const HOOKS: &[&str] = &["Initialize", "Deinitialize", "OnReload"];

/// A set of module names with its roots and globals: the host's, or one mod's.
pub(crate) struct Scope {
    /// The mod's name, or `None` for the host.
    pub(crate) name: Option<Rc<str>>,
    pub(crate) roots: Vec<Rc<dyn Source>>,
    pub(crate) globals: Table,
    /// The modules that have loaded, by their names within the scope.
    pub(crate) modules: RefCell<ByName<Rc<Module>>>,
    /// If its scripts are confined: the function that makes a value read-only, and its `string`.
    pub(crate) view: OnceCell<Function>,
    pub(crate) strings: OnceCell<Anchor>,
    /// Whether its mod is being unloaded, or has been.
    pub(crate) leaving: Cell<bool>,
}

impl Scope {
    pub(crate) fn new(
        name: Option<Rc<str>>,
        roots: Vec<Rc<dyn Source>>,
        globals: Table,
    ) -> Rc<Self> {
        let (modules, view, strings, leaving) = Default::default();
        Rc::new(Self { name, roots, globals, modules, view, strings, leaving })
    }

    /// Refuses to start anything for a mod that is on its way out.
    pub(crate) fn check_loaded(&self) -> Result<()> {
        let Some(name) = self.name.as_ref().filter(|_| self.leaving.get()) else { return Ok(()) };
        Err(Error::new(ErrorKind::Invalid, format!("mod `{name}` has been unloaded")))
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
    callers: callers::Callers,
    /// The function from `defaults.lua`.
    wrap_with_defaults: OnceCell<Function>,
    batches: batch::Batches,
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
            callers: Default::default(),
            wrap_with_defaults: OnceCell::new(),
            batches: batch::Batches::default(),
        }
    }

    /// The module whose file has this chunk name.
    #[inline]
    pub(crate) fn by_chunk(&self, chunk: &[u8]) -> Option<Rc<Module>> {
        self.by_chunk.borrow().get(chunk)?.upgrade()
    }

    /// Whether a module has ever had this chunk name.
    fn knows(&self, chunk: &[u8]) -> bool {
        self.by_chunk.borrow().contains_key(chunk)
    }

    /// A module of the host's that has loaded, while no file is running and none is due to.
    #[inline]
    pub(crate) fn settled(&self, name: &str) -> Option<Rc<Module>> {
        let is_calm = self.loading.borrow().is_empty() && self.reloading.borrow().is_none();
        self.host.modules.borrow().get(name).filter(|_| is_calm).cloned()
    }

    /// Makes the chunk names of a scope's modules stand for them, and not for another version's.
    pub(crate) fn claim_chunks(&self, scope: &Scope) {
        for module in scope.modules.borrow().values() {
            let chunk = format!("@{}", module.path).into_bytes().into();
            self.by_chunk.borrow_mut().insert(chunk, Rc::downgrade(module));
        }
    }

    pub(crate) fn clear(&self) {
        self.host.modules.take();
        self.texts.take();
    }
}

/// Defines `Class` and `require` in the host's globals.
pub(crate) fn install(runtime: &Runtime) -> Result<()> {
    let wrap = runtime.run_own(include_str!("defaults.lua"), ())?;
    runtime.modules.wrap_with_defaults.get_or_init(|| wrap);
    runtime.install_loader(&runtime.modules.host)
}
