//! The events that scripts make.

use std::time::Duration;

use super::{Game, class};

#[test]
fn an_event_property_checks_its_arguments_and_is_each_objects_own() {
    let mut game = Game::new();
    let text = class("Imp", "Native.Actor", "properties = { on_bite = 'Event<Actor, integer?>' }");
    game.load_class("imp", &text).unwrap();
    game.make("a", "Imp");
    game.exec(
        "b = Spawn('Imp')
         a.on_bite:Add(b, function(owner, prey, amount) print(owner, prey, amount) end)
         a.on_bite:Broadcast(a, 2) a.on_bite:Broadcast(b) b.on_bite:Broadcast(a, 1)",
    );
    assert_eq!(game.printed(), ["Imp#2\tImp#1\t2", "Imp#2\tImp#2\tnil"]);
    game.fails("a.on_bite:Broadcast(1)", &["Broadcast: argument 1 must be an Actor, got 1"]);
    game.fails("a.on_bite:Broadcast(a, 1, 2)", &["takes 2 arguments, got 3"]);
    game.fails("a.on_bite = b.on_bite", &["Imp.on_bite is read-only"]);
    game.reload("imp", &text).unwrap();
    game.exec("assert(a.on_bite:IsBound()) b:Destroy() assert(not a.on_bite:IsBound()) event = a.on_bite a:Destroy()");
    game.fails("event:Broadcast()", &["the event is gone"]);
}

#[test]
fn a_scripts_own_event_passes_any_values_and_can_be_waited_for() {
    let mut game = Game::new();
    game.exec(
        "event, given = require('overlua').Event(), {}
         local owner = Spawn(Native.Actor)
         event:Add(owner, function(_, t, f, e) assert(t == given and f == print and e == event) print('heard') end)
         Task.Start(nil, function() print(Task.WaitFor(event) == given) end)
         collectgarbage()
         event:Broadcast(given, print, event)
         owner:Destroy()",
    );
    game.host.scripts.tick(&mut game.host.world, Duration::from_secs(1)).unwrap();
    assert_eq!(game.printed(), ["heard", "true"]);
    game.exec("assert(not event:IsBound())");
}

#[test]
fn an_event_that_nothing_holds_goes_with_its_listeners() {
    let mut game = Game::new();
    game.exec(
        "local Event, held = require('overlua').Event, setmetatable({}, { __mode = 'k' })
         for i = 1, 100 do
           local listener = function() return i end
           held[listener] = true
           Event():Add(nil, listener)
         end
         collectgarbage() collectgarbage()
         Event()
         collectgarbage()
         assert(next(held) == nil)",
    );
}

#[test]
fn a_mods_listener_ends_with_the_mod() {
    let mut game = Game::new();
    game.write("bus", "return { event = require('overlua').Event() }");
    let main = "require('host:bus').event:Add(nil, function(_, word) print(word) end)";
    game.write_mod("ears", r#""main": "main""#, &[("main", main)]);
    game.load_mod("ears").unwrap();
    game.exec("require('bus').event:Broadcast('one')");
    game.unload_mod("ears");
    game.exec("require('bus').event:Broadcast('two')");
    assert_eq!(game.printed().len(), 1);
}
