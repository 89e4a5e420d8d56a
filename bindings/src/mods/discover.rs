//! Finding mods on disk.

use std::path::{Path, PathBuf};
use std::{fs, io};

use overlua_reflect::__private::ErrorExt;
use overlua_reflect::{Error, ErrorKind, Result};

use super::ModFailure;
use super::manifest::{MANIFEST_FILE, Manifest};
use crate::source::{self, Folder, Source};

/// A mod's folder with its manifest. Nothing of it has run.
pub(crate) struct Package {
    pub(crate) manifest: Manifest,
    pub(crate) folder: PathBuf,
}

impl Package {
    pub(crate) fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(MANIFEST_FILE).display().to_string();
        let bytes = source::read(&Folder::confined(folder), MANIFEST_FILE)?;
        let bytes = bytes.ok_or_else(|| {
            // Unpacking an archive often adds a level.
            let mut inner = folders_in(folder).unwrap_or_default().into_iter();
            let hint = inner.find(|inner| inner.join(MANIFEST_FILE).is_file()).map(|inner| {
                format!("; {} has one, so move that folder up a level", inner.display())
            });
            let message = format!("{path} is missing{}", hint.unwrap_or_default());
            Error::new(ErrorKind::NotFound, message)
        })?;
        Ok(Self { manifest: Manifest::parse(&bytes, &path)?, folder: folder.into() })
    }

    /// The mods in the folders of `directory`, and the folders that fail to be one, by path. A
    /// folder with neither a manifest nor a script is nobody's mod, and is passed over.
    pub(crate) fn discover(directory: &Path) -> Result<(Vec<Self>, Vec<ModFailure>)> {
        let folders = folders_in(directory).map_err(|error| {
            let message = format!("cannot read the mods in {}: {error}", directory.display());
            Error::new(ErrorKind::Io, message)
        })?;
        if directory.join(MANIFEST_FILE).is_file() {
            let message = format!(
                "{} is one mod, not a folder of mods; give the folder above it, or use `load_mod`",
                directory.display()
            );
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        let (mut packages, mut failures) = (Vec::new(), Vec::new());
        for folder in folders {
            let has_no_script = || Folder::confined(&folder).list().is_ok_and(|l| l.is_empty());
            match Self::read(&folder) {
                Ok(package) => packages.push(package),
                Err(_) if !folder.join(MANIFEST_FILE).exists() && has_no_script() => {}
                Err(error) => failures.push(ModFailure::new(None, folder, error)),
            }
        }
        Ok((packages, failures))
    }

    /// The root of its scripts.
    pub(crate) fn source(&self) -> Folder {
        Folder::confined(&self.folder)
    }
}

/// Sorted, and without hidden ones.
fn folders_in(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let mut folders = Vec::new();
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        if entry.path().is_dir() && !entry.file_name().as_encoded_bytes().starts_with(b".") {
            folders.push(entry.path());
        }
    }
    folders.sort();
    Ok(folders)
}
