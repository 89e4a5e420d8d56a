//! Bevy's world, while it is lent to the scripts.
//!
//! It moves into a resource of Overlua's world, so every access is an ordinary borrow of that world.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::rc::Rc;

use overlua::hosted::WriteAccess;
use overlua::{Error, Result, World};

/// Bevy's world.
pub(crate) type Ecs = bevy_ecs::world::World;

/// The resource that has Bevy's world while scripts may use it.
#[derive(Default)]
pub(crate) struct Lent(pub(crate) Option<Box<Ecs>>);

/// The resource with the failures that have yet to become messages.
#[derive(Clone, Default)]
pub(crate) struct Failures(pub(crate) Rc<RefCell<Vec<Error>>>);

/// Gives the value, or keeps the error for a message.
pub(crate) fn report<T>(world: &World, outcome: Result<T>) -> Option<T> {
    let keep =
        |error: Error| world.resource::<Failures>().map(|all| all.0.borrow_mut().push(error));
    outcome.map_err(keep).ok()
}

#[cold]
fn out_of_reach() -> Error {
    Error::custom(
        "Bevy's world is out of reach, as it is for the override of a function that a Rust system \
         calls; pass the function what it needs, or override the system",
    )
}

#[inline]
pub(crate) fn ecs(world: &World) -> Result<&Ecs> {
    world.resource::<Lent>().ok().and_then(|lent| lent.0.as_deref()).ok_or_else(out_of_reach)
}

/// For work that runs none of the game's code. [`run`] is for the rest.
#[inline]
pub(crate) fn ecs_mut(world: &mut World) -> Result<&mut Ecs> {
    world
        .resource_mut::<Lent>()
        .ok()
        .and_then(|lent| lent.0.as_deref_mut())
        .ok_or_else(out_of_reach)
}

/// Like [`ecs_mut`], for a write through a view.
#[inline]
pub(crate) fn ecs_to_write(access: WriteAccess<'_>) -> Result<&mut Ecs> {
    let lent = access.into_resource::<Lent>().ok();
    lent.and_then(|lent| lent.0.as_deref_mut()).ok_or_else(out_of_reach)
}

/// Runs systems, hooks or observers. The overridable functions that they call reach their layers.
pub(crate) fn run<R>(world: &mut World, body: impl FnOnce(&mut Ecs) -> R) -> Result<R> {
    let taken = world.resource_mut::<Lent>().ok().and_then(|lent| lent.0.take());
    let mut ecs = taken.ok_or_else(out_of_reach)?;
    let outcome = Attempt::of(|| world.enter(|| body(&mut ecs)));
    world.resource_mut::<Lent>()?.0 = Some(ecs);
    Ok(outcome.finish())
}

/// The result of some work or its panic, kept while the caller puts back what it has taken.
pub(crate) struct Attempt<R>(std::thread::Result<R>);

impl<R> Attempt<R> {
    pub(crate) fn of(work: impl FnOnce() -> R) -> Self {
        Self(catch_unwind(AssertUnwindSafe(work)))
    }

    /// Gives the result, or carries on with the panic.
    pub(crate) fn finish(self) -> R {
        self.0.unwrap_or_else(|panic| resume_unwind(panic))
    }
}
