//! Declared properties.

use std::collections::BTreeMap;

use overlua::prelude::*;

use super::{Game, Item, Mood, Stats, class, declaring};
use crate::host::{Actor, module, says, warnings};

const ALL: &str = "properties = {
    count = { type = 'integer', default = 3, doc = 'Counts.', transient = true, alias = 'tally' },
    rate = 'number', is_on = 'boolean', label = 'string', prey = 'Actor?', kin = 'Thing[]',
    stats = { type = 'Stats', default = { power = 2, mood = 'Angry' } }, mood = 'Mood',
    bag = 'Item[]', grid = 'integer[][]', scores = 'table<string, integer>', maybe = 'Stats?',
    grudges = 'table<Actor, string[]>',
}";

fn thing() -> (Game, Handle) {
    let mut game = Game::new();
    game.load_class("thing", &class("Thing", "Native.Actor", ALL)).unwrap();
    let thing = game.make("t", "Thing");
    (game, thing)
}

#[test]
fn each_type_starts_with_its_default_and_crosses_both_ways() {
    let (mut game, thing) = thing();
    game.exec(
        "assert(t.count == 3 and t.rate == 0 and t.is_on == false and t.label == '' and t.prey == nil)
         assert(t.stats.power == 2 and t.mood == 'Calm' and #t.bag == 0 and t.maybe == nil)
         t.count, t.rate, t.is_on, t.label, t.prey, t.mood = 4.0, 1, true, 'x', t, 'Angry'
         t.scores, t.grid, t.maybe = { b = 2, a = 1 }, { { 1 }, { 2, 3 } }, t.stats
         t.grudges[t] = { 'old' }
         assert(t.grudges[t][1] == 'old' and t.rate == 1 and t.is_on and rawget(t, 'count') == nil)
         assert(#Spawn('Thing').grid == 0)",
    );
    let world = &mut game.world;
    assert_eq!(world.get_property::<u8>(thing, "count").unwrap(), 4);
    assert_eq!(world.get_property::<Option<Handle>>(thing, "prey").unwrap(), Some(thing));
    assert_eq!(world.get_property::<Vec<Vec<i32>>>(thing, "grid").unwrap(), [vec![1], vec![2, 3]]);
    assert_eq!(
        world.get_property::<Stats>(thing, "maybe").unwrap(),
        Stats { power: 2, mood: Mood::Angry }
    );
    let scores: BTreeMap<String, i32> = world.get_property(thing, "scores").unwrap();
    assert_eq!(scores, [("a".into(), 1), ("b".into(), 2)].into());
    world.set_property(thing, "grid", vec![vec![7_u8]]).unwrap();
    world.set_property(thing, "label", "y").unwrap();
    says(world.set_property(thing, "count", "y"), &["Thing.count must be an i64, got \"y\""]);
    says(
        world.get_property::<i32>(thing, "cuont"),
        &["Thing has no property `cuont`; did you mean `count`?"],
    );
    game.exec("assert(t.grid[1][1] == 7 and t.label == 'y')");
    game.world.destroy(thing).unwrap();
    assert_eq!(
        game.world.get_property::<i32>(thing, "count").unwrap_err().kind(),
        ErrorKind::Disposed
    );
}

#[test]
fn containers_and_structs_are_views() {
    let (mut game, _) = thing();
    game.exec(
        "local grid = t.grid
         grid:Add({ 3, 1, 2 })
         local row = grid[1]
         table.sort(row)
         row[#row + 1] = 4
         assert(table.concat(t.grid[1], '') == '1234' and t.grid == grid)
         t.stats.power = 9
         t.scores.z, t.scores.a = 1, 2
         local keys = ''
         for key in pairs(t.scores) do keys = keys .. key end
         assert(keys == 'az' and t.stats.power == 9)
         t.grid = {}
         assert(#grid == 1 and #t.grid == 0, 'a replaced view becomes a copy')",
    );
}

#[test]
fn a_wrong_value_names_its_path_and_changes_nothing() {
    let (mut game, _) = thing();
    game.exec("t.grid = { { 1 } }");
    for (text, message) in [
        ("t.count = 1.5", "Thing.count must be an i64, got 1.5"),
        ("t.count = nil", "Thing.count must be an i64, got nil"),
        ("t.is_on = 1", "Thing.is_on must be a boolean, got 1"),
        ("t.prey = Spawn(Native.Item)", "Thing.prey must be an Actor, got Item#"),
        ("t.kin:Add(Spawn(Native.Actor))", "Thing.kin[1] must be a Thing, got Actor#"),
        ("t.grid = { { 1, 'x' } }", "Thing.grid[1][2] must be an i64"),
        ("t.grid[1][1] = true", "Thing.grid[1][1] must be an i64"),
        ("t.grid = 3", "Thing.grid must be an integer[][], got 3"),
        ("t.scores[1] = 1", "a key of Thing.scores must be a string"),
        ("t.stats.pwer = 1", "did you mean `power`?"),
        ("t.mood = 'Sad'", "Thing.mood must be a Mood"),
    ] {
        game.fails(text, &[message, "exec:1"]);
    }
    game.exec("assert(t.count == 3 and t.grid[1][1] == 1 and #t.kin == 0)");
    let warned = warnings(|| game.exec("t.cuont = 1"));
    assert!(
        warned[0].contains("Thing.cuont is a new script field; did you mean `count`?"),
        "{warned:?}"
    );
}

#[test]
fn the_collector_traces_declared_properties() {
    let (mut game, thing) = thing();
    game.exec("t.bag:Add(Spawn(Native.Item)) Spawn(Native.Item)");
    assert_eq!(game.world.collect().unwrap(), 1);
    let item = game.world.objects::<Item>()[0];
    assert_eq!(
        game.world.why_alive(item).unwrap().to_string(),
        "the world -> Thing#1.bag -> Item#2"
    );
    game.world.destroy(thing).unwrap();
    assert_eq!(game.world.collect().unwrap(), 1);
}

#[test]
fn a_patchs_properties_join_every_object_and_leave_with_it() {
    let mut game = Game::new();
    let early = game.make("early", "Goblin");
    game.exec(
        "early.health = 1 local other = Spawn(Native.Goblin) other.mana = 'field' other:Destroy()",
    );
    let text = declaring(
        "properties = { mana = { type = 'integer', default = 5 }, spells = 'string[]' }, defaults = { mana = 6 }",
        "function M:Initialize() self.mana = self.mana + 1 end function M:Deinitialize() print(self.mana) end",
    );
    let layer = game.patch_class("Actor", "magic", &text).unwrap();
    let late = game.world.spawn(Actor::default()).unwrap();
    assert_eq!((game.int(early, "mana"), game.int(late.erase(), "mana")), (7, 7));
    game.fails("early.mana = 'x'", &["Goblin.mana must be an i64"]);
    game.exec("spells = early.spells early.mana = 1");
    layer.suspend(&mut game.world).unwrap();
    assert_eq!(game.int(early, "mana"), 1);
    layer.restore(&mut game.world).unwrap();
    assert_eq!(game.printed(), ["1", "7"]);
    game.exec("assert(early.mana == nil) early.mana = 'a field again'");
    game.fails("return #spells", &["has left its object"]);
    says(
        game.host.scripts.patch::<Actor>(&mut game.host.world, "magic"),
        &["`mana` is in use as a script field of Goblin#1", "magic.lua:2"],
    );
    says(game.world.get_property::<i32>(late, "mana"), &["has no property"]);
}

#[test]
fn an_objects_own_layer_may_declare_properties() {
    let mut game = Game::new();
    game.write(
        "poison",
        &declaring("properties = { dose = { type = 'integer', default = 2 } }", ""),
    );
    game.write("wrong", &declaring("defaults = { health = 2 }", ""));
    game.exec(
        "a, b = Spawn(Native.Actor), Spawn(Native.Actor, { module = 'poison', properties = { dose = 8 } })
         assert(a.dose == nil and b.dose == 8)
         local layer = a:AddLayer('poison')
         assert(a.dose == 2)
         a.dose = 3
         layer:Restore()
         assert(a.dose == nil and b.dose == 8)
         a:AddLayer('poison')
         assert(a.dose == 2)",
    );
    game.fails(
        "local c = Spawn(Native.Actor) c.dose = 1 c:AddLayer('poison')",
        &["in use as a script field"],
    );
    game.fails("a:AddLayer('wrong')", &["apply only on a class", "wrong.lua:2"]);
    game.reload("poison", &declaring("properties = { dose = 'number', age = 'integer' }", ""))
        .unwrap();
    game.exec("assert(a.dose == 2 and b.dose == 8 and b.age == 0) b.dose = 0.5");
}

#[test]
fn a_member_and_a_property_cannot_share_a_name() {
    let (mut game, thing) = thing();
    let cause = "`count` is both a member of `fix` and a property that `thing` declares";
    says(
        game.patch_class("Actor", "fix", &module("function M:count() end")),
        &[cause, "fix.lua:2"],
    );
    says(
        game.patch_class("Actor", "fix", &declaring("properties = { rage = 'integer' }", "")),
        &["named like Goblin.rage"],
    );
    assert_eq!(game.int(thing, "count"), 3);
}

#[test]
fn a_reload_adds_drops_and_retypes_on_live_objects() {
    let mut game = Game::new();
    let version = |properties: &str, members: &str| {
        declaring(
            &format!("name = 'Imp', extends = Native.Actor, properties = {{ {properties} }}"),
            members,
        )
    };
    let first = "a = 'integer', b = 'string', c = 'integer[]', gone = 'integer', old = 'integer'";
    game.load_class("imp", &version(first, "")).unwrap();
    game.make("imp", "Imp");
    game.exec("imp.a, imp.b, imp.c, imp.gone, imp.old = 1, 'text', { 2 }, 3, 4 list = imp.c");

    let second = "a = 'number', b = { type = 'integer', default = 7 }, c = 'integer[]', d = 'string', new = { type = 'integer', alias = 'old' }";
    let broken = version(second, "function M:OnReload() error('late') end");
    assert!(warnings(|| _ = says(game.reload("imp", &broken), &["late"])).is_empty());
    game.exec("assert(imp.a == 1 and imp.b == 'text' and imp.gone == 3 and imp.d == nil and imp.old == 4)");

    let warned = warnings(|| game.reload("imp", &version(second, "")).unwrap());
    assert_eq!(
        warned,
        [
            "the property `b` has a new type, and takes its default on 1 of its objects: the old value must be an i64, got \"text\""
        ]
    );
    game.exec(
        "assert(imp.a == 1 and imp.b == 7 and imp.gone == nil and imp.d == '' and imp.new == 4)
               imp.a = 0.5 list:Add(3) assert(#imp.c == 2)",
    );
    game.reload("imp", &version(first, "")).unwrap();
    game.exec("assert(imp.gone == 0)");
}

#[test]
fn a_number_is_a_key_as_in_a_lua_table() {
    let mut game = Game::new();
    let text = declaring("properties = { marks = 'table<number, string>' }", "");
    game.patch_class("Actor", "marks", &text).unwrap();
    game.exec(
        "marks = Spawn(Native.Actor).marks
         marks[-1 / math.huge], marks[1] = 'zero', 'one'
         marks[0] = marks[0] .. marks[1.0]
         assert(#marks == 2 and marks[-1 / math.huge] == 'zeroone')",
    );
    game.fails("marks[0 / 0] = 'none'", &["cannot be NaN"]);
}

#[test]
fn a_function_that_waits_for_a_declared_property_to_change_gets_a_warning() {
    let mut game = Game::new();
    let waiting = "function M:on_mana_changed() end";
    let own =
        declaring("name = 'Mage', extends = 'Actor', properties = { mana = 'integer' }", waiting);
    let warned = warnings(|| {
        game.load_class("mage", &own).unwrap();
        game.patch_class("Mage", "watch", &module(waiting)).unwrap();
        game.patch_class("Mage", "idle", &module("")).unwrap();
    });
    let unheard = |module, line| {
        format!(
            "`on_mana_changed` in `{module}` hears of no change, as no declared property notifies \
             ({module}.lua:{line})"
        )
    };
    let idle = "the patch `idle` overrides nothing in Mage and has no hook".into();
    assert_eq!(warned, [unheard("mage", 4), unheard("watch", 2), idle]);
}
