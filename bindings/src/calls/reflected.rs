//! Calls from Lua to reflected functions.

use std::ffi::c_int;
use std::mem::MaybeUninit;

use overlua_reflect::__private::{
    Answer, Cause, Data, ErrorExt, ErrorFault, Frame, Give, Reach, Values, WorldInternals,
};
use overlua_reflect::{Error, ErrorKind, FunctionInfo, Passing, Result, World};

use super::no_receiver;
use super::write_back::{changes_in_place, check_in_place, write_in_place};
use crate::convert::{StackValues, ValueStack};
use crate::vm::{Anchor, raw};

/// A Lua caller's arguments. Its reply is pushed above them.
struct LuaFrame<'a> {
    arguments: StackValues<'a>,
    function: &'a FunctionInfo,
    /// The top of the stack before the reply.
    base: c_int,
    /// The reply, if it came from within a call into Lua, which drops what is pushed during it.
    kept: Vec<Anchor>,
    count: c_int,
}

impl<'a> LuaFrame<'a> {
    #[inline]
    fn new(arguments: StackValues<'a>, function: &'a FunctionInfo) -> Self {
        let (base, arguments) =
            (arguments.stack().top(), arguments.trimmed(function.params().len()));
        Self { arguments, function, base, kept: Vec::new(), count: 0 }
    }

    /// Leaves the reply on top of the stack, and gives the number of its values.
    #[inline]
    fn finish(self) -> Result<c_int> {
        let stack = self.arguments.stack();
        self.kept.iter().try_for_each(|value| stack.push_anchor(value))?;
        Ok(self.count)
    }

    /// Gives each `&mut` parameter back: in place, or as a result after the function's own.
    #[inline(never)]
    fn write_back(&mut self, world: &mut World, changed: &dyn Values) -> Result<()> {
        for (index, param) in self.function.params().iter().enumerate() {
            if param.passing() == Passing::Mut && !changes_in_place(param) {
                let pushed = self.arguments.stack().push(world, changed.get(index, world)?);
                pushed.map_err(|error| error.within(format_args!("`{}`", param.name())))?;
            }
        }
        write_in_place(&self.arguments, self.function, changed, world)
    }
}

impl Values for LuaFrame<'_> {
    #[inline]
    fn count(&self) -> usize {
        self.arguments.count()
    }

    #[inline]
    fn get<'a>(&'a self, index: usize, world: &'a World) -> Result<Data<'a>> {
        self.arguments.get(index, world)
    }
}

impl Frame for LuaFrame<'_> {
    fn reply(
        &mut self,
        world: &mut World,
        results: &dyn Values,
        changed: &dyn Values,
    ) -> Result<()> {
        let (stack, below) = (self.arguments.stack(), self.arguments.stack().top());
        for index in 0..self.function.results().len() {
            let pushed = stack.push(world, results.get(index, world)?);
            pushed.map_err(|error| error.within("the result"))?;
        }
        if self.function.writes_back() {
            self.write_back(world, changed)?;
        }
        self.count = stack.top() - below;
        if below != self.base {
            self.kept = (below + 1..=stack.top())
                .map(|at| Anchor::new(*stack, at))
                .collect::<Result<_>>()?;
        }
        Ok(())
    }
}

/// Lets `call` serve a Lua caller of `function`. The results end up on top of the stack.
pub(crate) fn call_with_frame(
    arguments: StackValues<'_>,
    function: &FunctionInfo,
    call: impl FnOnce(&mut dyn Frame) -> Result<()>,
) -> Result<()> {
    let mut frame = LuaFrame::new(arguments, function);
    call(&mut frame).and_then(|()| frame.finish()).map(drop)
}

/// Calls `function` with all values on `stack`, of which the first is the receiver if it takes
/// one. Returns how many results it has pushed.
#[inline(always)]
pub(crate) fn call_native(
    world: &mut World,
    stack: ValueStack<'_>,
    function: &FunctionInfo,
    reach: Reach,
) -> Result<c_int> {
    match call_direct(world, stack, function, reach) {
        Some(outcome) => outcome,
        None => call_general(world, StackValues::above(stack, 0), function, reach),
    }
}

/// The shortcut for a method of a live object whose arguments are all plain.
#[inline(always)]
pub(crate) fn call_direct(
    world: &mut World,
    stack: ValueStack<'_>,
    function: &FunctionInfo,
    reach: Reach,
) -> Option<Result<c_int>> {
    const MOST_ARGUMENTS: usize = 6;
    let mut arguments = [const { MaybeUninit::uninit() }; MOST_ARGUMENTS];
    let arguments = arguments.get_mut(..(stack.top() as u32).wrapping_sub(1) as usize)?;
    // SAFETY: the receiver and the arguments stay on the stack, and the loop sets every item.
    let (object, arguments) = unsafe {
        for (index, argument) in (2..).zip(&mut *arguments) {
            match raw::integer(stack.state(), index) {
                Some(value) => argument.write(Data::Int(value)),
                None => argument.write(stack.plain(index)?),
            };
        }
        (stack.live_handle_at(1)?, arguments.assume_init_ref())
    };
    let results = Results { stack, function };
    match world.invoke_direct(object, function, reach, arguments, &results) {
        // SAFETY: a C function starts with room.
        Answer::Integer(value) if unsafe { stack.push_scalar(&Data::Int(value)) } => Some(Ok(1)),
        Answer::Integer(value) => Some(results.give(world, &Data::Int(value)).map(|()| 1)),
        Answer::Given(count) => Some(Ok(count as c_int)),
        Answer::Failed(error) => Some(Err(failed(error, reach))),
        Answer::Declined => None,
    }
}

struct Results<'a> {
    stack: ValueStack<'a>,
    function: &'a FunctionInfo,
}

impl Give for Results<'_> {
    fn give(&self, world: &World, result: &Data<'_>) -> Result<()> {
        let pushed = self.stack.push(world, *result);
        pushed.map_err(|error| error.within("the result").context(self.function))
    }
}

/// The way that takes any call. The first of `values` is the receiver, if `function` takes one.
#[inline(never)]
pub(crate) fn call_general(
    world: &mut World,
    values: StackValues<'_>,
    function: &FunctionInfo,
    reach: Reach,
) -> Result<c_int> {
    if function.writes_back() {
        check_in_place(&values.skip(function.has_receiver().into()), function, world)?;
    }
    if !function.has_receiver() {
        return call_static(world, values, function, reach);
    }
    let declaring = values.converter().registry().class_at(function.declaring_index());
    let object = values.index(0).and_then(|index| values.stack().object_at(index));
    let fits = |object: &_| world.class_of(*object).is_ok_and(|class| class.is_child_of(declaring));
    let Some(object) = object.filter(fits) else {
        return Err(wrong_receiver(world, values, function));
    };
    let mut frame = LuaFrame::new(values.skip(1), function);
    match world.invoke(object, function.index(), reach, &mut frame) {
        Ok(()) => frame.finish(),
        Err(error) => Err(with_colon_hint(failed(error, reach), values, function)),
    }
}

#[inline(never)]
fn call_static(
    world: &mut World,
    values: StackValues<'_>,
    function: &FunctionInfo,
    reach: Reach,
) -> Result<c_int> {
    let mut frame = LuaFrame::new(values, function);
    match world.invoke_static(function.declaring_index(), function.index(), reach, &mut frame) {
        Ok(()) => frame.finish(),
        Err(error)
            if error.kind() == ErrorKind::Conversion
                && values.count() == function.params().len() + 1
                && matches!(values.get(0, world), Ok(Data::Class(_) | Data::Object(_))) =>
        {
            Err(error.note("; it has no receiver, so call it with a dot, not a colon"))
        }
        Err(error) => Err(failed(error, reach)),
    }
}

/// The error of a call. Only `Super` and `Overridden` reach past the layers to the body.
#[cold]
fn failed(error: Error, reach: Reach) -> Error {
    if reach == Reach::Native { error.passed_on() } else { error }
}

/// `a.attack(b)` takes `b` for the receiver, and then lacks its last argument.
#[cold]
fn with_colon_hint(error: Error, values: StackValues<'_>, function: &FunctionInfo) -> Error {
    if values.count() == function.params().len() && error.is_caused_by(Cause::MissingValue) {
        return error.note(missing_colon(function));
    }
    error
}

fn missing_colon(function: &FunctionInfo) -> String {
    format!("; is the colon missing from `object:{}(…)`?", function.name())
}

#[cold]
fn wrong_receiver(world: &World, values: StackValues<'_>, function: &FunctionInfo) -> Error {
    match values.get(0, world) {
        Ok(data @ Data::Object(_)) => {
            let expected = format!("an object of {}", function.declared_by());
            data.mismatch(expected, world)
                .within("`self`")
                .context(function)
                .note(missing_colon(function))
        }
        Ok(data) => no_receiver(&function.to_string(), function.name(), data, world),
        Err(error) => error,
    }
}
