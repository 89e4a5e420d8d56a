//! The shape of the ownership tree, by slot.

const PAGE: usize = 256;
const NONE: u32 = u32::MAX;

/// Siblings form a ring, so the first child leads to the last.
#[derive(Clone, Copy)]
struct Node {
    parent: u32,
    first: u32,
    previous: u32,
    next: u32,
}

const ALONE: Node = Node { parent: NONE, first: NONE, previous: NONE, next: NONE };

/// Parents and children. A page exists only once one of its slots has had either.
#[derive(Default)]
pub(in crate::world) struct Links(Vec<Option<Box<[Node; PAGE]>>>);

fn some(slot: u32) -> Option<u32> {
    (slot != NONE).then_some(slot)
}

impl Links {
    #[inline]
    fn node(&self, slot: u32) -> &Node {
        match self.0.get(slot as usize / PAGE) {
            Some(Some(page)) => &page[slot as usize % PAGE],
            _ => &ALONE,
        }
    }

    fn node_mut(&mut self, slot: u32) -> &mut Node {
        let page = slot as usize / PAGE;
        if page >= self.0.len() {
            self.0.resize(page + 1, None);
        }
        &mut self.0[page].get_or_insert_with(|| Box::new([ALONE; PAGE]))[slot as usize % PAGE]
    }

    #[inline]
    pub(in crate::world) fn parent(&self, slot: u32) -> Option<u32> {
        some(self.node(slot).parent)
    }

    #[inline]
    pub(in crate::world) fn first_child(&self, slot: u32) -> Option<u32> {
        some(self.node(slot).first)
    }

    /// In the order in which they were attached.
    pub(super) fn children(&self, slot: u32) -> impl Iterator<Item = u32> {
        let first = self.first_child(slot);
        std::iter::successors(first, move |&child| {
            Some(self.node(child).next).filter(|&next| Some(next) != first)
        })
    }

    /// `child` has no parent.
    pub(in crate::world) fn attach(&mut self, child: u32, parent: u32) {
        let (previous, next) = match self.first_child(parent) {
            Some(first) => (self.node(first).previous, first),
            None => {
                self.node_mut(parent).first = child;
                (child, child)
            }
        };
        let node = self.node_mut(child);
        *node = Node { parent, previous, next, ..*node };
        self.node_mut(previous).next = child;
        self.node_mut(next).previous = child;
    }

    #[inline]
    pub(in crate::world) fn detach(&mut self, child: u32) {
        let Node { parent, first, previous, next } = *self.node(child);
        if parent == NONE {
            return;
        }
        self.node_mut(previous).next = next;
        self.node_mut(next).previous = previous;
        *self.node_mut(child) = Node { first, ..ALONE };
        let parent = self.node_mut(parent);
        if parent.first == child {
            parent.first = if next == child { NONE } else { next };
        }
    }
}
