//! Events and delegates, with listeners on both sides.

use std::cell::Cell;
use std::rc::Rc;

use overlua::Tuple;
use overlua::prelude::*;

use crate::host::{Actor, Host, says};

#[derive(Class, Default)]
struct Gong {
    #[property]
    on_hit: Event<(i32,)>,
    #[property]
    pitch: Delegate<(i32, String), i32>,
}

#[functions]
impl Gong {
    #[function]
    fn strike(mut this: This<Self>, force: i32) -> Result<()> {
        this.on_hit.clone().broadcast(this.world(), (force,))
    }

    #[function]
    fn relay(&self, to: Event<(i32,)>) {
        self.on_hit.add(move |world, args| to.broadcast(world, args));
    }
}

fn host(modules: &[(&str, &str)]) -> (Host, Handle<Gong>) {
    let mut host = Host::with(|registry| registry.register::<Gong>().map(drop), modules);
    let gong = host.spawn::<Gong>("gong");
    (host, gong)
}

fn strike(host: &mut Host, gong: Handle<Gong>, force: i32) -> Result<()> {
    host.world.get_mut(gong)?.strike(force)
}

fn listeners(host: &Host, gong: Handle<Gong>) -> usize {
    host.world.get(gong).unwrap().on_hit.listener_count()
}

#[test]
fn listeners_of_both_sides_hear_broadcasts_of_both_sides_in_order() {
    let (mut host, gong) = host(&[]);
    host.spawn::<Actor>("actor");
    host.exec("gong.on_hit:Add(actor, function(owner, n) print('first', owner == actor, n) end)");
    host.world
        .get(gong)
        .unwrap()
        .on_hit
        .add(|world, (n,)| Scripts::of(world).unwrap().exec(world, &format!("print('rust', {n})")));
    host.exec("gong.on_hit:Add(nil, function(owner, n) print('last', owner, n) end)");
    strike(&mut host, gong, 5).unwrap();
    assert_eq!(host.printed(), ["first\ttrue\t5", "rust\t5", "last\tnil\t5"]);
    host.exec("gong.on_hit:Broadcast(6.0)");
    assert_eq!(host.printed(), ["first\ttrue\t6", "rust\t6", "last\tnil\t6"]);
    host.exec(
        "assert(gong.on_hit:IsBound()) gong.on_hit:Clear() assert(not gong.on_hit:IsBound())",
    );
}

#[test]
fn removed_listeners_do_not_run_and_an_added_one_starts_with_the_next_broadcast() {
    let (mut host, gong) = host(&[]);
    host.exec(
        "local event = gong.on_hit
         local function second(_, n) print('second', n) end
         local function first(_, n)
           print('first', n)
           event:Remove(nil, first)
           event:Remove(nil, second)
           event:Add(nil, function(_, n) print('added', n) end)
           event:Broadcast(n + 1)
         end
         event:Add(nil, first)
         event:Add(nil, second)
         event:Add(nil, function(_, n) print('third', n) end)",
    );
    strike(&mut host, gong, 1).unwrap();
    assert_eq!(host.printed(), ["first\t1", "third\t2", "added\t2", "third\t1"]);
    assert_eq!(listeners(&host, gong), 2);
}

#[test]
fn the_others_run_when_listeners_fail_and_the_broadcaster_hears_of_each() {
    let (mut host, gong) = host(&[]);
    host.exec("gong.on_hit:Add(nil, function() error('cracked') end)");
    host.world.get(gong).unwrap().on_hit.add(|_, _| Err(Error::custom(std::fmt::Error)));
    host.exec("gong.on_hit:Add(nil, function() print('heard') end)");
    let error = says(strike(&mut host, gong, 1), &["2 failures", "exec:1: cracked"]);
    assert!(error.failures()[0].traceback().is_some());
    assert!(error.downcast_ref::<std::fmt::Error>().is_some());
    host.fails("gong.on_hit:Broadcast(1)", &["cracked"]);
    assert_eq!(host.printed(), ["heard", "heard"]);
}

#[test]
fn endless_broadcasts_end_in_an_error_and_spare_other_listeners() {
    let (mut host, gong) = host(&[]);
    host.exec(
        "for _ = 1, 2 do gong.on_hit:Add(nil, function(_, n) gong.on_hit:Broadcast(n + 1) end) end
         gong.on_hit:Add(nil, function(_, n) print(n) end)",
    );
    assert_eq!(strike(&mut host, gong, 1).unwrap_err().kind(), ErrorKind::Recursion);
    assert_eq!(host.printed(), ["1"]);
    host.exec("gong.on_hit:Clear() gong:relay(gong.on_hit)");
    assert_eq!(strike(&mut host, gong, 1).unwrap_err().kind(), ErrorKind::Recursion);
    host.exec("gong.on_hit:Clear()");
}

#[test]
fn dead_owners_leave_no_listeners_and_no_memory_behind() {
    let (mut host, gong) = host(&[]);
    let mut round = || {
        host.exec(
            "owners = {}
             for i = 1, 10000 do
               local owner, ballast = Spawn(Native.Actor), ('x'):rep(100) .. i
               gong.on_hit:Add(owner, function() return owner, ballast end)
               owners[i] = owner
             end",
        );
        assert_eq!(listeners(&host, gong), 10_000);
        host.exec("for _, owner in ipairs(owners) do owner:Destroy() end owners = nil");
        assert_eq!(listeners(&host, gong), 0);
        (0..3).for_each(|_| host.scripts.lua().gc_collect().unwrap());
        host.scripts.lua().used_memory()
    };
    // The first rounds size Lua's own tables, which do not shrink.
    let sizes = [round(), round(), round(), round()];
    assert!(sizes[3] < sizes[..3].iter().max().unwrap() + 20_000, "{sizes:?}");
}

#[test]
fn a_listener_outlives_every_lua_reference_to_its_owner_and_its_coroutine() {
    let (mut host, gong) = host(&[]);
    host.exec(
        "coroutine.wrap(function()
           local owner = Spawn(Native.Actor)
           owner.note = 'kept'
           gong.on_hit:Add(owner, function(self) print(self.note) end)
           coroutine.yield()
         end)()
         gong = nil",
    );
    (0..2).for_each(|_| host.scripts.lua().gc_collect().unwrap());
    strike(&mut host, gong, 1).unwrap();
    assert_eq!(host.printed(), ["kept"]);
}

#[test]
fn removing_a_function_from_one_event_leaves_it_on_all_others() {
    fn hundred<A: Tuple>(host: &mut Host, name: &str) {
        for index in 1..=100 {
            let name = format!("{name}{index}");
            host.scripts.set_global(&mut host.world, &name, Event::<A>::new()).unwrap();
        }
    }
    let (mut host, _) = host(&[]);
    hundred::<()>(&mut host, "a");
    hundred::<(i32,)>(&mut host, "b");
    hundred::<(String, bool)>(&mut host, "c");
    let calls: i32 = host.eval(
        "local calls = 0
         local function count() calls = calls + 1 end
         for i = 1, 100 do for _, n in ipairs{'a', 'b', 'c'} do _G[n .. i]:Add(gong, count) end end
         for _ = 1, 3 do b7:Remove(gong, count) end
         for i = 1, 100 do
           _G['a' .. i]:Broadcast() _G['b' .. i]:Broadcast(1) _G['c' .. i]:Broadcast('x', true)
         end
         return calls",
    );
    assert_eq!(calls, 299);
}

#[test]
fn a_listener_is_its_owner_and_its_function_and_is_added_once() {
    let (mut host, gong) = host(&[]);
    host.spawn::<Actor>("actor");
    host.exec("for _ = 1, 2 do gong.on_hit:Add(gong, print) gong.on_hit:Add(actor, print) end");
    assert_eq!(listeners(&host, gong), 2);
    host.exec("gong.on_hit:Remove(nil, print) gong.on_hit:Remove(gong, print) gong:strike(1)");
    assert_eq!(host.printed(), ["Actor#2\t1"]);
}

#[test]
fn listeners_end_with_their_event_even_if_they_refer_to_it() {
    let (mut host, gong) = host(&[]);
    host.exec(
        "event, weak = gong.on_hit, setmetatable({}, {__mode = 'v'})
         local event, token = event, {}
         weak[1] = token
         event:Add(nil, function() return event, token end)
         assert(event == gong.on_hit and tostring(event) == 'Event<(i32,)>')",
    );
    host.world.destroy(gong).unwrap();
    host.scripts.lua().gc_collect().unwrap();
    host.exec(
        "assert(weak[1] == nil and not event:IsBound()) event:Remove(nil, print) event:Clear()",
    );
    for text in ["event:Add(nil, print)", "event:Broadcast(1)"] {
        assert_eq!(host.fails(text, &["the event is gone"]).kind(), ErrorKind::Disposed);
    }
}

#[test]
fn a_listener_may_destroy_the_holder_and_the_next_owner() {
    let (mut host, _) = host(&[]);
    host.spawn::<Actor>("actor");
    host.exec(
        "gong.on_hit:Add(nil, function() gong:Destroy() actor:Destroy() end)
         gong.on_hit:Add(actor, function() print('dead owner') end)
         gong.on_hit:Add(nil, function() print('rest') end)
         gong.on_hit:Broadcast(1)",
    );
    assert_eq!(host.printed(), ["rest"]);
}

#[test]
fn a_patch_that_is_restored_and_applied_again_has_one_listener() {
    let patch = "local M = Class()
                 function M:Initialize() self.on_hit:Add(self, function() end) end
                 return M";
    let (mut host, gong) = host(&[("echo", patch)]);
    host.patch::<Gong>("echo").restore(&mut host.world).unwrap();
    assert_eq!(listeners(&host, gong), 0);
    host.patch::<Gong>("echo");
    assert_eq!(listeners(&host, gong), 1);
}

#[test]
fn misuse_is_an_error_that_names_the_cause_and_changes_nothing() {
    let (mut host, gong) = host(&[]);
    host.exec("gong.on_hit:Add(nil, print) dead = Spawn(Native.Actor) dead:Destroy()");
    host.fails("gong.on_hit:Broadcast(1.5)", &["Broadcast: argument 1 must be an i32, got 1.5"]);
    host.fails("gong.on_hit:Broadcast(1, 2)", &["takes 1 argument, got 2"]);
    host.fails("gong.on_hit.Broadcast(1)", &["with a colon"]);
    host.fails("gong.on_hit.Broadcast(gong.pitch, 1)", &["must be an event"]);
    host.fails("gong.on_hit:Add(print)", &["the owner", "Add(owner, fn)"]);
    host.fails("gong.on_hit:Add(gong, 'name')", &["the listener must be a function"]);
    host.fails("gong.on_hit:Add(dead, print)", &["has been destroyed"]);
    host.fails("gong.on_hit:Brodcast(1)", &["did you mean `Broadcast`"]);
    host.fails("gong.on_hit:Bind(nil, print)", &["it has Add, Remove"]);
    host.fails("gong.on_hit = print", &["Gong.on_hit is read-only"]);
    host.fails("gong:relay(gong.pitch)", &["must be an Event<(i32,)>, got a Delegate<"]);
    assert_eq!((host.printed().len(), listeners(&host, gong)), (0, 1));
}

#[test]
fn a_delegate_has_one_function_and_gives_its_result() {
    let (mut host, gong) = host(&[]);
    let pitch = host.world.get(gong).unwrap().pitch.clone();
    says(pitch.execute(&mut host.world, (1, "a".into())), &["is not bound"]);
    pitch.bind(|_, (base, note)| Ok(base + note.len() as i32));
    assert_eq!(host.eval::<i32>("return gong.pitch:Execute(1, 'abc')"), 4);
    let actor = host.spawn::<Actor>("actor");
    host.exec(
        "gong.pitch:Bind(actor, function(_, base, note) return base > 0 and #note or note end)",
    );
    assert_eq!(pitch.execute(&mut host.world, (1, "ab".into())).unwrap(), 2);
    says(pitch.execute(&mut host.world, (0, "ab".into())), &["must be an i32", "(exec:1)"]);
    host.world.destroy(actor).unwrap();
    assert!(!pitch.is_bound());
    host.exec("gong.pitch:Bind(nil, function() gong.pitch:Unbind() return 7 end)");
    assert_eq!(pitch.execute(&mut host.world, (1, "a".into())).unwrap(), 7);
    host.fails("gong.pitch:Execute(1, 'a')", &["is not bound"]);
}

#[test]
fn an_event_in_two_worlds_calls_the_scripts_of_the_world_that_broadcasts() {
    let (event, delegate) = (Event::<(i32,)>::new(), Delegate::<(), i32>::new());
    let sum = Rc::new(Cell::new(0));
    let seen = sum.clone();
    let rust = event.add(move |_, (n,)| Ok(_ = seen.replace(seen.get() + n)));
    let [mut a, mut b] = [(); 2].map(|()| {
        let mut host = Host::new(&[]);
        host.scripts.set_global(&mut host.world, "event", event.clone()).unwrap();
        host.scripts.set_global(&mut host.world, "delegate", delegate.clone()).unwrap();
        host.exec("event:Add(nil, print)");
        host
    });
    a.exec("event:Broadcast(1) delegate:Bind(nil, function() return 1 end)");
    event.broadcast(&mut b.world, (2,)).unwrap();
    assert_eq!([a.printed(), b.printed()], [["nil\t1"], ["nil\t2"]]);
    assert_eq!(sum.get(), 3);
    assert_eq!(b.fails("delegate:Execute()", &[]).kind(), ErrorKind::WrongWorld);
    b.fails("delegate:Bind(nil, print)", &["another world"]);
    assert!(!Event::<(i32,)>::new().remove(rust) && event.remove(rust) && !event.remove(rust));
    b.exec("event:Clear()");
    assert_eq!(event.listener_count(), 1);
    let lua = a.scripts.lua().weak();
    drop(a);
    assert!(lua.try_upgrade().is_none() && !event.is_bound() && !delegate.is_bound());
}

#[test]
fn a_copy_of_a_prototype_has_events_of_its_own() {
    let (mut host, gong) = host(&[]);
    host.exec("gong.on_hit:Add(nil, print)");
    let copy = host.world.spawn_copy(gong, Spawn::new()).unwrap();
    assert_eq!((listeners(&host, gong), listeners(&host, copy)), (1, 0));
}

#[test]
fn raising_a_broadcasts_error_from_its_listeners_does_not_multiply_it() {
    let (mut host, gong) = host(&[]);
    host.exec(
        "local caught = 'first'
         gong.on_hit:Add(nil, function() error(caught) end)
         gong.on_hit:Add(nil, function() error(caught) end)
         for _ = 1, 12 do caught = select(2, pcall(gong.strike, gong, 1)) end",
    );
    let error = says(strike(&mut host, gong, 1), &["128 failures", "and 64 more"]);
    assert_eq!(error.failures().len(), 128);
}

#[test]
fn each_listener_gets_its_own_copy_of_the_arguments() {
    let (mut host, _) = host(&[]);
    let event = Event::<(Vec<i32>,)>::new();
    host.scripts.set_global(&mut host.world, "event", event.clone()).unwrap();
    host.exec("for _ = 1, 2 do event:Add(nil, function(_, list) list:Add(0) print(#list) end) end");
    event.broadcast(&mut host.world, (vec![1],)).unwrap();
    host.exec("local list = { 1 } event:Broadcast(list) assert(#list == 1)");
    assert_eq!(host.printed(), ["2"; 4]);
}

#[test]
fn a_listener_cannot_wait_even_if_a_task_broadcasts() {
    let (mut host, _) = host(&[]);
    host.exec("gong.on_hit:Add(nil, function() Task.Wait(1) end)");
    host.fails("Task.Start(nil, function() gong.on_hit:Broadcast(1) end)", &["start a task"]);
}

#[test]
fn clearing_an_event_leaves_the_tasks_that_wait_for_it() {
    let (mut host, gong) = host(&[]);
    host.exec(
        "Task.Start(nil, function() print(Task.WaitFor(gong.on_hit)) end) gong.on_hit:Clear()",
    );
    let event = host.world.get(gong).unwrap().on_hit.clone();
    event.clear();
    assert!(event.is_bound());
    strike(&mut host, gong, 4).unwrap();
    assert_eq!((host.printed(), event.is_bound()), (vec!["4".into()], false));
}
