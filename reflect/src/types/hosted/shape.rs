//! How a host describes one of its types.

use std::any::Any;
use std::fmt;

use super::Reflection;
use crate::types::{ConvertFn, Reflect, Reflected, Type, convert};

/// What a type of a [`Reflection`] is made of.
#[non_exhaustive]
pub enum Shape<R: Reflection> {
    /// A type that Overlua reflects itself. See [`native`](Self::native).
    Native(Native<R>),
    /// A reference to an object, such as an entity's id.
    Object,
    /// A struct: its name under `Native`, its fields, and whether those that a script leaves out take
    /// a default.
    Struct(&'static str, Fields<R::Type>, bool),
    /// An enum: its name under `Native`, and its variants.
    Enum(&'static str, Vec<(&'static str, Fields<R::Type>)>),
    /// A tuple.
    Tuple(Vec<R::Type>),
    /// A value or nil.
    Option(R::Type),
    /// A list that can grow.
    List(R::Type),
    /// A list of this length.
    Array(R::Type, usize),
    /// A map, with its keys and its values.
    Map(R::Type, R::Type),
    /// A set.
    Set(R::Type),
    /// A type with this name, which scripts can neither read nor make.
    Opaque(&'static str),
}

/// The fields of a struct or a variant.
#[derive(Clone, Debug)]
pub enum Fields<T> {
    /// Each has a name.
    Named(Vec<(&'static str, T)>),
    /// They are `[1]`, `[2]` and so on. A unit variant has none.
    Numbered(Vec<T>),
}

type Unbox<R> = dyn Fn(Box<dyn Reflected>) -> Option<Box<<R as Reflection>::Value>> + Send + Sync;

/// A type that both a [`Reflection`] and Overlua know.
pub struct Native<R: Reflection> {
    pub(super) type_of: fn() -> Type,
    pub(super) convert: ConvertFn,
    pub(super) is_scalar: bool,
    pub(super) cast: fn(&dyn Any) -> Option<&dyn Reflected>,
    pub(super) cast_mut: fn(&mut dyn Any) -> Option<&mut dyn Reflected>,
    pub(super) unbox: Box<Unbox<R>>,
}

impl<R: Reflection> Shape<R> {
    /// The shape of a number, a string, a vector, or any other type that implements [`Reflect`].
    /// Scripts get its methods and operators too. `boxed` makes it one of the host's values.
    pub fn native<T: Reflect>(boxed: fn(T) -> Box<R::Value>) -> Self {
        Self::Native(Native {
            type_of: T::type_of,
            convert: convert::<T>,
            is_scalar: T::SCALAR,
            cast: |value| Some(value.downcast_ref::<T>()?),
            cast_mut: |value| Some(value.downcast_mut::<T>()?),
            unbox: Box::new(move |value| value.downcast().map(boxed)),
        })
    }
}

impl<R: Reflection> fmt::Debug for Native<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Native({})", (self.type_of)())
    }
}
