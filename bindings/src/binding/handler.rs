//! A Lua function in the place of a native body.
//!
//! Rust calls it in three ways. `call` takes any frame. `call_direct` is for a caller that has its
//! arguments at hand and wants none written back, and `batch.rs` makes many such calls in one entry
//! into Lua. docs/performance.md has what each gains.

use std::rc::Rc;

use overlua_reflect::__private::{
    Data, ErrorExt, Frame, Handler, Header, NoValues, Reply, Turns, Values,
};
use overlua_reflect::{Error, FunctionInfo, Handle, Passing, Result, World};

use super::{Binder, Module, batch};
use crate::calls::changes_in_place;
use crate::convert::{StackValues, ValueStack};
use crate::vm::{Anchor, Live, Part};

pub(super) struct LuaHandler {
    pub(super) binder: Live<Binder>,
    pub(super) module: Rc<Module>,
    pub(super) body: Rc<Anchor>,
    pub(super) function: FunctionInfo,
}

impl Handler for LuaHandler {
    fn call(&self, world: &mut World, object: Option<Handle>, frame: &mut dyn Frame) -> Result<()> {
        let push = move |stack: ValueStack<'_>, world: &World| {
            self.push(stack, world, object, frame)?;
            Ok((frame, self.function.writes_back().then(|| self.keep_lent(stack)).transpose()?))
        };
        let outcome =
            self.binder.converter.enter_with(world, push, |results, world, (frame, lent)| {
                let replied = match lent {
                    Some(lent) => self.reply_with_changes(world, frame, results, &lent),
                    None => frame.reply(world, results, &NoValues),
                };
                replied.map_err(|error| self.bad_result(error))
            });
        outcome.map_err(|error| self.failed(world, error))
    }

    fn call_direct(
        &self,
        world: &mut World,
        object: Option<&Header>,
        arguments: &[Data<'_>],
        reply: &mut dyn Reply,
    ) -> Result<()> {
        let outcome = self.binder.converter.enter(
            world,
            #[inline(always)]
            |stack, world| self.push_call(stack, world, object, arguments),
            #[inline(always)]
            |results, world| self.answer(results, world, reply),
        );
        outcome.map_err(|error| self.failed(world, error))
    }

    fn call_run(
        self: Rc<Self>,
        world: &mut World,
        turns: &Turns<'_>,
        arguments: &[Data<'_>],
        reply: &mut dyn Reply,
    ) -> Result<()> {
        batch::run(self, world, turns, arguments, reply)
    }
}

impl LuaHandler {
    /// The error of a call that has failed, as its caller gets it.
    #[cold]
    #[inline(never)]
    pub(super) fn failed(&self, world: &mut World, error: Error) -> Error {
        let scopes = self.binder.scopes();
        scopes.blame().layer_failed(scopes, world, error, self.module.name())
    }

    #[inline(always)]
    fn push(
        &self,
        stack: ValueStack<'_>,
        world: &World,
        object: Option<Handle>,
        arguments: &dyn Values,
    ) -> Result<()> {
        let params = self.function.params();
        let given = arguments.count();
        stack.reserve(given + 2)?;
        // SAFETY: there is room for all that is pushed, and the body is of the stack's Lua.
        unsafe {
            self.body.push_on(stack.state());
            if let Some(object) = object {
                stack.push_object(world, object)?;
            }
            for index in 0..given {
                let pushed = stack.push_reserved(world, arguments.get(index, world)?);
                pushed.map_err(|error| self.function.argument_error(index, error))?;
            }
        }
        for param in params.iter().skip(given) {
            stack.push(
                world,
                param.default_value().as_ref().map_or(Data::Nil, |value| value.as_data()),
            )?;
        }
        Ok(())
    }

    /// Keeps the arguments, on top of the stack, that the override may change in place.
    #[inline(never)]
    fn keep_lent(&self, stack: ValueStack<'_>) -> Result<Vec<Option<Anchor>>> {
        let params = self.function.params();
        if !params.iter().any(changes_in_place) {
            return Ok(Vec::new());
        }
        let indexes = stack.top() + 1 - params.len() as i32..;
        let keep = |(index, param)| {
            changes_in_place(param).then(|| Anchor::new(*stack, index)).transpose()
        };
        indexes.zip(params).map(keep).collect()
    }

    #[inline(never)]
    fn reply_with_changes(
        &self,
        world: &mut World,
        frame: &mut dyn Frame,
        results: &StackValues<'_>,
        lent: &[Option<Anchor>],
    ) -> Result<()> {
        let (stack, base) = (results.stack(), results.stack().top());
        for anchor in lent {
            match anchor {
                Some(anchor) => stack.push_anchor(anchor)?,
                None => stack.push(world, Data::Nil)?,
            }
        }
        let lent = StackValues::above(stack, base);
        frame.reply(world, results, &Changed { results, lent, function: &self.function })
    }

    #[cold]
    #[inline(never)]
    fn bad_result(&self, error: Error) -> Error {
        bad_result(&self.binder, &self.module, &self.function, error)
    }

    /// Pushes the function and its arguments, for a direct call. The caller has checked the world.
    #[inline(always)]
    pub(super) fn push_call(
        &self,
        stack: ValueStack<'_>,
        world: &World,
        object: Option<&Header>,
        arguments: &[Data<'_>],
    ) -> Result<()> {
        /// The function, the object, and as many arguments as a function can take.
        const ROOM: usize = 14;
        debug_assert!(arguments.len() + 2 <= ROOM);
        stack.reserve(ROOM)?;
        // SAFETY: there is room, and the body and the object are those of the stack's Lua.
        unsafe {
            self.body.push_on(stack.state());
            if let Some(object) = object {
                stack.converter().objects().push_live(stack, world, object)?;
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
        stack: ValueStack<'_>,
        world: &World,
        arguments: &[Data<'_>],
        argument: &Data<'_>,
    ) -> Result<()> {
        let index = || arguments.element_offset(argument).unwrap_or(0);
        stack.push(world, *argument).map_err(|error| self.function.argument_error(index(), error))
    }

    /// Hands the results of a direct call to `reply`.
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

/// The error for results of a module's override that do not fit.
#[cold]
pub(super) fn bad_result(
    binder: &Binder,
    module: &Module,
    function: &FunctionInfo,
    error: Error,
) -> Error {
    let error = error.context(format_args!("{function} in `{}`", module.name()));
    error.located(place_of(binder, module, function.name()))
}

/// The file and line at which a module defines a function.
pub(super) fn place_of(binder: &Binder, module: &Module, name: &str) -> String {
    let line = module
        .anchored_function(name)
        .and_then(|body| binder.vm().fetch::<mlua::Function>(&body).ok())
        .and_then(|f| f.info().line_defined);
    format!("{}:{}", module.script().path(), line.unwrap_or(1))
}

/// The new values of `&mut` parameters, which an override changes in place or returns after its
/// results.
pub(super) struct Changed<'a> {
    pub(super) results: &'a StackValues<'a>,
    pub(super) lent: StackValues<'a>,
    pub(super) function: &'a FunctionInfo,
}

impl Values for Changed<'_> {
    fn count(&self) -> usize {
        self.function.params().len()
    }

    fn get<'a>(&'a self, index: usize, world: &'a World) -> Result<Data<'a>> {
        if self.function.params().get(index).is_some_and(changes_in_place) {
            return self.lent.get(index, world);
        }
        let earlier = self.function.params().iter().take(index);
        let position = self.function.results().len()
            + earlier.filter(|p| p.passing() == Passing::Mut && !changes_in_place(p)).count();
        if position >= self.results.count() {
            return Err(Error::about_value(format_args!(
                "must be returned as result {}",
                position + 1
            )));
        }
        self.results.get(position, world)
    }
}
