//! Noting a result of a mod's override that does not fit, as it goes to the layer above.
//!
//! Between two Lua layers values pass as they are. A mod that forgets `return` therefore makes the
//! layer above it fail, and the note lets [`Blame`](crate::scope::Blame) name the right one.

use std::rc::Rc;

use mlua::Function;
use overlua_override::__private::{Group, Layers, SourceId, Target};
use overlua_reflect::__private::{Data, Values};
use overlua_reflect::{FunctionInfo, Result};

use super::handler::bad_result;
use super::{Binder, Module};

/// Wraps `body`, which is the module's override of `function`, for the layers above to call.
pub(super) fn inspected(
    binder: &Binder,
    module: &Rc<Module>,
    function: &FunctionInfo,
    body: Function,
) -> Result<Function> {
    let fits = binder.guards.quick_test(function, true)?;
    let module = Rc::downgrade(module);
    let function = function.clone();
    let inspect = binder.builtin(move |binder, call, world| {
        let Err(error) = function.check_results(&call.skip(1), world) else { return Ok(()) };
        let target = match call.get(0, world) {
            Ok(Data::Object(object)) if function.has_receiver() => Target::Object(object),
            _ => Target::Class(function.declaring_index()),
        };
        let (Some(module), Some(slot), Ok(table)) =
            (module.upgrade(), function.slot(), Layers::table_of(world, target))
        else {
            return Ok(());
        };
        let stack = Group::of(&table).stack();
        let Some(place) = stack.place_of(SourceId::of(&*module)) else { return Ok(()) };
        let above = stack.links(slot).iter().filter(|link| link.placed.place > place);
        let above = above.map(|link| link.placed.source.name().to_owned()).collect();
        let cause = bad_result(binder, &module, &function, error);
        binder.scopes().blame().note_misfit(binder.scopes(), module.script(), above, cause);
        Ok(())
    })?;
    binder.guards.make("inspected", (body, inspect, fits))
}
