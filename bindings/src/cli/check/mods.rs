//! Mods: their manifests, their order, and where they get in each other's way.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use overlua_reflect::{ClassInfo, Error, Result};

use super::classes::Classes;
use super::finding::{Code, Finding};
use super::links::Links;
use super::outline::{Definition, Function, Member};
use super::project::{Project, Scope, identity};
use crate::binding::{Verdict, judge};
use crate::cli::files;
use crate::mods::manifest::{MANIFEST_FILE, Manifest, Name};
use crate::mods::relations::{MOST_CLASHES, Relations};
use crate::mods::{Discovery, Package, order};
use crate::source::decode_text;

/// A manifest's patch.
pub(super) struct Patch {
    scope: usize,
    class: usize,
    file: usize,
}

/// The host's mods, and any other that holds a path which the user has named. Such a one takes the
/// place of an installed mod with its name, as a working copy would.
pub(super) fn find(
    project: &mut Project,
    installed: Option<&Path>,
    named: &[PathBuf],
) -> Result<Vec<Package>> {
    let Discovery { mut packages, unread, skipped } =
        installed.map(Package::discover).transpose()?.unwrap_or_default();
    for stray in skipped {
        let file = files::shown(stray.folder());
        project.findings.push(Finding::in_file(Code::STRAY, &file, stray.to_string()));
    }
    let mut fail = |folder: &Path, error: &Error| {
        project.findings.push(in_manifest(Code::MANIFEST, folder, error.message()));
    };
    unread.iter().for_each(|failure| fail(failure.folder(), failure.error()));
    let holders = named
        .iter()
        .filter_map(|path| path.ancestors().find(|up| up.join(MANIFEST_FILE).is_file()));
    for folder in holders {
        if packages.iter().any(|package| identity(&package.folder) == folder) {
            continue;
        }
        match Package::read(folder) {
            Ok(own) => {
                packages.retain(|other| other.manifest.name.as_str() != own.manifest.name.as_str());
                packages.push(own);
            }
            Err(error) => fail(folder, &error),
        }
    }
    Ok(packages)
}

/// Adds the mods to the project, and gives the scopes of those that can load, in that order.
pub(super) fn add(project: &mut Project, packages: Vec<Package>) -> Result<Vec<usize>> {
    let manifests: Vec<Manifest> = packages.iter().map(|p| p.manifest.clone()).collect();
    let plan = order::plan(&[], &Vec::from_iter(&manifests));
    for (index, error) in &plan.failures {
        project.findings.push(in_manifest(
            Code::MANIFEST,
            &packages[*index].folder,
            error.message(),
        ));
    }
    for (name, warning) in &plan.warnings {
        let author = packages.iter().find(|package| package.manifest.name.as_str() == name);
        let finding = author.map(|own| in_manifest(Code::ORDER, &own.folder, warning.message()));
        project.findings.extend(finding);
    }
    let first = project.scopes.len();
    for package in packages {
        project.add_scope(Scope { roots: vec![package.source()], package: Some(package) })?;
    }
    Ok(plan.order.iter().map(|at| first + at).collect())
}

fn packages(project: &Project) -> Vec<(usize, Package)> {
    let scopes = project.scopes.iter().enumerate();
    scopes.filter_map(|(index, scope)| Some((index, scope.package.clone()?))).collect()
}

fn report(project: &mut Project, code: Code, package: &Package, name: &Name, error: &Error) {
    let message = format!("{}: {}", package.manifest.place(name), error.message());
    project.findings.push(in_manifest(code, &package.folder, &message));
}

/// The file of a module that a manifest names. One that is missing is reported.
fn resolve(project: &mut Project, scope: usize, package: &Package, module: &Name) -> Option<usize> {
    let file = project.resolve(scope, module.as_str());
    file.map_err(|error| report(project, Code::MISSING_MODULE, package, module, &error)).ok()
}

/// The files under the manifests' `classes`.
pub(super) fn listed_classes(project: &mut Project) -> Vec<usize> {
    let mut files = Vec::new();
    for (scope, package) in packages(project) {
        let modules = package.manifest.classes.iter();
        files.extend(modules.filter_map(|module| resolve(project, scope, &package, module)));
    }
    files
}

/// Follows each `main` and patch, and gives the patches of the mods in `order`, from the lowest up.
pub(super) fn patches(
    project: &mut Project,
    links: &mut Links,
    classes: &Classes,
    order: &[usize],
) -> Vec<Patch> {
    let mut patches = Vec::new();
    for (scope, package) in packages(project) {
        if let Some(main) = &package.manifest.main {
            resolve(project, scope, &package, main);
        }
        for (name, module) in &package.manifest.patches {
            let file = resolve(project, scope, &package, module);
            match (classes.find(project, scope, name.as_str()), file) {
                (Ok(Some(class)), Some(file)) => {
                    links.attach(file, class);
                    patches.push(Patch { scope, class, file });
                }
                (Ok(_), _) => {}
                (Err(error), _) => report(project, Code::MANIFEST, &package, name, &error),
            }
        }
    }
    let ranks: HashMap<usize, usize> = order.iter().copied().zip(0..).collect();
    let rank = |patch: &Patch| ranks.get(&patch.scope);
    patches.retain(|patch| rank(patch).is_some());
    patches.sort_by_key(rank);
    patches
}

fn in_manifest(code: Code, folder: &Path, message: &str) -> Finding {
    let path = folder.join(MANIFEST_FILE);
    let text = files::read(&path).ok().and_then(|bytes| decode_text(&bytes, "").ok());
    let (file, name) = (files::shown(&path), path.display().to_string());
    Finding::parsed(code, &file, &text.unwrap_or_default(), &name, message)
}

/// Reports each function of a mod that keeps a lower mod's from running.
pub(super) fn conflicts(
    project: &Project,
    links: &Links,
    classes: &Classes,
    patches: &[Patch],
) -> Vec<Finding> {
    let (registry, catalog) = (classes.world().registry(), classes.catalog());
    let mut findings = Vec::new();
    let packages = project.scopes.iter().filter_map(|scope| scope.package.as_ref());
    let mut relations = Relations::new(packages.map(|package| &package.manifest));
    // A function of a script's class is there to be overridden, like Rust's.
    let is_scripts_function = |class, name: &str| {
        let files = catalog.lineage(class).filter_map(|level| classes.files.get(&level));
        let mut members = files.flat_map(|&file| &project.files[file].outline.members);
        members.any(|member| member.name.text == name)
    };
    // The patches so far that define each name.
    let mut definers = HashMap::<&str, Vec<&Patch>>::new();
    for upper in patches {
        let own = project.mod_name(upper.scope).unwrap_or_default();
        for (file, member, function) in functions(project, links, upper) {
            let name = member.name.text.as_str();
            let clash = |lower: &&Patch| {
                let (a, b) = (upper.class, lower.class);
                let (id, _) =
                    [(a, b), (b, a)].into_iter().find(|(a, b)| catalog.is_within(*a, *b))?;
                let class = catalog.native(id);
                let other = project.mod_name(lower.scope).unwrap_or_default();
                let mut subclasses = registry.classes().filter(|other| other.is_child_of(class));
                let mut is_override = || {
                    is_scripts_function(id, name)
                        || subclasses.any(|class| class.find_function(name).is_some())
                };
                let is_related = relations.are_related(own, other);
                if is_related && !function.uses_overridden {
                    return None;
                }
                Some(match is_override() {
                    true if function.uses_overridden => format!(
                        "mod `{own}` calls `Overridden` in `{name}`, which skips the mod `{other}`; \
                         `Super` would run it"
                    ),
                    _ if is_related => return None,
                    true => format!(
                        "mod `{own}` never calls `Super` in `{name}`, so that of the unrelated mod \
                         `{other}` never runs; call it, or name `{other}` in `after`"
                    ),
                    false => format!(
                        "the unrelated mods `{own}` and `{other}` both define `{name}` on {}; \
                         make it a local function",
                        catalog.name(id)
                    ),
                })
            };
            let lowers = definers.entry(name).or_default();
            let passes_on = function.uses_super && !function.uses_overridden;
            if !passes_on && !is_hook(name, catalog.native(upper.class)) {
                let others = lowers.iter().rev().filter(|lower| lower.scope != upper.scope);
                findings.extend(others.filter_map(clash).take(MOST_CLASHES).map(|message| {
                    project.files[file].finding(Code::CONFLICT, &member.name.span, message)
                }));
            }
            if lowers.last().is_none_or(|last| !std::ptr::eq(*last, upper)) {
                lowers.push(upper);
            }
        }
    }
    findings
}

fn is_hook(name: &str, class: &ClassInfo) -> bool {
    matches!(judge(name, true, &[class]), Verdict::Hook)
}

/// The functions that a patch and its parents in the same mod define, each with its file.
fn functions<'a>(
    project: &'a Project,
    links: &Links,
    patch: &Patch,
) -> impl Iterator<Item = (usize, &'a Member, &'a Function)> {
    let files =
        links.lineage(patch.file).into_iter().filter(|&f| project.files[f].scope == patch.scope);
    files.flat_map(move |file| {
        project.files[file].outline.members.iter().filter_map(move |member| match &member.value {
            Definition::Function(function) => Some((file, member, function)),
            _ => None,
        })
    })
}
