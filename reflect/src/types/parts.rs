//! The parts of a value whose type is known only at run time: fields, items and entries.

use std::borrow::Cow;

use super::data::Data;
use super::reader::{Reader, Visit};
use super::reflect::Reflected;
use super::value::Value;
use crate::error::Result;
use crate::world::World;

/// The name under which scripts find which variant an enum value is.
pub const VARIANT: &str = "Variant";

/// Converts a value into one Rust type.
pub type ConvertFn = fn(Data<'_>, &Reader<'_>) -> Result<Box<dyn Reflected>>;

type Conversion = dyn Fn(Data<'_>, &Reader<'_>) -> Result<Box<dyn Reflected>>;

/// A conversion that a registry can hold.
pub(crate) type StaticConversion =
    dyn Fn(Data<'_>, &Reader<'_>) -> Result<Box<dyn Reflected>> + Send + Sync;

/// Converts a value into one type. It is called like a function.
#[derive(Clone)]
pub enum Convert {
    /// Into a Rust type.
    Rust(ConvertFn),
    /// Into a type that a script has spelt.
    Declared(std::rc::Rc<Conversion>),
    /// Into a struct or an enum, or any type of a host's own reflection.
    Static(&'static StaticConversion),
}

impl std::ops::Deref for Convert {
    type Target = Conversion;

    #[inline(always)]
    fn deref(&self) -> &Conversion {
        match self {
            Self::Rust(convert) => convert,
            Self::Declared(convert) => &**convert,
            Self::Static(convert) => *convert,
        }
    }
}

/// What a value is made of. An `Option` or a `Box` has the parts of what it holds.
#[derive(Clone, Copy)]
pub enum Parts<'a> {
    /// Nothing that scripts can reach.
    None,
    /// A struct, a tuple, or a variant with fields.
    Record(&'a dyn Record),
    /// A list or an array.
    List(&'a dyn List),
    /// A map or a set.
    Map(&'a dyn Map),
    /// A value that crosses only as a plain copy.
    Plain(&'a dyn Plain),
}

/// [`Parts`] that may be changed.
pub enum PartsMut<'a> {
    /// Nothing that scripts can change in place.
    None,
    /// A struct, a tuple, or a variant with fields.
    Record(&'a mut dyn Record),
    /// A list or an array.
    List(&'a mut dyn List),
    /// A map or a set.
    Map(&'a mut dyn Map),
}

/// The names of a record and of its fields.
#[derive(Debug)]
pub struct Outline {
    /// The name of the struct or enum. A tuple has none.
    pub name: &'static str,
    /// The variant's position and name, in an enum.
    pub variant: Option<(usize, &'static str)>,
    /// The names of the fields, if they have names.
    pub names: &'static [&'static str],
    /// How many fields there are.
    pub len: usize,
}

/// A value with a fixed row of fields.
pub trait Record: Reflected {
    /// The outline of the struct, or of the current variant.
    fn outline(&self) -> &'static Outline;
    /// One field.
    fn field(&self, index: usize) -> Option<&dyn Reflected>;
    /// One field, to change.
    fn field_mut(&mut self, index: usize) -> Option<&mut dyn Reflected>;
}

/// Items in a row. A boxed item must come from [`item_converter`](Self::item_converter).
#[allow(clippy::len_without_is_empty)]
pub trait List: Reflected {
    /// How many items there are.
    fn len(&self) -> usize;
    /// One item.
    fn item(&self, index: usize) -> Option<&dyn Reflected>;
    /// One item, to change.
    fn item_mut(&mut self, index: usize) -> Option<&mut dyn Reflected>;
    /// Whether [`swap_items`](Self::swap_items) works. If not, it does nothing.
    fn can_swap_items(&self) -> bool {
        true
    }
    /// Has two items trade places. Both indices are less than the length.
    fn swap_items(&mut self, first: usize, second: usize);
    /// Fills `batch` with the items from this index on, as far as there are any.
    fn items_from<'a>(&'a self, first: usize, batch: &mut [Data<'a>]);
    /// Whether the items are numbers or truth values.
    fn holds_scalars(&self) -> bool;
    /// Converts into the type of the items.
    fn item_converter(&self) -> Convert;
    /// Whether its length can change. If not, the functions below do nothing.
    fn can_resize(&self) -> bool {
        false
    }
    /// Inserts an item at an index that is at most the length.
    fn insert(&mut self, _index: usize, _item: Box<dyn Reflected>) {}
    /// Takes an item out.
    fn remove(&mut self, _index: usize) -> Option<Box<dyn Reflected>> {
        None
    }
    /// Drops the items from this index on.
    fn truncate(&mut self, _length: usize) {}
}

/// Values by key. A set is a map whose values are `true`. Keys and values must come from its
/// converters.
#[allow(clippy::len_without_is_empty)]
pub trait Map: Reflected {
    /// How many entries there are.
    fn len(&self) -> usize;
    /// Whether it is a set.
    fn is_set(&self) -> bool;
    /// Whether it iterates in an order that is the same in every run.
    fn is_ordered(&self) -> bool;
    /// Converts into the type of the keys.
    fn key_converter(&self) -> Convert;
    /// Converts into the type of the values.
    fn value_converter(&self) -> Convert;
    /// The value of a key.
    fn get(&self, key: &dyn Reflected) -> Option<&dyn Reflected>;
    /// The value of a key, to change. A set has none.
    fn get_mut(&mut self, key: &dyn Reflected) -> Option<&mut dyn Reflected>;
    /// Sets the value of a key, and gives the old one.
    fn insert(
        &mut self,
        key: Box<dyn Reflected>,
        value: Box<dyn Reflected>,
    ) -> Option<Box<dyn Reflected>>;
    /// Takes an entry out, and gives its value.
    fn remove(&mut self, key: &dyn Reflected) -> Option<Box<dyn Reflected>>;
    /// Every key and value.
    fn entries(&self) -> Box<dyn Iterator<Item = (&dyn Reflected, &dyn Reflected)> + '_>;
}

/// A value that scripts see as plain data.
pub trait Plain {
    /// That data.
    fn to_value(&self) -> Result<Cow<'_, Value>>;

    /// That data as a save has it, and whether it has nil for a `Some`, which loads as `None`.
    fn to_saved_value(&self) -> Result<(Cow<'_, Value>, bool)> {
        Ok((self.to_value()?, false))
    }

    /// Whether that data is nil.
    fn is_nil(&self) -> bool {
        self.to_value().is_ok_and(|value| matches!(*value, Value::Nil))
    }
}

impl Outline {
    /// Whether the fields are numbered rather than named.
    #[inline]
    pub fn is_positional(&self) -> bool {
        self.names.is_empty()
    }

    /// The index of the field that `key` names.
    #[inline]
    pub fn find(&self, key: Data<'_>) -> Option<usize> {
        match key {
            Data::Bytes(name) => self.names.iter().position(|field| field.as_bytes() == name),
            Data::Int(position) if self.is_positional() => {
                usize::try_from(position).ok()?.checked_sub(1).filter(|index| *index < self.len)
            }
            _ => None,
        }
    }

    /// The key of a field.
    #[inline]
    pub fn key(&self, index: usize) -> Data<'static> {
        self.names.get(index).map_or(position(index), |name| Data::Bytes(name.as_bytes()))
    }

    /// The step that leads to a field.
    pub fn step(&self, index: usize) -> Step<'static> {
        Step::member(self.key(index))
    }
}

/// The key of the item at `index`, which counts from one.
#[inline]
pub fn position(index: usize) -> Data<'static> {
    Data::Int(index as i64 + 1)
}

impl<'a> PartsMut<'a> {
    /// The value that has the parts, without an `Option` or `Box` around it.
    #[inline]
    pub fn whole(self) -> Option<&'a mut dyn Reflected> {
        match self {
            Self::None => None,
            Self::Record(record) => Some(record),
            Self::List(list) => Some(list),
            Self::Map(map) => Some(map),
        }
    }
}

impl Parts<'_> {
    /// Visits the keys and values that a table with the same contents has, and the nil items of
    /// a list.
    pub fn each(self, visit: Visit<'_>) -> Result<()> {
        match self {
            Self::None | Self::Plain(_) => Ok(()),
            Self::Record(record) => {
                let outline = record.outline();
                if let Some((_, name)) = outline.variant {
                    visit(Data::Bytes(VARIANT.as_bytes()), Data::Bytes(name.as_bytes()))?;
                }
                (0..outline.len).try_for_each(|index| match data_of(record.field(index)) {
                    Data::Nil if !outline.is_positional() => Ok(()),
                    value => visit(outline.key(index), value),
                })
            }
            Self::List(list) => (0..list.len())
                .try_for_each(|index| visit(position(index), data_of(list.item(index)))),
            Self::Map(map) => {
                map.entries().try_for_each(|(key, value)| visit(key.as_data(), value.as_data()))
            }
        }
    }
}

/// A part's value, or nil if there is no such part.
#[inline]
pub fn data_of(part: Option<&dyn Reflected>) -> Data<'_> {
    part.map_or(Data::Nil, Reflected::as_data)
}

/// One step of the path to a part.
#[derive(Clone, Copy)]
pub enum Step<'a> {
    /// `.name`.
    Field(&'a str),
    /// `[key]`.
    Key(Data<'a>),
}

impl<'a> Step<'a> {
    /// The step to the field with this name or position.
    pub fn member(key: Data<'a>) -> Self {
        match key {
            Data::Bytes(name) => str::from_utf8(name).map_or(Self::Key(key), Self::Field),
            _ => Self::Key(key),
        }
    }

    /// The step as a script writes it.
    pub fn spell(self, world: &World) -> String {
        match self {
            Self::Field(name) => format!(".{name}"),
            Self::Key(key) => format!("[{}]", key.describe(world)),
        }
    }
}
