//! Which files name which, and so which classes each module is for.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use overlua_reflect::ErrorKind;

use super::classes::Classes;
use super::finding::{Code, Finding};
use super::outline::{Mention, Role};
use super::project::{HOST, Project};
use crate::cli::Host;

/// One place where a module applies.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Use {
    /// The id of a class, which may be a script's.
    pub(super) class: usize,
    /// It is on single objects of that class, and not on the class and its subclasses.
    pub(super) on_object: bool,
    /// It is there as another module's parent.
    pub(super) as_parent: bool,
}

#[derive(Default)]
pub(super) struct Links {
    parents: BTreeMap<usize, usize>,
    /// The files that are used as layers. The set is empty if the class is not known.
    pub(super) uses: BTreeMap<usize, BTreeSet<Use>>,
    /// Each class with a file that is certain to be a layer on it: by a binding or by a manifest.
    pub(super) attached: BTreeSet<(usize, usize)>,
}

impl Links {
    /// Follows the classes' modules and every name in the files, and reports what is missing.
    pub(super) fn follow(&mut self, project: &mut Project, host: &Host, classes: &Classes) {
        classes.files.iter().for_each(|(&class, &file)| self.attach(file, class));
        for class in host.registry.classes() {
            let by_rule = || host.scripts.naming_rule.as_ref().and_then(|rule| rule(class));
            let Some(module) = class.module().map(String::from).or_else(by_rule) else { continue };
            match project.resolve(HOST, &module) {
                Ok(file) => self.attach(file, class.index()),
                Err(error) if class.module().is_none() && error.kind() == ErrorKind::NotFound => {}
                Err(error) => {
                    let message = format!("binding {}: {}", class.name(), error.message());
                    let file = module.replace('.', "/") + ".lua";
                    project.findings.push(Finding::in_file(Code::MISSING_MODULE, &file, message));
                }
            }
        }
        // A root that lists nothing gives up its files one by one, so the list can grow.
        let types = classes.by_type_name();
        let mut file = 0;
        while file < project.files.len() {
            self.follow_file(project, classes, &types, file);
            file += 1;
        }
        for (file, uses) in self.uses.clone() {
            for parent in self.lineage(file).into_iter().skip(1) {
                let inherited = uses.iter().map(|&used| Use { as_parent: true, ..used });
                self.uses.entry(parent).or_default().extend(inherited);
            }
        }
        for (&file, parent) in &self.parents {
            let (is_circle, file) = (self.lineage(*parent).contains(&file), &project.files[file]);
            if let Some(call) = file.outline.class_call.as_ref().filter(|_| is_circle) {
                let message = "this module is among its own parents".into();
                project.findings.push(file.finding(Code::BAD_MODULE, call, message));
            }
        }
    }

    /// Reports the file of a mod's class that its manifest does not list, and no module derives from.
    pub(super) fn find_unlisted(&self, project: &mut Project, listed: &[usize]) {
        let used = HashSet::<&usize>::from_iter(listed.iter().chain(self.parents.values()));
        for (index, file) in project.files.iter().enumerate() {
            let name = file.outline.declaration.as_ref().and_then(|it| it.name.as_ref());
            if let Some(name) = name.filter(|_| file.scope != HOST && !used.contains(&index)) {
                let module = file.module.as_deref().unwrap_or_default();
                let message = format!(
                    "the class `{}` is never loaded; list `{module}` under `classes` in mod.json",
                    name.text
                );
                project.findings.push(file.finding(Code::NO_EFFECT, &name.span, message));
            }
        }
    }

    fn follow_file(
        &mut self,
        project: &mut Project,
        classes: &Classes,
        types: &HashMap<String, usize>,
        file: usize,
    ) {
        let (scope, outline) = (project.files[file].scope, &project.files[file].outline);
        if outline.class_call.is_some() {
            self.uses.entry(file).or_default();
        }
        if let Some(class) = outline.annotated.iter().find_map(|base| types.get(base).copied()) {
            self.add(file, class, false);
        }
        let parent = outline.declaration.as_ref().and_then(|it| it.parent.clone());
        let mut mentions = std::mem::take(&mut project.files[file].outline.mentions);
        mentions.extend(parent.map(|module| Mention { module, role: Role::Parent }));
        for mention in mentions {
            let (name, span) = (&mention.module.text, &mention.module.span);
            let is_fallback = project.files[file].outline.survey.fallbacks.contains(&span.start);
            let found = match mention.role {
                Role::Required => project.resolve_required(scope, name),
                Role::Parent => project.resolve(scope, &crate::source::dotted(name)),
                _ => project.resolve(scope, name),
            };
            let class = |name: &str| classes.find(project, scope, name).ok().flatten();
            match (found, mention.role) {
                (Ok(_), Role::Required) => {}
                (Ok(parent), Role::Parent) => _ = self.parents.insert(file, parent),
                (Ok(layer), Role::Layer(spawned)) => match spawned.as_deref().and_then(class) {
                    Some(class) => self.add(layer, class, true),
                    None => _ = self.uses.entry(layer).or_default(),
                },
                (Err(_), Role::Required) if is_fallback || project.is_library(scope, name) => {}
                (Err(_), _) if project.lacks_optional(scope, name) => {}
                (Err(error), _) => {
                    let (file, message) = (&project.files[file], error.message().into());
                    project.findings.push(file.finding(Code::MISSING_MODULE, span, message));
                }
            }
        }
    }

    pub(super) fn attach(&mut self, file: usize, class: usize) {
        self.attached.insert((class, file));
        self.add(file, class, false);
    }

    fn add(&mut self, file: usize, class: usize, on_object: bool) {
        self.uses.entry(file).or_default().insert(Use { class, on_object, as_parent: false });
    }

    /// A module and its parents, each once.
    pub(super) fn lineage(&self, file: usize) -> Vec<usize> {
        let mut lineage = indexmap::IndexSet::new();
        let mut next = Some(file);
        while let Some(file) = next.filter(|&file| lineage.insert(file)) {
            next = self.parents.get(&file).copied();
        }
        lineage.into_iter().collect()
    }
}
