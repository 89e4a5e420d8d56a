use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use overlua_reflect::{Lifetime, Spawn};

use super::*;

thread_local!(static BYTES: Cell<isize> = const { Cell::new(0) });

/// Counts the bytes that each thread has asked for and not given back.
struct Counting;

// SAFETY: it passes each call on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        BYTES.set(BYTES.get() + layout.size() as isize);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        BYTES.set(BYTES.get() - layout.size() as isize);
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn an_object_costs_at_most_64_bytes_over_its_own_size() {
    for lifetime in [Lifetime::Owned, Lifetime::Managed] {
        let (mut world, alive) = (world(), Rc::new(()));
        let before = BYTES.get();
        for count in 1..20_000 {
            let node = Node { alive: alive.clone(), ..Node::default() };
            world.spawn_with(node, Spawn::new().lifetime(lifetime)).unwrap();
            let each = (BYTES.get() - before) as usize / count - size_of::<Node>();
            assert!(count < 1000 || each <= 64, "{each} bytes at {count} objects");
        }
    }
}

#[test]
fn the_side_tables_do_not_grow_with_objects_that_have_ended() {
    let mut world = world();
    let mut churn = |rounds| {
        for _ in 0..rounds {
            let root = world.spawn_rooted(Node::default()).unwrap();
            let part = world.spawn_shared(Node::default()).ok();
            let options = Spawn::new().parent(root.handle()).tag("child");
            let child = world.spawn_with(Node { part, ..Node::default() }, options).unwrap();
            world.on_destroy(child, |_, _| {}).unwrap();
            world.queue_destroy(root.handle()).unwrap();
            world.flush().unwrap();
        }
        BYTES.get()
    };
    assert_eq!(churn(10_000), churn(10_000));
}
