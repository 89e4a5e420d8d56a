//! Telling an object that one of its `notify` properties has changed.

use super::members::Reach;
use super::object::flag;
use super::{Handle, World};
use crate::dispatch::ReturnFrame;
use crate::error::{ErrorExt, Result};
use crate::types::{Reader, Reflected, Single, equal};

/// A change that may be about to happen to a property, with a copy of its value.
pub struct Change {
    object: Handle,
    property: usize,
    function: usize,
    old: Box<dyn Reflected>,
}

impl Change {
    /// Whether both are changes to one property of one object.
    pub fn is_of_same_property(&self, other: &Self) -> bool {
        (self.object, self.property) == (other.object, other.property)
    }
}

impl World {
    /// Goes before a script or a caller by name changes a property, at any depth. `None` means
    /// that nobody would hear of it.
    pub(crate) fn before_change(&self, handle: Handle, index: usize) -> Result<Option<Change>> {
        let object = self.object(handle)?;
        let Some(notifier) = self.rust_property(handle, index).and_then(|it| it.notifier) else {
            return Ok(None);
        };
        let slot = object.class().function_at(notifier.function).slot();
        let is_overridden = slot.is_some_and(|slot| object.table().handler(slot).is_some());
        // The properties that a spawn sets come before `Initialize`, and are no change.
        if !(notifier.has_body || is_overridden) || !object.has(flag::BEGUN) {
            return Ok(None);
        }
        let old = self.property(handle, index)?;
        let admitted = Reader::unmetered(self).admit(old.as_data());
        admitted.map_err(|error| error.within(self.property_path(handle, index)))?;
        let (function, old) = (notifier.function, old.boxed_copy());
        Ok(Some(Change { object: handle, property: index, function, old }))
    }

    /// Runs `on_<property>_changed`, unless the value is as it was.
    pub(crate) fn after_change(&mut self, change: Option<Change>) -> Result<()> {
        let Some(Change { object, property, function, old }) = change else { return Ok(()) };
        let Ok(new) = self.property(object, property) else { return Ok(()) };
        if equal(old.as_data(), new.as_data(), &Reader::unmetered(self))? {
            return Ok(());
        }
        // A native body may set the property by name again.
        let depth = self.depth.clone();
        let _counted = depth.enter()?;
        ReturnFrame::run(&Single(old.as_data()), |frame| {
            self.invoke(object, function, Reach::Top, frame)
        })
    }
}
