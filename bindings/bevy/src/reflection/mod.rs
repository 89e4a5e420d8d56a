//! `bevy_reflect` as a reflection for Overlua's views.

mod shape;
mod values;

use std::any::{Any, TypeId};
use std::marker::PhantomData;

use bevy_ecs::entity::Entity;
use bevy_reflect::{PartialReflect, ReflectMut, ReflectRef, TypeInfo, Typed};
use overlua::hosted::{HostedType, Reflection, Shape};
use overlua::{Handle, Result, World};

pub(crate) use shape::{has_entities, name_of};
pub(crate) use values::{duplicate, find_entities, register};

use crate::entities::{Links, entity_to_store};

pub(crate) type Value = dyn PartialReflect;

/// Names the type `T` to Overlua.
pub(crate) struct TypeOf<T>(PhantomData<T>);

impl<T: Typed> HostedType for TypeOf<T> {
    type Reflection = Links;

    fn hosted_type() -> Option<&'static TypeInfo> {
        Some(T::type_info())
    }
}

// The links between entities and objects are the only state that the reflection needs.
impl Reflection for Links {
    type Value = Value;
    /// A field that holds a dynamic value has no type.
    type Type = Option<&'static TypeInfo>;

    fn type_id(of: Self::Type) -> TypeId {
        of.map_or(TypeId::of::<Value>(), TypeInfo::type_id)
    }

    fn shape(of: Self::Type) -> Shape<Self> {
        of.map_or(Shape::opaque("PartialReflect"), shape::shape)
    }

    #[inline]
    fn as_any(value: &Value) -> Option<&dyn Any> {
        Some(value.try_as_reflect()?.as_any())
    }

    #[inline]
    fn as_any_mut(value: &mut Value) -> Option<&mut dyn Any> {
        Some(value.try_as_reflect_mut()?.as_any_mut())
    }

    fn variant(value: &Value) -> usize {
        value.reflect_ref().as_enum().map_or(0, |value| value.variant_index())
    }

    fn len(value: &Value) -> usize {
        match value.reflect_ref() {
            ReflectRef::List(list) => list.len(),
            ReflectRef::Array(array) => array.len(),
            ReflectRef::Map(map) => map.len(),
            ReflectRef::Set(set) => set.len(),
            _ => 0,
        }
    }

    #[inline]
    fn part(value: &Value, index: usize) -> Option<&Value> {
        match value.reflect_ref() {
            ReflectRef::Struct(value) => value.field_at(index),
            ReflectRef::TupleStruct(value) => value.field(index),
            ReflectRef::Tuple(value) => value.field(index),
            ReflectRef::Enum(value) => value.field_at(index),
            ReflectRef::List(list) => list.get(index),
            ReflectRef::Array(array) => array.get(index),
            _ => None,
        }
    }

    #[inline]
    fn part_mut(value: &mut Value, index: usize) -> Option<&mut Value> {
        match value.reflect_mut() {
            ReflectMut::Struct(value) => value.field_at_mut(index),
            ReflectMut::TupleStruct(value) => value.field_mut(index),
            ReflectMut::Tuple(value) => value.field_mut(index),
            ReflectMut::Enum(value) => value.field_at_mut(index),
            ReflectMut::List(list) => list.get_mut(index),
            ReflectMut::Array(array) => array.get_mut(index),
            _ => None,
        }
    }

    fn insert_item(list: &mut Value, index: usize, item: Box<Value>) {
        if let ReflectMut::List(list) = list.reflect_mut() {
            list.insert(index, item);
        }
    }

    fn remove_item(list: &mut Value, index: usize) -> Option<Box<Value>> {
        Some(list.reflect_mut().as_list().ok()?.remove(index))
    }

    fn entry<'a>(map: &'a Value, key: &Value) -> Option<&'a Value> {
        let concrete = values::concrete_key(map, key);
        let key = concrete.as_deref().unwrap_or(key);
        match map.reflect_ref() {
            ReflectRef::Map(map) => map.get(key),
            ReflectRef::Set(set) => set.get(key),
            _ => None,
        }
    }

    fn entry_mut<'a>(map: &'a mut Value, key: &Value) -> Option<&'a mut Value> {
        let concrete = values::concrete_key(map, key);
        map.reflect_mut().as_map().ok()?.get_mut(concrete.as_deref().unwrap_or(key))
    }

    fn entries(map: &Value) -> Box<dyn Iterator<Item = (&Value, &Value)> + '_> {
        match map.reflect_ref() {
            ReflectRef::Map(map) => map.iter(),
            ReflectRef::Set(set) => Box::new(set.iter().map(|member| (member, member))),
            _ => Box::new(std::iter::empty()),
        }
    }

    fn insert_entry(map: &mut Value, key: Box<Value>, value: Option<Box<Value>>) {
        match (map.reflect_mut(), value) {
            (ReflectMut::Map(map), Some(value)) => _ = map.insert_boxed(key, value),
            (ReflectMut::Set(set), _) => _ = set.insert_boxed(key),
            _ => {}
        }
    }

    fn remove_entry(map: &mut Value, key: &Value) -> Option<Box<Value>> {
        let concrete = values::concrete_key(map, key);
        let key = concrete.as_deref().unwrap_or(key);
        match map.reflect_mut() {
            ReflectMut::Map(map) => return map.remove(key),
            ReflectMut::Set(set) => _ = set.remove(key),
            _ => {}
        }
        None
    }

    fn duplicate(value: &Value) -> Option<Box<Value>> {
        duplicate(value)
    }

    fn swap(first: &mut Value, second: &mut Value) {
        values::swap(first, second);
    }

    fn build(of: Self::Type, variant: usize, parts: Vec<Option<Box<Value>>>) -> Option<Box<Value>> {
        values::build(of?, variant, parts)
    }

    fn object_of(&self, value: &Value) -> Option<Handle> {
        self.find(*value.try_downcast_ref::<Entity>()?).map(Handle::erase)
    }

    fn reference_to(world: &World, _: Self::Type, object: Handle) -> Result<Box<Value>> {
        Ok(Box::new(entity_to_store(world, world.downcast(object)?)?))
    }
}
