//! A Lua override, called with arguments that are at hand.

use overlua_reflect::__private::{Data, Header, Reply};
use overlua_reflect::{Result, World};

use super::handler::LuaHandler;
use crate::runtime::{Stack, StackValues};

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
    pub(super) fn push_call(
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
    pub(super) fn answer(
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
}
