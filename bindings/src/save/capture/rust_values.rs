//! Rust's values as items. They have no identity, so each is written where it stands.

use std::borrow::Cow;

use overlua_reflect::__private::{
    Data, ErrorExt, MAX_NESTING, Parts, Plain, Reflected, Unseen, VARIANT, order,
};
use overlua_reflect::{Error, Reflect, Result, Value};

use super::objects::Writer;
use crate::save::Loss;
use crate::save::format::{Document, Item, Start};

/// A value, and what scripts do not see of it.
type Exact<'a> = (Data<'a>, Option<Unseen>);

fn exact(value: Option<&dyn Reflected>) -> Exact<'_> {
    value.map_or((Data::Nil, None), |value| (value.as_data(), value.as_unseen()))
}

impl Writer<'_> {
    /// A value that has an opaque part is lost whole. The error does not name the value, so the
    /// caller adds that. `path` names it in a loss that leaves the rest of it saved.
    #[inline]
    pub(super) fn rust_value(
        &mut self,
        value: &dyn Reflected,
        path: impl FnOnce() -> String,
    ) -> Result<Item> {
        self.has_some_nil = false;
        let item = self.exact_value(exact(Some(value)), 0)?;
        if self.has_some_nil && !matches!(item, Item::Lost(_)) {
            let reason = "has a `Some(None)` or the like, which loads as `None`";
            self.losses.push(Loss::new(path(), reason));
        }
        Ok(item)
    }

    /// Like [`rust_value`](Self::rust_value), for a value that has no more than scripts see.
    #[inline]
    pub(super) fn plain_value(&mut self, data: Data<'_>) -> Result<Item> {
        self.nested_value(data, 0)
    }

    #[inline]
    fn exact_value(&mut self, (data, unseen): Exact<'_>, depth: usize) -> Result<Item> {
        match unseen {
            Some(Unseen::Duration(span)) => {
                let text = format!("{}.{:09}s", span.as_secs(), span.subsec_nanos());
                return Ok(self.document.text(&*text));
            }
            Some(Unseen::SomeNil) => self.has_some_nil = true,
            None => {}
        }
        self.nested_value(data, depth)
    }

    fn nested_value(&mut self, data: Data<'_>, depth: usize) -> Result<Item> {
        Ok(match data {
            Data::Nil => Item::Nil,
            Data::Bool(value) => Item::Bool(value),
            Data::Int(value) => Item::Int(value),
            Data::Float(value) => Item::Float(value),
            Data::Bytes(bytes) => self.document.text(bytes),
            Data::Object(object) => self.object(object)?,
            Data::Wide(value) => Item::Wide(self.document.name(value.to_string())),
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
            Parts::List(items) => {
                self.run((0..items.len()).map(|index| exact(items.item(index))), start, list, depth)
            }
            Parts::Record(record) => {
                let outline = record.outline();
                let fields = (0..outline.len).map(|index| exact(record.field(index)));
                if outline.is_positional() && outline.variant.is_none() {
                    return self.run(fields, start, list, depth);
                }
                let variant = outline.variant.map(|(_, name)| [VARIANT, name]);
                let variant =
                    variant.into_iter().flatten().map(|text| (Data::Bytes(text.as_bytes()), None));
                let fields = fields
                    .enumerate()
                    .flat_map(|(index, field)| [(outline.key(index), None), field]);
                self.run(variant.chain(fields), start, map, depth)
            }
            Parts::Map(entries) => {
                let mut all: Vec<_> =
                    entries.entries().map(|(k, v)| [exact(Some(k)), exact(Some(v))]).collect();
                if !entries.is_ordered() {
                    // Two durations may be one float.
                    let span = |key: Exact<'_>| match key.1 {
                        Some(Unseen::Duration(span)) => Some(span),
                        _ => None,
                    };
                    all.sort_by(|[a, _], [b, _]| {
                        order(a.0, b.0).then_with(|| span(*a).cmp(&span(*b)))
                    });
                }
                self.run(all.into_iter().flatten(), start, map, depth)
            }
            Parts::Plain(plain) => match &*self.plain_data(plain)? {
                Value::Class(class) => Ok(Item::Class(self.document.name(class.name()))),
                Value::List(items) => {
                    self.run(items.iter().map(|it| (it.data(), None)), start, list, depth)
                }
                Value::Map(entries) => {
                    let parts = entries
                        .iter()
                        .flat_map(|(key, value)| [key, value])
                        .map(|it| (it.data(), None));
                    self.run(parts, start, map, depth)
                }
                scalar => self.nested_value(scalar.data(), depth + 1),
            },
        }
    }

    fn plain_data<'p>(&mut self, plain: &'p dyn Plain) -> Result<Cow<'p, Value>> {
        let (value, has_some_nil) = plain.to_saved_value()?;
        self.has_some_nil |= has_some_nil;
        Ok(value)
    }

    /// Writes the items of a list, or the keys and values of a map, and ends it with `end`.
    #[inline]
    fn run<'d>(
        &mut self,
        parts: impl Iterator<Item = Exact<'d>>,
        start: Start,
        end: fn(&mut Document, Start) -> Item,
        depth: usize,
    ) -> Result<Item> {
        if depth >= MAX_NESTING {
            return Err(Error::about_value(format_args!("nests more than {MAX_NESTING} deep")));
        }
        for part in parts {
            let item = self.exact_value(part, depth + 1)?;
            if let Item::Lost(_) = item {
                self.document.abandon(start);
                return Ok(item);
            }
            self.document.push(item);
        }
        Ok(end(&mut self.document, start))
    }
}
