//! Variables and evaluation.

use super::*;

fn pairs<const N: usize>(all: [(&str, &str); N]) -> BTreeMap<String, String> {
    all.into_iter().map(|(name, value)| (name.into(), value.into())).collect()
}

#[test]
fn an_object_shows_its_properties_views_script_fields_and_layers() {
    let game = Game::new(&[UNIT, MANIFEST, MOD]);
    let mut client = game.break_at("unit.lua", &[7]);
    let _dealt = game.eval("return unit:hit(5)");
    client.stopped("breakpoint");
    let locals = client.variables(&["Locals"]);
    assert_eq!((&*locals["amount"], &*locals["dealt"], locals.len()), ("10", "8", 3));
    assert!(locals["self"].starts_with("Unit"));
    assert_eq!(client.variables(&["Upvalues"]), pairs([("M", "table"), ("hits", "1")]));
    let unit = client.variables(&["Locals", "self"]);
    assert_eq!(Vec::from_iter(unit.keys()), ["(layers)", "at", "bag", "health", "last"]);
    assert_eq!((&*unit["health"], &*unit["last"]), ("92", "8"));
    assert_eq!(client.variables(&["Locals", "self", "at"]), pairs([("x", "0"), ("y", "0")]));
    assert_eq!(client.variables(&["Locals", "self", "bag"]), pairs([("[1]", "\"rope\"")]));
    assert_eq!(
        client.variables(&["Locals", "self", "(layers)"]),
        pairs([("armor", "unit > native"), ("hit", "hard:unit > unit > native")])
    );
    assert!(client.variables(&["Globals"]).contains_key("unit"));
    client.frames.remove(0);
    assert!(client.variables(&["Globals"]).contains_key("Class"));
    assert_eq!(client.evaluate("doubled").unwrap(), "10");
}

#[test]
fn values_can_be_set_and_a_wrong_one_changes_nothing() {
    let game = Game::new(&[UNIT]);
    let mut client = game.break_at("unit.lua", &[7]);
    let dealt = game.eval("return unit:hit(5)");
    client.stopped("breakpoint");
    assert_eq!(client.set(&["Locals"], "dealt", "amount * 10").unwrap(), "50");
    assert_eq!(client.set(&["Upvalues"], "hits", "7").unwrap(), "7");
    assert_eq!(client.set(&["Locals", "self"], "health", "dealt + hits").unwrap(), "57");
    assert_eq!(client.set(&["Locals", "self"], "last", "'x'").unwrap(), "\"x\"");
    client.set(&["Locals", "self", "at"], "y", "4").unwrap();
    client.set(&["Locals", "self", "bag"], "[1]", "'axe'").unwrap();
    assert!(client.set(&["Locals", "self"], "health", "'full'").unwrap_err().contains("health"));
    client.set(&["Locals"], "dealt", "1 +").unwrap_err();
    client.set(&["Locals"], "absent", "1").unwrap_err();
    let old = client.find(&["Locals"]);
    client.resume();
    assert_eq!(dealt.wait(), Ok(50));
    assert_eq!(game.eval("return unit.health + unit.at.y + #unit.bag[1]").wait(), Ok(64));
    let _again = game.eval("return unit:hit(5)");
    client.stopped("breakpoint");
    client.find(&["Locals"]);
    client.try_ask("variables", json!({ "variablesReference": old })).unwrap_err();
}

#[test]
fn an_evaluation_stands_at_the_frames_line() {
    let text = "local count, hidden = 0, 'global'
local function bump() count = count + 1 end
local function f(...)
  local x, none = 1, nil
  local x, long = 2, {}
  for i = 1, 2000 do long[i] = i end
  return x + count, bump
end
none = 'global'
return (f('a', 'b'))";
    let game = Game::new(&[UNIT, ("f.lua", text)]);
    let mut client = game.break_at("f.lua", &[7]);
    client.set_breakpoints(json!({ "path": game.path("unit.lua") }), json!([{ "line": 12 }]));
    let done = game.eval("return (require('f'))");
    client.stopped("breakpoint");
    let locals = client.variables(&["Locals"]);
    assert_eq!(
        (&*locals["x"], &*locals["x (shadowed 1)"], &*locals["...[2]"]),
        ("2", "1", "\"b\"")
    );
    assert_eq!(client.variables(&["Locals", "long"]).len(), 1001);
    assert_eq!(client.evaluate("x, none, ...").unwrap(), "2, nil, \"a\", \"b\"");
    assert_eq!(client.evaluate("bump() x = x + count return count").unwrap(), "1");
    assert_eq!(client.evaluate("unit:hit(3)").unwrap(), "1");
    client.evaluate("later = function() return x end").unwrap();
    client.resume();
    assert_eq!(done.wait(), Ok(4));
    let error = game.eval("return later()").wait().unwrap_err();
    assert!(error.contains("`x` was in scope only during the evaluation"), "{error}");
}

#[test]
fn a_bad_evaluation_leaves_the_stopped_mod_unharmed() {
    let game = Game::new(&[MANIFEST, MOD]);
    let mut client = game.break_at(MOD.0, &[4]);
    let dealt = game.eval("return unit:hit(5)");
    client.stopped("breakpoint");
    for (text, complaint) in [
        ("while true do pcall(function() repeat until false end) end", "takes too long"),
        ("coroutine.yield()", "yield"),
        ("coroutine.wrap(error)('inner')", "inner"),
        ("error('no')", "no"),
        ("1 +", "near"),
        ("self:crash()", "panicked"),
    ] {
        let error = client.evaluate(text).unwrap_err();
        assert!(error.contains(complaint), "{text}: {error}");
    }
    client.resume();
    assert_eq!(dealt.wait(), Ok(9));
    assert_eq!(game.start(|scripts, _| scripts.mods()[0].failure_count()).wait(), 0);
}

#[test]
fn a_loops_variable_keeps_its_type_where_lua_relies_on_that() {
    let text = "local sum = 0\nfor i = 1, 3 do\n  sum = sum + 1\nend\nreturn sum";
    let game = Game::new(&[("sum.lua", text)]);
    let mut client = game.break_at("sum.lua", &[3]);
    let sum = game.eval("return (require('sum'))");
    client.stopped("breakpoint");
    assert_eq!(
        client.variables(&["Locals"]),
        pairs([("i", "1"), ("sum", "0"), ("...[1]", "\"sum\"")])
    );
    assert_eq!(client.set(&["Locals"], "i", "{}").is_err(), cfg!(feature = "lua55"));
    client.ask("disconnect", Json::Null);
    assert_eq!(sum.wait(), Ok(3));
}
