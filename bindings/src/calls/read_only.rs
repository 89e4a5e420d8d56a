//! Namespaces that scripts can only read, such as `Native` and a module's `Super`.

use mlua::{Table, Value};
use overlua_reflect::__private::ErrorExt;
use overlua_reflect::{Error, ErrorKind, Result, World};

use super::define;
use crate::convert::Converter;
use crate::vm::{OrError, Part};

/// A value that scripts can only read. `find` gives the value of a name the first time it is
/// read, and the returned table remembers it.
pub(crate) fn read_only(
    converter: &Converter,
    label: &str,
    find: impl Fn(&Converter, &mut World, &str) -> Result<Value> + 'static,
) -> Result<(Value, Table)> {
    read_only_with(converter, converter.vm().table()?, label, find)
}

/// Like [`read_only`], with further metamethods.
pub(crate) fn read_only_with(
    converter: &Converter,
    metatable: Table,
    label: &str,
    find: impl Fn(&Converter, &mut World, &str) -> Result<Value> + 'static,
) -> Result<(Value, Table)> {
    let cache = lazy_table(converter, label, find)?;
    metatable.raw_set("__index", &cache).or_error()?;
    let refusal = format!("{label} is read-only");
    define(converter, &metatable, "__newindex", move |_, _| {
        Err(Error::new(ErrorKind::Invalid, &refusal))
    })?;
    let label = label.to_owned();
    define(converter, &metatable, "__tostring", move |call, world| {
        call.give(world, label.as_str())
    })?;
    Ok((converter.vm().proxy(&metatable)?, cache))
}

/// A table that gets the value of a name from `find` the first time it is read.
pub(crate) fn lazy_table(
    converter: &Converter,
    label: &str,
    find: impl Fn(&Converter, &mut World, &str) -> Result<Value> + 'static,
) -> Result<Table> {
    let cache = converter.vm().table()?;
    let missing = converter.vm().table()?;
    let subject = format!("a name in {label}");
    define(converter, &missing, "__index", move |call, world| {
        let name: String = call.argument(1, &subject, world)?;
        let value = find(call.converter(), world, &name)?;
        if let Value::Table(cache) = call.value(0)? {
            cache.raw_set(name, &value).or_error()?;
        }
        call.give_value(value)
    })?;
    cache.set_metatable(Some(missing)).or_error()?;
    Ok(cache)
}
