//! A function's own `Err`, and `overlua.Fail`.

use std::rc::Rc;

use overlua::overridable;
use overlua::prelude::*;

use super::{host, load_mod, logged, once, patch};

/// Neither `Send`, `Clone`, printable nor reflected.
struct Secret(Rc<i32>);

type Guarded<T> = Result<T, Secret>;

#[derive(Reflect, Debug, PartialEq)]
enum Refusal {
    Closed,
    Short { by: i32 },
}

#[overridable(hide(token))]
fn guard(token: &Rc<i32>, tries: &mut i32) -> Guarded<i32> {
    *tries += 1;
    Err(Secret(token.clone()))
}

#[overridable]
fn pay(amount: i32) -> Result<i32, Refusal> {
    if amount > 10 { Err(Refusal::Short { by: amount - 10 }) } else { Ok(amount) }
}

#[overridable]
fn pay_twice(amount: i32) -> Result<i32, Refusal> {
    Ok(pay(amount)? * 2)
}

#[overridable]
fn parse(text: &str) -> Result<i32, Box<dyn std::error::Error>> {
    Ok(text.parse()?)
}

#[overridable]
fn native() -> Result<()> {
    Ok(())
}

#[overridable]
fn open() -> std::io::Result<i32> {
    Ok(1)
}

#[overridable]
fn sure() -> i32 {
    1
}

#[test]
fn an_err_of_any_type_reaches_the_caller_as_it_was() {
    let cases = [
        ("return M.Super.guard(tries)", 0),
        ("local _, e = pcall(M.Super.guard, tries) error(e)", 0),
        ("for _ = 1, 50 do pcall(M.Super.guard, 9) end return M.Super.guard(tries)", 0),
        ("pcall(M.Super.guard, tries) error('another')", 1),
    ];
    for (text, failures) in cases {
        let mut host = host(&["errors"]);
        patch(&mut host, "errors", "fix", &format!("function M.guard(tries) {text} end"));
        let (token, mut tries) = (Rc::new(7), 0);
        let (result, log) = logged(&mut host, || guard(&token, &mut tries));
        assert!(result.is_err_and(|Secret(same)| Rc::ptr_eq(&same, &token)), "{text}");
        assert_eq!((tries, Rc::strong_count(&token), log.len()), (1, 1, failures), "{text}");
    }
}

#[test]
fn a_script_can_read_and_recover_from_an_err() {
    let mut host = host(&["errors"]);
    let members = "function M.parse(text)
        local ok, result = pcall(M.Super.parse, text)
        if not ok then print(result.message) end
        return ok and result or -1
    end";
    patch(&mut host, "errors", "fix", members);
    assert_eq!(host.world.enter(|| (parse("12").unwrap(), parse("x").unwrap())), (12, -1));
    assert!(host.printed()[0].contains("invalid digit"));
    host.fails("Native.errors.pay(13)", &["Short { by: 3 }"]);
}

#[test]
fn an_err_passes_through_an_outer_call_only_if_its_type_fits() {
    let mut host = host(&["errors"]);
    let members = "
        function M.pay_twice(amount) return Native.errors.pay(amount + 10) end
        function M.open() return Native.errors.pay(11) end";
    patch(&mut host, "errors", "fix", members);
    assert_eq!(logged(&mut host, || pay_twice(2)), (Err(Refusal::Short { by: 2 }), vec![]));
    let (result, log) = logged(&mut host, open);
    assert_eq!(result.unwrap(), 1);
    once(&log, "Short { by: 1 }");
}

#[test]
fn the_err_of_an_earlier_call_is_only_a_failure() {
    let mut host = host(&["errors"]);
    let members = "function M.pay(amount)
        if not kept then kept = select(2, pcall(M.Super.pay, amount)) end
        error(kept)
    end";
    patch(&mut host, "errors", "fix", members);
    assert_eq!(logged(&mut host, || pay(11)), (Err(Refusal::Short { by: 1 }), vec![]));
    let (result, log) = logged(&mut host, || pay(3));
    assert_eq!((result, log.len()), (Ok(3), 1));
}

#[test]
fn a_script_fails_with_a_reflected_value_or_a_string() {
    let mut host = host(&["errors"]);
    let members = "
        function M.pay(amount)
            if amount == 0 then overlua.Fail('Closed') end
            return overlua.Fail(Native.Refusal.Short { by = amount })
        end
        function M.parse() overlua.Fail('not today') end
        function M.native() overlua.Fail('nor tomorrow') end";
    patch(&mut host, "errors", "fix", members);
    let ((), log) = logged(&mut host, || {
        assert_eq!((pay(0), pay_twice(4)), (Err(Refusal::Closed), Err(Refusal::Short { by: 4 })));
        assert_eq!(parse("1").unwrap_err().to_string(), "not today");
        assert_eq!(native().unwrap_err().message(), "nor tomorrow");
    });
    assert_eq!(log, [""; 0]);
    host.fails("Native.errors.pay(0)", &["Closed"]);
}

#[test]
fn a_fail_that_does_not_fit_is_a_failure_of_the_script() {
    let mut host = host(&["errors"]);
    let members = "
        function M.pay() overlua.Fail('Shut') end
        function M.parse() overlua.Fail({}) end
        function M.open() overlua.Fail('no') end
        function M.sure() overlua.Fail('no') end";
    patch(&mut host, "errors", "fix", members);
    type Call = fn() -> i32;
    let cases: [(Call, &str); 4] = [
        (|| pay(1).unwrap(), "overlua.Fail in errors.pay: the error"),
        (|| parse("1").unwrap(), "must be a string"),
        (|| open().unwrap(), "needs `Reflect` or `From<String>`"),
        (sure, "returns no `Result`"),
    ];
    for (call, part) in cases {
        let (result, log) = logged(&mut host, call);
        assert_eq!(result, 1);
        once(&log, part);
    }
    host.fails("require('overlua').Fail('no')", &["works only in an override"]);
}

#[test]
fn an_err_passes_through_every_layer_and_counts_against_no_mod() {
    let mut host = host(&["errors"]);
    let members = "function M.pay(amount)
        if amount == 0 then require('overlua').Fail('Closed') end
        if amount == 1 then error('broken') end
        return M.Super.pay(amount)
    end";
    let _files = load_mod(&mut host, "errors", members);
    patch(&mut host, "errors", "top", "function M.pay(amount) return M.Super.pay(amount) end");
    let (results, log) = logged(&mut host, || (pay(0), pay(12)));
    assert_eq!((results, log), ((Err(Refusal::Closed), Err(Refusal::Short { by: 2 })), vec![]));
    assert_eq!(host.scripts.mods()[0].failure_count(), 0);
    let (result, log) = logged(&mut host, || pay(1));
    assert_eq!((result, host.scripts.mods()[0].failure_count()), (Ok(1), 1));
    once(&log, "broken");
}
