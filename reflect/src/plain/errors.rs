//! A plain function's own errors, which may be of any type.
//!
//! Such a value need not be `Send`, `Clone` or reflected, so it stays with the running call. Lua gets
//! an [`Error`] with a token, and the call trades the token back for the value.

use std::any::{Any, TypeId, type_name};
use std::cell::RefCell;
use std::fmt;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::sync::Arc;

use crate::error::{Error, ErrorExt, ErrorFault, ErrorKind, Result};
use crate::types::{Data, Reader, Reflect, Type};
use crate::world::World;

type Show = Option<fn(&dyn Any) -> Option<String>>;
type Read = Option<fn(Data<'_>, &World) -> Result<Box<dyn Any>>>;
type FromText = Option<fn(String) -> Box<dyn Any>>;

/// What the optional traits of an error type allow. The macro fills it from [`ErrorProbe`].
pub struct ErrorSupport {
    /// By `Display`, and by `Debug`.
    pub show: [Show; 2],
    /// By `Reflect`.
    pub read: Read,
    /// Its description, by `Reflect` too.
    pub described: Option<fn() -> Type>,
    /// By `From<String>`, and by `From<Error>`.
    pub from_text: [FromText; 2],
    /// The type's name.
    pub name: fn() -> &'static str,
    /// The type's id.
    pub id: fn() -> TypeId,
}

/// Has an inherent constant for each optional trait of `E`. For a trait that `E` lacks, the name
/// resolves to the constant of [`NoErrorSupport`].
pub struct ErrorProbe<E>(PhantomData<E>);

#[doc(hidden)]
pub trait NoErrorSupport {
    const DISPLAY: Show = None;
    const DEBUG: Show = None;
    const READ: Read = None;
    const DESCRIBED: Option<fn() -> Type> = None;
    const FROM_STRING: FromText = None;
    const FROM_ERROR: FromText = None;
}

impl<E> NoErrorSupport for ErrorProbe<E> {}

#[doc(hidden)]
impl<E: 'static> ErrorProbe<E> {
    pub const ID: fn() -> TypeId = TypeId::of::<E>;
    pub const NAME: fn() -> &'static str = type_name::<E>;
}

#[doc(hidden)]
impl<E: fmt::Display + 'static> ErrorProbe<E> {
    pub const DISPLAY: Show = Some(|error| error.downcast_ref().map(E::to_string));
}

#[doc(hidden)]
impl<E: fmt::Debug + 'static> ErrorProbe<E> {
    pub const DEBUG: Show = Some(|error| Some(format!("{:?}", error.downcast_ref::<E>()?)));
}

#[doc(hidden)]
impl<E: Reflect> ErrorProbe<E> {
    pub const DESCRIBED: Option<fn() -> Type> = Some(E::type_of);
    pub const READ: Read = Some(|data, world| Ok(Box::new(E::read(data, &Reader::new(world))?)));
}

#[doc(hidden)]
impl<E: From<String> + 'static> ErrorProbe<E> {
    pub const FROM_STRING: FromText = Some(|text| Box::new(E::from(text)));
}

#[doc(hidden)]
impl<E: From<Error> + 'static> ErrorProbe<E> {
    pub const FROM_ERROR: FromText = Some(|text| Box::new(E::from(Error::custom(text))));
}

impl ErrorSupport {
    /// The error value for what a script has given to `overlua.Fail`.
    pub(super) fn make(&self, data: Data<'_>, world: &World) -> Result<Box<dyn Any>> {
        let from_text = self.from_text.iter().flatten().next();
        let read = self.read.map(|read| read(data, world));
        match (read, from_text, data) {
            (Some(Ok(value)), ..) => Ok(value),
            (_, Some(make), Data::Bytes(text)) => Ok(make(String::from_utf8_lossy(text).into())),
            (Some(Err(error)), ..) => Err(error.within("the error")),
            (None, Some(_), _) => Err(data.mismatch("a string", world).within("the error")),
            (None, None, _) if (self.id)() == TypeId::of::<std::convert::Infallible>() => {
                Err(Error::new(ErrorKind::Invalid, "the function returns no `Result`"))
            }
            (None, None, _) => {
                let name = (self.name)();
                let message = format!(
                    "a script cannot make a `{name}`, which needs `Reflect` or `From<String>`"
                );
                Err(Error::new(ErrorKind::Invalid, message))
            }
        }
    }

    /// The error that stands for `value` in Lua. Without a `keeper` only its text is left.
    #[cold]
    pub(super) fn token(&self, value: Box<dyn Any>, keeper: Option<&KeptErrors>) -> Error {
        let text = self.show.iter().flatten().find_map(|show| show(&*value));
        let token = Token(text.unwrap_or_else(|| (self.name)().into()).into(), (self.id)());
        if let Some(keeper) = keeper {
            keeper.keep(&token, value);
        }
        Error::custom(token).returned_by_body()
    }

    /// Whether `error` stands for a value of this type, which `keeper` has if there is one.
    pub(super) fn is_own(&self, error: &Error, keeper: Option<&KeptErrors>) -> bool {
        error.downcast_ref::<Token>().is_some_and(|token| {
            token.1 == (self.id)() && keeper.is_none_or(|keeper| keeper.position(token).is_some())
        })
    }
}

/// The text and the type of an error value. The address of the text tells which value.
#[derive(Clone, Debug)]
struct Token(Arc<str>, TypeId);

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Token {}

/// Whether two errors stand for the same value.
pub(super) fn is_same(one: &Error, other: &Error) -> bool {
    let tokens = one.downcast_ref::<Token>().zip(other.downcast_ref::<Token>());
    tokens.is_some_and(|(one, other)| Arc::ptr_eq(&one.0, &other.0))
}

/// The error values of one running call.
#[derive(Default)]
pub(super) struct KeptErrors(ManuallyDrop<RefCell<Vec<Kept>>>);

type Kept = (Token, Box<dyn Any>);

impl Drop for KeptErrors {
    /// Few calls have an error, and the others need only this test.
    #[inline]
    fn drop(&mut self) {
        if self.0.get_mut().capacity() != 0 {
            self.clear();
        }
    }
}

impl KeptErrors {
    #[cold]
    #[inline(never)]
    fn clear(&self) {
        self.0.take();
    }

    fn keep(&self, token: &Token, value: Box<dyn Any>) {
        let mut kept = self.0.borrow_mut();
        let mut forgotten = Vec::new();
        if kept.len() == kept.capacity() {
            forgotten.extend(kept.extract_if(.., |(token, _)| Arc::strong_count(&token.0) == 1));
            let left = kept.len();
            kept.reserve(left);
        }
        kept.push((token.clone(), value));
        // A value's `Drop` may make calls that come back here.
        drop(kept);
        drop(forgotten);
    }

    /// The value that `error` stands for, if it is an `E` of this call.
    pub(super) fn take<E: 'static>(&self, error: &Error) -> Option<E> {
        let wanted = error.downcast_ref::<Token>().filter(|token| token.1 == TypeId::of::<E>())?;
        let index = self.position(wanted)?;
        self.0.borrow_mut().swap_remove(index).1.downcast().ok().map(|value| *value)
    }

    fn position(&self, wanted: &Token) -> Option<usize> {
        self.0.borrow().iter().rposition(|(token, _)| Arc::ptr_eq(&token.0, &wanted.0))
    }
}
