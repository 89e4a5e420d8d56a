//! An object together with its world.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use super::World;
use super::handle::{Handle, WorldId};
use super::object::{Object, flag};
use crate::error::{Error, ErrorExt, ErrorKind, Result};
use crate::registry::{Class, Inherits};

/// An object together with its world. It derefs to `T`, and has the class's dispatching functions.
///
/// A dispatch takes it mutably, so no reference to a field can be held across a call that may run
/// a script. If the object is destroyed, its fields stay readable here and its calls fail with
/// [`ErrorKind::Disposed`].
///
/// ```
/// # use overlua_reflect as overlua;
/// use overlua::{Class, Handle, Result, This, functions};
///
/// #[derive(Class, Default)]
/// struct Actor {
///     #[property]
///     health: i32,
/// }
///
/// #[functions]
/// impl Actor {
///     #[overridable]
///     fn take_damage(&mut self, amount: i32) { self.health -= amount }
///
///     #[overridable]
///     fn drain(mut this: This<Self>, victim: Handle<Actor>) -> Result<()> {
///         this.world().get_mut(victim)?.take_damage(3)?; // an override may write to `this`
///         this.health += 3;
///         Ok(())
///     }
/// }
///
/// # let mut registry = overlua::Registry::new();
/// # registry.register::<Actor>()?;
/// # let mut world = overlua::World::new(registry);
/// let (bat, hero) = (world.spawn(Actor::default())?, world.spawn(Actor { health: 10 })?);
/// world.get_mut(bat)?.drain(hero)?;
/// assert_eq!((world.get(bat)?.health, world.get(hero)?.health), (3, 7));
/// # Ok::<(), overlua::Error>(())
/// ```
///
/// # Panics
/// A deref panics while another world has been swapped into the place of [`world`](Self::world).
pub struct This<'w, T> {
    world: &'w mut World,
    /// Invariant: it is a `T`, and belongs to the world whose id is `home`.
    object: Object,
    home: WorldId,
    class: PhantomData<*mut T>,
}

impl<'w, T: Class> This<'w, T> {
    /// # Safety
    /// `object` is a `T` or derives from it, and belongs or belonged to `world`.
    #[inline]
    pub(crate) unsafe fn new(world: &'w mut World, object: Object) -> Self {
        Self { home: world.id, world, object, class: PhantomData }
    }

    /// A handle to the object.
    #[inline]
    pub fn handle(&self) -> Handle<T> {
        self.object.handle(self.home).retype()
    }

    /// The object's world.
    #[inline]
    pub fn world(&mut self) -> &mut World {
        self.world
    }

    /// The object with the native bodies of `T`'s base: `this.base().f()` runs the nearest one
    /// above `T`, past every layer.
    #[inline]
    pub fn base(&mut self) -> Base<'_, 'w, T> {
        Base(self)
    }

    /// Whether the object is still alive. Call it as `This::is_alive(&this)`.
    pub fn is_alive(this: &Self) -> bool {
        this.world.is_alive(this.handle())
    }

    /// The same object for a shorter time, as `T` or one of its bases, to hand to a function that
    /// takes a `This` by value. Call it as `This::reborrow(&mut this)`.
    ///
    /// # Panics
    /// As a deref does.
    #[inline]
    pub fn reborrow<B: Class>(this: &mut Self) -> This<'_, B>
    where
        T: Inherits<B>,
    {
        This::assert_home(this);
        // SAFETY: a `T` is a `B`, and the world is the object's own.
        unsafe { This::new(this.world, this.object.clone()) }
    }

    /// The world and the object, if a call may be made on it.
    #[inline]
    pub(crate) fn live(this: &mut Self) -> Result<(&mut World, &Object)> {
        if this.world.id != this.home || this.object.has(flag::DEAD) {
            return Err(refusal(this.world, this.handle().erase()));
        }
        Ok((this.world, &this.object))
    }

    #[inline]
    #[track_caller]
    fn assert_home(this: &Self) {
        assert!(this.world.id == this.home, "{SWAPPED}");
    }
}

const SWAPPED: &str = "this object's world has been swapped for another";

#[cold]
#[inline(never)]
fn refusal(world: &World, handle: Handle) -> Error {
    match world.id == handle.world() {
        true => world.missing(handle),
        false => Error::new(ErrorKind::WrongWorld, SWAPPED),
    }
}

impl<T: Class> Deref for This<'_, T> {
    type Target = T;

    #[inline]
    #[track_caller]
    fn deref(&self) -> &T {
        This::assert_home(self);
        // SAFETY: every way to the value borrows its world, and this holds that borrow.
        unsafe { self.object.part::<T>().as_ref() }
    }
}

impl<T: Class> DerefMut for This<'_, T> {
    #[inline]
    #[track_caller]
    fn deref_mut(&mut self) -> &mut T {
        This::assert_home(self);
        // SAFETY: as in `deref`, and `self` is borrowed mutably.
        unsafe { self.object.part::<T>().as_mut() }
    }
}

impl<T: Class> fmt::Debug for This<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "This({}#{})", self.object.class().name(), self.object.id())
    }
}

/// What [`This::base`] returns: its functions run the native bodies of `T`'s base.
pub struct Base<'a, 'w, T>(&'a mut This<'w, T>);

impl<'w, T> Base<'_, 'w, T> {
    #[inline]
    pub(crate) fn this(base: &mut Self) -> &mut This<'w, T> {
        base.0
    }
}

impl<T: Class> fmt::Debug for Base<'_, '_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Base").field(&self.0).finish()
    }
}
