//! The keys and names that `Class{…}` takes. The `check` command judges by the same rules.

use overlua_reflect::__private::{ErrorExt, RESERVED_NAMES, did_you_mean};
use overlua_reflect::{ClassInfo, Error, ErrorKind, Registry, Result};

use super::declaration::invalid;

pub(crate) const KEYS: [&str; 8] =
    ["name", "extends", "parent", "defaults", "properties", "doc", "transient", "alias"];
pub(crate) const PROPERTY_KEYS: [&str; 5] = ["type", "default", "doc", "transient", "alias"];

pub(super) const MOST_NAME_BYTES: usize = 100;

/// Lua's keywords, which no script could write after a dot, and the names of the built-in types.
const KEYWORDS: &str = "and break do else elseif end false for function goto if in local nil not or repeat return then true until while";
const TYPE_NAMES: [&str; 6] = ["integer", "number", "boolean", "string", "table", "Event"];

/// `subject` names the table of options that has `key`, and `keys` are those that it may have.
pub(crate) fn unknown_key(subject: &str, key: &str, keys: &[&str]) -> Error {
    let hint = did_you_mean(key, keys.iter().copied());
    Error::new(ErrorKind::NotFound, format!("{subject} has no option `{key}`{hint}"))
}

pub(super) fn check_name(name: &str, what: &str) -> Result<()> {
    let is_part = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let is_name = name.chars().all(is_part) && name.starts_with(|c: char| !c.is_ascii_digit());
    if is_name && name.len() <= MOST_NAME_BYTES && !KEYWORDS.split(' ').any(|word| word == name) {
        return Ok(());
    }
    let shown = &name[..name.floor_char_boundary(MOST_NAME_BYTES)];
    Err(invalid(format!(
        "Class: {shown:?} cannot name {what}; use a Lua name of up to {MOST_NAME_BYTES} characters"
    )))
}

pub(crate) fn check_class_name(name: &str) -> Result<()> {
    check_name(name, "a class")?;
    if TYPE_NAMES.contains(&name) {
        return Err(invalid(format!("Class: `{name}` is the name of a built-in type")));
    }
    Ok(())
}

pub(crate) fn check_property_name(name: &str) -> Result<()> {
    check_name(name, "a property")?;
    if RESERVED_NAMES.contains(&name) || name.starts_with("__") {
        return Err(invalid(format!(
            "Class: the property `{name}` has a name that the binder uses; rename it"
        )));
    }
    Ok(())
}

/// Whether Rust has a class, a type or an interface with this name.
pub(crate) fn is_native_name(registry: &Registry, name: &str) -> bool {
    registry.classes().any(|class| class.name() == name)
        || registry.find_type(name).is_some()
        || registry.interfaces().any(|it| it.name() == name)
}

/// Refuses a property that a Rust class has no room for. The error ends a sentence about it.
pub(crate) fn check_room(class: &ClassInfo, property: &str) -> Result<(), String> {
    let name = class.name();
    if class.is_group() {
        return Err(format!("has no place, as {name} has no objects"));
    }
    if class.member_names().any(|member| member == property) {
        return Err(format!(
            "is named like {name}.{property}; rename it, or set its value under `defaults`"
        ));
    }
    Ok(())
}
