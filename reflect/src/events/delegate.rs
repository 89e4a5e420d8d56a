//! Delegates, which have one listener at most and give its result.

use std::any::TypeId;
use std::fmt;
use std::marker::PhantomData;

use super::channel::{Channel, Typing};
use super::link::{self, Link};
use crate::dispatch::{ReturnFrame, call_with};
use crate::error::{Error, ErrorExt, ErrorKind, Result};
use crate::types::{Data, Reader, Reflect, Spread, Tracer, Tuple, Type};
use crate::world::World;

/// Calls one function, in Rust or in a script, with a tuple of arguments, and gives its result.
///
/// Clones share the function, as those of an [`Event`](super::Event) share their listeners. Where
/// Rust takes a delegate, a script may give a function.
///
/// ```
/// # use overlua_reflect as overlua;
/// use overlua::{Delegate, Registry, World};
///
/// let mut world = World::new(Registry::new());
/// let price = Delegate::<(i32,), i32>::new();
/// price.bind(|_, (base,)| Ok(base * 2));
/// assert_eq!(price.execute(&mut world, (21,))?, 42);
/// # Ok::<(), overlua::Error>(())
/// ```
pub struct Delegate<Args = (), R = ()>(Link, PhantomData<fn(Args, R) -> Args>);

impl<Args: Tuple, R: Reflect> Delegate<Args, R> {
    const TYPING: Typing = Typing {
        type_id: TypeId::of::<Self>,
        type_of: <Self as Reflect>::type_of,
        describe: || link::describe::<Args, R>("Execute"),
        fire: |channel, world, function, frame| {
            call_with::<Args::Params, R>(world, function, frame, |world, args| {
                execute::<Args, R>(channel, world, &args)
            })
        },
    };

    /// An unbound delegate.
    pub fn new() -> Self {
        Self(Link(Channel::new(&Self::TYPING)), PhantomData)
    }

    /// Binds a function, in place of the one it has.
    pub fn bind(&self, function: impl Fn(&mut World, Args) -> Result<R> + 'static) {
        self.unbind();
        self.0.0.add(link::closure(function));
    }

    /// Removes its function, if it has one. A call in progress finishes.
    pub fn unbind(&self) {
        self.0.0.clear(|_| true);
    }

    /// Whether it has a function.
    pub fn is_bound(&self) -> bool {
        self.0.0.count() > 0
    }

    /// Calls its function.
    ///
    /// # Errors
    /// It is unbound, a script of another world has bound it, or the function fails.
    pub fn execute(&self, world: &mut World, args: Args) -> Result<R> {
        execute(&self.0.0, world, &args)
    }
}

fn execute<Args: Tuple, R: Reflect>(
    channel: &Channel,
    world: &mut World,
    args: &Args,
) -> Result<R> {
    let listener = channel.last().ok_or_else(|| unbound(channel))?;
    ReturnFrame::run(&Spread(args), |frame| listener.call(world, args, frame))
}

#[cold]
fn unbound(channel: &Channel) -> Error {
    let message = format!("this {} is not bound to a function", channel.value_type());
    Error::new(ErrorKind::Invalid, message)
}

impl<Args: Tuple, R: Reflect> Reflect for Delegate<Args, R> {
    fn type_of() -> Type {
        Type::Delegate(Box::new(Args::type_of()), Box::new(R::type_of()))
    }

    fn read(data: Data<'_>, reader: &Reader<'_>) -> Result<Self> {
        if let Data::Foreign(remote) = data
            && remote.source.shared(remote.index).is_none()
        {
            let delegate = Self::new();
            if remote.source.bind(remote.index, delegate.0.0.clone(), reader.world())? {
                return Ok(delegate);
            }
        }
        Ok(Self(Link::read::<Self>(data, reader)?, PhantomData))
    }

    fn data(&self) -> Data<'_> {
        self.0.data()
    }

    fn duplicate(&self) -> Self {
        self.clone()
    }

    fn trace(&self, tracer: &mut dyn Tracer) {
        self.0.trace(tracer);
    }
}

impl<Args: Tuple, R: Reflect> Default for Delegate<Args, R> {
    fn default() -> Self {
        Self::new()
    }
}

impl<Args, R> Clone for Delegate<Args, R> {
    #[inline]
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }
}

/// Clones of one delegate are equal.
impl<Args, R> PartialEq for Delegate<Args, R> {
    fn eq(&self, other: &Self) -> bool {
        std::rc::Rc::ptr_eq(&self.0.0, &other.0.0)
    }
}

impl<Args, R> Eq for Delegate<Args, R> {}

impl<Args, R> fmt::Debug for Delegate<Args, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Delegate").field("bound", &(self.0.0.count() > 0)).finish()
    }
}
