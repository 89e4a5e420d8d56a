//! Tables of other scopes behave like the real ones, but for writing.

use super::Game;
use crate::host::says;

/// A class library of the kind that keeps the hierarchy in metatables.
const CLASSES: &str = "
    local Object = {}
    Object.__index = Object
    function Object:extend()
        local class = {}
        for key, value in pairs(self) do
            if key:sub(1, 2) == '__' then class[key] = value end
        end
        class.__index, class.super = class, self
        return setmetatable(class, self)
    end
    function Object:is(class)
        local ancestor = getmetatable(self)
        while ancestor and ancestor ~= class do ancestor = getmetatable(ancestor) end
        return ancestor ~= nil and ancestor ~= false
    end
    function Object:__call(...) return Object.make(self, ...) end
    function Object.make(class, name) return setmetatable({ name = name }, class) end
    return Object";

const ON_CORE: &str = r#""depends": { "core": "1" },"#;

#[test]
fn a_stand_in_equals_its_table_on_either_side() {
    let mut game = Game::new();
    game.exec(
        "Suit = { HEARTS = {}, CLUBS = setmetatable({}, {}) }
        function real(name) return Suit[name] end
        function is(name, suit) return Suit[name] == suit and suit == Suit[name] end",
    );
    let text = "for name, suit in pairs(Suit) do
            assert(real(name) == suit and suit == real(name) and is(name, suit))
            assert(suit ~= {} and suit ~= Suit and not rawequal(real(name), suit))
        end
        assert(Suit.HEARTS ~= real('CLUBS') and getmetatable(Suit.HEARTS) == nil)";
    game.run("a", text).unwrap();
    game.exec("assert(getmetatable(Suit.HEARTS) == nil and next(Suit.HEARTS) == nil)");
}

#[test]
fn all_mods_get_one_stand_in_and_their_own_standard_functions() {
    let mut game = Game::new();
    game.exec("KEY, tools = {}, { load = load, strings = string, G = _G, set = rawset }");
    let text = "assert(tools.load == load and tools.strings == string and tools.G == _G)
        assert(not pcall(tools.set, tools, 'x', 1))
        actor.seen = actor.seen or { [KEY] = true }
        assert(actor.seen[KEY])";
    game.run("a", text).unwrap();
    game.run("b", text).unwrap();
}

#[test]
fn classes_derive_and_are_recognised_across_scopes() {
    let mut game = Game::new();
    game.write("classes", CLASSES);
    let core = "local Animal = require('host:classes'):extend()
        function Animal:speak() return self.name .. '!' end
        return Animal";
    game.run("core", core).unwrap();
    let text = "local Object, Animal = require('host:classes'), require('core:start')
        local Dog = Animal:extend()
        local Other = Object:extend()
        for _, made in ipairs{
            Dog('x'), Animal('x'), Object.make(Animal, 'x'), setmetatable({ name = 'x' }, Animal),
        } do
            assert(made:speak() == 'x!' and made:is(Animal) and made:is(Object))
            assert(not made:is(Other) and made:is(Dog) == (getmetatable(made) == Dog))
        end
        assert(Object.is(Animal, Object) and getmetatable(Animal) == Object)";
    game.add("user", ON_CORE, text, &crate::host::marking("user", None));
    game.load_one("user").unwrap();
}

#[test]
fn a_stand_in_as_a_metatable_has_its_tables_present_metamethods() {
    let mut game = Game::new();
    game.exec("Shown = {} function show(text) function Shown.__tostring() return text end end");
    let text = "local first = setmetatable({}, Shown)
        for _, text in ipairs{ 'one', 'two' } do
            show(text)
            local made = setmetatable({}, Shown)
            assert(tostring(made) == text and getmetatable(made) == getmetatable(first))
            assert(rawequal(getmetatable(made), getmetatable(setmetatable({}, Shown))))
        end";
    game.run("a", text).unwrap();
}

#[test]
fn the_hosts_raw_functions_see_through_a_stand_in_and_cannot_write_to_it() {
    let mut game = Game::new();
    game.exec(
        "local next, rawget, rawlen, rawset = next, rawget, rawlen, rawset
        config = { 'a', 'b', out = io.stdout, [io.open] = 1, deep = {} }
        function keys(t) local n = 0 for _ in next, t do n = n + 1 end return n end
        function peek(t, key) return rawget(t, key), rawlen(t) end
        function poke(t) rawset(t, 'x', 1) end",
    );
    let text = "assert(keys(config) == 3 and select(2, peek(config)) == 2)
        assert(not pcall(function() peek(config, 'deep').x = 1 end) and not pcall(poke, config))
        assert(config.x == nil)";
    game.run("a", text).unwrap();
}

#[test]
fn a_mods_metamethods_never_get_the_table_behind_a_stand_in() {
    let mut game = Game::new();
    game.exec("config = {} function keep(t) kept = t end");
    let text = "local calls = 0
        local function grab(...)
            calls = calls + 1
            for _, value in ipairs{ ... } do pcall(function() value.x = 1 end) end
        end
        keep(setmetatable({}, { __add = grab, __lt = grab, __concat = grab, __index = grab }))
        local _ = config + kept, kept + config, config < kept, kept .. config, kept[config]
        assert(calls == 5)";
    game.run("a", text).unwrap();
    game.exec("assert(next(config) == nil)");
}

#[test]
fn a_stand_in_finds_entries_under_either_key() {
    let mut game = Game::new();
    game.exec("A, B = {}, {} names = { [A] = 'a' } function name(key) names[key] = 'b' end");
    let text = "name(B)
        assert(names[A] == 'a' and names[B] == 'b' and rawget(names, A) == 'a')
        local count = 0
        for key, value in next, names do count = count + 1 assert(names[key] == value) end
        assert(count == 2)";
    game.run("a", text).unwrap();
}

#[test]
fn a_shared_table_is_the_same_for_everyone() {
    let mut game = Game::new();
    game.exec(
        "local overlua, list = require('overlua'), {}
        assert(overlua.Share(list) == list and overlua == require('overlua'))
        config = { list = list, closed = {} }",
    );
    game.run("core", "return require('overlua').Share{ n = 1 }").unwrap();
    let text = "table.insert(config.list, config.list)
        require('core:start').n = 2
        assert(not pcall(function() config.closed.x = 1 end))";
    game.add("user", ON_CORE, text, &crate::host::marking("user", None));
    game.load_one("user").unwrap();
    game.exec("assert(rawequal(config.list[1], config.list) and require('core:start').n == 2)");
    says(game.run("b", "require('overlua').Share(config)"), &["only that one can share it"]);
    says(game.run("b", "require('overlua').Share(1)"), &["must be a table"]);
    says(game.run("b", "config.x = 1"), &["b:start.lua:1", "`overlua.Share`"]);
}

#[test]
fn a_tail_call_through_a_stand_in_still_acts_as_the_mod() {
    let mut game = Game::new();
    let text = "function actor.start()
        return Timer.Start{ duration = 1, callback = print, iterations = 9 }
    end";
    game.run("a", text).unwrap();
    game.exec("timer = actor.start()");
    game.unload("a").unwrap();
    game.exec("assert(not timer:IsActive())");
}

#[test]
fn a_plain_module_that_a_mod_has_read_can_still_become_a_layer() {
    let mut game = Game::new();
    game.write(
        "plain",
        "local M = {} function M:armor() return M.Super.armor(self) + 1 end return M",
    );
    game.run("a", "require('host:plain')").unwrap();
    game.patch::<crate::host::Actor>("plain");
    assert_eq!(game.armor().unwrap(), 2);
}

#[test]
fn next_goes_through_a_view_as_pairs_does() {
    let text = "
        local function keys(...)
            local all = {}
            for key in ... do all[#all + 1] = key end
            return table.concat(all, ' ')
        end
        assert(next(map) == nil and select('#', next(map)) == 1)
        map.b, map.a, map.c = 2, 1, 3
        assert(keys(next, map) == 'a b c' and next(map, 'b') == 'c' and not pcall(next, map, 'z'))
        local pairs_seen = 0
        for _ in next, map do for _ in next, map do pairs_seen = pairs_seen + 1 end end
        for key in next, map do map[key] = nil collectgarbage() next(map) end
        assert(pairs_seen == 9 and next(map) == nil)
        bell.tones = { { 4, 5 } }
        assert(keys(next, bell.tones[1]) == '1 2' and select(2, next(bell.tones[1], 1)) == 5)";
    let mut game = Game::new();
    let mut host = crate::host::Host::with(|r| r.register::<Ledger>().map(drop), &[]);
    std::mem::swap(&mut game.host, &mut host);
    game.spawn::<Ledger>("bell");
    let text = format!("local map = bell.totals {text}");
    game.exec(&text);
    game.run("a", &text).unwrap();
}

#[derive(overlua::Class, Default)]
struct Ledger {
    #[property]
    totals: std::collections::HashMap<String, i32>,
    #[property]
    tones: Vec<Vec<i32>>,
}
