//! `Super` and `Overridden`.

use std::cell::{Cell, RefCell};
use std::ffi::c_int;
use std::rc::{Rc, Weak};

use mlua::ffi::{self, lua_State};
use mlua::{Function, Value};
use overlua_override::__private::{Group, Layers, Target};
use overlua_reflect::__private::{Data, ErrorExt, Reach, Values, did_you_mean};
use overlua_reflect::{Error, ErrorKind, Result, World};
use rustc_hash::FxHashSet;

use super::{HOOKS, Module};
use crate::objects::{call_direct, call_native, call_with_frame, read_only};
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

/// One function of an `Overridden`, with what its calls have found out.
struct Original {
    link: Link,
    /// The registry index of the class that it was last resolved for, and its index there.
    last: Cell<Option<(usize, usize)>>,
    /// The classes for which skipped mods have been looked for, and the mods' generation then.
    looked: RefCell<(FxHashSet<usize>, u64)>,
}

fn overridden_function(runtime: &Runtime, link: Link) -> Result<Function> {
    let original = Original { link, last: Cell::new(None), looked: RefCell::default() };
    runtime.hot_builtin(
        #[inline(always)]
        move |call, world| {
            let runtime = call.runtime;
            if let Some((class, index)) = original.last.get()
                && (runtime.mods.generation() == 0 || original.has_looked(call, world))
                && let function = runtime.registry.class_at(class).function_at(index)
                && let Some(outcome) = call_direct(world, call.stack, function, Reach::Native)
            {
                return outcome.map(drop);
            }
            original.call(call, world)
        },
    )
}

impl Original {
    /// Whether skipped mods have been looked for, for the class of the receiver.
    #[inline(never)]
    fn has_looked(&self, call: &Call<'_>, world: &World) -> bool {
        let (classes, generation) = &*self.looked.borrow();
        *generation == call.runtime.mods.generation()
            && matches!(call.get(0, world), Ok(Data::Object(object))
                if world.class_of(object).is_ok_and(|class| classes.contains(&class.index())))
    }

    #[inline(never)]
    fn call(&self, call: &Call<'_>, world: &mut World) -> Result<()> {
        let (runtime, target) = (call.runtime, self.link.target(call, world)?);
        let class = runtime.registry.class_at(match target {
            Target::Class(class) => class,
            Target::Object(object) => world.class_of(object)?.index(),
        });
        let function = match self.last.get() {
            Some((last, index)) if last == class.index() => class.function_at(index),
            _ => class.function(&self.link.name)?,
        };
        self.last.set(Some((class.index(), function.index())));
        let mut looked = self.looked.borrow_mut();
        if std::mem::replace(&mut looked.1, runtime.mods.generation()) != looked.1 {
            looked.0.clear();
        }
        let is_new = looked.0.insert(class.index());
        drop(looked);
        if is_new && let Some(module) = self.link.module.upgrade() {
            runtime.warn_of_skipped_mods(world, &module, target, function);
        }
        call_native(world, call.stack, function, Reach::Native).map(drop)
    }
}

/// What `getmetatable` gives for an object, without a look-up of the field's name. Its upvalue is
/// that name.
unsafe extern "C-unwind" fn token_of(state: *mut lua_State) -> c_int {
    // SAFETY: a C function has room, the first index is acceptable, and none of these raises.
    unsafe {
        if ffi::lua_getmetatable(state, 1) == 0 {
            return 0;
        }
        ffi::lua_pushvalue(state, ffi::lua_upvalueindex(1));
        ffi::lua_rawget(state, -2);
    }
    1
}

/// Runs `links.lua`.
pub(super) fn forwarder_maker(runtime: &Runtime) -> Result<Function> {
    let name = Value::String(runtime.lua().create_string("__metatable").or_error()?);
    // SAFETY: this is the upvalue that it expects.
    runtime.run_own(include_str!("links.lua"), unsafe { runtime.c_closure(token_of, [name]) }?)
}
