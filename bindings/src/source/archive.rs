//! Zips, unpacked into memory.

use std::collections::BTreeMap;
use std::io::{self, BufReader, ErrorKind, Read};
use std::path::Path;

use zip::ZipArchive;

use super::MemorySource;
use super::folder::open_without_blocking;

/// The most bytes that a zip may unpack to.
const MAX_UNPACKED_SIZE: u64 = 64 << 20;

/// Leaves room for the headers of files that are stored as they are.
const MAX_PACKED_SIZE: u64 = 2 * MAX_UNPACKED_SIZE;

const MAX_ENTRIES: usize = 20_000;

/// The files of a zip, without its top folder if it has just one. All are read and checked here, so
/// damage shows before any of them runs, and the zip may be replaced afterwards.
pub(crate) fn unpack(path: &Path) -> io::Result<MemorySource> {
    if !path.metadata()?.is_file() {
        return Err(invalid("it is not a regular file".into()));
    }
    let file = open_without_blocking(path)?;
    if file.metadata()?.len() > MAX_PACKED_SIZE {
        return Err(too_large());
    }
    let mut archive = ZipArchive::new(BufReader::new(file))
        .map_err(|error| invalid(format!("it is damaged, or is not a zip: {error}")))?;
    let files = contents(&mut archive)?;
    let top = top_folder(files.keys().map(String::as_str));
    let source = MemorySource::new();
    for (name, &(index, size)) in &files {
        let Some(inner) = name.strip_prefix(top) else { continue };
        let mut bytes = Vec::new();
        let entry = archive.by_index(index).map_err(io::Error::other);
        entry
            .and_then(|entry| entry.take(size + 1).read_to_end(&mut bytes))
            .map_err(|error| invalid(format!("its entry {name:?} cannot be unpacked: {error}")))?;
        if bytes.len() as u64 != size {
            return Err(invalid(format!("it is damaged: {name:?} does not have its stated size")));
        }
        source.set(inner, bytes);
    }
    Ok(source)
}

/// The index and the stated size of each file, by its path. Nothing is unpacked.
fn contents(
    archive: &mut ZipArchive<impl Read + io::Seek>,
) -> io::Result<BTreeMap<String, (usize, u64)>> {
    if archive.len() > MAX_ENTRIES {
        let cause = format!("it has more than {MAX_ENTRIES} entries");
        return Err(io::Error::new(ErrorKind::FileTooLarge, cause));
    }
    let damaged = |error| invalid(format!("it is damaged: {error}"));
    let mut files = BTreeMap::new();
    let mut total = 0u64;
    for index in 0..archive.len() {
        let entry = archive.by_index_raw(index).map_err(damaged)?;
        // macOS writes UTF-8 without saying so.
        let name = match str::from_utf8(entry.name_raw()) {
            Ok(name) => name.replace('\\', "/"),
            Err(_) => entry.name().map_err(damaged)?.replace('\\', "/"),
        };
        let steps = Vec::from_iter(name.split('/').filter(|step| !matches!(*step, "" | ".")));
        let has_drive = name.as_bytes().get(1) == Some(&b':');
        if name.starts_with('/') || has_drive || steps.contains(&"..") {
            return Err(invalid(format!("its entry {name:?} leads out of the archive")));
        }
        if name.ends_with('/') || steps.is_empty() || steps.iter().any(|step| is_litter(step)) {
            continue;
        }
        if entry.is_symlink() {
            return Err(invalid(format!("its entry {name:?} is a link")));
        }
        total = total.saturating_add(entry.size());
        if total > MAX_UNPACKED_SIZE {
            return Err(too_large());
        }
        if files.insert(steps.join("/"), (index, entry.size())).is_some() {
            return Err(invalid(format!("it has two entries for {name:?}")));
        }
    }
    Ok(files)
}

/// What file managers and version control leave among a mod's files.
fn is_litter(step: &str) -> bool {
    step.starts_with("._") || matches!(step, "__MACOSX" | ".DS_Store" | ".git")
}

/// The one folder that holds all of these paths, with its slash, or else nothing.
fn top_folder<'a>(mut paths: impl Iterator<Item = &'a str>) -> &'a str {
    let top = paths.next().and_then(|first| Some(&first[..=first.find('/')?]));
    top.filter(|top| paths.all(|path| path.starts_with(top))).unwrap_or_default()
}

fn invalid(cause: String) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, cause)
}

fn too_large() -> io::Error {
    let cause = format!("it unpacks to more than {} MiB", MAX_UNPACKED_SIZE >> 20);
    io::Error::new(ErrorKind::FileTooLarge, cause)
}
