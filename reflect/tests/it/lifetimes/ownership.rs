use std::panic::{AssertUnwindSafe, catch_unwind};

use overlua_reflect::{ErrorKind, Lifetime, Spawn};

use super::*;

fn child(world: &mut World, parent: Handle<Node>) -> Handle<Node> {
    world.spawn_with(Node::default(), Spawn::new().parent(parent)).unwrap()
}

fn family() -> (World, [Handle<Node>; 4]) {
    let mut world = world();
    let top = world.spawn(Node::default()).unwrap();
    let (first, second) = (child(&mut world, top), child(&mut world, top));
    let grandchild = child(&mut world, first);
    (world, [top, first, grandchild, second])
}

#[test]
fn a_parent_ends_its_descendants_and_each_hook_sees_its_parent_and_children_whole() {
    let (mut world, all @ [top, first, grandchild, _]) = family();
    let log = endings(&mut world);
    let check = move |world: &mut World, me| {
        assert_eq!(world.parent(me).unwrap(), Some(top.erase()));
        assert_eq!(world.children(me).unwrap(), [grandchild]);
    };
    world.on_destroy(first, check).unwrap();
    world.destroy(top).unwrap();
    assert_eq!(*log.borrow(), all);
    assert_eq!(world.object_count(), 0);
    assert_eq!(world.destroy(top).unwrap_err().kind(), ErrorKind::Disposed);
    let reused = world.spawn(Node::default()).unwrap();
    assert!(world.children(reused).unwrap().is_empty() && world.parent(reused).unwrap().is_none());
}

#[test]
fn a_child_that_is_moved_out_survives_even_from_its_parents_hook() {
    let (mut world, [top, first, grandchild, second]) = family();
    world.set_parent(grandchild, second).unwrap();
    world.on_destroy(top, move |world, _| world.remove_parent(second).unwrap()).unwrap();
    world.destroy(top).unwrap();
    assert!(!world.is_alive(first));
    assert_eq!(world.objects::<Node>(), [second, grandchild]);
}

#[test]
fn children_keep_their_order_as_any_of_them_leaves() {
    for gone in 0..4 {
        let mut world = world();
        let top = world.spawn(Node::default()).unwrap();
        let mut expected: Vec<_> = (0..4).map(|_| child(&mut world, top)).collect();
        world.destroy(expected.remove(gone)).unwrap();
        expected.push(child(&mut world, top));
        assert_eq!(world.children(top).unwrap(), expected);
    }
}

#[test]
fn an_object_cannot_become_its_own_ancestor() {
    let (mut world, [top, first, grandchild, _]) = family();
    for (child, parent) in [(top, grandchild), (first, grandchild), (grandchild, grandchild)] {
        let error = world.set_parent(child, parent).unwrap_err();
        assert!(error.message().contains("its own ancestor"), "{error}");
    }
    assert_eq!(world.parent(first).unwrap(), Some(top.erase()));
}

#[test]
fn only_an_owned_object_gets_a_parent_and_only_a_live_one() {
    let (mut world, [top, _, _, second]) = family();
    let managed = loose(&mut world, None);
    assert_eq!(world.set_parent(managed, top).unwrap_err().kind(), ErrorKind::Invalid);
    let options = Spawn::new().parent(top).lifetime(Lifetime::Counted);
    assert_eq!(world.spawn_with(Node::default(), options).unwrap_err().kind(), ErrorKind::Invalid);
    let adopt = |world: &mut World, me| world.spawn_with(Node::default(), Spawn::new().parent(me));
    let dying = move |world: &mut World, me| assert!(adopt(world, me).is_err());
    world.on_destroy(second, dying).unwrap();
    world.destroy(second).unwrap();
    assert_eq!(adopt(&mut world, second).unwrap_err().kind(), ErrorKind::Disposed);
    assert_eq!(world.object_count(), 4);
}

#[test]
fn a_child_is_found_by_name_or_tag() {
    let (mut world, [top, _, grandchild, second]) = family();
    let named = Node { name: "door".into(), ..Node::default() };
    let door = world.spawn_with(named, Spawn::new().parent(top)).unwrap();
    world.set_tag(second, "exit").unwrap();
    world.set_tag(grandchild, "deep").unwrap();
    assert_eq!(world.find_child(top, "door").unwrap(), Some(door.erase()));
    assert_eq!(world.find_child(top, "exit").unwrap(), Some(second.erase()));
    assert_eq!(world.find_child(top, "deep").unwrap(), None);
}

#[test]
fn a_disposed_error_has_the_tag_until_1024_more_tagged_objects_have_died() {
    let mut world = world();
    let kill = |world: &mut World| {
        let boss = world.spawn_with(Node::default(), Spawn::new().tag("boss")).unwrap();
        world.destroy(boss).map(|()| boss).unwrap()
    };
    let boss = kill(&mut world);
    (1..1024).for_each(|_| _ = kill(&mut world));
    let error = world.get(boss).err().unwrap();
    assert_eq!(error.message(), "Node#1 \"boss\" has been destroyed");
    assert_eq!((error.id(), error.class(), error.tag()), (Some(1), Some("Node"), Some("boss")));
    kill(&mut world);
    assert_eq!(world.get(boss).err().unwrap().message(), "Node#1 has been destroyed");
}

#[test]
fn a_queued_object_lives_until_the_flush_and_ends_once() {
    let (mut world, [top, first, grandchild, second]) = family();
    let log = endings(&mut world);
    for queued in [first, grandchild, first] {
        world.queue_destroy(queued).unwrap();
    }
    world.on_destroy(first, move |world, _| world.queue_destroy(second).unwrap()).unwrap();
    assert_eq!(world.object_count(), 4);
    world.flush().unwrap();
    assert_eq!(*log.borrow(), [first, grandchild, second]);
    assert!(world.is_alive(top));
}

#[test]
fn a_flush_ends_although_each_hook_queues_a_new_object() {
    let mut world = world();
    let queue_one = |world: &mut World| {
        let new = world.spawn(Node::default()).unwrap();
        world.queue_destroy(new).unwrap();
    };
    world.observe_destroy::<Node>(move |world, _| queue_one(world));
    queue_one(&mut world);
    for id in 2..5 {
        world.flush().unwrap();
        assert_eq!(world.objects::<Node>().iter().map(|new| new.id()).collect::<Vec<_>>(), [id]);
    }
}

#[test]
fn a_hook_may_destroy_any_relative() {
    for (from, target) in (0..4).flat_map(|from| (0..4).map(move |target| (from, target))) {
        for start in [0, from] {
            let (mut world, all) = family();
            let log = endings(&mut world);
            world.on_destroy(all[from], move |world, _| _ = world.destroy(all[target])).unwrap();
            world.destroy(all[start]).unwrap();
            _ = world.destroy(all[0]);
            assert_eq!((log.borrow().len(), world.object_count()), (4, 0));
        }
    }
}

#[test]
fn a_panic_in_a_hook_arrives_after_the_whole_tree_has_ended() {
    let (mut world, [top, first, ..]) = family();
    let log = endings(&mut world);
    world.on_destroy(first, |_, _| panic!("in a destructor")).unwrap();
    assert!(catch_unwind(AssertUnwindSafe(|| world.destroy(top))).is_err());
    assert_eq!((log.borrow().len(), world.object_count()), (4, 0));
}

#[test]
fn a_hook_that_swaps_the_world_out_harms_neither_world() {
    let (mut world, [top, first, ..]) = family();
    let other = Rc::new(RefCell::new(family().0));
    let (log, stash) = (endings(&mut world), other.clone());
    world
        .on_destroy(first, move |world, _| std::mem::swap(world, &mut stash.borrow_mut()))
        .unwrap();
    assert_eq!(world.destroy(top).unwrap_err().kind(), ErrorKind::WrongWorld);
    assert_eq!(world.object_count(), 4);
    other.borrow_mut().destroy(top).unwrap();
    assert_eq!(other.borrow().object_count(), 0);
    assert_eq!(log.borrow().iter().filter(|ended| **ended == top).count(), 1);
}

#[test]
fn a_chain_of_a_million_children_ends_without_recursion() {
    let mut world = world();
    let top = world.spawn(Node::default()).unwrap();
    (1..1_000_000).fold(top, |parent, _| child(&mut world, parent));
    world.destroy(top).unwrap();
    assert_eq!(world.object_count(), 0);
}

#[test]
fn a_copy_has_the_prototypes_class_and_properties_and_is_independent() {
    let mut world = world();
    let friend = loose(&mut world, None);
    let node = Node { name: "orc".into(), next: Some(friend), ..Node::default() };
    let prototype = world.spawn(Loose { node }).unwrap().upcast::<Node>();
    let copy = world.spawn_copy(prototype, Spawn::new()).unwrap();
    world.get_mut(prototype).unwrap().name.push('!');
    world.destroy(prototype).unwrap();
    assert_eq!(world.class_of(copy).unwrap().name(), "Loose");
    let copied = world.get(copy).unwrap();
    assert_eq!((copied.name.as_str(), copied.next), ("orc", Some(friend)));
    assert_eq!(world.spawn_copy(prototype, Spawn::new()).unwrap_err().kind(), ErrorKind::Disposed);
}
