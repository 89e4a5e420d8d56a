//! What scripts can do with an event or a delegate.

use std::rc::Rc;

use mlua::{Function, Table, Value};
use overlua_reflect::__private::{Channel, ErrorExt, Listener, Values, did_you_mean};
use overlua_reflect::{Error, ErrorKind, Handle, Result, World};

use super::face::{Face, Sort, dropped};
use super::listener::ScriptListener;
use crate::objects::call_with_frame;
use crate::runtime::{Call, OrError, Runtime};

type Method = fn(&Call<'_>, &mut World, &Rc<Face>, &Channel) -> Result<()>;

const EVENT: &[(&str, Method)] = &[
    ("Add", add),
    ("Remove", remove),
    ("Clear", clear),
    ("Broadcast", fire),
    ("IsBound", is_bound),
];

const DELEGATE: &[(&str, Method)] =
    &[("Bind", bind), ("Unbind", clear), ("Execute", fire), ("IsBound", is_bound)];

pub(super) fn metatable(runtime: &Runtime, sort: Sort) -> Result<Table> {
    let (metatable, methods, missing) = (runtime.table()?, runtime.table()?, runtime.table()?);
    let (noun, all) = match sort {
        Sort::Event => ("event", EVENT),
        Sort::Delegate => ("delegate", DELEGATE),
    };
    for &(name, method) in all {
        runtime.define(&methods, name, move |call, world| {
            let receiver = call.face(0, sort, world).map_err(|error| {
                let fix = format!("; call it with a colon, as in `{noun}:{name}(…)`");
                error.within("`self`").context(name).note(fix)
            })?;
            match (receiver, name) {
                (Some((face, channel)), _) => method(call, world, &face, &channel),
                // Tidying up works whichever side went first.
                (None, "Remove" | "Clear" | "Unbind") => Ok(()),
                (None, "IsBound") => call.give(world, false),
                (None, _) => Err(dropped(sort).context(name)),
            }
        })?;
    }
    runtime.define(&missing, "__index", move |call, world| {
        let name: String = call.argument(1, "the name of a method", world)?;
        let names = || all.iter().map(|(name, _)| *name);
        let mut hint = did_you_mean(&name, names());
        if hint.is_empty() {
            hint = format!("; it has {}", names().collect::<Vec<_>>().join(", "));
        }
        Err(Error::new(ErrorKind::NotFound, format!("this {noun} has no `{name}`{hint}")))
    })?;
    methods.set_metatable(Some(missing)).or_error()?;
    metatable.raw_set("__index", methods).or_error()?;
    metatable.raw_set("__name", noun).or_error()?;
    runtime.define(&metatable, "__tostring", move |call, world| {
        let text = match call.face(0, sort, world).map_err(|error| error.within("`self`"))? {
            Some((_, channel)) => channel.value_type().to_string(),
            None => format!("{noun} (dropped)"),
        };
        call.give(world, text)
    })?;
    Ok(metatable)
}

/// The arguments `(owner, fn)`.
fn listener(call: &Call<'_>, world: &World, method: &str) -> Result<(Option<Handle>, Function)> {
    let usage = |error: Error| {
        error
            .context(method)
            .note(format_args!("; write `{method}(owner, fn)`, with nil for no owner"))
    };
    let owner = call.argument(1, "the owner", world).map_err(usage)?;
    match call.value(2)? {
        Value::Function(function) => Ok((owner, function)),
        _ => Err(usage(call.get(2, world)?.mismatch("a function", world).within("the listener"))),
    }
}

/// Whether a script of the mod `scope`, or of the host, may remove a listener.
fn may_remove(listener: &dyn Listener, scope: &Option<Rc<str>>, world: &World) -> bool {
    let is_own = || ScriptListener::of(listener).is_some_and(|script| script.scope == *scope);
    listener.hears(world) && (scope.is_none() || is_own())
}

fn add(call: &Call<'_>, world: &mut World, face: &Rc<Face>, channel: &Channel) -> Result<()> {
    let (runtime, (owner, function)) = (call.runtime, listener(call, world, "Add")?);
    let mut same = face.matching(runtime, owner, &function).into_iter();
    if same.any(|listener| listener.scope == runtime.calling_scope().name) {
        return Ok(());
    }
    face.listen(runtime, world, channel, owner, &function).map(drop)
}

fn remove(call: &Call<'_>, world: &mut World, face: &Rc<Face>, _: &Channel) -> Result<()> {
    let (runtime, (owner, function)) = (call.runtime, listener(call, world, "Remove")?);
    let scope = runtime.calling_scope();
    for listener in face.matching(runtime, owner, &function) {
        if may_remove(&*listener, &scope.name, world) {
            runtime.end_subscription(&listener.subscription);
        }
    }
    Ok(())
}

fn clear(call: &Call<'_>, world: &mut World, _: &Rc<Face>, channel: &Channel) -> Result<()> {
    let scope = call.runtime.calling_scope();
    channel.clear(|listener| may_remove(listener, &scope.name, world));
    Ok(())
}

fn bind(call: &Call<'_>, world: &mut World, face: &Rc<Face>, channel: &Channel) -> Result<()> {
    let (runtime, (owner, function)) = (call.runtime, listener(call, world, "Bind")?);
    let (scope, earlier) = (runtime.calling_scope(), channel.listeners());
    if let Some((_, other)) = earlier.iter().find(|(_, l)| !may_remove(&**l, &scope.name, world)) {
        let binder = match ScriptListener::of(&**other).and_then(|script| script.scope.as_ref()) {
            _ if !other.hears(world) => "a script of another world".to_owned(),
            Some(name) => format!("the mod `{name}`"),
            None => "the host".to_owned(),
        };
        let message = format!("Bind: {binder} has bound this delegate, and must unbind it first");
        return Err(Error::new(ErrorKind::Invalid, message));
    }
    face.listen(runtime, world, channel, owner, &function)?;
    earlier.into_iter().for_each(|(id, _)| _ = channel.remove(id));
    Ok(())
}

fn fire(call: &Call<'_>, world: &mut World, face: &Rc<Face>, channel: &Channel) -> Result<()> {
    let function = &*face.signature;
    call_with_frame(call.skip(1), function, |frame| channel.fire(world, function, frame))
}

fn is_bound(call: &Call<'_>, world: &mut World, _: &Rc<Face>, channel: &Channel) -> Result<()> {
    call.give(world, channel.count() > 0)
}
