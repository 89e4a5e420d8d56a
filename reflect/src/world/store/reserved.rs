//! Giving objects the ids that they had in a saved world.
//!
//! A `Shared` finds its object by id alone, so one id must never stand for two slots. The ids up to
//! a limit are therefore set aside in an empty world. Each is then issued at most once: to a spawn
//! of a running file, or by the one call of [`Store::reserve_objects`].

use std::collections::{BTreeMap, VecDeque};

use super::{Store, push_tight};
use crate::error::{Error, ErrorExt, ErrorKind, Result};
use crate::registry::Class;
use crate::world::handle::{Handle, WorldId};
use crate::world::lifetime::Lifetime;
use crate::world::object::Object;

/// The id and the class name of each object that a file has spawned, in order.
pub type FileIds = VecDeque<(u64, String)>;

/// The ids that are set aside, until the save is loaded.
pub(super) struct Reserved {
    limit: u64,
    by_file: BTreeMap<String, FileIds>,
    /// The slot of each object that a file has spawned, under a saved id or a new one.
    issued: BTreeMap<u64, u32>,
}

/// The spawns of the file that is running.
pub struct FileSpawns {
    offered: FileIds,
    spawned: Vec<(u64, u32)>,
}

/// An object of a save, alive or dead.
pub struct SavedId {
    /// Its id.
    pub id: u64,
    /// The registry index of its class.
    pub class: usize,
    /// Whether it is going to be built.
    pub is_alive: bool,
}

impl Store {
    /// Sets the ids up to `limit` aside. No id has been issued yet.
    pub(in crate::world) fn reserve_ids(&mut self, limit: u64, by_file: BTreeMap<String, FileIds>) {
        assert!(self.last_id == 0, "ids are reserved in an empty world");
        self.last_id = limit;
        self.reserved = Some(Box::new(Reserved { limit, by_file, issued: BTreeMap::new() }));
    }

    #[inline]
    pub(in crate::world) fn reserved_limit(&self) -> Option<u64> {
        self.reserved.as_ref().map(|reserved| reserved.limit)
    }

    pub(in crate::world) fn is_in_file(&self) -> bool {
        self.file.is_some()
    }

    /// Gives the spawns of the file that was running, for [`end_file`](Self::end_file).
    pub(in crate::world) fn begin_file(&mut self, name: &str) -> Option<Box<FileSpawns>> {
        let offered = self.reserved.as_mut().and_then(|reserved| reserved.by_file.remove(name));
        let file = FileSpawns { offered: offered.unwrap_or_default(), spawned: Vec::new() };
        self.file.replace(Box::new(file))
    }

    pub(in crate::world) fn end_file(
        &mut self,
        outer: Option<Box<FileSpawns>>,
        world: WorldId,
    ) -> Vec<Handle> {
        let file = std::mem::replace(&mut self.file, outer);
        let spawned = file.into_iter().flat_map(|file| file.spawned);
        spawned.map(|(id, slot)| Handle::new(id, slot, world)).collect()
    }

    /// Issues and lists the id for a spawn of the running file.
    #[cold]
    pub(super) fn issue_in_file(&mut self, class: usize, slot: u32) -> u64 {
        let name = self.registry.class_at(class).name();
        let offered = self.file.as_mut().and_then(|file| file.offered.pop_front());
        let saved = offered.zip(self.reserved.as_ref()).filter(|((id, class), reserved)| {
            class == name && (1..=reserved.limit).contains(id) && !reserved.issued.contains_key(id)
        });
        let id = saved.map_or(self.last_id + 1, |((id, _), _)| id);
        self.last_id = self.last_id.max(id);
        self.reserved.iter_mut().for_each(|reserved| _ = reserved.issued.insert(id, slot));
        self.file.iter_mut().for_each(|file| file.spawned.push((id, slot)));
        let position = self.ids.partition_point(|other| *other < id);
        self.ids.insert(position, id);
        self.order.insert(position, slot);
        self.class_of.insert(position, class as u32);
        id
    }

    /// Ends the reservation, and gives a handle for each of `wanted`, whose ids must rise. Those
    /// that are to be alive each get a slot for [`fill`](Self::fill), unless a file has spawned them.
    pub(in crate::world) fn reserve_objects(
        &mut self,
        wanted: &[SavedId],
        world: WorldId,
    ) -> Result<Vec<Handle>> {
        let refuse = |message: String| Error::new(ErrorKind::Invalid, message);
        let reserved = self.reserved.take().ok_or_else(|| refuse("no ids are reserved".into()))?;
        let mut handles: Vec<Handle> = Vec::with_capacity(wanted.len());
        let mut slots_of_dead = BTreeMap::new();
        for &SavedId { id, class, is_alive } in wanted {
            if id <= handles.last().map_or(0, |last| last.id()) || id > reserved.limit {
                return Err(refuse(format!("the id {id} is out of range, or is given twice")));
            }
            let slot = match reserved.issued.get(&id) {
                Some(&slot) => {
                    let present = self.in_slot(slot);
                    if present.class().index() != class || is_alive && present.id() != id {
                        let message =
                            format!("a file has not spawned object #{id} as it was saved");
                        return Err(refuse(message));
                    }
                    slot
                }
                None if is_alive => self.take_slot(class)?,
                None => match slots_of_dead.get(&class) {
                    Some(&slot) => slot,
                    None => {
                        let slot = self.take_slot(class)?;
                        self.classes[class].free.push(slot);
                        *slots_of_dead.entry(class).or_insert(slot)
                    }
                },
            };
            handles.push(Handle::new(id, slot, world));
        }
        let is_new =
            |(one, _): &(&SavedId, &Handle)| one.is_alive && !reserved.issued.contains_key(&one.id);
        let new = wanted.iter().zip(&handles).filter(is_new);
        self.list_all(new.map(|(one, handle)| (one.id, handle.slot(), one.class as u32)));
        Ok(handles)
    }

    /// Merges entries whose ids rise into the list of ids.
    fn list_all(&mut self, entries: impl Iterator<Item = (u64, u32, u32)>) {
        let ids = std::mem::take(&mut self.ids);
        let order = std::mem::take(&mut self.order);
        let classes = std::mem::take(&mut self.class_of);
        let mut old = ids.into_iter().zip(order).zip(classes).peekable();
        let mut push = |((id, slot), class)| {
            push_tight(&mut self.ids, id);
            push_tight(&mut self.order, slot);
            push_tight(&mut self.class_of, class);
        };
        for (id, slot, class) in entries {
            while let Some(earlier) = old.next_if(|((other, _), _)| *other < id) {
                push(earlier);
            }
            push(((id, slot), class));
        }
        old.for_each(push);
    }

    /// Stores `value` in the slot that [`reserve_objects`](Self::reserve_objects) has kept for it.
    pub(in crate::world) fn fill<T: Class>(
        &mut self,
        handle: Handle,
        value: T,
        lifetime: Lifetime,
    ) -> Result<&Object> {
        let class = self.registry.class_of::<T>()?.index();
        let kept = self.in_slot(handle.slot());
        assert!(kept.id() == 0 && kept.class().index() == class, "the slot is kept for this class");
        // SAFETY: the table is that of `T`'s class.
        let object =
            unsafe { Object::new(handle.id(), handle.slot(), self.class_table(class), value) };
        Ok(self.place(object, class, lifetime))
    }
}
