//! Parameter lists as types, so that functions of one signature share their conversion code.

use std::any::{Any, TypeId};
use std::marker::PhantomData;

use super::frame::Frame;
use crate::error::{Error, ErrorExt, ErrorFault, ErrorKind, Result};
use crate::registry::{FunctionInfo, Passing};
use crate::types::{Data, Reader, Reflect, Spread, Type, Values};
use crate::world::World;

/// How one parameter is passed.
pub trait Param: 'static {
    /// What a dynamic caller's argument is converted into.
    type Owned: Reflect;
    /// What the body takes.
    type Arg<'a>;
    /// By value or by reference.
    const PASSING: Passing;

    /// Hands a converted argument to the body. It is called once, on a `Some`.
    fn lend(owned: &mut Option<Self::Owned>) -> Self::Arg<'_>;
    /// Shows a typed argument to an override.
    fn show<'a>(arg: &'a Self::Arg<'_>) -> Data<'a>;
    /// The same argument for one more call: a copy, or a shorter borrow.
    fn again<'a>(arg: &'a mut Self::Arg<'_>) -> Self::Arg<'a>;
    /// Stores what an override left in a `&mut` parameter.
    fn write_back(_arg: &mut Self::Arg<'_>, _value: Self::Owned) {}
}

/// A parameter of type `T`.
pub struct Val<T>(PhantomData<T>);
/// A parameter of type `&T`.
pub struct Ref<T>(PhantomData<T>);
/// A parameter of type `&mut T`.
pub struct Mut<T>(PhantomData<T>);
/// A parameter of type `&str`.
pub struct Str;
/// A parameter of type `&[T]`.
pub struct Slice<T>(PhantomData<T>);

const LENT_ONCE: &str = "an argument is converted before it is lent";

impl<T: Reflect> Param for Val<T> {
    type Owned = T;
    type Arg<'a> = T;
    const PASSING: Passing = Passing::Value;

    #[inline]
    fn lend(owned: &mut Option<T>) -> T {
        owned.take().expect(LENT_ONCE)
    }

    #[inline]
    fn show(arg: &T) -> Data<'_> {
        arg.data()
    }

    #[inline]
    fn again(arg: &mut T) -> T {
        arg.duplicate()
    }
}

impl<T: Reflect> Param for Ref<T> {
    type Owned = T;
    type Arg<'a> = &'a T;
    const PASSING: Passing = Passing::Ref;

    fn lend(owned: &mut Option<T>) -> &T {
        owned.as_ref().expect(LENT_ONCE)
    }

    fn show<'a>(arg: &'a &T) -> Data<'a> {
        T::data(arg)
    }

    fn again<'a>(arg: &'a mut &T) -> &'a T {
        arg
    }
}

impl Param for Str {
    type Owned = String;
    type Arg<'a> = &'a str;
    const PASSING: Passing = Passing::Ref;

    #[inline]
    fn lend(owned: &mut Option<String>) -> &str {
        owned.as_ref().expect(LENT_ONCE)
    }

    #[inline]
    fn show<'a>(arg: &'a &str) -> Data<'a> {
        Data::Bytes(arg.as_bytes())
    }

    fn again<'a>(arg: &'a mut &str) -> &'a str {
        arg
    }
}

impl<T: Reflect> Param for Slice<T> {
    type Owned = Vec<T>;
    type Arg<'a> = &'a [T];
    const PASSING: Passing = Passing::Ref;

    fn lend(owned: &mut Option<Vec<T>>) -> &[T] {
        owned.as_ref().expect(LENT_ONCE)
    }

    fn show<'a>(arg: &'a &[T]) -> Data<'a> {
        Data::Slice(arg)
    }

    fn again<'a>(arg: &'a mut &[T]) -> &'a [T] {
        arg
    }
}

impl<T: Reflect> Param for Mut<T> {
    type Owned = T;
    type Arg<'a> = &'a mut T;
    const PASSING: Passing = Passing::Mut;

    fn lend(owned: &mut Option<T>) -> &mut T {
        owned.as_mut().expect(LENT_ONCE)
    }

    fn show<'a>(arg: &'a &mut T) -> Data<'a> {
        T::data(arg)
    }

    fn again<'a>(arg: &'a mut &mut T) -> &'a mut T {
        arg
    }

    fn write_back(arg: &mut &mut T, value: T) {
        **arg = value;
    }
}

/// A tuple of `Param`s.
pub trait Params: 'static {
    /// The converted arguments of a dynamic caller.
    type Held;
    /// The arguments as the body takes them.
    type Args<'a>;
    /// How many there are.
    const COUNT: usize;
    /// Whether any is `&mut`.
    const WRITES_BACK: bool;

    /// Each parameter's type, the id of its owned form, and how it is passed.
    fn describe() -> Vec<(Type, TypeId, Passing)>;
    /// Converts a dynamic caller's arguments.
    fn read(values: &dyn Values, function: &FunctionInfo, world: &World) -> Result<Self::Held>;
    /// Converts arguments that are all there, none of them nil, unless a parameter is `&mut`.
    fn read_direct(arguments: &[Data<'_>], world: &World) -> Option<Self::Held>;
    /// Hands them to the body.
    fn lend(held: &mut Self::Held) -> Self::Args<'_>;
    /// What the body left in a parameter that it took by reference.
    fn left(held: &Self::Held, index: usize) -> Data<'_>;
    /// Shows one typed argument.
    fn show<'a>(args: &'a Self::Args<'_>, index: usize) -> Data<'a>;
    /// Shows every typed argument.
    fn show_all<'a>(args: &'a Self::Args<'_>) -> impl AsRef<[Data<'a>]>;
    /// The same arguments for one more call.
    fn again<'a>(args: &'a mut Self::Args<'_>) -> Self::Args<'a>;
    /// Stores every `&mut` parameter, or none if one does not convert.
    fn write_back(args: &mut Self::Args<'_>, changed: &dyn Values, world: &World) -> Result<()>;
}

#[inline]
fn argument<T: Reflect>(
    values: &dyn Values,
    index: usize,
    function: &FunctionInfo,
    world: &World,
) -> Result<T> {
    let read = || match values.get(index, world)? {
        Data::Nil if let Some(value) = default(function, index) => Ok(value),
        data => T::read(data, &Reader::new(world)),
    };
    read().map_err(|error| function.argument_error(index, error))
}

#[inline(always)]
fn direct_argument<T: Reflect>(argument: &Data<'_>, world: &World) -> Option<T> {
    #[inline(never)]
    fn other<T: Reflect>(argument: &Data<'_>, world: &World) -> Option<T> {
        T::read(*argument, &Reader::new(world)).ok()
    }
    match *argument {
        Data::Int(value) if let Some(value) = T::from_integer(value) => Some(value),
        _ => other(argument, world),
    }
}

fn default<T: Reflect>(function: &FunctionInfo, index: usize) -> Option<T> {
    let value: Box<dyn Any> = function.params().get(index)?.default_value()?;
    value.downcast().ok().map(|value| *value)
}

#[inline]
fn changed<P: Param>(values: &dyn Values, index: usize, world: &World) -> Result<Option<P::Owned>> {
    if P::PASSING != Passing::Mut {
        return Ok(None);
    }
    let value = values.get(index, world).and_then(|data| Reflect::read(data, &Reader::new(world)));
    value.map(Some).map_err(|error| error.within(format_args!("`&mut` argument {}", index + 1)))
}

macro_rules! params {
    ($($param:ident $index:tt),*) => {
        #[allow(unused_variables, clippy::unused_unit, clippy::let_unit_value)]
        impl<$($param: Param),*> Params for ($($param,)*) {
            type Held = ($(Option<$param::Owned>,)*);
            type Args<'a> = ($($param::Arg<'a>,)*);
            const COUNT: usize = <[usize]>::len(&[$($index),*]);
            const WRITES_BACK: bool = false $(|| matches!($param::PASSING, Passing::Mut))*;

            fn describe() -> Vec<(Type, TypeId, Passing)> {
                vec![$((<$param::Owned>::type_of(), TypeId::of::<$param::Owned>(), $param::PASSING)),*]
            }

            #[inline]
            fn read(values: &dyn Values, function: &FunctionInfo, world: &World) -> Result<Self::Held> {
                Ok(($(Some(argument::<$param::Owned>(values, $index, function, world)?),)*))
            }

            #[inline]
            fn read_direct(arguments: &[Data<'_>], world: &World) -> Option<Self::Held> {
                if arguments.len() != Self::COUNT || Self::WRITES_BACK {
                    return None;
                }
                Some(($(Some(direct_argument(&arguments[$index], world)?),)*))
            }

            #[inline]
            fn lend(held: &mut Self::Held) -> Self::Args<'_> {
                ($($param::lend(&mut held.$index),)*)
            }

            fn left(held: &Self::Held, index: usize) -> Data<'_> {
                match index {
                    $($index => held.$index.data(),)*
                    _ => Data::Nil,
                }
            }

            #[inline]
            fn show<'a>(args: &'a Self::Args<'_>, index: usize) -> Data<'a> {
                match index {
                    $($index => $param::show(&args.$index),)*
                    _ => Data::Nil,
                }
            }

            #[inline]
            fn show_all<'a>(args: &'a Self::Args<'_>) -> impl AsRef<[Data<'a>]> {
                [$($param::show(&args.$index)),*]
            }

            #[inline]
            fn again<'a>(args: &'a mut Self::Args<'_>) -> Self::Args<'a> {
                ($($param::again(&mut args.$index),)*)
            }

            #[inline]
            fn write_back(args: &mut Self::Args<'_>, values: &dyn Values, world: &World) -> Result<()> {
                let converted = ($(changed::<$param>(values, $index, world)?,)*);
                $(if let Some(value) = converted.$index {
                    $param::write_back(&mut args.$index, value);
                })*
                Ok(())
            }
        }
    };
}
super::for_each_arity!(params);

pub(crate) struct Left<'a, P: Params>(pub(crate) &'a P::Held);

impl<P: Params> Values for Left<'_, P> {
    fn count(&self) -> usize {
        P::COUNT
    }

    fn get<'a>(&'a self, index: usize, _: &'a World) -> Result<Data<'a>> {
        Ok(P::left(self.0, index))
    }
}

/// Converts a dynamic caller's arguments, of which there must not be too many.
#[inline]
pub fn read_arguments<P: Params>(
    values: &dyn Values,
    function: &FunctionInfo,
    world: &World,
) -> Result<P::Held> {
    if values.count() > P::COUNT {
        return Err(too_many(function, values.count()));
    }
    P::read(values, function, world)
}

/// Serves a dynamic call with a typed body: converts the arguments, runs it, and replies.
#[inline]
pub fn call_with<P: Params, R: Reflect>(
    world: &mut World,
    function: &FunctionInfo,
    frame: &mut dyn Frame,
    body: impl for<'a> FnOnce(&mut World, P::Args<'a>) -> Result<R>,
) -> Result<()> {
    let mut held = read_arguments::<P>(frame, function, world)?;
    let result = body(world, P::lend(&mut held)).map_err(Error::returned_by_body)?;
    frame.reply(world, &Spread(&result), &Left::<P>(&held)).map_err(|error| error.context(function))
}

#[cold]
fn too_many(function: &FunctionInfo, given: usize) -> Error {
    let taken = function.params().len();
    let plural = if taken == 1 { "" } else { "s" };
    let message = format!("{function}: takes {taken} argument{plural}, got {given}");
    Error::new(ErrorKind::Conversion, message)
}
