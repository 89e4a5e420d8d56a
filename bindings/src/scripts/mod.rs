//! The host's handle to its scripts.
#![forbid(unsafe_code)]

mod builder;
mod classes;
#[cfg(feature = "debug")]
mod debugger;
mod hooks;
mod mods;
mod parts;
mod patch;
#[cfg(feature = "save")]
mod save;
mod tick;
mod userdata;

use std::fmt;
use std::rc::Rc;

use mlua::{Function, Lua};
use overlua_override::__private::Target;
use overlua_override::{Layer, LayerKind};
use overlua_reflect::__private::{ErrorExt, Reader, WorldInternals};
use overlua_reflect::{Class, Error, ErrorKind, Handle, IntoValue, Kind, Reflect, Result, World};

pub use builder::ScriptsBuilder;
pub use classes::ClassListing;
pub use patch::Patch;
pub use userdata::Userdata;

use self::parts::Parts;
use crate::binding::{Binder, attach};
use crate::convert::{Converter, ValueStack};
use crate::scope::Transaction;
use crate::vm::{OrError, Part, Vm};
use crate::{loader, source};

/// The Lua scripts of one [`World`].
///
/// This is a handle: clones share everything, and dropping one changes nothing. Each call takes
/// the world that it was attached to, and refuses any other.
///
/// ```
/// use overlua::MemorySource;
/// use overlua::prelude::*;
/// # #[derive(overlua::Class, Default)]
/// # struct Actor { #[property] health: i32 }
/// # #[overlua::functions]
/// # impl Actor {
/// #     #[overridable]
/// #     fn armor(&self) -> i32 { 1 }
/// # }
/// # let mut registry = overlua::Registry::new();
/// # registry.register::<Actor>()?;
/// # let mut world = overlua::World::new(registry);
///
/// let files = MemorySource::new().with("tough.lua", "return { armor = function() return 5 end }");
/// let scripts = Scripts::builder().source(files).attach(&mut world)?; // or `.root("scripts")`
///
/// let hero = world.spawn(Actor { health: 20 })?;
/// scripts.bind_object(&mut world, hero, "tough")?;
/// assert_eq!(world.get_mut(hero)?.armor()?, 5);
///
/// scripts.set_global(&mut world, "hero", hero)?;
/// assert_eq!(scripts.eval::<i32>(&mut world, "return hero.health + hero:armor()")?, 25);
/// # Ok::<(), overlua::Error>(())
/// ```
#[derive(Clone)]
pub struct Scripts {
    parts: Rc<Parts>,
    lua: Lua,
}

impl Scripts {
    /// Starts the set-up, which ends with [`ScriptsBuilder::attach`].
    pub fn builder() -> ScriptsBuilder {
        ScriptsBuilder::default()
    }

    /// The scripts that are attached to a world, as a native body may need them.
    pub fn of(world: &World) -> Option<Self> {
        world.hooks::<hooks::ScriptHooks>().map(|hooks| hooks.scripts.clone())
    }

    pub(crate) fn binder(&self) -> &Binder {
        &self.parts.binder
    }

    pub(crate) fn shared_binder(&self) -> Rc<Binder> {
        self.parts.binder.clone()
    }

    pub(crate) fn converter(&self) -> &Converter {
        self.parts.binder.converter()
    }

    pub(crate) fn loader(&self) -> &loader::Loader {
        &self.parts.loader
    }

    pub(crate) fn vm(&self) -> &Vm {
        self.parts.binder.vm()
    }

    /// Compiles text as one of the host's scripts. `chunk` starts with `@` or `=`.
    pub(crate) fn compile(&self, chunk: &str, text: &[u8]) -> Result<Function> {
        self.binder().scopes().host().compile(self.vm(), chunk, text)
    }

    /// Binds a module to the class `T` and its subclasses, in place of the one it has. It applies
    /// to live objects too.
    ///
    /// # Errors
    /// The module is missing, broken or does not fit, or an `Initialize` fails. The layers are then
    /// as they were.
    pub fn bind<T: Class>(&self, world: &mut World, module: &str) -> Result<Layer> {
        self.bind_class(world, world.registry().class_of::<T>()?.name(), module)
    }

    /// Like [`bind`](Self::bind), for the class with this name.
    pub fn bind_class(&self, world: &mut World, class: &str, module: &str) -> Result<Layer> {
        let id = world.catalog().find(class)?;
        if world.catalog().is_scripts(id) {
            let message =
                format!("{class} is a script's class, and has its module; patch it instead");
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        self.bind_to(world, Target::Class(id), module, LayerKind::ClassModule)
    }

    /// Binds a module to one live object, in place of the one it has.
    pub fn bind_object(
        &self,
        world: &mut World,
        object: Handle<impl Kind>,
        module: &str,
    ) -> Result<Layer> {
        world.object(object.erase())?;
        self.bind_to(world, Target::Object(object.erase()), module, LayerKind::ObjectModule)
    }

    fn bind_to(
        &self,
        world: &mut World,
        target: Target,
        name: &str,
        kind: LayerKind,
    ) -> Result<Layer> {
        let scopes = self.binder().scopes();
        Transaction::begin(scopes).run(scopes, world, |world, transaction| {
            let module = self.parts.loader.require_in(transaction, world, scopes.host(), name)?;
            attach(self.binder(), world, target, &module, kind, 0, None)
        })
    }

    /// Lays a module over the class `T` and its subclasses, above their modules.
    ///
    /// # Errors
    /// As for [`bind`](Self::bind). The same patch twice is an error too.
    pub fn patch<T: Class>(&self, world: &mut World, module: &str) -> Result<Layer> {
        self.patch_with::<T>(world, Patch::module(module))
    }

    /// Like [`patch`](Self::patch), from source text or with a priority.
    pub fn patch_with<T: Class>(&self, world: &mut World, patch: Patch) -> Result<Layer> {
        self.patch_class(world, world.registry().class_of::<T>()?.name(), patch)
    }

    /// Like [`patch_with`](Self::patch_with), for the class with this name, which may be a script's.
    pub fn patch_class(&self, world: &mut World, class: &str, patch: Patch) -> Result<Layer> {
        let target = Target::Class(world.catalog().find(class)?);
        patch.apply(&self.parts, world, target)
    }

    /// Lays a patch over one live object.
    pub fn patch_object(
        &self,
        world: &mut World,
        object: Handle<impl Kind>,
        patch: Patch,
    ) -> Result<Layer> {
        world.object(object.erase())?;
        patch.apply(&self.parts, world, Target::Object(object.erase()))
    }

    /// Runs a module's file, unless it has run, as `require` does.
    pub fn require(&self, world: &mut World, module: &str) -> Result<()> {
        self.parts.loader.require(world, self.binder().scopes().host(), module).map(drop)
    }

    /// Runs a module's file again, and puts the new version in force on live objects, and in the
    /// listeners and timers that were given its functions. A mod's module is `mod_name:module`.
    ///
    /// The module's table, its `State` and all script fields are kept. `Initialize` does not run
    /// again; `OnReload` runs for each object. A module that has not run yet is left alone.
    ///
    /// # Errors
    /// The file is missing, is broken, fails or does not fit, or an `OnReload` fails. The old
    /// version then stays in force.
    pub fn reload(&self, world: &mut World, module: &str) -> Result<()> {
        self.reload_all(world, [module])
    }

    /// Reloads several modules, each after those that it needs: all of them, or none.
    pub fn reload_all(
        &self,
        world: &mut World,
        modules: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<()> {
        let modules: Vec<_> = modules.into_iter().collect();
        let names: Vec<&str> = modules.iter().map(AsRef::as_ref).collect();
        loader::reload_named(&self.parts.loader, world, &names)
    }

    /// Runs Lua text.
    pub fn exec(&self, world: &mut World, text: &str) -> Result<()> {
        self.run(world, "=exec", text)
    }

    /// Runs Lua text, and converts what it returns. A tuple takes several results.
    pub fn eval<R: Reflect>(&self, world: &mut World, text: &str) -> Result<R> {
        self.run(world, "=eval", text)
    }

    fn run<R: Reflect>(&self, world: &mut World, chunk: &str, text: &str) -> Result<R> {
        let text = source::decode(text.as_bytes(), &chunk[1..])?;
        let function = self.compile(chunk, &text)?;
        let push = |stack: ValueStack<'_>, _: &World| stack.push_value(function);
        self.converter()
            .enter(world, push, |results, world| R::gather(results, &Reader::new(world)))
    }

    /// Sets a global of the host's scripts.
    pub fn set_global(&self, world: &mut World, name: &str, value: impl IntoValue) -> Result<()> {
        self.vm().check(world)?;
        let data = value.to_data();
        let value = self.converter().to_lua(world, data);
        let value = value.map_err(|error| error.within(format_args!("the global `{name}`")))?;
        self.binder().scopes().host().globals().raw_set(name, value).or_error()?;
        self.parts.events.set_global(name, data);
        Ok(())
    }

    /// Reads a global of the host's scripts.
    pub fn get_global<V: Reflect>(&self, world: &World, name: &str) -> Result<V> {
        self.vm().check(world)?;
        let value: mlua::Value =
            self.binder().scopes().host().globals().raw_get(name).or_error()?;
        self.converter()
            .read(world, value)
            .map_err(|error| error.within(format_args!("the global `{name}`")))
    }

    /// The Lua state underneath. Lua code that is run through it directly cannot touch objects;
    /// [`with_lua`](Self::with_lua) allows that.
    pub fn lua(&self) -> &Lua {
        &self.lua
    }

    /// Lends the world to Lua for a host's own `mlua` calls.
    ///
    /// ```
    /// use overlua::mlua::Function;
    /// use overlua::prelude::*;
    /// # #[derive(overlua::Class, Default)]
    /// # struct Actor { #[property] health: i32 }
    /// # let mut registry = overlua::Registry::new();
    /// # registry.register::<Actor>()?;
    /// # let mut world = overlua::World::new(registry);
    /// # let scripts = Scripts::builder().attach(&mut world)?;
    ///
    /// let hero = world.spawn(Actor { health: 20 })?;
    /// let value = scripts.to_lua(&world, hero)?;
    /// scripts.with_lua(&mut world, |lua| {
    ///     let heal: Function = lua.load("function(actor) actor.health = 50 end").eval()?;
    ///     heal.call::<()>(value)
    /// })?;
    /// assert_eq!(world.get(hero)?.health, 50);
    /// # Ok::<(), overlua::Error>(())
    /// ```
    pub fn with_lua<R>(
        &self,
        world: &mut World,
        body: impl FnOnce(&Lua) -> mlua::Result<R>,
    ) -> Result<R> {
        self.converter().lend_to_host(world, || body(self.lua()))
    }

    /// Reaches the world from a host's own `mlua` callback.
    ///
    /// # Errors
    /// No world is lent to `lua` at this moment, or `body` fails.
    pub fn with_world<R>(
        lua: &Lua,
        body: impl FnOnce(&Self, &mut World) -> Result<R>,
    ) -> mlua::Result<R> {
        let no_world = || Error::new(ErrorKind::WrongWorld, "this Lua state has no world");
        let scripts = Parts::of(lua).map(|parts| Self { parts, lua: lua.clone() });
        let run = |scripts: Self| scripts.vm().with_world(|world| body(&scripts, world));
        scripts.ok_or_else(no_world).and_then(run).map_err(mlua::Error::external)
    }

    /// A value as scripts see it, for a host's own `mlua` calls.
    pub fn to_lua(&self, world: &World, value: impl IntoValue) -> Result<mlua::Value> {
        self.vm().check(world)?;
        let _exclusive = self.vm().exclusive()?;
        self.converter().to_lua(world, value.to_data()).map_err(|error| error.within("the value"))
    }

    /// Converts a value from a host's own `mlua` calls.
    pub fn from_lua<V: Reflect>(&self, world: &World, value: &mlua::Value) -> Result<V> {
        self.vm().check(world)?;
        self.converter().read(world, value).map_err(|error| error.within("the value"))
    }
}

impl fmt::Debug for Scripts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scripts").finish_non_exhaustive()
    }
}
