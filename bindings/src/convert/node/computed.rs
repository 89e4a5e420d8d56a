//! The views of computed properties.
//!
//! Such a view owns the value that the getter gave. A write through it takes the getter's present
//! value, changes that, and hands it to the setter, so that it never puts stale parts back.

use overlua_reflect::__private::{Data, ErrorExt, Reader, Reflected, Single, WorldInternals};
use overlua_reflect::{Handle, Result, World};

use super::{Node, Place};
use crate::convert::{ValueStack, is_viewed};

/// A computed property of one object, and its value at the latest read or write.
pub(crate) struct Computed {
    pub(super) object: Handle,
    pub(super) property: usize,
    pub(super) value: Box<dyn Reflected>,
}

impl ValueStack<'_> {
    /// Pushes the value that the getter of a property has given.
    #[inline(never)]
    pub(crate) fn push_computed(
        self,
        world: &World,
        (object, property): (Handle, usize),
        value: Box<dyn Reflected>,
    ) -> Result<()> {
        let subject =
            |error: overlua_reflect::Error| error.within(world.property_path(object, property));
        if !matches!(value.as_data(), Data::Rust(value) if is_viewed(value)) {
            return self.push(world, value.as_data()).map_err(subject);
        }
        let reader = Reader::unmetered(world);
        reader.admit(value.as_data()).map_err(subject)?;
        let readonly = world.class_of(object)?.property_at(property).is_readonly();
        let place = Place::Computed(Box::new(Computed { object, property, value }));
        let node = Node::new(world, place, readonly);
        self.converter().views().push_new(self, node, false, reader.bytes_seen())
    }
}

impl Node {
    /// Goes before a change. If this is a computed property or a part of one, runs the getter again.
    #[inline(always)]
    pub(crate) fn refresh(&self, world: &mut World) -> Result<()> {
        if self.notifies { self.run_getter(world) } else { Ok(()) }
    }

    /// Goes after a change. If this is a computed property or a part of one, runs the setter.
    #[inline(always)]
    pub(crate) fn commit(&self, world: &mut World) -> Result<()> {
        if self.notifies { self.run_setter(world) } else { Ok(()) }
    }

    #[inline(never)]
    fn run_getter(&self, world: &mut World) -> Result<()> {
        match self.place(world)? {
            Place::Part(parent, _) => parent.clone().run_getter(world),
            Place::Computed(computed) => {
                let (object, property) = (computed.object, computed.property);
                if let Some(value) = world.compute(object, property)? {
                    let computed = Computed { object, property, value };
                    self.move_to(world, Place::Computed(Box::new(computed)));
                }
                Ok(())
            }
            Place::Property(..) | Place::Owned(_) => Ok(()),
        }
    }

    #[inline(never)]
    fn run_setter(&self, world: &mut World) -> Result<()> {
        let (Place::Computed(computed), _) = self.root(world)? else { return Ok(()) };
        let (object, property) = (computed.object, computed.property);
        let admitted = Reader::unmetered(world).admit(computed.value.as_data());
        let value = admitted.map(|()| computed.value.boxed_copy());
        let outcome =
            value.and_then(|value| world.assign(object, property, &Single(value.as_data())));
        // The setter may have adjusted or refused the value, or destroyed the object.
        let shown = if world.is_alive(object) { self.run_getter(world) } else { Ok(()) };
        outcome.and(shown)
    }
}
