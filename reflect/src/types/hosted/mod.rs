//! Values that a host keeps in its own storage and describes with its own reflection, such as the
//! components of an ECS.
//!
//! Implement [`Reflection`] once for the reflection library, and [`Storage`] for each place that holds
//! values. [`ClassBuilder::hosted`](crate::ClassBuilder::hosted) then makes such a place a property.
//! Scripts get the same views of it as of any other property. They read and write in place, and they
//! ask for mutable access only to write. [`Hosted`] passes such a value to a function or an event.
//! The package `overlua-bevy` is a complete example.

mod layout;
mod parts;
mod property;
mod proxy;
mod read;
mod reflection;
mod shape;
mod storage;
mod value;

pub(crate) use property::{HostedProperty, Roots, hosted_property};
pub use reflection::Reflection;
pub use shape::{Fields, Shape};
pub use storage::{Storage, WriteAccess};
pub use value::{Hosted, HostedType};
