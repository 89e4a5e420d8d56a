//! The classes and properties that scripts add.

use overlua::SavedValue;

use super::{Game, NOTHING, Setup, declaring};

const PROPERTIES: &str = "blood = { type = 'integer', default = 10 }, prey = 'Unit?', sire = 'Vampire?', \
    title = { type = 'string?', default = 'count' }, lairs = 'Point[]', debts = 'table<string, number>', \
    on_bite = 'Event<integer>', glow = { type = 'integer', default = 1, transient = true }";

fn vampire(options: &str, properties: &str) -> String {
    declaring(
        &format!(
            "{options}, extends = 'Ghoul', defaults = {{ health = 40, sprite = 6 }}, properties = {{ {properties} }}"
        ),
        "function M:Initialize() print('Initialize') end
        function M:bitten(amount) self.blood = self.blood + amount end
        function M:trail() return 'Vampire ' .. M.Super.trail(self) end",
    )
}

fn undead() -> Setup {
    let ghoul = declaring("name = 'Ghoul', extends = Native.Orc", "");
    Setup::new(&[("ghoul", &ghoul), ("vampire", &vampire("name = 'Vampire'", PROPERTIES))])
        .then(|world, scripts| scripts.load_class(world, "ghoul"))
        .then(|world, scripts| scripts.load_class(world, "vampire"))
}

fn haunted(setup: &Setup) -> Game {
    let mut game = setup.start();
    game.exec(
        "local v = Spawn('Vampire')
        S.v, S.class, v.summons = v, v:GetClass(), v:GetClass()
        v.blood, v.health, v.sprite, v.glow, v.title = 3, 12, 7, 8, nil
        v.prey, v.sire, v.lairs, v.debts = Spawn('Unit'), Spawn('Vampire'), { { x = 1, y = 0 } }, { igor = 0.5 }
        v.on_bite:Add(v.sire, v.sire.bitten)
        S.lair, S.on_bite, S.debts = v.lairs[1], v.on_bite, Copy(v.debts)",
    );
    game
}

#[test]
fn a_script_class_keeps_its_objects_and_properties() {
    let mut game = haunted(&undead()).reopen();
    assert_eq!(game.printed(), NOTHING);
    game.exec(
        "local v = S.v
        assert(v:GetClass() == S.class and v.summons == S.class and v:IsA('Ghoul') and v:trail() == 'Vampire Unit')
        assert(v.blood == 3 and v.health == 12 and v.title == nil and v.sire.title == 'count')
        assert(v.sprite == 6 and v.glow == 1, 'what is transient takes its default')
        assert(v.prey:GetId() == 2 and v.debts.igor == 0.5 and S.debts.igor == 0.5 and #S.class.GetObjects() == 2)
        S.lair.y = 4
        S.on_bite:Broadcast(5)
        assert(v.lairs[1].y == 4 and v.sire.blood == 15)
        assert(not pcall(function() v.blood = 'much' end))
        v:Destroy()",
    );
    assert_eq!(game.lossy_save().losses()[0].path(), "modules.state.state.on_bite");
    game.exec("S.on_bite = nil");
    game.reopen().exec("assert(not pcall(function() return S.lair.x end))");
}

#[test]
fn properties_may_come_go_and_change_between_versions() {
    let setup = undead();
    let mut game = haunted(&setup);
    game.exec("S.v.fangs, S.lair, S.on_bite = 2, nil, nil");
    let save = game.save();
    let properties = "thirst = { type = 'number', alias = 'blood' }, prey = 'string', age = { type = 'integer', default = 99 }, \
        sire = 'Count?', title = 'string?', debts = 'table<string, number>', fangs = 'integer', \
        on_drink = { type = 'Event<integer>', alias = 'on_bite' }";
    setup.write(
        "vampire",
        &vampire("name = 'Count', alias = 'Vampire'", properties)
            .replace("self.blood", "self.thirst"),
    );
    let (mut game, report) = setup.load(&save);
    let expected = [
        "Orc.lairs is gone, or is no longer saved",
        "Count.prey had a value that is no `string`, and takes its default",
        "Orc.fangs was a script field, and is a property now",
    ];
    assert_eq!(report, expected);
    game.exec(
        "local v = S.v
        assert(v:IsA('Count') and S.class == v:GetClass() and v.summons == S.class)
        assert(v.thirst == 3 and v.prey == '' and v.age == 99 and v.fangs == 0)
        v.on_drink:Broadcast(1)
        assert(v.sire.thirst == 11)",
    );
}

#[test]
fn the_host_edits_declared_properties() {
    let setup = undead();
    let mut save = haunted(&setup).save();
    save.edit(|object| {
        if object.property("blood") == Some(SavedValue::Int(3)) {
            object.set_property("blood", SavedValue::Int(30));
        }
    });
    setup.load(&save).0.exec("assert(S.v.blood == 30 and S.v.sire.blood == 10)");
}

#[test]
fn the_objects_of_a_class_that_is_gone_become_the_nearest() {
    let mut setup = undead();
    let save = haunted(&setup).save();
    setup.steps.pop();
    let (mut game, report) = setup.load(&save);
    assert!(report[0].starts_with("Vampire is gone"), "{report:?}");
    assert!(report.iter().any(|line| line.starts_with("Orc.blood is gone")), "{report:?}");
    game.exec("assert(S.v:IsA('Ghoul') and S.v:trail() == 'Unit' and S.v.health == 12 and S.v.blood == nil)");
    game.reopen();
}

#[test]
fn a_layer_on_one_object_brings_its_properties() {
    let curse = declaring("properties = { turns = { type = 'integer', default = 3 } }", "");
    let mut game = Setup::new(&[("curse", &curse)]).start();
    game.exec("S.unit, S.other = Spawn('Unit'), Spawn('Unit'); S.curse = S.unit:AddLayer('curse'); S.unit.turns = 1");
    game.reopen().exec(
        "assert(S.unit.turns == 1 and S.other.turns == nil and rawget(S.unit, 'turns') == nil)
        S.curse:Restore()
        assert(S.unit.turns == nil)",
    );
}

#[test]
fn a_transient_class_is_left_out_with_its_subclasses() {
    let setup = undead();
    setup.write("ghoul", &declaring("name = 'Ghoul', extends = Native.Orc, transient = true", ""));
    let mut game = haunted(&setup).reopen();
    assert_eq!(game.world.object_count(), 1);
    game.exec("assert(not IsValid(S.v))");
}
