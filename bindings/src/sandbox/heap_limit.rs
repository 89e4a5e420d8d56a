//! Deciding who is at fault when Lua's heap is full.
//!
//! All scopes share the heap, so the code that is running when it fills up may hold none of it. A
//! [census](super::census) finds who does. While that is the trusted host, the mods carry on.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use overlua_reflect::{Result, World};

use super::{Sandbox, census};
use crate::binding::Binder;
use crate::loader::Loader;
use crate::scope::Account;
use crate::vm::{Part, Stack};

/// The limit on Lua's heap.
pub(super) struct HeapLimit {
    binder: Rc<Binder>,
    loader: Rc<Loader>,
    limit: usize,
    confines_mods: bool,
    /// The size at which allocations fail, once the limits are in force.
    hard_limit: Cell<Option<usize>>,
    /// The size that calls for a collection. It lies above the limit while the heap stays nearly
    /// full, since a collection for each sample would stop all progress.
    ceiling: Cell<usize>,
    /// The size at the last census, while the heap has stayed full since.
    counted: Cell<usize>,
    /// By the index of an account, the least that a census has found since the heap filled up.
    lowest: RefCell<Vec<usize>>,
    /// Who was last found to be at fault.
    hoarder: RefCell<Option<Rc<Account>>>,
}

fn is_same(one: Option<&Rc<Account>>, other: Option<&Rc<Account>>) -> bool {
    one.zip(other).is_some_and(|(one, other)| Rc::ptr_eq(one, other))
}

impl HeapLimit {
    pub(super) fn new(binder: &Rc<Binder>, loader: &Rc<Loader>, options: &Sandbox) -> Self {
        Self {
            binder: binder.clone(),
            loader: loader.clone(),
            limit: options.memory,
            confines_mods: options.mods,
            hard_limit: Cell::new(None),
            ceiling: Cell::new(options.memory),
            counted: Cell::new(0),
            lowest: RefCell::default(),
            hoarder: RefCell::default(),
        }
    }

    /// Puts the limit in force, and gives the size at which allocations are to fail.
    pub(super) fn start(&self, used: usize) -> usize {
        self.hard_limit.set(Some(self.limit.max(used).saturating_mul(2)));
        self.hard_limit()
    }

    fn hard_limit(&self) -> usize {
        self.hard_limit.get().unwrap_or(usize::MAX)
    }

    pub(super) fn is_hoarder(&self, account: Option<&Rc<Account>>) -> bool {
        is_same(self.hoarder.borrow().as_ref(), account)
    }

    pub(super) fn suspect(&self, account: &Rc<Account>) {
        self.hoarder.replace(Some(account.clone()));
    }

    /// Whether it is time to [`inspect`](Self::inspect), as `running` is about to allocate `bytes`.
    pub(super) fn is_due(
        &self,
        stack: Stack<'_>,
        running: Option<&Rc<Account>>,
        bytes: usize,
    ) -> bool {
        let Some(size) = stack.heap_size() else { return bytes > self.limit };
        if size < self.limit / 4 * 3 {
            self.ceiling.set(self.limit);
            self.counted.set(0);
            self.lowest.borrow_mut().clear();
        }
        size.saturating_add(bytes)
            > if self.is_hoarder(running) { self.limit } else { self.ceiling.get() }
    }

    /// Collects the garbage. If the heap is still full, gives the account to stop, if there is one.
    pub(super) fn inspect(
        &self,
        stack: Stack<'_>,
        running: Option<&Rc<Account>>,
        bytes: usize,
    ) -> Option<Rc<Account>> {
        if bytes > self.limit {
            return running.cloned();
        }
        stack.collect_garbage();
        let live = stack.heap_size()?;
        let wanted = live.saturating_add(bytes);
        self.ceiling.set(self.limit.max(live + self.limit / 8));
        let has_grown = wanted > self.counted.get() + self.limit / 16;
        if wanted > self.limit && (has_grown || self.is_hoarder(running)) {
            self.counted.set(wanted);
            let culprit = self.culprit(stack, running, bytes);
            self.hoarder.replace(culprit.clone());
            if culprit.is_some() {
                return culprit;
            }
        }
        // On LuaJIT no allocation fails, and a census cannot see all memory.
        running.filter(|_| wanted > self.hard_limit()).cloned()
    }

    /// Who is at fault for an allocation of `suspect`'s that has failed.
    pub(super) fn blame(&self, suspect: Option<Rc<Account>>) -> Option<Rc<Account>> {
        let hard_limit = self.hard_limit.get()?;
        let stack = self.binder.vm().raw_stack();
        stack.collect_garbage();
        if stack.heap_size().is_none_or(|size| size <= hard_limit / 4 * 3) {
            return suspect;
        }
        self.culprit(stack, suspect.as_ref(), 0)
    }

    /// Looks at the heap between calls, since a leak can be too short to be sampled.
    pub(super) fn review(&self) {
        let stack = self.binder.vm().raw_stack();
        if self.hard_limit.get().is_some() && self.is_due(stack, None, 0) {
            self.inspect(stack, None, 0);
        }
    }

    /// The mod that was found to be at fault, if it still is and the heap is still nearly full.
    pub(super) fn take_hoarder(&self) -> Option<Rc<Account>> {
        let hoarder = self.hoarder.take().filter(|account| account.name().is_some())?;
        let stack = self.binder.vm().raw_stack();
        stack.collect_garbage();
        self.ceiling.set(self.limit);
        self.counted.set(0);
        let is_full = stack.heap_size()? > self.limit / 4 * 3;
        (is_full && is_same(self.culprit(stack, None, 0).as_ref(), Some(&hoarder)))
            .then_some(hoarder)
    }

    /// See [`census::take`].
    pub(super) fn census(&self, stack: Stack<'_>, world: Option<&World>) -> Result<Vec<usize>> {
        let take = || census::take(&self.binder, &self.loader, stack, world);
        let totals = stack.vm().hook().unsampled(take);
        // The walk's own list is garbage by now.
        stack.collect_garbage();
        totals
    }

    /// The mod that holds the most, if that is more than the host holds. Otherwise the host has
    /// filled the heap, and a mod is at fault only once it has grown by as much as is left below the
    /// hard limit. What an unloaded mod has left behind counts as the host's, who keeps it.
    fn culprit(
        &self,
        stack: Stack<'_>,
        running: Option<&Rc<Account>>,
        bytes: usize,
    ) -> Option<Rc<Account>> {
        let scopes = self.binder.scopes();
        let mut totals = self.census(stack, None).ok()?;
        totals[running.map_or(0, |account| account.index())] += bytes;
        let held = |account: &Rc<Account>| totals[account.index()];
        let mut mods = scopes.accounts().all();
        mods.retain(|account| {
            let is_there = |name| is_same(Some(account), running) || scopes.has_mod(name);
            self.confines_mods && account.name().is_some_and(|name| is_there(name))
        });
        let by_mods: usize = mods.iter().map(held).sum();
        let by_host = totals.iter().sum::<usize>() - by_mods;
        let mut lowest = self.lowest.borrow_mut();
        lowest.resize(totals.len(), usize::MAX);
        lowest.iter_mut().zip(&totals).for_each(|(lowest, held)| *lowest = (*lowest).min(*held));
        let growth = |account: &Rc<Account>| held(account) - lowest[account.index()];
        let room = self.hard_limit().saturating_sub(stack.heap_size()?);
        let least = self.limit / 16;
        let largest = mods.iter().max_by_key(|mod_| held(mod_));
        let largest = largest.filter(|mod_| held(mod_) >= by_host.max(least));
        let fastest = mods.iter().max_by_key(|mod_| growth(mod_));
        let fastest = fastest.filter(|mod_| growth(mod_) >= room.max(least));
        let confined_host = || scopes.accounts().find(None).filter(|host| held(host) >= least);
        largest.or(fastest).cloned().or_else(confined_host)
    }
}
