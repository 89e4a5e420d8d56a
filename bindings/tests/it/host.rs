//! A world with scripts in memory, and classes that several topics use.

use std::cell::RefCell;
use std::fmt;
use std::rc::Rc;
use std::sync::{Arc, Mutex};

use overlua::prelude::*;
use overlua::{MemorySource, ScriptsBuilder};
use tracing::span::{Attributes, Id, Record};

#[derive(Class, Default)]
pub struct Actor {
    #[property]
    pub health: i32,
    #[property(readonly)]
    pub name: String,
    #[property]
    pub target: Option<Handle<Actor>>,
}

#[derive(Class, Default)]
pub struct Goblin {
    #[base]
    pub actor: Actor,
    #[property]
    pub rage: i32,
}

#[derive(Class, Default)]
pub struct Knight {
    #[base]
    pub actor: Actor,
}

#[functions]
impl Actor {
    /// Each layer puts its name in front of this.
    #[overridable]
    pub fn trail(&self) -> String {
        "Actor".into()
    }

    #[overridable]
    pub fn armor(&self) -> i32 {
        1
    }

    #[overridable]
    pub fn take_damage(mut this: This<Self>, amount: i32) -> Result<i32> {
        let dealt = (amount - this.armor()?).max(0);
        this.health -= dealt;
        Ok(dealt)
    }

    #[overridable]
    pub fn attack(mut this: This<Self>, other: Handle<Actor>) -> Result<i32> {
        let dealt = this.world().get_mut(other)?.take_damage(5)?;
        this.health += 1;
        Ok(dealt)
    }

    #[function]
    pub fn heal(&mut self, amount: i32) {
        self.health += amount;
    }

    #[overridable]
    pub fn bounty(level: i32) -> i32 {
        level * 10
    }
}

#[functions]
impl Goblin {
    #[overrides(Actor)]
    fn trail(mut this: This<Self>) -> Result<String> {
        Ok(format!("Goblin {}", this.base().trail()?))
    }
}

pub struct Host {
    pub world: World,
    pub scripts: Scripts,
    pub files: MemorySource,
    printed: Rc<RefCell<Vec<String>>>,
}

impl Host {
    /// The shared classes, and modules by name.
    pub fn new(modules: &[(&str, &str)]) -> Self {
        Self::with(|_| Ok(()), modules)
    }

    /// With more classes.
    pub fn with(
        register: impl FnOnce(&mut Registry) -> Result<()>,
        modules: &[(&str, &str)],
    ) -> Self {
        Self::build(register, |builder| builder, modules).unwrap()
    }

    pub fn build(
        register: impl FnOnce(&mut Registry) -> Result<()>,
        configure: impl FnOnce(ScriptsBuilder) -> ScriptsBuilder,
        modules: &[(&str, &str)],
    ) -> Result<Self> {
        let mut registry = Registry::new();
        register(registry.register::<Goblin>()?.register::<Knight>()?)?;
        let (mut world, files) = (World::new(registry), MemorySource::new());
        modules.iter().for_each(|(name, text)| files.set(path(name), *text));
        let printed = Rc::new(RefCell::new(Vec::new()));
        let sink = printed.clone();
        let builder = Scripts::builder().source(files.clone());
        let builder = builder.print(move |line| sink.borrow_mut().push(line.to_string()));
        Ok(Self { scripts: configure(builder).attach(&mut world)?, world, files, printed })
    }

    pub fn write(&self, module: &str, text: &str) {
        self.files.set(path(module), text);
    }

    pub fn reload(&mut self, module: &str, text: &str) -> Result<()> {
        self.write(module, text);
        self.scripts.reload(&mut self.world, module)
    }

    /// Spawns a default object, and makes it a global.
    pub fn spawn<T: Class + Default>(&mut self, global: &str) -> Handle<T> {
        let object = self.world.spawn(T::default()).unwrap();
        self.scripts.set_global(&mut self.world, global, object).unwrap();
        object
    }

    pub fn bind<T: Class>(&mut self, module: &str) -> Layer {
        self.scripts.bind::<T>(&mut self.world, module).unwrap()
    }

    pub fn patch<T: Class>(&mut self, module: &str) -> Layer {
        self.scripts.patch::<T>(&mut self.world, module).unwrap()
    }

    #[track_caller]
    pub fn exec(&mut self, text: &str) {
        self.scripts.exec(&mut self.world, text).unwrap();
    }

    #[track_caller]
    pub fn eval<R: Reflect>(&mut self, text: &str) -> R {
        self.scripts.eval(&mut self.world, text).unwrap()
    }

    /// The error of Lua text that must fail with all of `parts` in its message.
    #[track_caller]
    pub fn fails(&mut self, text: &str, parts: &[&str]) -> Error {
        says(self.scripts.exec(&mut self.world, text), parts)
    }

    /// The lines printed since the last call.
    pub fn printed(&self) -> Vec<String> {
        self.printed.take()
    }

    /// The layers that `trail` goes through, which must be the same from Rust and from Lua.
    #[track_caller]
    pub fn trail<T: overlua::Inherits<Actor>>(&mut self, object: Handle<T>) -> String {
        let from_rust = self.world.get_mut(object).unwrap().trail().unwrap();
        self.scripts.set_global(&mut self.world, "trailed", object).unwrap();
        let from_lua: (String, String) =
            self.eval("return trailed:trail(), Native.Actor.trail(trailed)");
        assert_eq!(from_lua, (from_rust.clone(), from_rust.clone()));
        from_rust
    }
}

fn path(module: &str) -> String {
    module.replace('.', "/") + ".lua"
}

/// A module whose members begin on line 2.
pub fn module(members: &str) -> String {
    format!("local M = Class()\n{members}\nreturn M")
}

/// A module that puts `name` in front of the trail.
pub fn marking(name: &str, parent: Option<&str>) -> String {
    let parent = parent.map(|parent| format!("{parent:?}")).unwrap_or_default();
    format!(
        "local M = Class({parent})\nfunction M:trail() return '{name} ' .. self.Super.trail(self) end\nreturn M"
    )
}

/// The error of an outcome that must fail with all of `parts` in its message.
#[track_caller]
pub fn says<T: fmt::Debug>(outcome: Result<T>, parts: &[&str]) -> Error {
    let error = outcome.unwrap_err();
    for part in parts {
        assert!(error.message().contains(part), "`{part}` is not in: {error}");
    }
    error
}

/// The warnings that `body` gives on this thread.
pub fn warnings(body: impl FnOnce()) -> Vec<String> {
    let log = Log::default();
    // With one subscriber alone, `tracing` lets another test's thread switch a call site off.
    let _second = tracing::Dispatch::new(Log::default());
    tracing::subscriber::with_default(log.clone(), body);
    std::mem::take(&mut log.0.lock().unwrap())
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<String>>>);

impl tracing::Subscriber for Log {
    fn enabled(&self, metadata: &tracing::Metadata<'_>) -> bool {
        *metadata.level() <= tracing::Level::WARN
    }

    fn event(&self, event: &tracing::Event<'_>) {
        event.record(&mut |_: &tracing::field::Field, value: &dyn fmt::Debug| {
            self.0.lock().unwrap().push(format!("{value:?}"));
        });
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}
