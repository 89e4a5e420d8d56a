//! Tasks that wait for the future of a native function, and the executor that polls it.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Poll, Wake, Waker};

use mlua::Function;
use overlua_reflect::__private::{ErrorExt, LatentCall, Pending, Reach, Values};
use overlua_reflect::{IntoValue, Result, World};

use super::Time;
use super::tasks::{Task, TaskId};
use super::waits::{Wait, calling_task, push_all, suspending};
use crate::binding::LatentFunctions;
use crate::calls::call_native;
use crate::convert::ValueStack;

/// The tasks that the next tick looks at. Any thread can add to it.
#[derive(Clone, Default)]
pub(super) struct Ready(Arc<Mutex<BTreeSet<TaskId>>>);

impl Ready {
    pub(super) fn lock(&self) -> MutexGuard<'_, BTreeSet<TaskId>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct TaskWaker(Ready, TaskId);

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        self.0.lock().insert(self.1);
    }
}

pub(super) struct Job {
    future: RefCell<Pending>,
    waker: Waker,
    /// The function, as in `Goblin.walk`.
    name: Rc<str>,
}

impl LatentFunctions for Time {
    /// The Lua function that calls a latent function of the class with this index.
    fn latent_function(self: Rc<Self>, class: usize, function: usize) -> Result<Function> {
        let registry = self.converter().registry();
        let name: Rc<str> = registry.class_at(class).function_at(function).to_string().into();
        suspending(&self, move |time, call, world| {
            let stack = call.stack();
            let function = time.converter().registry().class_at(class).function_at(function);
            let task = calling_task(time, call, function)?;
            if !task.subscription.is_live() {
                return call.give(world, true);
            }
            let future = LatentCall::run(world, |world| {
                let _placeholders = stack.mark();
                call_native(world, stack, function, Reach::Top).map(drop)
            })?;
            let waker = Arc::new(TaskWaker(time.ready.clone(), task.id())).into();
            let job = Rc::new(Job { future: future.into(), waker, name: name.clone() });
            let polled = job.future.borrow_mut().poll(world, &job.waker);
            time.vm().check(world)?;
            stack.push(world, polled.is_pending().to_data())?;
            match polled {
                Poll::Ready(results) => job.push(stack, world, &*results?),
                Poll::Pending => {
                    task.set_wait(time, Some(Wait::Latent(job)));
                    Ok(())
                }
            }
        })
    }
}

/// Ends a task if its future panics.
struct Polling<'a>(&'a Time, &'a Task);

impl Drop for Polling<'_> {
    fn drop(&mut self) {
        self.0.end(&self.1.subscription);
    }
}

impl Job {
    /// Polls the future, and wakes the task if it is done.
    pub(super) fn run(
        self: Rc<Self>,
        time: &Time,
        world: &mut World,
        task: &Rc<Task>,
    ) -> Result<()> {
        time.vm().check(world)?;
        let polling = Polling(time, task);
        let polled = self.future.borrow_mut().poll(world, &self.waker);
        std::mem::forget(polling);
        match polled {
            Poll::Pending => Ok(()),
            Poll::Ready(Err(error)) => task.wake(time, world, Err(error)),
            Poll::Ready(Ok(results)) => {
                task.wake(time, world, Ok(&|stack, world| self.push(stack, world, &*results)))
            }
        }
    }

    fn push(&self, stack: ValueStack<'_>, world: &World, results: &dyn Values) -> Result<()> {
        push_all(stack, world, results).map_err(|e| e.within("the result").context(&self.name))
    }
}
