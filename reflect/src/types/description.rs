//! Descriptions of types, for the registry, messages and tools.

use std::any::TypeId;
use std::fmt;

use crate::registry::Class;
use crate::registry::internal::ClassSpec;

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
    /// A value or nil.
    Option(Box<Type>),
    /// An object of a class, or of any class.
    Object(Option<ClassRef>),
    /// A fixed row of values.
    Tuple(Vec<Type>),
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

impl Type {
    /// Visits this type and every type within it.
    pub fn walk(&self, visit: &mut dyn FnMut(&Type)) {
        visit(self);
        match self {
            Self::Option(inner) => inner.walk(visit),
            Self::Tuple(items) => items.iter().for_each(|item| item.walk(visit)),
            Self::Bool | Self::Int(_) | Self::Float(_) | Self::String | Self::Object(_) => {}
        }
    }

    /// The name as it stands in a sentence: `an i32`, `a Goblin`.
    pub fn with_article(&self) -> String {
        let name = match self {
            Self::Object(Some(class)) => class.name.to_owned(),
            Self::Object(None) => "object".to_owned(),
            Self::String => "string".to_owned(),
            Self::Bool => "boolean".to_owned(),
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
            Self::Option(inner) => write!(f, "Option<{inner}>"),
            Self::Object(Some(class)) => write!(f, "Handle<{}>", class.name),
            Self::Object(None) => f.write_str("Handle"),
            Self::Tuple(items) => {
                let items: Vec<String> = items.iter().map(Type::to_string).collect();
                write!(f, "({}{})", items.join(", "), if items.len() == 1 { "," } else { "" })
            }
        }
    }
}
