//! Equality and order of values whose types are known only at run time.

use std::any::Any;
use std::cmp::Ordering;

use super::data::Data;
use super::parts::{Outline, Parts, data_of};
use super::reader::Reader;
use super::reflect::Reflected;
use crate::error::Result;

/// Whether two values have the same type and contents. Objects are equal if they are the same.
pub fn equal(left: Data<'_>, right: Data<'_>, reader: &Reader<'_>) -> Result<bool> {
    Ok(match (left, right) {
        (Data::Nil, Data::Nil) => true,
        (Data::Bool(a), Data::Bool(b)) => a == b,
        (Data::Int(a), Data::Int(b)) => a == b,
        (Data::Wide(a), Data::Wide(b)) => a.to_string() == b.to_string(),
        (Data::Float(a), Data::Float(b)) => a == b,
        (Data::Bytes(a), Data::Bytes(b)) => a == b,
        (Data::Object(a), Data::Object(b)) => a == b,
        (Data::Class(a), Data::Class(b)) => a == b,
        (a, b)
            if let (Some(a), Some(b)) = (a.pointee(reader.world()), b.pointee(reader.world())) =>
        {
            equal(a, b, reader)?
        }
        (Data::Foreign(a), Data::Foreign(b)) => {
            a.source.identity(a.index).is_some_and(|a| Some(a) == b.source.identity(b.index))
        }
        (Data::Rust(a), Data::Rust(b))
            if (a as &dyn Any).type_id() == (b as &dyn Any).type_id() =>
        {
            reader.nested(|| equal_parts(a, b, reader))?
        }
        _ => false,
    })
}

/// The values of a host's own reflection all have one Rust type, so their names tell them apart.
fn is_alike(left: &Outline, right: &Outline) -> bool {
    (left.name, left.variant, left.len) == (right.name, right.variant, right.len)
}

fn equal_parts(left: &dyn Reflected, right: &dyn Reflected, reader: &Reader<'_>) -> Result<bool> {
    type Pair<'a> = (Option<&'a dyn Reflected>, Option<&'a dyn Reflected>);
    let all = |pairs: &mut dyn Iterator<Item = Pair<'_>>| {
        for (a, b) in pairs {
            if a.is_some() != b.is_some() || !equal(data_of(a), data_of(b), reader)? {
                return Ok(false);
            }
        }
        Ok(true)
    };
    match (left.as_parts(), right.as_parts()) {
        (Parts::Record(a), Parts::Record(b)) if is_alike(a.outline(), b.outline()) => {
            all(&mut (0..a.outline().len).map(|index| (a.field(index), b.field(index))))
        }
        (Parts::List(a), Parts::List(b)) if a.len() == b.len() => {
            all(&mut (0..a.len()).map(|index| (a.item(index), b.item(index))))
        }
        (Parts::Map(a), Parts::Map(b)) if a.len() == b.len() => {
            all(&mut a.entries().map(|(key, value)| (Some(value), b.get(key))))
        }
        (Parts::Plain(a), Parts::Plain(b)) => Ok(a.to_value()? == b.to_value()?),
        (Parts::None, Parts::None) => Ok(std::ptr::addr_eq(left, right)),
        _ => Ok(false),
    }
}

/// An order of map keys that is the same in every run.
pub fn order(left: Data<'_>, right: Data<'_>) -> Ordering {
    if let (Data::Foreign(a), Data::Foreign(b)) = (left, right)
        && let (Some(a), Some(b)) = (a.source.pointee(a.index), b.source.pointee(b.index))
    {
        return order(a.as_data(), b.as_data());
    }
    let rank = |data| match data {
        Data::Nil => 0,
        Data::Bool(_) => 1,
        Data::Int(_) => 2,
        Data::Wide(_) => 3,
        Data::Float(_) => 4,
        Data::Bytes(_) => 5,
        Data::Object(_) => 6,
        _ => 7,
    };
    match (left, right) {
        (Data::Bool(a), Data::Bool(b)) => a.cmp(&b),
        (Data::Int(a), Data::Int(b)) => a.cmp(&b),
        (Data::Wide(a), Data::Wide(b)) => a.to_string().cmp(&b.to_string()),
        (Data::Float(a), Data::Float(b)) => a.total_cmp(&b),
        (Data::Bytes(a), Data::Bytes(b)) => a.cmp(b),
        (Data::Object(a), Data::Object(b)) => a.cmp(&b),
        (Data::Rust(a), Data::Rust(b)) => order_parts(a.as_parts(), b.as_parts()),
        _ => rank(left).cmp(&rank(right)),
    }
}

fn order_parts(left: Parts<'_>, right: Parts<'_>) -> Ordering {
    let first = |length: usize, at: &dyn Fn(usize) -> Ordering| {
        (0..length).map(at).find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    };
    match (left, right) {
        (Parts::Record(a), Parts::Record(b)) => {
            a.outline().variant.cmp(&b.outline().variant).then_with(|| {
                first(a.outline().len, &|at| order(data_of(a.field(at)), data_of(b.field(at))))
            })
        }
        (Parts::List(a), Parts::List(b)) => a
            .len()
            .cmp(&b.len())
            .then_with(|| first(a.len(), &|at| order(data_of(a.item(at)), data_of(b.item(at))))),
        // Only a map with an order can be a key.
        (Parts::Map(a), Parts::Map(b)) => a.len().cmp(&b.len()).then_with(|| {
            let parts = a.entries().zip(b.entries()).flat_map(|(a, b)| [(a.0, b.0), (a.1, b.1)]);
            parts.fold(Ordering::Equal, |so_far, (a, b)| {
                so_far.then_with(|| order(a.as_data(), b.as_data()))
            })
        }),
        (Parts::Plain(a), Parts::Plain(b)) => {
            let text = |plain: &dyn super::parts::Plain| format!("{:?}", plain.to_value());
            text(a).cmp(&text(b))
        }
        _ => Ordering::Equal,
    }
}
