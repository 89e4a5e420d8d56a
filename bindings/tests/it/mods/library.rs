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
