//! Reloading files as they are saved.

use std::fs;
use std::path::PathBuf;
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
