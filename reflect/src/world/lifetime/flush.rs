//! The end of a frame: queued objects, and counted ones that nothing holds.

use std::collections::BTreeMap;

use super::Lifetime;
use crate::error::Result;
use crate::types::Tracer;
use crate::world::error_collector::ErrorCollector;
use crate::world::object::{Object, flag};
use crate::world::{Handle, World};

/// How many `Shared` hold each object.
#[derive(Default)]
struct SharedCounts(BTreeMap<Handle, usize>);

impl Tracer for SharedCounts {
    fn handle(&mut self, _: Handle) {}

    fn shared(&mut self, handle: Handle) {
        *self.0.entry(handle).or_default() += 1;
    }
}

impl World {
    /// Has the next [`flush`](Self::flush) destroy the object. Until then it lives as before.
    /// Queueing it again does nothing.
    pub fn queue_destroy<T>(&mut self, handle: Handle<T>) -> Result<()> {
        let object = self.object(handle.erase())?;
        if !object.has(flag::QUEUED) {
            object.set(flag::QUEUED, true);
            self.lifetimes.queued.push(handle.erase());
        }
        Ok(())
    }

    /// Destroys the queued objects in order, and the counted objects that no [`Shared`] holds,
    /// including those that this lets go of. An object that is spawned meanwhile waits for the
    /// next flush, so a flush always ends.
    ///
    /// # Errors
    /// A script, a layer, a flush or a collection is running, and nothing is done. Or hooks fail:
    /// the flush is then complete, and the error holds every failure.
    ///
    /// [`Shared`]: crate::Shared
    pub fn flush(&mut self) -> Result<()> {
        let _sweeping = self.begin_sweep("flush")?;
        self.hosted_roots.flush();
        let (home, last) = (self.id, self.store.last_id());
        let holds = self.lifetimes.holds.clone();
        let (mut out, mut later) = (ErrorCollector::default(), Vec::new());
        while self.id == home {
            let mut due = std::mem::take(&mut self.lifetimes.queued);
            due.append(&mut holds.released.borrow_mut());
            if due.is_empty() {
                let unheld = out.run(|| self.held_only_by_scripts(last)).unwrap_or_default();
                if unheld.is_empty() {
                    break;
                }
                self.end_together(unheld, &mut out);
            }
            for handle in due {
                if self.id != home || handle.id() > last || !self.settle(handle, &mut out) {
                    later.push(handle);
                }
            }
        }
        holds.released.borrow_mut().append(&mut later);
        out.finish()
    }

    /// The counted objects up to the id `last` whose every `Shared` is in a script's copy of a
    /// value. Such a copy lasts until Lua's collector gets to it, which must not decide anything.
    fn held_only_by_scripts(&self, last: u64) -> Vec<Object> {
        let mut counts = SharedCounts::default();
        if self.store.live_with(Lifetime::Counted) > 0 {
            self.hooks.iter().for_each(|hooks| hooks.trace_copies(self, &mut counts));
        }
        let unheld = counts.0.into_iter().filter_map(|(handle, copies)| {
            let object = self.find(handle).filter(|object| !object.is_pinned())?;
            (handle.id() <= last && self.holders(object) == copies).then(|| object.clone())
        });
        unheld.collect()
    }

    /// Destroys the object if its time has come. Returns false if that cannot be told yet.
    fn settle(&mut self, handle: Handle, out: &mut ErrorCollector) -> bool {
        let Some(object) = self.find(handle) else { return true };
        if !object.has(flag::QUEUED) {
            if self.holders(object) > 0 {
                return true;
            }
            if object.is_pinned() {
                return false;
            }
            if object.has(flag::FROM_SCRIPT) && !object.has(flag::WAS_HELD) {
                out.run(|| self.hooks.iter().for_each(|hooks| hooks.never_held(self, handle)));
            }
        }
        self.end(handle, out);
        true
    }
}
