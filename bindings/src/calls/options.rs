//! Tables of options, as `Spawn` and `Timer.Start` take them.

use mlua::{Table, Value};
use overlua_reflect::__private::{Data, ErrorExt, Reader, Values};
use overlua_reflect::{Result, World};

use crate::convert::Converter;
use crate::vm::OrError;

/// The fields of a plain table or nil, by name, so that the first error is always the same one.
pub(crate) fn named_fields(
    converter: &Converter,
    world: &World,
    value: Value,
    subject: &str,
) -> Result<Vec<(String, Value)>> {
    let is_table = converter.with_value(&value, |values| match values.get(0, world)? {
        Data::Nil => Ok(false),
        Data::Table(_) => Ok(true),
        other => Err(other.mismatch("a table", world).within(subject)),
    })?;
    let Some(table): Option<&Table> = value.as_table().filter(|_| is_table) else {
        return Ok(Vec::new());
    };
    let visible = converter.visible_fields(table.clone(), &Reader::new(world));
    let mut fields = Vec::new();
    for pair in visible.map_err(|error| error.within(subject))?.pairs::<Value, Value>() {
        let (key, value) = pair.or_error()?;
        let name =
            converter.read(world, key).map_err(|error| error.within("a key").context(subject))?;
        fields.push((name, value));
    }
    fields.sort_by(|a: &(String, Value), b| a.0.cmp(&b.0));
    Ok(fields)
}
