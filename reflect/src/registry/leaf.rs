//! What `#[functions]` asks about types, to tell whether a method can run no code but its own.

use std::any::TypeId;
use std::marker::PhantomData;
use std::ops::Deref;

/// Answers questions about a type that a macro cannot name.
pub struct TypeProbe<T: ?Sized>(PhantomData<T>);

macro_rules! is_one_of {
    ($($ty:ty),*) => { [$(TypeId::of::<$ty>()),*].contains(&TypeId::of::<T>()) };
}

impl<T: ?Sized + 'static> TypeProbe<T> {
    /// The probe of a type with a name.
    pub const NEW: Self = Self(PhantomData);

    /// The probe of a place. The function is never called.
    pub fn of<S>(_: impl FnOnce(&S) -> *const T) -> Self {
        Self::NEW
    }

    /// Whether it is a number or a boolean.
    pub fn is_primitive(&self) -> bool {
        self.is_integer() || self.is_float() || is_one_of!(bool)
    }

    /// Whether it is an integer.
    pub fn is_integer(&self) -> bool {
        is_one_of!(i8, i16, i32, i64, isize, u8, u16, u32, u64, usize)
    }

    /// Whether it is a number that can be negative.
    pub fn is_signed(&self) -> bool {
        self.is_float() || is_one_of!(i8, i16, i32, i64, isize)
    }

    /// Whether it is a float.
    pub fn is_float(&self) -> bool {
        is_one_of!(f32, f64)
    }
}

impl<T: ?Sized + Deref> TypeProbe<T> {
    /// Whether the type has a `Deref`. For one without, a call finds [`NoDeref`].
    pub fn derefs(self) -> bool {
        true
    }
}

/// The other answer to [`TypeProbe::derefs`].
pub trait NoDeref {
    /// False.
    fn derefs(&self) -> bool {
        false
    }
}

impl<T: ?Sized> NoDeref for TypeProbe<T> {}

/// Makes a place of a constant, for [`TypeProbe::of`].
pub fn pointer_to<T: ?Sized>(value: &T) -> *const T {
    value
}
