//! Reloading files as they are saved.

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

use crate::Scripts;
use crate::modules::Module;
use crate::runtime::Runtime;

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
pub(crate) struct Watch {
    watcher: RecommendedWatcher,
    burst: Burst,
    folders: IndexSet<PathBuf>,
    /// How many files had run when the folders were last listed.
    files_run: u64,
    /// By module id, what failed to reload and has been reported: the text, or why there is none.
    reported: FxHashMap<u64, String>,
    reloaded: IndexSet<String>,
}

/// A runtime's watch, if it has one.
pub(crate) type Watching = RefCell<Option<Watch>>;

fn cannot_watch(error: notify::Error) -> Error {
    Error::new(ErrorKind::Io, format!("cannot watch the scripts: {error}"))
}

impl Scripts {
    /// Watches the folders of the roots and of the mods. Each [`tick`](Self::tick) then reloads
    /// the modules whose files have been saved, as one batch, and reports a failure once.
    ///
    /// It needs the `watch` feature. Calling it again does nothing.
    pub fn watch(&self) -> Result<()> {
        let runtime = self.runtime();
        if runtime.watching.borrow().is_some() {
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
        let mut watch = Watch {
            watcher: notify::recommended_watcher(handler).map_err(cannot_watch)?,
            burst,
            folders: IndexSet::new(),
            files_run: 0,
            reported: FxHashMap::default(),
            reloaded: IndexSet::new(),
        };
        watch.add_folders(runtime)?;
        runtime.watching.replace(Some(watch));
        Ok(())
    }

    /// The modules that [`watch`](Self::watch) has reloaded since the last call.
    pub fn take_reloaded(&self) -> Vec<String> {
        let mut watching = self.runtime().watching.borrow_mut();
        watching.iter_mut().flat_map(|watch| watch.reloaded.drain(..)).collect()
    }
}

impl Watch {
    fn add_folders(&mut self, runtime: &Runtime) -> Result<()> {
        self.files_run = runtime.modules.files_run.get();
        let scopes =
            runtime.loaded_modules().into_iter().filter_map(|module| module.scope.upgrade());
        for scope in scopes.chain([runtime.modules.host.clone()]) {
            for folder in scope.roots.iter().filter_map(|root| root.folder()) {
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

type Batch = Vec<(String, Rc<Module>)>;

impl Runtime {
    /// Reloads what has been saved, if the scripts are being watched.
    pub(crate) fn apply_saved(&self, world: &mut World) -> Result<()> {
        let mut reported = match &mut *self.watching.borrow_mut() {
            Some(watch) => {
                if watch.files_run != self.modules.files_run.get() {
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
        for module in self.loaded_modules() {
            match module.current_text() {
                Ok(text) if *text != **module.text.borrow() && !text.is_empty() => {
                    changed.push((text, module))
                }
                // A file that is gone or empty is in the middle of being saved.
                Ok(_) => {}
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => {
                    unreadable.insert(module.id, error.message().to_owned());
                    failures.extend(
                        (reported.get(&module.id) != unreadable.get(&module.id)).then_some(error),
                    );
                }
            }
        }
        let is_fresh =
            |(text, module): &&(String, Rc<Module>)| reported.get(&module.id) != Some(text);
        let fresh: Batch = changed.iter().filter(is_fresh).cloned().collect();
        // A new save may mend an older failure. If it does not, that must not hold it up.
        let outcome = match self.reload(world, &changed) {
            Ok(()) => Ok(&changed),
            Err(error) if fresh.len() == changed.len() => Err(error),
            Err(_) => self.reload(world, &fresh).map(|()| &fresh),
        };
        reported = unreadable;
        let stale = changed.iter().filter(|(text, module)| **text != **module.text.borrow());
        reported.extend(stale.map(|(text, module)| (module.id, text.clone())));
        if let Some(watch) = &mut *self.watching.borrow_mut() {
            watch.reported = reported;
            watch
                .reloaded
                .extend(outcome.iter().flat_map(|done| done.iter()).map(|(_, m)| m.name.clone()));
        }
        failures.extend(outcome.err());
        Error::gather(failures)
    }
}
