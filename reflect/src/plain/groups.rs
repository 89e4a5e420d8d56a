//! Where each plain function is in one world.

use std::cell::Cell;
use std::rc::{Rc, Weak};

use rustc_hash::FxHashMap;

use super::PlainFunction;
use crate::dispatch::{Handler, Table};

/// The dispatch tables of a world's groups. It can be read while the world is borrowed.
pub(crate) struct Groups {
    /// The table and the slot, by the function's address.
    slots: FxHashMap<usize, (Weak<Table>, usize)>,
    /// Whether the world is one of those that run the process's hotfixes.
    serves_hotfixes: Cell<bool>,
}

impl Groups {
    pub(crate) fn new(tables: impl Iterator<Item = Rc<Table>>) -> Rc<Self> {
        let mut slots = FxHashMap::default();
        for table in tables {
            slots.extend(table.class().functions().filter_map(|function| {
                Some((function.plain?.address(), (Rc::downgrade(&table), function.slot()?)))
            }));
        }
        Rc::new(Self { slots, serves_hotfixes: Cell::new(false) })
    }

    pub(super) fn contains(&self, function: &'static PlainFunction) -> bool {
        self.slots.contains_key(&function.address())
    }

    /// The function's topmost layer.
    #[inline]
    pub(super) fn handler(&self, function: &'static PlainFunction) -> Option<Rc<dyn Handler>> {
        let (table, slot) = self.slots.get(&function.address())?;
        table.upgrade()?.handler(*slot)
    }

    pub(super) fn serves_hotfixes(&self) -> bool {
        self.serves_hotfixes.get()
    }

    /// A hotfix is counted once for the process. If each thread's world counted its copy, an idle
    /// thread would keep all others on the slow path after a restore.
    pub(crate) fn serve_hotfixes(&self) {
        self.serves_hotfixes.set(true);
        let tables = self.slots.values().filter_map(|(table, _)| table.upgrade());
        tables.for_each(|table| table.stop_counting());
    }
}
