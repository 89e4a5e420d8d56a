//! Values that a host keeps in its own storage and describes with its own reflection, such as the
//! components of an ECS.
//!
//! Implement [`Reflection`] once for the reflection library, and [`Storage`] for each place that holds
//! values. [`ClassBuilder::hosted`](crate::ClassBuilder::hosted) then makes such a place a property.
//! Scripts get the same views of it as of any other property. They read and write in place, and they
//! ask for mutable access only to write. The package `overlua-bevy` is a complete example.

mod layout;
mod parts;
mod property;
mod proxy;
mod read;
mod shape;
mod value;

use std::any::{Any, TypeId};

pub(crate) use property::{HostedProperty, Roots, hosted_property};
pub use shape::{Fields, Native, Shape};
pub use value::{Hosted, HostedType};

use crate::error::Result;
use crate::registry::Class;
use crate::world::{Handle, World};

/// A reflection library, as far as views need it.
///
/// Each function is given only values whose [`Shape`] it applies to, and parts of the right types.
/// If any type is a [`Shape::Object`], the world needs an `Rc<Self>` as a resource before the first
/// value is read.
#[allow(clippy::len_without_is_empty)]
pub trait Reflection: Sized + 'static {
    /// Any value, such as `dyn Reflect`.
    type Value: ?Sized + 'static;
    /// Names a type.
    type Type: Copy + Send + Sync + 'static;
    /// The class of the objects that [`Shape::Object`] values stand for.
    type Object: Class;

    /// The id of the Rust type.
    fn type_id(of: Self::Type) -> TypeId;
    /// What the type is made of. The answer is kept for the rest of the process.
    fn shape(of: Self::Type) -> Shape<Self>;

    /// A [native](Shape::native) value as its Rust type.
    fn as_any(value: &Self::Value) -> Option<&dyn Any>;
    /// A [native](Shape::native) value as its Rust type, to change.
    fn as_any_mut(value: &mut Self::Value) -> Option<&mut dyn Any>;

    /// The position of an enum's variant.
    fn variant(value: &Self::Value) -> usize;
    /// The length of a list, an array, a map or a set.
    fn len(value: &Self::Value) -> usize;
    /// A field or an item. What an option holds is its part 0.
    fn part(value: &Self::Value, index: usize) -> Option<&Self::Value>;
    /// A field or an item, to change.
    fn part_mut(value: &mut Self::Value, index: usize) -> Option<&mut Self::Value>;
    /// Inserts into a list, at an index that is at most its length.
    fn insert(list: &mut Self::Value, index: usize, item: Box<Self::Value>);
    /// Takes an item out of a list, at an index that is less than its length.
    fn remove(list: &mut Self::Value, index: usize) -> Option<Box<Self::Value>>;

    /// The value of a key in a map, or the member itself in a set.
    fn entry<'a>(map: &'a Self::Value, key: &Self::Value) -> Option<&'a Self::Value>;
    /// The value of a key in a map, to change.
    fn entry_mut<'a>(map: &'a mut Self::Value, key: &Self::Value) -> Option<&'a mut Self::Value>;
    /// The keys and values of a map. A set gives each member as both.
    fn entries(map: &Self::Value) -> Box<dyn Iterator<Item = [&Self::Value; 2]> + '_>;
    /// Adds a key that a map or a set lacks. Only a map gets a value.
    fn insert_entry(map: &mut Self::Value, key: Box<Self::Value>, value: Option<Box<Self::Value>>);
    /// Takes a key out of a map or a set. A map gives its value.
    fn remove_entry(map: &mut Self::Value, key: &Self::Value) -> Option<Box<Self::Value>>;

    /// A deep copy, if the value has one.
    fn duplicate(value: &Self::Value) -> Option<Box<Self::Value>>;
    /// Has two values of one type trade places.
    fn swap(first: &mut Self::Value, second: &mut Self::Value);
    /// Makes a value of its parts, if the type allows that. A part is `None` only for a field that is
    /// to take its default. An option has one part or none, and a map or a set starts with none.
    fn build(
        of: Self::Type,
        variant: usize,
        parts: Vec<Option<Box<Self::Value>>>,
    ) -> Option<Box<Self::Value>>;

    /// The object, alive or dead, that a [`Shape::Object`] value stands for. Without one, reading the
    /// value is an error.
    fn object(&self, value: &Self::Value) -> Option<Handle>;
    /// The [`Shape::Object`] value that stands for an object.
    fn reference(world: &World, object: Handle<Self::Object>) -> Result<Box<Self::Value>>;
}

/// Where the values of one property are kept. It usually finds them through a resource of the world.
///
/// An object may lack the value. Scripts then read nil, and a view from before fails with
/// [`Disposed`](crate::ErrorKind::Disposed).
pub trait Storage<R: Reflection>: Send + Sync + 'static {
    /// The object's value.
    fn get<'w>(&self, world: &'w World, object: Handle) -> Result<Option<&'w R::Value>>;
    /// The object's value, which is about to be changed.
    fn get_mut<'w>(&self, world: &'w mut World, object: Handle)
    -> Result<Option<&'w mut R::Value>>;
    /// Gives the object a value, or takes it away.
    fn set(&self, world: &mut World, object: Handle, value: Option<Box<R::Value>>) -> Result<()>;
}
