//! The globals `Copy` and `ToTable`.

use overlua_reflect::__private::{Data, ErrorExt, Reader, Values};
use overlua_reflect::{Reflect, Result, Value, World};

use crate::calls::Call;
use crate::convert::{ValueStack, give_list_methods, push_owned_copy, push_plain};

/// `Copy(value)`.
pub(super) fn copy(call: &Call<'_>, world: &mut World) -> Result<()> {
    let copied = match call.get(0, world)? {
        Data::Rust(value) => push_owned_copy(call.stack(), world, value, false),
        data @ Data::Table(_) => push_detached(call.stack(), data, world).and_then(|()| {
            let had_methods = call.value(0)?.as_table().map(|table| call.vm().metatable(table));
            let had_methods = had_methods.transpose()?.flatten();
            let methods: mlua::Table =
                call.vm().fetch(call.converter().views().plain_list_metatable())?;
            if had_methods == Some(methods) { give_list_methods(call.stack()) } else { Ok(()) }
        }),
        other => call.stack().push(world, other),
    };
    copied.map_err(|error| error.within("the value").context("Copy"))
}

/// `ToTable(value)`.
pub(super) fn to_table(call: &Call<'_>, world: &mut World) -> Result<()> {
    let pushed = push_detached(call.stack(), call.get(0, world)?, world);
    pushed.map_err(|error| error.within("the value").context("ToTable"))
}

fn push_detached(stack: ValueStack<'_>, data: Data<'_>, world: &World) -> Result<()> {
    let reader = Reader::unmetered(world);
    match data {
        Data::Table(_) => {
            push_plain(stack, Value::read(data, &Reader::new(world))?.data(), &reader)
        }
        other => push_plain(stack, other, &reader),
    }
}
