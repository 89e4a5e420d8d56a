//! What a mod may use up in one tick, unload or reload, and the honest work that fits its budget.

use std::time::Duration;

use overlua::Sandbox;
use overlua::prelude::*;

use super::Game;
use crate::host::{Actor, module, says};

fn tight() -> Game {
    Game::with(|builder| builder.sandbox(Sandbox::new().instructions(100_000)))
}

fn count(error: &Error, part: &str) -> usize {
    error.failures().iter().filter(|failure| failure.message().contains(part)).count()
}

#[test]
fn a_stopped_timer_drops_its_backlog() {
    let mut game = tight();
    let start = "Timer.Start{ duration = 0.125, iterations = math.huge, callback = function(_, n)
        print(n) while n == 2 do end
    end }";
    game.run("a", start).unwrap();
    says(game.tick(), &["mod `a` was stopped"]);
    assert_eq!(game.printed(), ["[a] 1", "[a] 2"]);
    game.tick().unwrap();
    assert_eq!(game.printed().len(), 8);
}

#[test]
fn after_three_stops_timers_and_tasks_wait_and_go_first() {
    let mut game = tight();
    let timer = |body: &str| {
        format!(
            "Timer.Start{{ duration = 0, iterations = math.huge, callback = function() {body} end }}"
        )
    };
    game.run("early", &timer("print('early')")).unwrap();
    let start = format!(
        "for i = 1, 4 do {} end
        Task.Start(nil, function() Task.Wait(0) print('task') end)
        actor.cancelled = {}",
        timer("print(i) while true do end"),
        timer("print('cancelled')"),
    );
    game.run("bad", &start).unwrap();
    game.run("late", &timer("print('late')")).unwrap();
    assert_eq!(count(&game.tick().unwrap_err(), "mod `bad` was stopped"), 3);
    assert_eq!(game.printed(), ["[early] early", "[bad] 1", "[bad] 2", "[bad] 3", "[late] late"]);
    game.exec("actor.cancelled:Cancel()");
    game.tick().unwrap_err();
    assert_eq!(
        game.printed(),
        ["[bad] 4", "[bad] task", "[early] early", "[bad] 1", "[bad] 2", "[late] late"]
    );
}

#[test]
fn timers_wait_once_their_mod_has_had_its_time() {
    // Each timer takes more than no time, and is too short to be sampled twice.
    let mut game = Game::with(|builder| builder.sandbox(Sandbox::new().time(Duration::ZERO)));
    let start = "for i = 1, 3 do
        Timer.Start{ duration = 0, callback = function() actor.health = actor.health * 10 + i end }
    end";
    game.run("a", start).unwrap();
    for health in [1, 12, 123] {
        game.tick().unwrap();
        assert_eq!(game.eval::<i32>("return actor.health"), health);
    }
}

#[test]
fn a_looping_hook_on_many_objects_is_stopped_three_times() {
    let mut game = tight();
    game.add("bad", "", "", &module("function M:Deinitialize() while true do end end"));
    game.load_all();
    (0..49).for_each(|_| _ = game.world.spawn(Actor::default()).unwrap());
    let error = game.unload("bad").unwrap_err();
    assert_eq!((count(&error, "was stopped"), count(&error, "hook is skipped")), (3, 47));
    assert!(game.scripts.mods().is_empty());
}

#[test]
fn a_reload_that_spends_the_allowance_still_gets_the_old_version_back() {
    let mut game = tight();
    let old = "function M:Initialize() self.health = 5 end function M:armor() return 7 end";
    game.add("a", "", "", &module(old));
    game.load_all();
    let last = (0..9).map(|_| game.world.spawn(Actor::default()).unwrap()).last().unwrap();
    let new = "local count = 0
        function M:Initialize() count = count + 1 self.health = 0 assert(count < 8) end
        function M:Deinitialize() while true do end end";
    game.add("a", "", "", &module(new));
    game.reload("a").unwrap_err();
    assert_eq!(game.armor().unwrap(), 7);
    assert_eq!(game.world.get(last).unwrap().health, 5);
}

#[test]
fn a_looping_override_that_many_timers_call_gets_a_short_budget() {
    let mut game = tight();
    game.add_armor("bad", "while true do end");
    game.load_all();
    game.exec(
        "for _ = 1, 10 do Timer.Start{ duration = 0, callback = function() actor:armor() end } end",
    );
    let error = game.tick().unwrap_err();
    assert_eq!((count(&error, "of 100000 instr"), count(&error, "of 20000 instr")), (3, 7));
    says(game.armor(), &["of 100000 instructions"]);
}

#[test]
fn honest_work_fits_the_default_limits() {
    let search = "local side = 256
        local queue, seen, visited = { side * side / 2 + side / 2 }, {}, 0
        seen[queue[1]] = true
        while #queue > 0 do
          local cell = table.remove(queue, 1)
          visited = visited + 1
          for _, step in ipairs{ -1, 1, -side, side } do
            local next = cell + step
            if next >= 0 and next < side * side and not seen[next] then
              seen[next] = true
              table.insert(queue, next)
            end
          end
        end
        assert(visited == side * side)";
    let appends = "local text = ''
        for i = 1, 10000 do text = text .. 'a line of the report, with the number ' .. i .. '\\n' end";
    let mut game = Game::new();
    game.run("search", search).unwrap();
    game.run("appends", appends).unwrap();
}

#[test]
fn a_loop_in_a_trusted_script_gives_each_call_a_budget() {
    let mut game = tight();
    game.add_armor("a", "local sum = 0 for i = 1, 50 do sum = sum + i end return sum");
    game.load_all();
    let calls = "for _ = 1, 20000 do assert(actor:armor() == 1275) end";
    game.exec(calls);
    game.exec(&format!("Task.Start(nil, function() {calls} end)"));
}

#[test]
fn waiting_for_a_coroutine_of_the_hosts_renews_no_budget() {
    let mut game = tight();
    game.exec(
        "pull = coroutine.wrap(function()
            while true do for _ = 1, 100 do end coroutine.yield() end
        end)",
    );
    says(game.run("a", "while true do pull() end"), &["mod `a` was stopped", "instructions"]);
}
