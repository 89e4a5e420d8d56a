//! What events and delegates have in common as values, and Rust closures as their listeners.

use std::any::Any;
use std::marker::PhantomData;
use std::rc::Rc;

use super::channel::{Channel, Listener};
use crate::dispatch::Frame;
use crate::error::{Error, ErrorExt, Result};
use crate::registry::{Declared, FunctionInfo};
use crate::types::{
    Data, NoValues, Reader, Reflect, Reflected, Remote, RemoteSource, Spread, Tracer, Tuple,
};
use crate::world::World;

/// A hold on a channel. It crosses by reference, as a foreign value whose source is itself.
#[derive(Clone)]
pub(super) struct Link(pub(super) Rc<Channel>);

impl Link {
    #[inline]
    pub(super) fn data(&self) -> Data<'_> {
        Data::Foreign(Remote { source: self, index: 0 })
    }

    pub(super) fn trace(&self, tracer: &mut dyn Tracer) {
        tracer.event(Rc::as_ptr(&self.0).addr(), Rc::strong_count(&self.0));
    }

    /// Reads the channel of the event or delegate type `T`.
    pub(super) fn read<T: Reflect>(data: Data<'_>, reader: &Reader<'_>) -> Result<Self> {
        let expected = || T::type_of().with_article();
        let shared = match data {
            Data::Foreign(remote) => remote.source.shared(remote.index),
            _ => None,
        };
        match shared.and_then(|shared| shared.downcast::<Channel>().ok()) {
            Some(channel) if channel.value_type_id() == std::any::TypeId::of::<T>() => {
                Ok(Self(channel))
            }
            Some(other) => Err(Error::about_value(format_args!(
                "must be {}, got {}",
                expected(),
                other.value_type().with_article()
            ))),
            None => Err(data.mismatch(expected(), reader.world())),
        }
    }
}

impl RemoteSource for Link {
    fn type_name(&self, _: i32) -> &'static str {
        "Rust event or delegate"
    }

    fn shared(&self, _: i32) -> Option<Rc<dyn Any>> {
        Some(self.0.clone())
    }

    fn identity(&self, _: i32) -> Option<usize> {
        Some(Rc::as_ptr(&self.0).addr())
    }
}

/// The signature of `Broadcast` or `Execute`.
pub(super) fn describe<Args: Tuple, R: Reflect>(name: &'static str) -> FunctionInfo {
    let declared =
        Declared { name, doc: "", params: &[], defaults: &[], receiver: true, overridable: false };
    FunctionInfo::bodiless::<Args::Params, R>(declared)
}

/// A Rust closure as a listener.
pub(super) fn closure<Args: Tuple, R: Reflect>(
    body: impl Fn(&mut World, Args) -> Result<R> + 'static,
) -> Rc<dyn Listener> {
    Rc::new(Closure(body, PhantomData))
}

struct Closure<F, Args, R>(F, PhantomData<fn(Args) -> R>);

impl<F, Args: Tuple, R: Reflect> Listener for Closure<F, Args, R>
where
    F: Fn(&mut World, Args) -> Result<R> + 'static,
{
    fn call(&self, world: &mut World, args: &dyn Reflected, frame: &mut dyn Frame) -> Result<()> {
        let args: &Args = args.downcast_ref().expect("a channel has one type of arguments");
        let depth = world.depth().clone();
        let _counted = depth.enter()?;
        let result = (self.0)(world, args.duplicate())?;
        frame.reply(world, &Spread(&result), &NoValues)
    }
}
