//! The world: objects, their handles and lifetimes, and the host's resources.

mod by_name;
mod declared;
mod destroy;
mod direct;
mod entered;
mod error_collector;
mod handle;
mod hooks;
mod internals;
mod lifetime;
mod members;
mod notify;
mod object;
mod resources;
mod saving;
mod script_classes;
mod spawn;
mod store;
mod this;

use std::any::{Any, TypeId};
use std::cell::OnceCell;
use std::fmt;
use std::num::NonZeroU32;
use std::rc::Rc;
use std::sync::atomic::{AtomicU32, Ordering};

use rustc_hash::FxHashMap;

pub use declared::{Declarations, DeclaredProperty, DeclaredValue, FIRST_DECLARED};
pub use direct::ObjectField;
pub use error_collector::ErrorCollector;
pub use handle::{Handle, WorldId};
pub use hooks::Hooks;
pub use internals::{OwnWorld, WorldInternals};
pub use lifetime::{
    Boxed, Checkpoint, Holder, LeakReport, Lifetime, Marks, ObjectCounts, ObserverId, Retention,
    Root, Shared,
};
pub use members::Reach;
pub use notify::Change;
pub use object::{Header, Layout, Object};
pub use saving::WorldSaving;
pub use script_classes::Catalog;
pub use spawn::{Prepare, Spawn};
pub use store::{FileIds, SavedId};
pub use this::{Base, This};

use crate::dispatch::{Batch, Depth, Table};
use crate::error::{Error, ErrorExt, ErrorKind, Result};
use crate::plain::Groups;
use crate::registry::{Class, ClassInfo, Kind, Registry};
use crate::types::hosted::Roots;
use declared::DeclaredValues;
use lifetime::Lifetimes;
use script_classes::ScriptClasses;
use store::Store;

/// Holds objects and the host's resources. It stays on one thread, and is independent of every
/// other world.
///
/// Dropping it drops every object and runs no script hooks.
///
/// Unless it says otherwise, a method that takes a [`Handle`] and returns a `Result` fails with
/// [`Disposed`](crate::ErrorKind::Disposed) for a dead object, and with
/// [`WrongWorld`](crate::ErrorKind::WrongWorld) for one of another world.
///
/// ```
/// # use overlua_reflect as overlua;
/// use overlua::{Class, Registry, World};
///
/// #[derive(Class)]
/// struct Actor {
///     #[property]
///     health: i32,
/// }
///
/// let mut registry = Registry::new();
/// registry.register::<Actor>()?;
/// let mut world = World::new(registry);
///
/// let hero = world.spawn(Actor { health: 10 })?;
/// world.get_mut(hero)?.health += 5;
/// assert_eq!(world.get_property::<i32>(hero, "health")?, 15);
/// assert_eq!(world.objects::<Actor>(), [hero]);
///
/// world.destroy(hero)?;
/// assert!(!world.is_alive(hero));
/// # Ok::<(), overlua::Error>(())
/// ```
pub struct World {
    id: NonZeroU32,
    store: Store,
    registry: Registry,
    depth: Depth,
    hooks: Rc<[Rc<dyn Hooks>]>,
    lifetimes: Lifetimes,
    resources: FxHashMap<TypeId, Box<dyn Any>>,
    spare_list: Vec<Handle>,
    groups: OnceCell<Rc<Groups>>,
    script_classes: ScriptClasses,
    declared: DeclaredValues,
    pub(crate) hosted_roots: Roots,
}

impl World {
    /// An empty world for the classes in `registry`.
    ///
    /// # Panics
    /// The process has made more than four billion worlds.
    pub fn new(registry: Registry) -> Self {
        static NEXT_ID: AtomicU32 = AtomicU32::new(1);
        let id = NEXT_ID.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |id| id.checked_add(1));
        Self {
            id: id.ok().and_then(NonZeroU32::new).expect("world ids are used up"),
            store: Store::new(&registry),
            registry,
            depth: Depth::default(),
            hooks: Rc::new([]),
            lifetimes: Lifetimes::default(),
            resources: FxHashMap::default(),
            spare_list: Vec::new(),
            groups: OnceCell::new(),
            script_classes: ScriptClasses::default(),
            declared: DeclaredValues::default(),
            hosted_roots: Roots::default(),
        }
    }

    /// The classes that this world can hold.
    #[inline]
    pub fn registry(&self) -> &Registry {
        &self.registry
    }

    /// Reads an object's fields.
    #[inline]
    pub fn get<T: Class>(&self, handle: Handle<T>) -> Result<&T> {
        let object = self.object(handle.erase())?;
        // SAFETY: a `Handle<T>` is made only for a `T`, and writing takes the world mutably.
        Ok(unsafe { object.part::<T>().as_ref() })
    }

    /// An object together with this world, to change its fields and call its functions.
    #[inline]
    pub fn get_mut<T: Class>(&mut self, handle: Handle<T>) -> Result<This<'_, T>> {
        let object = self.object(handle.erase())?.clone();
        // SAFETY: a `Handle<T>` is made only for a `T`, and the object was found in this world, so
        // it is not dead. Saying so spares a call that follows at once its own check.
        unsafe {
            std::hint::assert_unchecked(!object.has(object::flag::DEAD));
            std::hint::assert_unchecked(self.id == handle.world());
            Ok(This::new(self, object))
        }
    }

    /// Whether the object is in this world and has not been destroyed.
    #[inline]
    pub fn is_alive<T>(&self, handle: Handle<T>) -> bool {
        self.find(handle.erase()).is_some()
    }

    /// The live object with this id.
    pub fn object_by_id(&self, id: u64) -> Option<Handle> {
        self.store.by_id(id).map(|object| object.handle(self.id))
    }

    /// The live objects of a class and its subclasses, in spawn order.
    pub fn objects<T: Kind>(&self) -> Vec<Handle<T>> {
        let mut all = Vec::new();
        self.store.candidates(T::accepts, self.id, &mut all);
        all.into_iter().filter(|object| self.is_alive(*object)).map(Handle::retype).collect()
    }

    /// The objects of a class and its subclasses that are alive now, in spawn order, as a batch.
    pub fn batch<T: Class>(&mut self) -> Batch<'_, T> {
        // The list may also get dead objects, which the batch skips.
        let mut objects = std::mem::take(&mut self.spare_list);
        self.store.candidates(T::accepts, self.id, &mut objects);
        Batch::new(self, objects, true)
    }

    /// These objects, in this order, as a batch.
    pub fn batch_of<T: Class>(
        &mut self,
        objects: impl IntoIterator<Item = Handle<T>>,
    ) -> Batch<'_, T> {
        Batch::new(self, objects.into_iter().map(Handle::erase).collect(), false)
    }

    /// Keeps a batch's list for the next. An allocator may give so large a block back to the system,
    /// and fetching it again would cost as much as the calls do.
    pub(crate) fn keep_list(&mut self, mut list: Vec<Handle>) {
        list.clear();
        list.shrink_to(4 * self.store.len());
        if list.capacity() > self.spare_list.capacity() {
            self.spare_list = list;
        }
    }

    /// How many objects are alive.
    pub fn object_count(&self) -> usize {
        self.store.len()
    }

    /// The most derived Rust class of an object, even a dead one.
    #[inline]
    pub fn class_of<T>(&self, handle: Handle<T>) -> Result<&ClassInfo> {
        match self.store.slot(handle.slot()).filter(|_| handle.world() == self.id) {
            Some(object) => Ok(object.class()),
            None => Err(foreign(handle.id())),
        }
    }

    /// The same object as a `T`, if it is one. This works on a dead object too.
    pub fn downcast<T: Kind>(&self, handle: Handle<impl Kind>) -> Result<Handle<T>> {
        if T::accepts(self.class_of(handle)?) {
            return Ok(handle.retype());
        }
        let wanted = T::object_type().with_article();
        let message = format!("{} is not {wanted}", self.label(handle.erase()));
        Err(Error::new(ErrorKind::Conversion, message))
    }

    /// The live object behind a handle, if there is one.
    #[inline]
    pub(crate) fn find(&self, handle: Handle) -> Option<&Object> {
        let object = self.store.slot(handle.slot())?;
        (object.id() == handle.id() && handle.world() == self.id).then_some(object)
    }

    /// Has the processor fetch an object that is soon to be used.
    #[inline(always)]
    pub(crate) fn prefetch(&self, handle: Handle) {
        self.store.slot(handle.slot()).inspect(|object| object.prefetch());
    }

    /// Why `handle` leads to no object.
    #[cold]
    #[inline(never)]
    fn missing(&self, handle: Handle) -> Error {
        match self.class_of(handle) {
            Ok(class) => Error::disposed(handle.id(), class.name(), self.tag(handle)),
            Err(error) => error,
        }
    }
}

#[cold]
fn foreign(id: u64) -> Error {
    Error::new(ErrorKind::WrongWorld, format!("object #{id} belongs to another world"))
}

impl World {
    #[inline]
    pub(crate) fn id(&self) -> NonZeroU32 {
        self.id
    }

    #[inline]
    pub(crate) fn depth(&self) -> &Depth {
        &self.depth
    }

    /// The live object behind a handle.
    #[inline]
    pub(crate) fn object(&self, handle: Handle) -> Result<&Object> {
        // In parts, which stay in registers where the whole would be stored before each look-up.
        #[cold]
        #[inline(never)]
        fn missing(world: &World, id: u64, slot: u32, home: NonZeroU32) -> Error {
            world.missing(Handle::new(id, slot, home))
        }
        self.find(handle).ok_or_else(|| missing(self, handle.id(), handle.slot(), handle.world()))
    }

    /// Every live object, in spawn order.
    pub(crate) fn live_objects(&self) -> impl Iterator<Item = &Object> {
        self.store.iter()
    }

    /// The table that a class's objects start with, and its functions without a receiver use.
    #[inline]
    pub(crate) fn class_table(&self, class: usize) -> Rc<Table> {
        self.catalog().table(class)
    }

    /// An object as messages name it: `Goblin#3`, or `Goblin#3 "boss"` if it has a tag.
    pub(crate) fn label(&self, handle: Handle) -> String {
        let tag = self.tag(handle).map(|tag| format!(" \"{tag}\"")).unwrap_or_default();
        match self.catalog().of(handle) {
            Ok(class) => format!("{}#{}{tag}", self.catalog().name(class), handle.id()),
            Err(_) => format!("object #{} of another world", handle.id()),
        }
    }
}

impl Drop for World {
    fn drop(&mut self) {
        self.hooks.iter().rev().for_each(|hooks| hooks.closing());
    }
}

impl fmt::Debug for World {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("World").field("objects", &self.store.len()).finish_non_exhaustive()
    }
}
