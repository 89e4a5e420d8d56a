//! Values without parts: numbers, truth values, strings, options and handles.

use super::data::Data;
use super::description::Type;
use super::parts::{Parts, PartsMut};
use super::reader::Reader;
use super::reflect::{Reflect, Tracer, Unseen};
use super::simple::read_plain;
use crate::error::{Error, ErrorExt, Result};
use crate::registry::Kind;
use crate::world::Handle;

/// An integer from anything but an `i64`. Going through decimal text is exact at any width.
#[inline(never)]
fn rare_integer<T: std::str::FromStr + TryFrom<i64>>(
    data: Data<'_>,
    reader: &Reader<'_>,
) -> Option<T> {
    match data {
        Data::Float(value) if value.fract() != 0.0 => None,
        // Beyond 2^53, an integer that had to travel as a float may have been rounded.
        #[cfg(feature = "_float-integers")]
        Data::Float(value) if value.abs() > (1_u64 << f64::MANTISSA_DIGITS) as f64 => None,
        Data::Float(value) if value.abs() < i64::MAX as f64 => T::try_from(value as i64).ok(),
        Data::Float(value) => format!("{value:.0}").parse().ok(),
        Data::Wide(value) => value.to_string().parse().ok(),
        _ => reader.saved_text(data).filter(|text| text.parse::<i128>().is_err())?.parse().ok(),
    }
}

macro_rules! integers {
    ($($ty:ident)*) => {$(
        impl Reflect for $ty {
            const SCALAR: bool = true;

            fn type_of() -> Type {
                Type::Int(stringify!($ty))
            }

            #[inline]
            fn from_integer(value: i64) -> Option<Self> {
                Self::try_from(value).ok()
            }

            #[inline(always)]
            fn read(data: Data<'_>, reader: &Reader<'_>) -> Result<Self> {
                let value = match data {
                    Data::Int(value) => Self::from_integer(value),
                    other => rare_integer(other, reader),
                };
                value.ok_or_else(|| reader.mismatch::<Self>(data))
            }

            #[inline]
            fn data(&self) -> Data<'_> {
                i64::try_from(*self).map_or(Data::Wide(self), Data::Int)
            }

            #[inline]
            fn set_scalar(&mut self, data: Data<'_>) -> bool {
                let value = match data {
                    Data::Int(value) => value,
                    Data::Float(value) if f64::from(value as i32) == value => (value as i32).into(),
                    _ => return false,
                };
                Self::try_from(value).map(|value| *self = value).is_ok()
            }

            #[inline]
            fn duplicate(&self) -> Self {
                *self
            }
        }
    )*};
}
integers!(i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize);

macro_rules! floats {
    ($($ty:ident)*) => {$(
        impl Reflect for $ty {
            const SCALAR: bool = true;

            fn type_of() -> Type {
                Type::Float(stringify!($ty))
            }

            #[inline]
            fn from_integer(value: i64) -> Option<Self> {
                Some(value as Self)
            }

            #[inline]
            fn read(data: Data<'_>, reader: &Reader<'_>) -> Result<Self> {
                let value = match data {
                    // A finite number beyond the type's range has no nearest value.
                    Data::Float(value) => Some(value as Self)
                        .filter(|rounded| rounded.is_finite() || !value.is_finite()),
                    Data::Int(value) => Self::from_integer(value),
                    Data::Wide(value) => {
                        value.to_string().parse().ok().filter(|value: &Self| value.is_finite())
                    }
                    _ => None,
                };
                value.ok_or_else(|| reader.mismatch::<Self>(data))
            }

            #[inline]
            fn data(&self) -> Data<'_> {
                Data::Float((*self).into())
            }

            #[inline]
            fn set_scalar(&mut self, data: Data<'_>) -> bool {
                *self = match data {
                    Data::Float(value) if (value as Self).is_finite() => value as Self,
                    Data::Int(value) => value as Self,
                    _ => return false,
                };
                true
            }

            #[inline]
            fn duplicate(&self) -> Self {
                *self
            }
        }
    )*};
}
floats!(f32 f64);

impl Reflect for bool {
    const SCALAR: bool = true;

    fn type_of() -> Type {
        Type::Bool
    }

    #[inline]
    fn read(data: Data<'_>, reader: &Reader<'_>) -> Result<Self> {
        match data {
            Data::Bool(value) => Ok(value),
            other => Err(reader.mismatch::<Self>(other)),
        }
    }

    #[inline]
    fn data(&self) -> Data<'_> {
        Data::Bool(*self)
    }

    #[inline]
    fn set_scalar(&mut self, data: Data<'_>) -> bool {
        let Data::Bool(value) = data else { return false };
        *self = value;
        true
    }

    fn duplicate(&self) -> Self {
        *self
    }
}

impl Reflect for String {
    fn type_of() -> Type {
        Type::String
    }

    #[inline]
    fn read(data: Data<'_>, reader: &Reader<'_>) -> Result<Self> {
        let Data::Bytes(bytes) = data else { return read_plain(data, reader) };
        std::str::from_utf8(bytes).map(str::to_owned).map_err(|error| {
            let at = error.valid_up_to() + 1;
            Error::about_value(format_args!("must be UTF-8 text, but byte {at} is not"))
        })
    }

    #[inline]
    fn data(&self) -> Data<'_> {
        Data::Bytes(self.as_bytes())
    }

    fn duplicate(&self) -> Self {
        self.clone()
    }
}

impl<T: Reflect> Reflect for Option<T> {
    const HOSTED: bool = T::HOSTED;

    fn type_of() -> Type {
        Type::Option(Box::new(T::type_of()))
    }

    #[inline]
    fn read(data: Data<'_>, reader: &Reader<'_>) -> Result<Self> {
        match data {
            Data::Nil => Ok(None),
            other => T::read(other, reader).map(Some),
        }
    }

    #[inline]
    fn data(&self) -> Data<'_> {
        self.as_ref().map_or(Data::Nil, T::data)
    }

    fn unseen(&self) -> Option<Unseen> {
        let value = self.as_ref()?;
        let is_nil = match value.data() {
            Data::Nil => true,
            Data::Rust(inner) => matches!(inner.as_parts(), Parts::Plain(plain) if plain.is_nil()),
            _ => false,
        };
        if is_nil { Some(Unseen::SomeNil) } else { value.unseen() }
    }

    fn duplicate(&self) -> Self {
        self.as_ref().map(T::duplicate)
    }

    fn trace(&self, tracer: &mut dyn Tracer) {
        if let Some(value) = self {
            value.trace(tracer);
        }
    }

    fn parts(&self) -> Parts<'_> {
        self.as_ref().map_or(Parts::None, T::parts)
    }

    fn parts_mut(&mut self) -> PartsMut<'_> {
        self.as_mut().map_or(PartsMut::None, T::parts_mut)
    }
}

/// A dead object converts like a live one, so that data holding one can still be moved around.
impl<T: Kind> Reflect for Handle<T> {
    fn type_of() -> Type {
        T::object_type()
    }

    #[inline]
    fn read(data: Data<'_>, reader: &Reader<'_>) -> Result<Self> {
        if let Data::Object(handle) = data
            && T::accepts(reader.world().class_of(handle)?)
        {
            return Ok(handle.retype());
        }
        Err(reader.mismatch::<Self>(data))
    }

    #[inline]
    fn data(&self) -> Data<'_> {
        Data::Object(self.erase())
    }

    fn duplicate(&self) -> Self {
        *self
    }

    fn trace(&self, tracer: &mut dyn Tracer) {
        tracer.handle(self.erase());
    }
}
