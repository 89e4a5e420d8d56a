//! `Timer.Start`, and the timers that it returns.

#[cfg(feature = "save")]
mod saving;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use mlua::{Function, UserDataFields, Value};
use overlua_reflect::__private::{Data, ErrorExt, Values, did_you_mean};
use overlua_reflect::{Error, ErrorKind, Handle, IntoValue, Result, World};
use rustc_hash::FxHashMap;

#[cfg(feature = "save")]
pub(crate) use self::saving::{Reading, TimerState};
use super::schedule::{Alarm, Clock, Nanos};
use super::{Sleeper, Time, read_clock, read_function, read_seconds, receiver};
use crate::calls::{Call, named_fields};
use crate::convert::{Converter, StackValues, ValueStack};
use crate::scope::Subscription;
use crate::vm::OrError;

const OPTIONS: &[&str] = &["duration", "iterations", "callback", "owner", "clock", "data"];

/// How often one timer can catch up in one tick. The rest of its backlog waits for the next.
const MOST_RUNS_PER_TICK: u32 = 1000;

/// The timers that have not ended, by their subscription's id.
#[derive(Default)]
pub(super) struct Timers(RefCell<FxHashMap<u64, Rc<Timer>>>);

pub(super) struct Timer {
    pub(super) subscription: Rc<Subscription>,
    period: Nanos,
    iterations: u64,
    runs: Cell<u64>,
    /// How often the timer has run in this tick.
    streak: Cell<u32>,
    /// The timer's next run, which is in the schedule unless the timer is paused.
    alarm: Cell<Alarm>,
    paused_at: Cell<Option<Nanos>>,
}

/// A timer as scripts hold it.
#[derive(Clone, Copy)]
struct TimerValue(u64);

type Method = fn(&Time, &Call<'_>, &World, Option<Rc<Timer>>) -> Result<()>;

const METHODS: &[(&str, Method)] = &[
    ("Cancel", |time, _, _, timer| {
        timer.inspect(|timer| time.end(&timer.subscription));
        Ok(())
    }),
    ("Pause", |time, _, _, timer| {
        timer.inspect(|timer| timer.pause(time));
        Ok(())
    }),
    ("Resume", |time, _, _, timer| {
        timer.inspect(|timer| timer.resume(time));
        Ok(())
    }),
    ("IsActive", |_, call, world, timer| call.give(world, timer.is_some())),
    ("IsPaused", |_, call, world, timer| {
        call.give(world, timer.is_some_and(|timer| timer.paused_at.get().is_some()))
    }),
    ("GetRemaining", |time, call, world, timer| {
        call.give(world, timer.map(|timer| timer.remaining(time) as f64 / 1e9))
    }),
];

pub(super) fn library(time: &Rc<Time>) -> Result<Value> {
    let mut methods = Vec::new();
    for (name, method) in METHODS {
        let function = time.builtin(move |time, call, world| {
            let TimerValue(id) = receiver(call, "timer", name, world)?;
            let timer = time.timers.0.borrow().get(&id).cloned();
            method(time, call, world, timer)
        });
        methods.push((*name, function?));
    }
    let registered = time.vm().lua().register_userdata_type::<TimerValue>(|registry| {
        registry.add_meta_field(mlua::MetaMethod::Type, "Timer");
        methods.into_iter().for_each(|(name, method)| registry.add_field(name, method));
    });
    registered.or_error()?;
    super::library(time, "Timer", &[("Start", time.builtin(start)?)])
}

struct Options {
    period: Nanos,
    iterations: u64,
    callback: Function,
    owner: Option<Handle>,
    clock: Clock,
    data: Value,
}

impl Options {
    fn read(call: &Call<'_>, world: &World) -> Result<Self> {
        let given =
            named_fields(call.converter(), world, call.value(0)?, "Timer.Start: the options")?;
        if let Some((name, _)) = given.iter().find(|(name, _)| !OPTIONS.contains(&name.as_str())) {
            let hint = did_you_mean(name, OPTIONS.iter().copied());
            let message = format!("Timer.Start has no option `{name}`{hint}");
            return Err(Error::new(ErrorKind::NotFound, message));
        }
        let given = Given { converter: call.converter(), world, fields: &given };
        Ok(Self {
            period: given.read("duration", read_seconds)?,
            iterations: given.read("iterations", read_iterations)?,
            callback: given.read("callback", read_function)?,
            owner: given.read("owner", |values, position, world| values.read(position, world))?,
            clock: given.read("clock", read_clock)?,
            data: given.read("data", |values, position, _| values.value(position))?,
        })
    }
}

struct Given<'a> {
    converter: &'a Converter,
    world: &'a World,
    fields: &'a [(String, Value)],
}

impl Given<'_> {
    fn read<T>(
        &self,
        name: &str,
        read: fn(&StackValues<'_>, usize, &World) -> Result<T>,
    ) -> Result<T> {
        let value = self.fields.iter().find(|field| field.0 == name).map(|field| &field.1);
        let read = self.converter.with_value(value, |values| read(values, 0, self.world));
        read.map_err(|error| error.within(format_args!("Timer.Start: `{name}`")))
    }
}

fn read_iterations(values: &StackValues<'_>, position: usize, world: &World) -> Result<u64> {
    match values.get(position, world)? {
        Data::Nil => Ok(1),
        Data::Int(count @ 1..) => Ok(count as u64),
        Data::Float(count) if count >= 1.0 && count.trunc() == count => Ok(count as u64),
        other => Err(other.mismatch("a whole number from 1 up, or `math.huge` for no end", world)),
    }
}

fn start(time: &Rc<Time>, call: &Call<'_>, world: &mut World) -> Result<()> {
    let Options { period, iterations, callback, owner, clock, data } = Options::read(call, world)?;
    let data = (!data.is_nil()).then(|| time.vm().anchor(data)).transpose()?;
    let scopes = call.scopes();
    let callback = scopes.subscriptions().callback(world, owner, callback)?;
    let subscription = scopes.subscriptions().add_callback(scopes, world, owner, &callback);
    let subscription = subscription.map_err(|error| error.context("Timer.Start"))?;
    let id = subscription.id();
    let alarm = time.schedule.borrow().after(clock, period, id);
    subscription.set_data(data);
    Timer::install(time, subscription.clone(), period, iterations, alarm);
    let value = time.vm().lua().create_any_userdata(TimerValue(id)).or_error();
    let given = value.and_then(|value| call.give_value(value));
    given.inspect_err(|_| time.end(&subscription))
}

impl Timer {
    /// Makes a subscription a timer whose next run is `alarm`.
    fn install(
        time: &Rc<Time>,
        subscription: Rc<Subscription>,
        period: Nanos,
        iterations: u64,
        alarm: Alarm,
    ) -> Rc<Self> {
        let id = subscription.id();
        let weak = Rc::downgrade(time);
        subscription.on_end(move |_| {
            let Some(time) = weak.upgrade() else { return };
            if let Some(timer) = time.timers.0.borrow_mut().remove(&id) {
                time.schedule.borrow_mut().remove(timer.alarm.get());
            }
        });
        let timer = Rc::new(Self {
            subscription,
            period,
            iterations,
            runs: Cell::new(0),
            streak: Cell::new(0),
            alarm: Cell::new(alarm),
            paused_at: Cell::new(None),
        });
        time.schedule.borrow_mut().add(alarm, Sleeper::Timer(timer.clone()));
        time.timers.0.borrow_mut().insert(id, timer.clone());
        timer
    }

    /// Runs the callback for `alarm`, which has left the schedule.
    pub(super) fn fire(self: Rc<Self>, time: &Time, world: &mut World, alarm: Alarm) -> Result<()> {
        let run = self.runs.get() + 1;
        self.runs.set(run);
        let is_last = run == self.iterations;
        if !is_last {
            self.rearm(time, alarm);
        }
        let subscription = &self.subscription;
        let push = |stack: ValueStack<'_>, world: &World| {
            stack.push_anchor(&subscription.callback().expect("it was scheduled"))?;
            stack.push(world, subscription.owner().to_data())?;
            stack.push(world, run.to_data())?;
            subscription.data().map_or(Ok(()), |data| stack.push_anchor(&data))?;
            if is_last {
                time.end(subscription);
            }
            Ok(())
        };
        let stops = time.allowance().stops();
        let outcome = time.run(world, subscription, push, |_, _| Ok(()));
        if time.allowance().stops() != stops {
            self.drop_backlog(time);
        }
        if is_last {
            time.end(subscription);
        }
        outcome
    }

    fn rearm(self: &Rc<Self>, time: &Time, last: Alarm) {
        let mut schedule = time.schedule.borrow_mut();
        let now = schedule.now(last.clock);
        let due = if self.period == 0 { now } else { last.due + self.period };
        let alarm = Alarm { due, ..last };
        let streak = self.streak.take() + 1;
        self.alarm.set(alarm);
        if schedule.is_due(alarm) && self.period > 0 && streak < MOST_RUNS_PER_TICK {
            self.streak.set(streak);
            schedule.repeat(alarm, Sleeper::Timer(self.clone()));
        } else {
            schedule.add(alarm, Sleeper::Timer(self.clone()));
        }
    }

    /// Moves the next run past the present, in step with the period.
    fn drop_backlog(&self, time: &Time) {
        let mut schedule = time.schedule.borrow_mut();
        let mut alarm = self.alarm.get();
        if let Some(behind) = schedule.now(alarm.clock).checked_sub(alarm.due)
            && let Some(missed) = behind.checked_div(self.period)
            && let Some(timer) = schedule.remove(alarm)
        {
            alarm.due += (missed + 1) * self.period;
            self.alarm.set(alarm);
            self.end_streak();
            schedule.add(alarm, timer);
        }
    }

    /// Notes that the timer runs no more in this tick.
    pub(super) fn end_streak(&self) {
        self.streak.set(0);
    }

    /// Moves the run that has left the schedule to the present, so that a wait builds no backlog.
    pub(super) fn make_due_now(&self, time: &Time) -> Alarm {
        let alarm = self.alarm.get();
        self.alarm.set(Alarm { due: time.schedule.borrow().now(alarm.clock), ..alarm });
        self.alarm.get()
    }

    fn pause(&self, time: &Time) {
        let mut schedule = time.schedule.borrow_mut();
        let alarm = self.alarm.get();
        if schedule.remove(alarm).is_some() {
            self.paused_at.set(Some(schedule.now(alarm.clock)));
            self.streak.set(0);
        }
    }

    fn resume(self: &Rc<Self>, time: &Time) {
        if let Some(paused_at) = self.paused_at.take() {
            let mut schedule = time.schedule.borrow_mut();
            let mut alarm = self.alarm.get();
            alarm.due += schedule.now(alarm.clock) - paused_at;
            self.alarm.set(alarm);
            schedule.add(alarm, Sleeper::Timer(self.clone()));
        }
    }

    fn remaining(&self, time: &Time) -> Nanos {
        let alarm = self.alarm.get();
        let now = time.schedule.borrow().now(alarm.clock);
        alarm.due.saturating_sub(self.paused_at.get().unwrap_or(now))
    }
}
