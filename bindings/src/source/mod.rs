//! Where scripts come from: roots, module names and text encodings.

#[cfg(feature = "zip")]
mod archive;
mod decode;
mod find;
mod folder;
mod literal;
mod memory;
mod name;

use std::io;
use std::path::Path;

#[cfg(feature = "zip")]
pub(crate) use archive::unpack;
#[cfg(feature = "cli")]
pub(crate) use decode::unify_line_ends;
pub(crate) use decode::{MAX_FILE_SIZE, decode, decode_text};
#[cfg(feature = "cli")]
pub(crate) use find::search;
pub(crate) use find::{find, read};
pub(crate) use folder::Folder;
pub(crate) use literal::{is_name, quote};
pub use memory::MemorySource;
pub(crate) use name::{check_module_name, dotted, module_name_of};

/// A root of scripts, such as an archive or files embedded in the program.
///
/// Paths are relative to the root and use `/`. They never hold a `.` or `..` step.
///
/// ```
/// use overlua::Source;
/// use overlua::prelude::*;
///
/// struct Embedded;
///
/// impl Source for Embedded {
///     fn read(&self, path: &str) -> std::io::Result<Option<Vec<u8>>> {
///         Ok((path == "rules/limits.lua").then(|| "return { lives = 3 }".into()))
///     }
/// }
///
/// let mut world = World::new(Registry::new());
/// let scripts = Scripts::builder().source(Embedded).attach(&mut world)?;
/// assert_eq!(scripts.eval::<i32>(&mut world, "return require('rules.limits').lives")?, 3);
/// # Ok::<(), overlua::Error>(())
/// ```
pub trait Source: 'static {
    /// The bytes of a file, or `None` if this root does not have it.
    ///
    /// A script of more than 16 MiB is refused, so a source need not read further than one byte
    /// past that.
    fn read(&self, path: &str) -> io::Result<Option<Vec<u8>>>;

    /// The paths of all `.lua` files, sorted. A source that lists nothing still loads modules,
    /// but they are not suggested for a misspelt name.
    fn list(&self) -> io::Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// The folder on disk that holds the files, if there is one.
    fn folder(&self) -> Option<&Path> {
        None
    }
}
