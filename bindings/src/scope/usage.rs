//! Counting the overrides of mods, and timing all of their code.

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use mlua::Function;
use overlua_reflect::Result;

use super::Scopes;
use crate::vm::{self, Anchor};

/// What a mod has done since it was first loaded.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Usage {
    pub(crate) calls: u64,
    pub(crate) time: Duration,
    pub(crate) failures: u64,
}

/// The one clock that times mods, if the host has asked for that.
pub(crate) struct Timing {
    is_enabled: bool,
    running: Cell<Option<Running>>,
}

#[derive(Clone, Copy)]
struct Running {
    /// The index of the account that the clock runs for.
    account: usize,
    /// The host's call in which it was started, and when.
    call: u64,
    since: Instant,
}

/// A call that is being timed.
pub(crate) struct Timed {
    /// The index of the account that the clock ran for before.
    outer: Option<usize>,
}

impl Timing {
    pub(crate) fn new(is_enabled: bool) -> Self {
        Self { is_enabled, running: Cell::new(None) }
    }

    pub(super) fn stop(&self, scopes: &Scopes) {
        self.switch(scopes, None);
    }

    /// Has the clock run for nobody during `work`.
    #[cfg(feature = "debug")]
    pub(super) fn stopped<R>(&self, scopes: &Scopes, work: impl FnOnce() -> R) -> R {
        let outer = self.switch(scopes, None);
        let result = work();
        self.switch(scopes, outer);
        result
    }

    /// Starts the clock for the mod whose hook, listener, timer or task is about to be called.
    #[inline(always)]
    pub(crate) fn begin<S: AsRef<str>>(
        &self,
        scopes: &Scopes,
        owner: impl FnOnce() -> Option<S>,
    ) -> Option<Timed> {
        if self.is_enabled { self.begin_for(scopes, owner()?.as_ref()) } else { None }
    }

    #[inline(never)]
    fn begin_for(&self, scopes: &Scopes, owner: &str) -> Option<Timed> {
        let account = scopes.accounts.named(owner.as_bytes())?.index();
        let outer = self.switch(scopes, Some(account));
        // The host's own call gets its number only as it enters Lua.
        let is_outermost = scopes.vm.is_outermost();
        let numbered =
            |running: Running| Running { call: running.call + u64::from(is_outermost), ..running };
        self.running.set(self.running.get().map(numbered));
        Some(Timed { outer: outer.filter(|_| !is_outermost) })
    }

    /// Gives the clock back to whoever had it before [`begin`](Self::begin).
    #[inline(always)]
    pub(crate) fn end(&self, scopes: &Scopes, timed: Option<Timed>) {
        if let Some(Timed { outer }) = timed {
            self.switch(scopes, outer);
        }
    }

    /// Has the clock run for another account, or for none. Returns the one that it ran for.
    #[inline(never)]
    fn switch(&self, scopes: &Scopes, to: Option<usize>) -> Option<usize> {
        let now = Instant::now();
        let call = scopes.vm.failures().call();
        let before = self.running.replace(to.map(|account| Running { account, call, since: now }));
        // A clock from an earlier call is that of a task that has yielded, and a wait is no work.
        let before = before.filter(|before| before.call == call)?;
        scopes.accounts.at(before.account)?.record(|usage| usage.time += now - before.since);
        Some(before.account)
    }

    /// An override of the mod `owner` as it is to be called: counted and timed, if that is enabled.
    pub(crate) fn wrap(
        &self,
        scopes: &Scopes,
        owner: Option<&str>,
        body: Rc<Anchor>,
    ) -> Result<Rc<Anchor>> {
        let owner = owner.filter(|_| self.is_enabled);
        let Some(account) = owner.and_then(|name| scopes.accounts.named(name.as_bytes())) else {
            return Ok(body);
        };
        let index = account.index();
        let switch = vm::function(scopes, move |stack| {
            let scopes = stack.part();
            if scopes.vm.try_lua().is_none() {
                return Ok(());
            }
            if stack.top() == 2 {
                account.record(|usage| usage.calls += 1);
            }
            let to = stack.number(1).map(|index| index as usize);
            stack.push_value(scopes.timing.switch(scopes, to))
        })?;
        let vm = &scopes.vm;
        let arguments = (vm.fetch::<Function>(&body)?, switch, index);
        vm.anchor(vm.run_own::<Function>(include_str!("usage.lua"), arguments)?).map(Rc::new)
    }
}
