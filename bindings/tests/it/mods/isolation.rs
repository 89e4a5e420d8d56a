//! What a mod can reach and change.

use overlua::Sandbox;

use super::Game;
use crate::host::{marking, says};

#[test]
fn an_item_that_a_mod_holds_follows_its_sort() {
    let text = "bell.tones = { { 3 }, { 1 }, { 2 } }
        local held = bell.tones[1]
        table.sort(bell.tones, function(a, b) return a[1] < b[1] end)
        held[1] = 9
        assert(bell.tones[3][1] == 9)";
    Game::new().run("sorter", text).unwrap();
}

#[test]
fn a_mod_has_no_way_to_files_processes_or_bytecode() {
    let mut game = Game::new();
    game.exec(
        "tools = { open = io.open, os = os, out = io.stdout, G = _G, load = load, need = require }
        bytecode = string.dump(function() end)",
    );
    let text = "
        for _, name in ipairs{ 'io', 'dofile', 'loadfile' } do
            assert(_G[name] == nil and not pcall(require, name), name)
            assert(load('return ' .. name)() == nil, name)
        end
        for name in pairs(debug) do assert(name == 'getinfo' or name == 'traceback') end
        assert(not (package.loadlib or package.searchers or package.loaded.io or package.loaded.os.exit))
        assert(not (os.execute or os.exit or os.getenv or os.remove or require('os').execute))
        assert(os.time() > 0 and string.dump == nil and ('').dump == nil)
        assert(not (tools.open or tools.out or tools.os.execute or tools.need))
        assert(tools.G == _G and tools.load == load)
        assert(load(bytecode, 'x', 'b') == nil)
        assert(load('return x', 'x', 't', { x = 1 })() == 1)
        assert(not pcall(collectgarbage, 'stop') and collectgarbage('count') > 0)";
    game.run("a", text).unwrap();
}

#[test]
fn a_finalizer_is_refused_or_never_runs() {
    let mut game = Game::new();
    says(game.run("a", "setmetatable({}, { __gc = print })"), &["a:start.lua:1:", "`__gc`"]);
    game.run("b", "local late = {} setmetatable({}, late) late.__gc = print").unwrap();
    game.exec("collectgarbage() collectgarbage()");
    assert_eq!(game.printed(), [""; 0]);
}

#[cfg(unix)]
#[test]
fn no_module_comes_from_outside_the_folder() {
    let mut game = Game::new();
    game.file("secret.lua", "print('leaked')");
    game.file("a/x", "");
    std::os::unix::fs::symlink("../secret.lua", game.folder("a/link.lua")).unwrap();
    says(game.run("a", "require('link')"), &["leads out of its folder"]);
    for name in ["../secret", "..secret", "a:../secret", "host:../secret"] {
        game.run("a", &format!("require('{name}')")).unwrap_err();
    }
    assert_eq!(game.printed(), [""; 0]);
}

#[test]
fn changes_to_globals_and_libraries_are_seen_by_that_mod_alone() {
    let mut game = Game::new();
    game.exec("level = 1");
    let meddle = "
        level, mine, Spawn = 2, true, nil
        function string.upper() return 'mine' end
        getmetatable('').__index.shout = string.upper
        getmetatable('').__add = print
        require('table').concat, math.pi, coroutine.wrap = nil, 3, nil
        assert(level == 2 and ('x'):upper() == 'mine' and ('x'):shout() == 'mine')";
    game.run("a", meddle).unwrap();
    let check = "
        assert(level == 1 and mine == nil and Spawn and table.concat and coroutine.wrap)
        assert(('x'):upper() == 'X' and ('x').shout == nil and math.pi > 3 and '1' + 1 == 2)";
    game.exec(check);
    game.run("b", check).unwrap();
}

#[test]
fn other_scopes_tables_and_shared_metatables_cannot_be_written() {
    let mut game = Game::new();
    game.exec(
        "config = { deep = { list = { 3, 1, 2 } } }
        Point = { shared = {} } Point.__index = Point
        function new_point() return setmetatable({}, Point) end",
    );
    game.write("base", "local M = Class() M.data = { n = 1 } return M");
    game.add_marking("core", "");
    game.file("core/tables.lua", "return { { n = 1 } }");
    game.load_all();
    let attempts = [
        "config.x = 1",
        "config.deep.list[1] = 0",
        "rawset(config, 'x', 1)",
        "rawget(config, 'deep').x = 1",
        "select(2, next(config)).x = 1",
        "for _, deep in pairs(config) do deep.x = 1 end",
        "table.sort(config.deep.list)",
        "table.insert(config.deep.list, 1)",
        "setmetatable(config, nil)",
        "require('core:tables')[1].n = 2",
        "require('host:base').data.n = 2",
        "Class('host:base').data.n = 2",
        "getmetatable(new_point()).__index = nil",
        "setmetatable({}, Point).shared.x = 1",
        "Native.Actor = nil",
        "Native.Actor.armor = nil",
        "rawset(Native, 'Actor', 1)",
        "Timer.Start = nil",
        "rawset(actor, 'armor', print)",
        "setmetatable(actor, {})",
        "getmetatable(actor).__index = nil",
        "getmetatable(bell.on_ring).__index = nil",
    ];
    for attempt in attempts {
        game.add("a", r#""depends": { "core": "1" },"#, attempt, &marking("a", None));
        says(game.load_one("a"), &["a:start.lua:1"]);
    }
    game.exec("assert(table.concat(config.deep.list) == '312' and next(Point.shared) == nil)");
}

#[test]
fn a_view_of_numbers_reaches_rust_with_its_items() {
    let mut game = Game::new();
    game.exec("chord = { 1, 2, 3 }");
    game.run("a", "bell.tones = { chord, {} }").unwrap();
    let bell: overlua::Handle<super::Bell> = game.eval("return bell");
    assert_eq!(game.world.get(bell).unwrap().tones, [vec![1, 2, 3], vec![]]);
}

#[test]
fn a_view_reads_like_its_table() {
    let mut game = Game::new();
    game.exec(
        "list = { 'a', 'b', actor } options = { properties = { health = 7 } }
        tones, note = { { 1, 2 }, { 3 } }, { pitch = 440 }
        Counter = { n = 0 } Counter.__index = Counter
        function Counter:add() self.n = self.n + 1 return self end
        function Counter.count(...) return select('#', ...) end",
    );
    let text = "
        assert(#list == 3 and rawlen(list) == 3 and list[3] == actor and list == list)
        assert(table.concat(list, '', 1, 2) == 'ab' and select('#', table.unpack(list)) == 3)
        local seen = 0
        for _ in pairs(list) do seen = seen + 1 end
        for _ in ipairs(list) do seen = seen + 1 end
        for _ in next, list do seen = seen + 1 end
        assert(seen == 9 and type(list) == 'table')
        assert(Counter:add():add() == Counter and Counter.n == 2 and Counter.count() == 0)
        local mine = setmetatable({}, Counter)
        assert(mine:add().n == 3 and getmetatable(mine) == Counter)
        assert(Spawn(Native.Actor, options).health == 7)
        assert(Native.Sound.Note(note).pitch == 440)
        bell.tones = tones";
    game.run("a", text).unwrap();
    assert_eq!(game.eval::<i32>("return Counter.n"), 2);
    let bell: overlua::Handle<super::Bell> = game.eval("return bell");
    assert_eq!(game.world.get(bell).unwrap().tones, [vec![1, 2], vec![3]]);
}

#[test]
fn a_mod_removes_only_its_own_listeners_however_it_calls() {
    let mut game = Game::new();
    game.exec("bell.on_ring:Add(nil, function() print('host') end)");
    game.run("a", "bell.on_ring:Add(nil, function() print('a') end)").unwrap();
    let text = "
        local event = bell.on_ring
        event:Add(nil, function() print('b') end)
        event:Clear()
        coroutine.wrap(event.Clear)(event)
        Task.Start(nil, function() return pcall(event.Clear, event) end)
        Task.Start(nil, function() return event:Clear() end)
        load('(...):Clear()', '@a:start.lua')(event)";
    game.run("b", text).unwrap();
    assert_eq!(game.activity(), ["host", "[a] a"]);
}

#[test]
fn no_environment_for_load_leads_to_the_real_globals() {
    let text = "for _, env in pairs({ false, 1, 'text', {} }) do
          assert(not pcall(load('return io.write', 'x', 't', env)))
        end
        assert(not pcall(load('return io.write', 'x', 't', nil)))
        assert(not load('return return') and load('return ...')(7) == 7)";
    Game::new().run("a", text).unwrap();
}

#[test]
fn random_numbers_follow_from_the_seed_and_the_mods_name_alone() {
    let draw = "for _ = 1, 500 do
            local die, fraction = math.random(-1, 4), math.random()
            assert(die >= -1 and die <= 4 and fraction >= 0 and fraction < 1 and math.random(1) == 1)
        end
        assert(not pcall(math.random, 2, 1) and not pcall(math.random, 1.5))
        actor.drawn = math.random(1000000000)";
    let drawn = |seed, name: &str, other: &str| {
        let mut game = Game::with(|builder| builder.sandbox(Sandbox::new().seed(seed)));
        game.run("other", other).unwrap();
        game.run(name, draw).unwrap();
        game.eval::<i64>("return actor.drawn")
    };
    assert_eq!(drawn(1, "a", ""), drawn(1, "a", "math.randomseed(5) math.random()"));
    assert_ne!(drawn(1, "a", ""), drawn(2, "a", ""));
    assert_ne!(drawn(1, "a", ""), drawn(1, "b", ""));
}

#[test]
fn the_host_can_trust_its_mods_or_confine_its_own_scripts() {
    let mut game =
        Game::with(|builder| builder.sandbox(Sandbox::new().mods(false).instructions(10)));
    game.run("a", "assert(io.open) for _ = 1, 1e5 do end mine = 1 print('hi')").unwrap();
    assert_eq!(game.printed(), ["[a] hi"]);
    assert!(game.eval::<bool>("return mine == nil"));

    let sandbox = Sandbox::new().host_scripts(true).instructions(100_000);
    let mut game = Game::with(|builder| builder.sandbox(sandbox));
    game.exec("assert(io == nil and actor:armor() == 1) config = {} print('hi')");
    game.fails("while true do end", &["a script was stopped", "exec:1"]);
    game.fails("Task.Start(nil, function() while true do end end)", &["a script was stopped"]);
    game.run("a", "assert(config and not pcall(function() config.x = 1 end))").unwrap();
    assert_eq!((game.layers().as_str(), game.printed()), ("a Actor", vec!["hi".to_owned()]));
}

#[test]
fn a_mod_cannot_take_over_a_module_that_is_loading() {
    let mut game = Game::new();
    game.run("a", "function actor.make() return (Class()) end").unwrap();
    game.write("victim", "return actor.make()");
    game.fails("require('victim')", &["that module's own file", "(a:start.lua:1)"]);
}

#[test]
fn the_table_library_works_on_rust_lists_in_every_sandbox() {
    let text = "
        bell.tones = { { 3 }, { 1 } }
        table.insert(bell.tones, 1, { 2 })
        table.sort(bell.tones, function(a, b) return a[1] < b[1] end)
        table.move(bell.tones, 1, 3, 2)
        assert(table.remove(bell.tones, 1)[1] == 1 and #bell.tones == 3 and bell.tones[3][1] == 3)
        assert(table.concat(bell.tones[2]) == '2' and ToTable(bell.tones)[1][1] == 1)";
    for confined in [false, true] {
        let mut game = Game::with(|builder| builder.sandbox(Sandbox::new().host_scripts(confined)));
        game.exec(text);
        game.run("a", text).unwrap();
    }
}

#[test]
fn a_mod_cannot_take_or_unbind_a_delegate_that_someone_else_has_bound() {
    let mut game = Game::new();
    let delegate = overlua::Delegate::<(), i32>::new();
    game.scripts.clone().set_global(&mut game.world, "hook", delegate.clone()).unwrap();
    game.run(
        "a",
        "hook:Bind(nil, function() return 1 end) hook:Bind(nil, function() return 2 end)",
    )
    .unwrap();
    says(game.run("b", "hook:Unbind() hook:Bind(nil, print)"), &["b:start.lua:1"]);
    assert_eq!(delegate.execute(&mut game.world, ()).unwrap(), 2);
    game.exec("hook:Unbind() assert(not hook:IsBound())");
}

#[test]
fn a_copy_of_a_read_only_table_is_the_mods_to_change() {
    let mut game = Game::new();
    game.exec("config = { deep = { n = 1 } }");
    game.run("a", "local mine = Copy(config) mine.deep.n = 2 assert(config.deep.n == 1)").unwrap();
    assert_eq!(game.eval::<i32>("return config.deep.n"), 1);
}

#[test]
fn what_a_mod_inherits_from_the_host_converts_and_stays_read_only() {
    let mut game = Game::new();
    game.exec(
        "defaults = { args = { level = 1 } } tones = setmetatable({}, { __index = { { 7 } } })",
    );
    game.file(
        "heir/probe.lua",
        "local M = Class() function M:Initialize(args) args.level = 2 end return M",
    );
    let text = "bell.tones = tones
        assert(bell.tones[1][1] == 7)
        bell.tones = setmetatable({ [2] = { 8 } }, { __index = tones })
        assert(bell.tones[1][1] == 7 and bell.tones[2][1] == 8)
        local options = setmetatable({ module = 'probe' }, { __index = defaults })
        local spawned, problem = pcall(Spawn, 'Actor', options)
        assert(not spawned and tostring(problem):find('read%-only'), tostring(problem))";
    game.run("heir", text).unwrap();
    game.exec("assert(defaults.args.level == 1)");
}
