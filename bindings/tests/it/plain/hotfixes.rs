//! Hotfixes. A process has one `Hotfixes`, so each test patches a group of its own.

use std::cell::{Cell, RefCell};
use std::panic::catch_unwind;
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Barrier, LazyLock, mpsc};
use std::thread;

use overlua::prelude::*;
use overlua::{Hotfix, Hotfixes, Sandbox, overridable};

use super::{host, once, patch};
use crate::host::{module, says};

thread_local! {
    static REPORTED: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
}

static HOTFIXES: LazyLock<Hotfixes> = LazyLock::new(|| {
    let note = |error: Error| REPORTED.with_borrow_mut(|all| all.push(error.message().into()));
    let builder = Hotfixes::builder().sandbox(Sandbox::new().instructions(100_000));
    builder.on_error(note).install().unwrap()
});

fn apply(group: &str, name: &str, members: &str) -> Result<Hotfix> {
    HOTFIXES.apply(group, Patch::source(name, module(members)))
}

fn listed(group: &str) -> Vec<String> {
    let all = HOTFIXES.list().into_iter().filter(|fix| fix.group() == group);
    all.map(|fix| format!("{}: {}", fix.name(), fix.functions().collect::<String>())).collect()
}

/// Declares groups, each with a function `value` that calls back.
macro_rules! groups {
    ($($group:ident)*) => {$(
        mod $group {
            #[overlua::overridable(hide(body))]
            pub fn value(body: &dyn Fn() -> i32) -> i32 {
                body()
            }
        }
    )*};
}
groups!(spread stacked refused failing running panicking ending routed idle untidy);

const PLUS_TEN: &str = "function M.value() return M.Super.value() + 10 end";

fn one() -> i32 {
    1
}

#[test]
fn hotfixes_are_installed_once_and_cross_threads() {
    fn crosses<T: Send + Sync + Clone>(_: &T) {}
    crosses(&*HOTFIXES);
    crosses(&HOTFIXES.list());
    says(Hotfixes::builder().install(), &["has its hotfixes already"]);
}

#[test]
fn every_thread_follows_each_change() {
    let step = Barrier::new(4);
    let watch = || {
        let read = |_| {
            step.wait();
            let value = spread::value(&one);
            step.wait();
            value
        };
        (0..4).map(read).collect::<Vec<_>>()
    };
    let read_by_all = || _ = (step.wait(), step.wait());
    thread::scope(|scope| {
        let threads = [(); 3].map(|()| scope.spawn(watch));
        read_by_all();
        let fix = apply("spread", "spread", PLUS_TEN).unwrap();
        read_by_all();
        scope.spawn(move || fix.restore()).join().unwrap().unwrap();
        read_by_all();
        apply("spread", "spread", "function M.value() return 5 end").unwrap();
        read_by_all();
        threads.into_iter().for_each(|thread| assert_eq!(thread.join().unwrap(), [1, 11, 1, 5]));
    });
}

#[test]
fn hotfixes_stack_by_priority_and_leave_in_any_order() {
    let twice = module("function M.value() return M.Super.value() * 2 end");
    let high = HOTFIXES.apply("stacked", Patch::source("high", twice).priority(1)).unwrap();
    let low = apply("stacked", "low", PLUS_TEN).unwrap();
    assert_eq!(listed("stacked"), ["high: value", "low: value"]);
    assert_eq!(stacked::value(&one), 22);
    low.restore().unwrap();
    assert_eq!(stacked::value(&one), 2);
    let again = apply("stacked", "low", PLUS_TEN).unwrap();
    low.restore().unwrap();
    high.restore().unwrap();
    assert_eq!(stacked::value(&one), 11);
    again.restore().unwrap();
    assert_eq!((stacked::value(&one), listed("stacked").len()), (1, 0));
}

#[test]
fn a_broken_patch_is_refused_before_any_thread_sees_it() {
    apply("refused", "good", PLUS_TEN).unwrap();
    let cases = [
        ("function M.value(", "bad:"),
        ("M.value = one error('at the top')", "at the top"),
        ("while true do end", "instructions"),
        ("M.value = 1", "must be a function"),
        ("function M.valeu() end", "overrides nothing; refused has value"),
        ("function M:value() return 2 end", "define it with a dot, as `function M.value()`"),
        ("function M.value(body) return 2 end", "too many parameters; write `function M.value()`"),
        ("io.write('x')", "io"),
        ("Timer.Start { duration = 1, callback = print }", "a hotfix has no `Timer`"),
    ];
    for (members, part) in cases {
        says(apply("refused", "bad", members), &[part]);
    }
    says(apply("refused", "good", PLUS_TEN), &["another hotfix named `good`"]);
    says(apply("refuse", "bad", PLUS_TEN), &["did you mean `refused`"]);
    says(apply("twice", "bad", PLUS_TEN), &["declared twice"]);
    says(HOTFIXES.apply("refused", Patch::module("file")), &["Patch::source"]);
    assert_eq!((refused::value(&one), listed("refused").len(), REPORTED.take().len()), (11, 1, 0));
}

#[test]
fn a_fix_that_fails_or_loops_is_reported_and_the_body_runs_once() {
    let cases = [
        ("error('broken')", "broken"),
        ("while true do end", "instructions"),
        ("M.Super.value() while true do pcall(error) end", "instructions"),
        ("M.Super.value() return 'text'", "the result"),
    ];
    for (text, part) in cases {
        apply("failing", "failing", &format!("function M.value() {text} end")).unwrap();
        for round in 0..4 {
            // From here on the fix is not the function's only layer.
            if round == 2 {
                apply("failing", "idle layer", "function M.value() return M.Super.value() end")
                    .unwrap();
            }
            let runs = Cell::new(0);
            assert_eq!((failing::value(&|| runs.replace(runs.get() + 1) + 7), runs.get()), (7, 1));
            once(&REPORTED.take(), part);
        }
        let own = HOTFIXES.list().into_iter().filter(|fix| fix.group() == "failing");
        own.for_each(|fix| fix.restore().unwrap());
    }
}

#[test]
fn a_running_call_finishes_and_calls_within_it_follow_changes() {
    let fix = apply("running", "first", PLUS_TEN).unwrap();
    let body = || {
        assert_eq!(running::value(&one), 11);
        says(World::with_entered(|_| Ok(())), &["entered no world"]);
        apply("running", "second", "function M.value() return M.Super.value() * 3 end").unwrap();
        fix.restore().unwrap();
        running::value(&one)
    };
    assert_eq!((running::value(&body), REPORTED.take()), (13, vec![]));
}

thread_local! {
    static IS_PICKY: Cell<bool> = const { Cell::new(false) };
}

#[overridable(group = "picky")]
fn is_picky() -> bool {
    IS_PICKY.get()
}

#[overridable(group = "picky")]
fn taste() -> i32 {
    1
}

#[test]
fn a_thread_on_which_the_file_fails_keeps_its_layers_and_reports_once() {
    apply("picky", "mild", "function M.taste() return 2 end").unwrap();
    let members = "assert(not Native.picky.is_picky(), 'too hot') function M.taste() return 3 end";
    apply("picky", "hot", members).unwrap();
    let picky = thread::spawn(|| {
        IS_PICKY.set(true);
        let first = taste();
        apply("picky", "other", "function M.is_picky() return false end").unwrap();
        apply("picky", "brief", "function M.taste() return 4 end").unwrap().restore().unwrap();
        (first, taste(), is_picky(), REPORTED.take())
    });
    let (first, second, is_picky, reported) = picky.join().unwrap();
    assert_eq!((first, second, is_picky, taste()), (2, 2, false, 3));
    once(&reported, "too hot");
}

#[test]
fn a_panic_leaves_the_thread_its_hotfixes() {
    apply("panicking", "panicking", PLUS_TEN).unwrap();
    let panic = catch_unwind(|| panicking::value(&|| std::panic::resume_unwind(Box::new(5_u8))));
    assert_eq!(panic.unwrap_err().downcast_ref::<u8>(), Some(&5));
    assert_eq!((panicking::value(&one), REPORTED.take()), (11, vec![]));
}

#[test]
fn a_thread_can_call_while_it_ends() {
    static SUM: AtomicI32 = AtomicI32::new(0);
    struct Farewell;
    impl Drop for Farewell {
        fn drop(&mut self) {
            SUM.fetch_add(ending::value(&one), Ordering::Relaxed);
        }
    }
    thread_local! {
        static BEFORE: Farewell = const { Farewell };
        static AFTER: Farewell = const { Farewell };
    }
    apply("ending", "ending", PLUS_TEN).unwrap();
    let thread = thread::spawn(|| {
        BEFORE.with(|_| ());
        assert_eq!(ending::value(&one), 11);
        AFTER.with(|_| ());
    });
    thread.join().unwrap();
    // In whichever order they drop, one of the two comes after the thread's Lua state.
    assert_eq!(SUM.load(Ordering::Relaxed), 12);
}

#[test]
fn an_entered_world_takes_the_calls_of_the_groups_that_it_has() {
    apply("routed", "routed", PLUS_TEN).unwrap();
    let (mut with, mut without) = (host(&["routed"]), host(&[]));
    assert_eq!(with.world.enter(|| routed::value(&one)), 1);
    patch(&mut with, "routed", "own", "function M.value() return 2 end");
    assert_eq!(with.world.enter(|| routed::value(&one)), 2);
    let has_world = || World::with_entered(|_| Ok(5)).unwrap();
    assert_eq!(without.world.enter(|| routed::value(&has_world)), 15);
}

#[test]
fn an_idle_thread_keeps_no_function_from_its_fast_path() {
    let host = host(&["idle"]);
    let function = host.world.registry().class("idle").unwrap().function("value").unwrap();
    let layers = &function.plain().unwrap().layers;
    let fix = apply("idle", "idle", PLUS_TEN).unwrap();
    let ((called, has_called), (finish, finished)) = (mpsc::channel(), mpsc::channel::<()>());
    let thread = thread::spawn(move || {
        called.send(idle::value(&one)).unwrap();
        _ = finished.recv();
    });
    assert_eq!((has_called.recv().unwrap(), layers.any()), (11, true));
    fix.restore().unwrap();
    assert!(!layers.any());
    drop(finish);
    thread.join().unwrap();
    assert!(!layers.any());
}

#[test]
fn a_restored_hotfix_leaves_nothing_in_the_globals() {
    let reader =
        "function M.value() return M.Super.value() + (hoard and 100 or 0) + (math.mine or 10) end";
    apply("untidy", "reader", reader).unwrap();
    let writer = "function M.value() hoard, math.mine = {}, 20 return M.Super.value() end";
    let writer = apply("untidy", "writer", writer).unwrap();
    assert_eq!(untidy::value(&one), 121);
    writer.restore().unwrap();
    assert_eq!((untidy::value(&one), REPORTED.take()), (11, vec![]));
}
