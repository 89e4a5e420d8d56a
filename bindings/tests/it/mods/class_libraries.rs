//! Three common kinds of class library, each with classes that one mod derives from another's.

use super::Game;
use crate::host::marking;

/// A class is a record, its instances share a dictionary, and a new method is pushed to subclasses.
const DICTIONARIES: &str = "
    local function spread(class, name, method)
        class.dictionary[name] = method
        for _, child in ipairs(class.children) do
            if child.declared[name] == nil then spread(child, name, method) end
        end
    end
    local function define(name, parent)
        local dictionary = {}
        dictionary.__index = dictionary
        local class = { name = name, super = parent, dictionary = dictionary, declared = {}, children = {} }
        class.static = setmetatable({}, { __index = function(_, key)
            local own = rawget(dictionary, key)
            if own == nil and parent then return parent.static[key] end
            return own
        end })
        return setmetatable(class, {
            __index = class.static,
            __tostring = function() return 'class ' .. name end,
            __call = function(self, ...) return self:new(...) end,
            __newindex = function(self, key, method) self.declared[key] = method spread(self, key, method) end,
        })
    end
    local Root = define('Root')
    function Root.static:new(...)
        local made = setmetatable({ class = self }, self.dictionary)
        made:init(...)
        return made
    end
    function Root.static:subclass(name)
        local child = define(name, self)
        for key, method in pairs(self.dictionary) do
            if key ~= '__index' then spread(child, key, method) end
        end
        self.children[#self.children + 1] = child
        return child
    end
    function Root.static:descends(other)
        return type(self.super) == 'table' and (self.super == other or self.super:descends(other))
    end
    function Root:is(class) return self.class == class or self.class:descends(class) end
    return function(parent) return (parent or Root):subclass('C') end";

/// A class is the metatable of its instances and of its subclasses.
const METATABLES: &str = "
    local Root = {}
    Root.__index = Root
    function Root:extend()
        local child = {}
        for key, value in pairs(self) do
            if key:find('__') == 1 then child[key] = value end
        end
        child.__index, child.super = child, self
        return setmetatable(child, self)
    end
    function Root:is(class)
        local above = getmetatable(self)
        while above do
            if above == class then return true end
            above = getmetatable(above)
        end
        return false
    end
    function Root:__call(...)
        local made = setmetatable({}, self)
        made:init(...)
        return made
    end
    return function(parent) return (parent or Root):extend() end";

/// A class starts as a deep copy of what it includes.
const COPIES: &str = "
    local function include(to, from, seen)
        if type(from) ~= 'table' then return from end
        if seen[from] then return seen[from] end
        seen[from] = to
        for key, value in pairs(from) do
            if to[key] == nil then to[key] = include({}, value, seen) end
        end
        return to
    end
    return function(parent)
        local class = include({}, parent or {}, {})
        class.__index, class.parent = class, function() return parent end
        function class:is(other)
            local above = class
            while above and above ~= other do above = above.parent() end
            return above ~= nil
        end
        return setmetatable(class, { __call = function(self, ...)
            local made = setmetatable({}, self)
            made:init(...)
            return made
        end })
    end";

const CORE: &str = "local class = require(LIBRARY)
    local Animal = class()
    Animal.sounds = { loud = '!' }
    function Animal:init(name) self.name = name end
    function Animal:speak() return self.name .. self.sounds.loud end
    function Animal:__tostring() return 'animal ' .. self.name end
    function Animal.__add(a, b) return a.name .. b.name end
    local zoo = {}
    return {
        Animal = Animal, pet = Animal('pet'), zoo = zoo,
        admit = function(one) zoo[#zoo + 1] = one return one:is(Animal) end,
    }";

const USER: &str = "local class, core = require(LIBRARY), require('core:start')
    local Animal = core.Animal
    local Dog, Rock = class(Animal), class()
    function Dog:init(name) Animal.init(self, name) self.tricks = 0 end
    function Dog:speak() return Animal.speak(self) .. '?' end
    function Rock:init() end
    local Puppy = class(Dog)
    local dog, puppy, cat = Dog('rex'), Puppy('pip'), Animal('tom')
    dog.tricks, cat.age = dog.tricks + 1, 3
    assert(dog:speak() == 'rex!?' and puppy:speak() == 'pip!?' and cat:speak() == 'tom!')
    assert(tostring(puppy) == 'animal pip' and dog + core.pet == 'rexpet' and core.pet + cat == 'pettom')
    assert(dog:is(Dog) and dog:is(Animal) and puppy:is(Animal) and cat:is(Animal), 'is')
    assert(core.pet:is(Animal) and not core.pet:is(Dog) and not cat:is(Dog) and not dog:is(Puppy), 'pet')
    assert(core.admit(puppy) and core.admit(cat) and not core.admit(Rock()), 'admit')
    assert(core.zoo[1] == puppy and core.zoo[1]:is(Dog) and core.zoo[2]:is(Animal), 'zoo')
    assert(not pcall(function() Animal.speak = nil end) and not pcall(function() core.pet.name = 1 end))
    return { Dog = Dog }";

const LATE: &str = "local class, Animal = require(LIBRARY), require('core:start').Animal
    local Dog = require('user:start').Dog
    local wolf = class(Dog)('grey')
    assert(wolf:speak() == 'grey!?' and wolf:is(Dog) and wolf:is(Animal), 'wolf')
    assert(require('core:start').admit(wolf))";

/// Each mod bundles the library, or all use the host's.
fn derive_across_mods(library: &str) {
    for name in ["'class'", "'host:class'"] {
        let mut game = Game::new();
        game.write("class", library);
        let mods = [
            ("core", "", CORE),
            ("user", r#""depends": { "core": "1" },"#, USER),
            ("late", r#""depends": { "core": "1", "user": "1" },"#, LATE),
        ];
        for (mod_name, keys, text) in mods {
            game.add(mod_name, keys, &text.replace("LIBRARY", name), &marking(mod_name, None));
            game.file(&format!("{mod_name}/class.lua"), library);
        }
        game.load().into_result().unwrap_or_else(|error| panic!("{name}: {error}"));
    }
}

#[test]
fn classes_with_dictionaries() {
    derive_across_mods(DICTIONARIES);
}

#[test]
fn classes_that_are_metatables() {
    derive_across_mods(METATABLES);
}

#[test]
fn classes_that_copy_their_parents() {
    derive_across_mods(COPIES);
}
