use overlua_reflect::{Class, ClassBuilder, Describe, ErrorKind, Registry, Spawn, World};

use crate::classes::{Actor, Goblin, world};

#[test]
fn the_registry_lists_inherited_members_with_names_and_docs() {
    let world = world();
    let goblin = world.registry().class("Goblin").unwrap();
    assert_eq!(goblin.base().unwrap().doc(), "Anything that fights.");
    let names: Vec<_> = goblin.properties().map(|property| property.name()).collect();
    assert_eq!(names, ["health", "name", "target", "rage"]);
    let function = goblin.function("take_damage").unwrap();
    assert_eq!(function.doc(), "Returns what got through.");
    assert_eq!(function.params()[0].name(), "amount");
    let error = world.registry().class("Gobln").unwrap_err();
    assert!(error.message().ends_with("did you mean `Goblin`?"), "{error}");
}

#[test]
fn a_value_converts_exactly_or_leaves_the_old_one() {
    let mut world = world();
    let goblin = world.spawn(Goblin::default()).unwrap();
    world.set_property(goblin, "health", 12.0).unwrap();
    for bad in [12.3, f64::NAN, f64::INFINITY, 2_147_483_648.0, 1e300] {
        assert!(world.set_property(goblin, "health", bad).is_err(), "{bad}");
    }
    assert!(world.set_property(goblin, "health", u64::MAX).is_err());
    let error = world.set_property(goblin, "health", "12").unwrap_err();
    assert_eq!(error.message(), "Goblin.health must be an i32, got \"12\"");
    assert_eq!(world.get_property::<i64>(goblin, "health").unwrap(), 12);
    let error = world.set_property(goblin, "name", "x").unwrap_err();
    assert_eq!(error.message(), "Goblin.name is read-only");
}

#[test]
fn calls_by_name_convert_arguments_and_results() {
    let mut world = world();
    let goblin = world.spawn(Goblin::default()).unwrap();
    assert_eq!(world.call::<i32>(goblin, "take_damage__Overridden", (5,)).unwrap(), 2);
    world.call::<()>(goblin, "heal", ()).unwrap();
    assert_eq!(world.get(goblin).unwrap().health, 3);
    let greeting: (String, u32) = world.call(goblin, "greet", ("hi", 1)).unwrap();
    assert_eq!(greeting, ("hi ".into(), 2));
    assert_eq!(world.call_static::<i32>("Goblin", "bounty", (2,)).unwrap(), 20);
    let error = world.call::<i32>(goblin, "take_damage", (12.3,)).unwrap_err();
    assert_eq!(error.message(), "Goblin.take_damage: argument 1 (amount) must be an i32, got 12.3");
    let error = world.call::<i32>(goblin, "armor", (1,)).unwrap_err();
    assert_eq!(error.message(), "Goblin.armor: takes 0 arguments, got 1");
}

#[derive(Class)]
#[class(name = "Actor")]
struct Impostor {
    #[base]
    counter: Counter,
}

#[test]
fn a_duplicate_class_name_is_refused_and_changes_nothing() {
    let mut registry = Registry::new();
    registry.register::<Actor>().unwrap();
    assert_eq!(registry.register::<Impostor>().unwrap_err().kind(), ErrorKind::Registration);
    assert_eq!(registry.classes().len(), 1);
    assert!(registry.class_of::<Counter>().is_err());
}

#[derive(Default)]
struct Counter {
    count: u64,
}

impl Describe for Counter {
    const CLASS_NAME: &'static str = "Counter";

    fn members(class: &mut ClassBuilder<Self>) {
        class.spawnable().property("count", |this| &this.count, |this| &mut this.count);
        class
            .method("add", &["step"], |mut this, (step,): (u64,)| {
                this.count += step;
                Ok(this.count)
            })
            .overridable();
    }
}

#[test]
fn a_class_can_be_described_without_macros() {
    let mut registry = Registry::new();
    registry.register::<Counter>().unwrap();
    let mut world = World::new(registry);
    let counter = world.spawn_by_name("Counter", Spawn::new()).unwrap();
    world.set_property(counter, "count", u64::MAX - 1).unwrap();
    assert_eq!(world.call::<u64>(counter, "add", (1,)).unwrap(), u64::MAX);
}
