//! Parents and children.

use super::{Lifetime, invalid};
use crate::error::Result;
use crate::types::Data;
use crate::world::object::Object;
use crate::world::{Handle, World};

impl World {
    /// The object's parent, if it has one.
    pub fn parent<T>(&self, child: Handle<T>) -> Result<Option<Handle>> {
        let parent = self.lifetimes.links.parent(self.object(child.erase())?.slot());
        Ok(parent.map(|slot| self.store.in_slot(slot).handle(self.id)))
    }

    /// The object's children, in the order in which it got them.
    pub fn children<T>(&self, parent: Handle<T>) -> Result<Vec<Handle>> {
        let parent = self.object(parent.erase())?;
        Ok(self.children_of(parent).map(|child| child.handle(self.id)).collect())
    }

    /// The first child whose tag, or whose `name` property, is `name`.
    pub fn find_child<T>(&self, parent: Handle<T>, name: &str) -> Result<Option<Handle>> {
        let named = |child: &&Object| {
            let handle = child.handle(self.id);
            let index = child.class().properties().position(|property| property.name() == "name");
            let is_name = |data: Data<'_>| matches!(data.pointee(self).unwrap_or(data), Data::Bytes(bytes) if bytes == name.as_bytes());
            self.tag(handle) == Some(name)
                || index.is_some_and(|index| {
                    self.with_property(handle, index, is_name).unwrap_or(false)
                })
        };
        let found = self.children_of(self.object(parent.erase())?).find(named);
        Ok(found.map(|child| child.handle(self.id)))
    }

    /// Makes `child` the last child of `parent`, so that it is destroyed with it.
    ///
    /// # Errors
    /// The child is not [owned](Lifetime::Owned) or would become its own ancestor, or either
    /// object is dead or is being destroyed. Nothing changes then.
    pub fn set_parent<T, P>(&mut self, child: Handle<T>, parent: Handle<P>) -> Result<()> {
        let (child, parent) = (child.erase(), parent.erase());
        self.check_child(child)?;
        self.check_parent(parent)?;
        let links = &self.lifetimes.links;
        let mut ancestors = std::iter::successors(Some(parent.slot()), |&slot| links.parent(slot));
        let childless = links.first_child(child.slot()).is_none();
        if child == parent || !childless && ancestors.any(|slot| slot == child.slot()) {
            let (child, parent) = (self.label(child), self.label(parent));
            let message = format!("{child} would be its own ancestor as a child of {parent}");
            return Err(invalid(message));
        }
        self.lifetimes.links.detach(child.slot());
        self.lifetimes.links.attach(child.slot(), parent.slot());
        Ok(())
    }

    /// Takes the object from its parent, if it has one, and leaves it to the world.
    pub fn remove_parent<T>(&mut self, child: Handle<T>) -> Result<()> {
        let slot = self.object(child.erase())?.slot();
        self.lifetimes.links.detach(slot);
        Ok(())
    }

    pub(super) fn children_of<'w>(
        &'w self,
        parent: &Object,
    ) -> impl Iterator<Item = &'w Object> + use<'w> {
        self.lifetimes.links.children(parent.slot()).map(|slot| self.store.in_slot(slot))
    }

    /// The object and its descendants, parents first.
    pub(super) fn subtree<'w>(&'w self, top: &'w Object) -> impl Iterator<Item = &'w Object> {
        let (mut first, mut pending) = (Some(top), Vec::new());
        std::iter::from_fn(move || {
            let object = first.take().or_else(|| pending.pop())?;
            pending.extend(self.children_of(object));
            Some(object)
        })
    }

    fn check_child(&self, child: Handle) -> Result<()> {
        let object = self.object(child)?;
        if object.is_dying() {
            let child = self.label(child);
            return Err(invalid(format!("{child} is being destroyed, and cannot get a parent")));
        }
        only_owned(object.lifetime(), || self.label(child))
    }

    fn check_parent(&self, parent: Handle) -> Result<()> {
        if self.object(parent)?.is_dying() {
            let parent = self.label(parent);
            return Err(invalid(format!("{parent} is being destroyed, and cannot get a child")));
        }
        Ok(())
    }

    /// Whether a new object of `class` can be spawned as a child of `parent`.
    pub(in crate::world) fn check_birth(
        &self,
        class: &str,
        lifetime: Lifetime,
        parent: Handle,
    ) -> Result<()> {
        only_owned(lifetime, || format!("the new {class}"))?;
        self.check_parent(parent)
    }

    /// The object or one of its descendants whose class is `host_only`.
    pub(crate) fn host_only_within(&self, handle: Handle) -> Result<Option<Handle>> {
        let found = self.subtree(self.object(handle)?).find(|one| one.class().is_host_only());
        Ok(found.map(|object| object.handle(self.id)))
    }
}

fn only_owned(lifetime: Lifetime, child: impl FnOnce() -> String) -> Result<()> {
    match lifetime {
        Lifetime::Owned => Ok(()),
        _ => Err(invalid(format!("{} is {lifetime}; only an owned object has a parent", child()))),
    }
}
