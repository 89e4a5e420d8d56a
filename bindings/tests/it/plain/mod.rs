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
