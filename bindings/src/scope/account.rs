//! One account for each mod's name, and whose account running code is on.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::{Rc, Weak};

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::{Allowance, Ledger, NativeMemory, Scope, Usage};
use crate::vm::Stack;

/// How the chunks of a scope's own copy of the standard library are named, up to the scope's name.
pub(super) const LIBRARY_CHUNK: &str = "=[overlua for ";

/// The chunk name under which Overlua's own Lua counts as a scope's, even after a tail call.
pub(crate) fn library_chunk(scope: &Scope) -> String {
    format!("{LIBRARY_CHUNK}{}]", scope.name().map_or("host", |name| name))
}

/// What is kept about a mod's name, or about confined host scripts. It outlasts an unload, since
/// someone may still hold one of the mod's functions.
pub(crate) struct Account {
    index: usize,
    name: Option<Rc<str>>,
    scope: RefCell<Weak<Scope>>,
    usage: Cell<Usage>,
    ledger: RefCell<Ledger>,
}

impl Account {
    /// Zero for the host, and from 1 up for mods in the order in which they first loaded.
    #[inline]
    pub(crate) fn index(&self) -> usize {
        self.index
    }

    /// `None` for the host.
    pub(crate) fn name(&self) -> Option<&Rc<str>> {
        self.name.as_ref()
    }

    /// The latest scope of this name, unless that is gone.
    pub(crate) fn scope(&self) -> Option<Rc<Scope>> {
        self.scope.borrow().upgrade()
    }

    pub(crate) fn ledger(&self) -> &RefCell<Ledger> {
        &self.ledger
    }

    pub(crate) fn usage(&self) -> Usage {
        self.usage.get()
    }

    pub(super) fn record(&self, change: impl FnOnce(&mut Usage)) {
        let mut usage = self.usage.get();
        change(&mut usage);
        self.usage.set(usage);
    }
}

#[derive(Default)]
pub(crate) struct Accounts {
    mods: RefCell<IndexMap<Box<[u8]>, Rc<Account>, FxBuildHasher>>,
    /// The host has an account only if its scripts are confined.
    host: OnceCell<Rc<Account>>,
    allowance: Allowance,
    native: NativeMemory,
}

impl Accounts {
    #[inline]
    pub(crate) fn allowance(&self) -> &Allowance {
        &self.allowance
    }

    #[inline]
    pub(crate) fn native(&self) -> &NativeMemory {
        &self.native
    }

    /// Every account, by rising index.
    pub(crate) fn all(&self) -> Vec<Rc<Account>> {
        self.host.get().into_iter().chain(self.mods.borrow().values()).cloned().collect()
    }

    /// The account of the mod with this name, or for `None` that of the host, if there is one.
    pub(crate) fn find(&self, owner: Option<&str>) -> Option<Rc<Account>> {
        owner.map_or_else(|| self.host.get().cloned(), |name| self.named(name.as_bytes()))
    }

    pub(super) fn admit(&self, scope: &Rc<Scope>) {
        self.of(scope).scope.replace(Rc::downgrade(scope));
    }

    pub(super) fn has_mods(&self) -> bool {
        !self.mods.borrow().is_empty()
    }

    /// The account of a scope, which is opened on first use.
    pub(crate) fn of(&self, scope: &Scope) -> Rc<Account> {
        let open = |index| {
            let name = scope.name().cloned();
            Rc::new(Account {
                index,
                name,
                scope: RefCell::default(),
                usage: Cell::default(),
                ledger: RefCell::default(),
            })
        };
        let Some(name) = scope.name() else { return self.host.get_or_init(|| open(0)).clone() };
        let mut mods = self.mods.borrow_mut();
        let index = mods.len() + 1;
        mods.entry(name.as_bytes().into()).or_insert_with(|| open(index)).clone()
    }

    pub(crate) fn named(&self, name: &[u8]) -> Option<Rc<Account>> {
        self.mods.borrow().get(name).cloned()
    }

    /// The account of the mod with this [`Account::index`].
    pub(super) fn at(&self, index: usize) -> Option<Rc<Account>> {
        Some(self.mods.borrow().get_index(index.checked_sub(1)?)?.1.clone())
    }

    /// The account of the mod that a layer's name starts with.
    pub(crate) fn owner_of(&self, layer: &str) -> Option<Rc<Account>> {
        self.named(layer.split_once(':')?.0.as_bytes())
    }

    /// Whose code a chunk is. `None` for C functions and for Overlua's shared Lua, which work for
    /// their caller, and `Some(None)` for trusted host scripts.
    pub(crate) fn author(&self, chunk: &[u8]) -> Option<Option<Rc<Account>>> {
        let name = match chunk {
            [b'@', path @ ..] => memchr::memchr(b':', path).map(|colon| &path[..colon]),
            [b'=', b'[', ..] => chunk.strip_prefix(LIBRARY_CHUNK.as_bytes())?.strip_suffix(b"]"),
            _ => None,
        };
        Some(name.and_then(|name| self.named(name)).or_else(|| self.host.get().cloned()))
    }

    /// The account of the innermost script function, unless that is the trusted host's.
    pub(crate) fn calling(&self, stack: Stack<'_>) -> Option<Rc<Account>> {
        stack.find_any_frame(1, |frame| self.author(frame.chunk))?
    }
}
