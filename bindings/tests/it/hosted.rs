//! Views over a host's own reflection, with a small one that is not Bevy's.

use std::any::{Any, TypeId};
use std::cell::Cell;
use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use overlua::hosted::{Fields, Hosted, HostedType, Reflection, Shape, Storage, WriteAccess};
use overlua::prelude::*;

#[derive(Clone, Debug, PartialEq)]
enum Tree {
    Number(i32),
    /// A `Branch`'s weight and its list of twigs, or the items of that list.
    Parts(Vec<Tree>),
}

#[derive(Clone, Copy)]
enum Of {
    Number,
    Branch,
    Twigs,
}

#[derive(Class, Default)]
struct Plant;

struct Trees;

/// The weight of a branch that cannot be copied.
const UNIQUE: i32 = -1;

thread_local! {
    /// Makes the reflection panic.
    static IS_BROKEN: Cell<bool> = const { Cell::new(false) };
}

fn parts(tree: &mut Tree) -> &mut Vec<Tree> {
    let Tree::Parts(parts) = tree else { panic!("a number has no parts") };
    parts
}

impl Reflection for Trees {
    type Value = Tree;
    type Type = Of;

    fn type_id(of: Of) -> TypeId {
        [TypeId::of::<i32>(), TypeId::of::<Tree>(), TypeId::of::<Vec<Tree>>()][of as usize]
    }

    fn shape(of: Of) -> Shape<Self> {
        let fields = Fields::named([("weight", Of::Number), ("twigs", Of::Twigs)]);
        match of {
            Of::Number => Shape::native(|number| Box::new(Tree::Number(number))),
            Of::Branch => Shape::structure("Branch", fields),
            Of::Twigs => Shape::list(Of::Branch),
        }
    }

    fn as_any(value: &Tree) -> Option<&dyn Any> {
        if let Tree::Number(number) = value { Some(number) } else { None }
    }

    fn as_any_mut(value: &mut Tree) -> Option<&mut dyn Any> {
        if let Tree::Number(number) = value { Some(number) } else { None }
    }

    fn len(value: &Tree) -> usize {
        if let Tree::Parts(parts) = value { parts.len() } else { 0 }
    }

    fn part(value: &Tree, index: usize) -> Option<&Tree> {
        assert!(!IS_BROKEN.get(), "the reflection is broken");
        if let Tree::Parts(parts) = value { parts.get(index) } else { None }
    }

    fn part_mut(value: &mut Tree, index: usize) -> Option<&mut Tree> {
        parts(value).get_mut(index)
    }

    fn insert_item(list: &mut Tree, index: usize, item: Box<Tree>) {
        parts(list).insert(index, *item);
    }

    fn remove_item(list: &mut Tree, index: usize) -> Option<Box<Tree>> {
        Some(Box::new(parts(list).remove(index)))
    }

    fn duplicate(value: &Tree) -> Option<Box<Tree>> {
        let is_unique = Self::part(value, 0) == Some(&Tree::Number(UNIQUE));
        (!is_unique).then(|| Box::new(value.clone()))
    }

    fn swap(first: &mut Tree, second: &mut Tree) {
        std::mem::swap(first, second);
    }

    fn build(_: Of, _: usize, parts: Vec<Option<Box<Tree>>>) -> Option<Box<Tree>> {
        Some(Box::new(Tree::Parts(parts.into_iter().flatten().map(|part| *part).collect())))
    }
}

type Forest = HashMap<Handle<Plant>, Box<Tree>>;

impl Storage for Trees {
    type Reflection = Self;
    type Class = Plant;

    fn get<'w>(&self, world: &'w World, object: Handle<Plant>) -> Result<Option<&'w Tree>> {
        Ok(world.resource::<Forest>()?.get(&object).map(|tree| &**tree))
    }

    fn get_mut<'w>(
        &self,
        access: WriteAccess<'w>,
        object: Handle<Plant>,
    ) -> Result<Option<&'w mut Tree>> {
        Ok(access.into_resource::<Forest>()?.get_mut(&object).map(|tree| &mut **tree))
    }

    fn set(
        &self,
        world: &mut World,
        object: Handle<Plant>,
        value: Option<Box<Tree>>,
    ) -> Result<()> {
        let forest = world.resource_mut::<Forest>()?;
        forest.remove(&object);
        forest.extend(value.map(|value| (object, value)));
        Ok(())
    }
}

fn branch(weight: i32, twigs: Vec<Tree>) -> Tree {
    Tree::Parts(vec![Tree::Number(weight), Tree::Parts(twigs)])
}

/// A world whose global `plant` has no crown yet.
fn garden() -> Result<(World, Scripts, Handle<Plant>)> {
    let mut registry = Registry::new();
    registry.register_with::<Plant>(|class| _ = class.hosted("crown", Of::Branch, Trees))?;
    let mut world = World::new(registry);
    world.insert_resource(Forest::new());
    let scripts = Scripts::builder().attach(&mut world)?;
    let plant = world.spawn(Plant)?;
    scripts.set_global(&mut world, "plant", plant)?;
    Ok((world, scripts, plant))
}

#[test]
fn a_list_whose_items_cannot_be_copied_is_sorted_or_refused() -> Result<()> {
    let (mut world, scripts, plant) = garden()?;
    let sort = "table.sort(plant.crown.twigs, function(a, b) return #a.twigs < #b.twigs end)";
    let unique = branch(UNIQUE, vec![branch(0, vec![])]);
    for (weight, is_sorted) in [(5, true), (UNIQUE, false)] {
        let mut twigs = vec![unique.clone(), branch(weight, vec![])];
        world.resource_mut::<Forest>()?.insert(plant, Box::new(branch(0, twigs.clone())));
        let outcome = scripts.exec(&mut world, sort);
        if is_sorted {
            outcome?;
            twigs.reverse();
        } else {
            assert!(outcome.unwrap_err().message().contains("cannot be sorted"));
        }
        assert_eq!(*world.resource::<Forest>()?[&plant], branch(0, twigs));
    }
    Ok(())
}

#[test]
fn views_follow_a_hosted_value_as_it_moves_and_fail_once_it_is_gone() -> Result<()> {
    let (mut world, scripts, plant) = garden()?;
    assert_eq!(world.get_property::<overlua::Value>(plant, "crown")?, overlua::Value::Nil);
    let grow = "
        plant.crown = Native.Branch(1, { { weight = 0, twigs = {} } })
        twigs, first = plant.crown.twigs, plant.crown.twigs[1]
        for weight = 1, 40 do table.insert(twigs, { weight = weight, twigs = { first } }) end
        table.sort(twigs, function(a, b) return a.weight > b.weight end)
        while #twigs > 1 do last = table.remove(twigs) end
        assert(first.weight == 0 and last.weight == 39 and last.twigs[1] == first)";
    scripts.exec(&mut world, grow)?;

    // Every allocation of the value is new, and the proxies are freed.
    let moved = world.resource::<Forest>()?.clone();
    world.insert_resource(moved);
    scripts.exec(&mut world, "twigs[1].twigs[1].weight = 6")?;
    (0..300).try_for_each(|_| world.flush())?;
    scripts.exec(&mut world, "twigs[1].twigs[1].weight = twigs[1].twigs[1].weight + 1")?;
    let expected = branch(1, vec![branch(40, vec![branch(7, vec![])])]);
    assert_eq!(*world.resource::<Forest>()?[&plant], expected);

    scripts
        .exec(&mut world, "plant.crown = nil assert(plant.crown == nil and last.weight == 39)")?;
    assert_eq!(scripts.exec(&mut world, "return #twigs").unwrap_err().kind(), ErrorKind::Disposed);
    Ok(())
}

#[test]
fn a_class_gets_further_members_once_and_overridable_ones_only_without_subclasses() -> Result<()> {
    #[derive(Class)]
    struct Oak {
        #[base]
        plant: Plant,
    }
    let mut registry = Registry::new();
    registry.register_with::<Plant>(|class| {
        class.function("season", &[], |_, ()| Ok(1)).overridable();
    })?;
    let again = registry.register_with::<Plant>(|_| {}).unwrap_err();
    assert!(again.message().contains("registered already"), "{again}");
    let derived = registry.register::<Oak>().unwrap_err();
    assert!(derived.message().contains("Oak cannot derive from Plant"), "{derived}");

    registry.export(Exports::new().function("Answer", &[], |_, ()| Ok(42)).in_library())?;
    let mut world = World::new(registry);
    let scripts = Scripts::builder().attach(&mut world)?;
    let text = "return { season = function() return require('overlua').Answer() end }";
    scripts.patch_with::<Plant>(&mut world, Patch::source("late", text))?;
    assert_eq!(world.call_static::<i32>("Plant", "season", ())?, 42);
    Ok(())
}

/// On LuaJIT, a panic within a call through the FFI would abort the process.
#[test]
fn a_reflection_may_panic_under_a_field_in_a_hot_loop() -> Result<()> {
    struct Branch;
    impl HostedType for Branch {
        type Reflection = Trees;

        fn hosted_type() -> Of {
            Of::Branch
        }
    }
    #[derive(Reflect)]
    struct Bed {
        tree: Box<Hosted<Branch>>,
    }
    #[derive(Class)]
    struct Pot {
        #[property]
        tree: Option<Hosted<Branch>>,
        #[property]
        bed: Bed,
    }
    let mut registry = Registry::new();
    registry.register::<Pot>()?;
    let mut world = World::new(registry);
    let scripts = Scripts::builder().attach(&mut world)?;
    let tree = || Hosted::new(&world, Box::new(branch(3, vec![])));
    let pot = Pot { tree: Some(tree()), bed: Bed { tree: Box::new(tree()) } };
    let pot = world.spawn(pot)?;
    scripts.set_global(&mut world, "pot", pot)?;
    for path in ["pot.tree.weight", "pot.bed.tree.weight"] {
        let define = format!("function run() for _ = 1, 500 do assert({path} == 3) end end run()");
        scripts.exec(&mut world, &define)?;
        IS_BROKEN.set(true);
        let outcome = catch_unwind(AssertUnwindSafe(|| scripts.exec(&mut world, "run()")));
        IS_BROKEN.set(false);
        assert_eq!(outcome.unwrap_err().downcast_ref(), Some(&"the reflection is broken"));
    }
    Ok(())
}
