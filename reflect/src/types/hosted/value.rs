//! One of a host's values as an argument or a result.

use std::fmt;
use std::rc::Rc;

use super::Reflection;
use super::layout::Layout;
use super::proxy::Proxy;
use crate::error::Result;
use crate::types::{Data, Parts, PartsMut, Reader, Reflect, Reflected, Type};
use crate::world::World;

/// A marker that names one type of a [`Reflection`]. Signatures are made of Rust types, so
/// [`Hosted`] needs one to say which of the host's types it holds.
pub trait HostedType: 'static {
    /// The reflection that knows the type.
    type Reflection: Reflection;

    /// The type that this marker names.
    fn hosted_type() -> <Self::Reflection as Reflection>::Type;
}

type ValueOf<T> = <<T as HostedType>::Reflection as Reflection>::Value;

/// A value of the type that `T` names, as an argument or a result of a function or an event.
///
/// Scripts get a copy. Rust's listeners of an event share the value that was broadcast.
pub struct Hosted<T: HostedType>(Rc<Proxy<T::Reflection>>);

impl<T: HostedType> Hosted<T> {
    /// Wraps a value, which must be of the type that `T` names. `world` is the one whose scripts get it.
    pub fn new(world: &World, value: Box<ValueOf<T>>) -> Self {
        Self(Rc::new(Proxy::owning(
            Layout::of(T::hosted_type()),
            value,
            world.resource().ok().cloned(),
        )))
    }

    /// The host's value.
    pub fn value(&self) -> &ValueOf<T> {
        self.0.value()
    }
}

// The `Rc` is reflected too, as an opaque value, so these name `Proxy`.
impl<T: HostedType> Reflect for Hosted<T> {
    const HOSTED: bool = true;

    fn type_of() -> Type {
        Layout::<T::Reflection>::of(T::hosted_type()).type_of()
    }

    fn read(data: Data<'_>, reader: &Reader<'_>) -> Result<Self> {
        let value = Layout::<T::Reflection>::of(T::hosted_type()).read(data, reader)?;
        Ok(Self::new(reader.world(), value))
    }

    fn data(&self) -> Data<'_> {
        Proxy::as_data(&self.0)
    }

    fn duplicate(&self) -> Self {
        Self(self.0.clone())
    }

    fn parts(&self) -> Parts<'_> {
        Proxy::as_parts(&self.0)
    }

    fn parts_mut(&mut self) -> PartsMut<'_> {
        if Rc::strong_count(&self.0) > 1
            && let Some(own) = Proxy::boxed_copy(&self.0).downcast()
        {
            self.0 = Rc::new(own);
        }
        Rc::get_mut(&mut self.0).map_or(PartsMut::None, Reflected::as_parts_mut)
    }
}

impl<T: HostedType> fmt::Debug for Hosted<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Hosted<{}>", Self::type_of())
    }
}
