//! What the scripts and mods add to the host's classes, for the commands that write types.

use std::collections::BTreeMap;
use std::rc::Rc;

use overlua_reflect::__private::{Catalog, ScriptType};

use super::outline::Definition;
use super::{Reading, properties};
use crate::cli::{Failure, Host};

/// A script's class, or the properties that patches give to a Rust class, or those of one module.
#[derive(Default)]
pub(in crate::cli) struct Addition {
    /// The class's full name, or the name in the module's `---@class` line.
    pub(in crate::cli) name: String,
    /// The full name of a script class's base.
    pub(in crate::cli) base: Option<&'static str>,
    pub(in crate::cli) doc: String,
    /// By name, each with its doc. A type that only running the file would tell is `None`.
    pub(in crate::cli) properties: BTreeMap<String, (String, Option<Rc<ScriptType>>)>,
    /// The functions of a script's class that Rust does not have.
    pub(in crate::cli) functions: Vec<String>,
}

impl Reading {
    /// Reads the host's scripts and mods, and passes over their mistakes.
    pub(in crate::cli) fn of(host: &Host) -> Result<Self, Failure> {
        Ok(Self::new(host, &[])?.0)
    }

    pub(in crate::cli) fn catalog(&self) -> Catalog<'_> {
        self.classes.catalog()
    }

    pub(in crate::cli) fn additions(&self) -> Vec<Addition> {
        let (catalog, files) = (self.catalog(), &self.project.files);
        let mut all = BTreeMap::<&str, Addition>::new();
        for (&class, &file) in &self.classes.files {
            let addition = all.entry(catalog.name(class)).or_default();
            addition.base = catalog.base(class).map(|base| catalog.name(base));
            addition.doc = files[file].outline.declaration.iter().map(|it| &*it.doc).collect();
            let members = files[file].outline.members.iter();
            let functions = members.filter(|it| matches!(it.value, Definition::Function(_)));
            let names = functions.map(|it| it.name.text.clone());
            addition.functions = names.collect();
            addition.functions.retain(|name| catalog.native(class).find_function(name).is_none());
        }
        let mut owners = BTreeMap::<usize, Vec<&str>>::new();
        for (class, file) in self.on_classes() {
            owners.entry(file).or_default().push(catalog.name(class));
        }
        for (index, file) in files.iter().enumerate() {
            let own_type = || Vec::from_iter(file.outline.annotated_name.as_deref());
            let names = owners.remove(&index).unwrap_or_else(own_type);
            for property in file.outline.declaration.iter().flat_map(|it| &it.properties) {
                let of = properties::type_of(self, file, property).unwrap_or_default();
                for name in &names {
                    let own = &mut all.entry(name).or_default().properties;
                    own.insert(property.name.text.clone(), (property.doc.clone(), of.clone()));
                }
            }
        }
        all.into_iter().map(|(name, addition)| Addition { name: name.into(), ..addition }).collect()
    }
}
