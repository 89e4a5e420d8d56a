//! What passes through a link, and what it refuses.

use overlua::prelude::*;

use super::Spelling;
use crate::host::{Actor, Goblin, Host, Knight, marking, module, says};

/// Its `trail` is at another index than an actor's.
#[derive(Class, Default)]
struct Scribe;

#[functions]
impl Scribe {
    #[overridable]
    fn note(&self, a: Option<i32>, b: Option<String>, c: Option<bool>) -> String {
        format!("{a:?} {b:?} {c:?}")
    }

    #[overridable]
    fn gaps(&self) -> (Option<i32>, i32, Option<i32>) {
        (None, 2, None)
    }

    #[overridable]
    fn rest(&self) {}

    #[overridable]
    #[allow(clippy::too_many_arguments)]
    fn many(&self, a: u8, b: u8, c: u8, d: u8, e: u8, f: u8, g: u8, h: u8) -> String {
        format!("{a}{b}{c}{d}{e}{f}{g}{h}")
    }

    #[overridable]
    fn trail(&self) -> String {
        "Scribe".into()
    }
}

/// A `scribe` whose module passes each call of `name` on as it is.
fn passing_on(spelling: Spelling, name: &str) -> Host {
    let text = spelling.module("", name, "function M:NAME(...) return NEXT(self, ...) end");
    let mut host = Host::with(|registry| registry.register::<Scribe>().map(drop), &[("m", &text)]);
    host.patch::<Scribe>("m");
    host.spawn::<Scribe>("scribe");
    host
}

#[test]
fn between_lua_layers_any_values_pass_unconverted_with_their_nils() {
    for spelling in Spelling::of("Super") {
        for name in ["note", "helper"] {
            let mut host = passing_on(spelling, name);
            host.write("low", &module(&format!("function M:{name}(...) return self, ... end")));
            host.bind::<Scribe>("low");
            host.exec(&format!(
                "local function check(...)
                   local given, back = table.pack(scribe, ...), table.pack(scribe:{name}(...))
                   assert(back.n == given.n, back.n)
                   for i = 1, given.n do assert(rawequal(back[i], given[i]), i) end
                 end
                 for _ = 1, 100 do
                   check() check(nil) check(1, nil) check(nil, nil, 3) check(nil, 2, nil, nil)
                   check({{}}, print, 1.5, false, '\\255', coroutine.running())
                 end
                 check(table.unpack({{ [100] = 1 }}, 1, 200))"
            ));
        }
    }
}

#[test]
fn a_native_body_gets_nil_holes_and_missing_arguments_as_none() {
    for spelling in Spelling::all() {
        passing_on(spelling, "note").exec(
            "for _ = 1, 2 do
               assert(scribe:note() == 'None None None')
               assert(scribe:note(1) == 'Some(1) None None')
               assert(scribe:note(nil, nil, false) == 'None None Some(false)')
               assert(scribe:note(2.0, 'b', nil) == 'Some(2) Some(\"b\") None')
               assert(scribe:note(nil, nil, true, nil, nil) == 'None None Some(true)')
             end",
        );
        passing_on(spelling, "many")
            .exec("for _ = 1, 2 do assert(scribe:many(1, 2, 3, 4, 5, 6, 7, 8) == '12345678') end");
    }
}

#[test]
fn a_native_body_gives_exactly_its_results() {
    for spelling in Spelling::all() {
        passing_on(spelling, "gaps").exec(
            "for _ = 1, 2 do
               local back = table.pack(scribe:gaps())
               assert(back.n == 3 and back[1] == nil and back[2] == 2 and back[3] == nil)
             end",
        );
        passing_on(spelling, "rest")
            .exec("for _ = 1, 2 do assert(select('#', scribe:rest()) == 0) end");
    }
}

#[test]
fn a_wrong_argument_is_refused_on_the_first_call_and_on_later_ones() {
    for spelling in Spelling::all() {
        let mut host = passing_on(spelling, "note");
        for _ in 0..2 {
            host.fails("scribe:note(1.5)", &["Scribe.note", "argument 1 (a)", "got 1.5"]);
            host.fails("scribe:note(1, 2)", &["argument 2 (b)"]);
            host.fails("scribe:note(1, '', true, 4)", &["got 4"]);
            host.exec("scribe:note(1)");
        }
    }
}

#[test]
fn a_link_refuses_a_receiver_that_is_no_live_object() {
    for spelling in Spelling::all() {
        for lower in ["", "x:AddLayer('low') dead:AddLayer('low')"] {
            let members = "function M:on(...) return (NEXT(...)) end";
            let top = spelling.module("", "trail", members);
            let low = "return { trail = function() return 'low' end }";
            let mut host = Host::new(&[("top", &top), ("low", low)]);
            host.exec(&format!(
                "x, dead = Spawn(Native.Goblin), Spawn(Native.Goblin) {lower}
                 x:AddLayer('top') dead:AddLayer('top') x:on(x) x:on(dead) dead:Destroy()"
            ));
            for wrong in ["", "nil", "1", "'x'", "true", "{}", "require 'top'", "Native.Goblin"] {
                let error = host.fails(&format!("x:on({wrong})"), &["needs the object first"]);
                assert_eq!(error.kind(), ErrorKind::Conversion, "{wrong}, {spelling:?}");
            }
            let error = host.fails("x:on(dead)", &["Goblin#2 has been destroyed", "top.lua:2"]);
            assert_eq!((error.kind(), error.id()), (ErrorKind::Disposed, Some(2)));
            host.exec("x:on(x)");
        }
    }
}

#[test]
fn a_link_goes_by_the_object_that_it_is_given_and_not_by_self() {
    for spelling in Spelling::all() {
        let top = spelling.module("", "trail", "function M:on(other) return NEXT(other) end");
        let mut host = Host::new(&[("top", &top), ("low", &marking("low", None))]);
        host.patch::<Actor>("top");
        host.bind::<Goblin>("low");
        host.spawn::<Goblin>("goblin");
        host.spawn::<Knight>("knight");
        for _ in 0..2 {
            let trails: (String, String) = host.eval("return goblin:on(knight), knight:on(goblin)");
            let goblins = format!("{}Goblin Actor", spelling.through("low "));
            assert_eq!(trails, ("Actor".into(), goblins), "{spelling:?}");
        }
    }
}

#[test]
fn super_needs_its_module_on_the_object_and_overridden_does_not() {
    for spelling in Spelling::all() {
        let top = spelling.module("", "trail", "function M:on(other) return NEXT(other) end");
        let mut host = Host::new(&[("top", &top)]);
        host.exec(
            "x, other = Spawn(Native.Goblin, { module = 'top' }), Spawn(Native.Goblin) x:on(x)",
        );
        let outcome = host.scripts.eval::<String>(&mut host.world, "return x:on(other)");
        match spelling.link {
            "Super" => _ = says(outcome, &["`top` is not a layer of this Goblin"]),
            _ => assert_eq!(outcome.unwrap(), "Goblin Actor"),
        }
    }
}

#[test]
fn one_link_finds_the_function_of_each_unrelated_class() {
    for spelling in Spelling::all() {
        let mut host = passing_on(spelling, "trail");
        host.patch::<Actor>("m");
        host.spawn::<Goblin>("goblin");
        host.exec(
            "for _ = 1, 3 do assert(scribe:trail() == 'Scribe' and goblin:trail() == 'Goblin Actor') end",
        );
        let mut host = passing_on(spelling, "note");
        host.spawn::<Goblin>("goblin");
        host.fails("goblin:AddLayer('m') scribe:note() goblin:note()", &["`note`", "Goblin"]);
        host.exec("scribe:note()");
    }
}

#[test]
fn a_link_reaches_a_function_that_is_not_overridable_and_suggests_a_near_name() {
    for spelling in Spelling::all() {
        for name in ["heal", "hael"] {
            let text = spelling.module("", name, "function M:rest() NEXT(self, 2) end");
            let mut host = Host::new(&[("m", &text)]);
            host.bind::<Actor>("m");
            host.spawn::<Actor>("x");
            let outcome =
                host.scripts.eval::<i32>(&mut host.world, "x:rest() x:rest() return x.health");
            match name {
                "heal" => assert_eq!(outcome.unwrap(), 4),
                _ => {
                    assert_eq!(says(outcome, &["did you mean `heal`?"]).kind(), ErrorKind::NotFound)
                }
            }
        }
    }
}

#[test]
fn an_error_value_from_a_lower_layer_arrives_as_it_is() {
    for spelling in Spelling::of("Super") {
        let mut host = passing_on(spelling, "note");
        host.write("low", &module("function M:note(problem) error(problem) end"));
        host.bind::<Scribe>("low");
        host.exec("local it = {} assert(select(2, pcall(scribe.note, scribe, it)) == it)");
    }
}
