//! The console: evaluation, printing and completion.

use overlua::Console;
use overlua::prelude::*;

use crate::host::{Actor, Goblin, Host, says};

fn console() -> (Host, Console) {
    let mut host = Host::new(&[("roaring", "return { roar = function() end, volume = 3 }")]);
    host.spawn::<Goblin>("goblin");
    host.bind::<Actor>("roaring");
    let console = Console::new(&host.scripts);
    (host, console)
}

#[test]
fn an_entry_is_an_expression_or_statements_over_any_number_of_lines() {
    let (mut host, mut console) = console();
    let mut enter = |line| console.enter(&mut host.world, line);
    assert_eq!(enter("goblin.health = 7").unwrap().unwrap(), "");
    assert_eq!(enter("goblin.health, nil, 0.5").unwrap().unwrap(), "7, nil, 0.5");
    for line in ["for _ = 1, 2 do -- twice", "goblin:heal(#[[", "abc]])"] {
        assert_eq!(enter(line).unwrap(), None);
    }
    assert_eq!(enter("end return goblin.health").unwrap().unwrap(), "13");
    says(enter("x = = 1"), &["console:1:"]);
    says(enter("print('open"), &["unfinished string"]);
    says(enter("goblin:heal('x')"), &["must be an i32"]);
    assert_eq!(enter("if x then").unwrap(), None);
    console.cancel();
    assert_eq!(console.enter(&mut host.world, "1").unwrap().unwrap(), "1");
    let refused = console.enter(&mut World::new(Registry::new()), "1").unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::WrongWorld);
}

#[test]
fn an_object_prints_with_its_properties_and_script_fields() {
    let (mut host, console) = console();
    let mut console = console.width(30);
    let mut show = |line| console.enter(&mut host.world, line).unwrap().unwrap();
    let label = show("tostring(goblin)").replace('"', "");
    let expected = format!(
        "{label} {{\n  health = 0,\n  name = \"\",\n  target = {label},\n  rage = 0,\n  \
         seen = {{ 1, [3] = 2 }},\n}}"
    );
    assert_eq!(show("goblin.target, goblin.seen = goblin, { 1, [3] = 2 } return goblin"), expected);
    assert_eq!(show("goblin:Destroy() return goblin"), label + " (destroyed)");
}

#[test]
fn any_value_prints_briefly_and_without_control_characters() {
    let (mut host, console) = console();
    let mut console = console.width(usize::MAX);
    let mut show = |line| console.enter(&mut host.world, line).unwrap().unwrap();
    assert_eq!(
        show(r#"{ ["a b"] = "\27é\255\n", f = print }"#),
        r#"{ ["a b"] = "\u{1b}é\xff\n", f = <function> }"#
    );
    assert_eq!(show("Native.Actor, Native"), "Native.Actor, Native");
    assert_eq!(show("setmetatable({}, { __tostring = function() return 'mine' end })"), "mine");
    assert_eq!(show("t = {} t[1] = t return t"), "{ { { { { {...} } } } } }");
    let wide = show("for i = 1, 1000 do t[i] = t end return t");
    assert!(wide.ends_with("... 900 more }") && wide.len() < 20_000, "{}", wide.len());
}

#[test]
fn completion_finds_globals_members_layers_and_fields_and_calls_nothing() {
    let (mut host, console) = console();
    host.exec("goblin.rank = 1 goblin.target = goblin all = { goblin }");
    let mut names = |text| console.complete(&mut host.world, text).names().join(" ");
    assert_eq!(names("x = gob"), "goblin");
    assert_eq!(names("goblin.r"), "rage rank roar");
    assert_eq!(names("print('é' ..all[1].target:r"), "roar");
    assert_eq!(names("all[goblin.hea"), "heal health");
    assert_eq!(names("goblin:GetC"), "GetChildren GetClass");
    assert_eq!(names("Native.G"), "Goblin");
    assert_eq!(names("Native.Actor.b"), "bounty");
    assert_eq!(names("string.up"), "upper");
    assert_eq!(names("Timer."), "Start");
    for text in ["nothing.here.", "goblin:Destroy().", "f().goblin.", "goblin:armor:", "]."] {
        assert_eq!(names(text), "", "{text}");
    }
    assert!(host.eval::<bool>("return goblin:IsValid()"));
    assert!(console.complete(&mut host.world, "print[[called]].").names().is_empty());
    assert_eq!(host.printed(), [""; 0]);
    assert_eq!(console.complete(&mut host.world, "'é', goblin.ra").start(), 13);
}
