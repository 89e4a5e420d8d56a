//! Random mixes of careless mods beside tidy ones. The host's calls return, the tidy mods keep
//! working, and only the careless are blamed.

use std::cell::RefCell;
use std::rc::Rc;

use fastrand::Rng;
use overlua::Sandbox;
use overlua::prelude::*;

use super::{Game, names};
use crate::heap;
use crate::host::{Actor, ActorFunctions, module};
use crate::stress::rounds;

const FRAMES: usize = 16;
const LUA_MEMORY: usize = 2 << 20;
const NATIVE_MEMORY: usize = 128 << 10;
/// What the thread may have allocated after a frame, in both heaps.
const CAP: isize = 12 << 20;

/// What a careless mod does each time that its code runs.
const MISTAKES: &[&str] = &[
    "while true do end",
    "while true do pcall(function() while true do end end) end",
    "error('oops')",
    "local _ = nothing.here",
    "local function down() return 1 + down() end down()",
    "kept[#kept + 1] = ('x'):rep(500):rep(300) .. #kept",
    "bell[NAME] = { bell[NAME], ('x'):rep(500):rep(300) .. #kept }",
    "while true do kept = { kept, ('x'):rep(5000) .. #kept } end",
    "local text = 'x' while true do text = text .. text end",
    "while true do bell.names:Add(('x'):rep(2000)) end",
    "for _ = 1, 20 do bell.counts[('x'):rep(2000) .. math.random()] = 1 end",
    "while true do Spawn(Native.Bell) end",
    "while true do Timer.Start{ duration = 1e9, callback = print } end",
    "Spawn(Native.Actor)",
    "do return 'many' end",
    "do return end",
];

/// Where it does so, in the place of `@`.
const PLACES: &[&str] = &[
    "function M:armor() @ return M.Super.armor(self) end",
    "function M:armor() local armor = M.Super.armor(self) @ return armor end",
    "function M:Initialize() if started then @ end end",
    "function M:Deinitialize() @ end",
    "bell.on_ring:Add(nil, function() @ end)",
    "Timer.Start{ duration = 0.3, iterations = math.huge, callback = function() @ end }",
    "for _ = 1, 5 do Task.Start(nil, function() while true do Task.Wait(0) @ end end) end",
];

/// It works hard enough to be sampled, and to make garbage in both heaps.
const TIDY: &str = "
    local function work()
      local list = {}
      for i = 1, 150 do list[i] = { i } end
      bell.tones:Add{ 1, 2, 3 }
      bell.tones:Remove(1)
    end
    function M:Initialize() self.health = self.health + 1 end
    function M:armor() work() return M.Super.armor(self) + 1 end
    bell.on_ring:Add(nil, function() work() print('rung') end)
    Timer.Start{ duration = 1, iterations = math.huge, callback = function() work() print('timer') end }
    Task.Start(nil, function() while true do Task.Wait(1) work() print('task') end end)";

fn play(seed: u64) {
    let mut rng = Rng::with_seed(seed);
    let before = heap::bytes();
    let errors: Rc<RefCell<Vec<Error>>> = Rc::default();
    let sandbox = Sandbox::new().instructions(50_000).memory(LUA_MEMORY);
    let mut game = Game::with(|builder| {
        let errors = errors.clone();
        let builder = builder.sandbox(sandbox.native_memory(NATIVE_MEMORY));
        let builder = builder.on_mod_error(move |error| errors.borrow_mut().push(error));
        if rng.bool() { builder.suspend_after(rng.u32(1..20)) } else { builder }
    });
    let mut story = format!("seed {seed}");
    let tidy = rng.usize(1..=3);
    for index in 0..tidy + rng.usize(1..=4) {
        let (name, members) = if index < tidy {
            (format!("tidy{index}"), TIDY.to_owned())
        } else {
            let mistake = rng.choice(MISTAKES).unwrap();
            let members = rng.choice(PLACES).unwrap().replace('@', mistake);
            story += &format!("\ncareless{index}: {members}");
            (format!("careless{index}"), format!("local NAME, kept = 'of{index}', {{}} {members}"))
        };
        game.add(&name, &format!(r#""priority": {},"#, rng.u8(..)), "", &module(&members));
    }
    game.load_all();
    game.exec("started = true");
    let armor = 1 + tidy as i32;
    for _ in 0..FRAMES {
        let actor = game.world.spawn(Actor::default()).expect(&story);
        assert_eq!(game.world.get(actor).unwrap().health, tidy as i32, "{story}");
        assert_eq!(game.world.get_mut(actor).unwrap().armor().expect(&story), armor, "{story}");
        let from_lua = "bell.on_ring:Broadcast() return actor:armor()";
        let scripts = game.scripts.clone();
        let outcome = scripts.eval::<i32>(&mut game.world, from_lua);
        assert_eq!(outcome.expect(&story), armor, "{story}\n{:?}", errors.borrow());
        game.world.destroy(actor).expect(&story);
        game.tick().expect(&story);
        let printed = game.printed();
        assert_eq!(printed.len(), 3 * tidy, "{story}\n{printed:?}");
        for error in errors.take() {
            let is_careless = error.mod_name().is_some_and(|name| name.starts_with("careless"));
            assert!(is_careless, "{story}\n{error}");
        }
        assert!(heap::bytes() - before < CAP, "{story}\n{}", heap::bytes() - before);
    }
    let suspended = game.scripts.suspended_modules();
    assert!(suspended.iter().all(|name| name.starts_with("careless")), "{story}\n{suspended:?}");
    for info in game.scripts.mods() {
        if info.name().starts_with("careless") && names(&game.scripts.mods()).contains(&info.name())
        {
            game.unload(info.name()).expect(&story);
        }
    }
    let left = game.scripts.mods();
    assert_eq!(left.len(), tidy, "{story}");
    assert!(left.iter().all(|info| info.failure_count() == 0), "{story}");
}

#[test]
fn careless_mods_harm_only_themselves() {
    (0..rounds(6)).for_each(play);
}

#[test]
fn a_hook_that_spawns_without_end_is_blamed_whoever_meets_the_limit() {
    let blamed: Rc<RefCell<Vec<String>>> = Rc::default();
    let mut game = Game::with(|builder| {
        let blamed = blamed.clone();
        builder
            .on_mod_error(move |error| blamed.borrow_mut().extend(error.mod_name().map(Into::into)))
    });
    game.add("a", "", "", &module("function M:Initialize() self.health = 1 end"));
    game.add(
        "b",
        "",
        "",
        &module("function M:Initialize() if started then Spawn(Native.Actor) end end"),
    );
    game.load_all();
    game.exec("started = true");
    let actor = game.world.spawn(Actor::default()).unwrap();
    assert_eq!(game.world.get(actor).unwrap().health, 1);
    assert_eq!(blamed.take(), ["b"]);
}
