//! What a reload does to a module's tables, and how it matches the versions of a function.

use std::time::Duration;

use overlua::prelude::*;

use crate::host::{Actor, Host, module, says};

fn tick(host: &mut Host) -> Vec<String> {
    host.scripts.tick(&mut host.world, Duration::from_secs(1)).unwrap();
    host.printed()
}

/// A host with the event `bell`, and the actor `x`, whose class has the module `m`.
fn listening(modules: &[(&str, &str)]) -> Host {
    let mut host = Host::new(modules);
    host.scripts.set_global(&mut host.world, "bell", Event::<()>::new()).unwrap();
    host.bind::<Actor>("m");
    host.spawn::<Actor>("x");
    host
}

fn ring(host: &mut Host) -> Vec<String> {
    host.exec("bell:Broadcast()");
    host.printed()
}

#[test]
fn whatever_a_plain_file_starts_writes_to_the_modules_one_table() {
    for start in [
        "Timer.Start{ duration = 1, callback = function() M.n = M.n + 1 same = M end }",
        "later = function() M.n = M.n + 1 same = M end Timer.Start{ duration = 1, callback = function() later() end }",
        "Task.Start(nil, function(_, held) Task.Wait(1) held.n = held.n + 1 same = require 'm' end, M)",
        "require('list').add(M) Timer.Start{ duration = 1, callback = require('list').bump }",
    ] {
        let text = format!("local M = {{ n = 0 }} {start} return M");
        let list = "local last return { add = function(t) last = t end, bump = function()
            for key, n in pairs(last) do last[key] = n + 1 + #last end same = require 'm' end }";
        let mut host = Host::new(&[("m", &text), ("list", list)]);
        host.exec("m = require 'm'");
        (0..3).for_each(|_| host.reload("m", &text).unwrap());
        tick(&mut host);
        assert_eq!(host.eval::<(i32, bool)>("return m.n, same == m"), (1, true), "{start}");
    }
}

#[test]
fn a_module_that_is_also_a_global_stays_one_table_whether_or_not_a_reload_fails() {
    for name in ["Score", "Game.Score", "Game.rules.Score"] {
        let version = |step: &str| {
            format!(
                "{name} = {{ n = 0 }} local step = {step}
                 function {name}.add() {name}.n = {name}.n + step end return {name}"
            )
        };
        let mut host = Host::new(&[("m", &version("1"))]);
        host.exec("Game = { rules = {} } m = require 'm'");
        host.reload("m", &version("10")).unwrap();
        let look = format!("m.add() return m.n, rawequal(m, {name})");
        assert_eq!(host.eval::<(i32, bool)>(&look), (10, true));
        says(host.reload("m", &version("error('halfway')")), &["halfway"]);
        assert_eq!(host.eval::<(i32, bool)>(&look), (20, true));
    }
}

#[test]
fn a_file_that_comes_to_return_its_globals_leaves_them_as_they_are() {
    let mut host = Host::new(&[("m", "return {}")]);
    host.exec("require 'm'");
    host.reload("m", "return _G").unwrap();
    assert!(host.eval::<bool>("return rawget(_G, 'print') ~= nil and require 'm' == _G"));
}

#[test]
fn instances_get_the_new_methods_of_their_class_however_it_is_written() {
    let library = "return function()
        local class = { __methods = {} } class.__methods.__index = class.__methods
        class.__methods.class = class
        return setmetatable(class, { __newindex = class.__methods,
          __call = function() return setmetatable({}, class.__methods) end }) end";
    for (class, new) in [
        ("M.Item = {} local Item = M.Item Item.__index = Item", "setmetatable({}, M.Item)"),
        ("local Item = {} Item.__index = Item", "setmetatable({}, Item)"),
        ("local Item = {}", "setmetatable({}, { __index = Item })"),
        ("local Item = {} local meta = { __index = Item }", "setmetatable({}, meta)"),
        ("local Item = {}", "rawset(Item, '__index', Item) and setmetatable({}, Item)"),
        ("local Item = M", "rawset(M, '__index', M) and setmetatable({}, M)"),
        ("M.kinds = { Item = require('class')() } local Item = M.kinds.Item", "Item()"),
    ] {
        for start in ["{}", "Class()"] {
            let version = |price: i32, more: &str| {
                format!(
                    "local M = {start} {class} function Item:price() return {price} end {more}
                     function M.new() return {new} end return M"
                )
            };
            let first = version(1, "function Item:gone() end");
            let mut host = Host::new(&[("m", &first), ("class", library), ("bad", "")]);
            host.exec("a = require('m').new()");
            host.reload("m", &version(2, "")).unwrap();
            assert_eq!(host.eval::<i32>("return a:price()"), 2, "{start} {class}");
            host.exec("b = require('m').new()");
            host.reload("m", &version(3, "function Item:added() return 4 end")).unwrap();
            let look = "return a:price(), b:price(), a:added(), a.gone == nil and a.class == require('m').new().class";
            assert_eq!(host.eval::<(i32, i32, i32, bool)>(look), (3, 3, 4, true), "{class}");

            host.exec("require 'bad'");
            host.write("bad", "error('late')");
            host.write("m", &version(5, ""));
            says(host.scripts.reload_all(&mut host.world, ["m", "bad"]), &["late"]);
            assert_eq!(host.eval::<(i32, i32, i32, bool)>(look), (3, 3, 4, true), "{class}");
        }
    }
}

#[test]
fn a_subclass_in_the_same_file_keeps_its_base_and_may_gain_its_first_method() {
    let version = |more: &str| {
        module(&format!(
            "M.Item = {{}} M.Item.__index = M.Item function M.Item:price() return 1 end
             M.Gem = setmetatable({{}}, M.Item) M.Gem.__index = M.Gem {more}"
        ))
    };
    let mut host = Host::new(&[("m", &version(""))]);
    host.exec("m = require 'm' gem = setmetatable({}, m.Gem)");
    host.reload("m", &version("function M.Gem:price() return M.Item.price(self) + 8 end")).unwrap();
    let look = "return gem:price(), getmetatable(gem) == m.Gem, getmetatable(m.Gem) == m.Item";
    assert_eq!(host.eval::<(i32, bool, bool)>(look), (9, true, true));
}

#[test]
fn data_state_and_the_classes_of_other_files_are_not_overwritten() {
    let version = |word: &str| {
        module(&format!(
            "M.data = {{ word = '{word}' }} M.Base = require('lib').{word}
             local hero = {{ hp = 1, cry = function() end }} M.State = {{ hero = hero }}
             function M.hero() return hero end"
        ))
    };
    let lib = "local function class(n) local C = { f = function() return n end } C.__index = C return C end
        return { old = class(1), new = class(2) }";
    let mut host = Host::new(&[("m", &version("old")), ("lib", lib)]);
    host.exec("m = require 'm' data = m.data m.State.hero.hp = 7");
    host.reload("m", &version("new")).unwrap();
    let look =
        "return data.word .. m.data.word, m.State.hero.hp, require('lib').old.f(), m.Base.f()";
    assert_eq!(host.eval::<(String, i32, i32, i32)>(look), ("oldnew".into(), 7, 1, 2));
}

#[test]
fn locals_of_one_name_are_told_apart_by_the_functions_that_use_them() {
    let block = |name: &str, word: &str| {
        format!(
            "do local function run() print('{word}') end
             function M:{name}() bell:Add(self, run) end end "
        )
    };
    let mut host = listening(&[("m", &module(&block("mend", "mend 1")))]);
    host.exec("x:mend()");
    host.reload("m", &module(&(block("burn", "burn 2") + &block("mend", "mend 2")))).unwrap();
    assert_eq!(ring(&mut host), ["mend 2"]);
    host.exec("x:burn()");
    host.reload("m", &module(&(block("mend", "mend 3") + &block("burn", "burn 3")))).unwrap();
    assert_eq!(ring(&mut host), ["mend 3", "burn 3"]);
    host.reload("m", &module(&block("chill", "chill"))).unwrap();
    assert_eq!(ring(&mut host), ["mend 3", "burn 3"]);
}

#[test]
fn a_local_that_another_function_uses_now_is_still_followed() {
    let old =
        "local function run() print('old') end function M:Initialize() bell:Add(self, run) end";
    let mut host = listening(&[("m", &module(old))]);
    let new = "local function run() print('new') end function M:arm() bell:Add(self, run) end
        function M:Initialize() self:arm() end";
    host.reload("m", &module(new)).unwrap();
    assert_eq!(ring(&mut host), ["new"]);
}

#[test]
fn a_listener_outlasts_an_alias_and_keeps_its_function_when_its_names_part() {
    let hear = |word: &str| format!("function M:hear() print('{word}') end ");
    let mut host = listening(&[("m", &module(&(hear("1") + "M.alias = M.hear")))]);
    host.exec("bell:Add(x, x.hear) bell:Add(nil, x.hear)");
    host.reload("m", &module(&hear("2"))).unwrap();
    assert_eq!(ring(&mut host), ["2", "2"]);
    host.reload("m", &module(&(hear("3") + "M.alias = M.hear"))).unwrap();
    host.reload("m", &module(&(hear("4") + "function M:alias() print('other') end"))).unwrap();
    assert_eq!(ring(&mut host), ["3", "3"]);
}

#[test]
fn an_item_of_a_list_is_followed_only_while_the_list_keeps_its_length() {
    let version = |words: &[&str]| {
        let items = words.iter().map(|word| format!("function() print('{word}') end,"));
        module(&format!("M.steps = {{ {} }}", items.collect::<String>()))
    };
    let mut host = listening(&[("m", &version(&["a"]))]);
    host.exec("bell:Add(x, x.steps[1])");
    host.reload("m", &version(&["A"])).unwrap();
    host.reload("m", &version(&["first", "A2"])).unwrap();
    assert_eq!(ring(&mut host), ["A"]);
}

#[test]
fn a_listener_follows_its_method_to_the_parent_to_another_file_and_back() {
    let hear = |word: &str| format!("function M:hear() print('{word}') end");
    let child = |members: &str| format!("local M = Class('parent') {members} return M");
    let mut host = listening(&[("m", &child(&hear("child"))), ("parent", &module(""))]);
    host.exec("bell:Add(x, x.hear) bell:Add(nil, x.hear)");
    host.write("parent", &module(&hear("parent")));
    host.write("m", &child(""));
    host.scripts.reload_all(&mut host.world, ["m", "parent"]).unwrap();
    assert_eq!(ring(&mut host), ["parent"; 2]);
    host.reload("parent", &module(&hear("again"))).unwrap();
    assert_eq!(ring(&mut host), ["again"; 2]);

    host.write("parent", &module(""));
    host.write("m", &child(&hear("back")));
    host.scripts.reload_all(&mut host.world, ["m", "parent"]).unwrap();
    assert_eq!(ring(&mut host), ["back"]);
    host.write("shared", "return { hear = function() print('shared') end }");
    host.reload("m", &child("M.hear = require('shared').hear")).unwrap();
    assert_eq!(ring(&mut host), ["shared"]);
    host.exec("bell:Remove(x, x.hear) assert(not bell:IsBound())");
}
