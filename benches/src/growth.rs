//! Work whose cost must grow about as its size does, at a usual size and at ten times that.

use std::fs;
use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use overlua::cli::Cli;
use overlua::prelude::*;
use tempfile::{TempDir, tempdir};

use crate::game::{Actor, ActorFunctions, Game, Unit};
use crate::table::{head, line, number};
use crate::{Outcome, heap, scaled};

/// Sets up one size, and gives the figure for it.
type Case = fn(u64) -> Outcome<f64>;

const CASES: &[(&str, u64, Case)] = &[
    ("Filter a list view backwards, items", 3_000, |count| filter(count, "ship.hold")),
    ("The same on a plain table", 3_000, |count| filter(count, "items")),
    ("`Add` and `Remove` with one owner, listeners", 1_000, |count| listen(count, "unit")),
    ("The same with no owner", 1_000, |count| listen(count, "nil")),
    ("Load mods that patch no class", 100, |count| load(count, MAIN)),
    ("Load mods that all patch one class", 100, |count| load(count, PATCH)),
    ("Load one more below them", 100, load_one_more),
    ("Load a mod's script classes", 1_000, load_classes),
    ("Unload mods that share a class and a helper, one by one", 30, unload),
    ("`check` mods that share a class and a helper", 100, check_mods),
    ("`check` one file, functions", 500, check_file),
    ("Apply and restore text patches with distinct names", 1_000, |count| Ok(churn(count)?.0)),
    ("The KiB that they leave", 1_000, |count| Ok(churn(count)?.1)),
    ("Spawn and collect managed objects, beside as many Lua tables", 100_000, collect),
];

/// The best of three for each size. `check` prints, so the table waits until all is measured.
pub fn report() -> Outcome<()> {
    let best = |case: Case, count: u64| {
        let runs = if cfg!(debug_assertions) { 1 } else { 3 };
        (0..runs).try_fold(f64::INFINITY, |best, _| case(count).map(|figure| figure.min(best)))
    };
    let mut lines = Vec::new();
    for &(title, count, case) in CASES {
        let usual = best(case, scaled(count))?;
        let tenfold = best(case, scaled(count * 10))?;
        let ratio = format!("{:.1}×", tenfold / usual);
        lines.push((title, [count.to_string(), number(usual), number(tenfold), ratio]));
    }
    head(&["Growth, in milliseconds", "Usual size", "At that size", "At ten times", "Ratio"]);
    lines.iter().for_each(|(title, cells)| line(title, cells));
    Ok(())
}

fn timed(work: impl FnOnce() -> Outcome<()>) -> Outcome<f64> {
    let start = Instant::now();
    work().map(|()| start.elapsed().as_secs_f64() * 1e3)
}

#[derive(Reflect)]
struct Item {
    name: String,
    weight: i32,
}

#[derive(Class, Default)]
struct Ship {
    #[property]
    hold: Vec<Item>,
}

#[derive(Class, Default)]
#[class(lifetime = managed)]
struct Spark {}

fn game() -> Outcome<Game> {
    let mut registry = Registry::new();
    registry.register::<Ship>()?.register::<Spark>()?;
    Game::with(registry, Scripts::builder())
}

fn filter(count: u64, list: &str) -> Outcome<f64> {
    let Game { mut world, scripts } = game()?;
    let set_up = format!(
        "ship, items = Spawn(Native.Ship), {{}}
         for i = 1, {count} do items[i] = {{ name = '', weight = i }} end
         ship.hold = items"
    );
    scripts.exec(&mut world, &set_up)?;
    let text = format!(
        "local list = {list}
         for i = #list, 1, -1 do
           if list[i].weight % 2 == 0 then table.remove(list, i) end
         end
         assert(#list == math.ceil({count} / 2))"
    );
    timed(|| Ok(scripts.exec(&mut world, &text)?))
}

fn listen(count: u64, owner: &str) -> Outcome<f64> {
    let Game { mut world, scripts } = game()?;
    let text = format!(
        "local unit, all = Spawn(Native.Unit), {{}}
         for i = 1, {count} do
           all[i] = function() return i end
           unit.on_hit:Add({owner}, all[i])
         end
         for i = 1, {count} do unit.on_hit:Remove({owner}, all[i]) end
         assert(not unit.on_hit:IsBound())"
    );
    timed(|| Ok(scripts.exec(&mut world, &text)?))
}

const MAIN: &str = r#""main": "own""#;
const PATCH: &str = r#""patches": { "Actor": "own" }"#;

fn write_mod(directory: &Path, name: &str, uses: &str) -> Outcome<()> {
    let folder = directory.join(name);
    let manifest = format!(r#"{{ "name": "{name}", "version": "1.0.0", {uses} }}"#);
    let module = "local M = Class()
        function M:roll() return 4 end
        function M:echo(value) return M.Super.echo(self, value) end
        return M";
    fs::create_dir(&folder)?;
    fs::write(folder.join("mod.json"), manifest)?;
    Ok(fs::write(folder.join("own.lua"), module)?)
}

fn mods(count: u64, uses: &str) -> Outcome<TempDir> {
    let directory = tempdir()?;
    (0..count).try_for_each(|number| write_mod(directory.path(), &format!("m{number}"), uses))?;
    Ok(directory)
}

fn load_all(Game { world, scripts }: &mut Game, directory: &TempDir) -> Outcome<()> {
    Ok(scripts.load_mods(world, directory.path())?.into_result().map(drop)?)
}

fn load(count: u64, uses: &str) -> Outcome<f64> {
    let (directory, mut game) = (mods(count, uses)?, game()?);
    timed(|| load_all(&mut game, &directory))
}

fn load_one_more(count: u64) -> Outcome<f64> {
    let (directory, mut game) = (mods(count, PATCH)?, game()?);
    load_all(&mut game, &directory)?;
    write_mod(directory.path(), "a", PATCH)?;
    timed(|| Ok(game.scripts.load_mod(&mut game.world, directory.path().join("a")).map(drop)?))
}

/// Each class has a property and a default, and extends the one with a tenth of its number.
fn load_classes(count: u64) -> Outcome<f64> {
    let (directory, mut game) = (tempdir()?, game()?);
    let names = Vec::from_iter((0..count).map(|number| format!("c{number}")));
    write_mod(directory.path(), "m", &format!(r#""classes": {names:?}"#))?;
    for number in 0..count {
        let base = if number == 0 { "Actor".into() } else { format!("C{}", number / 10) };
        let text = format!(
"local M = Class{{ name = 'C{number}', extends = '{base}', properties = {{ p{number} = 'integer' }},
               defaults = {{ health = function(h) return h + 1 end }} }}
             function M:echo(value) return M.Super.echo(self, value) end
             return M"
);
        fs::write(directory.path().join(format!("m/c{number}.lua")), text)?;
    }
    timed(|| load_all(&mut game, &directory))
}

fn unload(count: u64) -> Outcome<f64> {
    let (directory, mut game) = (mods(count, PATCH)?, game()?);
    load_all(&mut game, &directory)?;
    let unload = |number| game.scripts.unload_mod(&mut game.world, &format!("m{number}")).map(drop);
    timed(|| Ok((0..count).try_for_each(unload)?))
}

/// Checks everything, and reports on an empty folder, so that the findings are not printed.
fn check(root: &TempDir, mods: &TempDir) -> Outcome<f64> {
    let mut registry = Registry::new();
    registry.register::<Unit>()?;
    let cli = Cli::new(registry, Scripts::builder().root(root.path())).mods(mods.path());
    let empty = tempdir()?;
    timed(|| match cli.run_with(["report".as_ref(), "check".as_ref(), empty.path().as_os_str()]) {
        ExitCode::SUCCESS => Ok(()),
        _ => Err("`check` has failed".into()),
    })
}

fn check_mods(count: u64) -> Outcome<f64> {
    check(&tempdir()?, &mods(count, PATCH)?)
}

fn check_file(count: u64) -> Outcome<f64> {
    let root = tempdir()?;
    let function = |number| format!("function M:helper_{number}(a) return self.health + a end\n");
    let functions = String::from_iter((0..count).map(function));
    fs::write(root.path().join("long.lua"), format!("local M = Class()\n{functions}return M"))?;
    check(&root, &tempdir()?)
}

/// The time, and the KiB that are still held after a full collection.
fn churn(count: u64) -> Outcome<(f64, f64)> {
    let Game { mut world, scripts } = game()?;
    let text = "local M = Class() function M:echo(n) return M.Super.echo(self, n) end return M";
    let actor = world.spawn(Actor::default())?;
    let (bytes, time) = heap::growth(|| -> Outcome<f64> {
        let time = timed(|| {
            for number in 0..count {
                let patch = Patch::source(format!("fix-{number}"), text);
                let layer = scripts.patch_with::<Actor>(&mut world, patch)?;
                world.get_mut(actor)?.echo(1)?;
                layer.restore(&mut world)?;
            }
            Ok(())
        })?;
        scripts.exec(&mut world, "collectgarbage() collectgarbage()")?;
        Ok(time)
    });
    Ok((time?, bytes as f64 / 1024.0))
}

/// Each frame spawns ten objects that nothing holds, and the tick collects when it sees fit.
fn collect(count: u64) -> Outcome<f64> {
    let Game { mut world, scripts } = game()?;
    scripts.exec(&mut world, &format!("all = {{}} for i = 1, {count} do all[i] = {{}} end"))?;
    timed(|| {
        for _ in 0..count / 10 {
            (0..10).try_for_each(|_| world.spawn(Spark {}).map(drop))?;
            scripts.tick(&mut world, Duration::from_millis(16))?;
        }
        Ok(())
    })
}
