//! What scripts' values keep.

use super::{NOTHING, Setup, losses};
use crate::host::module;

/// Runs `make`, and then `check` in that game and in one that has been loaded from it.
#[track_caller]
fn keeps(modules: &[(&str, &str)], make: &str, check: &str) {
    let mut game = Setup::new(modules).start();
    game.exec(make);
    let mut loaded = game.reopen();
    game.exec(check);
    loaded.exec(check);
    assert_eq!(game.lossy_save().diff(&loaded.lossy_save()), NOTHING);
}

#[test]
fn numbers_and_strings_are_exact() {
    keeps(
        &[],
        r"S.numbers = { 3, 3.0, 0.1, -1 / 0, 0 / 0, 1 / (-1 / 0), 2^53, math.mininteger }
        S.bytes, S.long = '\0\255a', ('x'):rep(1000)
        S.keys = { [true] = false, [1.5] = 1, [-3] = 2, [S.long] = S.long, [''] = 3, [2] = 4 }",
        r"local n = S.numbers
        assert(n[1] == 3 and n[3] == 0.1 and n[4] == -math.huge and n[5] ~= n[5] and 1 / n[6] < 0)
        assert(n[7] == 2^53 and n[8] == math.mininteger)
        assert(not math.type or math.type(n[1]) == 'integer' and math.type(n[2]) == 'float')
        assert(S.bytes == '\0\255a' and S.keys[('x'):rep(1000)] == S.long and #S.long == 1000)
        assert(S.keys[true] == false and S.keys[1.5] == 1 and S.keys[-3] == 2 and S.keys[''] == 3)",
    );
}

#[test]
fn cycles_and_sharing_stay() {
    keeps(
        &[],
        "local unit, ring = Spawn('Unit'), {}
        ring.next = { next = ring }
        S.unit, S.ring, S.itself, unit.ring, unit.state = unit, ring, S, ring, S
        S.by_table = { [ring] = 'ring', [{ 1 }] = 'one', [{ 2 }] = 'two' }",
        "assert(S.ring.next.next == S.ring and S.unit.ring == S.ring and S.ring.next ~= S.ring)
        assert(S.itself == S and S.unit.state == S and S.by_table[S.ring] == 'ring')",
    );
}

#[test]
fn objects_and_classes_are_values_and_keys() {
    keeps(
        &[],
        "S.live, S.dead = Spawn('Unit'), Spawn('Orc')
        S.marks = { [S.live] = 1, [S.dead] = 2, [Native.Orc] = Native.Unit }
        S.live.target, S.live[S.dead] = S.dead, true
        S.dead:Destroy()",
        "assert(S.marks[S.live] == 1 and S.marks[S.dead] == 2 and S.marks[Native.Orc] == Native.Unit)
        assert(not IsValid(S.dead) and S.dead:GetId() == 2 and S.dead:IsA('Orc'))
        assert(S.live.target == S.dead and S.live[S.dead])",
    );
}

#[test]
fn views_show_what_they_showed() {
    keeps(
        &[],
        "local unit, gone = Spawn('Unit'), Spawn('Unit')
        unit.route = { { x = 1, y = 0 }, { x = 2, y = 0 } }
        S.unit, S.pos, S.stop, S.copy, S.stale = unit, unit.pos, unit.route[2], Copy(unit.route), gone.pos
        S.part, S.event, S.dawn = S.copy[1], unit.on_hit, on_dawn
        gone:Destroy()",
        "S.pos.x, S.stop.y, S.part.x = 5, 6, 7
        assert(S.unit.pos.x == 5 and S.unit.route[2].y == 6 and S.copy[1].x == 7 and S.unit.route[1].x == 1)
        assert(S.event == S.unit.on_hit and S.dawn == on_dawn)
        assert(not pcall(function() return S.stale.x end))",
    );
}

const STACK: &str = "local Stack = { kinds = { fire = { heat = 3 } } }
Stack.__index = Stack
function Stack.new() return setmetatable({ n = 0 }, Stack) end
function Stack:push() self.n = self.n + 1 return self.n end
return Stack";

#[test]
fn members_of_modules_go_by_name() {
    let make = "local Stack = require('stack')
        S.stack, S.kind, S.push = Stack.new(), Stack.kinds.fire, Stack.push
        S.stack:push()
        S.lax = setmetatable({}, { __index = { x = 1 } })";
    let check = "local Stack = require('stack')
        assert(getmetatable(S.stack) == Stack and S.stack:push() == 2 and S.lax.x == 1)
        assert(S.kind == Stack.kinds.fire and S.push == Stack.push)";
    keeps(&[("stack", STACK)], make, check);

    let setup = Setup::new(&[("stack", STACK)]);
    let mut game = setup.start();
    game.exec(make);
    let save = game.save();
    setup.write("stack", &STACK.replace("n + 1", "n + 10").replace("fire", "flame"));
    let (mut later, report) = setup.load(&save);
    assert_eq!(report, ["stack.kinds.fire is gone, so what referred to it is nil"]);
    later.exec("assert(S.push(S.stack) == 11 and S.kind == nil)");
}

#[test]
fn a_function_keeps_its_name_through_a_reload() {
    let setup = Setup::new(&[("rules", &module("function M.rate() return 1 end"))]);
    let mut game = setup.start();
    game.exec("S.old = require('rules').rate");
    setup.write("rules", &module("function M.rate() return 2 end\nfunction M.more() return 3 end"));
    game.scripts.reload(&mut game.world, "rules").unwrap();
    game.exec("S.new, S.more = require('rules').rate, require('rules').more");
    setup.load(&game.save()).0.exec("assert(S.old() == 2 and S.new() == 2 and S.more() == 3)");
}

#[test]
fn state_is_refilled_in_place() {
    let counter = module(
        "local state = M.State\nstate.count, state.fresh = 0, true
        function M.bump() state.count = state.count + 1 return state.count end",
    );
    keeps(
        &[("counter", &counter)],
        "require('counter').bump(); require('counter').State.fresh = nil",
        "assert(require('counter').bump() == 2 and require('counter').State.fresh == nil)",
    );
}

#[test]
fn a_weak_entry_is_saved_only_if_something_else_reaches_it() {
    let mut game = Setup::new(&[]).start();
    game.exec(
        "unsaved, S.kept = {}, {}
        S.values = setmetatable({ a = unsaved, b = S.kept, c = 'text', d = function() end }, { __mode = 'v' })
        local link = {}
        S.keys = setmetatable({ [unsaved] = 1, [S.kept] = link, [link] = 2 }, { __mode = 'k' })",
    );
    game.reopen().exec(
        "assert(S.values.a == nil and S.values.b == S.kept and S.values.c == 'text')
        assert(S.keys[S.keys[S.kept]] == 2 and getmetatable(S.keys).__mode == 'k')",
    );
}

#[test]
fn what_cannot_be_saved_is_listed_and_the_rest_is_saved() {
    let trap = module(
        "function M:Initialize()\nself.spring = function() end\nself.teeth = 4\nM.Data(self).list = { 1, coroutine.create(print), 3 }\nend",
    );
    let mut game = Setup::new(&[("trap", &trap)]).start();
    game.exec("S.unit = Spawn('Unit', { module = 'trap' }); S.floor, S.all = math.floor, _G");
    let mut save = None;
    let warnings = crate::host::warnings(|| save = Some(game.lossy_save()));
    let save = save.unwrap();
    let mut paths = Vec::from_iter(save.losses().iter().map(|loss| loss.path()));
    paths.sort_unstable();
    let expected = [
        "modules.state.state.all",
        "modules.state.state.floor",
        "objects[1].data.trap.list[2]",
        "objects[1].fields.spring",
    ];
    assert_eq!(paths, expected);
    let spring = save.losses().iter().find(|loss| loss.path().ends_with("spring")).unwrap();
    assert_eq!(
        (spring.file(), spring.line(), spring.mod_name()),
        (Some("trap.lua"), Some(3), None)
    );
    assert_eq!(warnings, losses(save.losses()));
    game.setup.load(&save).0.exec(
        "local list = require('trap').Data(S.unit).list
        assert(S.unit.teeth == 4 and S.unit.spring == nil and list[2] == nil and list[3] == 3)",
    );
}

#[test]
fn a_chain_of_a_million_tables_needs_no_deep_stack() {
    let play = || {
        let mut game = Setup::new(&[]).start();
        game.exec("for _ = 1, 1000000 do S.chain = { S.chain } end");
        let save = game.save();
        let (mut game, _) = game.setup.load(&save);
        game.eval::<i32>(
            "local n, link = 0, S.chain; while link do n, link = n + 1, link[1] end return n",
        )
    };
    let thread = std::thread::Builder::new().stack_size(1 << 20).spawn(play).unwrap();
    assert_eq!(thread.join().unwrap(), 1_000_000);
}
