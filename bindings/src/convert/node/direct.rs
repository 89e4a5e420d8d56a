//! Ways to a view's value that run none of the host's code, for accesses that make no crossing.

use overlua_reflect::__private::{Reflected, WorldInternals};
use overlua_reflect::World;

use super::{Node, Place, StoredProperty};
use crate::convert::Key;

impl Node {
    /// The value, if it is a field of a live object, or a field of that, and so on. Neither finding it
    /// nor looking at its parts runs any of the host's code.
    pub(crate) fn in_object<'a>(&'a self, world: &'a World) -> Option<&'a dyn Reflected> {
        let value = match self.place(world).ok()? {
            Place::Property(..) => self.field.get()?.get(world)?,
            Place::Part(parent, key @ Key::Field(..)) => {
                let parts = parent.parts_of(parent.in_object(world)?);
                key.find(parts).filter(|_| self.lost.get().is_none())?
            }
            _ => return None,
        };
        (!value.is_hosted()).then_some(value)
    }

    /// The object and the index of the hosted property that this is.
    #[inline(always)]
    pub(crate) fn hosted_property(&self, world: &World) -> Option<StoredProperty> {
        match self.is_hosted.then(|| self.place(world))? {
            Ok(&Place::Property(object, index)) => Some((object, index)),
            _ => None,
        }
    }

    /// The number of the userdata that a read gives, which is one more than its slot.
    #[inline]
    pub(crate) fn number(&self) -> Option<i64> {
        self.slot.get().map(|slot| i64::from(slot) + 1)
    }

    /// Whether each read of its property gives a view, whatever the value is.
    #[inline(always)]
    pub(in crate::convert) fn is_always_viewed(&self) -> bool {
        self.is_always_viewed
    }

    /// The value, if it is a field of a live object or a copy. This runs none of the host's code, and
    /// never panics.
    #[inline(always)]
    pub(crate) fn at_hand<'a>(&'a self, world: &'a World) -> Option<&'a dyn Reflected> {
        if let Some(field) = self.field.get() {
            return field.get(world);
        }
        // SAFETY: see the invariant of `Node`. This is the node's own world.
        match (world.id() == self.world).then(|| unsafe { &*self.place.get() })? {
            Place::Owned(value) => Some(&**value),
            _ => None,
        }
    }

    /// Like [`at_hand`](Self::at_hand), for a value that scripts may change with nobody being told.
    #[inline(always)]
    pub(crate) fn at_hand_mut<'a>(&'a self, world: &'a mut World) -> Option<&'a mut dyn Reflected> {
        if self.readonly || self.notifies {
            return None;
        }
        if let Some(field) = self.field.get() {
            return field.get_mut(world);
        }
        // SAFETY: see the invariant of `Node`. This is the node's own world.
        match (world.id() == self.world).then(|| unsafe { &mut *self.place.get() })? {
            Place::Owned(value) => Some(&mut **value),
            _ => None,
        }
    }
}
