//! Noticing that something in a set of folders has changed.
//!
//! `notify` watches a folder and not its path, so it goes deaf when another folder takes that path.
//! It is also told to follow no links, which a mod could point at any tree. So the roots themselves,
//! and the files that lie behind links, are polled.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use notify::event::{AccessKind, AccessMode};
use notify::{Config, Event, EventKind, RecommendedWatcher, RecursiveMode, Watcher as _};
use overlua_reflect::__private::ErrorExt;
use overlua_reflect::{Error, ErrorKind, Result};

/// How long the folders must have been quiet, so that a save in several steps is one reload.
const QUIET: Duration = Duration::from_millis(50);

/// The longest that a file which is written all the time, such as a log, can hold a reload up.
const PATIENCE: Duration = Duration::from_secs(1);

const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// What `notify`'s thread has to tell.
#[derive(Default)]
struct News {
    /// The first and the last change that have not been looked at.
    burst: Option<(Instant, Instant)>,
    /// Whether the watches may no longer match the folders.
    is_stale: bool,
    error: Option<String>,
}

impl News {
    fn note_change(&mut self) {
        let now = Instant::now();
        self.burst = Some((self.burst.map_or(now, |(first, _)| first), now));
    }

    fn receive(&mut self, event: notify::Result<Event>, roots: &BTreeSet<PathBuf>) {
        match event {
            Ok(Event { kind: EventKind::Access(access), .. })
                if access != AccessKind::Close(AccessMode::Write) =>
            {
                return;
            }
            // A new root may get the old one's identity, so polling alone could miss it.
            Ok(event) => {
                self.is_stale |=
                    event.need_rescan() || event.paths.iter().any(|path| roots.contains(path));
            }
            Err(error) => self.note_error(&error),
        }
        self.note_change();
    }

    fn note_error(&mut self, error: &notify::Error) {
        self.error.get_or_insert_with(|| error.to_string());
    }
}

/// Tells a file or folder from another that has taken its path.
#[derive(PartialEq)]
struct Identity {
    #[cfg(unix)]
    inode: (u64, u64),
    created: Option<SystemTime>,
}

impl Identity {
    fn of(metadata: &fs::Metadata) -> Self {
        #[cfg(unix)]
        use std::os::unix::fs::MetadataExt;
        Self {
            #[cfg(unix)]
            inode: (metadata.dev(), metadata.ino()),
            created: metadata.created().ok(),
        }
    }
}

fn folder_at(path: &Path) -> Option<Identity> {
    fs::metadata(path).ok().filter(fs::Metadata::is_dir).as_ref().map(Identity::of)
}

/// Changes with each save.
type Version = (Identity, u64, Option<SystemTime>);

fn version_at(path: &Path) -> Option<Version> {
    let metadata = fs::metadata(path).ok()?;
    Some((Identity::of(&metadata), metadata.len(), metadata.modified().ok()))
}

pub(super) struct Folders {
    watcher: Option<RecommendedWatcher>,
    news: Arc<Mutex<News>>,
    /// Each with the folder that was at its path when the watcher started.
    roots: BTreeMap<PathBuf, Option<Identity>>,
    linked: BTreeMap<PathBuf, Option<Version>>,
    polled: Instant,
    /// The last error that was given out, so that one which lasts is not given on each tick.
    reported: Option<String>,
}

fn lock(news: &Mutex<News>) -> MutexGuard<'_, News> {
    news.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Folders {
    pub(super) fn new() -> Self {
        Self {
            watcher: None,
            news: Arc::default(),
            roots: BTreeMap::new(),
            linked: BTreeMap::new(),
            polled: Instant::now(),
            reported: None,
        }
    }

    /// Watches exactly these roots, which need not exist, and these paths behind links.
    pub(super) fn set(&mut self, roots: BTreeSet<PathBuf>, linked: BTreeSet<PathBuf>) {
        if !self.roots.keys().eq(&roots) {
            self.roots = roots.into_iter().map(|root| (root, None)).collect();
            self.restart();
        }
        self.linked.retain(|path, _| linked.contains(path));
        for path in linked {
            // It starts as missing, since it may have been saved since it was read.
            self.linked.entry(path).or_insert(None);
        }
    }

    /// Starts a new watcher. Taking one root from the old one would also take the roots inside it.
    fn restart(&mut self) {
        self.watcher = None;
        lock(&self.news).is_stale = false;
        self.roots.iter_mut().for_each(|(root, folder)| *folder = folder_at(root));
        let present = self.roots.iter().filter(|(_, folder)| folder.is_some());
        let real: BTreeSet<_> = present.filter_map(|(root, _)| root.canonicalize().ok()).collect();
        let news = self.news.clone();
        let roots = real.clone();
        let handler = move |event| lock(&news).receive(event, &roots);
        match RecommendedWatcher::new(handler, Config::default().with_follow_symlinks(false)) {
            Ok(mut watcher) => {
                let mut paths = watcher.paths_mut();
                for root in &real {
                    self.note(paths.add(root, RecursiveMode::Recursive));
                }
                self.note(paths.commit());
                self.watcher = Some(watcher);
            }
            Err(error) => lock(&self.news).note_error(&error),
        }
        let mut news = lock(&self.news);
        if news.error.is_none() {
            self.reported = None;
        }
        // A file may have been saved while nothing was watching.
        news.note_change();
    }

    fn note(&self, outcome: notify::Result<()>) {
        let Err(error) = outcome else { return };
        let has_vanished = match &error.kind {
            notify::ErrorKind::Io(cause) => cause.kind() == std::io::ErrorKind::NotFound,
            kind => matches!(kind, notify::ErrorKind::PathNotFound),
        };
        let mut news = lock(&self.news);
        // A folder that goes in the middle of the walk leaves the rest without watches.
        if has_vanished { news.is_stale = true } else { news.note_error(&error) }
    }

    fn poll(&mut self) {
        let has_failed = self.watcher.is_none() && !self.roots.is_empty();
        let is_stale = has_failed || lock(&self.news).is_stale;
        if is_stale || self.roots.iter().any(|(root, folder)| folder_at(root) != *folder) {
            self.restart();
        }
        for (path, known) in &mut self.linked {
            let version = version_at(path);
            if version != *known {
                *known = version;
                lock(&self.news).note_change();
            }
        }
        self.polled = Instant::now();
    }

    /// Whether something has changed since this last said so, and has come to rest.
    pub(super) fn have_changed(&mut self) -> bool {
        if self.polled.elapsed() >= POLL_INTERVAL {
            self.poll();
        }
        let is_due = |(first, last): &mut (Instant, Instant)| {
            last.elapsed() >= QUIET || first.elapsed() >= PATIENCE
        };
        lock(&self.news).burst.take_if(is_due).is_some()
    }

    /// Fails once for each new error of the watcher.
    pub(super) fn check(&mut self) -> Result<()> {
        let error = lock(&self.news).error.take();
        match error.filter(|error| self.reported.as_ref() != Some(error)) {
            Some(error) => {
                let message = format!("cannot watch the scripts: {error}");
                self.reported = Some(error);
                Err(Error::new(ErrorKind::Io, message))
            }
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use notify::event::Flag;

    use super::*;

    #[test]
    fn an_error_of_the_watcher_is_given_once() {
        let mut folders = Folders::new();
        let fail = |folders: &Folders| {
            let error = notify::Error::new(notify::ErrorKind::MaxFilesWatch);
            lock(&folders.news).receive(Err(error), &BTreeSet::new());
        };
        fail(&folders);
        let error = folders.check().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Io);
        assert!(error.message().contains("limit"), "{error}");
        fail(&folders);
        folders.check().unwrap();
    }

    #[test]
    fn lost_events_have_the_watches_made_again() {
        let mut news = News::default();
        news.receive(Ok(Event::new(EventKind::Other).set_flag(Flag::Rescan)), &BTreeSet::new());
        assert!(news.is_stale && news.burst.is_some());
    }
}
