//! The places where two documents differ.

use std::collections::VecDeque;

use foldhash::HashSet;

use super::cbor::is_bookkeeping;
use super::trail::{Path, Trail, describe, spell_key};
use super::{Document, Item, Map};

/// One place, and what each side has there.
pub(crate) struct Difference {
    pub(crate) path: String,
    #[cfg_attr(not(feature = "cli"), expect(dead_code))]
    pub(crate) values: [String; 2],
}

/// A key that has no parts, in a form that is the same in both documents.
#[derive(PartialEq, Eq, Hash)]
enum Key<'a> {
    Number(u8, u64),
    Text(u8, &'a [u8]),
    /// Any other key goes by its place among such keys.
    Other(usize),
}

fn scalar(document: &Document, item: Item) -> Option<Key<'_>> {
    Some(match item {
        Item::Nil => Key::Number(0, 0),
        Item::Bool(value) => Key::Number(1, value.into()),
        Item::Int(value) => Key::Number(2, value as u64),
        Item::Float(value) if value.is_nan() => Key::Number(3, 0),
        Item::Float(value) => Key::Number(4, value.to_bits()),
        Item::Object(id) => Key::Number(5, id),
        Item::Text(name) => Key::Text(0, document.bytes(name)),
        Item::Wide(name) => Key::Text(1, document.bytes(name)),
        Item::Class(name) => Key::Text(2, document.bytes(name)),
        _ => return None,
    })
}

struct Comparison<'a> {
    documents: [&'a Document; 2],
    /// Each key is with the side that it is from.
    trail: Trail<(usize, Item)>,
    pending: VecDeque<([Item; 2], Path)>,
    compared: HashSet<[u32; 2]>,
    /// For each side, the tables that have been compared with one of the other side.
    paired: [HashSet<u32>; 2],
    found: Vec<Difference>,
}

/// The differences, nearest to the root first. It takes no notice of how shared values are numbered.
pub(crate) fn diff(left: &Document, right: &Document) -> Vec<Difference> {
    let mut comparison = Comparison {
        documents: [left, right],
        trail: Trail::new(),
        pending: VecDeque::from([([left.root, right.root], Path::ROOT)]),
        compared: HashSet::default(),
        paired: Default::default(),
        found: Vec::new(),
    };
    while let Some((items, path)) = comparison.pending.pop_front() {
        comparison.compare(items, path);
    }
    comparison.found
}

impl<'a> Comparison<'a> {
    fn report(&mut self, path: Path, values: [String; 2]) {
        let documents = self.documents;
        let path =
            self.trail.spell(path, |(side, key), text| spell_key(documents[side], key, text));
        self.found.push(Difference { path, values });
    }

    fn is_same_scalar(&self, [left, right]: [Item; 2]) -> bool {
        let left = scalar(self.documents[0], left);
        left.is_some() && left == scalar(self.documents[1], right)
    }

    fn compare(&mut self, items: [Item; 2], path: Path) {
        match items {
            [Item::Shared(left), Item::Shared(right)] => self.compare_shared([left, right], path),
            [Item::List(_) | Item::Map(_), Item::List(_) | Item::Map(_)] => {
                self.compare_entries(items, path);
            }
            _ if self.is_same_scalar(items) => {}
            _ => self.report(path, [0, 1].map(|side| describe(self.documents[side], items[side]))),
        }
    }

    fn compare_shared(&mut self, indexes: [u32; 2], path: Path) {
        if !self.compared.insert(indexes) {
            return;
        }
        let values = [0, 1].map(|side| self.documents[side].shared(indexes[side]));
        let described =
            [0, 1].map(|side| describe(self.documents[side], Item::Shared(indexes[side])));
        if described[0] != described[1] {
            return self.report(path, described);
        }
        let [Item::List(_), Item::List(_)] = values else {
            return self.pending.push_back((values, path));
        };
        let is_new = [0, 1].map(|side| self.paired[side].insert(indexes[side]));
        if is_new != [true; 2] {
            let text = |is_new| {
                if is_new { "a table of its own" } else { "a table that is also elsewhere" }
            };
            return self.report(path, is_new.map(|is_new| text(is_new).into()));
        }
        let part = |side: usize, part| self.documents[side].list(values[side]).get(part).copied();
        let [entries, options] =
            [0, 1].map(|at| [0, 1].map(|side| part(side, at).unwrap_or(Item::Nil)));
        self.compare_entries(entries, path);
        self.compare_entries(options, path);
    }

    fn keyed(&self, side: usize, item: Item, path: Path) -> Vec<(Key<'a>, [Item; 2])> {
        let document = self.documents[side];
        let mut others = 0;
        let entries = document.entries(item);
        let entries = entries.filter(|[key, _]| path != Path::ROOT || !is_bookkeeping(*key));
        let with_key = |entry: [Item; 2]| {
            let key = scalar(document, entry[0]);
            others += usize::from(key.is_none());
            (key.unwrap_or(Key::Other(others)), entry)
        };
        entries.map(with_key).collect()
    }

    fn compare_entries(&mut self, items: [Item; 2], path: Path) {
        let left = self.keyed(0, items[0], path);
        let right = self.keyed(1, items[1], path);
        if left.iter().map(|entry| &entry.0).eq(right.iter().map(|entry| &entry.0)) {
            let pairs = left.iter().zip(&right);
            return pairs.for_each(|(left, right)| self.compare_entry(left.1, right.1, path));
        }
        let mut unmatched: Map<&Key<'_>, [Item; 2]> = right.iter().map(|(k, e)| (k, *e)).collect();
        let mut lone = Vec::new();
        for (key, entry) in &left {
            match unmatched.remove(key) {
                Some(other) => self.compare_entry(*entry, other, path),
                None => lone.push((0, *entry)),
            }
        }
        lone.extend(right.iter().filter_map(|(key, _)| Some((1, unmatched.remove(key)?))));
        if lone.is_empty() {
            self.report(path, ["one order of entries".into(), "another".into()]);
        }
        for (side, [key, value]) in lone {
            let mut values = ["nothing".to_owned(), "nothing".to_owned()];
            values[side] = describe(self.documents[side], value);
            let path = self.trail.extend(path, (side, key));
            self.report(path, values);
        }
    }

    fn compare_entry(&mut self, left: [Item; 2], right: [Item; 2], path: Path) {
        for items in [[left[0], right[0]], [left[1], right[1]]] {
            if !self.is_same_scalar(items) {
                let path = self.trail.extend(path, (0, left[0]));
                self.pending.push_back((items, path));
            }
        }
    }
}
