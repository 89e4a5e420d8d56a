//! From a [`Value`] to a serde type, under the same rules as every other conversion.

use std::cell::RefCell;
use std::collections::BTreeSet;

use serde::de::{
    DeserializeSeed, Deserializer, EnumAccess, MapAccess, SeqAccess, VariantAccess, Visitor,
};

use super::Failure;
use crate::error::{Error, ErrorExt};
use crate::types::{Data, Outline, Reader, Reflect, Step, Value, no_field, position};

type Result<T> = std::result::Result<T, Failure>;

/// What the parts of one value share while it is read.
pub struct Context<'a> {
    reader: &'a Reader<'a>,
    /// The fields that a struct has not known. Without this set, such a field is an error.
    unknown: Option<RefCell<BTreeSet<String>>>,
}

impl<'a> Context<'a> {
    pub fn strict(reader: &'a Reader<'a>) -> Self {
        Self { reader, unknown: None }
    }

    pub fn lenient(reader: &'a Reader<'a>) -> Self {
        Self { reader, unknown: Some(RefCell::default()) }
    }

    pub fn into_unknown(self) -> BTreeSet<String> {
        self.unknown.unwrap_or_default().into_inner()
    }
}

#[derive(Clone, Copy)]
pub struct Input<'a>(pub &'a Value, pub &'a Context<'a>);

impl Input<'_> {
    fn mismatch(self, expected: &str) -> Failure {
        Failure(self.0.data().mismatch(expected, self.1.reader.world()))
    }

    /// Reads the part `value`, which lies at `step`.
    fn part<T>(
        self,
        value: &Value,
        step: Step,
        read: impl FnOnce(Input) -> Result<T>,
    ) -> Result<T> {
        read(Input(value, self.1)).map_err(|failure| Failure(self.1.reader.within(failure.0, step)))
    }
}

macro_rules! scalars {
    ($($method:ident $visit:ident),*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            visitor.$visit(Reflect::read(self.0.data(), self.1.reader).map_err(Failure)?)
        }
    )*};
}

impl<'de> Deserializer<'de> for Input<'_> {
    type Error = Failure;

    scalars! {
        deserialize_bool visit_bool, deserialize_f32 visit_f32, deserialize_f64 visit_f64,
        deserialize_i8 visit_i8, deserialize_i16 visit_i16, deserialize_i32 visit_i32,
        deserialize_i64 visit_i64, deserialize_i128 visit_i128, deserialize_u8 visit_u8,
        deserialize_u16 visit_u16, deserialize_u32 visit_u32, deserialize_u64 visit_u64,
        deserialize_u128 visit_u128, deserialize_char visit_char, deserialize_str visit_string,
        deserialize_string visit_string
    }

    serde::forward_to_deserialize_any!(unit seq identifier ignored_any);

    /// Bytes that happen to be UTF-8 have become text, in Lua and in a save.
    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.0 {
            Value::String(text) => visitor.visit_bytes(text.as_bytes()),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_byte_buf<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.deserialize_bytes(visitor)
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.0 {
            Value::Nil => visitor.visit_unit(),
            Value::Bool(value) => visitor.visit_bool(*value),
            Value::Int(value) if let Ok(value) = u64::try_from(*value) => visitor.visit_u64(value),
            Value::Int(value) if let Ok(value) = i64::try_from(*value) => visitor.visit_i64(value),
            Value::Int(value) => visitor.visit_i128(*value),
            Value::Float(value) => visitor.visit_f64(*value),
            Value::String(text) => visitor.visit_str(text),
            Value::Bytes(bytes) => visitor.visit_bytes(bytes),
            Value::List(items) => self.deserialize_tuple(items.len(), visitor),
            Value::Map(_) => self.deserialize_map(visitor),
            Value::Object(_) | Value::Class(_) => Err(self.mismatch("plain data")),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if *self.0 == Value::Nil { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        match self.0 {
            Value::List(items) if items.is_empty() => visitor.visit_unit(),
            _ => Err(self.mismatch("an empty table")),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, length: usize, visitor: V) -> Result<V::Value> {
        let Value::List(items) = self.0 else { return Err(self.mismatch("a list")) };
        let mut cursor = Cursor { table: self, index: 0, length, named: false };
        let value = visitor.visit_seq(&mut cursor)?;
        if cursor.index < items.len() {
            let message = format!("must have {} items, got {}", cursor.index, items.len());
            return Err(Failure(Error::about_value(message)));
        }
        Ok(value)
    }

    fn deserialize_tuple_struct<V>(self, _: &str, length: usize, visitor: V) -> Result<V::Value>
    where
        V: Visitor<'de>,
    {
        self.deserialize_tuple(length, visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_map(Cursor::over(self, false)?)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        let cursor = Cursor::over(self, true)?;
        let outline = Outline { name, variant: None, names, len: names.len() };
        let known = self.0.each(&mut |key, _| match (outline.find(key), &self.1.unknown, key) {
            (Some(_), ..) => Ok(()),
            (None, Some(unknown), Data::Bytes(name)) => {
                unknown.borrow_mut().insert(String::from_utf8_lossy(name).into());
                Ok(())
            }
            (None, ..) => Err(no_field(&outline, key, [], self.1.reader)),
        });
        known.transpose().map_err(Failure)?;
        visitor.visit_map(cursor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value> {
        match self.0 {
            Value::String(_) => visitor.visit_enum(Variant(self, &Value::Nil)),
            Value::Map(entries) if let [(name @ Value::String(_), data)] = &entries[..] => {
                visitor.visit_enum(Variant(Input(name, self.1), data))
            }
            _ => Err(self.mismatch("a variant's name, or a table with that one key")),
        }
    }
}

/// Walks a list or a map.
struct Cursor<'a> {
    table: Input<'a>,
    index: usize,
    length: usize,
    /// Whether the keys are the fields of a struct.
    named: bool,
}

impl<'a> Cursor<'a> {
    fn over(table: Input<'a>, named: bool) -> Result<Self> {
        let length = match table.0 {
            Value::List(items) => items.len(),
            Value::Map(entries) => entries.len(),
            _ => return Err(table.mismatch("a table")),
        };
        Ok(Self { table, index: 0, length, named })
    }

    fn advance<'de, T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<T::Value> {
        let (key, value) = match self.table.0 {
            Value::Map(entries) if let Some((key, value)) = entries.get(self.index) => {
                (key.data(), value)
            }
            Value::List(items) if let Some(item) = items.get(self.index) => {
                (position(self.index), item)
            }
            _ => (position(self.index), &Value::Nil),
        };
        self.index += 1;
        let step = if self.named { Step::member(key) } else { Step::Key(key) };
        self.table.part(value, step, |input| seed.deserialize(input))
    }
}

impl<'de> SeqAccess<'de> for Cursor<'_> {
    type Error = Failure;

    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>> {
        (self.index < self.length).then(|| self.advance(seed)).transpose()
    }
}

impl<'de> MapAccess<'de> for Cursor<'_> {
    type Error = Failure;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>> {
        let place = Value::Int(self.index as i128 + 1);
        let key = match self.table.0 {
            _ if self.index >= self.length => return Ok(None),
            Value::Map(entries) => &entries[self.index].0,
            _ => &place,
        };
        let key = seed.deserialize(Input(key, self.table.1));
        key.map(Some).map_err(|failure| Failure(failure.0.within(" has a key that")))
    }

    fn next_value_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<T::Value> {
        self.advance(seed)
    }
}

/// A variant's name and its data.
struct Variant<'a>(Input<'a>, &'a Value);

impl Variant<'_> {
    fn read<T>(self, read: impl FnOnce(Input) -> Result<T>) -> Result<T> {
        self.0.part(self.1, Step::member(self.0.0.data()), read)
    }
}

impl<'de> EnumAccess<'de> for Variant<'_> {
    type Error = Failure;
    type Variant = Self;

    fn variant_seed<T: DeserializeSeed<'de>>(self, seed: T) -> Result<(T::Value, Self)> {
        Ok((seed.deserialize(self.0)?, self))
    }
}

impl<'de> VariantAccess<'de> for Variant<'_> {
    type Error = Failure;

    fn unit_variant(self) -> Result<()> {
        self.read(|input| serde::Deserialize::deserialize(input))
    }

    fn newtype_variant_seed<T: DeserializeSeed<'de>>(self, seed: T) -> Result<T::Value> {
        self.read(|input| seed.deserialize(input))
    }

    fn tuple_variant<V: Visitor<'de>>(self, length: usize, visitor: V) -> Result<V::Value> {
        self.read(|input| input.deserialize_tuple(length, visitor))
    }

    fn struct_variant<V>(self, names: &'static [&'static str], visitor: V) -> Result<V::Value>
    where
        V: Visitor<'de>,
    {
        self.read(|input| input.deserialize_struct("", names, visitor))
    }
}
