//! Mods in a temporary folder.

mod allowance;
mod blame;
mod careless;
mod carrying_on;
mod class_libraries;
mod content;
mod determinism;
mod differential;
mod files;
mod host_hooks;
mod isolation;
mod library;
mod limits;
mod loading;
mod memory;
mod oversight;
mod replacing;
mod requiring;
mod shared_methods;
mod stand_ins;
#[cfg(feature = "zip")]
mod zips;

use std::collections::BTreeMap;
use std::fs;
use std::ops::{Deref, DerefMut};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use overlua::prelude::*;
use overlua::{ModInfo, ModReport, ScriptsBuilder};

use crate::host::{Actor, ActorFunctions, Host, marking};

#[derive(Class, Default)]
struct Bell {
    #[property]
    on_ring: Event<()>,
    #[property]
    tones: Vec<Vec<i32>>,
    #[property]
    sound: Option<Sound>,
    #[property]
    names: Vec<String>,
    #[property]
    counts: BTreeMap<String, i32>,
    #[property]
    motto: String,
    #[property]
    on_chord: Event<(Vec<Vec<i32>>,)>,
    #[property]
    lyrics: Vec<Arc<String>>,
    #[property]
    verses: Arc<Vec<String>>,
}

#[derive(Clone, Reflect)]
enum Sound {
    Note { pitch: i32 },
}

#[functions]
impl Bell {
    #[function]
    fn scale(&self) -> Vec<i32> {
        vec![1, 2]
    }
}

/// A host with the globals `actor` and `bell`, and a folder for mods.
struct Game {
    host: Host,
    actor: Handle<Actor>,
    directory: tempfile::TempDir,
}

impl Deref for Game {
    type Target = Host;

    fn deref(&self) -> &Host {
        &self.host
    }
}

impl DerefMut for Game {
    fn deref_mut(&mut self) -> &mut Host {
        &mut self.host
    }
}

impl Game {
    fn new() -> Self {
        Self::with(|builder| builder)
    }

    fn with(configure: impl FnOnce(ScriptsBuilder) -> ScriptsBuilder) -> Self {
        let mut host = Host::build(|r| r.register::<Bell>().map(drop), configure, &[]).unwrap();
        host.spawn::<Bell>("bell");
        Self { actor: host.spawn("actor"), host, directory: tempfile::tempdir().unwrap() }
    }

    fn folder(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    fn file(&self, path: &str, bytes: impl AsRef<[u8]>) {
        let path = self.folder(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }

    /// A mod that runs `start.lua` and then lays `patch.lua` over `Actor`. `keys` go in its manifest.
    fn add(&self, name: &str, keys: &str, start: &str, patch: &str) {
        let manifest = format!(
            r#"{{ "name": "{name}", "version": "1.0.0", {keys}
                  "main": "start", "patches": {{ "Actor": "patch" }} }}"#
        );
        self.file(&format!("{name}/mod.json"), manifest);
        self.file(&format!("{name}/start.lua"), start);
        self.file(&format!("{name}/patch.lua"), patch);
    }

    /// A mod that puts its name in front of the trail.
    fn add_marking(&self, name: &str, keys: &str) {
        self.add(name, keys, "", &marking(name, None));
    }

    /// A mod whose `armor` has this body.
    fn add_armor(&self, name: &str, body: &str) {
        self.add(
            name,
            "",
            "",
            &format!("local M = Class() function M:armor() {body} end return M"),
        );
    }

    fn load(&mut self) -> ModReport {
        self.host.scripts.load_mods(&mut self.host.world, self.directory.path()).unwrap()
    }

    #[track_caller]
    fn load_all(&mut self) {
        self.load().into_result().unwrap();
    }

    fn load_one(&mut self, name: &str) -> Result<ModInfo> {
        let folder = self.folder(name);
        self.host.scripts.load_mod(&mut self.host.world, folder)
    }

    /// Runs text as the `main` of a new mod.
    fn run(&mut self, name: &str, text: &str) -> Result<ModInfo> {
        self.add(name, "", text, &marking(name, None));
        self.load_one(name)
    }

    fn unload(&mut self, name: &str) -> Result<Vec<ModInfo>> {
        self.host.scripts.unload_mod(&mut self.host.world, name)
    }

    fn reload(&mut self, name: &str) -> Result<ModInfo> {
        self.host.scripts.reload_mod(&mut self.host.world, name)
    }

    #[track_caller]
    fn layers(&mut self) -> String {
        self.host.trail(self.actor)
    }

    fn armor(&mut self) -> Result<i32> {
        self.host.world.get_mut(self.actor)?.armor()
    }

    fn tick(&mut self) -> Result<()> {
        self.host.scripts.tick(&mut self.host.world, Duration::from_secs(1))
    }

    /// What listeners, timers and tasks print in one second with one ring of the bell.
    fn activity(&mut self) -> Vec<String> {
        self.printed();
        self.exec("bell.on_ring:Broadcast()");
        self.tick().unwrap();
        self.printed()
    }
}

fn names(mods: &[ModInfo]) -> Vec<&str> {
    mods.iter().map(ModInfo::name).collect()
}

/// Starts a listener, a timer and a task, which print those words.
const BUSY: &str = "
    bell.on_ring:Add(nil, function() print('listener') end)
    Timer.Start{ duration = 1, iterations = 100, callback = function() print('timer') end }
    Task.Start(nil, function() while true do Task.Wait(1) print('task') end end)
";
