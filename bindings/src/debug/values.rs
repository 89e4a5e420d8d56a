//! Values as the client shows them: one line each, and parts that it can open.

use mlua::{Function, Table, Value};
use overlua_override::WorldOverrides;
use overlua_reflect::__private::{Data, Parts, Values, WorldInternals};
use overlua_reflect::{Handle, Result, World};

use super::Program;
use crate::convert::show::show_data;
use crate::source::{is_name, quote};
use crate::vm::OrError;

/// How many entries of one container are listed.
pub(super) const MOST_ENTRIES: usize = 1000;

/// How many bytes of one string are shown.
const MOST_BYTES: usize = 10_000;

pub(super) struct Summary {
    pub(super) text: String,
    pub(super) has_parts: bool,
}

/// One part of a table, a view or an object.
pub(super) struct Entry {
    pub(super) name: String,
    pub(super) key: Value,
    pub(super) value: Result<Value>,
}

impl Program {
    /// No script runs for this.
    pub(super) fn summary(&self, world: &World, value: &Value) -> Summary {
        let describe = |data: Data<'_>| match data {
            Data::Bytes(bytes) if bytes.len() > MOST_BYTES => {
                (format!("{}... ({} bytes)", quote(&bytes[..MOST_BYTES]), bytes.len()), false)
            }
            Data::Bytes(bytes) => (quote(bytes), false),
            Data::Object(object) if world.is_alive(object) => (world.label(object), true),
            Data::Object(object) => (world.label(object) + " (destroyed)", false),
            Data::Class(class) => (format!("class {}", world.catalog().name(class)), false),
            Data::Rust(rust) => {
                let has_parts = !matches!(rust.as_parts(), Parts::None | Parts::Plain(_));
                (rust.reflected_type().to_string(), has_parts)
            }
            Data::Table(_) => ("table".to_owned(), true),
            Data::Foreign(remote) => match value {
                Value::Function(function) => (describe_function(function), false),
                _ => {
                    let has_parts = self.iterator_of(value).is_ok_and(|found| found.is_some());
                    (remote.source.type_name(remote.index).to_string(), has_parts)
                }
            },
            scalar => (scalar.describe(world), false),
        };
        let described = self.converter().with_value(value, |all| Ok(describe(all.get(0, world)?)));
        let (text, has_parts) =
            described.unwrap_or_else(|error| (format!("<{}>", error.message()), false));
        Summary { text, has_parts }
    }

    /// A summary in which a value such as an error or a timer describes itself.
    pub(super) fn row_summary(&self, world: &mut World, value: &Value) -> Summary {
        let summary = self.summary(world, value);
        let is_foreign = |all: &dyn Values| Ok(matches!(all.get(0, world)?, Data::Foreign(_)));
        let is_foreign = self.converter().with_value(value, |all| is_foreign(all));
        if !is_foreign.unwrap_or(false) {
            return summary;
        }
        let name = || self.vm().metatable(value).ok()??.raw_get("__name").ok();
        Summary {
            text: self.own_text(world, value).or_else(name).unwrap_or(summary.text),
            ..summary
        }
    }

    /// A value with its parts on one line, for where the client cannot open it.
    pub(super) fn whole_text(&self, world: &mut World, value: &Value) -> String {
        let whole = self.converter().with_value(value, |all| {
            Ok(match all.get(0, world)? {
                data @ (Data::Table(_) | Data::Rust(_)) => {
                    Some(show_data(self.converter(), world, data))
                }
                _ => None,
            })
        });
        match whole.ok().flatten() {
            Some(whole) if value.is_table() => self.own_text(world, value).unwrap_or(whole),
            Some(whole) => whole,
            None => self.row_summary(world, value).text,
        }
    }

    /// What a value's `__tostring` gives.
    fn own_text(&self, world: &mut World, value: &Value) -> Option<String> {
        let describe: Function = self.vm().metatable(value).ok()??.raw_get("__tostring").ok()?;
        let text = self.drive(world, "text", (describe, value)).ok()?.pop_front()?;
        let bytes = text.as_string()?.as_bytes();
        Some(String::from_utf8_lossy(&bytes[..bytes.len().min(MOST_BYTES)]).into_owned())
    }

    /// The live object that a value stands for.
    pub(super) fn object_of(&self, world: &World, value: &Value) -> Option<Handle> {
        let object = self.converter().with_value(value, |values| match values.get(0, world)? {
            Data::Object(object) => Ok(world.is_alive(object).then_some(object)),
            _ => Ok(None),
        });
        object.ok().flatten()
    }

    /// A value's `__pairs`.
    fn iterator_of(&self, value: &Value) -> Result<Option<Function>> {
        let metatable = self.vm().metatable(value)?;
        Ok(metatable.and_then(|metatable| metatable.raw_get("__pairs").ok()))
    }

    /// An object's properties, those that Rust declares first.
    pub(super) fn properties(
        &self,
        world: &mut World,
        object: Handle,
        value: &Value,
    ) -> Result<Vec<Entry>> {
        let class = world.class_of(object)?;
        let mut names: Vec<String> = class.properties().map(|p| p.name().to_owned()).collect();
        let mut declared: Vec<String> =
            world.declared_values(object).iter().map(|v| v.property().name.to_string()).collect();
        declared.sort();
        names.append(&mut declared);
        let entry = |name: String| {
            let key = Value::String(self.vm().lua().create_string(&name).or_error()?);
            let read = self.drive(world, "get", (value, &key));
            let value = read.map(|mut results| results.pop_front().unwrap_or(Value::Nil));
            Ok(Entry { name, key, value })
        };
        names.into_iter().map(entry).collect()
    }

    /// The first entries of a table or a view, or an object's script fields, and whether it has
    /// more. Numbers come first.
    pub(super) fn entries(&self, world: &mut World, value: &Value) -> Result<(Vec<Entry>, bool)> {
        let is_object = self.object_of(world, value).is_some();
        let mut pairs: Vec<(Value, Value)> = Vec::new();
        if let Some(iterate) = self.iterator_of(value)?.filter(|_| !is_object) {
            let results = self.drive(world, "entries", (value, iterate, MOST_ENTRIES + 1))?;
            let (all, count): (Table, usize) = self.vm().lua().unpack_multi(results).or_error()?;
            for at in 0..count {
                let get = |offset| all.raw_get(2 * at + offset).or_error();
                pairs.push((get(1)?, get(2)?));
            }
        } else if let Value::Table(table) = value {
            let all = table.pairs::<Value, Value>().take(MOST_ENTRIES + 1);
            pairs = all.collect::<mlua::Result<_>>().or_error()?;
        }
        let has_more = pairs.len() > MOST_ENTRIES;
        pairs.truncate(MOST_ENTRIES);
        let entry =
            |(key, value)| Entry { name: self.key_name(world, &key), key, value: Ok(value) };
        let mut entries: Vec<Entry> = pairs.into_iter().map(entry).collect();
        // A view has its own order.
        if value.is_table() {
            entries.sort_by_cached_key(|entry| {
                (entry.key.as_integer().is_none(), entry.key.as_integer(), entry.name.clone())
            });
        }
        Ok((entries, has_more))
    }

    /// No two keys of a table get the same name, since the client sets values by name.
    fn key_name(&self, world: &World, key: &Value) -> String {
        let text = self.summary(world, key).text;
        match key {
            Value::String(name) if is_name(&name.as_bytes()) => name.to_string_lossy(),
            Value::String(name) if name.as_bytes().len() <= MOST_BYTES => format!("[{text}]"),
            _ if key.to_pointer().is_null() => format!("[{text}]"),
            _ => format!("[{text} {:p}]", key.to_pointer()),
        }
    }
}

/// Each overridden function of an object, with its layers from the top.
pub(super) fn layers(world: &World, object: Handle) -> Result<Vec<(String, String)>> {
    let mut functions = indexmap::IndexMap::<String, String>::new();
    for layer in world.overrides_on(object)? {
        *functions.entry(layer.function().into()).or_default() += &format!("{} > ", layer.layer());
    }
    Ok(functions.into_iter().map(|(name, layers)| (name, layers + "native")).collect())
}

fn describe_function(function: &Function) -> String {
    let info = function.info();
    match (info.source.as_ref().and_then(|chunk| chunk.strip_prefix('@')), info.line_defined) {
        (Some(file), Some(line)) => format!("function at {file}:{line}"),
        _ => "function".into(),
    }
}
