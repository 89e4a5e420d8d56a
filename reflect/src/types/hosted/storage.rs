//! Where a host keeps the values of a property.

use super::Reflection;
use crate::error::Result;
use crate::registry::Class;
use crate::world::{Handle, World};

/// Where the values of one property are kept. It finds them through a resource of the world.
///
/// An object may lack the value. Scripts then read nil, and a view from before fails with
/// [`Disposed`](crate::ErrorKind::Disposed). A view finds its value anew on each use, so the values
/// may move at any time. An error of a method goes to the script.
pub trait Storage: Send + Sync + 'static {
    /// The reflection that knows the values' type.
    type Reflection: Reflection;
    /// The class that has the property.
    type Class: Class;

    /// The object's value, or `None` if it lacks one.
    fn get<'w>(
        &self,
        world: &'w World,
        object: Handle<Self::Class>,
    ) -> Result<Option<&'w <Self::Reflection as Reflection>::Value>>;

    /// The value that [`get`](Self::get) would give, which a script is about to change in place.
    /// This is the moment to mark it as changed.
    fn get_mut<'w>(
        &self,
        access: WriteAccess<'w>,
        object: Handle<Self::Class>,
    ) -> Result<Option<&'w mut <Self::Reflection as Reflection>::Value>>;

    /// Gives the object a whole value, or with `None` takes its value away. This may run scripts.
    fn set(
        &self,
        world: &mut World,
        object: Handle<Self::Class>,
        value: Option<Box<<Self::Reflection as Reflection>::Value>>,
    ) -> Result<()>;
}

/// The world as [`Storage::get_mut`] has it: all of it to read, and one resource to change.
///
/// A script's write is halfway done at that moment, so no other script may run.
#[derive(Debug)]
pub struct WriteAccess<'w>(pub(super) &'w mut World);

impl<'w> WriteAccess<'w> {
    /// The world, to read.
    #[inline]
    pub fn world(&self) -> &World {
        self.0
    }

    /// The world's resource of type `R`, to change.
    ///
    /// # Errors
    /// The world has no such resource.
    #[inline]
    pub fn into_resource<R: 'static>(self) -> Result<&'w mut R> {
        self.0.resource_mut()
    }
}
