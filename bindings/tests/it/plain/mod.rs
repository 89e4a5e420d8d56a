//! Overridable functions outside classes, in an entered world and under the process's hotfixes.

mod calls;
mod errors;
mod groups;
mod hotfixes;
mod methods;

use overlua::prelude::*;

use crate::host::{Host, module};

/// A world that has these groups.
fn host(groups: &[&str]) -> Host {
    Host::with(|all| groups.iter().try_for_each(|name| all.register_group(name).map(drop)), &[])
}

/// Patches a group with a module that has these members, and `overlua` at hand.
#[track_caller]
fn patch(host: &mut Host, group: &str, name: &str, members: &str) -> Layer {
    let text = format!("local overlua = require('overlua') {}", module(members));
    host.scripts.patch_class(&mut host.world, group, Patch::source(name, text)).unwrap()
}

/// Loads the mod `relief`, which patches a group with these members.
fn load_mod(host: &mut Host, group: &str, members: &str) -> tempfile::TempDir {
    let manifest =
        format!(r#"{{ "name": "relief", "version": "1.0.0", "patches": {{ "{group}": "fix" }} }}"#);
    let mods = tempfile::tempdir().unwrap();
    let folder = mods.path().join("relief");
    std::fs::create_dir(&folder).unwrap();
    std::fs::write(folder.join("mod.json"), manifest).unwrap();
    std::fs::write(folder.join("fix.lua"), module(members)).unwrap();
    host.scripts.load_mod(&mut host.world, folder).unwrap();
    mods
}

/// What `body` gives in the entered world, and the failures and warnings that it logs.
fn logged<R>(host: &mut Host, body: impl FnOnce() -> R) -> (R, Vec<String>) {
    let mut result = None;
    let log = crate::host::warnings(|| result = Some(host.world.enter(body)));
    (result.unwrap(), log)
}

/// Checks that there is one line, with this in it.
#[track_caller]
fn once(log: &[String], part: &str) {
    assert!(log.len() == 1 && log[0].contains(part), "`{part}` is not once in {log:#?}");
}
