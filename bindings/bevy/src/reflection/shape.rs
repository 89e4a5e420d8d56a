//! Bevy's descriptions of types, in Overlua's terms.

use std::any::TypeId;
use std::borrow::Cow;
use std::num::NonZero;
use std::path::PathBuf;
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::Duration;

use bevy_ecs::entity::Entity;
use bevy_reflect::enums::VariantInfo;
use bevy_reflect::{NamedField, TypeInfo, UnnamedField};
use glam::{DQuat, DVec2, DVec3, DVec4, IVec2, IVec3, IVec4, Quat, UVec2, UVec3, UVec4};
use glam::{Vec2, Vec3, Vec3A, Vec4};
use overlua::hosted::{Fields, Shape};
use rustc_hash::FxHashMap;

use super::Value;
use super::values::{has_default, info_of};
use crate::entities::{EntityObject, Links};

type Type = Option<&'static TypeInfo>;

/// The type's name in Lua: `Health`, or `Time_Virtual` for `Time<Virtual>`.
pub(crate) fn name_of(info: &TypeInfo) -> &'static str {
    let short = info.type_path_table().short_path();
    let is_gap = |c: char| !c.is_alphanumeric() && c != '_';
    if !short.contains(is_gap) {
        return short;
    }
    // Each name is leaked once, however often scripts cause an error that has it.
    static JOINED: LazyLock<Mutex<FxHashMap<&str, &str>>> = LazyLock::new(Mutex::default);
    let words = short.split(is_gap).filter(|word| !word.is_empty());
    let mut joined = JOINED.lock().unwrap_or_else(PoisonError::into_inner);
    joined.entry(short).or_insert_with(|| words.collect::<Vec<_>>().join("_").leak())
}

fn native(id: TypeId) -> Option<Shape<Links>> {
    macro_rules! among {
        ($($of:ty),*) => {$(
            if id == TypeId::of::<$of>() {
                return Some(Shape::native::<$of>(|value| -> Box<Value> { Box::new(value) }));
            }
        )*};
    }
    among!(bool, char, f32, f64, String, Cow<'static, str>, PathBuf, Duration);
    among!(i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize);
    among!(NonZero<u8>, NonZero<u16>, NonZero<u32>, NonZero<u64>, NonZero<usize>);
    among!(Vec2, Vec3, Vec3A, Vec4, DVec2, DVec3, DVec4, Quat, DQuat);
    among!(IVec2, IVec3, IVec4, UVec2, UVec3, UVec4);
    None
}

fn named<'a>(fields: impl Iterator<Item = &'a NamedField>) -> Fields<Type> {
    Fields::named(fields.map(|field| (field.name(), field.type_info())))
}

fn numbered<'a>(fields: impl Iterator<Item = &'a UnnamedField>) -> Fields<Type> {
    Fields::numbered(fields.map(UnnamedField::type_info))
}

pub(super) fn shape(info: &'static TypeInfo) -> Shape<Links> {
    if let Some(native) = native(info.type_id()) {
        return native;
    }
    let structure = |fields: Fields<Type>| {
        let fields = if has_default(info) { fields.with_defaults() } else { fields };
        Shape::structure(name_of(info), fields)
    };
    match info {
        _ if info.is::<Entity>() => Shape::object::<EntityObject>(),
        TypeInfo::Struct(of) => structure(named(of.iter())),
        TypeInfo::TupleStruct(of) => structure(numbered(of.iter())),
        TypeInfo::Tuple(of) => Shape::tuple(of.iter().map(UnnamedField::type_info)),
        TypeInfo::Enum(of)
            if info.type_path().starts_with("core::option::Option<")
                && let Some(VariantInfo::Tuple(some)) = of.variant("Some") =>
        {
            Shape::option(some.field_at(0).and_then(UnnamedField::type_info))
        }
        TypeInfo::Enum(of) => {
            let fields = |variant: &VariantInfo| match variant {
                VariantInfo::Struct(variant) => named(variant.iter()),
                VariantInfo::Tuple(variant) => numbered(variant.iter()),
                VariantInfo::Unit(_) => Fields::numbered([]),
            };
            Shape::enumeration(name_of(info), of.iter().map(|it| (it.name(), fields(it))))
        }
        TypeInfo::List(of) => Shape::list(of.item_info()),
        TypeInfo::Array(of) => Shape::array(of.item_info(), of.capacity()),
        TypeInfo::Map(of) => Shape::map(of.key_info(), of.value_info()),
        // A set's description has only the id of its members' type.
        TypeInfo::Set(of) => Shape::set(info_of(of.value_ty().id())),
        TypeInfo::Opaque(_) => Shape::opaque(info.type_path()),
    }
}

/// The types of the fields, items, keys and values that a value of the type can have.
fn part_types(info: &'static TypeInfo) -> Vec<Type> {
    let of_variant = |variant: &VariantInfo| match variant {
        VariantInfo::Struct(of) => of.iter().map(NamedField::type_info).collect(),
        VariantInfo::Tuple(of) => of.iter().map(UnnamedField::type_info).collect(),
        VariantInfo::Unit(_) => Vec::new(),
    };
    match info {
        TypeInfo::Struct(of) => of.iter().map(NamedField::type_info).collect(),
        TypeInfo::TupleStruct(of) => of.iter().map(UnnamedField::type_info).collect(),
        TypeInfo::Tuple(of) => of.iter().map(UnnamedField::type_info).collect(),
        TypeInfo::Enum(of) => of.iter().flat_map(of_variant).collect(),
        TypeInfo::List(of) => vec![of.item_info()],
        TypeInfo::Array(of) => vec![of.item_info()],
        TypeInfo::Map(of) => vec![of.key_info(), of.value_info()],
        TypeInfo::Set(of) => vec![info_of(of.value_ty().id())],
        TypeInfo::Opaque(_) => Vec::new(),
    }
}

/// Whether a value of the type can have an `Entity` within it.
pub(crate) fn has_entities(info: &'static TypeInfo) -> bool {
    let mut seen = Vec::new();
    let mut pending = vec![info];
    while let Some(info) = pending.pop() {
        if info.is::<Entity>() {
            return true;
        }
        if !seen.contains(&info.type_id()) {
            seen.push(info.type_id());
            pending.extend(part_types(info).into_iter().flatten());
        }
    }
    false
}
