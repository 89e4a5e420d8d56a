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
            let strict = de::Context::strict(reader);
            let error = match T::deserialize(de::Input(&value, &strict)) {
                Ok(read) => return Ok(Self(read)),
                Err(failure) => failure.0,
            };
            reader.is_loading().then(|| read_own_output(&value, reader)).flatten().ok_or(error)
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

/// Reads a saved value that has fields which its type writes and does not read, such as a struct's
/// `tag` or a `skip_deserializing` field. A field that the type no longer writes is still refused.
fn read_own_output<T: Serialize + DeserializeOwned>(
    value: &Value,
    reader: &Reader<'_>,
) -> Option<Serde<T>> {
    let context = de::Context::lenient(reader);
    let read = T::deserialize(de::Input(value, &context)).ok()?;
    let mut unknown = context.into_unknown();
    let mut pending = vec![read.serialize(ser::Output::SAVED).ok()?];
    while let Some(written) = pending.pop() {
        match written {
            Value::List(items) => pending.extend(items),
            Value::Map(entries) => {
                for (key, part) in entries {
                    if let Value::String(name) = &key {
                        unknown.remove(name);
                    }
                    pending.extend([key, part]);
                }
            }
            _ => {}
        }
    }
    unknown.is_empty().then_some(Serde(read))
}

impl<T: Serialize> Plain for Serde<T> {
    fn to_value(&self) -> Result<Cow<'_, Value>> {
        self.0.serialize(ser::Output::default()).map(Cow::Owned).map_err(|failure| failure.0)
    }

    fn to_saved_value(&self) -> Result<(Cow<'_, Value>, bool)> {
        if let Ok(value) = self.0.serialize(ser::Output::EXACT) {
            return Ok((Cow::Owned(value), false));
        }
        let value = self.0.serialize(ser::Output::SAVED).map_err(|failure| failure.0)?;
        Ok((Cow::Owned(value), true))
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
