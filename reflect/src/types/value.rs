//! Owned data of any shape.

use std::borrow::Cow;

use super::class_of::ClassOf;
use super::compare::order;
use super::data::Data;
use super::description::Type;
use super::parts::{Parts, Plain, Step, position};
use super::reader::{Reader, Visit};
use super::reflect::{Reflect, Tracer};
use crate::error::Result;
use crate::world::Handle;

/// A copy of any reflected value, for tools that do not know its Rust type.
///
/// It has the shape that scripts see: a struct is a map of its fields, and a unit variant is its
/// name. It converts back into any type that the same plain Lua value converts into.
///
/// ```
/// # use overlua_reflect as overlua;
/// use overlua::Value;
/// # #[derive(overlua::Class, Default)]
/// # struct Actor { #[property] health: i32 }
/// # let mut registry = overlua::Registry::new();
/// # registry.register::<Actor>()?;
/// # let mut world = overlua::World::new(registry);
///
/// let hero = world.spawn(Actor { health: 7 })?;
/// assert_eq!(world.get_property::<Value>(hero, "health")?, Value::Int(7));
/// world.set_property(hero, "health", Value::Float(12.0))?;
/// assert_eq!(world.get(hero)?.health, 12);
/// # Ok::<(), overlua::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// `None`, or nil.
    #[default]
    Nil,
    /// A truth value.
    Bool(bool),
    /// An integer.
    Int(i128),
    /// A float.
    Float(f64),
    /// UTF-8 text.
    String(String),
    /// A string that is not UTF-8.
    Bytes(Vec<u8>),
    /// An object.
    Object(Handle),
    /// A class.
    Class(ClassOf),
    /// A list, a tuple, or a table whose keys are 1, 2 and so on. An empty table is an empty list.
    List(Vec<Value>),
    /// Keys and values: in the order of a struct's fields or of an ordered map, and else sorted.
    Map(Vec<(Value, Value)>),
}

impl Value {
    /// The field with this name, or the value of this key.
    pub fn get(&self, name: &str) -> Option<&Value> {
        let Self::Map(entries) = self else { return None };
        let named = |key: &Value| matches!(key, Self::String(key) if key == name);
        entries.iter().find(|(key, _)| named(key)).map(|(_, value)| value)
    }

    /// Visits the keys and values of a list or map. Gives `None` for any other value.
    #[doc(hidden)]
    pub fn each(&self, visit: Visit<'_>) -> Option<Result<()>> {
        Some(match self {
            Self::List(items) => (items.iter().enumerate())
                .try_for_each(|(index, item)| visit(position(index), item.data())),
            Self::Map(entries) => {
                entries.iter().try_for_each(|(key, value)| visit(key.data(), value.data()))
            }
            _ => return None,
        })
    }

    fn read_table(data: Data<'_>, reader: &Reader<'_>) -> Result<Self> {
        let parts = if let Data::Rust(value) = data { value.as_parts() } else { Parts::None };
        let mut entries = Vec::new();
        reader.entries(data, Self::type_of, &mut |key, value| {
            let step = if let Parts::Map(_) = parts { Step::Key(key) } else { Step::member(key) };
            let value = Self::read(value, reader).map_err(|error| reader.within(error, step))?;
            entries.push((Self::read(key, reader)?, value));
            Ok(())
        })?;
        if matches!(data, Data::Table(_)) || matches!(parts, Parts::Map(map) if !map.is_ordered()) {
            entries.sort_by(|(a, _), (b, _)| order(a.data(), b.data()));
        }
        let is_map = match parts {
            Parts::Map(_) => true,
            Parts::Plain(plain) => matches!(*plain.to_value()?, Self::Map(_)),
            _ => (1..).zip(&entries).any(|(place, (key, _))| *key != Self::Int(place)),
        };
        Ok(match is_map {
            true => Self::Map(entries),
            false => Self::List(entries.into_iter().map(|(_, item)| item).collect()),
        })
    }
}

impl Reflect for Value {
    fn type_of() -> Type {
        Type::Any
    }

    fn read(data: Data<'_>, reader: &Reader<'_>) -> Result<Self> {
        Ok(match data {
            Data::Nil => Self::Nil,
            Data::Bool(value) => Self::Bool(value),
            Data::Int(_) | Data::Wide(_) => Self::Int(Reflect::read(data, reader)?),
            Data::Float(value) => Self::Float(value),
            Data::Bytes(bytes) => String::from_utf8(bytes.to_vec())
                .map_or_else(|error| Self::Bytes(error.into_bytes()), Self::String),
            Data::Object(_) => Self::Object(Reflect::read(data, reader)?),
            Data::Class(_) => Self::Class(Reflect::read(data, reader)?),
            Data::Rust(value) if let Parts::Plain(plain) = value.as_parts() => {
                match &*plain.to_value()? {
                    table @ (Self::List(_) | Self::Map(_)) => {
                        Self::read_table(table.data(), reader)?
                    }
                    other => other.clone(),
                }
            }
            _ if let Some(pointee) = data.pointee(reader.world()) => Self::read(pointee, reader)?,
            _ => Self::read_table(data, reader)?,
        })
    }

    fn data(&self) -> Data<'_> {
        match self {
            Self::Nil => Data::Nil,
            Self::Bool(value) => value.data(),
            Self::Int(value) => value.data(),
            Self::Float(value) => value.data(),
            Self::String(text) => text.data(),
            Self::Bytes(bytes) => Data::Bytes(bytes),
            Self::Object(handle) => handle.data(),
            Self::Class(_) | Self::List(_) | Self::Map(_) => Data::Rust(self),
        }
    }

    fn duplicate(&self) -> Self {
        self.clone()
    }

    fn trace(&self, tracer: &mut dyn Tracer) {
        match self {
            Self::Object(handle) => handle.trace(tracer),
            Self::List(items) => items.trace(tracer),
            Self::Map(entries) => entries.trace(tracer),
            _ => {}
        }
    }

    fn parts(&self) -> Parts<'_> {
        Parts::Plain(self)
    }
}

impl Plain for Value {
    fn to_value(&self) -> Result<Cow<'_, Value>> {
        Ok(Cow::Borrowed(self))
    }
}

macro_rules! from {
    ($($ty:ty => $variant:ident),*) => {$(
        impl From<$ty> for Value {
            fn from(value: $ty) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}
from!(bool => Bool, i32 => Int, i64 => Int, f64 => Float, &str => String, String => String);
