//! Counting instructions with callgrind, which the load on the machine does not affect.

use std::process::Command;
use std::{env, fs};

use crate::Outcome;
use crate::measure::{Contender, Measurement, Row, Who};

/// The flag of the process that runs under callgrind. A row's key and a contender's follow it.
pub const CHILD: &str = "--under-callgrind";

/// Whether [`start_instrumentation`] works here. If not, callgrind slows the set-up down too.
const STARTS_LATE: bool = cfg!(target_arch = "x86_64");

/// Sends callgrind its `CALLGRIND_START_INSTRUMENTATION` request. Outside valgrind it does nothing.
fn start_instrumentation() {
    #[cfg(target_arch = "x86_64")]
    {
        let request: [u64; 6] = [u64::from_be_bytes(*b"\0\0\0\0CT\0\x04"), 0, 0, 0, 0, 0];
        // SAFETY: this is the marker of a request in `valgrind.h`. The rotations add up to two full
        // turns, so a processor changes only its flags. Valgrind reads the request and sets `rdx`.
        unsafe {
            std::arch::asm!(
                "rol rdi, 3; rol rdi, 13; rol rdi, 61; rol rdi, 51; xchg rbx, rbx",
                in("rax") request.as_ptr(),
                inout("rdx") 0_u64 => _,
            );
        }
    }
}

fn rounds(row: &Row) -> u64 {
    row.sampling.operations.div_ceil(row.operations)
}

/// Callgrind counts within this function only, and writes one file after each call of it.
#[unsafe(no_mangle)]
#[inline(never)]
fn overlua_counted(contender: &mut Contender, rounds: u64) -> Outcome<i64> {
    std::hint::black_box(contender(rounds))
}

/// What the process under callgrind does: sets a contender up in each of the row's states, warms
/// them up, and runs each once counted.
pub fn run_counted(row: &Row, contender: &str) -> Outcome<()> {
    let found = row.contenders.iter().find(|(who, _)| who.key() == contender);
    let &(who, build) = found.ok_or("the row has no such contender")?;
    // All states are open at once, as Lua makes its seed from a state's address and the time.
    let mut states = (0..row.sampling.states).map(|_| build()).collect::<Outcome<Vec<_>>>()?;
    // Filling the caches can set off a collection that empties the weak ones, so once is too few.
    for state in &mut states {
        (0..3).try_for_each(|_| row.time(who, state, rounds(row)).map(drop))?;
    }
    start_instrumentation();
    for state in &mut states {
        row.check(who, rounds(row), overlua_counted(state, rounds(row))?)?;
    }
    // The process is about to end, and dropping large worlds under callgrind is slow.
    std::mem::forget(states);
    Ok(())
}

/// A contender's instructions per operation, in each of the row's states.
fn samples(row: &Row, who: Who) -> Outcome<Vec<f64>> {
    let folder = tempfile::tempdir()?;
    let file = folder.path().join("count");
    let status = Command::new("valgrind")
        .args(["--quiet", "--tool=callgrind", "--collect-atstart=no"])
        .args(STARTS_LATE.then_some("--instr-atstart=no"))
        .args(["--toggle-collect=overlua_counted", "--dump-after=overlua_counted"])
        .arg(format!("--callgrind-out-file={}", file.display()))
        .arg(env::current_exe()?)
        .args([CHILD, row.key, who.key()])
        .status()
        .map_err(|error| format!("cannot run valgrind: {error}"))?;
    if !status.success() {
        return Err(format!("{} failed under valgrind", row.key).into());
    }
    let read = |dump: usize| {
        let text = fs::read_to_string(file.with_extension(dump.to_string()))?;
        let total = text.lines().find_map(|line| line.strip_prefix("totals: "));
        let total: f64 = total.ok_or("callgrind wrote no total")?.trim().parse()?;
        Ok(total / (rounds(row) * row.operations) as f64)
    };
    (1..=row.sampling.states).map(read).collect()
}

fn mean(samples: &[f64]) -> f64 {
    samples.iter().sum::<f64>() / samples.len() as f64
}

/// The standard error of the samples' mean.
fn standard_error(samples: &[f64]) -> f64 {
    let count = samples.len() as f64;
    let mean = mean(samples);
    let squares: f64 = samples.iter().map(|sample| (sample - mean).powi(2)).sum();
    (squares / (count - 1.0) / count).sqrt()
}

/// Prints a line for each row: its key, Overlua's instructions per operation, and the standard
/// error of that figure. The columns are separated by spaces, so that a script can compare runs.
pub fn report<'a>(rows: impl Iterator<Item = &'a Row>) -> Outcome<()> {
    println!("{:<16} {:>12} {:>8}", "row", "instructions", "error");
    for row in rows {
        let samples = samples(row, Who::Overlua)?;
        let mean = mean(&samples);
        println!("{:<16} {mean:>12.1} {:>7.2}%", row.key, standard_error(&samples) / mean * 100.0);
    }
    Ok(())
}

/// Each contender's instructions per operation.
pub fn count(row: &Row) -> Outcome<Measurement> {
    let figures = row.contenders.iter().map(|&(who, _)| Ok((who, mean(&samples(row, who)?))));
    Ok(Measurement { figures: figures.collect::<Outcome<_>>()?, means: None })
}
