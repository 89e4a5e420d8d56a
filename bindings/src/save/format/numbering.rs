//! Bringing a new document into the one form that its contents have.
//!
//! Lua gives a table's entries in an order that differs between processes, so a document first has
//! its shared values in any order. A walk from the root numbers them as it meets them. It leaves
//! out what only weak entries reach, and the entries whose values cannot be saved.

use rustc_hash::FxHashMap;

use super::document::compact_sequence;
use super::trail::{Path, Trail, spell_key};
use super::{Document, Item, Weakness, checksum, word};

const UNREACHED: u32 = u32::MAX;

/// Where a value that cannot be saved has been found.
pub(crate) struct Found {
    /// The number in its [`Item::Lost`].
    pub(crate) loss: u32,
    pub(crate) path: String,
    /// The module whose state or private data the path starts with.
    pub(crate) module: Option<String>,
}

/// An entry of an unsettled map, whose turn comes once the walk has nothing else to do.
#[derive(Clone, Copy)]
struct Entry {
    /// The index of its map in `Numbering::maps`.
    map: usize,
    /// The index of its key among the document's items.
    at: usize,
}

struct UnsettledMap {
    /// The index of the map itself among the document's items, or else in the shared values.
    place: Place,
    weakness: Weakness,
    path: Path,
}

#[derive(Clone, Copy)]
enum Place {
    Item(usize),
    Shared(usize),
    Root,
}

struct Numbering<'a> {
    document: &'a Document,
    /// The new number of each shared value.
    numbers: Vec<u32>,
    /// The shared values that have been reached, in order. The first `visited` are done with.
    reached: Vec<(u32, Path)>,
    visited: usize,
    maps: Vec<UnsettledMap>,
    /// The entries that wait for a shared value to be reached, and those that no longer do.
    waiting: FxHashMap<u32, Vec<Entry>>,
    woken: Vec<Entry>,
    /// By the index of its key, whether an entry of an unsettled map stays.
    stays: Vec<bool>,
    fingerprints: FxHashMap<u32, u64>,
    /// Paths are kept only if there is a loss to name.
    trail: Option<Trail<Item>>,
    lost: Vec<(u32, Path)>,
}

/// Gives each place where a value has been left out. Without `has_losses` it looks for none.
pub(crate) fn renumber(document: &mut Document, has_losses: bool) -> Vec<Found> {
    let mut walk = Numbering {
        document,
        numbers: vec![UNREACHED; document.shared.len()],
        reached: Vec::with_capacity(document.shared.len()),
        visited: 0,
        maps: Vec::new(),
        waiting: FxHashMap::default(),
        woken: Vec::new(),
        stays: Vec::new(),
        fingerprints: FxHashMap::default(),
        trail: has_losses.then(Trail::new),
        lost: Vec::new(),
    };
    walk.run();
    let found = walk.found();
    let Numbering { numbers, reached, maps, stays, .. } = walk;
    for item in &mut document.items {
        if let Item::Shared(index) = item {
            *index = numbers[*index as usize];
        }
    }
    maps.iter().for_each(|map| settle(document, map.place, &stays));
    document.shared = reached.iter().map(|(index, _)| document.shared(*index)).collect();
    found
}

/// Turns an unsettled map into a map or a list of the entries that stay.
fn settle(document: &mut Document, place: Place, stays: &[bool]) {
    let Item::Unsettled(span, _) = item_at(document, place) else { return };
    let items = &mut document.items[span.range()];
    let entries = items.as_chunks_mut::<2>().0;
    let mut count = 0;
    for (entry, at) in span.range().step_by(2).enumerate() {
        if stays[at] {
            entries[count] = entries[entry];
            count += 1;
        }
    }
    entries[..count]
        .sort_by_key(|[key, _]| if let Item::Shared(n) = key { Some(*n) } else { None });
    let settled = match compact_sequence(&mut items[..2 * count]) {
        Some(length) => Item::List(span.shortened(length)),
        None => Item::Map(span.shortened(2 * count)),
    };
    match place {
        Place::Item(index) => document.items[index] = settled,
        Place::Shared(index) => document.shared[index] = settled,
        Place::Root => document.root = settled,
    }
}

fn item_at(document: &Document, place: Place) -> Item {
    match place {
        Place::Item(index) => document.items[index],
        Place::Shared(index) => document.shared[index],
        Place::Root => document.root,
    }
}

impl Numbering<'_> {
    fn run(&mut self) {
        self.visit(Place::Root, Path::ROOT);
        let mut forced = 0;
        loop {
            if let Some(&(index, path)) = self.reached.get(self.visited) {
                self.visited += 1;
                match self.document.shared(index) {
                    // A table's entries and options are no steps of a path.
                    Item::List(span) => {
                        span.range().for_each(|at| self.visit(Place::Item(at), path))
                    }
                    _ => self.visit(Place::Shared(index as usize), path),
                }
            } else if !self.woken.is_empty() {
                let mut woken = std::mem::take(&mut self.woken);
                woken.sort_unstable_by_key(|entry| (entry.map, self.key_number(*entry), entry.at));
                woken.into_iter().for_each(|entry| self.offer(entry));
            } else if forced < self.maps.len() {
                self.force_keys(forced);
                forced += 1;
            } else {
                break;
            }
        }
    }

    #[inline]
    fn step(&mut self, path: Path, key: Item) -> Path {
        self.trail.as_mut().map_or(path, |trail| trail.extend(path, key))
    }

    /// Visits the item at an index, which lies under `key`, unless it can hold nothing.
    #[inline]
    fn visit_under(&mut self, at: usize, path: Path, key: Item) {
        use Item::{List, Lost, Map, Shared, Unsettled};
        if let Shared(_) | List(_) | Map(_) | Unsettled(..) | Lost(_) = self.document.items[at] {
            let path = self.step(path, key);
            self.visit(Place::Item(at), path);
        }
    }

    fn visit_entry(&mut self, at: usize, path: Path) {
        let key = self.document.items[at];
        self.visit_under(at, path, key);
        self.visit_under(at + 1, path, key);
    }

    fn visit(&mut self, place: Place, path: Path) {
        match item_at(self.document, place) {
            Item::Shared(index) if self.numbers[index as usize] == UNREACHED => {
                self.numbers[index as usize] = self.reached.len() as u32;
                self.reached.push((index, path));
                if !self.waiting.is_empty() {
                    self.woken.extend(self.waiting.remove(&index).unwrap_or_default());
                }
            }
            Item::List(span) => {
                span.range()
                    .zip(1..)
                    .for_each(|(at, key)| self.visit_under(at, path, Item::Int(key)));
            }
            Item::Map(span) => span.range().step_by(2).for_each(|at| self.visit_entry(at, path)),
            Item::Unsettled(span, weakness) => {
                self.stays.resize(self.document.items.len(), false);
                let map = self.maps.len();
                self.maps.push(UnsettledMap { place, weakness, path });
                for entry in span.range().step_by(2).map(|at| Entry { map, at }) {
                    match self.document.items[entry.at] {
                        // Such keys have come in no order, and the woken entries get sorted.
                        Item::Shared(key) if self.numbers[key as usize] != UNREACHED => {
                            self.woken.push(entry);
                        }
                        Item::Shared(key) => {
                            let awaited = self.awaited(Item::Shared(key)).unwrap_or(key);
                            self.waiting.entry(awaited).or_default().push(entry);
                        }
                        _ => self.offer(entry),
                    }
                }
            }
            Item::Lost(loss) => self.lost.push((loss, path)),
            _ => {}
        }
    }

    fn key_number(&self, entry: Entry) -> Option<u32> {
        let Item::Shared(key) = self.document.items[entry.at] else { return None };
        Some(self.numbers[key as usize])
    }

    /// The shared value that has yet to be reached, and without which Lua would collect `item`.
    fn awaited(&self, item: Item) -> Option<u32> {
        let document = self.document;
        let Item::Shared(index) = item else { return None };
        let record = document.shared(index);
        match document.kind(record) {
            _ if self.numbers[index as usize] != UNREACHED || matches!(record, Item::Text(_)) => {
                None
            }
            Some(word::MEMBER | word::EVENT) => None,
            Some(word::READONLY) => self.awaited(document.get(record, word::OF)),
            _ => Some(index),
        }
    }

    /// Keeps an entry and walks on from it, unless a weak side of it has not been reached.
    fn offer(&mut self, entry: Entry) {
        let UnsettledMap { weakness, path, .. } = self.maps[entry.map];
        let key = self.document.items[entry.at];
        let value = self.document.items[entry.at + 1];
        let weak = [(weakness.keys, key), (weakness.values, value)];
        let mut weak = weak.into_iter().filter_map(|(is_weak, item)| is_weak.then_some(item));
        if self.stays[entry.at] || weak.clone().any(|item| matches!(item, Item::Lost(_))) {
            return;
        }
        if let Some(awaited) = weak.find_map(|item| self.awaited(item)) {
            self.waiting.entry(awaited).or_default().push(entry);
        } else if let (Item::Lost(loss), _) | (_, Item::Lost(loss)) = (key, value) {
            let path = self.step(path, key);
            self.lost.push((loss, path));
        } else {
            self.stays[entry.at] = true;
            self.visit_entry(entry.at, path);
        }
    }

    /// Takes up the entries of a map whose keys nothing else has reached. Only their contents can
    /// tell such keys apart.
    fn force_keys(&mut self, map: usize) {
        let document = self.document;
        let Item::Unsettled(span, _) = item_at(document, self.maps[map].place) else { return };
        let entries = span.range().step_by(2).map(|at| Entry { map, at });
        let mut left: Vec<_> =
            entries.filter(|it| self.key_number(*it) == Some(UNREACHED)).collect();
        left.sort_by_cached_key(|entry| {
            [entry.at, entry.at + 1].map(|at| self.fingerprint_through(document.items[at]))
        });
        left.into_iter().for_each(|entry| self.offer(entry));
    }

    /// A number that depends on an item, or on the contents of the shared value that it is.
    fn fingerprint_through(&mut self, item: Item) -> u64 {
        let Item::Shared(index) = item else { return fingerprint(self.document, item) };
        let document = self.document;
        match self.numbers[index as usize] {
            UNREACHED => *(self.fingerprints.entry(index))
                .or_insert_with(|| fingerprint(document, document.shared(index))),
            number => number.into(),
        }
    }

    fn found(&self) -> Vec<Found> {
        let document = self.document;
        let Some(trail) = &self.trail else { return Vec::new() };
        let mut lost = self.lost.clone();
        lost.dedup();
        let describe = |(loss, path)| {
            let module = match trail.head(path)[..] {
                [Item::Text(word::MODULES), module, ..]
                | [Item::Text(word::OBJECTS), _, Item::Text(word::DATA), module, ..] => {
                    document.as_str(module).map(String::from)
                }
                _ => None,
            };
            Found {
                loss,
                module,
                path: trail.spell(path, |key, text| spell_key(document, key, text)),
            }
        };
        lost.into_iter().map(describe).collect()
    }
}

/// A number that depends on what an item holds, short of other shared values, in any order.
fn fingerprint(document: &Document, item: Item) -> u64 {
    let mix = |left: u64, right: u64| checksum([left, right].map(u64::to_le_bytes).as_flattened());
    match item {
        Item::Nil | Item::Shared(_) | Item::Lost(_) => 0,
        Item::Bool(value) => mix(1, value.into()),
        Item::Int(value) => mix(2, value as u64),
        Item::Float(value) => mix(3, value.to_bits()),
        Item::Object(id) => mix(4, id),
        Item::Text(name) | Item::Wide(name) | Item::Class(name) => checksum(document.bytes(name)),
        Item::List(span) => {
            let items = document.items[span.range()].iter();
            items.fold(5, |so_far, item| mix(so_far, fingerprint(document, *item)))
        }
        Item::Map(span) | Item::Unsettled(span, _) => {
            let entries = document.items[span.range()].as_chunks().0.iter();
            entries.fold(6, |so_far: u64, [key, value]| {
                so_far.wrapping_add(mix(fingerprint(document, *key), fingerprint(document, *value)))
            })
        }
    }
}
