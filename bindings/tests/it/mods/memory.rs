//! Whose memory is whose, in Lua's heap and in Rust's.

use overlua::Sandbox;
use overlua::prelude::*;

use super::{Bell, Game, names};
use crate::host::{module, says, warnings};

const LIMIT: usize = 2 << 20;

/// Starts a timer that runs in every tick.
fn each_tick(body: &str) -> String {
    format!(
        "Timer.Start{{ duration = 0, iterations = math.huge, callback = function(_, n) {body} end }}"
    )
}

/// A game with a mod that makes garbage in every tick, and counts the ticks in the actor's health.
fn with_tidy_mod(sandbox: Sandbox) -> Game {
    let mut game = Game::with(|builder| builder.sandbox(sandbox));
    game.exec("function junk(n) return ('x'):rep(50000) .. n end");
    let work = "local list = {} for i = 1, 500 do list[i] = {} end actor.health = n";
    game.run("tidy", &each_tick(work)).unwrap();
    game
}

/// Ticks, and gives the errors' messages. The tidy mod must run each time.
#[track_caller]
fn play(game: &mut Game, ticks: i32) -> Vec<String> {
    let before = game.world.get(game.actor).unwrap().health;
    let errors: Vec<Error> = (0..ticks).filter_map(|_| game.tick().err()).collect();
    let messages = errors.iter().flat_map(Error::failures).map(|error| error.message().to_owned());
    let messages: Vec<String> = messages.collect();
    assert!(messages.iter().all(|message| !message.contains("tidy")), "{messages:?}");
    assert_eq!(game.world.get(game.actor).unwrap().health, before + ticks);
    messages
}

#[test]
fn a_slow_leak_unloads_only_its_mod_wherever_it_is_kept() {
    let patch = |body: &str| {
        module(&format!(
            "local kept = {{}} M.kept = {{}}
            function M:Initialize() {} end",
            each_tick(body)
        ))
    };
    for leak in [
        "kept[n] = junk(n)",
        "kept[n] = ('x'):rep(50000 + n)",
        "kept[n] = table.concat{ junk(n), n }",
        "_G['g' .. n] = junk(n)",
        "M.kept[n] = junk(n)",
        "M.State[n] = junk(n)",
        "M.Data(self)[n] = junk(n)",
        "self.log = self.log or {} self.log[n] = junk(n)",
        "bell['note' .. n] = junk(n)",
        "for i = 1, 600 do kept[#kept + 1] = { i } end",
        "kept[junk(n)] = true",
        "setmetatable(kept, { __mode = 'v' })[n] = junk(n)",
        "local text = junk(n) bell.on_ring:Add(nil, function() return text end)",
        "Task.Start(nil, function(_, text) Task.Wait(1e9) return text end, junk(n))",
    ] {
        let mut game = with_tidy_mod(Sandbox::new().memory(LIMIT));
        game.exec("actor.of_the_host = 1");
        game.add("leaky", "", "", &patch(leak));
        game.load_one("leaky").unwrap();
        let warned = warnings(|| drop(play(&mut game, 70)));
        assert_eq!(names(&game.scripts.mods()), ["tidy"], "{leak}");
        assert!(warned.iter().any(|line| line.contains("mod `leaky` is unloaded")), "{leak}");
        game.exec("assert(actor.of_the_host == 1) collectgarbage() collectgarbage()");
        assert!(game.scripts.lua().used_memory() < LIMIT / 2, "{leak}");
    }
}

#[test]
fn no_mod_pays_for_the_hosts_heap_even_if_it_refers_to_it() {
    let mut game = with_tidy_mod(Sandbox::new().memory(LIMIT));
    game.exec("big = { a = { b = { c = {} } } } function get() return big.a.b.c end");
    game.run("reader", &format!("mine = get() actor.map = mine {}", each_tick("local _ = mine")))
        .unwrap();
    game.exec("for i = 1, 42 do big.a.b.c[i] = junk(i) end");
    assert_eq!(play(&mut game, 50), [""; 0]);
    assert_eq!(game.scripts.mods().len(), 2);

    // A leak is still found in the room that the host leaves.
    // Its strings differ from the host's, since LuaJIT keeps equal strings once.
    game.run("leaky", &format!("local kept = {{}} {}", each_tick("kept[n] = junk(-n)"))).unwrap();
    play(&mut game, 40);
    assert_eq!(names(&game.scripts.mods()), ["reader", "tidy"]);
}

#[test]
fn the_locals_of_a_host_script_are_not_those_of_the_mod_that_it_calls() {
    let mut game = with_tidy_mod(Sandbox::new().memory(LIMIT));
    game.add_armor("a", "for _ = 1, 5000 do end return 2");
    game.load_one("a").unwrap();
    game.exec("local list = {} for i = 1, 45 do list[i] = junk(i) assert(actor:armor() == 2) end");
}

#[test]
fn a_task_that_runs_out_of_memory_names_its_mod() {
    let mut game = with_tidy_mod(Sandbox::new().memory(LIMIT));
    let start = "Task.Start(nil, function()
        Task.Wait(1)
        local s = ('x'):rep(1e6) local t = s..s..s..s..s..s..s..s..s..s..s..s return #t
    end)";
    game.run("bad", start).unwrap();
    says(game.tick(), &["mod `bad` was stopped: it passed the memory limit"]);
}

const NATIVE: usize = 200_000;

fn native() -> Game {
    with_tidy_mod(Sandbox::new().native_memory(NATIVE))
}

fn bell(game: &mut Game) -> Handle<Bell> {
    game.eval("return bell")
}

#[test]
fn every_way_to_fill_rusts_memory_is_stopped() {
    for (fill, most) in [
        ("bell.names:Add(text)", 200),
        ("table.insert(bell.names, 1, text)", 200),
        ("bell.names[#bell.names + 1] = text", 200),
        ("bell.names:Add('') bell.names[#bell.names] = text", 200),
        ("bell.counts[text .. count] = 1", 200),
        ("bell.motto = bell.motto .. text", 200),
        ("kept[count] = text bell.names = kept", 200),
        ("if count == 1 then bell.tones:Add{} end bell.tones[1]:Add(1)", 50_000),
        ("Spawn(Native.Bell)", 1500),
        ("Spawn(Native.Bell, { properties = { motto = text } })", 200),
        ("Spawn(Native.Bell).motto = text", 200),
        ("bell.lyrics:Add(text)", 200),
        ("Spawn(Native.Bell).verses = { text }", 200),
        ("bell.on_ring:Add(nil, function() end)", 400),
        ("Timer.Start{ duration = 1e9, callback = print }", 400),
        ("Task.Start(nil, function() Task.Wait(1e9) end)", 400),
        ("bell.names = { text } kept[count] = Copy(bell.names)", 250),
        ("kept[count] = bell.names bell.names = { text }", 250),
        ("kept[1] = kept[1] or Copy(bell.names) kept[1]:Add(text)", 200),
        ("pcall(bell.names.Add, bell.names, text)", 200),
        ("add_name(text)", 200),
    ] {
        let mut game = native();
        game.exec("function add_name(name) bell.names:Add(name) end");
        let body = format!(
            "kept, count = kept or {{}}, count or 0
            local text = ('x'):rep(1000)
            while true do count = count + 1 self.calls = count {fill} end"
        );
        game.add_armor("bad", &body);
        game.load_one("bad").unwrap();
        for _ in 0..4 {
            let error = game.armor().expect_err(fill);
            let expected = "mod `bad` was stopped: it passed the limit of 200000 bytes on native";
            assert!(error.message().contains(expected), "{fill}: {error}");
            assert_eq!(error.kind(), ErrorKind::Limit);
        }
        let count: i32 = game.eval("return actor.calls");
        assert!((most / 4..most + 5).contains(&count), "{fill}: {count}");
        assert_eq!(play(&mut game, 1), [""; 0]);
    }
}

#[test]
fn what_anyone_removes_again_does_not_count() {
    for work in [
        "bell.names:Add(text) bell.names:Remove(1)",
        "bell.names:Add(text)",
        "bell.counts[text .. i] = 1",
        "bell.motto = text .. i",
        "Spawn(Native.Bell, { properties = { motto = text }, parent = parent })",
        "Timer.Start{ duration = 0, callback = function() end }",
        "bell.on_ring:Add(parent, function() end)",
        "bell.names = { text } Copy(bell.names)",
    ] {
        let mut game = native();
        game.add_armor(
            "a",
            &format!("local text = ('x'):rep(1000) for i = 1, 50 do {work} end return 1"),
        );
        game.load_one("a").unwrap();
        let bell = bell(&mut game);
        for _ in 0..20 {
            let parent = game.spawn::<Bell>("parent");
            game.armor().expect(work);
            game.world.destroy(parent).unwrap();
            let mut bell = game.world.get_mut(bell).unwrap();
            bell.names.clear();
            bell.counts.clear();
            game.tick().unwrap();
        }
    }
}

#[test]
fn a_mod_at_its_limit_can_add_again_once_the_host_has_made_room() {
    let mut game = native();
    game.add_armor("a", "for _ = 1, 150 do bell.names:Add(('x'):rep(1000)) end return 1");
    game.load_one("a").unwrap();
    game.armor().unwrap();
    (0..5).for_each(|_| drop(says(game.armor(), &["native memory"])));
    let bell = bell(&mut game);
    game.world.get_mut(bell).unwrap().names.clear();
    game.armor().unwrap();
}

#[test]
fn what_others_keep_in_the_same_list_does_not_count() {
    let mut game = native();
    let bell = bell(&mut game);
    game.add_armor("a", "for _ = 1, 50 do bell.names:Add(('x'):rep(1000)) end return 1");
    game.load_one("a").unwrap();
    game.exec("for _ = 1, 400 do bell.names:Add(('x'):rep(1000)) end");
    for _ in 0..20 {
        game.armor().unwrap();
        game.world.get_mut(bell).unwrap().names.truncate(400);
    }
}

#[test]
fn a_mod_that_hoards_its_arguments_is_unloaded() {
    let mut game = native();
    game.exec(
        "local kept = {} bell.on_chord:Add(nil, function(_, chord) kept[#kept + 1] = chord end)",
    );
    let listen = |body: &str| {
        format!("local kept = {{}} bell.on_chord:Add(nil, function(_, chord) {body} end)")
    };
    game.run("last", &listen("kept[1] = chord")).unwrap();
    game.run("all", &listen("kept[#kept + 1] = chord")).unwrap();
    let bell = bell(&mut game);
    let event = game.world.get(bell).unwrap().on_chord.clone();
    let warned = warnings(|| {
        for _ in 0..40 {
            event.broadcast(&mut game.world, (vec![vec![0; 2500]],)).unwrap();
            play(&mut game, 1);
        }
    });
    assert_eq!(names(&game.scripts.mods()), ["last", "tidy"]);
    assert!(warned.len() == 1 && warned[0].contains("`all` is unloaded"), "{warned:?}");
}
