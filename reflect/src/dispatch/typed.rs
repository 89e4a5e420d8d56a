//! Typed calls through a table, and the adapters between typed and dynamic calls.

use std::marker::PhantomData;
use std::mem::transmute;

use super::frame::{Frame, no_reply};
use super::params::{Params, call_with};
use super::table::{Entry, Erased, Site};
use crate::error::{Error, ErrorFault, Result};
use crate::registry::{Class, FunctionInfo, Inherits};
use crate::types::{Data, Reader, Reflect, Values};
use crate::world::{Base, Handle, Object, Reach, This, World};

/// A native body or a thunk.
pub type Body<P, R> = for<'w, 'a> fn(&'w mut World, Site, <P as Params>::Args<'a>) -> Result<R>;

/// An overridable method that `T` declares, with its signature.
pub struct Slot<T, P, R>(usize, PhantomData<*mut (T, P, R)>);

/// An overridable function of `T` that has no receiver.
pub struct StaticSlot<T, P, R>(Slot<T, P, R>);

impl<T, P, R> Clone for Slot<T, P, R> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, P, R> Copy for Slot<T, P, R> {}

impl<T: Class, P, R> Slot<T, P, R> {
    /// # Safety
    /// The `own`th overridable function that `T` declares is a method with this signature.
    pub const unsafe fn new(own: usize) -> Self {
        Self(T::FIRST_SLOT + own, PhantomData)
    }

    pub(crate) fn index(&self) -> usize {
        self.0
    }
}

impl<T: Class, P, R> StaticSlot<T, P, R> {
    /// # Safety
    /// The `own`th overridable function that `T` declares has this signature and no receiver.
    pub const unsafe fn new(own: usize) -> Self {
        Self(Slot(T::FIRST_SLOT + own, PhantomData))
    }
}

/// # Safety
/// `entry` has the signature `P`, `R`. If its function has a receiver, `object` is alive in
/// `world`, and the entry's offset is right for its class.
#[inline(always)]
unsafe fn call<P: Params, R>(
    world: &mut World,
    object: Option<&Object>,
    entry: *const Entry,
    args: P::Args<'_>,
) -> Result<R> {
    // SAFETY: the pointer was erased from this very type. The entry is not used after the call
    // begins, when its table may be replaced.
    let (body, site) = unsafe {
        (transmute::<Erased, Body<P, R>>((*entry).pointer()), Site::new(object, &*entry))
    };
    body(world, site, args)
}

/// What the functions of `B` can be called on: a [`This`] or its [`Base`].
#[diagnostic::on_unimplemented(
    message = "this function of `{B}` is called on a `This`, not on `{Self}`",
    note = "call it on `world.get_mut(handle)?`, or take `mut this: This<Self>` in place of `&self`"
)]
pub trait Receiver<B: Class> {
    /// Calls an overridable method.
    fn __dispatch<P: Params, R>(&mut self, slot: Slot<B, P, R>, args: P::Args<'_>) -> Result<R>;
    /// The object as a `B`, for a function that is not overridable.
    fn __this(&mut self) -> Result<This<'_, B>>;
}

impl<B: Class, T: Inherits<B>> Receiver<B> for This<'_, T> {
    #[inline(always)]
    fn __dispatch<P: Params, R>(&mut self, slot: Slot<B, P, R>, args: P::Args<'_>) -> Result<R> {
        let (world, object) = This::live(self)?;
        // SAFETY: the object is a `B`, so its table has the slot, with the slot's signature.
        unsafe { call::<P, R>(world, Some(object), object.table_ref().entry(slot.0), args) }
    }

    #[inline]
    fn __this(&mut self) -> Result<This<'_, B>> {
        let (world, object) = This::live(self)?;
        // SAFETY: the object is a `B`, and `live` checked the world.
        Ok(unsafe { This::new(world, object.clone()) })
    }
}

impl<B: Class, T: Inherits<B, Base: Inherits<B>>> Receiver<B> for Base<'_, '_, T> {
    fn __dispatch<P: Params, R>(&mut self, slot: Slot<B, P, R>, args: P::Args<'_>) -> Result<R> {
        let (world, object) = This::live(Base::this(self))?;
        let class = object.class();
        let above = class.ancestor(T::DEPTH - 1).function_in_slot(slot.0);
        let entry = above
            .and_then(|f| Some(Entry::native(f.typed()?.native, class.offset(f.depth))))
            .expect("a base that inherits a slot has a typed body for it");
        // SAFETY: every body in one slot has its signature, and the offset is this class's.
        unsafe { call::<P, R>(world, Some(object), &entry, args) }
    }

    fn __this(&mut self) -> Result<This<'_, B>> {
        Base::this(self).__this()
    }
}

/// Calls an overridable function that has no receiver.
pub fn dispatch_static<T: Class, P: Params, R>(
    world: &mut World,
    slot: StaticSlot<T, P, R>,
    args: P::Args<'_>,
) -> Result<R> {
    let table = world.class_table(world.registry().class_of::<T>()?.index());
    // SAFETY: the table is `T`'s, and the function takes no object.
    unsafe { call::<P, R>(world, None, table.entry(slot.0.0), args) }
}

/// Calls the function at `index` of an object's class, which the caller does not know.
pub fn call_dynamic<P: Params, R: Reflect>(
    world: &mut World,
    object: Handle,
    index: usize,
    args: P::Args<'_>,
) -> Result<R> {
    TypedFrame::<P, R>::run(args, |frame| world.invoke(object, index, Reach::Top, frame))
}

/// Serves a dynamic caller through a dynamic callee, with all values in the function's own types.
pub(crate) type Relay = fn(&mut World, &FunctionInfo, &mut dyn Frame, Callee<'_>) -> Result<()>;

pub(crate) type Callee<'a> = &'a dyn Fn(&mut World, &mut dyn Frame) -> Result<()>;

pub(crate) fn relay<P: Params, R: Reflect>(
    world: &mut World,
    function: &FunctionInfo,
    frame: &mut dyn Frame,
    callee: Callee<'_>,
) -> Result<()> {
    call_with::<P, R>(world, function, frame, |world, args| {
        TypedFrame::<P, R>::run(args, |typed| callee(world, typed))
    })
}

/// The adapters that all functions of one signature share.
#[derive(Clone, Copy)]
pub(crate) struct Signature {
    /// Typed caller to dynamic override.
    pub(crate) thunk: Erased,
    /// Dynamic caller to typed body.
    pub(crate) invoke: Invoke,
    /// The same for arguments that are at hand. It declines if they do not convert.
    pub(crate) direct: Direct,
}

/// Takes the results of a direct call to a native body, one after the other.
pub trait Give {
    /// Takes a result.
    fn give(&self, world: &World, result: &Data<'_>) -> Result<()>;
}

/// How a direct call to a native body has gone. It fits into two registers.
pub enum Answer {
    /// The one result is this integer, which has yet to be given.
    Integer(i64),
    /// So many results have been given.
    Given(usize),
    /// The body has failed, or a result could not be given.
    Failed(Error),
    /// Nothing has run or changed.
    Declined,
}

type Direct = unsafe fn(&mut World, &Object, &Entry, &[Data<'_>], &dyn Give) -> Answer;

type Invoke =
    unsafe fn(&mut World, Option<&Object>, &Entry, &FunctionInfo, &mut dyn Frame) -> Result<()>;

impl Signature {
    pub(crate) fn of<P: Params, R: Reflect>() -> Self {
        Self {
            thunk: Self::erase::<P, R>(thunk::<P, R>),
            invoke: invoke::<P, R>,
            direct: direct::<P, R>,
        }
    }

    pub(crate) fn erase<P: Params, R>(body: Body<P, R>) -> Erased {
        // SAFETY: function pointers have one size, and `call` restores the type before any use.
        unsafe { transmute::<Body<P, R>, Erased>(body) }
    }
}

/// # Safety
/// As for [`call`].
unsafe fn invoke<P: Params, R: Reflect>(
    world: &mut World,
    object: Option<&Object>,
    entry: &Entry,
    function: &FunctionInfo,
    frame: &mut dyn Frame,
) -> Result<()> {
    // SAFETY: converting arguments only reads the world, so the caller's promise still holds.
    call_with::<P, R>(world, function, frame, |world, args| unsafe {
        call::<P, R>(world, object, entry, args)
    })
}

/// # Safety
/// As for [`call`].
unsafe fn direct<P: Params, R: Reflect>(
    world: &mut World,
    object: &Object,
    entry: &Entry,
    arguments: &[Data<'_>],
    give: &dyn Give,
) -> Answer {
    let Some(mut held) = P::read_direct(arguments, world) else { return Answer::Declined };
    // SAFETY: converting arguments only reads the world, so the caller's promise still holds.
    let result = match unsafe { call::<P, R>(world, Some(object), entry, P::lend(&mut held)) } {
        Ok(result) => result,
        Err(error) => return Answer::Failed(error.returned_by_body()),
    };
    if R::WIDTH == 1
        && let Data::Int(value) = result.spread(0)
    {
        return Answer::Integer(value);
    }
    let given = (0..R::WIDTH).try_for_each(|index| give.give(world, &result.spread(index)));
    given.map_or_else(Answer::Failed, |()| Answer::Given(R::WIDTH))
}

fn thunk<P: Params, R: Reflect>(world: &mut World, site: Site, args: P::Args<'_>) -> Result<R> {
    // SAFETY: only `call` makes sites, and it passes them straight here. Its caller pins the object.
    let (handler, object) = unsafe { site.target() };
    let handler = handler.ok_or_else(no_reply)?;
    if P::WRITES_BACK {
        let object = object.map(|object| object.handle(world.id()));
        return TypedFrame::<P, R>::run(args, |frame| handler.call(world, object, frame));
    }
    let mut result = None;
    handler.call_direct(world, object, P::show_all(&args).as_ref(), &mut result)?;
    result.ok_or_else(no_reply)
}

pub(crate) struct TypedFrame<'a, P: Params, R> {
    pub(crate) args: P::Args<'a>,
    pub(crate) result: Option<R>,
}

impl<'a, P: Params, R: Reflect> TypedFrame<'a, P, R> {
    /// Makes the frame, lets `call` use it, and gives the result.
    #[inline]
    fn run(args: P::Args<'a>, call: impl FnOnce(&mut dyn Frame) -> Result<()>) -> Result<R> {
        let mut frame = Self { args, result: None };
        call(&mut frame)?;
        frame.result.ok_or_else(no_reply)
    }
}

impl<P: Params, R> Values for TypedFrame<'_, P, R> {
    fn count(&self) -> usize {
        P::COUNT
    }

    fn get<'a>(&'a self, index: usize, _: &'a World) -> Result<Data<'a>> {
        Ok(P::show(&self.args, index))
    }
}

impl<P: Params, R: Reflect> Frame for TypedFrame<'_, P, R> {
    fn reply(
        &mut self,
        world: &mut World,
        results: &dyn Values,
        changed: &dyn Values,
    ) -> Result<()> {
        let result = R::gather(results, &Reader::new(world))?;
        P::write_back(&mut self.args, changed, world)?;
        self.result = Some(result);
        Ok(())
    }
}
