//! Bevy's descriptions of types, in Overlua's terms.

use std::any::TypeId;
use std::borrow::Cow;
use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use bevy_ecs::entity::Entity;
use bevy_reflect::enums::VariantInfo;
use bevy_reflect::{NamedField, TypeInfo, UnnamedField};
use glam::{DQuat, DVec2, DVec3, DVec4, IVec2, IVec3, IVec4, Quat, UVec2, UVec3, UVec4};
use glam::{Vec2, Vec3, Vec3A, Vec4};
use overlua::hosted::{Fields, Shape};

use super::Value;
use super::values::has_default;
use crate::entities::Links;

type Type = Option<&'static TypeInfo>;

/// The type's name in Lua: `Health`, or `Time_Virtual` for `Time<Virtual>`.
pub(crate) fn name_of(info: &TypeInfo) -> &'static str {
    let short = info.type_path_table().short_path();
    let is_gap = |c: char| !c.is_alphanumeric() && c != '_';
    if !short.contains(is_gap) {
        return short;
    }
    short.split(is_gap).filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_").leak()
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
    Fields::Named(fields.map(|field| (field.name(), field.type_info())).collect())
}

fn numbered<'a>(fields: impl Iterator<Item = &'a UnnamedField>) -> Vec<Type> {
    fields.map(UnnamedField::type_info).collect()
}

pub(super) fn shape(info: &'static TypeInfo) -> Shape<Links> {
    if let Some(native) = native(info.type_id()) {
        return native;
    }
    match info {
        _ if info.is::<Entity>() => Shape::Object,
        TypeInfo::Struct(of) => Shape::Struct(name_of(info), named(of.iter()), has_default(info)),
        TypeInfo::TupleStruct(of) => {
            Shape::Struct(name_of(info), Fields::Numbered(numbered(of.iter())), has_default(info))
        }
        TypeInfo::Tuple(of) => Shape::Tuple(numbered(of.iter())),
        TypeInfo::Enum(of)
            if info.type_path().starts_with("core::option::Option<")
                && let Some(VariantInfo::Tuple(some)) = of.variant("Some") =>
        {
            Shape::Option(some.field_at(0).and_then(UnnamedField::type_info))
        }
        TypeInfo::Enum(of) => {
            let fields = |variant: &VariantInfo| match variant {
                VariantInfo::Struct(variant) => named(variant.iter()),
                VariantInfo::Tuple(variant) => Fields::Numbered(numbered(variant.iter())),
                VariantInfo::Unit(_) => Fields::Numbered(Vec::new()),
            };
            Shape::Enum(name_of(info), of.iter().map(|it| (it.name(), fields(it))).collect())
        }
        TypeInfo::List(of) => Shape::List(of.item_info()),
        TypeInfo::Array(of) => Shape::Array(of.item_info(), of.capacity()),
        TypeInfo::Map(of) => Shape::Map(of.key_info(), of.value_info()),
        // A set's description has only the id of its members' type.
        TypeInfo::Set(of) => Shape::Set(super::values::info_of(of.value_ty().id())),
        TypeInfo::Opaque(_) => Shape::Opaque(info.type_path()),
    }
}

/// Whether a value of the type can have an `Entity` within it.
pub(crate) fn has_entities(info: &'static TypeInfo) -> bool {
    let types = |fields| match fields {
        Fields::Named(fields) => fields.into_iter().map(|(_, of)| of).collect(),
        Fields::Numbered(types) => types,
    };
    let mut seen = Vec::new();
    let mut pending = vec![Some(info)];
    while let Some(next) = pending.pop() {
        let Some(info) = next.filter(|info| !seen.contains(&info.type_id())) else { continue };
        seen.push(info.type_id());
        match shape(info) {
            Shape::Object => return true,
            Shape::Struct(_, fields, _) => pending.extend(types(fields)),
            Shape::Enum(_, variants) => {
                pending.extend(variants.into_iter().flat_map(|it| types(it.1)))
            }
            Shape::Tuple(items) => pending.extend(items),
            Shape::Option(of) | Shape::List(of) | Shape::Array(of, _) | Shape::Set(of) => {
                pending.push(of)
            }
            Shape::Map(key, value) => pending.extend([key, value]),
            _ => {}
        }
    }
    false
}
