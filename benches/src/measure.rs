//! Rows, their contenders, and timing them against each other.

use std::time::{Duration, Instant};

use crate::Outcome;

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
    /// The least ratio of the faster peer's time to Overlua's that the project aims for.
    pub target: Option<f64>,
    /// Overlua comes first.
    pub contenders: &'static [(Who, Build)],
}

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
    pub fn race(&self, length: Duration) -> Outcome<Vec<(Who, f64)>> {
        let mut field = Vec::new();
        for &(who, build) in self.contenders {
            let mut contender = build()?;
            let rounds = self.batch_size(who, &mut contender)?;
            field.push((who, contender, rounds, Duration::MAX));
        }
        let start = Instant::now();
        loop {
            for (who, contender, rounds, best) in &mut field {
                *best = self.time(*who, contender, *rounds)?.min(*best);
            }
            if start.elapsed() >= length {
                break;
            }
        }
        let each =
            |best: Duration, rounds| best.as_nanos() as f64 / (rounds * self.operations) as f64;
        Ok(field.into_iter().map(|(who, _, rounds, best)| (who, each(best, rounds))).collect())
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
            target: None,
            contenders: &[(Who::Overlua, || Ok(Box::new(|rounds| Ok(rounds as i64))))],
        };
        let error = row.race(Duration::ZERO).expect_err("the sum is wrong");
        assert_eq!(error.to_string(), "count/overlua: got 1, not 2");
    }
}
