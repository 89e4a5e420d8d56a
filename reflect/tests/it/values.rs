//! Structs, enums and containers through access by name.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use overlua_reflect::{
    Bytes, Class, ClassOf, ErrorKind, Handle, Reflect, Registry, Serde, Spawn, Value, World,
    methods,
};
use serde::{Deserialize, Serialize};

/// Something to carry.
#[derive(Reflect, Debug, PartialEq)]
struct Item {
    /// In stones.
    weight: u8,
    owner: Option<Handle<Porter>>,
    #[reflect(default = 1)]
    count: i32,
    #[reflect(skip)]
    cache: u32,
}

#[methods]
impl Item {
    #[constant]
    const HEAVIEST: u8 = 9;

    /// All of it.
    #[function]
    fn total(&self, #[default(0)] extra: i32) -> i32 {
        self.count * i32::from(self.weight) + extra
    }
}

#[derive(Reflect, Debug, Default, PartialEq)]
enum Order {
    #[default]
    Rest,
    Walk(i32, i32),
    Follow {
        leader: Handle<Porter>,
    },
}

#[derive(Reflect, Default)]
struct Chain {
    next: Option<Box<Chain>>,
}

#[derive(Reflect, Debug, Default, PartialEq)]
#[reflect(transparent)]
struct Gold(u32);

#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
struct Settings {
    levels: BTreeMap<u8, Mode>,
    size: (u16, Option<u16>),
}

#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
enum Mode {
    Off,
    Scaled(f32),
    Fixed { rate: i64 },
}

#[derive(Class, Default)]
struct Porter {
    #[property]
    bag: Vec<Item>,
    #[property]
    order: Order,
    #[property]
    chain: Chain,
    #[property]
    gold: Gold,
    #[property]
    grid: HashMap<(i32, i32), char>,
    #[property]
    tags: HashSet<String>,
    #[property]
    slots: [Option<i32>; 3],
    #[property]
    rest: Duration,
    #[property]
    blob: Bytes,
    #[property]
    settings: Serde<Settings>,
    #[property]
    hires: ClassOf<Porter>,
}

#[derive(Class, Default)]
struct Mule;

fn porter() -> (World, Handle<Porter>) {
    let mut registry = Registry::new();
    registry.register::<Porter>().unwrap().register::<Mule>().unwrap();
    let mut world = World::new(registry);
    let porter = world.spawn(Porter::default()).unwrap();
    (world, porter)
}

fn table<const N: usize>(entries: [(&str, Value); N]) -> Value {
    Value::Map(entries.into_iter().map(|(key, value)| (key.into(), value)).collect())
}

#[test]
fn a_class_brings_the_types_of_its_members_with_their_docs() {
    let (world, _) = porter();
    let item = world.registry().type_info("Item").unwrap();
    assert_eq!(item.doc(), "Something to carry.");
    let fields: Vec<_> = item.fields().map(|f| (f.name(), f.doc(), f.is_optional())).collect();
    assert_eq!(fields, [("weight", "In stones.", false), ("owner", "", true), ("count", "", true)]);
    let total = item.functions().next().unwrap();
    assert_eq!((total.to_string().as_str(), total.doc()), ("Item.total", "All of it."));
    assert_eq!(item.constants().next().unwrap().name(), "HEAVIEST");
    let order = world.registry().type_info("Order").unwrap();
    let variants: Vec<_> = order.variants().map(|v| (v.name(), v.fields().len())).collect();
    assert_eq!(variants, [("Rest", 0), ("Walk", 2), ("Follow", 1)]);
    assert!(world.registry().type_info("Chain").is_ok());
}

#[test]
fn a_type_cannot_take_the_name_of_a_class() {
    #[derive(Reflect)]
    #[reflect(name = "Mule")]
    struct Impostor(Chain);
    let mut registry = Registry::new();
    registry.register::<Mule>().unwrap();
    let error = registry.register_type::<(Order, Impostor)>().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Registration);
    assert_eq!((registry.types().len(), registry.classes().len()), (0, 1));
}

#[test]
fn every_property_survives_a_trip_through_a_dynamic_value() {
    let (mut world, source) = porter();
    let target = world.spawn(Porter::default()).unwrap();
    let levels = [(1, Mode::Off), (2, Mode::Scaled(0.5)), (7, Mode::Fixed { rate: -1 })].into();
    *world.get_mut(source).unwrap() = Porter {
        bag: vec![Item { weight: 2, owner: Some(source), count: 3, cache: 0 }],
        order: Order::Walk(1, -1),
        gold: Gold(7),
        grid: [((0, 1), 'a'), ((2, 3), '敌')].into(),
        tags: ["red".to_owned()].into(),
        slots: [None, Some(2), None],
        rest: Duration::from_millis(1500),
        blob: Bytes::from(*b"\xff\0"),
        settings: Serde(Settings { levels, size: (4, None) }),
        ..Porter::default()
    };
    let registry = world.registry().clone();
    for property in registry.class("Porter").unwrap().properties() {
        let value: Value = world.get_property(source, property.name()).unwrap();
        world.set_property(target, property.name(), value).unwrap();
    }
    let (a, b) = (world.get(source).unwrap(), world.get(target).unwrap());
    assert_eq!((&a.bag, &a.order, &a.gold, &a.grid), (&b.bag, &b.order, &b.gold, &b.grid));
    assert_eq!((&a.tags, a.slots, a.rest, &a.blob), (&b.tags, b.slots, b.rest, &b.blob));
    assert_eq!(a.settings, b.settings);
}

#[test]
fn a_bad_part_is_named_by_its_path_and_changes_nothing() {
    let (mut world, porter) = porter();
    let good = || table([("weight", 1.into())]);
    world.set_property(porter, "bag", vec![good()]).unwrap();
    let list = |bad| Value::List(vec![good(), good(), bad]);
    let levels = Value::Map(vec![(3.into(), table([("Scaled", "x".into())]))]);
    for (property, value, message) in [
        ("bag", list(table([("weight", 256.into())])), "bag[3].weight must be a u8, got 256"),
        ("bag", list(table([])), "bag[3].weight must be a u8, got nil"),
        (
            "bag",
            list(table([("wieght", 1.into())])),
            "bag[3] has no field `wieght`; did you mean `weight`?",
        ),
        ("bag", good(), "bag must be a list, whose keys are 1, 2, …, but has the key \"weight\""),
        (
            "order",
            "Reest".into(),
            "order must be an Order (Rest, Walk, Follow), got \"Reest\"; did you mean `Rest`?",
        ),
        ("order", table([("Variant", "Walk".into())]), "order[1] must be an i32, got nil"),
        ("slots", Value::List(vec![1.into(); 4]), "slots must have 3 items, got 4"),
        ("rest", (-1).into(), "rest must be a number of seconds, zero or more, got -1"),
        (
            "settings",
            table([("levels", levels)]),
            "settings.levels[3].Scaled must be an f32, got \"x\"",
        ),
        (
            "settings",
            table([("sise", 1.into())]),
            "settings has no field `sise`; did you mean `size`?",
        ),
    ] {
        let error = world.set_property(porter, property, value).unwrap_err();
        assert_eq!(error.message(), format!("Porter.{message}"));
    }
    let bag = &world.get(porter).unwrap().bag;
    assert_eq!(*bag, [Item { weight: 1, owner: None, count: 1, cache: 0 }]);
}

#[test]
fn a_copy_keeps_skipped_fields_and_refuses_handles_of_another_world() {
    let ((mut world, porter), (_other, stranger)) = (porter(), porter());
    let item = |owner| vec![Item { weight: 1, owner: Some(owner), count: 1, cache: 5 }];
    world.set_property(porter, "bag", item(porter)).unwrap();
    assert_eq!(world.get(porter).unwrap().bag[0].cache, 5);
    let error = world.set_property(porter, "bag", item(stranger)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::WrongWorld);
    assert!(error.message().starts_with("Porter.bag[1].owner: "), "{error}");
}

#[test]
fn values_nest_128_deep_and_no_deeper() {
    let (mut world, porter) = porter();
    let chain = |depth| (1..depth).fold(Chain::default(), |c, _| Chain { next: Some(Box::new(c)) });
    world.set_property(porter, "chain", chain(128)).unwrap();
    let value: Value = world.get_property(porter, "chain").unwrap();
    world.set_property(porter, "chain", value).unwrap();
    let error = world.set_property(porter, "chain", chain(129)).unwrap_err();
    let path = "Porter.chain.next.next.next.next";
    assert_eq!(error.message(), format!("{path} contains itself, or nests more than 128 deep"));
}

#[test]
fn a_class_value_keeps_to_its_bound_and_spawns() {
    let (mut world, porter) = porter();
    let error = world.set_property(porter, "hires", ClassOf::<Mule>::default()).unwrap_err();
    assert!(error.message().ends_with("derives from Porter, got the class Mule"), "{error}");
    let class = world.get(porter).unwrap().hires;
    class.spawn(&mut world, Spawn::new()).unwrap();
    assert_eq!(world.objects::<Porter>().len(), 2);
}
