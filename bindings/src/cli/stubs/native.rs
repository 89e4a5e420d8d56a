//! The definitions of a host's own classes and types.
//!
//! A class `Actor` becomes three types: `Actor` for its objects, `Actor.Super` for `Super` and
//! `Overridden`, and `Actor.Class` for `Native.Actor`. Each stands in a block of its own, since a
//! Lua function has room for only 200 locals.

use super::annotation::{Side, annotations, comment, is_name, notation, parameter_names};
use crate::cli::schema::format::{Class, Document, Field, Function, Named, Type};

pub(super) fn definitions(schema: &Document) -> String {
    let has_namesake = |class: &&Class| schema.types.iter().any(|named| named.name == class.name);
    let (joined, classes): (Vec<_>, Vec<_>) = schema.classes.iter().partition(has_namesake);
    let mut text: String = classes.iter().copied().map(class).collect();
    text.extend(joined.into_iter().map(joined_group));
    text.extend(schema.types.iter().map(named));
    let mut head = format!("---@class overlua.Native\n{}", fields(&schema.constants));
    for Class { name, doc, .. } in classes {
        head += &format!(
            "{}---@field {} {name}.Class|{{ _instance: {name} }}\n",
            comment(doc),
            key(name)
        );
    }
    for Named { name, doc, kind, .. } in &schema.types {
        let of = if kind == "interface" {
            format!("overlua.Class|{{ _instance: {name} }}")
        } else {
            format!("{name}.Type")
        };
        head += &format!("{}---@field {} {of}\n", comment(doc), key(name));
    }
    text += &block(&head, schema.functions.iter().map(|f| function(f, None)));
    text + "\n---The host's classes, types and exports.\n---@class overlua.Native\nNative = {}\n"
}

/// The exported functions with these names, as members of `require("overlua")`.
pub(super) fn library(schema: &Document, names: &[&str]) -> String {
    if names.is_empty() {
        return String::new();
    }
    let functions = schema.functions.iter().filter(|f| names.contains(&&*f.name));
    block("---@class overlua.Library\n", functions.map(|f| function(f, None)))
}

fn class(class: &Class) -> String {
    let (name, base) = (&class.name, class.base.as_deref());
    let all = || class.functions.iter();
    let bases = [base.unwrap_or("overlua.Object")]
        .into_iter()
        .chain(class.interfaces.iter().map(|own| &**own));
    let own = format!(
        "{}---@class {name} : {}\n{}\
         ---The next layer below this module.\n---@field Super {name}.Super\n\
         ---The native bodies, past all layers.\n---@field Overridden {name}.Super\n",
        comment(&class.doc),
        bases.collect::<Vec<_>>().join(", "),
        fields(&class.properties),
    );
    let base = base.unwrap_or("overlua");
    let below = format!("---@class {name}.Super : {base}.Super\n");
    let value = format!("---@class {name}.Class : {base}.Class\n{}", fields(&class.constants));
    block(&own, all().filter(|f| f.receiver).map(|f| function(f, None)))
        + &block(&below, all().filter(|f| f.overridable).map(|f| function(f, Some(name))))
        + &block(&value, all().map(|f| function(f, Some(name))))
}

/// A group that has its type's name. The type stands for it, except in a module, which is a `Name.Module`.
fn joined_group(group: &Class) -> String {
    let name = &group.name;
    let module = format!(
        "\n---@class {name}.Module : {name}\n\
         ---The next layer below this module.\n---@field Super {name}.Super\n\
         ---The native bodies, past all layers.\n---@field Overridden {name}.Super\n"
    );
    let below = format!("---@class {name}.Super : overlua.Super\n");
    module + &block(&below, group.functions.iter().map(|f| function(f, Some(name))))
}

fn named(named: &Named) -> String {
    let (name, doc) = (&named.name, comment(&named.doc));
    let methods = || named.functions.iter().filter(|f| f.receiver).map(|f| function(f, None));
    let mut value = format!("---@class {name}.Type\n{}", fields(&named.constants));
    let mut text = String::new();
    if named.kind == "interface" {
        return block(&format!("{doc}---@class {name} : overlua.Object\n"), methods());
    } else if named.kind == "opaque" {
        let base = named.base.as_deref().unwrap_or("userdata");
        text += &block(
            &format!("{doc}---@class {name} : {base}\n{}", fields(&named.fields)),
            methods(),
        );
        if let Some(new) = named.functions.iter().find(|function| function.name == "new") {
            let params = parameter_names(new).into_iter().zip(&new.params);
            let params =
                params.map(|(name, param)| format!("{name}: {}", notation(&param.of, false)));
            value +=
                &format!("---@overload fun({}): {name}\n", params.collect::<Vec<_>>().join(", "));
        }
    } else if named.variants.is_empty() {
        text += &block(
            &format!("{doc}---@class {name}\n{}{}", fields(&named.fields), operators(named)),
            methods(),
        );
        value += &format!("---@overload fun(fields: {name}): {name}\n");
    } else {
        let mut alias = format!("\n{doc}---@alias {name}\n");
        for variant in &named.variants {
            let (case, doc) = (&variant.name, comment(&variant.doc));
            if variant.fields.is_empty() {
                alias += &format!("{doc}---| {case:?}\n");
                value += &format!("{doc}---@field {} {case:?}\n", key(case));
                continue;
            }
            // `{name}.Type` is the type of the enum itself, as a member of `Native`.
            let of = if case == "Type" {
                format!("{name}.Variant.Type")
            } else {
                format!("{name}.{case}")
            };
            let head = format!("{doc}---@class {of}\n---@field Variant {case:?}\n");
            text += &block(&(head + &fields(&variant.fields)), methods());
            alias += &format!("---| {of}\n");
            value += &format!("{doc}---@field {} fun(...: any): {of}\n", key(case));
        }
        text += &alias;
    }
    text + &block(&value, named.functions.iter().map(|f| function(f, Some(name))))
}

/// The language server looks an operator up in its left operand, and has no comparisons.
fn operators(named: &Named) -> String {
    let this = Type::Named { name: named.name.clone() };
    let known = named.operators.iter().filter(|o| !["lt", "le"].contains(&&*o.name));
    let lines = known.map(|operator| {
        let other = operator.operands.iter().find(|operand| **operand != this);
        let other =
            other.or(operator.operands.get(1)).map(|of| format!("({})", notation(of, false)));
        let result = notation(&operator.result, false);
        format!("---@operator {}{}: {result}\n", operator.name, other.unwrap_or_default())
    });
    lines.collect()
}

fn block(head: &str, functions: impl Iterator<Item = String>) -> String {
    match functions.collect::<String>() {
        functions if functions.is_empty() => format!("\n{head}"),
        functions => format!("\ndo\n{head}local T = {{}}\n{functions}end\n"),
    }
}

pub(super) fn fields(fields: &[Field]) -> String {
    let lines = fields.iter().map(|field| {
        let (doc, optional) = (comment(&field.doc), if field.optional { "?" } else { "" });
        let has_listeners = matches!(field.of, Type::Event { .. } | Type::Delegate { .. });
        let note = if field.readonly && !has_listeners { " Read-only." } else { "" };
        format!(
            "{doc}---@field {}{optional} {}{note}\n",
            key(&field.name),
            notation(&field.of, true)
        )
    });
    lines.collect()
}

fn key(name: &str) -> String {
    match name.parse::<usize>() {
        Ok(position) => format!("[{position}]"),
        // These words would be read as the field's visibility.
        _ if ["public", "protected", "private", "package"].contains(&name) => {
            format!("public {name}")
        }
        _ if is_name(name) => name.into(),
        _ => format!("[{name:?}]"),
    }
}

/// A method, or with `receiver` a function that takes an object of that class first.
fn function(function: &Function, receiver: Option<&str>) -> String {
    let (name, mut params) = (&function.name, parameter_names(function));
    let mut text = annotations(function, Side::Caller);
    let has_colon = function.receiver && receiver.is_none() && is_name(name);
    if function.receiver && !has_colon {
        text += &format!("---@param self {}\n", receiver.unwrap_or("any"));
        params.insert(0, "self".into());
    }
    let params = params.join(", ");
    match is_name(name) {
        true => {
            format!("\n{text}function T{}{name}({params}) end\n", if has_colon { ':' } else { '.' })
        }
        false => format!("\n{text}T[{name:?}] = function({params}) end\n"),
    }
}
