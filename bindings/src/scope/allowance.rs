//! What a confined scope may use up in one round: a tick, or one change of mods or modules.
//!
//! The sandbox's budget is for one call, but a round makes as many calls as there are timers, tasks
//! and objects with hooks. So each account also has an allowance of stops and of time for the whole
//! round. Once that is spent, the round starts no more of the account's code.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use overlua_reflect::__private::ErrorExt;
use overlua_reflect::{Error, ErrorKind};
use rustc_hash::FxHashMap;

use super::{Account, LimitClock};
use crate::vm::Restore;

/// How often an account may be stopped in one round.
const MOST_STOPS: u32 = 3;

#[derive(Clone, Copy, Default)]
struct Used {
    stops: u32,
    time: Duration,
}

/// The allowances of one world's accounts.
#[derive(Default)]
pub(crate) struct Allowance {
    /// The time that each account has for a round. Without it, nothing is counted.
    time: Cell<Option<Duration>>,
    confines_mods: Cell<bool>,
    is_open: Cell<bool>,
    /// By the index of the account.
    used: RefCell<FxHashMap<usize, Used>>,
    /// The account whose timer, task or hook is innermost, and since when.
    running: Cell<Option<(usize, Duration)>>,
    clock: LimitClock,
    stops: Cell<u64>,
}

/// Hands the clock back to the outer account when it drops.
pub(crate) struct Turn<'a> {
    allowance: &'a Allowance,
    outer: Option<usize>,
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.allowance.switch(self.outer);
    }
}

impl Allowance {
    /// Puts allowances in force.
    pub(crate) fn limit(&self, time: Duration, confines_mods: bool) {
        self.time.set(Some(time));
        self.confines_mods.set(confines_mods);
    }

    pub(crate) fn clock(&self) -> &LimitClock {
        &self.clock
    }

    /// Opens a round until the result drops. A round within another is a part of that one.
    pub(crate) fn begin_round(&self) -> Restore<'_, bool> {
        if !self.is_open.get() {
            self.renew();
        }
        Restore::set(&self.is_open, true)
    }

    /// Gives every account its whole allowance again, as for taking back a round that has failed.
    pub(crate) fn renew(&self) {
        self.used.borrow_mut().clear();
    }

    #[inline]
    pub(crate) fn is_open(&self) -> bool {
        self.is_open.get()
    }

    fn used(&self, account: &Account) -> Option<Used> {
        self.is_open().then(|| self.used.borrow().get(&account.index()).copied())?
    }

    /// Whether the open round must start no more of an account's timers, tasks and hooks.
    pub(crate) fn is_spent(&self, account: &Account) -> bool {
        let is_late = |used: Used| self.time.get().is_some_and(|limit| used.time > limit);
        self.used(account).is_some_and(|used| used.stops >= MOST_STOPS || is_late(used))
    }

    pub(crate) fn is_out_of_stops(&self, account: &Account) -> bool {
        self.used(account).is_some_and(|used| used.stops >= MOST_STOPS)
    }

    /// The error for a hook that is skipped because its account [`is_spent`](Self::is_spent).
    #[cold]
    pub(crate) fn skipped(&self, account: &Account) -> Error {
        let cause = if self.is_out_of_stops(account) {
            format!("has been stopped {MOST_STOPS} times")
        } else {
            format!("has run for more than {:?}", self.time.get().unwrap_or_default())
        };
        let cause = format!("{cause} in one tick, load, unload or reload, so its hook is skipped");
        match account.name() {
            Some(name) => {
                Error::new(ErrorKind::Limit, format!("mod `{name}` {cause}")).showing_mod(name)
            }
            None => Error::new(ErrorKind::Limit, format!("a script {cause}")),
        }
    }

    /// Counts the time against an account until the result drops, if the account has an allowance.
    pub(crate) fn begin_turn(&self, account: &Account) -> Option<Turn<'_>> {
        let is_confined = account.name().is_none() || self.confines_mods.get();
        (self.is_open() && is_confined)
            .then(|| Turn { allowance: self, outer: self.switch(Some(account.index())) })
    }

    /// Has the clock run for another account, or for none. Returns the one that it ran for.
    fn switch(&self, to: Option<usize>) -> Option<usize> {
        let now = self.clock.now();
        let (before, since) = self.running.replace(to.map(|account| (account, now)))?;
        self.used.borrow_mut().entry(before).or_default().time += now - since;
        Some(before)
    }

    /// Counts a stop. The time of the stopped call goes to the culprit, and not to a timer or a hook
    /// of another account that has been waiting for it.
    pub(crate) fn count_stop(&self, culprit: &Account) {
        self.stops.set(self.stops.get() + 1);
        if !self.is_open() {
            return;
        }
        let mut used = self.used.borrow_mut();
        let used = used.entry(culprit.index()).or_default();
        used.stops = used.stops.saturating_add(1);
        if let Some((running, since)) = self.running.get() {
            let now = self.clock.now();
            used.time += now - since;
            self.running.set(Some((running, now)));
        }
    }

    /// How many stops there have ever been, of any account.
    pub(crate) fn stops(&self) -> u64 {
        self.stops.get()
    }
}
