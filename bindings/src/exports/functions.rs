//! Exported functions and constants as Lua values.

use mlua::{Function, Value};
use overlua_reflect::__private::{ErrorExt, ExportedBody, ExportedFunction, Members};
use overlua_reflect::{Result, World};

use super::glue;
use crate::calls::{builtin, call_with_frame};
use crate::convert::{Converter, StackValues};

/// Calls `function` with `values`, of which the first is the receiver if it takes one. The results
/// end up on top of the stack.
pub(super) fn call(
    function: &ExportedFunction,
    values: StackValues<'_>,
    world: &mut World,
) -> Result<()> {
    let ExportedFunction { info, body, .. } = function;
    match body {
        ExportedBody::Native(body) => {
            let arguments = values.skip(info.has_receiver().into());
            call_with_frame(arguments, info, |frame| body(world, &values, info, frame))
        }
        ExportedBody::Foreign(body) => glue::call(&**body, info, values, world),
    }
}

pub(super) fn exported_function(
    converter: &Converter,
    function: &ExportedFunction,
) -> Result<Function> {
    let function = function.clone();
    builtin(converter, move |arguments, world| call(&function, **arguments, world))
}

/// The function or constant with this name.
pub(super) fn member_value(
    converter: &Converter,
    world: &World,
    members: &Members,
    name: &str,
) -> Result<Option<Value>> {
    if let Some(function) = members.functions.iter().find(|f| f.info.name() == name) {
        return Ok(Some(Value::Function(exported_function(converter, function)?)));
    }
    let constant = members.constants.iter().find(|constant| constant.name() == name);
    let value = constant.map(|constant| converter.constant(world, constant.value().as_data()));
    value.transpose().map_err(|error| error.within(name))
}
