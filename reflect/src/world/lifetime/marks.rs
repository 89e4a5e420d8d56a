//! Which managed objects can be reached.

use super::Lifetime;
use crate::error::Result;
use crate::types::internal::Tracer;
use crate::world::object::Object;
use crate::world::{Handle, World};

/// The state of one marking. Marking changes no object, so it can be given up at any point.
///
/// A managed object and its descendants stand or fall together: each reaches the others.
pub struct Marks<'w> {
    world: &'w World,
    /// By slot: whether it holds a managed object, or a descendant of one, that is not reached yet.
    doubted: Vec<bool>,
    /// Reached, and still to be traced.
    pending: Vec<&'w Object>,
    /// All that are doubted, and some that were.
    candidates: Vec<&'w Object>,
}

impl<'w> Marks<'w> {
    /// Marks what Rust reaches: from roots, calls in progress, and objects of other lifetimes.
    pub(super) fn from_roots(world: &'w World) -> Self {
        let doubted = vec![false; world.store.slot_count()];
        let mut marks = Self { world, doubted, pending: Vec::new(), candidates: Vec::new() };
        for top in world.store.iter().filter(|object| object.lifetime() == Lifetime::Managed) {
            for object in world.subtree(top).filter(|object| !world.is_rooted(object)) {
                marks.doubted[object.slot() as usize] = true;
                marks.candidates.push(object);
            }
        }
        for object in world.store.iter() {
            if !marks.doubted[object.slot() as usize] {
                marks.pending.push(object);
            }
        }
        marks.spread();
        marks
    }

    /// Adds what scripts reach.
    pub(super) fn ask_scripts(&mut self) -> Result<()> {
        for hooks in self.world.hooks.iter() {
            if !self.unreached().is_empty() {
                hooks.mark(self.world, self)?;
            }
        }
        Ok(())
    }

    /// The managed objects in spawn order, each with its descendants, that are not reached so far.
    pub fn unreached(&mut self) -> &[&'w Object] {
        self.candidates.retain(|object| self.doubted[object.slot() as usize]);
        &self.candidates
    }

    /// Whether the object is among the [`unreached`](Self::unreached).
    pub fn is_unreached(&self, handle: Handle) -> bool {
        self.world.is_alive(handle) && self.doubted[handle.slot() as usize]
    }

    /// Marks an object and everything that it reaches.
    pub fn keep(&mut self, handle: Handle) {
        self.handle(handle);
        self.spread();
    }

    fn spread(&mut self) {
        while let Some(object) = self.pending.pop() {
            self.world.trace(object.handle(self.world.id), self);
        }
    }
}

impl Tracer for Marks<'_> {
    fn handle(&mut self, handle: Handle) {
        if let Some(object) = self.world.find(handle)
            && std::mem::take(&mut self.doubted[object.slot() as usize])
        {
            self.pending.push(object);
        }
    }
}

impl World {
    /// Whether a `Root` or a call in progress holds the object.
    fn is_rooted(&self, object: &Object) -> bool {
        object.is_pinned() || self.holders(object) > 0
    }

    /// Reports an object's parent and children, and the references in its properties that are not
    /// weak.
    #[doc(hidden)]
    pub fn trace(&self, handle: Handle, tracer: &mut dyn Tracer) {
        let Some(object) = self.find(handle) else { return };
        let links = &self.lifetimes.links;
        if let Some(parent) = links.parent(object.slot()) {
            tracer.handle(self.store.in_slot(parent).handle(self.id));
        }
        if links.first_child(object.slot()).is_some() {
            self.children_of(object).for_each(|child| tracer.handle(child.handle(self.id)));
        }
        for &index in object.class().traced() {
            if let Ok(value) = self.property(handle, index) {
                value.trace_into(tracer);
            }
        }
    }
}
