use std::panic::{AssertUnwindSafe, catch_unwind};

use overlua::prelude::*;

use super::{tick, try_tick};
use crate::host::{ActorFunctions, Goblin, Host, says};

#[test]
fn a_task_runs_at_once_and_goes_on_after_each_wait() {
    let mut host = Host::new(&[]);
    host.spawn::<Goblin>("goblin");
    host.exec(
        "task = Task.Start(goblin, function(owner, a, b)
           print(owner == goblin, a, b)
           print('waited', select('#', Task.Wait(1)))
           assert(pcall(Task.Wait, 1, 'real'))
           print('done')
         end, nil, 2)
         print('started')",
    );
    assert_eq!(tick(&mut host, 0.5), "true nil 2 | started");
    assert_eq!(tick(&mut host, 0.5), "waited 0");
    host.scripts.set_time_scale(0.0).unwrap();
    assert!(host.eval::<bool>("return task:IsActive()"));
    assert_eq!(tick(&mut host, 1.0), "done");
    assert!(!host.eval::<bool>("return task:IsActive()"));
}

#[test]
fn a_wait_of_zero_and_a_bare_yield_last_one_tick() {
    let mut host = Host::new(&[]);
    host.exec(
        "Task.Start(nil, function() while true do Task.Wait(0) print('a') end end)
         Task.Start(nil, function() while true do print('b', coroutine.yield(false)) end end)",
    );
    assert_eq!(tick(&mut host, 9.0), "a | b");
    assert_eq!(tick(&mut host, 0.0), "a | b");
}

#[test]
fn a_failure_reaches_whoever_ran_the_task() {
    let module = "local M = Class()
        function M:brood()
          Task.Wait(1)
          self.health = 'full'
        end
        return M";
    let mut host = Host::new(&[("moody", module)]);
    host.bind::<Goblin>("moody");
    host.spawn::<Goblin>("goblin");
    host.fails("Task.Start(nil, function() error('at once') end)", &["at once"]);
    host.exec("task = Task.Start(goblin, goblin.brood)");
    let error = says(try_tick(&mut host, 1.0), &["health", "moody.lua:4"]);
    assert_eq!((error.kind(), error.layer()), (ErrorKind::Conversion, Some("moody")));
    assert!(error.traceback().unwrap().contains("moody.lua:4"));
    assert!(!host.eval::<bool>("return task:IsActive()"));
    assert_eq!(tick(&mut host, 1.0), "");
}

#[test]
fn bad_arguments_are_refused() {
    let mut host = Host::new(&[]);
    host.fails("Task.Start(print)", &["argument 1 (the owner, or nil)"]);
    host.fails("Task.Start(nil, 3)", &["argument 2 must be a function"]);
    for wait in ["-1", "0/0", "", "1, 'wall'"] {
        host.fails(&format!("Task.Start(nil, function() Task.Wait({wait}) end)"), &["Task.Wait: "]);
    }
    host.fails("Task.Start(nil, type).Cancel()", &["task:Cancel()"]);
}

#[test]
fn a_wait_outside_a_task_or_across_rust_says_to_start_a_task() {
    let module = "local M = Class()
        function M:armor() if lazy then Task.Wait(1) end return 2 end
        return M";
    let mut host = Host::new(&[("lazy", module)]);
    host.bind::<Goblin>("lazy");
    let goblin = host.spawn::<Goblin>("goblin");
    host.exec("lazy = true");
    says(host.world.get_mut(goblin).unwrap().armor(), &["start a task", "lazy.lua:2"]);
    for text in [
        "Task.Wait(1)",
        "Task.Start(nil, function() goblin:take_damage(5) end)",
        "Task.Start(nil, function() table.sort({1, 2}, function() Task.Wait(1) end) end)",
        "Task.Start(nil, function() coroutine.wrap(Task.Wait)(1) end)",
    ] {
        host.fails(text, &["start a task"]);
    }
    // From Lua to Lua, the same override may wait.
    host.exec("Task.Start(nil, function() print(goblin:armor()) end) lazy = false");
    assert_eq!(host.world.get_mut(goblin).unwrap().take_damage(5).unwrap(), 3);
    assert_eq!(tick(&mut host, 1.0), "2");
}

#[test]
fn a_task_whose_owner_dies_never_resumes() {
    let mut host = Host::new(&[]);
    let waiting = host.spawn::<Goblin>("waiting");
    host.spawn::<Goblin>("running");
    host.exec(
        "Task.Start(waiting, function() Task.Wait(1) print('no') end)
         Task.Start(running, function(self)
           Task.Wait(1) self:Destroy() print('goes on') pcall(Task.Wait, 0) print('no')
         end)
         own = Task.Start(nil, function() Task.Wait(1) own:Cancel() coroutine.yield() print('no') end)",
    );
    host.world.destroy(waiting).unwrap();
    assert_eq!(tick(&mut host, 1.0), "goes on");
    assert_eq!(tick(&mut host, 1.0), "");
}

#[test]
#[cfg(not(feature = "luajit"))] // It has no `<close>`.
fn to_be_closed_variables_close_once_however_a_task_ends() {
    let mut host = Host::new(&[]);
    let owner = host.spawn::<Goblin>("owner");
    host.spawn::<Goblin>("other");
    host.exec(
        "function guarded(owner, name, body)
           return Task.Start(owner, function()
             local _ <close> = setmetatable({}, {__close = function()
               print(name) assert(name ~= 'spoilt', 'in close')
             end})
             Task.Wait(1) body() Task.Wait(1)
           end)
         end
         local task = guarded(nil, 'cancelled') task:Cancel() task:Cancel()
         guarded(owner, 'orphaned')
         guarded(other, 'inside', function() other:Destroy() end)
         guarded(nil, 'failed', function() error('broken') end)
         guarded(nil, 'finished', function() end)",
    );
    assert_eq!(host.printed(), ["cancelled"]);
    host.world.destroy(owner).unwrap();
    says(try_tick(&mut host, 1.0), &["broken"]);
    assert_eq!(host.printed(), ["orphaned", "inside", "failed"]);
    assert_eq!(tick(&mut host, 1.0), "finished");
    host.fails("guarded(nil, 'spoilt'):Cancel()", &["in close"]);
    assert_eq!(tick(&mut host, 1.0), "spoilt");
}

#[test]
fn handling_the_coroutine_by_hand_breaks_nothing() {
    let mut host = Host::new(&[]);
    host.exec(
        "Task.Start(nil, function() early = coroutine.running() print('woke', Task.Wait(2)) end)
         for _ = 1, 3 do assert(coroutine.resume(early, true, 'forged')) end
         Task.Start(nil, function() moved = coroutine.running() coroutine.yield() Task.Wait(3) print('moved') end)
         coroutine.resume(moved)
         spent = Task.Start(nil, function() done = coroutine.running() coroutine.yield() end)
         coroutine.resume(done)
         local cancelled = Task.Start(nil, function() gone = coroutine.running() Task.Wait(1) print('no') end)
         cancelled:Cancel() coroutine.resume(gone)
         if coroutine.close then
           Task.Start(nil, function() closed = coroutine.running() Task.Wait(1) print('no') end)
           coroutine.close(closed)
         end",
    );
    assert_eq!(tick(&mut host, 1.0), "");
    assert!(!host.eval::<bool>("return spent:IsActive()"));
    assert_eq!(tick(&mut host, 1.0), "woke");
    assert_eq!(tick(&mut host, 1.0), "moved");
}

#[test]
fn tasks_that_start_tasks_without_end_are_stopped() {
    let mut host = Host::new(&[]);
    let error = host.fails("local function f() Task.Start(nil, f) end f()", &[]);
    assert_eq!(error.kind(), ErrorKind::Recursion);
    assert_eq!(tick(&mut host, 1.0), "");
}

#[test]
fn a_panic_in_a_task_resumes_in_the_host_and_ends_the_task() {
    #[derive(Class, Default)]
    struct Bomb {}

    #[functions]
    impl Bomb {
        #[function]
        fn blow() {
            panic!("blown");
        }
    }

    let mut host = Host::with(|registry| registry.register::<Bomb>().map(drop), &[]);
    host.exec(
        "task = Task.Start(nil, function() Task.Wait(1) pcall(Native.Bomb.blow) print('no') end)",
    );
    assert!(catch_unwind(AssertUnwindSafe(|| try_tick(&mut host, 1.0))).is_err());
    assert!(!host.eval::<bool>("return task:IsActive()"));
    assert_eq!(tick(&mut host, 1.0), "");
}

#[test]
fn pcall_lets_a_wait_through_and_still_not_a_panic_from_a_hosts_callback() {
    let mut host = Host::new(&[]);
    let lua = host.scripts.lua();
    let blow = lua.create_function(|_, ()| -> overlua::mlua::Result<()> { panic!("blown") });
    lua.globals().set("blow", blow.unwrap()).unwrap();
    host.exec(
        "Task.Start(nil, function()
           print(pcall(Task.Wait, 1))
           pcall(function() xpcall(blow, type) end)
           print('no')
         end)",
    );
    assert!(catch_unwind(AssertUnwindSafe(|| try_tick(&mut host, 1.0))).is_err());
    assert_eq!(tick(&mut host, 1.0), "true");
}
