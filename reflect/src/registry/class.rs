//! The traits that make a Rust type a class.

use std::any::TypeId;
use std::marker::PhantomData;

use super::class_info::ClassInfo;
use super::spec::ClassSpec;
use crate::types::{ClassRef, Type};

/// A type whose values live in a [`World`](crate::World) as objects.
///
/// [Derive it](macro@crate::Class), or implement [`Describe`](crate::Describe) to do
/// without macros.
///
/// # Safety
/// Dispatch trusts the hidden items, so only the derive may implement this trait.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a class",
    note = "add `#[derive(Class)]` to `{Self}`"
)]
pub unsafe trait Class: Sized + 'static {
    /// The name that scripts and tools know the class by.
    const NAME: &'static str;

    /// The direct base, or [`NoBase`].
    #[doc(hidden)]
    type Base: 'static;

    /// How many bases it has.
    #[doc(hidden)]
    const DEPTH: usize;

    /// How many slots its bases have.
    #[doc(hidden)]
    const FIRST_SLOT: usize;

    /// How many slots it has, with those of its bases.
    #[doc(hidden)]
    const SLOTS: usize;

    #[doc(hidden)]
    fn describe() -> ClassSpec;
}

/// `Self` is the class `B`, or derives from it at any distance.
///
/// # Safety
/// An object of class `Self` is used as a `B`, so only the derive may implement this trait.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not derive from `{B}`",
    note = "a class derives from the type of its `#[base]` field, and from that type's bases"
)]
pub unsafe trait Inherits<B>: Class {}

/// A class whose description includes its `#[functions]` block.
///
/// # Safety
/// Typed calls trust that block's slots, so only the derive may implement this trait.
#[diagnostic::on_unimplemented(
    message = "`#[functions]` needs `#[derive(Class)]` on `{Self}`",
    note = "a class that implements `Describe` declares its functions in `members`"
)]
pub unsafe trait Derived: Class {}

/// What a [`Handle`](crate::Handle) can refer to: a class, an [`Interface`](crate::Interface), or
/// [`AnyClass`].
///
/// The macros implement it. Its items are hidden and may change, so do not implement it by hand.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a class",
    note = "add `#[derive(Class)]` to `{Self}`"
)]
pub trait Kind: 'static {
    /// Whether objects of `class` are of this kind.
    #[doc(hidden)]
    fn accepts(class: &ClassInfo) -> bool;

    #[doc(hidden)]
    fn object_type() -> Type;
}

#[diagnostic::do_not_recommend]
impl<T: Class> Kind for T {
    #[inline]
    fn accepts(class: &ClassInfo) -> bool {
        class.type_at(T::DEPTH) == Some(TypeId::of::<T>())
    }

    fn object_type() -> Type {
        Type::Object(Some(ClassRef::of::<T>()))
    }
}

/// The kind of every object. `Handle` alone means `Handle<AnyClass>`.
#[derive(Clone, Copy, Debug)]
pub enum AnyClass {}

impl Kind for AnyClass {
    #[inline]
    fn accepts(_: &ClassInfo) -> bool {
        true
    }

    fn object_type() -> Type {
        Type::Object(None)
    }
}

/// The base of a root class.
pub enum NoBase {}

/// What a `#[functions]` block adds to the class `T`.
pub struct Functions<T> {
    slots: usize,
    declare: fn(&mut ClassSpec),
    class: PhantomData<fn(T) -> T>,
}

impl<T> Functions<T> {
    /// # Safety
    /// `declare` adds functions written for `T`, of which `slots` are overridable.
    pub const unsafe fn new(slots: usize, declare: fn(&mut ClassSpec)) -> Self
    where
        T: Derived,
    {
        Self { slots, declare, class: PhantomData }
    }

    /// How many overridable functions the block declares.
    pub const fn slots(self) -> usize {
        self.slots
    }

    /// Adds the functions to the description of `T`.
    pub fn declare(self, spec: &mut ClassSpec) {
        (self.declare)(spec);
    }
}

/// The fallback for a class without a `#[functions]` block, whose inherent constant would win.
pub trait NoFunctions: Sized {
    /// No functions.
    const ONE_FUNCTIONS_BLOCK_PER_CLASS: Functions<Self> =
        Functions { slots: 0, declare: |_| {}, class: PhantomData };
}

impl<T> NoFunctions for T {}

/// Finds out by method resolution which optional traits a class has.
pub struct Probe<T>(pub PhantomData<T>);

/// Chosen for `(&Probe<T>)` when `T: Default`.
pub trait WithDefault {
    /// Lets scripts spawn the class.
    fn allow_default(&self, spec: &mut ClassSpec);
}

impl<T: Class + Default> WithDefault for Probe<T> {
    fn allow_default(&self, spec: &mut ClassSpec) {
        spec.default::<T>();
    }
}

/// Chosen for `(&Probe<T>)` otherwise.
pub trait WithoutDefault {
    /// Does nothing.
    fn allow_default(&self, _: &mut ClassSpec) {}
}

impl<T> WithoutDefault for &Probe<T> {}
