use std::collections::{BTreeMap, HashSet};

use overlua_reflect::__private::WorldInternals;
use overlua_reflect::{ErrorKind, Lifetime, Reflect, Spawn};

use super::*;

#[test]
fn a_class_passes_its_lifetime_down_and_a_spawn_can_replace_it() {
    let mut world = world();
    let inherited = world.spawn(Looser::default()).unwrap();
    let owned =
        world.spawn_with(Looser::default(), Spawn::new().lifetime(Lifetime::Owned)).unwrap();
    assert_eq!(world.lifetime(inherited).unwrap(), Lifetime::Managed);
    assert_eq!(world.lifetime(owned).unwrap(), Lifetime::Owned);
}

#[test]
fn a_cycle_lives_while_it_is_rooted_and_its_hooks_see_all_of_it() {
    let mut world = world();
    let first = loose(&mut world, None);
    let second = loose(&mut world, Some(first));
    world.get_mut(first).unwrap().next = Some(second);
    let alive = world.get(first).unwrap().alive.clone();
    world.observe_destroy::<Node>(|world, me| {
        assert!(world.is_alive(world.get(me).unwrap().next.unwrap()))
    });
    let root = world.root(second).unwrap();
    assert_eq!(world.collect().unwrap(), 0);
    drop(root);
    assert_eq!(world.collect().unwrap(), 2);
    assert_eq!((world.object_count(), Rc::strong_count(&alive)), (0, 1));
}

#[test]
fn nested_handles_hold_and_weak_ones_do_not() {
    let mut world = world();
    let (nested, seen) = (loose(&mut world, None), loose(&mut world, None));
    let pair = (Some(nested.erase()), 0);
    world.spawn(Node { pair, seen: Some(seen), ..Node::default() }).unwrap();
    assert_eq!(world.collect().unwrap(), 1);
    assert!(world.is_alive(nested) && !world.is_alive(seen));
}

#[test]
fn a_dead_or_foreign_handle_does_not_hold_the_object_in_its_slot() {
    let (mut world, mut other) = (world(), world());
    let (dead, foreign) = (loose(&mut world, None), loose(&mut other, None));
    world.destroy(dead).unwrap();
    loose(&mut world, None);
    world
        .spawn(Node { next: Some(dead), pair: (Some(foreign.erase()), 0), ..Node::default() })
        .unwrap();
    assert_eq!(world.collect().unwrap(), 1);
}

#[test]
fn a_managed_parent_and_its_children_are_reached_and_collected_together() {
    let mut world = world();
    let parent = loose(&mut world, None);
    let child = Node { next: Some(parent), ..Node::default() };
    let child = world.spawn_with(child, Spawn::new().parent(parent)).unwrap();
    let outsider = world.spawn(Node { next: Some(child), ..Node::default() }).unwrap();
    assert_eq!(world.collect().unwrap(), 0);
    assert_eq!(world.why_alive(parent).unwrap().path(), [outsider, parent]);
    world.destroy(outsider).unwrap();
    assert_eq!(world.collect().unwrap(), 1);
    assert_eq!(world.object_count(), 0);
}

#[test]
fn a_native_body_that_collects_keeps_its_own_object() {
    let mut world = world();
    let reached = loose(&mut world, None);
    let (me, _garbage) = (loose(&mut world, Some(reached)), loose(&mut world, None));
    assert_eq!(world.get_mut(me).unwrap().world().collect().unwrap(), 1);
    assert_eq!(world.objects::<Node>(), [reached, me]);
}

#[test]
fn a_hook_of_a_collection_can_spawn_and_destroy_but_not_collect() {
    let mut world = world();
    let (first, second) = (loose(&mut world, None), loose(&mut world, None));
    let log = endings(&mut world);
    let hook = move |world: &mut World, _| {
        assert_eq!(world.collect().unwrap_err().kind(), ErrorKind::Invalid);
        assert_eq!(world.flush().unwrap_err().kind(), ErrorKind::Invalid);
        world.destroy(second).unwrap();
        loose(world, None);
    };
    world.on_destroy(first, hook).unwrap();
    assert_eq!(world.collect().unwrap(), 2);
    assert_eq!(*log.borrow(), [second, first]);
    assert_eq!(world.collect().unwrap(), 1);
}

#[test]
fn a_boxed_value_is_managed_and_traced() {
    let mut world = world();
    let number = world.boxed(5).unwrap();
    world.set_property(number.handle(), "value", 6).unwrap();
    assert_eq!(world.get(number.handle()).unwrap().value, 6);
    let held = loose(&mut world, None);
    let reference = world.boxed(held).unwrap();
    assert_eq!(world.collect().unwrap(), 0);
    drop((number, reference));
    assert_eq!(world.collect().unwrap(), 3);
    assert!(world.boxed(true).unwrap_err().message().contains("register::<Boxed<bool>>()"));
}

#[test]
fn a_collection_falls_due_as_the_managed_heap_grows() {
    let mut world = world();
    let mut most = 0;
    for _ in 0..2000 {
        loose(&mut world, None);
        most = most.max(world.object_count());
        world.collect_if_due().unwrap();
    }
    assert_eq!(most, 256);
}

#[test]
fn a_chain_of_a_million_handles_is_marked_and_freed_without_recursion() {
    let mut world = world();
    let head = (0..1_000_000).fold(None, |next, _| Some(loose(&mut world, next)));
    let root = world.root(head.unwrap()).unwrap();
    assert_eq!(world.collect().unwrap(), 0);
    drop(root);
    assert_eq!(world.collect().unwrap(), 1_000_000);
}

#[derive(Reflect)]
enum Goal {
    Idle,
    Guard { posts: BTreeMap<String, Vec<Handle<Node>>> },
}

#[derive(Reflect)]
struct Plan {
    goals: [Goal; 2],
    avoided: HashSet<Handle<Node>>,
    supplies: Vec<Shared<Node>>,
}

#[test]
fn handles_are_traced_through_structs_enums_and_containers() {
    let mut registry = Registry::new();
    registry.register::<Loose>().unwrap().register::<Boxed<Plan>>().unwrap();
    let mut world = World::new(registry);
    let (post, avoided) = (loose(&mut world, None), loose(&mut world, None));
    let goals = [Goal::Idle, Goal::Guard { posts: [("gate".into(), vec![post])].into() }];
    let supplies = vec![world.spawn_shared(Node::default()).unwrap()];
    let plan = world.boxed(Plan { goals, avoided: [avoided].into(), supplies }).unwrap();
    assert_eq!(world.collect().unwrap(), 0);
    drop(plan);
    assert_eq!(world.collect().unwrap(), 3);
    world.flush().unwrap();
    assert_eq!(world.object_count(), 0);
}
