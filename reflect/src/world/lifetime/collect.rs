//! Freeing the managed objects that nothing reaches.

use super::{Lifetime, Marks};
use crate::error::Result;
use crate::world::World;
use crate::world::error_collector::ErrorCollector;
use crate::world::object::Object;

/// Fewer new managed objects than this never make a collection due.
const LEAST_GROWTH: usize = 256;

/// How much of the scripts' heap each new managed object pays to have walked.
const HEAP_BYTES_PER_OBJECT: usize = 1024;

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
        self.lifetimes.script_heap = self.script_heap();
        let mut out = ErrorCollector::default();
        self.end_together(garbage, &mut out);
        out.finish().map(|()| count)
    }

    /// Collects if the managed objects have grown by half of all other objects since the last
    /// collection, and if the walk over the scripts' heap is paid for too: by enough new objects,
    /// or by that heap having grown by half. This keeps the cost for each new object, and each new
    /// byte, constant.
    pub(crate) fn collect_if_due(&mut self) -> Result<usize> {
        let managed = self.store.live_with(Lifetime::Managed);
        self.lifetimes.survivors = self.lifetimes.survivors.min(managed);
        let growth = managed - self.lifetimes.survivors;
        if growth < LEAST_GROWTH.max((self.store.len() - growth) / 2) {
            return Ok(0);
        }
        let heap = self.script_heap();
        let before = self.lifetimes.script_heap.min(heap);
        self.lifetimes.script_heap = before;
        if growth >= before / HEAP_BYTES_PER_OBJECT || heap - before >= before / 2 {
            self.collect()
        } else {
            Ok(0)
        }
    }

    fn script_heap(&self) -> usize {
        self.hooks.iter().map(|hooks| hooks.heap_bytes()).sum()
    }
}
