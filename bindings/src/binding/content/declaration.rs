//! The table that a script gives to `Class`.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;

use mlua::Value;
use overlua_reflect::__private::{Data, ErrorExt, Values};
use overlua_reflect::{Error, ErrorKind, Reflect, Result, World};

use super::names::{
    KEYS, MOST_NAME_BYTES, PROPERTY_KEYS, check_class_name, check_name, check_property_name,
    unknown_key,
};
use super::resolve::Resolved;
use crate::binding::{Binder, Module};
use crate::calls::{Call, named_fields};
use crate::convert::Converter;
use crate::vm::{Anchor, Part};

const MOST_PROPERTIES: usize = 256;
const MOST_DOC_BYTES: usize = 4096;

/// What one run of a module's file has declared.
#[derive(Default)]
pub(crate) struct Declaration {
    /// The class's name within its scope, if the module is one.
    pub(crate) name: Option<String>,
    pub(super) extends: Option<Extends>,
    /// The name of the parent module.
    pub(crate) parent: Option<String>,
    /// About the class.
    pub(crate) notes: Notes,
    pub(super) properties: Vec<Property>,
    /// Values and functions, by the name of the property.
    pub(super) defaults: Vec<(String, Anchor)>,
    /// The file and line of the call.
    place: String,
    pub(super) resolved: OnceCell<Vec<Resolved>>,
    /// Whether its defaults have applied once. If one fails later, another module has changed.
    pub(super) is_proven: Cell<bool>,
}

pub(super) enum Extends {
    Class(usize),
    Named(String),
}

/// What a class or a property tells tools and saves.
#[derive(Default)]
pub(crate) struct Notes {
    pub(crate) doc: String,
    pub(crate) is_transient: bool,
    /// The name that it had before.
    pub(crate) alias: Option<String>,
}

pub(super) struct Property {
    pub(super) name: String,
    pub(super) type_name: String,
    pub(super) default: Option<Anchor>,
    pub(super) notes: Notes,
}

pub(super) fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Invalid, message)
}

/// Reads the fields of one table of options.
struct Options<'a> {
    converter: &'a Converter,
    world: &'a World,
    /// As errors name the table.
    subject: &'a str,
}

impl Options<'_> {
    fn read<T: Reflect>(&self, key: &str, value: Value) -> Result<T> {
        self.converter
            .read(self.world, value)
            .map_err(|error| error.within(format_args!("{}: `{key}`", self.subject)))
    }

    /// Reads a key that both a class and a property have, and refuses any other.
    fn read_note(&self, notes: &mut Notes, key: &str, value: Value, keys: &[&str]) -> Result<()> {
        let text = |value, most: usize| match self.read::<String>(key, value)? {
            text if text.len() > most => {
                Err(invalid(format!("{}: `{key}` may be at most {most} bytes long", self.subject)))
            }
            text => Ok(text),
        };
        match key {
            "doc" => notes.doc = text(value, MOST_DOC_BYTES)?,
            "alias" => notes.alias = Some(text(value, 2 * MOST_NAME_BYTES + 1)?),
            "transient" => notes.is_transient = self.read(key, value)?,
            _ => return Err(unknown_key(self.subject, key, keys)),
        }
        Ok(())
    }

    fn members(&self, key: &str, value: Value) -> Result<Vec<(String, Value)>> {
        let members = named_fields(self.converter, self.world, value, &format!("Class: `{key}`"))?;
        if members.len() > MOST_PROPERTIES {
            let message = format!("Class: a module may have at most {MOST_PROPERTIES} {key}");
            return Err(Error::new(ErrorKind::Limit, message));
        }
        members.iter().try_for_each(|(name, _)| check_name(name, "a property"))?;
        Ok(members)
    }

    fn property(&self, name: String, value: Value) -> Result<Property> {
        check_property_name(&name)?;
        let subject = &format!("Class: the property `{name}`");
        let options = Options { subject, ..*self };
        let mut property =
            Property { name, type_name: String::new(), default: None, notes: Notes::default() };
        let fields = match value {
            Value::String(_) => vec![("type".into(), value)],
            Value::Table(_) => named_fields(self.converter, self.world, value, subject)?,
            _ => Vec::new(),
        };
        for (key, value) in fields {
            match key.as_str() {
                "type" => property.type_name = options.read(&key, value)?,
                "default" => property.default = Some(self.converter.vm().anchor(value)?),
                _ => options.read_note(&mut property.notes, &key, value, &PROPERTY_KEYS)?,
            }
        }
        if property.type_name.is_empty() {
            return Err(invalid(format!(
                "{subject} needs a type: write `\"integer\"`, or `{{ type = \"integer\", default = 1 }}`"
            )));
        }
        Ok(property)
    }

    fn extends(&self, value: Value) -> Result<Extends> {
        self.converter.with_value(value, |values| match values.get(0, self.world)? {
            Data::Class(class) => Ok(Extends::Class(class)),
            Data::Bytes(name) => Ok(Extends::Named(String::from_utf8_lossy(name).into())),
            other => Err(other
                .mismatch("a class such as `Native.Name`, or the name of one", self.world)
                .within("Class: `extends`")),
        })
    }
}

impl Declaration {
    /// Reads the table that is the first argument of `call`.
    pub(crate) fn read(binder: &Binder, call: &Call<'_>, world: &World) -> Result<Rc<Self>> {
        let options = Options { converter: call.converter(), world, subject: "Class" };
        let mut this =
            Self { place: call.stack().calling_place().unwrap_or_default(), ..Self::default() };
        let fields = named_fields(options.converter, world, call.value(0)?, "Class")?;
        // It may be a module that was meant as the parent.
        if fields.is_empty() {
            return Err(invalid(
                "Class: the name of the parent module must be a string, and this table declares nothing; for neither, write `Class()`",
            ));
        }
        for (key, value) in fields {
            match key.as_str() {
                "name" => this.name = Some(options.read(&key, value)?),
                "parent" => this.parent = Some(options.read(&key, value)?),
                "extends" => this.extends = Some(options.extends(value)?),
                "properties" => {
                    for (name, value) in options.members(&key, value)? {
                        this.properties.push(options.property(name, value)?);
                    }
                }
                "defaults" => {
                    for (name, value) in options.members(&key, value)? {
                        this.defaults.push((name, binder.vm().anchor(value)?));
                    }
                }
                _ => options.read_note(&mut this.notes, &key, value, &KEYS)?,
            }
        }
        this.check()?;
        binder.content.is_used.set(true);
        Ok(Rc::new(this))
    }

    fn check(&self) -> Result<()> {
        let Some(name) = &self.name else {
            if self.extends.is_some() || self.notes.is_transient || self.notes.alias.is_some() {
                return Err(invalid(
                    "Class: `extends`, `transient` and `alias` are for a class, which needs a `name`",
                ));
            }
            return Ok(());
        };
        check_class_name(name)?;
        if self.extends.is_none() {
            return Err(invalid(format!(
                "Class: `{name}` needs a base, as in `extends = Native.Name`"
            )));
        }
        Ok(())
    }

    pub(crate) fn has_property(&self, name: &str) -> bool {
        self.properties.iter().any(|property| property.name == name)
    }

    pub(crate) fn has_defaults(&self) -> bool {
        !self.defaults.is_empty()
    }

    /// Whether it adds a property or a default to its objects.
    pub(crate) fn has_effect(&self) -> bool {
        !self.properties.is_empty() || !self.defaults.is_empty()
    }

    /// Adds the file and line to an error about the entry that `keys` lead to. Lua knows only the
    /// line of the call, so each key is looked for in the text from there on.
    pub(crate) fn locate(&self, module: &Module, keys: &[&str], error: Error) -> Error {
        let refine = || {
            let (path, line) =
                self.place.rsplit_once(':').filter(|(path, _)| *path == module.script().path())?;
            let text = module.text.borrow().clone()?;
            let lines: Vec<_> =
                text.split(|byte| *byte == b'\n').map(String::from_utf8_lossy).collect();
            let mut at = line.parse::<usize>().ok()?.checked_sub(1)?;
            for key in keys {
                at += lines
                    .get(at..)?
                    .iter()
                    .take_while(|line| !line.starts_with("function "))
                    .position(|line| assigns(line, key))?;
            }
            Some(format!("{path}:{}", at + 1))
        };
        error.located(refine().unwrap_or_else(|| self.place.clone())).in_layer(module.name())
    }
}

/// Whether a line has `key =`, as a field of a table.
fn assigns(line: &str, key: &str) -> bool {
    let code = line.split("--").next().unwrap_or(line);
    code.match_indices(key).any(|(at, _)| {
        let (before, after) = (code[..at].trim_end(), code[at + key.len()..].trim_start());
        (before.is_empty() || before.ends_with(['{', ',', ';']))
            && after.starts_with('=')
            && !after.starts_with("==")
    })
}
