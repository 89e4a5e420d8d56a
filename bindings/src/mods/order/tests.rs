use proptest::prelude::*;
use serde_json::json;

use super::*;

/// A manifest from words: its name, then `+b` or `+b=^2` (depends on), `>b` (after), `<b`
/// (before), `#1` (priority) and `@1.0.0` (version).
fn manifest(spec: &str) -> Manifest {
    let mut words = spec.split_whitespace();
    let name = words.next().unwrap();
    let mut json = json!({ "name": name, "version": "1.0.0", "after": [], "before": [] });
    for (sign, rest) in words.map(|word| word.split_at(1)) {
        match sign {
            "+" => {
                let (on, range) = rest.split_once('=').unwrap_or((rest, "*"));
                json["depends"][on] = range.into();
            }
            ">" => json["after"].as_array_mut().unwrap().push(rest.into()),
            "<" => json["before"].as_array_mut().unwrap().push(rest.into()),
            "#" => json["priority"] = rest.parse::<i32>().unwrap().into(),
            _ => json["version"] = rest.into(),
        }
    }
    Manifest::parse(json.to_string().as_bytes(), &format!("{name}/mod.json")).unwrap()
}

#[derive(Debug, PartialEq)]
struct Outcome {
    order: String,
    ranking: String,
    /// The messages, without their places.
    failures: Vec<String>,
    warnings: Vec<String>,
}

fn run(loaded: &[&str], new: &[&str]) -> Outcome {
    let [loaded, new] =
        [loaded, new].map(|specs| Vec::from_iter(specs.iter().map(|s| manifest(s))));
    let plan = plan(&Vec::from_iter(&loaded), &Vec::from_iter(&new));
    let cause = |error: &Error| error.message().split_once(": ").unwrap().1.to_owned();
    Outcome {
        order: Vec::from_iter(plan.order.iter().map(|&i| new[i].name.as_str())).join(" "),
        ranking: plan.ranking.join(" "),
        failures: plan.failures.iter().map(|(_, error)| cause(error)).collect(),
        warnings: plan.warnings.iter().map(|(_, warning)| cause(warning)).collect(),
    }
}

#[test]
fn rules_decide_first_then_priority_then_name() {
    assert_eq!(run(&[], &["c", "a #1", "b", "d #-1"]).order, "d b c a");
    assert_eq!(run(&[], &["a +b #-9", "b >c", "c", "d <c #9"]).order, "d c b a");
}

#[test]
fn after_and_before_ignore_mods_that_are_absent_or_fail() {
    assert_eq!(run(&[], &["a >gone <gone >b", "b +gone"]).order, "a");
}

#[test]
fn an_unmet_dependency_stops_only_the_mod_and_its_dependents() {
    let outcome = run(&[], &["core", "a +cor3", "b +core=^2", "c +b", "d +c", "e +core=^1"]);
    assert_eq!(outcome.order, "core e");
    let expected = [
        "mod `a` depends on `cor3` *, which is missing; did you mean `core`?",
        "mod `b` depends on `core` ^2, but its version is 1.0.0",
        "mod `c` depends on `b`, which failed to load",
        "mod `d` depends on `c`, which failed to load",
    ];
    assert_eq!(outcome.failures, expected);
}

#[test]
fn a_failure_points_at_the_line_that_causes_it() {
    let text = "{\"name\": \"a\", \"version\": \"1.0.0\",\n \"depends\": {\"b\": \"1\"}}";
    let failures = plan(&[], &[&Manifest::parse(text.as_bytes(), "a.json").unwrap()]).failures;
    assert!(failures[0].1.message().starts_with("a.json:2:14: mod `a`"), "{failures:?}");
}

#[test]
fn a_pre_release_counts_as_its_release_unless_the_range_names_one_of_its_siblings() {
    let loads = |range: &str| run(&[], &["a @1.4.0-rc.2", &format!("b +a={range}")]).order == "a b";
    for range in ["*", "^1", "~1.4", ">=1.4.0", "=1.4.0", ">=1.0.0-rc.9", ">=1.4.0-rc.2,<2"] {
        assert!(loads(range), "{range}");
    }
    for range in ["^2", "<1.4.0", ">1.4.0", ">=1.4.0-rc.3", "=1.4.0-rc.1"] {
        assert!(!loads(range), "{range}");
    }
}

#[test]
fn a_circle_of_dependencies_is_listed() {
    let outcome = run(&[], &["a +b", "b +c", "c +b", "d >b", "e +e"]);
    assert_eq!(outcome.order, "d");
    let expected = [
        "mod `a` depends on `b`, which failed to load",
        "mod `b` is part of a circle: `b` depends on `c`, `c` depends on `b`",
        "mod `c` is part of a circle: `b` depends on `c`, `c` depends on `b`",
        "mod `e` is part of a circle: `e` depends on `e`",
    ];
    assert_eq!(outcome.failures, expected);
}

#[test]
fn a_mod_with_impossible_wishes_loads_and_keeps_the_order_of_the_others() {
    let outcome = run(&[], &["core", "ui >core", "bad >ui <core"]);
    assert_eq!((&*outcome.order, outcome.failures.len()), ("core ui bad", 0));
    let expected = "mod `bad` is part of a circle: \
                    `bad` loads after `ui`, `ui` loads after `core`, `bad` loads before `core`; \
                    the rule that `bad` loads before `core` is ignored";
    assert_eq!(outcome.warnings, [expected]);
}

#[test]
fn a_circle_gives_up_an_after_and_never_a_dependency() {
    for (specs, order) in [
        (&["a >b", "b >a >a"][..], "b a"),
        (&["a >z", "z +a"], "a z"),
        (&["a +z <z", "z"], "z a"),
        (&["a >a"], "a"),
    ] {
        let outcome = run(&[], specs);
        assert_eq!((&*outcome.order, outcome.warnings.len()), (order, 1), "{specs:?}");
    }
}

#[test]
fn mods_that_all_want_to_be_last_all_load() {
    let all = String::from_iter((0..40).map(|n| format!(" >m{n}")));
    let specs = Vec::from_iter((0..40).map(|n| format!("m{n}{all}")));
    let outcome = run(&[], &Vec::from_iter(specs.iter().map(String::as_str)));
    assert_eq!(outcome.order.split(' ').count(), 40);
}

#[test]
fn mods_that_share_a_name_both_fail() {
    let outcome = run(&[], &["a", "a @2.0.0", "b +a", "c"]);
    assert_eq!((&*outcome.order, outcome.failures.len()), ("c", 3));
    assert_eq!(outcome.failures[0], "mod `a` has the same name as the mod in a/mod.json");
}

#[test]
fn new_mods_take_their_places_beside_loaded_ones() {
    let outcome = run(&["b", "c >d"], &["a +b", "b", "d", "e <b"]);
    assert_eq!((&*outcome.order, &*outcome.ranking), ("d e a", "d c e b a"));
    assert_eq!(outcome.failures, ["mod `b` is already loaded, from b/mod.json"]);
}

#[test]
fn a_loaded_mod_never_fails() {
    let outcome = run(&["x >a +gone", "y >z", "z >y", "w >b <b"], &["a +x", "b"]);
    assert_eq!((&*outcome.order, outcome.failures.len()), ("b a", 0));
    assert_eq!(outcome.ranking.split(' ').count(), 6);
}

#[test]
fn a_long_chain_needs_no_deep_recursion() {
    let specs = Vec::from_iter((0..5000).map(|n| format!("m{n} +m{}", n + 1)));
    let mut specs = Vec::from_iter(specs.iter().map(String::as_str));
    specs.push("m5000");
    let order = run(&[], &specs).order;
    assert!(order.starts_with("m5000 m4999 ") && order.ends_with(" m1 m0"));
}

proptest! {
    #[test]
    fn any_plan_keeps_every_rule_or_warns_and_ignores_the_order_of_its_input(
        (specs, shuffled) in prop::collection::vec("[a-h]( [+<>][a-h]| #[01]){0,2}", 0..8)
            .prop_flat_map(|specs| (Just(specs.clone()), Just(specs).prop_shuffle())),
    ) {
        let outcome = |specs: &[String]| run(&[], &Vec::from_iter(specs.iter().map(|s| &**s)));
        prop_assert_eq!(outcome(&specs), outcome(&shuffled));

        let mods = Vec::from_iter(specs.iter().map(|spec| manifest(spec)));
        let plan = plan(&[], &Vec::from_iter(&mods));
        let mut all = plan.order.clone();
        all.extend(plan.failures.iter().map(|(index, _)| index));
        all.sort();
        prop_assert_eq!(all, Vec::from_iter(0..mods.len()));
        let place = |name: &Name| plan.ranking.iter().position(|other| other == name.as_str());
        for (own, mod_) in plan.order.iter().map(|&index| &mods[index]).enumerate() {
            prop_assert!(mod_.depends.iter().all(|(on, _)| place(on).is_some_and(|p| p < own)));
            let broken = mod_.after.iter().filter_map(place).filter(|&p| p >= own).count()
                + mod_.before.iter().filter_map(place).filter(|&p| p <= own).count();
            let warnings = plan.warnings.iter().filter(|(name, _)| name == mod_.name.as_str());
            prop_assert!(broken <= warnings.count());
        }
    }
}
