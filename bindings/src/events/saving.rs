//! Listeners as a save has them.

use std::rc::Rc;

use overlua_reflect::__private::Channel;
use overlua_reflect::{Handle, Result, World};

use super::Events;
use super::listener::ScriptListener;
use crate::convert::Converter;
use crate::scope::{Callback, Subscription};

impl Events {
    /// The scripts' listeners, oldest first, each with whether its function gets the owner.
    pub(crate) fn script_listeners(&self) -> Vec<(Rc<Subscription>, bool)> {
        let listeners = self.listeners.borrow();
        let describe = |it: Rc<ScriptListener>| (it.subscription.clone(), it.takes_owner.get());
        let mut all: Vec<_> =
            listeners.values().filter_map(|it| it.upgrade()).map(describe).collect();
        all.sort_unstable_by_key(|(subscription, _)| subscription.id());
        all
    }

    /// The events that the host has made globals, by name.
    pub(crate) fn global_events(&self) -> Vec<(String, Rc<Channel>)> {
        let mut all = Vec::from_iter(self.globals.borrow().clone());
        all.sort_by(|a, b| a.0.cmp(&b.0));
        all
    }

    /// Adds a listener after all others, and gives the id of its subscription.
    pub(crate) fn add_listener(
        self: &Rc<Self>,
        converter: &Converter,
        world: &World,
        channel: &Rc<Channel>,
        owner: Option<Handle>,
        callback: &Callback,
        takes_owner: bool,
    ) -> Result<u64> {
        let listener = self.listen(converter, world, channel, owner, callback)?;
        listener.takes_owner.set(takes_owner);
        Ok(listener.subscription.id())
    }
}
