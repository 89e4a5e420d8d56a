//! Rust values that have more to them than scripts see.

use std::collections::HashMap;
use std::num::NonZero;
use std::time::Duration;

use overlua::prelude::*;
use overlua::{Save, Serde, Value};

use super::{NOTHING, losses, reread};

#[derive(Clone, Debug, Default, PartialEq, Reflect)]
#[reflect(transparent)]
struct Age(Duration);

#[derive(Class, Debug, Default, PartialEq)]
struct Attic {
    #[property]
    span: Duration,
    #[property]
    wrapped: (Option<Box<Age>>, Vec<Duration>),
    #[property]
    by_span: HashMap<Duration, i32>,
    #[property]
    ids: (Vec<u128>, Option<NonZero<u128>>, i128),
    #[property]
    nested: Option<Option<i32>>,
    #[property]
    listed: Vec<Option<Value>>,
    #[save(serde)]
    inside: Vec<Option<Option<i32>>>,
    #[property]
    around: Option<Serde<Option<i32>>>,
}

fn world_of(attic: Attic) -> World {
    let mut registry = Registry::new();
    registry.register::<Attic>().unwrap();
    let mut world = World::new(registry);
    world.spawn(attic).unwrap();
    world
}

/// Checks what a load makes of a value, and gives the losses of its save.
#[track_caller]
fn loads_as(attic: Attic, expected: &Attic) -> Vec<String> {
    let world = world_of(attic);
    let save = Save::of(&world).unwrap();
    let mut new = save.world(world.registry().clone());
    _ = reread(&save).load(&mut new).unwrap();
    assert_eq!(new.get(new.objects::<Attic>()[0]).unwrap(), expected);
    assert_eq!(save.diff(&Save::of(&new).unwrap()), NOTHING);
    losses(save.losses())
}

#[test]
fn long_durations_and_wide_integers_are_exact() {
    let year = Duration::new(400 * 86_400, 1);
    let attic = || Attic {
        span: year,
        wrapped: (Some(Box::new(Age(year))), vec![Duration::from_secs(u64::MAX), Duration::MAX]),
        by_span: (0..20).map(|n| (Duration::new(1 << 40, n), n.cast_signed())).collect(),
        ids: (vec![u128::MAX, 1 << 127, 1], Some(NonZero::<u128>::MAX), i128::MIN),
        nested: Some(Some(1)),
        listed: vec![None, Some(Value::Int(1))],
        inside: vec![None, Some(Some(1))],
        around: Some(Serde(Some(1))),
    };
    assert_eq!(loads_as(attic(), &attic()), NOTHING);
}

#[test]
fn only_a_save_gives_numbers_as_text() {
    let mut world = world_of(Attic::default());
    let attic = world.objects::<Attic>()[0];
    world.set_property(attic, "span", "1.000000001s").unwrap_err();
    let ids = |id| Value::List(vec![Value::List(vec![id]), Value::Nil, Value::Int(0)]);
    world.set_property(attic, "ids", ids(Value::Int(1))).unwrap();
    world.set_property(attic, "ids", ids(u128::MAX.to_string().into())).unwrap_err();
}

#[test]
fn a_some_that_loads_as_none_is_a_loss() {
    let attic = Attic {
        nested: Some(None),
        listed: vec![Some(Value::Nil), Some(Value::Int(1))],
        inside: vec![Some(None), Some(Some(1))],
        around: Some(Serde(None)),
        ..Attic::default()
    };
    let loaded = Attic {
        listed: vec![None, Some(Value::Int(1))],
        inside: vec![None, Some(Some(1))],
        ..Attic::default()
    };
    let mut lost = loads_as(attic, &loaded);
    lost.sort();
    let about = |name| {
        format!(
            "objects[1].properties.{name} has a `Some(None)` or the like, which loads as `None`"
        )
    };
    assert_eq!(lost, ["around", "inside", "listed", "nested"].map(about));
}
