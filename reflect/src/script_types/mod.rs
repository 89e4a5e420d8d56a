//! The types that scripts spell for their properties, such as `table<string, Item[]>`.
//!
//! A value of such a type is [`Reflected`] like any of Rust's, so views, tracing and conversion
//! errors need nothing of their own for it.

mod parse;
mod values;

use std::fmt;
use std::rc::Rc;
use std::sync::Arc;

use self::values::{Checked, ScriptList, ScriptMap};
use crate::error::{Error, Result};
use crate::events::ScriptEvent;
use crate::registry::TypeInfo;
use crate::types::{Convert, Data, Reader, Reflect, Reflected, Type, Value, convert};

/// A type that a script has spelt. It prints that way, with the full name of each class.
pub enum ScriptType {
    /// An `i64`.
    Integer,
    /// An `f64`.
    Number,
    /// A `bool`.
    Boolean,
    /// A `String`.
    String,
    /// An object of the class with this id and name.
    Object(usize, &'static str),
    /// A struct or an enum.
    Named(Arc<TypeInfo>),
    /// `T?`.
    Optional(Rc<ScriptType>),
    /// `T[]`.
    List(Rc<ScriptType>),
    /// `table<K, V>`.
    Map(Rc<ScriptType>, Rc<ScriptType>),
    /// `Event<A, B>`, which stands only by itself.
    Event(Vec<Rc<ScriptType>>),
}

impl ScriptType {
    /// Converts into this type. For an event it makes a new one, whatever it is given.
    pub fn converter(self: &Rc<Self>) -> Convert {
        if let Self::Event(params) = &**self {
            let params: Rc<[Convert]> = params.iter().map(Self::converter).collect();
            return Convert::Declared(Rc::new(move |_, _| {
                Ok(Box::new(ScriptEvent::new(Some(params.clone()))))
            }));
        }
        let this = self.clone();
        Convert::Declared(Rc::new(move |data, reader| this.read(data, reader)))
    }

    /// The value of a property that states no default: zero, empty, nil, or the first variant.
    pub fn first_value(self: &Rc<Self>, reader: &Reader<'_>) -> Option<Box<dyn Reflected>> {
        let empty = Value::List(Vec::new());
        let data = match &**self {
            Self::Integer | Self::Number => Data::Int(0),
            Self::Boolean => Data::Bool(false),
            Self::String => Data::Bytes(b""),
            Self::Named(info) if let Some(first) = info.variants().next() => {
                Data::Bytes(first.name().as_bytes())
            }
            Self::Named(_) | Self::List(_) | Self::Map(..) => empty.data(),
            Self::Object(..) | Self::Optional(_) | Self::Event(_) => Data::Nil,
        };
        self.converter()(data, reader).ok()
    }

    fn read(self: &Rc<Self>, data: Data<'_>, reader: &Reader<'_>) -> Result<Box<dyn Reflected>> {
        let world = reader.world();
        let checked =
            |value| -> Box<dyn Reflected> { Box::new(Checked { of: self.clone(), value }) };
        let is_table = matches!(
            data.pointee(world).unwrap_or(data),
            Data::Table(_) | Data::Rust(_) | Data::Slice(_)
        );
        match (&**self, data) {
            (Self::Integer, _) => convert::<i64>(data, reader),
            (Self::Number, _) => convert::<f64>(data, reader),
            (Self::Boolean, _) => convert::<bool>(data, reader),
            (Self::String, _) => convert::<String>(data, reader),
            (Self::Named(info), _) => TypeInfo::converter(info)(data, reader),
            (Self::Optional(_), Data::Nil) => Ok(checked(None)),
            (Self::Optional(inner), _) => Ok(checked(Some(inner.read(data, reader)?))),
            (Self::Object(class, _), Data::Object(object)) => {
                let catalog = world.catalog();
                // A dead object converts like a live one, but knows only its Rust class.
                let class =
                    if world.is_alive(object) { *class } else { catalog.native(*class).index() };
                if !catalog.is_within(catalog.of(object)?, class) {
                    return Err(self.mismatch(data, reader));
                }
                Ok(checked(Some(Box::new(object))))
            }
            (Self::List(item), _) if is_table => {
                Ok(Box::new(ScriptList::read(item, data, reader)?))
            }
            (Self::Map(key, value), _) if is_table => {
                Ok(Box::new(ScriptMap::read(key, value, data, reader)?))
            }
            _ => Err(self.mismatch(data, reader)),
        }
    }

    #[cold]
    fn mismatch(&self, data: Data<'_>, reader: &Reader<'_>) -> Error {
        let name = self.to_string();
        let article = if name.starts_with(|c| "AEIOaeio".contains(c)) { "an" } else { "a" };
        data.mismatch(format_args!("{article} {name}"), reader.world())
    }

    /// The nearest description among Rust's.
    fn describe(&self) -> Type {
        match self {
            Self::Integer => i64::type_of(),
            Self::Number => f64::type_of(),
            Self::Boolean => Type::Bool,
            Self::String => Type::String,
            Self::Object(..) => Type::Object(None),
            Self::Named(info) => Type::Foreign(info.name()),
            Self::Optional(inner) => Type::Option(Box::new(inner.describe())),
            Self::List(item) => Type::List("Vec", Box::new(item.describe())),
            Self::Map(key, value) => {
                Type::Map("BTreeMap", Box::new(key.describe()), Box::new(value.describe()))
            }
            Self::Event(_) => ScriptEvent::type_of(),
        }
    }

    /// The type as a script writes it, with each class called what `class` makes of its name.
    pub fn spell(&self, class: &dyn Fn(&str) -> String) -> String {
        match self {
            Self::Integer => "integer".into(),
            Self::Number => "number".into(),
            Self::Boolean => "boolean".into(),
            Self::String => "string".into(),
            Self::Object(_, name) => class(name),
            Self::Named(info) => info.name().into(),
            Self::Optional(inner) => inner.spell(class) + "?",
            Self::List(item) => item.spell(class) + "[]",
            Self::Map(key, value) => format!("table<{}, {}>", key.spell(class), value.spell(class)),
            Self::Event(params) => {
                format!(
                    "Event<{}>",
                    Vec::from_iter(params.iter().map(|it| it.spell(class))).join(", ")
                )
            }
        }
    }
}

impl fmt::Display for ScriptType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.spell(&str::to_owned))
    }
}
