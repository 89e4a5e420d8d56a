//! Calls through a link that are rewritten when their file is compiled, and their look-alikes.

use overlua::prelude::*;

use super::Spelling;
use crate::host::{Actor, Host, marking, module};

/// A module whose `echo` gives the number of its arguments, and those.
const ECHO: &str = "function M:echo(...) return select('#', ...), ... end";

#[test]
fn each_call_passes_exactly_its_own_arguments() {
    let lists = [
        "",
        ", nil",
        ", 1, nil",
        ", nil, nil, 3",
        ", 1, 2, 3, nil",
        ", 1, 2, 3, 4, 5",
        ", ...",
        ", ..., 2",
        ", (...)",
        ", select(3, 1, 2)",
        ", two()",
        ", two(), two 'x'",
        ", two {}",
        ", 'a,b', #{ 1, 2 }",
        ", #{ function() return 1, 2 end }",
    ];
    let calls = lists.map(|list| format!("same(pack(NEXT(self{list})), pack(low(self{list})))"));
    let members = format!(
        "local pack, low = table.pack, require('low').echo
         local function two() return 1, 2 end
         local function same(a, b)
           assert(a.n == b.n, a.n)
           for i = 1, a.n do assert(a[i] == b[i], i) end
           compared = compared + 1
         end
         function M:run(...) {} end",
        calls.join("\n")
    );
    for spelling in Spelling::of("Super") {
        let top = spelling.module("'low'", "echo", &members);
        let mut host = Host::new(&[("top", &top), ("low", &module(ECHO))]);
        host.bind::<Actor>("top");
        host.spawn::<Actor>("x");
        let run = "compared = 0 for _ = 1, 100 do x:run() x:run(7, nil, 9) end return compared";
        assert_eq!(host.eval::<usize>(run), 200 * lists.len());
    }
}

#[test]
fn a_kept_function_passes_any_arguments_to_a_layer_that_comes_later() {
    let top = module(
        "function M:echo(a) kept = M.Super.echo return M.Super.echo(self, a) end
         function M:again(...) return kept(self, ...) end",
    );
    let low = module("function M:echo(a) return a end");
    let mut host = Host::new(&[("top", &top), ("low", &low), ("later", &module(ECHO))]);
    host.bind::<Actor>("low");
    host.patch::<Actor>("top");
    host.spawn::<Actor>("x");
    assert_eq!(host.eval::<i32>("return x:echo(5)"), 5);
    host.bind::<Actor>("later");
    assert_eq!(host.eval::<(i32, i32)>("return (x:again()), (x:again(1, nil, nil))"), (0, 3));
    assert_eq!(host.eval::<i32>("return (x:echo(1, 2, 3))"), 1);
}

#[test]
fn a_super_that_is_a_scripts_own_field_stays_so() {
    let library = "{ Super = { f = function(_, n) return n + 1 end } }";
    let top = module(&format!(
        "local function helper(self) return self.Super.f(self, 1) end
         function M:run()
           local plain = {library}
           return helper(plain) + helper(setmetatable({{}}, {{ __index = plain, stamp = 1 }}))
         end
         function M:on(value) return (helper(value)) end"
    ));
    let foreign = format!(
        "local function Class() return {library} end
         local M = Class() function M.run() return M.Super.f(M, 2) end return M"
    );
    let shadowed = module("function M.run(M) return M.Super.f(M, 3) end");
    let mut host = Host::new(&[("top", &top), ("foreign", &foreign), ("shadowed", &shadowed)]);
    host.bind::<Actor>("top");
    host.spawn::<Actor>("x");
    assert_eq!(host.eval::<i32>("for _ = 1, 200 do x:run() end return x:run()"), 4);
    assert_eq!(host.eval::<i32>("return require('foreign').run()"), 3);
    assert_eq!(host.eval::<i32>(&format!("return require('shadowed').run({library})")), 4);
    host.fails("x:on(nil)", &["top.lua:2", "attempt to index", "local 'self'"]);
}

#[test]
fn the_self_spelling_on_a_dead_object_fails_at_its_line_before_the_arguments_run() {
    let top = module("function M:trail()\nreturn self.Super.trail(self, print('ran') or nil) end");
    let mut host = Host::new(&[("top", &top), ("low", &marking("low", None))]);
    host.bind::<Actor>("low");
    host.patch::<Actor>("top");
    host.spawn::<Actor>("x");
    let error = host.fails("local f = x.trail f(x) x:Destroy() f(x)", &["top.lua:3"]);
    assert_eq!(error.kind(), ErrorKind::Disposed);
    assert_eq!(host.printed(), ["ran"]);
}

#[test]
fn a_rewritten_file_has_its_usual_globals_and_arguments() {
    let text = "name, seen = ..., { enter, file, globals }
        local M = Class()
        function M:armor()
          local print = print
          M.Super.armor(self)
          marked = true
          return M.Super.armor(self) + self.Overridden.armor(self)
        end
        return M";
    let mut host = Host::new(&[("m", text)]);
    host.bind::<Actor>("m");
    host.spawn::<Actor>("x");
    host.exec(
        "assert(x:armor() == 2 and marked and name == 'm' and next(seen) == nil)
         for key in pairs(_G) do assert(not key:find('__overlua'), key) end",
    );
    assert_eq!(host.printed(), [""; 0]);
}

#[test]
fn a_file_with_no_room_for_more_locals_works_as_it_is_written() {
    let locals: String = (1..200).map(|n| format!("local v{n} ")).collect();
    let top = module(&format!("{locals} function M:trail() return M.Super.trail(self) .. '!' end"));
    let mut host = Host::new(&[("top", &top)]);
    host.bind::<Actor>("top");
    let actor = host.spawn::<Actor>("x");
    assert_eq!(host.trail(actor), "Actor!");
}

#[test]
fn a_reload_can_change_how_a_call_is_written() {
    let version = |call: &str| module(&format!("function M:echo() return ({call}) end"));
    let mut host = Host::new(&[("top", &version("0")), ("low", &module(ECHO))]);
    host.bind::<Actor>("low");
    host.patch::<Actor>("top");
    host.spawn::<Actor>("x");
    for (call, count) in [
        ("M.Super.echo(self, 1)", 1),
        ("M.Super.echo(self, 1, 2)", 2),
        ("self.Super.echo(self)", 0),
        ("M['Super'].echo(self, 1, 2, 3)", 3),
        ("self.Super.echo(self, 1)", 1),
    ] {
        host.reload("top", &version(call)).unwrap();
        assert_eq!(host.eval::<i32>("return x:echo()"), count, "{call}");
    }
}
