//! A Lua function as the listener of an event or a delegate.

use std::any::Any;
use std::rc::Rc;

use mlua::Function;
use overlua_reflect::__private::{
    Channel, Data, ErrorExt, Frame, Listener, NoValues, Reflected, WorldId, WorldInternals,
};
use overlua_reflect::{Error, ErrorKind, Handle, Result, World};

use super::face::Face;
use crate::runtime::{Live, Runtime, Stack, Subscription};

/// It and its subscription end together, whichever goes first.
pub(super) struct ScriptListener {
    /// Closing the runtime ends every listener, so this keeps Lua open no longer than the world.
    live: Live,
    world: WorldId,
    pub(super) subscription: Rc<Subscription>,
    /// The name of the mod that added it, or `None` for the host.
    pub(super) scope: Option<Rc<str>>,
}

impl ScriptListener {
    pub(super) fn of(listener: &dyn Listener) -> Option<&Self> {
        (listener as &dyn Any).downcast_ref()
    }

    #[inline(always)]
    fn push(&self, stack: Stack<'_>, world: &World, arguments: &dyn Frame) -> Result<()> {
        let count = arguments.count();
        stack.reserve(count + 2)?;
        match &*self.subscription.callback.borrow() {
            Some(callback) => stack.push_anchor(callback)?,
            None => return Err(Error::new(ErrorKind::Disposed, "the listener has ended")),
        }
        // SAFETY: there is room for the owner and the arguments.
        unsafe {
            stack.push_reserved(world, self.subscription.owner.map_or(Data::Nil, Data::Object))?;
            for index in 0..count {
                let pushed = stack.push_reserved(world, arguments.get(index, world)?);
                pushed
                    .map_err(|e| e.within(format_args!("argument {} of a listener", index + 1)))?;
            }
        }
        Ok(())
    }

    #[cold]
    fn bad_result(&self, runtime: &Runtime, error: Error) -> Error {
        let error = error.context("the function bound to a delegate");
        match self.function(runtime).map(|function| function.info()) {
            Some(info) => error.located(format_args!(
                "{}:{}",
                info.source.unwrap_or_default().trim_start_matches(['@', '=']),
                info.line_defined.unwrap_or(1)
            )),
            None => error,
        }
    }

    fn function(&self, runtime: &Runtime) -> Option<Function> {
        runtime.fetch(self.subscription.callback.borrow().as_ref()?).ok()
    }
}

impl Listener for ScriptListener {
    fn call(&self, world: &mut World, _: &dyn Reflected, frame: &mut dyn Frame) -> Result<()> {
        let runtime = &self.live.runtime;
        let push =
            move |stack: Stack<'_>, world: &World| self.push(stack, world, frame).map(|()| frame);
        runtime.enter_with(world, push, |results, world, frame| {
            frame.reply(world, results, &NoValues).map_err(|error| self.bad_result(runtime, error))
        })
    }

    #[inline]
    fn hears(&self, world: &World) -> bool {
        world.id() == self.world
    }

    fn removed(&self) {
        self.live.runtime.end_subscription(&self.subscription);
    }
}

impl Face {
    /// Adds a listener for the script that is calling.
    pub(super) fn listen(
        self: &Rc<Self>,
        runtime: &Runtime,
        world: &World,
        channel: &Channel,
        owner: Option<Handle>,
        function: &Function,
    ) -> Result<Rc<ScriptListener>> {
        let closing = || Error::new(ErrorKind::WrongWorld, "the scripts are being dropped");
        let listener = Rc::new(ScriptListener {
            live: runtime.live().ok_or_else(closing)?,
            world: world.id(),
            scope: runtime.calling_scope().name.clone(),
            subscription: runtime.subscribe(world, owner, function)?,
        });
        listener.subscription.event.set(Some(std::ptr::from_ref(channel).addr()));
        let (key, id) = ((owner, listener.subscription.id), channel.add(listener.clone()));
        self.listeners.borrow_mut().insert(key, Rc::downgrade(&listener));
        let face = Rc::downgrade(self);
        listener.subscription.on_end(move |_| {
            let Some(face) = face.upgrade() else { return };
            face.listeners.borrow_mut().remove(&key);
            if let Some(channel) = face.channel.upgrade() {
                channel.remove(id);
            }
        });
        Ok(listener)
    }

    /// The listeners with this owner and function, whoever added them.
    pub(super) fn matching(
        &self,
        runtime: &Runtime,
        owner: Option<Handle>,
        function: &Function,
    ) -> Vec<Rc<ScriptListener>> {
        let listeners = self.listeners.borrow();
        let owned = listeners.range((owner, 0)..=(owner, u64::MAX));
        let mut found: Vec<_> = owned.filter_map(|(_, listener)| listener.upgrade()).collect();
        drop(listeners);
        found.retain(|listener| listener.function(runtime).as_ref() == Some(function));
        found
    }
}
