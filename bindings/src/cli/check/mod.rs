//! `check`: mistakes that show without running a script.

mod additions;
mod assignments;
mod classes;
mod declaration;
pub(super) mod finding;
mod links;
mod members;
mod mods;
mod outline;
mod project;
mod properties;
mod sandboxed;
mod survey;
#[cfg(feature = "save")]
mod unsaved;

use std::collections::{BTreeSet, HashSet};
use std::io::Write;
use std::path::{Path, PathBuf};

use super::arguments::CheckOptions;
use super::{Failure, Host, files};
use crate::mods::manifest::MANIFEST_FILE;
use crate::source::{Folder, Source};
use crate::vm::backend::new_lua;
pub(super) use additions::Addition;
use classes::Classes;
use finding::Severity;
use links::Links;
use project::{HOST, Project, Scope, identity};

/// The host's scripts and the mods, with the classes that they add and are for.
pub(super) struct Reading {
    project: Project,
    links: Links,
    classes: Classes,
}

impl Reading {
    /// Also reads the files that the user has named. Gives the mods' patches from the lowest up.
    fn new(host: &Host, files: &[PathBuf]) -> Result<(Self, Vec<mods::Patch>), Failure> {
        let lua = host.scripts.lua.clone().map_or_else(new_lua, Ok)?;
        let mut project = Project::new(lua, &host.scripts.sandbox);
        project.add_scope(Scope { package: None, roots: host.scripts.roots.clone() })?;
        let named = Vec::from_iter(files.iter().map(identity));
        let packages = mods::find(&mut project, host.mods.as_deref(), &named)?;
        let order = mods::add(&mut project, packages)?;
        let listed = mods::listed_classes(&mut project);
        files.iter().try_for_each(|path| add_named(&mut project, path))?;
        project.drop_foreign_declarations();
        let classes = Classes::define(&mut project, &host.registry, &listed);
        let mut links = Links::default();
        let patches = mods::patches(&mut project, &mut links, &classes, &order);
        links.follow(&mut project, host, &classes);
        project.drop_foreign_declarations();
        links.find_unlisted(&mut project, &listed);
        Ok((Self { project, links, classes }, patches))
    }

    /// Each class with a file that is certain to be a layer on it, or a parent of one.
    fn on_classes(&self) -> BTreeSet<(usize, usize)> {
        let with_parents = |&(class, file): &(usize, usize)| {
            self.links.lineage(file).into_iter().map(move |file| (class, file))
        };
        self.links.attached.iter().flat_map(with_parents).collect()
    }
}

/// Gives false if there are findings. Named files only narrow the report: the rest is still read,
/// since it tells which classes they are for.
pub(super) fn run(
    host: &Host,
    options: &CheckOptions,
    out: &mut dyn Write,
) -> Result<bool, Failure> {
    let mut folders = host.scripts.roots.iter().filter_map(|root| root.folder()).peekable();
    // With no scripts found, every check would pass.
    if let Some(first) = folders.peek().copied().filter(|_| !folders.any(Path::is_dir)) {
        return Err(format!("there is no folder {}", first.display()).into());
    }
    let named = Vec::from_iter(options.files.iter().map(identity));
    let (reading, patches) = Reading::new(host, &options.files)?;
    let mut findings = properties::check(&reading);
    let Reading { mut project, links, classes } = reading;
    findings.extend(mods::conflicts(&project, &links, &classes, &patches));
    for (&file, uses) in &links.uses {
        findings.extend(members::check(&project.files[file], uses, classes.world()));
    }
    findings.extend(sandboxed::check(&project));
    #[cfg(feature = "save")]
    findings.extend(unsaved::check(&project));
    findings.extend(assignments::check(&mut project, &links, classes.catalog()));
    findings.append(&mut project.findings);
    let is_wanted =
        |file: &str| named.is_empty() || named.iter().any(|n| identity(file).starts_with(n));
    findings.retain(|finding| is_wanted(&finding.file));
    findings.sort();
    findings.dedup();

    let files = project.files.iter().filter(|file| is_wanted(&file.name)).count();
    let write = if options.json { finding::write_json } else { finding::write_text };
    write(&findings, files, out)?;
    Ok(findings.iter().all(|f| options.allow_warnings && f.severity == Severity::Warning))
}

/// Reads what the user has named, as scripts of the host unless it is known already.
fn add_named(project: &mut Project, path: &Path) -> Result<(), Failure> {
    let paths = match path.is_dir() {
        true => Folder::new(path).list()?.iter().map(|below| path.join(below)).collect(),
        false => vec![path.to_owned()],
    };
    let known: HashSet<PathBuf> = project.files.iter().map(|file| identity(&file.name)).collect();
    for path in paths.iter().filter(|path| !known.contains(&identity(path))) {
        let bytes = files::read(path)?;
        if !path.ends_with(MANIFEST_FILE) {
            project.add_file(HOST, files::shown(path), Ok(bytes));
        }
    }
    Ok(())
}
