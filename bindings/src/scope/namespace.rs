//! One scope.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;

use mlua::{Function, Table};
use overlua_override::Layer;
use overlua_reflect::__private::ErrorExt;
use overlua_reflect::{Error, ErrorKind, Result, World};

use super::Script;
use crate::source::Source;
use crate::vm::{Anchor, OrError, Vm, backend};

/// The host's scripts, or one version of one mod: its module names, roots and globals.
pub(crate) struct Scope {
    /// The mod's name, or `None` for the host.
    name: Option<Rc<str>>,
    roots: Vec<Rc<dyn Source>>,
    globals: Table,
    /// The mods whose modules it may use.
    dependencies: Vec<String>,
    confinement: OnceCell<Confinement>,
    package: OnceCell<Package>,
    generator: OnceCell<Rc<Cell<u64>>>,
    /// What its scripts get from `require("overlua")`.
    library: OnceCell<Table>,
    /// Whether its mod is being unloaded, or has been.
    is_leaving: Cell<bool>,
    /// The layers that its scripts have made of other scopes' modules. They go when it does.
    borrowed_layers: RefCell<Vec<Layer>>,
}

/// What the sandbox gives a scope whose scripts it confines.
pub(crate) struct Confinement {
    /// Gives the read-only stand-in for a value of another scope.
    pub(crate) stand_in: Function,
    /// What its scripts know as the metatable of strings.
    pub(crate) strings: Anchor,
    /// What stand-ins need to know of the scope that reads them.
    pub(crate) reader: Anchor,
}

/// The tables of a scope's `package`.
pub(crate) struct Package {
    pub(crate) loaded: Table,
    /// The entries of `loaded` that no script has made.
    pub(crate) known: Table,
    pub(crate) preload: Table,
    /// What `preload` had before any script ran.
    pub(crate) first_preload: Table,
}

/// The error for using code whose module or scope is gone.
pub(crate) fn unloaded() -> Error {
    Error::new(ErrorKind::Invalid, "this code has been unloaded")
}

impl Scope {
    pub(crate) fn new(
        name: Option<Rc<str>>,
        roots: Vec<Rc<dyn Source>>,
        globals: Table,
        dependencies: Vec<String>,
    ) -> Rc<Self> {
        Rc::new(Self {
            name,
            roots,
            globals,
            dependencies,
            confinement: OnceCell::new(),
            package: OnceCell::new(),
            generator: OnceCell::new(),
            library: OnceCell::new(),
            is_leaving: Cell::new(false),
            borrowed_layers: RefCell::default(),
        })
    }

    /// A scope with no modules, for code that has outlasted its mod.
    pub(super) fn departed(name: Option<Rc<str>>, host: &Self) -> Rc<Self> {
        let scope = Self::new(name, Vec::new(), host.globals.clone(), Vec::new());
        scope.set_leaving(true);
        scope
    }

    /// The mod's name, or `None` for the host.
    #[inline]
    pub(crate) fn name(&self) -> Option<&Rc<str>> {
        self.name.as_ref()
    }

    pub(crate) fn roots(&self) -> &[Rc<dyn Source>] {
        &self.roots
    }

    pub(crate) fn globals(&self) -> &Table {
        &self.globals
    }

    pub(crate) fn depends_on(&self, other: &str) -> bool {
        self.dependencies.iter().any(|name| name == other)
    }

    /// Whether it is the mod with this name, or depends on it.
    pub(crate) fn trusts(&self, other: &str) -> bool {
        self.name.as_deref() == Some(other) || self.depends_on(other)
    }

    /// The whole state of its `math.random`. Setting it to an earlier one repeats the numbers from
    /// there. A scope has none if it uses Lua's own generator, or as a trusted mod the host's.
    pub(crate) fn generator(&self) -> &OnceCell<Rc<Cell<u64>>> {
        &self.generator
    }

    pub(crate) fn confinement(&self) -> Option<&Confinement> {
        self.confinement.get()
    }

    pub(crate) fn confine(&self, confinement: Confinement) {
        _ = self.confinement.set(confinement);
    }

    pub(crate) fn package(&self) -> Option<&Package> {
        self.package.get()
    }

    pub(crate) fn set_package(&self, package: Package) {
        _ = self.package.set(package);
    }

    /// What its scripts get from `require("overlua")`, which `make` makes the first time.
    pub(crate) fn library(&self, make: impl FnOnce() -> Result<Table>) -> Result<Table> {
        let table = self.library.get().cloned().map_or_else(make, Ok)?;
        Ok(self.library.get_or_init(|| table).clone())
    }

    /// While it is leaving, nothing new can be started for it.
    pub(crate) fn set_leaving(&self, is_leaving: bool) {
        self.is_leaving.set(is_leaving);
    }

    /// Refuses to start anything for a mod that is on its way out.
    pub(crate) fn check_loaded(&self) -> Result<()> {
        let Some(name) = self.name.as_ref().filter(|_| self.is_leaving.get()) else {
            return Ok(());
        };
        let message = format!("mod `{name}` has been unloaded");
        Err(Error::new(ErrorKind::Invalid, message).showing_mod(name))
    }

    /// A module's name or path as everyone else knows it.
    pub(crate) fn qualify(&self, name: &str) -> String {
        self.name.as_ref().map_or_else(|| name.to_owned(), |scope| format!("{scope}:{name}"))
    }

    /// Compiles text as this scope's. `chunk` starts with `@` or `=`.
    pub(crate) fn compile(&self, vm: &Vm, chunk: &str, text: &[u8]) -> Result<Function> {
        let compile =
            if self.name.is_some() { backend::compile_traceable } else { backend::compile };
        compile(&vm.lua(), chunk, text, self.globals.clone()).or_error()
    }

    /// Notes a layer that a mod has made of `script`, so that it goes with the mod.
    pub(crate) fn note_layer(&self, world: &World, script: &Script, layer: &Layer) {
        if self.name.is_none() || script.is_of(self) {
            return;
        }
        let mut layers = self.borrowed_layers.borrow_mut();
        if layers.len() == layers.capacity() {
            layers.retain(|layer| layer.is_installed(world));
            let kept = layers.len();
            layers.reserve(kept);
        }
        layers.push(layer.clone());
    }

    /// The layers that [`note_layer`](Self::note_layer) has kept. Some may be gone.
    #[cfg(feature = "save")]
    pub(crate) fn borrowed_layers(&self) -> Vec<Layer> {
        self.borrowed_layers.borrow().clone()
    }

    /// The latest of the layers that [`note_layer`](Self::note_layer) has kept.
    pub(crate) fn pop_borrowed_layer(&self) -> Option<Layer> {
        self.borrowed_layers.borrow_mut().pop()
    }
}
