//! Finding a live object by the address of its Lua value.

use std::cell::{Cell, RefCell};

use overlua_reflect::Handle;
use rustc_hash::FxHashMap;

#[derive(Default)]
pub(super) struct Addresses {
    /// One entry of the map, or a miss. Scripts mostly use `self` several times in a row.
    recent: Cell<(usize, Option<Handle>)>,
    all: RefCell<FxHashMap<usize, Handle>>,
}

impl Addresses {
    /// The live object whose value has this address. It never panics.
    #[inline(always)]
    pub(super) fn get(&self, address: usize) -> Option<Handle> {
        if self.recent.get().0 != address {
            self.fetch(address);
        }
        self.recent.get().1
    }

    /// Like [`get`](Self::get), with the search inline.
    #[inline(always)]
    pub(super) fn get_inline(&self, address: usize) -> Option<Handle> {
        let (latest, object) = self.recent.get();
        if latest == address { object } else { self.search(address) }
    }

    /// The object, if it was the latest to be asked for. Unlike `get`, this makes no call.
    #[inline(always)]
    pub(super) fn recent(&self, address: usize) -> Option<Handle> {
        let (latest, object) = self.recent.get();
        object.filter(|_| latest == address)
    }

    #[cold]
    #[inline(never)]
    fn fetch(&self, address: usize) {
        self.search(address);
    }

    #[inline(always)]
    fn search(&self, address: usize) -> Option<Handle> {
        // SAFETY: the reference ends with the search, which runs no code that could change the map.
        let all = unsafe { self.all.try_borrow_unguarded() };
        let found = all.ok().and_then(|all| all.get(&address).copied());
        self.recent.set((address, found));
        found
    }

    /// Readies for a look-up of an entry that the caller knows.
    #[inline(always)]
    pub(super) fn expect(&self, address: usize, handle: Handle) {
        debug_assert_eq!(self.all.borrow().get(&address), Some(&handle));
        self.recent.set((address, Some(handle)));
    }

    pub(super) fn insert(&self, address: usize, handle: Handle) {
        self.all.borrow_mut().insert(address, handle);
        self.expect(address, handle);
    }

    pub(super) fn remove(&self, address: usize) {
        self.all.borrow_mut().remove(&address);
        self.recent.set((address, None));
    }
}
