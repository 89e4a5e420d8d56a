//! What a task can wait for, and the functions that suspend it.

use std::fmt;
use std::rc::Rc;

use mlua::Function;
use overlua_reflect::__private::{Channel, ErrorCollector, ErrorExt, Values};
use overlua_reflect::{Error, Result, World};

use super::latent::Job;
use super::schedule::{Alarm, Clock, Nanos};
use super::tasks::Task;
use super::{Sleeper, Time, invalid, read_clock, read_seconds};
use crate::calls::Call;
use crate::convert::ValueStack;
use crate::events;
use crate::vm::{OrError, Part};

#[derive(Clone)]
pub(super) enum Wait {
    Alarm(Alarm),
    Event {
        _listening: Rc<events::Wait>,
    },
    Latent(Rc<Job>),
    /// The next tick, which raises this error in the task.
    Failed(Error),
}

/// Makes a function that can suspend its task. The first result of `begin` says whether it does.
/// If not, the others are the function's results.
pub(super) fn suspending(
    time: &Rc<Time>,
    begin: impl Fn(&Rc<Time>, &Call<'_>, &mut World) -> Result<()> + 'static,
) -> Result<Function> {
    time.tasks.driver().suspending.call(time.builtin(begin)?).or_error()
}

/// The task that calls `function`, if it can be suspended here.
pub(super) fn calling_task(
    time: &Time,
    call: &Call<'_>,
    function: impl fmt::Display,
) -> Result<Rc<Task>> {
    let cause = match time.tasks.on(call.stack()) {
        Some(task) if call.stack().can_yield() => return Ok(task),
        Some(_) => "a call from Rust or C stands between it and its task",
        None => "this code is not running as a task",
    };
    Err(invalid(format!(
        "{function} cannot wait here, since {cause}; start a task with `Task.Start(owner, fn)`"
    )))
}

pub(super) fn push_all(stack: ValueStack<'_>, world: &World, values: &dyn Values) -> Result<()> {
    (0..values.count()).try_for_each(|index| stack.push(world, values.get(index, world)?))
}

/// Begins `Task.Wait`.
pub(super) fn wait(time: &Rc<Time>, call: &Call<'_>, world: &mut World) -> Result<()> {
    let span = read_seconds(call, 0, world).map_err(|e| e.within("Task.Wait: the duration"))?;
    let clock = read_clock(call, 1, world).map_err(|e| e.within("Task.Wait: the clock"))?;
    let task = calling_task(time, call, "Task.Wait")?;
    call.give(world, true)?;
    task.sleep(time, clock, span);
    Ok(())
}

/// Begins `Task.WaitFor`.
pub(super) fn wait_for(time: &Rc<Time>, call: &Call<'_>, world: &mut World) -> Result<()> {
    let event = events::event_argument(call, 0, "Task.WaitFor: the argument", world)?;
    let task = calling_task(time, call, "Task.WaitFor")?;
    call.give(world, true)?;
    listen(time, &task, world, &event);
    Ok(())
}

/// Has a task wait for the next broadcast of `event` at which its module is not suspended.
fn listen(time: &Rc<Time>, task: &Task, world: &World, event: &Rc<Channel>) {
    let channel = Rc::downgrade(event);
    let weak = Rc::downgrade(time);
    let id = task.id();
    // The `Live` keeps the Lua state open while a callback uses the task.
    let find = move || {
        let time = weak.upgrade()?;
        let live = time.binder.live()?;
        let task = time.tasks.get(id)?;
        Some((live, time, task))
    };
    let find_again = find.clone();
    let on_fire = move |world: &mut World, arguments: &dyn Values| {
        let Some((_live, time, task)) = find() else { return Ok(()) };
        if let Some(event) = channel.upgrade().filter(|_| task.subscription.is_suspended()) {
            listen(&time, &task, world, &event);
            return Ok(());
        }
        let push = |stack: ValueStack<'_>, world: &World| {
            push_all(stack, world, arguments).map_err(|e| e.within("Task.WaitFor: an argument"))
        };
        task.wake(&time, world, Ok(&push))
    };
    let on_gone = move |error: Error| {
        if let Some((_live, time, task)) = find_again() {
            task.set_wait(&time, Some(Wait::Failed(error.context("Task.WaitFor"))));
            time.ready.lock().insert(id);
        }
    };
    let _listening = Rc::new(events::Wait::new(world, event, on_fire, on_gone));
    task.set_wait(time, Some(Wait::Event { _listening }));
}

/// Goes on with the tasks whose future has been woken or whose event has gone, oldest first.
pub(super) fn run_ready(time: &Time, world: &mut World, out: &mut ErrorCollector) {
    let ready = std::mem::take(&mut *time.ready.lock());
    for task in ready.into_iter().filter_map(|id| time.tasks.get(id)) {
        if time.must_wait(&task.subscription) {
            time.ready.lock().insert(task.id());
            continue;
        }
        let _turn = time.begin_turn(&task.subscription);
        let wait = task.wait.borrow().clone();
        out.attempt(|| match wait {
            Some(Wait::Latent(job)) => job.run(time, world, &task),
            Some(Wait::Failed(error)) => task.wake(time, world, Err(error)),
            // The waker of an earlier future.
            _ => Ok(()),
        });
    }
}

impl Task {
    /// Replaces what the task waits for. One that has ended waits for nothing.
    pub(super) fn set_wait(&self, time: &Time, wait: Option<Wait>) {
        if let Some(Wait::Alarm(alarm)) =
            self.wait.replace(wait.filter(|_| self.subscription.is_live()))
        {
            time.schedule.borrow_mut().remove(alarm);
        }
    }

    pub(super) fn sleep(self: &Rc<Self>, time: &Time, clock: Clock, span: Nanos) {
        let alarm = time.schedule.borrow().after(clock, span, self.subscription.id());
        self.set_wait(time, Some(Wait::Alarm(alarm)));
        if self.subscription.is_live() {
            time.schedule.borrow_mut().add(alarm, Sleeper::Task(self.clone()));
        }
    }
}
