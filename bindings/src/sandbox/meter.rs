//! One account for each mod, and whose code is running.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::time::Instant;

use indexmap::IndexMap;
use mlua::Function;
use once_cell::unsync::OnceCell;
use overlua_reflect::Error;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::budget::Spending;
use super::{Sandbox, Usage};
use crate::modules::Scope;
use crate::runtime::{Anchor, Runtime, Sink};

/// How the chunks of a scope's own copy of the library are named, up to the scope's name.
pub(super) const LIBRARY_CHUNK: &str = "=[overlua for ";

/// What the host has asked for.
#[derive(Clone, Default)]
pub(crate) struct Policy {
    pub(crate) sandbox: Sandbox,
    pub(crate) profile: bool,
    pub(crate) suspend_after: Option<u32>,
    pub(crate) sink: Option<Sink>,
}

/// What is kept about a mod's name, or about confined host scripts. It outlasts an unload, since
/// someone may still hold one of the mod's functions.
pub(super) struct Account {
    /// `None` for the host.
    pub(super) name: Option<Rc<str>>,
    pub(super) confined: bool,
    pub(super) scope: RefCell<Weak<Scope>>,
    /// Its string methods for when it has no scope.
    pub(super) strings: OnceCell<Anchor>,
    pub(super) spending: RefCell<Spending>,
    pub(super) usage: Cell<Usage>,
}

impl Account {
    pub(super) fn new(name: Option<Rc<str>>, confined: bool) -> Rc<Self> {
        let (scope, strings, spending, usage) = Default::default();
        Rc::new(Self { name, confined, scope, strings, spending, usage })
    }
}

/// The accounts of one runtime.
#[derive(Default)]
pub(crate) struct Meter {
    /// Numbers the host's outermost calls.
    pub(super) call: Cell<u64>,
    /// The call that is being stopped, or zero.
    pub(super) stopping: Cell<u64>,
    pub(super) stop: RefCell<Option<Error>>,
    pub(super) policy: Policy,
    pub(super) accounts: RefCell<IndexMap<Box<[u8]>, Rc<Account>, FxBuildHasher>>,
    pub(super) host: OnceCell<Rc<Account>>,
    /// Pays for Overlua's shared Lua when a tail call has erased its caller.
    pub(super) stray: OnceCell<Rc<Account>>,
    /// Whether Overlua is running a scope's library for its own ends.
    pub(super) paused: Cell<bool>,
    /// Whether the limits are in force.
    pub(super) armed: Cell<bool>,
    /// The function from `coroutines.lua`.
    pub(super) arm_coroutines: OnceCell<Function>,
    /// See [`Runtime::originals`].
    pub(super) originals: OnceCell<Anchor>,
    /// How many times running code has been looked at.
    pub(super) samples: Cell<u64>,
    /// A call, and where on the thread's stack its first sample was taken.
    pub(super) first_sample: Cell<(u64, usize)>,
    /// Whether Lua's collector has finished a cycle since then.
    pub(super) collected: Cell<bool>,
    /// The confined code that was seen last, and in which call.
    pub(super) last_seen: RefCell<Option<(u64, Rc<Account>)>>,
    /// Who has been stopped for the heap's size.
    pub(super) hoarder: RefCell<Option<Rc<Account>>>,
    /// Whose override is being timed: its index, the call, and since when.
    pub(super) timing: Cell<Option<(usize, u64, Instant)>>,
    /// The failures of each module since it was last suspended for them.
    pub(super) strikes: RefCell<FxHashMap<String, u32>>,
}

impl Meter {
    pub(crate) fn new(policy: Policy) -> Self {
        Self { policy, call: Cell::new(1), ..Self::default() }
    }

    /// The host is making an outermost call, which has a new budget.
    #[inline(always)]
    pub(crate) fn begin_call(&self) {
        self.call.set(self.call.get() + 1);
    }

    /// Whether Lua is being unwound because a limit was passed.
    #[inline(always)]
    pub(crate) fn is_stopping(&self) -> bool {
        self.stopping.get() == self.call.get()
    }

    /// The error of the stop that has come out of Lua, if one has.
    pub(crate) fn take_stop(&self) -> Option<Error> {
        let stopping = self.stopping.replace(0) == self.call.get();
        self.stop.take().filter(|_| stopping)
    }

    /// Charges nobody for `work`, which must run no script's code and must not panic.
    pub(super) fn unmetered<R>(&self, work: impl FnOnce() -> R) -> R {
        let outer = self.paused.replace(true);
        let result = work();
        self.paused.set(outer);
        result
    }

    /// Makes `scope` the one that its name's code belongs to.
    pub(crate) fn admit(&self, scope: &Rc<Scope>) {
        self.account_for(scope).scope.replace(Rc::downgrade(scope));
    }

    pub(super) fn account_for(&self, scope: &Scope) -> Rc<Account> {
        let open =
            || Account::new(scope.name.clone(), scope.name.is_none() || self.policy.sandbox.mods);
        let Some(name) = &scope.name else { return self.host.get_or_init(open).clone() };
        self.accounts.borrow_mut().entry(name.as_bytes().into()).or_insert_with(open).clone()
    }

    pub(super) fn named(&self, name: &[u8]) -> Option<Rc<Account>> {
        self.accounts.borrow().get(name).cloned()
    }

    /// The account of the mod that a layer's name starts with.
    pub(super) fn owner_of(&self, layer: &str) -> Option<Rc<Account>> {
        self.named(layer.split_once(':')?.0.as_bytes())
    }

    /// Whose code a chunk is. `None` for C functions and for Overlua's shared Lua, which work for
    /// their caller, and `Some(None)` for trusted host scripts.
    pub(super) fn author(&self, chunk: &[u8]) -> Option<Option<Rc<Account>>> {
        let name = match chunk {
            [b'@', path @ ..] => memchr::memchr(b':', path).map(|colon| &path[..colon]),
            [b'=', b'[', ..] => chunk.strip_prefix(LIBRARY_CHUNK.as_bytes())?.strip_suffix(b"]"),
            _ => None,
        };
        Some(name.and_then(|name| self.named(name)).or_else(|| self.host.get().cloned()))
    }
}

impl Runtime {
    /// The scope of the script that is calling into Rust. A mod that has been unloaded gets an
    /// empty one, never the host's.
    pub(crate) fn calling_scope(&self) -> Rc<Scope> {
        let host = &self.modules.host;
        let has_mods = !self.meter.accounts.borrow().is_empty();
        let Some(account) = has_mods.then(|| self.stack().calling_account()).flatten() else {
            return host.clone();
        };
        let scope = account.scope.borrow().upgrade();
        scope.unwrap_or_else(|| {
            let gone = Scope::new(account.name.clone(), Vec::new(), host.globals.clone());
            gone.leaving.set(true);
            gone
        })
    }
}
