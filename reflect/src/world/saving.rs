//! What saving and loading need of a world, beyond what any host can do with it.

use std::collections::BTreeMap;

use super::error_collector::ErrorCollector;
use super::lifetime::{Lifetime, Moment};
use super::object::{Object, flag};
use super::store::{FileIds, FileSpawns, SavedId};
use super::{Handle, World};
use crate::error::{Error, ErrorExt, ErrorKind, Result};
use crate::registry::Class;
use crate::types::Reflected;

/// Saving and loading, for Overlua's own crates.
pub trait WorldSaving {
    /// The greatest id that has been issued or reserved.
    fn last_id(&self) -> u64;

    /// Sets the ids up to `limit` aside in a new world. A file that runs gets its own from `by_file`.
    fn reserve_ids(&mut self, limit: u64, by_file: BTreeMap<String, FileIds>);

    /// The limit of the reserved ids, until the save has been loaded.
    fn reserved_limit(&self) -> Option<u64>;

    /// Whether a file has spawned this live object.
    fn is_from_file(&self, object: Handle) -> bool;

    /// Whether the object's state is going to be replaced by a saved one, and no file is running.
    fn awaits_state(&self, object: Handle) -> bool;

    /// Counts the spawns from here on as those of a file. The result is for `end_file`.
    fn begin_file(&mut self, name: &str) -> Option<Box<FileSpawns>>;

    /// Gives the objects that were spawned for the file, in order.
    fn end_file(&mut self, outer: Option<Box<FileSpawns>>) -> Vec<Handle>;

    /// Ends the reservation, and gives a handle for each of `wanted`, whose ids must rise.
    fn reserve_objects(&mut self, wanted: &[SavedId]) -> Result<Vec<Handle>>;

    /// Makes the object of a reserved handle, and runs no hook. A class that has no `Default` may
    /// be built from the value of its first property.
    fn build(
        &mut self,
        object: Handle,
        lifetime: Lifetime,
        first: Option<Box<dyn Reflected>>,
    ) -> Result<()>;

    /// Gives an object that has its layers what these declare. Only a new one takes `defaults`.
    fn declare_built(&mut self, object: Handle, is_new: bool) -> Result<()>;

    /// Tells the spawn observers of an object that was built, unless they know of it.
    fn announce_built(&mut self, object: Handle) -> Result<()>;

    /// Destroys an object without its layers' hooks.
    fn discard(&mut self, object: Handle) -> Result<()>;

    /// Whether its class or its spawn is `transient`.
    fn is_transient(&self, object: &Object) -> bool;

    /// The live objects that the next flush destroys, in order.
    fn queued(&self) -> Vec<Handle>;

    /// How many managed objects the last collection left, which decides when the next is due.
    fn survivors(&self) -> usize;

    /// Sets what [`survivors`](Self::survivors) gives.
    fn set_survivors(&mut self, survivors: usize);

    /// The value with this index in the `saved` members of a live object's class.
    fn saved_value(&self, object: Handle, index: usize) -> Result<&dyn Reflected>;

    /// Replaces the value of a declared property that is no event.
    fn set_declared(&mut self, object: Handle, index: usize, value: Box<dyn Reflected>);

    /// The value that [`saved_value`](Self::saved_value) gives, to change.
    fn saved_value_mut(&mut self, object: Handle, index: usize) -> Result<&mut dyn Reflected>;
}

impl WorldSaving for World {
    fn last_id(&self) -> u64 {
        self.store.last_id()
    }

    fn reserve_ids(&mut self, limit: u64, by_file: BTreeMap<String, FileIds>) {
        self.store.reserve_ids(limit, by_file);
    }

    #[inline]
    fn reserved_limit(&self) -> Option<u64> {
        self.store.reserved_limit()
    }

    fn is_from_file(&self, object: Handle) -> bool {
        self.find(object).is_some_and(|object| object.has(flag::FROM_FILE))
    }

    #[inline]
    fn awaits_state(&self, object: Handle) -> bool {
        self.reserved_limit().is_some_and(|limit| object.id() <= limit)
            && !self.store.is_in_file()
            && self.find(object).is_some_and(|object| !self.is_transient(object))
    }

    fn begin_file(&mut self, name: &str) -> Option<Box<FileSpawns>> {
        self.store.begin_file(name)
    }

    fn end_file(&mut self, outer: Option<Box<FileSpawns>>) -> Vec<Handle> {
        self.store.end_file(outer, self.id)
    }

    fn reserve_objects(&mut self, wanted: &[SavedId]) -> Result<Vec<Handle>> {
        self.store.reserve_objects(wanted, self.id)
    }

    fn build(
        &mut self,
        object: Handle,
        lifetime: Lifetime,
        first: Option<Box<dyn Reflected>>,
    ) -> Result<()> {
        let class = self.class_of(object)?;
        let Some(build) = class.build else {
            let message = format!("{} cannot be loaded, as it has no `Default`", class.name());
            return Err(Error::new(ErrorKind::Invalid, message));
        };
        build(self, object, lifetime, first)
    }

    fn declare_built(&mut self, handle: Handle, is_new: bool) -> Result<()> {
        let object = self.object(handle)?.clone();
        if object.has_declarations() {
            return self.apply_declarations(&object, is_new && object.class().has_default());
        }
        self.follow_declarations(handle, &mut |_, _| {});
        Ok(())
    }

    fn announce_built(&mut self, handle: Handle) -> Result<()> {
        let mut out = ErrorCollector::default();
        if let Some(object) = self.find(handle).filter(|object| !object.has(flag::SPAWNED)) {
            object.set(flag::SPAWNED, true);
            if self.has_observers() {
                self.notify(Moment::Spawn, handle, &mut out);
            }
        }
        out.finish()
    }

    fn discard(&mut self, object: Handle) -> Result<()> {
        self.object(object)?.set(flag::BEGUN, false);
        self.destroy(object)
    }

    fn is_transient(&self, object: &Object) -> bool {
        object.has(flag::TRANSIENT) || object.class().is_transient()
    }

    fn queued(&self) -> Vec<Handle> {
        self.lifetimes.queued.iter().copied().filter(|object| self.is_alive(*object)).collect()
    }

    fn survivors(&self) -> usize {
        self.lifetimes.survivors
    }

    fn set_survivors(&mut self, survivors: usize) {
        self.lifetimes.survivors = survivors.min(u32::MAX as usize / 4);
    }

    #[inline]
    fn saved_value(&self, object: Handle, index: usize) -> Result<&dyn Reflected> {
        // SAFETY: the object is alive, and writing to it takes the world mutably.
        Ok(unsafe { self.object(object)?.saved(index, false).as_ref() })
    }

    fn set_declared(&mut self, object: Handle, index: usize, value: Box<dyn Reflected>) {
        if self.is_alive(object)
            && let Some(old) = self.declared.get_mut(object.slot(), index)
        {
            old.set(value);
        }
    }

    #[inline]
    fn saved_value_mut(&mut self, object: Handle, index: usize) -> Result<&mut dyn Reflected> {
        // SAFETY: the object is alive, and every way to it borrows the world.
        Ok(unsafe { self.object(object)?.saved(index, true).as_mut() })
    }
}

impl World {
    /// The end of a class's `build`.
    pub(crate) fn fill<T: Class>(
        &mut self,
        handle: Handle,
        value: T,
        lifetime: Lifetime,
    ) -> Result<()> {
        self.store.fill(handle, value, lifetime)?.set(flag::BEGUN, true);
        if lifetime == Lifetime::Counted {
            self.lifetimes.holds.released.borrow_mut().push(handle);
        }
        Ok(())
    }
}
