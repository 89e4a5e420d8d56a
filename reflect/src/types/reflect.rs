//! The trait of values that cross between Rust and scripts.

use std::any::Any;
use std::time::Duration;

use super::data::{Data, Values};
use super::description::Type;
use super::parts::{Convert, Parts, PartsMut};
use super::reader::Reader;
use crate::error::{Error, ErrorExt, Result};
use crate::world::Handle;

/// A type that can be a property, a parameter or a result.
///
/// Overlua implements it for the standard types, and [the derive](macro@crate::Reflect) for yours.
/// Its items are hidden and may change, so do not implement it by hand.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot cross between Rust and scripts",
    label = "not a reflected type",
    note = "add `#[derive(Reflect)]` to a struct or enum of yours; refer to an object by `Handle<T>`",
    note = "a type of another crate crosses as a copy by serde, with `#[property(serde)]` or \
            `Serde<T>`; or by reference as `Opaque<T>`, after `Registry::export_type`",
    note = "a plain function can keep a reference from scripts with `#[overridable(hide(name))]`"
)]
pub trait Reflect: Sized + 'static {
    /// How many values it takes up as the result of a call.
    #[doc(hidden)]
    const WIDTH: usize = 1;

    /// Whether every value is a number or a truth value.
    #[doc(hidden)]
    const SCALAR: bool = false;

    /// Whether [`data`](Self::data) and [`parts`](Self::parts) may run a host's own reflection. A type
    /// that passes those on to another must pass this on too.
    #[doc(hidden)]
    const HOSTED: bool = false;

    #[doc(hidden)]
    fn type_of() -> Type;

    /// Converts exactly, or fails with a message that lacks its subject.
    #[doc(hidden)]
    fn read(data: Data<'_>, reader: &Reader<'_>) -> Result<Self>;

    /// What [`read`](Self::read) gives for an integer, if the type has a shortcut and it fits.
    #[doc(hidden)]
    #[inline]
    fn from_integer(_value: i64) -> Option<Self> {
        None
    }

    #[doc(hidden)]
    fn data(&self) -> Data<'_>;

    #[doc(hidden)]
    fn duplicate(&self) -> Self;

    /// What [`data`](Self::data) cannot show of this value, apart from its parts.
    #[doc(hidden)]
    #[inline]
    fn unseen(&self) -> Option<Unseen> {
        None
    }

    /// Reports every handle within the value.
    #[doc(hidden)]
    fn trace(&self, _tracer: &mut dyn Tracer) {}

    #[doc(hidden)]
    #[inline]
    fn parts(&self) -> Parts<'_> {
        Parts::None
    }

    #[doc(hidden)]
    #[inline]
    fn parts_mut(&mut self) -> PartsMut<'_> {
        PartsMut::None
    }

    /// Takes the value of a number or truth value that needs no further check. Returns false,
    /// with no change, if only `read` can decide.
    #[doc(hidden)]
    #[inline]
    fn set_scalar(&mut self, _data: Data<'_>) -> bool {
        false
    }

    /// The field with this name, if this is a struct and the field's type is [`SCALAR`](Self::SCALAR).
    /// It may decline any field, runs none of the host's code, and never panics.
    #[doc(hidden)]
    #[inline]
    fn scalar_field(&self, _name: &[u8]) -> Option<Data<'_>> {
        None
    }

    /// [`set_scalar`](Self::set_scalar) on a field that [`scalar_field`](Self::scalar_field) gives.
    #[doc(hidden)]
    #[inline]
    fn set_scalar_field(&mut self, _name: &[u8], _data: Data<'_>) -> bool {
        false
    }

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

/// What a value has beyond what scripts see, so that a save must keep it or report it.
#[derive(Clone, Copy)]
pub enum Unseen {
    /// A `Some` around what crosses as nil, which comes back as `None`.
    SomeNil,
    /// A duration that a float of seconds would round.
    Duration(Duration),
}

/// Receives the references that a value holds.
pub trait Tracer {
    /// A handle, which may be dead or of another world.
    fn handle(&mut self, handle: Handle);

    /// The handle in a `Shared`.
    fn shared(&mut self, _handle: Handle) {}

    /// An event or a delegate: the address of its listeners, and how many clones share them.
    fn event(&mut self, _identity: usize, _clones: usize) {}
}

/// [`Reflect`] for a value whose type is known only at run time.
pub trait Reflected: Any {
    /// See [`Reflect::type_of`].
    fn reflected_type(&self) -> Type;
    /// See [`Reflect::data`].
    fn as_data(&self) -> Data<'_>;
    /// See [`Reflect::unseen`].
    fn as_unseen(&self) -> Option<Unseen> {
        None
    }
    /// See [`Reflect::duplicate`].
    fn boxed_copy(&self) -> Box<dyn Reflected>;
    /// See [`Reflect::trace`].
    fn trace_into(&self, tracer: &mut dyn Tracer);
    /// See [`Reflect::parts`].
    fn as_parts(&self) -> Parts<'_>;
    /// See [`Reflect::parts_mut`].
    fn as_parts_mut(&mut self) -> PartsMut<'_>;
    /// See [`Reflect::set_scalar`].
    fn store_scalar(&mut self, data: Data<'_>) -> bool;
    /// See [`Reflect::HOSTED`]. A value whose type is known only at run time counts as hosted.
    fn is_hosted(&self) -> bool {
        true
    }
    /// See [`Reflect::scalar_field`].
    fn load_scalar_field(&self, _name: &[u8]) -> Option<Data<'_>> {
        None
    }
    /// See [`Reflect::set_scalar_field`].
    fn store_scalar_field(&mut self, _name: &[u8], _data: Data<'_>) -> bool {
        false
    }
    /// Converts into the type of this value.
    fn converter(&self) -> Convert;
    /// Trades places with a value of the same type.
    fn exchange(&mut self, other: &mut dyn Reflected);
}

impl<T: Reflect> Reflected for T {
    fn reflected_type(&self) -> Type {
        T::type_of()
    }

    fn as_data(&self) -> Data<'_> {
        self.data()
    }

    fn as_unseen(&self) -> Option<Unseen> {
        self.unseen()
    }

    fn boxed_copy(&self) -> Box<dyn Reflected> {
        Box::new(self.duplicate())
    }

    fn trace_into(&self, tracer: &mut dyn Tracer) {
        self.trace(tracer);
    }

    fn as_parts(&self) -> Parts<'_> {
        self.parts()
    }

    fn as_parts_mut(&mut self) -> PartsMut<'_> {
        self.parts_mut()
    }

    fn store_scalar(&mut self, data: Data<'_>) -> bool {
        self.set_scalar(data)
    }

    fn is_hosted(&self) -> bool {
        T::HOSTED
    }

    fn load_scalar_field(&self, name: &[u8]) -> Option<Data<'_>> {
        self.scalar_field(name)
    }

    fn store_scalar_field(&mut self, name: &[u8], data: Data<'_>) -> bool {
        self.set_scalar_field(name, data)
    }

    fn converter(&self) -> Convert {
        Convert::Rust(convert::<T>)
    }

    fn exchange(&mut self, other: &mut dyn Reflected) {
        if let Some(other) = other.downcast_mut() {
            std::mem::swap(self, other);
        }
    }
}

/// Converts into `T`.
pub(crate) fn convert<T: Reflect>(
    data: Data<'_>,
    reader: &Reader<'_>,
) -> Result<Box<dyn Reflected>> {
    Ok(Box::new(T::read(data, reader)?))
}

impl dyn Reflected {
    /// The value, if it is a `T`.
    #[inline]
    pub fn downcast<T: Any>(self: Box<Self>) -> Option<T> {
        (self as Box<dyn Any>).downcast().ok().map(|value| *value)
    }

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
