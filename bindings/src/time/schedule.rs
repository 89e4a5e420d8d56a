//! The two clocks, and the order in which what waits on them falls due.

use std::collections::BTreeMap;
use std::time::Duration;

use super::postponed::Postponed;

/// A reading of a clock, or a span on it. Whole nanoseconds add up without drift.
pub(super) type Nanos = u128;

/// Where a clock stops, which leaves room to add any span to a reading.
const LATEST: Nanos = 1 << 126;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Clock {
    /// Follows the time scale.
    Game,
    Real,
}

/// A place in a [`Schedule`]. The id is unique there, and orders those that are due together.
#[derive(Clone, Copy)]
pub(super) struct Alarm {
    pub(super) clock: Clock,
    pub(super) due: Nanos,
    pub(super) id: u64,
}

struct Line<T> {
    /// The reading before the last tick.
    start: Nanos,
    now: Nanos,
    /// How far `now` may lag, since each tick's length is rounded: three ticks of 1/30 s add up to
    /// a nanosecond less than 0.1 s.
    rounding: u64,
    /// The latest alarm that counts as due.
    horizon: Nanos,
    /// The scale of the last tick in which the clock ran.
    rate: f64,
    pending: BTreeMap<(Nanos, u64), T>,
}

impl<T> Default for Line<T> {
    fn default() -> Self {
        Self { start: 0, now: 0, rounding: 0, horizon: 0, rate: 1.0, pending: BTreeMap::new() }
    }
}

pub(super) struct Schedule<T> {
    pub(super) scale: f64,
    lines: [Line<T>; 2],
    /// What the running tick has yet to do, by real time since its start. Only [`repeat`] adds to
    /// it during a tick, so a tick ends.
    ///
    /// [`repeat`]: Self::repeat
    agenda: BTreeMap<(Nanos, u64), (Alarm, T)>,
    postponed: Postponed<(Alarm, T)>,
}

impl<T> Default for Schedule<T> {
    fn default() -> Self {
        Self {
            scale: 1.0,
            lines: Default::default(),
            agenda: BTreeMap::new(),
            postponed: Postponed::default(),
        }
    }
}

impl<T> Schedule<T> {
    pub(super) fn now(&self, clock: Clock) -> Nanos {
        self.lines[clock as usize].now
    }

    #[cfg(feature = "save")]
    pub(super) fn reading(&self, clock: Clock) -> super::Reading {
        let line = &self.lines[clock as usize];
        super::Reading { now: line.now, rounding: line.rounding }
    }

    /// Sets a clock between ticks. Its alarms stay as they are.
    #[cfg(feature = "save")]
    pub(super) fn set_reading(&mut self, clock: Clock, reading: super::Reading) {
        let line = &mut self.lines[clock as usize];
        line.now = reading.now.min(LATEST);
        line.start = line.now;
        line.horizon = line.now;
        line.rounding = reading.rounding;
    }

    /// The alarm that is due `span` from now.
    pub(super) fn after(&self, clock: Clock, span: Nanos, id: u64) -> Alarm {
        Alarm { clock, due: self.now(clock) + span, id }
    }

    pub(super) fn is_due(&self, alarm: Alarm) -> bool {
        alarm.due <= self.lines[alarm.clock as usize].horizon
    }

    /// Adds an item for a later tick.
    pub(super) fn add(&mut self, alarm: Alarm, item: T) {
        self.lines[alarm.clock as usize].pending.insert((alarm.due, alarm.id), item);
    }

    /// Adds an item for the running tick if it is due, and otherwise for a later one.
    pub(super) fn repeat(&mut self, alarm: Alarm, item: T) {
        if self.is_due(alarm) {
            self.agenda.insert(self.place(alarm), (alarm, item));
        } else {
            self.add(alarm, item);
        }
    }

    /// Puts off an item that is due. It goes before all others in the next tick.
    pub(super) fn postpone(&mut self, alarm: Alarm, item: T) {
        self.postponed.add(alarm.id, (alarm, item));
    }

    pub(super) fn remove(&mut self, alarm: Alarm) -> Option<T> {
        if let Some((_, item)) = self.postponed.remove(alarm.id) {
            return Some(item);
        }
        let pending = self.lines[alarm.clock as usize].pending.remove(&(alarm.due, alarm.id));
        pending.or_else(|| Some(self.agenda.remove(&self.place(alarm))?.1))
    }

    /// Starts a tick. It looks at nothing beyond the first item that is not due.
    pub(super) fn advance(&mut self, dt: Duration) {
        self.postponed.begin_tick();
        for (clock, rate) in [(Clock::Game, self.scale), (Clock::Real, 1.0)] {
            let line = &mut self.lines[clock as usize];
            let step = if rate == 1.0 {
                dt.as_nanos()
            } else {
                (dt.as_nanos() as f64 * rate).round() as Nanos
            };
            let now = line.now.saturating_add(step.min(Duration::MAX.as_nanos())).min(LATEST);
            line.start = line.now;
            line.now = now;
            if rate == 0.0 {
                continue;
            }
            line.rate = rate;
            // A tick may have been cut to whole nanoseconds, or have been measured as an `f32`.
            let step = u64::try_from(now - line.start).unwrap_or(u64::MAX);
            let rounding = (rate as u64).saturating_add(1 + (step >> 23));
            line.rounding = line.rounding.saturating_add(rounding);
            let horizon = now + Nanos::from(line.rounding.min(step / 1000));
            line.horizon = horizon;
            while let Some(first) = self.lines[clock as usize].pending.first_entry()
                && first.key().0 <= horizon
            {
                let ((due, id), item) = first.remove_entry();
                self.repeat(Alarm { clock, due, id }, item);
            }
        }
    }

    pub(super) fn next_due(&mut self) -> Option<(Alarm, T)> {
        self.postponed.pop().or_else(|| Some(self.agenda.pop_first()?.1))
    }

    fn place(&self, alarm: Alarm) -> (Nanos, u64) {
        let line = &self.lines[alarm.clock as usize];
        let offset = alarm.due.saturating_sub(line.start);
        ((offset as f64 / line.rate).round() as Nanos, alarm.id)
    }
}
