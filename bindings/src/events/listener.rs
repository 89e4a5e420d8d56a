//! A Lua function as the listener of an event or a delegate.

use std::any::Any;
use std::cell::Cell;
use std::rc::Rc;

use mlua::Function;
use overlua_reflect::__private::{
    Channel, Data, ErrorExt, Frame, Listener, NoValues, Reflected, WorldId, WorldInternals,
};
use overlua_reflect::{Error, ErrorKind, Handle, Result, World};

use super::{Events, ListenerKey};
use crate::convert::{Converter, ValueStack};
use crate::scope::{Callback, Subscription};
use crate::vm::{Live, Part};

/// A script's function in a channel. The listener and its subscription end together, whichever
/// goes first.
pub(super) struct ScriptListener {
    /// Closing the scripts ends every listener, so this keeps Lua open no longer than the world.
    converter: Live<Converter>,
    world: WorldId,
    pub(super) subscription: Rc<Subscription>,
    /// The name of the mod that added it, or `None` for the host.
    pub(super) scope: Option<Rc<str>>,
    /// False for a function that was given as a delegate, which gets only the arguments.
    pub(super) takes_owner: Cell<bool>,
    /// Where `Events` has filed it.
    key: Cell<ListenerKey>,
}

impl ScriptListener {
    pub(super) fn of(listener: &dyn Listener) -> Option<&Self> {
        (listener as &dyn Any).downcast_ref()
    }

    #[inline(always)]
    fn push(&self, stack: ValueStack<'_>, world: &World, arguments: &dyn Frame) -> Result<()> {
        match self.subscription.callback() {
            Some(callback) => stack.push_anchor(&callback)?,
            None => return Err(Error::new(ErrorKind::Disposed, "the listener has ended")),
        }
        match self.subscription.owner() {
            Some(owner) => stack.push_handle(world, owner)?,
            None if self.takes_owner.get() => stack.push(world, Data::Nil)?,
            None => {}
        }
        stack.push_each(
            world,
            arguments.count(),
            |index| arguments.get(index, world),
            |index, error| error.within(format_args!("argument {} of a listener", index + 1)),
        )
    }

    /// Carries on after a failure if the scope does, and if the caller can do without a result.
    #[cold]
    #[inline(never)]
    fn failed(&self, world: &mut World, frame: &mut dyn Frame, error: Error) -> Result<()> {
        let scopes = self.converter.scopes();
        scopes.blame().callback_failed(
            scopes,
            world,
            error,
            self.subscription.answerer().author(),
        )?;
        self.reply_without_call(world, frame)
    }

    #[cold]
    #[inline(never)]
    fn reply_without_call(&self, world: &mut World, frame: &mut dyn Frame) -> Result<()> {
        frame.reply(world, &NoValues, &NoValues).map_err(|_| {
            let answerer = self.subscription.answerer();
            let module = answerer.author().module.unwrap_or("a script");
            let message = format!(
                "the delegate has no result, since its function in `{module}` has failed or is suspended"
            );
            Error::new(ErrorKind::Invalid, message)
        })
    }

    #[cold]
    fn bad_result(&self, world: &World, error: Error) -> Error {
        let error = error.context("the function bound to a delegate");
        // A reflected method is called through Overlua's own Lua, whose place would say nothing.
        if let Some(method) = self.subscription.method().filter(|method| method.is_reflected) {
            let name = &method.names[0];
            let subscriptions = self.converter.scopes().subscriptions();
            return match subscriptions.method_place(world, self.subscription.owner(), name) {
                Some(place) => error.located(place),
                None => error.note(format_args!("; it is the native method `{name}`")),
            };
        }
        match self.function().map(|function| function.info()) {
            Some(info) => error.located(format_args!(
                "{}:{}",
                info.source.unwrap_or_default().trim_start_matches(['@', '=']),
                info.line_defined.unwrap_or(1)
            )),
            None => error,
        }
    }

    pub(super) fn function(&self) -> Option<Function> {
        let callback = self.subscription.callback()?;
        self.converter.vm().fetch(&callback).ok()
    }
}

impl Listener for ScriptListener {
    fn call(&self, world: &mut World, _: &dyn Reflected, frame: &mut dyn Frame) -> Result<()> {
        if self.subscription.is_suspended() {
            return self.reply_without_call(world, frame);
        }
        let lent = &mut *frame;
        let push = move |stack: ValueStack<'_>, world: &World| {
            self.push(stack, world, lent).map(|()| lent)
        };
        let scopes = self.converter.scopes();
        let timed = scopes.timing().begin(scopes, || self.subscription.author_mod());
        let outcome = self.converter.enter_uncounted(world, push, |results, world, frame| {
            frame.reply(world, results, &NoValues).map_err(|error| self.bad_result(world, error))
        });
        scopes.timing().end(scopes, timed);
        outcome.or_else(|error| self.failed(world, frame, error))
    }

    #[inline]
    fn hears(&self, world: &World) -> bool {
        world.id() == self.world
    }

    fn removed(&self) {
        self.converter.scopes().subscriptions().end(&self.subscription);
    }
}

impl Events {
    /// Adds a listener to `channel` for the script that is calling.
    pub(super) fn listen(
        self: &Rc<Self>,
        converter: &Converter,
        world: &World,
        channel: &Rc<Channel>,
        owner: Option<Handle>,
        callback: &Callback,
    ) -> Result<Rc<ScriptListener>> {
        let closing = || Error::new(ErrorKind::WrongWorld, "the scripts are being dropped");
        let scopes = converter.scopes();
        let converter = converter.live().ok_or_else(closing)?;
        let subscription = scopes.subscriptions().add_callback(scopes, world, owner, callback)?;
        let address = Rc::as_ptr(channel).addr();
        subscription.set_event(address);
        let function =
            callback.method.as_ref().map_or(callback.function.to_pointer().addr(), |_| 0);
        let key = (address, owner, function, subscription.id());
        let listener = Rc::new(ScriptListener {
            converter,
            world: world.id(),
            takes_owner: Cell::new(true),
            scope: scopes.calling().name().cloned(),
            subscription,
            key: Cell::new(key),
        });
        let id = channel.add(listener.clone());
        self.listeners.borrow_mut().insert(key, Rc::downgrade(&listener));
        let weak = (Rc::downgrade(self), Rc::downgrade(&listener));
        listener.subscription.on_replace(move || {
            if let (Some(events), Some(listener)) = (weak.0.upgrade(), weak.1.upgrade()) {
                events.refile(&listener);
            }
        });
        let events = Rc::downgrade(self);
        let ending = Rc::downgrade(&listener);
        // The weak reference also keeps any other channel from getting the address in the key.
        let channel = Rc::downgrade(channel);
        listener.subscription.on_end(move |_| {
            if let (Some(events), Some(listener)) = (events.upgrade(), ending.upgrade()) {
                events.listeners.borrow_mut().remove(&listener.key.get());
            }
            if let Some(channel) = channel.upgrade() {
                channel.remove(id);
            }
        });
        Ok(listener)
    }

    /// Files a listener under the function that a reload has given it.
    fn refile(&self, listener: &Rc<ScriptListener>) {
        let Some(function) = listener.function() else { return };
        if listener.subscription.method().is_some() {
            return;
        }
        let (channel, owner, _, id) = listener.key.get();
        let key = (channel, owner, function.to_pointer().addr(), id);
        let mut listeners = self.listeners.borrow_mut();
        listeners.remove(&listener.key.replace(key));
        listeners.insert(key, Rc::downgrade(listener));
    }

    /// The listeners of `channel` with this owner, and with this function or any of the owner's
    /// methods, whoever added them.
    pub(super) fn matching(
        &self,
        channel: &Rc<Channel>,
        owner: Option<Handle>,
        function: &Function,
    ) -> Vec<Rc<ScriptListener>> {
        let address = Rc::as_ptr(channel).addr();
        // A listener anchors its function, so no other function can have that address.
        let keys = |function| (address, owner, function, 0)..=(address, owner, function, u64::MAX);
        let listeners = self.listeners.borrow();
        let found =
            listeners.range(keys(function.to_pointer().addr())).chain(listeners.range(keys(0)));
        found.filter_map(|(_, listener)| listener.upgrade()).collect()
    }
}
