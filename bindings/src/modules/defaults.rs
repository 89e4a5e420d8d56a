//! Default arguments for an override that Lua calls without passing through Rust.

use mlua::Function;
use overlua_reflect::__private::Values;
use overlua_reflect::{FunctionInfo, Result};

use super::Module;
use crate::runtime::{OrError, Runtime};

impl Module {
    /// What a Lua caller of `function` calls to reach this module's override.
    pub(crate) fn entry(&self, function: &FunctionInfo) -> Result<Option<Function>> {
        match self.function(function.name())? {
            Some(body) if function.params().iter().any(|param| param.has_default()) => {
                self.live()?.runtime.with_defaults(body, function.clone()).map(Some)
            }
            body => Ok(body),
        }
    }
}

impl Runtime {
    fn with_defaults(&self, body: Function, function: FunctionInfo) -> Result<Function> {
        let first = usize::from(function.has_receiver());
        let params = function.params().iter().enumerate();
        let positions: Vec<usize> =
            params.filter(|(_, param)| param.has_default()).map(|(i, _)| first + i + 1).collect();
        let least = positions.last().copied().unwrap_or(0);
        let fill = self.builtin(move |call, world| {
            for position in 0..call.count().max(least) {
                let value = call.value(position)?;
                let index = position.checked_sub(first).filter(|_| value.is_nil());
                match index.and_then(|i| Some((i, function.params().get(i)?.default_value()?))) {
                    Some((index, default)) => (call.stack.push(world, default.as_data()))
                        .map_err(|error| function.argument_error(index, error))?,
                    None => call.give_value(value)?,
                }
            }
            Ok(())
        })?;
        let wrap = self.modules.wrap_with_defaults.get().expect("`install` runs before any script");
        wrap.call((body, fill, positions)).or_error()
    }
}
