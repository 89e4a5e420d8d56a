use overlua_reflect::{Holder, Spawn};

use super::*;

#[test]
fn objects_are_counted_by_class_and_lifetime() {
    let mut world = world();
    world.spawn(Node::default()).unwrap();
    let _kept = world.spawn_shared(Node::default()).unwrap();
    drop(world.spawn_shared(Node::default()).unwrap());
    loose(&mut world, None);
    world.flush().unwrap();
    world.collect().unwrap();
    let counts: Vec<_> = world.object_counts().iter().map(ToString::to_string).collect();
    let expected = [
        "Node (owned): 1 live, 1 spawned, 0 freed",
        "Node (counted): 1 live, 2 spawned, 1 freed",
        "Loose (managed): 0 live, 1 spawned, 1 freed",
    ];
    assert_eq!(counts, expected);
}

#[test]
fn the_path_from_a_holder_names_each_link() {
    let mut world = world();
    let item = loose(&mut world, None);
    let part = world.spawn_shared(Node { next: Some(item), ..Node::default() }).ok();
    let zone = world.spawn_with(Node::default(), Spawn::new().tag("zone")).unwrap();
    world.spawn_with(Node { part, ..Node::default() }, Spawn::new().parent(zone)).unwrap();
    let why = world.why_alive(item).unwrap();
    let expected = "the world -> Node#3 \"zone\" (child) -> Node#4.part -> Node#2.next -> Loose#1";
    assert_eq!((why.to_string().as_str(), why.path().len()), (expected, 4));
    let root = world.root(item).unwrap();
    assert_eq!(world.why_alive(item).unwrap().to_string(), "a Root -> Loose#1");
    drop(root);
    world.destroy(zone).unwrap();
    assert_eq!(world.why_alive(item).unwrap().holder(), Holder::Nothing);
}

#[test]
fn a_leak_report_lists_what_is_left_since_a_checkpoint_and_finds_shared_cycles() {
    let mut world = world();
    world.spawn(Node::default()).unwrap();
    let start = world.checkpoint();
    assert!(world.leak_report(start).unwrap().is_empty());
    let _held = world.spawn_shared(Node::default()).unwrap();
    let cycle = world.spawn_shared(Node::default()).unwrap();
    let handle = cycle.handle();
    world.get_mut(handle).unwrap().part = Some(cycle);
    loose(&mut world, None);
    let expected = "1 counted Node, kept by a Shared: Node#2\n\
                    1 counted Node, kept by a cycle of Shared: Node#3";
    assert_eq!(world.leak_report(start).unwrap().to_string(), expected);
}
