//! What a layer is made of.

use std::any::Any;
use std::rc::Rc;

use overlua_reflect::__private::Handler;
use overlua_reflect::{Error, FunctionInfo, Handle, Result, World};

/// The arguments for [`LayerSource::enter`], in the source's own form.
pub type Args<'a> = Option<&'a Rc<dyn Any>>;

/// A named set of functions that can be laid over a class: a Lua module, or Rust closures.
///
/// `enter` and `leave` run once each per source and object, and may re-enter the world.
pub trait LayerSource: Any {
    /// The name that errors and listings give it.
    fn name(&self) -> &str;

    /// The mod that it belongs to, if any.
    fn owner(&self) -> Option<&str> {
        None
    }

    /// The source that follows it in every stack. Parents must not form a circle.
    fn parent(&self) -> Option<Rc<dyn LayerSource>> {
        None
    }

    /// What runs in place of an overridable function, if this source defines it.
    fn handler(self: Rc<Self>, function: &FunctionInfo) -> Option<Rc<dyn Handler>>;

    /// Whether `enter` runs any script. A spawn need not call it otherwise.
    fn has_enter_hook(&self) -> bool {
        false
    }

    /// Whether `leave` runs any script. Destroying an object need not call it otherwise.
    fn has_leave_hook(&self) -> bool {
        false
    }

    /// The source has been attached as a patch, or one such attachment has ended.
    fn on_patch(&self, _attached: bool) {}

    /// The source now applies to `object`. After an error, `leave` does not run.
    fn enter(&self, _world: &mut World, _object: Handle, _args: Args<'_>) -> Result<()> {
        Ok(())
    }

    /// `enter` has failed for an object that is being spawned. With `Ok` the spawn carries on, and
    /// the object goes without this source.
    fn spawn_failed(&self, _world: &mut World, error: Error) -> Result<()> {
        Err(error)
    }

    /// Whether the source is suspended as a whole. It is then attached as suspended, and an object
    /// on which its enter hook would have run goes without it.
    fn is_suspended(&self) -> bool {
        false
    }

    /// The host has resumed a layer that has this source in it.
    fn on_resume(&self) {}

    /// The source is about to stop applying to `object`.
    fn leave(&self, _world: &mut World, _object: Handle) -> Result<()> {
        Ok(())
    }
}

/// Tells sources apart, for as long as something points at them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SourceId(usize);

impl SourceId {
    /// The id of a source that lives in an `Rc`.
    #[inline]
    pub fn of(source: &dyn LayerSource) -> Self {
        Self(std::ptr::from_ref(source).addr())
    }

    /// The id as a number.
    pub fn get(self) -> usize {
        self.0
    }

    /// The id that [`get`](Self::get) gave this number for.
    #[inline]
    pub fn at(number: usize) -> Self {
        Self(number)
    }
}

/// A source and its parents, from the top down.
pub fn chain(source: Rc<dyn LayerSource>) -> impl Iterator<Item = Rc<dyn LayerSource>> {
    std::iter::successors(Some(source), |source| source.parent())
}
