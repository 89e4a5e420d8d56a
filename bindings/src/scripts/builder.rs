//! Setting scripts up, and static binding.

use std::fmt;
use std::path::PathBuf;
use std::rc::Rc;

use mlua::Lua;
use overlua_override::__private::{Layers, Target, UnitId};
use overlua_override::LayerKind;
use overlua_reflect::__private::{ErrorExt, WorldInternals};
use overlua_reflect::{ClassInfo, Error, ErrorKind, Result, World};

use super::Scripts;
use super::hooks::ScriptHooks;
use crate::modules::{self, Module, Modules, Scope};
use crate::objects;
use crate::runtime::{OrError, Printed, Runtime, new_lua};
use crate::sandbox::{Meter, Policy, Sandbox};
use crate::source::{Folder, Source};

type NamingRule = Box<dyn Fn(&ClassInfo) -> Option<String>>;

/// Sets up the [`Scripts`] of a world.
///
/// ```
/// use overlua::prelude::*;
///
/// let mut world = World::new(Registry::new());
/// let scripts = Scripts::builder()
///     .root("overrides") // searched first
///     .root("scripts")
///     .naming_rule(|class| Some(format!("classes.{}", class.name().to_lowercase())))
///     .print(|line| eprintln!("[lua] {line}"))
///     .attach(&mut world)?;
/// # Ok::<(), overlua::Error>(())
/// ```
#[derive(Default)]
#[must_use]
pub struct ScriptsBuilder {
    pub(crate) roots: Vec<Rc<dyn Source>>,
    pub(crate) lua: Option<Lua>,
    policy: Policy,
    pub(crate) naming_rule: Option<NamingRule>,
}

impl ScriptsBuilder {
    /// Adds a folder to look for modules in. The first root that has a module provides it.
    pub fn root(self, folder: impl Into<PathBuf>) -> Self {
        self.source(Folder::new(folder))
    }

    /// Adds a root that is not a folder, such as an archive or embedded scripts.
    pub fn source(mut self, source: impl Source) -> Self {
        self.roots.push(Rc::new(source));
        self
    }

    /// Uses a host's own Lua state, which serves one world at a time.
    ///
    /// Attaching adds Overlua's globals, and wraps `require`, `pcall`, `xpcall`, `load` and their
    /// kin. `print` stays unless [`print`](Self::print) is set.
    pub fn lua(mut self, lua: Lua) -> Self {
        self.lua = Some(lua);
        self
    }

    /// Sends what scripts `print` to `sink`, and not to standard output.
    pub fn print(mut self, sink: impl Fn(Printed<'_>) + 'static) -> Self {
        self.policy.sink = Some(Rc::new(sink));
        self
    }

    /// Names the module of each class that has no `#[class(module = "…")]`. A class stays unbound
    /// if the rule gives `None`, or names a module that no root has.
    pub fn naming_rule(mut self, rule: impl Fn(&ClassInfo) -> Option<String> + 'static) -> Self {
        self.naming_rule = Some(Box::new(rule));
        self
    }

    /// Sets which scripts are confined, and their limits.
    pub fn sandbox(mut self, sandbox: Sandbox) -> Self {
        self.policy.sandbox = sandbox;
        self
    }

    /// Counts and times the calls to each mod's overrides, for [`Scripts::mods`].
    pub fn profile_mods(mut self, enabled: bool) -> Self {
        self.policy.profile = enabled;
        self
    }

    /// Suspends a module's layers, with a warning, once this many of its errors have reached the
    /// host. Resuming a layer, or reloading its mod, gives it as many again.
    pub fn suspend_after(mut self, failures: u32) -> Self {
        self.policy.suspend_after = Some(failures);
        self
    }

    /// Attaches the scripts to `world` for the rest of its life, and binds the classes' modules.
    ///
    /// # Errors
    /// The world has scripts already, or a class's module cannot be bound. The world is then left
    /// without scripts.
    pub fn attach(mut self, world: &mut World) -> Result<Scripts> {
        if Scripts::of(world).is_some() {
            return Err(Error::new(ErrorKind::Invalid, "this world has its scripts already"));
        }
        let lua = match self.lua.take() {
            Some(lua) => lua,
            None => {
                self.policy.sink.get_or_insert_with(|| Rc::new(|line| line.to_stdout()));
                new_lua()?
            }
        };
        let is_confined = self.policy.sandbox.host;
        let globals = if is_confined { lua.create_table().or_error()? } else { lua.globals() };
        let host = Scope::new(None, std::mem::take(&mut self.roots), globals);
        let live = Runtime::start(lua, world, Modules::new(host), Meter::new(self.policy.clone()))?;
        let runtime = &live.runtime;
        self.install(runtime).inspect_err(|_| runtime.close())?;
        let layers = Layers::of(world);
        layers.watch(runtime.weak());
        world.attach_hooks(Rc::new(ScriptHooks::new(live.clone(), layers)));
        self.bind_classes(runtime, world).inspect_err(|_| detach(runtime, world))?;
        Ok(Scripts(live))
    }

    /// Defines everything that scripts find in their globals.
    fn install(&self, runtime: &Runtime) -> Result<()> {
        let globals = &runtime.lua().globals();
        runtime.disarm_functions()?;
        runtime.guard_libraries(globals, self.policy.sink.clone(), None)?;
        runtime.track_coroutines(globals)?;
        objects::install(runtime, globals)?;
        crate::views::install(runtime, globals)?;
        crate::time::install(runtime, globals)?;
        if self.policy.sandbox.host {
            runtime.furnish(&runtime.modules.host)?;
        }
        modules::install(runtime)
    }

    fn bind_classes(&self, runtime: &Runtime, world: &mut World) -> Result<()> {
        let host = &runtime.modules.host;
        for class in runtime.registry.classes() {
            let module = match (class.module(), &self.naming_rule) {
                (Some(name), _) => runtime.require(world, host, name).map(Some),
                (None, Some(rule)) => match rule(class) {
                    Some(name) => runtime.try_require(world, host, &name).map(Result::ok),
                    None => Ok(None),
                },
                (None, None) => Ok(None),
            };
            let module =
                module.map_err(|error| error.context(format_args!("binding {}", class.name())))?;
            if let Some(module) = module {
                let target = Target::Class(class.index());
                runtime.attach(world, target, &module, LayerKind::ClassModule, 0, None)?;
            }
        }
        Ok(())
    }
}

impl fmt::Debug for ScriptsBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScriptsBuilder").field("roots", &self.roots.len()).finish_non_exhaustive()
    }
}

/// Takes back all that a failed attach has done to its world.
fn detach(runtime: &Runtime, world: &mut World) {
    if runtime.check(world).is_ok() {
        remove_modules(world);
    }
    if runtime.check(world).is_err() {
        return;
    }
    world.live_objects().for_each(|object| runtime.bury(object, object.handle(world.id())));
    world.detach_hooks::<ScriptHooks>();
    runtime.close();
    // A `Deinitialize` may have added more. None can run now.
    remove_modules(world);
}

fn remove_modules(world: &mut World) {
    let layers = Layers::of(world);
    for (target, attachment) in layers.all_attachments(world, true).into_iter().rev() {
        if Module::of(&attachment.unit).is_some() {
            _ = layers.detach(world, target, attachment.kind, UnitId::of(&*attachment.unit));
        }
    }
    layers.sweep();
}
