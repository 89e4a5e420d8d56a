//! The trait of values that cross between Rust and scripts.

use std::any::Any;

use super::data::{Data, Values};
use super::description::Type;
use super::reader::Reader;
use crate::error::{Error, ErrorExt, Result};
use crate::world::Handle;

/// A type that can be a property, a parameter or a result.
///
/// Overlua implements it for the standard types, and `#[derive(Reflect)]` for yours. Its items
/// are hidden and may change, so do not implement it by hand.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot cross between Rust and scripts",
    label = "not a reflected type",
    note = "add `#[derive(Reflect)]` to a struct or enum of yours; refer to an object by `Handle<T>`"
)]
pub trait Reflect: Sized + 'static {
    /// How many values it takes up as the result of a call.
    #[doc(hidden)]
    const WIDTH: usize = 1;

    #[doc(hidden)]
    fn type_of() -> Type;

    /// Converts exactly, or fails with a message that lacks its subject.
    #[doc(hidden)]
    fn read(data: Data<'_>, reader: &Reader<'_>) -> Result<Self>;

    #[doc(hidden)]
    fn data(&self) -> Data<'_>;

    #[doc(hidden)]
    fn duplicate(&self) -> Self;

    /// Reports every handle within the value.
    #[doc(hidden)]
    fn trace(&self, _tracer: &mut dyn Tracer) {}

    /// One of the `WIDTH` values.
    #[doc(hidden)]
    #[inline]
    fn spread(&self, _index: usize) -> Data<'_> {
        self.data()
    }

    /// Reads the first `WIDTH` results of a call.
    #[doc(hidden)]
    #[inline]
    fn gather(values: &dyn Values, reader: &Reader<'_>) -> Result<Self> {
        read_result(values, 0, reader).map_err(|error| error.within("the result"))
    }
}

/// Reads one result, which must be there even if it is nil.
#[inline]
pub(super) fn read_result<T: Reflect>(
    values: &dyn Values,
    index: usize,
    reader: &Reader<'_>,
) -> Result<T> {
    let data = values.get(index, reader.world())?;
    if matches!(data, Data::Nil) && index >= values.count() {
        return Err(missing(T::type_of));
    }
    T::read(data, reader)
}

#[cold]
fn missing(type_of: fn() -> Type) -> Error {
    Error::about_value(format_args!("must be {}, got nothing", type_of().with_article()))
}

/// Receives the references that a value holds.
pub trait Tracer {
    /// A handle, which may be dead or of another world.
    fn handle(&mut self, handle: Handle);

    /// The handle in a `Shared`.
    fn shared(&mut self, _handle: Handle) {}
}

/// [`Reflect`] for a value whose type is known only at run time.
pub trait Reflected: Any {
    /// See [`Reflect::type_of`].
    fn reflected_type(&self) -> Type;
    /// See [`Reflect::data`].
    fn as_data(&self) -> Data<'_>;
    /// See [`Reflect::duplicate`].
    fn boxed_copy(&self) -> Box<dyn Reflected>;
    /// See [`Reflect::trace`].
    fn trace_into(&self, tracer: &mut dyn Tracer);
}

impl<T: Reflect> Reflected for T {
    fn reflected_type(&self) -> Type {
        T::type_of()
    }

    fn as_data(&self) -> Data<'_> {
        self.data()
    }

    fn boxed_copy(&self) -> Box<dyn Reflected> {
        Box::new(self.duplicate())
    }

    fn trace_into(&self, tracer: &mut dyn Tracer) {
        self.trace(tracer);
    }
}

impl dyn Reflected {
    /// The value, if it is a `T`.
    #[inline]
    pub fn downcast_ref<T: Any>(&self) -> Option<&T> {
        (self as &dyn Any).downcast_ref()
    }

    /// The value, if it is a `T`.
    #[inline]
    pub fn downcast_mut<T: Any>(&mut self) -> Option<&mut T> {
        (self as &mut dyn Any).downcast_mut()
    }
}
