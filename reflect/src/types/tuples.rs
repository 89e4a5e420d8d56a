//! Tuples, which are several values as the results or the arguments of a call.

use super::arguments::sealed;
use super::data::{Data, Values};
use super::description::Type;
use super::parts::{Outline, Parts, PartsMut, Record};
use super::reader::Reader;
use super::records::{read_fields, required};
use super::reflect::{Reflect, Reflected, Tracer, read_result};
use crate::dispatch::{Params, Val};
use crate::error::{ErrorExt, Result};

/// A tuple of up to twelve [`Reflect`] types: the parameters of a function or an event.
///
/// It is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a tuple of reflected types",
    note = "write no parameters as `()` and one as `(T,)`"
)]
pub trait Tuple: Reflect + sealed::SealedTuple {
    /// The same types as parameters taken by value.
    #[doc(hidden)]
    type Params: for<'a> Params<Args<'a> = Self>;

    /// Replaces one item, or fails and leaves it.
    #[doc(hidden)]
    fn set(&mut self, index: usize, data: Data<'_>, reader: &Reader<'_>) -> Result<()>;
}

const fn outline(len: usize) -> Outline {
    Outline { name: "", variant: None, names: &[], len }
}

macro_rules! tuple {
    ($($item:ident $index:tt),*) => {
        #[allow(unused_variables, clippy::unused_unit)]
        impl<$($item: Reflect),*> Reflect for ($($item,)*) {
            const WIDTH: usize = <[usize]>::len(&[$($index),*]);

            fn type_of() -> Type {
                Type::Tuple(vec![$($item::type_of()),*])
            }

            fn read(data: Data<'_>, reader: &Reader<'_>) -> Result<Self> {
                if let Some(copy) = reader.copy_of(data) {
                    return copy;
                }
                let outline = &const { outline(Self::WIDTH) };
                #[allow(unused_mut)]
                let mut slots = ($(None::<$item>,)*);
                read_fields(data, Self::type_of, outline, &mut [$(&mut slots.$index),*], reader)?;
                Ok(($(required(slots.$index, outline, $index, reader)?,)*))
            }

            fn parts(&self) -> Parts<'_> {
                Parts::Record(self)
            }

            fn parts_mut(&mut self) -> PartsMut<'_> {
                PartsMut::Record(self)
            }

            fn data(&self) -> Data<'_> {
                Data::Rust(self)
            }

            fn duplicate(&self) -> Self {
                ($(self.$index.duplicate(),)*)
            }

            fn trace(&self, tracer: &mut dyn Tracer) {
                $(self.$index.trace(tracer);)*
            }

            #[inline]
            fn spread(&self, index: usize) -> Data<'_> {
                match index {
                    $($index => self.$index.data(),)*
                    _ => Data::Nil,
                }
            }

            #[inline]
            fn gather(values: &dyn Values, reader: &Reader<'_>) -> Result<Self> {
                Ok(($(
                    read_result::<$item>(values, $index, reader)
                        .map_err(|error| error.within(format_args!("result {}", $index + 1)))?,
                )*))
            }
        }

        impl<$($item: Reflect),*> Record for ($($item,)*) {
            fn outline(&self) -> &'static Outline {
                &const { outline(Self::WIDTH) }
            }

            fn field(&self, index: usize) -> Option<&dyn Reflected> {
                match index {
                    $($index => Some(&self.$index),)*
                    _ => None,
                }
            }

            fn field_mut(&mut self, index: usize) -> Option<&mut dyn Reflected> {
                match index {
                    $($index => Some(&mut self.$index),)*
                    _ => None,
                }
            }
        }

        #[allow(unused_variables)]
        impl<$($item: Reflect),*> Tuple for ($($item,)*) {
            type Params = ($(Val<$item>,)*);

            fn set(&mut self, index: usize, data: Data<'_>, reader: &Reader<'_>) -> Result<()> {
                $(if index == $index {
                    self.$index = $item::read(data, reader)?;
                })*
                Ok(())
            }
        }
    };
}
crate::dispatch::for_each_arity!(tuple);
