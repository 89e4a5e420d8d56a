//! `Super` and `Overridden`.

use std::cell::Cell;
use std::rc::{Rc, Weak};

use mlua::{Function, Value};
use overlua_override::__private::{Group, Layers, Target};
use overlua_reflect::__private::{Data, ErrorExt, Reach, Values, did_you_mean};
use overlua_reflect::{Error, ErrorKind, Result, World};

use super::{HOOKS, Module};
use crate::objects::{call_native, call_with_frame, read_only};
use crate::runtime::{Anchor, Call, OrError, Runtime, Stack};

/// A module's `Super` and `Overridden`.
pub(super) struct Links {
    pub(super) to_super: Anchor,
    pub(super) to_native: Anchor,
}

/// One function of a `Super` or an `Overridden`.
#[derive(Clone)]
struct Link {
    module: Weak<Module>,
    spelling: &'static str,
    name: Rc<str>,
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
            runtime.anchor(read_only(runtime, spelling, find)?.0)
        };
        Ok(Self {
            to_super: make("Super", super_function)?,
            to_native: make("Overridden", overridden_function)?,
        })
    }
}

/// Pushes `self.Super` or `self.Overridden`: that of the module that the caller is written in.
pub(crate) fn push_callers_link(stack: Stack<'_>, is_super: bool) -> Result<()> {
    let module = stack.calling_module();
    let Some(links) = module.as_ref().and_then(|module| module.links.get()) else {
        let name = if is_super { "Super" } else { "Overridden" };
        let message =
            format!("`self.{name}` works only in a module's own file; elsewhere use `M.{name}`");
        return Err(Error::new(ErrorKind::Invalid, message));
    };
    stack.push_anchor(if is_super { &links.to_super } else { &links.to_native })
}

impl Runtime {
    /// A Lua function that passes its call on to the function that `resolve` gives for its first
    /// argument. If `resolve` also gives the object's token, Lua remembers the answer.
    pub(crate) fn forwarder(
        &self,
        resolve: impl Fn(&Call<'_>, &mut World) -> Result<()> + 'static,
    ) -> Result<Function> {
        let make = self.modules.make_forwarder.get().expect("`install` runs before any script");
        make.call(self.builtin(resolve)?).or_error()
    }
}

impl Link {
    fn module(&self) -> Result<Rc<Module>> {
        self.module
            .upgrade()
            .ok_or_else(|| Error::new(ErrorKind::Invalid, "this code has been unloaded"))
    }

    /// Whom a call with these arguments is on.
    fn target(&self, call: &Call<'_>, world: &World) -> Result<Target> {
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
    runtime.forwarder(move |call, world| {
        let (runtime, target) = (call.runtime, link.target(call, world)?);
        call.give_value(next_below(runtime, world, &link, target)?)?;
        let Target::Object(object) = target else { return Ok(()) };
        // The place of a removed layer may be this one object's, so it is not remembered.
        let table = world.object(object)?.table();
        let unit = overlua_override::__private::UnitId::of(&*link.module()?);
        match Group::of(&table).stack().place_of(unit) {
            Some(_) => call.give(world, runtime.refresh(world.object(object)?)?),
            None => Ok(()),
        }
    })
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

fn overridden_function(runtime: &Runtime, link: Link) -> Result<Function> {
    // The class that it was last called for, and the function's index there.
    let last = Cell::new((usize::MAX, 0));
    let mods_seen = Cell::new(0);
    runtime.builtin(move |call, world| {
        let registry = &call.runtime.registry;
        let receiver = match call.get(0, world)? {
            Data::Object(object) => Some(world.class_of(object)?.index()),
            _ => None,
        };
        let mods = call.runtime.mods.generation();
        if receiver != Some(last.get().0) || mods != mods_seen.get() {
            let target = link.target(call, world)?;
            let class = match target {
                Target::Class(class) => class,
                Target::Object(object) => world.class_of(object)?.index(),
            };
            let function = registry.class_at(class).function(&link.name)?;
            if last.replace((class, function.index())).0 != class || mods != mods_seen.get() {
                mods_seen.set(mods);
                if let Some(module) = link.module.upgrade() {
                    call.runtime.warn_of_skipped_mods(world, &module, target, function);
                }
            }
        }
        let (class, index) = last.get();
        call_native(world, call.stack, registry.class_at(class).function_at(index), Reach::Native)
            .map(drop)
    })
}
