//! `Timer.Start`, and the timers that it returns.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use mlua::{Function, UserDataFields, Value};
use overlua_reflect::__private::{Data, ErrorExt, Values, did_you_mean};
use overlua_reflect::{Error, ErrorKind, Handle, IntoValue, Result, World};
use rustc_hash::FxHashMap;

use super::schedule::{Alarm, Clock, Nanos};
use super::{Sleeper, read_clock, read_function, read_seconds, receiver};
use crate::objects::fields;
use crate::runtime::{Call, OrError, Runtime, Stack, StackValues, Subscription};

const OPTIONS: &[&str] = &["duration", "iterations", "callback", "owner", "clock"];

/// How often one timer can catch up in one tick. The rest of its backlog waits for the next.
const MOST_RUNS_PER_TICK: u32 = 1000;

/// The timers that have not ended, by their subscription's id.
#[derive(Default)]
pub(super) struct Timers(RefCell<FxHashMap<u64, Rc<Timer>>>);

pub(super) struct Timer {
    subscription: Rc<Subscription>,
    period: Nanos,
    iterations: u64,
    runs: Cell<u64>,
    /// How often it has run in this tick.
    streak: Cell<u32>,
    /// Its next run. That is in the schedule unless it is paused.
    alarm: Cell<Alarm>,
    paused_at: Cell<Option<Nanos>>,
}

/// A timer as scripts hold it.
#[derive(Clone, Copy)]
struct TimerValue(u64);

type Method = fn(&Call<'_>, &World, Option<Rc<Timer>>) -> Result<()>;

const METHODS: &[(&str, Method)] = &[
    ("Cancel", |call, _, timer| {
        timer.inspect(|timer| call.runtime.end_subscription(&timer.subscription));
        Ok(())
    }),
    ("Pause", |call, _, timer| {
        timer.inspect(|timer| timer.pause(call.runtime));
        Ok(())
    }),
    ("Resume", |call, _, timer| {
        timer.inspect(|timer| timer.resume(call.runtime));
        Ok(())
    }),
    ("IsActive", |call, world, timer| call.give(world, timer.is_some())),
    ("IsPaused", |call, world, timer| {
        call.give(world, timer.is_some_and(|timer| timer.paused_at.get().is_some()))
    }),
    ("GetRemaining", |call, world, timer| {
        call.give(world, timer.map(|timer| timer.remaining(call.runtime) as f64 / 1e9))
    }),
];

pub(super) fn library(runtime: &Runtime) -> Result<Value> {
    let mut methods = Vec::new();
    for (name, method) in METHODS {
        let function = runtime.builtin(move |call, world| {
            let TimerValue(id) = receiver(call, "timer", name, world)?;
            let timer = call.runtime.time.timers.0.borrow().get(&id).cloned();
            method(call, world, timer)
        });
        methods.push((*name, function?));
    }
    let registered = runtime.lua().register_userdata_type::<TimerValue>(|registry| {
        registry.add_meta_field(mlua::MetaMethod::Type, "Timer");
        methods.into_iter().for_each(|(name, method)| registry.add_field(name, method));
    });
    registered.or_error()?;
    super::library(runtime, "Timer", &[("Start", runtime.builtin(start)?)])
}

struct Options {
    period: Nanos,
    iterations: u64,
    callback: Function,
    owner: Option<Handle>,
    clock: Clock,
}

impl Options {
    fn read(call: &Call<'_>, world: &World) -> Result<Self> {
        let given = fields(call.runtime, world, call.value(0)?, "Timer.Start: the options")?;
        if let Some((name, _)) = given.iter().find(|(name, _)| !OPTIONS.contains(&name.as_str())) {
            let hint = did_you_mean(name, OPTIONS.iter().copied());
            let message = format!("Timer.Start has no option `{name}`{hint}");
            return Err(Error::new(ErrorKind::NotFound, message));
        }
        let given = Given { runtime: call.runtime, world, fields: &given };
        Ok(Self {
            period: given.read("duration", read_seconds)?,
            iterations: given.read("iterations", read_iterations)?,
            callback: given.read("callback", read_function)?,
            owner: given.read("owner", |values, position, world| values.read(position, world))?,
            clock: given.read("clock", read_clock)?,
        })
    }
}

struct Given<'a> {
    runtime: &'a Runtime,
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
        let read = self.runtime.with_value(value, |values| read(values, 0, self.world));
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

fn start(call: &Call<'_>, world: &mut World) -> Result<()> {
    let runtime = call.runtime;
    let Options { period, iterations, callback, owner, clock } = Options::read(call, world)?;
    let subscription = runtime.subscribe(world, owner, &callback);
    let subscription = subscription.map_err(|error| error.context("Timer.Start"))?;
    let id = subscription.id;
    let alarm = runtime.time.schedule.borrow().after(clock, period, id);
    let timer = Rc::new(Timer {
        subscription: subscription.clone(),
        period,
        iterations,
        runs: Cell::new(0),
        streak: Cell::new(0),
        alarm: Cell::new(alarm),
        paused_at: Cell::new(None),
    });
    runtime.time.schedule.borrow_mut().add(alarm, Sleeper::Timer(timer.clone()));
    runtime.time.timers.0.borrow_mut().insert(id, timer);
    subscription.on_end(move |runtime| {
        if let Some(timer) = runtime.time.timers.0.borrow_mut().remove(&id) {
            runtime.time.schedule.borrow_mut().remove(timer.alarm.get());
        }
    });
    let value = runtime.lua().create_any_userdata(TimerValue(id)).or_error();
    let given = value.and_then(|value| call.give_value(value));
    given.inspect_err(|_| runtime.end_subscription(&subscription))
}

impl Timer {
    /// Runs the callback for `alarm`, which has left the schedule.
    pub(super) fn fire(
        self: Rc<Self>,
        runtime: &Runtime,
        world: &mut World,
        alarm: Alarm,
    ) -> Result<()> {
        let run = self.runs.get() + 1;
        self.runs.set(run);
        let is_last = run == self.iterations;
        if !is_last {
            self.rearm(runtime, alarm);
        }
        let subscription = &self.subscription;
        let push = |stack: Stack<'_>, world: &World| {
            stack
                .push_anchor(subscription.callback.borrow().as_ref().expect("it was scheduled"))?;
            if is_last {
                runtime.end_subscription(subscription);
            }
            stack.push(world, subscription.owner.to_data())?;
            stack.push(world, run.to_data())
        };
        let outcome = runtime.enter(world, push, |_, _| Ok(()));
        if is_last {
            runtime.end_subscription(subscription);
        }
        outcome
    }

    fn rearm(self: &Rc<Self>, runtime: &Runtime, last: Alarm) {
        let mut schedule = runtime.time.schedule.borrow_mut();
        let now = schedule.now(last.clock);
        let due = if self.period == 0 { now } else { last.due + self.period };
        let (alarm, streak) = (Alarm { due, ..last }, self.streak.take() + 1);
        self.alarm.set(alarm);
        if due <= now && self.period > 0 && streak < MOST_RUNS_PER_TICK {
            self.streak.set(streak);
            schedule.repeat(alarm, Sleeper::Timer(self.clone()));
        } else {
            schedule.add(alarm, Sleeper::Timer(self.clone()));
        }
    }

    fn pause(&self, runtime: &Runtime) {
        let (mut schedule, alarm) = (runtime.time.schedule.borrow_mut(), self.alarm.get());
        if schedule.remove(alarm).is_some() {
            self.paused_at.set(Some(schedule.now(alarm.clock)));
            self.streak.set(0);
        }
    }

    fn resume(self: &Rc<Self>, runtime: &Runtime) {
        if let Some(paused_at) = self.paused_at.take() {
            let (mut schedule, mut alarm) = (runtime.time.schedule.borrow_mut(), self.alarm.get());
            alarm.due += schedule.now(alarm.clock) - paused_at;
            self.alarm.set(alarm);
            schedule.add(alarm, Sleeper::Timer(self.clone()));
        }
    }

    fn remaining(&self, runtime: &Runtime) -> Nanos {
        let alarm = self.alarm.get();
        let now = runtime.time.schedule.borrow().now(alarm.clock);
        alarm.due.saturating_sub(self.paused_at.get().unwrap_or(now))
    }
}
