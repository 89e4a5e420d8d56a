//! The classes, properties, defaults and events that scripts add.

mod classes;
mod defaults;
mod events;
mod mods;
mod properties;

use std::fs;

use overlua::prelude::*;
use overlua::{ClassOf, ModInfo, ScriptsBuilder};

use crate::host::{Actor, Host};

#[derive(Class, Default)]
#[class(lifetime = managed)]
struct Item {
    #[property]
    weight: i32,
    #[property]
    summons: ClassOf<Actor>,
    #[property]
    stats: Stats,
}

#[derive(Clone, Default, Debug, PartialEq, Reflect)]
struct Stats {
    power: i32,
    mood: Mood,
}

#[derive(Clone, Default, Debug, PartialEq, Reflect)]
enum Mood {
    #[default]
    Calm,
    Angry,
}

#[derive(Class)]
struct Altar;

/// A module whose `Class{…}` has these options on line 2, and whose members begin on line 4.
fn declaring(options: &str, members: &str) -> String {
    format!("local M = Class{{\n{options}\n}}\n{members}\nreturn M")
}

/// A class that puts its name in front of the trail.
fn class(name: &str, base: &str, options: &str) -> String {
    declaring(
        &format!("name = '{name}', extends = {base}, {options}"),
        &format!("function M:trail() return '{name} ' .. M.Super.trail(self) end"),
    )
}

/// A host with a folder for mods.
struct Game {
    host: Host,
    mods: tempfile::TempDir,
}

impl std::ops::Deref for Game {
    type Target = Host;

    fn deref(&self) -> &Host {
        &self.host
    }
}

impl std::ops::DerefMut for Game {
    fn deref_mut(&mut self) -> &mut Host {
        &mut self.host
    }
}

impl Game {
    fn new() -> Self {
        Self::with(|builder| builder)
    }

    fn with(configure: impl FnOnce(ScriptsBuilder) -> ScriptsBuilder) -> Self {
        let register = |all: &mut Registry| all.register::<Item>()?.register::<Altar>().map(drop);
        Self {
            host: Host::build(register, configure, &[]).unwrap(),
            mods: tempfile::tempdir().unwrap(),
        }
    }

    fn load_class(&mut self, module: &str, text: &str) -> Result<ClassOf> {
        self.write(module, text);
        self.host.scripts.load_class(&mut self.host.world, module)
    }

    fn patch_class(&mut self, class: &str, module: &str, text: &str) -> Result<Layer> {
        self.write(module, text);
        self.host.scripts.patch_class(&mut self.host.world, class, Patch::module(module))
    }

    /// Spawns a class by its name, and makes the object a global.
    fn make(&mut self, global: &str, class: &str) -> Handle {
        let object = self.world.spawn_by_name(class, Spawn::new()).unwrap();
        self.host.scripts.set_global(&mut self.host.world, global, object).unwrap();
        object
    }

    fn class_of(&self, object: Handle) -> &'static str {
        self.scripts.class_of(&self.world, object).unwrap().name()
    }

    fn layers(&mut self, object: Handle) -> String {
        let actor = self.world.downcast::<Actor>(object).unwrap();
        self.trail(actor)
    }

    fn names_under(&self, base: &str) -> Vec<&'static str> {
        self.scripts.classes(&self.world, base).unwrap().iter().map(|class| class.name()).collect()
    }

    #[track_caller]
    fn int(&self, object: Handle, property: &str) -> i64 {
        self.world.get_property(object, property).unwrap()
    }

    /// Writes a mod. `keys` go in its manifest.
    fn write_mod(&self, name: &str, keys: &str, modules: &[(&str, &str)]) {
        let folder = self.mods.path().join(name);
        fs::create_dir_all(&folder).unwrap();
        let manifest = format!(r#"{{ "name": "{name}", "version": "1.0.0", {keys} }}"#);
        fs::write(folder.join("mod.json"), manifest).unwrap();
        for (module, text) in modules {
            fs::write(folder.join(format!("{module}.lua")), text).unwrap();
        }
    }

    fn load_mod(&mut self, name: &str) -> Result<ModInfo> {
        self.host.scripts.load_mod(&mut self.host.world, self.mods.path().join(name))
    }

    fn reload_mod(&mut self, name: &str) -> Result<ModInfo> {
        self.host.scripts.reload_mod(&mut self.host.world, name)
    }

    fn unload_mod(&mut self, name: &str) {
        self.host.scripts.unload_mod(&mut self.host.world, name).unwrap();
    }
}
