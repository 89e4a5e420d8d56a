//! How a host describes one of its types.

use std::any::Any;
use std::fmt;

use super::Reflection;
use crate::error::Result;
use crate::registry::Class;
use crate::types::{ConvertFn, Data, Reader, Reflect, Reflected, Type, convert};
use crate::world::Handle;

/// What one type of a [`Reflection`] is made of, which decides how scripts see its values.
///
/// Each constructor names the optional functions of the reflection that such values need.
pub struct Shape<R: Reflection>(pub(super) Form<R>);

pub(super) enum Form<R: Reflection> {
    Native(Native<R>),
    Object(ObjectClass),
    Struct(&'static str, Fields<R::Type>),
    Enum(&'static str, Vec<(&'static str, Fields<R::Type>)>),
    Tuple(Fields<R::Type>),
    Option(R::Type),
    List(R::Type),
    Array(R::Type, usize),
    Map(R::Type, R::Type),
    Set(R::Type),
    Opaque(&'static str),
}

type Unbox<R> = dyn Fn(Box<dyn Reflected>) -> Option<Box<<R as Reflection>::Value>> + Send + Sync;

/// A type that both a [`Reflection`] and Overlua know.
pub(super) struct Native<R: Reflection> {
    pub(super) type_of: fn() -> Type,
    pub(super) convert: ConvertFn,
    pub(super) is_scalar: bool,
    pub(super) cast: fn(&dyn Any) -> Option<&dyn Reflected>,
    pub(super) cast_mut: fn(&mut dyn Any) -> Option<&mut dyn Reflected>,
    pub(super) unbox: Box<Unbox<R>>,
}

/// The class of the objects that a type refers to.
pub(super) struct ObjectClass {
    pub(super) type_of: fn() -> Type,
    /// Refuses anything but an object of the class.
    pub(super) read: fn(Data<'_>, &Reader<'_>) -> Result<Handle>,
}

impl<R: Reflection> Shape<R> {
    /// A number, a string, a vector, or any other type `T` that implements Overlua's [`Reflect`].
    /// Scripts get its methods and operators too. `boxed` turns a `T` into one of the host's values.
    pub fn native<T: Reflect>(boxed: fn(T) -> Box<R::Value>) -> Self {
        Self(Form::Native(Native {
            type_of: T::type_of,
            convert: convert::<T>,
            is_scalar: T::SCALAR,
            cast: |value| Some(value.downcast_ref::<T>()?),
            cast_mut: |value| Some(value.downcast_mut::<T>()?),
            unbox: Box::new(move |value| value.downcast().map(boxed)),
        }))
    }

    /// A reference to an object of the class `C`, such as an entity's id. Scripts see the object.
    /// It needs [`object_of`](Reflection::object_of) and [`reference_to`](Reflection::reference_to).
    pub fn object<C: Class>() -> Self {
        Self(Form::Object(ObjectClass {
            type_of: Handle::<C>::type_of,
            read: |data, reader| Handle::<C>::read(data, reader).map(Handle::erase),
        }))
    }

    /// A struct. Scripts find its constructor as `Native.name`.
    pub fn structure(name: &'static str, fields: Fields<R::Type>) -> Self {
        Self(Form::Struct(name, fields))
    }

    /// An enum, with the name and the fields of each variant. Scripts find the variants in
    /// `Native.name`. It needs [`variant`](Reflection::variant).
    pub fn enumeration(
        name: &'static str,
        variants: impl IntoIterator<Item = (&'static str, Fields<R::Type>)>,
    ) -> Self {
        Self(Form::Enum(name, variants.into_iter().collect()))
    }

    /// A tuple of these types.
    pub fn tuple(items: impl IntoIterator<Item = R::Type>) -> Self {
        Self(Form::Tuple(Fields::numbered(items)))
    }

    /// A value of the type `item`, or nil.
    pub fn option(item: R::Type) -> Self {
        Self(Form::Option(item))
    }

    /// A list that can grow. It needs [`len`](Reflection::len),
    /// [`insert_item`](Reflection::insert_item) and [`remove_item`](Reflection::remove_item).
    pub fn list(item: R::Type) -> Self {
        Self(Form::List(item))
    }

    /// A list that always has `length` items. It needs [`len`](Reflection::len).
    pub fn array(item: R::Type, length: usize) -> Self {
        Self(Form::Array(item, length))
    }

    /// A map. It needs what a [`set`](Self::set) does, and [`entry_mut`](Reflection::entry_mut).
    pub fn map(key: R::Type, value: R::Type) -> Self {
        Self(Form::Map(key, value))
    }

    /// A set. It needs [`len`](Reflection::len), [`entry`](Reflection::entry),
    /// [`entries`](Reflection::entries), [`insert_entry`](Reflection::insert_entry) and
    /// [`remove_entry`](Reflection::remove_entry).
    pub fn set(member: R::Type) -> Self {
        Self(Form::Set(member))
    }

    /// A type that scripts can neither read nor make. Errors call it `name`.
    pub fn opaque(name: &'static str) -> Self {
        Self(Form::Opaque(name))
    }
}

impl<R: Reflection> fmt::Debug for Shape<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Shape").finish_non_exhaustive()
    }
}

/// The fields of a struct or of an enum's variant. `T` is a [`Reflection::Type`].
///
/// A field's position here is its index for [`Reflection::part`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Fields<T> {
    /// Empty if the fields are numbered.
    pub(super) names: Vec<&'static str>,
    pub(super) types: Vec<T>,
    pub(super) has_defaults: bool,
}

impl<T> Fields<T> {
    /// Fields that each have a name and a type.
    pub fn named(fields: impl IntoIterator<Item = (&'static str, T)>) -> Self {
        let (names, types) = fields.into_iter().unzip();
        Self { names, types, has_defaults: false }
    }

    /// Fields that scripts know as `[1]`, `[2]` and so on. A unit variant has none.
    pub fn numbered(types: impl IntoIterator<Item = T>) -> Self {
        Self { names: Vec::new(), types: types.into_iter().collect(), has_defaults: false }
    }

    /// Lets a script's table leave fields out. [`Reflection::build`] must then fill them in.
    pub fn with_defaults(self) -> Self {
        Self { has_defaults: true, ..self }
    }
}
