//! What scripts can do with an event or a delegate.

use std::rc::Rc;

use mlua::{Function, Table, Value};
use overlua_reflect::__private::{Channel, ErrorExt, Listener, Values, did_you_mean};
use overlua_reflect::{Error, ErrorKind, Handle, Result, World};

use super::argument::{dropped, proxy_argument};
use super::listener::ScriptListener;
use super::{Events, choice};
use crate::calls::{Call, call_with_frame, define};
use crate::convert::{Converter, EventKind, EventProxy};
use crate::vm::{OrError, Part};

/// The live event or delegate that a method is called on.
struct Receiver<'a> {
    events: &'a Rc<Events>,
    proxy: Rc<EventProxy>,
    channel: Rc<Channel>,
}

type Method = fn(&Call<'_>, &mut World, &Receiver<'_>) -> Result<()>;

const EVENT: &[(&str, Method)] = &[
    ("Add", add),
    ("Remove", remove),
    ("Clear", clear),
    ("Broadcast", fire),
    ("IsBound", is_bound),
];

const DELEGATE: &[(&str, Method)] =
    &[("Bind", bind), ("Unbind", clear), ("Execute", fire), ("IsBound", is_bound)];

pub(super) fn metatable(
    events: &Rc<Events>,
    converter: &Converter,
    kind: EventKind,
) -> Result<Table> {
    let metatable = converter.vm().table()?;
    let methods = converter.vm().table()?;
    let missing = converter.vm().table()?;
    let (noun, all) = match kind {
        EventKind::Event => ("event", EVENT),
        EventKind::Delegate => ("delegate", DELEGATE),
    };
    for &(name, method) in all {
        let events = events.clone();
        define(converter, &methods, name, move |call, world| {
            let receiver = proxy_argument(call, 0, kind, world).map_err(|error| {
                let fix = format!("; call it with a colon, as in `{noun}:{name}(…)`");
                error.within("`self`").context(name).note(fix)
            })?;
            match (receiver, name) {
                (Some((proxy, channel)), _) => {
                    method(call, world, &Receiver { events: &events, proxy, channel })
                }
                // Tidying up works whichever side went first.
                (None, "Remove" | "Clear" | "Unbind") => Ok(()),
                (None, "IsBound") => call.give(world, false),
                (None, _) => Err(dropped(kind).context(name)),
            }
        })?;
    }
    define(converter, &missing, "__index", move |call, world| {
        let name: String = call.argument(1, "the name of a method", world)?;
        let names = || all.iter().map(|(name, _)| *name);
        let mut hint = did_you_mean(&name, names());
        if hint.is_empty() {
            hint = format!("; it has {}", names().collect::<Vec<_>>().join(", "));
        }
        Err(Error::new(ErrorKind::NotFound, format!("this {noun} has no `{name}`{hint}")))
    })?;
    if kind == EventKind::Delegate {
        // An override gets a function from a script and a delegate from Rust, and calls both alike.
        let execute: Function = methods.raw_get("Execute").or_error()?;
        metatable.raw_set("__call", execute).or_error()?;
    }
    methods.set_metatable(Some(missing)).or_error()?;
    metatable.raw_set("__index", methods).or_error()?;
    metatable.raw_set("__name", noun).or_error()?;
    define(converter, &metatable, "__tostring", move |call, world| {
        let text =
            match proxy_argument(call, 0, kind, world).map_err(|error| error.within("`self`"))? {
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
fn may_remove(listener: &dyn Listener, scope: Option<&Rc<str>>, world: &World) -> bool {
    let is_own =
        || ScriptListener::of(listener).is_some_and(|script| script.scope.as_ref() == scope);
    listener.hears(world) && (scope.is_none() || is_own())
}

fn add(call: &Call<'_>, world: &mut World, receiver: &Receiver<'_>) -> Result<()> {
    let (owner, function) = listener(call, world, "Add")?;
    let mut same = receiver.events.matching(&receiver.channel, owner, &function);
    let callback = call.scopes().subscriptions().callback(world, owner, function)?;
    same.retain(|listener| listener.scope.as_ref() == call.scopes().calling().name());
    if choice::absorb(&same, &callback) {
        return Ok(());
    }
    receiver.events.listen(call.converter(), world, &receiver.channel, owner, &callback).map(drop)
}

fn remove(call: &Call<'_>, world: &mut World, receiver: &Receiver<'_>) -> Result<()> {
    let (owner, function) = listener(call, world, "Remove")?;
    let (scope, subscriptions) = (call.scopes().calling(), call.scopes().subscriptions());
    let mut found = receiver.events.matching(&receiver.channel, owner, &function);
    found.retain(|listener| may_remove(&**listener, scope.name(), world));
    choice::keep_meant(&mut found, &subscriptions.any_version(world, owner, function)?);
    found.iter().for_each(|listener| subscriptions.end(&listener.subscription));
    Ok(())
}

fn clear(call: &Call<'_>, world: &mut World, receiver: &Receiver<'_>) -> Result<()> {
    let scope = call.scopes().calling();
    receiver.channel.clear(|listener| may_remove(listener, scope.name(), world));
    Ok(())
}

fn bind(call: &Call<'_>, world: &mut World, receiver: &Receiver<'_>) -> Result<()> {
    let (owner, function) = listener(call, world, "Bind")?;
    let scope = call.scopes().calling();
    let earlier = receiver.channel.listeners();
    if let Some((_, other)) = earlier.iter().find(|(_, l)| !may_remove(&**l, scope.name(), world)) {
        let binder = match ScriptListener::of(&**other).and_then(|script| script.scope.as_ref()) {
            _ if !other.hears(world) => "a script of another world".to_owned(),
            Some(name) => format!("the mod `{name}`"),
            None => "the host".to_owned(),
        };
        let message = format!("Bind: {binder} has bound this delegate, and must unbind it first");
        return Err(Error::new(ErrorKind::Invalid, message));
    }
    let callback = call.scopes().subscriptions().callback(world, owner, function)?;
    receiver.events.listen(call.converter(), world, &receiver.channel, owner, &callback)?;
    earlier.into_iter().for_each(|(id, _)| _ = receiver.channel.remove(id));
    Ok(())
}

fn fire(call: &Call<'_>, world: &mut World, receiver: &Receiver<'_>) -> Result<()> {
    let function = receiver.proxy.signature();
    call_with_frame(call.skip(1), function, |frame| receiver.channel.fire(world, function, frame))
}

fn is_bound(call: &Call<'_>, world: &mut World, receiver: &Receiver<'_>) -> Result<()> {
    call.give(world, receiver.channel.count() > 0)
}
