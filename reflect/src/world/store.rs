//! The slots that handles point into.

use std::cell::OnceCell;
use std::rc::Rc;

use super::object::{Object, flag};
use crate::dispatch::Table;
use crate::error::{Error, ErrorExt, ErrorKind, Result};
use crate::registry::{Class, Registry};

/// A world's objects, by slot and by id.
///
/// A slot serves one class for good, and holds that class's tombstone while it is free. So one
/// comparison of ids checks a handle, and a dead handle still knows its class.
pub(super) struct Store {
    slots: Vec<Object>,
    /// Ids in rising order, with those of dead objects until the next compaction.
    ids: Vec<u64>,
    /// The slot of each entry in `ids`.
    order: Vec<u32>,
    live: usize,
    last_id: u64,
    classes: Box<[ClassSlots]>,
    registry: Registry,
}

#[derive(Default)]
struct ClassSlots {
    /// Made on first use. Its table is the one that new objects get.
    tombstone: OnceCell<Object>,
    free: Vec<u32>,
}

impl Store {
    pub(super) fn new(registry: &Registry) -> Self {
        Self {
            slots: Vec::new(),
            ids: Vec::new(),
            order: Vec::new(),
            live: 0,
            last_id: 0,
            classes: registry.classes().map(|_| ClassSlots::default()).collect(),
            registry: registry.clone(),
        }
    }

    fn tombstone(&self, class: usize) -> &Object {
        let make = || Object::tombstone(Table::new(self.registry.class_at(class).clone()));
        self.classes[class].tombstone.get_or_init(make)
    }

    pub(super) fn class_table(&self, class: usize) -> Rc<Table> {
        self.tombstone(class).table()
    }

    pub(super) fn len(&self) -> usize {
        self.live
    }

    /// The object or the tombstone in a slot.
    #[inline]
    pub(super) fn slot(&self, slot: u32) -> Option<&Object> {
        self.slots.get(slot as usize)
    }

    fn at(&self, position: usize) -> Option<&Object> {
        self.slot(self.order[position]).filter(|object| object.id() == self.ids[position])
    }

    pub(super) fn by_id(&self, id: u64) -> Option<&Object> {
        self.at(self.ids.binary_search(&id).ok()?)
    }

    /// The live objects in spawn order.
    pub(super) fn iter(&self) -> impl Iterator<Item = &Object> {
        (0..self.ids.len()).filter_map(|position| self.at(position))
    }

    pub(super) fn insert<T: Class>(&mut self, value: T) -> Result<&Object> {
        let class = self.registry.class_of::<T>()?.index();
        let slot = match self.classes[class].free.pop() {
            Some(slot) => slot,
            None => {
                let full =
                    |_| Error::new(ErrorKind::Limit, "the world has no room for more objects");
                let slot = u32::try_from(self.slots.len()).map_err(full)?;
                self.slots.push(self.tombstone(class).clone());
                slot
            }
        };
        self.last_id += 1;
        self.live += 1;
        self.ids.push(self.last_id);
        self.order.push(slot);
        // SAFETY: the table is that of `T`'s class.
        let object = unsafe { Object::new(self.last_id, slot, self.class_table(class), value) };
        self.slots[slot as usize] = object;
        Ok(&self.slots[slot as usize])
    }

    /// Takes a live object out. Its storage goes with the last pin.
    pub(super) fn remove(&mut self, slot: u32) -> Object {
        let class = self.slots[slot as usize].class().index();
        let tombstone = self.tombstone(class).clone();
        let object = std::mem::replace(&mut self.slots[slot as usize], tombstone);
        object.set(flag::DEAD, true);
        self.classes[class].free.push(slot);
        self.live -= 1;
        if self.ids.len() > 2 * self.live + 32 {
            self.compact();
        }
        object
    }

    fn compact(&mut self) {
        let mut kept = 0;
        for position in 0..self.ids.len() {
            if self.at(position).is_some() {
                self.ids[kept] = self.ids[position];
                self.order[kept] = self.order[position];
                kept += 1;
            }
        }
        self.ids.truncate(kept);
        self.order.truncate(kept);
    }
}
