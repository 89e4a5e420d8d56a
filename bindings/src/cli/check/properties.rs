//! Declared properties and defaults, judged as loading them would.

use std::cell::Cell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use overlua_reflect::__private::{Catalog, Convert, ErrorExt, Reader, ScriptType, did_you_mean};
use overlua_reflect::{Error, ErrorKind, Reflect, Result, Value};

use super::Reading;
use super::declaration::{Declaration, Given, Property};
use super::finding::{Code, Finding};
use super::outline::Word;
use super::project::{File, HOST};
use crate::binding::content::names::check_room;

/// A property, with the index of its file and with its type if that is known.
#[derive(Clone)]
struct Declared<'a> {
    file: usize,
    property: &'a Property,
    of: Option<Rc<ScriptType>>,
}

/// Where the declared properties are.
struct Properties<'a> {
    reading: &'a Reading,
    catalog: Catalog<'a>,
    by_file: HashMap<usize, Vec<Declared<'a>>>,
    /// By the class that their modules are attached to, and then by name: the first of each.
    by_class: HashMap<usize, HashMap<&'a str, Declared<'a>>>,
    /// The classes that may have properties which the syntax does not show.
    open_classes: HashSet<usize>,
    /// The names in modules that Rust may lay over any class, and whether there may be more.
    anywhere: (HashSet<&'a str>, bool),
    findings: Vec<Finding>,
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Invalid, message)
}

/// The type of a property in a file. `None` if the syntax cannot tell.
pub(super) fn type_of(
    reading: &Reading,
    file: &File,
    property: &Property,
) -> Result<Option<Rc<ScriptType>>> {
    let Some(spelling) = &property.type_name else { return Ok(None) };
    let is_unsure = Cell::new(false);
    let find_class = |name: &str| {
        let found = reading.classes.find(&reading.project, file.scope, name)?;
        is_unsure.set(found.is_none());
        found.ok_or_else(|| invalid("the class is not known"))
    };
    match ScriptType::parse(&spelling.text, reading.classes.world(), &find_class) {
        Err(_) if is_unsure.get() => Ok(None),
        parsed => parsed.map(Some),
    }
}

pub(super) fn check(reading: &Reading) -> Vec<Finding> {
    let Reading { project, links, classes } = reading;
    let (by_file, by_class, open_classes, anywhere, findings) = Default::default();
    let catalog = classes.catalog();
    let mut all =
        Properties { reading, catalog, by_file, by_class, open_classes, anywhere, findings };
    let declarations = || {
        let files = project.files.iter().enumerate();
        files.filter_map(|(index, file)| Some((index, file.outline.declaration.as_ref()?)))
    };
    let placed = reading.on_classes();
    let placed_files = HashSet::<usize>::from_iter(placed.iter().map(|(_, file)| *file));
    for (file, declaration) in declarations() {
        all.read(file, declaration, placed_files.contains(&file));
    }
    // A base comes first, so each property meets those that it would join.
    let mut placed = Vec::from_iter(placed);
    placed.sort_by_cached_key(|(class, file)| (catalog.depth(*class), *file));
    placed.into_iter().for_each(|(class, file)| all.place(class, file));
    for (&file, uses) in &links.uses {
        let classes = BTreeSet::from_iter(uses.iter().map(|used| used.class));
        all.check_members(file, &classes);
        let Some(declaration) = &project.files[file].outline.declaration else { continue };
        classes.iter().for_each(|&class| all.check_room(file, declaration, class));
        for used in uses.iter().filter(|used| !used.on_object) {
            all.check_defaults(file, declaration, used.class);
        }
    }
    all.findings
}

impl<'a> Properties<'a> {
    fn report(&mut self, file: usize, word: &Word, message: String) {
        let file = &self.reading.project.files[file];
        self.findings.push(file.finding(Code::DECLARATION, &word.span, message));
    }

    /// Checks what a file declares by itself.
    fn read(&mut self, index: usize, declaration: &'a Declaration, is_placed: bool) {
        let file = &self.reading.project.files[index];
        for (span, message) in &declaration.faults {
            self.findings.push(file.finding(Code::DECLARATION, span, message.clone()));
        }
        for property in &declaration.properties {
            let of = type_of(self.reading, file, property);
            let fits = of.clone().and_then(|of| self.check_first_value(of.as_ref(), property));
            if let Err(error) = fits {
                let (name, cause) = (&property.name, error.message());
                let word = property.type_name.as_ref().filter(|_| of.is_err()).unwrap_or(name);
                self.report(index, word, format!("the property `{}`: {cause}", name.text));
            }
            let declared = Declared { file: index, property, of: of.unwrap_or_default() };
            self.by_file.entry(index).or_default().push(declared);
        }
        if !is_placed && declaration.name.is_none() && file.scope == HOST {
            self.anywhere.0.extend(declaration.properties.iter().map(|it| it.name.text.as_str()));
            self.anywhere.1 |= declaration.hides_properties;
        }
    }

    fn convert(&self, convert: &Convert, value: &Value, subject: &str) -> Result<()> {
        let reader = Reader::new(self.reading.classes.world());
        convert(value.data(), &reader).map(drop).map_err(|error| error.within(subject))
    }

    fn check_first_value(&self, of: Option<&Rc<ScriptType>>, property: &Property) -> Result<()> {
        let Some(of) = of else { return Ok(()) };
        match &property.default {
            Given::Literal(_) if matches!(**of, ScriptType::Event(_)) => {
                Err(invalid("an event has no default"))
            }
            Given::Literal(value) => self.convert(&of.converter(), value, "the default"),
            Given::Nothing
                if of.first_value(&Reader::new(self.reading.classes.world())).is_none() =>
            {
                Err(invalid(format!(
                    "`{of}` has no value to start with; write `{of}?`, or give a `default`"
                )))
            }
            Given::Nothing | Given::Computed => Ok(()),
        }
    }

    /// The declaration of a name on a class or on one of its bases.
    fn find(&self, class: usize, name: &str) -> Option<&Declared<'a>> {
        self.catalog.lineage(class).find_map(|level| self.by_class.get(&level)?.get(name))
    }

    fn own(&self, file: usize) -> impl Iterator<Item = &Declared<'a>> {
        self.by_file.get(&file).into_iter().flatten()
    }

    /// Adds the properties of a file to a class, and reports those that it has from elsewhere.
    fn place(&mut self, class: usize, file: usize) {
        let files = &self.reading.project.files;
        let declaration = files[file].outline.declaration.as_ref();
        if files[file].is_broken || declaration.is_some_and(|it| it.hides_properties) {
            self.open_classes.insert(class);
        }
        for new in Vec::from_iter(self.own(file).cloned()) {
            let name = &new.property.name;
            let Some(old) = self.find(class, &name.text) else {
                self.by_class.entry(class).or_default().insert(&name.text, new);
                continue;
            };
            let place = &files[old.file].name;
            let cause = match (&old.of, &new.of) {
                _ if files[old.file].scope != files[file].scope => {
                    format!("in {place}; rename one")
                }
                (Some(old), Some(new)) if old.to_string() != new.to_string() => {
                    format!("as `{old}`, in {place}")
                }
                _ => continue,
            };
            self.report(
                file,
                name,
                format!("the property `{}` is also declared {cause}", name.text),
            );
        }
    }

    fn check_room(&mut self, file: usize, declaration: &Declaration, class: usize) {
        if declaration.properties.is_empty() {
            return;
        }
        let native = self.catalog.native(class);
        // Only a module that is certain to be on a Rust class reaches that class's subclasses.
        let is_on_it = self.reading.links.attached.contains(&(native.index(), file));
        let registry = self.reading.classes.world().registry();
        let below = registry.classes().filter(|other| is_on_it && other.is_child_of(native));
        let classes = Vec::from_iter([native].into_iter().chain(below));
        for Property { name, .. } in &declaration.properties {
            if let Err(cause) = classes.iter().try_for_each(|class| check_room(class, &name.text)) {
                self.report(file, name, format!("the property `{}` {cause}", name.text));
            }
        }
    }

    /// Reports a member that is named like a declared property, or waits for one to notify.
    fn check_members(&mut self, index: usize, classes: &BTreeSet<usize>) {
        let file = &self.reading.project.files[index];
        let own = HashSet::<&str>::from_iter(self.own(index).map(|it| &*it.property.name.text));
        let is_property = |name: &str| {
            own.contains(name) || classes.iter().any(|&class| self.find(class, name).is_some())
        };
        let mut findings = Vec::new();
        for Word { text: name, span } in file.outline.members.iter().map(|member| &member.name) {
            let watched = name.strip_prefix("on_").and_then(|rest| rest.strip_suffix("_changed"));
            if is_property(name) {
                let message =
                    format!("`{name}` is both a member and a declared property; rename one");
                findings.push(file.finding(Code::NOT_OVERRIDABLE, span, message));
            } else if watched.is_some_and(is_property) {
                let message =
                    format!("`{name}` hears of no change, as no declared property notifies");
                findings.push(file.finding(Code::MISSPELT, span, message));
            }
        }
        self.findings.append(&mut findings);
    }

    fn check_defaults(&mut self, file: usize, declaration: &Declaration, class: usize) {
        for (name, value) in &declaration.defaults {
            let fits = self.find_target(file, class, &name.text).and_then(|convert| {
                let given = convert.as_ref().zip(value.as_ref());
                given.map_or(Ok(()), |(convert, value)| self.convert(convert, value, "the value"))
            });
            if let Err(error) = fits {
                self.report(
                    file,
                    name,
                    format!("the default of `{}`: {}", name.text, error.message()),
                );
            }
        }
    }

    /// The converter of the property that a default names. `None` if the syntax cannot tell.
    fn find_target(&self, file: usize, class: usize, name: &str) -> Result<Option<Convert>> {
        let native = self.catalog.native(class);
        let own = || self.own(file).find(|it| it.property.name.text == name);
        let is_open = || self.catalog.lineage(class).any(|it| self.open_classes.contains(&it));
        match (native.property(name), self.find(class, name).or_else(own)) {
            (Ok(property), _) if property.is_computed() => Err(invalid("the property is computed")),
            (Ok(property), _) if property.is_readonly() => {
                Err(invalid("the property is read-only"))
            }
            (Ok(property), _) => Ok(Some(Convert::Rust(property.converter()))),
            (_, Some(Declared { of: Some(of), .. })) if matches!(**of, ScriptType::Event(_)) => {
                Err(invalid("an event has no default"))
            }
            (_, Some(declared)) => Ok(declared.of.as_ref().map(ScriptType::converter)),
            _ if self.anywhere.1 || self.anywhere.0.contains(name) || is_open() => Ok(None),
            _ => {
                let levels = self.catalog.lineage(class).filter_map(|it| self.by_class.get(&it));
                let mut names = BTreeSet::from_iter(levels.flat_map(|it| it.keys().copied()));
                names.extend(native.properties().map(|property| -> &str { property.name() }));
                let hint = did_you_mean(name, names);
                Err(invalid(format!("{} has no such property{hint}", self.catalog.name(class))))
            }
        }
    }
}
