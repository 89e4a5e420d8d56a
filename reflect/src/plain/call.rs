//! A call of a plain function that has a layer, and the way back from `Super` to its body.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::ptr;

use super::PlainFunction;
use super::errors::{KeptErrors, is_same};
use super::route::{enter, report, with_layer};
use super::stack::{self, Entries, Entry};
use crate::dispatch::{Frame, Handler, Left, Params, TypedFrame, no_reply, read_arguments};
use crate::error::{Error, ErrorExt, ErrorFault, ErrorKind, Result};
use crate::registry::FunctionInfo;
use crate::types::{Data, Reflect, Spread};
use crate::world::{World, WorldId};

/// What a plain function returns: a reflected value, or a `Result` of one under any alias.
#[diagnostic::on_unimplemented(
    message = "an overridable function cannot return `{Self}`",
    note = "return a reflected type, or a `Result` of one with an error type that does not borrow"
)]
pub trait Outcome: 'static {
    /// What scripts see.
    type Value: Reflect;
    /// What stays in Rust.
    type Error: 'static;

    /// Takes it apart.
    fn into_result(self) -> Result<Self::Value, Self::Error>;
    /// Puts it together.
    fn from_result(result: Result<Self::Value, Self::Error>) -> Self;
}

impl<T: Reflect> Outcome for T {
    type Value = T;
    type Error = Infallible;

    fn into_result(self) -> Result<T, Infallible> {
        Ok(self)
    }

    fn from_result(Ok(value): Result<T, Infallible>) -> T {
        value
    }
}

impl<T: Reflect, E: 'static> Outcome for Result<T, E> {
    type Value = T;
    type Error = E;

    fn into_result(self) -> Self {
        self
    }

    fn from_result(result: Self) -> Self {
        result
    }
}

/// A call in progress, as the thread's stack lists it.
#[derive(Clone, Copy)]
pub(super) struct Call<'a> {
    function: &'static PlainFunction,
    world: WorldId,
    /// `None` for a call by name or from a script, which has no hidden parameters to lend.
    caller: Option<&'a dyn Caller>,
}

/// The calls in progress in one world, from the innermost outwards.
fn calls(entries: Entries<'_>, id: WorldId) -> impl Iterator<Item = Call<'_>> {
    entries.filter_map(move |entry| match entry {
        Entry::Call(call) if call.world == id => Some(call),
        _ => None,
    })
}

/// Runs `body` with the errors of the innermost call from Rust.
fn with_keeper<R>(world: WorldId, body: impl FnOnce(Option<&KeptErrors>) -> R) -> R {
    stack::entries(|entries| {
        body(calls(entries, world).find_map(|call| call.caller).map(Caller::errors))
    })
}

impl PlainFunction {
    /// Whether an error that has ended one of its overrides is an `Err` for its caller, and no failure.
    pub fn can_return(&self, world: &World, error: &Error) -> bool {
        with_keeper(world.id(), |keeper| self.errors.is_own(error, keeper))
    }
}

/// A call from Rust, without its types.
trait Caller {
    /// Runs the body with the caller's hidden parameters, unless it is running. `is_own` says that
    /// this run is for the caller's own call, so that the call may carry on with its outcome.
    fn run(
        &self,
        world: &mut World,
        function: &FunctionInfo,
        frame: &mut dyn Frame,
        is_own: bool,
    ) -> Option<Result<()>>;

    fn errors(&self) -> &KeptErrors;
}

type Body<'b, P, O> = &'b mut dyn for<'a> FnMut(<P as Params>::Args<'a>) -> O;

/// One run of a body: its outcome, and what it has left in its parameters.
struct Run<P: Params, O: Outcome> {
    outcome: Result<O::Value>,
    held: P::Held,
}

impl<P: Params, O: Outcome> Run<P, O> {
    /// Fails, before the body has run, if the arguments do not convert.
    fn new(
        plain: &PlainFunction,
        world: &mut World,
        function: &FunctionInfo,
        frame: &dyn Frame,
        body: Body<'_, P, O>,
        keeper: Option<&KeptErrors>,
    ) -> Result<Self> {
        let mut held = read_arguments::<P>(frame, function, world)?;
        let outcome = enter(world, || body(P::lend(&mut held))).into_result();
        Ok(Self { outcome: outcome.map_err(|own| plain.errors.token(Box::new(own), keeper)), held })
    }

    fn reply(&self, world: &mut World, of: &FunctionInfo, frame: &mut dyn Frame) -> Result<()> {
        let value = self.outcome.as_ref().map_err(Error::clone)?;
        let replied = frame.reply(world, &Spread(value), &Left::<P>(&self.held));
        replied.map_err(|error| error.context(of))
    }
}

struct TypedCaller<'b, P: Params, O: Outcome> {
    function: &'static PlainFunction,
    body: RefCell<Body<'b, P, O>>,
    last: Cell<Option<Run<P, O>>>,
    errors: KeptErrors,
}

impl<P: Params, O: Outcome> Caller for TypedCaller<'_, P, O> {
    fn run(
        &self,
        world: &mut World,
        function: &FunctionInfo,
        frame: &mut dyn Frame,
        is_own: bool,
    ) -> Option<Result<()>> {
        let mut body = self.body.try_borrow_mut().ok()?;
        let run = Run::new(self.function, world, function, frame, &mut **body, Some(&self.errors));
        drop(body);
        Some(run.and_then(|run: Run<P, O>| {
            let replied = run.reply(world, function, frame);
            if is_own {
                self.last.set(Some(run));
            }
            replied
        }))
    }

    fn errors(&self) -> &KeptErrors {
        &self.errors
    }
}

impl<P: Params, O: Outcome> TypedCaller<'_, P, O> {
    /// What the caller gets after its layers have ended with `error`. `None` if they have failed
    /// before the body has run, so that it has yet to.
    #[cold]
    fn recover(&self, world: &World, args: &mut P::Args<'_>, error: Error) -> Option<O> {
        let last = self.last.take();
        let run = match (self.errors.take(&error), last) {
            (Some(own), Some(run)) if run.outcome.as_ref().is_err_and(|e| is_same(e, &error)) => {
                write_back::<P>(world, args, &run.held);
                return Some(O::from_result(Err(own)));
            }
            (Some(own), _) => return Some(O::from_result(Err(own))),
            (None, last) => {
                report(world, error);
                last?
            }
        };
        write_back::<P>(world, args, &run.held);
        let own = |token| self.errors.take(&token).expect("a call keeps its body's error");
        Some(O::from_result(run.outcome.map_err(own)))
    }
}

/// Gives the caller what a body has left in its `&mut` parameters.
fn write_back<P: Params>(world: &World, args: &mut P::Args<'_>, held: &P::Held) {
    if let Err(error) = P::write_back(args, &Left::<P>(held), world) {
        report(world, error);
    }
}

/// The call of a function that has a layer somewhere in the process. `body` holds the hidden
/// parameters.
#[cold]
#[inline(never)]
pub fn call_plain<P: Params, O: Outcome>(
    function: &'static PlainFunction,
    args: P::Args<'_>,
    mut body: impl for<'a> FnMut(P::Args<'a>) -> O,
) -> O {
    let mut frame = TypedFrame::<P, O::Value> { args, result: None };
    let mut outcome = None;
    with_layer(function, &mut |world, handler| {
        outcome = call_layers::<P, O>(function, world, handler, &mut frame, &mut body);
    });
    outcome.unwrap_or_else(|| body(frame.args))
}

fn call_layers<P: Params, O: Outcome>(
    function: &'static PlainFunction,
    world: &mut World,
    handler: &dyn Handler,
    frame: &mut TypedFrame<'_, P, O::Value>,
    body: Body<'_, P, O>,
) -> Option<O> {
    let (body, last, errors) = (RefCell::new(body), Cell::new(None), KeptErrors::default());
    let caller = TypedCaller::<P, O> { function, body, last, errors };
    let call = Call { function, world: world.id(), caller: Some(&caller) };
    // A direct call may go without a guard, and an outer call's guard would take its `Super` for its own.
    let is_nested =
        stack::entries(|all| calls(all, call.world).any(|outer| ptr::eq(outer.function, function)));
    let ended = stack::push(Entry::Call(call), || {
        if P::WRITES_BACK || is_nested {
            return handler.call(world, None, frame);
        }
        handler.call_direct(world, None, P::show_all(&frame.args).as_ref(), &mut frame.result)
    });
    match ended.and_then(|()| frame.result.take().ok_or_else(no_reply)) {
        Ok(value) => Some(O::from_result(Ok(value))),
        Err(error) => caller.recover(world, &mut frame.args, error),
    }
}

/// A call by name or from a script. It is a call of its own, so that an outer call of the function
/// does not take its body's outcome for its own.
pub(crate) fn call_by_name(
    function: &'static PlainFunction,
    world: &mut World,
    call: impl FnOnce(&mut World) -> Result<()>,
) -> Result<()> {
    stack::push(Entry::Call(Call { function, world: world.id(), caller: None }), || call(world))
}

/// The native body of a plain function, as `Super` reaches it.
pub(super) fn run_body(
    plain: &'static PlainFunction,
    world: &mut World,
    function: &FunctionInfo,
    frame: &mut dyn Frame,
) -> Result<()> {
    let lent = stack::entries(|entries| {
        let own = calls(entries, world.id()).filter(|call| ptr::eq(call.function, plain));
        let (depth, caller) = own.enumerate().find_map(|(at, call)| Some((at, call.caller?)))?;
        if depth > 0 && plain.body.is_some() {
            return None;
        }
        caller.run(world, function, frame, depth == 0)
    });
    lent.or_else(|| Some(plain.body?(world, function, frame))).unwrap_or_else(|| {
        let message = format!(
            "{function} has hidden parameters, which are out of reach: its body can run only \
             during a call from Rust, and not while it is running already"
        );
        Err(Error::new(ErrorKind::Invalid, message))
    })
}

/// Serves a dynamic caller with a body that has no hidden parameters.
pub fn serve_plain<P: Params, O: Outcome>(
    world: &mut World,
    function: &FunctionInfo,
    frame: &mut dyn Frame,
    mut body: impl for<'a> FnMut(P::Args<'a>) -> O,
) -> Result<()> {
    let plain = function.plain.expect("only a plain function has such a body");
    let run = with_keeper(world.id(), |keeper| {
        Run::<P, O>::new(plain, world, function, frame, &mut body, keeper)
    });
    run?.reply(world, function, frame)
}

/// The error that makes the innermost call in `world` return `value` as its `Err`, or else the one
/// that says why it cannot.
pub fn fail_innermost(world: &World, value: Data<'_>) -> Error {
    let innermost = stack::entries(|all| calls(all, world.id()).next().map(|call| call.function));
    let Some(function) = innermost else {
        let message = "overlua.Fail works only in an override of a function of a group";
        return Error::new(ErrorKind::Invalid, message);
    };
    let (group, name) = (function.group(), function.declared.name);
    match function.errors.make(value, world) {
        Ok(value) => {
            with_keeper(world.id(), |keeper| function.errors.token(value, keeper)).passed_on()
        }
        Err(error) => error.context(format_args!("overlua.Fail in {group}.{name}")),
    }
}
