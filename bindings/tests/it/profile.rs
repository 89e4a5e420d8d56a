//! The profiler. A test of time asks only who comes first, where one does nearly all the work.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use overlua::prelude::*;
use overlua::{MemorySource, ModSet, Profile, ProfileRow, Profiler, Sandbox, ScriptsBuilder};

#[derive(Class, Default)]
struct Worker {
    #[property]
    on_work: Event<()>,
}

#[functions]
impl Worker {
    #[overridable]
    fn work(&self) -> i32 {
        1
    }

    #[function]
    fn doze(&self) {
        std::thread::sleep(Duration::from_millis(2));
    }
}

struct Game {
    world: World,
    scripts: Scripts,
    worker: Handle<Worker>,
}

impl Game {
    /// Each mod is a name and the second line of its module, which is laid over the earlier ones.
    fn new(builder: ScriptsBuilder, mods: &[(&str, &str)]) -> Self {
        let mut registry = Registry::new();
        registry.register::<Worker>().unwrap();
        let mut world = World::new(registry);
        let scripts = builder.attach(&mut world).unwrap();
        let worker = world.spawn(Worker::default()).unwrap();
        scripts.set_global(&mut world, "worker", worker).unwrap();
        let mut set = ModSet::new();
        for (name, text) in mods {
            let manifest = format!(
                r#"{{ "name": "{name}", "version": "1", "patches": {{ "Worker": "m" }} }}"#
            );
            let module = format!("local M = Class()\n{text}\nreturn M");
            set.add_source(
                name,
                MemorySource::new().with("mod.json", manifest).with("m.lua", module),
            )
            .unwrap();
        }
        scripts.load_mod_set(&mut world, &set).unwrap().into_result().unwrap();
        Self { world, scripts, worker }
    }

    fn with(mods: &[(&str, &str)]) -> Self {
        Self::new(Scripts::builder(), mods)
    }

    fn exec(&mut self, text: &str) {
        self.scripts.exec(&mut self.world, text).unwrap();
    }

    fn frame(&mut self) {
        self.world.get_mut(self.worker).unwrap().work().unwrap();
        let event = self.world.get(self.worker).unwrap().on_work.clone();
        event.broadcast(&mut self.world, ()).unwrap();
        self.scripts.tick(&mut self.world, Duration::from_secs(1)).unwrap();
    }

    /// Plays frames until there are enough samples that no stall of the machine decides.
    fn sample(&mut self, start: fn(&Scripts) -> Result<Profiler>) -> Profile {
        let mut profiler = start(&self.scripts).unwrap();
        let began = std::time::Instant::now();
        while began.elapsed() < Duration::from_millis(400) {
            self.frame();
        }
        profiler.take()
    }
}

const LIGHT: &str = "function M:work() local n = M.Super.work(self) return n end";

fn first(rows: &[ProfileRow]) -> (Option<&str>, Option<&str>, Option<(&str, usize)>) {
    (rows[0].mod_name(), rows[0].function(), rows[0].file().zip(rows[0].line()))
}

fn row<'a>(rows: &'a [ProfileRow], file: &str, line: usize) -> &'a ProfileRow {
    let found = rows.iter().find(|row| row.file().zip(row.line()) == Some((file, line)));
    found.unwrap_or_else(|| panic!("no {file}:{line} in {rows:#?}"))
}

#[test]
fn time_goes_to_the_slow_mod_in_an_override_a_listener_a_timer_or_a_task() {
    let burn = "local function burn()\n for i = 1, 50000 do local _ = i % 7 end\nend\n";
    let forever = "iterations = math.huge";
    for caller in [
        "function M:work() burn() return M.Super.work(self) end",
        "worker.on_work:Add(nil, function() burn() end)",
        &format!("Timer.Start{{ duration = 1, {forever}, callback = function() burn() end }}"),
        "Task.Start(nil, function() while true do burn() Task.Wait(1) end end)",
    ] {
        let mut game = Game::with(&[("a", LIGHT), ("b", &format!("{burn}{caller}")), ("c", LIGHT)]);
        let profile = game.sample(Profiler::start);
        assert_eq!(first(&profile.mods()), (Some("b"), None, None), "{profile}");
        assert_eq!(first(&profile.functions()), (Some("b"), Some("burn"), Some(("b:m.lua", 2))));
        let lines = profile.lines();
        assert_eq!(lines[0].file().zip(lines[0].line()), Some(("b:m.lua", 3)), "{profile}");
        assert!(row(&lines, "b:m.lua", 5).total_time() >= lines[0].self_time(), "{profile}");
        assert_eq!((lines[0].call_count(), lines[0].allocated_bytes()), (None, None));
    }
}

/// An override that counts to `count` and then leaves by a tail call.
fn counting(count: u32) -> String {
    format!("function M:work() for i = 1, {count} do local _ = i end return M.Super.work(self) end")
}

#[test]
fn time_in_a_short_layer_does_not_go_to_the_one_below() {
    // Each call ends in the lowest layer, and no layer runs as much as a thousand instructions.
    let short = counting(300);
    let names = ["b", "c", "d", "e", "f", "g", "h", "i", "j", "k"];
    let mut mods = vec![("a", "function M:work() return 1 end")];
    mods.extend(names.map(|name| (name, &*short)));
    let profile = Game::with(&mods).sample(Profiler::start);
    let mods = profile.mods();
    let rank = |name| mods.iter().position(|row| row.mod_name() == Some(name)).unwrap_or(99);
    assert!(names.iter().filter(|name| rank(name) < rank("a")).count() >= 5, "{profile}");
}

#[test]
fn time_in_rust_or_a_library_goes_to_the_caller_and_not_to_whoever_runs_more_instructions() {
    for slow in ["worker:doze()", "local _ = ('ab'):rep(5e5):upper()", "return ('ab'):rep(5e5)"] {
        let listener = format!("worker.on_work:Add(nil, function() {slow} end)");
        let profile =
            Game::with(&[("a", &counting(1000)), ("b", &listener)]).sample(Profiler::start);
        assert_eq!(profile.mods()[0].mod_name(), Some("b"), "{slow}\n{profile}");
        let profile =
            Game::with(&[("a", LIGHT), ("b", &listener)]).sample(Profiler::start_detailed);
        assert_eq!(profile.mods()[0].mod_name(), Some("b"), "{slow}\n{profile}");
    }
}

#[test]
fn time_in_the_host_is_left_out() {
    let mut game = Game::with(&[]);
    for start in [Profiler::start, Profiler::start_detailed] {
        let mut profiler = start(&game.scripts).unwrap();
        game.scripts.lua().load("for i = 1, 1e5 do end").exec().unwrap();
        std::thread::sleep(Duration::from_millis(300));
        game.exec("for i = 1, 2000 do end");
        let profile = profiler.take();
        assert!(profile.script_time() < profile.duration() / 2, "{profile}");
    }
}

#[test]
fn calls_and_runs_are_exact_across_overrides_listeners_timers_and_tasks() {
    let all = "function M:work() return M.Super.work(self) end
        function M.heard() end
        function M.rang() end
        function M.step(n) return n > 0 and M.step(n - 1) end
        function M.loop() while true do Task.Wait(1)
          M.step(2)
        end end
        worker.on_work:Add(nil, M.heard)
        Timer.Start{ duration = 1, iterations = 4, callback = M.rang }
        Task.Start(nil, M.loop)";
    let builder = Scripts::builder().profile_mods(true).on_mod_error(|error| panic!("{error}"));
    for builder in [Scripts::builder(), builder] {
        let mut game = Game::new(builder, &[("a", LIGHT), ("b", all)]);
        let mut profiler = Profiler::start_detailed(&game.scripts).unwrap();
        (0..7).for_each(|_| game.frame());
        let profile = profiler.take();
        let functions = profile.functions();
        let calls = |file, line| {
            let row = row(&functions, file, line);
            (row.function().unwrap(), row.call_count().unwrap())
        };
        assert_eq!(calls("a:m.lua", 2), ("work", 7));
        let expected = [("work", 7), ("heard", 7), ("rang", 4), ("step", 21)];
        assert_eq!([2, 3, 4, 5].map(|line| calls("b:m.lua", line)), expected);
        let mods = profile.mods();
        assert_eq!(
            mods.iter().find(|row| row.mod_name() == Some("b")).unwrap().call_count(),
            Some(39)
        );
        // LuaJIT reports a line again when a call returns to it.
        let runs = row(&profile.lines(), "b:m.lua", 7).call_count().unwrap();
        assert!(runs == 7 || cfg!(feature = "luajit") && runs == 14, "{runs}");
        assert!(profiler.take().functions().is_empty());
    }
}

#[test]
fn profile_mods_counts_the_same_under_a_profiler() {
    let mut game = Game::new(Scripts::builder().profile_mods(true), &[("a", LIGHT)]);
    for start in [Profiler::start, Profiler::start_detailed] {
        let _profiler = start(&game.scripts).unwrap();
        (0..5).for_each(|_| game.frame());
    }
    assert_eq!(game.scripts.mods()[0].call_count(), 10);
}

#[test]
fn memory_goes_to_the_line_that_allocates_it() {
    let hungry = "function M:work()
          local n = M.Super.work(self)
          M.kept = ('x'):rep(100000 + #(M.kept or '') % 100 + 1) -- LuaJIT shares equal strings
          return n
        end";
    let mut game = Game::with(&[("a", LIGHT), ("b", hungry), ("c", LIGHT)]);
    game.frame();
    game.scripts.lua().gc_stop();
    let mut profiler = Profiler::start_detailed(&game.scripts).unwrap();
    (0..10).for_each(|_| game.frame());
    let profile = profiler.take();
    let bytes = row(&profile.lines(), "b:m.lua", 4).allocated_bytes().unwrap();
    assert!((1_000_000..2_100_000).contains(&bytes), "{profile}");
    for row in profile.mods() {
        assert_eq!(
            row.allocated_bytes().unwrap() > 10_000,
            row.mod_name() == Some("b"),
            "{profile}"
        );
    }
}

#[test]
fn time_in_a_text_patch_has_its_names_and_odd_ones_stay_text_in_every_format() {
    let mut game = Game::with(&[]);
    let text = r#"local M = Class()
        M['a;b\n"c" 5'] = function() for i = 1, 50000 do local _ = i % 7 end end
        function M:work() M['a;b\n"c" 5']() return 1 end
        return M"#;
    game.scripts.patch_with::<Worker>(&mut game.world, Patch::source("fix", text)).unwrap();
    let profile = game.sample(Profiler::start);
    assert_eq!(first(&profile.functions()), (None, Some("a;b\n\"c\" 5"), Some(("patch fix", 2))));
    let label = "a_b_\"c\" 5 patch fix:2";
    assert!(profile.to_string().contains(label), "{profile}");

    let mut folded = Vec::new();
    profile.write_folded(&mut folded).unwrap();
    let folded = String::from_utf8(folded).unwrap();
    let lines = Vec::from_iter(folded.lines().map(|line| line.rsplit_once(' ').unwrap()));
    let weight = lines.iter().find(|(stack, _)| *stack == format!("work patch fix:3;{label}"));
    let expected = profile.functions()[0].self_time().as_micros();
    assert_eq!(weight.expect(&folded).1, expected.to_string());

    let mut trace = Vec::new();
    profile.write_chrome_trace(&mut trace).unwrap();
    let trace: serde_json::Value = serde_json::from_slice(&trace).unwrap();
    let mut open = Vec::new();
    let mut latest = (0.0, &serde_json::Value::Null);
    let mut inside = 0.0;
    for event in trace["traceEvents"].as_array().unwrap() {
        let at = event["ts"].as_f64().unwrap();
        let (before, phase) = std::mem::replace(&mut latest, (at, &event["ph"]));
        assert!(at > before || at == before && *phase == event["ph"], "{event}");
        if event["ph"] == "B" {
            open.push((&event["name"], at));
        } else {
            let (name, since) = open.pop().unwrap();
            assert_eq!(*name, event["name"]);
            inside += if name == label { at - since } else { 0.0 };
        }
    }
    assert!(open.is_empty() && (inside - expected as f64).abs() < 10.0, "{inside} {expected}");
}

#[test]
fn the_limits_hold_during_a_profile_and_after_it() {
    let builder = Scripts::builder().sandbox(Sandbox::new().instructions(20_000));
    let mut game = Game::new(builder, &[("a", "function M:work() while true do end end")]);
    for start in [Profiler::start, Profiler::start_detailed] {
        let mut profiler = Some(start(&game.scripts).unwrap());
        for _ in 0..2 {
            let error = game.world.get_mut(game.worker).unwrap().work().unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Limit);
            profiler.take();
        }
    }
}

#[test]
fn there_is_one_profiler_at_a_time_and_it_leaves_no_hook() {
    let mut game = Game::with(&[]);
    let has_hook = |game: &Game| {
        let found = Cell::new(true);
        // SAFETY: reading the hook of a live thread changes nothing.
        let read = |state| found.set(unsafe { overlua::mlua::ffi::lua_gethook(state) }.is_some());
        // SAFETY: `read` leaves the stack alone.
        unsafe { game.scripts.lua().exec_raw::<()>((), read) }.unwrap();
        found.get()
    };
    let profiler = Profiler::start(&game.scripts).unwrap();
    assert_eq!(Profiler::start_detailed(&game.scripts).unwrap_err().kind(), ErrorKind::Invalid);
    game.frame();
    assert!(has_hook(&game));
    drop(profiler);
    assert!(!has_hook(&game));
}

#[test]
fn a_profiler_survives_errors_deep_stacks_finalizers_and_its_world() {
    for start in [Profiler::start, Profiler::start_detailed] {
        let mut game = Game::with(&[("a", LIGHT)]);
        let slot = Rc::new(Cell::new(None));
        let held = slot.clone();
        let toggle = game.scripts.lua().create_function(move |lua, ()| {
            Scripts::with_world(lua, |scripts, _| {
                match held.take() {
                    None => held.set(Some(start(scripts)?)),
                    Some(mut profiler) => drop(Profiler::take(&mut profiler)),
                }
                Ok(())
            })
        });
        game.scripts.lua().globals().set("toggle", toggle.unwrap()).unwrap();
        game.exec(
            "local function deep(n) if n == 0 then error('x') end return 1 + deep(n - 1) end
            for _ = 1, 5 do
              coroutine.wrap(function() toggle() pcall(deep, 100) coroutine.yield() end)()
              setmetatable({}, { __gc = function() worker:work() end })
              collectgarbage()
              assert(load('return worker:work()'))()
            end",
        );
        let mut profiler = slot.take().unwrap();
        drop(game);
        let profile = profiler.take();
        assert!(profile.script_time() <= profile.duration());
    }
}
