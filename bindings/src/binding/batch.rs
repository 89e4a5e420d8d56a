//! The calls of a batch that go to Lua overrides, within one entry into Lua.

use std::cell::Cell;
use std::ffi::c_int;
use std::ptr::null_mut;
use std::rc::Rc;

use mlua::ffi::{self, lua_State};
use once_cell::unsync::OnceCell;
use overlua_reflect::__private::{Data, Object, Reply, Turns};
use overlua_reflect::{Error, Result, World};

use super::Binder;
use super::access::stack_of;
use super::handler::LuaHandler;
use crate::convert::{StackValues, ValueStack};
use crate::vm::{Anchor, Part, Restore, from_upvalue, raw};

/// The C function that makes a batch's calls, and the run that it is about to begin.
pub(super) struct Batches {
    driver: OnceCell<Anchor>,
    /// The innermost [`Run`], which the driver reads as it begins.
    starting: Cell<*mut ()>,
}

impl Default for Batches {
    fn default() -> Self {
        Self { driver: OnceCell::new(), starting: Cell::new(null_mut()) }
    }
}

/// Serves the upcoming objects for as long as Lua overrides the method for them, within one
/// protected call. `handler` is that of the first.
pub(super) fn run(
    handler: Rc<LuaHandler>,
    world: &mut World,
    turns: &Turns<'_>,
    arguments: &[Data<'_>],
    reply: &mut dyn Reply,
) -> Result<()> {
    let binder = handler.binder.clone();
    let mut run =
        Run { handler, turns, arguments, reply, called: false, stamp: NO_STAMP, failure: None };
    // A finalizer may run another batch before the driver begins.
    let _outer = Restore::set(&binder.batches.starting, (&raw mut run).cast());
    let push = |stack: ValueStack<'_>, _: &World| stack.push_anchor(driver(&binder)?);
    let outcome = binder.converter.enter(world, push, |_, _| Ok(()));
    let outcome = outcome.and(run.failure.take().map_or(Ok(()), Err));
    outcome.map_err(|error| run.handler.failed(world, error))
}

fn driver(binder: &Binder) -> Result<&Anchor> {
    let vm = binder.vm();
    // SAFETY: the upvalue is the binder, and only `run` calls the function.
    let make = || vm.anchor(unsafe { vm.c_closure(drive, [binder.as_upvalue()]) }?);
    binder.batches.driver.get_or_try_init(make)
}

/// No table has this stamp.
const NO_STAMP: u64 = u64::MAX;

/// The calls of a batch that share one entry into Lua.
struct Run<'a> {
    /// The handler of the latest call.
    handler: Rc<LuaHandler>,
    turns: &'a Turns<'a>,
    arguments: &'a [Data<'a>],
    reply: &'a mut dyn Reply,
    /// Whether the stack holds the results of a call.
    called: bool,
    /// The stamp of the latest call's object. Any object with this stamp has the same handler.
    stamp: u64,
    /// An error that arose outside Lua, and so must not pass through it.
    failure: Option<Error>,
}

impl Run<'_> {
    /// Takes the last call's results, and pushes the next call if there is one.
    #[inline(never)]
    fn step(&mut self, stack: ValueStack<'_>, world: &World) -> Result<bool> {
        if std::mem::replace(&mut self.called, true) {
            if stack.vm().failures().is_unwinding() {
                return Ok(false);
            }
            // SAFETY: the thread of a batch holds only the values of one step.
            let _results = unsafe { stack.mark_at(0) };
            self.handler.answer(&StackValues::above(stack, 0), world, self.reply)?;
        }
        let Some(object) = self.turns.upcoming_object(world) else { return Ok(false) };
        if object.stamp() != self.stamp {
            if !self.turns.follow(object, &mut self.handler)
                || !std::ptr::eq(self.handler.binder.converter(), stack.converter())
            {
                return Ok(false);
            }
            self.handler.binder.shapes.stamp(&self.handler.binder, object);
            self.stamp = Some(object.stamp()).filter(|stamp| *stamp != 0).unwrap_or(NO_STAMP);
        }
        self.turns.advance();
        self.handler.push_call(stack, world, Some(object), self.arguments).map(|()| true)
    }

    /// Does what `step` does and returns true, if that takes no crossing. Otherwise it leaves the
    /// rest to `step`. It runs no other code, and cannot panic.
    ///
    /// # Safety
    /// The driver is running on `stack`, which holds only the last call's results.
    #[inline(always)]
    unsafe fn step_quickly(&mut self, stack: ValueStack<'_>) -> bool {
        let state = stack.state();
        // SAFETY: a C function has room for the function, the object and its arguments. The object
        // is found in the lent world.
        unsafe {
            let Some(world) = stack.vm().world_unchecked() else { return false };
            let is_answered = !stack.vm().failures().is_unwinding()
                && match raw::top(state) {
                    1 => raw::integer(state, 1).is_some_and(|result| self.reply.integer(result)),
                    0 => self.reply.nothing(world),
                    _ => false,
                };
            if !is_answered {
                return false;
            }
            raw::truncate(state, 0);
            let is_ready = |object: &&Object| object.stamp() == self.stamp;
            if let Some(object) = self.turns.next_object(world).filter(is_ready) {
                self.handler.body.push_on(state);
                if stack.converter().objects().push_seen(stack, world, object)
                    && self.arguments.iter().all(|argument| stack.push_scalar(argument))
                {
                    self.turns.advance();
                    return true;
                }
                raw::truncate(state, 0);
            }
            self.called = false;
            false
        }
    }
}

unsafe extern "C-unwind" fn drive(state: *mut lua_State) -> c_int {
    // SAFETY: `run` has stored its run, and leaves it alone until this call ends.
    // A script's error jumps over this frame, which holds nothing to drop between crossings.
    unsafe {
        let binder = from_upvalue::<Binder>(state, 1);
        let stack = stack_of(state, 1);
        let run = &mut *binder.batches.starting.get().cast::<Run<'_>>();
        let arguments = run.arguments.len() as c_int + 1;
        loop {
            let more = binder.converter.crossing(state, |stack, world| {
                Ok(run
                    .step(stack, world)
                    .map_err(|error| run.failure = Some(error))
                    .unwrap_or(false)
                    .into())
            });
            if more == 0 {
                return 0;
            }
            loop {
                binder.vm().begin_call();
                ffi::lua_call(state, arguments, ffi::LUA_MULTRET);
                if !run.step_quickly(stack) {
                    break;
                }
            }
        }
    }
}
