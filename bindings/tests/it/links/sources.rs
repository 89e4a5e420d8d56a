//! Which module a link belongs to, wherever its code runs.

use std::time::Duration;

use overlua::prelude::*;

use super::Spelling;
use crate::host::{Actor, ActorFunctions, Goblin, Host, marking, module};

#[test]
fn a_link_is_its_modules_in_any_kind_of_call() {
    let bodies = [
        "return NEXT(self)",
        "local function inner() return NEXT(self) end return inner()",
        "return select(2, assert(pcall(NEXT, self)))",
        "return select(2, assert(pcall(function() return NEXT(self) end)))",
        "return coroutine.wrap(function() return NEXT(self) end)()",
        "return coroutine.wrap(NEXT)(self)",
        "return require('helper').call(NEXT, self)",
        "return require('helper').call(function() return NEXT(self) end)",
        "return (('x'):gsub('x', function() return NEXT(self) end))",
        "return setmetatable({}, { __index = function() return NEXT(self) end }).any",
    ];
    for spelling in Spelling::all() {
        for body in bodies {
            let members = format!("function M:trail() runs = runs + 1 {body} end");
            let mut host = Host::new(&[
                ("helper", "return { call = function(f, ...) return f(...) end }"),
                ("low", &marking("low", None)),
                ("middle", &spelling.module("'low'", "trail", &members)),
                ("top", &marking("top", Some("middle"))),
            ]);
            host.bind::<Actor>("top");
            let actor = host.spawn::<Actor>("actor");
            host.exec("runs = 0");
            let trail = format!("top {}Actor", spelling.through("low "));
            assert_eq!((host.trail(actor), host.eval("return runs")), (trail, 3), "{body}");
        }
    }
}

#[test]
fn a_chain_of_three_hundred_layers_yields_in_each_and_takes_no_c_stack() {
    for spelling in Spelling::of("Super") {
        let members =
            "function M:armor() if yields then coroutine.yield() end return 1 + NEXT(self) end";
        let mut host = Host::new(&[]);
        for n in 0..300 {
            host.write(&format!("m{n}"), &spelling.module("", "armor", members));
            host.patch::<Goblin>(&format!("m{n}"));
        }
        let goblin = host.spawn::<Goblin>("goblin");
        assert_eq!(host.world.get_mut(goblin).unwrap().armor().unwrap(), 301);
        let run = "local step = coroutine.wrap(goblin.armor) yields = true
            for _ = 1, 300 do assert(step(goblin) == nil) end return step()";
        assert_eq!(host.eval::<i32>(run), 301);
    }
}

#[test]
fn coroutines_that_take_turns_in_different_layers_keep_their_own_links() {
    for spelling in Spelling::of("Super") {
        let mut host = Host::new(&[]);
        for name in ["a", "b", "c"] {
            host.write(name, &spelling.marking(name, "coroutine.yield()"));
        }
        host.exec(
            "local x, y = Spawn(Native.Goblin), Spawn(Native.Knight)
             x:AddLayer('a') x:AddLayer('b') x:AddLayer('c') y:AddLayer('c') y:AddLayer('b') y:AddLayer('a')
             local first, second = coroutine.wrap(x.trail), coroutine.wrap(y.trail)
             local third = coroutine.wrap(x.trail)
             first(x) second(y) first() third(x) second() first() third() second() third()
             assert(first() == 'c b a Goblin Actor' and second() == 'a b c Actor')
             assert(third() == 'c b a Goblin Actor')",
        );
    }
}

#[test]
fn a_link_works_in_hooks_timers_and_tasks() {
    let members = "function M:trail() return 'top' end
        function M:Initialize()
          print(NEXT(self))
          Timer.Start{ duration = 1, owner = self, callback = function() print(NEXT(self)) end }
          Task.Start(self, function() Task.Wait(1) print(NEXT(self)) end)
        end
        function M:Deinitialize() print(NEXT(self)) end";
    for spelling in Spelling::all() {
        let top = spelling.module("'low'", "trail", members);
        let mut host = Host::new(&[("top", &top), ("low", &marking("low", None))]);
        host.bind::<Actor>("top");
        let actor = host.spawn::<Actor>("actor");
        host.scripts.tick(&mut host.world, Duration::from_secs(1)).unwrap();
        host.world.destroy(actor).unwrap();
        assert_eq!(host.printed(), vec![format!("{}Actor", spelling.through("low ")); 4]);
    }
}

#[test]
fn a_link_to_a_hook_does_nothing() {
    for spelling in Spelling::all() {
        for hook in ["Initialize", "Deinitialize", "OnReload"] {
            let top = spelling.module("'low'", hook, "function M:NAME() NEXT(self) end");
            let low = module(&format!("function M:{hook}() print(self) end"));
            let mut host = Host::new(&[("top", &top), ("low", &low)]);
            host.bind::<Actor>("top");
            let actor = host.spawn::<Actor>("actor");
            host.scripts.reload_all(&mut host.world, ["top", "low"]).unwrap();
            host.world.destroy(actor).unwrap();
            assert_eq!(host.printed(), ["Actor#1"], "{hook}, {spelling:?}");
        }
    }
}

#[test]
fn the_self_spelling_is_an_error_in_any_other_file_even_under_a_module() {
    for link in ["Super", "Overridden"] {
        let reach = format!("return (self.{link}.trail(self))");
        let helper = format!("return {{ reach = function(self) {reach} end }}");
        let top = module(&format!(
            "function M:trail() {reach} end
             function M:through(f) self:trail() return (f(self)) end"
        ));
        let mut host = Host::new(&[("top", &top), ("helper", &helper)]);
        host.bind::<Actor>("top");
        host.spawn::<Actor>("x");
        let message = format!("`self.{link}` works only in a module's own file");
        for outsider in [
            "require('helper').reach".into(),
            format!("function(self) {reach} end"),
            format!("load('local self = ... {reach}')"),
        ] {
            host.fails(&format!("x:through({outsider})"), &[&message]);
        }
        assert_eq!(host.eval::<String>(&format!("return require('top').{link}.trail(x)")), "Actor");
    }
}

#[test]
fn a_function_that_another_module_borrows_keeps_the_links_of_its_file() {
    for spelling in Spelling::of("Super") {
        let mut host = spelling.host(&["low", "lender", "between"]);
        host.write("borrower", "return { trail = require('lender').trail }");
        let actor = host.spawn::<Actor>("actor");
        for name in ["low", "lender", "between", "borrower"] {
            host.patch::<Actor>(name);
        }
        assert_eq!(host.trail(actor), "lender low Actor", "{spelling:?}");
    }
}

#[test]
fn plain_tables_and_patches_from_text_with_the_same_code_have_their_own_links() {
    let text = "return { armor = function(self)
          return 10 * self.Super.armor(self) + self.Overridden.armor(self)
        end }";
    let mut host = Host::new(&[("a", text), ("b", text)]);
    host.bind::<Actor>("a");
    host.patch::<Actor>("b");
    for name in ["c", "d"] {
        host.scripts.patch_with::<Actor>(&mut host.world, Patch::source(name, text)).unwrap();
    }
    let actor = host.spawn::<Actor>("actor");
    assert_eq!(host.world.get_mut(actor).unwrap().armor().unwrap(), 11111);
    assert_eq!(host.eval::<i32>("return actor:armor()"), 11111);
}

#[test]
fn new_functions_after_a_collection_do_not_take_over_the_links_of_old_ones() {
    let mut host = Host::new(&[]);
    let actor = host.spawn::<Actor>("actor");
    let text = |name: &str| {
        module(&format!(
            "function M:trail() return (function() return '{name} ' .. self.Super.trail(self) end)() end"
        ))
    };
    host.write("base", &text("base"));
    host.bind::<Actor>("base");
    for round in 0..50 {
        let name = format!("fix{round}");
        let patch = Patch::source(&*name, text(&name));
        let layer = host.scripts.patch_with::<Actor>(&mut host.world, patch).unwrap();
        assert_eq!(host.trail(actor), format!("{name} base Actor"));
        layer.restore(&mut host.world).unwrap();
        host.reload("base", &text("base")).unwrap();
        host.exec("collectgarbage()");
        assert_eq!(host.trail(actor), "base Actor");
    }
}

#[test]
fn links_are_read_only() {
    let mut host = Host::new(&[("m", &marking("m", None))]);
    host.bind::<Actor>("m");
    let actor = host.spawn::<Actor>("x");
    host.trail(actor);
    for link in ["Super", "Overridden"] {
        host.fails(&format!("require('m').{link} = {{}}"), &[link]);
        host.fails(&format!("require('m').{link}.trail = print"), &[link]);
        host.fails(&format!("x.{link} = {{}}"), &["cannot be assigned"]);
    }
    assert_eq!(host.trail(actor), "m Actor");
}
