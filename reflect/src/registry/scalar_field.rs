//! Properties that are plain numbers or truth values, which need no dynamic call to reach.

use std::any::TypeId;
use std::ptr::NonNull;

use crate::types::{Data, Reflect};

/// Where such a property lies in the objects of one class.
#[derive(Clone, Copy)]
pub(crate) struct ScalarField {
    /// From an object's header.
    pub(super) offset: usize,
    pub(super) kind: ScalarKind,
    /// Whether storing a value is all that an assignment has to do.
    pub(super) writable: bool,
}

macro_rules! kinds {
    ($($kind:ident $ty:ident),*) => {
        /// The types whose every value is a [`Data`] that borrows nothing.
        #[derive(Clone, Copy)]
        pub(super) enum ScalarKind {
            $($kind),*
        }

        impl ScalarKind {
            pub(super) fn of<T: 'static>() -> Option<Self> {
                Self::of_id(TypeId::of::<T>())
            }

            pub(super) fn of_id(wanted: TypeId) -> Option<Self> {
                let kinds = [$((TypeId::of::<$ty>(), Self::$kind)),*];
                kinds.into_iter().find(|(id, _)| *id == wanted).map(|(_, kind)| kind)
            }
        }

        impl ScalarField {
            /// # Safety
            /// `header` is that of an object of this field's class, whose value may be read for `'a`.
            #[inline(always)]
            pub(crate) unsafe fn get<'a>(self, header: NonNull<u8>) -> Data<'a> {
                // SAFETY: the offset leads to a field of the kind's type.
                unsafe {
                    let place = header.add(self.offset);
                    match self.kind {
                        $(ScalarKind::$kind => place.cast::<$ty>().as_ref().data(),)*
                    }
                }
            }

            /// Stores `data` and returns true, if that is allowed and it needs no further check.
            ///
            /// # Safety
            /// `header` is that of an object of this field's class, whose value may be written.
            #[inline(always)]
            pub(crate) unsafe fn set(self, header: NonNull<u8>, data: Data<'_>) -> bool {
                // SAFETY: the offset leads to a field of the kind's type.
                self.writable && unsafe {
                    let place = header.add(self.offset);
                    match self.kind {
                        $(ScalarKind::$kind => place.cast::<$ty>().as_mut().set_scalar(data),)*
                    }
                }
            }
        }
    };
}
kinds!(Bool bool, I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, F32 f32, F64 f64);
