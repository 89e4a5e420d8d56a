//! Interfaces, which unrelated classes implement.

use overlua::prelude::*;

use crate::host::{Actor, Host, says};

/// Catches fire.
#[interface]
trait Flammable {
    /// Returns the damage.
    fn ignite(&mut self, heat: i32) -> i32;
    fn describe(&self, prefix: &str, count: &mut i32) -> String;
}

#[derive(Class, Default)]
#[class(implements(Flammable))]
struct Barrel {
    #[property]
    burnt: i32,
    #[property]
    next: Option<Handle<Flammable>>,
}

#[functions]
impl Barrel {
    #[overridable]
    fn ignite(mut this: This<Self>, heat: i32) -> Result<i32> {
        this.burnt += heat;
        let spread = this.next.map(|next| next.ignite(this.world(), heat)).transpose()?;
        Ok(heat + spread.unwrap_or(0))
    }

    #[overridable]
    fn describe(&self, prefix: String, count: &mut i32) -> String {
        *count += 1;
        prefix + "barrel"
    }
}

#[derive(Class, Default)]
struct Keg {
    #[base]
    barrel: Barrel,
}

#[derive(Class, Default)]
#[class(implements(Flammable))]
struct Troll {
    #[base]
    actor: Actor,
}

#[functions]
impl Troll {
    #[overridable]
    fn describe(&self, prefix: &str, _count: &mut i32) -> String {
        format!("{prefix}troll")
    }

    #[overridable]
    fn ignite(&self, heat: i32) -> i32 {
        heat * 2
    }
}

fn host(modules: &[(&str, &str)]) -> Host {
    let mut host = Host::with(|r| r.register::<Keg>()?.register::<Troll>().map(drop), modules);
    host.spawn::<Keg>("keg");
    host.spawn::<Actor>("actor");
    host.spawn::<Troll>("troll");
    host
}

#[test]
fn rust_calls_unrelated_classes_through_one_kind_of_handle() {
    let mut host = host(&[]);
    let world = &mut host.world;
    let [keg, troll] = world.objects::<Flammable>()[..] else { panic!("two are flammable") };
    assert_eq!((keg.ignite(world, 3).unwrap(), troll.ignite(world, 3).unwrap()), (3, 6));
    let mut count = 0;
    assert_eq!(keg.describe(world, "a ", &mut count).unwrap(), "a barrel");
    assert_eq!((troll.describe(world, "a ", &mut count).unwrap(), count), ("a troll".into(), 1));
    let actor = world.objects::<Actor>()[0];
    says(world.downcast::<Flammable>(actor), &["is not an object that implements Flammable"]);
    assert!(world.downcast::<Troll>(troll).is_ok());
    world.destroy(troll).unwrap();
    assert_eq!(troll.ignite(world, 1).unwrap_err().kind(), ErrorKind::Disposed);
}

#[test]
fn one_module_overrides_an_interface_function_on_each_class_for_every_caller() {
    let wet = "local M = Class()
        function M:ignite(heat) return M.Super.ignite(self, heat - 1) end
        return M";
    let mut host = host(&[("wet", wet)]);
    let both = "return Native.Flammable.ignite(keg, 5), Native.Flammable.ignite(troll, 5)";
    assert_eq!(host.eval::<(i32, i32)>(both), (5, 10));
    host.patch::<Barrel>("wet");
    host.patch::<Troll>("wet");
    assert_eq!(host.eval::<(i32, i32)>(both), (4, 8));
    host.exec("keg.next = troll");
    let keg = host.world.objects::<Flammable>()[0];
    assert_eq!(keg.ignite(&mut host.world, 5).unwrap(), 4 + 6);
}

#[test]
fn scripts_ask_whether_an_object_implements_an_interface() {
    let mut host = host(&[]);
    host.exec(
        "local Flammable = Native.Flammable
         assert(keg:IsA(Flammable) and troll:IsA('Flammable') and not actor:IsA(Flammable))
         assert(troll:Cast(Flammable) == troll and actor:Cast(Flammable) == nil)
         assert(Native.Keg.IsChildOf(Flammable) and not Native.Actor:IsChildOf(Flammable))
         assert(tostring(Flammable) == 'Flammable' and Flammable.GetName() == 'Flammable')",
    );
    host.fails("keg.next = actor", &["Keg.next must be an object that implements Flammable"]);
    host.fails("Native.Flammable.ignite(actor, 1)", &["Flammable.ignite: `self` must be"]);
    host.fails("Native.Flammable.ignit(keg, 1)", &["did you mean `ignite`"]);
    host.fails("return Native.Flamable", &["did you mean `Flammable`"]);
    host.fails("Spawn(Native.Flammable)", &["must be a class"]);
}

#[test]
fn the_registry_lists_interfaces_with_their_functions_and_classes() {
    let host = host(&[]);
    let registry = host.world.registry();
    let interface = registry.interface("Flammable").unwrap();
    let ignite = interface.functions().next().unwrap();
    assert_eq!((registry.interfaces().len(), interface.doc()), (1, "Catches fire."));
    assert_eq!((ignite.doc(), ignite.params()[0].name()), ("Returns the damage.", "heat"));
    let classes = registry.classes().filter(|class| class.implements("Flammable"));
    assert_eq!(classes.map(|class| class.name()).collect::<Vec<_>>(), ["Barrel", "Keg", "Troll"]);
}

#[test]
fn a_class_that_does_not_fit_its_interface_is_refused_and_leaves_nothing() {
    #[interface]
    trait Heavy {
        fn weight(&self, scale: f32) -> i32;
    }
    macro_rules! refused {
        ($reason:literal, $($function:tt)*) => {{
            #[derive(Class)]
            #[class(implements(Heavy))]
            struct Rock;
            #[functions]
            impl Rock { $($function)* }
            let mut registry = Registry::new();
            says(registry.register::<Rock>(), &["Rock implements Heavy, but", $reason]);
            assert_eq!((registry.classes().len(), registry.interfaces().len()), (0, 0));
        }};
    }
    refused!("lacks `weight(self, scale: f32) -> i32`",);
    refused!(
        "mark it `#[overridable]`",
        #[function]
        fn weight(&self, _scale: f32) -> i32 {
            1
        }
    );
    refused!(
        "scale: f64",
        #[overridable]
        fn weight(&self, _scale: f64) -> i32 {
            1
        }
    );
    refused!(
        "-> u8",
        #[overridable]
        fn weight(&self, _scale: f32) -> u8 {
            1
        }
    );
    refused!(
        "&mut f32",
        #[overridable]
        fn weight(&self, _scale: &mut f32) -> i32 {
            1
        }
    );
    refused!(
        "has `weight(scale",
        #[overridable]
        fn weight(_scale: f32) -> i32 {
            1
        }
    );
}
