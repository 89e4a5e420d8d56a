//! Ending objects.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use super::object::flag;
use super::{Handle, World};
use crate::error::{Error, ErrorExt, Result};

impl World {
    /// Runs the object's `Deinitialize` hooks, then removes it. Destroying it from one of those
    /// hooks does nothing.
    ///
    /// # Errors
    /// The object is already dead, or a hook fails. A failing hook does not save the object.
    pub fn destroy<T>(&mut self, handle: Handle<T>) -> Result<()> {
        let handle = handle.erase();
        let object = self.object(handle)?;
        if object.is_dying() {
            return Ok(());
        }
        object.set(flag::DYING, true);
        let all = self.hooks.clone();
        let failures = catch_unwind(AssertUnwindSafe(|| {
            all.iter().rev().filter_map(|hooks| hooks.destroying(self, handle).err()).collect()
        }));
        self.release(handle);
        Error::gather(failures.unwrap_or_else(|panic| resume_unwind(panic)))
    }

    /// Removes the object if it is still there, and runs no script.
    pub(super) fn release(&mut self, handle: Handle) {
        if let Some(slot) = self.find(handle).map(|object| object.slot()) {
            let object = self.store.remove(slot);
            self.hooks.iter().rev().for_each(|hooks| hooks.destroyed(self, &object));
        }
    }
}
