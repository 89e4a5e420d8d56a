//! A proxy as a value, a record, a list and a map.

use std::any::Any;

use super::Reflection;
use super::layout::Layout;
use super::proxy::Proxy;
use super::shape::Form;
use crate::error::{Error, ErrorExt, Result};
use crate::types::{
    Convert, Data, List, Map, Outline, Parts, PartsMut, Record, Reflected, Remote, RemoteSource,
    Tracer, Type, convert, data_of,
};

/// What scripts find in place of a value that they cannot have. It holds the reason.
#[derive(Clone)]
struct Unreadable(&'static str);

const OPAQUE: Unreadable = Unreadable("has a type that scripts cannot read");
const NO_OBJECT: Unreadable = Unreadable("refers to something that has no object yet");
const NO_COPY: Unreadable = Unreadable("is a copy of a value that cannot be copied");

impl RemoteSource for Unreadable {
    fn type_name(&self, _: i32) -> &'static str {
        "value that scripts cannot read"
    }

    fn extract(&self, _: i32) -> Result<Box<dyn Any>> {
        Err(Error::about_value(self.0))
    }
}

impl crate::types::Reflect for Unreadable {
    fn type_of() -> Type {
        Type::Any
    }

    fn read(_: Data<'_>, _: &crate::types::Reader<'_>) -> Result<Self> {
        Err(Error::about_value("cannot be set by scripts"))
    }

    fn data(&self) -> Data<'_> {
        Data::Foreign(Remote { source: self, index: 0 })
    }

    fn duplicate(&self) -> Self {
        self.clone()
    }
}

impl<R: Reflection> Proxy<R> {
    /// Which of the layout's outlines the value has.
    #[inline]
    fn row(&self) -> usize {
        if let Form::Enum(..) = self.layout().form { R::variant(self.value()) } else { 0 }
    }

    /// An item of a list, or what an option holds.
    #[inline]
    fn item_at(&self, index: usize) -> Option<&dyn Reflected> {
        self.part(Some(index), self.layout().item(), |value| R::part(value, index))
    }

    #[inline]
    fn item_at_mut(&mut self, index: usize) -> Option<&mut dyn Reflected> {
        self.part_mut(self.layout().item(), |value| R::part_mut(value, index))
    }

    /// A copy of any item of a list that can be copied.
    fn spare_item(&self) -> Option<Box<R::Value>> {
        (0..).map_while(|index| R::part(self.value(), index)).find_map(R::duplicate)
    }

    /// The layout of a map's values. A set has none.
    fn values(&self) -> Option<&'static Layout<R>> {
        self.layout().field(0, 1)
    }

    fn key_of(&self, key: &dyn Reflected) -> Option<Box<R::Value>> {
        self.layout().item().unwrap(key.boxed_copy())
    }
}

impl<R: Reflection> Reflected for Proxy<R> {
    fn reflected_type(&self) -> Type {
        self.layout().type_of()
    }

    #[inline]
    fn as_data(&self) -> Data<'_> {
        match self.layout().form {
            Form::Native(_) => data_of(self.layout().native(self.value())),
            Form::Object(_) => {
                let object = self.host.as_ref().and_then(|host| host.object_of(self.value()));
                object.map_or(NO_OBJECT.as_data(), Data::Object)
            }
            Form::Option(_) => data_of(self.item_at(0)),
            Form::Enum(..)
                if let Outline { len: 0, variant: Some((_, name)), .. } = self.outline() =>
            {
                Data::Bytes(name.as_bytes())
            }
            Form::Opaque(_) => OPAQUE.as_data(),
            _ => Data::Rust(self),
        }
    }

    fn boxed_copy(&self) -> Box<dyn Reflected> {
        match R::duplicate(self.value()) {
            Some(copy) => self.layout().wrap(copy, self.host.clone()),
            None => Box::new(NO_COPY),
        }
    }

    // The host decides how long the objects live that its values refer to.
    fn trace_into(&self, _: &mut dyn Tracer) {}

    #[inline]
    fn as_parts(&self) -> Parts<'_> {
        match self.layout().form {
            Form::Struct(..) | Form::Tuple(_) => Parts::Record(self),
            Form::Enum(..) if self.outline().len > 0 => Parts::Record(self),
            Form::Option(_) => self.item_at(0).map_or(Parts::None, Reflected::as_parts),
            Form::List(_) | Form::Array(..) => Parts::List(self),
            Form::Map(..) | Form::Set(_) => Parts::Map(self),
            Form::Native(_) | Form::Object(_) | Form::Enum(..) | Form::Opaque(_) => Parts::None,
        }
    }

    #[inline]
    fn as_parts_mut(&mut self) -> PartsMut<'_> {
        match self.layout().form {
            Form::Struct(..) | Form::Tuple(_) => PartsMut::Record(self),
            Form::Enum(..) if self.outline().len > 0 => PartsMut::Record(self),
            Form::Option(_) => self.item_at_mut(0).map_or(PartsMut::None, Reflected::as_parts_mut),
            Form::List(_) | Form::Array(..) => PartsMut::List(self),
            Form::Map(..) | Form::Set(_) => PartsMut::Map(self),
            Form::Native(_) | Form::Object(_) | Form::Enum(..) | Form::Opaque(_) => PartsMut::None,
        }
    }

    fn store_scalar(&mut self, _: Data<'_>) -> bool {
        false
    }

    fn converter(&self) -> Convert {
        self.layout().converter()
    }

    fn exchange(&mut self, other: &mut dyn Reflected) {
        if let Some(other) = other.downcast_mut::<Self>()
            && std::ptr::eq(self.layout(), other.layout())
        {
            R::swap(self.value_mut(), other.value_mut());
        }
    }
}

impl<R: Reflection> Record for Proxy<R> {
    #[inline]
    fn outline(&self) -> &'static Outline {
        &self.layout().outlines[self.row()]
    }

    fn field(&self, index: usize) -> Option<&dyn Reflected> {
        let layout = self.layout().field(self.row(), index)?;
        self.part(Some(index), layout, |value| R::part(value, index))
    }

    fn field_mut(&mut self, index: usize) -> Option<&mut dyn Reflected> {
        let layout = self.layout().field(self.row(), index)?;
        self.part_mut(layout, |value| R::part_mut(value, index))
    }
}

impl<R: Reflection> List for Proxy<R> {
    fn len(&self) -> usize {
        R::len(self.value())
    }

    fn item(&self, index: usize) -> Option<&dyn Reflected> {
        self.item_at(index)
    }

    fn item_mut(&mut self, index: usize) -> Option<&mut dyn Reflected> {
        self.item_at_mut(index)
    }

    fn can_swap_items(&self) -> bool {
        List::len(self) < 2 || self.spare_item().is_some()
    }

    // Only one item can be borrowed at a time, so they pass through a spare value.
    fn swap_items(&mut self, first: usize, second: usize) {
        let Some(mut spare) = self.spare_item() else { return };
        let list = self.value_mut();
        for index in [first, second, first].into_iter().filter(|_| first != second) {
            R::part_mut(list, index).into_iter().for_each(|item| R::swap(item, &mut spare));
        }
    }

    fn items_from<'a>(&'a self, first: usize, batch: &mut [Data<'a>]) {
        let items = (first..).map_while(|index| self.item_at(index));
        batch.iter_mut().zip(items).for_each(|(to, item)| *to = item.as_data());
    }

    fn holds_scalars(&self) -> bool {
        matches!(&self.layout().item().form, Form::Native(native) if native.is_scalar)
    }

    fn item_converter(&self) -> Convert {
        self.layout().item().converter()
    }

    fn can_resize(&self) -> bool {
        matches!(self.layout().form, Form::List(_))
    }

    fn insert(&mut self, index: usize, item: Box<dyn Reflected>) {
        if let Some(item) = self.layout().item().unwrap(item).filter(|_| self.can_resize()) {
            R::insert_item(self.value_mut(), index, item);
        }
    }

    fn remove(&mut self, index: usize) -> Option<Box<dyn Reflected>> {
        let is_there = self.can_resize() && index < List::len(self);
        let item = is_there.then(|| R::remove_item(self.value_mut(), index))??;
        Some(self.layout().item().wrap(item, self.host.clone()))
    }

    fn truncate(&mut self, length: usize) {
        if self.can_resize() {
            (length..List::len(self))
                .rev()
                .for_each(|index| drop(R::remove_item(self.value_mut(), index)));
        }
    }
}

impl<R: Reflection> Map for Proxy<R> {
    fn len(&self) -> usize {
        R::len(self.value())
    }

    fn is_set(&self) -> bool {
        self.values().is_none()
    }

    fn is_ordered(&self) -> bool {
        false
    }

    fn key_converter(&self) -> Convert {
        self.layout().item().converter()
    }

    fn value_converter(&self) -> Convert {
        self.values().map_or(Convert::Rust(convert::<bool>), Layout::converter)
    }

    fn get(&self, key: &dyn Reflected) -> Option<&dyn Reflected> {
        let key = self.key_of(key)?;
        match self.values() {
            Some(layout) => self.part(None, layout, |map| R::entry(map, &key)),
            None => R::entry(self.value(), &key).and(Some(&true)),
        }
    }

    fn get_mut(&mut self, key: &dyn Reflected) -> Option<&mut dyn Reflected> {
        let key = self.key_of(key)?;
        self.part_mut(self.values()?, |map| R::entry_mut(map, &key))
    }

    fn insert(
        &mut self,
        key: Box<dyn Reflected>,
        mut value: Box<dyn Reflected>,
    ) -> Option<Box<dyn Reflected>> {
        if Map::get(self, &*key).is_some() {
            Map::get_mut(self, &*key).into_iter().for_each(|old| old.exchange(&mut *value));
            return Some(value);
        }
        let key = self.layout().item().unwrap(key)?;
        let value = self.values().and_then(|layout| layout.unwrap(value));
        R::insert_entry(self.value_mut(), key, value);
        None
    }

    fn remove(&mut self, key: &dyn Reflected) -> Option<Box<dyn Reflected>> {
        let key = self.key_of(key)?;
        R::entry(self.value(), &key)?;
        let old = R::remove_entry(self.value_mut(), &key);
        match self.values() {
            Some(layout) => Some(layout.wrap(old?, self.host.clone())),
            None => Some(Box::new(true)),
        }
    }

    fn entries(&self) -> Box<dyn Iterator<Item = (&dyn Reflected, &dyn Reflected)> + '_> {
        let is_set = self.is_set();
        Box::new(self.pairs().map(move |[key, value]| (key, if is_set { &true } else { value })))
    }
}
