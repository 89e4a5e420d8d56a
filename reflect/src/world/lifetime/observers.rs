//! The host's callbacks for objects that come and go.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::invalid;
use crate::error::Result;
use crate::registry::{ClassInfo, Kind};
use crate::world::error_collector::ErrorCollector;
use crate::world::handle::WorldId;
use crate::world::object::{Object, flag};
use crate::world::{Handle, World};

/// Names a spawn or destroy observer for [`World::remove_observer`]. Dropping it changes nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ObserverId {
    world: WorldId,
    number: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub(in crate::world) enum Moment {
    Spawn,
    Destroy,
}

type Callback = Rc<dyn Fn(&mut World, Handle)>;
type Destructor = Box<dyn FnOnce(&mut World)>;

struct Entry {
    number: u64,
    moment: Moment,
    accepts: fn(&ClassInfo) -> bool,
    callback: Callback,
}

#[derive(Default)]
pub(in crate::world) struct Observers {
    /// By rising number.
    entries: Vec<Entry>,
    issued: u64,
    destructors: FxHashMap<u64, Vec<Destructor>>,
}

impl World {
    /// Calls `observer` for each new object of class `T` or a subclass, after its `Initialize`.
    pub fn observe_spawn<T: Kind>(
        &mut self,
        observer: impl Fn(&mut World, Handle<T>) + 'static,
    ) -> ObserverId {
        self.observe(Moment::Spawn, observer)
    }

    /// Calls `observer` for each object of class `T` or a subclass that ends, after its
    /// `Deinitialize` and while it is still whole.
    ///
    /// It hears nothing of a spawn that failed, or of the world being dropped.
    pub fn observe_destroy<T: Kind>(
        &mut self,
        observer: impl Fn(&mut World, Handle<T>) + 'static,
    ) -> ObserverId {
        self.observe(Moment::Destroy, observer)
    }

    /// Stops an observer at once. Returns whether this world had it.
    pub fn remove_observer(&mut self, observer: ObserverId) -> bool {
        let entries = &mut self.lifetimes.observers.entries;
        let found = entries.iter().position(|entry| entry.number == observer.number);
        found.filter(|_| observer.world == self.id).map(|index| entries.remove(index)).is_some()
    }

    /// Calls `destructor` once when this object ends: after its `Deinitialize`, before the
    /// observers, and while it is still whole. Dropping the world drops it uncalled.
    ///
    /// # Errors
    /// The object is dead or is being destroyed.
    pub fn on_destroy<T: Kind>(
        &mut self,
        handle: Handle<T>,
        destructor: impl FnOnce(&mut World, Handle<T>) + 'static,
    ) -> Result<()> {
        let object = self.object(handle.erase())?;
        if object.is_dying() {
            let label = self.label(handle.erase());
            return Err(invalid(format!(
                "{label} is being destroyed, and cannot get a destructor"
            )));
        }
        object.set(flag::DESTRUCTOR, true);
        let destructors = self.lifetimes.observers.destructors.entry(handle.id()).or_default();
        destructors.push(Box::new(move |world| destructor(world, handle)));
        Ok(())
    }

    fn observe<T: Kind>(
        &mut self,
        moment: Moment,
        observer: impl Fn(&mut World, Handle<T>) + 'static,
    ) -> ObserverId {
        let observers = &mut self.lifetimes.observers;
        observers.issued += 1;
        let number = observers.issued;
        let callback = Rc::new(move |world: &mut World, new: Handle| observer(world, new.retype()));
        observers.entries.push(Entry { number, moment, accepts: T::accepts, callback });
        ObserverId { world: self.id, number }
    }

    #[inline]
    pub(in crate::world) fn has_observers(&self) -> bool {
        !self.lifetimes.observers.entries.is_empty()
    }

    /// An observer that is added on the way starts with the next object.
    pub(in crate::world) fn notify(
        &mut self,
        moment: Moment,
        handle: Handle,
        out: &mut ErrorCollector,
    ) {
        let (mut done, last) = (0, self.lifetimes.observers.issued);
        while let Some(object) = self.find(handle) {
            let entries = &self.lifetimes.observers.entries;
            let rest = &entries[entries.partition_point(|entry| entry.number <= done)..];
            let wanted = |entry: &&Entry| entry.moment == moment && (entry.accepts)(object.class());
            let Some(entry) = rest.iter().take_while(|entry| entry.number <= last).find(wanted)
            else {
                return;
            };
            done = entry.number;
            let callback = entry.callback.clone();
            let world = &mut *self;
            out.run(move || callback(world, handle));
        }
    }

    pub(in crate::world) fn run_destructors(&mut self, object: &Object, out: &mut ErrorCollector) {
        let home = self.id;
        for destructor in
            self.lifetimes.observers.destructors.remove(&object.id()).into_iter().flatten()
        {
            if self.id == home {
                out.run(|| destructor(self));
            }
        }
    }
}
