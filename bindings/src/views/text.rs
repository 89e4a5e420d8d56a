//! `tostring` of views.

use overlua_reflect::__private::{Data, ErrorExt, Parts, Reader, Values, order};
use overlua_reflect::{Result, World};

use super::Views;
use crate::calls::Call;
use crate::convert::Converter;

/// A view that is out of date prints as the reason, since printing is how one finds out.
pub(super) fn tostring(views: &Views, call: &Call<'_>, world: &mut World) -> Result<()> {
    let text = match call.get(0, world) {
        Ok(data) => spell(views, call.converter(), data, &Reader::unmetered(world))
            .map_err(|error| error.within("the value").context("tostring"))?,
        Err(error) => format!("({})", error.message()),
    };
    call.give(world, text)
}

/// The value as its type prints it, or else about as a script would write it.
fn spell(
    views: &Views,
    converter: &Converter,
    data: Data<'_>,
    reader: &Reader<'_>,
) -> Result<String> {
    let value = match data {
        Data::Rust(value) => value,
        Data::Bytes(bytes) => return Ok(format!("{:?}", String::from_utf8_lossy(bytes))),
        // A float that came from an `f32` prints without the digits that widening added.
        Data::Float(value) if f64::from(value as f32) == value => {
            return Ok(format!("{:?}", value as f32));
        }
        other => return Ok(other.describe(reader.world())),
    };
    if let Some(text) = views.members_of(converter, value)?.and_then(|of| of.info.display(value)) {
        return Ok(text);
    }
    let spell = |data: Data<'_>| spell(views, converter, data, reader);
    let entry =
        |key: Data<'_>, value: Data<'_>| Ok(format!("[{}] = {}", spell(key)?, spell(value)?));
    let mut name = String::new();
    let mut shown = Vec::new();
    reader.nested(|| match value.as_parts() {
        Parts::Record(record) => {
            let outline = record.outline();
            name = [outline.name]
                .into_iter()
                .chain(outline.variant.map(|v| v.1))
                .collect::<Vec<_>>()
                .join(".");
            (0..outline.len).filter_map(|at| Some((at, record.field(at)?))).try_for_each(
                |(at, field)| {
                    let label = outline.names.get(at).map(|name| format!("{name} = "));
                    shown.push(label.unwrap_or_default() + &spell(field.as_data())?);
                    Ok(())
                },
            )
        }
        Parts::Map(map) => {
            let mut entries: Vec<_> =
                map.entries().map(|(k, v)| (k.as_data(), v.as_data())).collect();
            if !map.is_ordered() {
                entries.sort_by(|a, b| order(a.0, b.0));
            }
            entries
                .into_iter()
                .try_for_each(|(key, value)| entry(key, value).map(|e| shown.push(e)))
        }
        parts @ Parts::List(_) => {
            parts.each(&mut |_, item| spell(item).map(|text| shown.push(text)))
        }
        Parts::Plain(plain) => {
            let value = plain.to_value()?;
            let listed = value.each(&mut |key, value| entry(key, value).map(|e| shown.push(e)));
            listed.unwrap_or_else(|| {
                name = match &*value {
                    overlua_reflect::Value::Class(class) => class.name().to_owned(),
                    scalar => spell(overlua_reflect::Reflect::data(scalar))?,
                };
                Ok(())
            })
        }
        Parts::None => {
            name = data.describe(reader.world());
            Ok(())
        }
    })?;
    let is_whole = !name.is_empty() && !matches!(value.as_parts(), Parts::Record(_));
    Ok(if is_whole { name } else { format!("{name}{{{}}}", shown.join(", ")) })
}
