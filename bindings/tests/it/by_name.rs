//! Calls and properties by name, in a world with scripts.

use std::sync::LazyLock;

use overlua::prelude::*;

use crate::host::{Actor, Goblin, Host, marking, module, says};

#[test]
fn a_call_by_name_reaches_the_top_layer_and_the_suffix_reaches_the_original() {
    let doubled = module("function M.bounty(level) return M.Super.bounty(level) * 2 end");
    let mut host = Host::new(&[("m", &marking("m", None)), ("doubled", &doubled)]);
    host.bind::<Goblin>("m");
    host.patch::<Actor>("doubled");
    let goblin = host.spawn::<Goblin>("goblin").erase();
    let world = &mut host.world;
    assert_eq!(world.call::<String>(goblin, "trail", ()).unwrap(), "m Goblin Actor");
    assert_eq!(world.call::<String>(goblin, "trail__Overridden", ()).unwrap(), "Goblin Actor");
    assert_eq!(world.call::<i32>(goblin, "bounty", (1,)).unwrap(), 20);
    assert_eq!(world.call_static::<i32>("Knight", "bounty", (1,)).unwrap(), 20);
    assert_eq!(world.call_static::<i32>("Actor", "bounty__Overridden", (1,)).unwrap(), 10);
}

#[test]
fn a_wrong_name_is_an_error_that_suggests_a_near_one() {
    let mut host = Host::new(&[("m", &module("function M:helper() end"))]);
    host.bind::<Actor>("m");
    let goblin = host.spawn::<Goblin>("goblin");
    host.exec("goblin.note = 1");
    let Host { world, scripts, .. } = &mut host;
    for error in [
        says(world.call::<i32>(goblin, "armour", ()), &["Goblin", "`armor`?"]),
        says(world.call::<i32>(goblin, "armour__Overridden", ()), &["`armor`?"]),
        says(world.call::<()>(goblin, "helpr", ()), &["helpr"]),
        says(world.get_property::<i32>(goblin, "helth"), &["`health`?"]),
        says(world.get_property::<i32>(goblin, "note"), &["note"]),
        says(world.set_property(goblin, "Rage", 1), &["`rage`?"]),
        says(world.spawn_by_name("Gobin", Spawn::new()), &["`Goblin`?"]),
        says(scripts.bind_class(world, "Gobin", "m"), &["`Goblin`?"]),
    ] {
        assert_eq!(error.kind(), ErrorKind::NotFound, "{error}");
    }
}

#[test]
fn a_dead_or_foreign_object_is_refused_by_every_call_that_takes_one() {
    let mut host = Host::new(&[("m", &marking("m", None))]);
    let dead = host.spawn::<Goblin>("dead");
    host.world.destroy(dead).unwrap();
    let foreign = Host::new(&[]).spawn::<Goblin>("foreign");
    host.spawn::<Goblin>("in_the_same_slot");
    let Host { world, scripts, .. } = &mut host;
    for (object, kind) in [(dead, ErrorKind::Disposed), (foreign, ErrorKind::WrongWorld)] {
        for outcome in [
            world.call::<i32>(object, "armor", ()).map(drop),
            world.call::<i32>(object, "armor__Overridden", ()).map(drop),
            world.call::<i32>(object, "bounty", (1,)).map(drop),
            world.get_property::<i32>(object, "rage").map(drop),
            world.set_property(object, "rage", 1),
            world.destroy(object),
            world.queue_destroy(object),
            scripts.bind_object(world, object, "m").map(drop),
            scripts.patch_object(world, object, Patch::module("m")).map(drop),
        ] {
            assert_eq!(outcome.unwrap_err().kind(), kind);
        }
    }
}

/// A class without macros, with `N` overridable functions: `f0`, `f1` and so on.
struct Wide<const N: usize>;

impl<const N: usize> overlua::Describe for Wide<N> {
    const CLASS_NAME: &'static str = "Wide";

    fn members(class: &mut overlua::ClassBuilder<Self>) {
        static NAMES: LazyLock<Vec<String>> =
            LazyLock::new(|| (0..65).map(|index| format!("f{index}")).collect());
        for (index, name) in NAMES[..N].iter().enumerate() {
            class.method(name, &[], move |_, ()| Ok(index)).overridable();
        }
    }
}

#[test]
fn a_class_without_macros_has_up_to_64_functions_that_lua_can_override() {
    let text = module("function M:f63() return M.Super.f63(self) + self:f1() end");
    let mut host = Host::with(|r| r.register::<Wide<64>>().map(drop), &[("m", &text)]);
    let wide = host.world.spawn_with(Wide::<64>, Spawn::new().module("m")).unwrap();
    assert_eq!(host.world.call::<usize>(wide, "f63", ()).unwrap(), 64);
    let error = says(Registry::new().register::<Wide<65>>().map(drop), &["Wide", "64"]);
    assert_eq!(error.kind(), ErrorKind::Registration);
}

#[test]
fn an_override_that_is_called_by_name_gets_only_arguments_that_fit() {
    let echo = module("function M:take_damage(amount) print(amount) return amount end");
    let mut host = Host::new(&[("echo", &echo)]);
    host.bind::<Actor>("echo");
    let actor = host.spawn::<Actor>("actor");
    let world = &mut host.world;
    says(world.call::<i32>(actor, "take_damage", ("12",)), &["argument 1 (amount)"]);
    says(world.call::<i32>(actor, "take_damage", ()), &["argument 1 (amount)"]);
    says(world.call::<i32>(actor, "take_damage", (1, 2)), &["takes 1 argument, got 2"]);
    assert_eq!(world.call::<i32>(actor, "take_damage", (12.0,)).unwrap(), 12);
    assert_eq!(host.printed(), ["12"]);
}

#[test]
fn an_override_without_a_receiver_is_checked_by_every_way_to_name_it() {
    let mut host = Host::new(&[("m", &module("function M.bounty() return 'much' end"))]);
    host.patch::<Actor>("m");
    let goblin = host.spawn::<Goblin>("goblin");
    let world = &mut host.world;
    says(world.call::<overlua::Value>(goblin, "bounty", (1,)), &["must be an i32"]);
    for class in ["Actor", "Goblin"] {
        says(world.call_static::<overlua::Value>(class, "bounty", (1,)), &["must be an i32"]);
    }
}

#[test]
fn an_override_that_is_called_by_name_must_give_the_functions_own_result() {
    let mut host = Host::new(&[("m", &module("function M:armor() return 'thick' end"))]);
    host.bind::<Actor>("m");
    let actor = host.spawn::<Actor>("actor");
    says(host.world.call::<overlua::Value>(actor, "armor", ()), &["must be an i32"]);
}
