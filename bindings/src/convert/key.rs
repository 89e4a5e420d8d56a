//! The steps from a value to its parts.

use std::cmp::Ordering;
use std::rc::Rc;

use overlua_reflect::__private::{Outline, Parts, PartsMut, Reflected, Step, order, position};

/// Picks one part of a value.
#[derive(Clone)]
pub(crate) enum Key {
    Field(usize, &'static Outline),
    Item(usize),
    Entry(Rc<dyn Reflected>),
}

impl Key {
    #[inline]
    pub(crate) fn find<'a>(&self, parts: Parts<'a>) -> Option<&'a dyn Reflected> {
        match (self, parts) {
            (Self::Field(index, _), Parts::Record(record)) => record.field(*index),
            (Self::Item(index), Parts::List(list)) => list.item(*index),
            (Self::Entry(key), Parts::Map(map)) => map.get(&**key),
            _ => None,
        }
    }

    #[inline]
    pub(crate) fn find_mut<'a>(&self, parts: PartsMut<'a>) -> Option<&'a mut dyn Reflected> {
        match (self, parts) {
            (Self::Field(index, _), PartsMut::Record(record)) => record.field_mut(*index),
            (Self::Item(index), PartsMut::List(list)) => list.item_mut(*index),
            (Self::Entry(key), PartsMut::Map(map)) => map.get_mut(&**key),
            _ => None,
        }
    }

    pub(super) fn step(&self) -> Step<'_> {
        match self {
            Self::Field(index, outline) => outline.step(*index),
            Self::Item(index) => Step::Key(position(*index)),
            Self::Entry(key) => Step::Key(key.as_data()),
        }
    }
}

// The children of one node all have the same kind of key.
impl Ord for Key {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Field(a, _) | Self::Item(a), Self::Field(b, _) | Self::Item(b)) => a.cmp(b),
            (Self::Entry(a), Self::Entry(b)) => order(a.as_data(), b.as_data()),
            (Self::Entry(_), _) => Ordering::Greater,
            (_, Self::Entry(_)) => Ordering::Less,
        }
    }
}

impl PartialOrd for Key {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Key {}
