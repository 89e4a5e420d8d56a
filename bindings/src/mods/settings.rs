//! The settings that a manifest declares, and their values.

use overlua_reflect::__private::{Data, ErrorExt, did_you_mean};
use overlua_reflect::{Error, ErrorKind, Reflect, Result, Value};

use super::json::{Entry, Node};

const TYPES: [&str; 4] = ["boolean", "integer", "number", "string"];
const KEYS: [&str; 7] = ["type", "default", "min", "max", "choices", "title", "description"];

/// The largest integer that every backend holds exactly.
const MAX_INTEGER: i128 = (1 << 53) - 1;

/// One of a mod's settings, with its value when this was asked for.
#[derive(Clone, Debug)]
pub struct ModSetting {
    name: String,
    type_name: &'static str,
    default: Value,
    /// What the host has set.
    chosen: Option<Value>,
    min: Option<f64>,
    max: Option<f64>,
    choices: Vec<Value>,
    title: Option<String>,
    description: Option<String>,
}

impl ModSetting {
    /// The setting's key in the manifest and in `Mod.settings`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The setting's type as the manifest spells it: `boolean`, `integer`, `number` or `string`.
    pub fn type_name(&self) -> &str {
        self.type_name
    }

    /// The value that the host has set, or else the default.
    pub fn value(&self) -> &Value {
        self.chosen.as_ref().unwrap_or(&self.default)
    }

    /// The value that the setting has until the host sets one.
    pub fn default_value(&self) -> &Value {
        &self.default
    }

    /// The lowest value that the setting may have, if the manifest gives one.
    pub fn min(&self) -> Option<f64> {
        self.min
    }

    /// The highest value that the setting may have, if the manifest gives one.
    pub fn max(&self) -> Option<f64> {
        self.max
    }

    /// The only values that the setting may have. Empty if the manifest lists none.
    pub fn choices(&self) -> &[Value] {
        &self.choices
    }

    /// The setting's name to show to players, if the manifest gives one.
    pub fn title(&self) -> Option<&str> {
        self.title.as_deref()
    }

    /// What the setting does, if the manifest says so.
    pub fn description(&self) -> Option<&str> {
        self.description.as_deref()
    }

    /// The value in the setting's own type, or a complaint that lacks its subject.
    fn admit(&self, value: Value) -> Result<Value, String> {
        let got = show(&value);
        let exact = -MAX_INTEGER..=MAX_INTEGER;
        let (value, number) = match (self.type_name, value) {
            ("boolean", value @ Value::Bool(_)) | ("string", value @ Value::String(_)) => {
                (value, 0.0)
            }
            ("integer", Value::Int(n)) if exact.contains(&n) => (Value::Int(n), n as f64),
            ("integer", Value::Float(n)) if n.fract() == 0.0 && exact.contains(&(n as i128)) => {
                (Value::Int(n as i128), n)
            }
            ("number", Value::Int(n)) => (Value::Float(n as f64), n as f64),
            ("number", Value::Float(n)) if n.is_finite() => (Value::Float(n), n),
            ("integer", _) => return Err(format!("must be an integer within ±2^53, got {got}")),
            ("number", _) => return Err(format!("must be a finite number, got {got}")),
            (name, _) => return Err(format!("must be a {name}, got {got}")),
        };
        if let Some(min) = self.min.filter(|&min| number < min) {
            return Err(format!("must be at least {min}, got {got}"));
        }
        if let Some(max) = self.max.filter(|&max| number > max) {
            return Err(format!("must be at most {max}, got {got}"));
        }
        if !self.choices.is_empty() && !self.choices.contains(&value) {
            let choices = Vec::from_iter(self.choices.iter().map(show)).join(", ");
            return Err(format!("must be one of {choices}, got {got}"));
        }
        Ok(value)
    }

    fn read_value(&self, node: Node<'_>, subject: &str) -> Result<Value> {
        use serde_json::Value as Json;
        let value = match node.get(subject, "a value")? {
            Json::Bool(flag) => Value::Bool(flag),
            Json::String(text) => Value::String(text),
            Json::Number(n) => {
                n.as_i128().map(Value::Int).or(n.as_f64().map(Value::Float)).unwrap_or_default()
            }
            _ => Value::Nil,
        };
        self.admit(value).map_err(|cause| node.error(format_args!("{subject} {cause}")))
    }

    fn parse(Entry { name, value: node, .. }: Entry<'_>) -> Result<Self> {
        let example = r#"an object such as {"type": "number", "default": 1}"#;
        let entries = node.entries(&format!("the setting `{name}`"), example)?;
        if let Some(Entry { name, key, .. }) = entries.iter().find(|e| !KEYS.contains(&&*e.name)) {
            let keys = KEYS.join(", ");
            return Err(key.error(format_args!("unknown key `{name}`; a setting has {keys}")));
        }
        let field = |key: &str| {
            entries.iter().find(|e| e.name == key && !e.value.is_null()).map(|e| e.value)
        };
        let required = |key: &str| {
            field(key)
                .ok_or_else(|| node.error(format_args!("the setting `{name}` has no `{key}`")))
        };
        let subject = |key: &str| format!("`{key}` of the setting `{name}`");
        let text = |key| field(key).map(|node| node.get(&subject(key), "a string")).transpose();
        let type_node = required("type")?;
        let written: String = type_node.get(&subject("type"), "a string")?;
        let type_name = TYPES.into_iter().find(|known| *known == written).ok_or_else(|| {
            let (subject, types) = (subject("type"), TYPES.join(", "));
            type_node.error(format_args!("{subject} must be one of {types}, got {written:?}"))
        })?;
        let bound = |key| match field(key) {
            Some(node) if !matches!(type_name, "integer" | "number") => Err(node.error(
                format_args!("the setting `{name}` is a {type_name}, so it has no `{key}`"),
            )),
            node => node.map(|node| node.get::<f64>(&subject(key), "a number")).transpose(),
        };
        let mut setting = Self {
            name: name.clone(),
            type_name,
            default: Value::Nil,
            chosen: None,
            min: bound("min")?,
            max: bound("max")?,
            choices: Vec::new(),
            title: text("title")?,
            description: text("description")?,
        };
        if setting.min.zip(setting.max).is_some_and(|(min, max)| min > max) {
            return Err(required("max")?.error(format_args!("{} is below `min`", subject("max"))));
        }
        if let Some(list) = field("choices").filter(|list| !list.is_empty()) {
            let each = format!("each of the {}", subject("choices"));
            let items = list.items(&subject("choices"), "a list")?.into_iter();
            setting.choices =
                items.map(|item| setting.read_value(item, &each)).collect::<Result<_>>()?;
        }
        setting.default = setting.read_value(required("default")?, &subject("default"))?;
        Ok(setting)
    }
}

/// A boolean, a number or a text as a value. Anything else gives nil, which no setting admits.
fn scalar(data: Data<'_>) -> Value {
    match data {
        Data::Bool(flag) => Value::Bool(flag),
        Data::Int(number) => Value::Int(number.into()),
        Data::Wide(number) => number.to_string().parse().map_or(Value::Nil, Value::Int),
        Data::Float(number) => Value::Float(number),
        Data::Bytes(text) => String::from_utf8(text.into()).map_or(Value::Nil, Value::String),
        _ => Value::Nil,
    }
}

fn show(value: &Value) -> String {
    match value {
        Value::Bool(flag) => flag.to_string(),
        Value::Int(number) => number.to_string(),
        Value::Float(number) => number.to_string(),
        Value::String(text) => format!("{:?}", &text[..text.floor_char_boundary(60)]),
        _ => "another kind of value".into(),
    }
}

/// One mod's settings, in the order of its manifest.
#[derive(Clone, Debug, Default)]
pub(crate) struct Settings(Vec<ModSetting>);

impl Settings {
    pub(super) fn parse(node: Node<'_>) -> Result<Self> {
        let entries = node.entries("`settings`", "an object")?;
        entries.into_iter().map(ModSetting::parse).collect::<Result<_>>().map(Self)
    }

    pub(super) fn all(&self) -> &[ModSetting] {
        &self.0
    }

    fn position(&self, owner: &str, name: &str) -> Result<usize> {
        self.0.iter().position(|setting| setting.name == name).ok_or_else(|| {
            let near = did_you_mean(name, self.0.iter().map(ModSetting::name));
            let message = format!("mod `{owner}` has no setting `{name}`{near}");
            Error::new(ErrorKind::NotFound, message).showing_mod(owner)
        })
    }

    /// `owner` names the mod in an error.
    pub(super) fn get(&self, owner: &str, name: &str) -> Result<&Value> {
        Ok(self.0[self.position(owner, name)?].value())
    }

    /// Nil stands for the default.
    pub(super) fn set(&mut self, owner: &str, name: &str, value: Data<'_>) -> Result<()> {
        let position = self.position(owner, name)?;
        let setting = &mut self.0[position];
        let chosen =
            (!matches!(value, Data::Nil)).then(|| setting.admit(scalar(value))).transpose();
        setting.chosen = chosen.map_err(|cause| {
            let message = format!("the setting `{name}` of mod `{owner}` {cause}");
            Error::new(ErrorKind::Invalid, message).showing_mod(owner)
        })?;
        Ok(())
    }

    /// Takes what the host has set in another version, and gives an error for each value that is lost.
    pub(super) fn inherit(&mut self, owner: &str, old: &Self) -> Vec<Error> {
        let chosen = old.0.iter().filter_map(|old| Some((&old.name, old.chosen.clone()?)));
        chosen.filter_map(|(name, value)| self.set(owner, name, value.data()).err()).collect()
    }
}
