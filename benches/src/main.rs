//! Prints the benchmark report.

use std::process::ExitCode;
use std::time::Duration;

use overlua_benches::{Outcome, build_time, instructions, rows, studies, table};

const USAGE: &str = "\
Usage: cargo run --release -p overlua-benches -- [OPTION] [NAME…]

Prints the named parts of the report, or all of it.

  --instructions      Count Overlua's instructions per operation under valgrind, one line a row
  --all-instructions  Count every contender's instructions, in the report's tables
  --build-time        Time the compiler on 200 classes, with and without the macros";

const RACE: Duration = Duration::from_millis(1500);

fn main() -> ExitCode {
    match run(&std::env::args().skip(1).collect::<Vec<_>>()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(arguments: &[String]) -> Outcome<()> {
    let (flags, names): (Vec<&str>, Vec<&str>) =
        arguments.iter().map(String::as_str).partition(|argument| argument.starts_with('-'));
    if let ([instructions::CHILD], [key, contender]) = (&flags[..], &names[..]) {
        let row = rows::all().find(|row| row.key == *key).ok_or("there is no such row")?;
        return instructions::run_counted(row, contender);
    }
    let studies = studies::ALL.iter().map(|(name, _)| *name);
    let known: Vec<&str> = rows::all().map(|row| row.key).chain(studies).collect();
    let usage = format!("{USAGE}\n\nNames: {}", known.join(", "));
    if let Some(name) = names.iter().find(|name| !known.contains(name)) {
        return Err(format!("no part is named `{name}`\n\n{usage}").into());
    }
    let wanted = |key| names.is_empty() || names.contains(&key);
    let tables = |unit: &str, measure: table::Measure| {
        introduce()?;
        let rows: Vec<_> = rows::against_peers().filter(|row| wanted(row.key)).collect();
        table::against_peers(unit, &rows, measure)?;
        let rows: Vec<_> = rows::against_itself().filter(|row| wanted(row.key)).collect();
        table::against_itself(unit, &rows, measure)
    };
    match flags[..] {
        [] => {
            tables("Nanoseconds", |row| row.race(RACE))?;
            studies::ALL.iter().filter(|(name, _)| wanted(name)).try_for_each(|(_, study)| study())
        }
        ["--instructions"] => {
            introduce()?;
            instructions::report(rows::all().filter(|row| wanted(row.key)))
        }
        ["--all-instructions"] => tables("Instructions", instructions::count),
        ["--build-time"] => build_time::report(),
        ["--help" | "-h"] => {
            println!("{usage}");
            Ok(())
        }
        _ => Err(format!("cannot use `{}`\n\n{usage}", flags.join(" ")).into()),
    }
}

fn introduce() -> Outcome<()> {
    if cfg!(debug_assertions) {
        return Err("figures from a debug build mean nothing; add `--release`".into());
    }
    let version: String = mlua::Lua::new().load("return jit and jit.version or _VERSION").eval()?;
    println!("{version}");
    Ok(())
}
