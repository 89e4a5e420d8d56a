//! Any serde type as plain data.

mod de;
mod ser;

use std::any::type_name;
use std::borrow::Cow;
use std::fmt;
use std::ops::{Deref, DerefMut};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::data::Data;
use super::description::Type;
use super::parts::{Parts, Plain};
use super::reader::Reader;
use super::reflect::Reflect;
use super::value::Value;
use crate::error::{Error, ErrorExt, Result};

/// Carries a serde type across as a plain table, for types that cannot derive [`Reflect`].
///
/// Scripts get a copy, not a view: to change a property of this type, they assign it whole.
///
/// ```
/// # use overlua_reflect as overlua;
/// use std::net::IpAddr;
/// use overlua::{Class, Serde};
///
/// #[derive(Class)]
/// struct Server {
///     #[property]
///     address: Serde<IpAddr>,
/// }
///
/// # let mut registry = overlua::Registry::new();
/// # registry.register::<Server>()?;
/// # let mut world = overlua::World::new(registry);
/// let server = world.spawn(Server { address: Serde([192, 0, 2, 1].into()) })?;
/// world.set_property(server, "address", "::1")?;
/// assert!(world.get(server)?.address.is_loopback());
/// # Ok::<(), overlua::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
// `#[property(serde)]` treats a field of type `T` as one of this type.
#[repr(transparent)]
pub struct Serde<T>(pub T);

impl<T> Deref for Serde<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for Serde<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

impl<T: Serialize + DeserializeOwned + Clone + 'static> Reflect for Serde<T> {
    fn type_of() -> Type {
        Type::Serde(type_name::<T>())
    }

    fn read(data: Data<'_>, reader: &Reader<'_>) -> Result<Self> {
        reader.copy_of(data).unwrap_or_else(|| {
            let value = Value::read(data, reader)?;
            T::deserialize(de::Input(&value, reader)).map(Self).map_err(|failure| failure.0)
        })
    }

    fn data(&self) -> Data<'_> {
        Data::Rust(self)
    }

    fn duplicate(&self) -> Self {
        self.clone()
    }

    fn parts(&self) -> Parts<'_> {
        Parts::Plain(self)
    }
}

impl<T: Serialize> Plain for Serde<T> {
    fn to_value(&self) -> Result<Cow<'_, Value>> {
        self.0.serialize(ser::Output::default()).map(Cow::Owned).map_err(|failure| failure.0)
    }

    fn to_exact_value(&self) -> Option<Cow<'_, Value>> {
        self.0.serialize(ser::Output::EXACT).ok().map(Cow::Owned)
    }
}

/// An [`Error`] as serde sees it, which keeps serde's traits out of the public API.
#[derive(Debug)]
pub struct Failure(Error);

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for Failure {}

impl serde::ser::Error for Failure {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self(Error::about_value(format_args!("cannot be serialized: {message}")))
    }
}

impl serde::de::Error for Failure {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self(Error::about_value(format_args!("is refused: {message}")))
    }
}
