//! Lists and arrays.

use std::collections::VecDeque;

use smallvec::{Array, SmallVec};

use super::data::{Data, Keys};
use super::description::Type;
use super::parts::{Convert, List, Parts, PartsMut, Step, position};
use super::reader::Reader;
use super::reflect::{Reflect, Reflected, Tracer, convert};
use crate::error::{Error, ErrorExt, Result};

fn read_items<T: Reflect>(
    data: Data<'_>,
    expected: fn() -> Type,
    reader: &Reader<'_>,
) -> Result<Vec<T>> {
    if T::SCALAR
        && let Some(items) = read_numbers(data, reader)
    {
        return reader.nested(|| reader.charge(items.len())).map(|()| items);
    }
    read_row(data, expected, reader, |item| T::read(item, reader), T::duplicate)
}

/// Reads the items of a table or a Rust list. A hole is whatever `read` makes of nil.
#[inline]
pub(crate) fn read_row<T>(
    data: Data<'_>,
    expected: fn() -> Type,
    reader: &Reader<'_>,
    read: impl Fn(Data<'_>) -> Result<T>,
    duplicate: impl Fn(&T) -> T,
) -> Result<Vec<T>> {
    let (mut items, mut early) = (Vec::new(), Vec::new());
    reader.entries_for(Keys::Positions, data, expected, &mut |key, value| {
        let Data::Int(place @ 1..) = key else { return Err(not_a_position(key, reader)) };
        let item = read(value).map_err(|error| reader.within(error, Step::Key(key)))?;
        match usize::try_from(place - 1).unwrap_or(usize::MAX) {
            index if index == items.len() => items.push(item),
            index => early.push((index, item)),
        }
        Ok(())
    })?;
    early.sort_unstable_by_key(|(index, _)| *index);
    for (index, item) in early {
        while items.len() < index {
            let step = Step::Key(position(items.len()));
            let hole = read(Data::Nil).map_err(|error| reader.within(error, step))?;
            reader.charge(index - items.len())?;
            items.resize_with(index, || duplicate(&hole));
        }
        items.push(item);
    }
    Ok(items)
}

/// The shortcut for a table of numbers that all convert.
fn read_numbers<T: Reflect>(data: Data<'_>, reader: &Reader<'_>) -> Option<Vec<T>> {
    let Data::Table(table) = data else { return None };
    let mut items = Vec::new();
    let mut take = |batch: &[Data<'static>]| {
        items.reserve(batch.len());
        batch.iter().all(|number| T::read(*number, reader).map(|item| items.push(item)).is_ok())
    };
    table.source.numbers(table.index, &mut take).then_some(items)
}

#[cold]
fn not_a_position(key: Data<'_>, reader: &Reader<'_>) -> Error {
    let key = key.describe(reader.world());
    Error::about_value(format_args!(
        "must be a list, whose keys are 1, 2, …, but has the key {key}"
    ))
}

/// The items of `Reflect` and `List` that every row of `T` has.
macro_rules! row {
    (Reflect) => {
        #[inline]
        fn data(&self) -> Data<'_> {
            Data::Rust(self)
        }

        fn trace(&self, tracer: &mut dyn Tracer) {
            self.iter().for_each(|item| item.trace(tracer));
        }

        fn parts(&self) -> Parts<'_> {
            Parts::List(self)
        }

        fn parts_mut(&mut self) -> PartsMut<'_> {
            PartsMut::List(self)
        }
    };
    (List) => {
        fn len(&self) -> usize {
            self.iter().len()
        }

        fn item(&self, index: usize) -> Option<&dyn Reflected> {
            Some(self.get(index)?)
        }

        fn item_mut(&mut self, index: usize) -> Option<&mut dyn Reflected> {
            Some(self.get_mut(index)?)
        }

        fn swap_items(&mut self, first: usize, second: usize) {
            self.swap(first, second);
        }

        fn items_from<'a>(&'a self, first: usize, batch: &mut [Data<'a>]) {
            batch.iter_mut().zip(self.iter().skip(first)).for_each(|(to, item)| *to = item.data());
        }

        fn holds_scalars(&self) -> bool {
            T::SCALAR
        }

        fn item_converter(&self) -> Convert {
            Convert::Rust(convert::<T>)
        }
    };
}

macro_rules! lists {
    ($($list:ident<$of:ident> for [$($generics:tt)*]),*) => {$(
        impl<$($generics)*> Reflect for $list<$of> {
            fn type_of() -> Type {
                Type::List(stringify!($list), Box::new(T::type_of()))
            }

            fn read(data: Data<'_>, reader: &Reader<'_>) -> Result<Self> {
                let from_table = || read_items::<T>(data, Self::type_of, reader).map(Self::from);
                reader.copy_of(data).unwrap_or_else(from_table)
            }

            fn duplicate(&self) -> Self {
                self.iter().map(T::duplicate).collect()
            }

            row!(Reflect);
        }

        impl<$($generics)*> List for $list<$of> {
            row!(List);

            fn can_resize(&self) -> bool {
                true
            }

            fn insert(&mut self, index: usize, item: Box<dyn Reflected>) {
                if let Some(item) = item.downcast() {
                    $list::insert(self, index, item);
                }
            }

            fn remove(&mut self, index: usize) -> Option<Box<dyn Reflected>> {
                self.get(index)?;
                Some(Box::new(self.drain(index..=index).next()?))
            }

            fn truncate(&mut self, length: usize) {
                $list::truncate(self, length);
            }
        }
    )*};
}
lists!(
    Vec<T> for [T: Reflect],
    VecDeque<T> for [T: Reflect],
    SmallVec<A> for [T: Reflect, A: Array<Item = T> + 'static]
);

impl<T: Reflect, const N: usize> Reflect for [T; N] {
    fn type_of() -> Type {
        Type::Array(Box::new(T::type_of()), N)
    }

    fn read(data: Data<'_>, reader: &Reader<'_>) -> Result<Self> {
        if let Some(copy) = reader.copy_of(data) {
            return copy;
        }
        let mut items = read_items::<T>(data, Self::type_of, reader)?;
        // A table cannot show the nils at its end.
        while items.len() < N
            && let Ok(none) = T::read(Data::Nil, reader)
        {
            items.push(none);
        }
        items.try_into().map_err(|items: Vec<T>| {
            Error::about_value(format_args!("must have {N} items, got {}", items.len()))
        })
    }

    fn duplicate(&self) -> Self {
        self.each_ref().map(T::duplicate)
    }

    row!(Reflect);
}

impl<T: Reflect, const N: usize> List for [T; N] {
    row!(List);
}
