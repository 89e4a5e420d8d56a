//! From a serde type to a [`Value`].

use std::any::type_name;

use serde::ser::{self, Error as _, Serialize, Serializer};

use super::Failure;
use crate::types::Reflect;
use crate::types::compare::order;
use crate::types::reader::MAX_NESTING;
use crate::types::value::Value;

type Result<T = Value> = std::result::Result<T, Failure>;

#[derive(Clone, Copy, Default)]
pub struct Output {
    depth: usize,
    /// Whether it writes for a save: hash maps and sets sorted, and the widest integers as text.
    is_saving: bool,
    /// Whether it refuses a `Some` that would come back as `None`.
    is_exact: bool,
}

/// A list or a map in the making.
pub struct Table {
    inner: Output,
    /// The variant whose data this is.
    variant: Option<&'static str>,
    items: Vec<Value>,
    entries: Vec<(Value, Value)>,
}

impl Output {
    pub const SAVED: Self = Self { depth: 0, is_saving: true, is_exact: false };
    pub const EXACT: Self = Self { is_exact: true, ..Self::SAVED };

    /// Whether to sort the collection `C`. Serde tells a `HashMap` from an `IndexMap` by nothing
    /// but the type. If the compiler ever spells that otherwise, only the order is affected.
    fn sorts<C>(self) -> bool {
        let is_hashed = |path: &str| path.ends_with("::HashMap") || path.ends_with("::HashSet");
        self.is_saving && type_name::<C>().split('<').next().is_some_and(is_hashed)
    }

    fn table(self, variant: Option<&'static str>) -> Result<Table> {
        if self.depth >= MAX_NESTING {
            return Err(Failure::custom(format_args!("it nests more than {MAX_NESTING} deep")));
        }
        let inner = Self { depth: self.depth + 1, ..self };
        Ok(Table { inner, variant, items: Vec::new(), entries: Vec::new() })
    }
}

fn tagged(variant: Option<&str>, data: Value) -> Result {
    Ok(match variant {
        Some(variant) => Value::Map(vec![(variant.into(), data)]),
        None => data,
    })
}

macro_rules! scalars {
    ($($method:ident $ty:ty => $variant:ident),*) => {$(
        fn $method(self, value: $ty) -> Result {
            Ok(Value::$variant(value.into()))
        }
    )*};
}

impl Serializer for Output {
    type Ok = Value;
    type Error = Failure;
    type SerializeSeq = Table;
    type SerializeTuple = Table;
    type SerializeTupleStruct = Table;
    type SerializeTupleVariant = Table;
    type SerializeMap = Table;
    type SerializeStruct = Table;
    type SerializeStructVariant = Table;

    scalars! {
        serialize_bool bool => Bool, serialize_f32 f32 => Float, serialize_f64 f64 => Float,
        serialize_i8 i8 => Int, serialize_i16 i16 => Int, serialize_i32 i32 => Int,
        serialize_i64 i64 => Int, serialize_i128 i128 => Int, serialize_u8 u8 => Int,
        serialize_u16 u16 => Int, serialize_u32 u32 => Int, serialize_u64 u64 => Int,
        serialize_char char => String, serialize_str &str => String, serialize_bytes &[u8] => Bytes
    }

    fn serialize_u128(self, value: u128) -> Result {
        match value.try_into() {
            Ok(value) => Ok(Value::Int(value)),
            Err(_) if self.is_saving => Ok(Value::String(value.to_string())),
            Err(error) => Err(Failure::custom(error)),
        }
    }

    fn collect_seq<C: IntoIterator<Item: Serialize>>(self, items: C) -> Result {
        let mut list = self.table(None)?;
        for item in items {
            ser::SerializeSeq::serialize_element(&mut list, &item)?;
        }
        if self.sorts::<C>() {
            list.items.sort_by(|a, b| order(a.data(), b.data()));
        }
        Ok(Value::List(list.items))
    }

    fn collect_map<K: Serialize, V: Serialize, C>(self, entries: C) -> Result
    where
        C: IntoIterator<Item = (K, V)>,
    {
        let mut map = self.table(None)?;
        for (key, value) in entries {
            ser::SerializeMap::serialize_entry(&mut map, &key, &value)?;
        }
        if self.sorts::<C>() {
            map.entries.sort_by(|(a, _), (b, _)| order(a.data(), b.data()));
        }
        Ok(Value::Map(map.entries))
    }

    fn serialize_none(self) -> Result {
        Ok(Value::Nil)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result {
        match value.serialize(self)? {
            Value::Nil if self.is_exact => Err(Failure::custom("it has nil for a `Some`")),
            value => Ok(value),
        }
    }

    fn serialize_unit(self) -> Result {
        Ok(Value::Nil)
    }

    fn serialize_unit_struct(self, _: &str) -> Result {
        Ok(Value::List(Vec::new()))
    }

    fn serialize_unit_variant(self, _: &str, _: u32, variant: &str) -> Result {
        Ok(variant.into())
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &str, value: &T) -> Result {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T>(self, _: &str, _: u32, variant: &str, value: &T) -> Result
    where
        T: Serialize + ?Sized,
    {
        tagged(Some(variant), value.serialize(self.table(None)?.inner)?)
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Table> {
        self.table(None)
    }

    fn serialize_tuple(self, _: usize) -> Result<Table> {
        self.table(None)
    }

    fn serialize_tuple_struct(self, _: &str, _: usize) -> Result<Table> {
        self.table(None)
    }

    fn serialize_tuple_variant(
        self,
        _: &str,
        _: u32,
        name: &'static str,
        _: usize,
    ) -> Result<Table> {
        self.table(Some(name))
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Table> {
        self.table(None)
    }

    fn serialize_struct(self, _: &str, _: usize) -> Result<Table> {
        self.table(None)
    }

    fn serialize_struct_variant(
        self,
        _: &str,
        _: u32,
        name: &'static str,
        _: usize,
    ) -> Result<Table> {
        self.table(Some(name))
    }
}

macro_rules! tables {
    ($($list:ident $method:ident),*; $($record:ident),*) => {
        $(impl ser::$list for Table {
            type Ok = Value;
            type Error = Failure;

            fn $method<T: Serialize + ?Sized>(&mut self, item: &T) -> Result<()> {
                self.items.push(item.serialize(self.inner)?);
                Ok(())
            }

            fn end(self) -> Result {
                tagged(self.variant, Value::List(self.items))
            }
        })*
        $(impl ser::$record for Table {
            type Ok = Value;
            type Error = Failure;

            fn serialize_field<T: Serialize + ?Sized>(&mut self, name: &str, field: &T) -> Result<()> {
                ser::SerializeMap::serialize_entry(self, name, field)
            }

            fn end(self) -> Result {
                ser::SerializeMap::end(self)
            }
        })*
    };
}
tables! {
    SerializeSeq serialize_element, SerializeTuple serialize_element,
    SerializeTupleStruct serialize_field, SerializeTupleVariant serialize_field;
    SerializeStruct, SerializeStructVariant
}

impl ser::SerializeMap for Table {
    type Ok = Value;
    type Error = Failure;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<()> {
        self.items.push(key.serialize(self.inner)?);
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<()> {
        let key = self.items.pop().unwrap_or_default();
        self.entries.push((key, value.serialize(self.inner)?));
        Ok(())
    }

    fn end(self) -> Result {
        tagged(self.variant, Value::Map(self.entries))
    }
}
