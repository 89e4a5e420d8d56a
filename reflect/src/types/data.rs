//! A borrowed value on its way between Rust and another language.

use std::any::{Any, TypeId};
use std::fmt;

use super::parts::Outline;
use super::reader::{Reader, Visit};
use super::reflect::Reflected;
use crate::error::{Cause, Error, ErrorExt, Result};
use crate::world::{Handle, World};

/// One value, borrowed from whichever side holds it. Every conversion goes through this.
#[derive(Clone, Copy)]
pub enum Data<'a> {
    /// No value.
    Nil,
    /// A boolean.
    Bool(bool),
    /// An integer that fits an `i64`.
    Int(i64),
    /// An integer that does not fit an `i64`.
    Wide(&'a dyn WideInt),
    /// A float.
    Float(f64),
    /// A string, which need not be UTF-8.
    Bytes(&'a [u8]),
    /// An object, alive or dead.
    Object(Handle),
    /// A class, by its id in the world's [`Catalog`](crate::world::Catalog).
    Class(usize),
    /// A Rust value with parts, such as a struct or a list.
    Rust(&'a dyn Reflected),
    /// The items of a `&[T]` argument.
    Slice(&'a dyn Items),
    /// A table of the other language.
    Table(Remote<'a>),
    /// Any other value of the other language.
    Foreign(Remote<'a>),
}

/// An integer type with values beyond `i64`.
pub trait WideInt: fmt::Display {}
impl<T: fmt::Display> WideInt for T {}

/// A borrowed slice.
pub trait Items {
    /// A list with copies of the items.
    fn to_list(&self) -> Box<dyn Reflected>;
}

impl<T: super::Reflect> Items for &[T] {
    fn to_list(&self) -> Box<dyn Reflected> {
        Box::new(self.iter().map(T::duplicate).collect::<Vec<T>>())
    }
}

/// A value that stays in the other language, and is read through its source.
#[derive(Clone, Copy)]
pub struct Remote<'a> {
    /// Who holds the value.
    pub source: &'a dyn RemoteSource,
    /// Where the source holds it.
    pub index: i32,
}

/// The keys that a conversion asks a table for. They decide which inherited entries count.
#[derive(Clone, Copy)]
pub enum Keys<'a> {
    /// 1, 2 and so on.
    Positions,
    /// The fields of a record.
    Fields(&'a Outline),
    /// One name.
    Name(&'a str),
    /// Whichever keys the table has.
    All,
}

/// Reads the values of another language. None of these calls runs code in that language.
pub trait RemoteSource {
    /// The name of the value's type, for messages.
    fn type_name(&self, index: i32) -> &'static str;
    /// The value as the language's own Rust type.
    fn extract(&self, _index: i32) -> Result<Box<dyn Any>> {
        Ok(Box::new(()))
    }
    /// The Rust value that it refers to, if it is one that crosses by reference, such as an event.
    fn shared(&self, _index: i32) -> Option<std::rc::Rc<dyn Any>> {
        None
    }
    /// Tells apart the Rust values that cross by reference.
    fn identity(&self, _index: i32) -> Option<usize> {
        None
    }
    /// What an `Rc` or `Arc` points at, if that is text or a list that can cross as such.
    fn pointee(&self, _index: i32) -> Option<&dyn Reflected> {
        None
    }
    /// Makes a function the listener of a new delegate's channel. Returns false for any other value.
    fn bind(&self, _index: i32, _delegate: std::rc::Rc<dyn Any>, _world: &World) -> Result<bool> {
        Ok(false)
    }
    /// Like [`each`](Self::each), with the entries among `keys` that the table inherits. It fails
    /// if only running code could tell what the table holds.
    fn each_visible(
        &self,
        index: i32,
        _keys: Keys<'_>,
        reader: &Reader<'_>,
        visit: Visit<'_>,
    ) -> Result<()> {
        self.each(index, reader.world(), visit)
    }
    /// Shows a table that is only a run of numbers to `visit`, in batches. Returns false if it
    /// turns out to be anything else, or if `visit` does.
    fn numbers(&self, _index: i32, _visit: &mut dyn FnMut(&[Data<'static>]) -> bool) -> bool {
        false
    }
    /// Visits each key and value of a table, in no fixed order.
    fn each(
        &self,
        _index: i32,
        _world: &World,
        _visit: &mut dyn FnMut(Data<'_>, Data<'_>) -> Result<()>,
    ) -> Result<()> {
        Ok(())
    }
}

/// Several values in a row: the arguments or the results of a call.
pub trait Values {
    /// How many there are.
    fn count(&self) -> usize;
    /// The value at `index`, or nil past the end.
    fn get<'a>(&'a self, index: usize, world: &'a World) -> Result<Data<'a>>;
}

/// No values at all.
pub struct NoValues;

impl Values for NoValues {
    fn count(&self) -> usize {
        0
    }

    fn get<'a>(&'a self, _: usize, _: &'a World) -> Result<Data<'a>> {
        Ok(Data::Nil)
    }
}

impl Data<'_> {
    /// The text or list behind an `Rc` or `Arc`, unless the host has exported that type as opaque.
    pub fn pointee(self, world: &World) -> Option<Self> {
        let Self::Foreign(remote) = self else { return None };
        let value = remote.source.pointee(remote.index)?;
        let type_id: TypeId = (value as &dyn Any).type_id();
        world.registry().opaque_of(type_id).is_none().then(|| value.as_data())
    }

    /// The error for a value that is not `expected`, such as `an i32`.
    #[cold]
    pub fn mismatch(self, expected: impl fmt::Display, world: &World) -> Error {
        let error =
            Error::about_value(format_args!("must be {expected}, got {}", self.describe(world)));
        if matches!(self, Self::Nil) { error.because(Cause::MissingValue) } else { error }
    }

    /// The value in a few words, for messages.
    pub fn describe(self, world: &World) -> String {
        const SHOWN: usize = 40;
        match self.pointee(world).unwrap_or(self) {
            Self::Nil => "nil".into(),
            Self::Bool(value) => value.to_string(),
            Self::Int(value) => value.to_string(),
            Self::Wide(value) => value.to_string(),
            Self::Float(value) => format!("{value:?}"),
            Self::Bytes(bytes) => {
                let more = if bytes.len() > SHOWN { "..." } else { "" };
                format!("{:?}{more}", String::from_utf8_lossy(&bytes[..bytes.len().min(SHOWN)]))
            }
            Self::Object(handle) => world.label(handle),
            Self::Class(index) => format!("the class {}", world.catalog().name(index)),
            Self::Rust(value) if value.downcast_ref::<super::Value>().is_some() => "a table".into(),
            Self::Rust(value) => value.reflected_type().with_article(),
            Self::Slice(_) => "a list".into(),
            Self::Table(remote) | Self::Foreign(remote) => {
                format!("a {}", remote.source.type_name(remote.index))
            }
        }
    }
}
