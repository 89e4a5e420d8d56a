//! Descriptions of types, for the registry, messages and tools.

use std::any::TypeId;
use std::fmt;

use crate::registry::{Class, ClassSpec, InterfaceRef, TypeInfo};

/// The type of a property, parameter or result.
#[derive(Clone, Debug)]
pub enum Type {
    /// `bool`.
    Bool,
    /// An integer, by its Rust name.
    Int(&'static str),
    /// A float, by its Rust name.
    Float(&'static str),
    /// UTF-8 text.
    String,
    /// Text of one character.
    Char,
    /// A string of any bytes.
    Bytes,
    /// A number of seconds.
    Duration,
    /// A value or nil.
    Option(Box<Type>),
    /// An object of a class, or of any class.
    Object(Option<ClassRef>),
    /// A class or one of its subclasses, or any class.
    Class(Option<ClassRef>),
    /// A fixed row of values.
    Tuple(Vec<Type>),
    /// A list that can grow, with the Rust name of the container.
    List(&'static str, Box<Type>),
    /// A list of a fixed length.
    Array(Box<Type>, usize),
    /// The Rust name of the container, its keys and its values.
    Map(&'static str, Box<Type>, Box<Type>),
    /// The Rust name of the container, and its items.
    Set(&'static str, Box<Type>),
    /// A struct or an enum.
    Named(TypeRef),
    /// Whatever serde makes of the Rust type with this name.
    Serde(&'static str),
    /// An event, with the tuple of its arguments.
    Event(Box<Type>),
    /// A delegate, with the tuple of its arguments and its result.
    Delegate(Box<Type>, Box<Type>),
    /// An object of any class that implements an interface.
    Interface(InterfaceRef),
    /// A value of an exported type: the id and the full name of the Rust type.
    Opaque(TypeId, &'static str),
    /// A value of the other language, with its type as that language spells it.
    Foreign(&'static str),
    /// Any plain data.
    Any,
}

/// A class that a type mentions, which is registered along with it.
#[derive(Clone, Copy, Debug)]
pub struct ClassRef {
    /// The class's name.
    pub name: &'static str,
    pub(crate) type_id: TypeId,
    pub(crate) describe: fn() -> ClassSpec,
}

impl ClassRef {
    /// The reference to `T`.
    pub fn of<T: Class>() -> Self {
        Self { name: T::NAME, type_id: TypeId::of::<T>(), describe: T::describe }
    }
}

/// A struct or enum that a type mentions. It is described on demand, so it may mention itself.
#[derive(Clone, Copy)]
pub struct TypeRef {
    /// The name that scripts know it by.
    pub name: &'static str,
    /// The id of the Rust type.
    pub type_id: TypeId,
    /// Whether it is an enum.
    pub is_enum: bool,
    /// Builds its description.
    pub describe: &'static DescribeType,
}

pub(crate) type DescribeType = dyn Fn() -> TypeInfo + Send + Sync;

// The public descriptions of fields, parameters and variants hold one, and may cross `catch_unwind`.
// `describe` changes nothing but a `OnceLock`, which a panic leaves empty.
impl std::panic::UnwindSafe for TypeRef {}
impl std::panic::RefUnwindSafe for TypeRef {}

impl fmt::Debug for TypeRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TypeRef").field("name", &self.name).finish_non_exhaustive()
    }
}

impl Type {
    /// Visits this type and every type within it, but not the members of classes, structs or enums.
    pub fn walk(&self, visit: &mut dyn FnMut(&Type)) {
        visit(self);
        match self {
            Self::Option(item)
            | Self::Event(item)
            | Self::List(_, item)
            | Self::Array(item, _)
            | Self::Set(_, item) => {
                item.walk(visit);
            }
            Self::Map(_, key, value) | Self::Delegate(key, value) => {
                key.walk(visit);
                value.walk(visit);
            }
            Self::Tuple(items) => items.iter().for_each(|item| item.walk(visit)),
            _ => {}
        }
    }

    /// Whether every value of it has parts, so that a script can change one in place.
    pub fn has_parts(&self) -> bool {
        match self {
            Self::Tuple(_) | Self::List(..) | Self::Array(..) | Self::Map(..) | Self::Set(..) => {
                true
            }
            Self::Named(named) => !named.is_enum,
            _ => false,
        }
    }

    /// Whether it is an event or a delegate.
    pub fn has_listeners(&self) -> bool {
        matches!(self, Self::Event(_) | Self::Delegate(..))
    }

    /// The name as it stands in a sentence: `an i32`, `a Goblin`.
    pub fn with_article(&self) -> String {
        let name = match self {
            Self::Object(Some(class)) => class.name.to_owned(),
            Self::Object(None) => "object".to_owned(),
            Self::Interface(interface) => format!("object that implements {}", interface.name),
            Self::Class(Some(class)) => format!("class that is or derives from {}", class.name),
            Self::Class(None) => "class".to_owned(),
            Self::String | Self::Bytes => "string".to_owned(),
            Self::Char => "string of one character".to_owned(),
            Self::Duration => "number of seconds, zero or more".to_owned(),
            Self::Bool => "boolean".to_owned(),
            Self::Any => "plain value or table".to_owned(),
            other => other.to_string(),
        };
        let vowel = matches!(self, Self::Float(_)) || name.starts_with(|c| "AEIOaeio".contains(c));
        format!("{} {name}", if vowel { "an" } else { "a" })
    }
}

/// Prints the type as Rust spells it.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool => f.write_str("bool"),
            Self::Int(name) | Self::Float(name) => f.write_str(name),
            Self::String => f.write_str("String"),
            Self::Char => f.write_str("char"),
            Self::Bytes => f.write_str("Bytes"),
            Self::Duration => f.write_str("Duration"),
            Self::Option(inner) => write!(f, "Option<{inner}>"),
            Self::Object(Some(class)) => write!(f, "Handle<{}>", class.name),
            Self::Object(None) => f.write_str("Handle"),
            Self::Class(Some(class)) => write!(f, "ClassOf<{}>", class.name),
            Self::Class(None) => f.write_str("ClassOf"),
            Self::Tuple(items) => {
                let items: Vec<String> = items.iter().map(Type::to_string).collect();
                write!(f, "({}{})", items.join(", "), if items.len() == 1 { "," } else { "" })
            }
            Self::List(name, item) | Self::Set(name, item) => write!(f, "{name}<{item}>"),
            Self::Array(item, length) => write!(f, "[{item}; {length}]"),
            Self::Map(name, key, value) => write!(f, "{name}<{key}, {value}>"),
            Self::Named(named) => f.write_str(named.name),
            Self::Serde(name) => write!(f, "Serde<{name}>"),
            Self::Event(args) => write!(f, "Event<{args}>"),
            Self::Delegate(args, result) => write!(f, "Delegate<{args}, {result}>"),
            Self::Interface(interface) => write!(f, "Handle<{}>", interface.name),
            Self::Opaque(_, name) => f.write_str(&super::instance::short_name(name)),
            Self::Foreign(name) => f.write_str(name),
            Self::Any => f.write_str("Value"),
        }
    }
}
