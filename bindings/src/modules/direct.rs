//! A Lua override, called with arguments that are at hand: once, or for a run of a batch.

use std::cell::{Cell, OnceCell};
use std::ffi::c_int;
use std::ptr::null_mut;
use std::rc::Rc;

use mlua::ffi::{self, lua_State};
use overlua_reflect::__private::{Data, Header, Reply, Turns};
use overlua_reflect::{Error, Result, World};

use super::handler::LuaHandler;
use crate::runtime::{Anchor, Restore, Runtime, Stack, StackValues};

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
    #[inline(always)]
    pub(super) fn once(
        &self,
        world: &mut World,
        object: Option<&Header>,
        arguments: &[Data<'_>],
        reply: &mut dyn Reply,
    ) -> Result<()> {
        let outcome = self.live.runtime.enter(
            world,
            #[inline(always)]
            |stack, world| self.push_call(stack, world, object, arguments),
            #[inline(always)]
            |results, world| self.answer(results, world, reply),
        );
        outcome.map_err(|error| self.failed(world, error))
    }

    /// The caller has checked the world.
    #[inline(always)]
    fn push_call(
        &self,
        stack: Stack<'_>,
        world: &World,
        object: Option<&Header>,
        arguments: &[Data<'_>],
    ) -> Result<()> {
        /// The function, the object, and as many arguments as a function can take.
        const ROOM: usize = 14;
        debug_assert!(arguments.len() + 2 <= ROOM);
        stack.reserve(ROOM)?;
        // SAFETY: there is room, and the body and the object are those of the stack's runtime.
        unsafe {
            stack.push_own_anchor(&self.body);
            if let Some(object) = object {
                stack.push_live(world, object)?;
            }
            for argument in arguments {
                if !stack.push_scalar(argument) {
                    self.push_other(stack, world, arguments, argument)?;
                }
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn push_other(
        &self,
        stack: Stack<'_>,
        world: &World,
        arguments: &[Data<'_>],
        argument: &Data<'_>,
    ) -> Result<()> {
        let index = || arguments.element_offset(argument).unwrap_or(0);
        stack.push(world, *argument).map_err(|error| self.function.argument_error(index(), error))
    }

    #[inline(always)]
    fn answer(
        &self,
        results: &StackValues<'_>,
        world: &World,
        reply: &mut dyn Reply,
    ) -> Result<()> {
        match results.only_integer() {
            Some(result) if reply.integer(result) => Ok(()),
            _ => reply.all(world, &{ *results }).map_err(|error| self.bad_result(error)),
        }
    }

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
        let mut run = Run { handler: self, turns, arguments, reply, called: false, failure: None };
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

/// The calls of a batch that share one entry into Lua.
struct Run<'a> {
    /// That of the latest call.
    handler: Rc<LuaHandler>,
    turns: &'a Turns<'a>,
    arguments: &'a [Data<'a>],
    reply: &'a mut dyn Reply,
    /// Whether the stack holds the results of a call.
    called: bool,
    /// An error that arose outside Lua, and so must not pass through it.
    failure: Option<Error>,
}

impl Run<'_> {
    /// Takes the last call's results, and pushes the next call if there is one.
    #[inline(always)]
    fn step(&mut self, stack: Stack<'_>, world: &World) -> Result<bool> {
        if std::mem::replace(&mut self.called, true) {
            if stack.runtime.is_unwinding() {
                return Ok(false);
            }
            let _results = stack.mark_at(0);
            self.handler.answer(&StackValues::above(stack, 0), world, self.reply)?;
        }
        let Some(object) = self.turns.upcoming_object(world) else { return Ok(false) };
        if !self.turns.follow(object, &mut self.handler)
            || !std::ptr::eq(&*self.handler.live.runtime, stack.runtime)
        {
            return Ok(false);
        }
        self.turns.advance();
        self.handler.push_call(stack, world, Some(object), self.arguments).map(|()| true)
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
            let more = runtime.crossing(
                state,
                #[inline(always)]
                |stack, world| {
                    Ok(run
                        .step(stack, world)
                        .map_err(|error| run.failure = Some(error))
                        .unwrap_or(false)
                        .into())
                },
            );
            if more == 0 {
                return 0;
            }
            runtime.begin_call();
            ffi::lua_call(state, arguments, ffi::LUA_MULTRET);
        }
    }
}
