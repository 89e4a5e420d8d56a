//! Default arguments for an override that Lua calls without passing through Rust.

use mlua::Function;
use overlua_reflect::__private::Values;
use overlua_reflect::{FunctionInfo, Result};

use super::Binder;
use crate::calls::builtin;
use crate::vm::OrError;

/// `body` itself, or if `function` has default arguments a function that fills those in first.
pub(super) fn with_defaults(
    binder: &Binder,
    body: Function,
    function: &FunctionInfo,
) -> Result<Function> {
    let first = usize::from(function.has_receiver());
    let params = function.params().iter().enumerate();
    let positions: Vec<usize> =
        params.filter(|(_, param)| param.has_default()).map(|(i, _)| first + i + 1).collect();
    let Some(&least) = positions.last() else { return Ok(body) };
    let function = function.clone();
    let fill = builtin(binder.converter(), move |call, world| {
        for position in 0..call.count().max(least) {
            let value = call.value(position)?;
            let index = position.checked_sub(first).filter(|_| value.is_nil());
            match index.and_then(|i| Some((i, function.params().get(i)?.default_value()?))) {
                Some((index, default)) => (call.stack().push(world, default.as_data()))
                    .map_err(|error| function.argument_error(index, error))?,
                None => call.give_value(value)?,
            }
        }
        Ok(())
    })?;
    let wrap = binder.wrap_with_defaults.get().expect("`install` runs before any script");
    wrap.call((body, fill, positions)).or_error()
}
