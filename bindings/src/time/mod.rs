//! Timers, tasks, and the tick that drives them.
#![forbid(unsafe_code)]

mod latent;
mod postponed;
mod schedule;
mod tasks;
mod timers;
mod waits;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use mlua::{Function, Table, Value};
use overlua_reflect::__private::{
    Data, ErrorCollector, ErrorExt, Values, WorldInternals, did_you_mean,
};
use overlua_reflect::{Error, ErrorKind, Handle, Result, World};

use crate::binding::Binder;
use crate::calls::{self, Call, read_only};
use crate::convert::{Converter, StackValues, ValueStack};
use crate::scope::{Allowance, Subscription, Turn};
use crate::vm::{OrError, Part, Restore, Vm};
use schedule::{Clock, Nanos, Schedule};
#[cfg(feature = "save")]
pub(crate) use timers::{Reading, TimerState};

/// The clocks of one world's scripts, and the timers and tasks that wait on them.
///
/// The Lua functions of `Timer` and `Task` own it, so it must not hold a `Lua` or a `Live`.
/// Subscriptions and event waits hold it weakly, since it owns them in turn.
pub(crate) struct Time {
    binder: Rc<Binder>,
    schedule: RefCell<Schedule<Sleeper>>,
    timers: timers::Timers,
    tasks: tasks::Tasks,
    ready: latent::Ready,
    is_ticking: Cell<bool>,
}

/// A running tick. No other tick can begin until this guard drops.
#[must_use]
pub(crate) struct Tick<'a> {
    _is_ticking: Restore<'a, bool>,
    _round: Restore<'a, bool>,
}

enum Sleeper {
    Timer(Rc<timers::Timer>),
    Task(Rc<tasks::Task>),
}

impl Time {
    /// Defines `Timer` and `Task`, and lets `binder` make latent functions.
    pub(crate) fn install(binder: &Rc<Binder>, globals: &Table) -> Result<Rc<Self>> {
        let time = Rc::new(Self {
            binder: binder.clone(),
            schedule: RefCell::default(),
            timers: timers::Timers::default(),
            tasks: tasks::Tasks::default(),
            ready: latent::Ready::default(),
            is_ticking: Cell::new(false),
        });
        globals.raw_set("Timer", timers::library(&time)?).or_error()?;
        globals.raw_set("Task", tasks::library(&time)?).or_error()?;
        binder.set_latent_functions(Rc::<Self>::downgrade(&time));
        Ok(time)
    }

    /// Begins a tick, unless the world is another one, or a script, a layer or a tick is running.
    pub(crate) fn begin_tick(&self, world: &World) -> Result<Tick<'_>> {
        self.vm().check(world)?;
        if world.depth().get() > 0 || self.is_ticking.get() {
            return Err(invalid(
                "cannot tick while a script, a layer or a tick is running; do it between calls",
            ));
        }
        let _round = self.allowance().begin_round();
        Ok(Tick { _is_ticking: Restore::set(&self.is_ticking, true), _round })
    }

    /// Advances the clocks by `dt` and closes the tasks that have ended. Then it runs the tasks
    /// that are ready, and the timers and tasks that are due.
    pub(crate) fn advance(
        self: &Rc<Self>,
        world: &mut World,
        dt: Duration,
        out: &mut ErrorCollector,
    ) {
        self.schedule.borrow_mut().advance(dt);
        let is_paused = self.scale() == 0.0;
        self.close_ended_tasks(world, out);
        waits::run_ready(self, world, out);
        let next = || self.schedule.borrow_mut().next_due();
        while let Some((alarm, sleeper)) = next() {
            let subscription = match &sleeper {
                Sleeper::Timer(timer) => &timer.subscription,
                Sleeper::Task(task) => &task.subscription,
            };
            if self.must_wait(subscription) || (is_paused && alarm.clock == Clock::Game) {
                let mut alarm = alarm;
                if let Sleeper::Timer(timer) = &sleeper {
                    timer.end_streak();
                    if timer.subscription.is_suspended() {
                        alarm = timer.make_due_now(self);
                    }
                }
                self.schedule.borrow_mut().postpone(alarm, sleeper);
                continue;
            }
            let _turn = self.begin_turn(subscription);
            out.attempt(|| match sleeper {
                Sleeper::Timer(timer) => timer.fire(self, world, alarm),
                Sleeper::Task(task) => task.wake(self, world, Ok(&|_, _| Ok(()))),
            });
        }
    }

    /// Closes the coroutines of the tasks that have ended. Tasks that end meanwhile wait for the
    /// next call.
    pub(crate) fn close_ended_tasks(self: &Rc<Self>, world: &mut World, out: &mut ErrorCollector) {
        tasks::close_ended(self, world, out);
    }

    /// Sets how fast the `"game"` clock runs, from the next tick on.
    pub(crate) fn set_scale(&self, scale: f64) -> Result<()> {
        if !(scale.is_finite() && scale >= 0.0) {
            return Err(invalid(format!(
                "the time scale must be finite and zero or more, got {scale}"
            )));
        }
        self.schedule.borrow_mut().scale = scale;
        Ok(())
    }

    /// The reading of the `"game"` clock.
    pub(crate) fn game_seconds(&self) -> f64 {
        self.schedule.borrow().now(Clock::Game) as f64 / 1e9
    }

    /// How fast the `"game"` clock runs.
    pub(crate) fn scale(&self) -> f64 {
        self.schedule.borrow().scale
    }

    /// Lets go of what ended subscriptions have left behind. No script runs.
    pub(crate) fn clear(&self) {
        self.tasks.clear();
    }

    fn vm(&self) -> &Vm {
        self.binder.vm()
    }

    fn allowance(&self) -> &Allowance {
        self.binder.scopes().accounts().allowance()
    }

    /// Whether a timer or a task has to wait, as its mod has spent its allowance for this tick,
    /// or its module is suspended.
    fn must_wait(&self, subscription: &Subscription) -> bool {
        subscription.is_suspended()
            || subscription.payer().is_some_and(|account| self.allowance().is_spent(&account))
    }

    fn begin_turn(&self, subscription: &Subscription) -> Option<Turn<'_>> {
        subscription.payer().and_then(|account| self.allowance().begin_turn(&account))
    }

    fn converter(&self) -> &Converter {
        self.binder.converter()
    }

    /// Makes a Lua function of `body`, which gets this `Time` with each call.
    fn builtin(
        self: &Rc<Self>,
        body: impl Fn(&Rc<Self>, &Call<'_>, &mut World) -> Result<()> + 'static,
    ) -> Result<Function> {
        let time = self.clone();
        calls::builtin(self.converter(), move |call, world| body(&time, call, world))
    }

    /// Records the function of a new task, for the calling script.
    fn subscribe(
        &self,
        world: &World,
        owner: Option<Handle>,
        function: &Function,
    ) -> Result<Rc<Subscription>> {
        let scopes = self.binder.scopes();
        scopes.subscriptions().add(scopes, world, owner, function)
    }

    /// Ends the subscription of a timer or a task, unless it has ended.
    fn end(&self, subscription: &Subscription) {
        self.binder.scopes().subscriptions().end(subscription);
    }

    /// Calls Lua for a timer or a task, whose module answers for the time and for a failure.
    fn run(
        &self,
        world: &mut World,
        subscription: &Subscription,
        push: impl FnOnce(ValueStack<'_>, &World) -> Result<()>,
        read: impl FnOnce(&StackValues<'_>, &mut World) -> Result<()>,
    ) -> Result<()> {
        let scopes = self.binder.scopes();
        let timed = scopes.timing().begin(scopes, || subscription.author_mod());
        let outcome = self
            .converter()
            .enter_uncounted(world, push, |results, world, ()| read(results, world));
        scopes.timing().end(scopes, timed);
        outcome.or_else(|error| {
            scopes.blame().callback_failed(scopes, world, error, subscription.answerer().author())
        })
    }

    /// The error for a value that a task's `xpcall` has caught.
    fn caught(&self, value: Value) -> Error {
        let scopes = self.binder.scopes();
        scopes.blame().explain(scopes, self.vm().failures().caught(self.vm(), value))
    }
}

/// A read-only value with these functions.
fn library(
    time: &Time,
    label: &'static str,
    functions: &[(&'static str, Function)],
) -> Result<Value> {
    let names: Vec<&str> = functions.iter().map(|(name, _)| *name).collect();
    let (value, members) = read_only(time.converter(), label, move |_, _, name| {
        let hint = did_you_mean(name, names.iter().copied());
        Err(Error::new(ErrorKind::NotFound, format!("{label} has no `{name}`{hint}")))
    })?;
    functions
        .iter()
        .try_for_each(|(name, function)| members.raw_set(*name, function))
        .or_error()?;
    Ok(value)
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Invalid, message)
}

/// Reads a number of seconds. The error does not name the value, so the caller adds that.
fn read_seconds(values: &StackValues<'_>, position: usize, world: &World) -> Result<Nanos> {
    let data = values.get(position, world)?;
    let duration = match data {
        Data::Int(seconds) => u64::try_from(seconds).ok().map(Duration::from_secs),
        Data::Float(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        _ => None,
    };
    let refusal = || data.mismatch("a finite number of seconds, zero or more", world);
    duration.map(|duration| duration.as_nanos()).ok_or_else(refusal)
}

/// Reads the name of a clock. The error does not name the value, so the caller adds that.
fn read_clock(values: &StackValues<'_>, position: usize, world: &World) -> Result<Clock> {
    match values.get(position, world)? {
        Data::Nil | Data::Bytes(b"game") => Ok(Clock::Game),
        Data::Bytes(b"real") => Ok(Clock::Real),
        other => Err(other.mismatch("\"game\" or \"real\"", world)),
    }
}

/// Reads a function. The error does not name the value, so the caller adds that.
fn read_function(values: &StackValues<'_>, position: usize, world: &World) -> Result<Function> {
    match values.value(position)? {
        Value::Function(function) => Ok(function),
        _ => Err(values.get(position, world)?.mismatch("a function", world)),
    }
}

/// What the userdata that a method is called on holds. `noun` names its kind, as in `timer`.
fn receiver<T: Copy + 'static>(
    values: &StackValues<'_>,
    noun: &str,
    method: &str,
    world: &World,
) -> Result<T> {
    let held = values.value(0)?.as_userdata().and_then(|data| Some(*data.borrow::<T>().ok()?));
    let data = values.get(0, world)?;
    held.ok_or_else(|| {
        let error = data.mismatch(format_args!("a {noun}"), world).within("`self`").context(method);
        error.note(format_args!("; call it with a colon, as in `{noun}:{method}()`"))
    })
}
