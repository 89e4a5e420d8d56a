//! Setting scripts up, and static binding.

use std::fmt;
use std::path::PathBuf;
use std::rc::{Rc, Weak};

use mlua::Lua;
use overlua_override::__private::{Layers, SourceId, Target, Watcher};
use overlua_override::LayerKind;
use overlua_reflect::__private::{ErrorExt, FailureHandler, WorldInternals};
use overlua_reflect::{ClassInfo, Error, ErrorKind, Result, World};

use super::Scripts;
use super::hooks::ScriptHooks;
use super::parts::Parts;
use crate::binding::{Module, attach};
use crate::sandbox::{Printed, Sandbox, Sink};
use crate::scope::{ErrorHandler, Transaction};
use crate::source::{Folder, Source};
use crate::vm::backend::new_lua;

type NamingRule = Rc<dyn Fn(&ClassInfo) -> Option<String>>;

/// Sets up the [`Scripts`] of a world. A clone sets up another, such as one to load a save into.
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
#[derive(Clone, Default)]
#[must_use]
pub struct ScriptsBuilder {
    pub(crate) roots: Vec<Rc<dyn Source>>,
    pub(crate) lua: Option<Lua>,
    pub(crate) sandbox: Sandbox,
    pub(super) sink: Option<Sink>,
    pub(super) profile_mods: bool,
    pub(super) is_deterministic: bool,
    pub(super) suspend_after: Option<u32>,
    pub(super) error_handler: Option<ErrorHandler>,
    pub(crate) naming_rule: Option<NamingRule>,
    #[cfg(feature = "debug")]
    pub(crate) debugger: Option<crate::debug::DebugOptions>,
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
        self.sink = Some(Rc::new(sink));
        self
    }

    /// Names the module of each class that has no `#[class(module = "…")]`. A class stays unbound
    /// if the rule gives `None`, or names a module that no root has.
    pub fn naming_rule(mut self, rule: impl Fn(&ClassInfo) -> Option<String> + 'static) -> Self {
        self.naming_rule = Some(Rc::new(rule));
        self
    }

    /// Sets which scripts are confined, and their limits.
    pub fn sandbox(mut self, sandbox: Sandbox) -> Self {
        self.sandbox = sandbox;
        self
    }

    /// Makes one binary play the same game in every process, given the same inputs.
    ///
    /// `pairs` and `next` go by booleans, numbers, strings and then objects by id, and fail on other
    /// keys. `table.sort` is stable, every `math.random` follows [`Sandbox::seed`], `os.time` and
    /// `os.clock` read the game clock, and no address shows. [`Sandbox::time`] counts instructions.
    /// `docs/determinism.md` lists what is left open.
    ///
    /// ```
    /// # use overlua::prelude::*;
    /// let mut world = World::new(Registry::new());
    /// let scripts = Scripts::builder().deterministic().attach(&mut world)?;
    /// assert_eq!(scripts.eval::<String>(&mut world, "return (next{ b = 1, a = 2, c = 3 })")?, "a");
    /// # Ok::<(), overlua::Error>(())
    /// ```
    pub fn deterministic(mut self) -> Self {
        self.is_deterministic = true;
        self
    }

    /// Counts the calls to each mod's overrides, and times those and its hooks, listeners, timers
    /// and tasks, for [`Scripts::mods`].
    pub fn profile_mods(mut self, enabled: bool) -> Self {
        self.profile_mods = enabled;
        self
    }

    /// Suspends a module, with a warning, once this many of its failures have reached the host or
    /// [`on_mod_error`](Self::on_mod_error). That stops its overrides, hooks, listeners, timers and
    /// tasks. [`Scripts::resume_module`], or reloading its mod, gives it as many again.
    pub fn suspend_after(mut self, failures: u32) -> Self {
        self.suspend_after = Some(failures);
        self
    }

    /// Sends each failure of a mod to `handler`, after which the spawn, destruction, broadcast,
    /// batch, tick or call carries on, for Lua callers too. [`Error::mod_name`] names the mod.
    ///
    /// If a failed override has called `Super` or `Overridden`, its caller gets the outcome of the
    /// last such call. Otherwise the call goes to the next layer, with the original arguments. So a
    /// failure never makes a body run twice. An object whose `Initialize` fails goes without that
    /// layer. The `Err` of a native body, and the failures of the host's scripts, still reach the
    /// caller. A call of an [`overridable`](crate::overridable) function outside a class always
    /// carries on, so its failures come here whoever's script it is.
    ///
    /// ```
    /// # use overlua::prelude::*;
    /// let builder = Scripts::builder().on_mod_error(|error| eprintln!("{error}"));
    /// ```
    pub fn on_mod_error(mut self, handler: impl Fn(Error) + 'static) -> Self {
        self.error_handler = Some(Rc::new(handler));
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
                self.sink.get_or_insert_with(|| Rc::new(|line| line.to_stdout()));
                new_lua()?
            }
        };
        let binder = Parts::start(&lua, world, &self)?;
        let scopes = binder.scopes();
        Transaction::begin(scopes).run(scopes, world, |world, transaction| {
            transaction.on_failure(|_| {
                binder.close();
                Ok(())
            });
            let scripts = Scripts { parts: Parts::install(&binder, &self)?, lua: lua.clone() };
            let layers = Layers::of(world);
            layers.watch(Rc::downgrade(&binder) as Weak<dyn Watcher>);
            world.attach_hooks(Rc::new(ScriptHooks::new(scripts.clone(), layers)));
            let attached = scripts.clone();
            transaction.on_failure(move |world| detach(&attached, world));
            #[cfg(feature = "debug")]
            self.debugger.take().map(|options| scripts.debugger(options)).transpose()?;
            self.bind_classes(&scripts.parts, world)?;
            if let Some(handler) = &self.error_handler {
                world.insert_resource(FailureHandler(handler.clone()));
            }
            Ok(scripts)
        })
    }

    fn bind_classes(&self, parts: &Parts, world: &mut World) -> Result<()> {
        let host = parts.binder.scopes().host();
        for class in parts.binder.registry().classes() {
            let module = match (class.module(), &self.naming_rule) {
                (Some(name), _) => parts.loader.require(world, host, name).map(Some),
                (None, Some(rule)) => match rule(class) {
                    Some(name) => parts.loader.try_require(world, host, &name).map(Result::ok),
                    None => Ok(None),
                },
                (None, None) => Ok(None),
            };
            let module =
                module.map_err(|error| error.context(format_args!("binding {}", class.name())))?;
            if let Some(module) = module {
                let target = Target::Class(class.index());
                attach(&parts.binder, world, target, &module, LayerKind::ClassModule, 0, None)?;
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
fn detach(scripts: &Scripts, world: &mut World) -> Result<()> {
    let vm = scripts.vm();
    vm.check(world)?;
    let outcome = remove_modules(world);
    vm.check(world)?;
    let objects = scripts.converter().objects();
    world
        .live_objects()
        .for_each(|object| objects.mark_dead(vm, object, object.handle(world.id())));
    world.detach_hooks::<ScriptHooks>();
    scripts.parts.close();
    // A `Deinitialize` may have added more. No hook can run now, so their failures say nothing.
    _ = remove_modules(world);
    outcome
}

fn remove_modules(world: &mut World) -> Result<()> {
    let layers = Layers::of(world);
    let mut failures = Vec::new();
    for (target, attachment) in layers.all_attachments(world, true).into_iter().rev() {
        if Module::of(&attachment.source).is_some() {
            let source = SourceId::of(&*attachment.source);
            failures.extend(layers.detach(world, target, attachment.kind, source).err());
        }
    }
    layers.sweep();
    Error::gather(failures)
}
