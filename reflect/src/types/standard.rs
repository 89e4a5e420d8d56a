//! More types of the standard library that scripts see as a string or an integer.

use std::borrow::Cow;
use std::num::NonZero;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use super::data::Data;
use super::description::Type;
use super::reader::Reader;
use super::reflect::Reflect;
use crate::error::Result;

macro_rules! texts {
    ($($ty:ty),*) => {$(
        impl Reflect for $ty {
            fn type_of() -> Type {
                Type::String
            }

            fn read(data: Data<'_>, reader: &Reader<'_>) -> Result<Self> {
                String::read(data, reader).map(Self::from)
            }

            #[inline]
            fn data(&self) -> Data<'_> {
                Data::Bytes(self.as_bytes())
            }

            fn duplicate(&self) -> Self {
                self.clone()
            }
        }
    )*};
}
texts!(Box<str>, Rc<str>, Arc<str>, Cow<'static, str>);

/// On Unix a path is any bytes. Elsewhere, only one that is valid Unicode can come back.
impl Reflect for PathBuf {
    fn type_of() -> Type {
        Type::String
    }

    fn read(data: Data<'_>, reader: &Reader<'_>) -> Result<Self> {
        #[cfg(unix)]
        if let Data::Bytes(bytes) = data {
            return Ok(<std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).into());
        }
        String::read(data, reader).map(Self::from)
    }

    #[inline]
    fn data(&self) -> Data<'_> {
        Data::Bytes(self.as_os_str().as_encoded_bytes())
    }

    fn duplicate(&self) -> Self {
        self.clone()
    }
}

macro_rules! non_zero {
    ($($ty:ident)*) => {$(
        impl Reflect for NonZero<$ty> {
            const SCALAR: bool = true;

            fn type_of() -> Type {
                Type::Int(concat!("NonZero<", stringify!($ty), ">"))
            }

            fn read(data: Data<'_>, reader: &Reader<'_>) -> Result<Self> {
                let value = $ty::read(data, reader).ok().and_then(Self::new);
                value.ok_or_else(|| reader.mismatch::<Self>(data))
            }

            #[inline]
            fn data(&self) -> Data<'_> {
                i64::try_from(self.get()).map_or(Data::Wide(self), Data::Int)
            }

            fn duplicate(&self) -> Self {
                *self
            }
        }
    )*};
}
non_zero!(i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize);
