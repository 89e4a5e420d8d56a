//! `Boxed` values, whose class has no `Default` and takes its name from the compiler.

use std::time::Duration;

use overlua::prelude::*;
use overlua::{Boxed, Save};

use super::{Unit, reread};
use crate::host::says;

fn world_for<V: Reflect>() -> World {
    let mut registry = Registry::new();
    registry.register::<Boxed<V>>().unwrap();
    World::new(registry)
}

#[track_caller]
fn returns<V: Reflect + Copy + PartialEq + std::fmt::Debug>(value: V) {
    let mut world = world_for::<V>();
    let _root = world.boxed(value).unwrap();
    let save = reread(&Save::of(&world).unwrap());
    let mut new = save.world(world.registry().clone());
    let _report = save.load(&mut new).unwrap();
    assert_eq!(new.get(new.objects::<Boxed<V>>()[0]).unwrap().value, value);
}

#[test]
fn a_boxed_value_is_as_exact_as_a_property() {
    returns(Duration::new(400 * 86_400, 1));
    returns((u128::MAX, 1));
    returns(None::<i32>);
}

#[test]
fn a_boxed_value_may_hold_a_later_object() {
    let mut world = world_for::<Option<Shared<Unit>>>();
    let root = world.boxed(None::<Shared<Unit>>).unwrap();
    let unit = world.spawn_shared(Unit::default()).unwrap();
    world.get_mut(root.handle()).unwrap().value = Some(unit);
    let save = Save::of(&world).unwrap();
    let mut new = save.world(world.registry().clone());
    let _report = save.load(&mut new).unwrap();
    assert_eq!(save.diff(&Save::of(&new).unwrap()), super::NOTHING);
}

#[test]
fn a_boxed_value_that_no_load_could_make_fails_the_save() {
    fn refused<V: Reflect>(value: V) {
        let mut world = world_for::<V>();
        let _root = world.boxed(value).unwrap();
        says(Save::of(&world), &["#1 could not be loaded again", "`transient`"]);
    }
    refused(Opaque::new(std::fs::metadata(".").unwrap()));
    refused(Event::<()>::new());
}

#[test]
fn a_boxed_type_may_move_to_another_module() {
    mod old {
        #[derive(overlua::Reflect)]
        pub struct Coin(pub i32);
    }
    mod new {
        #[derive(overlua::Reflect)]
        pub struct Coin(pub i32);
    }

    let mut world = world_for::<Vec<old::Coin>>();
    let _root = world.boxed(vec![old::Coin(3)]).unwrap();
    let save = Save::of(&world).unwrap();
    let mut world = save.world(world_for::<Vec<new::Coin>>().registry().clone());
    let _report = save.load(&mut world).unwrap();
    let boxed = world.objects::<Boxed<Vec<new::Coin>>>()[0];
    assert_eq!(world.get(boxed).unwrap().value[0].0, 3);
}
