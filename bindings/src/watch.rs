//! Reloading files as they are saved.
#![forbid(unsafe_code)]

use std::cell::RefCell;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use indexmap::IndexSet;
use notify::event::{AccessKind, AccessMode};
use notify::{EventKind, RecommendedWatcher, RecursiveMode, Watcher as _};
use overlua_reflect::__private::ErrorExt;
use overlua_reflect::{Error, ErrorKind, Result, World};
use rustc_hash::FxHashMap;

use crate::binding::{Binder, Module};
use crate::loader::{Loader, reload};

/// How long the folders must have been quiet, so that a save in several steps is one reload.
const QUIET: Duration = Duration::from_millis(50);

/// The longest that a file which is written all the time, such as a log, can hold a reload up.
const PATIENCE: Duration = Duration::from_secs(1);

/// The first and the last change that have not been looked at.
type Burst = Arc<Mutex<Option<(Instant, Instant)>>>;

fn note_change(burst: &Burst) {
    let (mut burst, now) = (burst.lock().unwrap_or_else(PoisonError::into_inner), Instant::now());
    *burst = Some((burst.map_or(now, |(first, _)| first), now));
}

/// An event says only that something has changed. What has is found by comparing texts, which is
/// right however an editor saves.
struct Watching {
    watcher: RecommendedWatcher,
    burst: Burst,
    folders: IndexSet<PathBuf>,
    /// How many files had run when the folders were last listed.
    files_run: u64,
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

fn cannot_watch(error: notify::Error) -> Error {
    Error::new(ErrorKind::Io, format!("cannot watch the scripts: {error}"))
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
        let burst = Burst::default();
        let changes = burst.clone();
        let handler = move |event: notify::Result<notify::Event>| match event
            .map(|event| event.kind)
        {
            Ok(EventKind::Access(access)) if access != AccessKind::Close(AccessMode::Write) => {}
            _ => note_change(&changes),
        };
        let mut watch = Watching {
            watcher: notify::recommended_watcher(handler).map_err(cannot_watch)?,
            burst,
            folders: IndexSet::new(),
            files_run: 0,
            reported: FxHashMap::default(),
            reloaded: IndexSet::new(),
        };
        watch.add_folders(self)?;
        self.watching.replace(Some(watch));
        Ok(())
    }

    /// Reloads what has been saved, if the scripts are being watched.
    pub(crate) fn apply_saved(&self, world: &mut World) -> Result<()> {
        let mut reported = match &mut *self.watching.borrow_mut() {
            Some(watch) => {
                if watch.files_run != self.loader.files_run() {
                    watch.add_folders(self)?;
                }
                if !watch.is_due() {
                    return Ok(());
                }
                std::mem::take(&mut watch.reported)
            }
            None => return Ok(()),
        };
        let (mut failures, mut changed, mut unreadable) =
            (Vec::new(), Batch::new(), FxHashMap::default());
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
    fn add_folders(&mut self, watch: &Watch) -> Result<()> {
        self.files_run = watch.loader.files_run();
        let scopes =
            watch.loader.loaded_modules().into_iter().filter_map(|module| module.script().scope());
        for scope in scopes.chain([watch.binder.scopes().host().clone()]) {
            for folder in scope.roots().iter().filter_map(|root| root.folder()) {
                if !self.folders.contains(folder) && folder.is_dir() {
                    self.folders.insert(folder.into());
                    self.watcher.watch(folder, RecursiveMode::Recursive).map_err(cannot_watch)?;
                    // A file may have been saved since it was read.
                    note_change(&self.burst);
                }
            }
        }
        Ok(())
    }

    fn is_due(&self) -> bool {
        let mut burst = self.burst.lock().unwrap_or_else(PoisonError::into_inner);
        burst
            .take_if(|(first, last)| last.elapsed() >= QUIET || first.elapsed() >= PATIENCE)
            .is_some()
    }
}

type Batch = Vec<(Vec<u8>, Rc<Module>)>;
