//! Reloading files as they are saved.
#![forbid(unsafe_code)]

mod folders;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use indexmap::IndexSet;
use overlua_reflect::__private::ErrorExt;
use overlua_reflect::{Error, ErrorKind, Result, World};
use rustc_hash::FxHashMap;

use self::folders::Folders;
use crate::binding::{Binder, Module};
use crate::loader::{Loader, reload};
use crate::scope::Scope;

/// An event says only that something has changed. What has is found by comparing texts, which is
/// right however an editor saves.
struct Watching {
    folders: Folders,
    /// The [`Watch::progress`] when the folders were last listed.
    listed_at: (u64, u64),
    /// By module id, what failed to reload and has been reported: the text, or why there is none.
    reported: FxHashMap<u64, Vec<u8>>,
    reloaded: IndexSet<String>,
}

/// Watches one world's scripts, once it is started.
pub(crate) struct Watch {
    binder: Rc<Binder>,
    loader: Rc<Loader>,
    watching: RefCell<Option<Watching>>,
}

impl Watch {
    pub(crate) fn new(binder: &Rc<Binder>, loader: &Rc<Loader>) -> Self {
        Self { binder: binder.clone(), loader: loader.clone(), watching: RefCell::default() }
    }

    pub(crate) fn stop(&self) {
        self.watching.take();
    }

    pub(crate) fn start(&self) -> Result<()> {
        if self.watching.borrow().is_some() {
            return Ok(());
        }
        let mut watch = Watching {
            folders: Folders::new(),
            listed_at: self.progress(),
            reported: FxHashMap::default(),
            reloaded: IndexSet::new(),
        };
        watch.list_folders(self);
        watch.folders.check()?;
        self.watching.replace(Some(watch));
        Ok(())
    }

    /// Changes whenever a file has run, or a mod has come or gone.
    fn progress(&self) -> (u64, u64) {
        (self.loader.files_run(), self.binder.scopes().generation())
    }

    /// Reloads what has been saved, if the scripts are being watched.
    pub(crate) fn apply_saved(&self, world: &mut World) -> Result<()> {
        let (health, mut reported) = match &mut *self.watching.borrow_mut() {
            Some(watch) => {
                let is_due = watch.folders.have_changed();
                if is_due || watch.listed_at != self.progress() {
                    watch.list_folders(self);
                }
                let health = watch.folders.check();
                if !is_due {
                    return health;
                }
                (health, std::mem::take(&mut watch.reported))
            }
            None => return Ok(()),
        };
        let mut failures = Vec::from_iter(health.err());
        let (mut changed, mut unreadable) = (Batch::new(), FxHashMap::default());
        for module in self.loader.loaded_modules() {
            match self.loader.namespaces().current_text(&module) {
                Ok(text) if !module.has_text(&text) && !text.is_empty() => {
                    changed.push((text, module))
                }
                // A file that is gone or empty is in the middle of being saved.
                Ok(_) => {}
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => {
                    unreadable.insert(module.id(), error.message().into());
                    failures.extend(
                        (reported.get(&module.id()) != unreadable.get(&module.id()))
                            .then_some(error),
                    );
                }
            }
        }
        let is_fresh =
            |(text, module): &&(Vec<u8>, Rc<Module>)| reported.get(&module.id()) != Some(text);
        let fresh: Batch = changed.iter().filter(is_fresh).cloned().collect();
        // A new save may mend an older failure. If it does not, that must not hold it up.
        let outcome = match reload(&self.loader, world, &changed) {
            Ok(()) => Ok(&changed),
            Err(error) if fresh.len() == changed.len() => Err(error),
            Err(_) => reload(&self.loader, world, &fresh).map(|()| &fresh),
        };
        reported = unreadable;
        let stale = changed.iter().filter(|(text, module)| !module.has_text(text));
        reported.extend(stale.map(|(text, module)| (module.id(), text.clone())));
        if let Some(watch) = &mut *self.watching.borrow_mut() {
            watch.reported = reported;
            watch.reloaded.extend(
                outcome.iter().flat_map(|done| done.iter()).map(|(_, m)| m.name().to_owned()),
            );
        }
        failures.extend(outcome.err());
        Error::gather(failures)
    }

    /// The modules that have been reloaded since the last call.
    pub(crate) fn take_reloaded(&self) -> Vec<String> {
        let mut watching = self.watching.borrow_mut();
        watching.iter_mut().flat_map(|watch| watch.reloaded.drain(..)).collect()
    }
}

impl Watching {
    fn list_folders(&mut self, watch: &Watch) {
        self.listed_at = watch.progress();
        let host = watch.binder.scopes().host();
        let folders_of = |scope: &Scope| -> Vec<PathBuf> {
            scope.roots().iter().filter_map(|root| root.folder()).map(Into::into).collect()
        };
        let host_roots = folders_of(host);
        let mut roots = BTreeSet::from_iter(host_roots.iter().cloned());
        let mut linked = BTreeSet::new();
        for module in watch.loader.loaded_modules() {
            let script = module.script();
            if script.is_of(host) {
                linked.extend(host_roots.iter().flat_map(|root| behind_link(root, script.path())));
            } else if let Some(scope) = script.scope() {
                // A mod's links stay within its folder, where their targets are watched.
                roots.extend(folders_of(&scope));
            }
        }
        self.folders.set(roots, linked);
    }
}

/// If a link lies on the way from a root to a file, the file, and its folder if that is behind the
/// link too. A new file there may be what a broken module lacks.
fn behind_link(root: &Path, path: &str) -> Vec<PathBuf> {
    let file = root.join(path);
    let mut steps = file.ancestors().take(Path::new(path).components().count());
    match steps.position(Path::is_symlink) {
        Some(depth) => file.ancestors().take(depth.min(1) + 1).map(Into::into).collect(),
        None => Vec::new(),
    }
}

type Batch = Vec<(Vec<u8>, Rc<Module>)>;
