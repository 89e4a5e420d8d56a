//! What is kept about each of a host's types, once for the process.

use std::any::{Any, TypeId};
use std::rc::Rc;
use std::sync::{LazyLock, Mutex, OnceLock, PoisonError};

use rustc_hash::FxHashMap;

use super::proxy::Proxy;
use super::shape::{Form, Native};
use super::{Fields, Reflection};
use crate::error::Result;
use crate::registry::{FieldInfo, TypeInfo, VariantInfo};
use crate::types::{
    Convert, Data, DescribeType, Outline, Reader, Reflected, StaticConversion, Type, TypeRef,
};

/// A type's shape, with the outlines and functions that views need as `'static`.
pub(super) struct Layout<R: Reflection> {
    pub(super) of: R::Type,
    pub(super) form: Form<R>,
    /// One for a struct or a tuple, and one for each variant of an enum.
    pub(super) outlines: Vec<Outline>,
    /// For each outline, the types of its fields. A container has one row: its keys, then its items.
    rows: Vec<Vec<Part<R>>>,
    convert: Box<StaticConversion>,
    describe: Box<DescribeType>,
}

/// The layout of a part is found on first use, since a type may contain itself.
type Part<R> = (<R as Reflection>::Type, OnceLock<&'static Layout<R>>);

type Layouts = FxHashMap<(TypeId, TypeId), &'static (dyn Any + Send + Sync)>;

static LAYOUTS: LazyLock<Mutex<Layouts>> = LazyLock::new(Mutex::default);

impl<R: Reflection> Layout<R> {
    pub(super) fn of(of: R::Type) -> &'static Self {
        let layouts = || LAYOUTS.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (TypeId::of::<R>(), R::type_id(of));
        let known = layouts().get(&key).copied();
        let found = known.unwrap_or_else(|| {
            let new = Box::new(Self::new(of));
            *layouts().entry(key).or_insert_with(|| Box::leak(new))
        });
        found.downcast_ref().expect("the key names the reflection")
    }

    fn new(of: R::Type) -> Self {
        let form = R::shape(of).0;
        let records = match &form {
            Form::Struct(name, fields) => vec![record(name, None, fields)],
            Form::Tuple(items) => vec![record("", None, items)],
            Form::Enum(name, variants) => (variants.iter().enumerate())
                .map(|(index, (variant, fields))| record(name, Some((index, variant)), fields))
                .collect(),
            _ => Vec::new(),
        };
        let (outlines, mut rows): (Vec<_>, Vec<_>) = records.into_iter().unzip();
        match form {
            Form::Option(item) | Form::List(item) | Form::Array(item, _) | Form::Set(item) => {
                rows.push(vec![item]);
            }
            Form::Map(key, value) => rows.push(vec![key, value]),
            _ => {}
        }
        let lazy = |row: Vec<R::Type>| row.into_iter().map(|of| (of, OnceLock::new())).collect();
        let own = OnceLock::new();
        let info = OnceLock::new();
        Self {
            of,
            form,
            outlines,
            rows: rows.into_iter().map(lazy).collect(),
            convert: Box::new(move |data, reader| {
                own.get_or_init(|| Self::of(of)).convert(data, reader)
            }),
            describe: Box::new(move || info.get_or_init(|| Self::of(of).type_info()).clone()),
        }
    }

    /// The layout of a field of the struct or variant `row`.
    #[inline]
    pub(super) fn field(&self, row: usize, index: usize) -> Option<&'static Self> {
        let (of, layout) = self.rows.get(row)?.get(index)?;
        Some(layout.get_or_init(|| Self::of(*of)))
    }

    /// The index and the type of a struct's field, if that is a number or a boolean.
    #[inline(always)]
    pub(super) fn scalar_field(&self, key: Data<'_>) -> Option<(usize, &'static Native<R>)> {
        let Form::Struct(..) = self.form else { return None };
        let index = self.outlines.first()?.find(key)?;
        match &self.field(0, index)?.form {
            Form::Native(native) if native.is_scalar => Some((index, native)),
            _ => None,
        }
    }

    /// The layout of a container's items, or of a map's keys.
    #[inline]
    pub(super) fn item(&self) -> &'static Self {
        self.field(0, 0).expect("only a container is asked for its items")
    }

    /// Whether a script may leave out fields of the struct or variant `row`.
    pub(super) fn has_defaults(&self, row: usize) -> bool {
        match &self.form {
            Form::Struct(_, fields) => fields.has_defaults,
            Form::Enum(_, variants) => variants.get(row).is_some_and(|it| it.1.has_defaults),
            _ => false,
        }
    }

    pub(super) fn converter(&'static self) -> Convert {
        match &self.form {
            Form::Native(native) => Convert::Rust(native.convert),
            _ => Convert::Static(&*self.convert),
        }
    }

    fn convert(&'static self, data: Data<'_>, reader: &Reader<'_>) -> Result<Box<dyn Reflected>> {
        let value = self.read(data, reader)?;
        Ok(self.wrap(value, reader.world().resource().ok().cloned()))
    }

    /// An owned value of this type as views take it.
    pub(super) fn wrap(
        &'static self,
        value: Box<R::Value>,
        host: Option<Rc<R>>,
    ) -> Box<dyn Reflected> {
        match self.native(&value) {
            Some(native) => native.boxed_copy(),
            None => Box::new(Proxy::owning(self, value, host)),
        }
    }

    /// The opposite of [`wrap`](Self::wrap).
    pub(super) fn unwrap(&self, value: Box<dyn Reflected>) -> Option<Box<R::Value>> {
        match &self.form {
            Form::Native(native) => (native.unbox)(value),
            _ => value.downcast::<Proxy<R>>()?.into_value(),
        }
    }

    /// A value of a native type, which needs no proxy.
    #[inline]
    pub(super) fn native<'a>(&self, value: &'a R::Value) -> Option<&'a dyn Reflected> {
        let Form::Native(native) = &self.form else { return None };
        (native.cast)(R::as_any(value)?)
    }

    pub(super) fn type_of(&'static self) -> Type {
        let part = |index| self.field(0, index).map_or(Type::Any, Self::type_of);
        let boxed = |index| Box::new(part(index));
        match &self.form {
            Form::Native(native) => (native.type_of)(),
            Form::Object(class) => (class.type_of)(),
            Form::Struct(name, ..) | Form::Enum(name, _) => Type::Named(TypeRef {
                name,
                type_id: R::type_id(self.of),
                is_enum: matches!(self.form, Form::Enum(..)),
                describe: &*self.describe,
            }),
            Form::Tuple(items) => Type::Tuple((0..items.types.len()).map(part).collect()),
            Form::Option(_) => Type::Option(boxed(0)),
            Form::List(_) => Type::List("Vec", boxed(0)),
            Form::Array(_, length) => Type::Array(boxed(0), *length),
            Form::Map(..) => Type::Map("Map", boxed(0), boxed(1)),
            Form::Set(_) => Type::Set("Set", boxed(0)),
            Form::Opaque(name) => Type::Opaque(R::type_id(self.of), name),
        }
    }

    /// The description of a struct or an enum.
    fn type_info(&'static self) -> TypeInfo {
        let mut info = TypeInfo::hosted(
            self.type_of().to_string().leak(),
            R::type_id(self.of),
            &*self.convert,
        );
        for (row, outline) in self.outlines.iter().enumerate() {
            let field = |index: usize| {
                let name = outline.names.get(index).copied();
                let name = name.unwrap_or_else(|| (index + 1).to_string().leak());
                let of = self.field(row, index)?.type_of();
                Some(FieldInfo::of_type(name, of, self.has_defaults(row)))
            };
            let fields = (0..outline.len).filter_map(field).collect();
            match outline.variant {
                Some((_, name)) => info.add_variant(VariantInfo::new(name, "", fields)),
                None => info.set_fields(fields),
            }
        }
        info
    }
}

fn record<T: Copy>(
    name: &'static str,
    variant: Option<(usize, &'static str)>,
    fields: &Fields<T>,
) -> (Outline, Vec<T>) {
    let Fields { names, types, .. } = fields.clone();
    (Outline { name, variant, names: names.leak(), len: types.len() }, types)
}
