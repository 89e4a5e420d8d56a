//! What a layer is made of.

use std::any::Any;
use std::rc::Rc;

use overlua_reflect::__private::Handler;
use overlua_reflect::{FunctionInfo, Handle, Result, World};

/// The arguments for [`Unit::enter`], in the unit's own form.
pub type Args<'a> = Option<&'a Rc<dyn Any>>;

/// A named set of functions that can be laid over a class: a Lua module, or Rust closures.
///
/// `enter` and `leave` run once each per unit and object, and may re-enter the world.
pub trait Unit: Any {
    /// The name that errors and listings give it.
    fn name(&self) -> &str;

    /// The mod that it belongs to, if any.
    fn owner(&self) -> Option<&str> {
        None
    }

    /// The unit that follows it in every stack. Parents must not form a circle.
    fn parent(&self) -> Option<Rc<dyn Unit>> {
        None
    }

    /// What runs in place of an overridable function, if this unit defines it.
    fn handler(self: Rc<Self>, function: &FunctionInfo) -> Option<Rc<dyn Handler>>;

    /// Whether `enter` runs any script. A spawn need not call it otherwise.
    fn has_enter_hook(&self) -> bool {
        false
    }

    /// Whether `leave` runs any script. Destroying an object need not call it otherwise.
    fn has_leave_hook(&self) -> bool {
        false
    }

    /// The unit has been attached as a patch, or one such attachment has ended.
    fn on_patch(&self, _attached: bool) {}

    /// The unit now applies to `object`. After an error, `leave` does not run.
    fn enter(&self, _world: &mut World, _object: Handle, _args: Args<'_>) -> Result<()> {
        Ok(())
    }

    /// The unit is about to stop applying to `object`.
    fn leave(&self, _world: &mut World, _object: Handle) -> Result<()> {
        Ok(())
    }
}

/// Tells units apart, for as long as something points at them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct UnitId(usize);

impl UnitId {
    /// The id of a unit that lives in an `Rc`.
    #[inline]
    pub fn of(unit: &dyn Unit) -> Self {
        Self(std::ptr::from_ref(unit).addr())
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

/// A unit and its parents, from the top down.
pub fn chain(unit: Rc<dyn Unit>) -> impl Iterator<Item = Rc<dyn Unit>> {
    std::iter::successors(Some(unit), |unit| unit.parent())
}
