//! Dynamic calls: the caller's side, the callee's side, and the bound on their nesting.

use std::any::Any;
use std::cell::Cell;
use std::rc::Rc;

use super::batch::Turns;
use crate::error::{Error, ErrorExt, ErrorKind, Result};
use crate::types::{Data, Reader, Reflect, Values};
use crate::world::{Handle, Header, World};

/// The caller's side of a dynamic call. Its [`Values`] are the arguments.
pub trait Frame: Values {
    /// Takes the outcome of a call that succeeded. `changed` holds the final value of each
    /// `&mut` parameter, at that parameter's position. On an error nothing is written back.
    fn reply(
        &mut self,
        world: &mut World,
        results: &dyn Values,
        changed: &dyn Values,
    ) -> Result<()>;
}

/// What runs in place of a native body.
pub trait Handler: Any {
    /// Runs the override on a live object, or on none, and replies to `frame` unless it fails.
    fn call(&self, world: &mut World, object: Option<Handle>, frame: &mut dyn Frame) -> Result<()>;

    /// The same for a caller that has all arguments at hand, and wants none written back. The
    /// object is alive in `world`.
    fn call_direct(
        &self,
        world: &mut World,
        object: Option<&Header>,
        arguments: &[Data<'_>],
        reply: &mut dyn Reply,
    ) -> Result<()> {
        let object = object.map(|object| object.handle(world.id()));
        self.call(world, object, &mut DirectFrame { arguments, reply })
    }

    /// Makes direct calls on as many of a batch's upcoming objects as it can serve at once, which
    /// may be none. It is the handler of the first.
    fn call_run(
        self: Rc<Self>,
        _world: &mut World,
        _turns: &Turns<'_>,
        _arguments: &[Data<'_>],
        _reply: &mut dyn Reply,
    ) -> Result<()> {
        Ok(())
    }
}

/// Takes the results of a direct call.
pub trait Reply {
    /// Takes any results.
    fn all(&mut self, world: &World, results: &dyn Values) -> Result<()>;

    /// The shortcut for one integer. If that does not convert, this changes nothing and declines.
    fn integer(&mut self, result: i64) -> bool;

    /// The shortcut for no result, which may decline too. Neither runs any code of a host's.
    fn nothing(&mut self, _world: &World) -> bool {
        false
    }
}

impl<R: Reflect> Reply for Option<R> {
    fn all(&mut self, world: &World, results: &dyn Values) -> Result<()> {
        R::gather(results, &Reader::new(world)).map(|result| *self = Some(result))
    }

    fn integer(&mut self, result: i64) -> bool {
        R::from_integer(result).map(|result| *self = Some(result)).is_some()
    }
}

struct DirectFrame<'a> {
    arguments: &'a [Data<'a>],
    reply: &'a mut dyn Reply,
}

impl Values for DirectFrame<'_> {
    fn count(&self) -> usize {
        self.arguments.len()
    }

    fn get<'a>(&'a self, index: usize, _: &'a World) -> Result<Data<'a>> {
        Ok(self.arguments.get(index).copied().unwrap_or(Data::Nil))
    }
}

impl Frame for DirectFrame<'_> {
    fn reply(&mut self, world: &mut World, results: &dyn Values, _: &dyn Values) -> Result<()> {
        self.reply.all(world, results)
    }
}

/// A frame for a Rust caller that wants the result as an `R`, and nothing written back.
pub struct ReturnFrame<'a, R> {
    arguments: &'a dyn Values,
    result: Option<R>,
}

impl<'a, R: Reflect> ReturnFrame<'a, R> {
    /// Makes the frame, lets `call` use it, and gives the result.
    pub fn run(
        arguments: &'a dyn Values,
        call: impl FnOnce(&mut dyn Frame) -> Result<()>,
    ) -> Result<R> {
        let mut frame = Self { arguments, result: None };
        call(&mut frame)?;
        frame.result.ok_or_else(no_reply)
    }
}

#[cold]
#[inline(never)]
pub(crate) fn no_reply() -> Error {
    Error::new(ErrorKind::Invalid, "the override ended without a result")
}

impl<R> Values for ReturnFrame<'_, R> {
    fn count(&self) -> usize {
        self.arguments.count()
    }

    fn get<'a>(&'a self, index: usize, world: &'a World) -> Result<Data<'a>> {
        self.arguments.get(index, world)
    }
}

impl<R: Reflect> Frame for ReturnFrame<'_, R> {
    fn reply(&mut self, world: &mut World, results: &dyn Values, _: &dyn Values) -> Result<()> {
        self.result = Some(R::gather(results, &Reader::new(world))?);
        Ok(())
    }
}

/// How deeply calls from Rust into overrides, hooks and listeners may nest.
pub const MAX_DEPTH: u32 = 96;

/// The depth from which each call checks the thread's stack, so that shallow calls pay nothing.
const FIRST_CHECKED_DEPTH: u32 = 3;

/// How much of the thread's stack a call must find free. That is room for the 200 nested C calls
/// that Lua allows, and for making the error.
const STACK_RESERVE: usize = 384 << 10;

/// A world's count of the calls in progress. It is shared, so that a call can still end its count
/// after the world has been swapped out.
#[derive(Clone, Default)]
pub struct Depth(Rc<Nesting>);

#[derive(Default)]
struct Nesting {
    calls: Cell<u32>,
    /// How much of the thread's stack the calls in progress must leave free.
    reserve: Cell<usize>,
}

/// One call in progress.
pub struct DepthGuard<'a>(&'a Cell<u32>);

impl Depth {
    /// Counts one more call, until the guard drops.
    #[inline]
    pub fn enter(&self) -> Result<DepthGuard<'_>> {
        let depth = self.0.calls.get();
        if depth >= FIRST_CHECKED_DEPTH {
            self.check_room(depth)?;
        }
        self.0.calls.set(depth + 1);
        Ok(DepthGuard(&self.0.calls))
    }

    /// How many calls are in progress.
    pub fn get(&self) -> u32 {
        self.0.calls.get()
    }

    #[cold]
    #[inline(never)]
    fn check_room(&self, depth: u32) -> Result<()> {
        let free = stacker::remaining_stack().unwrap_or(usize::MAX);
        if depth == FIRST_CHECKED_DEPTH {
            // A small thread still gets half of its stack to work in.
            self.0.reserve.set(STACK_RESERVE.min(free / 2));
        }
        let limit = match depth {
            MAX_DEPTH.. => format!("more than {MAX_DEPTH} deep"),
            _ if free < self.0.reserve.get() => {
                format!("{depth} deep, which is all that this thread's stack has room for")
            }
            _ => return Ok(()),
        };
        let message = format!(
            "calls nest {limit}; an override that calls its own function probably means to call \
             `Super` or `Overridden`"
        );
        Err(Error::new(ErrorKind::Recursion, message))
    }
}

impl Drop for DepthGuard<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.set(self.0.get() - 1);
    }
}
