//! Timers and clocks as a save has them.

use std::rc::Rc;
use std::time::Duration;

use mlua::Value;
use overlua_reflect::Result;

use super::{Timer, TimerValue};
use crate::scope::Subscription;
use crate::time::Time;
use crate::time::schedule::{Alarm, Clock, Nanos};
use crate::vm::OrError;

/// How far a timer has come. Times are in nanoseconds.
#[derive(Clone, Copy)]
pub(crate) struct TimerState {
    pub(crate) period: Nanos,
    /// `u64::MAX` for no end.
    pub(crate) iterations: u64,
    pub(crate) runs: u64,
    pub(crate) is_real: bool,
    /// Until its next run. It is negative for a timer that is behind.
    pub(crate) remaining: i128,
    pub(crate) is_paused: bool,
}

impl TimerState {
    /// Whether a timer can have this state.
    pub(crate) fn is_valid(&self) -> bool {
        let longest = Duration::MAX.as_nanos();
        self.period <= longest && self.remaining <= longest as i128 && self.runs < self.iterations
    }
}

/// The reading of a clock in nanoseconds, and how far the rounding of ticks may have made it lag.
#[derive(Clone, Copy)]
pub(crate) struct Reading {
    pub(crate) now: Nanos,
    pub(crate) rounding: u64,
}

impl Time {
    pub(crate) fn is_ticking(&self) -> bool {
        self.is_ticking.get()
    }

    /// The `"game"` clock and the `"real"` one.
    pub(crate) fn readings(&self) -> [Reading; 2] {
        [Clock::Game, Clock::Real].map(|clock| self.schedule.borrow().reading(clock))
    }

    /// Sets both clocks. What waits on them has as long to go as before.
    pub(crate) fn set_readings(self: &Rc<Self>, readings: [Reading; 2]) {
        let timers = self.timer_states();
        let sleepers = self.sleeping_tasks();
        for (clock, reading) in [Clock::Game, Clock::Real].into_iter().zip(readings) {
            self.schedule.borrow_mut().set_reading(clock, reading);
        }
        timers.into_iter().for_each(|(subscription, state)| self.set_timer(subscription, state));
        sleepers.into_iter().for_each(|(task, clock, span)| task.sleep(self, clock, span));
    }

    /// Every timer, in the order in which they run if they are due together.
    pub(crate) fn timer_states(&self) -> Vec<(Rc<Subscription>, TimerState)> {
        let mut timers: Vec<_> = self.timers.0.borrow().values().cloned().collect();
        timers.sort_unstable_by_key(|timer| timer.alarm.get().id);
        timers.into_iter().map(|timer| (timer.subscription.clone(), timer.state(self))).collect()
    }

    /// The state of the timer whose subscription has this id.
    pub(crate) fn timer_state(&self, id: u64) -> Option<TimerState> {
        Some(self.timers.0.borrow().get(&id)?.state(self))
    }

    /// Makes a subscription a timer with a valid state, which runs after all others that are due
    /// with it. It may be a timer already.
    pub(crate) fn set_timer(self: &Rc<Self>, subscription: Rc<Subscription>, state: TimerState) {
        if let Some(old) = self.timers.0.borrow().get(&subscription.id()) {
            self.schedule.borrow_mut().remove(old.alarm.get());
        }
        let clock = if state.is_real { Clock::Real } else { Clock::Game };
        let now = self.schedule.borrow().now(clock);
        let due = now.saturating_add_signed(state.remaining);
        let alarm = Alarm { clock, due, id: self.vm().next_number() };
        let timer = Timer::install(self, subscription, state.period, state.iterations, alarm);
        timer.runs.set(state.runs);
        if state.is_paused {
            timer.pause(self);
        }
    }

    /// The value that scripts have for the timer with this id. No timer has the id zero.
    pub(crate) fn timer_value(&self, id: u64) -> Result<Value> {
        self.vm().lua().create_any_userdata(TimerValue(id)).map(Value::UserData).or_error()
    }

    /// The id of the timer that a value stands for.
    pub(crate) fn timer_id(value: &Value) -> Option<u64> {
        Some(value.as_userdata()?.borrow::<TimerValue>().ok()?.0)
    }
}

impl Timer {
    fn state(&self, time: &Time) -> TimerState {
        let alarm = self.alarm.get();
        let from = self.paused_at.get().unwrap_or(time.schedule.borrow().now(alarm.clock));
        TimerState {
            period: self.period,
            iterations: self.iterations,
            runs: self.runs.get(),
            is_real: alarm.clock == Clock::Real,
            remaining: alarm.due as i128 - from as i128,
            is_paused: self.paused_at.get().is_some(),
        }
    }
}
