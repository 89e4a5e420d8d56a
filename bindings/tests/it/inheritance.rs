//! What a module inherits through `__index`, and `HasSuper`.

use overlua::prelude::*;

use crate::host::{Actor, Host, marking, module, says, warnings};

fn base(word: &str) -> String {
    format!(
        "local B = {{ speed = 3 }} B.__index = B
         function B:trail() return '{word}' end function B:word() return '{word}' end
         function B:Initialize() print('{word}') end return B"
    )
}

#[test]
fn overrides_helpers_and_hooks_are_inherited_and_follow_reloads_of_the_base() {
    for table in [
        "setmetatable({}, B)",
        "setmetatable({}, { __index = setmetatable({}, { __index = B }) })",
        "setmetatable({}, { __index = function(_, key) return B[key] end })",
        "(function(...) local all = { ... } return setmetatable({}, { __index = function(t, key)
           for _, one in ipairs(all) do if one[key] then t[key] = one[key] return one[key] end end
           error('no ' .. key) end }) end)({}, B)",
    ] {
        let text = format!(
            "local B = require 'base' local M = {table} function M:armor() return 5 end return M"
        );
        let fix = module("function M:word() return 'fix ' .. M.Super.word(self) end");
        let mut host = Host::new(&[("base", &base("old")), ("m", &text), ("fix", &fix)]);
        host.exec("require 'm'");
        let x = host.world.spawn_with(Actor::default(), Spawn::new().module("m")).unwrap();
        assert_eq!((host.trail(x), host.printed()), ("old".into(), vec!["old".into()]), "{table}");
        host.exec("trailed:AddLayer('fix')");
        let look = "return trailed:word(), trailed:armor()";
        assert_eq!(host.eval::<(String, i32)>(look), ("fix old".into(), 5));

        host.reload("base", &base("new")).unwrap();
        assert_eq!(host.trail(x), "new");
        host.reload("m", &text).unwrap();
        let failing =
            base("bad").replace("return B", "function B:OnReload() error('no') end return B");
        host.write("base", &failing);
        says(host.scripts.reload_all(&mut host.world, ["base", "m"]), &["no"]);
        assert_eq!(host.trail(x), "new");
        assert_eq!(host.eval::<(String, i32)>(look), ("fix new".into(), 5));
    }
}

#[test]
fn the_nearest_field_wins_and_inherited_data_is_read_from_its_table() {
    let text = "local B = require 'base'
        return setmetatable({ trail = function(self) return 'm ' .. B.trail(self) end }, B)";
    let mut host = Host::new(&[("base", &base("base")), ("m", text)]);
    host.bind::<Actor>("m");
    let x = host.spawn::<Actor>("x");
    assert_eq!(host.trail(x), "m base");
    assert_eq!(host.eval::<i32>("require('base').speed = 4 return x.speed"), 4);
}

#[test]
fn a_base_from_class_brings_its_parents_but_not_the_binders_names() {
    let base = "local M = Class('top') function M:armor() return 4 end return M";
    let top = module("function M:trail() return 'top' end");
    let text = "return setmetatable({}, { __index = require 'base' })";
    let mut host = Host::new(&[("base", base), ("top", &top), ("m", text)]);
    assert_eq!(warnings(|| _ = host.bind::<Actor>("m")), [""; 0]);
    let x = host.spawn::<Actor>("x");
    assert_eq!(host.trail(x), "top");
    assert!(host.eval::<bool>("return x:armor() == 4 and x.Data == nil and x.HasSuper == nil"));
}

#[test]
fn an_inherited_name_that_is_taken_is_left_out() {
    let text = "return setmetatable({}, { __index = { name = 'Base', heal = error } })";
    let mut host = Host::new(&[("m", text)]);
    let given = warnings(|| _ = host.bind::<Actor>("m"));
    assert!(matches!(&given[..], [one] if one.contains("`heal`, which `m` inherits")), "{given:?}");
    host.spawn::<Actor>("x");
    let look = "bell = x.heal x:heal(2) return x.name, x.health";
    assert_eq!(host.eval::<(String, i32)>(look), (String::new(), 2));
}

#[test]
fn globals_stubs_and_circles_give_no_members() {
    for index in ["_G", "function() return error end", "M"] {
        let text = format!("local M = {{}} return setmetatable(M, {{ __index = {index} }})");
        let mut host = Host::new(&[("m", &text)]);
        host.exec("function trail() return 'global' end");
        host.bind::<Actor>("m");
        let x = host.spawn::<Actor>("x");
        assert_eq!(host.trail(x), "Actor");
    }
}

#[test]
fn the_index_function_of_a_module_that_is_no_layer_is_not_asked() {
    let text = "return setmetatable({}, { __index = function(_, key) print(key) end })";
    let mut host = Host::new(&[("m", text)]);
    host.exec("require 'm'");
    host.reload("m", text).unwrap();
    assert_eq!(host.printed(), [""; 0]);
}

#[test]
fn has_super_tells_whether_a_call_of_super_would_find_a_function() {
    let fix = module("function M:taunt() return M.Super.taunt(self) end");
    let low = module("M.speed = 1 function M:taunt() return 1 end");
    let mut host = Host::new(&[("fix", &fix), ("low", &low), ("other", &marking("other", None))]);
    host.patch::<Actor>("fix");
    host.spawn::<Actor>("x");
    host.exec("M, y = require 'fix', Spawn(Native.Actor, { module = 'low' })");
    host.exec(
        "assert(M.HasSuper(y, 'taunt') and M.HasSuper(x, 'trail') and M.HasSuper(x, 'heal'))
         assert(M.HasSuper(x, 'taunt') == false and M.HasSuper(y, 'speed') == false)
         assert(require('low').HasSuper(y, 'taunt') == false)",
    );
    host.fails("x:taunt()", &["nothing below `fix`", "`M.HasSuper(self, \"taunt\")`"]);
    host.fails("M:HasSuper('taunt')", &["the object", "with a dot"]);
    host.fails("M.HasSuper(x)", &["the name"]);
    host.fails("require('other').HasSuper(x, 'taunt')", &["`other` is not a layer"]);
    host.exec("y:Destroy()");
    assert_eq!(host.fails("M.HasSuper(y, 'taunt')", &[]).kind(), ErrorKind::Disposed);
}

#[test]
fn a_scripts_own_has_super_wins() {
    let parent = module("function M.HasSuper() return 7 end");
    let mut host = Host::new(&[("parent", &parent), ("m", "return Class('parent')")]);
    host.bind::<Actor>("m");
    host.spawn::<Actor>("x");
    let look = "return require('parent').HasSuper(), require('m').HasSuper(), x:HasSuper()";
    assert_eq!(host.eval::<(i32, i32, i32)>(look), (7, 7, 7));
}
