use std::cell::Cell;

use super::*;

/// A state with the metered functions in the global `metered`, and the steps that are left.
fn state(steps: u64) -> (Lua, Rc<Cell<u64>>) {
    let (lua, left) = (Lua::new(), Rc::new(Cell::new(steps)));
    let budget = left.clone();
    let charge = move |steps| {
        let rest = budget.get().checked_sub(steps);
        budget.set(rest.ok_or_else(|| mlua::Error::runtime("out of steps"))?);
        Ok(())
    };
    lua.globals()
        .set("metered", metered_strings(&lua, "=[string library]", Rc::new(charge)).unwrap())
        .unwrap();
    (lua, left)
}

fn failure(lua: &Lua, code: &str) -> String {
    lua.load(code).set_name("=test").exec().unwrap_err().to_string()
}

#[cfg(not(feature = "luajit"))] // It has the patterns of Lua 5.1.
mod against_lua {
    use proptest::prelude::*;

    use super::*;
    use crate::sandbox::pattern::tests::{patterns, subjects};

    /// `same(name, ...)` fails unless both libraries give the same results or the same error.
    const SAME: &str = r##"
        local function show(...)
          local values = table.pack(...)
          for i = 1, values.n do values[i] = ("%q"):format(values[i]) end
          return table.concat(values, ", ")
        end
        local function run(library, name, ...)
          if name ~= "gmatch" then return show(library[name](...)) end
          local iterator, rounds = library.gmatch(...), {}
          for i = 1, 13 do rounds[i] = show(iterator()) end
          return table.concat(rounds, "; ")
        end
        function same(name, ...)
          local _, expected = pcall(run, string, name, ...)
          local _, got = pcall(run, metered, name, ...)
          expected = expected:gsub("to '[%w_.?]+' %(", "to '" .. name .. "' (")
          assert(got == expected, ("%s: got %s, expected %s"):format(name, got, expected))
        end
        function same_for_all(s, p, template, n)
          same("find", s, p, n)
          same("find", s, p, n, true)
          same("match", s, p, n)
          same("gmatch", s, p, n)
          same("gsub", s, p, template, n)
          same("gsub", s, p, function(...) return "<" .. show(...) .. ">" end, n)
          same("gsub", s, p, function(first) return first ~= "a" and 1.5 end, n)
          same("gsub", s, p, { a = "%1", b = false, [""] = 7, [1] = "one", [" "] = {} }, n)
        end
    "##;

    fn comparing() -> Lua {
        let (lua, _) = state(u64::MAX);
        lua.load(SAME).set_name("=same").exec().unwrap();
        lua
    }

    #[test]
    fn arguments_are_converted_and_refused_alike() {
        let code = r#"
            local values = table.pack(nil, false, true, 1, -1, 2.0, 1.5, 0/0, "2", "x", {},
                                      string.len, math.maxinteger, math.mininteger, 2^63)
            for _, name in ipairs { "find", "match", "gmatch", "gsub" } do
              same(name)
              same(name, "a")
              same(name, "a", "a")
              for i = 1, values.n do
                for j = 1, values.n do
                  same(name, values[i], values[j], 1)
                  same(name, "12.5", ".", values[i], values[j])
                end
              end
            end
        "#;
        comparing().load(code).exec().unwrap();
    }

    #[test]
    fn long_results_are_joined_in_order() {
        let code = r#"
            local numbers = {}
            for i = 1, 30000 do numbers[i] = i end
            local text = table.concat(numbers, " ")
            same("gsub", text, "%d+", "<%0>")
            same("gsub", text, "15000.*", "%0%0")
            for n = 126, 130 do same("gsub", text, "%d+", string.reverse, n) end
            same("gsub", text, "%d+", string.reverse)
        "#;
        comparing().load(code).exec().unwrap();
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(ProptestConfig::default().cases * 10))]

        #[test]
        fn every_function_gives_the_same(
            s in subjects(),
            p in patterns(),
            template in "(x|%[012%]|%){0,3}",
            n in prop::option::of(-11..12),
        ) {
            thread_local!(static LUA: Lua = comparing());
            LUA.with(|lua| {
                let [s, p] = [s, p].map(|bytes| lua.create_string(bytes).unwrap());
                let same: Function = lua.globals().get("same_for_all").unwrap();
                same.call::<()>((s, p, template, n)).unwrap();
            });
        }
    }
}

#[test]
fn a_slow_pattern_is_stopped_in_every_function() {
    let calls =
        ["find(s, p)", "match(s, p)", "gmatch(s, p)()", "gsub(s, p, '')", "gsub(s, p, print)"];
    for call in calls {
        let code = format!("local s, p = ('a'):rep(40), ('a*'):rep(20) .. 'b' metered.{call}");
        assert!(failure(&state(100_000).0, &code).contains("out of steps"), "{call}");
    }
}

#[test]
fn short_calls_and_failed_calls_are_paid_for() {
    let (lua, left) = state(1000);
    lua.load("metered.match('aaaa', 'a*')").exec().unwrap();
    let after_first = left.get();
    lua.load("assert(not pcall(metered.match, 'aaaa', 'a*['))").exec().unwrap();
    assert!(left.get() < after_first && after_first < 1000);
}

#[test]
fn a_replacement_that_writes_nothing_is_paid_for() {
    let code = "metered.gsub(('a'):rep(1000), '', ('%0'):rep(1000))";
    assert!(failure(&state(100_000).0, code).contains("out of steps"));
}

#[test]
fn a_huge_result_meets_the_memory_limit_before_it_is_built() {
    // The steps would pay for 160 MB, so running out of them would mean that much was built.
    let (lua, _) = state(10_000_000);
    lua.set_memory_limit(2 << 20).unwrap();
    for replacement in ["s", "{ a = s }", "function() return s end"] {
        let code = format!("local s = ('a'):rep(100000) metered.gsub(s, '.', {replacement})");
        let message = failure(&lua, &code);
        assert!(message.contains("not enough memory"), "{replacement}: {message}");
    }
}

#[test]
fn a_mistake_is_a_string_with_the_line_of_the_script() {
    let (lua, _) = state(u64::MAX);
    for call in ["find('a', '[')", "gmatch('a', '[')()", "gsub('a', '[', '')", "gsub('a', '[', {})"]
    {
        let code = format!("return select(2, pcall(function()\n metered.{call}\n end))");
        let message: String = lua.load(code).set_name("=test").eval().unwrap();
        assert_eq!(message, "test:2: malformed pattern (missing ']')", "{call}");
    }
}

#[test]
fn a_replacement_function_may_nest_and_raise_any_value() {
    let code = r#"
        local gsub, thrown = metered.gsub, {}
        assert(gsub("ab cd", "%a+", function(word) return gsub(word, ".", "%0%0") end) == "aabb ccdd")
        assert(select(2, pcall(gsub, "a", ".", function() error(thrown) end)) == thrown)
        assert(gsub("ab", ".", setmetatable({}, { __index = function(_, c) return c:upper() end })) == "AB")
    "#;
    state(u64::MAX).0.load(code).exec().unwrap();
}
