//! Finding mods on disk.

use std::path::{Path, PathBuf};
use std::{fs, io};

use overlua_reflect::__private::ErrorExt;
use overlua_reflect::{Error, ErrorKind, Result};
use rustc_hash::FxHashMap;

use super::manifest::MANIFEST_FILE;
use super::package::{Kind, is_zip};
use super::{ModFailure, Package};
use crate::source::{Folder, Source};

/// What a directory of mods holds. Each list is sorted by path.
#[derive(Clone, Default)]
pub(crate) struct Discovery {
    pub(crate) packages: Vec<Package>,
    /// The folders that look like mods, but whose manifests cannot be read.
    pub(crate) unread: Vec<ModFailure>,
    /// The files and links that look like mods.
    pub(crate) skipped: Vec<ModFailure>,
}

impl Package {
    /// Reads the mods in the folders and zips of `directory`. A folder with no script and nothing
    /// like a manifest is nobody's mod, and is passed over, as is a file such as a readme.
    pub(crate) fn discover(directory: &Path) -> Result<Discovery> {
        let entries = entries_of(directory).map_err(|error| {
            let message = format!("cannot read the mods in {}: {error}", directory.display());
            Error::new(ErrorKind::Io, message)
        })?;
        if has_manifest(directory) && !entries.iter().any(|entry| has_manifest(entry)) {
            let message = format!(
                "{} is one mod, not a folder of mods; give the folder above it, or use `load_mod`",
                directory.display()
            );
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        let mut found = Discovery::default();
        for entry in entries {
            if entry.is_dir() {
                match Self::read(&entry) {
                    Ok(package) => found.packages.push(package),
                    Err(_) if !looks_like_a_mod(&entry) => {}
                    Err(error) => found.unread.push(ModFailure::new(None, entry, error)),
                }
            } else if cfg!(feature = "zip") && is_zip(&entry) && entry.exists() {
                match Self::read(&entry) {
                    Ok(package) => found.packages.push(package),
                    Err(error) => found.unread.push(ModFailure::new(None, entry, error)),
                }
            } else if let Some(cause) = why_skipped(&entry) {
                let error = Error::new(ErrorKind::Invalid, format!("{} {cause}", entry.display()));
                found.skipped.push(ModFailure::new(None, entry, error));
            }
        }
        found.prefer_folders();
        Ok(found)
    }
}

impl Discovery {
    /// Skips each zip whose mod is also there as a folder, as it is while its author works on it.
    fn prefer_folders(&mut self) {
        let folders = self.packages.iter().filter(|package| package.kind == Kind::Folder);
        let folders: FxHashMap<String, PathBuf> =
            folders.map(|found| (found.manifest.name.to_string(), found.folder.clone())).collect();
        self.packages.retain(|Package { manifest, folder: zip, kind, .. }| {
            let name = manifest.name.as_str();
            let Some(folder) = folders.get(name).filter(|_| *kind != Kind::Folder) else {
                return true;
            };
            let message =
                format!("{} gives way to the same mod in {}", zip.display(), folder.display());
            let error = Error::new(ErrorKind::Invalid, message);
            self.skipped.push(ModFailure::new(Some(name), zip.clone(), error));
            false
        });
        self.skipped.sort_by(|a, b| a.folder().cmp(b.folder()));
    }
}

fn has_manifest(folder: &Path) -> bool {
    folder.join(MANIFEST_FILE).is_file()
}

fn looks_like_a_mod(folder: &Path) -> bool {
    misplaced_manifest(folder).is_some()
        || entries_of(folder).is_ok_and(|all| all.iter().any(|entry| why_skipped(entry).is_some()))
        || !Folder::confined(folder).list().is_ok_and(|scripts| scripts.is_empty())
}

/// What was probably meant as the manifest of a folder that has none, with the cure.
pub(super) fn misplaced_manifest(folder: &Path) -> Option<String> {
    let entries = entries_of(folder).ok()?;
    let misnamed = entries.iter().find(|entry| is_like_a_manifest(entry)).map(|entry| {
        match broken_link(entry) {
            Some(cause) => format!("{} {cause}", entry.display()),
            None if entry.is_dir() => format!("{} is a folder", entry.display()),
            None => format!("rename {} to {MANIFEST_FILE}", entry.display()),
        }
    });
    // Unpacking an archive often adds a level.
    misnamed.or_else(|| {
        let inner = entries.iter().find(|inner| has_manifest(inner))?;
        Some(format!("{} has one, so move that folder up a level", inner.display()))
    })
}

/// The complaint about a file or a link that looks like a mod, to follow its path.
fn why_skipped(path: &Path) -> Option<String> {
    const ARCHIVES: [&str; 7] = [".zip", ".7z", ".rar", ".tar", ".tgz", ".tar.gz", ".tar.xz"];
    let name = lowercase_name(path);
    let cause = if is_like_a_manifest(path) {
        "belongs to no mod; move it and its scripts into a folder of their own"
    } else if name.ends_with(".lua") && !name.ends_with(".d.lua") {
        "is a loose script; put it in a folder with a mod.json that names it"
    } else if ARCHIVES.iter().any(|ending| name.ends_with(ending)) {
        if cfg!(feature = "zip") {
            "is an archive, but no zip; pack the mod as a zip"
        } else {
            "is an archive; unpack it"
        }
    } else {
        return broken_link(path);
    };
    broken_link(path).or_else(|| Some(cause.into()))
}

fn broken_link(path: &Path) -> Option<String> {
    let target = fs::read_link(path).ok()?;
    let error = fs::metadata(path).err()?;
    Some(format!("is a link to {}, which cannot be reached: {error}", target.display()))
}

/// True for `Mod.json` too, and for the `mod.json.txt` of an editor that hides extensions.
fn is_like_a_manifest(path: &Path) -> bool {
    lowercase_name(path).starts_with(MANIFEST_FILE)
}

fn lowercase_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// Sorted, and without hidden ones.
fn entries_of(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        if !entry.file_name().as_encoded_bytes().starts_with(b".") {
            entries.push(entry.path());
        }
    }
    entries.sort();
    Ok(entries)
}
