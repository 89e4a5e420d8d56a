//! `on_mod_error`: calls that go on after a mod has failed.

use std::cell::RefCell;
use std::rc::Rc;

use overlua::prelude::*;
use overlua::{ErrorKind, Sandbox};

use super::Game;
use crate::host::{Actor, ActorBatchCalls, Host, Knight, marking, module, says};

#[derive(Class, Default)]
pub(super) struct Chest {
    #[property]
    pub(super) runs: i32,
    #[property]
    items: Vec<i32>,
    #[property]
    price: Delegate<(), i32>,
}

#[functions]
impl Chest {
    #[overridable]
    fn add(&mut self, amount: i32) -> i32 {
        self.runs += 1;
        amount + 1
    }

    #[overridable]
    pub(super) fn open(&mut self) -> Result<i32> {
        self.runs += 1;
        Err(Error::custom("locked"))
    }

    #[overridable]
    fn fill(&mut self, items: &mut Vec<i32>, count: &mut i32) {
        self.runs += 1;
        items.push(7);
        *count += 1;
    }
}

/// A game with the global `chest`, whose mods' failures are collected.
struct Tolerant {
    game: Game,
    chest: Handle<Chest>,
    errors: Rc<RefCell<Vec<Error>>>,
}

impl Tolerant {
    fn new() -> Self {
        let errors = Rc::new(RefCell::new(Vec::new()));
        let sink = errors.clone();
        let host = Host::build(
            |registry| registry.register::<Chest>()?.register::<super::Bell>().map(drop),
            |builder| {
                let builder = builder.sandbox(Sandbox::new().instructions(50_000));
                builder.on_mod_error(move |error| sink.borrow_mut().push(error))
            },
            &[],
        );
        let mut host = host.unwrap();
        host.spawn::<super::Bell>("bell");
        let chest = host.spawn("chest");
        let game =
            Game { actor: host.spawn("actor"), host, directory: tempfile::tempdir().unwrap() };
        Self { game, chest, errors }
    }

    /// With mods `a`, `b`, … from the lowest up, each of which lays these members over `Chest`.
    fn with(patches: &[&str]) -> Self {
        let mut this = Self::new();
        for (name, members) in ('a'..).zip(patches) {
            let manifest = format!(
                r#"{{ "name": "{name}", "version": "1.0.0", "patches": {{ "Chest": "patch" }} }}"#
            );
            this.game.file(&format!("{name}/mod.json"), manifest);
            this.game.file(&format!("{name}/patch.lua"), module(members));
        }
        this.game.load_all();
        this
    }

    fn chest(&mut self) -> This<'_, Chest> {
        self.game.world.get_mut(self.chest).unwrap()
    }

    /// How often a body has run since the last call.
    fn runs(&mut self) -> i32 {
        std::mem::take(&mut self.chest().runs)
    }

    /// The mods of the failures since the last call.
    fn blamed(&self) -> String {
        let errors = self.errors.take();
        errors.iter().map(|error| error.mod_name().unwrap_or("?")).collect()
    }
}

const DOUBLES: &str = "function M:add(n) return M.Super.add(self, n) * 2 end";

#[test]
fn a_call_gets_the_next_layer_or_the_last_result_and_no_body_runs_twice() {
    let cases = [
        ("n = 0 error('early')", 2, 1),
        ("M.Super.add(self, 10) error('late')", 11, 1),
        ("M.Overridden.add(self, 10) error('late')", 11, 1),
        ("self.Super.add(self, 10) self.Super.add(self, 20) error({})", 21, 2),
        ("M.Super.add(self, 10)", 11, 1),
        ("return 1.5", 2, 1),
        ("return M.Super.add(self, 'text')", 2, 1),
        ("M.Super.add(self, 10) return M.Super:add(1)", 11, 1),
        ("coroutine.wrap(function() M.Super.add(self, 10) end)() error('late')", 11, 1),
        ("M.Super.add(Spawn(Native.Chest), 10) error('late')", 2, 1),
        ("while true do end", 2, 1),
        ("M.Super.add(self, 10) while true do pcall(error) end", 11, 1),
        ("return self:add(n) + 1", 2, 1),
        ("return self:add(n)", 2, 1),
    ];
    for (body, result, runs) in cases {
        let careless = format!("function M:add(n) {body} end");
        for (patches, factor) in [(&[&*careless][..], 1), (&[&*careless, DOUBLES], 2)] {
            if body.contains("self:add") && factor == 2 {
                continue;
            }
            let mut it = Tolerant::with(patches);
            let expected = (result * factor, runs, "a".to_owned());
            assert_eq!((it.chest().add(1).unwrap(), it.runs(), it.blamed()), expected, "{body}");
            for text in ["return chest:add(1)", "return Native.Chest.add(chest, 1)"] {
                assert_eq!((it.game.eval(text), it.runs(), it.blamed()), expected, "{body}");
            }
            let counts = Vec::from_iter(it.game.scripts.mods().iter().map(|m| m.failure_count()));
            assert_eq!(counts, [3, 0][..patches.len()], "{body}");
        }
    }
}

#[test]
fn a_mod_is_not_blamed_for_what_the_layer_above_does() {
    let adds = "function M:add(n) return M.Super.add(self, n + 0) + 100 end";
    for body in ["return M.Super.add(self, {})", "while true do M.Super.add(self, n) end"] {
        let mut it = Tolerant::with(&[adds, &format!("function M:add(n) {body} end")]);
        assert_eq!((it.chest().add(1).unwrap(), it.blamed()), (102, "b".into()), "{body}");
    }
    let mut it = Tolerant::with(&[adds]);
    it.game.fails("chest:add({})", &["Chest.add"]);
    it.game.fails("chest.add(1)", &["colon"]);
    assert_eq!(it.blamed(), "");
}

#[test]
fn the_error_of_a_body_or_of_a_host_script_reaches_the_caller() {
    let passes = "function M:open() return M.Super.open(self) + 1 end";
    let hides = "function M:open() pcall(M.Super.open, self) error('own') end";
    for (patches, blamed) in [([passes, passes], ""), ([hides, passes], "a")] {
        let mut it = Tolerant::with(&patches);
        let error = says(it.chest().open(), &["locked"]);
        assert_eq!((error.kind(), error.mod_name()), (ErrorKind::Custom, None));
        assert_eq!((it.runs(), it.blamed()), (1, blamed.into()));
    }
    let mut it = Tolerant::with(&[DOUBLES]);
    it.game.write("broken", &module("function M:add() error('host') end"));
    it.game.bind::<Chest>("broken");
    let error = says(it.chest().add(1), &["broken.lua:2: host"]);
    assert_eq!((error.layer(), error.mod_name()), (Some("broken"), None));
    assert_eq!((it.runs(), it.blamed()), (0, String::new()));
}

#[test]
fn mut_parameters_lose_what_the_failed_layer_did_to_them() {
    let cases = [
        ("items[#items + 1] = 0 error('early')", vec![1, 7], 1),
        ("items[1] = 2 M.Super.fill(self, items, 5) items[1] = 3 error('late')", vec![2, 7], 6),
        ("M.Super.fill(self, { 4 }, 5)", vec![4, 7], 6),
    ];
    for (body, items, count) in cases {
        let mut it = Tolerant::with(&[&format!("function M:fill(items, count) {body} end")]);
        let mut given = (vec![1], 0);
        it.chest().fill(&mut given.0, &mut given.1).unwrap();
        assert_eq!(given, (items, count), "{body}");
        for list in ["{ 1 }", "chest.items"] {
            let text = format!("chest.items = {{ 1 }} local t = {list} return t, chest:fill(t, 0)");
            assert_eq!(it.game.eval::<(Vec<i32>, i32)>(&text), given, "{body}");
        }
        assert_eq!((it.runs(), it.blamed()), (3, "aaa".into()));
    }
}

#[test]
fn tasks_that_wait_in_one_override_keep_their_own_results() {
    let waits = "function M:add(n) M.Super.add(self, n) Task.Wait(3 - n) error('late') end";
    let mut it = Tolerant::with(&[waits]);
    it.game.exec("for n = 1, 2 do Task.Start(nil, function() print(n, chest:add(n)) end) end");
    (0..2).for_each(|_| it.game.tick().unwrap());
    assert_eq!(it.game.printed(), ["2\t3", "1\t2"]);
    assert_eq!((it.runs(), it.blamed()), (2, "aa".into()));
}

#[test]
fn a_batch_and_a_static_function_carry_on() {
    let mut it = Tolerant::new();
    let members = "function M:armor() return self.health == 1 and {} or 5 end
                   function M.bounty(level) M.Super.bounty(level + 1) error('late') end";
    it.game.add("a", "", "", &module(members));
    it.game.load_all();
    for health in [1, 2] {
        it.game.world.spawn(Actor { health, ..Actor::default() }).unwrap();
    }
    let results = it.game.world.batch::<Actor>().armor().unwrap();
    assert_eq!(Vec::from_iter(results.iter().map(|result| result.1)), [5, 1, 5]);
    assert_eq!(it.game.world.call_static::<i32>("Actor", "bounty", (1,)).unwrap(), 20);
    assert_eq!(it.game.eval::<i32>("return Native.Actor.bounty(1)"), 20);
    assert_eq!(it.blamed(), "aaa");
}

#[test]
fn an_object_goes_without_the_layer_whose_initialize_fails() {
    let mut it = Tolerant::new();
    let hooks = "function M:Initialize() assert(not self:IsA(Native.Knight)) end
                 function M:Deinitialize() print('left') error('stubborn') end return M";
    it.game.add("a", "", "", &marking("a", None).replace("return M", hooks));
    it.game.add_marking("b", "");
    it.game.load_all();
    let knight = it.game.spawn::<Knight>("knight");
    assert_eq!(it.game.trail(knight), "b Actor");
    assert_eq!(
        it.game.eval::<String>("other = Spawn(Native.Knight) return other:trail()"),
        "b Actor"
    );
    assert_eq!((it.game.layers(), it.blamed()), ("b a Actor".into(), "aa".into()));
    it.game.exec("other:Destroy()");
    assert_eq!(it.game.printed(), [""; 0]);
    it.game.exec("Spawn(Native.Actor):Destroy()");
    assert_eq!((it.game.printed().len(), it.blamed()), (1, "a".into()));

    it.game.file("a/patch.lua", marking("mended", None));
    it.game.reload("a").unwrap();
    assert_eq!(it.game.trail(knight), "b mended Actor");
}

#[test]
fn an_initialize_that_spawns_without_end_fails_once() {
    let spawns = "function M:Initialize()
                    if self.runs == 0 and armed then Spawn(Native.Chest) Spawn(Native.Chest) end
                  end";
    let mut it = Tolerant::with(&[spawns]);
    it.game.exec("armed = true");
    it.game.spawn::<Chest>("other");
    assert_eq!(it.blamed(), "a");
}

#[test]
fn listeners_timers_and_tasks_fail_alone() {
    let mut it = Tolerant::new();
    let careless = "
        bell.on_ring:Add(nil, function() error('listener') end)
        Timer.Start{ duration = 1, callback = function() while true do end end }
        Timer.Start{ duration = 1, callback = function() chest:open() end }
        Task.Start(nil, function() Task.Wait(1) error('task') end)
        chest.price:Bind(nil, function() error('delegate') end)";
    it.game.run("a", careless).unwrap();
    it.game.run("b", super::BUSY).unwrap();
    assert_eq!((it.game.activity().len(), it.blamed()), (3, "aaaa".into()));
    it.game.fails("chest.price:Execute()", &["no result", "a:start"]);
    assert_eq!(it.blamed(), "a");
}

/// Each guard is a C call, so the overflow leaves no room for the one that makes an error's value.
#[cfg(not(feature = "luajit"))]
#[test]
fn an_override_that_calls_itself_is_reported_once_with_a_place_and_a_hint() {
    for body in [
        "return self:add(amount)",
        "return self:add(amount) + 1",
        "self.price:Bind(nil, function() return self:add(1) + 1 end) return self.price() + 1",
    ] {
        let mut game = Tolerant::with(&[&format!("function M:add(amount) {body} end")]);
        assert_eq!((game.chest().add(1).unwrap(), game.runs()), (2, 1));
        let mut errors = game.errors.take();
        assert_eq!(errors.len(), 1, "{errors:?}");
        let error = says::<()>(Err(errors.remove(0)), &["calls its own function"]);
        assert_eq!(error.message().matches("a:patch.lua:2").count(), 1, "{error}");
        assert_eq!((error.kind(), error.mod_name()), (ErrorKind::Recursion, Some("a")));
    }
}

#[test]
fn a_failure_in_a_tail_call_names_the_override_and_its_line() {
    for call in ["M.Super.add(amount)", "self.Super:add(amount)", "M.Super.add(self, 1, 2)", "{}"] {
        let mut game = Tolerant::with(&[&format!("function M:add(amount) return {call} end")]);
        assert_eq!(game.chest().add(1).unwrap(), 2);
        let error = game.errors.take().remove(0);
        assert_eq!(error.message().matches("a:patch.lua:2").count(), 1, "{error}");
        assert_eq!(error.layer(), Some("a:patch"));
    }
}
