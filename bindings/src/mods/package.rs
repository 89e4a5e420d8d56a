//! One mod's files and manifest, wherever they lie.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use overlua_reflect::__private::ErrorExt;
use overlua_reflect::{Error, ErrorKind, Result};

use super::discover::misplaced_manifest;
use super::manifest::{MANIFEST_FILE, Manifest};
use crate::source::{self, Folder, Source};

/// A mod's files with its manifest. Nothing of it has run.
#[derive(Clone)]
pub(crate) struct Package {
    pub(crate) manifest: Manifest,
    /// Its folder or zip, or the host's label for its source.
    pub(crate) folder: PathBuf,
    source: Rc<dyn Source>,
    pub(super) kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Folder,
    #[cfg(feature = "zip")]
    Zip,
    Source,
}

impl Package {
    /// Reads a folder or a zip.
    pub(crate) fn read(path: &Path) -> Result<Self> {
        if !is_zip(path) {
            return Self::new(path, Rc::new(Folder::confined(path)), Kind::Folder);
        }
        #[cfg(feature = "zip")]
        {
            let files = source::unpack(path).map_err(|error| {
                let too_large = error.kind() == std::io::ErrorKind::FileTooLarge;
                let kind = if too_large { ErrorKind::Limit } else { ErrorKind::Io };
                Error::new(kind, format!("cannot read {}: {error}", path.display()))
            })?;
            Self::new(path, Rc::new(files), Kind::Zip)
        }
        #[cfg(not(feature = "zip"))]
        {
            let cause = "is a zip, and this program lacks Overlua's feature `zip`; unpack it";
            Err(Error::new(ErrorKind::NotFound, format!("{} {cause}", path.display())))
        }
    }

    pub(super) fn new(folder: &Path, source: Rc<dyn Source>, kind: Kind) -> Result<Self> {
        let path = folder.join(MANIFEST_FILE).display().to_string();
        let bytes = source::read(&*source, MANIFEST_FILE)?.ok_or_else(|| {
            let hint = match kind {
                Kind::Folder => misplaced_manifest(folder),
                #[cfg(feature = "zip")]
                Kind::Zip => Some("it belongs at the top of the zip, or in its only folder".into()),
                Kind::Source => None,
            };
            let hint = hint.map(|hint| format!("; {hint}")).unwrap_or_default();
            Error::new(ErrorKind::NotFound, format!("{path} is missing{hint}"))
        })?;
        Ok(Self { manifest: Manifest::parse(&bytes, &path)?, folder: folder.into(), source, kind })
    }

    /// Reads the mod that is in this one's place now.
    pub(super) fn read_again(&self) -> Result<Self> {
        match self.kind {
            Kind::Source => Self::new(&self.folder, self.source.clone(), Kind::Source),
            _ => Self::read(&self.folder),
        }
    }

    /// The root of its scripts.
    pub(crate) fn source(&self) -> Rc<dyn Source> {
        self.source.clone()
    }
}

pub(super) fn is_zip(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("zip")) && !path.is_dir()
}
