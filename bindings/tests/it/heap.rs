//! The test binary's allocator, which counts for each thread. Lua allocates through it too.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local!(static BYTES: Cell<isize> = const { Cell::new(0) });
thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });
thread_local!(static TURNOVER: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: it passes each call on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        TURNOVER.set(TURNOVER.get().wrapping_add(layout.size()));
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

/// The bytes that this thread has asked for and not given back.
pub fn bytes() -> isize {
    BYTES.get()
}

/// How often `work` allocates or grows an allocation.
pub fn allocations_of(work: impl FnOnce()) -> usize {
    let before = ALLOCATIONS.get();
    work();
    ALLOCATIONS.get() - before
}

/// The bytes that `work` asks for, whether or not it gives them back.
pub fn turnover_of(work: impl FnOnce()) -> usize {
    let before = TURNOVER.get();
    work();
    TURNOVER.get().wrapping_sub(before)
}
