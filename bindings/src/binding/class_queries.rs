//! The functions that every class has as a Lua value, unless Rust gives it a member of that name.

use mlua::Function;
use overlua_reflect::__private::{Data, ErrorExt, Values, WorldInternals};
use overlua_reflect::{Error, ErrorKind, Result, World};

use super::{Binder, is_within};
use crate::calls::Call;
use crate::convert::push_row;

pub(super) const NAMES: [&str; 4] = ["GetName", "IsChildOf", "GetObjects", "GetSubclasses"];

/// The function with this name for the class with this id.
pub(super) fn query(binder: &Binder, class: usize, name: &str) -> Option<Result<Function>> {
    Some(match name {
        "GetName" => {
            binder.builtin(move |_, call, world| call.give(world, world.catalog().name(class)))
        }
        // The last argument is the other class, so both a dot and a colon work.
        "IsChildOf" => binder.builtin(move |binder, call, world| {
            let last = call.count().max(1) - 1;
            call.give(world, is_within(binder, class, call, last, "IsChildOf: the class", world)?)
        }),
        "GetObjects" => binder.builtin(move |_, call, world| {
            let within =
                world.live_objects().filter(|it| world.catalog().is_within(it.class_id(), class));
            let objects = Vec::from_iter(within.map(|it| Data::Object(it.handle(world.id()))));
            give_list(call, world, &objects, world.object_count())
        }),
        "GetSubclasses" => binder.builtin(move |_, call, world| {
            let others = world.catalog().under(class).into_iter().filter(|other| *other != class);
            let classes = Vec::from_iter(others.map(Data::Class));
            give_list(call, world, &classes, world.registry().classes().len() + classes.len())
        }),
        _ => return None,
    })
}

/// Gives a plain list, and charges the caller for the `steps` that finding its items has taken.
fn give_list(call: &Call<'_>, world: &World, items: &[Data<'_>], steps: usize) -> Result<()> {
    if call.vm().hook().charge_steps(call.stack().of_vm(), steps as u64) {
        return Err(Error::new(ErrorKind::Limit, "the script has been stopped"));
    }
    push_row(call.stack(), items.len(), |index| call.stack().push(world, items[index]))
}
