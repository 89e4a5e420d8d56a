//! Arithmetic and comparison of views.

use std::any::Any;
use std::rc::Rc;

use mlua::Table;
use overlua_reflect::__private::{Data, ErrorExt, Reader, Type, Values, equal};
use overlua_reflect::{Error, ErrorKind, Result, World};

use super::Views;
use crate::calls::{Call, define};
use crate::convert::{Converter, push_boxed};

/// Each operator as Lua names it and as scripts write it.
const OPERATORS: [(&str, &str); 8] = [
    ("add", "+"),
    ("sub", "-"),
    ("mul", "*"),
    ("div", "/"),
    ("mod", "%"),
    ("unm", "-"),
    ("lt", "<"),
    ("le", "<="),
];

pub(super) fn install(views: &Rc<Views>, converter: &Converter, metatable: &Table) -> Result<()> {
    for (name, sign) in OPERATORS {
        let views = views.clone();
        let body = move |call: &Call<'_>, world: &mut World| apply(&views, name, sign, call, world);
        define(converter, metatable, &format!("__{name}"), body)?;
    }
    define(converter, metatable, "__eq", |call, world| {
        let same = equal(call.get(0, world)?, call.get(1, world)?, &Reader::unmetered(world));
        call.give(world, same.map_err(|error| error.within("an operand of `==`"))?)
    })
}

/// Whether an operand is worth converting, which picks among the meanings of one operator.
fn may_be(wanted: &Type, data: Data<'_>) -> bool {
    match (wanted, data) {
        (Type::Named(named), Data::Rust(value)) => named.type_id == (value as &dyn Any).type_id(),
        (Type::Named(named), Data::Bytes(_)) => named.is_enum,
        (Type::Named(_), data) => matches!(data, Data::Table(_)),
        (Type::Int(_) | Type::Float(_), data) => matches!(data, Data::Int(_) | Data::Float(_)),
        _ => true,
    }
}

fn apply(views: &Views, name: &str, sign: &str, call: &Call<'_>, world: &World) -> Result<()> {
    let left = call.get(0, world)?;
    let right = call.get(1, world)?;
    let mut failure = None;
    for operand in [left, right] {
        let Data::Rust(value) = operand else { continue };
        let Some(members) = views.members_of(call.converter(), value)? else { continue };
        let candidates = members.info.operators().iter().filter(|operator| {
            operator.name == name
                && may_be(&operator.left, left)
                && operator.right.as_ref().is_none_or(|wanted| may_be(wanted, right))
        });
        for operator in candidates {
            match operator.apply(left, right, world) {
                Ok(result) => {
                    let pushed = push_boxed(call.stack(), world, result);
                    return pushed.map_err(|error| error.within("the result"));
                }
                Err(error) => _ = failure.get_or_insert(error),
            }
        }
    }
    let left = left.describe(world);
    let right = right.describe(world);
    let operands = if name == "unm" { left } else { format!("{left} and {right}") };
    Err(match failure {
        Some(error) => error.context(format_args!("`{sign}` of {operands}")),
        None => Error::new(ErrorKind::Conversion, format!("there is no `{sign}` for {operands}")),
    })
}
