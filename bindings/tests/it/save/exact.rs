//! Rust values that have more to them than scripts see.

use std::collections::{HashMap, HashSet};
use std::num::NonZero;
use std::time::Duration;

use overlua::prelude::*;
use overlua::{Save, SavedValue, Serde, Value};
use serde::{Deserialize, Serialize};

use super::{NOTHING, losses, reread};
use crate::host::says;

#[derive(Clone, Debug, Default, PartialEq, Reflect)]
#[reflect(transparent)]
struct Age(Duration);

#[derive(Clone, Debug, PartialEq, Reflect)]
struct Lamp {
    #[reflect(default = Some(60))]
    watts: Option<i32>,
}

/// It writes two keys that it does not read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type")]
struct Ledger {
    note: Option<String>,
    #[serde(skip_deserializing)]
    total: i32,
}

/// It reads bytes, and no text.
#[derive(Clone, Debug, Default, PartialEq)]
struct Blob(Vec<u8>);

impl Serialize for Blob {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.0)
    }
}

impl<'de> Deserialize<'de> for Blob {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_bytes(Self::default())
    }
}

impl serde::de::Visitor<'_> for Blob {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("bytes")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Self, E> {
        Ok(Self(bytes.into()))
    }
}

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
    #[property]
    lamps: HashMap<String, Option<Lamp>>,
    #[save(serde)]
    keys: (u128, Vec<Option<Option<u128>>>),
    #[save(serde)]
    unordered: HashMap<String, HashSet<(i32, bool)>>,
    #[save(serde)]
    ledger: Ledger,
    #[save(serde)]
    blob: Blob,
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
        keys: (u128::MAX, vec![Some(Some(1 << 127))]),
        ..Attic::default()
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
        keys: (u128::MAX, vec![Some(None)]),
        ..Attic::default()
    };
    let loaded = Attic {
        listed: vec![None, Some(Value::Int(1))],
        inside: vec![None, Some(Some(1))],
        keys: (u128::MAX, vec![None]),
        ..Attic::default()
    };
    let mut lost = loads_as(attic, &loaded);
    lost.sort();
    let about = |name| {
        format!(
            "objects[1].properties.{name} has a `Some(None)` or the like, which loads as `None`"
        )
    };
    assert_eq!(lost, ["around", "inside", "keys", "listed", "nested"].map(about));
}

#[test]
fn none_stays_none_beside_a_default() {
    let lamps = [("off".into(), Some(Lamp { watts: None })), ("gone".into(), None)];
    let attic = || Attic { lamps: lamps.clone().into(), ..Attic::default() };
    assert_eq!(loads_as(attic(), &attic()), NOTHING);
}

#[test]
fn serdes_hash_maps_and_sets_are_saved_in_one_order() {
    let set = || (0..20).map(|n| (n, true)).collect();
    let attic = || Attic {
        unordered: (0..20).map(|n| (n.to_string(), set())).collect(),
        ..Attic::default()
    };
    assert_eq!(loads_as(attic(), &attic()), NOTHING);
    let bytes = || Save::of(&world_of(attic())).unwrap().to_bytes().unwrap();
    assert_eq!(bytes(), bytes());
}

#[test]
fn a_serde_type_reads_what_it_has_written_and_no_field_that_is_gone() {
    let attic = || Attic { blob: Blob(b"text".into()), ..Attic::default() };
    assert_eq!(loads_as(attic(), &attic()), NOTHING);

    let world = world_of(attic());
    let mut save = Save::of(&world).unwrap();
    let renamed = vec![(SavedValue::String("memo".into()), SavedValue::String("paid".into()))];
    save.edit(|object| object.set_property("ledger", SavedValue::Map(renamed.clone())));
    let mut new = save.world(world.registry().clone());
    says(save.load(&mut new), &["Attic#1.ledger has no field `memo`"]);
}

#[test]
fn an_edit_writes_back_the_widest_integers() {
    let attic =
        || Attic { ids: (vec![u128::MAX], Some(NonZero::<u128>::MAX), 0), ..Attic::default() };
    let world = world_of(attic());
    let mut save = Save::of(&world).unwrap();
    save.edit(|object| object.set_property("ids", object.property("ids").unwrap()));
    let mut new = save.world(world.registry().clone());
    _ = reread(&save).load(&mut new).unwrap();
    assert_eq!(new.get(new.objects::<Attic>()[0]).unwrap(), &attic());
}
