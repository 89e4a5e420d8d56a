//! The deterministic mode, in the host's scripts and in mods.

use std::collections::{HashMap, HashSet};
use std::process::Command;
use std::time::Duration;

use overlua::Sandbox;
use overlua::prelude::*;

use super::Game;
use crate::host::{Host, says};

#[derive(Class, Default)]
#[class(lifetime = managed)]
struct Stall {
    #[property]
    prices: HashMap<String, i32>,
    #[property]
    wares: HashSet<String>,
    #[property]
    shelf: indexmap::IndexMap<String, i32>,
    #[property]
    row: indexmap::IndexSet<String>,
}

fn game(is_deterministic: bool, sandbox: Sandbox) -> Game {
    let mut game = Game::new();
    let register = |registry: &mut Registry| registry.register::<Stall>().map(drop);
    let configure = |builder: overlua::ScriptsBuilder| match is_deterministic {
        true => builder.sandbox(sandbox).deterministic(),
        false => builder.sandbox(sandbox),
    };
    game.host = Host::build(register, configure, &[]).unwrap();
    game.actor = game.spawn("actor");
    game
}

/// Runs `text` as the host, as a confined host, as a mod and as a trusted mod.
fn everywhere(text: &str) {
    for is_confined in [false, true] {
        let mut host = game(true, Sandbox::new().host_scripts(is_confined));
        host.write("start", text);
        host.exec("require('start')");
        game(true, Sandbox::new().mods(is_confined)).run("a", text).unwrap();
    }
}

const KEYS: &str = "local function keys(...)
    local all = {}
    for key in ... do all[#all + 1] = tostring(key) end
    return table.concat(all, ' ')
end ";

#[test]
fn keys_go_by_booleans_numbers_strings_and_objects() {
    everywhere(&format!(
        "{KEYS} local first, second = Spawn('Goblin'), Spawn('Actor')
        local t = {{ 'x', 'y', b = 1, a = 1, B = 1, ['10'] = 1, [10] = 1, [-1.5] = 1, [true] = 1 }}
        t[second], t[false], t[first] = 1, false, 1
        first:Destroy()
        local expected = 'false true -1.5 1 2 10 10 B a b ' .. keys(next, {{ [first] = 1 }}) .. ' Actor#3'
        assert(keys(pairs(t)) == expected and keys(next, t) == expected, keys(pairs(t)))
        second.z, second.y, second.x = 1, 2, 3
        assert(keys(pairs(second)) == 'x y z' and next({{}}) == nil and select('#', next({{}})) == 1)
        assert(keys(pairs(setmetatable({{}}, {{ __pairs = function() return next, t end }}))) == expected)
        local last = ''
        for name in pairs(_G) do assert(name > last) last = name end
        assert(last == 'xpcall')"
    ));
}

#[test]
fn a_loop_may_clear_keys_and_run_within_another() {
    everywhere(&format!(
        "{KEYS} for _, loop in ipairs{{ pairs, function(t) return next, t end }} do
            local t, seen = {{ a = 1, b = 2, c = 3, d = 4 }}, {{}}
            for key in loop(t) do
                t[key], t.c = nil, nil
                seen[#seen + 1] = key .. ':' .. keys(loop(t))
                collectgarbage()
            end
            assert(table.concat(seen, ',') == 'a:b d,b:d,d:')
        end
        local step = pairs({{ z = 1 }})
        assert(step({{ b = 1, a = 2 }}) == 'a' and step({{ b = 1, a = 2 }}, 'a') == 'b')
        assert(select(2, pcall(function() pairs(nil) end)):find('start.lua:%d+: bad argument #1'))"
    ));
}

#[test]
fn a_key_without_an_order_fails_at_the_second_step() {
    everywhere(
        "local function count(...) local n = 0 for _ in ... do n = n + 1 end return n end
        local t = { [print] = 1 }
        assert(count(pairs(t)) == 1 and count(next, t) == 1)
        t[{}] = 2
        assert(next(t) ~= nil)
        t.a = 3
        assert(next(t) == 'a')
        assert(select(2, pcall(count, pairs(t))):find('has no order in the deterministic mode'))
        assert(select(2, pcall(count, next, t)):find('keep a list'))",
    );
}

#[test]
fn next_remembers_nothing_from_an_earlier_call() {
    let mut game = game(true, Sandbox::new());
    game.spawn::<Stall>("stall");
    for make in
        ["t = { a = 1, b = 1, d = 1 }", "stall.prices = { a = 1, b = 1, d = 1 } t = stall.prices"]
    {
        game.exec(&format!("{make} assert(next(t, next(t)) == 'b')"));
        game.exec("t.c = 1 assert(next(t, 'b') == 'c')");
    }
}

#[test]
fn a_loop_that_was_left_keeps_no_object_alive() {
    let mut game = game(true, Sandbox::new());
    game.exec("t = { [Spawn('Stall')] = 1, [Spawn('Stall')] = 2 } t[next(t, (next(t)))] = nil");
    assert_eq!(game.world.collect().unwrap(), 1);
}

#[test]
fn stand_ins_follow_the_order() {
    let mut game = game(true, Sandbox::new());
    game.exec("config = { 1, d = 1, c = {}, b = print, a = 1 }");
    let text = "assert(keys(pairs(config)) == '1 a b c d' and keys(next, config) == '1 a b c d')
        assert(tostring(config) == 'table' and ('%s'):format(config.c) == 'table')";
    game.run("a", &format!("{KEYS} {text}")).unwrap();
}

#[test]
fn sorting_is_stable() {
    everywhere(
        "for count = 0, 40 do
            local items = {}
            for place = 1, count do items[place] = { place = place, rank = math.random(4) } end
            table.sort(items, function(a, b) return a.rank < b.rank end)
            assert(#items == count)
            for place = 2, count do
                local a, b = items[place - 1], items[place]
                assert(a.rank < b.rank or a.rank == b.rank and a.place < b.place)
            end
        end
        local mixed = { 3, 'a', 1 }
        local _, problem = pcall(function() table.sort(mixed) end)
        assert(problem:find('attempt to compare string with number') and mixed[1] == 3, problem)",
    );
    let mut game = Game::with(|builder| builder.deterministic());
    let text = "bell.names = { 'ccc', 'b', 'dd', 'a', 'aa', 'z', 'bbb' }
        table.sort(bell.names, function(a, b) return #a < #b end)
        assert(table.concat(bell.names, ' ') == 'b a z dd aa ccc bbb')";
    game.exec(text);
    game.run("a", text).unwrap();
}

#[test]
fn no_address_shows() {
    everywhere(
        "local named, shown = setmetatable({}, { __name = 'Cat' }), { __tostring = function() return 'me' end }
        assert(tostring({}) == 'table' and tostring(print) == 'function' and tostring(named) == 'Cat')
        assert(tostring(coroutine.create(print)) == 'thread' and tostring(nil) == 'nil')
        assert(('%d%% %-6s|%s %s'):format(1, {}, setmetatable({}, shown), nil) == '1% table |me nil')
        assert(select(2, pcall(string.format, '%5p', {})):find('give the value an id'))
        assert(('%%p'):format() == '%p' and not pcall(string.format, '%d', {}))
        assert(collectgarbage('count') == 0 and not debug.traceback():find('0x'))",
    );
    let mut game = game(true, Sandbox::new());
    game.exec("print({})");
    game.run("a", "print({}, print)").unwrap();
    assert_eq!(game.printed(), ["table", "[a] table\tfunction"]);
    assert_eq!(game.fails("error(print)", &[]).message().find("0x"), None);
}

#[test]
fn the_clocks_read_the_game_clock_in_utc() {
    let mut game = game(true, Sandbox::new());
    game.host.scripts.tick(&mut game.host.world, Duration::from_millis(61_500)).unwrap();
    let text = "assert(os.clock() == 61.5 and os.time() == 61 and os.date('%Y %H:%M:%S') == '1970 00:01:01')
        for time = 0, 4e9, 123456789 do assert(os.time(os.date('*t', time)) == time) end
        local date = { year = 2023, month = 14, day = 30 }
        assert(os.time(date) == 1709294400 and date.month == 3 and date.day == 1 and date.hour == 12)
        assert(select(2, pcall(os.time, {})):find(\"field 'year' missing\"))";
    game.exec(text);
    game.run("a", text).unwrap();
}

#[test]
fn the_hosts_generator_follows_the_seed() {
    let draw = |seed| game(true, Sandbox::new().seed(seed)).eval::<f64>("return math.random()");
    assert!(draw(1) == draw(1) && draw(1) != draw(2));
}

#[test]
fn the_limits_still_hold() {
    let mut game = game(true, Sandbox::new().instructions(200_000));
    game.exec("big = {} for n = 1, 5000 do big[n] = -n big['k' .. n] = n end");
    game.exec("require('overlua').Share(big)");
    for work in ["pairs(big)", "next(big)", "table.sort(big)", "('%s'):rep(1e6):format()"] {
        let error = says(
            game.run("a", &format!("for _ = 1, 50 do local _ = {work} end")),
            &["was stopped"],
        );
        assert_eq!(error.kind(), ErrorKind::Limit);
    }
}

#[test]
fn the_time_limit_counts_instructions() {
    let mut game = game(true, Sandbox::new().time(Duration::from_millis(1)));
    let pause = game.scripts.lua().create_function(|_, ()| {
        std::thread::sleep(Duration::from_millis(3));
        Ok(())
    });
    game.scripts.lua().globals().set("pause", pause.unwrap()).unwrap();
    let text = "for n = 1, 3 do Timer.Start{ duration = 1, callback = function()
            for _ = 1, 2 do pause() for _ = 1, 3000 do end end
            print(n)
        end } end";
    game.run("a", text).unwrap();
    game.tick().unwrap();
    assert_eq!(game.printed().len(), 3);
    says(game.run("b", "for _ = 1, 1e6 do end"), &["ran for more than 1ms"]);
}

/// All that a game prints in which the host and two mods run `determinism.lua`.
fn transcript(is_deterministic: bool) -> Vec<String> {
    let text = include_str!("determinism.lua");
    let mut game = game(is_deterministic, Sandbox::new().seed(7));
    game.write(
        "fragile",
        "local M = Class() function M:Deinitialize() actor.ended = self:GetId() end return M",
    );
    game.exec("settings = {} for n = 1, 30 do settings['rule' .. n] = n end");
    game.exec(text);
    game.run("a", text).unwrap();
    game.run("b", text).unwrap();
    (0..6).for_each(|_| game.tick().unwrap());
    game.printed()
}

#[test]
fn every_process_plays_the_same_game() {
    const MODE: &str = "OVERLUA_TEST_TRANSCRIPT";
    if let Ok(mode) = std::env::var(MODE) {
        return transcript(mode == "on").iter().for_each(|line| println!("\n> {line}"));
    }
    let name = std::thread::current().name().map(str::to_owned).filter(|name| name != "main");
    let name = name.unwrap_or("mods::determinism::every_process_plays_the_same_game".into());
    let play = |mode: &str, zone: &str| {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args([&name, "--exact", "--nocapture"]).env(MODE, mode).env("TZ", zone);
        let output = command.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let text = String::from_utf8(output.stdout).unwrap();
        Vec::from_iter(text.lines().filter_map(|line| line.strip_prefix("> ")).map(String::from))
    };
    let here = transcript(true);
    assert_eq!(here.len(), 3 * 6 * 8);
    for zone in ["UTC0", "EAST-9", "WEST+5"] {
        assert_eq!(play("on", zone), here);
    }
    assert_ne!(play("off", "UTC0"), play("off", "UTC0"));
}
