use std::time::Duration;

use super::*;

#[test]
fn a_cycle_through_a_listener_fires_while_it_is_rooted_and_goes_in_one_collection() {
    let mut host = host();
    let a: Handle<Node> = host.eval(
        "local a, b = node(), node()
        a.next, b.back, b.word = b, a, 'whole'
        b.ping:Add(b, function() print(a.next.word, b.back == a) end)
        return a",
    );
    let root = host.world.root(a).unwrap();
    assert_eq!(host.world.collect().unwrap(), 0);
    host.exec("collectgarbage()");
    let b = host.world.get(a).unwrap().next.unwrap();
    host.world.get(b).unwrap().ping.clone().broadcast(&mut host.world, ()).unwrap();
    assert_eq!(host.printed(), ["whole\ttrue"]);
    drop(root);
    assert_eq!(host.world.collect().unwrap(), 2);
    assert_eq!(host.eval::<i32>("return ended"), 2);
}

#[test]
fn a_listener_holds_while_the_host_has_a_clone_of_its_event() {
    let mut host = host();
    let source: Handle<Node> = host.eval(
        "local source, held = node(), node()
        source.ping:Add(nil, function() print(IsValid(held)) end)
        return source",
    );
    let event = host.world.get(source).unwrap().ping.clone();
    assert_eq!(host.world.collect().unwrap(), 1);
    event.broadcast(&mut host.world, ()).unwrap();
    assert_eq!(host.printed(), ["true"]);
    drop(event);
    assert_eq!(host.world.collect().unwrap(), 1);
}

#[test]
fn a_listener_a_timer_and_a_task_do_not_keep_their_owner() {
    let mut host = host();
    host.exec(
        "local me = node()
        source = node()
        source.ping:Add(me, function() print(me) end)
        timer = Timer.Start { duration = 1, owner = me, callback = function() print(me) end }
        task = Task.Start(me, function() Task.Wait(1) print(me) end)",
    );
    assert_eq!(host.world.collect().unwrap(), 1);
    host.scripts.tick(&mut host.world, Duration::from_secs(2)).unwrap();
    host.exec("assert(not source.ping:IsBound())");
    assert!(host.printed().is_empty());
}

#[test]
fn a_timer_and_a_task_without_an_owner_hold_until_they_end() {
    let mut host = host();
    host.exec(
        "local a, b = node(), node()
        Timer.Start { duration = 1, callback = function() print(IsValid(a)) end }
        Task.Start(nil, function() Task.Wait(1) print(IsValid(b)) end)",
    );
    assert_eq!(host.world.collect().unwrap(), 0);
    host.scripts.tick(&mut host.world, Duration::from_secs(2)).unwrap();
    assert_eq!(host.printed(), ["true", "true"]);
    assert_eq!(host.world.collect().unwrap(), 2);
}
