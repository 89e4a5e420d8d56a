//! What the macros add to a user's build.

use std::fmt::Write;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs};

use crate::Outcome;
use crate::table::{head, line, number};

const CLASSES: usize = 200;

/// A class with four properties, two overridable methods and a plain one. `@` is its number, and
/// the lines that start with `#[` are the macros'.
const CLASS: &str = "
#[derive(overlua::Class)]
 #[derive(Default)]
pub struct Class@ {
#[property]
    pub health: i32,
#[property]
    pub speed: f32,
#[property]
    pub name: String,
#[property]
    pub awake: bool,
}

#[overlua::functions]
impl Class@ {
#[overridable]
    pub fn take_damage(&mut self, amount: i32) -> i32 { self.health -= amount + @; self.health }
#[overridable]
    pub fn tick(&mut self, dt: f32) { self.speed *= dt + @.0 }
#[function]
    pub fn is_called(&self, name: &str) -> bool { self.awake && self.name.len() + @ == name.len() }
}
";

/// A program that has scripts, and `CLASSES` classes with or without the macros.
fn program(macros: bool) -> Outcome<String> {
    let kept = CLASS.lines().filter(|line| macros || !line.starts_with("#["));
    let class = kept.collect::<Vec<_>>().join("\n");
    let (mut text, mut uses) = (String::from("#![allow(unused_mut)]\n"), String::new());
    let using = match macros {
        true => "registry.register::<Class@>().unwrap();",
        false => {
            "std::hint::black_box((Class@::default as fn() -> _, Class@::take_damage as fn(_, _) -> _, \
             Class@::tick as fn(_, _), Class@::is_called as fn(_, _) -> _));"
        }
    };
    for number in (0..CLASSES).map(|number| number.to_string()) {
        writeln!(text, "{}", class.replace('@', &number))?;
        writeln!(uses, "{}", using.replace('@', &number))?;
    }
    write!(
        text,
        "fn main() {{
            let mut registry = overlua::Registry::new();
            {uses}
            overlua::Scripts::builder().attach(&mut overlua::World::new(registry)).unwrap();
        }}"
    )?;
    Ok(text)
}

/// Compiles the program from scratch, with its dependencies built if this is not the first time.
fn build(folder: &Path, macros: bool, profile: &str) -> Outcome<Duration> {
    fs::write(folder.join("main.rs"), program(macros)?)?;
    let start = Instant::now();
    let status = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()))
        .args(["build", "--quiet", "--offline", "--target-dir", "target", "--profile", profile])
        .env("CARGO_INCREMENTAL", "0")
        .current_dir(folder)
        .status()?;
    if status.success() { Ok(start.elapsed()) } else { Err("the program does not build".into()) }
}

/// Prints the time and the size with and without the macros, for both of Cargo's own profiles.
pub fn report() -> Outcome<()> {
    let checkout = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let folder = checkout.join("target/build-time");
    fs::create_dir_all(&folder)?;
    fs::copy(checkout.join("Cargo.lock"), folder.join("Cargo.lock"))?;
    let manifest = r#"
        package = { name = "classes", edition = "2024" }
        bin = [{ name = "classes", path = "main.rs" }]
        dependencies.overlua.path = "../../bindings"
        profile.release.strip = true
        workspace = {}
    "#;
    fs::write(folder.join("Cargo.toml"), manifest)?;
    head(&["200 classes", "Debug build, s", "Release build, s", "Release binary, KiB"]);
    build(&folder, false, "dev").and_then(|_| build(&folder, false, "release"))?;
    for (title, macros) in [("Plain structs", false), ("With the macros", true)] {
        let times = [build(&folder, macros, "dev")?, build(&folder, macros, "release")?];
        let binary = folder.join(format!("target/release/classes{}", env::consts::EXE_SUFFIX));
        let size = fs::metadata(binary)?.len() as f64 / 1024.0;
        line(title, &[times[0].as_secs_f64(), times[1].as_secs_f64(), size].map(number));
    }
    Ok(())
}
