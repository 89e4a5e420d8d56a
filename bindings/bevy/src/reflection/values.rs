//! Making, copying and swapping reflected values.
//!
//! A value is concrete wherever Bevy can make it so. Tuples and arrays have no `ReflectFromReflect`,
//! so they stay dynamic until they become a part of something else.

use std::any::{Any, TypeId};
use std::sync::{LazyLock, PoisonError, RwLock};

use bevy_ecs::entity::Entity;
use bevy_reflect::array::DynamicArray;
use bevy_reflect::enums::{DynamicEnum, DynamicVariant, VariantInfo};
use bevy_reflect::list::DynamicList;
use bevy_reflect::map::DynamicMap;
use bevy_reflect::set::DynamicSet;
use bevy_reflect::std_traits::ReflectDefault;
use bevy_reflect::structs::DynamicStruct;
use bevy_reflect::tuple::DynamicTuple;
use bevy_reflect::tuple_struct::DynamicTupleStruct;
use bevy_reflect::{GetTypeRegistration, ReflectFromReflect, TypeData, TypeInfo, TypeRegistry};
use overlua::hosted::Reflection;

use super::Value;
use crate::entities::Links;

/// The types that any app has named, with their parts. It is the process's, as Overlua's layouts are.
static TYPES: LazyLock<RwLock<TypeRegistry>> = LazyLock::new(|| TypeRegistry::empty().into());

/// Goes before `T` is shown to Overlua.
pub(crate) fn register<T: GetTypeRegistration>() {
    TYPES.write().unwrap_or_else(PoisonError::into_inner).register::<T>();
}

pub(super) fn info_of(id: TypeId) -> Option<&'static TypeInfo> {
    TYPES.read().unwrap_or_else(PoisonError::into_inner).get_type_info(id)
}

fn data_of<D: TypeData + Clone>(info: &TypeInfo) -> Option<D> {
    TYPES.read().unwrap_or_else(PoisonError::into_inner).get_type_data(info.type_id()).cloned()
}

pub(super) fn has_default(info: &TypeInfo) -> bool {
    data_of::<ReflectDefault>(info).is_some()
}

fn record(names: &[&'static str], parts: Vec<Box<Value>>) -> DynamicStruct {
    names.iter().copied().zip(parts).collect()
}

pub(super) fn build(
    info: &'static TypeInfo,
    variant: usize,
    parts: Vec<Option<Box<Value>>>,
) -> Option<Box<Value>> {
    if let TypeInfo::Struct(_) | TypeInfo::TupleStruct(_) = info
        && let Some(default) = data_of::<ReflectDefault>(info)
    {
        let mut value = default.default().into_partial_reflect();
        for (index, part) in parts.into_iter().enumerate() {
            if let Some(mut part) = part {
                swap(Links::part_mut(&mut *value, index)?, &mut *part);
            }
        }
        return Some(value);
    }
    let parts: Vec<_> = parts.into_iter().collect::<Option<_>>()?;
    let dynamic: Box<Value> = match info {
        TypeInfo::Tuple(_) => {
            let mut tuple = DynamicTuple::from_iter(parts);
            tuple.set_represented_type(Some(info));
            return Some(Box::new(tuple));
        }
        TypeInfo::Array(_) => {
            let mut array = DynamicArray::new(parts.into());
            array.set_represented_type(Some(info));
            return Some(Box::new(array));
        }
        TypeInfo::Struct(of) => Box::new(record(of.field_names(), parts)),
        TypeInfo::TupleStruct(_) => Box::new(DynamicTupleStruct::from_iter(parts)),
        TypeInfo::Enum(of) => {
            let of = of.variant_at(variant)?;
            let fields = match of {
                VariantInfo::Struct(of) => DynamicVariant::Struct(record(of.field_names(), parts)),
                VariantInfo::Tuple(_) => DynamicVariant::Tuple(parts.into_iter().collect()),
                VariantInfo::Unit(_) => DynamicVariant::Unit,
            };
            Box::new(DynamicEnum::new_with_index(variant, of.name(), fields))
        }
        TypeInfo::List(_) => Box::new(DynamicList::from_iter(parts)),
        TypeInfo::Map(_) => Box::new(DynamicMap::default()),
        TypeInfo::Set(_) => Box::new(DynamicSet::default()),
        TypeInfo::Opaque(_) => return None,
    };
    Some(data_of::<ReflectFromReflect>(info)?.from_reflect(&*dynamic)?.into_partial_reflect())
}

fn parts(value: &Value) -> impl Iterator<Item = &Value> {
    (0..).map_while(|index| Links::part(value, index))
}

/// A copy. A field that reflection ignores and cannot clone takes its default.
pub(crate) fn duplicate(value: &Value) -> Option<Box<Value>> {
    if let Ok(copy) = value.reflect_clone() {
        return Some(copy.into_partial_reflect());
    }
    let info = value.get_represented_type_info()?;
    // An opaque type without `#[reflect(Clone)]` has no parts, and its `FromReflect` clones it.
    let converted = || data_of::<ReflectFromReflect>(info)?.from_reflect(value);
    duplicate_parts(value, info).or_else(|| Some(converted()?.into_partial_reflect()))
}

fn duplicate_parts(value: &Value, info: &'static TypeInfo) -> Option<Box<Value>> {
    let copies = parts(value).map(|part| duplicate(part).map(Some)).collect::<Option<_>>()?;
    let mut copy = build(info, Links::variant(value), copies)?;
    for (key, value) in Links::entries(value) {
        Links::insert_entry(&mut *copy, duplicate(key)?, Some(duplicate(value)?));
    }
    Some(copy)
}

/// Has two values of one type trade places, with the fields that reflection ignores.
pub(super) fn swap(first: &mut Value, second: &mut Value) {
    if let (Some(first), Some(second)) = (Links::as_any_mut(first), Links::as_any_mut(second))
        && Any::type_id(&*first) == Any::type_id(&*second)
    {
        let size = size_of_val(first);
        let [first, second] = [first, second].map(|value| std::ptr::from_mut(value).cast::<u8>());
        // SAFETY: these are two exclusive borrows of one type, so this is `mem::swap`.
        unsafe { std::ptr::swap_nonoverlapping(first, second, size) };
        return;
    }
    let mut index = 0;
    while let (Some(a), Some(b)) = (Links::part_mut(first, index), Links::part_mut(second, index)) {
        swap(a, b);
        index += 1;
    }
}

/// The concrete form of a dynamic key, which is the only one that a map finds. An empty map of the
/// same type makes it.
pub(super) fn concrete_key(map: &Value, key: &Value) -> Option<Box<Value>> {
    if !key.is_dynamic() {
        return None;
    }
    let (_, any_value) = Links::entries(map).next()?;
    let mut spare = build(map.get_represented_type_info()?, 0, Vec::new())?;
    Links::insert_entry(&mut *spare, duplicate(key)?, Some(duplicate(any_value)?));
    Links::entries(&*spare).next().and_then(|(key, _)| duplicate(key))
}

/// Adds each `Entity` within the value to `found`.
pub(crate) fn find_entities(value: &Value, found: &mut Vec<Entity>) {
    found.extend(value.try_downcast_ref::<Entity>());
    let entries = Links::entries(value).flat_map(<[_; 2]>::from);
    parts(value).chain(entries).for_each(|part| find_entities(part, found));
}
