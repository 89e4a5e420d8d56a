//! Types that scripts see as a string or a number, and boxes, which they do not see.

use std::borrow::Cow;
use std::ops::{Deref, DerefMut};
use std::time::Duration;

use super::data::Data;
use super::description::Type;
use super::parts::{Parts, PartsMut, Plain};
use super::reader::Reader;
use super::reflect::{Reflect, Tracer, Unseen};
use super::value::Value;
use crate::error::Result;

/// Bytes that scripts see as one string, where a `Vec<u8>` is a list of numbers.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Bytes(pub Vec<u8>);

// One impl for every `Into<Vec<u8>>` would rule out the conversion back.
macro_rules! bytes_from {
    ($(<$(const $length:ident)?> $source:ty),*) => {$(
        impl<$(const $length: usize)?> From<$source> for Bytes {
            fn from(bytes: $source) -> Self {
                Self(bytes.into())
            }
        }
    )*};
}
bytes_from!(<> Vec<u8>, <> &[u8], <const N> [u8; N], <const N> &[u8; N], <> String, <> &str);

impl From<Bytes> for Vec<u8> {
    fn from(bytes: Bytes) -> Self {
        bytes.0
    }
}

impl AsRef<[u8]> for Bytes {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Deref for Bytes {
    type Target = Vec<u8>;

    fn deref(&self) -> &Vec<u8> {
        &self.0
    }
}

impl DerefMut for Bytes {
    fn deref_mut(&mut self) -> &mut Vec<u8> {
        &mut self.0
    }
}

impl Reflect for Bytes {
    fn type_of() -> Type {
        Type::Bytes
    }

    fn read(data: Data<'_>, reader: &Reader<'_>) -> Result<Self> {
        match data {
            Data::Bytes(bytes) => Ok(bytes.into()),
            other => read_plain(other, reader),
        }
    }

    #[inline]
    fn data(&self) -> Data<'_> {
        Data::Bytes(self)
    }

    fn duplicate(&self) -> Self {
        self.clone()
    }
}

/// Reads a Rust value that stands for a plain string or number, and refuses any other value.
#[cold]
pub(super) fn read_plain<T: Reflect>(data: Data<'_>, reader: &Reader<'_>) -> Result<T> {
    if let Data::Rust(value) = data
        && let Parts::Plain(plain) = value.as_parts()
    {
        let value = plain.to_value()?;
        if !matches!(value.data(), Data::Rust(_)) {
            return T::read(value.data(), reader);
        }
    }
    match data.pointee(reader.world()) {
        Some(pointee) => T::read(pointee, reader),
        None => Err(reader.mismatch::<T>(data)),
    }
}

impl Reflect for char {
    fn type_of() -> Type {
        Type::Char
    }

    fn read(data: Data<'_>, reader: &Reader<'_>) -> Result<Self> {
        let Data::Bytes(bytes) = data else { return read_plain(data, reader) };
        let parsed = str::from_utf8(bytes).ok().and_then(|text| text.parse().ok());
        parsed.ok_or_else(|| reader.mismatch::<Self>(data))
    }

    /// A `char` holds no UTF-8 to lend, so one beyond ASCII is encoded when it crosses.
    fn data(&self) -> Data<'_> {
        static ASCII: [u8; 128] = {
            let (mut bytes, mut code) = ([0; 128], 0);
            while code < bytes.len() {
                bytes[code] = code as u8;
                code += 1;
            }
            bytes
        };
        ASCII.get(*self as usize).map_or(Data::Rust(self), |c| Data::Bytes(std::slice::from_ref(c)))
    }

    fn duplicate(&self) -> Self {
        *self
    }

    fn parts(&self) -> Parts<'_> {
        Parts::Plain(self)
    }
}

impl Plain for char {
    fn to_value(&self) -> Result<Cow<'_, Value>> {
        Ok(Cow::Owned(Value::String(self.to_string())))
    }
}

/// Reads seconds with nine decimals and an `s`, as a save has them where a float would round.
fn saved_duration(text: &str) -> Option<Duration> {
    let (seconds, nanoseconds) = text.strip_suffix('s')?.split_once('.')?;
    let nanoseconds = Some(nanoseconds).filter(|digits| digits.len() == 9)?;
    Some(Duration::new(seconds.parse().ok()?, nanoseconds.parse().ok()?))
}

impl Reflect for Duration {
    const SCALAR: bool = true;

    fn type_of() -> Type {
        Type::Duration
    }

    fn read(data: Data<'_>, reader: &Reader<'_>) -> Result<Self> {
        let value = match data {
            Data::Int(seconds) => seconds.try_into().ok().map(Self::from_secs),
            // `Duration::MAX` rounds up on its way out, and has to come back.
            Data::Float(seconds) if seconds == Self::MAX.as_secs_f64() => Some(Self::MAX),
            Data::Float(seconds) => Self::try_from_secs_f64(seconds).ok(),
            _ => reader.saved_text(data).and_then(saved_duration),
        };
        value.ok_or_else(|| reader.mismatch::<Self>(data))
    }

    #[inline]
    fn data(&self) -> Data<'_> {
        Data::Float(self.as_secs_f64())
    }

    fn unseen(&self) -> Option<Unseen> {
        let returns =
            *self == Self::MAX || Self::try_from_secs_f64(self.as_secs_f64()) == Ok(*self);
        (!returns).then_some(Unseen::Duration(*self))
    }

    fn duplicate(&self) -> Self {
        *self
    }
}

impl<T: Reflect> Reflect for Box<T> {
    const WIDTH: usize = T::WIDTH;
    const HOSTED: bool = T::HOSTED;

    fn type_of() -> Type {
        T::type_of()
    }

    fn read(data: Data<'_>, reader: &Reader<'_>) -> Result<Self> {
        T::read(data, reader).map(Box::new)
    }

    #[inline]
    fn data(&self) -> Data<'_> {
        T::data(self)
    }

    fn unseen(&self) -> Option<Unseen> {
        T::unseen(self)
    }

    fn duplicate(&self) -> Self {
        Box::new(T::duplicate(self))
    }

    fn trace(&self, tracer: &mut dyn Tracer) {
        T::trace(self, tracer);
    }

    fn parts(&self) -> Parts<'_> {
        T::parts(self)
    }

    fn parts_mut(&mut self) -> PartsMut<'_> {
        T::parts_mut(self)
    }

    fn spread(&self, index: usize) -> Data<'_> {
        T::spread(self, index)
    }

    fn gather(values: &dyn super::data::Values, reader: &Reader<'_>) -> Result<Self> {
        T::gather(values, reader).map(Box::new)
    }
}
