//! What a task can wait for, and the functions that suspend it.

use std::fmt;
use std::rc::Rc;

use mlua::Function;
use overlua_reflect::__private::{ErrorExt, Fallout, Values};
use overlua_reflect::{Error, Result, World};

use super::latent::Job;
use super::schedule::{Alarm, Clock, Nanos};
use super::tasks::Task;
use super::{Sleeper, invalid, read_clock, read_seconds};
use crate::events;
use crate::runtime::{Call, OrError, Runtime, Stack};

#[derive(Clone)]
pub(super) enum Wait {
    Alarm(Alarm),
    Event {
        _listening: Rc<events::Wait>,
    },
    Latent(Rc<Job>),
    /// The next tick, which raises this in the task.
    Failed(Error),
}

/// Makes a function that can suspend its task. The first result of `begin` says whether it does.
/// If not, the others are the function's results.
pub(super) fn suspending(
    runtime: &Runtime,
    begin: impl Fn(&Call<'_>, &mut World) -> Result<()> + 'static,
) -> Result<Function> {
    runtime.time.tasks.driver().suspending.call(runtime.builtin(begin)?).or_error()
}

/// The task that calls `function`, if it can be suspended here.
pub(super) fn calling_task(call: &Call<'_>, function: impl fmt::Display) -> Result<Rc<Task>> {
    let cause = match call.runtime.time.tasks.on(call.stack) {
        Some(task) if call.stack.can_yield() => return Ok(task),
        Some(_) => "a call from Rust or C stands between it and its task",
        None => "this code is not running as a task",
    };
    Err(invalid(format!(
        "{function} cannot wait here, since {cause}; start a task with `Task.Start(owner, fn)`"
    )))
}

pub(super) fn push_all(stack: Stack<'_>, world: &World, values: &dyn Values) -> Result<()> {
    (0..values.count()).try_for_each(|index| stack.push(world, values.get(index, world)?))
}

/// Begins `Task.Wait`.
pub(super) fn wait(call: &Call<'_>, world: &mut World) -> Result<()> {
    let span = read_seconds(call, 0, world).map_err(|e| e.within("Task.Wait: the duration"))?;
    let clock = read_clock(call, 1, world).map_err(|e| e.within("Task.Wait: the clock"))?;
    let task = calling_task(call, "Task.Wait")?;
    call.give(world, true)?;
    task.sleep(call.runtime, clock, span);
    Ok(())
}

/// Begins `Task.WaitFor`.
pub(super) fn wait_for(call: &Call<'_>, world: &mut World) -> Result<()> {
    let event = call.event(0, "Task.WaitFor: the argument", world)?;
    let task = calling_task(call, "Task.WaitFor")?;
    call.give(world, true)?;
    let (runtime, id) = (call.runtime.weak(), task.id());
    let find = move || {
        let live = runtime.upgrade()?.live()?;
        Some((live.runtime.time.tasks.get(id)?, live))
    };
    let find_again = find.clone();
    let on_fire = move |world: &mut World, arguments: &dyn Values| {
        let Some((task, live)) = find() else { return Ok(()) };
        let push = |stack: Stack<'_>, world: &World| {
            push_all(stack, world, arguments).map_err(|e| e.within("Task.WaitFor: an argument"))
        };
        task.wake(&live.runtime, world, Ok(&push))
    };
    let on_gone = move |error: Error| {
        if let Some((task, live)) = find_again() {
            task.set_wait(&live.runtime, Some(Wait::Failed(error.context("Task.WaitFor"))));
            live.runtime.time.ready.lock().insert(id);
        }
    };
    let _listening = Rc::new(events::Wait::new(world, &event, on_fire, on_gone));
    task.set_wait(call.runtime, Some(Wait::Event { _listening }));
    Ok(())
}

/// Goes on with the tasks whose future has been woken or whose event has gone, oldest first.
pub(super) fn run_ready(runtime: &Runtime, world: &mut World, out: &mut Fallout) {
    let ready = std::mem::take(&mut *runtime.time.ready.lock());
    for task in ready.into_iter().filter_map(|id| runtime.time.tasks.get(id)) {
        let wait = task.wait.borrow().clone();
        out.attempt(|| match wait {
            Some(Wait::Latent(job)) => job.run(runtime, world, &task),
            Some(Wait::Failed(error)) => task.wake(runtime, world, Err(error)),
            // The waker of an earlier future.
            _ => Ok(()),
        });
    }
}

impl Task {
    /// Replaces what the task waits for. One that has ended waits for nothing.
    pub(super) fn set_wait(&self, runtime: &Runtime, wait: Option<Wait>) {
        if let Some(Wait::Alarm(alarm)) =
            self.wait.replace(wait.filter(|_| self.subscription.is_live()))
        {
            runtime.time.schedule.borrow_mut().remove(alarm);
        }
    }

    pub(super) fn sleep(self: &Rc<Self>, runtime: &Runtime, clock: Clock, span: Nanos) {
        let alarm = runtime.time.schedule.borrow().after(clock, span, self.subscription.id);
        self.set_wait(runtime, Some(Wait::Alarm(alarm)));
        if self.subscription.is_live() {
            runtime.time.schedule.borrow_mut().add(alarm, Sleeper::Task(self.clone()));
        }
    }
}
