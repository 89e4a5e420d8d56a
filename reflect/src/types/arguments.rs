//! Values that a host hands over by name, where a `&str` should do as well as a `String`.

use super::data::{Data, Values};
use super::reflect::{Reflect, Reflected};
use crate::error::Result;
use crate::world::World;

/// Keeps other crates from implementing the traits that derive from these.
pub(super) mod sealed {
    pub trait SealedValue {}
    impl<T: super::Reflect> SealedValue for T {}
    impl SealedValue for &str {}

    pub trait SealedTuple {}
}

/// A value that a host can hand to scripts: any [`Reflect`] type, or a `&str`.
///
/// It is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be handed to scripts",
    note = "add `#[derive(Reflect)]` to a struct or enum of yours; refer to an object by `Handle<T>`"
)]
pub trait IntoValue: sealed::SealedValue {
    #[doc(hidden)]
    fn to_data(&self) -> Data<'_>;

    #[doc(hidden)]
    fn into_boxed(self) -> Box<dyn Reflected>;
}

impl<T: Reflect> IntoValue for T {
    #[inline]
    fn to_data(&self) -> Data<'_> {
        self.data()
    }

    fn into_boxed(self) -> Box<dyn Reflected> {
        Box::new(self)
    }
}

impl IntoValue for &str {
    fn to_data(&self) -> Data<'_> {
        Data::Bytes(self.as_bytes())
    }

    fn into_boxed(self) -> Box<dyn Reflected> {
        Box::new(self.to_owned())
    }
}

/// The arguments of a call by name: a tuple of up to twelve [`IntoValue`] types.
///
/// It is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a tuple of arguments",
    note = "write no arguments as `()` and one as `(value,)`"
)]
pub trait Arguments: sealed::SealedTuple {
    #[doc(hidden)]
    fn length(&self) -> usize;

    #[doc(hidden)]
    fn argument(&self, index: usize) -> Data<'_>;
}

macro_rules! arguments {
    ($($item:ident $index:tt),*) => {
        impl<$($item),*> sealed::SealedTuple for ($($item,)*) {}

        impl<$($item: IntoValue),*> Arguments for ($($item,)*) {
            #[inline]
            fn length(&self) -> usize {
                <[usize]>::len(&[$($index),*])
            }

            #[inline]
            fn argument(&self, index: usize) -> Data<'_> {
                match index {
                    $($index => self.$index.to_data(),)*
                    _ => Data::Nil,
                }
            }
        }
    };
}
crate::dispatch::for_each_arity!(arguments);

/// [`Arguments`] as [`Values`].
pub struct Listed<'a>(pub &'a dyn Arguments);

impl Values for Listed<'_> {
    fn count(&self) -> usize {
        self.0.length()
    }

    fn get<'a>(&'a self, index: usize, _: &'a World) -> Result<Data<'a>> {
        Ok(self.0.argument(index))
    }
}

/// One value as [`Values`].
pub struct Single<'a>(pub Data<'a>);

impl Values for Single<'_> {
    fn count(&self) -> usize {
        1
    }

    #[inline]
    fn get<'a>(&'a self, index: usize, _: &'a World) -> Result<Data<'a>> {
        Ok(if index == 0 { self.0 } else { Data::Nil })
    }
}

/// A call's result as [`Values`]: a tuple is several.
pub struct Spread<'a, T>(pub &'a T);

impl<T: Reflect> Values for Spread<'_, T> {
    fn count(&self) -> usize {
        T::WIDTH
    }

    #[inline]
    fn get<'a>(&'a self, index: usize, _: &'a World) -> Result<Data<'a>> {
        Ok(if index < T::WIDTH { self.0.spread(index) } else { Data::Nil })
    }
}
