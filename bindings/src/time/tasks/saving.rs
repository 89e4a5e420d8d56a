//! What a save needs to know of tasks, none of which it can hold.

use std::rc::Rc;

use mlua::Value;
use overlua_reflect::Result;

use super::{Task, TaskId};
use crate::scope::Subscription;
use crate::time::Time;
use crate::time::schedule::{Clock, Nanos};
use crate::time::waits::Wait;
use crate::vm::OrError;

impl Time {
    fn live_tasks(&self) -> Vec<Rc<Task>> {
        let mut tasks: Vec<_> = self.tasks.by_thread.borrow().values().cloned().collect();
        tasks.retain(|task| task.subscription.is_live());
        tasks.sort_by_key(|task| task.id());
        tasks
    }

    /// The tasks that have not ended, oldest first, each with the line where its body starts.
    pub(crate) fn running_tasks(&self) -> Vec<(Rc<Subscription>, Option<usize>)> {
        self.live_tasks().iter().map(|task| (task.subscription.clone(), task.line)).collect()
    }

    /// The tasks that wait on a clock, and for how long.
    pub(in crate::time) fn sleeping_tasks(&self) -> Vec<(Rc<Task>, Clock, Nanos)> {
        let with_span = |task: Rc<Task>| {
            let Some(Wait::Alarm(alarm)) = *task.wait.borrow() else { return None };
            let span = alarm.due.saturating_sub(self.schedule.borrow().now(alarm.clock));
            Some((task, alarm.clock, span))
        };
        self.live_tasks().into_iter().filter_map(with_span).collect()
    }

    /// The value of a task that has ended.
    pub(crate) fn ended_task(&self) -> Result<Value> {
        let id = TaskId { id: 0, thread: 0 };
        self.vm().lua().create_any_userdata(id).map(Value::UserData).or_error()
    }

    pub(crate) fn is_task(value: &Value) -> bool {
        value.as_userdata().is_some_and(|it| it.is::<TaskId>())
    }
}
