//! The table that a file gives to `Class`, as far as literals tell it.

use std::ops::Range;

use overlua_reflect::{Result, Value};
use tree_sitter::Node;

use super::outline::{Word, children};
use crate::binding::content::names::{
    KEYS, PROPERTY_KEYS, check_class_name, check_property_name, unknown_key,
};

#[derive(Default)]
pub(super) struct Declaration {
    pub(super) name: Option<Word>,
    /// Whether it may name a class in a way that only running the file would show.
    pub(super) hides_name: bool,
    /// `None` also for a base that is computed.
    pub(super) extends: Option<Word>,
    /// Whether the base is written as `Native.Name`.
    pub(super) extends_native: bool,
    pub(super) parent: Option<Word>,
    pub(super) doc: String,
    pub(super) properties: Vec<Property>,
    /// Whether it may have properties beside those.
    pub(super) hides_properties: bool,
    /// Each with its value, if that is a literal.
    pub(super) defaults: Vec<(Word, Option<Value>)>,
    /// What is wrong with it whatever the other files say.
    pub(super) faults: Vec<(Range<usize>, String)>,
}

pub(super) struct Property {
    pub(super) name: Word,
    /// `None` if it is computed.
    pub(super) type_name: Option<Word>,
    pub(super) default: Given,
    pub(super) doc: String,
}

/// What a property says about its first value.
pub(super) enum Given {
    Nothing,
    Literal(Value),
    Computed,
}

impl Declaration {
    /// Reads the argument of `Class`. A string names only a parent, and gives `None`.
    pub(super) fn read(argument: Node<'_>, text: &str) -> Option<Self> {
        if matches!(argument.kind(), "string" | "nil") {
            return None;
        }
        let (syntax, mut this) = (Syntax(text), Self::default());
        let (fields, is_whole) = syntax.fields(argument);
        (this.hides_name, this.hides_properties) = (!is_whole, !is_whole);
        if is_whole && fields.is_empty() {
            let message = "this table declares nothing; write `Class()`";
            this.faults.push((argument.byte_range(), message.into()));
        }
        for (key, value) in &fields {
            this.read_option(&syntax, key, *value);
        }
        let find = |name: &str| fields.iter().map(|(key, _)| key).find(|key| key.text == name);
        match (&this.name, find("extends")) {
            _ if this.hides_name => {}
            (Some(name), None) => {
                let message = "a class needs a base, as in `extends = Native.Name`";
                this.faults.push((name.span.clone(), message.into()));
            }
            (None, extends) => {
                let first = extends.or(find("transient")).or(find("alias"));
                let fault = |key: &Word| {
                    (
                        key.span.clone(),
                        format!("`{}` is for a class, which needs a `name`", key.text),
                    )
                };
                this.faults.extend(first.map(fault));
            }
            (Some(_), Some(_)) => {}
        }
        Some(this)
    }

    fn note(&mut self, word: &Word, outcome: Result<()>) {
        self.faults.extend(outcome.err().map(|error| (word.span.clone(), error.message().into())));
    }

    fn read_option(&mut self, syntax: &Syntax<'_>, key: &Word, value: Node<'_>) {
        match key.text.as_str() {
            "name" => {
                let name = syntax.string(value);
                name.iter().for_each(|name| self.note(name, check_class_name(&name.text)));
                self.hides_name |= name.is_none();
                self.name = name;
            }
            "extends" => {
                let native = syntax.native(value);
                self.extends_native = native.is_some();
                self.extends = native.or_else(|| syntax.string(value));
            }
            "parent" => {
                self.parent = syntax.string(value);
                self.hides_properties |= self.parent.is_none();
            }
            "doc" => self.doc = syntax.string(value).map(|doc| doc.text).unwrap_or_default(),
            "properties" => {
                let (fields, is_whole) = syntax.fields(value);
                self.hides_properties |= !is_whole;
                fields
                    .into_iter()
                    .for_each(|(name, value)| self.read_property(syntax, name, value));
            }
            "defaults" => {
                let fields = syntax.fields(value).0.into_iter();
                self.defaults = fields.map(|(name, value)| (name, syntax.literal(value))).collect();
            }
            "transient" | "alias" => {}
            other => self.note(key, Err(unknown_key("Class", other, &KEYS))),
        }
    }

    fn read_property(&mut self, syntax: &Syntax<'_>, name: Word, value: Node<'_>) {
        self.note(&name, check_property_name(&name.text));
        let subject = format!("the property `{}`", name.text);
        let type_name = syntax.string(value);
        let (fields, is_whole) = syntax.fields(value);
        let default =
            if is_whole || type_name.is_some() { Given::Nothing } else { Given::Computed };
        let mut property = Property { name, type_name, default, doc: String::new() };
        let is_data = matches!(value.kind(), "number" | "true" | "false");
        if is_data || is_whole && fields.iter().all(|(key, _)| key.text != "type") {
            let message = format!(
                "{subject} needs a type: write `\"integer\"`, or `{{ type = \"integer\", default = 1 }}`"
            );
            self.faults.push((property.name.span.clone(), message));
        }
        for (key, value) in fields {
            match key.text.as_str() {
                "type" => property.type_name = syntax.string(value),
                "default" => {
                    property.default =
                        syntax.literal(value).map_or(Given::Computed, Given::Literal);
                }
                "doc" => {
                    property.doc = syntax.string(value).map(|doc| doc.text).unwrap_or_default()
                }
                "transient" | "alias" => {}
                other => self.note(&key, Err(unknown_key(&subject, other, &PROPERTY_KEYS))),
            }
        }
        self.properties.push(property);
    }
}

/// The text of a file that compiles, so its tables nest no deeper than Lua allows.
struct Syntax<'a>(&'a str);

impl Syntax<'_> {
    fn word(&self, node: Node<'_>) -> Word {
        let span = node.byte_range();
        Word { text: self.0.get(span.clone()).unwrap_or_default().into(), span }
    }

    /// The value of a string literal without escapes.
    fn string(&self, node: Node<'_>) -> Option<Word> {
        let empty = || Word { text: String::new(), span: node.byte_range() };
        let word = node.child_by_field_name("content").map_or_else(empty, |it| self.word(it));
        Some(word).filter(|word| node.kind() == "string" && !word.text.contains('\\'))
    }

    /// The name in `Native.Name`.
    fn native(&self, node: Node<'_>) -> Option<Word> {
        let table = node.child_by_field_name("table")?;
        let is_native = node.kind() == "dot_index_expression" && self.word(table).text == "Native";
        node.child_by_field_name("field").filter(|_| is_native).map(|name| self.word(name))
    }

    /// The fields of a table constructor that have a name and are not nil, and whether it can have
    /// no others.
    fn fields<'t>(&self, table: Node<'t>) -> (Vec<(Word, Node<'t>)>, bool) {
        if table.kind() != "table_constructor" {
            return (Vec::new(), false);
        }
        let named = |field: &Node<'t>| {
            let key = field.child_by_field_name("name")?;
            let is_computed = field.child(0)?.kind() == "[";
            let name = if is_computed { self.string(key)? } else { self.word(key) };
            Some((name, field.child_by_field_name("value")?))
        };
        let all = children(table);
        let mut fields = Vec::from_iter(all.iter().filter_map(named));
        let is_whole = fields.len() == all.len();
        fields.retain(|(_, value)| value.kind() != "nil");
        (fields, is_whole)
    }

    /// The value of a boolean, a decimal number, a string, or a list or record of those.
    fn literal(&self, node: Node<'_>) -> Option<Value> {
        match node.kind() {
            "true" => Some(Value::Bool(true)),
            "false" => Some(Value::Bool(false)),
            "string" => self.string(node).map(|word| Value::String(word.text)),
            "number" | "unary_expression" => {
                let text = self.word(node).text;
                // Rust would also take the names `inf` and `nan` for numbers.
                text.trim_start_matches('-').chars().next().filter(|c| !c.is_alphabetic())?;
                let integer = text.parse::<i64>().map(|integer| Value::Int(integer.into()));
                integer.or_else(|_| text.parse().map(Value::Float)).ok()
            }
            "table_constructor" => match self.fields(node) {
                (fields, true) if !fields.is_empty() => {
                    let entry = |(key, value): (Word, Node<'_>)| {
                        Some((Value::String(key.text), self.literal(value)?))
                    };
                    fields.into_iter().map(entry).collect::<Option<_>>().map(Value::Map)
                }
                _ => {
                    let item = |field: Node<'_>| match field.child_by_field_name("name") {
                        Some(_) => None,
                        None => self.literal(field.child_by_field_name("value")?),
                    };
                    children(node).into_iter().map(item).collect::<Option<_>>().map(Value::List)
                }
            },
            _ => None,
        }
    }
}
