//! Mods: their manifests, their order, and where they get in each other's way.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use overlua_reflect::{ClassInfo, Error, Registry, Result};

use super::finding::{Code, Finding};
use super::links::Links;
use super::outline::{Definition, Function, Member};
use super::project::{Project, Scope, identity};
use crate::binding::{Verdict, judge};
use crate::cli::files;
use crate::mods::manifest::{MANIFEST_FILE, Manifest};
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

/// Adds the mods to the project, and gives their patches from the lowest up.
pub(super) fn read(
    project: &mut Project,
    links: &mut Links,
    registry: &Registry,
    packages: Vec<Package>,
) -> Result<Vec<Patch>> {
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
    let (first, folders) =
        (project.scopes.len(), Vec::from_iter(packages.iter().map(|p| p.folder.clone())));
    for package in packages {
        project.add_scope(Scope { roots: vec![package.source()], package: Some(package) })?;
    }
    let mut patches = Vec::new();
    for (index, manifest) in manifests.iter().enumerate() {
        let scope = first + index;
        let at = |code, name, error: Error| {
            in_manifest(
                code,
                &folders[index],
                &format!("{}: {}", manifest.place(name), error.message()),
            )
        };
        let patched = manifest.patches.iter().map(|(class, module)| (Some(class), module));
        for (class, module) in patched.chain(manifest.main.iter().map(|main| (None, main))) {
            let file = project.resolve(scope, module.as_str());
            let file = file.map_err(|e| project.findings.push(at(Code::MISSING_MODULE, module, e)));
            let Some(name) = class else { continue };
            match (registry.class(name.as_str()), file) {
                (Ok(class), Ok(file)) => {
                    links.add(file, class.index(), false);
                    patches.push(Patch { scope, class: class.index(), file });
                }
                (Ok(_), Err(())) => {}
                (Err(error), _) => project.findings.push(at(Code::MANIFEST, name, error)),
            }
        }
    }
    let ranks: HashMap<usize, usize> = plan.order.iter().map(|at| first + at).zip(0..).collect();
    let rank = |patch: &Patch| ranks.get(&patch.scope);
    patches.retain(|patch| rank(patch).is_some());
    patches.sort_by_key(rank);
    Ok(patches)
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
    registry: &Registry,
    patches: &[Patch],
) -> Vec<Finding> {
    let mut findings = Vec::new();
    let packages = project.scopes.iter().filter_map(|scope| scope.package.as_ref());
    let mut relations = Relations::new(packages.map(|package| &package.manifest));
    // The patches so far that define each name.
    let mut definers = HashMap::<&str, Vec<&Patch>>::new();
    for upper in patches {
        let own = project.mod_name(upper.scope).unwrap_or_default();
        for (file, member, function) in functions(project, links, upper) {
            let name = member.name.text.as_str();
            let clash = |lower: &&Patch| {
                let (a, b) = (registry.class_at(upper.class), registry.class_at(lower.class));
                let (class, _) = [(a, b), (b, a)].into_iter().find(|(a, b)| a.is_child_of(b))?;
                let other = project.mod_name(lower.scope).unwrap_or_default();
                let mut subclasses = registry.classes().filter(|other| other.is_child_of(class));
                let mut is_override =
                    || subclasses.any(|class| class.find_function(name).is_some());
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
                        class.name()
                    ),
                })
            };
            let lowers = definers.entry(name).or_default();
            let passes_on = function.uses_super && !function.uses_overridden;
            if !passes_on && !is_hook(name, registry.class_at(upper.class)) {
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
