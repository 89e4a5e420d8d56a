//! Assignments to the functions of other modules, the way that plain Lua is patched.

use std::collections::{HashMap, HashSet};

use overlua_reflect::__private::Catalog;

use super::finding::{Code, Finding};
use super::links::Links;
use super::outline::Definition;
use super::project::Project;

/// A layer's functions are read when its file returns, so a later assignment reaches no object. A
/// library's function can be replaced, unless the library is read-only to the file.
pub(super) fn check(project: &mut Project, links: &Links, catalog: Catalog<'_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut known = HashMap::<usize, Target>::new();
    for file in 0..project.files.len() {
        let scope = project.files[file].scope;
        for (module, key) in std::mem::take(&mut project.files[file].outline.survey.assigned) {
            let Ok(index) = project.resolve_required(scope, &module) else { continue };
            let target =
                known.entry(index).or_insert_with(|| Target::read(project, links, catalog, index));
            if index == file || !target.functions.contains(&key.text) {
                continue;
            }
            let name = &key.text;
            let is_foreign = project.files[index].scope != scope && project.is_confined(scope);
            let message = if links.uses.contains_key(&index) {
                format!(
                    "objects keep the `{name}` that `{module}` had when its file returned; \
                     define it in a patch, and call `Super` there"
                )
            } else if is_foreign && !target.may_be_shared {
                format!("`{module}` is read-only here, so its `{name}` cannot be replaced")
            } else {
                continue;
            };
            findings.push(project.files[file].finding(Code::NO_EFFECT, &key.span, message));
        }
    }
    findings
}

/// A module that some file assigns to.
struct Target {
    /// The functions that it and its parents define, and those that it could override.
    functions: HashSet<String>,
    may_be_shared: bool,
}

impl Target {
    fn read(project: &Project, links: &Links, catalog: Catalog<'_>, file: usize) -> Self {
        let lineage = links.lineage(file).into_iter();
        let members = lineage.flat_map(|file| &project.files[file].outline.members);
        let own = members.filter(|member| matches!(member.value, Definition::Function(_)));
        let uses = links.uses.get(&file).into_iter().flatten();
        let native = uses.flat_map(|used| catalog.native(used.class).functions());
        let native = native.filter(|function| function.is_overridable()).map(|f| f.name().into());
        Self {
            functions: own.map(|member| member.name.text.clone()).chain(native).collect(),
            may_be_shared: project.files[file].text.contains("Share"),
        }
    }
}
