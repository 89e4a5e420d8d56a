//! The clock by which the sandbox's time limit goes.

use std::cell::Cell;
use std::time::{Duration, Instant};

/// How long an instruction counts as taking, when instructions stand for time.
const NANOS_PER_STEP: u64 = 10;

/// The wall clock, or in the deterministic mode a count of instructions. By the wall clock, a slow
/// machine would put off a mod's timers where a fast one runs them.
pub(crate) struct LimitClock {
    /// Moves forward by the time that does not count.
    start: Cell<Instant>,
    counted: Cell<Option<Duration>>,
    held: Cell<Option<Duration>>,
}

impl Default for LimitClock {
    fn default() -> Self {
        Self { start: Cell::new(Instant::now()), counted: Cell::new(None), held: Cell::new(None) }
    }
}

impl LimitClock {
    /// Leaves the wall clock for good. This comes before the first reading.
    pub(super) fn use_steps(&self) {
        self.counted.set(Some(Duration::ZERO));
    }

    pub(super) fn uses_steps(&self) -> bool {
        self.counted.get().is_some()
    }

    /// Notes the steps that confined code has been charged.
    pub(crate) fn count(&self, steps: u64) {
        let taken = Duration::from_nanos(steps.saturating_mul(NANOS_PER_STEP));
        self.counted.set(self.counted.get().map(|time| time.saturating_add(taken)));
    }

    /// Holds the wall clock's reading during `work`, and lets it go on from there.
    #[cfg(feature = "debug")]
    pub(super) fn stopped<R>(&self, work: impl FnOnce() -> R) -> R {
        let reading = self.held.get().unwrap_or_else(|| self.start.get().elapsed());
        let _held = crate::vm::Restore::set(&self.held, Some(reading));
        let result = work();
        self.start.set(Instant::now() - reading);
        result
    }

    pub(crate) fn now(&self) -> Duration {
        self.counted.get().or(self.held.get()).unwrap_or_else(|| self.start.get().elapsed())
    }
}
