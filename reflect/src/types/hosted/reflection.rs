//! What views need of a host's reflection library.

use std::any::{Any, TypeId, type_name};

use super::Shape;
use crate::error::Result;
use crate::world::{Handle, World};

/// A host's reflection library, which lets Overlua look into values whose types it does not know.
///
/// The required functions serve native values, structs, tuples and options. The others are needed only
/// for the [`Shape`]s that name them, and panic unless they are implemented. Each function is given
/// only values of a shape that it applies to, and parts of the right types.
#[allow(clippy::len_without_is_empty, clippy::boxed_local)]
pub trait Reflection: Sized + 'static {
    /// A value of any type, such as `dyn Reflect`.
    type Value: ?Sized + 'static;
    /// The library's name for a type, such as `&'static TypeInfo`.
    type Type: Copy + Send + Sync + 'static;

    /// The id of the Rust type. Types that differ must have different ids.
    fn type_id(of: Self::Type) -> TypeId;

    /// What the type is made of. The answer is kept for the rest of the process.
    fn shape(of: Self::Type) -> Shape<Self>;

    /// A [native](Shape::native) value as its Rust type.
    fn as_any(value: &Self::Value) -> Option<&dyn Any>;

    /// A [native](Shape::native) value as its Rust type, to change.
    fn as_any_mut(value: &mut Self::Value) -> Option<&mut dyn Any>;

    /// A field or an item, counted from zero, or `None` past the last. What an option holds is its
    /// part 0.
    fn part(value: &Self::Value, index: usize) -> Option<&Self::Value>;

    /// Like [`part`](Self::part), to change it.
    fn part_mut(value: &mut Self::Value, index: usize) -> Option<&mut Self::Value>;

    /// A deep copy of the value. With `None`, the script that needs the copy gets an error.
    fn duplicate(value: &Self::Value) -> Option<Box<Self::Value>>;

    /// Has two values of one type trade places. A script's write replaces a part in this way.
    fn swap(first: &mut Self::Value, second: &mut Self::Value);

    /// Makes a value of its fields or items. With `None`, the script that needs it gets an error.
    ///
    /// `variant` is the position of an enum's variant, and means nothing for other shapes. A part is
    /// `None` only for a field that is to take its [default](super::Fields::with_defaults). An option
    /// has one part or none, and a map or a set starts with none.
    fn build(
        of: Self::Type,
        variant: usize,
        parts: Vec<Option<Box<Self::Value>>>,
    ) -> Option<Box<Self::Value>>;

    /// The position of the variant that an enum's value has, counted from zero.
    fn variant(_value: &Self::Value) -> usize {
        lacks::<Self>("variant")
    }

    /// The length of a list, an array, a map or a set.
    fn len(_value: &Self::Value) -> usize {
        lacks::<Self>("len")
    }

    /// Inserts into a list, at an index that is at most its length.
    fn insert_item(_list: &mut Self::Value, _index: usize, _item: Box<Self::Value>) {
        lacks::<Self>("insert_item")
    }

    /// Takes an item out of a list, at an index that is less than its length.
    fn remove_item(_list: &mut Self::Value, _index: usize) -> Option<Box<Self::Value>> {
        lacks::<Self>("remove_item")
    }

    /// The value of a key in a map, or the member itself in a set.
    fn entry<'a>(_map: &'a Self::Value, _key: &Self::Value) -> Option<&'a Self::Value> {
        lacks::<Self>("entry")
    }

    /// The value of a key in a map, to change.
    fn entry_mut<'a>(_map: &'a mut Self::Value, _key: &Self::Value) -> Option<&'a mut Self::Value> {
        lacks::<Self>("entry_mut")
    }

    /// Each key of a map with its value, in any order. A set gives each member as both.
    fn entries(_map: &Self::Value) -> Box<dyn Iterator<Item = (&Self::Value, &Self::Value)> + '_> {
        lacks::<Self>("entries")
    }

    /// Adds a key that a map or a set lacks. Only a map gets a value.
    fn insert_entry(
        _map: &mut Self::Value,
        _key: Box<Self::Value>,
        _value: Option<Box<Self::Value>>,
    ) {
        lacks::<Self>("insert_entry")
    }

    /// Takes out a key that a map or a set has. A map gives its value.
    fn remove_entry(_map: &mut Self::Value, _key: &Self::Value) -> Option<Box<Self::Value>> {
        lacks::<Self>("remove_entry")
    }

    /// The object, alive or dead, that a [reference](Shape::object) stands for. With `None`, reading
    /// the reference is an error.
    ///
    /// `self` is the world's resource of the type `Rc<Self>`. Insert that before the first hosted
    /// value is read, and do not replace it.
    fn object_of(&self, _reference: &Self::Value) -> Option<Handle> {
        lacks::<Self>("object_of")
    }

    /// The [reference](Shape::object) of the type `of` that stands for an object. The object is of
    /// the shape's class, and may be dead.
    ///
    /// # Errors
    /// The object has no such reference. The script that stores it gets the error.
    fn reference_to(_world: &World, _of: Self::Type, _object: Handle) -> Result<Box<Self::Value>> {
        lacks::<Self>("reference_to")
    }
}

#[cold]
fn lacks<R>(function: &str) -> ! {
    panic!("`{}` must implement `Reflection::{function}` for one of its shapes", type_name::<R>())
}
