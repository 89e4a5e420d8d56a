//! Values of exported types, which cross by reference.

use std::any::{Any, TypeId, type_name};
use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::rc::Rc;
use std::sync::Arc;

use super::instance::{Instance, Upcast};
use super::pointees::Pointee;
use crate::error::{Error, ErrorExt, Result};
use crate::types::{Data, Reader, Reflect, Reflected, Remote, RemoteSource, Type};
use crate::world::World;

/// A value of a type that is exported with [`OpaqueType`](crate::OpaqueType). Clones and scripts
/// share it, and it drops when the last of them lets go.
///
/// As a parameter it also takes a value that is behind an `Rc` or `Arc`, and one whose type has
/// `T` as a `Super`.
///
/// ```
/// # use overlua_reflect as overlua;
/// use overlua::Opaque;
///
/// let queue = Opaque::new(vec![1]);
/// queue.clone().borrow_mut()?.push(2);
/// assert_eq!(*queue.borrow()?, [1, 2]);
/// # Ok::<(), overlua::Error>(())
/// ```
pub struct Opaque<T> {
    instance: Rc<Instance>,
    /// From the instance's own type up to `T`.
    path: Box<[Arc<dyn Upcast>]>,
    part: PhantomData<fn(T) -> T>,
}

impl<T: 'static> Opaque<T> {
    /// Takes a value that scripts may also change.
    pub fn new(value: T) -> Self {
        Self::whole(Instance::owning(value))
    }

    fn whole(instance: Rc<Instance>) -> Self {
        Self { instance, path: Box::default(), part: PhantomData }
    }

    /// Reads the value.
    ///
    /// # Errors
    /// It is borrowed mutably.
    pub fn borrow(&self) -> Result<impl Deref<Target = T>> {
        self.instance.borrow::<T>(&self.path)
    }

    /// Changes the value.
    ///
    /// # Errors
    /// It is borrowed, or is behind an `Rc` or `Arc`.
    pub fn borrow_mut(&self) -> Result<impl DerefMut<Target = T>> {
        self.instance.borrow_mut::<T>(&self.path)
    }
}

fn opaque_type<T: 'static>() -> Type {
    Type::Opaque(TypeId::of::<T>(), type_name::<T>())
}

fn instance_in(data: Data<'_>) -> Option<Rc<Instance>> {
    let Data::Foreign(remote) = data else { return None };
    remote.source.shared(remote.index)?.downcast().ok()
}

/// The error for a value that is not a `T`, or is not held in the way that `how` says.
#[cold]
fn mismatch<T: 'static>(data: Data<'_>, how: &str, world: &World) -> Error {
    let name = |id, rust_name| match world.registry().opaque_of(id) {
        Some(info) => Type::Foreign(info.name()).with_article(),
        None => Type::Opaque(id, rust_name).with_article(),
    };
    let expected = name(TypeId::of::<T>(), type_name::<T>()) + how;
    match instance_in(data).map(|found| name(found.value_type(), found.rust_name())) {
        Some(found) => Error::about_value(format_args!("must be {expected}, got {found}")),
        None => data.mismatch(expected, world),
    }
}

impl<T: 'static> Reflect for Opaque<T> {
    fn type_of() -> Type {
        opaque_type::<T>()
    }

    fn read(data: Data<'_>, reader: &Reader<'_>) -> Result<Self> {
        let found = instance_in(data).and_then(|instance| {
            let (mut at, mut path) = (instance.value_type(), Vec::new());
            while at != TypeId::of::<T>() {
                let base = reader.world().registry().opaque_of(at)?.base.as_ref()?;
                path.push(base.upcast.clone());
                at = base.type_id;
            }
            Some(Self { instance, path: path.into(), part: PhantomData })
        });
        found.ok_or_else(|| mismatch::<T>(data, "", reader.world()))
    }

    fn data(&self) -> Data<'_> {
        Data::Foreign(Remote { source: self, index: 0 })
    }

    fn duplicate(&self) -> Self {
        self.clone()
    }
}

impl<T> RemoteSource for Opaque<T> {
    fn type_name(&self, _: i32) -> &'static str {
        EXPORTED
    }

    fn shared(&self, _: i32) -> Option<Rc<dyn Any>> {
        Some(self.instance.clone())
    }

    fn identity(&self, _: i32) -> Option<usize> {
        Some(self.instance.address())
    }
}

const EXPORTED: &str = "value of an exported type";

macro_rules! pointer {
    ($pointer:ident) => {
        /// Text, a list of numbers or strings, or the value of an exported type. Scripts can read it
        /// but not change it.
        impl<T: 'static> Reflect for $pointer<T> {
            fn type_of() -> Type {
                opaque_type::<T>()
            }

            fn read(data: Data<'_>, reader: &Reader<'_>) -> Result<Self> {
                let how = concat!(" that is behind an `", stringify!($pointer), "`");
                let found = instance_in(data).and_then(|instance| instance.pointer());
                if found.is_none()
                    && let Some(value) = Pointee::read::<T>(data, reader)
                {
                    return value.map(Self::new);
                }
                found.ok_or_else(|| mismatch::<T>(data, how, reader.world()))
            }

            fn data(&self) -> Data<'_> {
                Data::Foreign(Remote { source: self, index: 0 })
            }

            fn duplicate(&self) -> Self {
                self.clone()
            }
        }

        impl<T: 'static> RemoteSource for $pointer<T> {
            fn type_name(&self, _: i32) -> &'static str {
                EXPORTED
            }

            fn shared(&self, _: i32) -> Option<Rc<dyn Any>> {
                Some(Opaque::<T>::from(self.clone()).instance)
            }

            fn identity(&self, _: i32) -> Option<usize> {
                Some($pointer::as_ptr(self).addr())
            }

            fn pointee(&self, _: i32) -> Option<&dyn Reflected> {
                Pointee::reflect::<T>(self)
            }
        }

        impl<T: 'static> From<$pointer<T>> for Opaque<T> {
            fn from(value: $pointer<T>) -> Self {
                let identity = $pointer::as_ptr(&value).addr();
                Self::whole(Rc::new(Instance::new::<T>(value, identity)))
            }
        }
    };
}
pointer!(Rc);
pointer!(Arc);

impl<T: Default + 'static> Default for Opaque<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T> Clone for Opaque<T> {
    fn clone(&self) -> Self {
        Self { instance: self.instance.clone(), path: self.path.clone(), part: PhantomData }
    }
}

/// Two are equal if they refer to one value.
impl<T> PartialEq for Opaque<T> {
    fn eq(&self, other: &Self) -> bool {
        self.instance.address() == other.instance.address()
    }
}

impl<T> Eq for Opaque<T> {}

impl<T> fmt::Debug for Opaque<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Opaque<{}>", self.instance.rust_name())
    }
}
