use overlua_reflect::{ErrorKind, Lifetime, Spawn};

use super::*;

#[test]
fn a_counted_object_ends_at_the_flush_after_its_last_holder() {
    let mut world = world();
    let first = world.spawn_shared(Node::default()).unwrap();
    let (handle, second) = (first.handle(), first.clone());
    drop(first);
    world.flush().unwrap();
    drop(second);
    let revived = world.share(handle).unwrap();
    world.flush().unwrap();
    drop(revived);
    assert!(world.is_alive(handle));
    world.flush().unwrap();
    assert!(!world.is_alive(handle));
}

#[test]
fn a_shared_property_holds_a_counted_object_and_refuses_another() {
    let mut world = world();
    let owner = world.spawn(Node::default()).unwrap();
    let part = world.spawn_with(Node::default(), Spawn::new().lifetime(Lifetime::Counted)).unwrap();
    world.set_property(owner, "part", part).unwrap();
    let error = world.set_property(owner, "part", owner).unwrap_err();
    assert_eq!(error.message(), "Node.part must be a counted object, but Node#1 is owned");
    world.flush().unwrap();
    assert!(world.is_alive(part));
    world.queue_destroy(owner).unwrap();
    world.flush().unwrap();
    assert_eq!(world.object_count(), 0);
}

#[test]
fn one_flush_ends_a_long_chain_of_counted_objects() {
    let mut world = world();
    let link = |part, _| Some(world.spawn_shared(Node { part, ..Node::default() }).unwrap());
    let head = (0..100_000).fold(None, link);
    world.flush().unwrap();
    assert_eq!(world.object_count(), 100_000);
    drop(head);
    world.flush().unwrap();
    assert_eq!(world.object_count(), 0);
}

#[test]
fn a_holder_may_outlive_its_object_and_its_world() {
    let mut world = world();
    let alive = Rc::new(());
    let node = || Node { alive: alive.clone(), ..Node::default() };
    let (early, late) = (world.spawn_shared(node()).unwrap(), world.spawn_rooted(node()).unwrap());
    world.destroy(early.handle()).unwrap();
    assert_eq!(world.share(early.handle()).unwrap_err().kind(), ErrorKind::Disposed);
    assert_eq!(world.share(late.handle()).unwrap_err().kind(), ErrorKind::Invalid);
    drop(world);
    assert_eq!(Rc::strong_count(&alive), 1);
}
