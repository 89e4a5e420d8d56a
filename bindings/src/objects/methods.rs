//! The methods that every object has.

use std::any::Any;
use std::rc::Rc;

use mlua::{Table, Value};
use overlua_override::__private::Target;
use overlua_override::{Layer, LayerKind};
use overlua_reflect::__private::{Data, ErrorExt, Values, WorldInternals};
use overlua_reflect::{ClassInfo, Error, ErrorKind, Handle, Result, World};

use super::classes::is_within;
use crate::runtime::{Call, Runtime};

pub(super) type Method = fn(&Call<'_>, &mut World, Handle) -> Result<()>;

const METHODS: &[(&str, Method)] = &[
    ("GetId", |call, world, object| call.give(world, object.id())),
    ("IsValid", |call, world, object| call.give(world, world.is_alive(object))),
    ("IfAlive", |call, world, object| call.give(world, world.is_alive(object).then_some(object))),
    ("GetClass", |call, world, object| {
        call.stack.push(world, Data::Class(world.class_of(object)?.index()))
    }),
    ("IsA", |call, world, object| call.give(world, is_a(call, world, object, "IsA: the class")?)),
    ("Cast", |call, world, object| {
        call.give(world, is_a(call, world, object, "Cast: the class")?.then_some(object))
    }),
    ("AddLayer", add_layer),
];

pub(super) fn object_methods(runtime: &Runtime) -> Result<Table> {
    let methods = runtime.table()?;
    for (name, method) in METHODS.iter().chain(super::ownership::METHODS) {
        runtime.define(&methods, name, move |call, world| {
            let object = call.receiver(name, world)?;
            method(call, world, object)
        })?;
    }
    Ok(methods)
}

/// The global `IsValid`, which takes any value.
pub(super) fn is_valid(call: &Call<'_>, world: &mut World) -> Result<()> {
    call.give(
        world,
        matches!(call.get(0, world), Ok(Data::Object(object)) if world.is_alive(object)),
    )
}

fn is_a(call: &Call<'_>, world: &World, object: Handle, subject: &str) -> Result<bool> {
    is_within(world.class_of(object)?, call, 1, subject, world)
}

pub(super) fn refuse_host_only(class: &ClassInfo, verb: &str) -> Result<()> {
    if !class.is_host_only() {
        return Ok(());
    }
    let message =
        format!("scripts cannot {verb} objects of {}, which is `host_only`", class.name());
    Err(Error::new(ErrorKind::Invalid, message))
}

/// The `args` that a script gives for `Initialize`.
pub(super) fn payload(args: Value) -> Option<Rc<dyn Any>> {
    (!args.is_nil()).then(|| Rc::new(args) as Rc<dyn Any>)
}

fn add_layer(call: &Call<'_>, world: &mut World, object: Handle) -> Result<()> {
    let runtime = call.runtime;
    let name: String = call.argument(1, "AddLayer: the module", world)?;
    world.object(object)?;
    let scope = runtime.calling_scope();
    scope.check_loaded()?;
    let (target, args) = (Target::Object(object), payload(call.value(2)?));
    let layer = runtime.load_for(world, &scope, &name, |world, module| {
        let layer = runtime.attach(world, target, module, LayerKind::Patch, 0, args.as_ref())?;
        runtime.note_layer(world, &scope, module, &layer);
        Ok(layer)
    })?;
    let given = layer_value(runtime, layer.clone()).and_then(|value| call.give_value(value));
    given.inspect_err(|_| _ = layer.restore(world))
}

fn layer_value(runtime: &Runtime, layer: Layer) -> Result<Table> {
    let value = runtime.table()?;
    runtime.define(&value, "Restore", move |_, world| layer.restore(world))?;
    Ok(value)
}
