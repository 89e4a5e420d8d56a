//! Ending objects.
//!
//! An object is first announced, which runs its hooks, and later released. Any hook may re-enter
//! the world, panic, or swap the world out.

use super::error_collector::ErrorCollector;
use super::handle::WorldId;
use super::lifetime::Moment;
use super::object::{Object, flag};
use super::{Handle, World};
use crate::error::{Error, ErrorExt, ErrorKind, Result};

impl World {
    /// Ends an object of any lifetime, with all its descendants.
    ///
    /// A parent's hooks run before its children's, and it is removed after them, so each sees the
    /// other whole. Destroying an object whose hooks have begun does nothing.
    ///
    /// # Errors
    /// The object is already dead, or hooks fail. A failing hook saves no object, and the error
    /// holds every failure.
    pub fn destroy<T>(&mut self, handle: Handle<T>) -> Result<()> {
        self.destroy_erased(handle.erase())
    }

    fn destroy_erased(&mut self, handle: Handle) -> Result<()> {
        let (object, mut out) = (self.object(handle)?.clone(), ErrorCollector::default());
        if self.announce(&object, handle.world(), &mut out) {
            self.release_tree(object, handle.world(), &mut out);
        }
        out.finish()
    }

    /// Destroys the object, unless it is dead or another call is doing so.
    #[inline]
    pub(super) fn end(&mut self, handle: Handle, out: &mut ErrorCollector) {
        if let Some(object) = self.find(handle).cloned()
            && self.announce(&object, handle.world(), out)
        {
            self.release_tree(object, handle.world(), out);
        }
    }

    /// Destroys objects so that all are whole during the hooks of each.
    pub(super) fn end_together(&mut self, mut objects: Vec<Object>, out: &mut ErrorCollector) {
        let home = self.id;
        objects.retain(|object| self.id == home && self.announce(object, home, out));
        objects.into_iter().for_each(|object| self.release_tree(object, home, out));
    }

    /// Runs the object's hooks. Returns whether releasing it is up to the caller.
    #[inline(always)]
    fn announce(&mut self, object: &Object, home: WorldId, out: &mut ErrorCollector) -> bool {
        if object.has(flag::DYING) {
            let abandoned = object.has(flag::ABANDONED);
            object.set(flag::ABANDONED, false);
            return abandoned;
        }
        object.set(flag::DYING, true);
        let handle = object.handle(home);
        if object.has(flag::BEGUN) && !self.hooks.is_empty() {
            for hooks in self.hooks.clone().iter().rev() {
                if self.id == home {
                    out.attempt(|| hooks.destroying(self, handle));
                }
            }
        }
        if object.has(flag::DESTRUCTOR) && self.id == home {
            self.run_destructors(object, out);
        }
        if object.has(flag::SPAWNED) && self.has_observers() {
            self.notify(Moment::Destroy, handle, out);
        }
        true
    }

    /// Releases an announced object, after announcing and releasing its descendants.
    #[inline(always)]
    fn release_tree(&mut self, object: Object, home: WorldId, out: &mut ErrorCollector) {
        match self.id == home && self.lifetimes.links.first_child(object.slot()).is_none() {
            true => self.release(object, out),
            false => self.release_with_descendants(object, home, out),
        }
    }

    #[inline(never)]
    fn release_with_descendants(
        &mut self,
        mut object: Object,
        home: WorldId,
        out: &mut ErrorCollector,
    ) {
        let mut ancestors = Vec::new();
        while self.id == home {
            if let Some(slot) = self.lifetimes.links.first_child(object.slot()) {
                let child = self.store.in_slot(slot).clone();
                match self.announce(&child, home, out) {
                    true => ancestors.push(std::mem::replace(&mut object, child)),
                    // Its own hook is destroying its parent, and it goes when that returns.
                    false => self.lifetimes.links.detach(slot),
                }
                continue;
            }
            self.release(object, out);
            let Some(parent) = ancestors.pop() else { return };
            object = parent;
        }
        ancestors.push(object);
        abandon(&ancestors, out);
    }

    /// Removes an object that has no children, and runs no script.
    #[inline]
    fn release(&mut self, object: Object, out: &mut ErrorCollector) {
        self.lifetimes.links.detach(object.slot());
        if object.has(flag::TAGGED) {
            self.lifetimes.tags.bury(object.id());
        }
        self.store.remove(object.slot());
        for hooks in self.hooks.iter().rev() {
            out.run(|| hooks.destroyed(self, &object));
        }
        if object.has(flag::DECLARED) {
            let values = self.declared.take(object.slot());
            out.run(move || drop(values));
        }
        out.run(move || drop(object));
    }
}

/// Leaves announced objects for a later `destroy` to release, as their world is out of reach.
#[cold]
fn abandon(objects: &[Object], out: &mut ErrorCollector) {
    objects.iter().for_each(|object| object.set(flag::ABANDONED, true));
    let message = "a hook swapped the world out while an object was being destroyed; \
                   destroy it again in its own world";
    out.fail(Error::new(ErrorKind::WrongWorld, message));
}
