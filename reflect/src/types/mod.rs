//! Values: how Rust types describe themselves, and the one conversion path in and out of them.

mod arguments;
mod class_of;
mod compare;
mod data;
mod description;
#[cfg(feature = "glam")]
mod glam;
mod lists;
mod maps;
mod parts;
mod reader;
mod records;
mod reflect;
mod scalars;
mod serde;
mod simple;
mod tuples;
mod value;

pub use self::serde::Serde;
pub use arguments::{Arguments, IntoValue};
pub use class_of::ClassOf;
pub use reflect::Reflect;
pub use simple::Bytes;
pub use tuples::Tuple;
pub use value::Value;

pub(crate) mod internal {
    pub use super::arguments::{Listed, Single, Spread};
    pub use super::compare::{equal, order};
    pub use super::data::{Data, NoValues, Remote, RemoteSource, Values};
    pub use super::description::{ClassRef, Type, TypeRef};
    pub use super::parts::{
        Convert, List, Map, Outline, Parts, PartsMut, Plain, Record, Step, VARIANT, data_of,
        position,
    };
    pub use super::reader::{MAX_NESTING, Reader, Visit};
    pub use super::records::{
        FieldSlot, NoMethods, no_field, read_fields, read_variant, required, subject, subject_mut,
    };
    pub use super::reflect::{Reflected, Tracer};
}
