//! Native bodies among layers: `This`, `base` and resources.

use std::cell::Cell;
use std::collections::HashSet;

use overlua::prelude::*;

use crate::host::{Actor, ActorFunctions, Goblin, Host, Knight, marking, module, says};

#[derive(Class, Default)]
struct Chief(#[base] Goblin);

#[derive(Class, Default)]
#[class(host_only)]
struct King(#[base] Chief);

#[derive(Class, Default)]
struct Heir(#[base] King);

#[derive(Class)]
struct Statue;

#[functions]
impl Statue {
    #[overridable]
    fn tax(#[default(4)] rate: i32) -> i32 {
        rate
    }
}

#[functions]
impl King {
    #[constant]
    const CROWNS: i32 = 3;

    #[overrides(Actor)]
    fn trail(mut this: This<Self>) -> Result<String> {
        Ok(format!("King {}", this.base().trail()?))
    }

    #[overrides(Actor)]
    fn take_damage(mut this: This<Self>, amount: i32) -> Result<i32> {
        this.base().take_damage(amount - 1)
    }

    #[overridable]
    fn tax(world: &mut World, rate: i32) -> Result<i32> {
        let treasury = world.resource_mut::<i32>()?;
        *treasury += rate;
        Ok(*treasury)
    }

    #[function]
    fn is_alive(_this: This<Self>) -> String {
        "long live the king".into()
    }

    #[overridable]
    fn receive(&self, gift: Gift) -> String {
        gift.0.clone()
    }

    #[function]
    fn pass_on(mut this: This<Self>, name: String) -> Result<String> {
        this.receive(Gift(name))
    }
}

thread_local!(static GIFTS: Cell<i32> = const { Cell::new(0) });

/// Counts its drops.
#[derive(Reflect)]
struct Gift(String);

impl Drop for Gift {
    fn drop(&mut self) {
        assert!(!std::mem::take(&mut self.0).is_empty());
        GIFTS.set(GIFTS.get() + 1);
    }
}

fn court(modules: &[(&str, &str)]) -> (Host, Handle<King>) {
    let mut host = Host::with(|r| r.register::<Heir>()?.register::<Statue>().map(drop), modules);
    let king = host.spawn::<King>("king");
    (host, king)
}

#[test]
fn base_runs_the_nearest_native_body_past_every_layer() {
    let (mut host, king) = court(&[("a", &marking("a", None)), ("b", &marking("b", None))]);
    host.bind::<Goblin>("a");
    host.patch::<Chief>("b");
    let heir = host.spawn::<Heir>("heir");
    assert_eq!(host.trail(king), "b a King Goblin Actor");
    assert_eq!(host.trail(heir), "b a King Goblin Actor");
}

#[test]
fn a_body_that_base_reaches_dispatches_from_the_top_again() {
    let (mut host, king) = court(&[("m", &module("function M:armor() return 4 end"))]);
    host.bind::<King>("m");
    assert_eq!(host.world.get_mut(king).unwrap().take_damage(10).unwrap(), 5);
}

#[test]
fn a_function_without_a_receiver_takes_the_world_and_its_resources_under_a_layer() {
    let (mut host, _) = court(&[("m", &module("function M.tax(n) return M.Super.tax(n * 2) end"))]);
    host.patch::<King>("m");
    assert_eq!(says(King::tax(&mut host.world, 1), &["i32"]).kind(), ErrorKind::NotFound);
    host.world.insert_resource(100);
    assert_eq!(King::tax(&mut host.world, 1).unwrap(), 102);
    assert_eq!(host.eval::<i32>("return Native.King.tax(2)"), 106);
}

#[test]
fn nothing_of_this_hides_a_function_of_the_class() {
    let (mut host, king) = court(&[]);
    let mut this = host.world.get_mut(king).unwrap();
    assert_eq!(this.is_alive().unwrap(), "long live the king");
    assert!(This::is_alive(&this) && this.handle() == king);
}

#[test]
fn an_argument_drops_once_through_re_entry_and_failure() {
    let text = module(
        "function M:receive(gift)
           if gift[1] == 'outer' then return self:pass_on('inner') .. gift[1] end
           return assert(gift[1] == 'inner') and gift[1]
         end",
    );
    let (mut host, king) = court(&[("m", &text)]);
    host.bind::<King>("m");
    let mut give = |name: &str| host.world.get_mut(king)?.receive(Gift(name.into()));
    assert_eq!(give("outer").unwrap(), "innerouter");
    give("poison").unwrap_err();
    drop(host);
    // The three gifts, and the copy of each that Lua got.
    assert_eq!(GIFTS.get(), 6);
}

#[test]
fn handles_compare_and_hash_by_object_whatever_their_class() {
    let (mut host, king) = court(&[]);
    let other = host.spawn::<Knight>("other").upcast::<Actor>();
    let from_lua: Handle<Actor> = host.eval("return king");
    let foreign = court(&[]).1.upcast();
    assert_eq!((from_lua.id(), from_lua), (foreign.id(), king.upcast()));
    assert_eq!(HashSet::from([king.upcast(), from_lua, other, foreign]).len(), 3);
}

#[test]
fn scripts_spawn_no_class_without_a_default_and_no_heir_of_a_host_only_one() {
    let (mut host, _) = court(&[]);
    host.fails("Spawn(Native.Statue)", &["Statue", "`Default`"]);
    host.fails("Spawn('Heir')", &["host_only"]);
    host.fails("Spawn(king)", &["must be a class"]);
    host.fails("Spawn(Native.Actor, { properties = { name = 'x' } })", &["read-only"]);
    assert_eq!(host.world.object_count(), 1);
}

#[test]
fn a_constant_is_read_from_its_class_or_a_subclass_and_cannot_be_replaced() {
    let (mut host, _) = court(&[("m", "return { CROWNS = 4 }")]);
    host.exec("assert(Native.King.CROWNS == 3 and Native.Heir.CROWNS == 3)");
    host.exec("assert(king.CROWNS == 3)");
    host.fails("Native.King.CROWNS = 4", &["read-only"]);
    host.fails("king.CROWNS = 4", &["cannot be assigned"]);
    host.fails("king:AddLayer('m')", &["a constant"]);
}

#[test]
fn a_module_that_overrides_a_function_without_a_receiver_attaches_to_one_class() {
    let (mut host, _) = court(&[("m", &module("function M.tax(n) return M.Super.tax(n) + 1 end"))]);
    host.bind::<Statue>("m");
    says(host.scripts.bind::<King>(&mut host.world, "m"), &["attaches to one class only"]);
    assert_eq!(
        host.eval::<(i32, i32)>("return Native.Statue.tax(), Native.Statue.tax(nil)"),
        (5, 5)
    );
}
