//! Calls by name from Rust to the methods that only an object's scripts have.

use mlua::Value;
use overlua_override::__private::Group;
use overlua_reflect::__private::{ErrorExt, Frame, NoValues, WorldInternals};
use overlua_reflect::{Handle, Result, World};

use super::{Binder, Module};
use crate::convert::ValueStack;

/// Calls what `object:name(…)` would. `None` if no layer in force has such a function.
pub(crate) fn call_method(
    binder: &Binder,
    world: &mut World,
    object: Handle,
    name: &str,
    frame: &mut dyn Frame,
) -> Option<Result<()>> {
    let stack = Group::of(&world.find(object)?.table()).stack();
    let mut modules = stack.active().iter().filter_map(|placed| Module::of(&placed.source));
    let (module, member) = modules.find_map(|module| {
        let member = module.chain().and_then(|chain| chain.get(name));
        (!matches!(member, Ok(Value::Nil))).then_some((module, member))
    })?;
    let function = match member {
        Ok(Value::Function(function)) if Module::is_member_name(name) => function,
        Ok(_) => return None,
        Err(error) => return Some(Err(error)),
    };
    let callee = function.clone();
    let push = move |stack: ValueStack<'_>, world: &World| {
        stack.push_value(callee)?;
        stack.push_handle(world, object)?;
        let explain = |index, error: overlua_reflect::Error| {
            error.within(format_args!("argument {} of `{name}`", index + 1))
        };
        stack.push_each(world, frame.count(), |index| frame.get(index, world), explain)?;
        Ok(frame)
    };
    let scopes = binder.scopes();
    let timed = scopes.timing().begin(scopes, || module.script().owner());
    let outcome = binder.converter().enter_with(world, push, |results, world, frame| {
        frame.reply(world, results, &NoValues).map_err(|error| {
            let line = function.info().line_defined.unwrap_or(1);
            let error = error.context(format_args!("`{name}` in `{}`", module.name()));
            error.located(format_args!("{}:{line}", module.script().path()))
        })
    });
    scopes.timing().end(scopes, timed);
    Some(outcome.map_err(|error| scopes.blame().layer_failed(scopes, world, error, module.name())))
}
