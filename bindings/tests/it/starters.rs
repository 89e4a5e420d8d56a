//! What `new` and `stubs` write for every kind of parameter and result.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::{Command, ExitCode};

use overlua::cli::Cli;
use overlua::prelude::*;

#[derive(Reflect, Clone, Copy, Debug, Default)]
struct Gear {
    teeth: i32,
}

#[derive(Reflect, Clone, Debug, Default)]
enum Key {
    #[default]
    Escape,
    Type {
        text: String,
    },
}

#[derive(Class, Default)]
struct Machine {
    #[property]
    dials: [i32; 3],
    #[property]
    key: Key,
    log: Vec<String>,
}

#[derive(Class, Default)]
struct Press {
    #[base]
    machine: Machine,
}

#[functions]
impl Machine {
    #[overridable]
    fn idle(&mut self) {
        self.log.push("idle".into());
    }

    #[overridable]
    fn wind(&self, turns: &mut i32) {
        *turns += 1;
    }

    #[overridable]
    fn label(&self, text: &mut String, gear: &mut Gear, spare: &mut Option<Gear>) -> (bool, f64) {
        text.push('!');
        gear.teeth += 1;
        *spare = spare.xor(Some(*gear));
        (true, 0.5)
    }

    #[overridable]
    fn press(&self, key: &mut Key) {
        *key = Key::Type { text: format!("{key:?}") };
    }

    #[overridable]
    fn fill(&self, list: &mut Vec<i32>, map: &mut BTreeMap<String, i32>, pair: &mut [u8; 2]) {
        list.push(1);
        map.insert("a".into(), 2);
        pair.reverse();
    }

    /// Its names are keywords in Lua, and what replaces those.
    #[overridable]
    fn repeat(&self, end: i32, end_: i32, #[default(7)] then: i32) -> Option<i32> {
        Some(end * 100 + end_ * 10 + then)
    }

    #[overridable]
    fn limit(&self, #[default(Some(3))] most: Option<i32>) -> Option<i32> {
        most
    }
}

fn registry() -> Registry {
    let mut registry = Registry::new();
    registry.register::<Press>().unwrap();
    registry
}

/// Every result of each function, with these modules on the object.
fn transcript(root: &Path, module: Option<&str>) -> Result<String> {
    let mut world = World::new(registry());
    let scripts = Scripts::builder().root(root).attach(&mut world)?;
    let handle = world.spawn(Press::default())?;
    module.map(|module| scripts.bind_object(&mut world, handle, module)).transpose()?;
    let mut press = world.get_mut(handle)?;
    let (mut turns, mut text, mut gear, mut spare) = (1, "a".into(), Gear::default(), None);
    let (mut key, mut list, mut map, mut pair) = (Key::Escape, vec![], BTreeMap::new(), [1, 2]);
    let mut lines = Vec::new();
    for _ in 0..2 {
        press.idle()?;
        press.wind(&mut turns)?;
        press.press(&mut key)?;
        press.fill(&mut list, &mut map, &mut pair)?;
        let label = press.label(&mut text, &mut gear, &mut spare)?;
        let results = (label, press.repeat(1, 2, 3)?, press.limit(None)?, press.machine.log.len());
        lines.push(format!("{:?}", (results, turns, &text, gear, spare, &key, &list, &map, pair)));
    }
    scripts.set_global(&mut world, "press", handle)?;
    let from_lua: (i32, i32) =
        scripts.eval(&mut world, "return press:wind(4), press['repeat'](press, 1, 2)")?;
    Ok(format!("{lines:#?} {from_lua:?}"))
}

const TYPED: &str = "local press = Spawn(Native.Press)
assert(press.dials:Find(0) == 1 and press:wind(1) + 1 == 3)
local key = Native.Key.Type { text = 'a' }
assert(key.text == 'a')
press.key = key
";

/// `.ci/lua-types` has the language server check what this leaves behind.
#[test]
fn a_starter_passes_every_call_on_unchanged_and_the_stubs_describe_the_calls() {
    // A `Cli` writes to the real streams, so the test runs in a process of its own.
    const IS_CHILD: &str = "OVERLUA_TEST_CHILD";
    if std::env::var_os(IS_CHILD).is_none() {
        let mut child = Command::new(std::env::current_exe().unwrap());
        let output = child.arg("starters::").env(IS_CHILD, "1").output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        return assert!(output.status.success() && text.contains("0 errors, 0 warnings"), "{text}");
    }
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("starters");
    _ = fs::remove_dir_all(&folder);
    fs::create_dir_all(&folder).unwrap();
    let (script, path) = (folder.join("typed.lua"), folder.to_str().unwrap());
    fs::write(&script, TYPED).unwrap();
    let commands: [&[&str]; 5] = [
        &["stubs", path],
        &["new", "Machine", "machine"],
        &["new", "Press", "press"],
        &["check"],
        &["run", script.to_str().unwrap()],
    ];
    for command in commands {
        let cli = Cli::new(registry(), Scripts::builder().root(&folder));
        assert_eq!(cli.run_with(["host"].iter().chain(command)), ExitCode::SUCCESS, "{command:?}");
    }
    let native = transcript(&folder, None).unwrap();
    for module in ["machine", "press"] {
        assert_eq!(transcript(&folder, Some(module)).unwrap(), native, "{module}");
    }

    let stubs = fs::read_to_string(folder.join("native.d.lua")).unwrap();
    for expected in [
        "---@return integer\nfunction T:wind(turns)",
        "---@return number\n---@return string\n---@return Gear|nil\nfunction T:label(",
        "---@param pair integer[]\nfunction T:fill(",
        "---@field dials integer[]|overlua.Array<integer>",
        "---@field Type fun(...: any): Key.Variant.Type",
    ] {
        assert!(stubs.contains(expected), "{expected} is not in {stubs}");
    }
    assert_eq!(stubs.matches("---@class Key.Type\n").count(), 1);
}
