//! The schema and the stubs of a registry with every kind of member and type.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::Duration;

use overlua::cli::{Cli, Schema};
use overlua::prelude::*;
use overlua::{Bytes, ClassOf, Delegate, Event, Exports, Opaque, OpaqueType, Serde, methods};
use serde_json::{Value, json};

/// A file of format 1. It may gain keys, and must stay readable as it is.
const STORED: &str = include_str!("schema.json");

#[derive(Reflect, Clone, Copy, Default)]
#[reflect(operators(neg))]
struct Weight {
    /// @ first, which is no annotation.
    grams: u32,
    #[reflect(default)]
    end: bool,
}

#[methods]
impl Weight {
    #[function]
    fn kilos(&self) -> f32 {
        self.grams as f32 / 1000.0
    }
}

impl std::ops::Neg for Weight {
    type Output = Self;

    fn neg(self) -> Self {
        Self { end: !self.end, ..self }
    }
}

#[derive(Reflect, Default)]
enum Latch {
    /// Anyone can look in.
    #[default]
    Open,
    Coded(char, Bytes),
    Timed {
        left: Duration,
    },
}

#[overlua::interface]
trait Openable {
    fn open(&mut self, force: i32) -> bool;
}

#[derive(Class, Default)]
struct Thing {
    #[property(notify)]
    weight: Weight,
}

/// Holds things.
#[derive(Class, Default)]
#[class(implements(Openable))]
struct Chest {
    #[base]
    thing: Thing,
    #[property]
    latch: Latch,
    #[property(weak)]
    contents: Vec<Option<Handle<Thing>>>,
    #[property(readonly)]
    marks: BTreeMap<String, ([u8; 2], HashSet<i64>)>,
    #[property]
    on_open: Event<(Handle<Openable>, i32)>,
    #[property]
    price: Delegate<(Weight,), f64>,
}

#[functions]
impl Chest {
    #[constant]
    const SLOTS: u8 = 9;

    #[overridable]
    fn open(&mut self, force: i32) -> bool {
        force > 0
    }

    #[overridable]
    fn refill(until: &mut i32, #[default(2)] rounds: u8) -> (Option<ClassOf<Thing>>, Serde<u8>) {
        *until += 1;
        (None, Serde(rounds))
    }
}

struct Key(u8);

fn registry() -> Registry {
    let key = OpaqueType::<Key>::new("Key").field("teeth", |key| key.0);
    let key = key.function("new", &["teeth"], |_, (teeth,)| Ok(Opaque::new(Key(teeth))));
    let free = Exports::new().constant("TITLE", "Vault");
    let free = free.glue("log", &[("...", "string")], &[], |_, ()| Ok(()));
    let mut registry = Registry::new();
    registry.register::<Chest>().unwrap().export_type(key).unwrap().export(free).unwrap();
    registry
}

/// What breaks when the value at `pointer` changes, or goes if `new` is null.
fn breaks(pointer: &str, new: Value) -> Vec<String> {
    let mut changed: Value = serde_json::from_str(STORED).unwrap();
    let (parent, key) = pointer.rsplit_once('/').unwrap();
    match (changed.pointer_mut(parent).unwrap(), new) {
        (Value::Array(items), Value::Null) => _ = items.remove(key.parse().unwrap()),
        (Value::Array(items), new) => items.insert(key.parse().unwrap(), new),
        (object, new) => object[key] = new,
    }
    let changed: Schema = serde_json::from_value(changed).unwrap();
    changed.breaking_changes(&serde_json::from_str(STORED).unwrap())
}

fn int(name: &str) -> Value {
    json!({ "kind": "int", "name": name })
}

#[test]
fn the_stored_form_stays_as_it_is() {
    let schema = Schema::of(&registry());
    let written = serde_json::to_value(&schema).unwrap();
    assert!(written == serde_json::from_str::<Value>(STORED).unwrap(), "it is now {written}");
    assert_eq!(serde_json::from_str::<Schema>(STORED).unwrap(), schema);
}

#[test]
fn the_order_of_registration_makes_no_difference() {
    let (mut first, mut second) = (Registry::new(), Registry::new());
    first.register::<Chest>().unwrap().register::<crate::host::Goblin>().unwrap();
    second.register::<crate::host::Goblin>().unwrap().register::<Chest>().unwrap();
    assert_eq!(Schema::of(&first), Schema::of(&second));
}

#[test]
fn each_breaking_change_is_listed() {
    let (open, param) = ("/classes/0/functions/0", "Chest.open: the parameter");
    let extra = |optional| json!({ "name": "tool", "type": int("u8"), "optional": optional });
    let maybe = json!({ "kind": "option", "of": int("u32") });
    let cases: &[(&str, Value, &str)] = &[
        ("/classes/0", Value::Null, "Chest is gone"),
        ("/classes/0/base", Value::Null, "Chest no longer derives from Thing"),
        ("/classes/0/interfaces/0", Value::Null, "Chest no longer implements Openable"),
        ("/classes/0/has_default", json!(false), "Chest can no longer be spawned by scripts"),
        ("/classes/0/host_only", json!(true), "Chest is now host-only"),
        ("/classes/0/lifetime", json!("counted"), "Chest was owned, and is now counted"),
        ("/classes/0/constants/0", Value::Null, "Chest.SLOTS is gone"),
        ("/classes/1/properties/0", Value::Null, "Thing.weight is gone"),
        ("/classes/1/properties/0/readonly", json!(true), "Thing.weight is now readonly"),
        (&format!("{open}/overridable"), json!(false), "Chest.open is no longer overridable"),
        (&format!("{open}/receiver"), json!(false), "Chest.open no longer takes `self`"),
        (
            &format!("{open}/latent"),
            json!(true),
            "Chest.open is now latent, so only a task can call it",
        ),
        (
            &format!("{open}/results/1"),
            int("u8"),
            "Chest.open returned (bool), and now returns (bool, u8)",
        ),
        (
            &format!("{open}/results/1"),
            maybe.clone(),
            "Chest.open returned (bool), and now returns (bool, Option<u32>)",
        ),
        (&format!("{open}/params/0"), Value::Null, &format!("{param} `force` is gone")),
        (
            &format!("{open}/params/0/type"),
            int("u64"),
            &format!("{param} `force` was i32, and is now u64"),
        ),
        (&format!("{open}/params/1"), extra(false), &format!("{param} `tool` is now required")),
        (
            &format!("{open}/params/1"),
            extra(true),
            &format!("{param} `tool` is new, and overrides do not pass it on"),
        ),
        ("/types/0/fields/0", Value::Null, "Key.teeth is gone"),
        ("/types/1/variants/0", Value::Null, "Latch.Open is gone"),
        ("/types/3/fields/0/type", maybe, "Weight.grams was u32, and is now Option<u32>"),
        ("/types/3/fields/0/type", int("i32"), "Weight.grams was u32, and is now i32"),
        ("/types/3/fields/1/optional", json!(false), "Weight.end is now required"),
        ("/types/3/operators/0", Value::Null, "Weight has lost `unm(Weight) -> Weight`"),
        ("/functions/0", Value::Null, "Native.log is gone"),
    ];
    for (pointer, new, expected) in cases {
        assert_eq!(breaks(pointer, new.clone()), [*expected], "{pointer}");
    }
    assert_eq!(
        breaks(&format!("{open}/params/0"), extra(true))[0],
        format!("{param} `force` has moved")
    );
}

#[test]
fn additions_wider_numbers_and_unknown_keys_break_nothing() {
    for (pointer, new) in [
        ("/types/3/fields/0/type", int("i64")),
        ("/classes/0/functions/0/params/0/name", json!("strength")),
        ("/classes/0/properties/2/readonly", json!(false)),
        (
            "/classes/0/properties/0",
            json!({ "name": "lid", "type": { "kind": "from_the_future" } }),
        ),
        ("/classes/0/from_the_future", json!([1])),
        ("/classes/1/base", json!("Chest")),
    ] {
        assert_eq!(breaks(pointer, new), [""; 0], "{pointer}");
    }
}

/// Runs `body`, which is all of the test with this name, as a process of its own that must print
/// `expected`. A `Cli` writes to the real streams, which the test harness does not capture.
fn prints(test: &str, expected: &str, body: fn()) {
    const IS_CHILD: &str = "OVERLUA_TEST_CHILD";
    if std::env::var_os(IS_CHILD).is_some() {
        return body();
    }
    let mut child = Command::new(std::env::current_exe().unwrap());
    let child = child.args(["--exact", &format!("schema::{test}")]).env(IS_CHILD, "1");
    let output = child.output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.success() && text.contains(expected), "{text}");
}

#[test]
fn check_does_not_pass_for_want_of_scripts() {
    prints("check_does_not_pass_for_want_of_scripts", "there is no folder nowhere", || {
        let cli = Cli::new(registry(), Scripts::builder().root("nowhere"));
        assert_eq!(cli.run_with(["host", "check"]), ExitCode::FAILURE);
    });
}

#[test]
fn test_does_not_hide_an_export_of_the_hosts() {
    prints(
        "test_does_not_hide_an_export_of_the_hosts",
        "takes the place of `overlua.Test`",
        || {
            let mut registry = Registry::new();
            registry
                .export(Exports::new().function("Test", &[], |_, ()| Ok(())).in_library())
                .unwrap();
            let cli = Cli::new(registry, Scripts::builder());
            assert_eq!(cli.run_with(["host", "test"]), ExitCode::FAILURE);
        },
    );
}

/// `.ci/run` has the language server check what this leaves behind.
#[test]
fn stubs_cover_the_built_in_api_and_describe_a_script_that_runs() {
    let test = "stubs_cover_the_built_in_api_and_describe_a_script_that_runs";
    prints(test, "0 errors, 0 warnings", write_and_use_stubs);
}

fn write_and_use_stubs() {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("stubs");
    _ = std::fs::remove_dir_all(&folder);
    std::fs::create_dir_all(&folder).unwrap();
    let (script, path) = (folder.join("typed.lua"), folder.to_str().unwrap());
    std::fs::write(&script, include_str!("typed.lua")).unwrap();
    let commands: [&[&str]; 4] = [
        &["stubs", path],
        &["new", "Chest", "my chest"],
        &["check"],
        &["run", script.to_str().unwrap()],
    ];
    for command in commands {
        let cli = Cli::new(registry(), Scripts::builder().root(&folder));
        assert_eq!(cli.run_with(["host"].iter().chain(command)), ExitCode::SUCCESS, "{command:?}");
    }

    let stubs = ["overlua.d.lua", "native.d.lua"]
        .map(|name| std::fs::read_to_string(folder.join(name)).unwrap());
    let described = overlua::mlua::Lua::new();
    described.load(stubs.concat()).exec().unwrap();
    let mut world = World::new(registry());
    let scripts = Scripts::builder().attach(&mut world).unwrap();
    for global in overlua::Console::new(&scripts).complete(&mut world, "").names() {
        assert!(described.globals().contains_key(&**global).unwrap(), "{global} has no stub");
    }
    for name in overlua::__private::RESERVED_NAMES {
        let forms = [format!("@field {name} "), format!(":{name}("), format!(".{name}(")];
        assert!(forms.iter().any(|form| stubs.concat().contains(form)), "{name} has no stub");
    }
}
