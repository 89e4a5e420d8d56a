//! A save's contents and its file, with no world in sight. docs/saves.md describes the format.

mod cbor;
mod diff;
mod document;
mod file;
#[cfg(feature = "cli")]
mod json;
mod numbering;
mod trail;

pub(super) use cbor::{Host, decode_body, decode_one, encode_body, encode_state};
pub(crate) use diff::Difference;
pub(super) use diff::diff;
pub(super) use document::{Document, Item, Name, Start, Weakness, word};
pub use file::SaveError;
pub(super) use file::{checksum, damaged, read_file, seal, unseal, write_file};
#[cfg(feature = "cli")]
pub(super) use json::Json;
pub(super) use numbering::renumber;
pub(super) use trail::spell_path;

/// A map whose keys come from a file, and so may have been chosen to collide.
pub(super) type Map<K, V> = foldhash::HashMap<K, V>;
