//! `Task.Start`: coroutines that wait, and end with their owner.

#[cfg(feature = "save")]
mod saving;

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};

use mlua::{Function, Table, UserDataFields, Value};
use overlua_reflect::__private::{ErrorCollector, ErrorExt, Values};
use overlua_reflect::{Error, IntoValue, Result, World};
use rustc_hash::FxHashMap;

use super::schedule::Clock;
use super::waits::{Wait, suspending, wait, wait_for};
use super::{Time, invalid, read_function, receiver};
use crate::calls::Call;
use crate::convert::{StackValues, ValueStack};
use crate::scope::Subscription;
use crate::vm::{Anchor, OrError, message_handler};

/// Pushes the values that a task goes on with.
pub(super) type Push<'a> = &'a dyn Fn(ValueStack<'_>, &World) -> Result<()>;

#[derive(Default)]
pub(super) struct Tasks {
    /// The tasks whose coroutine is not closed, by its address.
    by_thread: RefCell<FxHashMap<usize, Rc<Task>>>,
    /// The tasks that have ended and are not closed, by id, each with its coroutine.
    ended: RefCell<BTreeMap<u64, (Rc<Task>, Anchor)>>,
    driver: OnceCell<Driver>,
}

/// The functions of `tasks.lua`.
pub(super) struct Driver {
    create: Function,
    step: Anchor,
    close: Anchor,
    pub(super) suspending: Function,
}

/// A coroutine, which its subscription holds in the place of the callback.
pub(super) struct Task {
    pub(super) subscription: Rc<Subscription>,
    thread: usize,
    /// Where its body starts.
    #[cfg(feature = "save")]
    line: Option<usize>,
    pub(super) wait: RefCell<Option<Wait>>,
    /// How the wait has ended, from then until the coroutine asks.
    woken: Cell<Option<Result<()>>>,
}

/// A task as scripts and wakers hold it. Older tasks sort first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct TaskId {
    id: u64,
    thread: usize,
}

impl Tasks {
    pub(super) fn clear(&self) {
        self.ended.take();
        self.by_thread.take();
    }

    pub(super) fn driver(&self) -> &Driver {
        self.driver.get().expect("`install` runs before any script")
    }

    pub(super) fn on(&self, stack: ValueStack<'_>) -> Option<Rc<Task>> {
        self.by_thread.borrow().get(&stack.thread_address()).cloned()
    }

    pub(super) fn get(&self, id: TaskId) -> Option<Rc<Task>> {
        self.by_thread.borrow().get(&id.thread).filter(|task| task.id() == id).cloned()
    }

    fn find(&self, call: &Call<'_>, method: &str, world: &World) -> Result<Option<Rc<Task>>> {
        Ok(self.get(receiver(call, "task", method, world)?))
    }
}

#[cfg(feature = "debug")]
impl Time {
    /// The tasks that have not ended, oldest first. The callback of each is its coroutine.
    pub(crate) fn task_subscriptions(&self) -> Vec<Rc<Subscription>> {
        let tasks = self.tasks.by_thread.borrow();
        let all = tasks.values().map(|task| task.subscription.clone());
        let mut live: Vec<_> = all.filter(|task| task.is_live()).collect();
        live.sort_by_key(|task| task.id());
        live
    }

    /// The task whose coroutine this is.
    pub(crate) fn task_on(&self, thread: &mlua::Thread) -> Option<Rc<Subscription>> {
        Some(self.tasks.by_thread.borrow().get(&thread.state().addr())?.subscription.clone())
    }
}

pub(super) fn library(time: &Rc<Time>) -> Result<Value> {
    let globals = &time.vm().lua().globals();
    let arguments = (globals, message_handler(time.vm())?, time.builtin(is_woken)?);
    let driver: Table = time.vm().run_own(include_str!("tasks.lua"), arguments)?;
    let function = |name| driver.raw_get::<Function>(name).or_error();
    let driver = Driver {
        create: function("create")?,
        step: time.vm().anchor(function("step")?)?,
        close: time.vm().anchor(function("close")?)?,
        suspending: function("suspending")?,
    };
    time.tasks.driver.get_or_init(|| driver);
    let cancel = time.builtin(|time, call, world| {
        let Some(task) = time.tasks.find(call, "Cancel", world)? else {
            return Ok(());
        };
        time.end(&task.subscription);
        task.close(time, world)
    })?;
    let is_active = time.builtin(|time, call, world| {
        let task = time.tasks.find(call, "IsActive", world)?;
        call.give(world, task.is_some_and(|task| task.subscription.is_live()))
    })?;
    let registered = time.vm().lua().register_userdata_type::<TaskId>(|registry| {
        registry.add_meta_field(mlua::MetaMethod::Type, "Task");
        registry.add_field("Cancel", cancel);
        registry.add_field("IsActive", is_active);
    });
    registered.or_error()?;
    let functions = [
        ("Start", time.builtin(start)?),
        ("Wait", suspending(time, wait)?),
        ("WaitFor", suspending(time, wait_for)?),
    ];
    super::library(time, "Task", &functions)
}

fn is_woken(time: &Rc<Time>, call: &Call<'_>, world: &mut World) -> Result<()> {
    let woken = time.tasks.on(call.stack()).and_then(|task| task.woken.take());
    call.give(world, woken.transpose()?.is_some())
}

fn start(time: &Rc<Time>, call: &Call<'_>, world: &mut World) -> Result<()> {
    let owner = call.argument(0, "Task.Start: argument 1 (the owner, or nil)", world)?;
    let body = read_function(call, 1, world).map_err(|e| e.within("Task.Start: argument 2"))?;
    let Some(Value::Thread(thread)) =
        time.converter().call(world, &time.tasks.driver().create, ())?.pop_front()
    else {
        return Err(invalid("Task.Start needs Lua's `coroutine` library, which this state lacks"));
    };
    let anchor = time.vm().anchor(&thread)?;
    let subscription = time.subscribe(world, owner, &body);
    let subscription = subscription.map_err(|error| error.context("Task.Start"))?;
    subscription.replace_callback(anchor);
    let thread = thread.state().addr();
    let task = Rc::new(Task {
        subscription,
        thread,
        #[cfg(feature = "save")]
        line: body.info().line_defined,
        wait: None.into(),
        woken: None.into(),
    });
    time.tasks.by_thread.borrow_mut().insert(thread, task.clone());
    let weak_time = Rc::downgrade(time);
    let weak_task = Rc::downgrade(&task);
    task.subscription.on_end(move |thread| ended(&weak_time, &weak_task, thread));
    let value = time.vm().lua().create_any_userdata(task.id()).or_error();
    let given = value.and_then(|value| call.give_value(value));
    given.inspect_err(|_| task.forget(time))?;
    task.step(time, world, &|stack, world| {
        stack.push_value(&body)?;
        stack.push(world, owner.to_data())?;
        (2..call.count()).try_for_each(|position| stack.push_value(call.value(position)?))
    })
}

/// Keeps the coroutine of a task that has just ended, until it can be closed.
fn ended(time: &Weak<Time>, task: &Weak<Task>, thread: Anchor) {
    if let Some(time) = time.upgrade()
        && let Some(task) = task.upgrade()
    {
        time.tasks.ended.borrow_mut().insert(task.subscription.id(), (task.clone(), thread));
        task.set_wait(&time, None);
    }
}

/// Closes the coroutines of the tasks that have ended. Tasks that end meanwhile wait for the next
/// call.
pub(super) fn close_ended(time: &Time, world: &mut World, out: &mut ErrorCollector) {
    let ended = &time.tasks.ended;
    let tasks: Vec<Rc<Task>> = ended.borrow().values().map(|(task, _)| task.clone()).collect();
    for task in tasks.iter().filter(|task| !time.must_wait(&task.subscription)) {
        let _turn = time.begin_turn(&task.subscription);
        out.attempt(|| task.close(time, world));
    }
}

/// Forgets a task unless its coroutine is known to go on, also when a panic passes.
struct Finish<'a>(&'a Time, Option<&'a Task>);

impl Drop for Finish<'_> {
    fn drop(&mut self) {
        self.1.inspect(|task| task.forget(self.0));
    }
}

impl Task {
    pub(super) fn id(&self) -> TaskId {
        TaskId { id: self.subscription.id(), thread: self.thread }
    }

    /// Ends the wait with results or with an error, and runs the task up to its next wait.
    pub(super) fn wake(
        self: &Rc<Self>,
        time: &Time,
        world: &mut World,
        outcome: Result<Push<'_>, Error>,
    ) -> Result<()> {
        self.set_wait(time, None);
        let push =
            outcome.as_ref().map_or(&(|_: ValueStack<'_>, _: &World| Ok(())) as Push<'_>, |p| *p);
        self.woken.set(Some(outcome.map(drop)));
        self.step(time, world, push)
    }

    fn step(self: &Rc<Self>, time: &Time, world: &mut World, push: Push<'_>) -> Result<()> {
        if !self.subscription.is_live() {
            return Ok(());
        }
        let is_running = Cell::new(false);
        let outcome = self.drive(time, world, |stack, world| {
            stack.push_anchor(&time.tasks.driver().step)?;
            stack.push_anchor(&self.subscription.callback().expect("it is live"))?;
            let mark = stack.mark();
            match push(stack, world) {
                Ok(()) => std::mem::forget(mark),
                // Results that cannot cross are the error of the wait.
                Err(error) if self.woken.take().is_some() => self.woken.set(Some(Err(error))),
                Err(error) => return Err(error),
            }
            is_running.set(true);
            Ok(())
        });
        if !is_running.get() {
            time.end(&self.subscription);
        }
        self.woken.take();
        if self.wait.borrow().is_none() {
            // The task has called `coroutine.yield` itself, or else has ended and is not scheduled.
            self.sleep(time, Clock::Real, 0);
        }
        outcome?;
        self.close(time, world)
    }

    /// Closes the coroutine, if the task has ended and is not running.
    fn close(&self, time: &Time, world: &mut World) -> Result<()> {
        let tasks = &time.tasks;
        let id = self.subscription.id();
        if !tasks.ended.borrow().contains_key(&id) {
            return Ok(());
        }
        self.drive(time, world, |stack, _| {
            stack.push_anchor(&tasks.driver().close)?;
            stack.push_anchor(&tasks.ended.borrow()[&id].1)
        })
    }

    /// Calls a function of the driver, and forgets the task if its coroutine is done with.
    fn drive(
        &self,
        time: &Time,
        world: &mut World,
        push: impl FnOnce(ValueStack<'_>, &World) -> Result<()>,
    ) -> Result<()> {
        let finish = RefCell::new(Finish(time, None));
        let push = |stack: ValueStack<'_>, world: &World| {
            push(stack, world).inspect(|()| finish.borrow_mut().1 = Some(self))
        };
        time.run(world, &self.subscription, push, |results: &StackValues<'_>, world| {
            if !results.read::<bool>(0, world)? {
                finish.borrow_mut().1 = None;
            }
            if results.read::<bool>(1, world)? {
                Ok(())
            } else {
                Err(time.caught(results.value(2)?))
            }
        })
    }

    fn forget(&self, time: &Time) {
        let tasks = &time.tasks;
        time.end(&self.subscription);
        // Once the coroutine is let go, its address may become another task's.
        let ended = tasks.ended.borrow_mut().remove(&self.subscription.id());
        if ended.is_some() {
            tasks.by_thread.borrow_mut().remove(&self.thread);
        }
    }
}
