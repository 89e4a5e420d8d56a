use std::cell::Cell;
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::task::Poll;

use overlua::prelude::*;
use overlua::{AsyncThis, AsyncWorld, Completer, Latent};

use super::{tick, try_tick};
use crate::host::{Host, says};

#[derive(Class, Default)]
struct Courier {
    #[property]
    steps: i32,
}

#[derive(Default)]
struct Post {
    requests: Vec<Completer<(String, u64)>>,
    drops: Rc<Cell<u32>>,
    polls: u32,
    kept: Option<AsyncWorld>,
}

struct Counted(Rc<Cell<u32>>);

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.set(self.0.get() + 1);
    }
}

async fn next_tick() {
    let mut is_first = true;
    poll_fn(|context| {
        context.waker().wake_by_ref();
        if std::mem::take(&mut is_first) { Poll::Pending } else { Poll::Ready(()) }
    })
    .await;
}

#[functions]
impl Courier {
    #[function]
    async fn walk(this: AsyncThis<Self>, #[default(2)] steps: i32) -> Result<i32> {
        for _ in 0..steps {
            next_tick().await;
            this.with(|mut this| {
                this.steps += 1;
                Ok(())
            })?;
        }
        this.with(|this| Ok(this.steps))
    }

    #[function]
    async fn double(value: i32) -> i32 {
        value * 2
    }

    #[function]
    async fn linger(world: AsyncWorld) -> Result<()> {
        let _counted = world.with(|w| Ok(Counted(w.resource::<Post>()?.drops.clone())))?;
        poll_fn(|_| {
            world.with(|w| w.resource_mut::<Post>().map(|post| post.polls += 1))?;
            Poll::Pending
        })
        .await
    }

    #[function]
    async fn run_later(world: AsyncWorld, text: String) -> Result<()> {
        next_tick().await;
        assert_ne!(text, "panic");
        world.with(|inner| {
            says(world.with(|_| Ok(())), &["out of reach"]);
            inner.resource_mut::<Post>()?.kept = Some(world.clone());
            Scripts::of(inner).unwrap().exec(inner, &text)
        })
    }

    #[function]
    fn fetch(mut this: This<Self>, address: &str) -> Result<Latent<(String, u64)>> {
        if address.is_empty() {
            return Err(Error::custom("no address"));
        }
        let (latent, completer) = Latent::pending();
        this.world().resource_mut::<Post>()?.requests.push(completer);
        Ok(latent)
    }
}

fn host() -> (Host, Handle<Courier>) {
    let mut host = Host::with(|registry| registry.register::<Courier>().map(drop), &[]);
    host.world.insert_resource(Post::default());
    let courier = host.spawn::<Courier>("courier");
    (host, courier)
}

fn post(host: &mut Host) -> &mut Post {
    host.world.resource_mut().unwrap()
}

#[test]
fn an_async_function_reaches_its_object_between_awaits() {
    let (mut host, courier) = host();
    host.exec(
        "Task.Start(nil, function() print(Native.Courier.double(4)) print(courier:walk()) end)",
    );
    assert_eq!(host.printed(), ["8"]);
    assert_eq!(tick(&mut host, 0.0), "");
    assert_eq!(host.world.get(courier).unwrap().steps, 1);
    assert_eq!(tick(&mut host, 0.0), "2");
    host.exec(
        "Task.Start(nil, function() print(select(2, pcall(courier.walk, courier)).kind) end)",
    );
    host.world.destroy(courier).unwrap();
    assert_eq!(tick(&mut host, 0.0), "disposed");
}

#[test]
fn tasks_go_on_oldest_first_with_what_other_threads_complete() {
    let (mut host, _) = host();
    host.exec("for _ = 1, 2 do Task.Start(nil, function() print(courier:fetch('inn')) end) end");
    assert_eq!(tick(&mut host, 1.0), "");
    for (number, completer) in post(&mut host).requests.drain(..).enumerate().rev() {
        std::thread::spawn(move || completer.complete(("ale".into(), number as u64)))
            .join()
            .unwrap();
    }
    assert_eq!(tick(&mut host, 0.0), "ale 0 | ale 1");
}

#[test]
fn each_way_to_fail_raises_in_the_task() {
    let (mut host, _) = host();
    host.fails("Task.Start(nil, function() courier:fetch('') end)", &["no address"]);
    host.fails("Task.Start(nil, function() courier:fetch(3) end)", &["argument 1 (address)"]);
    host.exec("for _ = 1, 3 do Task.Start(nil, function() courier:fetch('inn') end) end");
    let mut requests = std::mem::take(&mut post(&mut host).requests).into_iter();
    requests.next().unwrap().fail(std::fmt::Error);
    requests.next().unwrap().complete(("ale".into(), u64::MAX));
    drop(requests);
    let parts = ["Courier.fetch: the result is 18446744073709551615", "dropped the `Completer`"];
    let error = says(try_tick(&mut host, 0.0), &parts);
    assert_eq!(error.failures().len(), 3);
    assert!(error.downcast_ref::<std::fmt::Error>().is_some());
}

#[test]
fn a_future_is_polled_only_when_woken_and_is_dropped_with_its_task() {
    let (mut host, courier) = host();
    host.exec(
        "task = Task.Start(nil, Native.Courier.linger)
         Task.Start(courier, function() Native.Courier.linger() end)
         Task.Start(courier, function() courier:fetch('inn') end)",
    );
    tick(&mut host, 1.0);
    let drops = post(&mut host).drops.clone();
    assert_eq!((post(&mut host).polls, drops.get()), (2, 0));
    host.exec("task:Cancel()");
    assert_eq!(drops.get(), 1);
    assert!(!post(&mut host).requests[0].is_cancelled());
    host.world.destroy(courier).unwrap();
    assert_eq!(drops.get(), 2);
    let late = post(&mut host).requests.remove(0);
    assert!(late.is_cancelled());
    late.complete(("ale".into(), 1));
    assert_eq!(tick(&mut host, 1.0), "");
}

#[test]
fn a_future_can_run_scripts_that_cancel_its_own_task() {
    let (mut host, _) = host();
    host.exec("task = Task.Start(nil, function() Native.Courier.run_later('task:Cancel()') print('no') end)");
    assert_eq!(tick(&mut host, 0.0), "");
    assert!(!host.eval::<bool>("return task:IsActive()"));
    says(post(&mut host).kept.take().unwrap().with(|_| Ok(())), &["out of reach"]);
}

#[test]
fn a_future_that_panics_ends_its_task_alone() {
    let (mut host, _) = host();
    host.exec(
        "task = Task.Start(nil, function() pcall(Native.Courier.run_later, 'panic') print('no') end)
         Task.Start(nil, function() print(courier:walk(1)) end)",
    );
    assert!(catch_unwind(AssertUnwindSafe(|| try_tick(&mut host, 0.0))).is_err());
    assert!(!host.eval::<bool>("return task:IsActive()"));
    assert_eq!(tick(&mut host, 0.0), "1");
}

#[test]
fn a_caller_that_cannot_wait_is_refused_before_the_body_runs() {
    let (mut host, courier) = host();
    host.fails("courier:fetch('inn')", &["Courier.fetch", "start a task"]);
    says(host.world.call::<()>(courier, "fetch", ("inn",)), &["Courier.fetch is latent"]);
    assert!(post(&mut host).requests.is_empty());
    let fetch = host.world.registry().class("Courier").unwrap().function("fetch").unwrap();
    assert!(fetch.is_latent());
    assert_eq!(fetch.result_type_names(), ["String", "u64"]);
}

#[test]
fn dropping_the_world_and_the_scripts_in_either_order_drops_each_future_once() {
    for world_first in [true, false] {
        let (mut host, _) = host();
        host.exec(
            "Task.Start(nil, function() Native.Courier.linger() end)
             Task.Start(courier, function() Task.Wait(1) end)
             Timer.Start{duration = 1, callback = print}",
        );
        let (drops, lua) = (post(&mut host).drops.clone(), host.scripts.lua().weak());
        let Host { world, scripts, .. } = host;
        if world_first {
            drop((world, scripts))
        } else {
            drop((scripts, world))
        }
        assert_eq!(drops.get(), 1);
        assert!(lua.try_upgrade().is_none());
    }
}
