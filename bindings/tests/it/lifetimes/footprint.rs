use super::*;
use crate::heap;

#[derive(Class)]
struct Tiny {
    _word: u64,
}

#[test]
fn an_object_costs_at_most_64_bytes_over_its_own_size() {
    for lifetime in [Lifetime::Owned, Lifetime::Managed] {
        let mut world = Host::with(|r| r.register::<Tiny>().map(drop), &[]).world;
        let before = heap::bytes();
        for count in 1..20_000 {
            world.spawn_with(Tiny { _word: 0 }, Spawn::new().lifetime(lifetime)).unwrap();
            let each = (heap::bytes() - before) as usize / count - size_of::<Tiny>();
            assert!(count < 1000 || each <= 64, "{each} bytes at {count} objects");
        }
    }
}

#[test]
fn the_side_tables_do_not_grow_with_objects_that_have_ended() {
    let mut world = host().world;
    let mut churn = |rounds| {
        for _ in 0..rounds {
            let root = world.spawn_rooted(Node::default()).unwrap();
            let part = world.spawn_shared(Node::default()).ok();
            let options = Spawn::new().parent(root.handle()).tag("child").lifetime(Lifetime::Owned);
            let child = world.spawn_with(Node { part, ..Node::default() }, options).unwrap();
            world.on_destroy(child, |_, _| {}).unwrap();
            world.queue_destroy(root.handle()).unwrap();
            world.flush().unwrap();
        }
        heap::bytes()
    };
    assert_eq!(churn(10_000), churn(10_000));
}

#[test]
fn both_heaps_are_back_at_their_baseline_after_100_000_rounds() {
    let mut host = host();
    host.write(
        "busy",
        "local M = Class()
        function M:Initialize()
          M.Data(self).me, self.me = self, self
          source.ping:Add(self, function() return self end)
        end
        return M",
    );
    host.exec("source = node()");
    let mut churn = |rounds| {
        let mut earlier = None;
        for round in 0..rounds {
            let binds_later = round % 20 == 0;
            let options = if binds_later { Spawn::new() } else { Spawn::new().module("busy") };
            let object = host.world.spawn_with(Node::default(), options.tag("brief")).unwrap();
            if binds_later {
                host.scripts.bind_object(&mut host.world, object, "busy").unwrap();
            }
            // In most rounds the object before is still there, and has made the shared metatable.
            earlier.replace(object).into_iter().for_each(|old| host.world.destroy(old).unwrap());
            if round % 20 == 19 {
                earlier.take().into_iter().for_each(|old| host.world.destroy(old).unwrap());
            }
            if round % 500 == 0 {
                host.scripts.lua().gc_collect().unwrap();
            }
        }
        host.exec("assert(not source.ping:IsBound()) collectgarbage() collectgarbage()");
        (host.world.object_count(), host.scripts.lua().used_memory(), heap::bytes())
    };
    let (before, after) = (churn(4000), churn(100_000));
    assert_eq!(after.0, before.0);
    // Tables keep their room, so allow a fraction of a byte for each round.
    assert!(
        after.1 <= before.1 + 16_384 && after.2 <= before.2 + 32_768,
        "{before:?} to {after:?}"
    );
}
