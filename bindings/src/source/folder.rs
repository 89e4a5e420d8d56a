//! Scripts in a folder on disk.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, Read};
use std::path::{Component, Path, PathBuf};

use super::{MAX_FILE_SIZE, Source};

/// A folder on disk. It need not exist yet.
#[derive(Clone, Debug)]
pub(crate) struct Folder {
    root: PathBuf,
    confined: bool,
}

impl Folder {
    /// A folder whose links may lead anywhere.
    pub(crate) fn new(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into(), confined: false }
    }

    /// A folder whose links must stay inside it. The folder itself may be a link.
    ///
    /// This guards against what the folder holds, not against another process that rewrites its
    /// links during a read.
    pub(crate) fn confined(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into(), confined: true }
    }

    /// The real place of a path below the root.
    fn resolve(&self, path: &str) -> io::Result<PathBuf> {
        let outside = || io::Error::new(ErrorKind::PermissionDenied, "it leads out of its folder");
        if !Path::new(path).components().all(|step| matches!(step, Component::Normal(_))) {
            return Err(outside());
        }
        let real = self.root.join(path).canonicalize()?;
        if self.confined && !real.starts_with(self.root.canonicalize()?) {
            return Err(outside());
        }
        Ok(real)
    }
}

impl Source for Folder {
    fn read(&self, path: &str) -> io::Result<Option<Vec<u8>>> {
        match self.resolve(path).and_then(|real| read_regular(&real)) {
            Ok(bytes) => Ok(Some(bytes)),
            Err(error) if is_absent(&error) => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn list(&self) -> io::Result<Vec<String>> {
        let mut files = Vec::new();
        // Each folder is entered once, which ends circles of links. The order puts links last,
        // so that a folder is listed under its own name if it has one.
        let mut entered = HashSet::new();
        let mut pending = BTreeSet::from([(false, String::new())]);
        while let Some((linked, prefix)) = pending.pop_first() {
            let opened = self.resolve(&prefix).and_then(|real| Ok((fs::read_dir(&real)?, real)));
            let (entries, real) = match opened {
                Ok(opened) => opened,
                Err(error) if prefix.is_empty() && !is_absent(&error) => return Err(error),
                Err(_) => continue,
            };
            if !entered.insert(real) {
                continue;
            }
            for entry in entries {
                let entry = entry?;
                let Ok(name) = entry.file_name().into_string() else { continue };
                let path = format!("{prefix}{name}");
                if name.starts_with('.') {
                    continue;
                } else if entry.path().is_dir() {
                    pending.insert((linked || entry.path().is_symlink(), path + "/"));
                } else if name.ends_with(".lua") && self.resolve(&path).is_ok_and(|p| p.is_file()) {
                    files.push(path);
                }
            }
        }
        files.sort();
        Ok(files)
    }

    fn folder(&self) -> Option<&Path> {
        Some(&self.root)
    }
}

fn is_absent(error: &io::Error) -> bool {
    use ErrorKind::{InvalidFilename, IsADirectory, NotADirectory, NotFound};
    matches!(error.kind(), NotFound | NotADirectory | IsADirectory | InvalidFilename)
}

fn read_regular(path: &Path) -> io::Result<Vec<u8>> {
    // Checked before opening, since opening a device can have effects, and again after, since
    // the file may have been replaced in between.
    check(&fs::metadata(path)?)?;
    let file = open_without_blocking(path)?;
    check(&file.metadata()?)?;
    let mut bytes = Vec::new();
    file.take(MAX_FILE_SIZE as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn check(metadata: &fs::Metadata) -> io::Result<()> {
    if metadata.is_dir() {
        Err(ErrorKind::IsADirectory.into())
    } else if !metadata.is_file() {
        Err(io::Error::new(ErrorKind::InvalidInput, "it is not a regular file"))
    } else if metadata.len() > MAX_FILE_SIZE as u64 {
        let cause = format!("it is larger than {} MiB", MAX_FILE_SIZE >> 20);
        Err(io::Error::new(ErrorKind::FileTooLarge, cause))
    } else {
        Ok(())
    }
}

pub(super) fn open_without_blocking(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, libc::O_NONBLOCK);
    options.read(true).open(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tree(paths: &[&str]) -> tempfile::TempDir {
        let dir = tempfile::tempdir().unwrap();
        for path in paths {
            let file = dir.path().join(path);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, path).unwrap();
        }
        dir
    }

    #[test]
    fn files_are_read_and_listed_in_order() {
        let dir = tree(&["z.lua", "my ai/哥布林.lua", "notes.txt", ".git/a.lua", "d.lua/a.txt"]);
        let folder = Folder::new(dir.path());
        assert_eq!(folder.list().unwrap(), ["my ai/哥布林.lua", "z.lua"]);
        assert_eq!(folder.read("z.lua").unwrap().unwrap(), b"z.lua");
        for absent in ["y.lua", "z.lua/init.lua", "d.lua"] {
            assert_eq!(folder.read(absent).unwrap(), None, "{absent}");
        }
    }

    #[test]
    fn a_missing_folder_is_empty() {
        let dir = tree(&[]);
        let folder = Folder::confined(dir.path().join("absent"));
        assert_eq!(folder.read("a.lua").unwrap(), None);
        assert!(folder.list().unwrap().is_empty());
    }

    #[test]
    fn no_path_leaves_the_folder() {
        let dir = tree(&["mod/a.lua", "other.lua"]);
        let folder = Folder::new(dir.path().join("mod"));
        for path in ["../other.lua", dir.path().join("other.lua").to_str().unwrap()] {
            assert_eq!(folder.read(path).unwrap_err().kind(), ErrorKind::PermissionDenied);
        }
    }

    #[test]
    fn a_huge_file_is_refused_unread() {
        let dir = tree(&[]);
        File::create(dir.path().join("a.lua")).unwrap().set_len(MAX_FILE_SIZE as u64 + 1).unwrap();
        let error = Folder::new(dir.path()).read("a.lua").unwrap_err();
        assert_eq!(error.kind(), ErrorKind::FileTooLarge);
    }

    #[cfg(unix)]
    #[test]
    fn only_a_confined_folder_refuses_links_that_lead_out() {
        let dir = tree(&["mod/lib/a.lua", "mod2/b.lua"]);
        let root = dir.path().join("mod");
        let links = [("out", "../mod2"), ("out.lua", "../mod2/b.lua"), ("in.lua", "lib/a.lua")];
        for (link, target) in links.into_iter().chain([("circle", "."), ("alias", "lib")]) {
            std::os::unix::fs::symlink(target, root.join(link)).unwrap();
        }
        let (open, confined) = (Folder::new(&root), Folder::confined(&root));
        for path in ["out/b.lua", "out.lua"] {
            assert_eq!(open.read(path).unwrap().unwrap(), b"mod2/b.lua");
            assert_eq!(confined.read(path).unwrap_err().kind(), ErrorKind::PermissionDenied);
        }
        assert_eq!(confined.read("in.lua").unwrap().unwrap(), b"mod/lib/a.lua");
        assert_eq!(confined.list().unwrap(), ["in.lua", "lib/a.lua"]);
        assert_eq!(open.list().unwrap(), ["in.lua", "lib/a.lua", "out.lua", "out/b.lua"]);
    }

    #[cfg(unix)]
    #[test]
    fn a_pipe_is_refused_without_waiting_for_a_writer() {
        let dir = tree(&[]);
        let pipe = dir.path().join("a.lua");
        assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
        let folder = Folder::new(dir.path());
        assert_eq!(folder.read("a.lua").unwrap_err().kind(), ErrorKind::InvalidInput);
        assert!(folder.list().unwrap().is_empty());
        open_without_blocking(&pipe).unwrap();
    }
}
