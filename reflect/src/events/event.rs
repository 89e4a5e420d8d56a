//! Events, which have any number of listeners and no result.

use std::any::TypeId;
use std::fmt;
use std::marker::PhantomData;

use super::channel::{Channel, ListenerId, Typing};
use super::link::{self, Link};
use crate::dispatch::{Frame, call_with};
use crate::error::Result;
use crate::types::{Data, Reader, Reflect, Tracer, Tuple, Type, Values};
use crate::world::World;

/// Calls any number of listeners, in Rust and in scripts, with a tuple of arguments.
///
/// Clones share their listeners, which end when the last clone drops. A script's reference to an
/// event does not keep it alive.
///
/// ```
/// # use overlua_reflect as overlua;
/// use overlua::{Event, Registry, World};
///
/// let mut world = World::new(Registry::new());
/// world.insert_resource(0_i32);
/// let on_score = Event::<(i32,)>::new();
/// on_score.add(|world, (points,)| Ok(*world.resource_mut::<i32>()? += points));
/// on_score.broadcast(&mut world, (5,))?;
/// assert_eq!(*world.resource::<i32>()?, 5);
/// # Ok::<(), overlua::Error>(())
/// ```
pub struct Event<Args = ()>(Link, PhantomData<fn(Args) -> Args>);

impl<Args: Tuple> Event<Args> {
    const TYPING: Typing = Typing {
        type_id: TypeId::of::<Self>,
        type_of: <Self as Reflect>::type_of,
        describe: || link::describe::<Args, ()>("Broadcast"),
        fire: |channel, world, function, frame| {
            call_with::<Args::Params, ()>(world, function, frame, |world, args| {
                broadcast::<Args>(channel, world, &args)
            })
        },
    };

    /// An event without listeners.
    pub fn new() -> Self {
        Self(Link(Channel::new(&Self::TYPING)), PhantomData)
    }

    /// Adds a listener after all others. One that is added during a broadcast starts with the next.
    pub fn add(&self, listener: impl Fn(&mut World, Args) -> Result<()> + 'static) -> ListenerId {
        self.0.0.add(link::closure(listener))
    }

    /// Removes a listener, also from a broadcast in progress. Returns whether it was there.
    pub fn remove(&self, listener: ListenerId) -> bool {
        self.0.0.remove(listener)
    }

    /// Removes every listener. Tasks that wait for the event go on waiting.
    pub fn clear(&self) {
        self.0.0.clear(|_| true);
    }

    /// Whether it has a listener, or a task waits for it.
    pub fn is_bound(&self) -> bool {
        self.listener_count() > 0
    }

    /// How many listeners and waiting tasks it has.
    pub fn listener_count(&self) -> usize {
        self.0.0.count()
    }

    /// Calls the Rust listeners and those of `world`'s scripts, oldest first.
    ///
    /// # Errors
    /// Listeners fail. The others still run, and the error holds every failure.
    #[inline]
    pub fn broadcast(&self, world: &mut World, args: Args) -> Result<()> {
        broadcast(&self.0.0, world, &args)
    }
}

#[inline]
fn broadcast<Args: Tuple>(channel: &Channel, world: &mut World, args: &Args) -> Result<()> {
    match channel.count() {
        0 => Ok(()),
        _ => channel.broadcast(world, args, &mut Announcement(args)),
    }
}

/// The arguments of a broadcast, which wants no result.
struct Announcement<'a, Args>(&'a Args);

impl<Args: Tuple> Values for Announcement<'_, Args> {
    fn count(&self) -> usize {
        Args::WIDTH
    }

    fn get<'a>(&'a self, index: usize, _: &'a World) -> Result<Data<'a>> {
        Ok(self.0.spread(index))
    }
}

impl<Args: Tuple> Frame for Announcement<'_, Args> {
    fn reply(&mut self, _: &mut World, _: &dyn Values, _: &dyn Values) -> Result<()> {
        Ok(())
    }
}

impl<Args: Tuple> Reflect for Event<Args> {
    fn type_of() -> Type {
        Type::Event(Box::new(Args::type_of()))
    }

    fn read(data: Data<'_>, reader: &Reader<'_>) -> Result<Self> {
        Ok(Self(Link::read::<Self>(data, reader)?, PhantomData))
    }

    fn data(&self) -> Data<'_> {
        self.0.data()
    }

    fn duplicate(&self) -> Self {
        self.clone()
    }

    fn trace(&self, tracer: &mut dyn Tracer) {
        self.0.trace(tracer);
    }
}

impl<Args: Tuple> Default for Event<Args> {
    fn default() -> Self {
        Self::new()
    }
}

impl<Args> Clone for Event<Args> {
    #[inline]
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }
}

/// Clones of one event are equal.
impl<Args> PartialEq for Event<Args> {
    fn eq(&self, other: &Self) -> bool {
        std::rc::Rc::ptr_eq(&self.0.0, &other.0.0)
    }
}

impl<Args> Eq for Event<Args> {}

impl<Args> fmt::Debug for Event<Args> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Event").field("listeners", &self.0.0.count()).finish()
    }
}
