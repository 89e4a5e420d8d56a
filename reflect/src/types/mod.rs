//! Values: how Rust types describe themselves, and the one conversion path in and out of them.

mod arguments;
mod data;
mod description;
mod reader;
mod reflect;
mod scalars;
mod tuples;

pub use arguments::{Arguments, IntoValue};
pub use reflect::Reflect;
pub use tuples::Tuple;

pub(crate) mod internal {
    pub use super::arguments::{Listed, Single, Spread};
    pub use super::data::{Data, NoValues, Remote, RemoteSource, Values};
    pub use super::description::{ClassRef, Type, TypeRef};
    pub use super::reader::Reader;
    pub use super::reflect::{Reflected, Tracer};
}
