//! The timers and tasks that were due in a tick in which their mod had spent its allowance.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

/// Items that go first in the next tick, in the order in which they were put off.
pub(super) struct Postponed<T> {
    items: FxHashMap<u64, T>,
    /// The ids for the running tick, and for the next. An id may have lost its item.
    now: VecDeque<u64>,
    next: VecDeque<u64>,
}

impl<T> Default for Postponed<T> {
    fn default() -> Self {
        Self { items: FxHashMap::default(), now: VecDeque::new(), next: VecDeque::new() }
    }
}

impl<T> Postponed<T> {
    pub(super) fn add(&mut self, id: u64, item: T) {
        self.items.insert(id, item);
        self.next.push_back(id);
    }

    pub(super) fn remove(&mut self, id: u64) -> Option<T> {
        self.items.remove(&id)
    }

    pub(super) fn begin_tick(&mut self) {
        self.now.append(&mut self.next);
    }

    /// The next item from an earlier tick.
    pub(super) fn pop(&mut self) -> Option<T> {
        std::iter::from_fn(|| self.now.pop_front()).find_map(|id| self.items.remove(&id))
    }
}
