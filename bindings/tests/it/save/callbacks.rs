//! Clocks, generators, timers and listeners.

use super::{NOTHING, Setup, losses};
use crate::host::module;

fn bell() -> String {
    module(
        "function M:ring(run, data) print(('ring %s %d %s'):format(tostring(self), run, data.note)) end
        function M:heard(amount) print('heard ' .. tostring(self) .. ' ' .. amount) end
        function M.plain(owner, amount) print('plain ' .. tostring(amount)) end
        function M.double(_, n) return n * 2 end
        function M:triple(n) return n * 3 end",
    )
}

#[test]
fn timers_go_on_where_they_were() {
    let mut game = Setup::new(&[("bell", &bell())]).start();
    game.exec(
        "local bell, unit = require('bell'), Spawn('Unit', { module = 'bell' })
        S.unit, S.data = unit, { note = 'a' }
        S.own = Timer.Start{ duration = 1, iterations = 3, owner = unit, callback = unit.ring, data = S.data }
        S.real = Timer.Start{ duration = 1, iterations = math.huge, clock = 'real', callback = bell.ring, data = { note = 'real' } }
        S.paused = Timer.Start{ duration = 0.25, callback = bell.plain }
        S.ended = Timer.Start{ duration = 0.5, callback = bell.plain }
        S.paused:Pause()",
    );
    game.tick(1.5);
    game.scripts.set_time_scale(0.5).unwrap();
    game.printed();
    let mut loaded = game.reopen();
    for game in [&mut game, &mut loaded] {
        game.exec(
            "assert(S.own:GetRemaining() == 0.5 and S.paused:GetRemaining() == 0.25 and os.clock() == 1.5)
            assert(not S.ended:IsActive())
            S.data.note = 'b'",
        );
        game.tick(1.0);
        assert_eq!(game.printed(), ["ring nil 2 real", "ring Unit#1 2 b"]);
        game.exec("S.real:Cancel(); S.paused:Resume()");
        game.tick(10.0);
        assert_eq!(game.printed(), ["plain 1", "ring Unit#1 3 b"]);
    }
    assert_eq!(game.hash(), loaded.hash());
}

#[test]
fn a_timers_data_keeps_objects_alive_until_it_ends() {
    let mut game = Setup::new(&[("bell", &bell())]).start();
    game.exec(
        "Timer.Start{ duration = 1, callback = require('bell').plain, data = { Spawn('Loot') } }",
    );
    let mut game = game.reopen();
    assert_eq!(game.world.collect().unwrap(), 0);
    game.tick(1.0);
    game.world.collect().unwrap();
    assert_eq!(game.world.object_count(), 0);
}

#[test]
fn listeners_keep_their_order_and_can_be_removed() {
    let mut game = Setup::new(&[("bell", &bell())]).start();
    game.exec(
        "local bell, a, b = require('bell'), Spawn('Unit', { module = 'bell' }), Spawn('Unit', { module = 'bell' })
        S.a, S.b = a, b
        a.on_hit:Add(b, b.heard); a.on_hit:Add(nil, bell.plain); a.on_hit:Add(a, a.heard); a.on_hit:Add(b, b.hurt)
        on_dawn:Add(nil, bell.plain)
        a.pitch:Bind(nil, bell.double)
        b.pitch:Bind(b, b.triple)",
    );
    let mut game = game.reopen();
    game.exec("S.a:hurt(2); on_dawn:Broadcast(); assert(S.b.health == -2)");
    assert_eq!(game.printed(), ["heard Unit#2 2", "plain 2", "heard Unit#1 2", "plain nil"]);
    game.exec("assert(S.a.pitch:Execute(4) == 8 and S.b.pitch:Execute(4) == 12)");
    game.exec("S.a.on_hit:Remove(S.a, S.a.heard); S.a.on_hit:Remove(nil, require('bell').plain); S.a:hurt(1)");
    assert_eq!(game.printed(), ["heard Unit#2 1"]);
}

#[test]
fn what_a_file_starts_is_not_started_twice() {
    let waves = module(
        "Timer.Start{ duration = 2, iterations = math.huge, callback = function(_, run) print('wave ' .. run) end }
        Timer.Start{ duration = 1, callback = function() print('once') end }
        on_dawn:Add(nil, function() print('dawn') end)",
    );
    let mut game = Setup::new(&[("waves", &waves)]).start();
    game.exec("require('waves')");
    game.tick(3.0);
    let mut game = game.reopen().reopen();
    game.tick(1.0);
    game.exec("on_dawn:Broadcast()");
    assert_eq!(game.printed(), ["wave 2", "dawn"]);
}

#[test]
fn a_scripts_own_events_keep_their_listeners() {
    let hub = module(
        "local overlua = require('overlua')
        M.changed, M.State.alarm = overlua.Event(), overlua.Event()
        M.State.alarm:Add(nil, function() print('alarm') end)
        local hidden = overlua.Event()
        function M.listen(f) hidden:Add(nil, f) end",
    );
    let mut game = Setup::new(&[("bell", &bell()), ("hub", &hub)]).start();
    game.exec(
        "S.unit = Spawn('Unit', { module = 'bell' })
        S.unit.done = require('overlua').Event()
        S.done = S.unit.done
        S.done:Add(S.unit, S.unit.heard)
        require('hub').changed:Add(nil, require('bell').plain)",
    );
    let mut game = game.reopen().reopen();
    game.exec(
        "assert(S.done == S.unit.done)
        S.done:Broadcast(1); require('hub').changed:Broadcast(2); require('hub').State.alarm:Broadcast()",
    );
    assert_eq!(game.printed(), ["heard Unit#1 1", "plain 2", "alarm"]);
    game.exec("require('hub').listen(require('bell').plain)");
    let lost = "listeners has a listener that cannot be saved, as nothing that is saved has its event (bell.lua:4)";
    assert_eq!(losses(game.lossy_save().losses()), [lost]);
}

#[test]
fn closures_and_tasks_are_losses() {
    let busy = module(
        "function M:Initialize()
          self.timer = Timer.Start{ duration = 1, owner = self, callback = function() print('timer') end }
          self.on_hit:Add(self, function() print('listener') end)
          self.task = Task.Start(self, function() Task.Wait(1) print('task') end)
        end",
    );
    let mut game = Setup::new(&[("busy", &busy)]).start();
    game.exec("S.unit = Spawn('Unit', { module = 'busy' })");
    let save = game.lossy_save();
    let found = Vec::from_iter(
        save.losses().iter().map(|it| (it.path(), it.file().unwrap(), it.line().unwrap())),
    );
    let expected = [
        ("objects[1].timers", "busy.lua", 3),
        ("objects[1].listeners", "busy.lua", 4),
        ("objects[1].tasks", "busy.lua", 5),
    ];
    assert_eq!(found, expected);
    let (mut game, _) = game.setup.load(&save);
    game.exec("assert(not S.unit.timer:IsActive() and not S.unit.task:IsActive()); S.unit:hurt(1)");
    game.tick(2.0);
    assert_eq!(game.printed(), NOTHING);
}

#[test]
fn a_method_that_is_gone_is_reported() {
    let setup = Setup::new(&[("bell", &bell())]);
    let mut game = setup.start();
    game.exec("local unit = Spawn('Unit', { module = 'bell' }); unit.on_hit:Add(unit, unit.heard)");
    let save = game.save();
    setup.write("bell", &module(""));
    assert_eq!(setup.load(&save).1, ["bell.heard is gone, with its listeners and timers"]);
    setup.files.remove("bell.lua");
    assert!(setup.load(&save).1[0].starts_with("bell is gone, with its state"));
}

#[test]
fn the_generator_goes_on() {
    let mut game = Setup::new(&[]).start();
    let roll = "return math.random(1000000)";
    let first: i32 = game.eval(roll);
    let second: i32 = game.reopen().eval(roll);
    assert_eq!(game.eval::<i32>(roll), second);
    assert_ne!(first, second);
}

#[test]
fn what_a_file_has_started_on_the_games_objects_is_saved() {
    let watch = module(
        "function M.heard(_, amount) print('heard ' .. amount) end
        for _, unit in ipairs(Native.Unit.GetObjects()) do
          unit.on_hit:Add(nil, M.heard)
          Timer.Start{ duration = 2, owner = unit, callback = M.heard }
        end
        Timer.Start{ duration = 3, callback = function() print('late') end }",
    );
    let mut game = Setup::new(&[("watch", &watch)]).start();
    game.exec(
        "S.unit, S.doomed = Spawn('Unit'), Spawn('Unit'); require('watch'); S.doomed:Destroy()",
    );
    game.tick(1.0);
    let mut loaded = game.reopen().reopen();
    for game in [&mut game, &mut loaded] {
        game.exec("S.unit:hurt(5)");
        game.tick(2.0);
        assert_eq!(game.printed(), ["heard 5", "heard 1", "late"]);
        game.scripts.reload(&mut game.world, "watch").unwrap();
        game.exec("S.unit:hurt(6)");
        assert_eq!(game.printed(), ["heard 6"]);
    }
}
