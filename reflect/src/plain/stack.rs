//! What is in progress on this thread: the worlds that it has entered, and its calls of plain
//! functions.
//!
//! A plain function's callers pass no context, so it has to find these in a thread-local, although
//! they borrow from the stack. This file is the only `unsafe` code for that. It hands out shared
//! references alone, and all mutable state behind them is in a `RefCell` or a `Cell`.

use std::cell::Cell;
use std::ptr;

use super::call::Call;
use super::route::Entered;

/// One thing in progress. It must stay covariant in `'a`, which [`shorten`] checks.
#[derive(Clone, Copy)]
pub(super) enum Entry<'a> {
    Entered(&'a dyn Entered),
    Call(Call<'a>),
}

struct Node<'a> {
    entry: Entry<'a>,
    outer: Option<&'a Node<'a>>,
}

thread_local! {
    /// Invariant: it is null, or points at the node of the innermost [`push`] that is running on this
    /// thread. It has no destructor, so it also works while the thread ends.
    static INNERMOST: Cell<*const Node<'static>> = const { Cell::new(ptr::null()) };
}

/// The entries in progress, from the innermost outwards.
#[derive(Clone)]
pub(super) struct Entries<'a>(Option<&'a Node<'a>>);

impl<'a> Iterator for Entries<'a> {
    type Item = Entry<'a>;

    fn next(&mut self) -> Option<Entry<'a>> {
        let node = self.0?;
        self.0 = node.outer;
        Some(node.entry)
    }
}

/// Compiles only while a node can be read as one with a shorter lifetime.
fn shorten<'short, 'long: 'short>(node: &'short Node<'long>) -> &'short Node<'short> {
    node
}

/// Lets `body` see the entries in progress.
#[inline]
pub(super) fn entries<R>(body: impl for<'a> FnOnce(Entries<'a>) -> R) -> R {
    // SAFETY: by the invariant, the node belongs to a `push` further up this thread's stack, which
    // returns only after this function has. `body` takes any lifetime, so it can keep no reference.
    let innermost = unsafe { INNERMOST.get().as_ref() };
    body(Entries(innermost.map(shorten)))
}

/// Makes `entry` the innermost while `body` runs.
#[inline]
pub(super) fn push<R>(entry: Entry<'_>, body: impl FnOnce() -> R) -> R {
    struct Pop(*const Node<'static>);

    impl Drop for Pop {
        #[inline]
        fn drop(&mut self) {
            INNERMOST.set(self.0);
        }
    }

    entries(|outer| {
        let node = Node { entry, outer: outer.0 };
        let _pop = Pop(INNERMOST.replace(ptr::from_ref(&node).cast()));
        body()
    })
}
