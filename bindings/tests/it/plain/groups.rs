//! A group as a class without objects.

use overlua::overridable;
use overlua::prelude::*;

use super::{host, load_mod};
use crate::host::{module, says};

/// The rate in percent.
#[overridable(group = "tax", hide(_region))]
fn rate(_region: &str, luxury: bool) -> i32 {
    if luxury { 20 } else { 5 }
}

#[overridable(group = "Actor")]
#[allow(dead_code)]
fn namesake() {}

mod one {
    #[overlua::overridable(group = "twice")]
    #[allow(dead_code)]
    fn same() {}
}

mod other {
    #[overlua::overridable(group = "twice")]
    #[allow(dead_code)]
    fn same() {}
}

#[test]
fn a_group_is_described_as_a_class_and_has_no_objects() {
    let mut host = host(&["tax", "calls", "tax"]);
    let registry = host.world.registry();
    let rate = registry.class("tax").unwrap().function("rate").unwrap();
    let names: Vec<_> = rate.params().iter().map(|param| param.name()).collect();
    assert_eq!((names, rate.doc()), (vec!["luxury"], "The rate in percent."));
    assert!(rate.is_overridable() && !rate.has_receiver());
    assert!(!host.eval::<bool>("return Native.tax.IsChildOf(Native.calls)"));
    host.fails("Spawn(Native.tax)", &["tax cannot be spawned"]);
}

#[test]
fn a_faulty_group_is_refused_and_changes_nothing() {
    let mut registry = Registry::new();
    registry.register::<crate::host::Actor>().unwrap();
    says(registry.register_group("call"), &["no group `call`", "did you mean `calls`"]);
    says(registry.register_group("twice"), &["twice.same is declared twice", "::one", "::other"]);
    says(registry.register_group("Actor"), &["the group name `Actor` is taken"]);
    assert_eq!(registry.classes().len(), 1);
}

#[test]
fn modules_and_reloads_work_on_a_group() {
    let mut host = host(&["tax"]);
    host.write("tax", &module("function M.rate(luxury) return M.Super.rate(luxury) + 1 end"));
    host.scripts.bind_class(&mut host.world, "tax", "tax").unwrap();
    assert_eq!(host.world.enter(|| rate("north", true)), 21);
    host.reload("tax", &module("function M.rate(luxury) return M.Overridden.rate(not luxury) end"))
        .unwrap();
    assert_eq!(host.world.enter(|| rate("north", true)), 5);
    assert_eq!(host.world.overrides()[0].to_string(), "tax.rate by tax");
}

#[test]
fn a_mod_patches_a_group() {
    let mut host = host(&["tax"]);
    let _files = load_mod(&mut host, "tax", "function M.rate(l) return M.Super.rate(l) - 5 end");
    assert_eq!(host.world.enter(|| rate("north", true)), 15);
    host.scripts.unload_mod(&mut host.world, "relief").unwrap();
    assert_eq!(host.world.enter(|| rate("north", true)), 20);
}

#[cfg(feature = "cli")]
#[test]
fn the_tools_know_groups() {
    use std::process::ExitCode;

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().to_str().unwrap();
    let registry = host(&["tax", "Basket"]).world.registry().clone();
    let commands: [&[&str]; 5] = [
        &["stubs", path],
        &["new", "tax", "rates"],
        &["new", "Basket", "baskets"],
        &["inspect", "tax"],
        &["check"],
    ];
    for command in commands {
        let cli = overlua::cli::Cli::new(registry.clone(), Scripts::builder().root(path));
        assert_eq!(cli.run_with(["host"].iter().chain(command)), ExitCode::SUCCESS, "{command:?}");
    }
    let read = |name| std::fs::read_to_string(folder.path().join(name)).unwrap();
    let stubs = read("native.d.lua");
    assert!(stubs.contains("function T.rate(luxury)") && stubs.contains("Basket.Module : Basket"));
    assert_eq!(stubs.matches("---@field Basket ").count(), 1);
    assert!(read("rates.lua").contains("function M.rate(luxury)\n  return M.Super.rate(luxury)"));

    let mut host = host(&["Basket"]);
    let starter = Patch::source("starter", read("baskets.lua"));
    let layer = host.scripts.patch_class(&mut host.world, "Basket", starter).unwrap();
    assert_eq!(layer.overrides(&host.world).len(), 4);
    assert_eq!(host.eval::<i32>("return Native.Basket.of(2):put(3)"), 5);
}

#[test]
fn an_override_whose_parameters_would_be_shifted_is_refused() {
    let mut host = host(&["tax"]);
    host.write("tax", &module("function M.rate(luxury, ...) local one, other return 1 end"));
    host.scripts.bind_class(&mut host.world, "tax", "tax").unwrap();
    for (definition, part) in [
        ("M:rate()", "gets no `self`"),
        ("M:rate(luxury)", "gets no `self`"),
        ("M.rate(region, luxury)", "too many parameters"),
    ] {
        let text = module(&format!("function {definition} return 2 end"));
        says(host.reload("tax", &text), &[part, "`function M.rate(luxury)`", "tax.lua:2"]);
    }
    assert_eq!(host.world.enter(|| rate("north", true)), 1);
}
