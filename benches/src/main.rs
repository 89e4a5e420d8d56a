//! Prints the benchmark report.

use std::process::ExitCode;
use std::time::Duration;

use overlua_benches::{Outcome, instructions, rows, table};

const USAGE: &str = "\
Usage: cargo run --release -p overlua-benches -- [--instructions] [NAME…]

Prints the named parts of the report, or all of it.

  --instructions  Count instructions under valgrind, in place of timing";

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
    let known: Vec<&str> = rows::all().map(|row| row.key).collect();
    let usage = format!("{USAGE}\n\nNames: {}", known.join(", "));
    if let Some(name) = names.iter().find(|name| !known.contains(name)) {
        return Err(format!("no part is named `{name}`\n\n{usage}").into());
    }
    let wanted = |key| names.is_empty() || names.contains(&key);
    let mut rows = rows::all().filter(|row| wanted(row.key));
    match flags[..] {
        [] => {
            introduce()?;
            table::ratio_head("Nanoseconds");
            rows.try_for_each(|row| row.race(RACE).map(|times| table::ratio_line(row, &times)))
        }
        ["--instructions"] => {
            introduce()?;
            table::ratio_head("Instructions");
            rows.try_for_each(|row| {
                instructions::count(row).map(|counts| table::ratio_line(row, &counts))
            })
        }
        [instructions::CHILD] => rows.try_for_each(instructions::run_counted),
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
