//! Reading structs, tuples and enums: the part that all derived impls share.

use super::data::{Data, Keys};
use super::description::Type;
use super::parts::{Outline, Parts, Step, VARIANT};
use super::reader::Reader;
use super::reflect::{Reflect, Reflected};
use crate::error::{Error, ErrorExt, ErrorKind, Result, did_you_mean};
use crate::registry::TypeInfo;

/// Holds one field while its record is being read.
pub trait FieldSlot {
    /// Converts the field's value and keeps it.
    fn fill(&mut self, data: Data<'_>, reader: &Reader<'_>) -> Result<()>;
}

impl<T: Reflect> FieldSlot for Option<T> {
    fn fill(&mut self, data: Data<'_>, reader: &Reader<'_>) -> Result<()> {
        *self = Some(T::read(data, reader)?);
        Ok(())
    }
}

/// Gives a struct or enum without a `#[methods]` block an empty one.
pub trait NoMethods {
    /// Declares nothing.
    const ONE_METHODS_BLOCK_PER_TYPE: fn(&mut TypeInfo) = |_| {};
}

impl<T> NoMethods for T {}

/// Fills the slots of the fields that `data` has.
pub fn read_fields(
    data: Data<'_>,
    expected: fn() -> Type,
    outline: &Outline,
    slots: &mut [&mut dyn FieldSlot],
    reader: &Reader<'_>,
) -> Result<()> {
    refuse_other_types(data, expected, reader)?;
    let keys = Keys::Fields(outline);
    reader.entries_for(keys, data, expected, &mut |key, value| match (outline.find(key), key) {
        (Some(index), _) => (slots[index].fill(value, reader))
            .map_err(|error| reader.within(error, outline.step(index))),
        (None, Data::Bytes(name)) if outline.variant.is_some() && name == VARIANT.as_bytes() => {
            Ok(())
        }
        (None, _) => Err(no_field(outline, key, [], reader)),
    })
}

/// Two structs are different types even when they have the same fields.
fn refuse_other_types(data: Data<'_>, expected: fn() -> Type, reader: &Reader<'_>) -> Result<()> {
    if let Data::Rust(value) = data
        && let Parts::Record(record) = value.as_parts()
        && !record.outline().name.is_empty()
    {
        return Err(data.mismatch(expected().with_article(), reader.world()));
    }
    Ok(())
}

/// The error for a key that names no field, and none of the `others` either.
#[cold]
pub fn no_field<'a>(
    outline: &Outline,
    key: Data<'_>,
    others: impl IntoIterator<Item = &'a str>,
    reader: &Reader<'_>,
) -> Error {
    let Data::Bytes(name) = key else {
        return Error::about_value(format_args!(
            "has no field {}",
            Step::Key(key).spell(reader.world())
        ));
    };
    let name = String::from_utf8_lossy(&name[..name.len().min(200)]);
    let hint = did_you_mean(&name, outline.names.iter().copied().chain(others));
    let variant = outline.variant.map(|(_, name)| format!("is a {name} and ")).unwrap_or_default();
    Error::about_value(format_args!("{variant}has no field `{name}`{hint}"))
}

/// A field that has no default. Left out, it is nil.
#[inline]
pub fn required<T: Reflect>(
    slot: Option<T>,
    outline: &Outline,
    index: usize,
    reader: &Reader<'_>,
) -> Result<T> {
    match slot {
        Some(value) => Ok(value),
        None => T::read(Data::Nil, reader).map_err(|e| reader.within(e, outline.step(index))),
    }
}

/// Finds which variant `data` is, and whether it is given by its name alone.
pub fn read_variant(
    data: Data<'_>,
    expected: fn() -> Type,
    outlines: &[Outline],
    reader: &Reader<'_>,
) -> Result<(usize, bool)> {
    let names = || outlines.iter().filter_map(|outline| Some(outline.variant?.1));
    let find = |data: Data<'_>| {
        let name = if let Data::Bytes(name) = data { Some(name) } else { None };
        names().position(|variant| Some(variant.as_bytes()) == name).ok_or_else(|| {
            let listed = names().collect::<Vec<_>>().join(", ");
            let hint = did_you_mean(&String::from_utf8_lossy(name.unwrap_or_default()), names());
            let expected = format!("{} ({listed})", expected().with_article());
            data.mismatch(expected, reader.world()).note(hint)
        })
    };
    if !matches!(data, Data::Table(_) | Data::Rust(_)) {
        let index = find(data)?;
        if let Outline { len: 1.., variant: Some((_, name)), .. } = outlines[index] {
            return Err(Error::about_value(format_args!(
                "needs the fields of {name}: write `{{ {VARIANT} = \"{name}\", … }}`"
            )));
        }
        return Ok((index, true));
    }
    refuse_other_types(data, expected, reader)?;
    let in_variant = |error: Error| error.within(format_args!(".{VARIANT}"));
    let mut found = None;
    reader.entries_for(Keys::Name(VARIANT), data, expected, &mut |key, value| {
        if matches!(key, Data::Bytes(name) if name == VARIANT.as_bytes()) {
            found = Some(find(value).map_err(in_variant)?);
        }
        Ok(())
    })?;
    Ok((found.map_or_else(|| find(Data::Nil).map_err(in_variant), Ok)?, false))
}

#[cold]
fn wrong_subject<T: Reflect>() -> Error {
    let message = format!("the method must be called on {}", T::type_of().with_article());
    Error::new(ErrorKind::Conversion, message)
}

/// The receiver of a `&self` or `self` method.
#[inline]
pub fn subject<T: Reflect>(value: &dyn Reflected) -> Result<&T> {
    value.downcast_ref().ok_or_else(wrong_subject::<T>)
}

/// The receiver of a `&mut self` method.
#[inline]
pub fn subject_mut<T: Reflect>(value: &mut dyn Reflected) -> Result<&mut T> {
    value.downcast_mut().ok_or_else(wrong_subject::<T>)
}
