//! A save in memory: a shallow tree, beside a list of the values that have an identity.
//!
//! Tables, and whatever else can be shared or lie in a cycle, are entries of that list and are
//! referred to by index. So no walk of a document recurses deeper than one entry's own nesting.

use std::cmp::Ordering;
use std::ops::Range;

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use overlua_reflect::Result;

use super::damaged;

/// A string of one document. Equal strings have the same one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Name(u32);

impl Name {
    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

macro_rules! words {
    ($($constant:ident = $text:literal,)*) => {
        /// The format's own keys and kinds, which are the first strings of every document.
        pub(crate) mod word {
            use super::Name;

            #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
            enum Index { $($constant,)* }

            $(pub(crate) const $constant: Name = Name(Index::$constant as u32);)*
            pub(super) const ALL: &[&str] = &[$($text,)*];
        }
    };
}

words! {
    ABOVE = "above", ABSENT = "absent", BOUND = "bound", ADDER = "adder", BY = "by", CHILDREN = "children", CLASS = "class",
    CLASSES = "classes", CLOCKS = "clocks", COPY = "copy", DATA = "data", DEAD = "dead",
    ENTERED = "entered", EVENT = "event", EXCLUDED = "excluded", FIELDS = "fields",
    FIELD_MAKERS = "field_makers", FILE = "file", FUNCTION = "function", GAME = "game",
    GLOBAL = "global", HOOK = "hook", HOST = "host", ID = "id", ITERATIONS = "iterations", KEY = "key",
    KIND = "kind", LAST_ID = "last_id", LAYER = "layer", LAYERS = "layers",
    LIFETIME = "lifetime", LIST = "list", LISTENERS = "listeners", LOAD_ORDER = "load_order",
    MEMBER = "member", METATABLE = "metatable", METHOD = "method", MODS = "mods",
    MODULE = "module", MODULES = "modules", NOW = "now", NO_OWNER = "no_owner",
    OBJECT = "object", OBJECTS = "objects", OF = "of", OWN = "own", OWNER = "owner",
    PART = "part", PATCH = "patch", PATH = "path", PAUSED = "paused", PERIOD = "period",
    PLACE = "place", PRIORITY = "priority", PROPERTIES = "properties", PROPERTY = "property",
    QUEUED = "queued", RANDOM = "random", READONLY = "readonly", REAL = "real",
    REFLECTED = "reflected", REMAINING = "remaining", RESTORE = "restore",
    ROUNDING = "rounding", RUNNING = "running", RUNS = "runs", SCALE = "scale",
    SCRIPT_CLASSES = "script_classes", SET_BY = "set_by", SHARED = "shared", SPAWNS = "spawns", STARTED = "started",
    STATE = "state", SURVIVORS = "survivors", SUSPENDED = "suspended", TAG = "tag",
    TASK = "task", TEXT = "text", TIMER = "timer", TIMERS = "timers", TYPE = "type",
    VALUE = "value", VERSION = "version", VIEW = "view",
}

/// A run of a document's items.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Span {
    start: u32,
    length: u32,
}

impl Span {
    pub(super) fn range(self) -> Range<usize> {
        self.start as usize..self.start as usize + self.length as usize
    }

    pub(super) fn shortened(self, length: usize) -> Self {
        Self { length: length as u32, ..self }
    }
}

/// Which side of a table's entries keeps nothing alive.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Weakness {
    pub(crate) keys: bool,
    pub(crate) values: bool,
}

/// One value of a document.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Item {
    Nil,
    Bool(bool),
    Int(i64),
    /// An integer beyond `i64`, in decimal.
    Wide(Name),
    Float(f64),
    /// A string, which need not be UTF-8.
    Text(Name),
    Class(Name),
    /// A saved object, by id.
    Object(u64),
    /// An entry of the shared values.
    Shared(u32),
    List(Span),
    /// Keys and values in turn.
    Map(Span),
    /// Until [`renumber`](super::renumber): a map whose entries it must order or weed out.
    Unsettled(Span, Weakness),
    /// Until [`renumber`](super::renumber): a value that cannot be saved, by the index of its loss.
    Lost(u32),
}

impl Item {
    /// A flag that a record leaves out unless it is set.
    pub(crate) fn flag(is_set: bool) -> Self {
        if is_set { Self::Bool(true) } else { Self::Nil }
    }

    pub(crate) fn count(count: usize) -> Self {
        Self::Int(count as i64)
    }

    pub(crate) fn is_set(self) -> bool {
        self == Self::Bool(true)
    }

    pub(crate) fn is_nil(self) -> bool {
        matches!(self, Self::Nil)
    }
}

/// Where a list or a map that is being written has begun.
#[derive(Clone, Copy)]
pub(crate) struct Start(usize);

/// Invariant: each `Shared` is an index of `shared`, and each span and name is this document's.
#[derive(Clone)]
pub(crate) struct Document {
    names: IndexSet<Box<[u8]>, RandomState>,
    pub(super) items: Vec<Item>,
    pub(super) shared: Vec<Item>,
    pub(crate) root: Item,
    /// The items of the lists and maps that are being written, the innermost last.
    open: Vec<Item>,
}

impl Document {
    pub(crate) fn new() -> Self {
        let names = word::ALL.iter().map(|text| text.as_bytes().into()).collect();
        Self { names, items: Vec::new(), shared: Vec::new(), root: Item::Nil, open: Vec::new() }
    }

    pub(crate) fn name(&mut self, text: impl AsRef<[u8]>) -> Name {
        let text = text.as_ref();
        let index = self.names.get_index_of(text);
        Name(index.unwrap_or_else(|| self.names.insert_full(text.into()).0) as u32)
    }

    pub(crate) fn text(&mut self, text: impl AsRef<[u8]>) -> Item {
        Item::Text(self.name(text))
    }

    pub(crate) fn integer(&mut self, value: i128) -> Item {
        i64::try_from(value).map_or_else(|_| Item::Wide(self.name(value.to_string())), Item::Int)
    }

    pub(crate) fn begin(&self) -> Start {
        Start(self.open.len())
    }

    /// Adds an item to the innermost list, or a key or a value to the innermost map.
    #[inline]
    pub(crate) fn push(&mut self, item: Item) {
        self.open.push(item);
    }

    /// Adds an entry to the innermost map, unless its value is nil.
    #[inline]
    pub(crate) fn field(&mut self, key: Name, value: Item) {
        if !value.is_nil() {
            self.open.extend([Item::Text(key), value]);
        }
    }

    /// Adds a string under a key, if there is one.
    pub(crate) fn text_field<'a>(&mut self, key: Name, text: impl Into<Option<&'a str>>) {
        let value = text.into().map_or(Item::Nil, |text| self.text(text));
        self.field(key, value);
    }

    /// Takes back what has been added since `start`.
    pub(crate) fn take(&mut self, start: Start) -> Vec<Item> {
        self.open.split_off(start.0)
    }

    /// Drops what has been added since `start`.
    pub(crate) fn abandon(&mut self, start: Start) {
        self.open.truncate(start.0);
    }

    #[inline]
    fn close(&mut self, start: Start) -> Span {
        let first = self.items.len();
        self.items.extend_from_slice(&self.open[start.0..]);
        self.open.truncate(start.0);
        let end = u32::try_from(self.items.len()).expect("a save has fewer than 2^32 values");
        Span { start: first as u32, length: end - first as u32 }
    }

    pub(crate) fn end_list(&mut self, start: Start) -> Item {
        Item::List(self.close(start))
    }

    #[inline]
    pub(crate) fn end_map(&mut self, start: Start) -> Item {
        if self.open[start.0..].iter().any(|item| matches!(item, Item::Lost(_))) {
            return Item::Unsettled(self.close(start), Weakness::default());
        }
        Item::Map(self.close(start))
    }

    /// Ends a map that has no value which is lost.
    #[inline]
    pub(crate) fn end_plain_map(&mut self, start: Start) -> Item {
        Item::Map(self.close(start))
    }

    /// Ends a list or a map with `end`, or gives nil if it is empty.
    pub(crate) fn end_some(&mut self, start: Start, end: fn(&mut Self, Start) -> Item) -> Item {
        if self.open.len() == start.0 { Item::Nil } else { end(self, start) }
    }

    /// Ends a map whose entries came in no fixed order.
    pub(crate) fn end_sorted(&mut self, start: Start) -> Item {
        self.sort(start);
        self.end_map(start)
    }

    /// Ends the entries of a Lua table. Those of a sequence become a list.
    pub(crate) fn end_table(&mut self, start: Start, weakness: Weakness) -> Item {
        self.sort(start);
        let entries = self.open[start.0..].as_chunks().0;
        let is_open = |[key, value]: &[Item; 2]| {
            matches!(key, Item::Shared(_) | Item::Lost(_)) || matches!(value, Item::Lost(_))
        };
        if weakness != Weakness::default() || entries.iter().any(is_open) {
            return Item::Unsettled(self.close(start), weakness);
        }
        match compact_sequence(&mut self.open[start.0..]) {
            Some(length) => {
                self.open.truncate(start.0 + length);
                self.end_list(start)
            }
            None => Item::Map(self.close(start)),
        }
    }

    /// Sorts the entries that have been added since `start`.
    pub(crate) fn sort(&mut self, start: Start) {
        let names = &self.names;
        let rank = |item: &Item| match item {
            Item::Bool(_) => 0,
            Item::Int(_) => 1,
            Item::Float(_) => 2,
            Item::Text(_) => 3,
            Item::Object(_) => 4,
            Item::Class(_) => 5,
            _ => 6,
        };
        let order = |[left, _]: &[Item; 2], [right, _]: &[Item; 2]| -> Ordering {
            match (left, right) {
                (Item::Text(a), Item::Text(b)) | (Item::Class(a), Item::Class(b)) => {
                    names[a.index()].cmp(&names[b.index()])
                }
                (Item::Int(a), Item::Int(b)) => a.cmp(b),
                (Item::Bool(a), Item::Bool(b)) => a.cmp(b),
                (Item::Float(a), Item::Float(b)) => a.total_cmp(b),
                (Item::Object(a), Item::Object(b)) => a.cmp(b),
                _ => rank(left).cmp(&rank(right)),
            }
        };
        self.open[start.0..].as_chunks_mut().0.sort_unstable_by(order);
    }

    /// A list of strings, or nil for none.
    pub(crate) fn texts(&mut self, texts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Item {
        let start = self.begin();
        for text in texts {
            let item = self.text(text);
            self.push(item);
        }
        self.end_some(start, Self::end_list)
    }

    /// Begins a shared value that is no table.
    pub(crate) fn begin_kind(&mut self, kind: Name) -> Start {
        let start = self.begin();
        self.field(word::KIND, Item::Text(kind));
        start
    }

    /// Adds a shared value, which [`set_shared`](Self::set_shared) may give its contents later.
    pub(crate) fn share(&mut self, value: Item) -> u32 {
        self.shared.push(value);
        self.shared.len() as u32 - 1
    }

    pub(crate) fn end_shared(&mut self, start: Start) -> Item {
        let record = self.end_map(start);
        Item::Shared(self.share(record))
    }

    pub(crate) fn set_shared(&mut self, index: u32, value: Item) {
        self.shared[index as usize] = value;
    }

    /// Adds the shared value of a dead object.
    pub(crate) fn dead_object(&mut self, id: u64, class: Item) -> Item {
        let start = self.begin_kind(word::DEAD);
        self.field(word::ID, Item::Int(id.cast_signed()));
        self.field(word::CLASS, class);
        self.end_shared(start)
    }

    /// Replaces each reference to an object for which `replacement` gives another item.
    pub(crate) fn replace_objects(&mut self, replacement: impl Fn(u64) -> Option<Item>) {
        for item in &mut self.items {
            if let Item::Object(id) = *item {
                *item = replacement(id).unwrap_or(*item);
            }
        }
    }
}

/// If the keys of sorted entries are 1, 2 and so on, moves the values to the front and counts them.
pub(super) fn compact_sequence(entries: &mut [Item]) -> Option<usize> {
    let length = entries.len() / 2;
    let is_position =
        |index: usize| matches!(entries[2 * index], Item::Int(key) if key == index as i64 + 1);
    if length == 0 || !(0..length).all(is_position) {
        return None;
    }
    (0..length).for_each(|index| entries[index] = entries[2 * index + 1]);
    Some(length)
}

/// Reading. A document may have come from any file, so nothing here trusts its shape.
impl Document {
    #[inline]
    pub(crate) fn bytes(&self, name: Name) -> &[u8] {
        &self.names[name.index()]
    }

    pub(crate) fn find_name(&self, text: &[u8]) -> Option<Name> {
        self.names.get_index_of(text).map(|index| Name(index as u32))
    }

    /// The name in each reference to a class.
    pub(crate) fn class_references(&self) -> impl Iterator<Item = Name> {
        self.items
            .iter()
            .filter_map(|item| if let Item::Class(name) = item { Some(*name) } else { None })
    }

    pub(crate) fn name_count(&self) -> usize {
        self.names.len()
    }

    #[inline]
    pub(crate) fn shared(&self, index: u32) -> Item {
        self.shared[index as usize]
    }

    pub(crate) fn all_shared(&self) -> &[Item] {
        &self.shared
    }

    /// The record that `item` refers to, if that is a shared value of this kind.
    pub(crate) fn shared_of_kind(&self, item: Item, kind: Name) -> Option<Item> {
        let Item::Shared(index) = item else { return None };
        Some(self.shared(index)).filter(|record| self.kind(*record) == Some(kind))
    }

    /// The kind of a shared value that is no table or string.
    pub(crate) fn kind(&self, record: Item) -> Option<Name> {
        if let Item::Text(kind) = self.get(record, word::KIND) { Some(kind) } else { None }
    }

    /// The items of a list. Anything else has none.
    #[inline]
    pub(crate) fn list(&self, item: Item) -> &[Item] {
        if let Item::List(span) = item { &self.items[span.range()] } else { &[] }
    }

    /// The entries of a map. Anything else has none.
    #[inline]
    pub(crate) fn map(&self, item: Item) -> &[[Item; 2]] {
        if let Item::Map(span) = item { self.items[span.range()].as_chunks().0 } else { &[] }
    }

    /// The keys and values of a map or a list.
    pub(crate) fn entries(&self, item: Item) -> impl Iterator<Item = [Item; 2]> + Clone {
        let items = self.list(item).iter().zip(1..).map(|(item, key)| [Item::Int(key), *item]);
        items.chain(self.map(item).iter().copied())
    }

    /// The value of a record's field, or nil.
    #[inline]
    pub(crate) fn get(&self, record: Item, key: Name) -> Item {
        let is_key = |[other, _]: &&[Item; 2]| matches!(other, Item::Text(name) if *name == key);
        self.map(record).iter().find(is_key).map_or(Item::Nil, |[_, value]| *value)
    }

    pub(crate) fn as_str(&self, item: Item) -> Option<&str> {
        let Item::Text(name) = item else { return None };
        str::from_utf8(self.bytes(name)).ok()
    }

    pub(crate) fn as_integer(&self, item: Item) -> Option<i128> {
        match item {
            Item::Int(value) => Some(value.into()),
            Item::Wide(digits) => self.as_str(Item::Text(digits))?.parse().ok(),
            _ => None,
        }
    }

    /// The entries of a map whose keys are names.
    pub(crate) fn named(&self, map: Item) -> impl Iterator<Item = (&str, Item)> {
        self.map(map).iter().filter_map(|[key, value]| Some((self.as_str(*key)?, *value)))
    }

    /// A field that must be text.
    pub(crate) fn str_at(&self, record: Item, key: Name) -> Result<&str> {
        self.as_str(self.get(record, key)).ok_or_else(|| self.bad_field(key))
    }

    /// A field that must be an integer of this type. Left out, it is zero.
    pub(crate) fn number_at<T: TryFrom<i128>>(&self, record: Item, key: Name) -> Result<T> {
        let item = self.get(record, key);
        let value = if item.is_nil() { Some(0) } else { self.as_integer(item) };
        value.and_then(|value| T::try_from(value).ok()).ok_or_else(|| self.bad_field(key))
    }

    #[cold]
    pub(crate) fn bad_field(&self, key: Name) -> overlua_reflect::Error {
        let key = String::from_utf8_lossy(self.bytes(key));
        damaged(format_args!("a `{key}` is missing or has no valid value"))
    }
}
