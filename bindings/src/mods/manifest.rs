//! A mod's `mod.json`.

#[cfg(test)]
mod tests;

use std::fmt;

use overlua_reflect::__private::{ErrorExt, nearest};
use overlua_reflect::{Error, ErrorKind, Result};
use semver::{Version, VersionReq};

use super::json::{Document, Entry, Node};
use super::settings::Settings;
use crate::source::{check_module_name, decode_text};

/// The manifest's name within a mod's folder.
pub(crate) const MANIFEST_FILE: &str = "mod.json";

/// The size of the largest manifest, in bytes.
const MAX_MANIFEST_SIZE: usize = 1 << 20;

/// The newest format that is understood. A manifest that states none has format 1 for good, so a
/// change in the meaning of a key needs a new number, and the old meaning stays readable.
const FORMAT: u64 = 1;

const MAX_NAME_LENGTH: usize = 100;

const KEYS: [&str; 19] = [
    "name",
    "version",
    "depends",
    "optional",
    "conflicts",
    "after",
    "before",
    "priority",
    "main",
    "classes",
    "patches",
    "settings",
    "title",
    "description",
    "author",
    "homepage",
    "license",
    "format",
    "extra",
];

/// What a mod says about itself. Lists of mods and patches are sorted by name, so
/// the order of keys never matters.
#[derive(Clone, Debug)]
pub(crate) struct Manifest {
    pub(crate) name: Name,
    pub(crate) version: Version,
    pub(crate) about: About,
    pub(crate) depends: Vec<(Name, VersionReq)>,
    pub(crate) optional: Vec<(Name, VersionReq)>,
    pub(crate) conflicts: Vec<(Name, VersionReq)>,
    pub(crate) after: Vec<Name>,
    pub(crate) before: Vec<Name>,
    pub(crate) priority: i32,
    /// The module to run.
    pub(crate) main: Option<Name>,
    /// The modules that are classes, in the manifest's order.
    pub(crate) classes: Vec<Name>,
    /// Classes, each with the module that patches it.
    pub(crate) patches: Vec<(Name, Name)>,
    /// With the values that the host has set before the mod loads.
    pub(crate) settings: Settings,
    document: Document,
}

/// The texts that a host may show. They have no effect on loading.
#[derive(Clone, Debug)]
pub(crate) struct About {
    pub(crate) title: Option<String>,
    pub(crate) description: Option<String>,
    pub(crate) author: Option<String>,
    pub(crate) homepage: Option<String>,
    pub(crate) license: Option<String>,
    /// As JSON.
    pub(crate) extra: Option<String>,
}

/// The name of a mod, class or module, with the place where the manifest gives it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Name {
    text: String,
    offset: usize,
}

impl Name {
    fn new(text: String, node: Node<'_>) -> Self {
        Self { text, offset: node.offset() }
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.text
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Manifest {
    /// Reads a manifest. Errors call its file `path`.
    pub(crate) fn parse(bytes: &[u8], path: &str) -> Result<Self> {
        if bytes.len() > MAX_MANIFEST_SIZE {
            let limit = MAX_MANIFEST_SIZE >> 20;
            let message = format!("{path}: a manifest may be at most {limit} MiB");
            return Err(Error::new(ErrorKind::Limit, message));
        }
        let document = Document { path: path.into(), text: decode_text(bytes, path)? };
        let root = document.root()?;
        let entries = root.entries("a manifest", "an object")?;
        let given = |key: &str| entries.iter().find(|entry| entry.name == key).map(|e| e.value);
        let required =
            |key| given(key).ok_or_else(|| root.error(format_args!("the key `{key}` is missing")));
        let field = |key: &str| given(key).filter(|node| !node.is_null());
        // Lua's JSON libraries, among others, write an empty list and an empty object alike.
        let collection = |key: &str| field(key).filter(|node| !node.is_empty());
        let text = |key: &str| {
            field(key).map(|node| node.get(&format!("`{key}`"), "a string")).transpose()
        };
        let ranges = |key| sorted(collection(key).map(|node| ranges(node, key)), |(name, _)| name);
        // First, because a newer format explains any key that is not known.
        field("format").map(check_format).transpose()?;
        entries.iter().try_for_each(check_key)?;
        let manifest = Self {
            name: mod_name(required("name")?, "`name`")?,
            version: version(required("version")?)?,
            about: About {
                title: text("title")?,
                description: text("description")?,
                author: field("author").map(author).transpose()?,
                homepage: text("homepage")?,
                license: text("license")?,
                extra: field("extra").map(|node| node.text().into()),
            },
            depends: ranges("depends")?,
            optional: ranges("optional")?,
            conflicts: ranges("conflicts")?,
            settings: collection("settings").map(Settings::parse).transpose()?.unwrap_or_default(),
            after: sorted(collection("after").map(|node| mod_names(node, "`after`")), |name| name)?,
            before: sorted(collection("before").map(|node| mod_names(node, "`before`")), |name| {
                name
            })?,
            priority: field("priority").map_or(Ok(0), priority)?,
            main: field("main").map(|node| module_name(node, "`main`")).transpose()?,
            classes: collection("classes").map(classes).transpose()?.unwrap_or_default(),
            patches: sorted(collection("patches").map(patches), |(class, _)| class)?,
            document,
        };
        manifest.check_relations()?;
        Ok(manifest)
    }

    /// The mods whose modules it may use.
    pub(crate) fn uses(&self) -> impl Iterator<Item = &Name> {
        self.depends.iter().chain(&self.optional).map(|(name, _)| name)
    }

    fn check_relations(&self) -> Result<()> {
        let own = self.name.as_str();
        let mut others = self.optional.iter().chain(&self.conflicts);
        if let Some((name, _)) = others.find(|(name, _)| name.as_str() == own) {
            return Err(self.error(name, ErrorKind::Syntax, "names itself"));
        }
        let is_required =
            |name: &Name| self.depends.binary_search_by(|(on, _)| on.text.cmp(&name.text)).is_ok();
        match self.optional.iter().find(|(name, _)| is_required(name)) {
            Some((name, _)) => {
                let cause = format_args!("has `{name}` in both `depends` and `optional`");
                Err(self.error(name, ErrorKind::Syntax, cause))
            }
            None => Ok(()),
        }
    }

    /// The file that it was read from.
    pub(crate) fn path(&self) -> &str {
        &self.document.path
    }

    /// `file:line:column` of one of this manifest's names.
    pub(crate) fn place(&self, name: &Name) -> String {
        self.document.place(name.offset)
    }

    /// An error that points at one of this manifest's names. `predicate` follows the mod's name.
    pub(crate) fn error(&self, at: &Name, kind: ErrorKind, predicate: impl fmt::Display) -> Error {
        self.document
            .error(at.offset, kind, format_args!("mod `{}` {predicate}", self.name))
            .showing_mod(self.name.as_str())
    }
}

fn sorted<T>(list: Option<Result<Vec<T>>>, name: fn(&T) -> &Name) -> Result<Vec<T>> {
    let mut list = list.transpose()?.unwrap_or_default();
    list.sort_by(|a, b| name(a).cmp(name(b)));
    list.dedup_by(|a, b| name(a).text == name(b).text);
    Ok(list)
}

fn check_format(node: Node<'_>) -> Result<()> {
    let format: std::num::NonZeroU64 = node.get("`format`", "a positive integer")?;
    if format.get() > FORMAT {
        return Err(node.error(format_args!(
            "the manifest has format {format}, and this program reads up to format {FORMAT}; \
             the mod needs a newer version of the program"
        )));
    }
    Ok(())
}

fn check_key(Entry { name, key, .. }: &Entry<'_>) -> Result<()> {
    // Editors use `$schema` for completion.
    if KEYS.contains(&name.as_str()) || name == "$schema" {
        return Ok(());
    }
    let near = match name.as_str() {
        "dependencies" | "deps" | "requires" => Some("depends"),
        "optional_depends" | "optional_dependencies" => Some("optional"),
        "patch" => Some("patches"),
        "url" | "website" => Some("homepage"),
        _ => nearest(name, KEYS),
    };
    Err(key.error(match near {
        Some(near) => format!("unknown key `{name}`; did you mean `{near}`?"),
        None => format!("unknown key `{name}`; the keys are {}", KEYS.join(", ")),
    }))
}

fn mod_name(node: Node<'_>, subject: &str) -> Result<Name> {
    let name: String = node.get(subject, "a string")?;
    let fault = if name.is_empty() {
        "it is empty".into()
    } else if name.chars().count() > MAX_NAME_LENGTH {
        format!("it is longer than {MAX_NAME_LENGTH} characters")
    } else if name.eq_ignore_ascii_case("host") {
        "`host` stands for the program itself".into()
    } else if let Some(bad) = name.chars().find(|&c| ":/\\".contains(c) || c.is_control()) {
        format!("it contains {bad:?}")
    } else if name.trim() != name {
        "it starts or ends with a space".into()
    } else {
        return Ok(Name::new(name, node));
    };
    let shown: String = name.chars().take(MAX_NAME_LENGTH).collect();
    Err(node.error(format_args!("{shown:?} is not a mod name: {fault}")))
}

fn mod_names(node: Node<'_>, subject: &str) -> Result<Vec<Name>> {
    let items = node.items(subject, "a list of mod names")?;
    items.into_iter().map(|item| mod_name(item, &format!("each item of {subject}"))).collect()
}

/// A module of this mod, or of another as `owner:module`.
fn module_name(node: Node<'_>, subject: &str) -> Result<Name> {
    let name: String = node.get(subject, "a module name")?;
    let qualified = name.split_once(':').filter(|(owner, _)| !owner.is_empty());
    let module = qualified.map_or(&*name, |(_, module)| module);
    check_module_name(module).map_err(|error| node.error(error))?;
    Ok(Name::new(name, node))
}

/// It may be written as `3.0`, as by a tool that has only floats.
fn priority(node: Node<'_>) -> Result<i32> {
    const EXPECTED: &str = "a 32-bit integer";
    match node.get::<f64>("`priority`", EXPECTED)? {
        number if f64::from(number as i32) == number => Ok(number as i32),
        _ => node.get("`priority`", EXPECTED),
    }
}

/// One name, or a list of them.
fn author(node: Node<'_>) -> Result<String> {
    const EXPECTED: &str = "a string or a list of strings";
    let list = node.get::<Vec<String>>("`author`", EXPECTED);
    list.map(|names| names.join(", ")).or_else(|_| node.get("`author`", EXPECTED))
}

/// A semantic version, whose minor and patch numbers are zero if they are left out.
pub(super) fn parse_version(text: &str) -> Result<Version, semver::Error> {
    let (numbers, rest) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
    let zeros = ".0".repeat(2usize.saturating_sub(numbers.matches('.').count()));
    format!("{numbers}{zeros}{rest}").parse()
}

fn version(node: Node<'_>) -> Result<Version> {
    const EXPECTED: &str = "a version such as \"1.2.0\"";
    let text: String = node.get("`version`", EXPECTED)?;
    parse_version(&text).map_err(|cause| {
        node.error(format_args!("`version` must be {EXPECTED}, got {text:?}: {cause}"))
    })
}

fn ranges(node: Node<'_>, key: &str) -> Result<Vec<(Name, VersionReq)>> {
    const EXPECTED: &str = "a range of versions such as \"^1.2\" or \"*\"";
    let entries = node.entries(&format!("`{key}`"), "an object such as {\"other_mod\": \"^1\"}")?;
    let depends = entries.into_iter().map(|Entry { name, key, value }| {
        let subject = format!("the version of `{name}`");
        let name = mod_name(key, "a key")?;
        let text: String = value.get(&subject, EXPECTED)?;
        let range = text.parse().map_err(|cause| {
            value.error(format_args!("{subject} must be {EXPECTED}, got {text:?}: {cause}"))
        })?;
        Ok((name, range))
    });
    depends.collect()
}

fn classes(node: Node<'_>) -> Result<Vec<Name>> {
    let items = node.items("`classes`", "a list of modules such as [\"monsters.vampire\"]")?;
    let own = |item| match module_name(item, "each item of `classes`")? {
        name if name.text.contains(':') => Err(item.error(format_args!(
            "`{name}` is not a module of this mod; `classes` lists only those"
        ))),
        name => Ok(name),
    };
    items.into_iter().map(own).collect()
}

fn patches(node: Node<'_>) -> Result<Vec<(Name, Name)>> {
    let entries = node.entries("`patches`", "an object such as {\"Actor\": \"patches.actor\"}")?;
    let patches = entries.into_iter().map(|Entry { name, key, value }| {
        let module = module_name(value, &format!("the patch for `{name}`"))?;
        Ok((Name::new(name, key), module))
    });
    patches.collect()
}
