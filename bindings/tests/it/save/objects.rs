//! Objects and their Rust values, in worlds with scripts and without.

use std::cell::RefCell;
use std::rc::Rc;

use overlua::prelude::*;
use overlua::{ClassOf, ErrorKind, Lifetime, Save, SavedValue};

use super::{
    Loot, Mood, NOTHING, Orc, Point, Setup, Spark, Unit, UnitFunctions, losses, registry, reread,
};
use crate::host::{module, says};

fn find<T: Class>(world: &World, id: u64) -> Handle<T> {
    world.downcast(world.object_by_id(id).unwrap()).unwrap()
}

fn load(save: &Save, registry: Registry) -> Result<(World, Vec<String>)> {
    let save = reread(save);
    let mut world = save.world(registry);
    let report = save.load(&mut world)?;
    Ok((world, losses(report.losses())))
}

fn registry_of<T: Class>() -> Registry {
    let mut registry = Registry::new();
    registry.register::<T>().unwrap();
    registry
}

#[test]
fn a_plain_world_keeps_its_objects_and_their_values() {
    let mut world = World::new(registry());
    let dead = world.spawn(Unit::default()).unwrap();
    let orc = world.spawn(Orc { rage: 3, ..Orc::default() }).unwrap();
    let unit = Unit {
        health: -7,
        name: "Ada".into(),
        target: Some(dead),
        pos: Point { x: 0.1, y: f64::INFINITY },
        route: vec![Point { x: 1.0, y: -0.0 }],
        stock: [("rope".into(), 2), ("axe".into(), 1)].into(),
        mood: Mood::Angry { at: Some(orc.upcast()), level: 200 },
        summons: ClassOf::new::<Orc>(),
        sprite: 9,
        ledger: [(u64::MAX, 0.1)].into(),
        cache: 5,
        ..Unit::default()
    };
    let unit = world.spawn_with(unit, Spawn::new().tag("hero")).unwrap();
    let last = world.spawn(Unit::default()).unwrap();
    world.set_parent(last, unit).unwrap();
    world.set_parent(orc, unit).unwrap();
    world.destroy(dead).unwrap();
    world.queue_destroy(last).unwrap();

    let save = Save::of(&world).unwrap();
    let (mut new, report) = load(&save, registry()).unwrap();
    assert_eq!(report, NOTHING);
    assert_eq!(save.diff(&Save::of(&new).unwrap()), NOTHING);
    let hero = find::<Unit>(&new, unit.id());
    let orc = find::<Orc>(&new, orc.id());
    let loaded = new.get(hero).unwrap();
    assert_eq!((loaded.health, &*loaded.name, loaded.sprite, loaded.cache), (-7, "Ada", 0, 0));
    assert_eq!(loaded.pos, Point { x: 0.1, y: f64::INFINITY });
    assert!(loaded.route[0].y.is_sign_negative());
    assert_eq!(loaded.stock, world.get(unit).unwrap().stock);
    assert_eq!(loaded.ledger, [(u64::MAX, 0.1)].into());
    assert_eq!(loaded.mood, Mood::Angry { at: Some(orc.upcast()), level: 200 });
    assert_eq!(loaded.summons.name(), "Orc");
    assert_eq!(loaded.target.map(|it| (it.id(), new.is_alive(it))), Some((dead.id(), false)));
    assert_eq!((new.tag(hero), new.get(orc).unwrap().rage), (Some("hero"), 3));
    let children = Vec::from_iter(new.children(hero).unwrap().iter().map(|it| it.id()));
    assert_eq!(children, Vec::from_iter(world.children(unit).unwrap().iter().map(|it| it.id())));
    new.flush().unwrap();
    assert_eq!(new.object_by_id(last.id()), None);
    assert_eq!(new.spawn(Spark).unwrap().id(), last.id() + 1);
}

#[test]
fn a_load_without_scripts_warns_of_each_loss() {
    let mut world = World::new(registry());
    world.spawn(Unit::default()).unwrap();
    let mut save = Save::of(&world).unwrap();
    save.edit(|object| object.set_property("gone", SavedValue::Int(1)));
    let mut lost = Vec::new();
    let warned = crate::host::warnings(|| lost = load(&save, registry()).unwrap().1);
    assert!(matches!(&lost[..], [only] if only.contains("gone")), "{lost:?}");
    assert_eq!(warned, lost);
}

#[test]
fn the_report_holds_counted_and_managed_objects() {
    let mut world = World::new(registry());
    let counted = [(); 2].map(|()| world.spawn_shared(Unit::default()).unwrap());
    let managed = [(); 2].map(|()| world.spawn_rooted(Loot::default()).unwrap());
    let save = reread(&Save::of(&world).unwrap());
    let mut new = save.world(registry());
    let report = save.load(&mut new).unwrap();
    new.flush().unwrap();
    new.collect().unwrap();
    assert_eq!(new.object_count(), 4);
    let shared = new.share(find::<Unit>(&new, counted[0].handle().id())).unwrap();
    let root = new.root(find::<Loot>(&new, managed[1].handle().id())).unwrap();
    drop(report);
    new.flush().unwrap();
    new.collect().unwrap();
    assert_eq!(new.object_count(), 2);
    assert_eq!(new.lifetime(shared.handle()).unwrap(), Lifetime::Counted);
    assert_eq!(new.lifetime(root.handle()).unwrap(), Lifetime::Managed);
}

#[test]
fn transient_objects_are_left_out_with_their_children() {
    let setup = Setup::new(&[]).then(|world, _| world.spawn(Spark));
    let mut game = setup.start();
    game.exec(
        "S.spark, S.ghost, S.unit = Spawn('Spark'), Spawn('Unit', { transient = true }), Spawn('Unit')
        S.child = Spawn('Unit', { parent = S.ghost })
        S.unit.target = S.child
        Timer.Start{ duration = 1, owner = S.ghost, callback = function() end }",
    );
    let (mut game, report) = setup.load(&game.save());
    assert_eq!(report, NOTHING);
    assert_eq!(game.world.object_count(), 2);
    game.exec(
        "assert(S.spark:IsA('Spark') and not (IsValid(S.spark) or IsValid(S.ghost) or IsValid(S.child)))
        assert(S.unit.target == S.child)",
    );
}

#[test]
fn what_could_not_be_loaded_fails_the_save() {
    #[derive(Class)]
    struct Socket;

    let mut world = World::new(registry_of::<Socket>());
    world.spawn_with(Socket, Spawn::new().transient()).unwrap();
    Save::of(&world).unwrap();
    world.spawn(Socket).unwrap();
    says(Save::of(&world), &["Socket#2", "no `Default`", "`transient`"]);
}

#[test]
fn a_save_is_loaded_once_into_its_own_empty_world() {
    let setup = Setup::new(&[]);
    let mut game = setup.start();
    game.exec("Spawn('Unit')");
    let save = game.save();
    says(game.scripts.load(&mut game.world, &save), &["`Save::world`"]);
    says(Save::of(&game.world), &["has scripts", "Scripts::save"]);

    let mut waiting = setup.ready(save.world(registry())).unwrap();
    says(waiting.scripts.save(&mut waiting.world), &["has not been loaded yet"]);
    _ = waiting.scripts.load(&mut waiting.world, &save).unwrap();
    says(waiting.scripts.load(&mut waiting.world, &save), &["loaded once"]);

    let spawning = setup.then(|world, _| world.spawn(Orc::default()));
    says(spawning.try_load(&save).map(drop), &["Orc#2", "only in a new game"]);
    let (world, report) = load(&save, registry()).unwrap();
    assert_eq!((world.object_count(), report.len()), (1, 1));
    assert!(report[0].contains("this world has no scripts"));
}

#[test]
fn saving_within_a_call_is_refused() {
    let mut game = Setup::new(&[]).start();
    let unit = game.world.spawn(Unit::default()).unwrap();
    game.world
        .get(unit)
        .unwrap()
        .on_hit
        .add(|world, _| Scripts::of(world).unwrap().save(world).map(drop));
    game.scripts.set_global(&mut game.world, "unit", unit).unwrap();
    says(game.scripts.exec(&mut game.world, "unit:hurt(1)"), &["cannot save while"]);
}

#[derive(Class, Default)]
struct Chest {
    #[property]
    coins: i32,
    #[property]
    lid: String,
    #[property]
    hinge: bool,
    #[property]
    beside: Option<Handle>,
}

#[derive(Class)]
#[class(alias = "Chest")]
struct Coffer {
    #[property(alias = "lid")]
    cover: String,
    #[property]
    coins: u8,
    #[property]
    locks: i32,
    #[property]
    beside: Option<Handle>,
}

impl Default for Coffer {
    fn default() -> Self {
        Self { cover: String::new(), coins: 0, locks: 2, beside: None }
    }
}

fn chests(coins: i32) -> Save {
    let mut world = World::new(registry_of::<Chest>());
    let first = world.spawn(Chest { coins, lid: "oak".into(), ..Chest::default() }).unwrap();
    world.spawn(Chest { beside: Some(first.erase()), ..Chest::default() }).unwrap();
    Save::of(&world).unwrap()
}

#[test]
fn aliases_follow_renames_and_the_report_has_what_is_gone() {
    let (world, report) = load(&chests(9), registry_of::<Coffer>()).unwrap();
    assert_eq!(report, ["Coffer.hinge is gone, or is no longer saved"]);
    let coffer = world.get(find::<Coffer>(&world, 1)).unwrap();
    assert_eq!((&*coffer.cover, coffer.coins, coffer.locks), ("oak", 9, 2));
    let error = says(load(&chests(9), registry()).map(drop), &["#1", "`Chest`", "alias"]);
    assert_eq!(error.kind(), ErrorKind::NotFound);
}

#[test]
fn the_host_edits_values_that_no_longer_convert() {
    let mut save = chests(900);
    says(load(&save, registry_of::<Coffer>()).map(drop), &["the saved Coffer#1.coins", "900"]);
    let mut without_first = save.clone();
    save.edit(|object| {
        let Some(SavedValue::Int(coins)) = object.property("coins") else { panic!("{object:?}") };
        object.set_property("coins", SavedValue::Int(coins / 100));
        assert_eq!(object.remove_property("hinge"), Some(SavedValue::Bool(false)));
    });
    let (world, report) = load(&save, registry_of::<Coffer>()).unwrap();
    assert_eq!((world.get(find::<Coffer>(&world, 1)).unwrap().coins, report.len()), (9, 0));

    without_first.edit(|object| match object.id() {
        1 => object.remove(),
        _ => object.set_class("Coffer"),
    });
    let (world, _) = load(&without_first, registry_of::<Coffer>()).unwrap();
    let beside = world.get(find::<Coffer>(&world, 2)).unwrap().beside.unwrap();
    assert_eq!((beside.id(), world.is_alive(beside)), (1, false));
}

#[test]
fn the_host_keeps_its_own_state_beside_the_world() {
    let mut save = chests(1);
    save.insert("dice", &(u64::MAX, vec![Some(0.5), None], "d20")).unwrap();
    assert_eq!(save.diff(&chests(1)), ["host.dice"]);
    let save = reread(&save);
    let dice: (u64, Vec<Option<f64>>, String) = save.get("dice").unwrap();
    assert_eq!(dice, (u64::MAX, vec![Some(0.5), None], "d20".into()));
    assert_eq!(
        says(save.get::<u8>("dices"), &["no `dices`", "`dice`"]).kind(),
        ErrorKind::NotFound
    );
    says(save.get::<u8>("dice"), &["`dice` does not fit"]);
}

fn hooks(name: &str) -> String {
    module(&format!(
        "function M:Initialize() print('{name} Initialize ' .. tostring(self)) M.Data(self).n = 1 end
        function M:OnLoad() print('{name} OnLoad ' .. tostring(self) .. ' ' .. M.Data(self).n) end
        function M:trail() return '{name} ' .. M.Super.trail(self) end"
    ))
}

#[test]
fn layers_return_in_order_and_only_new_ones_initialize() {
    let setup = Setup::new(&[]).then(|world, scripts| scripts.bind::<Unit>(world, "class"));
    for name in ["class", "own", "first", "second", "new"] {
        setup.write(name, &hooks(name));
    }
    let mut game = setup.start();
    game.exec(
        "S.unit = Spawn('Unit', { module = 'own' })
        S.second = S.unit:AddLayer('second')
        S.unit:AddLayer('first')
        require('own').Data(S.unit).n = 5",
    );
    let mut loaded = game.reopen();
    let loads = [
        "class OnLoad Unit#1 1",
        "own OnLoad Unit#1 5",
        "second OnLoad Unit#1 1",
        "first OnLoad Unit#1 1",
    ];
    assert_eq!(loaded.printed(), loads);
    assert_eq!(loaded.eval::<String>("return S.unit:trail()"), "first second own class Unit");
    loaded.exec("S.second:Restore()");
    assert_eq!(loaded.reopen().eval::<String>("return S.unit:trail()"), "first own class Unit");

    let seen = Rc::new(RefCell::new(Vec::new()));
    let sink = seen.clone();
    let later = setup.then(move |world, scripts| {
        let sink = sink.clone();
        world.observe_spawn::<Unit>(move |world, unit| {
            sink.borrow_mut().push(world.get_mut(unit).unwrap().trail().unwrap());
        });
        scripts.patch::<Unit>(world, "new")
    });
    let (later, _) = later.load(&game.save());
    let printed = later.printed();
    assert_eq!(
        Vec::from_iter(printed.iter().filter(|it| it.contains("Init"))),
        ["new Initialize Unit#1"]
    );
    assert_eq!(printed.len(), 5);
    assert_eq!(seen.take(), ["new first second own class Unit"]);
}

#[test]
fn a_layer_from_no_file_is_a_loss() {
    let mut game = Setup::new(&[]).start();
    let unit = game.world.spawn(Unit::default()).unwrap();
    let patch = overlua::Patch::source("fix", module("function M:trail() return 'fix' end"));
    game.scripts.patch_object(&mut game.world, unit, patch).unwrap();
    let save = game.lossy_save();
    let lost = "objects[1].layers has `fix`, which cannot be saved, as it is from no file";
    assert_eq!(losses(save.losses()), [lost]);
    assert_eq!(game.setup.load(&save).0.world.object_count(), 1);
}

#[test]
fn a_rust_layer_on_an_object_is_a_loss() {
    let mut world = World::new(registry());
    let unit = world.spawn(Unit::default()).unwrap();
    let layer = overlua::RustLayer::<Unit>::new("loud")
        .method("trail", |_, (): &mut (), _| Ok(String::new()));
    layer.install_on_object(&mut world, unit).unwrap();
    let save = Save::of(&world).unwrap();
    assert!(losses(save.losses())[0].starts_with("objects[1].layers has `loud`"));
    assert_eq!(load(&save, registry()).unwrap().0.object_count(), 1);
}

#[test]
fn an_object_that_a_file_spawns_takes_its_saved_id_and_state() {
    let camp = module(
        "M.chief = Spawn('Orc', { properties = { rage = 1 } })\nM.scout = Spawn('Orc')\nM.chief.hat = 'tall'",
    );
    let mut game = Setup::new(&[("camp", &camp)]).start();
    game.exec(
        "Spawn('Unit')
        local camp = require('camp')
        camp.chief.rage, camp.chief.hat, camp.chief.club = 9, nil, { 1 }
        camp.scout:Destroy()",
    );
    let mut game = game.reopen();
    assert_eq!(game.world.object_count(), 2);
    game.exec(
        "local chief = require('camp').chief
        assert(chief:GetId() == 2 and chief.rage == 9 and chief.hat == nil and chief.club[1] == 1)
        assert(not IsValid(require('camp').scout))",
    );
}

#[test]
fn the_hash_and_the_diff_show_each_change() {
    let mut game = Setup::new(&[]).start();
    game.exec("S.a, S.b, S.unit = {}, {}, Spawn('Unit')");
    let mut hashes = vec![game.hash()];
    for (change, path) in [
        ("S.unit.health = 1", "objects[1].properties.health"),
        ("S.unit.pos.y = 1", "objects[1].properties.pos.y"),
        ("S.unit.bag = { gold = 1 }", "objects[1].fields"),
        ("S.unit.bag.gold = 2", "objects[1].fields.bag.gold"),
        ("S.b = S.a", "modules.state.state.b"),
        ("math.random()", "random[\"\"]"),
    ] {
        let before = game.save();
        game.exec(change);
        assert_eq!(before.diff(&game.save()), [path]);
        assert!(!hashes.contains(&game.hash()), "{change}");
        hashes.push(game.hash());
    }
    game.exec("S.unit.sprite = 3; unsaved = 1");
    assert_eq!(Some(&game.hash()), hashes.last());
}

#[test]
fn an_opaque_property_is_a_loss_and_a_boxed_value_is_none() {
    #[derive(Class, Default)]
    struct Speaker {
        #[property]
        channels: Vec<Opaque<std::fs::Metadata>>,
        #[save(serde)]
        address: Option<std::net::Ipv4Addr>,
    }

    let mut registry = registry_of::<Speaker>();
    registry.register::<overlua::Boxed<Vec<i32>>>().unwrap();
    let mut world = World::new(registry.clone());
    let channels = vec![Opaque::new(std::fs::metadata(".").unwrap())];
    world.spawn(Speaker { channels, address: Some([1, 2, 3, 4].into()) }).unwrap();
    let _boxed = world.boxed(vec![4, 2]).unwrap();
    let save = Save::of(&world).unwrap();
    assert_eq!(
        Vec::from_iter(save.losses().iter().map(|it| it.path())),
        ["objects[1].properties.channels"]
    );
    let (world, _) = load(&save, registry).unwrap();
    let speaker = world.get(find::<Speaker>(&world, 1)).unwrap();
    assert_eq!((speaker.channels.len(), speaker.address), (0, Some([1, 2, 3, 4].into())));
    let boxed = world.object_by_id(2).unwrap();
    assert_eq!(world.get_property::<Vec<i32>>(boxed, "value").unwrap(), [4, 2]);
}

#[test]
fn every_kind_of_rust_value_returns_equal() {
    use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};
    use std::sync::Arc;
    use std::time::Duration;

    use overlua::Value;

    #[derive(Clone, Debug, PartialEq, Reflect)]
    enum Shape {
        Dot,
        Line(Option<i32>, f32),
        Group { parts: Vec<Shape> },
    }

    #[derive(Class, Debug, Default, PartialEq)]
    struct Attic {
        #[property]
        holes: Vec<Option<i32>>,
        #[property]
        tuple: (u64, i64, Option<char>, Option<bool>),
        #[property]
        wide: Vec<u64>,
        #[property]
        floats: [f32; 2],
        #[property]
        spans: VecDeque<Duration>,
        #[property]
        bytes: Vec<u8>,
        #[property]
        sets: (BTreeSet<i32>, HashSet<String>),
        #[property]
        maps: BTreeMap<i32, BTreeMap<bool, Vec<i32>>>,
        #[property]
        shapes: Vec<Shape>,
        #[property]
        pointers: Option<(Box<Point>, Arc<Vec<i32>>)>,
        #[property]
        any: Vec<Value>,
        #[property]
        vector: glam::Vec3,
    }

    let attic = || Attic {
        holes: vec![None, Some(1), None, None],
        tuple: (u64::MAX, i64::MIN, Some('é'), None),
        wide: vec![u64::MAX, (1 << 53) + 1],
        floats: [0.1, 3.0],
        spans: [Duration::new(1, 1), Duration::new(90 * 86_400, 123_456_789), Duration::MAX].into(),
        bytes: vec![0, 255],
        sets: ([1, 2, 5].into(), ["a".into()].into()),
        maps: [(1, [(false, vec![])].into()), (2, [].into())].into(),
        shapes: vec![Shape::Line(None, 0.5), Shape::Group { parts: vec![Shape::Dot] }],
        pointers: Some((Box::new(Point { x: 1.0, y: 2.0 }), Arc::new(vec![1]))),
        any: vec![
            Value::Float(2.0),
            Value::Nil,
            Value::List(vec![Value::Int(1)]),
            Value::Map(vec![]),
            Value::List(vec![]),
            Value::Bytes(vec![255]),
        ],
        vector: glam::Vec3::X,
    };
    let mut world = World::new(registry_of::<Attic>());
    world.spawn(attic()).unwrap();
    let (world, _) = load(&Save::of(&world).unwrap(), registry_of::<Attic>()).unwrap();
    assert_eq!(world.get(find::<Attic>(&world, 1)).unwrap(), &attic());
}

#[test]
fn a_property_holds_a_counted_object_again() {
    #[derive(Class, Default)]
    struct Holder {
        #[property]
        held: Option<Shared<Unit>>,
    }

    let mut registry = registry_of::<Holder>();
    registry.register::<Unit>().unwrap();
    let mut world = World::new(registry.clone());
    let held = Some(world.spawn_shared(Unit::default()).unwrap());
    world.spawn(Holder { held }).unwrap();
    let (mut world, _) = load(&Save::of(&world).unwrap(), registry).unwrap();
    world.flush().unwrap();
    assert_eq!(world.object_count(), 2);
    world.destroy(world.object_by_id(2).unwrap()).unwrap();
    world.flush().unwrap();
    assert_eq!(world.object_count(), 0);
}
