//! `Super`, `Overridden` and `HasSuper`.
//!
//! What lies below a module depends on the object, and can change at any time. So `Super.f` is a
//! forwarder, which finds its target for each set of layers once.

use std::rc::{Rc, Weak};

use mlua::{Function, Value};
use overlua_override::__private::{Group, Layers, Place, SourceId, Stack, Target};
use overlua_reflect::__private::{Data, ErrorExt, Reach, Values, WorldInternals, did_you_mean};
use overlua_reflect::{Error, ErrorKind, Result, World};

use super::forward::Forward;
use super::natives::native_function;
use super::original::overridden_function;
use super::shortcuts::{self, Shortcuts};
use super::{Binder, HOOKS, Module, guard, leaves};
use crate::calls::{Call, builtin, call_with_frame};
use crate::scope::unloaded;
use crate::vm::{Anchor, Part};

/// A module's `Super` and `Overridden`.
pub(super) struct Links {
    pub(super) to_super: Anchor,
    pub(super) to_native: Anchor,
    pub(super) has_super: Anchor,
    pub(super) shortcuts: Shortcuts,
}

/// One function of a `Super` or an `Overridden`.
#[derive(Clone)]
pub(super) struct Link {
    pub(super) module: Weak<Module>,
    spelling: &'static str,
    pub(super) name: Rc<str>,
}

impl Links {
    pub(super) fn new(binder: &Binder, module: &Rc<Module>) -> Result<Self> {
        let make = |spelling: &'static str| {
            let module = Rc::downgrade(module);
            binder.read_only(spelling, move |binder, _, name| {
                link_function(binder, &module, spelling, name, None).map(Value::Function)
            })
        };
        let (to_native, originals) = make("Overridden")?;
        binder.converter.ffi().note_cache(binder.vm(), &originals)?;
        let (to_super, known) = make("Super")?;
        let weak = Rc::downgrade(module);
        let ask = builtin(binder.converter(), move |call, world| has_super(&weak, call, world))?;
        Ok(Self {
            has_super: binder.vm().anchor(ask)?,
            to_super: binder.vm().anchor(to_super)?,
            to_native: binder.vm().anchor(to_native)?,
            shortcuts: Shortcuts::new(binder.vm().anchor(known)?),
        })
    }

    /// The module's `Super`, or else its `Overridden`.
    #[inline]
    pub(super) fn get(&self, is_super: bool) -> &Anchor {
        if is_super { &self.to_super } else { &self.to_native }
    }
}

impl Link {
    fn module(&self) -> Result<Rc<Module>> {
        self.module.upgrade().ok_or_else(unloaded)
    }

    /// Whom a call with these arguments is on.
    pub(super) fn target(&self, call: &Call<'_>, world: &World) -> Result<Target> {
        let Self { spelling, name, .. } = self;
        if let Some(class) = self.module()?.static_class.get()
            && world
                .registry()
                .class_at(class)
                .find_function(name)
                .is_some_and(|f| !f.has_receiver())
        {
            return Ok(Target::Class(class));
        }
        match call.get(0, world)? {
            Data::Object(object) => Ok(Target::Object(object)),
            other => {
                let cause = match other {
                    Data::Foreign(_) => "use a dot, not a colon".into(),
                    _ => format!(
                        "got {}; was the override called without a colon?",
                        other.describe(world)
                    ),
                };
                let message =
                    format!("`{spelling}.{name}(self, …)` needs the object first: {cause}");
                Err(Error::new(ErrorKind::Conversion, message))
            }
        }
    }
}

/// The function `name` of a module's `Super` or `Overridden`. `count` is the number of arguments, if
/// every call has the same.
pub(super) fn link_function(
    binder: &Binder,
    module: &Weak<Module>,
    spelling: &'static str,
    name: &str,
    count: Option<usize>,
) -> Result<Function> {
    if HOOKS.contains(&name) {
        // The binder runs each layer's hooks itself.
        return builtin(binder.converter(), |_, _| Ok(()));
    }
    let link = Link { module: module.clone(), spelling, name: name.into() };
    let target = if spelling == "Super" {
        shortcuts::quicker_super(binder, &*link.module()?, name, forwarder(binder, link, count)?)?
    } else {
        overridden_function(binder, link)?
    };
    match module.upgrade().filter(|module| guard::may_guard(binder, module, name)) {
        Some(module) => guard::recording(binder, &module, name, target),
        None => Ok(target),
    }
}

/// What the module's `Super.name` does, without a record for its guard.
pub(super) fn function_below(binder: &Binder, module: &Rc<Module>, name: &str) -> Result<Function> {
    let link = Link { module: Rc::downgrade(module), spelling: "Super", name: name.into() };
    forwarder(binder, link, None)
}

fn forwarder(binder: &Binder, link: Link, count: Option<usize>) -> Result<Function> {
    binder.forwarders.forwarder(binder, count, move |binder, call, world| {
        let on = link.target(call, world)?;
        let target = next_below(binder, world, &link, on)?;
        let Target::Object(object) = on else { return Ok(Forward { target, like: None }) };
        // The place of a removed layer may be this one object's, so it is not remembered.
        let stack = Group::of(&world.object(object)?.table()).stack();
        Ok(Forward { target, like: stack.place_of(SourceId::of(&*link.module()?)).map(|_| object) })
    })
}

/// `M.HasSuper(self, name)`.
fn has_super(module: &Weak<Module>, call: &Call<'_>, world: &mut World) -> Result<()> {
    let usage = |error: Error| error.note("; write `M.HasSuper(self, name)`, with a dot");
    let object = call.argument(0, "HasSuper: the object", world).map_err(usage)?;
    let name: String = call.argument(1, "HasSuper: the name", world).map_err(usage)?;
    let module = module.upgrade().ok_or_else(unloaded)?;
    let target = Target::Object(object);
    let table = Layers::table_of(world, target)?;
    let place = Layers::of(world).place_of(world, &table, target, &*module)?;
    let lower = modules_below(&Group::of(&table).stack(), place);
    let is_native = table.class().find_function(&name).is_some();
    call.give(world, is_native || first_helper(&lower, &name)?.is_some())
}

/// The modules in force below a place, from the top down.
fn modules_below(stack: &Stack, place: Place) -> Vec<Rc<Module>> {
    let lower = stack.active().iter().filter(|placed| placed.place < place);
    lower.filter_map(|placed| Module::of(&placed.source)).collect()
}

fn first_helper(modules: &[Rc<Module>], name: &str) -> Result<Option<Function>> {
    for module in modules {
        if let Value::Function(helper) = module.chain()?.get(name)? {
            return Ok(Some(helper));
        }
    }
    Ok(None)
}

/// The function that a call of `Super` on `target` goes to.
fn next_below(binder: &Binder, world: &mut World, link: &Link, target: Target) -> Result<Function> {
    let (module, name) = (link.module()?, &*link.name);
    let table = Layers::table_of(world, target)?;
    let place = Layers::of(world).place_of(world, &table, target, &*module)?;
    let (class, stack) = (table.class(), Group::of(&table).stack());
    let Some(function) = class.find_function(name) else {
        let lower = modules_below(&stack, place);
        if let Some(helper) = first_helper(&lower, name)? {
            return Ok(helper);
        }
        let helpers: Vec<String> =
            lower.iter().flat_map(|m| m.functions.borrow().clone().into_keys()).collect();
        let hint = did_you_mean(
            name,
            class.functions().map(|f| f.name()).chain(helpers.iter().map(|h| &**h)),
        );
        let message = format!(
            "nothing below `{}` defines `{name}` for {}, which \
             `M.HasSuper(self, \"{name}\")` can tell beforehand{hint}",
            module.name(),
            class.name()
        );
        return Err(Error::new(ErrorKind::NotFound, message));
    };
    let Some(below) = function.slot().and_then(|slot| stack.below(slot, place)) else {
        let native = || native_function(binder, class.index(), function.index(), Reach::Native);
        return leaves::shared(binder, class, function, Reach::Native, native);
    };
    if let Some(function) = Module::of(&below.placed.source)
        .map(|below| below.entry_for(function, true))
        .transpose()?
        .flatten()
    {
        return Ok(function);
    }
    let link = link.clone();
    builtin(binder.converter(), move |call, world| {
        let (module, target) = (link.module()?, link.target(call, world)?);
        let table = Layers::table_of(world, target)?;
        let function = table.class().function(&link.name)?;
        let arguments = call.skip(function.has_receiver().into());
        call_with_frame(arguments, function, |frame| {
            Layers::call_below(world, target, &*module, function.index(), frame)
        })
    })
}
