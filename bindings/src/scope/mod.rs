//! Whose code is running, and what it has started.
//!
//! Everything that a script makes belongs to a [`Scope`]: the host, or one mod. This folder finds
//! the scope of the running code, keeps its account, and takes back what it has started.
#![forbid(unsafe_code)]

mod account;
mod allowance;
mod answerer;
mod blame;
mod ledger;
mod limit_clock;
mod method;
mod namespace;
mod recursion;
mod script;
mod size;
mod stand_ins;
mod subscriptions;
mod transaction;
mod usage;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use indexmap::IndexMap;
use overlua_reflect::__private::{Cause, ErrorExt, did_you_mean};
use overlua_reflect::{Error, ErrorKind, Result};
use rustc_hash::FxBuildHasher;

pub(crate) use account::{Account, Accounts, library_chunk};
pub(crate) use allowance::{Allowance, Turn};
pub(crate) use blame::{Author, Blame, ErrorHandler, Supervisor, name_mod};
pub(crate) use ledger::{Holder, Holding, Ledger, NativeLimit, NativeMemory};
use limit_clock::LimitClock;
pub(crate) use method::{Callback, Method, MethodLookup};
pub(crate) use namespace::{Confinement, Package, Scope, unloaded};
pub(crate) use script::{Script, ScriptIndex};
pub(crate) use size::Detail;
pub(crate) use stand_ins::StandIns;
pub(crate) use subscriptions::{Origin, Started, Subscription, Subscriptions};
pub(crate) use transaction::Transaction;
pub(crate) use usage::{Timing, Usage};

use crate::vm::{Part, Vm};

/// The scopes of one world, around the [`Vm`] that their code runs on.
pub(crate) struct Scopes {
    vm: Vm,
    host: Rc<Scope>,
    /// The scope that each mod's name stands for.
    mods: RefCell<IndexMap<Rc<str>, Rc<Scope>, FxBuildHasher>>,
    /// Rises with each change of `mods`.
    generation: Cell<u64>,
    accounts: Accounts,
    scripts: ScriptIndex,
    subscriptions: Subscriptions,
    stand_ins: StandIns,
    blame: Blame,
    timing: Timing,
    /// The scope for which a load is starting a listener or a timer.
    #[cfg(feature = "save")]
    acting: RefCell<Option<Rc<Scope>>>,
}

impl Part for Scopes {
    #[inline(always)]
    fn vm(&self) -> &Vm {
        &self.vm
    }
}

impl Scopes {
    /// Turns the deterministic mode on, before any script runs.
    pub(crate) fn make_deterministic(&self) {
        self.accounts().allowance().clock().use_steps();
    }

    pub(crate) fn is_deterministic(&self) -> bool {
        self.accounts().allowance().clock().uses_steps()
    }

    pub(crate) fn new(vm: Vm, host: Rc<Scope>, timing: Timing) -> Self {
        Self {
            vm,
            host,
            mods: RefCell::default(),
            generation: Cell::new(0),
            accounts: Accounts::default(),
            scripts: ScriptIndex::default(),
            subscriptions: Subscriptions::default(),
            stand_ins: StandIns::default(),
            blame: Blame::default(),
            timing,
            #[cfg(feature = "save")]
            acting: RefCell::default(),
        }
    }

    #[inline]
    pub(crate) fn host(&self) -> &Rc<Scope> {
        &self.host
    }

    pub(crate) fn accounts(&self) -> &Accounts {
        &self.accounts
    }

    pub(crate) fn scripts(&self) -> &ScriptIndex {
        &self.scripts
    }

    #[inline]
    pub(crate) fn subscriptions(&self) -> &Subscriptions {
        &self.subscriptions
    }

    pub(crate) fn stand_ins(&self) -> &StandIns {
        &self.stand_ins
    }

    pub(crate) fn blame(&self) -> &Blame {
        &self.blame
    }

    pub(crate) fn timing(&self) -> &Timing {
        &self.timing
    }

    /// A number that changes whenever the mods do. It is zero until there has been one.
    #[inline]
    pub(crate) fn generation(&self) -> u64 {
        self.generation.get()
    }

    /// Notes that the layers of mods may have changed places.
    pub(crate) fn advance_generation(&self) {
        self.generation.set(self.generation.get() + 1);
    }

    /// Makes `scope` the one that its name, and the code under that name, stand for.
    pub(crate) fn admit(&self, scope: &Rc<Scope>) {
        self.accounts.admit(scope);
        if let Some(name) = scope.name() {
            let _replaced = self.mods.borrow_mut().insert(name.clone(), scope.clone());
        }
    }

    /// Takes a mod's name out of use, unless that stands for another version by now.
    pub(crate) fn dismiss(&self, scope: &Rc<Scope>) {
        let mut mods = self.mods.borrow_mut();
        if let Some(name) = scope.name()
            && mods.get(name).is_some_and(|current| Rc::ptr_eq(current, scope))
        {
            mods.swap_remove(name);
        }
    }

    pub(crate) fn has_mod(&self, name: &str) -> bool {
        self.mods.borrow().contains_key(name)
    }

    /// The scope of the loaded mod with this name.
    pub(crate) fn find_mod(&self, name: &str) -> Result<Rc<Scope>> {
        let mods = self.mods.borrow();
        mods.get(name).cloned().ok_or_else(|| {
            let hint = did_you_mean(name, mods.keys().map(|other| &**other));
            let message = format!("no mod `{name}` is loaded{hint}");
            Error::new(ErrorKind::NotFound, message).showing_mod(name).because(Cause::MissingMod)
        })
    }

    /// The scope that `from` means by a module name such as `host:a.b`, and the name within it.
    pub(crate) fn resolve<'a>(
        &self,
        from: &Rc<Scope>,
        name: &'a str,
    ) -> Result<(Rc<Scope>, &'a str)> {
        let Some((owner, module)) = name.split_once(':') else { return Ok((from.clone(), name)) };
        match from.name() {
            _ if owner == "host" => Ok((self.host.clone(), module)),
            Some(own) if **own == *owner => Ok((from.clone(), module)),
            Some(own) if !self.find_mod(own)?.depends_on(owner) => {
                let message = format!(
                    "mod `{own}` cannot use `{name}`; add `{owner}` to `depends` in its mod.json"
                );
                Err(Error::new(ErrorKind::Invalid, message).showing_mod(own))
            }
            _ => Ok((self.find_mod(owner)?, module)),
        }
    }

    /// The scope of the script that is calling into Rust. A mod that has been unloaded gets an
    /// empty one, never the host's.
    pub(crate) fn calling(&self) -> Rc<Scope> {
        #[cfg(feature = "save")]
        if let Some(scope) = &*self.acting.borrow() {
            return scope.clone();
        }
        let has_mods = self.accounts.has_mods();
        self.of_account(has_mods.then(|| self.accounts.calling(self.vm.raw_stack())).flatten())
    }

    /// The scope that has an account now, or for `None` the host's.
    pub(crate) fn of_account(&self, account: Option<Rc<Account>>) -> Rc<Scope> {
        let Some(account) = account else { return self.host.clone() };
        account.scope().unwrap_or_else(|| Scope::departed(account.name().cloned(), &self.host))
    }

    /// Has `scope` count as [`calling`](Self::calling) during `body`, which runs no script.
    #[cfg(feature = "save")]
    pub(crate) fn acting_as<R>(&self, scope: &Rc<Scope>, body: impl FnOnce() -> R) -> R {
        struct End<'a>(&'a Scopes);

        impl Drop for End<'_> {
            fn drop(&mut self) {
                self.0.acting.take();
            }
        }

        self.acting.replace(Some(scope.clone()));
        let _end = End(self);
        body()
    }

    /// Counts the time of a debugger's `work` for no scope.
    #[cfg(feature = "debug")]
    pub(crate) fn with_clocks_stopped<R>(&self, work: impl FnOnce() -> R) -> R {
        self.accounts.allowance().clock().stopped(|| self.timing.stopped(self, work))
    }

    /// Lets go of the world, and ends all that waits. No script runs.
    pub(crate) fn close(&self) {
        self.vm.close();
        self.subscriptions.end_all(|_| true);
        self.mods.take();
    }
}
