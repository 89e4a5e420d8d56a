//! The global `Spawn`.

use std::cell::OnceCell;

use overlua_override::__private::Layers;
use overlua_reflect::__private::{ErrorExt, WorldInternals, did_you_mean};
use overlua_reflect::{Error, ErrorKind, Handle, Result, Spawn, World};

use super::Globals;
use super::methods::{payload, refuse_host_only};
use crate::binding::{bind_at_spawn, class_argument};
use crate::calls::{Call, named_fields};
use crate::scope::{Detail, Holding, Transaction};

const OPTIONS: &[&str] =
    &["module", "args", "properties", "parent", "lifetime", "tag", "transient"];

pub(super) fn spawn(globals: &Globals, call: &Call<'_>, world: &mut World) -> Result<()> {
    let converter = call.converter();
    let class = class_argument(call, 0, "Spawn: argument 1", world)?;
    refuse_host_only(world.catalog().native(class), "spawn")?;
    let (mut options, mut properties, mut module) = (Spawn::new(), Vec::new(), None);
    options.set_from_script();
    for (name, value) in named_fields(converter, world, call.value(1)?, "Spawn: the options")? {
        let subject = |error: Error| error.within(format_args!("Spawn: `{name}`"));
        match name.as_str() {
            "module" => module = Some(converter.read::<String>(world, value).map_err(subject)?),
            "args" => payload(value).into_iter().for_each(|args| options.set_payload(args)),
            "properties" => {
                properties = named_fields(converter, world, value, "Spawn: `properties`")?
            }
            "parent" => {
                options = options.parent(converter.read::<Handle>(world, value).map_err(subject)?);
            }
            "lifetime" => {
                let lifetime: String = converter.read(world, value).map_err(subject)?;
                options =
                    options.lifetime(lifetime.parse().map_err(|e: Error| e.context("Spawn"))?);
            }
            "tag" => {
                options = options.tag(converter.read::<String>(world, value).map_err(subject)?)
            }
            "transient" => {
                if converter.read::<bool>(world, value).map_err(subject)? {
                    options = options.transient();
                }
            }
            _ => {
                let hint = did_you_mean(&name, OPTIONS.iter().copied());
                return Err(Error::new(
                    ErrorKind::NotFound,
                    format!("Spawn has no option `{name}`{hint}"),
                ));
            }
        }
    }
    let declaring = OnceCell::new();
    let mut set_properties = |world: &mut World, object: Handle| {
        // The properties that the object's own module declares can be set too.
        if let Some(module) = declaring.get() {
            let layers = Layers::of(world);
            bind_at_spawn(&globals.binder, world, &layers, object, module)?;
        }
        properties.iter().try_for_each(|(name, value)| {
            let index = world.property_index(object, name)?;
            converter.with_value(value, |values| world.assign(object, index, values))
        })?;
        if let Some(payer) = call.scopes().accounts().native().payer()
            && let Some(bytes) = Detail::Full.object_size(world, object)
        {
            payer.reserve(world, bytes)?;
            payer.enter(world, Holding::Object(object), bytes);
        }
        Ok(())
    };
    Transaction::begin(call.scopes()).run(call.scopes(), world, |world, transaction| {
        if let Some(name) = module {
            let scope = call.scopes().calling();
            let module = globals.loader.require_in(transaction, world, &scope, &name)?;
            options = options.module(module.name());
            if module.lineage().any(|link| link.declaration().is_some()) {
                _ = declaring.set(module);
            }
        }
        let object = world.spawn_default(class, options, &mut set_properties)?;
        call.give(world, object).inspect_err(|_| {
            transaction.on_failure(move |world| world.destroy(object));
        })
    })
}
