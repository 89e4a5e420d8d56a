//! Generated programs give the same results and errors in a mod as on stock Lua.
//!
//! Each line of a program is a template whose holes are filled at random, also with wrong values.
//! The mod gets the library `lib` from the host, so it works on stand-ins and stock Lua does not.

use fastrand::Rng;
use overlua::mlua::Lua;

use super::Game;

const IS_JIT: bool = cfg!(feature = "luajit");
const CASES: usize = 250;

const LIBRARY: &str = "
    local V = {}
    V.__index = V
    local function new(x) return setmetatable({ x = x }, V) end
    local function x(v) return getmetatable(v) == V and v.x or tonumber(v) or -1 end
    function V.__add(a, b) return new(x(a) + x(b)) end
    function V.__sub(a, b) return new(x(a) - x(b)) end
    function V.__mul(a, b) return new(x(a) * x(b)) end
    function V.__mod(a, b) return x(a) .. '%' .. x(b) end
    function V.__unm(a) return new(1 - a.x) end
    function V.__concat(a, b) return x(a) .. '&' .. x(b) end
    function V.__lt(a, b) return x(a) < x(b) end
    function V.__le(a, b) return x(a) <= x(b) end
    function V.__eq(a, b) return a.x == b.x end
    function V.__len(a) return a.x end
    function V.__call(a, b) return a.x, b end
    function V.__tostring(a) return 'V' .. a.x end
    function V:double() return self + self end
    local lib = { V = V, new = new, ONE = new(1), TWO = new(2), NULL = {}, list = { 3, 1, 2 } }
    function lib.get(name) return lib[name] end
    function lib.count(t) local n = 0 for _ in next, t do n = n + 1 end return n end
    function lib.make(class) return setmetatable({ x = 5 }, class) end
    function lib.refuse() error('refused', 2) end
    return lib";

/// `N` is a number, `S` a string, `T` a new table, `L` a list to read, `V` an operand, `F` a function
/// and `A` anything. `*` is up to three of anything.
const TEMPLATES: &[&str] = &[
    "table.unpack($L, $N, $N)",
    "table.unpack($L, $N)",
    "table.unpack($T, $*)",
    "table.concat($L, $S, $N, $N)",
    "table.concat($T, $*)",
    "with($T, function(t) table.insert(t, $N, $A) end)",
    "with($T, function(t) table.insert(t, $*) end)",
    "with($T, function(t) t.got = table.remove(t, $N) end)",
    "with($T, function(t) t.got = table.remove(t) end)",
    "with($T, function(t) table.sort(t, $F) end)",
    "with($T, function(t) table.sort(t) end)",
    "table.move($L, $N, $N, $N, {})",
    "table.move($T, $N, $N, $N)",
    "string.rep($S, $N, $S)",
    "string.rep($*)",
    "($S):rep($N)",
    "setmetatable($T, $A)",
    "setmetatable($*)",
    "getmetatable($V) == lib.V, getmetatable($T)",
    "rawget($L, $N), rawlen($L)",
    "rawset($T, $*)",
    "rawget($*)",
    "next($L, $N)",
    "lib.count($L)",
    "select($N, $*)",
    "pcall($F, $*)",
    "xpcall($F, $F, $*)",
    "error($A)",
    "lib.refuse()",
    "coroutine.resume(coroutine.create($F), $*)",
    "coroutine.wrap($F)($*)",
    "run(load(reader($*)))",
    "run(load(reader('return ', $S, $N)))",
    "run(load($F))",
    "run(load('return x, 1', 'name', 't', { x = $A }))",
    "$V + $V",
    "$V - $V, $V * $V",
    "$V % $V",
    "$V / $V",
    "$V .. $V",
    "-$V",
    "$V == $V, $V ~= $V",
    "$V < $V",
    "$V >= $V",
    "#$V",
    "tostring(lib.TWO), lib.ONE($A), lib.TWO:double()",
];

/// LuaJIT words these errors otherwise than the sandbox, whose patterns are those of Lua 5.4.
const PUC_TEMPLATES: &[&str] = &[
    "string.find($S, $S, $N)",
    "string.match($S, $S)",
    "string.gsub($S, $S, $S, $N)",
    "string.gsub($S, $S, $F)",
    "string.gmatch($S, $S)()",
    "math.random($*) and true",
    "math.randomseed($N // 1, 2)",
    "pcall($*)",
    "xpcall($*)",
    "coroutine.resume($*)",
    "coroutine.close($*)",
    "$V // $V",
    "$V & $V",
];

fn choices(hole: char) -> &'static [&'static str] {
    match hole {
        'N' => &["0", "1", "1", "2", "2", "3", "4", "-1", "2.0", "'2'", "nil"],
        'S' => &["''", "'a'", "'abc'", "'a b'", "'%a+'", "'(.)'", "'%1'", "'['", "'1+'", "7"],
        'T' => &["{}", "{ 1 }", "{ 3, 1, 2 }", "{ 'b', 'a' }", "{ 1, 'a' }", "{ x = 1 }"],
        'L' => &["{}", "{ 5, 6 }", "lib.list", "lib.NULL"],
        'V' => &[
            "lib.ONE",
            "lib.TWO",
            "lib.NULL",
            "lib.get('ONE')",
            "lib.get('NULL')",
            "lib.new(2)",
            "lib.make(lib.V)",
            "setmetatable({ x = 3 }, lib.V)",
            "(2)",
        ],
        'F' => &[
            "function() end",
            "function(a) return a end",
            // The rest of a table's text is its address.
            "function(a, b) return a ~= nil and b ~= nil and tostring(a):sub(1, 5) > tostring(b):sub(1, 5) end",
            "function() error('text') end",
            "function() error({ code = 1 }) end",
        ],
        _ => &["nil", "true", "1", "2", "1.5", "'a'", "'2'", "{}", "{ 1, 2 }"],
    }
}

fn fill(template: &str, rng: &mut Rng) -> String {
    let mut parts = template.split('$');
    let mut text = parts.next().unwrap().to_owned();
    for part in parts {
        let hole = part.chars().next().unwrap();
        let count = if hole == '*' { rng.usize(..4) } else { 1 };
        if count == 0 && text.ends_with(", ") {
            text.truncate(text.len() - 2);
        }
        text += &Vec::from_iter((0..count).map(|_| *rng.choice(choices(hole)).unwrap())).join(", ");
        text += &part[1..];
    }
    text
}

fn program(cases: &[String]) -> String {
    let start = include_str!("differential.lua");
    let cases = cases.iter().map(|case| format!("case(function() return all({case}) end)\n"));
    format!(
        "local case, lines = (function() {start} end)()
        local lib = require('host:lib')
        local function all(...) return ... end
        local function with(t, change) change(t) return t end
        local function run(chunk, problem) if chunk then return chunk() end return type(problem) end
        local function reader(...)
            local pieces, at = {{ ... }}, 0
            return function() at = at + 1 return pieces[at] end
        end
        {} return table.concat(lines, '\\n')",
        String::from_iter(cases)
    )
}

/// Lua names the variable that an operator has failed on, which a metamethod cannot know.
fn without_variable(line: &str) -> String {
    match line.split_once("attempt to ") {
        Some((start, rest)) => format!("{start}attempt to {}", rest.split(' ').next().unwrap()),
        None => line.to_owned(),
    }
}

fn templates() -> Vec<&'static str> {
    [TEMPLATES, if IS_JIT { &[] } else { PUC_TEMPLATES }].concat()
}

#[test]
fn generated_programs_do_in_a_mod_what_they_do_on_stock_lua() {
    compare(&templates(), 12, Game::new);
}

#[test]
fn the_deterministic_mode_changes_only_what_it_says() {
    // Its `next` takes a key that is absent, its sort compares other pairs, and no loop can go
    // through the tables that `rawset` has given a table as a key.
    let changed = ["next(", "table.sort(", "rawset("];
    let mut templates = templates();
    templates.retain(|template| changed.iter().all(|call| !template.contains(call)));
    compare(&templates, 4, || Game::with(|builder| builder.deterministic()));
}

fn compare(templates: &[&str], seeds: u64, new_game: fn() -> Game) {
    let mut differences = Vec::new();
    for seed in 0..crate::stress::rounds(seeds) {
        let mut rng = Rng::with_seed(seed);
        let cases = (0..CASES).map(|_| fill(rng.choice(templates).unwrap(), &mut rng));
        let cases = Vec::from_iter(cases);
        let text = program(&cases);

        let stock = Lua::new();
        let library = stock.load(LIBRARY).set_name("@lib.lua").into_function().unwrap();
        stock.load("package.preload['host:lib'] = ...").call::<()>(library).unwrap();
        let expected: String = stock.load(&text).set_name("@a:start.lua").eval().unwrap();

        let mut game = new_game();
        game.write("lib", LIBRARY);
        game.run("a", &text).unwrap();
        let got: String = game.eval("return require('a:start')");
        // A chunk's name says whose code it is, so one that a mod loads has the mod's name in front.
        let got = got.replace("a:(load):", "(load):");

        assert_eq!((got.lines().count(), expected.lines().count()), (CASES, CASES));
        for (case, (got, expected)) in cases.iter().zip(got.lines().zip(expected.lines())) {
            if without_variable(got) != without_variable(expected) {
                differences
                    .push(format!("seed {seed}: {case}\n  mod:   {got}\n  stock: {expected}"));
            }
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}
