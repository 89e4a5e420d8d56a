//! Mods that come, go and change between saves.

use super::{Game, NOTHING, Setup, declaring, losses, reread};
use crate::host::{module, says};

const MAIN: &str = "local overlua = require('overlua')
local M = Class()
M.rose = overlua.Event()
M.State.nights = 0
overlua.Mod.OnStart(function() print('start') end)
Timer.Start{ duration = 1, iterations = math.huge, callback = function() M.State.nights = M.State.nights + 1 end }
function M.roll() return math.random(1000000) end
function M.remember(value) M.State.memory = value end
function M.log(_, what) print('log ' .. what) end
function M.rise() M.rose:Broadcast('rose') end
return M";

pub(super) fn undead() -> Setup {
    let setup =
        Setup::new(&[("bell", &module("function M.ring(_, what) print('ring ' .. what) end"))]);
    let vampire = declaring(
        "name = 'Vampire', extends = Native.Orc, properties = { blood = 'integer', lairs = 'Point[]', on_bite = 'Event<integer>' }",
        "function M:trail() return 'Vampire ' .. M.Super.trail(self) end",
    );
    let dread = declaring(
        "properties = { fear = 'integer', stalker = 'Unit?' }",
        "function M:Initialize() print('Initialize ' .. tostring(self)) M.Data(self).hits = 0 self.on_hit:Add(self, self.flinch) end
        function M:OnLoad() print('OnLoad ' .. self:GetId()) end
        function M:flinch() M.Data(self).hits = M.Data(self).hits + 1 end
        function M:hits() return M.Data(self).hits end",
    );
    let poison = module(
        "function M:Initialize() Timer.Start{ duration = 1, iterations = 5, owner = self, callback = self.burn } end
        function M:burn() self.health = self.health - 1 end
        function M:trail() return 'poison ' .. M.Super.trail(self) end",
    );
    let keys = r#""main": "main", "classes": ["vampire"], "patches": { "Unit": "dread" }"#;
    let modules = [("main", MAIN), ("vampire", &vampire), ("dread", &dread), ("poison", &poison)];
    setup.write_mod("undead", "1.0.0", keys, &modules);
    setup.with_mods(&["undead"])
}

pub(super) fn haunted(setup: &Setup) -> Game {
    let mut game = setup.start();
    game.exec(
        "local main = require('undead:main')
        S.v, S.unit, S.doomed = Spawn('undead:Vampire'), Spawn('Unit'), Spawn('Unit')
        S.v.blood, S.v.lairs, S.unit.fear, S.unit.stalker = 4, { { x = 1, y = 0 } }, 2, S.doomed
        S.unit.summons, S.class, S.roll, S.lair, S.on_bite = S.v:GetClass(), S.v:GetClass(), main.roll, S.v.lairs[1], S.v.on_bite
        S.poison = S.unit:AddLayer('undead:poison')
        S.doomed:AddLayer('undead:poison')
        S.v.on_bite:Add(nil, require('bell').ring)
        main.rose:Add(nil, require('bell').ring)
        S.bag = require('overlua').Share{ gold = 1 }
        main.remember(S.bag)
        main.roll()
        S.unit:hurt(1)",
    );
    game.tick(2.5);
    game.printed();
    game
}

#[test]
fn a_mods_state_is_saved_and_it_starts_once() {
    let mut game = haunted(&undead());
    let save = reread(&game.save());
    let mods = save.mods();
    assert_eq!(
        (mods[0].name(), mods[0].version(), mods[0].was_loaded()),
        ("undead", "1.0.0", true)
    );
    let mut loaded = game.reopen();
    assert_eq!(loaded.printed(), ["OnLoad 1", "OnLoad 2", "OnLoad 3"]);
    assert_eq!(loaded.eval::<i32>("return S.roll()"), game.eval::<i32>("return S.roll()"));
    for game in [&mut game, &mut loaded] {
        game.tick(1.0);
        game.exec("assert(S.unit.health == -4 and require('undead:main').State.nights == 3)");
        game.scripts.unload_mod(&mut game.world, "undead").unwrap();
        game.tick(1.0);
        game.exec(
            "assert(S.unit.health == -4 and S.unit:trail() == 'Unit' and S.v:trail() == 'Unit')",
        );
    }
    assert_eq!(game.lossy_save().diff(&loaded.lossy_save()), NOTHING);
}

#[test]
fn an_absent_mod_finds_everything_when_it_returns() {
    let setup = undead();
    let mut game = haunted(&setup);
    let bare = setup.with_mods(&[]);
    let (mut without, report) = bare.load(&game.save());
    assert_eq!(report, ["mod `undead` is absent, and its state is kept"]);
    without
        .exec("assert(S.v:trail() == 'Unit' and S.unit:trail() == 'Unit' and S.unit.fear == nil)");
    says(without.scripts.exec(&mut without.world, "S.roll()"), &["`undead`, which is not loaded"]);
    let (mut again, _) = bare.load(&without.save());
    assert!(!again.save().mods()[0].was_loaded());
    let (mut back, report) = setup.load(&again.save());
    assert_eq!(report, NOTHING);
    assert_eq!(game.save().diff(&back.save()), NOTHING);
    assert_eq!(game.hash(), back.hash());
}

#[test]
fn the_game_goes_on_without_an_absent_mod() {
    let setup = undead();
    let (mut without, _) = setup.with_mods(&[]).load(&haunted(&setup).save());
    without.tick(10.0);
    without.exec("assert(S.unit.health == -3); S.unit:hurt(1); S.doomed:Destroy(); S.bag.gold = 2; S.new = Spawn('Unit')");
    let (mut back, report) = setup.load(&without.save());
    assert_eq!(report, NOTHING);
    assert_eq!(back.printed(), ["OnLoad 1", "OnLoad 2", "Initialize Unit#4"]);
    back.tick(0.5);
    back.exec(
        "local main = require('undead:main')
        assert(S.unit.health == -5 and S.unit:trail() == 'poison Unit' and S.unit:hits() == 1)
        assert(S.v:trail() == 'Vampire Unit' and S.v.blood == 4 and S.lair.x == 1 and S.unit.summons == S.class)
        assert(S.unit.fear == 2 and S.unit.stalker == S.doomed and not IsValid(S.doomed))
        assert(main.State.nights == 3 and main.State.memory == S.bag and S.roll() > 0)
        S.on_bite:Broadcast(7); main.rise()
        S.poison:Restore()
        assert(S.unit:trail() == 'Unit')",
    );
    assert_eq!(back.printed(), ["ring 7", "ring rose"]);
}

#[test]
fn an_absent_mod_keeps_no_object_alive() {
    let setup = undead();
    let mut game = setup.start();
    game.exec("require('undead:main').remember(Spawn('Loot'))");
    assert_eq!(game.reopen().world.collect().unwrap(), 0);
    let (mut without, _) = setup.with_mods(&[]).load(&game.save());
    assert_eq!(without.world.collect().unwrap(), 1);
    let (mut back, _) = setup.load(&without.save());
    back.exec("local loot = require('undead:main').State.memory; assert(loot:IsA('Loot') and not IsValid(loot))");
}

#[test]
fn another_mods_properties_wait_with_the_class_that_they_are_on() {
    let setup = undead();
    let keys = r#""optional": { "undead": "*" }, "patches": { "undead:Vampire": "garlic" }"#;
    setup.write_mod(
        "hunters",
        "1.0.0",
        keys,
        &[("garlic", &declaring("properties = { cloves = 'integer' }", ""))],
    );
    let both = setup.with_mods(&["undead", "hunters"]);
    let mut game = haunted(&both);
    game.exec("S.v.cloves = 6");
    let (mut without, report) = setup.with_mods(&["hunters"]).load(&game.save());
    assert_eq!(report.len(), 1, "{report:?}");
    both.load(&without.save()).0.exec("assert(S.v.cloves == 6)");
}

#[test]
fn a_new_mod_initializes_and_then_starts() {
    let setup = undead();
    let mut game = setup.with_mods(&[]).start();
    game.exec("Spawn('Unit')");
    let (mut game, report) = setup.load(&game.save());
    assert_eq!(report, ["mod `undead` is new"]);
    assert_eq!(game.printed(), ["Initialize Unit#1", "start"]);
    assert_eq!(game.reopen().printed(), ["OnLoad 1"]);
}

#[test]
fn an_absent_mod_that_is_loaded_in_mid_game_starts_afresh_and_says_so() {
    let setup = undead();
    let (mut game, _) = setup.with_mods(&[]).load(&haunted(&setup).save());
    game.scripts.load_mod(&mut game.world, setup.folder.path().join("undead")).unwrap();
    let save = game.lossy_save();
    assert_eq!(
        Vec::from_iter(save.losses().iter().map(|it| (it.path(), it.mod_name()))),
        [("mods.undead", Some("undead"))]
    );
    setup
        .load(&save)
        .0
        .exec("assert(require('undead:main').State.nights == 0 and S.unit.fear == 0)");
}

#[test]
fn migrations_run_once_in_order_and_before_on_load() {
    let setup = undead();
    let save = haunted(&setup).save();
    let migrating = |extra: &str| {
        let steps = "for _, version in ipairs{ '1.10.0', '1.0.0', '1.2', '2.0.0' } do
            overlua.Mod.Migrate(version, function() print(version .. ' ' .. M.State.nights) end) end";
        let keys = r#""main": "main", "classes": ["vampire"], "patches": { "Unit": "dread" }"#;
        setup.write_mod(
            "undead",
            "2.0.0",
            keys,
            &[("main", &MAIN.replace("\nreturn M", &format!("\n{steps}\n{extra}\nreturn M")))],
        );
    };
    migrating("");
    assert_eq!(setup.start().printed(), ["start"]);
    let (mut game, report) = setup.load(&save);
    assert_eq!(report, NOTHING);
    assert_eq!(
        game.printed(),
        ["1.2 2", "1.10.0 2", "2.0.0 2", "OnLoad 1", "OnLoad 2", "OnLoad 3"]
    );
    assert_eq!(game.reopen().printed().len(), 3);
    let newer = game.save();

    migrating("overlua.Mod.Migrate('1.5', function() error('no way') end)");
    says(setup.try_load(&save).map(drop), &["no way"]);
    migrating("overlua.Mod.Migrate('3', print)");
    says(setup.try_load(&save).map(drop), &["\"3\" is later than the mod's own version"]);
    migrating("overlua.Mod.Migrate('soon', print)");
    says(setup.try_load(&save).map(drop), &["\"soon\" is no version"]);
    let (_, report) = undead().load(&newer);
    assert!(report[0].starts_with("mods.undead has state from version 2.0.0"), "{report:?}");
}

#[test]
fn read_only_tables_load_read_only() {
    let setup = Setup::new(&[("rules", "return { limits = { speed = 3 } }")]);
    let main = module(
        "function M.keep() M.State.given, M.State.limits = require('host:state').State.purse, require('host:rules').limits end
        function M.read() return M.State.given.gold + M.State.limits.speed end
        function M.write(name) M.State[name].gold = 0 end
        function M.lose() M.State.lost = function() end end",
    );
    setup.write_mod("greedy", "1.0.0", r#""main": "main""#, &[("main", &main)]);
    let mut game = setup.with_mods(&["greedy"]).start();
    game.exec("S.purse = { gold = 5 }; require('greedy:main').keep()");
    let mut game = game.reopen();
    game.exec("S.purse.gold = 6; assert(require('greedy:main').read() == 9)");
    for name in ["given", "limits"] {
        says(
            game.scripts.exec(&mut game.world, &format!("require('greedy:main').write('{name}')")),
            &["read-only"],
        );
    }
    game.exec("require('greedy:main').lose()");
    let save = game.lossy_save();
    assert_eq!(save.losses()[0].mod_name(), Some("greedy"), "{:?}", losses(save.losses()));
}

#[test]
fn what_a_mods_hook_has_had_the_host_start_ends_with_the_mod() {
    let alarm = module(
        "function M.ring() print('ring') end
        function M.set() Timer.Start{ duration = 1, iterations = 9, callback = M.ring } end",
    );
    let setup = Setup::new(&[("alarm", &alarm)]);
    let patch = module("function M:Initialize() require('host:alarm').set() end");
    setup.write_mod("early", "1.0.0", r#""patches": { "Unit": "patch" }"#, &[("patch", &patch)]);
    let mut game = setup.with_mods(&["early"]).start();
    game.exec("Spawn('Unit')");
    let mut loaded = game.reopen();
    for game in [&mut game, &mut loaded] {
        game.tick(1.0);
        game.scripts.unload_mod(&mut game.world, "early").unwrap();
        game.tick(1.0);
        assert_eq!(game.printed(), ["ring"]);
    }
}

#[test]
fn what_an_absent_mod_has_put_in_fields_returns_as_it_was() {
    let setup = Setup::new(&[(
        "rules",
        "local R = { rate = 3 }\nfunction R:get() return self.rate end\nreturn R",
    )]);
    let main = module(
        "M.Purse = { __index = { gold = 2 } }
        function M.equip(unit)
          unit.purse, unit.cloak = setmetatable({}, M.Purse), setmetatable({}, { __index = M.Purse })
          unit.rules, unit.get = require('host:rules'), require('host:rules').get
        end
        function M.worth(unit) return unit.purse.gold + unit.get(unit.rules) end",
    );
    setup.write_mod("rich", "1.0.0", r#""main": "main""#, &[("main", &main)]);
    let mut game = setup.with_mods(&["rich"]).start();
    game.exec("S.unit = Spawn('Unit'); require('rich:main').equip(S.unit)");
    let save = game.reopen().save();
    let (mut back, _) = game.setup.load(&setup.load(&save).0.save());
    assert_eq!(save.diff(&back.save()), NOTHING);
    assert_eq!(back.eval::<i32>("return require('rich:main').worth(S.unit)"), 5);
}
