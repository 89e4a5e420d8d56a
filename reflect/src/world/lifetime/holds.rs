//! `Shared` and `Root`: handles that keep their object alive.

use std::cell::RefCell;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;
use std::rc::{Rc, Weak};

use rustc_hash::FxHashMap;

use super::{Lifetime, invalid};
use crate::error::{Error, ErrorExt, Result};
use crate::registry::{AnyClass, Class, Inherits, Kind};
use crate::types::{Data, Reader, Reflect, Tracer, Type};
use crate::world::object::{Object, flag};
use crate::world::{Handle, Spawn, World};

/// Which of a world's objects are held. Holders can outlive the world, and keep this.
#[derive(Default)]
pub(in crate::world) struct Holds {
    by_id: RefCell<FxHashMap<u64, Weak<Hold>>>,
    /// Counted objects that may have no holder, for the next flush to look at.
    pub(in crate::world) released: RefCell<Vec<Handle>>,
}

impl Holds {
    fn take(self: &Rc<Self>, handle: Handle, counted: bool) -> Rc<Hold> {
        let mut by_id = self.by_id.borrow_mut();
        let entry = by_id.entry(handle.id()).or_default();
        entry.upgrade().unwrap_or_else(|| {
            let hold = Rc::new(Hold { handle, counted, holds: self.clone() });
            *entry = Rc::downgrade(&hold);
            hold
        })
    }
}

/// What all holders of one object share.
struct Hold {
    handle: Handle,
    counted: bool,
    holds: Rc<Holds>,
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.holds.by_id.borrow_mut().remove(&self.handle.id());
        if self.counted {
            self.holds.released.borrow_mut().push(self.handle);
        }
    }
}

macro_rules! holder {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[must_use = "dropping it lets go of the object"]
        pub struct $name<T = AnyClass>(Rc<Hold>, PhantomData<Handle<T>>);

        impl<T> $name<T> {
            /// A plain handle to the object.
            #[inline]
            pub fn handle(&self) -> Handle<T> {
                self.0.handle.retype()
            }

            /// The same hold on the object as one of its bases.
            pub fn upcast<B: Class>(self) -> $name<B>
            where
                T: Inherits<B>,
            {
                $name(self.0, PhantomData)
            }

            /// The same hold with the class forgotten.
            pub fn erase(self) -> $name {
                $name(self.0, PhantomData)
            }
        }

        impl<T> Clone for $name<T> {
            fn clone(&self) -> Self {
                Self(self.0.clone(), PhantomData)
            }
        }

        impl<T, U> PartialEq<$name<U>> for $name<T> {
            fn eq(&self, other: &$name<U>) -> bool {
                self.0.handle == other.0.handle
            }
        }

        impl<T> Eq for $name<T> {}

        impl<T> Hash for $name<T> {
            fn hash<H: Hasher>(&self, state: &mut H) {
                self.0.handle.hash(state);
            }
        }

        impl<T> fmt::Debug for $name<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}(#{})", stringify!($name), self.0.handle.id())
            }
        }
    };
}

holder! {
    /// Keeps a [counted](Lifetime::Counted) object alive. Once the last one is dropped, the next
    /// [`World::flush`] destroys the object.
    ///
    /// It can be a property, a parameter or a result; scripts see the object.
    ///
    /// ```
    /// # use overlua_reflect as overlua;
    /// use overlua::{Class, Shared};
    ///
    /// #[derive(Class)]
    /// struct LootTable;
    ///
    /// # let mut registry = overlua::Registry::new();
    /// # registry.register::<LootTable>()?;
    /// # let mut world = overlua::World::new(registry);
    /// let loot: Shared<LootTable> = world.spawn_shared(LootTable)?;
    /// let (table, second) = (loot.handle(), loot.clone());
    /// drop(loot);
    /// world.flush()?;
    /// assert!(world.is_alive(table));
    /// drop(second);
    /// world.flush()?;
    /// assert!(!world.is_alive(table));
    /// # Ok::<(), overlua::Error>(())
    /// ```
    Shared
}

holder! {
    /// Keeps a [managed](Lifetime::Managed) object alive, with everything that it reaches.
    ///
    /// It cannot be a property, where it would root its own cycle: use a [`Handle`] there.
    ///
    /// ```
    /// # use overlua_reflect as overlua;
    /// use overlua::{Class, Handle, Root};
    ///
    /// #[derive(Class, Default)]
    /// #[class(lifetime = managed)]
    /// struct Quest {
    ///     #[property]
    ///     next: Option<Handle<Quest>>,
    /// }
    ///
    /// # let mut registry = overlua::Registry::new();
    /// # registry.register::<Quest>()?;
    /// # let mut world = overlua::World::new(registry);
    /// let first: Root<Quest> = world.spawn_rooted(Quest::default())?;
    /// let second = world.spawn(Quest { next: Some(first.handle()) })?;
    /// world.get_mut(first.handle())?.next = Some(second);
    /// assert_eq!(world.collect()?, 0);
    /// drop(first);
    /// assert_eq!(world.collect()?, 2); // the cycle is freed
    /// # Ok::<(), overlua::Error>(())
    /// ```
    Root
}

impl World {
    /// Spawns a counted object, and returns its first holder.
    pub fn spawn_shared<T: Class>(&mut self, value: T) -> Result<Shared<T>> {
        let handle = self.spawn_with(value, Spawn::new().lifetime(Lifetime::Counted))?;
        self.share(handle)
    }

    /// Spawns a managed object, and returns a root for it.
    pub fn spawn_rooted<T: Class>(&mut self, value: T) -> Result<Root<T>> {
        let handle = self.spawn_with(value, Spawn::new().lifetime(Lifetime::Managed))?;
        self.root(handle)
    }

    /// One more holder for a counted object.
    pub fn share<T>(&self, handle: Handle<T>) -> Result<Shared<T>> {
        Ok(Shared(self.hold(handle.erase(), Lifetime::Counted, "Shared")?, PhantomData))
    }

    /// One more root for a managed object.
    pub fn root<T>(&self, handle: Handle<T>) -> Result<Root<T>> {
        Ok(Root(self.hold(handle.erase(), Lifetime::Managed, "Root")?, PhantomData))
    }

    /// How many `Shared` or `Root` values hold the object.
    pub(super) fn holders(&self, object: &Object) -> usize {
        let count =
            || self.lifetimes.holds.by_id.borrow().get(&object.id()).map(Weak::strong_count);
        object.has(flag::WAS_HELD).then(count).flatten().unwrap_or(0)
    }

    fn hold(&self, handle: Handle, wanted: Lifetime, holder: &str) -> Result<Rc<Hold>> {
        let object = self.object(handle)?;
        let lifetime = object.lifetime();
        if lifetime != wanted {
            let label = self.label(handle);
            let message = format!("{label} is {lifetime}; a `{holder}` holds a {wanted} object");
            return Err(invalid(message));
        }
        object.set(flag::WAS_HELD, true);
        Ok(self.lifetimes.holds.take(handle, wanted == Lifetime::Counted))
    }
}

/// Like a handle, it converts even when its object is dead.
impl<T: Kind> Reflect for Shared<T> {
    fn type_of() -> Type {
        T::object_type()
    }

    fn read(data: Data<'_>, reader: &Reader<'_>) -> Result<Self> {
        let (handle, world) = (Handle::<T>::read(data, reader)?, reader.world());
        match world.lifetime(handle) {
            Ok(Lifetime::Counted) => world.share(handle),
            Ok(other) => Err(Error::about_value(format_args!(
                "must be a counted object, but {} is {other}",
                world.label(handle.erase())
            ))),
            Err(_) => Ok(Self(world.lifetimes.holds.take(handle.erase(), false), PhantomData)),
        }
    }

    fn data(&self) -> Data<'_> {
        Data::Object(self.0.handle)
    }

    fn duplicate(&self) -> Self {
        self.clone()
    }

    fn trace(&self, tracer: &mut dyn Tracer) {
        tracer.shared(self.0.handle);
    }
}

/// Nothing implements this. It gives the compiler a message for a `Root` in a reflected place.
#[diagnostic::on_unimplemented(
    message = "a `Root<{Self}>` cannot be a property or cross to scripts",
    label = "it would keep its own cycle alive",
    note = "use `Handle<{Self}>`: a handle in a property keeps a managed object alive"
)]
pub trait RootInReflectedPlace {
    /// There is no such value.
    const IMPOSSIBLE: std::convert::Infallible;
}

#[doc(hidden)]
impl<T: RootInReflectedPlace + 'static> Reflect for Root<T> {
    fn type_of() -> Type {
        match T::IMPOSSIBLE {}
    }

    fn read(_: Data<'_>, _: &Reader<'_>) -> Result<Self> {
        match T::IMPOSSIBLE {}
    }

    fn data(&self) -> Data<'_> {
        match T::IMPOSSIBLE {}
    }

    fn duplicate(&self) -> Self {
        match T::IMPOSSIBLE {}
    }
}
