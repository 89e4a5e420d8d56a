//! The calls of a batch that go to Lua overrides, within one entry into Lua.

use std::cell::{Cell, OnceCell};
use std::ffi::c_int;
use std::ptr::null_mut;
use std::rc::Rc;

use mlua::ffi::{self, lua_State};
use overlua_reflect::__private::{Data, Object, Reply, Turns};
use overlua_reflect::{Error, Result, World};

use super::handler::LuaHandler;
use crate::runtime::{Anchor, Restore, Runtime, Stack, StackValues, raw};

/// What a runtime keeps for batches.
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

impl LuaHandler {
    /// Serves the upcoming objects for as long as Lua overrides the method for them, within one
    /// protected call.
    pub(super) fn run(
        self: Rc<Self>,
        world: &mut World,
        turns: &Turns<'_>,
        arguments: &[Data<'_>],
        reply: &mut dyn Reply,
    ) -> Result<()> {
        let live = self.live.clone();
        let (runtime, batches) = (&*live.runtime, &live.runtime.modules.batches);
        let mut run = Run {
            handler: self,
            turns,
            arguments,
            reply,
            called: false,
            stamp: NO_STAMP,
            quick_turns: 0,
            look_ups: runtime.objects.look_ups(),
            failure: None,
        };
        // A finalizer may run another batch before the driver begins.
        let _outer = Restore(&batches.starting, batches.starting.replace((&raw mut run).cast()));
        let push = |stack: Stack<'_>, _: &World| stack.push_anchor(runtime.batch_driver()?);
        let outcome = runtime.enter(world, push, |_, _| Ok(()));
        let outcome = outcome.and(run.failure.take().map_or(Ok(()), Err));
        outcome.map_err(|error| run.handler.failed(world, error))
    }
}

impl Runtime {
    fn batch_driver(&self) -> Result<&Anchor> {
        let driver = &self.modules.batches.driver;
        if let Some(anchor) = driver.get() {
            return Ok(anchor);
        }
        // SAFETY: the upvalue is the runtime, and only `LuaHandler::run` calls the function.
        let anchor = self.anchor(unsafe { self.c_closure(drive, [self.as_upvalue()]) }?)?;
        Ok(driver.get_or_init(|| anchor))
    }
}

/// No table has this stamp.
const NO_STAMP: u64 = u64::MAX;
/// How many objects are fetched at once.
const AHEAD: usize = 32;

/// The calls of a batch that share one entry into Lua.
struct Run<'a> {
    /// That of the latest call.
    handler: Rc<LuaHandler>,
    turns: &'a Turns<'a>,
    arguments: &'a [Data<'a>],
    reply: &'a mut dyn Reply,
    /// Whether the stack holds the results of a call.
    called: bool,
    /// That of the latest call's object. Any object with this stamp has the same handler.
    stamp: u64,
    /// How many more turns it is until the next objects are fetched ahead.
    quick_turns: usize,
    /// The runtime's count at the last such time. Scripts that look nothing up gain little.
    look_ups: u32,
    /// An error that arose outside Lua, and so must not pass through it.
    failure: Option<Error>,
}

impl Run<'_> {
    /// Takes the last call's results, and pushes the next call if there is one.
    #[inline(never)]
    fn step(&mut self, stack: Stack<'_>, world: &World) -> Result<bool> {
        if std::mem::replace(&mut self.called, true) {
            if stack.runtime.is_unwinding() {
                return Ok(false);
            }
            let _results = stack.mark_at(0);
            self.handler.answer(&StackValues::above(stack, 0), world, self.reply)?;
        }
        let Some(object) = self.turns.upcoming_object(world) else { return Ok(false) };
        if object.stamp() != self.stamp {
            if !self.turns.follow(object, &mut self.handler)
                || !std::ptr::eq(&*self.handler.live.runtime, stack.runtime)
            {
                return Ok(false);
            }
            stack.runtime.stamp(object);
            self.stamp = Some(object.stamp()).filter(|stamp| *stamp != 0).unwrap_or(NO_STAMP);
        }
        if self.quick_turns == 0 {
            let look_ups = stack.runtime.objects.look_ups();
            if std::mem::replace(&mut self.look_ups, look_ups) != look_ups {
                // SAFETY: the objects are found in the world that the runtime has lent.
                unsafe { stack.runtime.fetch_ahead(self.turns.ahead(world, AHEAD)) };
            }
            self.quick_turns = AHEAD;
        }
        self.quick_turns -= 1;
        self.turns.advance();
        self.handler.push_call(stack, world, Some(object), self.arguments).map(|()| true)
    }

    /// Does what `step` does and returns true, if that takes no crossing. Otherwise it leaves the
    /// rest to `step`. It runs no other code, and cannot panic.
    ///
    /// # Safety
    /// The driver is running on `stack`, which holds only the last call's results.
    #[inline(always)]
    unsafe fn step_quickly(&mut self, stack: Stack<'_>) -> bool {
        let state = stack.state();
        // SAFETY: a C function has room for the function, the object and its arguments. The object
        // is found in the runtime's world.
        unsafe {
            let Some(world) = stack.runtime.glimpse() else { return false };
            let is_answered = !stack.runtime.is_unwinding()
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
            if let Some(object) = self.turns.next_object(world).filter(is_ready)
                && self.quick_turns > 0
            {
                stack.push_own_anchor(&self.handler.body);
                if stack.push_seen(world, object)
                    && self.arguments.iter().all(|argument| stack.push_scalar(argument))
                {
                    self.quick_turns -= 1;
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
    // SAFETY: `LuaHandler::run` has stored its run, and leaves it alone until this call ends.
    // A script's error jumps over this frame, which holds nothing to drop between crossings.
    unsafe {
        let runtime = Runtime::from_upvalue(state, 1);
        let run = &mut *runtime.modules.batches.starting.get().cast::<Run<'_>>();
        let arguments = run.arguments.len() as c_int + 1;
        loop {
            let more = runtime.crossing(state, |stack, world| {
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
                runtime.begin_call();
                ffi::lua_call(state, arguments, ffi::LUA_MULTRET);
                if !run.step_quickly(Stack::new(runtime, state)) {
                    break;
                }
            }
        }
    }
}
