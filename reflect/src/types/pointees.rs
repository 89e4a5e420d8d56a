//! The types that cross as themselves from behind an `Rc` or `Arc`.
//!
//! One impl serves every `Arc<T>`, for the sake of exported types, and Rust cannot specialize it
//! for a reflected `T`. So these types are told apart by their ids. None of them can hold a handle.

use std::any::{Any, TypeId};

use super::data::Data;
use super::description::Type;
use super::parts::ConvertFn;
use super::reader::Reader;
use super::reflect::{Reflect, Reflected, convert};
use crate::error::Result;

/// How to treat one such type as reflected.
pub struct Pointee {
    type_of: fn() -> Type,
    convert: ConvertFn,
    reflect: fn(&dyn Any) -> Option<&dyn Reflected>,
}

impl Pointee {
    fn new<T: Reflect>() -> Self {
        Self {
            type_of: T::type_of,
            convert: convert::<T>,
            reflect: |value| Some(value.downcast_ref::<T>()?),
        }
    }

    fn find(id: TypeId) -> Option<Self> {
        macro_rules! lists_of {
            ($($item:ty),*) => {$(
                if id == TypeId::of::<Vec<$item>>() {
                    return Some(Self::new::<Vec<$item>>());
                }
            )*};
        }
        lists_of!(String, bool, i8, i16, i32, i64, isize, u8, u16, u32, u64, usize, f32, f64);
        (id == TypeId::of::<String>()).then(Self::new::<String>)
    }

    /// The description of the type with this id, if it is one of these types.
    pub fn type_of(id: TypeId) -> Option<Type> {
        Self::find(id).map(|pointee| (pointee.type_of)())
    }

    pub(super) fn reflect<T: Any>(value: &T) -> Option<&dyn Reflected> {
        (Self::find(TypeId::of::<T>())?.reflect)(value)
    }

    /// Converts into `T`, if it is one of these types and the host has not exported it as opaque.
    pub(super) fn read<T: Any>(data: Data<'_>, reader: &Reader<'_>) -> Option<Result<T>> {
        let pointee = Self::find(TypeId::of::<T>())?;
        if reader.world().registry().opaque_of(TypeId::of::<T>()).is_some() {
            return None;
        }
        (pointee.convert)(data, reader).map(|value| value.downcast()).transpose()
    }
}
