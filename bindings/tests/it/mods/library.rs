//! The sandbox's standard library, where it cannot be compared with stock Lua's results.

use super::Game;
use crate::host::says;

#[test]
fn a_seed_repeats_its_numbers() {
    let text = "local function draws(...)
            local first, second = math.randomseed(...)
            return math.random(1e9) .. ' ' .. math.random(1e9), first, second
        end
        assert(draws(7) == draws(7.0) and draws(7) == draws(7, 0) and draws(7) ~= draws(7, 1))
        local numbers, first, second = draws()
        assert(numbers ~= draws() and numbers == draws(first, second))
        assert(not math.maxinteger or draws(math.maxinteger) ~= draws(math.maxinteger - 1))
        assert(not pcall(math.randomseed, {}) and not pcall(math.random, 1, 2, 3))";
    Game::new().run("a", text).unwrap();
}

#[test]
fn a_request_that_no_lua_can_serve_is_an_error_and_no_stop() {
    let text = "assert(select(2, pcall(string.rep, 'x', 2 ^ 40)):find('too large'))
        assert(select(2, pcall(table.unpack, {}, 1, 1e9)):find('too many results'))";
    Game::new().run("a", text).unwrap();
}

#[test]
fn a_level_of_two_points_at_the_mod_through_a_stand_in() {
    let mut game = Game::new();
    game.write("check", "return { positive = function() error('not positive', 2) end }");
    let error = says(game.run("a", "\nrequire('host:check').positive(0)"), &[]);
    assert!(error.message().contains("a:start.lua:2: not positive"), "{error}");
}

#[test]
#[cfg(not(feature = "luajit"))] // It has no `<close>`.
fn a_failed_coroutine_closes_its_variables_when_it_is_closed() {
    let text = "local closed = false
        local thread = coroutine.create(function()
            local _ <close> = setmetatable({}, { __close = function() closed = true end })
            error('failed', 0)
        end)
        assert(not coroutine.resume(thread) and not closed)
        assert(select(2, coroutine.close(thread)) == 'failed' and closed)";
    let mut game = Game::new();
    game.exec(text);
    game.run("a", text).unwrap();
    game.exec(text);
}

#[test]
#[cfg(not(feature = "luajit"))] // It has no `<close>`.
fn closing_a_stopped_coroutine_does_not_resume_its_loop() {
    let mut game =
        Game::with(|builder| builder.sandbox(overlua::Sandbox::new().instructions(50_000)));
    let text = "local function spin() while true do end end
        function actor.hang() local _ <close> = setmetatable({}, { __close = spin }) spin() end
        function actor.start() actor.own = coroutine.create(actor.hang) coroutine.resume(actor.own) end
        function actor.finish() return coroutine.close(actor.own) end";
    game.run("a", text).unwrap();
    game.fails("actor.start()", &["was stopped"]);
    game.fails("hosts = coroutine.create(actor.hang) coroutine.resume(hosts)", &["was stopped"]);
    game.exec("assert(not actor.finish() and not coroutine.close(hosts))");
}

/// Runs `text` as a mod, in which `fails(body, part)` checks for an error at the body's own line.
fn run_failing(text: &str) {
    let start = "local function fails(body, part) local ok, problem = pcall(body) \
        local place = 'a:start.lua:' .. debug.getinfo(body, 'S').linedefined .. ': ' \
        assert(not ok and problem:find(place, 1, true) == 1 and problem:find(part, 1, true), \
            place .. tostring(problem)) end\n";
    Game::new().run("a", &format!("{start}{text}")).unwrap();
}

#[test]
fn the_librarys_errors_point_at_the_mods_line() {
    run_failing(
        "fails(function() math.random(0.5) end, 'no integer representation')
        fails(function() math.random(2, 1) end, 'interval is empty')
        fails(function() math.randomseed('x') end, 'number expected')
        fails(function() string.rep() end, 'string expected')
        fails(function() string.rep('x', 2 ^ 40) end, 'too large')
        fails(function() string.find('a', '[') end, 'malformed pattern')
        fails(function() string.gsub('a', '.', { a = {} }) end, 'invalid replacement')
        fails(function() table.concat({ {} }) end, 'invalid value')
        fails(function() table.insert({}, 1, 2, 3) end, 'wrong number of arguments')
        fails(function() setmetatable({}, { __gc = print }) end, '__gc')
        fails(function() rawset(actor, 'x', 1) end, 'rawset')
        fails(function() load({}) end, 'function expected')
        fails(function() getmetatable() end, 'value expected')
        fails(function() collectgarbage('stop') end, 'collector')
        fails(function() coroutine.wrap(1) end, 'function expected')
        fails(function() coroutine.resume(1) end, 'thread expected')
        fails(function() xpcall(print) end, 'got no value')",
    );
}

#[test]
fn random_numbers_cover_their_interval_and_no_more() {
    let text = "local function range(...)
            local least, most = math.huge, -math.huge
            for _ = 1, 300 do
                local drawn = math.random(...)
                least, most = math.min(least, drawn), math.max(most, drawn)
            end
            return least, most
        end
        assert(table.concat({ range(3) }, ' ') == '1 3' and table.concat({ range(-2, 2) }, ' ') == '-2 2')
        local least, most = range()
        assert(least >= 0 and least < 0.1 and most > 0.9 and most < 1)
        least, most = range(math.mininteger or -2 ^ 52, math.maxinteger or 2 ^ 52)
        assert(least < -2 ^ 50 and most > 2 ^ 50 and math.random(0) ~= math.random(0))";
    Game::new().run("a", text).unwrap();
}

#[test]
fn load_takes_a_reader_a_mode_and_an_environment() {
    let text = "mine = 5
        assert(load(('return mine + 1'):gmatch('.'))() == 6)
        assert(load('return mine', 'name', 't', { mine = 1 })() == 1)
        assert(select(2, load('return 1', 'name', 'b')):find('text chunk'))
        assert(select(2, load(function() return {} end)):find('must return a string'))
        assert(select(2, load(function() error('dry', 0) end)) == 'dry')
        assert(select(2, pcall(load('error(\"here\")', 'name'))) == 'a:(load):1: here')";
    Game::new().run("a", text).unwrap();
}

#[test]
fn unpack_keeps_to_its_bounds() {
    let mut game = Game::new();
    game.exec("letters = { 'a', 'b', 'c' } bell.names = letters");
    let text = "for _, list in ipairs{ { 'a', 'b', 'c' }, letters, bell.names } do
            assert(select('#', table.unpack(list, 2, 5)) == 4 and select('#', table.unpack(list, 3, 2)) == 0)
            assert(table.concat({ table.unpack(list, 2) }) == 'bc')
        end
        assert(select('#', table.unpack(setmetatable({}, { __len = function() return 1e9 end }), 1, 2)) == 2)";
    game.run("a", text).unwrap();
}
