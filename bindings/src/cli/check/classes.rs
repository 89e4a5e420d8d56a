//! The classes that the files declare, beside Rust's.

use std::collections::{HashMap, HashSet};

use indexmap::{IndexMap, IndexSet};
use overlua_reflect::__private::{Catalog, ErrorExt, WorldInternals};
use overlua_reflect::{Error, ErrorKind, Registry, Result, World};

use super::finding::Code;
use super::outline::Word;
use super::project::{HOST, Project};
use crate::binding::content::MOST_BASES;
use crate::binding::content::names::is_native_name;

pub(in crate::cli) struct Classes {
    /// It has the classes, and neither scripts nor objects.
    world: World,
    /// The file of each script class, by the class's id. A base comes before its subclasses.
    pub(super) files: IndexMap<usize, usize>,
    /// The full names of the classes whose bases are wrong or computed.
    unplaced: HashSet<String>,
    /// The scopes that may have classes which the syntax does not show.
    open_scopes: HashSet<usize>,
}

/// The files of the classes, by the classes' full names.
type Named = IndexMap<String, usize>;

impl Classes {
    /// `listed` are the files under the manifests' `classes`. The host may load any of its own.
    pub(super) fn define(project: &mut Project, registry: &Registry, listed: &[usize]) -> Self {
        let (files, unplaced, open_scopes) = Default::default();
        let mut this = Self { world: World::new(registry.clone()), files, unplaced, open_scopes };
        let own = (0..project.files.len()).filter(|&file| project.files[file].scope == HOST);
        let mut named = Named::new();
        for file in Vec::from_iter(own.chain(listed.iter().copied())) {
            this.add_name(project, &mut named, file);
        }
        for name in named.keys() {
            this.place(project, &named, name);
        }
        this
    }

    pub(super) fn world(&self) -> &World {
        &self.world
    }

    pub(in crate::cli) fn catalog(&self) -> Catalog<'_> {
        self.world.catalog()
    }

    fn add_name(&mut self, project: &mut Project, named: &mut Named, index: usize) {
        let file = &project.files[index];
        let declaration = file.outline.declaration.as_ref();
        let Some(name) = declaration.and_then(|it| it.name.as_ref()) else {
            // A file of the host's that does not compile is reported, and is seldom a class.
            let is_unread = file.is_broken && file.scope != HOST;
            if is_unread || declaration.is_some_and(|it| it.hides_name) {
                self.open_scopes.insert(file.scope);
            } else if file.scope != HOST {
                let message = "mod.json lists this module under `classes`, so start it with \
                               `Class{ name = \"…\", extends = … }`";
                let span = file.outline.class_call.clone().unwrap_or_default();
                project.findings.push(file.finding(Code::DECLARATION, &span, message.into()));
            }
            return;
        };
        let full = project.qualify(file.scope, &name.text);
        let holder = match named.get(&full).map(|&other| &project.files[other]) {
            // A later root's version of a module never runs, and a named file may be a working copy.
            Some(other) if file.module.is_none() || other.module == file.module => return,
            Some(other) => other.name.clone(),
            None if is_native_name(self.world.registry(), &full) => format!("`Native.{full}`"),
            None => {
                named.insert(full, index);
                return;
            }
        };
        let message = format!("the class name `{full}` is taken by {holder}");
        project.findings.push(file.finding(Code::DECLARATION, &name.span, message));
    }

    fn is_settled(&self, name: &str) -> bool {
        self.unplaced.contains(name) || self.catalog().find_script(name).is_some()
    }

    /// Adds a class after its bases.
    fn place(&mut self, project: &mut Project, named: &Named, name: &str) {
        let mut waiting = IndexSet::<String>::new();
        let mut next = Some(name.to_owned());
        while let Some(name) = next.take().filter(|name| !self.is_settled(name)) {
            if let Some(first) = waiting.get_index_of(&name) {
                let circle = Vec::from_iter(waiting.iter().skip(first).chain([&name]).cloned());
                let cause =
                    format!("classes extend each other in a circle: {}", circle.join(" -> "));
                report_base(project, named[&name], &name, &cause);
                return self.unplaced.extend(waiting);
            }
            let scope = project.files[named[&name]].scope;
            let base = base_of(project, named[&name]).filter(|(_, is_native)| !is_native);
            let spellings = base.map(|(base, _)| spellings(project, scope, &base.text));
            next = spellings.into_iter().flatten().find(|name| named.contains_key(name));
            waiting.insert(name);
        }
        for name in waiting.into_iter().rev() {
            match self.find_base(project, named[&name]) {
                Ok(Some(base)) => {
                    self.files.insert(self.world.add_script_class(&name, base), named[&name]);
                    continue;
                }
                Ok(None) => {}
                Err(error) => report_base(project, named[&name], &name, error.message()),
            }
            self.unplaced.insert(name);
        }
    }

    fn find_base(&self, project: &Project, file: usize) -> Result<Option<usize>> {
        let found = match base_of(project, file) {
            Some((base, true)) => Some(self.world.registry().class(&base.text)?.index()),
            Some((base, false)) => self.find(project, project.files[file].scope, &base.text)?,
            None => None,
        };
        let (Some(base), catalog) = (found, self.catalog()) else { return Ok(None) };
        let native = catalog.native(base);
        let cause = if !native.has_default() {
            format!("{} has no `Default`, so no subclass could be spawned", native.name())
        } else if catalog.depth(base) - catalog.depth(native.index()) >= MOST_BASES {
            format!("at most {MOST_BASES} script classes may extend each other in a row")
        } else {
            return Ok(Some(base));
        };
        Err(Error::new(ErrorKind::Invalid, cause))
    }

    /// The class that a scope means by a name. `None` if the syntax cannot tell, or if the class is
    /// of an optional mod that is absent.
    pub(super) fn find(&self, project: &Project, from: usize, name: &str) -> Result<Option<usize>> {
        if project.lacks_optional(from, name) {
            return Ok(None);
        }
        let owners = match name.split_once(':') {
            None => [from, HOST],
            Some(("host", _)) => [HOST; 2],
            Some((owner, _)) => [project.mod_for(from, owner)?; 2],
        };
        let [own, common] = spellings(project, from, name);
        match self.catalog().find_script(&own).map_or_else(|| self.catalog().find(&common), Ok) {
            _ if self.unplaced.contains(&own) => Ok(None),
            Err(_) if self.unplaced.contains(&common) => Ok(None),
            Err(_) if owners.iter().any(|scope| self.open_scopes.contains(scope)) => Ok(None),
            found => found.map(Some),
        }
    }

    /// The classes by the names that the stubs give their types.
    pub(super) fn by_type_name(&self) -> HashMap<String, usize> {
        let catalog = self.catalog();
        let name = |class| crate::cli::stubs::type_name(catalog.name(class));
        catalog.all().into_iter().map(|class| (name(class), class)).collect()
    }
}

/// The full names that a scope may mean by a name: that of a class of its own, and the common one.
fn spellings(project: &Project, scope: usize, name: &str) -> [String; 2] {
    [project.qualify(scope, name), name.strip_prefix("host:").unwrap_or(name).into()]
}

/// What a file extends, and whether it is written as `Native.Name`.
fn base_of(project: &Project, file: usize) -> Option<(&Word, bool)> {
    let declaration = project.files[file].outline.declaration.as_ref()?;
    Some((declaration.extends.as_ref()?, declaration.extends_native))
}

fn report_base(project: &mut Project, file: usize, name: &str, cause: &str) {
    let span = base_of(project, file).map(|(base, _)| base.span.clone()).unwrap_or_default();
    let message = format!("the base of {name}: {cause}");
    project.findings.push(project.files[file].finding(Code::DECLARATION, &span, message));
}
