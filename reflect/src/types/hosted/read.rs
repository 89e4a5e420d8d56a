//! Converting into a host's types.

use super::Reflection;
use super::layout::Layout;
use super::proxy::Proxy;
use super::shape::Form;
use crate::error::{Error, ErrorExt, Result};
use crate::types::records::FieldSlot;
use crate::types::{
    Data, Parts, Reader, Step, Type, read_fields, read_row, read_variant, repeated_key,
};

type Boxed<R> = Box<<R as Reflection>::Value>;

struct Slot<R: Reflection>(&'static Layout<R>, Option<Boxed<R>>);

impl<R: Reflection> FieldSlot for Slot<R> {
    fn fill(&mut self, data: Data<'_>, reader: &Reader<'_>) -> Result<()> {
        self.1 = Some(self.0.read(data, reader)?);
        Ok(())
    }
}

/// What the shared readers say that they expect. [`Layout::expect_table`] names the type first.
fn table() -> Type {
    Type::Foreign("table")
}

impl<R: Reflection> Layout<R> {
    /// Converts exactly, or fails. The error does not name the value, so the caller adds that.
    pub(super) fn read(&'static self, data: Data<'_>, reader: &Reader<'_>) -> Result<Boxed<R>> {
        if let Data::Rust(value) = data
            && let Some(proxy) = value.downcast_ref::<Proxy<R>>()
            && std::ptr::eq(proxy.layout(), self)
        {
            reader.admit(data)?;
            return R::duplicate(proxy.value()).ok_or_else(|| self.refuse());
        }
        match &self.form {
            Form::Native(native) => {
                (native.unbox)((native.convert)(data, reader)?).ok_or_else(|| self.refuse())
            }
            Form::Object(class) => {
                R::reference_to(reader.world(), self.of, (class.read)(data, reader)?)
            }
            Form::Opaque(_) => Err(self.refuse()),
            Form::Option(_) if matches!(data, Data::Nil) => self.build(0, Vec::new()),
            Form::Option(_) => self.build(1, vec![Some(self.item().read(data, reader)?)]),
            Form::Struct(..) | Form::Tuple(_) => self.read_record(0, data, reader),
            Form::Enum(..) => {
                match read_variant(data, || Type::Foreign("variant"), &self.outlines, reader)? {
                    (variant, true) => self.build(variant, Vec::new()),
                    (variant, false) => self.read_record(variant, data, reader),
                }
            }
            Form::List(_) | Form::Array(..) => self.read_list(data, reader),
            Form::Map(..) | Form::Set(_) => self.read_map(data, reader),
        }
    }

    #[cold]
    fn refuse(&'static self) -> Error {
        let expected = self.type_of().with_article();
        Error::about_value(format_args!("must be {expected}, which scripts cannot make"))
    }

    fn build(&'static self, variant: usize, parts: Vec<Option<Boxed<R>>>) -> Result<Boxed<R>> {
        R::build(self.of, variant, parts).ok_or_else(|| self.refuse())
    }

    fn expect_table(&'static self, data: Data<'_>, reader: &Reader<'_>) -> Result<()> {
        let fits = match data.pointee(reader.world()).unwrap_or(data) {
            Data::Rust(value) => match value.as_parts() {
                Parts::Record(record) => record.outline().name.is_empty(),
                parts => !matches!(parts, Parts::None),
            },
            other => matches!(other, Data::Table(_) | Data::Slice(_)),
        };
        if fits {
            Ok(())
        } else {
            Err(data.mismatch(self.type_of().with_article(), reader.world()))
        }
    }

    fn read_record(&'static self, row: usize, data: Data, reader: &Reader) -> Result<Boxed<R>> {
        self.expect_table(data, reader)?;
        let outline = &self.outlines[row];
        let mut slots: Vec<_> =
            (0..).map_while(|index| Some(Slot(self.field(row, index)?, None))).collect();
        let mut lent: Vec<_> = slots.iter_mut().map(|slot| slot as &mut dyn FieldSlot).collect();
        read_fields(data, table, outline, &mut lent, reader)?;
        if !self.has_defaults(row) {
            for (index, slot) in slots.iter_mut().enumerate().filter(|(_, slot)| slot.1.is_none()) {
                let filled = slot.fill(Data::Nil, reader);
                filled.map_err(|error| reader.within(error, outline.step(index)))?;
            }
        }
        self.build(row, slots.into_iter().map(|slot| slot.1).collect())
    }

    fn read_list(&'static self, data: Data<'_>, reader: &Reader<'_>) -> Result<Boxed<R>> {
        self.expect_table(data, reader)?;
        let read = |data: Data<'_>| self.item().read(data, reader).map(Some);
        let duplicate = |hole: &Option<Boxed<R>>| hole.as_deref().and_then(R::duplicate);
        let mut items = read_row(data, table, reader, read, duplicate)?;
        if let Form::Array(_, length) = self.form {
            let given = items.len();
            // A table cannot show the nils at its end.
            items.extend((given..length).map_while(|_| read(Data::Nil).ok()));
            if items.len() != length {
                return Err(Error::about_value(format_args!(
                    "must have {length} items, got {given}"
                )));
            }
        }
        self.build(0, items)
    }

    /// A set is read from `{ a = true }`, or from a list of its members.
    fn read_map(&'static self, data: Data<'_>, reader: &Reader<'_>) -> Result<Boxed<R>> {
        self.expect_table(data, reader)?;
        let mut map = self.build(0, Vec::new())?;
        reader.entries(data, table, &mut |key, value| {
            let within = |error| reader.within(error, Step::Key(key));
            let read_key =
                || self.item().read(key, reader).map_err(|error| error.within(" has a key that"));
            let (key, value) = match (self.field(0, 1), key, value) {
                (Some(values), ..) => {
                    (read_key()?, Some(values.read(value, reader).map_err(within)?))
                }
                (None, _, Data::Bool(false)) => return Ok(()),
                (None, _, Data::Bool(true)) => (read_key()?, None),
                (None, Data::Int(_), _) => (self.item().read(value, reader).map_err(within)?, None),
                (None, ..) => return Err(within(value.mismatch("true", reader.world()))),
            };
            match R::entry(&map, &key) {
                None => R::insert_entry(&mut map, key, value),
                Some(_) if value.is_some() => return Err(repeated_key()),
                Some(_) => {}
            }
            Ok(())
        })?;
        Ok(map)
    }
}
