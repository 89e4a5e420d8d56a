//! Counting instructions with callgrind, which the load on the machine does not affect.

use std::process::Command;
use std::{env, fs};

use crate::Outcome;
use crate::measure::{Contender, Row, Who};

/// The first argument of the process that [`count`] starts. The second is a row's key.
pub const CHILD: &str = "--under-callgrind";

const OPERATIONS: u64 = 10_000;

fn rounds(row: &Row) -> u64 {
    OPERATIONS.div_ceil(row.operations)
}

/// Callgrind counts within this function only, and writes one file after each call of it.
#[unsafe(no_mangle)]
#[inline(never)]
fn overlua_counted(contender: &mut Contender, rounds: u64) -> Outcome<i64> {
    std::hint::black_box(contender(rounds))
}

/// What the process under callgrind does: runs each contender once to warm it up, and once counted.
pub fn run_counted(row: &Row) -> Outcome<()> {
    for &(who, build) in row.contenders {
        let mut contender = build()?;
        row.time(who, &mut contender, rounds(row))?;
        row.check(who, rounds(row), overlua_counted(&mut contender, rounds(row))?)?;
    }
    Ok(())
}

/// Each contender's instructions per operation.
pub fn count(row: &Row) -> Outcome<Vec<(Who, f64)>> {
    let folder = tempfile::tempdir()?;
    let file = folder.path().join("count");
    let status = Command::new("valgrind")
        .args(["--quiet", "--tool=callgrind", "--collect-atstart=no"])
        .args(["--toggle-collect=overlua_counted", "--dump-after=overlua_counted"])
        .arg(format!("--callgrind-out-file={}", file.display()))
        .arg(env::current_exe()?)
        .args([CHILD, row.key])
        .status()
        .map_err(|error| format!("cannot run valgrind: {error}"))?;
    if !status.success() {
        return Err(format!("{} failed under valgrind", row.key).into());
    }
    let read = |(index, &(who, _)): (usize, &(Who, _))| {
        let text = fs::read_to_string(file.with_extension((index + 1).to_string()))?;
        let total = text.lines().find_map(|line| line.strip_prefix("totals: "));
        let total: f64 = total.ok_or("callgrind wrote no total")?.trim().parse()?;
        Ok((who, total / (rounds(row) * row.operations) as f64))
    };
    row.contenders.iter().enumerate().map(read).collect()
}
