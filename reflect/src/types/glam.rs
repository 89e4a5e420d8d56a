//! The vectors and quaternions of `glam`, with their arithmetic.

use std::any::TypeId;
use std::ops::{Add, Div, Mul, Neg, Sub};

use super::records::{read_fields, required, subject};
use super::reflect::Reflect;
use super::{Data, Outline, Parts, PartsMut, Reader, Record, Reflected, Type, TypeRef};
use crate::dispatch::{Val, call_with};
use crate::error::Result;
use crate::registry::{Declared, FieldInfo, OperatorInfo, TypeInfo};

macro_rules! functions {
    ($info:ident $ty:ident:
     $($name:ident $(.$receiver:ident)? ($($param:ident: $of:ty),*) -> $result:ty;)*) => {$(
        let declared = Declared {
            name: stringify!($name),
            doc: "",
            params: &[$(stringify!($param)),*],
            defaults: &[],
            receiver: !stringify!($($receiver)?).is_empty(),
            overridable: false,
        };
        $info.add_function::<($(Val<$of>,)*), $result>(declared, |world, _this, function, frame| {
            call_with::<($(Val<$of>,)*), $result>(world, function, frame, |_world, ($($param,)*)| {
                $(let $receiver = *subject::<$ty>(_this.get(_world)?)?;)?
                Ok($ty::$name($($receiver,)? $($param),*))
            })
        });
    )*};
}

macro_rules! constants {
    ($info:ident $ty:ident: $($name:ident)*) => {
        $($info.constant(stringify!($name), "", || Box::new($ty::$name));)*
    };
}

macro_rules! operators {
    ($info:ident: $($name:ident($left:ty, $right:ty))*) => {$(
        $info.add_operator(OperatorInfo::binary(stringify!($name), |a: $left, b: $right| a.$name(b)));
    )*};
}

macro_rules! float_vector {
    ($info:ident $ty:ident $scalar:ident $($field:ident)*) => {
        operators!($info: add($ty, $ty) sub($ty, $ty) mul($ty, $ty) div($ty, $ty));
        operators!($info: mul($ty, $scalar) mul($scalar, $ty) div($ty, $scalar));
        $info.add_operator(OperatorInfo::unary("unm", <$ty>::neg));
        constants!($info $ty: ZERO ONE X Y);
        functions! { $info $ty:
            new($($field: $scalar),*) -> $ty;
            splat(value: $scalar) -> $ty;
            dot.this(other: $ty) -> $scalar;
            length.this() -> $scalar;
            length_squared.this() -> $scalar;
            distance.this(other: $ty) -> $scalar;
            distance_squared.this(other: $ty) -> $scalar;
            try_normalize.this() -> Option<$ty>;
            normalize_or_zero.this() -> $ty;
            lerp.this(other: $ty, fraction: $scalar) -> $ty;
            move_towards.this(target: $ty, distance: $scalar) -> $ty;
            min.this(other: $ty) -> $ty;
            max.this(other: $ty) -> $ty;
            abs.this() -> $ty;
            floor.this() -> $ty;
            ceil.this() -> $ty;
            round.this() -> $ty;
        }
    };
}

macro_rules! float_vector3 {
    ($info:ident $ty:ident $scalar:ident $($field:ident)*) => {
        float_vector!($info $ty $scalar $($field)*);
        constants!($info $ty: Z);
        functions!($info $ty: cross.this(other: $ty) -> $ty;);
    };
}

/// The arithmetic wraps, as Lua's own does, so that no script can make it panic.
macro_rules! integer_vector {
    ($info:ident $ty:ident $scalar:ident $($field:ident)*) => {
        $info.add_operator(OperatorInfo::binary("add", $ty::wrapping_add));
        $info.add_operator(OperatorInfo::binary("sub", $ty::wrapping_sub));
        $info.add_operator(OperatorInfo::binary("mul", $ty::wrapping_mul));
        $info.add_operator(OperatorInfo::binary("mul", |a: $ty, b| a.wrapping_mul($ty::splat(b))));
        $info.add_operator(OperatorInfo::binary("mul", |a, b| $ty::splat(a).wrapping_mul(b)));
        $info.add_operator(OperatorInfo::unary("unm", |a| $ty::ZERO.wrapping_sub(a)));
        constants!($info $ty: ZERO ONE X Y);
        functions! { $info $ty:
            new($($field: $scalar),*) -> $ty;
            splat(value: $scalar) -> $ty;
            min.this(other: $ty) -> $ty;
            max.this(other: $ty) -> $ty;
        }
    };
}

macro_rules! quaternion {
    ($info:ident $ty:ident $scalar:ident $($field:ident)*) => {
        type Vector = <$ty as Rotation>::Vector;
        operators!($info: mul($ty, $ty) mul($ty, Vector) mul($ty, $scalar) div($ty, $scalar));
        operators!($info: add($ty, $ty) sub($ty, $ty));
        $info.add_operator(OperatorInfo::unary("unm", <$ty>::neg));
        constants!($info $ty: IDENTITY);
        functions! { $info $ty:
            from_xyzw($($field: $scalar),*) -> $ty;
            from_axis_angle(axis: Vector, angle: $scalar) -> $ty;
            from_rotation_arc(from: Vector, to: Vector) -> $ty;
            from_rotation_x(angle: $scalar) -> $ty;
            from_rotation_y(angle: $scalar) -> $ty;
            from_rotation_z(angle: $scalar) -> $ty;
            to_axis_angle.this() -> (Vector, $scalar);
            dot.this(other: $ty) -> $scalar;
            length.this() -> $scalar;
            normalize.this() -> $ty;
            inverse.this() -> $ty;
            angle_between.this(other: $ty) -> $scalar;
            slerp.this(other: $ty, fraction: $scalar) -> $ty;
        }
    };
}

/// Names the vector that a quaternion rotates.
trait Rotation {
    type Vector;
}

macro_rules! records {
    ($($members:ident $ty:ident $scalar:ident $new:ident [$($field:ident $index:tt)*];)*) => {$(
        const _: () = {
            const NAMES: &[&str] = &[$(stringify!($field)),*];
            static OUTLINE: Outline =
                Outline { name: stringify!($ty), variant: None, names: NAMES, len: NAMES.len() };

            fn describe() -> TypeInfo {
                let fields = NAMES.iter().map(|name| FieldInfo::new::<$scalar>(name, "", false));
                let doc = concat!("`glam::", stringify!($ty), "`.");
                let mut info = TypeInfo::new::<$ty>(OUTLINE.name, doc, fields.collect(), Vec::new());
                $members!(info $ty $scalar $($field)*);
                info
            }

            impl Reflect for $ty {
                fn type_of() -> Type {
                    let type_id = TypeId::of::<Self>();
                    let describe = &describe;
                    Type::Named(TypeRef { name: OUTLINE.name, type_id, is_enum: false, describe })
                }

                fn read(data: Data<'_>, reader: &Reader<'_>) -> Result<Self> {
                    if let Data::Rust(value) = data
                        && let Some(value) = value.downcast_ref()
                    {
                        return Ok(*value);
                    }
                    $(let mut $field: Option<$scalar> = None;)*
                    read_fields(data, Self::type_of, &OUTLINE, &mut [$(&mut $field),*], reader)?;
                    Ok(Self::$new($(required($field, &OUTLINE, $index, reader)?),*))
                }

                #[inline]
                fn data(&self) -> Data<'_> {
                    Data::Rust(self)
                }

                #[inline]
                fn duplicate(&self) -> Self {
                    *self
                }

                fn parts(&self) -> Parts<'_> {
                    Parts::Record(self)
                }

                fn parts_mut(&mut self) -> PartsMut<'_> {
                    PartsMut::Record(self)
                }

                #[inline]
                fn scalar_field(&self, name: &[u8]) -> Option<Data<'_>> {
                    $(if name == stringify!($field).as_bytes() {
                        return Some(self.$field.data());
                    })*
                    None
                }

                #[inline]
                fn set_scalar_field(&mut self, name: &[u8], data: Data<'_>) -> bool {
                    $(name == stringify!($field).as_bytes() && self.$field.set_scalar(data))||*
                }
            }

            impl Record for $ty {
                fn outline(&self) -> &'static Outline {
                    &OUTLINE
                }

                fn field(&self, index: usize) -> Option<&dyn Reflected> {
                    match index {
                        $($index => Some(&self.$field),)*
                        _ => None,
                    }
                }

                fn field_mut(&mut self, index: usize) -> Option<&mut dyn Reflected> {
                    match index {
                        $($index => Some(&mut self.$field),)*
                        _ => None,
                    }
                }
            }
        };
    )*};
}

/// Reflects the types of one version of `glam`.
macro_rules! version {
    ($name:ident $glam:ident) => {
        mod $name {
            use super::*;
            use ::$glam::{
                DQuat, DVec2, DVec3, DVec4, IVec2, IVec3, IVec4, Quat, UVec2, UVec3, UVec4,
            };
            use ::$glam::{Vec2, Vec3, Vec3A, Vec4};

            impl Rotation for Quat {
                type Vector = Vec3;
            }

            impl Rotation for DQuat {
                type Vector = DVec3;
            }

            records! {
                float_vector Vec2 f32 new [x 0 y 1];
                float_vector3 Vec3 f32 new [x 0 y 1 z 2];
                float_vector3 Vec3A f32 new [x 0 y 1 z 2];
                float_vector Vec4 f32 new [x 0 y 1 z 2 w 3];
                float_vector DVec2 f64 new [x 0 y 1];
                float_vector3 DVec3 f64 new [x 0 y 1 z 2];
                float_vector DVec4 f64 new [x 0 y 1 z 2 w 3];
                integer_vector IVec2 i32 new [x 0 y 1];
                integer_vector IVec3 i32 new [x 0 y 1 z 2];
                integer_vector IVec4 i32 new [x 0 y 1 z 2 w 3];
                integer_vector UVec2 u32 new [x 0 y 1];
                integer_vector UVec3 u32 new [x 0 y 1 z 2];
                integer_vector UVec4 u32 new [x 0 y 1 z 2 w 3];
                quaternion Quat f32 from_xyzw [x 0 y 1 z 2 w 3];
                quaternion DQuat f64 from_xyzw [x 0 y 1 z 2 w 3];
            }
        }
    };
}

#[cfg(feature = "glam")]
version!(current glam);
#[cfg(feature = "glam-033")]
version!(v033 glam_033);
