//! How the world reaches the layers and scripts that are attached to it.

use std::any::Any;
use std::rc::Rc;

use super::lifetime::Marks;
use super::object::Object;
use super::{Handle, Spawn, World};
use crate::dispatch::Frame;
use crate::error::Result;
use crate::types::Tracer;

/// What a world tells its attachments. Any hook that gets the world may re-enter it.
pub trait Hooks: Any {
    /// Takes up the script options of a spawn, before any `spawned` hook runs. Returns whether
    /// it runs scripts.
    fn configure(&self, _world: &mut World, _object: Handle, _options: &mut Spawn) -> Result<bool> {
        Ok(false)
    }

    /// A new object is whole. On an error the object is destroyed.
    fn spawned(&self, _world: &mut World, _object: Handle, _options: &Spawn) -> Result<()> {
        Ok(())
    }

    /// A spawn has failed, and its object is gone.
    fn spawn_failed(&self, _world: &mut World, _object: Handle) {}

    /// An object is about to be destroyed, and is still whole. An error does not save it.
    fn destroying(&self, _world: &mut World, _object: Handle) -> Result<()> {
        Ok(())
    }

    /// An object has left the world.
    fn destroyed(&self, _world: &World, _object: &Object) {}

    /// A flush is about to destroy a counted object that a script spawned and nothing ever held.
    fn never_held(&self, _world: &World, _object: Handle) {}

    /// Traces each Rust value that scripts own, once. A `Shared` in one holds nothing.
    fn trace_copies(&self, _world: &World, _tracer: &mut dyn Tracer) {}

    /// Marks the managed objects that scripts reach, and leaves the others whole. On an error
    /// nothing is collected.
    fn mark(&self, _world: &World, _marks: &mut Marks<'_>) -> Result<()> {
        Ok(())
    }

    /// The size of the heap that [`mark`](Self::mark) walks.
    fn heap_bytes(&self) -> usize {
        0
    }

    /// Calls a method that only an object's scripts have. `None` if they lack it too.
    fn call_method(
        &self,
        _world: &mut World,
        _object: Handle,
        _name: &str,
        _frame: &mut dyn Frame,
    ) -> Option<Result<()>> {
        None
    }

    /// The world is being dropped.
    fn closing(&self) {}
}

impl World {
    /// Attaches `hooks` for the rest of the world's life.
    pub(crate) fn attach_hooks(&mut self, hooks: Rc<dyn Hooks>) {
        self.hooks = self.hooks.iter().cloned().chain([hooks]).collect();
    }

    /// Takes back hooks whose set-up failed.
    pub(crate) fn detach_hooks<H: Hooks>(&mut self) {
        let others = self.hooks.iter().filter(|hooks| !(&***hooks as &dyn Any).is::<H>());
        self.hooks = others.cloned().collect();
    }

    /// The attached hooks of type `H`.
    pub(crate) fn hooks<H: Hooks>(&self) -> Option<Rc<H>> {
        self.hooks.iter().find_map(|hooks| (hooks.clone() as Rc<dyn Any>).downcast().ok())
    }
}
