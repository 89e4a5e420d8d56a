use std::time::Duration;

use overlua::prelude::*;

use crate::host::Host;

#[derive(Class, Default)]
#[class(lifetime = managed)]
struct Spark {}

/// A host whose Lua heap holds this many MiB.
fn host(size: usize) -> Host {
    let mut host = Host::with(|registry| registry.register::<Spark>().map(drop), &[]);
    host.exec(&format!("ballast = ('x'):rep({size} * 2 ^ 20)"));
    // LuaJIT only halves the buffer that it built the string in with each collection.
    host.exec("for _ = 1, 16 do collectgarbage() end");
    host.world.collect().unwrap();
    host
}

/// Spawns 100 objects that nothing holds, and tells whether the tick has collected them.
fn frame(host: &mut Host) -> bool {
    let sparks = Vec::from_iter((0..100).map(|_| host.world.spawn(Spark {}).unwrap()));
    host.scripts.tick(&mut host.world, Duration::ZERO).unwrap();
    !host.world.is_alive(sparks[0])
}

#[test]
fn a_larger_lua_heap_is_walked_less_often() {
    let collections = |size| {
        let mut host = host(size);
        (0..100).filter(|_| frame(&mut host)).count()
    };
    assert!(collections(0) >= 20);
    assert!((6..=9).contains(&collections(1)));
    assert_eq!(collections(4), 2);
}

#[test]
fn a_lua_heap_that_grows_or_shrinks_does_not_put_a_collection_off() {
    for change in ["more = ballast .. 'y'", "ballast = nil collectgarbage() collectgarbage()"] {
        let mut host = host(4);
        assert!(!(0..25).any(|_| frame(&mut host)));
        host.exec(change);
        assert!(frame(&mut host), "{change}");
    }
}
