//! Files that the user names, and paths as the user would type them.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

use super::Failure;
use crate::source::MAX_FILE_SIZE;

/// The path from the working folder if it is below that, and otherwise as it is.
pub(super) fn shown(path: &Path) -> String {
    let folder = std::env::current_dir().unwrap_or_default();
    path.strip_prefix(folder).unwrap_or(path).display().to_string()
}

/// Stops one byte past the size that the decoder refuses.
pub(super) fn read(path: &Path) -> Result<Vec<u8>, Failure> {
    let mut bytes = Vec::new();
    let read =
        File::open(path).and_then(|f| f.take(MAX_FILE_SIZE as u64 + 1).read_to_end(&mut bytes));
    read.map_err(|error| format!("cannot read {}: {error}", shown(path)))?;
    Ok(bytes)
}

/// Writes a file and its folders. Gives false, and leaves it alone, if the file exists.
pub(super) fn create(path: &Path, text: &str) -> Result<bool, Failure> {
    let failed = |error: io::Error| format!("cannot write {}: {error}", shown(path));
    path.parent().map_or(Ok(()), fs::create_dir_all).map_err(failed)?;
    match File::create_new(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
        file => Ok(file
            .and_then(|mut f| f.write_all(text.as_bytes()))
            .map(|()| true)
            .map_err(failed)?),
    }
}
