//! Values: how Rust types describe themselves, and the one conversion path in and out of them.

mod arguments;
mod class_of;
mod compare;
mod data;
mod description;
#[cfg(any(feature = "glam", feature = "glam-033"))]
mod glam;
pub mod hosted;
mod instance;
mod lists;
mod maps;
mod opaque;
mod parts;
mod pointees;
mod reader;
mod records;
mod reflect;
mod scalars;
mod serde;
mod simple;
mod standard;
mod tuples;
mod value;

pub use self::serde::Serde;
pub use arguments::{Arguments, IntoValue, Listed, Single, Spread};
pub use class_of::ClassOf;
pub use compare::{equal, order};
pub use data::{Data, Keys, NoValues, Remote, RemoteSource, Values};
pub(crate) use description::DescribeType;
pub use description::{ClassRef, Type, TypeRef};
pub use instance::Instance;
pub(crate) use instance::Upcast;
pub(crate) use lists::read_row;
pub(crate) use maps::repeated_key;
pub use opaque::Opaque;
pub(crate) use parts::StaticConversion;
pub use parts::{
    Convert, ConvertFn, List, Map, Outline, Parts, PartsMut, Plain, Record, Step, VARIANT, data_of,
    position,
};
pub use pointees::Pointee;
pub use reader::{MAX_NESTING, Reader, Visit};
pub use records::{NoMethods, no_field, read_fields, read_variant, required, subject, subject_mut};
pub(crate) use reflect::convert;
pub use reflect::{Reflect, Reflected, Tracer, Unseen};
pub use simple::Bytes;
pub use tuples::Tuple;
pub use value::Value;
