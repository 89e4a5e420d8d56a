//! Checked references to objects.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;
use std::num::NonZeroU32;

use crate::registry::{AnyClass, Class, Inherits};

/// Tells the worlds of a process apart.
pub type WorldId = NonZeroU32;

/// Refers to an object of class `T` or a subclass, without keeping it alive.
///
/// It is checked on every use: a dead object or another world gives an error. Handles compare,
/// hash and sort by object. [`World::downcast`](crate::World::downcast) is the checked downcast.
///
/// ```
/// # use overlua_reflect as overlua;
/// use overlua::{ErrorKind, Handle};
/// # #[derive(overlua::Class, Default)]
/// # struct Actor { #[property] health: i32 }
/// # #[derive(overlua::Class, Default)]
/// # struct Goblin { #[base] actor: Actor }
/// # let mut registry = overlua::Registry::new();
/// # registry.register::<Goblin>()?;
/// # let mut world = overlua::World::new(registry);
///
/// let goblin: Handle<Goblin> = world.spawn(Goblin::default())?;
/// let actor: Handle<Actor> = goblin.upcast();
/// assert_eq!(world.downcast::<Goblin>(actor)?, goblin);
///
/// world.destroy(goblin)?;
/// assert_eq!(world.get(actor).err().map(|error| error.kind()), Some(ErrorKind::Disposed));
/// # Ok::<(), overlua::Error>(())
/// ```
pub struct Handle<T = AnyClass> {
    id: u64,
    slot: u32,
    world: WorldId,
    // Invariant, so that subtyping cannot turn one class into another.
    class: PhantomData<fn(T) -> T>,
}

impl Handle {
    #[inline]
    pub(crate) fn new(id: u64, slot: u32, world: WorldId) -> Self {
        Self { id, slot, world, class: PhantomData }
    }
}

impl<T> Handle<T> {
    /// The object's id. Ids rise within a world and are never reused.
    #[inline]
    pub fn id(self) -> u64 {
        self.id
    }

    /// The same object as one of its bases.
    #[inline]
    pub fn upcast<B: Class>(self) -> Handle<B>
    where
        T: Inherits<B>,
    {
        self.retype()
    }

    /// The same object with its class forgotten.
    #[inline]
    pub fn erase(self) -> Handle {
        self.retype()
    }

    /// The caller has checked that the object is a `U`.
    #[inline]
    pub(crate) fn retype<U>(self) -> Handle<U> {
        Handle { id: self.id, slot: self.slot, world: self.world, class: PhantomData }
    }

    #[inline]
    pub(crate) fn slot(self) -> u32 {
        self.slot
    }

    #[inline]
    pub(crate) fn world(self) -> WorldId {
        self.world
    }

    fn key(&self) -> (WorldId, u64) {
        (self.world, self.id)
    }
}

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Handle<T> {}

impl<T, U> PartialEq<Handle<U>> for Handle<T> {
    fn eq(&self, other: &Handle<U>) -> bool {
        self.key() == other.key()
    }
}

impl<T> Eq for Handle<T> {}

impl<T> PartialOrd for Handle<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T> Ord for Handle<T> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.key().cmp(&other.key())
    }
}

impl<T> Hash for Handle<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}

impl<T> fmt::Debug for Handle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Handle(#{})", self.id)
    }
}
