//! The paths from the root of a document to its values, such as `objects[3].fields.prey`.

use std::fmt::Write;

use super::{Document, Item};

/// A longer path is shown by this many steps from each of its ends.
const SHOWN: usize = 8;

/// A path that a [`Trail`] has.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Path(u32);

impl Path {
    pub(super) const ROOT: Self = Self(0);
}

#[derive(Clone, Copy)]
struct Step<K> {
    key: K,
    before: Path,
    /// The first [`SHOWN`] steps, so that spelling a long path takes no longer than a short one.
    head: Path,
    depth: usize,
}

/// Paths that share their beginnings. `K` is a key.
pub(super) struct Trail<K>(Vec<Step<K>>);

impl<K: Copy> Trail<K> {
    pub(super) fn new() -> Self {
        Self(Vec::new())
    }

    fn last(&self, path: Path) -> Option<&Step<K>> {
        self.0.get(path.0.checked_sub(1)? as usize)
    }

    pub(super) fn extend(&mut self, before: Path, key: K) -> Path {
        let path = Path(self.0.len() as u32 + 1);
        let long = self.last(before).filter(|last| last.depth >= SHOWN);
        let head = long.map_or(path, |last| last.head);
        let depth = self.last(before).map_or(1, |last| last.depth + 1);
        self.0.push(Step { key, before, head, depth });
        path
    }

    /// The last `count` keys of a path, in order.
    fn tail(&self, path: Path, count: usize) -> Vec<K> {
        let steps = std::iter::successors(self.last(path), |step| self.last(step.before));
        let mut keys: Vec<K> = steps.take(count).map(|step| step.key).collect();
        keys.reverse();
        keys
    }

    /// The first few keys of a path.
    pub(super) fn head(&self, path: Path) -> Vec<K> {
        self.last(path).map(|last| self.tail(last.head, SHOWN)).unwrap_or_default()
    }

    pub(super) fn spell(&self, path: Path, spell_key: impl Fn(K, &mut String)) -> String {
        let depth = self.last(path).map_or(0, |last| last.depth);
        let mut text = String::new();
        self.head(path).into_iter().for_each(|key| spell_key(key, &mut text));
        if depth > 2 * SHOWN {
            _ = write!(text, ".({} more)", depth - 2 * SHOWN);
        }
        let rest = depth.saturating_sub(SHOWN).min(SHOWN);
        self.tail(path, rest).into_iter().for_each(|key| spell_key(key, &mut text));
        text
    }
}

/// Adds one step to the text of a path.
pub(super) fn spell_key(document: &Document, key: Item, text: &mut String) {
    let is_word = |name: &&str| {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
        name.len() <= 64
            && name.bytes().all(is_plain)
            && name.starts_with(|first: char| !first.is_ascii_digit())
    };
    _ = match document.as_str(key).filter(is_word) {
        Some(name) if text.is_empty() => write!(text, "{name}"),
        Some(name) => write!(text, ".{name}"),
        None => write!(text, "[{}]", describe(document, key)),
    };
}

/// The text of a short path that starts at `root`.
pub(crate) fn spell_path(document: &Document, root: &str, keys: &[Item]) -> String {
    let mut text = root.to_owned();
    keys.iter().take(2 * SHOWN).for_each(|key| spell_key(document, *key, &mut text));
    text
}

/// A value in a few words.
pub(super) fn describe(document: &Document, item: Item) -> String {
    const LONGEST: usize = 64;
    let text = |name| {
        let bytes = document.bytes(name);
        let more = if bytes.len() > LONGEST { "..." } else { "" };
        format!("{}{more}", String::from_utf8_lossy(&bytes[..bytes.len().min(LONGEST)]))
    };
    match item {
        Item::Nil => "nil".into(),
        Item::Bool(value) => value.to_string(),
        Item::Int(value) => value.to_string(),
        Item::Float(value) => format!("{value:?}"),
        Item::Wide(digits) => text(digits),
        Item::Text(name) => format!("{:?}", text(name)),
        Item::Class(name) => format!("class {}", text(name)),
        Item::Object(id) => format!("object #{id}"),
        Item::Shared(index) => match document.shared(index) {
            Item::Text(name) => format!("{:?}", text(name)),
            record => document.kind(record).map_or("table".into(), text),
        },
        Item::List(_) | Item::Map(_) | Item::Unsettled(..) => "{...}".into(),
        Item::Lost(_) => "unsaved value".into(),
    }
}
