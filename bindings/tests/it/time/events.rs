use overlua::prelude::*;
use overlua::{Event, Root};

use super::{tick, try_tick};
use crate::host::{Host, says};

#[derive(Class, Default)]
struct Bell {
    #[property]
    on_ring: Event<(i32, String)>,
}

#[derive(Class, Default)]
#[class(lifetime = managed)]
struct Ghost {}

fn host() -> (Host, Handle<Bell>) {
    let mut host = Host::with(|r| r.register::<Bell>()?.register::<Ghost>().map(drop), &[]);
    let bell = host.spawn::<Bell>("bell");
    (host, bell)
}

fn ring(host: &mut Host, bell: Handle<Bell>, count: i32) -> Result<()> {
    let event = host.world.get(bell)?.on_ring.clone();
    event.broadcast(&mut host.world, (count, "dong".into()))
}

#[test]
fn a_task_goes_on_within_each_broadcast_with_its_arguments() {
    let (mut host, bell) = host();
    host.exec("task = Task.Start(nil, function() while true do print(Task.WaitFor(bell.on_ring)) end end)");
    assert_eq!(tick(&mut host, 1.0), "");
    ring(&mut host, bell, 1).unwrap();
    host.exec("bell.on_ring:Broadcast(2, 'ding') print('after')");
    assert_eq!(host.printed(), ["1\tdong", "2\tding", "after"]);
    host.exec("task:Cancel() assert(not bell.on_ring:IsBound())");
    ring(&mut host, bell, 3).unwrap();
    assert_eq!(tick(&mut host, 1.0), "");
}

#[test]
fn the_broadcaster_hears_of_a_task_that_fails() {
    let (mut host, bell) = host();
    host.exec(
        "Task.Start(nil, function() Task.WaitFor(bell.on_ring) error('deaf') end)
         Task.Start(nil, function() Task.WaitFor(bell.on_ring) print('heard') end)",
    );
    says(ring(&mut host, bell, 1), &["deaf"]);
    assert_eq!(host.printed(), ["heard"]);
}

#[test]
fn a_wait_for_an_event_whose_source_dies_fails_as_disposed() {
    let (mut host, bell) = host();
    host.exec(
        "event = bell.on_ring
         Task.Start(nil, function() print(select(2, pcall(Task.WaitFor, event)).kind) end)
         Task.Start(nil, function() Task.WaitFor(event) end)
         Task.Start(bell, function() pcall(Task.WaitFor, event) print('no') end)",
    );
    host.world.destroy(bell).unwrap();
    let error = says(try_tick(&mut host, 0.0), &["Task.WaitFor", "exec:3"]);
    assert_eq!((error.kind(), error.failures().len()), (ErrorKind::Disposed, 1));
    assert_eq!(host.printed(), ["disposed"]);
    let late = host.fails("Task.Start(nil, function() Task.WaitFor(event) end)", &[]);
    assert_eq!(late.kind(), ErrorKind::Disposed);
}

#[test]
fn only_a_task_can_wait_and_only_for_an_event() {
    let (mut host, _) = host();
    host.fails("Task.WaitFor(bell.on_ring)", &["start a task"]);
    host.fails("Task.Start(nil, function() Task.WaitFor(bell) end)", &["must be an event"]);
    assert!(!host.eval::<bool>("return bell.on_ring:IsBound()"));
}

#[test]
fn timers_and_tasks_keep_what_they_hold_but_not_their_owner() {
    let (mut host, _) = host();
    let owner = host.spawn::<Ghost>("owner");
    let root: Root<Ghost> = host.world.root(owner).unwrap();
    host.exec(
        "local self, held = owner, Spawn(Native.Ghost)
         owner = nil
         Timer.Start{duration = 1, iterations = 9, owner = self, callback = function()
           print(self:IsValid(), held:IsValid())
         end}
         Task.Start(self, function(me)
           local mine = Spawn(Native.Ghost)
           Task.Wait(1)
           print(mine:IsValid())
           Task.WaitFor(bell.on_ring)
           print(me)
         end)",
    );
    assert_eq!(host.world.collect().unwrap(), 0);
    assert_eq!(tick(&mut host, 1.0), "true true | true");
    drop(root);
    assert_eq!(host.world.collect().unwrap(), 3);
    assert_eq!(tick(&mut host, 1.0), "");
    assert!(!host.eval::<bool>("return bell.on_ring:IsBound()"));
}
