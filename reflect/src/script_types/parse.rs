//! Reading the spelling of a type.

use std::rc::Rc;

use super::ScriptType;
use crate::error::{Error, ErrorExt, ErrorKind, Result, did_you_mean};
use crate::world::World;

/// The length of the longest spelling, which also bounds how deeply types nest.
const MOST_BYTES: usize = 256;

const BUILT_IN: [&str; 6] = ["integer", "number", "boolean", "string", "table", "Event"];

struct Parser<'a> {
    rest: &'a str,
    world: &'a World,
    find_class: &'a dyn Fn(&str) -> Result<usize>,
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Invalid, message)
}

impl ScriptType {
    /// Reads a type. `find_class` gives the id of the class that the script means by a name.
    pub fn parse(
        text: &str,
        world: &World,
        find_class: &dyn Fn(&str) -> Result<usize>,
    ) -> Result<Rc<Self>> {
        if text.len() > MOST_BYTES {
            return Err(invalid(format!("a type may be at most {MOST_BYTES} bytes long")));
        }
        let mut parser = Parser { rest: text, world, find_class };
        let parsed = parser.any()?;
        if !parser.rest.trim().is_empty() {
            return Err(parser.expected("its end"));
        }
        Ok(parsed)
    }
}

impl Parser<'_> {
    fn take(&mut self, token: &str) -> bool {
        self.rest.trim_start().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        if self.take(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"))) }
    }

    fn expected(&self, what: &str) -> Error {
        invalid(match self.rest.trim() {
            "" => format!("the type lacks {what} at its end"),
            rest => format!("the type has `{rest}` in the place of {what}"),
        })
    }

    fn any(&mut self) -> Result<Rc<ScriptType>> {
        let mut parsed = Rc::new(self.named()?);
        loop {
            if self.take("[]") {
                parsed = Rc::new(ScriptType::List(as_part(parsed)?));
            } else if !matches!(*parsed, ScriptType::Optional(_)) && self.take("?") {
                parsed = Rc::new(ScriptType::Optional(as_part(parsed)?));
            } else {
                return Ok(parsed);
            }
        }
    }

    fn named(&mut self) -> Result<ScriptType> {
        let end = self.rest.find(['<', '>', ',', '[', ']', '?']).unwrap_or(self.rest.len());
        let (name, rest) = self.rest.split_at(end);
        self.rest = rest;
        Ok(match name.trim() {
            "" => return Err(self.expected("a name")),
            "integer" => ScriptType::Integer,
            "number" => ScriptType::Number,
            "boolean" => ScriptType::Boolean,
            "string" => ScriptType::String,
            "table" => self.map()?,
            "Event" if self.take("<") => ScriptType::Event(self.params()?),
            name => self.look_up(name)?,
        })
    }

    fn map(&mut self) -> Result<ScriptType> {
        if !self.take("<") {
            return Err(invalid("a table needs the types of its contents: `table<K, V>` or `T[]`"));
        }
        let key = as_part(self.any()?)?;
        if matches!(*key, ScriptType::Optional(_) | ScriptType::List(_) | ScriptType::Map(..)) {
            return Err(invalid(format!("`{key}` cannot be the type of a table's keys")));
        }
        self.expect(",")?;
        let value = as_part(self.any()?)?;
        self.expect(">").map(|()| ScriptType::Map(key, value))
    }

    fn params(&mut self) -> Result<Vec<Rc<ScriptType>>> {
        let mut params = Vec::new();
        while !self.take(">") {
            if !params.is_empty() && !self.take(",") {
                return Err(self.expected("`,` or `>`"));
            }
            params.push(as_part(self.any()?)?);
        }
        Ok(params)
    }

    fn look_up(&self, name: &str) -> Result<ScriptType> {
        let (registry, catalog) = (self.world.registry(), self.world.catalog());
        match ((self.find_class)(name), registry.find_type(name)) {
            (Ok(class), _) if !catalog.native(class).is_group() => {
                Ok(ScriptType::Object(class, catalog.name(class)))
            }
            (_, Some((_, info))) => Ok(ScriptType::Named(info.clone())),
            _ if name == "Event" => Ok(ScriptType::Event(Vec::new())),
            (Err(error), _) if name.contains(':') => Err(error),
            _ => {
                let classes = catalog.all().into_iter().map(|class| catalog.name(class));
                let classes = classes.map(|name| name.rsplit(':').next().unwrap_or(name));
                let names = classes.chain(registry.types().map(|info| info.name())).chain(BUILT_IN);
                let hint = match name {
                    "int" | "i32" | "i64" => "; did you mean `integer`?".into(),
                    "float" | "f32" | "f64" => "; did you mean `number`?".into(),
                    "bool" => "; did you mean `boolean`?".into(),
                    _ => did_you_mean(name, names),
                };
                Err(Error::new(ErrorKind::NotFound, format!("there is no type `{name}`{hint}")))
            }
        }
    }
}

fn as_part(part: Rc<ScriptType>) -> Result<Rc<ScriptType>> {
    if matches!(*part, ScriptType::Event(_)) {
        return Err(invalid("an event cannot be a part of another type"));
    }
    Ok(part)
}
