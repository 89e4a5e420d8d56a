//! Freeing the managed objects that nothing reaches.

use super::{Lifetime, Marks};
use crate::error::Result;
use crate::world::World;
use crate::world::error_collector::ErrorCollector;
use crate::world::object::Object;

/// Fewer new managed objects than this never make a collection due.
const LEAST_GROWTH: usize = 256;

impl World {
    /// Destroys every [managed](Lifetime::Managed) object that neither Rust nor a script can
    /// reach, cycles included, and returns how many there were.
    ///
    /// Their hooks run in spawn order while all of them are still whole, and cannot save them. An
    /// object counts as reached while a [`This`](crate::This) to it exists, or one of its descendants is reached.
    ///
    /// # Errors
    /// A script, a layer, a flush or a collection is running, or the script runtime is out of
    /// memory, and nothing is freed. Or hooks fail: the collection is then complete, and the error
    /// holds every failure.
    pub fn collect(&mut self) -> Result<usize> {
        let _sweeping = self.begin_sweep("collect")?;
        let mut garbage: Vec<Object> = Vec::new();
        if self.store.live_with(Lifetime::Managed) > 0 {
            let mut marks = Marks::from_roots(self);
            marks.ask_scripts()?;
            let managed = |object: &&Object| object.lifetime() == Lifetime::Managed;
            garbage.extend(marks.unreached().iter().copied().filter(managed).cloned());
        }
        let count = garbage.len();
        self.lifetimes.survivors = self.store.live_with(Lifetime::Managed) - count;
        let mut out = ErrorCollector::default();
        self.end_together(garbage, &mut out);
        out.finish().map(|()| count)
    }

    /// Collects if the managed objects have grown by half of all other objects since the last
    /// collection, which keeps the cost for each new object constant.
    pub(crate) fn collect_if_due(&mut self) -> Result<usize> {
        let managed = self.store.live_with(Lifetime::Managed);
        self.lifetimes.survivors = self.lifetimes.survivors.min(managed);
        let growth = managed - self.lifetimes.survivors;
        match growth >= LEAST_GROWTH.max((self.store.len() - growth) / 2) {
            true => self.collect(),
            false => Ok(0),
        }
    }
}
