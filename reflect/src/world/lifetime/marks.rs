//! Which managed objects can be reached.

use rustc_hash::FxHashMap;

use super::Lifetime;
use crate::error::Result;
use crate::types::Tracer;
use crate::world::object::{Object, flag};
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
    /// How many are doubted.
    left: usize,
    /// The objects that scripts reach directly, by slot, if that is asked for.
    pub(super) routes: Option<FxHashMap<u32, String>>,
}

impl<'w> Marks<'w> {
    /// Marks what Rust reaches: from roots, calls in progress, and objects of other lifetimes.
    pub(super) fn from_roots(world: &'w World) -> Self {
        let doubted = vec![false; world.store.slot_count()];
        let mut marks = Self {
            world,
            doubted,
            pending: Vec::new(),
            candidates: Vec::new(),
            left: 0,
            routes: None,
        };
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
        marks.left = marks.candidates.len();
        while marks.next_reached().is_some() {}
        marks
    }

    /// Adds what scripts reach.
    pub(super) fn ask_scripts(&mut self) -> Result<()> {
        if !self.is_complete() {
            self.keep_defaults();
        }
        for hooks in self.world.hooks.iter() {
            if !self.is_complete() {
                hooks.mark(self.world, self)?;
            }
        }
        Ok(())
    }

    /// Marks the objects among the defaults that scripts give, which later spawns will get.
    fn keep_defaults(&mut self) {
        let catalog = self.world.catalog();
        for class in catalog.all() {
            let Some(all) = catalog.table(class).declarations() else { continue };
            let mut tracer = Defaults { marks: self, class: catalog.name(class) };
            all.properties.iter().for_each(|(_, value)| value.trace_into(&mut tracer));
            all.defaults.iter().for_each(|(_, value)| value.trace_into(&mut tracer));
        }
        while self.next_reached().is_some() {}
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

    /// Whether every object is reached.
    pub fn is_complete(&self) -> bool {
        self.left == 0
    }

    /// Whether [`keep`](Self::keep) asks for routes.
    pub fn wants_routes(&self) -> bool {
        self.routes.is_some()
    }

    /// Marks an object that a script holds. `route` tells how it does.
    #[inline]
    pub fn keep(&mut self, handle: Handle, route: impl FnOnce() -> String) {
        if self.is_unreached(handle) {
            self.routes.as_mut().map(|routes| routes.insert(handle.slot(), route()));
            self.handle(handle);
        }
    }

    /// Marks every object, for a script runtime that cannot tell which it holds.
    pub fn keep_all(&mut self) {
        for object in std::mem::take(&mut self.candidates) {
            self.keep(object.handle(self.world.id), String::new);
        }
    }

    /// Takes one newly marked object, and marks what it holds. Call it until it gives none.
    pub fn next_reached(&mut self) -> Option<&'w Object> {
        let object = self.pending.pop()?;
        self.world.trace(object.handle(self.world.id), self);
        Some(object)
    }
}

impl Tracer for Marks<'_> {
    fn handle(&mut self, handle: Handle) {
        if let Some(object) = self.world.find(handle)
            && std::mem::take(&mut self.doubted[object.slot() as usize])
        {
            self.left -= 1;
            self.pending.push(object);
        }
    }
}

/// Marks what the defaults of one class hold.
struct Defaults<'a, 'w> {
    marks: &'a mut Marks<'w>,
    class: &'static str,
}

impl Tracer for Defaults<'_, '_> {
    fn handle(&mut self, handle: Handle) {
        self.marks.keep(handle, || format!("a default of {}", self.class));
    }
}

impl World {
    /// Whether a `Root` or a call in progress holds the object.
    fn is_rooted(&self, object: &Object) -> bool {
        object.is_pinned() || self.holders(object) > 0
    }

    /// Reports an object's parent and children, and the references in its properties that are not
    /// weak.
    pub(crate) fn trace(&self, handle: Handle, tracer: &mut dyn Tracer) {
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
        if object.has(flag::DECLARED) {
            self.declared_values(handle).iter().for_each(|it| it.value().trace_into(tracer));
        }
    }
}
