//! `require`, `package`, `debug` and `_G`, as the libraries that modders bring use them.

use overlua::Sandbox;

use super::Game;
use crate::host::{Actor, marking, says};

/// Runs `text` beside `files`: as the host, as a confined host, as a mod and as a trusted mod.
fn everywhere(files: &[(&str, &str)], text: &str) {
    for is_confined in [false, true] {
        let mut game =
            Game::with(|builder| builder.sandbox(Sandbox::new().host_scripts(is_confined)));
        files.iter().for_each(|(name, text)| game.write(name, text));
        game.write("start", text);
        game.exec("require('start')");
        let mut game = Game::with(|builder| builder.sandbox(Sandbox::new().mods(is_confined)));
        files.iter().for_each(|(name, text)| game.file(&format!("a/{name}.lua"), text));
        game.run("a", text).unwrap();
    }
}

#[test]
fn a_slash_stands_for_a_dot() {
    let files = [("lib/json/init", "return {}"), ("child", "return Class('lib/json')")];
    let text = "local json = require('lib/json')
        assert(json == require('lib.json') and json == require('lib/json/init') and require('child'))
        assert(package.loaded['lib/json'] == json and package.loaded['lib.json'] == json)
        assert(not pcall(require, '/lib/json') and not pcall(require, 'lib/../lib/json'))";
    everywhere(&files, text);
}

#[test]
fn a_file_may_announce_itself_in_package_loaded() {
    let files = [
        ("ping", "local M = {} package.loaded[...] = M M.other = require('pong') return M"),
        ("pong", "local M = {} package.loaded[...] = M M.other = require('ping')"),
        ("broken", "package.loaded[...] = {} error('no')"),
    ];
    let text = "assert(require('ping').other == require('pong'))
        assert(require('pong').other == package.loaded.ping)
        assert(not pcall(require, 'broken') and not pcall(require, 'broken'))";
    everywhere(&files, text);
}

#[test]
fn scripts_replace_remove_and_preload_modules() {
    let files = [("count", "runs = (runs or 0) + 1 return runs"), ("real", "return 'file'")];
    let text = "assert(require('count') == 1 and require('count') == 1)
        package.loaded.count = nil
        assert(require('count') == 2 and package.loaded.count == 2)
        package.loaded.count = 'mock'
        assert(require('count') == 'mock')
        local loads = 0
        function package.preload.real(name) loads = loads + 1 return name .. '!' end
        package.preload['a/b'] = function() end
        assert(require('real') == 'real!' and require('real') == 'real!' and loads == 1)
        assert(require('a/b') == true and require('string') == string)
        package.preload.real, package.loaded.real = nil, nil
        assert(require('real') == 'file' and #package.config > 0 and #package.path > 0)";
    everywhere(&files, text);
}

#[test]
fn a_file_wins_over_a_standard_library_and_over_overluas() {
    let files = [("debug", "return 'mine'"), ("overlua", "return 'also'")];
    everywhere(&files, "assert(require('debug') == 'mine' and require('overlua') == 'also')");
    everywhere(&[], "assert(require('overlua').Share and require('debug') == debug)");
}

#[test]
fn every_standard_library_can_be_required() {
    let text = "for _, name in ipairs{ 'bit', 'coroutine', 'math', 'os', 'table', 'utf8' } do
            assert(_G[name] == nil or require(name) == _G[name], name)
        end
        assert(require('package') == package or require('package').path == package.path)";
    everywhere(&[], text);
}

#[test]
fn a_missing_module_says_that_a_mods_search_path_has_no_effect() {
    let mut game = Game::new();
    let error = says(game.run("a", "require('json')"), &["not found"]);
    assert!(!error.message().contains("package.path"), "{error}");
    let text = "package.path = package.path .. ';lib/?.lua' require('json')";
    says(game.run("a", text), &["not found", "name the module from the top folder"]);
}

#[test]
fn a_mods_package_is_its_own() {
    let mut game = Game::new();
    game.write("config", "return 1");
    game.run("a", "package.loaded.config, package.preload.extra = 2, print").unwrap();
    game.run("b", "assert(require('host:config') == 1 and not package.loaded.config)").unwrap();
    game.exec("assert(require('config') == 1 and not pcall(require, 'extra'))");
}

#[test]
fn package_loaded_follows_a_reload_and_cannot_run_a_layer_again() {
    let mut game = Game::new();
    let circular = |name: &str, other: &str| {
        format!(
            "local M = Class() package.loaded[...] = M require('{other}') M.name = '{name}' return M"
        )
    };
    game.write("number", "return 1");
    game.write("ping", &circular("old", "pong"));
    game.write("pong", &circular("pong", "ping"));
    game.exec("ping = require('ping') require('number')");
    game.host.reload("number", "return 2").unwrap();
    game.host.reload("ping", &circular("new", "pong")).unwrap();
    game.exec(
        "assert(package.loaded.number == 2 and require('ping') == ping and ping.name == 'new')",
    );
    game.write("layer", &marking("layer", None));
    game.patch::<Actor>("layer");
    game.fails("package.loaded.layer = nil require('layer')", &["have the host reload it"]);
    game.exec("assert(require('layer').trail)");
}

#[test]
fn debug_gives_tracebacks_names_and_lines() {
    let text = "local function inner() error('boom') end
        local _, trace = xpcall(function() inner() end, debug.traceback)
        assert(trace:find('boom\\nstack traceback:') and trace:find('start.lua:2:'), trace)
        assert(not trace:find('[overlua', 1, true), trace)
        local function caller() return debug.getinfo(2, 'Sl').currentline end
        assert(caller() == 6 and select(2, pcall(function() return (caller()) end)) == 6)
        local info = debug.getinfo(1)
        assert(info.what == 'main' and info.short_src:find('start.lua') and info.func == nil)
        assert(debug.getinfo(inner).linedefined == 1 and debug.getinfo(500) == nil)
        assert(debug.traceback(inner) == inner and debug.traceback():find('^stack traceback:'))
        local thread = coroutine.create(inner)
        coroutine.resume(thread)
        assert(debug.traceback(thread):find('start.lua:1:') and debug.getinfo(thread, 1).currentline == 1)
        assert(select(2, pcall(debug.getinfo, 1, 'f')):find('only names and lines'))";
    everywhere(&[], text);
}

#[test]
fn a_mod_guards_and_lists_its_globals() {
    let text = "assert(getmetatable(_G) == nil)
        local guard = { __index = function(_, name) error('undeclared ' .. name, 2) end }
        assert(setmetatable(_G, guard) == _G and getmetatable(_G) == guard)
        getmetatable(_G).__newindex = guard.__index
        assert(type(Spawn) == 'function' and rawget(_G, 'level') == 1 and rawget(_G, 'x') == nil)
        assert(select(2, pcall(function() return x end)) == 'a:start.lua:6: undeclared x')
        assert(select(2, pcall(function() x = 1 end)) == 'a:start.lua:7: undeclared x')
        level = 2
        rawset(_G, 'mine', 3)
        local seen = {}
        for name, value in pairs(_G) do assert(seen[name] == nil) seen[name] = value end
        assert(seen.level == 2 and seen.mine == 3 and seen.Timer == Timer and seen.print == print)
        for name in next, _G do assert(seen[name] ~= nil) seen[name] = nil end
        assert(next(seen) == nil)";
    for is_confined in [true, false] {
        let mut game = Game::with(|builder| builder.sandbox(Sandbox::new().mods(is_confined)));
        game.exec("level = 1");
        game.run("a", text).unwrap();
        game.exec("assert(level == 1 and x == nil)");
    }
    Game::new().run("a", "for name in pairs(_G) do assert(name ~= 'io') end").unwrap();
}

#[test]
fn a_mod_extends_its_own_strings() {
    let mut game = Game::new();
    let text = "local strings = getmetatable('')
        function strings.__index(text, key)
            return type(key) == 'number' and string.sub(text, key, key) or string[key]
        end
        strings.__mod, strings.__call, strings.__mul = string.format, string.sub, string.rep
        assert(('abc')[2] == 'b' and ('abc'):upper() == 'ABC')
        assert('%d!' % 3 == '3!' and ('abc')(2) == 'bc' and 'ab' * 2 == 'abab')";
    game.run("a", text).unwrap();
    let untouched = "assert(('abc')[2] == nil and '7' % 4 == 3 and not pcall('abc', 2))
        assert('a' * setmetatable({}, { __mul = function() return 1 end }) == 1)
        assert(select(2, pcall(function() return 'a' % 1 end)):find(':3: attempt to perform'))";
    game.exec(untouched);
    game.run("b", untouched).unwrap();
    says(game.run("c", "getmetatable('').__tostring = print"), &["cannot give strings"]);
}
