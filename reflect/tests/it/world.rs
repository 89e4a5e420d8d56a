use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

use overlua_reflect::{Class, ErrorKind, Registry, Spawn, World};

use crate::classes::{Actor, ActorFunctions, Chief, Goblin, world};

#[test]
fn a_call_reaches_the_most_derived_native_body_at_any_offset() {
    let mut world = world();
    let goblin = Goblin { rage: 4, actor: Actor { health: 20, ..Actor::default() } };
    let chief = world.spawn(Chief { followers: 1, goblin }).unwrap();
    assert_eq!(world.get_mut(chief.upcast::<Actor>()).unwrap().take_damage(10).unwrap(), 3);
    assert_eq!(world.get(chief).unwrap().health, 17);
    assert_eq!(world.get(chief).unwrap().followers, 1);
    assert_eq!(Actor::bounty(&mut world, 3).unwrap(), 30);
}

#[test]
fn a_dead_handle_names_its_class_and_never_reaches_the_slots_next_object() {
    let mut world = world();
    let old = world.spawn(Goblin::default()).unwrap();
    world.destroy(old).unwrap();
    let new = world.spawn(Goblin::default()).unwrap();
    let error = world.get(old.upcast::<Actor>()).err().unwrap();
    assert_eq!((error.kind(), error.id()), (ErrorKind::Disposed, Some(old.id())));
    assert_eq!(error.class(), Some("Goblin"));
    assert!(old != new && new.id() > old.id());
    assert_eq!(world.object_by_id(old.id()), None);
    assert_eq!(world.object_by_id(new.id()), Some(new.erase()));
}

#[test]
fn a_handle_from_another_world_is_refused() {
    let (mut first, mut second) = (world(), world());
    let theirs = first.spawn(Actor::default()).unwrap();
    second.spawn(Actor::default()).unwrap();
    assert_eq!(second.get(theirs).err().unwrap().kind(), ErrorKind::WrongWorld);
    assert!(!second.is_alive(theirs));
}

#[test]
fn objects_are_listed_in_spawn_order_through_slot_reuse() {
    let mut world = world();
    let mut expected = Vec::new();
    for round in 0..300 {
        expected.push(world.spawn(Goblin::default()).unwrap().upcast::<Actor>());
        expected.push(world.spawn(Actor::default()).unwrap());
        world.destroy(expected.remove(round * 7 % expected.len())).unwrap();
    }
    assert_eq!(world.objects::<Actor>(), expected);
    assert!(world.objects::<Chief>().is_empty());
}

#[test]
fn a_downcast_is_checked() {
    let mut world = world();
    let goblin = world.spawn(Goblin::default()).unwrap();
    assert_eq!(world.downcast::<Goblin>(goblin.erase()).unwrap(), goblin);
    let error = world.downcast::<Chief>(goblin).unwrap_err();
    assert_eq!(error.message(), "Goblin#1 is not a Chief");
}

#[derive(Class)]
struct Counted(Rc<()>);

#[test]
fn storage_outlives_destruction_until_the_last_this_goes() {
    let mut registry = Registry::new();
    registry.register::<Counted>().unwrap();
    let (mut world, count) = (World::new(registry), Rc::new(()));
    let handle = world.spawn(Counted(count.clone())).unwrap();
    let mut this = world.get_mut(handle).unwrap();
    this.world().destroy(handle).unwrap();
    assert_eq!(Rc::strong_count(&this.0), 2);
    drop(this);
    assert_eq!(Rc::strong_count(&count), 1);
}

#[test]
fn a_this_refuses_use_while_its_world_is_swapped_out() {
    let mut home = world();
    let handle = home.spawn(Actor::default()).unwrap();
    let mut this = home.get_mut(handle).unwrap();
    let mut taken = std::mem::replace(this.world(), world());
    taken.get_mut(handle).unwrap().health = 9;
    assert!(catch_unwind(AssertUnwindSafe(|| this.health)).is_err());
    assert_eq!(this.armor().unwrap_err().kind(), ErrorKind::WrongWorld);
    *this.world() = taken;
    assert_eq!(this.health, 9);
}

#[test]
fn a_module_without_scripts_is_an_error_and_leaves_no_object() {
    let mut world = world();
    let error = world.spawn_with(Actor::default(), Spawn::new().module("a")).unwrap_err();
    assert!(error.message().contains("no `Scripts`"), "{error}");
    assert_eq!(world.object_count(), 0);
}

#[test]
fn resources_are_kept_by_type() {
    let mut world = world();
    assert_eq!(world.resource::<u8>().unwrap_err().kind(), ErrorKind::NotFound);
    world.insert_resource(1_u8);
    *world.resource_mut::<u8>().unwrap() += 1;
    assert_eq!(world.remove_resource::<u8>(), Some(2));
}
