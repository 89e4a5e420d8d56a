#[cfg(not(feature = "luajit"))]
use {
    mlua::{Function, Lua, MultiValue, Value},
    proptest::{prelude::*, sample::select},
};

use super::*;

struct Budget(usize);

impl Meter for Budget {
    type Stop = ();

    fn spend(&mut self, steps: usize) -> Result<(), Failure<()>> {
        self.0 = self.0.checked_sub(steps).ok_or(Failure::Stopped(()))?;
        Ok(())
    }
}

/// Subjects over few bytes, so that patterns often match.
#[cfg(not(feature = "luajit"))]
pub(crate) fn subjects() -> impl Strategy<Value = Vec<u8>> {
    prop::collection::vec(select(&b"aaaabbb1 ()]%^-\0\xe9"[..]), 0..10)
}

/// Patterns that are mostly well formed, and patterns that are any jumble of special bytes.
#[cfg(not(feature = "luajit"))]
pub(crate) fn patterns() -> impl Strategy<Value = Vec<u8>> {
    let item = r"(a|b|\.|%[adswpAZ(]|\[\^?(a-b|%a|\]|a-|b1){1,2}\])[*+?-]?";
    let piece = format!(
        r"({item}|\(({item}){{0,2}}\)|\(a?\({item}\)\)|%[12]|%b(\(\)|aa|ab)|%f\[\^?%[aw]\])"
    );
    let formed = prop::string::bytes_regex(&format!(r"\^?{piece}{{0,3}}\$?")).unwrap();
    let jumble = prop::collection::vec(select(&b"aabf01%%%[[]]()^$*+?--.\0\xe9"[..]), 0..8);
    prop_oneof![formed, jumble]
}

fn ours(subject: &[u8], pattern: &[u8], from: usize) -> Result<Vec<String>, Failure<()>> {
    let budget = &mut Budget(1_000_000);
    let mut matcher = Matcher::new(subject, pattern);
    let found = match is_plain(pattern, budget)? {
        true => find_plain(subject, pattern, from, budget)?,
        false => matcher.search(from, None, budget)?,
    };
    let Some(found) = found else { return Ok(Vec::new()) };
    let mut results = vec![(found.start + 1).to_string(), found.end.to_string()];
    for index in 0..matcher.capture_count() {
        results.push(match matcher.capture(index)? {
            Capture::Text(text) => format!("{text:?}"),
            Capture::Position(at) => (at + 1).to_string(),
        });
    }
    Ok(results)
}

#[cfg(not(feature = "luajit"))]
fn assert_same(lua: &Lua, subject: &[u8], pattern: &[u8], from: usize) {
    let (pcall, find): (Function, Function) = lua.load("return pcall, string.find").eval().unwrap();
    let [s, p] = [subject, pattern].map(|bytes| lua.create_string(bytes).unwrap());
    let (ok, values): (bool, MultiValue) = pcall.call((find, &s, &p, from + 1)).unwrap();
    let shown = values.iter().filter(|value| !value.is_nil()).map(|value| match value {
        Value::String(text) if ok => format!("{:?}", &*text.as_bytes()),
        other => other.to_string().unwrap(),
    });
    let got = match ours(subject, pattern, from) {
        Ok(results) => (true, results),
        Err(Failure::Pattern(error)) => (false, vec![error.to_string()]),
        Err(Failure::Stopped(())) => panic!("{p:?} ran out of steps"),
    };
    assert_eq!(got, (ok, Vec::from_iter(shown)), "find({s:?}, {p:?}, {})", from + 1);
}

#[cfg(not(feature = "luajit"))] // It has the patterns of Lua 5.1.
mod against_lua {
    use super::*;

    #[test]
    fn every_escape_matches_the_same_bytes() {
        let lua = Lua::new();
        for letter in 0..=127 {
            for byte in 0..=255 {
                assert_same(&lua, &[byte], &[b'%', letter], 0);
            }
        }
    }

    #[test]
    fn every_short_set_matches_the_same_bytes() {
        const BYTES: &[u8] = b"]^%-!a";
        let lua = Lua::new();
        for length in 0..=4 {
            for number in 0..BYTES.len().pow(length) {
                let members = (0..length).map(|i| BYTES[number / BYTES.len().pow(i) % BYTES.len()]);
                let pattern = Vec::from_iter([b'['].into_iter().chain(members).chain([b']']));
                for &byte in b"]^%-!a#z" {
                    assert_same(&lua, &[byte, b']'], &pattern, 0);
                }
            }
        }
    }

    #[test]
    fn depth_and_captures_end_at_the_same_count() {
        let lua = Lua::new();
        let subject = b"ab".repeat(300);
        for piece in ["a?b", "a*b", "a-b", "a+b", "x?", "()", "(a)b", "("] {
            for count in [31, 32, 33, 198, 199, 200, 201] {
                assert_same(&lua, &subject, piece.repeat(count).as_bytes(), 0);
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(ProptestConfig::default().cases * 20))]

        #[test]
        fn any_pattern_finds_the_same(s in subjects(), p in patterns(), from in 0..3usize) {
            thread_local!(static LUA: Lua = Lua::new());
            LUA.with(|lua| assert_same(lua, &s, &p, from));
        }
    }
}

#[test]
fn every_kind_of_slow_pattern_is_stopped() {
    let long_set = format!("[{}a]", "b".repeat(10_000));
    let cases = [
        (40, "a*".repeat(20) + "b"),
        (40, "a-".repeat(20) + "b"),
        (40, "a?".repeat(40) + &"a".repeat(40) + "b"),
        (10_000, "%bab".into()),
        (10_000, "a".repeat(5000) + ".b"),
        (100_000, "^(a*)%1b".into()),
        (1000, format!("^{long_set}*")),
        (1000, format!("^{long_set}-b")),
        (1000, format!("%f{long_set}b")),
        (20_000_000, "b".into()),
    ];
    for (length, pattern) in cases {
        let outcome = ours(&vec![b'a'; length], pattern.as_bytes(), 0);
        assert!(matches!(outcome, Err(Failure::Stopped(()))), "{pattern:.40}");
    }
}

#[test]
fn an_ordinary_pattern_takes_a_few_steps_for_each_byte() {
    let subject = [b"word ".repeat(2000), b"42".into()].concat();
    let budget = &mut Budget(4 * subject.len());
    assert_eq!(
        Matcher::new(&subject, b"%d+").search(0, None, budget).unwrap(),
        Some(10_000..10_002)
    );
}
