//! The definitions of the classes and properties that scripts declare.
//!
//! The language server joins all `---@class` blocks of one name. So a patch's properties are a second
//! block of its class, and a class's module adds its methods by naming the class above its table.

use overlua_reflect::__private::ScriptType;

use super::annotation::{comment, is_name};
use super::native::fields;
use crate::cli::check::Addition;
use crate::cli::schema::format::{Field, Type};

/// The type of a class's objects: `vampires.Vampire` for `vampires:Vampire`.
pub(in crate::cli) fn type_name(class: &str) -> String {
    let Some((owner, name)) = class.split_once(':') else { return class.into() };
    let name = plain(&format!("{owner}.{name}"));
    if name.starts_with(|c: char| c.is_ascii_alphabetic()) { name } else { format!("_{name}") }
}

/// A name with only the characters that the language server allows in one.
fn plain(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "_")
}

pub(super) fn definitions(additions: &[Addition]) -> String {
    additions.iter().map(definition).collect()
}

fn definition(addition: &Addition) -> String {
    let name = plain(&type_name(&addition.name));
    let properties = addition.properties.iter().filter(|(name, _)| is_name(name));
    let own = fields(&Vec::from_iter(properties.map(|(name, (doc, of))| Field {
        name: name.clone(),
        doc: doc.clone(),
        of: of.as_deref().map_or(Type::Any, describe),
        readonly: false,
        weak: false,
        optional: false,
        writes_back: false,
    })));
    let Some(base) = addition.base.map(type_name) else {
        return format!("\n---@class {name}\n{own}");
    };
    let functions = addition.functions.iter().filter(|name| is_name(name));
    let functions: String =
        functions.map(|it| format!("---@field public {it} function\n")).collect();
    format!(
        "\n{}---@class {name} : {base}\n{own}\
         ---The next layer below this module.\n---@field Super {name}.Super\n\
         \n---@class {name}.Super : {base}.Super\n{functions}",
        comment(&addition.doc),
    )
}

fn describe(of: &ScriptType) -> Type {
    let inner = |of| Box::new(describe(of));
    match of {
        ScriptType::Integer => Type::Int { name: "i64".into() },
        ScriptType::Number => Type::Float { name: "f64".into() },
        ScriptType::Boolean => Type::Bool,
        ScriptType::String => Type::String,
        ScriptType::Object(_, class) => Type::Object { class: Some(type_name(class)) },
        ScriptType::Named(info) => Type::Named { name: info.name().into() },
        ScriptType::Optional(of) => Type::Option { of: inner(of) },
        ScriptType::List(of) => Type::List { of: inner(of) },
        ScriptType::Map(key, value) => Type::Map { key: inner(key), value: inner(value) },
        ScriptType::Event(args) => {
            Type::Event { args: args.iter().map(|of| describe(of)).collect() }
        }
    }
}
