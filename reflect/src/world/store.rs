//! The slots that handles point into.

mod reserved;

use std::cell::OnceCell;
use std::rc::Rc;

use self::reserved::Reserved;
pub use self::reserved::{FileIds, FileSpawns, SavedId};
use super::handle::{Handle, WorldId};
use super::lifetime::Lifetime;
use super::object::{Object, flag};
use crate::dispatch::Table;
use crate::error::{Error, ErrorExt, ErrorKind, Result};
use crate::registry::{Class, ClassInfo, Registry};

/// A world's objects, by slot and by id.
///
/// A slot serves one class for good, and holds that class's tombstone while it is free. So one
/// comparison of ids checks a handle, and a dead handle still knows its class.
pub(super) struct Store {
    slots: Vec<Object>,
    /// Ids in rising order, with those of dead objects until the next compaction.
    ids: Vec<u64>,
    /// The slot and the class of each entry in `ids`.
    order: Vec<u32>,
    class_of: Vec<u32>,
    live: usize,
    /// By lifetime.
    live_with: [usize; 3],
    last_id: u64,
    reserved: Option<Box<Reserved>>,
    file: Option<Box<FileSpawns>>,
    classes: Box<[ClassSlots]>,
    registry: Registry,
}

#[derive(Default)]
struct ClassSlots {
    /// Made on first use. Its table is the one that new objects get.
    tombstone: OnceCell<Object>,
    free: Vec<u32>,
    /// By lifetime.
    tallies: [Tally; 3],
}

#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    pub(super) spawned: u64,
    pub(super) freed: u64,
}

/// Pushes, growing by a quarter: doubling would cost up to 24 more bytes for each object.
#[inline]
fn push_tight<T>(list: &mut Vec<T>, item: T) {
    if list.len() == list.capacity() {
        list.reserve_exact(list.len() / 4 + 16);
    }
    list.push(item);
}

impl Store {
    pub(super) fn new(registry: &Registry) -> Self {
        Self {
            slots: Vec::new(),
            ids: Vec::new(),
            order: Vec::new(),
            class_of: Vec::new(),
            live: 0,
            live_with: [0; 3],
            last_id: 0,
            reserved: None,
            file: None,
            classes: registry.classes().map(|_| ClassSlots::default()).collect(),
            registry: registry.clone(),
        }
    }

    #[inline]
    fn tombstone(&self, class: usize) -> &Object {
        let make = || Object::tombstone(Table::new(self.registry.class_at(class).clone()));
        self.classes[class].tombstone.get_or_init(make)
    }

    #[inline]
    pub(super) fn class_table(&self, class: usize) -> Rc<Table> {
        self.tombstone(class).table()
    }

    pub(super) fn len(&self) -> usize {
        self.live
    }

    pub(super) fn live_with(&self, lifetime: Lifetime) -> usize {
        self.live_with[lifetime as usize]
    }

    pub(super) fn tally(&self, class: usize, lifetime: Lifetime) -> Tally {
        self.classes[class].tallies[lifetime as usize]
    }

    pub(super) fn last_id(&self) -> u64 {
        self.last_id
    }

    pub(super) fn slot_count(&self) -> usize {
        self.slots.len()
    }

    /// The object in a slot that is known to hold one.
    #[inline]
    pub(super) fn in_slot(&self, slot: u32) -> &Object {
        &self.slots[slot as usize]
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
    #[inline]
    pub(super) fn iter(&self) -> impl Iterator<Item = &Object> {
        let entries = self.order.iter().zip(&self.ids);
        entries.filter_map(|(slot, id)| self.slot(*slot).filter(|object| object.id() == *id))
    }

    /// Adds the objects of the wanted classes, in spawn order. It reads no object, so
    /// some of them may be dead.
    #[inline]
    pub(super) fn candidates(
        &self,
        wanted: fn(&ClassInfo) -> bool,
        world: WorldId,
        found: &mut Vec<Handle>,
    ) {
        let mut start = 0;
        for run in self.class_of.chunk_by(|a, b| a == b) {
            let positions = start..start + run.len();
            start = positions.end;
            if wanted(self.registry.class_at(run[0] as usize)) {
                let entries = self.ids[positions.clone()].iter().zip(&self.order[positions]);
                found.extend(entries.map(|(id, slot)| Handle::new(*id, *slot, world)));
            }
        }
    }

    /// Stores `value` with `lifetime`, or else with the one of its class.
    pub(super) fn insert<T: Class>(
        &mut self,
        value: T,
        lifetime: Option<Lifetime>,
    ) -> Result<&Object> {
        let class = self.registry.class_of::<T>()?;
        let (class, lifetime) = (class.index(), lifetime.unwrap_or(class.lifetime()));
        let slot = self.take_slot(class)?;
        let id = match self.file {
            None => self.issue(class, slot),
            Some(_) => self.issue_in_file(class, slot),
        };
        // SAFETY: the table is that of `T`'s class.
        let object = unsafe { Object::new(id, slot, self.class_table(class), value) };
        Ok(self.place(object, class, lifetime))
    }

    /// A slot of the class that holds no object, and is not free for another.
    #[inline]
    fn take_slot(&mut self, class: usize) -> Result<u32> {
        if let Some(slot) = self.classes[class].free.pop() {
            return Ok(slot);
        }
        let full = |_| Error::new(ErrorKind::Limit, "the world has no room for more objects");
        // The ownership tree takes the last number for "none".
        let slot = u32::try_from(self.slots.len() + 1).map_err(full)? - 1;
        let tombstone = self.tombstone(class).clone();
        push_tight(&mut self.slots, tombstone);
        Ok(slot)
    }

    /// Issues and lists the next id.
    #[inline]
    fn issue(&mut self, class: usize, slot: u32) -> u64 {
        self.last_id += 1;
        push_tight(&mut self.ids, self.last_id);
        push_tight(&mut self.order, slot);
        push_tight(&mut self.class_of, class as u32);
        self.last_id
    }

    /// Puts a new object, whose id is listed, into its slot.
    #[inline]
    fn place(&mut self, object: Object, class: usize, lifetime: Lifetime) -> &Object {
        match lifetime {
            Lifetime::Owned => {}
            Lifetime::Counted => object.set(flag::COUNTED, true),
            Lifetime::Managed => object.set(flag::MANAGED, true),
        }
        self.live += 1;
        self.live_with[lifetime as usize] += 1;
        self.classes[class].tallies[lifetime as usize].spawned += 1;
        let slot = &mut self.slots[object.slot() as usize];
        *slot = object;
        slot
    }

    /// Takes a live object out. Its storage goes with the last pin.
    #[inline]
    pub(super) fn remove(&mut self, slot: u32) -> Object {
        let class = self.slots[slot as usize].class().index();
        let lifetime = self.slots[slot as usize].lifetime() as usize;
        let tombstone = self.tombstone(class).clone();
        let object = std::mem::replace(&mut self.slots[slot as usize], tombstone);
        object.set(flag::DEAD, true);
        self.classes[class].free.push(slot);
        self.classes[class].tallies[lifetime].freed += 1;
        self.live_with[lifetime] -= 1;
        self.live -= 1;
        if self.ids.len() > 2 * self.live + 32 {
            self.compact();
        }
        object
    }

    #[inline(never)]
    fn compact(&mut self) {
        let mut kept = 0;
        for position in 0..self.ids.len() {
            if self.at(position).is_some() {
                self.ids[kept] = self.ids[position];
                self.order[kept] = self.order[position];
                self.class_of[kept] = self.class_of[position];
                kept += 1;
            }
        }
        self.ids.truncate(kept);
        self.order.truncate(kept);
        self.class_of.truncate(kept);
    }
}
