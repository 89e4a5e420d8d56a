//! Files and their tables: `require`, `Class` and where the text comes from.

use std::io;

use overlua::prelude::*;
use overlua::{MemorySource, Source};

use crate::host::{Actor, Host, marking, module, says, warnings};

/// An archive that lists nothing, and in which `bad.lua` is damaged.
struct Archive(Vec<(&'static str, Vec<u8>)>);

impl Source for Archive {
    fn read(&self, path: &str) -> io::Result<Option<Vec<u8>>> {
        assert!(!path.contains("..") && !path.starts_with('/'), "{path}");
        if path == "bad.lua" {
            return Err(io::Error::other("wrong checksum"));
        }
        Ok(self.0.iter().find(|(name, _)| *name == path).map(|(_, bytes)| bytes.clone()))
    }
}

fn archived(files: Vec<(&'static str, Vec<u8>)>) -> Host {
    Host::build(|_| Ok(()), |builder| builder.source(Archive(files)), &[]).unwrap()
}

#[test]
fn a_module_comes_from_the_first_root_that_has_it_and_runs_once() {
    let second = MemorySource::new().with("a/b.lua", "return 'hidden'").with("c.lua", "return 'c'");
    let first = [("a.b.init", "print('ran') return {}")];
    let mut host = Host::build(|_| Ok(()), |builder| builder.source(second), &first).unwrap();
    host.exec("assert(require 'a.b' == require 'a.b.init' and require 'c' == 'c')");
    host.scripts.require(&mut host.world, "a.b").unwrap();
    assert_eq!(host.printed(), ["ran"]);
}

#[test]
fn a_source_of_the_hosts_is_asked_only_for_paths_within_it_and_its_failure_is_reported() {
    let mut host = archived(vec![("ai/init.lua", marking("ai", None).into())]);
    let actor = host.world.spawn_with(Actor::default(), Spawn::new().module("ai")).unwrap();
    assert_eq!(host.trail(actor), "ai Actor");
    assert_eq!(host.fails("require 'bad'", &["bad.lua", "wrong checksum"]).kind(), ErrorKind::Io);
    for name in ["../ai", "/ai", "ai..init", ".ai", "ai/init", ""] {
        says(host.scripts.require(&mut host.world, name), &["not a module name"]);
    }
}

#[test]
fn a_file_gives_the_same_text_and_lines_however_it_was_saved() {
    let clean = "-- first\nprint([[é\n]])\nerror('here')\n";
    let shebang = clean.replace("-- first", "#!/usr/bin/env lua");
    let windows = format!("\u{feff}{}", shebang.replace('\n', "\r\n"));
    let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [clean.into(), shebang.into(), windows.clone().into(), utf16] {
        let mut host = archived(vec![("m.lua", bytes)]);
        host.fails("require 'm'", &["m.lua:4: here"]);
        assert_eq!(host.printed(), ["é\n"]);
    }
    let mut host = Host::new(&[]);
    let patch = host.scripts.patch_with::<Actor>(&mut host.world, Patch::source("fix", windows));
    says(patch, &["fix:4: here"]);
}

#[test]
fn no_file_is_taken_as_bytecode() {
    let bytecode: overlua::Bytes = Host::new(&[]).eval("return string.dump(function() end)");
    let mut host = archived(vec![("m.lua", bytecode.as_ref().to_vec())]);
    assert_eq!(host.fails("require 'm'", &["m.lua"]).kind(), ErrorKind::Syntax);
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(file.path(), bytecode).unwrap();
    host.scripts.set_global(&mut host.world, "path", file.path().to_str().unwrap()).unwrap();
    host.exec("assert(not loadfile(path) and not loadfile(path, 'b') and not pcall(dofile, path))");
}

#[test]
fn require_finds_the_standard_libraries_and_preloads_but_searches_no_path() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("stray.lua"), "return 1").unwrap();
    let mut host = Host::new(&[]);
    host.scripts.set_global(&mut host.world, "folder", folder.path().to_str().unwrap()).unwrap();
    host.exec(
        "package.path, package.preload.own = folder .. '/?.lua', function() return 7 end
         assert(require 'own' == 7 and require 'table' == table and require 'debug' == debug)
         assert(not pcall(require, 'stray') and debug.sethook == nil)",
    );
}

#[test]
fn class_belongs_once_in_a_modules_file_and_its_parent_must_be_a_table() {
    let mut host = Host::new(&[
        ("twice", "Class() Class()"),
        ("number", "return 1"),
        ("orphan", "return Class('number')"),
        ("confused", "return Class({})"),
    ]);
    host.fails("require 'twice'", &["a file has one `Class()`", "twice.lua:1"]);
    host.fails("require 'orphan'", &["`number` must return a table"]);
    host.fails("require 'confused'", &["the name of the parent module must be a string"]);
    host.fails("Class()", &["belongs in a module's file"]);
}

#[test]
fn a_module_may_require_another_before_and_after_its_class() {
    let text = "local a = require 'a' local M = Class('b') local c = require 'c'
        function M:trail() return 'm ' .. self.Super.trail(self) end return M";
    let mut host = Host::new(&[("m", text)]);
    ["a", "b", "c"].iter().for_each(|name| host.write(name, &marking(name, None)));
    host.bind::<Actor>("m");
    let actor = host.spawn::<Actor>("actor");
    assert_eq!(host.trail(actor), "m b Actor");
}

#[test]
fn a_plain_table_serves_as_a_parent_and_keeps_a_metatable_of_its_own() {
    let plain = "return setmetatable({ trail = function(self) return 'plain ' .. self.Super.trail(self) end },
        { __call = function() return 7 end })";
    let mut host = Host::new(&[("plain", plain), ("m", &marking("m", Some("plain")))]);
    host.bind::<Actor>("m");
    let actor = host.spawn::<Actor>("actor");
    assert_eq!(host.trail(actor), "m plain Actor");
    assert_eq!(host.eval::<i32>("return require('plain')()"), 7);
}

#[test]
fn a_function_that_is_named_nearly_like_a_hook_gets_a_warning() {
    for (name, hook) in
        [("Initialise", "Initialize"), ("deinitialize", "Deinitialize"), ("on_reload", "OnReload")]
    {
        let mut host = Host::new(&[("m", &module(&format!("function M:{name}() end")))]);
        let given = warnings(|| _ = host.bind::<Actor>("m"));
        assert!(matches!(&given[..], [one] if one.contains(&format!("`{hook}`?"))), "{given:?}");
    }
}

#[test]
fn sound_modules_and_fields_get_no_warning() {
    let text = module(
        "M.speed = 2
         function M:Initialize() self.hits = 0 end
         function M:helper() end
         function M:armor() return 2 end",
    );
    let mut host = Host::new(&[("m", &text)]);
    host.spawn::<Actor>("actor");
    assert_eq!(warnings(|| _ = host.patch::<Actor>("m")), [""; 0]);
}

#[test]
fn print_joins_any_values_with_tabs_for_the_hosts_sink() {
    let mut host = Host::new(&[]);
    host.exec("print() print(nil, 1, 'a\\255', Spawn(Native.Goblin), Native.Actor, nil)");
    assert_eq!(host.printed(), ["", "nil\t1\ta\u{fffd}\tGoblin#1\tActor\tnil"]);
}
