//! Which file or text a chunk of Lua comes from.

use std::cell::{Cell, RefCell};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use indexmap::IndexSet;
use overlua_reflect::Result;
use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::{Program, invalid};
use crate::source::{self, Folder, Source};

/// What breakpoints belong to. It stays the same across reloads.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Origin {
    /// A canonical path.
    File(PathBuf),
    /// The chunk name of a text patch, or of a file in a zip or in another source without a folder.
    Chunk(Vec<u8>),
}

/// A source as the client names it.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct NamedSource {
    name: Option<String>,
    path: Option<String>,
    pub(super) source_reference: Option<usize>,
}

#[derive(Default)]
pub(super) struct Sources {
    /// By chunk name, for one generation of the mods.
    origins: RefCell<FxHashMap<Vec<u8>, Rc<Origin>>>,
    generation: Cell<u64>,
    /// The chunk names that the client knows by a reference, which is their index plus one.
    references: RefCell<IndexSet<Vec<u8>>>,
    /// How the client spells the paths that it has named, which may lead through links.
    spellings: RefCell<FxHashMap<PathBuf, String>>,
}

impl Sources {
    pub(super) fn origin(&self, program: &Program, chunk: &[u8]) -> Rc<Origin> {
        /// Scripts can make up any number of chunk names.
        const MOST_KEPT: usize = 10_000;
        let generation = program.scopes().generation();
        if self.generation.replace(generation) != generation
            || self.origins.borrow().len() > MOST_KEPT
        {
            self.forget_origins();
        }
        if let Some(origin) = self.origins.borrow().get(chunk) {
            return origin.clone();
        }
        let file = file_of(program, chunk);
        let origin = Rc::new(file.map_or_else(|| Origin::Chunk(chunk.into()), Origin::File));
        self.origins.borrow_mut().insert(chunk.into(), origin.clone());
        origin
    }

    pub(super) fn forget_origins(&self) {
        self.origins.take();
    }

    /// A name that is no file on disk stands for a chunk, which need not have loaded yet.
    pub(super) fn resolve(&self, source: &NamedSource) -> Result<Origin> {
        if let Some(index) = source.source_reference.and_then(|number| number.checked_sub(1)) {
            let chunk = self.references.borrow().get_index(index).cloned();
            return chunk.map(Origin::Chunk).ok_or_else(|| invalid("there is no such source"));
        }
        let name = source.path.as_ref().or(source.name.as_ref());
        let name = name.ok_or_else(|| invalid("the source needs a `path` or a `name`"))?;
        Ok(match Path::new(name).canonicalize() {
            Ok(path) if source.path.is_some() => {
                if Path::new(name).is_absolute() {
                    self.spellings.borrow_mut().insert(path.clone(), name.clone());
                }
                Origin::File(path)
            }
            _ if Path::new(name).is_absolute() => Origin::File(name.into()),
            _ => Origin::Chunk(format!("@{name}").into_bytes()),
        })
    }

    /// The protocol's `Source` for a chunk.
    pub(super) fn describe(&self, program: &Program, chunk: &[u8]) -> Json {
        let name = match chunk {
            [b'@' | b'=', name @ ..] => String::from_utf8_lossy(name),
            _ => "a string".into(),
        };
        match &*self.origin(program, chunk) {
            Origin::File(path) => {
                let spelling = self.spellings.borrow().get(path).cloned();
                let path = spelling.unwrap_or_else(|| plain(path));
                json!({ "name": name, "path": path })
            }
            Origin::Chunk(_) => {
                let index = self.references.borrow_mut().insert_full(chunk.into()).0;
                json!({ "name": name, "sourceReference": index + 1 })
            }
        }
    }
}

/// Editors do not know the prefix that a canonical path has on Windows.
fn plain(path: &Path) -> String {
    let path = path.to_string_lossy();
    path.strip_prefix(r"\\?\").filter(|rest| !rest.starts_with("UNC")).unwrap_or(&path).into()
}

/// The root that has a module's file, the path below it, and its bytes.
fn find(program: &Program, chunk: &[u8]) -> Option<(Rc<dyn Source>, String, Vec<u8>)> {
    let script = program.scopes().scripts().by_chunk(chunk)?;
    let scope = script.scope()?;
    let path = script.path().strip_prefix(&scope.qualify(""))?;
    let read = |root: &Rc<dyn Source>| Some((root.clone(), path.into(), root.read(path).ok()??));
    scope.roots().iter().find_map(read)
}

fn file_of(program: &Program, chunk: &[u8]) -> Option<PathBuf> {
    if let Some((root, path, _)) = find(program, chunk) {
        return root.folder()?.join(path).canonicalize().ok();
    }
    // A trusted script may have run a file by its path, as `dofile` does.
    let is_trusted = program.scope_of(chunk).name().is_none();
    let path = str::from_utf8(chunk.strip_prefix(b"@")?).ok().filter(|_| is_trusted)?;
    Path::new(path).canonicalize().ok()
}

/// The text that an origin has now.
pub(super) fn text(program: &Program, origin: &Origin) -> Option<Vec<u8>> {
    let bytes = match origin {
        Origin::File(path) => {
            Folder::new(path.parent()?).read(path.file_name()?.to_str()?).ok()??
        }
        Origin::Chunk(chunk) => match program.loader.patch_text(chunk) {
            Some(text) => text.into_bytes(),
            // `load` names a chunk by its text, unless it is given a name.
            None if !matches!(chunk.first(), Some(b'@' | b'=')) => chunk.clone(),
            None => find(program, chunk)?.2,
        },
    };
    source::decode(&bytes, "").ok()
}
