//! The stored form of a schema.
//!
//! Format 1 only grows: a reader ignores keys that it does not know, takes a missing key as empty
//! or false, and takes a kind of type that it does not know as [`Type::Unknown`]. Any other change
//! needs a new format number.

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Document {
    #[serde(deserialize_with = "known_format")]
    pub(super) format: u32,
    /// These lists are sorted by name. Members are in the order of their declaration.
    pub(crate) classes: Vec<Class>,
    #[serde(default)]
    pub(crate) types: Vec<Named>,
    /// The free functions and constants under `Native`.
    #[serde(default)]
    pub(crate) functions: Vec<Function>,
    #[serde(default)]
    pub(crate) constants: Vec<Field>,
}

pub(super) const FORMAT: u32 = 1;

fn known_format<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
    match u32::deserialize(deserializer)? {
        FORMAT => Ok(FORMAT),
        other => Err(D::Error::custom(format_args!(
            "the schema has format {other}, and this program reads format {FORMAT}"
        ))),
    }
}

/// A class with the members that it declares itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Class {
    pub(crate) name: String,
    #[serde(default)]
    pub(crate) doc: String,
    pub(crate) base: Option<String>,
    /// With those of its bases, sorted.
    #[serde(default)]
    pub(crate) interfaces: Vec<String>,
    pub(crate) module: Option<String>,
    #[serde(default)]
    pub(crate) lifetime: String,
    #[serde(default)]
    pub(crate) has_default: bool,
    #[serde(default)]
    pub(crate) host_only: bool,
    #[serde(default)]
    pub(crate) properties: Vec<Field>,
    #[serde(default)]
    pub(crate) functions: Vec<Function>,
    #[serde(default)]
    pub(crate) constants: Vec<Field>,
}

/// A type that has a name and is not a class.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Named {
    pub(crate) name: String,
    /// `struct`, `enum`, `interface` or `opaque`.
    pub(crate) kind: String,
    #[serde(default)]
    pub(crate) doc: String,
    /// The `Super` of an opaque type.
    pub(crate) base: Option<String>,
    #[serde(default)]
    pub(crate) fields: Vec<Field>,
    #[serde(default)]
    pub(crate) variants: Vec<Variant>,
    #[serde(default)]
    pub(crate) functions: Vec<Function>,
    #[serde(default)]
    pub(crate) constants: Vec<Field>,
    #[serde(default)]
    pub(crate) operators: Vec<Operator>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Variant {
    pub(crate) name: String,
    #[serde(default)]
    pub(crate) doc: String,
    #[serde(default)]
    pub(crate) fields: Vec<Field>,
}

/// A property, a constant, a field or a parameter. A flag is written only if it is set.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Field {
    pub(crate) name: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) doc: String,
    #[serde(rename = "type")]
    pub(crate) of: Type,
    #[serde(default, skip_serializing_if = "is_false")]
    pub(crate) readonly: bool,
    #[serde(default, skip_serializing_if = "is_false")]
    pub(crate) weak: bool,
    /// A call or a table may leave it out.
    #[serde(default, skip_serializing_if = "is_false")]
    pub(crate) optional: bool,
    /// A `&mut` parameter.
    #[serde(default, skip_serializing_if = "is_false")]
    pub(crate) writes_back: bool,
}

fn is_false(flag: &bool) -> bool {
    !flag
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Function {
    pub(crate) name: String,
    #[serde(default)]
    pub(crate) doc: String,
    #[serde(default)]
    pub(crate) receiver: bool,
    #[serde(default)]
    pub(crate) overridable: bool,
    #[serde(default)]
    pub(crate) latent: bool,
    #[serde(default)]
    pub(crate) params: Vec<Field>,
    #[serde(default)]
    pub(crate) results: Vec<Type>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Operator {
    /// As Lua names it, without the underscores.
    pub(crate) name: String,
    pub(crate) operands: Vec<Type>,
    pub(crate) result: Type,
}

/// Types as scripts can tell them apart, so `Vec` and `VecDeque` are both a list.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum Type {
    Bool,
    Int {
        name: String,
    },
    Float {
        name: String,
    },
    String,
    Char,
    Bytes,
    Duration,
    Option {
        of: Box<Type>,
    },
    Object {
        class: Option<String>,
    },
    Class {
        class: Option<String>,
    },
    Tuple {
        items: Vec<Type>,
    },
    List {
        of: Box<Type>,
    },
    Array {
        of: Box<Type>,
        length: usize,
    },
    Map {
        key: Box<Type>,
        value: Box<Type>,
    },
    Set {
        of: Box<Type>,
    },
    Named {
        name: String,
    },
    Serde {
        name: String,
    },
    /// A Rust value whose type is not exported, so that scripts can only pass it on.
    Opaque {
        name: String,
    },
    /// A Lua value, with its type in the language server's notation.
    Lua {
        notation: String,
    },
    Event {
        args: Vec<Type>,
    },
    Delegate {
        args: Vec<Type>,
        results: Vec<Type>,
    },
    Any,
    #[serde(other)]
    Unknown,
}

impl Document {
    pub(crate) fn class(&self, name: &str) -> Option<&Class> {
        self.classes.iter().find(|class| class.name == name)
    }

    pub(crate) fn named(&self, name: &str) -> Option<&Named> {
        self.types.iter().find(|named| named.name == name)
    }

    /// A type, and those above it if it is opaque.
    pub(crate) fn with_bases(&self, name: &str) -> Vec<&Named> {
        let base = |named: &&Named| self.named(named.base.as_deref()?);
        std::iter::successors(self.named(name), base).take(self.types.len()).collect()
    }

    /// A class and its bases. A file may name a circle of bases, which is cut short.
    pub(crate) fn lineage(&self, name: &str) -> Vec<&Class> {
        let base = |class: &&Class| self.class(class.base.as_deref()?);
        std::iter::successors(self.class(name), base).take(self.classes.len()).collect()
    }
}
