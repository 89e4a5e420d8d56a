//! Arguments, hidden parameters, nesting, and carrying on.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use overlua::overridable;
use overlua::prelude::*;

use super::{host, logged, once, patch};
use crate::host::says;

/// Neither reflected nor `'static`.
struct Ledger<'a> {
    lines: Vec<i32>,
    title: &'a str,
}

#[overridable]
fn double(n: i32) -> i32 {
    n * 2
}

#[overridable]
fn quadruple(n: i32) -> i32 {
    double(double(n))
}

#[overridable]
fn twice_one() -> i32 {
    double(1)
}

#[overridable]
fn factorial(n: i32) -> i32 {
    if n <= 1 { 1 } else { n * factorial(n - 1) }
}

#[overridable]
fn depth(n: i32) -> i32 {
    if n == 0 { 0 } else { depth(n - 1) + 1 }
}

#[overridable(hide(ledger))]
fn book(amount: i32, ledger: &mut Ledger<'_>) -> String {
    ledger.lines.push(amount);
    format!("{} {}", ledger.title, ledger.lines.len())
}

#[overridable(hide(runs))]
fn grow(runs: &Cell<i32>, list: &mut Vec<i32>, count: &mut i32, name: String) -> String {
    runs.set(runs.get() + 1);
    list.push(*count);
    *count += 1;
    name + "!"
}

#[overridable]
#[allow(clippy::needless_lifetimes)]
fn greet<'a>(
    name: Option<&'a str>,
    marks: &[i32],
    (a, b): (i32, i32),
    mut n: i32,
    _: bool,
) -> String {
    n += a + b;
    format!("{name:?} {marks:?} {n}")
}

#[overridable(hide(during))]
fn around(during: &dyn Fn() -> i32) -> i32 {
    during()
}

#[overridable(hide(seen))]
fn descend(seen: &mut Vec<i32>, n: i32) {
    seen.push(n);
    if n > 0 {
        let mut inner = Vec::new();
        descend(&mut inner, n - 1);
        seen.push(inner.iter().sum());
    }
}

#[overridable(group = "borrowed")]
fn shy() -> i32 {
    1
}

#[overridable(group = "counted")]
fn lonely() {}

fn ledger() -> Ledger<'static> {
    Ledger { lines: Vec::new(), title: "cash" }
}

#[test]
fn a_patch_applies_only_while_its_world_is_entered() {
    let (mut first, mut second) = (host(&["calls"]), host(&["calls"]));
    let fix =
        patch(&mut first, "calls", "a", "function M.double(n) return M.Super.double(n) + 1 end");
    patch(&mut first, "calls", "b", "function M.double(n) return M.Super.double(n) * 10 end");
    assert_eq!(double(2), 4);
    first.world.enter(|| {
        assert_eq!(double(2), 50);
        assert_eq!(second.world.enter(|| double(2)), 4);
        assert_eq!(std::thread::spawn(|| double(2)).join().unwrap(), 4);
        assert_eq!(double(2), 50);
    });
    fix.restore(&mut first.world).unwrap();
    assert_eq!(first.world.enter(|| double(2)), 40);
    assert_eq!(first.eval::<i32>("return Native.calls.double(2)"), 40);
    assert_eq!(first.world.call_static::<i32>("calls", "double", (2,)).unwrap(), 40);
}

#[test]
fn every_form_of_parameter_crosses_both_ways() {
    let mut host = host(&["calls"]);
    let members = "function M.greet(name, marks, pair, n, flag)
        return M.Super.greet(not name and 'x' or nil, { marks[2] }, pair, n + 1, flag)
    end";
    patch(&mut host, "calls", "fix", members);
    host.world.enter(|| {
        assert_eq!(greet(None, &[1, 2], (10, 20), 3, true), "Some(\"x\") [2] 34");
        assert_eq!(greet(Some("a"), &[1, 2], (10, 20), 3, true), "None [2] 34");
    });
}

#[test]
fn nested_and_recursive_calls_each_get_their_layers() {
    let mut host = host(&["calls"]);
    let members = "
        function M.double(n) return M.Super.double(n) + 1 end
        function M.quadruple(n) return -M.Super.quadruple(n) end
        function M.factorial(n) return n == 2 and 1 or M.Super.factorial(n) end
        function M.descend(n) M.Super.descend(n) M.Super.descend(0) end";
    patch(&mut host, "calls", "fix", members);
    let mut seen = Vec::new();
    let (results, log) = logged(&mut host, || (quadruple(1), factorial(5), descend(&mut seen, 2)));
    assert_eq!((results, seen, log), ((-7, 60, ()), vec![2, 1, 0], vec![]));
    assert_eq!(host.eval::<i32>("return Native.calls.quadruple(1)"), -7);
}

#[test]
fn recursion_beyond_the_limit_is_reported_and_still_ends_right() {
    let mut host = host(&["calls"]);
    patch(&mut host, "calls", "fix", "function M.depth(n) return M.Super.depth(n) end");
    let (result, log) = logged(&mut host, || depth(120));
    assert_eq!(result, 120);
    assert!(!log.is_empty());
}

#[test]
fn super_passes_a_hidden_parameter_on_each_time() {
    let mut host = host(&["calls"]);
    patch(
        &mut host,
        "calls",
        "fix",
        "function M.book(n) M.Super.book(n) return M.Super.book(-n) end",
    );
    let mut ledger = ledger();
    assert_eq!(host.world.enter(|| book(5, &mut ledger)), "cash 2");
    assert_eq!(ledger.lines, [5, -5]);
}

#[test]
fn a_hidden_parameter_is_out_of_reach_after_the_call() {
    let mut host = host(&["calls"]);
    let members = "function M.book(n)
        later = function() return M.Super.book(n) end
        paused = coroutine.wrap(function() coroutine.yield() return M.Super.book(n) end)
        paused()
        return 'put off'
    end";
    patch(&mut host, "calls", "fix", members);
    let mut ledger = ledger();
    assert_eq!(host.world.enter(|| book(5, &mut ledger)), "put off");
    for text in ["later()", "paused()", "Native.calls.book(1) later()"] {
        host.fails(text, &["calls.book has hidden parameters"]);
    }
    assert!(ledger.lines.is_empty());
}

#[test]
fn a_hidden_parameter_is_out_of_reach_while_the_body_runs_and_for_another_world() {
    let (mut host, mut other) = (host(&["calls"]), host(&["calls"]));
    let members = "again = function() return M.Super.around() end M.around = again";
    patch(&mut host, "calls", "fix", members);
    let scripts = host.scripts.clone();
    let during = || {
        says(World::with_entered(|world| scripts.exec(world, "again()")), &["out of reach"]);
        7
    };
    assert_eq!(host.world.enter(|| around(&during)), 7);

    let peek = host.scripts.lua().create_function(move |_, ()| {
        let mut other = super::host(&["calls"]);
        other.fails("Native.calls.book(1)", &["out of reach"]);
        Ok(())
    });
    host.scripts.lua().globals().set("peek", peek.unwrap()).unwrap();
    patch(&mut host, "calls", "peek", "function M.book() peek() return 'peeked' end");
    assert_eq!(host.world.enter(|| book(5, &mut ledger())), "peeked");
    assert_eq!(other.world.enter(|| book(5, &mut ledger())), "cash 1");
}

#[test]
fn a_failure_is_logged_and_the_body_runs_exactly_once() {
    let cases = [
        ("list[1] = 99 error('before')", "before", ("a!", vec![0, 5], 6)),
        ("M.Super.grow(list, 7, 'b') list[1] = 99 error('after')", "after", ("b!", vec![0, 7], 8)),
        ("M.Super.grow(list, 7, 'b') return {}, 1", "the result", ("b!", vec![0, 7], 8)),
        ("M.Super.grow(list, 'x', 'b')", "argument 2", ("a!", vec![0, 5], 6)),
    ];
    for (text, part, expected) in cases {
        let mut host = host(&["calls"]);
        patch(&mut host, "calls", "fix", &format!("function M.grow(list, count, name) {text} end"));
        let (runs, mut list, mut count) = (Cell::new(0), vec![0], 5);
        let (name, log) = logged(&mut host, || grow(&runs, &mut list, &mut count, "a".into()));
        assert_eq!(((&*name, list, count), runs.get()), (expected, 1), "{text}");
        once(&log, part);
    }
}

#[test]
fn a_failed_call_does_not_take_the_result_of_one_that_it_has_made() {
    let mut host = host(&["calls"]);
    let members = "function M.double(n)
        if n == 1 then return M.Super.double(n) end
        Native.calls.double(1)
        Native.calls.twice_one()
        error('late')
    end";
    patch(&mut host, "calls", "fix", members);
    let (result, log) = logged(&mut host, || double(21));
    assert_eq!(result, 42);
    once(&log, "late");
    assert_eq!(host.eval::<i32>("return Native.calls.double(21)"), 42);
}

#[test]
fn a_panic_in_the_body_reaches_the_caller_and_leaves_all_in_order() {
    let mut host = host(&["calls"]);
    patch(&mut host, "calls", "fix", "function M.around() pcall(M.Super.around) return 9 end");
    let runs = Cell::new(0);
    let during = || -> i32 {
        runs.set(runs.get() + 1);
        std::panic::resume_unwind(Box::new(13_u8))
    };
    host.world.enter(|| {
        let panic = catch_unwind(AssertUnwindSafe(|| around(&during))).unwrap_err();
        assert_eq!((panic.downcast_ref::<u8>(), runs.get()), (Some(&13), 1));
        assert_eq!(around(&|| 1), 9);
    });
    assert!(catch_unwind(AssertUnwindSafe(|| host.world.enter(|| around(&during)))).is_err());
    says(World::with_entered(|_| Ok(())), &["entered no world"]);
}

#[test]
fn while_the_world_is_borrowed_the_body_runs_with_one_warning() {
    let mut host = host(&["borrowed"]);
    patch(&mut host, "borrowed", "fix", "function M.shy() return 2 end");
    let (results, log) = logged(&mut host, || {
        World::with_entered(|world| {
            says(World::with_entered(|_| Ok(())), &["borrowed"]);
            Ok((shy(), shy(), world.enter(shy)))
        })
    });
    assert_eq!(results.unwrap(), (1, 1, 2));
    once(&log, "borrowed.shy has run without its layers");
}

#[test]
fn a_body_may_swap_the_entered_world() {
    let mut host = host(&["calls"]);
    patch(&mut host, "calls", "fix", "function M.around() return M.Super.around() + 1 end");
    let during = || {
        let other = World::new(Registry::new());
        drop(World::with_entered(|world| Ok(std::mem::replace(world, other))).unwrap());
        double(2)
    };
    let (result, log) = logged(&mut host, || around(&during));
    assert_eq!((result, log.len()), (4, 1));
}

#[test]
fn a_function_is_back_on_its_fast_path_when_its_last_layer_has_gone() {
    let (mut first, mut second) = (host(&["counted"]), host(&["counted"]));
    let class = first.world.registry().class("counted").unwrap();
    let layers = &class.function("lonely").unwrap().plain().unwrap().layers;
    assert!(!layers.any());
    let fix = patch(&mut first, "counted", "fix", "function M.lonely() end");
    fix.suspend(&mut first.world).unwrap();
    assert!(!layers.any());
    fix.resume(&mut first.world).unwrap();
    patch(&mut second, "counted", "fix", "function M.lonely() end");
    fix.restore(&mut first.world).unwrap();
    assert!(layers.any());
    drop(second);
    assert!(!layers.any());
    lonely();
}

#[test]
fn a_failed_layer_is_passed_over_and_the_others_keep_their_effect() {
    let cases = ["error('early')", "M.Super.around() error('late')", "return {}"];
    for text in cases {
        let mut host = host(&["calls"]);
        patch(&mut host, "calls", "low", "function M.around() return M.Super.around() + 3 end");
        patch(&mut host, "calls", "middle", &format!("function M.around() {text} end"));
        patch(&mut host, "calls", "top", "function M.around() return M.Super.around() * 10 end");
        let runs = Cell::new(0);
        let (result, log) = logged(&mut host, || around(&|| runs.replace(runs.get() + 1) + 10));
        assert_eq!((result, runs.get()), (130, 1), "{text}");
        once(&log, "middle");
    }
}

#[test]
fn a_sole_layer_carries_on_alike_for_rust_and_for_a_script() {
    let cases = [("error('x')", 4), ("M.Super.double(5) error('x')", 10), ("return 'x'", 4)];
    for (text, expected) in cases {
        let reported = std::rc::Rc::new(Cell::new(0));
        let count = reported.clone();
        let mut host = crate::host::Host::build(
            |registry| registry.register_group("calls").map(drop),
            |builder| builder.on_mod_error(move |_| count.set(count.get() + 1)),
            &[],
        )
        .unwrap();
        patch(&mut host, "calls", "fix", &format!("function M.double(n) {text} end"));
        assert_eq!(host.world.enter(|| double(2)), expected, "{text}");
        assert_eq!(host.eval::<i32>("return Native.calls.double(2)"), expected, "{text}");
        assert_eq!(reported.get(), 2, "{text}");
    }
}
