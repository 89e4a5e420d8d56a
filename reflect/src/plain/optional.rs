//! Parameters such as `Option<&str>`.

use std::marker::PhantomData;

use crate::dispatch::Param;
use crate::registry::Passing;
use crate::types::Data;

/// A parameter that is an `Option` of a shared reference.
pub struct Optional<P>(PhantomData<P>);

impl<P: Param> Param for Optional<P> {
    type Owned = Option<P::Owned>;
    type Arg<'a> = Option<P::Arg<'a>>;
    const PASSING: Passing = Passing::Ref;

    fn lend(owned: &mut Option<Self::Owned>) -> Self::Arg<'_> {
        owned.as_mut().filter(|inner| inner.is_some()).map(P::lend)
    }

    fn show<'a>(arg: &'a Self::Arg<'_>) -> Data<'a> {
        arg.as_ref().map_or(Data::Nil, P::show)
    }

    fn again<'a>(arg: &'a mut Self::Arg<'_>) -> Self::Arg<'a> {
        arg.as_mut().map(P::again)
    }
}
