//! Timers, tasks, and the tick that drives them.

mod latent;
mod schedule;
mod tasks;
mod timers;
mod waits;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use mlua::{Table, Value};
use overlua_reflect::__private::{Data, ErrorExt, Fallout, Values, WorldInternals, did_you_mean};
use overlua_reflect::{Error, ErrorKind, Result, World};

use crate::Scripts;
use crate::objects::read_only;
use crate::runtime::{OrError, Runtime, StackValues};
use schedule::{Clock, Nanos, Schedule};

/// The clocks of one runtime, and all that waits.
#[derive(Default)]
pub(crate) struct Time {
    schedule: RefCell<Schedule<Sleeper>>,
    timers: timers::Timers,
    tasks: tasks::Tasks,
    ready: latent::Ready,
    ticking: Cell<bool>,
}

enum Sleeper {
    Timer(Rc<timers::Timer>),
    Task(Rc<tasks::Task>),
}

impl Scripts {
    /// Ends a frame that took `dt`. It polls the latent calls that were woken, runs the timers
    /// and tasks that are due, then [flushes](World::flush), and [collects](World::collect) if
    /// the managed objects have grown.
    ///
    /// Timers and tasks run in the order in which they fall due, and among equals in the order in
    /// which they were started. A wait that begins in a tick lasts at least until the next one.
    ///
    /// ```
    /// use std::time::Duration;
    /// use overlua::prelude::*;
    ///
    /// let mut world = World::new(Registry::new());
    /// let scripts = Scripts::builder().attach(&mut world)?;
    /// scripts.exec(&mut world, "Task.Start(nil, function() Task.Wait(2) woken = true end)")?;
    /// scripts.tick(&mut world, Duration::from_secs(2))?;
    /// assert!(scripts.get_global::<bool>(&world, "woken")?);
    /// # Ok::<(), overlua::Error>(())
    /// ```
    ///
    /// # Errors
    /// A script, a layer or a tick is running, and nothing is done. Or scripts fail: the tick is
    /// then complete, and [`Error::failures`] lists every failure.
    pub fn tick(&self, world: &mut World, dt: Duration) -> Result<()> {
        let runtime = self.runtime();
        runtime.check(world)?;
        let time = &runtime.time;
        if world.depth().get() > 0 || time.ticking.replace(true) {
            return Err(invalid(
                "cannot tick while a script, a layer or a tick is running; do it between calls",
            ));
        }
        let mut out = Fallout::default();
        #[cfg(feature = "watch")]
        out.attempt(|| runtime.apply_saved(world));
        time.schedule.borrow_mut().advance(dt);
        tasks::close_ended(runtime, world, &mut out);
        waits::run_ready(runtime, world, &mut out);
        let next = || time.schedule.borrow_mut().next_due();
        while let Some((alarm, sleeper)) = next() {
            out.attempt(|| match sleeper {
                Sleeper::Timer(timer) => timer.fire(runtime, world, alarm),
                Sleeper::Task(task) => task.wake(runtime, world, Ok(&|_, _| Ok(()))),
            });
        }
        out.attempt(|| runtime.check(world).and_then(|()| world.flush()));
        out.attempt(|| runtime.check(world).and_then(|()| world.collect_if_due().map(drop)));
        tasks::close_ended(runtime, world, &mut out);
        time.ticking.set(false);
        out.finish()
    }

    /// Sets how fast the `"game"` clock runs, from the next tick on. It starts at 1, and 0 stops it.
    ///
    /// # Errors
    /// The scale is negative, infinite or NaN.
    pub fn set_time_scale(&self, scale: f64) -> Result<()> {
        if !(scale.is_finite() && scale >= 0.0) {
            return Err(invalid(format!(
                "the time scale must be finite and zero or more, got {scale}"
            )));
        }
        self.runtime().time.schedule.borrow_mut().scale = scale;
        Ok(())
    }

    /// How fast the `"game"` clock runs.
    pub fn time_scale(&self) -> f64 {
        self.runtime().time.schedule.borrow().scale
    }
}

impl Time {
    /// Lets go of what ended subscriptions have left behind. No script runs.
    pub(crate) fn clear(&self) {
        self.tasks.clear();
    }
}

/// Defines `Timer` and `Task`.
pub(crate) fn install(runtime: &Runtime, globals: &Table) -> Result<()> {
    globals.raw_set("Timer", timers::library(runtime)?).or_error()?;
    globals.raw_set("Task", tasks::library(runtime)?).or_error()
}

/// A read-only value with these functions.
fn library(
    runtime: &Runtime,
    label: &'static str,
    functions: &[(&'static str, mlua::Function)],
) -> Result<Value> {
    let names: Vec<&str> = functions.iter().map(|(name, _)| *name).collect();
    let (value, members) = read_only(runtime, label, move |_, _, name| {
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

/// Reads a number of seconds. An error lacks its subject, as in the readers below.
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

fn read_clock(values: &StackValues<'_>, position: usize, world: &World) -> Result<Clock> {
    match values.get(position, world)? {
        Data::Nil | Data::Bytes(b"game") => Ok(Clock::Game),
        Data::Bytes(b"real") => Ok(Clock::Real),
        other => Err(other.mismatch("\"game\" or \"real\"", world)),
    }
}

fn read_function(
    values: &StackValues<'_>,
    position: usize,
    world: &World,
) -> Result<mlua::Function> {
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
