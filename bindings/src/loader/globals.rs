//! The globals `require` and `Class`.

use std::rc::Rc;

use mlua::{Function, Value};
use overlua_reflect::__private::{Data, ErrorExt, Values};
use overlua_reflect::{Error, ErrorKind, Result, World};

use super::package::{self, Entries};
use super::{LIBRARY_NAME, Loader, circle};
use crate::binding::content::Declaration;
use crate::binding::find_dynamic_members;
use crate::calls::{Call, define};
use crate::scope::{Scope, unloaded};
use crate::source::dotted;
use crate::vm::Part;

/// Defines `require` and `Class` in a scope's globals.
pub(crate) fn define_globals(loader: &Rc<Loader>, scope: &Rc<Scope>) -> Result<()> {
    let converter = loader.binder.converter();
    package::open(loader.binder.vm(), scope)?;
    let fallback = scope.globals().raw_get::<Option<Function>>("require").ok().flatten();
    let (this, weak) = (loader.clone(), Rc::downgrade(scope));
    define(converter, scope.globals(), "require", move |call, world| {
        require(&this, &weak.upgrade().ok_or_else(unloaded)?, fallback.as_ref(), call, world)
    })?;
    let this = loader.clone();
    define(converter, scope.globals(), "Class", move |call, world| class(&this, call, world))
}

/// `fallback` is Lua's own `require`, which knows the standard libraries and what a host has added.
fn require(
    loader: &Loader,
    scope: &Rc<Scope>,
    fallback: Option<&Function>,
    call: &Call<'_>,
    world: &mut World,
) -> Result<()> {
    let spelling: String = call.argument(0, "require: the module", world)?;
    let name = dotted(&spelling);
    let entries = Entries::of(scope, &name).ok_or_else(unloaded)?.spelled(&spelling);
    if let Some(value) = entries.given()? {
        return call.give_value(value);
    }
    if entries.is_cleared()? {
        entries.clear()?;
        loader.forget_cleared(scope, &name)?;
    }
    if let Some(Value::Function(load)) = entries.preload()? {
        let mut results = call.converter().call(world, &load, (spelling.as_str(), ":preload:"))?;
        let value = match results.pop_front() {
            None | Some(Value::Nil) => entries.loaded()?.unwrap_or(Value::Boolean(true)),
            Some(value) => value,
        };
        entries.keep(&value)?;
        return call.give_value(value);
    }
    let missing = match loader.try_require(world, scope, &name)? {
        Ok(module) => {
            let value = module.value_for(scope)?;
            if module.script().is_of(scope) {
                entries.show(&value)?;
            }
            return call.give_value(value);
        }
        Err(missing) => missing,
    };
    if let Some(value) = entries.loaded()? {
        return call.give_value(value);
    }
    // Lua's `require` tells that it has found nothing only in the text of its error.
    let has_found_nothing =
        |error: &Error| error.message().contains(&format!("module '{spelling}' not found"));
    let is_library = name == LIBRARY_NAME;
    let fallback = fallback.filter(|_| !is_library || scope.name().is_none());
    match fallback.map(|require| call.converter().call(world, require, spelling.as_str())) {
        Some(Ok(mut values)) => call.give_value(values.pop_front().unwrap_or(Value::Nil)),
        Some(Err(error)) if !has_found_nothing(&error) => Err(error),
        _ if is_library => call.give_value(loader.library().of(call.converter(), scope)?),
        _ if package::has_ignored_path(scope) => Err(missing.note(
            "; `package.path` has no effect in the sandbox, so name the module from the top folder",
        )),
        _ => Err(missing),
    }
}

fn class(loader: &Loader, call: &Call<'_>, world: &mut World) -> Result<()> {
    let declaration = match call.get(0, world)? {
        Data::Table(_) => Some(Declaration::read(&loader.binder, call, world)?),
        _ => None,
    };
    let parent: Option<String> = match &declaration {
        Some(declaration) => declaration.parent.clone(),
        None => call.argument(0, "Class: the name of the parent module", world)?,
    };
    let invalid = |message: &str| Error::new(ErrorKind::Invalid, message);
    let running =
        loader.running.borrow().last().map(|file| (file.module.clone(), file.old_table.clone()));
    let (module, old_table) = running
        .ok_or_else(|| invalid("`Class()` starts a module, so it belongs in a module's file"))?;
    if module.has_value() {
        return Err(invalid("a file has one `Class()`; give the second module a file of its own"));
    }
    let scope = module.script().scope().ok_or_else(unloaded)?;
    if call.scopes().calling().name().is_some_and(|caller| !scope.trusts(caller)) {
        return Err(invalid("`Class()` starts a module, so it belongs in that module's own file"));
    }
    let parent = parent.map(|name| loader.require(world, &scope, &dotted(&name))).transpose()?;
    if let Some(parent) = &parent {
        let above: Vec<_> = parent.lineage().take_while(|link| link.id() != module.id()).collect();
        if above.len() < parent.lineage().count() {
            return Err(circle(&[vec![module], above].concat()));
        }
    }
    parent.iter().try_for_each(|parent| find_dynamic_members(world, parent))?;
    let table = old_table.map_or_else(|| call.vm().table(), Ok)?;
    module.start_class(parent, declaration, &table)?;
    call.give_value(table)
}
