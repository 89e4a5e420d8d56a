//! The operators of structs and enums.

use std::sync::Arc;

use crate::error::{ErrorExt, Result};
use crate::types::{Data, Reader, Reflect, Reflected, Type};
use crate::world::World;

type Apply = dyn Fn(Data<'_>, Data<'_>, &World) -> Result<Box<dyn Reflected>> + Send + Sync;

/// One operator, for one pair of operand types.
#[derive(Clone)]
pub struct OperatorInfo {
    /// As Lua names it, without the underscores: `add`, `sub`, `mul`, `div`, `mod`, `unm`, `lt`
    /// or `le`.
    pub name: &'static str,
    /// The type of the first operand.
    pub left: Type,
    /// The type of the second operand, if there is one.
    pub right: Option<Type>,
    /// The type of the result.
    pub result: Type,
    apply: Arc<Apply>,
}

fn operand<T: Reflect>(data: Data<'_>, side: &str, world: &World) -> Result<T> {
    T::read(data, &Reader::new(world)).map_err(|error| error.within(side))
}

impl OperatorInfo {
    /// An operator with two operands.
    pub fn binary<A: Reflect, B: Reflect, R: Reflect>(
        name: &'static str,
        body: fn(A, B) -> R,
    ) -> Self {
        let apply: Arc<Apply> = Arc::new(move |left, right, world| {
            let left = operand(left, "the left operand", world)?;
            Ok(Box::new(body(left, operand(right, "the right operand", world)?)))
        });
        Self { name, left: A::type_of(), right: Some(B::type_of()), result: R::type_of(), apply }
    }

    /// An operator with one operand.
    pub fn unary<A: Reflect, R: Reflect>(name: &'static str, body: fn(A) -> R) -> Self {
        let apply: Arc<Apply> = Arc::new(move |left, _, world| {
            Ok(Box::new(body(operand(left, "the operand", world)?)))
        });
        Self { name, left: A::type_of(), right: None, result: R::type_of(), apply }
    }

    /// Converts the operands and applies the operator. Only the conversion can fail.
    pub fn apply(&self, left: Data, right: Data, world: &World) -> Result<Box<dyn Reflected>> {
        (self.apply)(left, right, world)
    }

    pub(super) fn mentioned_types(&self) -> impl Iterator<Item = &Type> {
        [&self.left, &self.result].into_iter().chain(&self.right)
    }
}
