//! Random graphs across both heaps, against a plain model of reachability.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

const SIZE: usize = 12;

/// An edge from `a` to `b`, which may also involve `c`.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Edge {
    Property,
    WeakProperty,
    Field,
    Key,
    Closure,
    Coroutine,
    Data,
    WeakValue,
    /// `a` has a table with weak keys, in which `c` leads to `b`.
    Ephemeron,
    /// `c` listens to the event of `a`, with a function that holds `b`.
    Listener,
    /// The same with no owner.
    FreeListener,
    /// A view of a property of `b`, and a copy of a value that holds `b`.
    View,
    Copy,
    Nested,
    Timer,
    Task,
    Global,
    Root,
}

const EDGES: &[Edge] = &[
    Edge::Property,
    Edge::WeakProperty,
    Edge::Field,
    Edge::Key,
    Edge::Closure,
    Edge::Coroutine,
    Edge::Data,
    Edge::WeakValue,
    Edge::Ephemeron,
    Edge::Listener,
    Edge::FreeListener,
    Edge::View,
    Edge::Copy,
    Edge::Nested,
    Edge::Timer,
    Edge::Task,
    Edge::Global,
    Edge::Root,
];

type Link = (Edge, usize, usize, usize);

fn script(edge: Edge) -> Option<&'static str> {
    Some(match edge {
        Edge::Field => "a[i] = { b }",
        Edge::Key => "a[b] = i",
        Edge::Closure => "a[i] = function() return b end",
        Edge::Coroutine => "a[i] = coroutine.wrap(function(_) coroutine.yield() end) a[i](b)",
        Edge::Data => "a:data()[i] = b",
        Edge::WeakValue => "a[i] = setmetatable({ b }, { __mode = 'v' })",
        Edge::Ephemeron => "a[i] = setmetatable({ [c] = b }, { __mode = 'k' })",
        Edge::Listener => "a.ping:Add(c, function() return a, b, c end)",
        Edge::FreeListener => "a.ping:Add(nil, function() return a, b end)",
        Edge::View => "a[i] = b.pack.friends",
        Edge::Copy => "a[i] = Native.Pack { friends = { b }, parts = {} }",
        Edge::Nested => "a.pack.friends:Add(b)",
        Edge::Timer => {
            "Timer.Start { duration = 1, owner = a, callback = function() return b end }"
        }
        Edge::Task => "Task.Start(a, function() Task.Wait(1) return a, b end)",
        Edge::Global => "held[i] = b",
        Edge::Property | Edge::WeakProperty | Edge::Root => return None,
    })
}

fn reachable(links: &[Link]) -> BTreeSet<usize> {
    let mut reached = BTreeSet::new();
    for _ in 0..SIZE {
        for (position, &(edge, a, b, c)) in links.iter().enumerate() {
            let replaces = |later: &Link| (later.0, later.1) == (Edge::Property, a);
            let holds = match edge {
                Edge::Global | Edge::Root => true,
                Edge::WeakProperty | Edge::WeakValue => false,
                Edge::Property if links[position + 1..].iter().any(replaces) => false,
                Edge::Ephemeron | Edge::Listener => reached.contains(&a) && reached.contains(&c),
                _ => reached.contains(&a),
            };
            if holds {
                reached.insert(b);
            }
        }
    }
    reached
}

fn check(links: &[Link]) {
    let mut host = host();
    host.bind::<Node>("watched");
    host.exec("held, ended = {}, 0");
    let nodes = [(); SIZE].map(|()| host.world.spawn(Node::default()).unwrap());
    let mut roots = Vec::new();
    for (i, &(edge, a, b, c)) in links.iter().enumerate() {
        match (edge, script(edge)) {
            (_, Some(text)) => {
                for (name, node) in [("A", a), ("B", b), ("C", c)] {
                    host.scripts.set_global(&mut host.world, name, nodes[node]).unwrap();
                }
                host.exec(&format!("local i, a, b, c = {i}, A, B, C A, B, C = nil {text}"));
            }
            (Edge::Property, _) => host.world.get_mut(nodes[a]).unwrap().next = Some(nodes[b]),
            (Edge::WeakProperty, _) => host.world.get_mut(nodes[a]).unwrap().seen = Some(nodes[b]),
            _ => roots.push(host.world.root(nodes[b]).unwrap()),
        }
    }
    let expected = reachable(links);
    assert_eq!(host.world.collect().unwrap(), SIZE - expected.len());
    let alive = (0..SIZE).filter(|&node| host.world.is_alive(nodes[node]));
    assert_eq!(alive.collect::<BTreeSet<_>>(), expected);
    // An ended task holds its variables until a tick has closed them.
    host.scripts.tick(&mut host.world, std::time::Duration::ZERO).unwrap();
    host.exec("collectgarbage()");
    assert_eq!(host.world.collect().unwrap(), 0);
    roots.clear();
    host.exec("held = nil");
    assert_eq!(host.world.collect().unwrap(), expected.len());
    assert_eq!(host.eval::<usize>("return ended"), SIZE);
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_collection_frees_exactly_what_the_model_cannot_reach(
        links in prop::collection::vec((prop::sample::select(EDGES), 0..SIZE, 0..SIZE, 0..SIZE), 0..40)
    ) {
        check(&links);
    }
}
