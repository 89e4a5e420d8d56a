//! A save as JSON, for people and their tools to read.

use serde::ser::{Error, SerializeMap};
use serde::{Serialize, Serializer};

use super::{Document, Host, Item, decode_one, word};

/// A whole save.
pub(crate) struct Json<'a>(pub(crate) &'a Document, pub(crate) &'a Host);

struct Value<'a>(&'a Document, Item);

struct Values<'a>(&'a Document, &'a [Item]);

/// The objects, under their ids.
struct Objects<'a>(&'a Document, Item);

struct HostState<'a>(&'a Host);

impl Serialize for Json<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(document, host) = *self;
        let mut map = serializer.serialize_map(None)?;
        for [key, value] in document.map(document.root) {
            let name = document.as_str(*key).unwrap_or_default();
            match key {
                Item::Text(word::OBJECTS) => {
                    map.serialize_entry(name, &Objects(document, *value))?
                }
                _ => map.serialize_entry(name, &Value(document, *value))?,
            }
        }
        map.serialize_entry("shared", &Values(document, document.all_shared()))?;
        map.serialize_entry("host", &HostState(host))?;
        map.end()
    }
}

impl Serialize for Objects<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(document, objects) = *self;
        serializer.collect_map(document.map(objects).iter().map(|[id, object]| {
            (document.as_integer(*id).unwrap_or_default().to_string(), Value(document, *object))
        }))
    }
}

impl Serialize for HostState<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        for (name, bytes) in self.0 {
            let document = decode_one(bytes).map_err(S::Error::custom)?;
            map.serialize_entry(name, &Value(&document, document.root))?;
        }
        map.end()
    }
}

impl Serialize for Values<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.1.iter().map(|item| Value(self.0, *item)))
    }
}

/// What JSON has no type for is an object with one key, which starts with `$`.
fn special<S: Serializer>(
    serializer: S,
    key: &str,
    value: impl Serialize,
) -> Result<S::Ok, S::Error> {
    serializer.collect_map([(key, value)])
}

impl Serialize for Value<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(document, item) = *self;
        let lossy = |name| String::from_utf8_lossy(document.bytes(name));
        match item {
            Item::Bool(value) => serializer.serialize_bool(value),
            Item::Int(value) => serializer.serialize_i64(value),
            Item::Float(value) if value.is_finite() => serializer.serialize_f64(value),
            Item::Float(value) => special(serializer, "$float", value.to_string()),
            Item::Wide(digits) => special(serializer, "$integer", lossy(digits)),
            Item::Text(name) => match document.as_str(item) {
                Some(text) => serializer.serialize_str(text),
                None => special(serializer, "$bytes", document.bytes(name)),
            },
            Item::Class(name) => special(serializer, "$class", lossy(name)),
            Item::Object(id) => special(serializer, "$object", id),
            Item::Shared(index) => special(serializer, "$shared", index),
            Item::List(_) => Values(document, document.list(item)).serialize(serializer),
            Item::Map(_) => {
                let entries = document.map(item);
                let is_name = |key| document.as_str(key).is_some_and(|name| !name.starts_with('$'));
                if entries.iter().all(|[key, _]| is_name(*key)) {
                    let named = document.named(item);
                    return serializer
                        .collect_map(named.map(|(name, it)| (name, Value(document, it))));
                }
                let pairs = entries.iter().map(|entry| Values(document, entry));
                special(serializer, "$map", pairs.collect::<Vec<_>>())
            }
            Item::Nil | Item::Unsettled(..) | Item::Lost(_) => serializer.serialize_none(),
        }
    }
}
