//! Types and functions in the language server's notation.

use crate::cli::schema::format::{Function, Type};

const KEYWORDS: &[&str] = &[
    "and", "break", "do", "else", "elseif", "end", "false", "for", "function", "goto", "if", "in",
    "local", "nil", "not", "or", "repeat", "return", "then", "true", "until", "while",
];

/// Whose annotations they are.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::cli) enum Side {
    /// A script that calls the function, and may leave out a parameter that has a default.
    Caller,
    /// An override, which is given every parameter.
    Callee,
}

/// Whether it can follow a dot in Lua.
pub(in crate::cli) fn is_name(text: &str) -> bool {
    crate::source::is_name(text.as_bytes()) && !KEYWORDS.contains(&text)
}

/// A doc comment. An `@` or a `|` at the start of a line would begin an annotation.
pub(super) fn comment(doc: &str) -> String {
    let line = |line: &str| {
        let guard = if line.trim_start().starts_with(['@', '|']) { "\\" } else { "" };
        format!("---{guard}{line}\n")
    };
    doc.lines().map(line).collect()
}

/// Rust's names, where Lua allows them. No two are the same.
pub(in crate::cli) fn parameter_names(function: &Function) -> Vec<String> {
    let names = function.params.iter().zip(1..).map(|(param, position)| match &*param.name {
        name if KEYWORDS.contains(&name) => format!("{name}_"),
        "..." if position == function.params.len() => "...".into(),
        name if is_name(name) && !["_", "self", "M", "_ENV"].contains(&name) => name.into(),
        _ => format!("arg{position}"),
    });
    let mut unique = Vec::new();
    for mut name in names {
        while unique.contains(&name) {
            name += "_";
        }
        unique.push(name);
    }
    unique
}

/// The lines above a function.
pub(in crate::cli) fn annotations(function: &Function, side: Side) -> String {
    let mut text = comment(&function.doc);
    if function.latent {
        text += "---\n---It suspends its caller, which must be a task.\n";
    }
    for (param, name) in function.params.iter().zip(parameter_names(function)) {
        let may_lack = param.optional && side == Side::Caller;
        let mut of = notation(&param.of, side == Side::Callee && param.writes_back);
        if side == Side::Caller {
            of.extend(callback(&param.of));
        }
        text += &format!("---@param {name}{} {of}\n", if may_lack { "?" } else { "" });
    }
    for result in &function.results {
        text += &format!("---@return {}\n", notation(result, false));
    }
    text
}

/// The function that a caller may give for a delegate, as a further member of a union.
fn callback(of: &Type) -> Option<String> {
    match of {
        Type::Option { of } => callback(of),
        Type::Delegate { args, results } => {
            Some(format!("|({})", function_type(None, args, results)))
        }
        _ => None,
    }
}

fn function_type(first: Option<&str>, args: &[Type], results: &[Type]) -> String {
    let args = args.iter().zip(1..).map(|(of, n)| format!("arg{n}: {}", notation(of, false)));
    let args: Vec<_> = first.map(String::from).into_iter().chain(args).collect();
    let results: Vec<_> = results.iter().map(|of| notation(of, false)).collect();
    let colon = if results.is_empty() { "" } else { ": " };
    format!("fun({}){colon}{}", args.join(", "), results.join(", "))
}

/// A container that is a view has methods. One that is a plain table has not.
pub(super) fn notation(of: &Type, is_view: bool) -> String {
    let inner = |of: &Type| match notation(of, is_view) {
        text if text.contains(['|', ' ']) => format!("({text})"),
        text => text,
    };
    let function =
        |args: &[Type], results: &[Type]| function_type(Some("owner: any"), args, results);
    match of {
        Type::Bool => "boolean".into(),
        Type::Int { .. } => "integer".into(),
        Type::Float { .. } | Type::Duration => "number".into(),
        Type::String | Type::Char | Type::Bytes => "string".into(),
        Type::Option { of } => format!("{}|nil", notation(of, is_view)),
        Type::Object { class } => class.clone().unwrap_or_else(|| "overlua.Object".into()),
        Type::Class { class } => format!("{}.Class", class.as_deref().unwrap_or("overlua")),
        Type::Tuple { items } => {
            format!("[{}]", items.iter().map(inner).collect::<Vec<_>>().join(", "))
        }
        Type::List { of } if is_view => format!("{0}[]|overlua.List<{0}>", inner(of)),
        Type::Array { of, .. } if is_view => format!("{0}[]|overlua.Array<{0}>", inner(of)),
        Type::List { of } | Type::Array { of, .. } => format!("{}[]", inner(of)),
        Type::Map { key, value } => format!("table<{}, {}>", inner(key), inner(value)),
        Type::Set { of } => format!("table<{}, true>", inner(of)),
        Type::Named { name } => name.clone(),
        Type::Event { args } => format!("overlua.Event<{}>", function(args, &[])),
        Type::Delegate { args, results } => {
            format!("overlua.Delegate<({})>", function(args, results))
        }
        Type::Opaque { .. } => "userdata".into(),
        Type::Lua { notation } => notation.clone(),
        Type::Serde { .. } | Type::Any | Type::Unknown => "any".into(),
    }
}
