//! Rust's values as items. They have no identity, so each is written where it stands.

use overlua_reflect::__private::{Data, ErrorExt, MAX_NESTING, Parts, VARIANT, data_of, order};
use overlua_reflect::{Error, Reflect, Result, Value};

use super::objects::Writer;
use crate::save::format::{Document, Item, Start};

impl Writer<'_> {
    /// A value that has an opaque part is lost whole. The error does not name the value, so the
    /// caller adds that.
    #[inline]
    pub(super) fn rust_value(&mut self, data: Data<'_>) -> Result<Item> {
        self.nested_value(data, 0)
    }

    fn nested_value(&mut self, data: Data<'_>, depth: usize) -> Result<Item> {
        Ok(match data {
            Data::Nil => Item::Nil,
            Data::Bool(value) => Item::Bool(value),
            Data::Int(value) => Item::Int(value),
            Data::Float(value) => Item::Float(value),
            Data::Bytes(bytes) => self.document.text(bytes),
            Data::Object(object) => self.object(object)?,
            Data::Wide(value) => {
                let digits = value.to_string();
                if depth > 0 && digits.parse::<i128>().is_err() {
                    let predicate = format!("has {digits} in a part, where no load could read it");
                    return Err(Error::about_value(predicate));
                }
                Item::Wide(self.document.name(digits))
            }
            Data::Rust(value) => self.parts(value.as_parts(), depth)?,
            _ if let Some(pointee) = data.pointee(self.world) => {
                self.nested_value(pointee, depth)?
            }
            _ if depth == 0 => self.lose_as("an opaque value"),
            _ => self.lose_as("a value with an opaque part or an event in it"),
        })
    }

    fn parts(&mut self, parts: Parts<'_>, depth: usize) -> Result<Item> {
        let start = self.document.begin();
        let list = Document::end_list;
        let map = Document::end_plain_map;
        match parts {
            Parts::None => Ok(self.lose_as("an opaque value")),
            Parts::List(items) => self.run(
                (0..items.len()).map(|index| data_of(items.item(index))),
                start,
                list,
                depth,
            ),
            Parts::Record(record) => {
                let outline = record.outline();
                let fields = (0..outline.len).map(|index| data_of(record.field(index)));
                if outline.is_positional() && outline.variant.is_none() {
                    return self.run(fields, start, list, depth);
                }
                let variant = outline.variant.map(|(_, name)| [VARIANT, name]);
                let variant =
                    variant.into_iter().flatten().map(|text| Data::Bytes(text.as_bytes()));
                let fields =
                    fields.enumerate().flat_map(|(index, field)| [outline.key(index), field]);
                self.run(variant.chain(fields), start, map, depth)
            }
            Parts::Map(entries) => {
                let mut all: Vec<_> =
                    entries.entries().map(|(k, v)| [k.as_data(), v.as_data()]).collect();
                if !entries.is_ordered() {
                    all.sort_by(|a, b| order(a[0], b[0]));
                }
                self.run(all.into_iter().flatten(), start, map, depth)
            }
            Parts::Plain(plain) => match &*plain.to_value()? {
                Value::Class(class) => Ok(Item::Class(self.document.name(class.name()))),
                Value::List(items) => self.run(items.iter().map(Value::data), start, list, depth),
                Value::Map(entries) => {
                    let parts = entries.iter().flat_map(|(key, value)| [key.data(), value.data()]);
                    self.run(parts, start, map, depth)
                }
                scalar => self.nested_value(scalar.data(), depth + 1),
            },
        }
    }

    /// Writes the items of a list, or the keys and values of a map, and ends it with `end`.
    #[inline]
    fn run<'d>(
        &mut self,
        parts: impl Iterator<Item = Data<'d>>,
        start: Start,
        end: fn(&mut Document, Start) -> Item,
        depth: usize,
    ) -> Result<Item> {
        if depth >= MAX_NESTING {
            return Err(Error::about_value(format_args!("nests more than {MAX_NESTING} deep")));
        }
        for part in parts {
            let item = self.nested_value(part, depth + 1)?;
            if let Item::Lost(_) = item {
                self.document.abandon(start);
                return Ok(item);
            }
            self.document.push(item);
        }
        Ok(end(&mut self.document, start))
    }
}
