//! Labels for the items of a list that stay the same while the items move.

/// Half of all labels lie on each side, so that a list can grow or shrink for a long time.
const MIDDLE: usize = usize::MAX / 2;

/// The place in a list where Lua last inserted or removed an item.
///
/// An edit moves every later item, and telling each of their views would make a loop of edits
/// quadratic. So a view knows its item by a label, as in a gap buffer: the index itself before the
/// gap, and the index plus the gap's width after it. An edit at the gap changes only that width.
#[derive(Clone, Copy)]
pub(super) struct Gap {
    at: usize,
    width: usize,
}

impl Gap {
    /// Each label is its item's index.
    pub(super) const NONE: Self = Self { at: usize::MAX, width: MIDDLE };

    #[inline]
    pub(super) fn label(self, index: usize) -> usize {
        if index < self.at { index } else { index.saturating_add(self.width) }
    }

    #[inline]
    pub(super) fn index(self, label: usize) -> usize {
        if label < self.at { label } else { label.wrapping_sub(self.width) }
    }

    /// The gap at another index, and the labels that are different there.
    pub(super) fn moved_to(self, at: usize) -> (Self, std::ops::Range<usize>) {
        let changed = if at <= self.at { at..self.at } else { self.label(self.at)..self.label(at) };
        (Self { at, ..self }, changed)
    }

    /// The gap once the items after it have moved `by` places. No label changes.
    pub(super) fn shifted(self, by: isize) -> Self {
        Self { width: self.width.wrapping_add_signed(-by), ..self }
    }

    /// Whether so many edits have gone one way that the labels must start afresh.
    pub(super) fn is_worn(self) -> bool {
        self.width.abs_diff(MIDDLE) > MIDDLE / 2
    }
}
