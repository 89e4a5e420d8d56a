//! Items as Rust's values. They take the way that a script's values take, with the same checks.

use std::any::Any;
use std::rc::Rc;

use overlua_reflect::__private::{
    Channel, Data, ErrorExt, PartsMut, Reader, Reflected, Remote, RemoteSource, WorldInternals,
    WorldSaving,
};
use overlua_reflect::{Error, Handle, Reflect, Result, Value, World};
use rustc_hash::FxHashMap;

use crate::save::format::{Document, Item, damaged, word};
use crate::save::kept::find_handle;
use crate::save::names;

/// What a conversion may spend for each item that the save really has. A list may have holes, whose
/// number only a key tells, and this keeps such a key from driving an allocation.
const BUDGET_PER_ITEM: usize = 128;

type Conversion = dyn Fn(Data<'_>, &Reader<'_>) -> Result<Box<dyn Reflected>>;

/// Finds what the references in a document stand for.
#[derive(Clone, Copy)]
pub(super) struct Resolver<'a> {
    pub(super) document: &'a Document,
    pub(super) world: &'a World,
    pub(super) handles: &'a [Handle],
    pub(super) global_events: &'a [(String, Rc<Channel>)],
    pub(super) class_aliases: &'a FxHashMap<String, usize>,
}

/// An event as a value that crosses.
pub(super) struct EventValue(pub(super) Rc<Channel>);

impl EventValue {
    pub(super) fn data(&self) -> Data<'_> {
        Data::Foreign(Remote { source: self, index: 0 })
    }
}

impl RemoteSource for EventValue {
    fn type_name(&self, _: i32) -> &'static str {
        "saved event"
    }

    fn shared(&self, _: i32) -> Option<Rc<dyn Any>> {
        Some(self.0.clone())
    }
}

pub(super) fn channel_of(data: Data<'_>) -> Option<Rc<Channel>> {
    let Data::Foreign(remote) = data else { return None };
    remote.source.shared(remote.index)?.downcast().ok()
}

#[inline]
pub(super) fn scalar(item: Item) -> Option<Data<'static>> {
    match item {
        Item::Int(value) => Some(Data::Int(value)),
        Item::Float(value) => Some(Data::Float(value)),
        Item::Bool(value) => Some(Data::Bool(value)),
        _ => None,
    }
}

/// The shortcut for a number, a boolean, or a struct of those with the fields that it had. If it
/// declines, it may have changed some fields.
#[inline]
pub(super) fn store_plain(document: &Document, place: &mut dyn Reflected, item: Item) -> bool {
    if let Some(data) = scalar(item) {
        return place.store_scalar(data);
    }
    let entries = document.map(item);
    if entries.is_empty() {
        return false;
    }
    let PartsMut::Record(record) = place.as_parts_mut() else { return false };
    let outline = record.outline();
    let mut fields = entries.iter().zip(outline.names).enumerate();
    outline.variant.is_none()
        && outline.names.len() == entries.len()
        && fields.all(|(index, ([key, value], name))| {
            matches!(key, Item::Text(key) if document.bytes(*key) == name.as_bytes())
                && scalar(*value)
                    .zip(record.field_mut(index))
                    .is_some_and(|(data, it)| it.store_scalar(data))
        })
}

impl Resolver<'_> {
    /// The object, alive or dead, that an item refers to. A dead one whose class is gone is `None`.
    pub(super) fn object(self, item: Item) -> Result<Option<Handle>> {
        if let Item::Object(id) = item {
            let found = find_handle(self.handles, id);
            return found
                .map(Some)
                .ok_or_else(|| damaged(format_args!("it refers to object #{id}, and lacks it")));
        }
        let dead = self.document.shared_of_kind(item, word::DEAD);
        let dead = dead.ok_or_else(|| damaged("it has another value in the place of an object"))?;
        Ok(find_handle(self.handles, self.document.number_at(dead, word::ID)?))
    }

    /// The event that the record of one stands for, unless that is gone.
    pub(super) fn event(self, record: Item) -> Result<Option<Rc<Channel>>> {
        let document = self.document;
        if let Some(name) = document.as_str(document.get(record, word::GLOBAL)) {
            return Ok(self
                .global_events
                .iter()
                .find(|(other, _)| other == name)
                .map(|it| it.1.clone()));
        }
        let name = document.str_at(record, word::PROPERTY)?;
        let object = self.object(document.get(record, word::OBJECT))?;
        let Some(object) = object.filter(|object| self.world.is_alive(*object)) else {
            return Ok(None);
        };
        let Some(member) = names::member_named(self.world.class_of(object)?, name) else {
            let declared = names::declared_named(self.world, object, name);
            return Ok(declared.and_then(|it| channel_of(it.value().as_data())));
        };
        Ok(channel_of(self.world.saved_value(object, member)?.as_data()))
    }

    /// The class that an item names, unless that is gone.
    pub(super) fn class(self, name: crate::save::format::Name) -> Option<usize> {
        let name = self.document.as_str(Item::Text(name))?;
        let of_rust = || Some(names::class_named(self.world.registry(), name)?.index());
        of_rust()
            .or_else(|| self.script_class(name))
            .or_else(|| self.world.catalog().find_script(name))
    }

    /// The loaded script class that has this name, or has had it.
    pub(super) fn script_class(self, name: &str) -> Option<usize> {
        let catalog = self.world.catalog();
        let current = catalog.find_script(name).filter(|class| catalog.is_loaded(*class));
        current.or_else(|| self.class_aliases.get(name).copied())
    }

    /// Converts an item, or gives `None` for an event that is gone. The error does not name the
    /// value, so the caller adds that.
    pub(super) fn convert(
        self,
        item: Item,
        convert: &Conversion,
    ) -> Result<Option<Box<dyn Reflected>>> {
        let document = self.document;
        let reader = Reader::loading(self.world);
        if let Some(record) = document.shared_of_kind(item, word::EVENT) {
            return self
                .event(record)?
                .map(|it| convert(EventValue(it).data(), &reader))
                .transpose();
        }
        let converted = match item {
            Item::Text(name) => convert(Data::Bytes(document.bytes(name)), &reader),
            Item::Wide(digits) => {
                convert(Data::Wide(&String::from_utf8_lossy(document.bytes(digits))), &reader)
            }
            _ => {
                let mut size = 0;
                let value = self.value(item, &mut size)?;
                reader.charge(usize::MAX - size.saturating_mul(BUDGET_PER_ITEM))?;
                convert(value.data(), &reader)
            }
        };
        converted.map(Some)
    }

    /// An item as plain data. It adds about how many items that has to `size`.
    pub(super) fn value(self, item: Item, size: &mut usize) -> Result<Value> {
        let document = self.document;
        *size += 1;
        Ok(match item {
            Item::Nil => Value::Nil,
            Item::Bool(value) => Value::Bool(value),
            Item::Int(value) => Value::Int(value.into()),
            Item::Wide(digits) => match document.as_integer(item) {
                Some(value) => Value::Int(value),
                None => {
                    let value = document.as_str(Item::Text(digits)).and_then(|it| it.parse().ok());
                    let value: u128 = value.ok_or_else(|| damaged("an integer is out of range"))?;
                    Value::String(value.to_string())
                }
            },
            Item::Float(value) => Value::Float(value),
            Item::Text(name) => {
                *size += document.bytes(name).len() / 16;
                String::from_utf8(document.bytes(name).into())
                    .map_or_else(|error| Value::Bytes(error.into_bytes()), Value::String)
            }
            Item::Class(name) => {
                let class = self.class(name).ok_or_else(|| {
                    let name = String::from_utf8_lossy(document.bytes(name));
                    Error::about_value(format_args!("names the class `{name}`, which is gone"))
                })?;
                Value::read(Data::Class(class), &Reader::new(self.world))?
            }
            Item::List(_) => Value::List(
                document
                    .list(item)
                    .iter()
                    .map(|it| self.value(*it, size))
                    .collect::<Result<_>>()?,
            ),
            Item::Map(_) => {
                let entry = |[key, value]: &[Item; 2]| {
                    Ok((self.value(*key, size)?, self.value(*value, size)?))
                };
                Value::Map(document.map(item).iter().map(entry).collect::<Result<_>>()?)
            }
            _ => self.object(item)?.map_or(Value::Nil, Value::Object),
        })
    }
}

/// Whether a record is that of an event from `overlua.Event()` which has no name.
pub(super) fn is_owned_event(document: &Document, record: Item) -> bool {
    document.kind(record) == Some(word::EVENT)
        && [word::GLOBAL, word::PROPERTY].iter().all(|key| document.get(record, *key).is_nil())
}
