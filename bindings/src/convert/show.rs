//! Values as readable text.

use std::cell::Cell;

use mlua::{Function, Value};
use overlua_reflect::__private::{Data, Parts, Reflected, Remote, Values, WorldInternals};
use overlua_reflect::{Handle, Result, World};

use super::Converter;
use crate::source::{is_name, quote};
use crate::vm::{OrError, Part};

/// Deeper parts are left out, which also ends a cycle.
const MAX_DEPTH: usize = 5;
const MAX_ITEMS: usize = 100;
/// The parts of one value, at all depths together.
const MAX_PARTS: usize = 2_000;

/// A value whose line breaks are not chosen yet.
enum Shown {
    Text(String),
    /// A name, and parts that each follow a key such as `x = `.
    Group(String, Vec<(String, Shown)>),
}

/// An object is shown with its properties and script fields, and one within it only by name.
pub(crate) fn show(
    converter: &Converter,
    world: &mut World,
    value: &Value,
    width: usize,
) -> Result<String> {
    let metatable = value.as_table().map(|table| converter.vm().metatable(table)).transpose()?;
    let has_own_text = metatable.flatten().is_some_and(|meta| {
        meta.raw_get::<Value>("__tostring").is_ok_and(|function| !function.is_nil())
    });
    let printer = Printer { converter, world, left: Cell::new(MAX_PARTS) };
    let shown = converter.with_value(value, |values| match values.get(0, world)? {
        Data::Object(object) if world.is_alive(object) => printer.object(object, value).map(Some),
        Data::Foreign(_) => Ok(None),
        Data::Table(_) if has_own_text => Ok(None),
        data => Ok(Some(printer.data(data, 0))),
    })?;
    if let Some(shown) = shown {
        return Ok(shown.lay_out(0, 0, width));
    }
    let tostring: Function = converter.vm().lua().globals().raw_get("tostring").or_error()?;
    let text = converter.call(world, &tostring, value)?.pop_front().unwrap_or(Value::Nil);
    Ok(text.as_string().map(|text| text.to_string_lossy()).unwrap_or_default())
}

/// A value on one line, and an object only by name.
#[cfg(any(feature = "cli", feature = "debug"))]
pub(crate) fn show_data(converter: &Converter, world: &World, data: Data<'_>) -> String {
    Printer { converter, world, left: Cell::new(MAX_PARTS) }.data(data, 0).lay_out(0, 0, usize::MAX)
}

struct Printer<'a> {
    converter: &'a Converter,
    world: &'a World,
    left: Cell<usize>,
}

impl Printer<'_> {
    fn object(&self, object: Handle, value: &Value) -> Result<Shown> {
        let mut parts = Vec::new();
        for (index, property) in self.world.class_of(object)?.properties().enumerate() {
            let shown = match self.world.compute(object, index) {
                Ok(Some(value)) => self.data(value.as_data(), 1),
                Ok(None) => self.data(self.world.property(object, index)?.as_data(), 1),
                Err(error) => Shown::Text(format!("<{}>", error.message())),
            };
            parts.push((format!("{} = ", property.name()), shown));
        }
        let mut declared = Vec::from_iter(self.world.declared_values(object));
        declared.sort_by_key(|value| &value.property().name);
        for value in declared {
            parts.push((
                format!("{} = ", value.property().name),
                self.data(value.value().as_data(), 1),
            ));
        }
        for (name, field) in named_fields(value) {
            let read = |values: &dyn Values| Ok(self.data(values.get(0, self.world)?, 1));
            let shown = self.converter.with_value(&field, |values| read(values));
            let shown = shown.unwrap_or_else(|error| Shown::Text(format!("<{}>", error.message())));
            parts.push((self.key(Data::Bytes(name.as_bytes())), shown));
        }
        Ok(Shown::Group(self.world.label(object), parts))
    }

    fn data(&self, data: Data<'_>, depth: usize) -> Shown {
        self.left.set(self.left.get().saturating_sub(1));
        Shown::Text(match data {
            Data::Bytes(bytes) => quote(bytes),
            Data::Object(object) if !self.world.is_alive(object) => {
                self.world.label(object) + " (destroyed)"
            }
            Data::Class(class) if self.world.catalog().is_scripts(class) => {
                format!("class {}", self.world.catalog().name(class))
            }
            Data::Class(class) => {
                format!("Native.{}", self.world.registry().class_at(class).name())
            }
            Data::Foreign(remote) => format!("<{}>", remote.source.type_name(remote.index)),
            Data::Table(_) | Data::Rust(_) if depth >= MAX_DEPTH || self.left.get() == 0 => {
                "{...}".into()
            }
            Data::Table(table) => return self.table(table, depth),
            Data::Rust(value) => return self.rust(value, depth),
            scalar => scalar.describe(self.world),
        })
    }

    fn table(&self, table: Remote<'_>, depth: usize) -> Shown {
        let mut entries = Entries::default();
        let outcome = table.source.each(table.index, self.world, &mut |key, value| {
            entries.add(self, key, value, depth);
            Ok(())
        });
        match outcome {
            Ok(()) => entries.into_group(String::new()),
            Err(error) => Shown::Text(format!("<{}>", error.message())),
        }
    }

    fn rust(&self, value: &dyn Reflected, depth: usize) -> Shown {
        let mut entries = Entries::default();
        match value.as_parts() {
            Parts::Record(record) => {
                let outline = record.outline();
                let name = match outline.variant {
                    Some((_, variant)) => format!("{}.{variant}", outline.name),
                    None => outline.name.into(),
                };
                let fields = (0..outline.len).filter_map(|index| {
                    let key = outline.names.get(index).map(|name| format!("{name} = "));
                    let shown = self.data(record.field(index)?.as_data(), depth + 1);
                    Some((key.unwrap_or_default(), shown))
                });
                return Shown::Group(name, fields.collect());
            }
            Parts::List(list) => {
                (0..).map_while(|index| list.item(index)).zip(1..).for_each(|(item, position)| {
                    entries.add(self, Data::Int(position), item.as_data(), depth)
                })
            }
            Parts::Map(map) => map
                .entries()
                .for_each(|(key, value)| entries.add(self, key.as_data(), value.as_data(), depth)),
            _ => return Shown::Text(format!("<{}>", value.reflected_type())),
        }
        entries.into_group(String::new())
    }

    fn key(&self, key: Data<'_>) -> String {
        match key {
            Data::Bytes(name) if is_name(name) => format!("{} = ", String::from_utf8_lossy(name)),
            other => format!("[{}] = ", self.data(other, MAX_DEPTH).flat()),
        }
    }
}

/// The first entries of a table or a container, each with its key if that is an integer.
#[derive(Default)]
struct Entries {
    kept: Vec<(Option<i64>, String, Shown)>,
    more: usize,
}

impl Entries {
    fn add(&mut self, printer: &Printer<'_>, key: Data<'_>, value: Data<'_>, depth: usize) {
        if self.kept.len() == MAX_ITEMS {
            self.more += 1;
            return;
        }
        let position = if let Data::Int(position) = key { Some(position) } else { None };
        self.kept.push((position, printer.key(key), printer.data(value, depth + 1)));
    }

    fn into_group(mut self, name: String) -> Shown {
        self.kept.sort_by(|a, b| (a.0.is_none(), a.0, &a.1).cmp(&(b.0.is_none(), b.0, &b.1)));
        let mut parts = Vec::new();
        for ((position, key, shown), next) in self.kept.into_iter().zip(1..) {
            parts.push((if position == Some(next) { String::new() } else { key }, shown));
        }
        if self.more > 0 {
            parts.push((String::new(), Shown::Text(format!("... {} more", self.more))));
        }
        Shown::Group(name, parts)
    }
}

impl Shown {
    fn flat(&self) -> String {
        self.lay_out(0, 0, usize::MAX)
    }

    /// `used` columns of the first line are taken.
    fn lay_out(&self, indent: usize, used: usize, width: usize) -> String {
        let (name, parts) = match self {
            Self::Text(text) => return text.clone(),
            Self::Group(name, parts) => (name, parts),
        };
        let open = if name.is_empty() { "{".into() } else { format!("{name} {{") };
        if parts.is_empty() {
            return open + "}";
        }
        let flat: Vec<String> =
            parts.iter().map(|(key, part)| key.clone() + &part.flat()).collect();
        let flat = format!("{open} {} }}", flat.join(", "));
        if used + flat.chars().count() <= width {
            return flat;
        }
        let (outer, inner) = (" ".repeat(indent), indent + 2);
        let lines = parts.iter().map(|(key, part)| {
            format!("{outer}  {key}{},\n", part.lay_out(inner, inner + key.len() + 1, width))
        });
        format!("{open}\n{}{outer}}}", lines.collect::<String>())
    }
}

/// The raw fields of a table whose keys are strings, sorted.
pub(crate) fn named_fields(value: &Value) -> Vec<(String, Value)> {
    let pairs = value.as_table().into_iter().flat_map(|table| table.pairs::<Value, Value>());
    let named = pairs.flatten().filter_map(|(k, v)| Some((k.as_string()?.to_string_lossy(), v)));
    let mut fields: Vec<_> = named.collect();
    fields.sort_by(|a, b| a.0.cmp(&b.0));
    fields
}
