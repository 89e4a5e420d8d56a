//! The order of layers, `Super` and `Overridden`.

use overlua::prelude::*;

use crate::host::{Actor, ActorFunctions, Goblin, Host, Knight, marking, says};

fn marked(modules: &[(&str, Option<&str>)]) -> Host {
    let host = Host::new(&[]);
    modules.iter().for_each(|(name, parent)| host.write(name, &marking(name, *parent)));
    host
}

#[test]
fn each_module_of_a_chain_and_the_native_body_run_once() {
    let mut host = marked(&[("a", None), ("b", Some("a")), ("c", Some("b"))]);
    let actor = host.spawn::<Actor>("actor");
    let layer = host.bind::<Actor>("c");
    assert_eq!(host.trail(actor), "c b a Actor");
    layer.restore(&mut host.world).unwrap();
    assert_eq!(host.trail(actor), "Actor");
}

#[test]
fn super_skips_a_module_that_does_not_define_the_function() {
    let mut host = marked(&[("a", None), ("c", Some("b"))]);
    host.write("b", "return Class('a')");
    host.bind::<Actor>("c");
    let actor = host.spawn::<Actor>("actor");
    assert_eq!(host.trail(actor), "c a Actor");
}

#[test]
fn overridden_runs_the_native_child_and_its_base_in_any_order_of_binding_and_spawning() {
    let module =
        "local M = Class() function M:trail() return 'm ' .. M.Overridden.trail(self) end return M";
    let mut host = Host::new(&[("m", module)]);
    let early = host.spawn::<Goblin>("early");
    assert_eq!(host.trail(early), "Goblin Actor");
    host.bind::<Actor>("m");
    let (late, knight) = (host.spawn::<Goblin>("late"), host.spawn::<Knight>("knight"));
    assert_eq!(host.trail(early), "m Goblin Actor");
    assert_eq!(host.trail(knight), "m Actor");
    assert_eq!(host.trail(late), "m Goblin Actor");
}

#[test]
fn the_original_reaches_the_override_of_a_second_object() {
    let module = "local M = Class()
        function M:attack(other) return self.Overridden.attack(self, other) end
        function M:take_damage(amount) return amount * 100 end
        return M";
    let mut host = Host::new(&[("m", module)]);
    host.bind::<Actor>("m");
    let (a, b) = (host.spawn::<Actor>("a"), host.spawn::<Actor>("b"));
    assert_eq!(host.world.get_mut(a).unwrap().attack(b).unwrap(), 500);
}

#[test]
fn parent_and_child_bindings_restore_in_either_order() {
    for parent_first in [true, false] {
        let mut host = marked(&[("parent", None), ("child", None)]);
        let (goblin, knight) = (host.spawn::<Goblin>("g"), host.spawn::<Knight>("k"));
        let (child, parent) = (host.bind::<Goblin>("child"), host.bind::<Actor>("parent"));
        assert_eq!(host.trail(goblin), "child parent Goblin Actor");
        assert_eq!(
            host.world.call::<String>(goblin, "trail__Overridden", ()).unwrap(),
            "Goblin Actor"
        );
        let (first, second, between, sibling) = match parent_first {
            true => (parent, child, "child Goblin Actor", "Actor"),
            false => (child, parent, "parent Goblin Actor", "parent Actor"),
        };
        first.restore(&mut host.world).unwrap();
        assert_eq!((host.trail(goblin), host.trail(knight)), (between.into(), sibling.into()));
        second.restore(&mut host.world).unwrap();
        assert_eq!(
            (host.trail(goblin), host.trail(knight)),
            ("Goblin Actor".into(), "Actor".into())
        );
    }
}

#[test]
fn patches_lie_above_the_objects_module_and_a_shared_parent_keeps_its_lowest_place() {
    let names = [
        ("base", None),
        ("class", Some("base")),
        ("own", Some("base")),
        ("p", None),
        ("q", None),
        ("r", None),
    ];
    let mut host = marked(&names);
    let goblin = host.spawn::<Goblin>("goblin");
    host.scripts.patch_with::<Actor>(&mut host.world, Patch::module("p").priority(1)).unwrap();
    let q = host.patch::<Goblin>("q");
    host.exec("layer = goblin:AddLayer('r')");
    host.scripts.bind_object(&mut host.world, goblin, "own").unwrap();
    host.bind::<Goblin>("class");
    host.bind::<Actor>("base");
    assert_eq!(host.trail(goblin), "p r q own class base Goblin Actor");
    q.suspend(&mut host.world).unwrap();
    host.exec("layer:Restore()");
    assert_eq!(host.trail(goblin), "p own class base Goblin Actor");
    q.resume(&mut host.world).unwrap();
    assert_eq!(host.trail(goblin), "p q own class base Goblin Actor");
    says(host.scripts.patch::<Goblin>(&mut host.world, "q"), &["already on Goblin"]);
}

#[test]
fn a_rust_layer_takes_its_place_between_lua_layers() {
    let mut host = marked(&[("low", None), ("high", None)]);
    let actor = host.spawn::<Actor>("actor");
    host.patch::<Actor>("low");
    let rust = RustLayer::<Actor>::new("rust").method("trail", |mut this, args: &mut (), next| {
        next.call(this.world(), args).map(|below: String| format!("rust {below}"))
    });
    rust.install(&mut host.world).unwrap();
    assert_eq!(host.trail(actor), "rust low Actor");
    host.patch::<Actor>("high");
    assert_eq!(host.trail(actor), "high rust low Actor");
}

#[test]
fn a_reused_slot_inherits_nothing() {
    let mut host = marked(&[("a", None), ("b", None)]);
    let mut spawn = |options| host.world.spawn_with(Actor::default(), options).unwrap();
    let (a, b, none) =
        (spawn(Spawn::new().module("a")), spawn(Spawn::new().module("b")), spawn(Spawn::new()));
    assert_eq!([host.trail(a), host.trail(b), host.trail(none)], ["a Actor", "b Actor", "Actor"]);
    host.scripts.set_global(&mut host.world, "old", a).unwrap();
    host.exec("old.note = 1");
    host.world.destroy(a).unwrap();
    let new = host.spawn::<Actor>("new");
    assert_eq!(host.trail(new), "Actor");
    assert!(host.eval::<bool>("return new.note == nil and new ~= old"));
}

#[test]
fn super_is_right_in_closures_tail_calls_and_after_a_yield() {
    let top = "local M = Class('low')
        function M:trail()
          local function later() return self.Super.trail(self) end
          coroutine.yield()
          return later()
        end
        return M";
    let low = "local M = Class() function M:trail() coroutine.yield() return M.Super.trail(self) end return M";
    let mut host = Host::new(&[("top", top), ("low", low)]);
    host.bind::<Goblin>("top");
    host.spawn::<Goblin>("goblin");
    let run = "local step = coroutine.wrap(function() return goblin:trail() end) step() step() return step()";
    assert_eq!(host.eval::<String>(run), "Goblin Actor");
    host.fails("return goblin.Super.trail(goblin)", &["only in a module's own file"]);
}

#[test]
fn a_layer_that_restores_itself_finishes_its_call_below_its_old_place() {
    let once = "local M = Class()
        function M:trail() layer:Restore() return 'once ' .. M.Super.trail(self) end
        return M";
    let mut host = marked(&[("low", None), ("top", None)]);
    host.write("once", once);
    let actor = host.spawn::<Actor>("actor");
    host.exec("actor:AddLayer('low') layer = actor:AddLayer('once') actor:AddLayer('top')");
    assert_eq!(host.world.get_mut(actor).unwrap().trail().unwrap(), "top once low Actor");
    assert_eq!(host.trail(actor), "top low Actor");
}

#[test]
fn a_function_without_a_receiver_is_overridden_from_its_declaring_class_alone() {
    let text = "local M = Class() function M.bounty(level) return M.Super.bounty(level) + M.Overridden.bounty(1) end return M";
    let mut host = Host::new(&[("m", text), ("n", text)]);
    says(host.scripts.patch::<Goblin>(&mut host.world, "m"), &["only a layer on Actor"]);
    assert_eq!(host.eval::<i32>("return Native.Goblin.bounty(2)"), 20);
    let layer = host.bind::<Actor>("m");
    host.patch::<Actor>("n");
    assert_eq!(Actor::bounty(&mut host.world, 2).unwrap(), 40);
    assert_eq!(host.eval::<i32>("return Native.Goblin.bounty(2)"), 40);
    layer.restore(&mut host.world).unwrap();
    assert_eq!(host.eval::<i32>("return Native.Actor.bounty(2)"), 30);
}

#[test]
fn a_source_patch_can_be_applied_again_after_it_is_restored() {
    let mut host = Host::new(&[]);
    let actor = host.spawn::<Actor>("actor");
    let patch = |name| Patch::source("fix", marking(name, None));
    let first = host.scripts.patch_with::<Actor>(&mut host.world, patch("one")).unwrap();
    says(host.scripts.patch_with::<Actor>(&mut host.world, patch("one")), &["already on"]);
    says(host.scripts.patch_with::<Actor>(&mut host.world, patch("two")), &["restore it first"]);
    assert_eq!(host.trail(actor), "one Actor");
    first.restore(&mut host.world).unwrap();
    host.scripts.patch_with::<Actor>(&mut host.world, patch("two")).unwrap();
    first.restore(&mut host.world).unwrap();
    assert_eq!(host.trail(actor), "two Actor");
}

#[test]
fn two_worlds_bind_one_class_differently() {
    let (mut first, mut second) = (marked(&[("a", None)]), marked(&[("b", None)]));
    first.bind::<Actor>("a");
    second.bind::<Actor>("b");
    let (ours, theirs) = (first.spawn::<Actor>("x"), second.spawn::<Actor>("x"));
    assert_eq!(second.trail(theirs), "b Actor");
    assert_eq!(says(second.scripts.exec(&mut first.world, ""), &[]).kind(), ErrorKind::WrongWorld);
    says(first.scripts.set_global(&mut first.world, "y", theirs), &["another world"]);
    drop(second);
    assert_eq!(first.trail(ours), "a Actor");
}

#[test]
fn binding_again_replaces_the_module_and_leaves_the_old_layer_without_effect() {
    let mut host = marked(&[("a", None), ("b", None), ("c", None), ("d", None)]);
    let actor = host.spawn::<Actor>("actor");
    let class = host.bind::<Actor>("a");
    let own = host.scripts.bind_object(&mut host.world, actor, "b").unwrap();
    host.bind::<Actor>("c");
    host.scripts.bind_object(&mut host.world, actor, "d").unwrap();
    for old in [class, own] {
        says(old.suspend(&mut host.world), &["restored or replaced"]);
        old.restore(&mut host.world).unwrap();
    }
    assert_eq!(host.trail(actor), "d c Actor");
}

#[test]
fn patches_on_one_object_take_their_places_among_those_of_its_class() {
    let mut host = marked(&[("low", None), ("p", Some("parent")), ("parent", None), ("q", None)]);
    let (actor, other) = (host.spawn::<Actor>("actor"), host.spawn::<Actor>("other"));
    host.exec("actor:AddLayer('p')");
    host.patch::<Actor>("q");
    let low = Patch::module("low").priority(-1);
    let low = host.scripts.patch_object(&mut host.world, actor, low).unwrap();
    assert_eq!([host.trail(actor), host.trail(other)], ["q p parent low Actor", "q Actor"]);
    assert_eq!(low.overrides(&host.world).len(), 1);
    host.fails("actor:AddLayer('p')", &["already on Actor#1"]);
    host.exec("actor:AddLayer('q')");
    assert_eq!(host.trail(actor), "q p parent low Actor");
}

#[test]
fn a_module_that_overrides_a_function_without_a_receiver_goes_on_no_object() {
    let mut host = Host::new(&[("m", "return { bounty = function() return 0 end }")]);
    host.fails("Spawn(Native.Actor):AddLayer('m')", &["only a layer on Actor"]);
    host.fails("Spawn(Native.Actor, { module = 'm' })", &["only a layer on Actor"]);
    assert_eq!(Actor::bounty(&mut host.world, 1).unwrap(), 10);
}

#[test]
fn worlds_of_one_registry_on_several_threads_have_their_own_layers() {
    let registry = Host::new(&[]).world.registry().clone();
    let run = |name: &str| {
        let mut world = World::new(registry.clone());
        let scripts = Scripts::builder().attach(&mut world)?;
        let actor = world.spawn(Actor::default())?;
        scripts.patch_with::<Actor>(&mut world, Patch::source("fix", marking(name, None)))?;
        world.get_mut(actor)?.trail()
    };
    let trails = std::thread::scope(|scope| {
        ["a", "b"].map(|name| scope.spawn(move || run(name))).map(|t| t.join().unwrap().unwrap())
    });
    assert_eq!(trails, ["a Actor", "b Actor"]);
}
