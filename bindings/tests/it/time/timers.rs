use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use overlua::prelude::*;

use super::{lua_kilobytes, tick, try_tick};
use crate::host::{Actor, Goblin, Host, says};

const SAY: &str = "function say(text) return function(_, run) print(text .. run) end end";

fn host() -> Host {
    let mut host = Host::with(|registry| registry.register::<Clockwork>().map(drop), &[]);
    host.exec(SAY);
    host
}

#[derive(Class, Default)]
struct Clockwork {}

#[functions]
impl Clockwork {
    #[function]
    fn tick(world: &mut World) -> Result<()> {
        Scripts::of(world).unwrap().tick(world, Duration::from_secs(1))
    }

    #[function]
    fn jam() {
        panic!("jammed");
    }
}

#[test]
fn a_timer_runs_once_when_its_time_is_up() {
    let mut host = host();
    host.exec("t = Timer.Start{duration = 1, callback = say('a')}");
    for _ in 0..9 {
        assert_eq!(tick(&mut host, 0.1), "");
    }
    assert_eq!(host.eval::<(bool, f64)>("return t:IsActive(), t:GetRemaining()"), (true, 0.1));
    assert_eq!(tick(&mut host, 0.1), "a1");
    assert_eq!(tick(&mut host, 10.0), "");
    assert!(host.eval::<bool>("return not t:IsActive() and t:GetRemaining() == nil"));
}

#[test]
fn timers_run_by_due_time_and_then_by_start_whatever_the_frame_rate() {
    let run = |frames: u32| {
        let mut host = host();
        host.exec(
            "Timer.Start{duration = 3, iterations = 2, callback = say('a')}
             Timer.Start{duration = 2, iterations = math.huge, callback = say('b')}
             Timer.Start{duration = 2, clock = 'real', callback = say('c')}",
        );
        (0..frames).for_each(|_| try_tick(&mut host, 8.0 / f64::from(frames)).unwrap());
        host.printed().join(" ")
    };
    for frames in [1, 2, 64] {
        assert_eq!(run(frames), "b1 c1 a1 b2 a2 b3 b4");
    }
}

#[test]
fn only_the_game_clock_follows_the_time_scale() {
    let mut host = host();
    host.exec(
        "Timer.Start{duration = 1, iterations = 2, clock = 'real', callback = say('real')}
         Timer.Start{duration = 3, callback = say('game')}",
    );
    host.scripts.set_time_scale(0.0).unwrap();
    assert_eq!(tick(&mut host, 1.0), "real1");
    host.scripts.set_time_scale(4.0).unwrap();
    assert_eq!(tick(&mut host, 1.0), "game1 | real2");
    for scale in [-1.0, f64::NAN, f64::INFINITY] {
        says(host.scripts.set_time_scale(scale), &["time scale", "zero or more"]);
    }
    assert_eq!(host.scripts.time_scale(), 4.0);
    host.scripts.set_time_scale(f64::MAX).unwrap();
    host.exec("Timer.Start{duration = 1e18, callback = say('late')}");
    host.scripts.tick(&mut host.world, Duration::MAX).unwrap();
    assert_eq!(host.printed(), ["late1"]);
}

#[test]
fn a_paused_timer_keeps_its_remaining_time() {
    let mut host = host();
    host.exec("t = Timer.Start{duration = 2, iterations = 2, callback = say('a')}");
    tick(&mut host, 1.5);
    host.exec("t:Pause()");
    assert_eq!(tick(&mut host, 10.0), "");
    host.exec("t:Pause() assert(t:IsPaused() and t:GetRemaining() == 0.5) t:Resume() t:Resume()");
    assert_eq!(tick(&mut host, 0.25), "");
    assert_eq!(tick(&mut host, 0.25), "a1");
    host.exec("t:Pause() t:Cancel() t:Resume() t:Cancel() assert(not t:IsPaused())");
    assert_eq!(tick(&mut host, 10.0), "");
}

#[test]
fn a_callback_can_stop_itself_and_others_that_are_due() {
    let mut host = host();
    host.exec(
        "a = Timer.Start{duration = 1, iterations = 5, callback = function()
           print('a') a:Cancel() b:Cancel() c:Pause()
         end}
         b = Timer.Start{duration = 1, callback = say('b')}
         c = Timer.Start{duration = 1, callback = say('c')}",
    );
    assert_eq!(tick(&mut host, 5.0), "a");
    host.exec("c:Resume()");
    assert_eq!(tick(&mut host, 0.0), "c1");
}

#[test]
fn a_tick_ends_whatever_its_timers_do() {
    let mut host = host();
    host.exec(
        "zero, tiny, chain, toggled = 0, 0, 0, 0
         Timer.Start{duration = 0, iterations = math.huge, callback = function() zero = zero + 1 end}
         Timer.Start{duration = 1e-9, iterations = 1500, callback = function() tiny = tiny + 1 end}
         local function again() chain = chain + 1 Timer.Start{duration = 0, callback = again} end
         again()
         t = Timer.Start{duration = 1e-9, iterations = math.huge, callback = function()
           toggled = toggled + 1 t:Pause() t:Resume()
         end}",
    );
    let counts = "return zero, tiny, chain, toggled";
    tick(&mut host, 1.0);
    assert_eq!(host.eval::<(i32, i32, i32, i32)>(counts), (1, 1000, 2, 1));
    tick(&mut host, 1.0);
    assert_eq!(host.eval::<(i32, i32, i32, i32)>(counts), (2, 1500, 3, 2));
}

#[test]
fn a_tick_goes_on_after_failures_and_reports_them_all() {
    let mut host = host();
    let doomed = host.spawn::<Goblin>("doomed");
    host.world.queue_destroy(doomed).unwrap();
    host.exec(
        "Timer.Start{duration = 1, iterations = 2, callback = function(_, n) error('bad' .. n) end}
         Timer.Start{duration = 1, callback = Native.Clockwork.tick}
         Timer.Start{duration = 1, callback = function() Native.Clockwork.tick() end}
         Timer.Start{duration = 2, callback = say('fine')}",
    );
    let error = says(try_tick(&mut host, 2.0), &["bad1", "cannot tick while", "bad2"]);
    assert_eq!(error.failures().len(), 4);
    assert!(error.failures()[0].traceback().is_some());
    assert_eq!(host.printed(), ["fine1"]);
    assert!(!host.world.is_alive(doomed));
}

#[test]
fn a_panic_in_a_timer_resumes_after_the_tick() {
    let mut host = host();
    host.exec(
        "Timer.Start{duration = 1, callback = function() pcall(Native.Clockwork.jam) end}
         Timer.Start{duration = 1, iterations = 2, callback = say('a')}",
    );
    assert!(catch_unwind(AssertUnwindSafe(|| try_tick(&mut host, 1.0))).is_err());
    assert_eq!(tick(&mut host, 1.0), "a1 | a2");
}

#[test]
fn bad_options_are_refused_by_name() {
    let mut host = host();
    let dead = host.spawn::<Goblin>("dead");
    host.world.destroy(dead).unwrap();
    for duration in ["-1", "-0.5", "0/0", "math.huge", "1e300", "'1'", "nil"] {
        let text = format!("Timer.Start{{duration = {duration}, callback = print}}");
        host.fails(&text, &["Timer.Start: `duration` must be a finite number of seconds"]);
    }
    for (option, part) in [
        ("iterations = 0", "`iterations` must be a whole number"),
        ("iterations = 1.5", "`math.huge`"),
        ("iterations = 0/0", "`iterations`"),
        ("clock = 'wall'", "\"game\" or \"real\""),
        ("owner = {}", "`owner`"),
        ("owner = dead", "has been destroyed"),
        ("callback = 3", "`callback` must be a function"),
        ("iteration = 2", "did you mean `iterations`"),
    ] {
        let options = format!("local o = {{duration = 0, callback = print}} o.{option}");
        host.fails(&format!("{options} Timer.Start(o)"), &[part]);
    }
    host.fails("Timer.Start(1, print)", &["the options must be a table"]);
    host.fails("Timer.Start{duration = 9, callback = print}.Cancel()", &["timer:Cancel()"]);
    host.fails("Timer.start{}", &["did you mean `Start`"]);
    host.fails("Timer.Start = print", &["read-only"]);
    host.fails("Task.Wait = print", &["read-only"]);
    assert_eq!(tick(&mut host, 1.0), "");
}

#[test]
fn a_timer_ends_with_its_owner_or_sees_its_target_dead() {
    let mut host = host();
    let (zone, target) = (host.spawn::<Actor>("zone"), host.spawn::<Goblin>("target"));
    let hero = host.spawn::<Goblin>("hero");
    host.world.set_parent(target, zone).unwrap();
    host.world.set_parent(hero, zone).unwrap();
    host.exec(
        "local function burn(owner) owner.health = owner.health - 1 end
         owned = Timer.Start{duration = 1, iterations = 3, owner = target, callback = burn}
         Timer.Start{duration = 1, iterations = 3, owner = hero, callback = burn}
         local held = target
         Timer.Start{duration = 2, callback = function() print(held:IsValid(), held == reused) end}",
    );
    tick(&mut host, 1.0);
    host.world.remove_parent(hero).unwrap();
    host.world.destroy(zone).unwrap();
    host.spawn::<Goblin>("reused");
    assert_eq!(tick(&mut host, 2.0), "false false");
    assert!(host.eval::<bool>("return hero.health == -3 and not owned:IsActive()"));
}

#[test]
fn a_restored_patch_takes_its_timers_and_tasks_along() {
    let module = "local M = Class()
        function M:beat() print('beat') end
        function M:Initialize()
          Timer.Start{duration = 1, iterations = math.huge, owner = self, callback = M.beat}
          Task.Start(self, function() while true do Task.Wait(1) print('step') end end)
        end
        return M";
    let mut host = Host::new(&[("pulse", module)]);
    host.spawn::<Goblin>("goblin");
    host.patch::<Goblin>("pulse").restore(&mut host.world).unwrap();
    assert_eq!(tick(&mut host, 1.0), "");
    host.patch::<Goblin>("pulse");
    assert_eq!(tick(&mut host, 1.0), "beat | step");
}

#[test]
fn cancelled_timers_and_tasks_do_not_pile_up() {
    let mut host = host();
    let churn = "for _ = 1, 5000 do
        local big = {1, 2, 3, 4, 5, 6, 7, 8}
        Timer.Start{duration = 1e6, callback = function() return big end}:Cancel()
        Task.Start(nil, function() Task.Wait(1e6) return big end):Cancel()
    end";
    host.exec(churn);
    let baseline = lua_kilobytes(&mut host);
    host.exec(churn);
    assert!(lua_kilobytes(&mut host) < baseline + 32.0);
}

#[test]
fn an_idle_tick_does_not_scan_pending_timers() {
    let idle = |count: u32| {
        let mut host = host();
        host.exec(&format!(
            "for i = 1, {count} do Timer.Start{{duration = 1e6 + i, callback = print}} end"
        ));
        let once = |_| {
            let start = Instant::now();
            try_tick(&mut host, 0.01).unwrap();
            start.elapsed()
        };
        (0..200).map(once).min().unwrap()
    };
    // A scan would cost thousands of times as much.
    assert!(idle(100_000) < idle(10) * 20);
}

#[test]
fn a_tick_collects_once_managed_objects_have_grown() {
    #[derive(Class, Default)]
    #[class(lifetime = managed)]
    struct Spark {}

    let mut host = Host::with(|registry| registry.register::<Spark>().map(drop), &[]);
    let first = host.world.spawn(Spark {}).unwrap();
    tick(&mut host, 0.0);
    assert!(host.world.is_alive(first));
    (0..1000).for_each(|_| _ = host.world.spawn(Spark {}).unwrap());
    tick(&mut host, 0.0);
    assert!(!host.world.is_alive(first));
}

#[test]
fn the_rounding_of_a_tick_makes_nothing_a_frame_late() {
    let lengths: [fn(u32) -> Duration; 3] = [
        |rate| Duration::from_secs(1) / rate,
        |rate| Duration::from_secs_f64(1.0 / f64::from(rate)),
        |rate| Duration::from_secs_f32(1.0 / rate as f32),
    ];
    for (length, rate) in lengths.iter().flat_map(|f| [30, 50, 60, 90, 140].map(|rate| (f, rate))) {
        let mut host = host();
        host.scripts.set_time_scale(2.0).unwrap();
        host.exec(
            "runs, waits = 0, 0
             Timer.Start{duration = 0.2, iterations = math.huge, callback = function() runs = runs + 1 end}
             Task.Start(nil, function() while true do Task.Wait(0.1, 'real') waits = waits + 1 end end)",
        );
        for frame in 1..=3 * rate {
            host.scripts.tick(&mut host.world, length(rate)).unwrap();
            let due = frame * 10 / rate;
            assert_eq!(host.eval::<(u32, u32)>("return runs, waits"), (due, due), "{rate} Hz");
        }
    }
}

#[test]
fn nothing_on_the_game_clock_runs_at_scale_zero() {
    let mut host = host();
    host.exec(
        "Timer.Start{duration = 0, iterations = 2, callback = say('game')}
         Timer.Start{duration = 0, clock = 'real', callback = say('real')}
         Task.Start(nil, function() Task.Wait(0) print('waited') end)",
    );
    host.scripts.set_time_scale(0.0).unwrap();
    assert_eq!(tick(&mut host, 1.0), "real1");
    assert_eq!(tick(&mut host, 1.0), "");
    host.scripts.set_time_scale(1.0).unwrap();
    assert_eq!(tick(&mut host, 1.0), "game1 | waited");
}
