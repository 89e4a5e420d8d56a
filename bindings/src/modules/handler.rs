//! A Lua function in the place of a native body.

use std::rc::Rc;

use overlua_reflect::__private::{
    Data, ErrorExt, Frame, Handler, Header, NoValues, Reply, Turns, Values,
};
use overlua_reflect::{Error, FunctionInfo, Handle, Passing, Result, World};

use super::Module;
use crate::runtime::{Anchor, Live, Stack, StackValues};
use crate::views::changes_in_place;

pub(super) struct LuaHandler {
    pub(super) live: Live,
    pub(super) module: Rc<Module>,
    pub(super) body: Rc<Anchor>,
    pub(super) function: FunctionInfo,
}

impl Handler for LuaHandler {
    fn call(&self, world: &mut World, object: Option<Handle>, frame: &mut dyn Frame) -> Result<()> {
        let push = move |stack: Stack<'_>, world: &World| {
            self.push(stack, world, object, frame)?;
            Ok((frame, self.function.writes_back().then(|| self.keep_lent(stack)).transpose()?))
        };
        let outcome = self.live.runtime.enter_with(world, push, |results, world, (frame, lent)| {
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
        self.once(world, object, arguments, reply)
    }

    fn call_run(
        self: Rc<Self>,
        world: &mut World,
        turns: &Turns<'_>,
        arguments: &[Data<'_>],
        reply: &mut dyn Reply,
    ) -> Result<()> {
        self.run(world, turns, arguments, reply)
    }
}

impl LuaHandler {
    /// The error of a call that has failed, as its caller gets it.
    #[cold]
    #[inline(never)]
    pub(super) fn failed(&self, world: &mut World, error: Error) -> Error {
        self.live.runtime.layer_failed(world, error, &self.module.name)
    }

    #[inline(always)]
    fn push(
        &self,
        stack: Stack<'_>,
        world: &World,
        object: Option<Handle>,
        arguments: &dyn Values,
    ) -> Result<()> {
        let params = self.function.params();
        let given = arguments.count();
        stack.reserve(given + 2)?;
        // SAFETY: there is room for all that is pushed, and the body is of the same runtime.
        unsafe {
            stack.push_own_anchor(&self.body);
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
    fn keep_lent(&self, stack: Stack<'_>) -> Result<Vec<Option<Anchor>>> {
        let params = self.function.params();
        if !params.iter().any(changes_in_place) {
            return Ok(Vec::new());
        }
        let indexes = stack.top() + 1 - params.len() as i32..;
        let keep =
            |(index, param)| changes_in_place(param).then(|| stack.anchor(index)).transpose();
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
        let (stack, base) = (results.stack, results.stack.top());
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
    pub(super) fn bad_result(&self, error: Error) -> Error {
        let line = self
            .module
            .anchored_function(self.function.name())
            .and_then(|body| self.live.runtime.fetch::<mlua::Function>(&body).ok())
            .and_then(|f| f.info().line_defined);
        let Module { name, path, .. } = &*self.module;
        let error = error.context(format_args!("{} in `{name}`", self.function));
        error.located(format_args!("{path}:{}", line.unwrap_or(1)))
    }
}

/// The new values of `&mut` parameters, which an override changes in place or returns after its
/// results.
struct Changed<'a> {
    results: &'a StackValues<'a>,
    lent: StackValues<'a>,
    function: &'a FunctionInfo,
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
