//! Reloading files as they are saved.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use overlua::prelude::*;

use crate::host::{Host, says};

struct Watched {
    host: Host,
    folder: tempfile::TempDir,
}

fn text(n: i32) -> String {
    format!("print('ran {n}') return {{ n = {n} }}")
}

impl Watched {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        ["a.lua", "b.lua"]
            .iter()
            .for_each(|name| fs::write(folder.path().join(name), text(0)).unwrap());
        let mut host = Host::build(|_| Ok(()), |builder| builder.root(folder.path()), &[]).unwrap();
        host.exec("a, b = require 'a', require 'b'");
        host.printed();
        host.scripts.watch().unwrap();
        Self { host, folder }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Ticks until something has been reloaded or has failed, or until `patience` is over.
    fn wait(&mut self, patience: Duration) -> Result<Vec<String>> {
        let start = Instant::now();
        loop {
            self.host.scripts.tick(&mut self.host.world, Duration::ZERO)?;
            let reloaded = self.host.scripts.take_reloaded();
            if !reloaded.is_empty() || start.elapsed() > patience {
                return Ok(reloaded);
            }
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    fn next(&mut self) -> Result<Vec<String>> {
        self.wait(Duration::from_secs(30))
    }

    fn stays_quiet(&mut self) -> bool {
        self.wait(Duration::from_millis(200)).unwrap().is_empty()
    }
}

#[test]
fn a_save_by_rename_or_by_truncating_is_one_reload_of_the_finished_file() {
    let mut watched = Watched::new();
    fs::rename(watched.path("a.lua"), watched.path("a.lua~")).unwrap();
    fs::write(watched.path("a.lua.tmp"), text(1)).unwrap();
    assert!(watched.stays_quiet());
    fs::rename(watched.path("a.lua.tmp"), watched.path("a.lua")).unwrap();
    assert_eq!(watched.next().unwrap(), ["a"]);
    fs::write(watched.path("a.lua"), "").unwrap();
    assert!(watched.stays_quiet());
    fs::write(watched.path("a.lua"), text(2)).unwrap();
    assert_eq!(watched.next().unwrap(), ["a"]);
    assert!(watched.stays_quiet());
    assert_eq!(watched.host.printed(), ["ran 1", "ran 2"]);
}

#[test]
fn a_broken_file_is_reported_once_holds_up_no_other_and_loads_when_mended() {
    let mut watched = Watched::new();
    fs::write(watched.path("a.lua"), "return {").unwrap();
    says(watched.next(), &["a.lua:1"]);
    fs::write(watched.path("b.lua"), text(1)).unwrap();
    assert_eq!(watched.next().unwrap(), ["b"]);
    fs::write(watched.path("a.lua"), "return { n = require('c').n }").unwrap();
    says(watched.next(), &["`c`"]);
    fs::write(watched.path("c.lua"), text(3)).unwrap();
    assert_eq!(watched.next().unwrap(), ["a"]);
    assert_eq!(watched.host.eval::<(i32, i32)>("return a.n, b.n"), (3, 1));
}

impl Watched {
    /// Watches the root `scripts` below a new folder, in which `prepare` makes the files.
    fn with(prepare: impl FnOnce(&Path)) -> Self {
        let folder = tempfile::tempdir().unwrap();
        prepare(folder.path());
        let root = folder.path().join("scripts");
        let host = Host::build(|_| Ok(()), |builder| builder.root(root), &[]).unwrap();
        host.scripts.watch().unwrap();
        Self { host, folder }
    }

    fn load_mod(&mut self, folder: &str) {
        let folder = self.path(folder);
        self.host.scripts.load_mod(&mut self.host.world, folder).unwrap();
    }

    /// Saves a file twice. The second save comes when the look after a new start is over.
    #[track_caller]
    fn hears(&mut self, path: &str, module: &str) {
        for n in [100, 2000] {
            save(&self.path(path), n);
            assert_eq!(self.next().unwrap(), [module]);
            assert!(self.wait(Duration::from_millis(350)).unwrap().is_empty());
        }
    }
}

fn save(path: &Path, n: i32) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text(n)).unwrap();
}

fn write_mod(folder: &Path) {
    save(&folder.join("lib/a.lua"), 0);
    let manifest = r#"{ "name": "m", "version": "1.0.0", "main": "lib.a" }"#;
    fs::write(folder.join("mod.json"), manifest).unwrap();
}

#[test]
fn a_watched_root_that_is_deleted_or_moved_away_is_heard_again() {
    let mut watched = Watched::with(|top| save(&top.join("scripts/lib/a.lua"), 0));
    watched.host.exec("require 'lib.a'");
    assert!(watched.stays_quiet());
    fs::remove_dir_all(watched.path("scripts")).unwrap();
    watched.hears("scripts/lib/a.lua", "lib.a");
    fs::rename(watched.path("scripts"), watched.path("old")).unwrap();
    assert!(watched.wait(Duration::from_millis(400)).unwrap().is_empty());
    watched.hears("scripts/lib/a.lua", "lib.a");
}

#[test]
fn a_watched_mod_is_heard_after_the_folder_around_it_is_replaced() {
    let mut watched = Watched::with(|top| write_mod(&top.join("mods/m")));
    watched.load_mod("mods/m");
    assert!(watched.stays_quiet());
    write_mod(&watched.path("new/m"));
    fs::rename(watched.path("mods"), watched.path("old")).unwrap();
    fs::rename(watched.path("new"), watched.path("mods")).unwrap();
    watched.hears("mods/m/lib/a.lua", "m:lib.a");
}

#[cfg(unix)]
#[test]
fn a_watched_module_behind_a_link_is_heard() {
    let mut watched = Watched::with(|top| {
        ["scripts/own.lua", "far/a.lua", "shared/b.lua"].iter().for_each(|p| save(&top.join(p), 0));
        std::os::unix::fs::symlink("../far/a.lua", top.join("scripts/a.lua")).unwrap();
        std::os::unix::fs::symlink("../shared", top.join("scripts/lib")).unwrap();
    });
    watched.host.exec("require 'a' require 'lib.b'");
    watched.hears("far/a.lua", "a");
    watched.hears("shared/b.lua", "lib.b");
}

#[cfg(target_os = "linux")]
#[test]
fn a_watched_mod_takes_no_watches_beyond_its_folder_or_its_unloading() {
    use std::os::unix::fs::{MetadataExt, symlink};

    let is_watched = |folder: PathBuf| {
        let mark = format!(" ino:{:x} sdev:", fs::metadata(folder).unwrap().ino());
        let mut descriptors = fs::read_dir("/proc/self/fdinfo").unwrap().flatten();
        descriptors.any(|entry| fs::read_to_string(entry.path()).is_ok_and(|t| t.contains(&mark)))
    };
    let mut watched = Watched::with(|top| {
        write_mod(&top.join("m"));
        fs::create_dir_all(top.join("far/deep")).unwrap();
        symlink("../far", top.join("m/out")).unwrap();
    });
    watched.load_mod("m");
    assert!(watched.stays_quiet());
    assert!(is_watched(watched.path("m/lib")));
    assert!(!is_watched(watched.path("far")) && !is_watched(watched.path("far/deep")));
    watched.host.scripts.unload_mod(&mut watched.host.world, "m").unwrap();
    assert!((0..100).any(|_| watched.stays_quiet() && !is_watched(watched.path("m/lib"))));
}
