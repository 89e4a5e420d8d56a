use proptest::prelude::*;

use super::*;

const FULL: &str = r#"{ "name": "Café Noir", "version": "1.2.0", "format": 1,
  "depends": { "core": "^1", "base": ">=0.3, <2" }, "after": ["ui", "audio"], "before": ["late"],
  "priority": -3.0, "main": "start", "patches": { "Goblin": "core:g", "Actor": "patches.actor" },
  "description": "Harder.", "extra": { "author": ["anyone"] }, "$schema": "mod.schema.json" }"#;

fn parse(text: &str) -> Result<Manifest> {
    Manifest::parse(text.as_bytes(), "mod.json")
}

fn failure(text: &str) -> String {
    parse(text).unwrap_err().to_string()
}

/// The error for a valid manifest with `member` added as its second line.
fn failure_with(member: &str) -> String {
    failure(&format!("{{\"name\": \"a\", \"version\": \"1.0.0\",\n{member}\n}}"))
}

#[test]
fn every_key_is_read_and_lists_are_sorted() {
    let m = parse(FULL).unwrap();
    assert_eq!(
        (m.name.as_str(), &m.version, m.priority),
        ("Café Noir", &Version::new(1, 2, 0), -3)
    );
    let depends = Vec::from_iter(m.depends.iter().map(|(name, range)| format!("{name} {range}")));
    assert_eq!(depends, ["base >=0.3, <2", "core ^1"]);
    assert_eq!(Vec::from_iter(m.after.iter().map(Name::as_str)), ["audio", "ui"]);
    assert_eq!(Vec::from_iter(m.before.iter().map(Name::as_str)), ["late"]);
    let patches = Vec::from_iter(m.patches.iter().map(|(c, m)| (c.as_str(), m.as_str())));
    assert_eq!(patches, [("Actor", "patches.actor"), ("Goblin", "core:g")]);
    assert_eq!(m.about.description.as_deref(), Some("Harder."));
    assert_eq!(m.place(m.main.as_ref().unwrap()), "mod.json:3:29");
}

#[test]
fn only_name_and_version_are_required() {
    let m = parse(r#"{"version": "0.1.0", "name": "敌人"}"#).unwrap();
    assert!(m.depends.is_empty() && m.patches.is_empty() && m.main.is_none() && m.priority == 0);
    assert_eq!(failure(r#"{"name": "a"}"#), "mod.json:1:1: the key `version` is missing");
    assert_eq!(failure("\n {}"), "mod.json:2:2: the key `name` is missing");
}

#[test]
fn a_mark_crlf_and_utf16_read_like_a_clean_file() {
    let saved = format!("\u{feff}{}", FULL.replace('\n', "\r\n"));
    let little = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let big = saved.encode_utf16().flat_map(u16::to_be_bytes).collect();
    for bytes in [little, big, saved.into_bytes()] {
        let read = Manifest::parse(&bytes, "mod.json").unwrap();
        assert_eq!(format!("{read:?}"), format!("{:?}", parse(FULL).unwrap()));
    }
}

#[test]
fn a_mistake_is_reported_with_its_place_and_cause() {
    let cases = [
        (r#""main": "é","#, "2:12: trailing comma"),
        (r#""after": ["b", ]"#, "2:14: trailing comma"),
        ("// note", "2:1: key must be a string; JSON has no comments"),
        (r#""main": “a”"#, "2:9: expected value; JSON strings take straight double quotes"),
        (r#""priorty": 1"#, "2:1: unknown key `priorty`; did you mean `priority`?"),
        (r#""dependencies": {}"#, "2:1: unknown key `dependencies`; did you mean `depends`?"),
        (r#""colour": 1"#, "2:1: unknown key `colour`; the keys are name, version, "),
        (r#""n\u0061me": "b""#, "2:1: the key `name` appears twice"),
        (r#""depends": {"b": "1", "b": "2"}"#, "2:23: the key `b` appears twice"),
        (r#""depends": ["b"]"#, "2:12: `depends` must be an object such as"),
        (r#""depends": {"b": "new"}"#, "2:18: the version of `b` must be a range of versions"),
        (r#""depends": {"host": "1"}"#, "2:13: \"host\" is not a mod name"),
        (r#""after": "b""#, "2:10: `after` must be a list of mod names, got \"b\""),
        (r#""before": [1]"#, "2:12: each item of `before` must be a string, got 1"),
        (r#""priority": 1.5"#, "2:13: `priority` must be a 32-bit integer, got 1.5"),
        (r#""priority": 2147483648"#, "2:13: `priority` must be a 32-bit integer"),
        (r#""main": "../x""#, "2:9: \"../x\" is not a module name"),
        (r#""patches": {"A": "b:c:d"}"#, "2:18: \"c:d\" is not a module name"),
        (r#""format": 0"#, "2:11: `format` must be a positive integer"),
    ];
    for (member, expected) in cases {
        let message = failure_with(member);
        assert!(message.starts_with(&format!("mod.json:{expected}")), "{member}: {message}");
    }
    assert!(failure("```json\n{}\n```").contains("Markdown fence"));
    assert_eq!(failure(" \n"), "mod.json:1:1: the file is empty");
    assert_eq!(failure("[]"), "mod.json:1:1: a manifest must be an object, got a list");
    assert!(
        failure(r#"{"name": "a", "version": "1.x"}"#).contains("such as \"1.2.0\", got \"1.x\"")
    );
}

#[test]
fn a_short_version_ends_in_zeros() {
    let read = |json: &str| parse(&format!(r#"{{"name": "a", "version": {json}}}"#));
    for (short, full) in
        [("2", "2.0.0"), ("1.10", "1.10.0"), ("1.0-rc.1", "1.0.0-rc.1"), ("3+a.b-c", "3.0.0+a.b-c")]
    {
        assert_eq!(read(&format!("{short:?}")).unwrap().version.to_string(), full);
    }
    // As a number, 1.10 could not be told from 1.1.
    for wrong in ["1.10", "null", r#""""#, r#""1.""#, r#""-rc""#, r#""1.2.3.4""#] {
        assert!(read(wrong).unwrap_err().message().contains("`version` must be"), "{wrong}");
    }
}

#[test]
fn an_empty_list_an_empty_object_and_null_all_mean_none() {
    for key in ["depends", "after", "before", "patches"] {
        for none in ["[]", "{\n}", "null"] {
            let m = parse(&format!(r#"{{"name": "a", "version": "1", "{key}": {none}}}"#)).unwrap();
            assert_eq!(m.depends.len() + m.after.len() + m.before.len() + m.patches.len(), 0);
        }
    }
    assert!(failure_with(r#""main": []"#).contains("`main` must be a module name"));
    assert!(failure_with(r#""author": [1]"#).contains("a string or a list of strings"));
}

#[test]
fn a_manifest_in_a_legacy_encoding_is_refused_at_its_line() {
    let error = Manifest::parse(b"{\r\n\"author\": \"Ren\xe9\"}", "mod.json").unwrap_err();
    assert_eq!(error.message(), "mod.json:2: this is not valid UTF-8; save the file as UTF-8");
}

#[test]
fn a_newer_format_is_reported_in_place_of_its_unknown_keys() {
    assert!(failure_with(r#""assets": [], "format": 2"#).contains("needs a newer version"));
}

#[test]
fn reserved_and_malformed_mod_names_are_refused() {
    for name in ["", "host", "Host", "a:b", "a/b", "a\\\\b", " a", "a\\n", &"a".repeat(101)] {
        let message = failure(&format!(r#"{{"name": "{name}", "version": "1.0.0"}}"#));
        assert!(message.contains("is not a mod name"), "{name}: {message}");
    }
}

#[test]
fn size_and_nesting_are_limited() {
    let padded = FULL.to_owned() + &" ".repeat(MAX_MANIFEST_SIZE - FULL.len());
    parse(&padded).unwrap();
    assert_eq!(parse(&(padded + " ")).unwrap_err().kind(), ErrorKind::Limit);
    assert!(failure_with(&format!("\"extra\": {}", "[".repeat(100_000))).contains("recursion"));
}

proptest! {
    #[test]
    fn a_damaged_manifest_opens_or_names_a_place(
        start in 0..FULL.len(),
        length in prop_oneof![0..4usize, Just(FULL.len())],
        inserted in r#"[\[\]{}",:\\\né1 \u{a0}]{0,3}"#,
    ) {
        let mut text = FULL.to_owned();
        let range = FULL.floor_char_boundary(start)..FULL.floor_char_boundary(start + length);
        text.replace_range(range, &inserted);
        if let Err(error) = parse(&text) {
            let line: usize = error.message().split(':').nth(1).unwrap().parse().unwrap();
            prop_assert!((1..=text.split('\n').count()).contains(&line));
        }
    }
}

#[cfg(feature = "cli")]
#[test]
fn the_json_schema_has_the_keys_of_a_manifest() {
    let schema = include_str!("../../cli/stubs/mod.schema.json");
    let schema: serde_json::Value = serde_json::from_str(schema).unwrap();
    let described = schema["properties"].as_object().unwrap();
    assert_eq!(KEYS.iter().find(|key| !described.contains_key(**key)), None);
    assert_eq!(described.len(), KEYS.len() + ["$schema"].len());
}
