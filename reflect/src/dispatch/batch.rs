//! One overridable method, called on many objects.

use std::any::{Any, TypeId};
use std::cell::Cell;
use std::fmt;
use std::marker::PhantomData;
use std::rc::Rc;

use super::frame::{Handler, Reply};
use super::params::Params;
use super::typed::{Receiver, Slot};
use crate::error::{Error, ErrorExt, ErrorKind, Result};
use crate::registry::{Class, Inherits};
use crate::types::{NoValues, Reader, Reflect, Values};
use crate::world::{Handle, Object, World};

/// Objects to call one overridable method on, made by [`World::batch`] or [`World::batch_of`].
///
/// `#[functions]` puts the methods of a class `Actor` on the trait `ActorBatchCalls`. Each has the
/// results and effects of this loop, but enters Lua once for each run of scripted objects:
///
/// ```text
/// for object in objects {
///     if world.is_alive(object) {
///         results.push((object, world.get_mut(object)?.method(arguments)?));
///     }
/// }
/// ```
///
/// So an object that is destroyed before its turn is skipped, one that is spawned on the way is not
/// called, a change of layers applies from the next call, and the first error ends the batch. Each
/// call gets its own copy of an argument that is passed by value.
///
/// ```
/// # use overlua_reflect as overlua;
/// # #[derive(overlua::Class, Default)]
/// # struct Actor { #[property] health: i32 }
/// # #[overlua::functions]
/// # impl Actor {
/// #     #[overridable]
/// #     fn armor(&self) -> i32 { 1 }
/// # }
/// # let mut registry = overlua::Registry::new();
/// # registry.register::<Actor>()?;
/// # let mut world = overlua::World::new(registry);
/// let (hero, squire) = (world.spawn(Actor::default())?, world.spawn(Actor::default())?);
/// assert_eq!(world.batch::<Actor>().armor()?, [(hero, 1), (squire, 1)]);
/// # Ok::<(), overlua::Error>(())
/// ```
#[must_use = "a batch does nothing until a method is called on it"]
pub struct Batch<'w, T> {
    world: &'w mut World,
    /// Each is a `T`.
    objects: Vec<Handle>,
    /// Whether they are known to be of this world.
    checked: bool,
    class: PhantomData<Handle<T>>,
}

impl<'w, T> Batch<'w, T> {
    /// Each of `objects` must be a `T`. `checked` says that they are known to be of `world`.
    pub(crate) fn new(world: &'w mut World, objects: Vec<Handle>, checked: bool) -> Self {
        Self { world, objects, checked, class: PhantomData }
    }
}

impl<T> fmt::Debug for Batch<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let alive = self.objects.iter().filter(|object| self.world.is_alive(**object));
        f.debug_struct("Batch").field("objects", &alive.count()).finish_non_exhaustive()
    }
}

/// What the methods of `B` can be called on as a batch.
pub trait BatchReceiver<B: Class>: Sized {
    /// The class of the batch's handles.
    type Class;

    /// Calls an overridable method on each object.
    fn __batch<P: Params, R: Reflect>(
        self,
        slot: Slot<B, P, R>,
        args: P::Args<'_>,
    ) -> Result<Vec<(Handle<Self::Class>, R)>>;
}

impl<B: Class, T: Inherits<B>> BatchReceiver<B> for Batch<'_, T> {
    type Class = T;

    fn __batch<P: Params, R: Reflect>(
        self,
        slot: Slot<B, P, R>,
        mut args: P::Args<'_>,
    ) -> Result<Vec<(Handle<T>, R)>> {
        let Self { world, objects, checked, .. } = self;
        if !checked {
            objects.iter().try_for_each(|&object| world.class_of(object).map(drop))?;
        }
        let turns = Turns { objects: &objects, next: Cell::new(0), slot: slot.index() };
        let mut collected = Collected { turns: &turns, results: Vec::with_capacity(objects.len()) };
        let home = world.id();
        while let Some((object, handler)) = turns.upcoming(world) {
            let (handle, before) = (object.handle(home).retype::<T>(), turns.next.get());
            if let Some(handler) = handler.filter(|_| !P::WRITES_BACK) {
                let arguments = P::show_all(&args);
                handler.call_run(world, &turns, arguments.as_ref(), &mut collected)?;
            }
            if turns.next.get() == before {
                turns.advance();
                let result = world.get_mut(handle)?.__dispatch(slot, P::again(&mut args))?;
                collected.results.push((handle, result));
            }
            if world.id() != home {
                return Err(swapped());
            }
        }
        let results = collected.results;
        world.keep_list(objects);
        Ok(results)
    }
}

#[cold]
fn swapped() -> Error {
    Error::new(ErrorKind::WrongWorld, "the world was swapped for another during a batch")
}

/// The objects of a batch, and whose turn it is.
pub struct Turns<'a> {
    /// Each is of a class that has the slot.
    objects: &'a [Handle],
    next: Cell<usize>,
    slot: usize,
}

impl Turns<'_> {
    /// Skips dead objects, and gives the next live one with what overrides the method for it.
    #[inline(always)]
    fn upcoming<'w>(&self, world: &'w World) -> Option<(&'w Object, Option<Rc<dyn Handler>>)> {
        let object = self.upcoming_object(world)?;
        // SAFETY: the table reference ends at once.
        Some((object, unsafe { object.table_ref() }.handler(self.slot)))
    }

    /// Skips dead objects, and gives the next live one.
    #[inline(always)]
    pub fn upcoming_object<'w>(&self, world: &'w World) -> Option<&'w Object> {
        while self.next.get() < self.objects.len() {
            match self.next_object(world) {
                None => self.advance(),
                found => return found,
            }
        }
        None
    }

    /// Makes `handler` the one that overrides the method for `object`, and returns true, if that is
    /// an `H`.
    pub fn follow<H: Handler>(&self, object: &Object, handler: &mut Rc<H>) -> bool {
        let other = object.table().handler(self.slot);
        let other = other.and_then(|other| (other as Rc<dyn Any>).downcast().ok());
        other.map(|other| *handler = other).is_some()
    }

    /// The upcoming object, if it is alive.
    #[inline(always)]
    pub fn next_object<'w>(&self, world: &'w World) -> Option<&'w Object> {
        /// So many turns take about as long as a read from memory.
        const LEAD: usize = 8;
        if let Some(later) = self.objects.get(self.next.get() + LEAD) {
            world.prefetch(*later);
        }
        world.find(*self.objects.get(self.next.get())?)
    }

    /// Ends the wait of the upcoming object. The next reply is for it.
    #[inline(always)]
    pub fn advance(&self) {
        self.next.set(self.next.get() + 1);
    }
}

struct Collected<'a, T, R> {
    turns: &'a Turns<'a>,
    results: Vec<(Handle<T>, R)>,
}

impl<T, R> Collected<'_, T, R> {
    /// There is room for a result of each object, so this never has to make any.
    #[inline(always)]
    fn add(&mut self, result: R) -> bool {
        let object = self.turns.objects.get(self.turns.next.get().wrapping_sub(1));
        let object = object.filter(|_| self.results.len() < self.results.capacity());
        object.map(|object| self.results.push((object.retype(), result))).is_some()
    }
}

impl<T, R: Reflect> Reply for Collected<'_, T, R> {
    fn all(&mut self, world: &World, results: &dyn Values) -> Result<()> {
        let result = R::gather(results, &Reader::new(world))?;
        assert!(self.add(result), "a reply comes once for each turn");
        Ok(())
    }

    fn integer(&mut self, result: i64) -> bool {
        R::from_integer(result).is_some_and(|result| self.add(result))
    }

    fn nothing(&mut self, world: &World) -> bool {
        TypeId::of::<R>() == TypeId::of::<()>()
            && R::gather(&NoValues, &Reader::new(world)).is_ok_and(|result| self.add(result))
    }
}
