//! Layers without Lua.

use overlua_override::{Layer, RustLayer, WorldOverrides};
use overlua_reflect::__private::WorldInternals;
use overlua_reflect::{Class, ErrorKind, Handle, Registry, Result, World, functions};

#[derive(Class, Default)]
struct Actor {}

#[derive(Class, Default)]
struct Goblin(#[base] Actor);

#[derive(Class, Default)]
struct Knight(#[base] Actor);

#[functions]
impl Actor {
    #[overridable]
    fn trail(&self) -> String {
        "native".into()
    }

    #[overridable]
    fn bump(&self, count: &mut i32) {
        *count += 1;
    }

    #[overridable]
    fn bounty(level: i32) -> i32 {
        level * 10
    }

    #[function]
    fn fixed(&self) {}
}

fn world() -> World {
    let mut registry = Registry::new();
    registry.register::<Goblin>().and_then(Registry::register::<Knight>).expect("valid classes");
    World::new(registry)
}

fn mark<T: Class>(name: &'static str) -> RustLayer<T> {
    RustLayer::<T>::new(name).method(
        "trail",
        move |mut this, args: &mut (), next| -> Result<String> {
            Ok(format!("{name} {}", next.call(this.world(), args)?))
        },
    )
}

fn trail<T: overlua_reflect::Inherits<Actor>>(world: &mut World, object: Handle<T>) -> String {
    world.get_mut(object).and_then(|mut this| this.trail()).expect("the call succeeds")
}

#[test]
fn restoring_the_last_layer_puts_the_very_same_pointer_back() {
    let mut world = world();
    let goblin = world.spawn(Goblin::default()).unwrap();
    let address = |world: &World| world.object(goblin.erase()).unwrap().table().address(0);
    let native = address(&world);
    let layer = mark::<Actor>("a").install(&mut world).unwrap();
    assert_ne!(address(&world), native);
    assert_eq!(world.call::<String>(goblin, "trail", ()).unwrap(), "a native");
    assert_eq!(world.call::<String>(goblin, "trail__Overridden", ()).unwrap(), "native");
    layer.restore(&mut world).unwrap();
    assert_eq!(address(&world), native);
}

#[test]
fn a_patch_on_a_subclass_leaves_parent_and_siblings_native() {
    let mut world = world();
    let actor = world.spawn(Actor::default()).unwrap();
    let goblin = world.spawn(Goblin::default()).unwrap();
    let knight = world.spawn(Knight::default()).unwrap();
    let layer = mark::<Goblin>("g").install(&mut world).unwrap();
    assert_eq!(trail(&mut world, goblin), "g native");
    assert_eq!(trail(&mut world, actor), "native");
    assert_eq!(trail(&mut world, knight), "native");
    assert_eq!(layer.overrides(&world)[0].to_string(), "Goblin.trail by g");
    assert_eq!(layer.overrides(&world), world.overrides());
}

#[test]
fn patches_go_by_priority_then_time_and_come_out_in_any_order() {
    for order in [[0, 1, 2, 3], [3, 2, 1, 0], [1, 3, 0, 2], [2, 0, 3, 1]] {
        let mut world = world();
        let goblin = world.spawn(Goblin::default()).unwrap();
        let layers: [Layer; 4] = [
            mark::<Goblin>("high").priority(1).install(&mut world).unwrap(),
            mark::<Goblin>("first").install(&mut world).unwrap(),
            mark::<Goblin>("own").install_on_object(&mut world, goblin).unwrap(),
            mark::<Actor>("last").install(&mut world).unwrap(),
        ];
        let mut expected = vec!["high", "last", "own", "first", "native"];
        for index in order {
            let whole = expected.join(" ");
            expected.retain(|name| *name != layers[index].name());
            layers[index].suspend(&mut world).unwrap();
            assert_eq!(trail(&mut world, goblin), expected.join(" "));
            layers[index].resume(&mut world).unwrap();
            assert_eq!(trail(&mut world, goblin), whole);
            layers[index].restore(&mut world).unwrap();
            assert_eq!(trail(&mut world, goblin), expected.join(" "));
            assert_eq!(layers[index].resume(&mut world).unwrap_err().kind(), ErrorKind::Invalid);
        }
    }
}

#[test]
fn a_layer_that_restores_itself_continues_below_its_old_place() {
    let mut world = world();
    let actor = world.spawn(Actor::default()).unwrap();
    mark::<Actor>("low").install(&mut world).unwrap();
    let once = RustLayer::<Actor>::new("once").method("trail", |mut this, args: &mut (), next| {
        this.world().resource::<Layer>()?.clone().restore(this.world())?;
        next.call(this.world(), args).map(|below: String| format!("once {below}"))
    });
    let once = once.install(&mut world).unwrap();
    world.insert_resource(once);
    mark::<Actor>("top").install(&mut world).unwrap();
    assert_eq!(trail(&mut world, actor), "top once low native");
    assert_eq!(trail(&mut world, actor), "top low native");
}

#[test]
fn mutable_parameters_and_functions_without_a_receiver_go_through_closures() {
    let mut world = world();
    let actor = world.spawn(Actor::default()).unwrap();
    RustLayer::<Actor>::new("double")
        .method("bump", |mut this, args: &mut (i32,), next| -> Result<()> {
            next.call(this.world(), args)?;
            args.0 *= 2;
            Ok(())
        })
        .function("bounty", |world, args: &mut (i32,), next| {
            next.call(world, args).map(|n: i32| n * 2)
        })
        .install(&mut world)
        .unwrap();
    let mut count = 4;
    world.get_mut(actor).unwrap().bump(&mut count).unwrap();
    assert_eq!(count, 10);
    assert_eq!(Actor::bounty(&mut world, 3).unwrap(), 60);
}

#[test]
fn a_closure_that_does_not_fit_is_refused() {
    let mut world = world();
    let mut refusal = |name| {
        let layer = RustLayer::<Actor>::new("bad").method(name, |_, _: &mut (), _| Ok(()));
        layer.install(&mut world).unwrap_err().message().to_owned()
    };
    assert!(refusal("trial").contains("did you mean `trail`?"));
    assert!(refusal("trail").contains("returns (String)"));
    assert!(refusal("fixed").contains("not overridable"));
    assert!(refusal("bounty").contains("RustLayer::function"));
    assert!(world.overrides().is_empty());
}

#[test]
fn endless_recursion_is_an_error_that_names_the_layer() {
    let mut world = world();
    let actor = world.spawn(Actor::default()).unwrap();
    let endless =
        RustLayer::<Actor>::new("loop").method("trail", |mut this, _: &mut (), _| this.trail());
    let layer = endless.install(&mut world).unwrap();
    let error = world.get_mut(actor).unwrap().trail().unwrap_err();
    assert_eq!((error.kind(), error.layer()), (ErrorKind::Recursion, Some("loop")));
    assert_eq!(layer.restore(&mut self::world()).unwrap_err().kind(), ErrorKind::WrongWorld);
    layer.restore(&mut world).unwrap();
    assert_eq!(trail(&mut world, actor), "native");
}

#[test]
fn objects_with_the_same_layers_share_a_table() {
    let mut world = world();
    let [a, b] = [(); 2].map(|()| world.spawn(Goblin::default()).unwrap().erase());
    let share = |world: &World| {
        std::rc::Rc::ptr_eq(&world.object(a).unwrap().table(), &world.object(b).unwrap().table())
    };
    mark::<Actor>("class").install(&mut world).unwrap();
    assert!(share(&world));
    let own = world.downcast::<Goblin>(a).unwrap();
    let layer = mark::<Goblin>("own").install_on_object(&mut world, own).unwrap();
    assert!(!share(&world));
    layer.restore(&mut world).unwrap();
    assert!(share(&world));
}
