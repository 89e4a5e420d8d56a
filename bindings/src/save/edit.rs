//! Changing saved objects before they are loaded.

use std::fmt;

use overlua_reflect::__private::MAX_NESTING;

use super::format::{Document, Item, Map, Name, word};

/// A value as a save has it, which is as scripts see it: a struct is a map of its fields, and a unit
/// variant is its name.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum SavedValue {
    /// `None`, or nil.
    Nil,
    /// A boolean.
    Bool(bool),
    /// An integer.
    Int(i128),
    /// A float.
    Float(f64),
    /// UTF-8 text. It also stands for a `u128` above `i128::MAX`, and for a `Duration` that a float
    /// would round.
    String(String),
    /// A string that is not UTF-8.
    Bytes(Vec<u8>),
    /// An object, alive or dead, by its id.
    Object(u64),
    /// A class, by its name.
    Class(String),
    /// A list or a tuple.
    List(Vec<SavedValue>),
    /// Keys and values: those of a struct, a map or a set.
    Map(Vec<(SavedValue, SavedValue)>),
    /// A value that an edit cannot read, such as a script's table. It is written as nil. Match it
    /// as `Other { .. }`.
    #[non_exhaustive]
    Other,
}

/// One object of a [`Save`](crate::Save), for [`Save::edit`](crate::Save::edit).
pub struct SavedObject<'a> {
    document: &'a mut Document,
    /// The shared value of each dead object, by id.
    dead: &'a Map<u64, u32>,
    id: u64,
    record: Item,
    is_removed: bool,
}

impl SavedObject<'_> {
    /// The object's id, as [`Handle::id`](crate::Handle::id) gives it.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// The name of the object's Rust class.
    pub fn class(&self) -> &str {
        self.document.str_at(self.record, word::CLASS).unwrap_or_default()
    }

    /// Has the object load as one of the Rust class with this name.
    pub fn set_class(&mut self, class: &str) {
        let class = self.document.text(class);
        self.record = with_entry(self.document, self.record, word::CLASS, Some(class));
    }

    /// The saved value of a property or a `#[save]` field. A mod's property is named `mod:name`.
    pub fn property(&self, name: &str) -> Option<SavedValue> {
        self.entry(word::PROPERTIES, name)
    }

    /// The saved value of a field that a script has set on the object.
    pub fn field(&self, name: &str) -> Option<SavedValue> {
        self.entry(word::FIELDS, name)
    }

    /// Sets a property or a `#[save]` field, whether or not the save has it.
    pub fn set_property(&mut self, name: &str, value: SavedValue) {
        let value = self.write(&value, 0);
        self.set_entry(word::PROPERTIES, name, Some(value));
    }

    /// Takes a property or a `#[save]` field out of the save, so that it loads with its default.
    pub fn remove_property(&mut self, name: &str) -> Option<SavedValue> {
        self.property(name).inspect(|_| self.set_entry(word::PROPERTIES, name, None))
    }

    /// Takes a field that a script has set out of the save, and returns its value.
    pub fn remove_field(&mut self, name: &str) -> Option<SavedValue> {
        self.field(name).inspect(|_| self.set_entry(word::FIELDS, name, None))
    }

    /// Takes the object out of the save. References to it load dead, and its children load with no
    /// parent.
    pub fn remove(&mut self) {
        self.is_removed = true;
    }

    fn entry(&self, map: Name, name: &str) -> Option<SavedValue> {
        let mut entries = self.document.named(self.document.get(self.record, map));
        entries.find(|(key, _)| *key == name).map(|(_, value)| read(self.document, value))
    }

    fn set_entry(&mut self, map: Name, name: &str, value: Option<Item>) {
        let name = self.document.name(name);
        let old = self.document.get(self.record, map);
        let new = with_entry(self.document, old, name, value);
        self.record = with_entry(self.document, self.record, map, Some(new));
    }

    fn write(&mut self, value: &SavedValue, depth: usize) -> Item {
        let start = self.document.begin();
        let mut push = |value| {
            let item = self.write(value, depth + 1);
            self.document.push(item);
        };
        match value {
            // No property can hold what lies deeper, so the load refuses the value.
            _ if depth > MAX_NESTING + 1 => Item::Nil,
            SavedValue::Nil | SavedValue::Other => Item::Nil,
            SavedValue::Bool(value) => Item::Bool(*value),
            SavedValue::Int(value) => self.document.integer(*value),
            SavedValue::Float(value) => Item::Float(*value),
            SavedValue::String(text) => self.document.text(text),
            SavedValue::Bytes(bytes) => self.document.text(bytes),
            SavedValue::Object(id) => {
                self.dead.get(id).map_or(Item::Object(*id), |it| Item::Shared(*it))
            }
            SavedValue::Class(name) => Item::Class(self.document.name(name)),
            SavedValue::List(items) => {
                items.iter().for_each(push);
                self.document.end_list(start)
            }
            SavedValue::Map(entries) => {
                entries.iter().flat_map(|(key, value)| [key, value]).for_each(&mut push);
                self.document.end_map(start)
            }
        }
    }
}

impl fmt::Debug for SavedObject<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SavedObject({}#{})", self.class(), self.id)
    }
}

fn read(document: &Document, item: Item) -> SavedValue {
    match item {
        Item::Nil => SavedValue::Nil,
        Item::Bool(value) => SavedValue::Bool(value),
        Item::Int(value) => SavedValue::Int(value.into()),
        Item::Wide(digits) => match document.as_integer(item) {
            Some(value) => SavedValue::Int(value),
            None => read(document, Item::Text(digits)),
        },
        Item::Float(value) => SavedValue::Float(value),
        Item::Text(name) => String::from_utf8(document.bytes(name).into())
            .map_or_else(|error| SavedValue::Bytes(error.into_bytes()), SavedValue::String),
        Item::Object(id) => SavedValue::Object(id),
        Item::Class(name) => {
            SavedValue::Class(String::from_utf8_lossy(document.bytes(name)).into())
        }
        Item::List(_) => {
            SavedValue::List(document.list(item).iter().map(|it| read(document, *it)).collect())
        }
        Item::Map(_) => {
            let read_entry =
                |[key, value]: &[Item; 2]| (read(document, *key), read(document, *value));
            SavedValue::Map(document.map(item).iter().map(read_entry).collect())
        }
        Item::Shared(index) => match document.shared(index) {
            text @ Item::Text(_) => read(document, text),
            _ => dead_id(document, index).map_or(SavedValue::Other, SavedValue::Object),
        },
        Item::Unsettled(..) | Item::Lost(_) => SavedValue::Other,
    }
}

fn dead_id(document: &Document, index: u32) -> Option<u64> {
    document.number_at(document.shared_of_kind(Item::Shared(index), word::DEAD)?, word::ID).ok()
}

/// A copy of a map in which `key` has this value, or is left out.
fn with_entry(document: &mut Document, map: Item, key: Name, value: Option<Item>) -> Item {
    let mut entries: Vec<_> = document.entries(map).collect();
    let position = entries.iter().position(|[other, _]| *other == Item::Text(key));
    match (position, value) {
        (Some(position), Some(value)) => entries[position][1] = value,
        (Some(position), None) => _ = entries.remove(position),
        (None, value) => entries.extend(value.map(|value| [Item::Text(key), value])),
    }
    let start = document.begin();
    entries.into_iter().flatten().for_each(|item| document.push(item));
    document.end_map(start)
}

pub(super) fn edit_objects(document: &mut Document, mut edit: impl FnMut(&mut SavedObject<'_>)) {
    let indexes = 0..document.all_shared().len() as u32;
    let dead: Map<u64, u32> = indexes.filter_map(|at| Some((dead_id(document, at)?, at))).collect();
    let mut removed = Map::default();
    let mut staying = Vec::new();
    for [key, record] in document.map(document.get(document.root, word::OBJECTS)).to_vec() {
        let id = document.as_integer(key).unwrap_or_default() as u64;
        let mut object = SavedObject { document, dead: &dead, id, record, is_removed: false };
        edit(&mut object);
        let SavedObject { record, is_removed, .. } = object;
        if is_removed {
            let class = document.get(record, word::CLASS);
            removed.insert(id, document.dead_object(id, class));
        } else {
            staying.extend([key, record]);
        }
    }
    let start = document.begin();
    staying.into_iter().for_each(|item| document.push(item));
    let objects = document.end_map(start);
    document.root = with_entry(document, document.root, word::OBJECTS, Some(objects));
    if !removed.is_empty() {
        document.replace_objects(|id| removed.get(&id).copied());
    }
}
