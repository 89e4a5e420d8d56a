//! The header around a body, and the file that holds both.

use std::fmt::{self, Display};
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::Arc;

use atomic_write_file::AtomicWriteFile;
use overlua_reflect::__private::ErrorExt;
use overlua_reflect::{Error, ErrorKind, Result};
use twox_hash::XxHash64;

/// The high bit and the line end show a transfer that has treated the file as text.
const MARK: &[u8; 8] = b"\x89OLSAVE\n";
const FORMAT: u32 = 1;

/// The mark, the format, the body's length and its checksum. Later formats keep this layout.
const HEADER: usize = 28;

/// The size of the largest file.
pub(super) const MAX_SIZE: usize = 1 << 30;

/// Why a file cannot be read as a save. [`Error::downcast_ref`] gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SaveError {
    /// The file is something else.
    NotASave,
    /// The file stops before its end.
    Truncated,
    /// The checksum does not match, or the contents make no sense.
    Damaged,
    /// The file has a format that only a later version of Overlua can read.
    NewerFormat,
    /// The save is larger than 1 GiB.
    TooLarge,
}

impl Display for SaveError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotASave => "this is not a save",
            Self::Truncated => "the save is cut short",
            Self::Damaged => "the save is damaged",
            Self::NewerFormat => "the save is from a newer version",
            Self::TooLarge => "the save is too large",
        })
    }
}

impl std::error::Error for SaveError {}

#[cold]
fn failure(problem: SaveError, detail: impl Display) -> Error {
    let kind = if problem == SaveError::TooLarge { ErrorKind::Limit } else { ErrorKind::Syntax };
    Error::new(kind, format!("{problem}: {detail}")).carrying(Arc::new(problem))
}

#[cold]
pub(crate) fn damaged(detail: impl Display) -> Error {
    failure(SaveError::Damaged, detail)
}

#[cold]
pub(super) fn too_large() -> Error {
    failure(SaveError::TooLarge, format_args!("the limit is {} GiB", MAX_SIZE >> 30))
}

pub(crate) fn checksum(bytes: &[u8]) -> u64 {
    XxHash64::oneshot(FORMAT.into(), bytes)
}

/// A whole file, whose body `encode` appends to the bytes that it is given.
pub(crate) fn seal(encode: impl FnOnce(Vec<u8>) -> Result<Vec<u8>>) -> Result<Vec<u8>> {
    let mut bytes = encode(vec![0; HEADER])?;
    let (header, body) = bytes.split_at_mut(HEADER);
    header[..8].copy_from_slice(MARK);
    header[8..12].copy_from_slice(&FORMAT.to_le_bytes());
    header[12..20].copy_from_slice(&(body.len() as u64).to_le_bytes());
    header[20..].copy_from_slice(&checksum(body).to_le_bytes());
    Ok(bytes)
}

fn check_mark(bytes: &[u8]) -> Result<()> {
    if bytes.iter().zip(MARK).all(|(found, wanted)| found == wanted) {
        return Ok(());
    }
    Err(failure(SaveError::NotASave, "it does not start as one does"))
}

/// The body of a whole file.
pub(crate) fn unseal(bytes: &[u8]) -> Result<&[u8]> {
    check_mark(bytes)?;
    if bytes.len() > MAX_SIZE {
        return Err(too_large());
    }
    let Some((header, body)) = bytes.split_first_chunk::<HEADER>() else {
        return Err(failure(SaveError::Truncated, format_args!("it has {} bytes", bytes.len())));
    };
    let number = |from: usize, to: usize| {
        header[from..to].iter().rev().fold(0, |high, byte| high << 8 | u64::from(*byte))
    };
    let format = number(8, 12);
    let length = number(12, 20);
    // With the format as its seed, the checksum tells a newer file from a damaged number.
    let is_whole = XxHash64::oneshot(format, body) == number(20, HEADER);
    if !is_whole && (body.len() as u64) < length {
        let detail = format_args!("it has {} of the {length} bytes of its body", body.len());
        return Err(failure(SaveError::Truncated, detail));
    }
    if !is_whole || body.len() as u64 != length || format == 0 {
        return Err(damaged("its checksum or its length does not match"));
    }
    if format > FORMAT.into() {
        let detail = format_args!("it has format {format}, and this version reads up to {FORMAT}");
        return Err(failure(SaveError::NewerFormat, detail));
    }
    Ok(body)
}

fn io_error(verb: &str, path: &Path, error: io::Error) -> Error {
    let message = format!("cannot {verb} {}: {error}", path.display());
    Error::new(ErrorKind::Io, message).carrying(Arc::new(error))
}

/// Reads no further than the mark of a file that is no save, or than the limit.
pub(crate) fn read_file(path: &Path) -> Result<Vec<u8>> {
    let failed = |error| io_error("read", path, error);
    let refused = |error: Error| error.context(path.display());
    let mut file = File::open(path).map_err(failed)?;
    let mut bytes = Vec::new();
    (&mut file).take(MARK.len() as u64).read_to_end(&mut bytes).map_err(failed)?;
    check_mark(&bytes).map_err(refused)?;
    if file.metadata().map_err(failed)?.len() > MAX_SIZE as u64 {
        return Err(refused(too_large()));
    }
    file.take(MAX_SIZE as u64).read_to_end(&mut bytes).map_err(failed)?;
    Ok(bytes)
}

/// Writes and syncs a file beside `path`, and only then renames it.
pub(crate) fn write_file(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || {
        let mut file = AtomicWriteFile::open(path)?;
        file.write_all(bytes)?;
        file.commit()
    };
    write().map_err(|error| io_error("write", path, error))
}
