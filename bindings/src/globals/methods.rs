//! The methods that every object has.

use std::any::Any;
use std::rc::Rc;

use mlua::Value;
use overlua_override::__private::Target;
use overlua_override::LayerKind;
use overlua_reflect::__private::{Data, ErrorExt, Values, WorldInternals};
use overlua_reflect::{ClassInfo, Error, ErrorKind, Handle, Result, World};

use super::Globals;
use crate::binding::{attach, is_within};
use crate::calls::{Call, builtin, define};
use crate::scope::Transaction;
use crate::vm::OrError;

pub(super) type Method = fn(&Globals, &Call<'_>, &mut World, Handle) -> Result<()>;

const METHODS: &[(&str, Method)] = &[
    ("GetId", |_, call, world, object| call.give(world, object.id())),
    ("IsValid", |_, call, world, object| call.give(world, world.is_alive(object))),
    ("IfAlive", |_, call, world, object| {
        call.give(world, world.is_alive(object).then_some(object))
    }),
    ("GetClass", |_, call, world, object| {
        call.stack().push(world, Data::Class(world.catalog().of(object)?))
    }),
    ("IsA", |globals, call, world, object| {
        call.give(world, is_a(globals, call, world, object, "IsA: the class")?)
    }),
    ("Cast", |globals, call, world, object| {
        call.give(world, is_a(globals, call, world, object, "Cast: the class")?.then_some(object))
    }),
    ("AddLayer", add_layer),
];

pub(super) fn install(globals: &Rc<Globals>) -> Result<()> {
    let binder = &globals.binder;
    for (name, method) in METHODS.iter().chain(super::ownership::METHODS) {
        let globals = globals.clone();
        define(binder.converter(), binder.object_methods(), name, move |call, world| {
            let object = call.receiver(name, world)?;
            method(&globals, call, world, object)
        })?;
    }
    Ok(())
}

/// The global `IsValid`, which takes any value.
pub(super) fn is_valid(call: &Call<'_>, world: &mut World) -> Result<()> {
    call.give(
        world,
        matches!(call.get(0, world), Ok(Data::Object(object)) if world.is_alive(object)),
    )
}

fn is_a(
    globals: &Globals,
    call: &Call<'_>,
    world: &World,
    object: Handle,
    subject: &str,
) -> Result<bool> {
    is_within(&globals.binder, world.catalog().of(object)?, call, 1, subject, world)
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

fn add_layer(globals: &Globals, call: &Call<'_>, world: &mut World, object: Handle) -> Result<()> {
    let name: String = call.argument(1, "AddLayer: the module", world)?;
    world.object(object)?;
    let scope = call.scopes().calling();
    scope.check_loaded()?;
    let args = payload(call.value(2)?);
    Transaction::begin(call.scopes()).run(call.scopes(), world, |world, transaction| {
        let module = globals.loader.require_in(transaction, world, &scope, &name)?;
        let target = Target::Object(object);
        let kind = LayerKind::Patch;
        let layer = attach(&globals.binder, world, target, &module, kind, 0, args.as_ref())?;
        scope.note_layer(world, module.script(), &layer);
        let attached = layer.clone();
        transaction.on_failure(move |world| attached.restore(world));
        let value = call.vm().table()?;
        #[cfg(feature = "save")]
        let noted = Some(layer.clone());
        let restore = builtin(call.converter(), move |_, world| layer.restore(world))?;
        #[cfg(feature = "save")]
        globals.binder.note_restore(&restore, noted)?;
        value.raw_set("Restore", restore).or_error()?;
        call.give_value(value)
    })
}
