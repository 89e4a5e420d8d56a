//! Maps and sets.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::{BuildHasher, Hash};

use indexmap::{IndexMap, IndexSet};

use super::compare::order;
use super::data::Data;
use super::description::Type;
use super::parts::{Convert, Map, Parts, PartsMut, Step};
use super::reader::Reader;
use super::reflect::{Reflect, Reflected, Tracer, convert};
use crate::error::{Error, ErrorExt, Result};

fn read_key<K: Reflect>(key: Data<'_>, reader: &Reader<'_>) -> Result<K> {
    K::read(key, reader).map_err(|error| error.within(" has a key that"))
}

/// Whether the entries come in an order that differs between runs.
fn has_no_order(data: Data<'_>) -> bool {
    match data {
        Data::Rust(value) => matches!(value.as_parts(), Parts::Map(map) if !map.is_ordered()),
        other => matches!(other, Data::Table(_)),
    }
}

/// For a map that keeps an order, entries without one are read `sorted` by key.
fn read_entries<K: Reflect, V: Reflect>(
    data: Data<'_>,
    expected: fn() -> Type,
    sorted: bool,
    reader: &Reader<'_>,
) -> Result<Vec<(K, V)>> {
    let mut entries: Vec<(K, V)> = Vec::new();
    reader.entries(data, expected, &mut |key, value| {
        let value = V::read(value, reader).map_err(|error| reader.within(error, Step::Key(key)));
        entries.push((read_key(key, reader)?, value?));
        Ok(())
    })?;
    if sorted && has_no_order(data) {
        entries.sort_by(|(a, _), (b, _)| order(a.data(), b.data()));
    }
    Ok(entries)
}

/// Reads `{ a = true }`, or a list of the members.
fn read_members<K: Reflect>(
    data: Data<'_>,
    expected: fn() -> Type,
    sorted: bool,
    reader: &Reader<'_>,
) -> Result<Vec<K>> {
    let mut members: Vec<(i64, K)> = Vec::new();
    reader.entries(data, expected, &mut |key, value| {
        let within = |error| reader.within(error, Step::Key(key));
        match (key, value) {
            (_, Data::Bool(false)) => {}
            (_, Data::Bool(true)) => members.push((0, read_key(key, reader)?)),
            (Data::Int(place), _) => members.push((place, K::read(value, reader).map_err(within)?)),
            _ => return Err(within(value.mismatch("true", reader.world()))),
        }
        Ok(())
    })?;
    if sorted && has_no_order(data) {
        members.sort_by(|a, b| a.0.cmp(&b.0).then_with(|| order(a.1.data(), b.1.data())));
    }
    Ok(members.into_iter().map(|(_, member)| member).collect())
}

#[cold]
pub(crate) fn repeated_key() -> Error {
    Error::about_value("has two keys that convert to the same key")
}

fn boxed<T: Reflect>(value: T) -> Box<dyn Reflected> {
    Box::new(value)
}

macro_rules! maps {
    ($($map:ident $set:ident [$($hasher:ident)?] [$($bound:tt)*] $remove:ident
       ordered: $ordered:literal, sorted: $sorted:literal;)*) => {$(
        impl<K, V, $($hasher: BuildHasher + Default + 'static)?> Reflect for $map<K, V, $($hasher)?>
        where
            K: Reflect + $($bound)*,
            V: Reflect,
        {
            fn type_of() -> Type {
                Type::Map(stringify!($map), Box::new(K::type_of()), Box::new(V::type_of()))
            }

            fn read(data: Data<'_>, reader: &Reader<'_>) -> Result<Self> {
                if let Some(copy) = reader.copy_of(data) {
                    return copy;
                }
                let entries = read_entries(data, Self::type_of, $sorted, reader)?;
                let count = entries.len();
                Some(Self::from_iter(entries)).filter(|map| map.len() == count).ok_or_else(repeated_key)
            }

            fn duplicate(&self) -> Self {
                self.iter().map(|(key, value)| (key.duplicate(), value.duplicate())).collect()
            }

            fn trace(&self, tracer: &mut dyn Tracer) {
                for (key, value) in self {
                    key.trace(tracer);
                    value.trace(tracer);
                }
            }

            maps!(Reflect);
        }

        impl<K, V, $($hasher: BuildHasher + Default + 'static)?> Map for $map<K, V, $($hasher)?>
        where
            K: Reflect + $($bound)*,
            V: Reflect,
        {
            maps!(Map $map, V, set: false, ordered: $ordered);

            fn get(&self, key: &dyn Reflected) -> Option<&dyn Reflected> {
                Some($map::get(self, key.downcast_ref::<K>()?)?)
            }

            fn get_mut(&mut self, key: &dyn Reflected) -> Option<&mut dyn Reflected> {
                Some($map::get_mut(self, key.downcast_ref::<K>()?)?)
            }

            fn insert(
                &mut self,
                key: Box<dyn Reflected>,
                value: Box<dyn Reflected>,
            ) -> Option<Box<dyn Reflected>> {
                $map::insert(self, key.downcast()?, value.downcast()?).map(boxed)
            }

            fn remove(&mut self, key: &dyn Reflected) -> Option<Box<dyn Reflected>> {
                $map::$remove(self, key.downcast_ref::<K>()?).map(boxed)
            }

            fn entries(&self) -> Box<dyn Iterator<Item = (&dyn Reflected, &dyn Reflected)> + '_> {
                Box::new(self.iter().map(|(key, value)| (key as _, value as _)))
            }
        }

        impl<K, $($hasher: BuildHasher + Default + 'static)?> Reflect for $set<K, $($hasher)?>
        where
            K: Reflect + $($bound)*,
        {
            fn type_of() -> Type {
                Type::Set(stringify!($set), Box::new(K::type_of()))
            }

            fn read(data: Data<'_>, reader: &Reader<'_>) -> Result<Self> {
                reader.copy_of(data).unwrap_or_else(|| {
                    read_members(data, Self::type_of, $sorted, reader).map(Self::from_iter)
                })
            }

            fn duplicate(&self) -> Self {
                self.iter().map(K::duplicate).collect()
            }

            fn trace(&self, tracer: &mut dyn Tracer) {
                self.iter().for_each(|member| member.trace(tracer));
            }

            maps!(Reflect);
        }

        impl<K, $($hasher: BuildHasher + Default + 'static)?> Map for $set<K, $($hasher)?>
        where
            K: Reflect + $($bound)*,
        {
            maps!(Map $set, bool, set: true, ordered: $ordered);

            fn get(&self, key: &dyn Reflected) -> Option<&dyn Reflected> {
                self.contains(key.downcast_ref::<K>()?).then_some(&true)
            }

            fn get_mut(&mut self, _: &dyn Reflected) -> Option<&mut dyn Reflected> {
                None
            }

            fn insert(
                &mut self,
                key: Box<dyn Reflected>,
                _: Box<dyn Reflected>,
            ) -> Option<Box<dyn Reflected>> {
                (!$set::insert(self, key.downcast()?)).then(|| boxed(true))
            }

            fn remove(&mut self, key: &dyn Reflected) -> Option<Box<dyn Reflected>> {
                $set::$remove(self, key.downcast_ref::<K>()?).then(|| boxed(true))
            }

            fn entries(&self) -> Box<dyn Iterator<Item = (&dyn Reflected, &dyn Reflected)> + '_> {
                Box::new(self.iter().map(|member| (member as _, &true as _)))
            }
        }
    )*};
    (Reflect) => {
        #[inline]
        fn data(&self) -> Data<'_> {
            Data::Rust(self)
        }

        fn parts(&self) -> Parts<'_> {
            Parts::Map(self)
        }

        fn parts_mut(&mut self) -> PartsMut<'_> {
            PartsMut::Map(self)
        }
    };
    (Map $container:ident, $value:ty, set: $set:literal, ordered: $ordered:literal) => {
        fn len(&self) -> usize {
            $container::len(self)
        }

        fn is_set(&self) -> bool {
            $set
        }

        fn is_ordered(&self) -> bool {
            $ordered
        }

        fn key_converter(&self) -> Convert {
            Convert::Rust(convert::<K>)
        }

        fn value_converter(&self) -> Convert {
            Convert::Rust(convert::<$value>)
        }
    };
}

maps! {
    HashMap HashSet [S] [Eq + Hash] remove ordered: false, sorted: false;
    BTreeMap BTreeSet [] [Ord] remove ordered: true, sorted: false;
    IndexMap IndexSet [S] [Eq + Hash] shift_remove ordered: true, sorted: true;
}
