//! The values of the types for which no Rust type can stand, each of which knows its own type.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::rc::Rc;

use super::ScriptType;
use crate::error::{Error, ErrorExt, Result};
use crate::types::{
    Convert, Data, List, Map, Parts, PartsMut, Reader, Reflected, Step, Tracer, Type, data_of,
    order, read_row, repeated_key,
};

/// The methods of [`Reflected`] that are the same for all values here.
macro_rules! common {
    () => {
        fn reflected_type(&self) -> Type {
            self.script_type().describe()
        }

        fn store_scalar(&mut self, _: Data<'_>) -> bool {
            false
        }

        fn converter(&self) -> Convert {
            self.script_type().converter()
        }

        fn exchange(&mut self, other: &mut dyn Reflected) {
            if let Some(other) = other.downcast_mut() {
                std::mem::swap(self, other);
            }
        }
    };
}

/// An object of some class, or an optional value.
pub(super) struct Checked {
    pub(super) of: Rc<ScriptType>,
    pub(super) value: Option<Box<dyn Reflected>>,
}

impl Checked {
    fn script_type(&self) -> &Rc<ScriptType> {
        &self.of
    }
}

impl Reflected for Checked {
    common!();

    fn as_data(&self) -> Data<'_> {
        data_of(self.value.as_deref())
    }

    fn boxed_copy(&self) -> Box<dyn Reflected> {
        Box::new(Self {
            of: self.of.clone(),
            value: self.value.as_deref().map(Reflected::boxed_copy),
        })
    }

    fn trace_into(&self, tracer: &mut dyn Tracer) {
        self.value.iter().for_each(|value| value.trace_into(tracer));
    }

    fn as_parts(&self) -> Parts<'_> {
        self.value.as_deref().map_or(Parts::None, Reflected::as_parts)
    }

    fn as_parts_mut(&mut self) -> PartsMut<'_> {
        self.value.as_deref_mut().map_or(PartsMut::None, Reflected::as_parts_mut)
    }
}

pub(super) struct ScriptList {
    item: Rc<ScriptType>,
    items: Vec<Box<dyn Reflected>>,
}

impl ScriptList {
    pub(super) fn read(item: &Rc<ScriptType>, data: Data<'_>, reader: &Reader<'_>) -> Result<Self> {
        let read = |data: Data<'_>| item.read(data, reader);
        let items = read_row(data, || Type::Foreign("list"), reader, read, |it| it.boxed_copy())?;
        Ok(Self { item: item.clone(), items })
    }

    fn script_type(&self) -> Rc<ScriptType> {
        Rc::new(ScriptType::List(self.item.clone()))
    }
}

impl Reflected for ScriptList {
    common!();

    fn as_data(&self) -> Data<'_> {
        Data::Rust(self)
    }

    fn boxed_copy(&self) -> Box<dyn Reflected> {
        let items = self.items.iter().map(|item| item.boxed_copy()).collect();
        Box::new(Self { item: self.item.clone(), items })
    }

    fn trace_into(&self, tracer: &mut dyn Tracer) {
        self.items.iter().for_each(|item| item.trace_into(tracer));
    }

    fn as_parts(&self) -> Parts<'_> {
        Parts::List(self)
    }

    fn as_parts_mut(&mut self) -> PartsMut<'_> {
        PartsMut::List(self)
    }
}

impl List for ScriptList {
    fn len(&self) -> usize {
        self.items.len()
    }

    fn item(&self, index: usize) -> Option<&dyn Reflected> {
        Some(&**self.items.get(index)?)
    }

    fn item_mut(&mut self, index: usize) -> Option<&mut dyn Reflected> {
        Some(&mut **self.items.get_mut(index)?)
    }

    fn swap_items(&mut self, first: usize, second: usize) {
        self.items.swap(first, second);
    }

    fn items_from<'a>(&'a self, first: usize, batch: &mut [Data<'a>]) {
        batch
            .iter_mut()
            .zip(self.items.iter().skip(first))
            .for_each(|(to, item)| *to = item.as_data());
    }

    fn holds_scalars(&self) -> bool {
        matches!(*self.item, ScriptType::Integer | ScriptType::Number | ScriptType::Boolean)
    }

    fn item_converter(&self) -> Convert {
        self.item.converter()
    }

    fn can_resize(&self) -> bool {
        true
    }

    fn insert(&mut self, index: usize, item: Box<dyn Reflected>) {
        self.items.insert(index, item);
    }

    fn remove(&mut self, index: usize) -> Option<Box<dyn Reflected>> {
        (index < self.items.len()).then(|| self.items.remove(index))
    }

    fn truncate(&mut self, length: usize) {
        self.items.truncate(length);
    }
}

/// A key in the order that is the same in every run.
struct Key(Box<dyn Reflected>);

impl Ord for Key {
    fn cmp(&self, other: &Self) -> Ordering {
        order(self.0.as_data(), other.0.as_data())
    }
}

impl PartialOrd for Key {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Key {}

/// A number is a key as in a Lua table, which has one zero and no NaN.
fn read_key(
    of: &Rc<ScriptType>,
    data: Data<'_>,
    reader: &Reader<'_>,
) -> Result<Box<dyn Reflected>> {
    match data {
        Data::Float(number) if number.is_nan() => Err(Error::about_value("cannot be NaN")),
        Data::Float(0.0) => of.read(Data::Float(0.0), reader),
        _ => of.read(data, reader),
    }
}

pub(super) struct ScriptMap {
    key: Rc<ScriptType>,
    value: Rc<ScriptType>,
    entries: BTreeMap<Key, Box<dyn Reflected>>,
}

impl ScriptMap {
    pub(super) fn read(
        key: &Rc<ScriptType>,
        value: &Rc<ScriptType>,
        data: Data<'_>,
        reader: &Reader<'_>,
    ) -> Result<Self> {
        let mut entries = BTreeMap::new();
        reader.entries(data, || Type::Foreign("table"), &mut |name, given| {
            let read =
                read_key(key, name, reader).map_err(|error| error.within(" has a key that"))?;
            let given =
                value.read(given, reader).map_err(|error| reader.within(error, Step::Key(name)))?;
            entries.insert(Key(read), given).map_or(Ok(()), |_| Err(repeated_key()))
        })?;
        Ok(Self { key: key.clone(), value: value.clone(), entries })
    }

    fn script_type(&self) -> Rc<ScriptType> {
        Rc::new(ScriptType::Map(self.key.clone(), self.value.clone()))
    }
}

impl Reflected for ScriptMap {
    common!();

    fn as_data(&self) -> Data<'_> {
        Data::Rust(self)
    }

    fn boxed_copy(&self) -> Box<dyn Reflected> {
        let entries =
            self.entries().map(|(key, value)| (Key(key.boxed_copy()), value.boxed_copy()));
        Box::new(Self {
            key: self.key.clone(),
            value: self.value.clone(),
            entries: entries.collect(),
        })
    }

    fn trace_into(&self, tracer: &mut dyn Tracer) {
        self.entries().flat_map(<[_; 2]>::from).for_each(|part| part.trace_into(tracer));
    }

    fn as_parts(&self) -> Parts<'_> {
        Parts::Map(self)
    }

    fn as_parts_mut(&mut self) -> PartsMut<'_> {
        PartsMut::Map(self)
    }
}

impl Map for ScriptMap {
    fn len(&self) -> usize {
        self.entries.len()
    }

    fn is_set(&self) -> bool {
        false
    }

    fn is_ordered(&self) -> bool {
        true
    }

    fn key_converter(&self) -> Convert {
        let key = self.key.clone();
        Convert::Declared(Rc::new(move |data, reader| read_key(&key, data, reader)))
    }

    fn value_converter(&self) -> Convert {
        self.value.converter()
    }

    fn get(&self, key: &dyn Reflected) -> Option<&dyn Reflected> {
        Some(&**self.entries.get(&Key(key.boxed_copy()))?)
    }

    fn get_mut(&mut self, key: &dyn Reflected) -> Option<&mut dyn Reflected> {
        Some(&mut **self.entries.get_mut(&Key(key.boxed_copy()))?)
    }

    fn insert(
        &mut self,
        key: Box<dyn Reflected>,
        value: Box<dyn Reflected>,
    ) -> Option<Box<dyn Reflected>> {
        self.entries.insert(Key(key), value)
    }

    fn remove(&mut self, key: &dyn Reflected) -> Option<Box<dyn Reflected>> {
        self.entries.remove(&Key(key.boxed_copy()))
    }

    fn entries(&self) -> Box<dyn Iterator<Item = (&dyn Reflected, &dyn Reflected)> + '_> {
        Box::new(self.entries.iter().map(|(key, value)| (&*key.0, &**value)))
    }
}
