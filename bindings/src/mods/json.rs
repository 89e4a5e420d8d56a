//! JSON values that know their place in their file.

use std::collections::HashSet;
use std::fmt;

use overlua_reflect::__private::ErrorExt;
use overlua_reflect::{Error, ErrorKind, Result};
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

/// The decoded text of a JSON file.
#[derive(Clone, Debug)]
pub(super) struct Document {
    pub(super) path: String,
    pub(super) text: String,
}

/// One value, or one key, in a [`Document`].
#[derive(Clone, Copy)]
pub(super) struct Node<'a> {
    document: &'a Document,
    json: &'a str,
}

/// A member of an object.
pub(super) struct Entry<'a> {
    pub(super) name: String,
    pub(super) key: Node<'a>,
    pub(super) value: Node<'a>,
}

impl Document {
    /// Checks the syntax of the whole file, and gives its value.
    pub(super) fn root(&self) -> Result<Node<'_>> {
        let json = self.text.trim();
        if json.is_empty() {
            return Err(self.error(0, ErrorKind::Syntax, "the file is empty"));
        }
        // Reading raw values checks less, and does not call a trailing comma by its name.
        match serde_json::from_str::<serde_json::Value>(&self.text) {
            Ok(_) => Ok(Node { document: self, json }),
            Err(error) => Err(self.syntax_error(&error)),
        }
    }

    /// `file:line:column` for a byte offset. Columns count characters, as editors do.
    pub(super) fn place(&self, offset: usize) -> String {
        let before = &self.text[..self.text.floor_char_boundary(offset)];
        let line = before.matches('\n').count() + 1;
        let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
        format!("{}:{line}:{column}", self.path)
    }

    pub(super) fn error(&self, offset: usize, kind: ErrorKind, cause: impl fmt::Display) -> Error {
        Error::new(kind, format!("{}: {cause}", self.place(offset)))
    }

    fn syntax_error(&self, error: &serde_json::Error) -> Error {
        let lines = self.text.split_inclusive('\n').take(error.line().saturating_sub(1));
        let offset = (lines.map(str::len).sum::<usize>() + error.column()).saturating_sub(1);
        let (before, rest) = self.text.split_at(self.text.floor_char_boundary(offset));
        let message = error.to_string();
        let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
        let hint = match rest.chars().next() {
            _ if error.is_eof() => "",
            Some('/' | '#') => "; JSON has no comments",
            Some('`') => "; remove the Markdown fence around the JSON",
            Some('\'' | '“' | '”') => "; JSON strings take straight double quotes",
            _ => "",
        };
        // The parser stops at the bracket, but the comma is what has to go.
        let comma = before.rfind(',').filter(|_| cause == "trailing comma");
        self.error(comma.unwrap_or(offset), ErrorKind::Syntax, format_args!("{cause}{hint}"))
    }
}

impl<'a> Node<'a> {
    /// Where it starts, in bytes.
    pub(super) fn offset(self) -> usize {
        self.json.as_ptr().addr() - self.document.text.as_ptr().addr()
    }

    /// Its JSON, as written.
    pub(super) fn text(self) -> &'a str {
        self.json
    }

    pub(super) fn is_null(self) -> bool {
        self.json == "null"
    }

    /// Whether it is a list or an object with nothing in it.
    pub(super) fn is_empty(self) -> bool {
        let inside = self.json.strip_prefix(['[', '{']);
        inside.is_some_and(|inside| inside.trim_start().starts_with([']', '}']))
    }

    pub(super) fn error(self, cause: impl fmt::Display) -> Error {
        self.document.error(self.offset(), ErrorKind::Syntax, cause)
    }

    /// The value as a `T`, or an error saying that `subject` must be `expected`.
    pub(super) fn get<T: Deserialize<'a>>(self, subject: &str, expected: &str) -> Result<T> {
        serde_json::from_str(self.json).map_err(|_| {
            let got = match self.json.as_bytes().first() {
                Some(b'[') => "a list",
                Some(b'{') => "an object",
                _ => &self.json[..self.json.floor_char_boundary(60)],
            };
            self.error(format_args!("{subject} must be {expected}, got {got}"))
        })
    }

    pub(super) fn items(self, subject: &str, expected: &str) -> Result<Vec<Self>> {
        let items: Vec<&RawValue> = self.get(subject, expected)?;
        Ok(items.into_iter().map(|item| self.child(item)).collect())
    }

    /// The members of an object, in which no key may appear twice.
    pub(super) fn entries(self, subject: &str, expected: &str) -> Result<Vec<Entry<'a>>> {
        let Members(members) = self.get(subject, expected)?;
        let mut seen = HashSet::new();
        let entries = members.into_iter().map(|(key, value)| {
            let (key, value) = (self.child(key), self.child(value));
            let name: String = key.get("a key", "a string")?;
            if !seen.insert(name.clone()) {
                return Err(key.error(format_args!("the key `{name}` appears twice")));
            }
            Ok(Entry { name, key, value })
        });
        entries.collect()
    }

    fn child(self, raw: &'a RawValue) -> Self {
        Self { document: self.document, json: raw.get() }
    }
}

/// An object's members as written, repeated keys included.
struct Members<'a>(Vec<(&'a RawValue, &'a RawValue)>);

impl<'a> Deserialize<'a> for Members<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'a> Visitor<'a> for Members<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}
