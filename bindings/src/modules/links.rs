//! `Super` and `Overridden`.

use std::rc::{Rc, Weak};

use mlua::{Function, Value};
use overlua_override::__private::{Group, Layers, Target, UnitId};
use overlua_reflect::__private::{Data, ErrorExt, Reach, Values, WorldInternals, did_you_mean};
use overlua_reflect::{Error, ErrorKind, Result, World};

use super::loader::unloaded;
use super::original::overridden_function;
use super::shortcuts::Shortcuts;
use super::{HOOKS, Module};
use crate::objects::{Forward, call_with_frame, read_only};
use crate::runtime::{Anchor, Call, OrError, Runtime};

/// A module's `Super` and `Overridden`.
pub(super) struct Links {
    pub(super) to_super: Anchor,
    pub(super) to_native: Anchor,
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
    pub(super) fn new(runtime: &Runtime, module: &Rc<Module>) -> Result<Self> {
        let make = |spelling: &'static str, function: fn(&Runtime, Link) -> Result<Function>| {
            let module = Rc::downgrade(module);
            let find = move |runtime: &Runtime, _: &mut World, name: &str| {
                match HOOKS.contains(&name) {
                    // The binder runs each layer's hooks itself.
                    true => runtime.builtin(|_, _| Ok(())),
                    false => function(
                        runtime,
                        Link { module: module.clone(), spelling, name: name.into() },
                    ),
                }
                .map(Value::Function)
            };
            read_only(runtime, spelling, find)
        };
        let (to_super, known) = make("Super", super_function)?;
        Ok(Self {
            to_super: runtime.anchor(to_super)?,
            to_native: runtime.anchor(make("Overridden", overridden_function)?.0)?,
            shortcuts: Shortcuts::new(runtime.anchor(known)?),
        })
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

fn super_function(runtime: &Runtime, link: Link) -> Result<Function> {
    let (module, name) = (link.module()?, link.name.clone());
    let forwarder = runtime.forwarder(move |call, world| {
        let on = link.target(call, world)?;
        let target = next_below(call.runtime, world, &link, on)?;
        let Target::Object(object) = on else { return Ok(Forward { target, like: None }) };
        // The place of a removed layer may be this one object's, so it is not remembered.
        let stack = Group::of(&world.object(object)?.table()).stack();
        Ok(Forward { target, like: stack.place_of(UnitId::of(&*link.module()?)).map(|_| object) })
    })?;
    module.quicker_super(runtime, &name, forwarder)
}

fn next_below(
    runtime: &Runtime,
    world: &mut World,
    link: &Link,
    target: Target,
) -> Result<Function> {
    let (module, name) = (link.module()?, &*link.name);
    let table = Layers::table_of(world, target)?;
    let place = Layers::of(world).place_of(&table, target, &*module)?;
    let (class, stack) = (table.class(), Group::of(&table).stack());
    let Some(function) = class.find_function(name) else {
        let lower = stack.active().iter().filter(|placed| placed.place < place);
        let lower: Vec<_> = lower.filter_map(|placed| Module::of(&placed.unit)).collect();
        for module in &lower {
            if let Value::Function(helper) = module.table()?.raw_get(name).or_error()? {
                return Ok(helper);
            }
        }
        let helpers: Vec<String> =
            lower.iter().flat_map(|m| m.functions.borrow().clone().into_keys()).collect();
        let hint = did_you_mean(
            name,
            class.functions().map(|f| f.name()).chain(helpers.iter().map(|h| &**h)),
        );
        let message =
            format!("nothing below `{}` defines `{name}` for {}{hint}", module.name, class.name());
        return Err(Error::new(ErrorKind::NotFound, message));
    };
    let Some(below) = function.slot().and_then(|slot| stack.below(slot, place)) else {
        return runtime.native_function(class.index(), function.index(), Reach::Native);
    };
    if let Some(function) =
        Module::of(&below.placed.unit).map(|below| below.entry(function)).transpose()?.flatten()
    {
        return Ok(function);
    }
    let link = link.clone();
    runtime.builtin(move |call, world| {
        let (module, target) = (link.module()?, link.target(call, world)?);
        let table = Layers::table_of(world, target)?;
        let function = table.class().function(&link.name)?;
        let arguments = call.skip(function.has_receiver().into());
        call_with_frame(arguments, function, |frame| {
            Layers::call_below(world, target, &*module, function.index(), frame)
        })
    })
}
