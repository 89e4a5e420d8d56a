use std::cell::Cell;

use overlua_reflect::Spawn;

use super::*;

#[test]
fn an_observer_hears_of_its_class_and_subclasses_until_it_is_removed() {
    let mut world = world();
    let seen = Rc::new(Cell::new(0));
    let counter = seen.clone();
    let observer = world.observe_spawn::<Loose>(move |_, _| counter.set(counter.get() + 1));
    world.spawn(Node::default()).unwrap();
    world.spawn(Loose::default()).unwrap();
    world.spawn(Looser::default()).unwrap();
    assert!(!super::world().remove_observer(observer));
    assert!(world.remove_observer(observer) && !world.remove_observer(observer));
    world.spawn(Loose::default()).unwrap();
    assert_eq!(seen.get(), 2);
}

#[test]
fn an_observer_that_an_earlier_one_removes_does_not_run() {
    let mut world = world();
    let later = Rc::new(Cell::new(None));
    let target = later.clone();
    world.observe_spawn::<Node>(move |world, _| {
        assert!(world.remove_observer(target.get().unwrap()))
    });
    later.set(Some(world.observe_spawn::<Node>(|_, _| panic!("it was removed"))));
    world.spawn(Node::default()).unwrap();
}

#[test]
fn observers_hear_nothing_of_a_failed_spawn_or_a_dropped_world() {
    let mut world = world();
    let log = endings(&mut world);
    world.spawn_with(Node::default(), Spawn::new().module("absent")).unwrap_err();
    let node = world.spawn(Node::default()).unwrap();
    world.on_destroy(node, |_, _| panic!("the world was only dropped")).unwrap();
    drop(world);
    assert!(log.borrow().is_empty());
}

#[test]
fn a_flush_or_a_collection_in_an_observer_leaves_the_new_object() {
    let mut world = world();
    world.observe_spawn::<Node>(|world, _| {
        world.flush().unwrap();
        world.collect().unwrap();
    });
    let shared = world.spawn_shared(Node::default()).unwrap();
    let root = world.spawn_rooted(Node::default()).unwrap();
    assert_eq!(world.objects::<Node>(), [shared.handle(), root.handle()]);
}
