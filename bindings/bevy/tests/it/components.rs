//! Components and resources, through views.

use crate::support::*;

fn item(name: &str, count: u8, secret: u32) -> Item {
    Item { name: name.into(), count, secret }
}

#[test]
fn a_write_goes_through_and_only_a_write_marks_a_change() {
    let mut app = game(&[]);
    let bag = Bag { items: vec![item("rope", 1, 0)], ..Bag::default() };
    let e = app.named("e", (Health { hp: 10 }, bag));
    let changes = |app: &mut App, text| {
        app.world_mut().clear_trackers();
        app.lua(text);
        let world = app.world();
        let entity = world.entity(e);
        let health = entity.get_ref::<Health>().unwrap().is_changed();
        [
            health,
            entity.get_ref::<Bag>().unwrap().is_changed(),
            world.is_resource_changed::<Weather>(),
        ]
    };
    let reads = "assert(e.Health.hp == 10 and e.Bag.items[1].count == 1 and #e.Bag.items == 1)
        assert(ToTable(e.Bag).items[1].name == 'rope' and overlua.GetResources().Weather.rain == 0)
        for _ in overlua.Query(Native.Health, Native.Bag) do end
        for _ in pairs(e.Bag) do end
        Copy(e.Health).hp = 3";
    assert_eq!(changes(&mut app, reads), [false; 3]);
    assert_eq!(changes(&mut app, "e.Health.hp = e.Health.hp + 1"), [true, false, false]);
    assert_eq!(changes(&mut app, "e.Bag.items[1].count = 2"), [false, true, false]);
    assert_eq!(
        changes(&mut app, "overlua.GetResources().Weather.rain = 0.5"),
        [false, false, true]
    );
    assert_eq!(app.of::<Health>(e).hp, 11);
    assert_eq!(app.of::<Bag>(e).items[0].count, 2);
    assert_eq!(app.world().resource::<Weather>().rain, 0.5);
}

#[test]
fn lists_options_maps_sets_tuples_and_arrays_change_in_place() {
    let mut app = game(&[]);
    let bag = Bag { items: vec![item("c", 3, 30), item("a", 1, 10)], ..Bag::default() };
    let e = app.named("e", bag);
    app.lua(
        "local bag = e.Bag
        table.insert(bag.items, { name = 'b', count = 2 })
        table.sort(bag.items, function(a, b) return a.name < b.name end)
        assert(bag.held == nil and bag.charge == nil)
        bag.held = Native.Item('torch', 1)
        bag.held.count = 4
        bag.charge = 0.5
        bag.prices.rope, bag.prices.axe, bag.prices.gone = 1, 7, 2
        bag.prices.rope, bag.prices.gone = 3, nil
        bag.tiles[{ 1, 2 }], bag.tiles[{ 3, 4 }] = 5, 6
        bag.tiles[{ 1, 2 }] = bag.tiles[{ 1, 2 }] + 1
        bag.tiles[{ 3, 4 }] = nil
        bag.tags.new, bag.tags.old = true, true
        bag.tags.old = nil
        bag.corner = { 1, 'x' }
        bag.corner[1] = 2
        bag.slots = { 1, 2, 3 }
        bag.slots[2] = 9
        local keys = {}
        for key, price in pairs(bag.prices) do keys[#keys + 1] = key .. price end
        assert(table.concat(keys) == 'axe7rope3' and bag.tags.new and not bag.tags.old)",
    );
    let expected = Bag {
        items: vec![item("a", 1, 10), item("b", 2, 0), item("c", 3, 30)],
        held: Some(item("torch", 4, 0)),
        charge: Some(0.5),
        prices: [("axe".into(), 7), ("rope".into(), 3)].into(),
        tiles: [((1, 2), 6)].into(),
        tags: ["new".into()].into(),
        corner: (2, "x".into()),
        slots: [1, 9, 3],
        ..Bag::default()
    };
    assert_eq!(app.of::<Bag>(e), &expected);

    let other = app.named("other", ());
    app.lua(
        "other.Bag = ToTable(e.Bag)
        assert(other.Bag == e.Bag and Copy(e.Bag) == e.Bag)
        local removed = table.remove(e.Bag.items, 1)
        assert(removed.name == 'a' and #e.Bag.items == 2 and other.Bag ~= e.Bag)
        e.Bag.held, e.Bag.tags = nil, { 'x', 'y' }",
    );
    assert_eq!(app.of::<Bag>(other).tiles, expected.tiles);
    assert_eq!(app.of::<Bag>(e).held, None);
    assert_eq!(app.of::<Bag>(e).tags.len(), 2);
}

#[test]
fn enums_are_names_or_views() {
    let mut app = game(&[]);
    let e = app.named("e", State::Idle);
    app.lua("assert(e.Mood == 'Idle') e.Mood = Native.State.Flee(2) e.Mood[1] = 3");
    assert_eq!(app.of::<State>(e), &State::Flee(3.0));
    app.lua(
        "e.Mood = { Variant = 'Chase', prey = e, speed = 1 }
        assert(e.Mood.Variant == 'Chase' and e.Mood.prey == e)",
    );
    assert_eq!(app.of::<State>(e), &State::Chase { prey: e, speed: 1.0 });
    app.fails("e.Mood = 'Idel'", "did you mean `Idle`");
}

#[test]
fn a_transform_has_vector_arithmetic() {
    let mut app = game(&[]);
    let e = app.named("e", ());
    app.lua(
        "e.Transform = { translation = Native.Vec3(1, 2, 3) }
        local transform = e.Transform
        transform.translation = transform.translation + Native.Vec3.X * 2
        transform.translation.z = Native.Vec3(3, 4, 0):length()
        transform.rotation = Native.Quat.from_rotation_z(1) * transform.rotation",
    );
    let expected =
        Transform::from_xyz(3.0, 2.0, 5.0).with_rotation(glam::Quat::from_rotation_z(1.0));
    assert_eq!(app.of::<Transform>(e), &expected);
}

#[test]
fn a_view_follows_its_component_until_that_is_gone() {
    let mut app = game(&[]);
    let e = app.named("e", (Health { hp: 1 }, Transform::IDENTITY));
    app.lua("health, position = e.Health, e.Transform.translation");
    app.world_mut().entity_mut(e).insert((Marker, Health { hp: 2 }));
    app.frames(300);
    app.lua("assert(health.hp == 2) e.Health = nil assert(e.Health == nil)");
    assert!(app.world().get::<Health>(e).is_none());
    for text in ["return health.hp", "health.hp = 1"] {
        assert_eq!(app.fails(text, "Health has been removed").kind(), ErrorKind::Disposed);
    }
    app.lua("e.Health = { hp = 5 } position.x = 1");
    app.world_mut().despawn(e);
    for text in ["return position.x", "position.x = 2", "return e.Health", "e.Marker = {}"] {
        assert_eq!(app.fails(text, "").kind(), ErrorKind::Disposed, "{text}");
    }
}

#[test]
fn two_components_can_be_swapped() {
    let mut app = game(&[]);
    let a = app.named("a", Health { hp: 1 });
    let b = app.named("b", Health { hp: 2 });
    app.lua("a.Health, b.Health = b.Health, a.Health");
    assert_eq!([app.of::<Health>(a).hp, app.of::<Health>(b).hp], [2, 1]);
}

#[test]
fn bad_writes_are_errors_that_change_nothing() {
    let mut app = game(&[]);
    let bag = Bag { found: Some(std::time::Instant::now()), ..Bag::default() };
    let e = app.named("e", (Health { hp: 1 }, Team("red".into()), bag));
    for (text, words) in [
        ("e.Health.hp = 'x'", "Entity.Health.hp must be an i32"),
        ("e.Health.hp = 1.5", "must be an i32"),
        ("e.Health.hq = 1", "Entity.Health has no field `hq`"),
        ("e.Health = {}", "Entity.Health.hp must be an i32, got nil"),
        ("e.Health = 3", "must be a Health, got 3"),
        ("e.Health = e.Bag", "must be a Health, got a Bag"),
        ("e.Bag.items = { { name = 'a', count = 256 } }", "items[1].count"),
        ("e.Bag.slots = { 1 }", "must have 3 items"),
        ("e.Bag.friends[1] = overlua.GetResources()", "must be an Entity"),
        ("return e.Bag.found", "Entity.Bag.found has a type that scripts cannot read"),
        ("e.Bag.found = 1", "scripts cannot make"),
        ("e.Team[1] = 'blue'", "read-only"),
        ("e.Team = { 'blue' }", "read-only"),
        ("e.Team = nil", "read-only"),
        ("overlua.GetResources().Weather = nil", "cannot remove the resource Weather"),
        ("return Native.Script", "Native has no `Script`"),
    ] {
        app.fails(text, words);
    }
    app.lua("assert(e.Team[1] == 'red' and #e.Bag.items == 0 and #e.Bag.friends == 0)");
    assert_eq!(app.of::<Health>(e).hp, 1);
}

/// A struct that is a component is read and written by a shortcut. One within another struct is not.
#[test]
fn the_scalars_of_a_component_behave_as_those_of_a_nested_struct() {
    #[derive(Component, Reflect, Debug, PartialEq, Default)]
    struct Scalars {
        byte: u8,
        wide: u64,
        float: f32,
        flag: bool,
        positive: Option<u8>,
        text: String,
    }
    #[derive(Component, Reflect)]
    struct Outer(Scalars);
    let mut app = game(&[]);
    app.script_component::<Scalars>().script_component::<Outer>();
    let scalars = || Scalars { wide: u64::MAX, ..Scalars::default() };
    let e = app.named("e", (scalars(), Outer(scalars())));
    app.lua(
        "local function outcome(work, view, key, value)
          local is_ok, result = pcall(work, view, key, value)
          if is_ok then return type(result) .. tostring(result) end
          return 'error ' .. (tostring(result):match(' must [^\\n]*') or '')
        end
        local function read(view, key) return view[key] end
        local function write(view, key, value) view[key] = value end
        for _, key in ipairs{ 'byte', 'wide', 'float', 'flag', 'positive', 'text', 'bite', 1, true } do
          for _, value in ipairs{ 1, 2.0, 2.5, -1, 256, 1e300, 1 / 0, 0 / 0, true, false, '3', {}, 7 } do
            for _, work in ipairs{ read, write, read } do
              local quick, general = outcome(work, e.Scalars, key, value), outcome(work, e.Outer[1], key, value)
              assert(quick == general, quick .. ' | ' .. general)
            end
          end
        end",
    );
    assert_eq!(app.of::<Scalars>(e).byte, 7);
    let entity = app.world().entity(e);
    assert_eq!(entity.get::<Scalars>(), entity.get::<Outer>().map(|outer| &outer.0));
}

#[test]
fn values_with_an_opaque_field_are_sorted_copied_and_replaced() {
    #[derive(Reflect, Clone, Debug, PartialEq, Default)]
    #[reflect(opaque)]
    struct Art(u8);
    #[derive(Reflect, Debug, PartialEq)]
    struct Card(i32, Art);
    #[derive(Component, Reflect, Default)]
    #[reflect(Default)]
    struct Hand {
        cards: Vec<Card>,
        back: Art,
    }
    let mut app = game(&[]);
    app.script_component::<Hand>();
    let e = app.named("e", Hand { cards: vec![Card(2, Art(20)), Card(1, Art(10))], back: Art(5) });
    app.lua("table.sort(e.Hand.cards, function(a, b) return a[1] < b[1] end)");
    let sorted = [Card(1, Art(10)), Card(2, Art(20))];
    assert_eq!(app.of::<Hand>(e).cards, sorted);
    app.lua("local hand = e.Hand e.Hand = {} assert(#e.Hand.cards == 0) e.Hand = hand");
    assert_eq!(app.of::<Hand>(e).cards, sorted);
    assert_eq!(app.of::<Hand>(e).back, Art(5));
}

#[test]
fn a_resource_and_a_message_with_reserved_names_get_others() {
    #[derive(Resource, Reflect)]
    struct Data(i32);
    #[derive(Message, Reflect)]
    struct Cast(i32);
    let mut app = game(&[]);
    app.insert_resource(Data(1));
    app.script_resource_as::<Data>("Facts").script_message_as::<Cast>("Spell");
    app.lua(
        "overlua.GetMessages().Spell:Add(nil, function(_, cast)
          overlua.GetResources().Facts[1] = cast[1]
        end)",
    );
    app.world_mut().write_message(Cast(7));
    app.frames(1);
    assert_eq!(app.world().resource::<Data>().0, 7);
}

#[test]
#[should_panic(expected = "the scripts have started")]
fn a_type_cannot_be_named_late() {
    let mut app = game(&[]);
    app.update();
    app.script_component::<Script>();
}
