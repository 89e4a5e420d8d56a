//! Waiting once for an event.

use std::cell::Cell;
use std::rc::{Rc, Weak};

use overlua_reflect::__private::{
    Channel, Frame, Listener, Reflected, Values, WorldId, WorldInternals,
};
use overlua_reflect::{Error, ListenerId, Result, World};

use super::argument::dropped;
use crate::convert::EventKind;

type OnFire = Box<dyn FnOnce(&mut World, &dyn Values) -> Result<()>>;
type OnGone = Box<dyn FnOnce(Error)>;

/// A wait for the next broadcast of an event. Dropping it cancels the wait, and runs no callback.
pub(crate) struct Wait(Rc<Waiter>);

struct Waiter {
    world: WorldId,
    channel: Weak<Channel>,
    id: Cell<Option<ListenerId>>,
    callbacks: Cell<Option<(OnFire, OnGone)>>,
}

impl Wait {
    /// At most one of the callbacks runs. `on_fire` runs within the next broadcast in `world`, with
    /// its arguments. `on_gone` gets an error of kind `Disposed` when Rust drops the event, which
    /// can be at any moment, so it must run no script.
    pub(crate) fn new(
        world: &World,
        event: &Rc<Channel>,
        on_fire: impl FnOnce(&mut World, &dyn Values) -> Result<()> + 'static,
        on_gone: impl FnOnce(Error) + 'static,
    ) -> Self {
        let waiter = Rc::new(Waiter {
            world: world.id(),
            channel: Rc::downgrade(event),
            id: Cell::new(None),
            callbacks: Cell::new(Some((Box::new(on_fire), Box::new(on_gone)))),
        });
        waiter.id.set(Some(event.add(waiter.clone())));
        Self(waiter)
    }
}

impl Drop for Wait {
    fn drop(&mut self) {
        self.0.leave();
    }
}

impl Waiter {
    fn leave(&self) -> Option<OnFire> {
        let callbacks = self.callbacks.take();
        if let (Some(channel), Some(id)) = (self.channel.upgrade(), self.id.take()) {
            channel.remove(id);
        }
        callbacks.map(|(on_fire, _)| on_fire)
    }
}

impl Listener for Waiter {
    fn call(&self, world: &mut World, _: &dyn Reflected, frame: &mut dyn Frame) -> Result<()> {
        self.leave().map_or(Ok(()), |on_fire| on_fire(world, frame))
    }

    fn hears(&self, world: &World) -> bool {
        world.id() == self.world
    }

    fn is_waiting(&self) -> bool {
        true
    }

    fn removed(&self) {
        if let Some((_, on_gone)) = self.callbacks.take() {
            on_gone(dropped(EventKind::Event));
        }
    }
}
