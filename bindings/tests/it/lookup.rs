//! What a name on an object finds, as fields and layers change.

use overlua::prelude::*;

use crate::host::{Actor, ActorFunctions, Goblin, Host, Knight, marking, module};

#[derive(Class, Default)]
struct Gauge {
    #[property]
    on: bool,
    #[property]
    small: u8,
    #[property]
    health: f64,
    #[property]
    ratio: f32,
    #[property]
    label: Option<String>,
    #[property(readonly)]
    serial: i32,
    #[property]
    a_name_that_is_too_long_for_lua_to_keep_only_one_copy_of: i32,
}

fn gauged() -> Host {
    let mut host = Host::with(|registry| registry.register::<Gauge>().map(drop), &[]);
    host.spawn::<Gauge>("gauge");
    host
}

fn tinted(tint: &str) -> String {
    module(&format!("M.tint = '{tint}' function M:word() return '{tint}' end"))
}

#[test]
fn members_follow_each_change_of_layers_on_objects_that_lua_has_used() {
    let mut host = Host::new(&[]);
    ["class", "own", "fix"].iter().for_each(|name| host.write(name, &tinted(name)));
    let goblin = host.spawn::<Goblin>("x");
    host.spawn::<Goblin>("other");
    let mut expect = |change: &mut dyn FnMut(&mut Host), own: &str, others: &str| {
        change(&mut host);
        for (object, tint) in [("x", own), ("other", others)] {
            let read = format!(
                "return tostring({object}.tint), {object}.word and {object}:word() or 'nil'"
            );
            assert_eq!(host.eval::<(String, String)>(&read), (tint.into(), tint.into()));
        }
    };
    let mut layers = Vec::new();
    expect(&mut |_| {}, "nil", "nil");
    expect(&mut |host| layers.push(host.bind::<Actor>("class")), "class", "class");
    expect(
        &mut |h| layers.push(h.scripts.bind_object(&mut h.world, goblin, "own").unwrap()),
        "own",
        "class",
    );
    expect(&mut |host| layers.push(host.patch::<Goblin>("fix")), "fix", "fix");
    expect(&mut |host| layers[2].suspend(&mut host.world).unwrap(), "own", "class");
    expect(&mut |host| host.reload("own", &tinted("new")).unwrap(), "new", "class");
    expect(&mut |host| host.reload("own", &module("")).unwrap(), "class", "class");
    expect(&mut |host| layers[0].restore(&mut host.world).unwrap(), "nil", "nil");
    expect(&mut |host| layers[2].resume(&mut host.world).unwrap(), "fix", "fix");
}

#[test]
fn a_script_field_hides_a_layers_member_on_one_object_until_it_is_nil() {
    let mut host = Host::new(&[("m", &tinted("red")), ("fix", &tinted("blue"))]);
    host.bind::<Actor>("m");
    host.exec(
        "local x, y = Spawn(Native.Actor), Spawn(Native.Actor)
         x.tint, x.word = false, function() return 'own' end
         assert(x.tint == false and x:word() == 'own' and y.tint == 'red' and y:word() == 'red')
         x:AddLayer('fix')
         assert(x.tint == false and x:word() == 'own')
         x.tint, x.word = nil, nil
         assert(x.tint == 'blue' and x:word() == 'blue')",
    );
}

#[test]
fn a_modules_data_is_read_as_it_is_now_even_if_false_or_changed_in_type() {
    let mut host = Host::new(&[
        ("low", "return { flag = true }"),
        ("m", &module("M.flag, M.list = false, {}")),
    ]);
    host.bind::<Actor>("low");
    host.patch::<Actor>("m");
    host.exec(
        "local M, x = require 'm', Spawn(Native.Actor)
         assert(x.flag == false and x.list == M.list)
         for _, value in ipairs { 1, 'text', true, {}, print, false } do
           M.flag = value
           assert(x.flag == value)
         end
         assert(x.late == nil)
         function M:late() return self end
         assert(x:late() == x)",
    );
}

#[test]
fn any_value_is_a_key_of_a_script_field_and_pairs_lists_only_those() {
    let mut host = Host::new(&[("m", &tinted("red"))]);
    host.bind::<Actor>("m");
    host.exec(
        "local x = Spawn(Native.Actor)
         local keys = { 0, 1, 2, -1, 1.5, true, false, x, print, {}, '', 'health\\0', '\\255' }
         for i, key in ipairs(keys) do assert(x[key] == nil) x[key] = i end
         for i, key in ipairs(keys) do assert(x[key] == i) end
         x.health = 1
         local count = 0
         for _ in pairs(x) do count = count + 1 end
         assert(count == #keys and x[nil] == nil and x[0 / 0] == nil)
         assert(not pcall(function() x[nil] = 1 end))",
    );
}

#[test]
fn one_piece_of_code_reads_a_name_as_each_class_has_it() {
    gauged().exec(
        "local goblin, knight = Spawn(Native.Goblin), Spawn(Native.Knight)
         local function set(object, value) object.health, object.rage = value, value + 1 end
         for i = 1, 300 do
           for _, object in ipairs { goblin, knight, gauge } do
             set(object, i)
             assert(object.health == i and object.rage == i + 1)
           end
         end
         assert(rawget(goblin, 'rage') == nil and rawget(knight, 'rage') == 301)
         assert(pcall(set, gauge, 0.5) and not pcall(set, knight, 0.5))
         gauge.heal = 1
         assert(not pcall(function() knight.heal = 1 end))",
    );
}

#[test]
fn each_kind_of_property_takes_only_its_own_values_and_never_becomes_a_field() {
    let mut host = gauged();
    host.exec(
        "gauge.on, gauge.small, gauge.health, gauge.ratio, gauge.label = true, 255.0, 3, 0.1, 'x'
         gauge.label = nil
         local long = 'a_name_that_is_too_long_for_lua_' .. ('to_keep_only_one_copy_of'):lower()
         gauge[long] = 4
         assert(gauge[long] == 4)",
    );
    for (name, values) in [
        ("on", &["nil", "1", "'true'"][..]),
        ("small", &["256", "-1", "1.5", "0/0", "'1'", "true", "nil", "gauge"]),
        ("health", &["'1'", "false", "nil", "{}"]),
        ("label", &["1", "false"]),
        ("serial", &["0", "1", "nil"]),
    ] {
        for value in values {
            host.fails(&format!("gauge.{name} = {value}"), &[&format!("Gauge.{name}")]);
        }
    }
    let seen = host.eval(
        "return gauge.on, gauge.small, gauge.health, gauge.ratio, gauge.label, next(gauge) == nil",
    );
    assert_eq!((true, 255_u8, 3.0, f64::from(0.1_f32), None::<String>, true), seen);
}

#[test]
fn no_name_of_a_function_or_of_the_binder_can_be_assigned_on_an_object() {
    let mut host = Host::new(&[("m", &marking("m", None))]);
    host.exec("plain, scripted = Spawn(Native.Goblin), Spawn(Native.Goblin, { module = 'm' })");
    for object in ["plain", "scripted"] {
        for name in ["heal", "trail", "armor", "bounty", "GetId", "Destroy", "Super"] {
            for value in ["print", "1", "nil"] {
                host.fails(&format!("{object}.{name} = {value}"), &["cannot be assigned"]);
            }
        }
    }
}

#[test]
fn an_object_that_is_used_as_a_large_map_still_guards_its_members() {
    let mut host = Host::new(&[]);
    host.spawn::<Actor>("x");
    host.exec("for i = 1, 3000 do x['key' .. i] = i end x.health = 2 assert(x.key3000 == 3000)");
    host.fails("x.heal = 1", &["cannot be assigned"]);
    host.fails("x.health = 'x'", &["Actor.health"]);
}

#[test]
fn a_method_that_is_read_from_its_class_always_reaches_the_top_layer() {
    let mut host = Host::new(&[("m", &marking("m", None))]);
    host.spawn::<Goblin>("goblin");
    host.spawn::<Knight>("knight");
    host.exec("trail = Native.Actor.trail");
    let check = "assert(trail(knight) == 'Actor') return trail(goblin)";
    assert_eq!(host.eval::<String>(check), "Goblin Actor");
    let layer = host.patch::<Goblin>("m");
    assert_eq!(host.eval::<String>(check), "m Goblin Actor");
    layer.restore(&mut host.world).unwrap();
    assert_eq!(host.eval::<String>(check), "Goblin Actor");
}

#[test]
fn an_override_that_is_assigned_after_its_file_has_returned_reaches_no_caller() {
    let mut host = Host::new(&[("m", &marking("m", None))]);
    host.bind::<Actor>("m");
    let actor = host.spawn::<Actor>("x");
    host.exec("local M = require 'm' function M:trail() return 'late' end function M:armor() return 9 end");
    assert_eq!(host.trail(actor), "m Actor");
    assert_eq!(host.world.get_mut(actor).unwrap().armor().unwrap(), 1);
    assert_eq!(host.eval::<i32>("return x:armor()"), 1);
}

#[test]
fn a_hot_loop_sees_members_come_and_go_at_once() {
    let mut host = Host::new(&[("m", &module("M.tint = 1 function M:armor() return 2 end"))]);
    host.exec(
        "local x, layer, on = Spawn(Native.Actor), nil, false
         for i = 1, 2000 do
           if i % 600 == 300 then layer, on = x:AddLayer('m'), true end
           if i % 600 == 0 then layer:Restore() on = false end
           x.health = i
           assert((x.tint == 1) == on and x:armor() == (on and 2 or 1) and x.health == i, i)
         end",
    );
}

#[test]
fn a_first_write_after_a_change_of_layers_reaches_the_property() {
    let mut host = Host::new(&[("a", &tinted("a")), ("b", &tinted("b"))]);
    let actor = host.spawn::<Actor>("x");
    host.scripts.bind_object(&mut host.world, actor, "a").unwrap();
    host.exec("x.health = 1");
    assert_eq!(host.world.get(actor).unwrap().health, 1);
    host.patch::<Actor>("b");
    host.exec("x.health = 2 assert(next(x) == nil and tostring(x) == 'Actor#1')");
    assert_eq!(host.world.get(actor).unwrap().health, 2);
}

#[test]
fn a_live_object_stays_one_value_with_its_fields_and_its_metatable() {
    let mut host = Host::new(&[("m", &tinted("m"))]);
    let actor = host.spawn::<Actor>("x");
    host.exec("x.note, keys, x = 1, setmetatable({ [x] = true }, { __mode = 'k' }), nil");
    host.patch::<Actor>("m");
    host.exec("collectgarbage() collectgarbage()");
    host.scripts.set_global(&mut host.world, "x", actor).unwrap();
    host.exec("assert(keys[x] and x.note == 1 and x:IfAlive() == x and x:Cast('Actor') == x)");
    host.exec("assert(not pcall(setmetatable, x, {}) and type(getmetatable(x)) ~= 'table')");
}

#[test]
fn a_function_from_a_class_or_an_unscripted_object_always_reaches_the_top_layer() {
    let mut host = Host::new(&[("m", &marking("m", None))]);
    host.spawn::<Goblin>("goblin");
    host.spawn::<Knight>("knight");
    host.exec("by_class, by_object = Native.Actor.trail, knight.trail");
    let check = "assert(by_class(goblin) == by_object(goblin), by_object(goblin))
        assert(by_class(knight) == 'Actor', by_class(knight))
        return by_class(goblin)";
    assert_eq!(host.eval::<String>(check), "Goblin Actor");
    let layer = host.patch::<Goblin>("m");
    assert_eq!(host.eval::<String>(check), "m Goblin Actor");
    layer.restore(&mut host.world).unwrap();
    assert_eq!(host.eval::<String>(check), "Goblin Actor");
}

#[test]
fn a_function_without_a_receiver_that_a_script_has_kept_always_reaches_the_top_layer() {
    let mut host = Host::new(&[("m", &module("function M.bounty() return 7 end"))]);
    let both = "return before(1), during(1)";
    host.exec("before = Native.Actor.bounty");
    let layer = host.patch::<Actor>("m");
    host.exec("during = Native.Actor.bounty");
    assert_eq!(host.eval::<(i32, i32)>(both), (7, 7));
    layer.restore(&mut host.world).unwrap();
    assert_eq!(host.eval::<(i32, i32)>(both), (10, 10));
}

/// Calls one method of a global so often that Overlua may give the object a quicker way to it.
fn heat(host: &mut Host, global: &str) {
    host.exec(&format!("for _ = 1, 1000 do {global}:word() end"));
}

#[test]
fn an_object_whose_methods_are_called_often_reads_as_any_other() {
    let mut host = Host::new(&[("m", &tinted("red"))]);
    host.bind::<Actor>("m");
    for (global, health) in [("a", 1), ("b", 2)] {
        host.spawn::<Goblin>(global);
        host.exec(&format!("{global}.health, {global}.target = {health}, {global}"));
    }
    for global in ["a", "b", "a"] {
        heat(&mut host, global);
        host.exec(
            "for _ = 1, 1000 do
               assert(a.health == 1 and b.health == 2 and a.target == a and b.target == b)
               assert(a.tint == 'red' and a.absent == nil and a[1] == nil and next(a) == nil)
               assert(getmetatable(a) == getmetatable(b) and tostring(a) == 'Goblin#1')
             end",
        );
    }
    heat(&mut host, "a");
    host.fails("a.heal = 1", &["cannot be assigned"]);
    host.exec("a.word = function() return 'own' end assert(a:word() == 'own') a.word = nil");
}

#[test]
fn an_object_whose_methods_are_called_often_follows_its_layers_and_dies() {
    let mut host = Host::new(&[("m", &tinted("red")), ("fix", &tinted("blue"))]);
    host.bind::<Actor>("m");
    host.spawn::<Goblin>("x");
    type Change = fn(&mut Host);
    let changes: [(Change, &str); 5] = [
        (|host| host.exec("layer = x:AddLayer('fix')"), "blue"),
        (|host| host.exec("layer:Restore()"), "red"),
        (|host| host.reload("m", &tinted("green")).unwrap(), "green"),
        (|host| host.exec("require('m').more = x.word assert(x:more() == 'green')"), "green"),
        (|host| drop(host.patch::<Goblin>("fix")), "blue"),
    ];
    for (change, word) in changes {
        heat(&mut host, "x");
        change(&mut host);
        assert_eq!(host.eval::<String>("return x:word()"), word);
    }
    heat(&mut host, "x");
    host.exec("x:Destroy() y = Spawn(Native.Goblin)");
    heat(&mut host, "y");
    host.fails("x:word()", &["Goblin#1"]);
    host.fails("return x.health", &["Goblin#1"]);
}

#[test]
fn a_kept_native_function_gives_the_results_of_any_layer_above_it() {
    let text = module("function M:take_damage(n) return M.Super.take_damage(self, n) + 100 end");
    let mut host = Host::new(&[("m", &text)]);
    host.spawn::<Actor>("x");
    host.exec("hit = x.take_damage");
    host.patch::<Actor>("m");
    assert_eq!(host.eval::<(i32, i32)>("return select('#', hit(x, 3)), hit(x, 3)"), (1, 102));
}
