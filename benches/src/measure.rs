//! Rows, their contenders, and timing them against each other.

use std::time::{Duration, Instant};

use crate::{Outcome, heap};

/// Who does a row's work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Who {
    /// Overlua, through its public API.
    Overlua,
    /// `mlua` userdata with field accessors.
    Userdata,
    /// A table that wraps an `mlua` userdata, with a Lua `__index`.
    Wrapper,
    /// An `mlua` userdata without properties or script fields. It can do less, so it is no peer.
    MethodsOnly,
    /// Lua's C API with no checks: the floor.
    Bare,
    /// LuaJIT's FFI with no checks: the floor there.
    Ffi,
    /// The peer of a row that the ways of writing an object do not apply to. The row names it.
    Other,
}

impl Who {
    /// Its name on the command line and in Criterion's output.
    pub fn key(self) -> &'static str {
        match self {
            Self::Overlua => "overlua",
            Self::Userdata => "userdata",
            Self::Wrapper => "wrapper",
            Self::MethodsOnly => "methods-only",
            Self::Bare => "bare",
            Self::Ffi => "ffi",
            Self::Other => "other",
        }
    }

    /// Its name in the report.
    pub fn title(self) -> &'static str {
        match self {
            Self::Overlua => "Overlua",
            Self::Userdata => "Userdata",
            Self::Wrapper => "Wrapper",
            Self::MethodsOnly => "Methods only",
            Self::Bare => "C API",
            Self::Ffi => "FFI",
            Self::Other => "Peer",
        }
    }

    /// Whether Overlua's ratio is taken against it.
    pub fn is_peer(self) -> bool {
        matches!(self, Self::Userdata | Self::Wrapper | Self::Other)
    }
}

/// Does a row's work so many times, and gives a sum of what the work produced.
pub type Contender = Box<dyn FnMut(u64) -> Outcome<i64>>;

/// Sets a contender up.
pub type Build = fn() -> Outcome<Contender>;

/// One kind of work, and all who do it.
#[derive(Clone, Copy)]
pub struct Row {
    /// Its name on the command line.
    pub key: &'static str,
    /// Its name in the report.
    pub title: &'static str,
    /// How many operations one round of its work holds. Figures are per operation.
    pub operations: u64,
    /// What one round adds to a contender's sum.
    pub yields: i64,
    /// How much of its work is run to count instructions.
    pub sampling: Sampling,
    /// Overlua comes first.
    pub contenders: &'static [(Who, Build)],
}

/// How much of a row's work is run to count instructions.
///
/// Each Lua state hashes strings with its own seed, so a look-up takes a few instructions more in
/// one state than in another. A count is therefore the mean over several states.
#[derive(Clone, Copy)]
pub struct Sampling {
    /// How many times the contender is set up, each with a Lua state of its own. At least two.
    pub states: usize,
    /// The least number of operations that are counted in each state.
    pub operations: u64,
}

impl Sampling {
    /// For a row that is quick to set up, and whose rounds all cost the same.
    pub const USUAL: Self = Self { states: 96, operations: 1000 };
}

/// One figure for each contender of a row, per operation. Overlua's comes first.
pub type Figures = Vec<(Who, f64)>;

/// What the report shows of a row.
#[derive(Debug)]
pub struct Measurement {
    /// Each contender's best time, or its count of instructions.
    pub figures: Figures,
    /// Each contender's mean time over a long run, if any of them makes garbage.
    pub means: Option<Figures>,
}

/// A contender in a race, with its times so far.
struct Runner {
    who: Who,
    contender: Contender,
    /// How many rounds make one batch.
    rounds: u64,
    best: Duration,
    total: Duration,
    /// How many batches have changed the size of the heap.
    batches_with_garbage: u32,
}

/// A race with garbage lasts this many times as long, to take in many cycles of the collector.
const LONG_RUN: u32 = 4;

const BATCH: Duration = Duration::from_millis(1);

impl Row {
    /// Times `rounds` rounds, and checks that they did the row's work.
    pub fn time(&self, who: Who, contender: &mut Contender, rounds: u64) -> Outcome<Duration> {
        let start = Instant::now();
        let sum = contender(rounds)?;
        let elapsed = start.elapsed();
        self.check(who, rounds, sum).map(|()| elapsed)
    }

    pub(crate) fn check(&self, who: Who, rounds: u64, sum: i64) -> Outcome<()> {
        let expected = self.yields * rounds as i64;
        match sum == expected {
            true => Ok(()),
            false => Err(format!("{}/{}: got {sum}, not {expected}", self.key, who.key()).into()),
        }
    }

    /// Runs the contenders round-robin for `length`, in batches of about a millisecond. Gives each
    /// one's best batch, in nanoseconds per operation.
    ///
    /// The best batch hides the collector. So if most batches of some contender change the size of
    /// the heap, the race goes on for longer and gives the means as well.
    pub fn race(&self, length: Duration) -> Outcome<Measurement> {
        let mut field = Vec::new();
        for &(who, build) in self.contenders {
            let mut contender = build()?;
            let rounds = self.batch_size(who, &mut contender)?;
            field.push(Runner {
                who,
                contender,
                rounds,
                best: Duration::MAX,
                total: Duration::ZERO,
                batches_with_garbage: 0,
            });
        }
        let mut batches = self.run_for(length, &mut field)?;
        let has_garbage = field.iter().any(|runner| runner.batches_with_garbage > batches / 2);
        if has_garbage {
            batches += self.run_for(length * (LONG_RUN - 1), &mut field)?;
        }
        let each = |runner: &Runner, batch: Duration| {
            (runner.who, batch.as_nanos() as f64 / (runner.rounds * self.operations) as f64)
        };
        let means = field.iter().map(|runner| each(runner, runner.total / batches));
        Ok(Measurement {
            figures: field.iter().map(|runner| each(runner, runner.best)).collect(),
            means: has_garbage.then(|| means.collect()),
        })
    }

    /// Gives the runners turns for `length`, and returns how many batches each has run.
    fn run_for(&self, length: Duration, field: &mut [Runner]) -> Outcome<u32> {
        let start = Instant::now();
        let mut batches = 0;
        while batches == 0 || start.elapsed() < length {
            for runner in &mut *field {
                let (growth, time) =
                    heap::growth(|| self.time(runner.who, &mut runner.contender, runner.rounds));
                let time = time?;
                runner.best = runner.best.min(time);
                runner.total += time;
                runner.batches_with_garbage += u32::from(growth != 0);
            }
            batches += 1;
        }
        Ok(batches)
    }

    fn batch_size(&self, who: Who, contender: &mut Contender) -> Outcome<u64> {
        let mut rounds = 1;
        // The best of three, so that a pause does not end the search early.
        loop {
            let mut best = Duration::MAX;
            for _ in 0..3 {
                best = self.time(who, contender, rounds)?.min(best);
            }
            if best >= BATCH * 2 / 3 {
                return Ok(rounds);
            }
            rounds *= 2;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_contender_that_skips_work_fails_the_race() {
        let row = Row {
            key: "count",
            title: "",
            operations: 1,
            yields: 2,
            sampling: Sampling::USUAL,
            contenders: &[(Who::Overlua, || Ok(Box::new(|rounds| Ok(rounds as i64))))],
        };
        let error = row.race(Duration::ZERO).expect_err("the sum is wrong");
        assert_eq!(error.to_string(), "count/overlua: got 1, not 2");
    }

    #[test]
    fn only_a_row_with_garbage_has_means() {
        let means = |key| {
            let row = crate::rows::all().find(|row| row.key == key).expect("the row exists");
            row.race(Duration::ZERO).expect("the row runs").means
        };
        assert!(means("no_override").is_none());
        assert_eq!(means("list_copy").expect("each copy is garbage").len(), 3);
    }
}
