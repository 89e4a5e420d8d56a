//! Which file a running function is written in.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};

use mlua::Function;
use rustc_hash::FxHashMap;

use super::Scope;
use crate::vm::{Stack, Vm};

/// The identity of a module: its file, its name and its scope. It stays the same across reloads.
pub(crate) struct Script {
    id: u64,
    name: String,
    path: String,
    scope: Weak<Scope>,
    owner: Option<Rc<str>>,
    is_layer: Cell<bool>,
    is_suspended: Cell<bool>,
}

impl Script {
    /// `name` and `path` are those within `scope`.
    pub(crate) fn new(vm: &Vm, scope: &Rc<Scope>, name: &str, path: &str) -> Rc<Self> {
        Rc::new(Self {
            id: vm.next_number(),
            name: scope.qualify(name),
            path: scope.qualify(path),
            scope: Rc::downgrade(scope),
            owner: scope.name().cloned(),
            is_layer: Cell::new(false),
            is_suspended: Cell::new(false),
        })
    }

    /// From [`Vm::next_number`], so a later script has a greater one.
    #[inline]
    pub(crate) fn id(&self) -> u64 {
        self.id
    }

    /// The module's name, with its mod's in front if it has one.
    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// Its file as messages name it.
    pub(crate) fn path(&self) -> &str {
        &self.path
    }

    /// The name that Lua knows its functions' source by.
    pub(crate) fn chunk(&self) -> String {
        format!("@{}", self.path)
    }

    /// `None` once its mod is gone.
    pub(crate) fn scope(&self) -> Option<Rc<Scope>> {
        self.scope.upgrade()
    }

    pub(crate) fn is_of(&self, scope: &Scope) -> bool {
        std::ptr::eq(self.scope.as_ptr(), scope)
    }

    /// Its mod's name, or `None` for the host.
    #[inline]
    pub(crate) fn owner(&self) -> Option<&str> {
        self.owner.as_deref()
    }

    /// Whether it has ever been attached, itself or as a parent.
    pub(crate) fn is_layer(&self) -> bool {
        self.is_layer.get()
    }

    /// Whether it has been suspended for its failures.
    #[inline]
    pub(crate) fn is_suspended(&self) -> bool {
        self.is_suspended.get()
    }

    pub(crate) fn set_suspended(&self, is_suspended: bool) {
        self.is_suspended.set(is_suspended);
    }

    pub(crate) fn mark_as_layer(&self) {
        self.is_layer.set(true);
    }
}

/// The script that each chunk name stands for.
#[derive(Default)]
pub(crate) struct ScriptIndex(RefCell<FxHashMap<Box<[u8]>, Weak<Script>>>);

impl ScriptIndex {
    /// Makes a script's chunk name stand for it, and not for that of another version of its mod.
    pub(crate) fn claim_chunk(&self, script: &Rc<Script>) {
        self.0.borrow_mut().insert(script.chunk().into_bytes().into(), Rc::downgrade(script));
    }

    #[inline]
    pub(crate) fn by_chunk(&self, chunk: &[u8]) -> Option<Rc<Script>> {
        self.0.borrow().get(chunk)?.upgrade()
    }

    /// Forgets a chunk name that no script has any longer.
    pub(crate) fn forget_unused(&self, chunk: &[u8]) {
        if self.by_chunk(chunk).is_none() {
            self.0.borrow_mut().remove(chunk);
        }
    }

    /// Whether a script has had this chunk name, and it is not forgotten.
    pub(crate) fn knows(&self, chunk: &[u8]) -> bool {
        self.0.borrow().contains_key(chunk)
    }

    /// The script that a function is written in.
    pub(crate) fn of_function(&self, function: &Function) -> Option<Rc<Script>> {
        self.by_chunk(function.info().source?.as_bytes())
    }

    /// The script that the calling function is written in.
    pub(crate) fn calling(&self, stack: Stack<'_>) -> Option<Rc<Script>> {
        stack.find_frame(|frame| Some(self.by_chunk(frame.chunk)))?
    }
}
