//! Finding a module's file among the roots.

use std::io;
use std::rc::Rc;

use overlua_reflect::__private::{ErrorExt, did_you_mean};
use overlua_reflect::{Error, ErrorKind, Result};

use super::name::paths_of;
use super::{Source, check_module_name, decode, module_name_of};

/// A module's file.
#[derive(Debug)]
pub(crate) struct Found {
    /// Its path below the root that has it.
    pub(crate) path: String,
    /// Source code, which need not be UTF-8.
    pub(crate) text: Vec<u8>,
}

/// Reads module `a.b` from `a/b.lua` or `a/b/init.lua` under the first root that has it.
///
/// A file that is there but cannot be read is an error, and never falls through to a later root.
pub(crate) fn find(roots: &[Rc<dyn Source>], module: &str) -> Result<Found> {
    let (_, path, bytes) = search(roots, module)?;
    Ok(Found { text: decode(&bytes, &path)?, path })
}

/// Like [`find`], without decoding: the index of the root, the path below it, and the bytes.
pub(crate) fn search(roots: &[Rc<dyn Source>], module: &str) -> Result<(usize, String, Vec<u8>)> {
    check_module_name(module)?;
    let paths = paths_of(module);
    for (root, source) in roots.iter().enumerate() {
        for path in &paths {
            if let Some(bytes) = read(source.as_ref(), path)? {
                return Ok((root, path.clone(), bytes));
            }
        }
    }
    Err(not_found(roots, module, &paths))
}

/// Reads a file, naming it in any error.
pub(crate) fn read(source: &dyn Source, path: &str) -> Result<Option<Vec<u8>>> {
    source.read(path).map_err(|error| {
        let too_large = error.kind() == io::ErrorKind::FileTooLarge;
        let kind = if too_large { ErrorKind::Limit } else { ErrorKind::Io };
        Error::new(kind, format!("cannot read {}: {error}", place(source, path)))
    })
}

fn place(source: &dyn Source, path: &str) -> String {
    source.folder().map_or_else(|| path.into(), |folder| folder.join(path).display().to_string())
}

fn not_found(roots: &[Rc<dyn Source>], module: &str, paths: &[String]) -> Error {
    let mut tried = indexmap::IndexSet::new();
    let mut known = Vec::new();
    let mut notes = String::new();
    for source in roots {
        tried.extend(paths.iter().map(|path| place(source.as_ref(), path)));
        known.extend(source.list().unwrap_or_default().iter().filter_map(|p| module_name_of(p)));
        if let Some(folder) = source.folder().filter(|folder| !folder.is_dir()) {
            notes += &format!("; there is no folder {}", folder.display());
        }
    }
    let meant = module.strip_suffix(".lua").filter(|stem| known.iter().any(|name| name == stem));
    notes += &match meant {
        Some(stem) => format!("; did you mean `{stem}`?"),
        None => did_you_mean(module, known.iter().map(String::as_str)),
    };
    let message = if roots.is_empty() {
        format!("module `{module}` not found: no script root is set")
    } else {
        format!("module `{module}` not found: tried {}{notes}", Vec::from_iter(tried).join(", "))
    };
    Error::new(ErrorKind::NotFound, message)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::{Folder, MemorySource};

    fn root(paths: &[&str]) -> Rc<dyn Source> {
        Rc::new(paths.iter().fold(MemorySource::new(), |files, path| files.with(*path, "1\r\n")))
    }

    #[test]
    fn the_first_root_wins_and_then_the_plain_file() {
        let roots = [root(&["a/init.lua"]), root(&["a.lua", "b/c.lua", "b/c/init.lua"])];
        let (first, second) = (find(&roots, "a").unwrap(), find(&roots, "b.c").unwrap());
        assert_eq!((&*first.path, &*first.text), ("a/init.lua", &b"1\r\n"[..]));
        assert_eq!(second.path, "b/c.lua");
    }

    #[test]
    fn a_missing_module_names_the_places_and_a_near_name() {
        let roots = [root(&["ai/elite.lua"]), root(&[])];
        let error = find(&roots, "ai.elit").unwrap_err();
        assert_eq!(error.kind(), ErrorKind::NotFound);
        assert_eq!(
            error.message(),
            "module `ai.elit` not found: tried ai/elit.lua, ai/elit/init.lua; \
             did you mean `ai.elite`?"
        );
        assert!(find(&roots, "ai.elite.lua").unwrap_err().message().ends_with("`ai.elite`?"));
    }

    #[test]
    fn a_missing_root_is_named_as_the_cause() {
        assert!(find(&[], "a").unwrap_err().message().ends_with("no script root is set"));
        let dir = tempfile::tempdir().unwrap();
        let error = find(&[Rc::new(Folder::new(dir.path().join("absent")))], "a").unwrap_err();
        assert!(error.message().contains("there is no folder"), "{error}");
    }

    #[test]
    fn an_unreadable_file_does_not_fall_through_to_the_next_root() {
        struct Broken;
        impl Source for Broken {
            fn read(&self, _: &str) -> io::Result<Option<Vec<u8>>> {
                Err(io::Error::other("bad checksum"))
            }
        }
        let error = find(&[Rc::new(Broken), root(&["a.lua"])], "a").unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Io);
        assert_eq!(error.message(), "cannot read a.lua: bad checksum");
        assert_eq!(find(&[Rc::new(Broken)], "../a").unwrap_err().kind(), ErrorKind::Invalid);
    }
}
