//! The global `Spawn`.

use mlua::{Table, Value};
use overlua_reflect::__private::{Data, ErrorExt, Values, WorldInternals, did_you_mean};
use overlua_reflect::{Error, ErrorKind, Handle, Result, Spawn, World};

use super::classes::class_argument;
use super::methods::{payload, refuse_host_only};
use crate::runtime::{Call, OrError, Runtime};

const OPTIONS: &[&str] = &["module", "args", "properties", "parent", "lifetime", "tag"];

pub(super) fn spawn(call: &Call<'_>, world: &mut World) -> Result<()> {
    let runtime = call.runtime;
    let class = class_argument(call, 0, "Spawn: argument 1", world)?;
    refuse_host_only(world.registry().class_at(class), "spawn")?;
    let (mut options, mut properties, mut module) = (Spawn::new(), Vec::new(), None);
    options.set_from_script();
    for (name, value) in fields(runtime, world, call.value(1)?, "Spawn: the options")? {
        let subject = |error: Error| error.within(format_args!("Spawn: `{name}`"));
        match name.as_str() {
            "module" => module = Some(runtime.read::<String>(world, value).map_err(subject)?),
            "args" => payload(value).into_iter().for_each(|args| options.set_payload(args)),
            "properties" => properties = fields(runtime, world, value, "Spawn: `properties`")?,
            "parent" => {
                options = options.parent(runtime.read::<Handle>(world, value).map_err(subject)?);
            }
            "lifetime" => {
                let lifetime: String = runtime.read(world, value).map_err(subject)?;
                options =
                    options.lifetime(lifetime.parse().map_err(|e: Error| e.context("Spawn"))?);
            }
            "tag" => options = options.tag(runtime.read::<String>(world, value).map_err(subject)?),
            _ => {
                let hint = did_you_mean(&name, OPTIONS.iter().copied());
                return Err(Error::new(
                    ErrorKind::NotFound,
                    format!("Spawn has no option `{name}`{hint}"),
                ));
            }
        }
    }
    let mut set_properties = |world: &mut World, object: Handle| {
        properties.iter().try_for_each(|(name, value)| {
            let index = world.class_of(object)?.property_index(name)?;
            runtime.with_value(value, |values| world.assign(object, index, values))
        })
    };
    let object = match module {
        Some(name) => {
            runtime.load_for(world, &runtime.calling_scope(), &name, |world, module| {
                world.spawn_default(class, options.module(&module.name), &mut set_properties)
            })?
        }
        None => world.spawn_default(class, options, &mut set_properties)?,
    };
    call.give(world, object).inspect_err(|_| _ = world.destroy(object))
}

/// The fields of a plain table or nil, by name, so that the first error is always the same one.
pub(crate) fn fields(
    runtime: &Runtime,
    world: &World,
    value: Value,
    subject: &str,
) -> Result<Vec<(String, Value)>> {
    let is_table = runtime.with_value(&value, |values| match values.get(0, world)? {
        Data::Nil => Ok(false),
        Data::Table(_) => Ok(true),
        other => Err(other.mismatch("a table", world).within(subject)),
    })?;
    let Some(table): Option<&Table> = value.as_table().filter(|_| is_table) else {
        return Ok(Vec::new());
    };
    let mut fields = Vec::new();
    for pair in runtime.plain_fields(table)?.pairs::<Value, Value>() {
        let (key, value) = pair.or_error()?;
        let name =
            runtime.read(world, key).map_err(|error| error.within("a key").context(subject))?;
        fields.push((name, value));
    }
    fields.sort_by(|a: &(String, Value), b| a.0.cmp(&b.0));
    Ok(fields)
}
