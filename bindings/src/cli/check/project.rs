//! The host's scripts and the mods, read but not run.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use mlua::chunk::ChunkMode;
use mlua::{Lua, Table};
use overlua_reflect::__private::ErrorExt;
use overlua_reflect::{Error, ErrorKind, Result};

use super::finding::{Code, Finding};
use super::outline::Outline;
use crate::Sandbox;
use crate::cli::files;
use crate::mods::Package;
use crate::source::{self, Source};

/// The index of the host among the scopes.
pub(super) const HOST: usize = 0;

/// The host's module names, or one mod's.
pub(super) struct Scope {
    pub(super) package: Option<Package>,
    pub(super) roots: Vec<Rc<dyn Source>>,
}

pub(super) struct File {
    pub(super) scope: usize,
    /// Its path as findings give it.
    pub(super) name: String,
    /// Its module's name within its scope, unless the user has named a file outside the roots.
    pub(super) module: Option<String>,
    pub(super) text: String,
    /// Whether it fails to compile.
    pub(super) is_broken: bool,
    /// Empty if the file does not compile.
    pub(super) outline: Outline,
    /// Where each line but the first starts in `text`.
    line_starts: OnceCell<Vec<usize>>,
}

impl File {
    pub(super) fn finding(&self, code: Code, span: &Range<usize>, message: String) -> Finding {
        let find = || self.text.match_indices('\n').map(|(end, _)| end + 1).collect();
        let starts = self.line_starts.get_or_init(find);
        let above = starts.partition_point(|&start| start <= span.start);
        let start = above.checked_sub(1).map_or(0, |line| starts[line]);
        let span = span.start - start..span.end - start;
        Finding::at(code, &self.name, &self.text[start..], span, message).below(above)
    }
}

pub(super) struct Project {
    pub(super) scopes: Vec<Scope>,
    pub(super) files: Vec<File>,
    /// The files by scope, root and path below it.
    places: HashMap<(usize, usize, String), usize>,
    /// The first scope of each mod's name.
    mods: HashMap<String, usize>,
    /// The state that scripts would run in. Here it only compiles them.
    lua: Lua,
    sandbox: Sandbox,
    /// The names that files put in `package.preload` or `package.loaded`, by scope.
    provided: HashSet<(usize, String)>,
    pub(super) findings: Vec<Finding>,
}

impl Project {
    pub(super) fn new(lua: Lua, sandbox: &Sandbox) -> Self {
        let (scopes, files, places, findings) = Default::default();
        Self {
            scopes,
            files,
            places,
            mods: HashMap::new(),
            lua,
            sandbox: sandbox.clone(),
            provided: HashSet::new(),
            findings,
        }
    }

    /// Reads the files of the host, which comes first, or of a mod.
    pub(super) fn add_scope(&mut self, scope: Scope) -> Result<()> {
        let (index, roots) = (self.scopes.len(), scope.roots.clone());
        if let Some(package) = &scope.package {
            self.mods.entry(package.manifest.name.as_str().into()).or_insert(index);
        }
        self.scopes.push(scope);
        for (root, source) in roots.iter().enumerate() {
            let paths = source.list().map_err(|error| {
                let folder = source.folder().map_or("a root".into(), files::shown);
                Error::new(ErrorKind::Io, format!("cannot list {folder}: {error}"))
            })?;
            for path in paths.iter().filter(|path| source::module_name_of(path).is_some()) {
                self.file_at(index, root, path);
            }
        }
        Ok(())
    }

    fn file_at(&mut self, scope: usize, root: usize, path: &str) -> usize {
        let place = (scope, root, path.to_owned());
        if let Some(&file) = self.places.get(&place) {
            return file;
        }
        let source = &self.scopes[scope].roots[root];
        let package = self.scopes[scope].package.as_ref();
        let folder = source.folder().or(package.map(|package| &*package.folder));
        let name = folder.map_or(path.into(), |folder| files::shown(&folder.join(path)));
        let bytes = source::read(source.as_ref(), path).map(Option::unwrap_or_default);
        self.places.insert(place, self.files.len());
        let file = self.add_file(scope, name, bytes);
        self.files[file].module = source::module_name_of(path);
        file
    }

    pub(super) fn add_file(&mut self, scope: usize, name: String, bytes: Result<Vec<u8>>) -> usize {
        // Lua shortens a long name in its messages.
        const CHUNK: &str = "file";
        let mut text = String::new();
        let compiled = bytes.and_then(|bytes| source::decode(&bytes, CHUNK)).and_then(|decoded| {
            text = source::unify_line_ends(&String::from_utf8_lossy(&decoded)).into_owned();
            let chunk = self.lua.load(&decoded).set_name(format!("={CHUNK}"));
            chunk.set_mode(ChunkMode::Text).into_function().map_err(|error| match error {
                mlua::Error::SyntaxError { message, .. } => Error::new(ErrorKind::Syntax, message),
                other => Error::new(ErrorKind::Syntax, other.to_string()),
            })
        });
        let outline = compiled.map(|_| Outline::read(&text)).unwrap_or_else(|error| {
            self.findings.push(Finding::parsed(Code::SYNTAX, &name, &text, CHUNK, error.message()));
            None
        });
        let provided = outline.iter().flat_map(|outline| &outline.survey.provided);
        self.provided.extend(provided.map(|name| (scope, source::dotted(name))));
        self.files.push(File {
            scope,
            name,
            module: None,
            text,
            is_broken: outline.is_none(),
            outline: outline.unwrap_or_default(),
            line_starts: OnceCell::new(),
        });
        self.files.len() - 1
    }

    /// Forgets the tables that are given to a `Class` which is a library's, and not Overlua's.
    pub(super) fn drop_foreign_declarations(&mut self) {
        let definers = self.files.iter().filter(|it| it.outline.survey.defined.contains("Class"));
        let scopes = HashSet::<usize>::from_iter(definers.map(|file| file.scope));
        for File { scope, outline, .. } in &mut self.files {
            if outline.survey.binds_class || scopes.contains(scope) {
                outline.declaration = None;
            }
        }
    }

    /// The file that the scope `from` means by a module name.
    pub(super) fn resolve(&mut self, from: usize, name: &str) -> Result<usize> {
        let (scope, module) = match name.split_once(':') {
            None => (from, name),
            Some(("host", module)) => (HOST, module),
            Some((owner, module)) => (self.mod_for(from, owner)?, module),
        };
        let (root, path, _) = source::search(&self.scopes[scope].roots, module)?;
        Ok(self.file_at(scope, root, &path))
    }

    /// Like [`resolve`](Self::resolve), for `require`, which takes slashes for dots.
    pub(super) fn resolve_required(&mut self, from: usize, name: &str) -> Result<usize> {
        self.resolve(from, &source::dotted(name))
    }

    /// Whether a module name leads into a mod that is `optional` for `from`, and is not installed.
    pub(super) fn lacks_optional(&self, from: usize, name: &str) -> bool {
        let Some(((owner, _), package)) =
            name.split_once(':').zip(self.scopes[from].package.as_ref())
        else {
            return false;
        };
        package.manifest.optional.iter().any(|(name, _)| name.as_str() == owner)
            && self.scope_of(owner).is_none()
    }

    pub(super) fn mod_for(&self, from: usize, owner: &str) -> Result<usize> {
        let scope = self.scope_of(owner);
        if let Some(Package { manifest, .. }) = &self.scopes[from].package
            && scope != Some(from)
            && manifest.uses().all(|name| name.as_str() != owner)
        {
            let message =
                format!("add `{owner}` to `depends` in mod.json to use its modules and classes");
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        scope.ok_or_else(|| Error::new(ErrorKind::Invalid, format!("there is no mod `{owner}`")))
    }

    pub(super) fn mod_name(&self, scope: usize) -> Option<&str> {
        self.scopes[scope].package.as_ref().map(|package| package.manifest.name.as_str())
    }

    /// The full name of a scope's class.
    pub(super) fn qualify(&self, scope: usize, name: &str) -> String {
        self.mod_name(scope).map_or_else(|| name.into(), |owner| format!("{owner}:{name}"))
    }

    pub(super) fn scope_of(&self, name: &str) -> Option<usize> {
        self.mods.get(name).copied()
    }

    pub(super) fn is_confined(&self, scope: usize) -> bool {
        if scope == HOST { self.sandbox.confines_host() } else { self.sandbox.confines_mods() }
    }

    /// Whether `require` gives a scope something by this name without a file.
    pub(super) fn is_library(&self, scope: usize, name: &str) -> bool {
        const IN_SANDBOX: [&str; 8] =
            ["string", "table", "math", "utf8", "coroutine", "os", "bit", "package"];
        if [crate::loader::LIBRARY_NAME, "debug"].contains(&name)
            || self.provided.contains(&(scope, name.replace('/', ".")))
        {
            return true;
        }
        if self.is_confined(scope) && !IN_SANDBOX.contains(&name) {
            return false;
        }
        let Ok(package) = self.lua.globals().raw_get::<Table>("package") else { return false };
        let lists =
            ["loaded", "preload"].into_iter().filter_map(|l| package.raw_get::<Table>(l).ok());
        lists.into_iter().any(|list| list.contains_key(name).unwrap_or(false))
    }
}

/// A path that is the same however the file is named.
pub(super) fn identity(path: impl AsRef<Path>) -> PathBuf {
    fs::canonicalize(&path).unwrap_or_else(|_| path.as_ref().into())
}
