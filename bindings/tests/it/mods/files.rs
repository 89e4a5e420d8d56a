//! Scripts, manifests and folders as people leave them.

use overlua::prelude::*;

use super::{Game, names};
use crate::host::{says, warnings};

const MANIFEST: &str = r#"{ "name": "other", "version": "1" }"#;

#[test]
fn a_script_without_a_mark_keeps_its_bytes_and_its_line_numbers() {
    // A comment in GBK, and a string in Latin-1.
    let lines: [&[u8]; 4] =
        [b"#!lua", b"-- \xb5\xd0\xc8\xcb", b"print(('\xe9'):byte(1, -1))", b"error('here')"];
    for line_end in ["\n", "\r\n", "\r"] {
        let (mut game, script) = (Game::new(), lines.join(line_end.as_bytes()));
        game.add_marking("old", "");
        game.file("old/start.lua", &script);
        says(game.load_one("old"), &["old:start.lua:4: here"]);
        game.files.set("old.lua", script);
        game.fails("require 'old'", &["old.lua:4: here"]);
        assert_eq!(game.printed(), ["[old] 233", "233"]);
    }
}

#[test]
fn a_script_in_a_legacy_encoding_reloads_and_its_strings_are_not_taken_for_utf8() {
    let mut game = Game::new();
    game.add_marking("old", "");
    game.load_all();
    game.file("old/patch.lua", b"return { trail = function() return 'na\xefve' end }");
    game.host.scripts.reload(&mut game.host.world, "old:patch").unwrap();
    game.exec(r"assert(actor:trail() == 'na\239ve')");
    let actor = game.actor;
    let trail = crate::host::ActorFunctions::trail(&mut game.world.get_mut(actor).unwrap());
    says(trail, &["UTF-8"]);
}

#[test]
fn wide_text_without_a_mark_is_a_syntax_error() {
    let mut game = Game::new();
    let text = Vec::from_iter("return 1".encode_utf16().flat_map(u16::to_le_bytes));
    game.files.set("wide.lua", text);
    assert_eq!(game.fails("require 'wide'", &["wide.lua:1:"]).kind(), ErrorKind::Syntax);
}

#[test]
fn the_host_gets_what_a_manifest_says_about_its_mod() {
    let mut game = Game::new();
    let manifest = r#"{ "name": "maps", "version": "2.1", "depends": [], "title": "More Maps",
        "author": ["Ada", "Bo"], "homepage": "https://example.org", "license": "MIT" }"#;
    game.file("maps/mod.json", manifest);
    let info = game.load_one("maps").unwrap();
    let about = [info.title(), info.author(), info.homepage(), info.license()];
    assert_eq!(about, ["More Maps", "Ada, Bo", "https://example.org", "MIT"].map(Some));
    assert_eq!((info.version(), info.description()), ("2.1.0", None));
}

#[test]
fn a_pre_release_of_a_dependency_serves() {
    let mut game = Game::new();
    game.file("core/mod.json", r#"{ "name": "core", "version": "2.5.0-rc.1" }"#);
    game.add_marking("user", r#""depends": { "core": "^2.1" },"#);
    game.load_all();
    assert_eq!(game.layers(), "user Actor");
}

#[test]
fn mods_that_follow_each_other_load_in_one_order_with_one_warning() {
    for first in [None, Some("a"), Some("b")] {
        let mut game = Game::new();
        game.add_marking("a", r#""after": ["b"],"#);
        game.add_marking("b", r#""after": ["a"],"#);
        let warned = warnings(|| {
            match first {
                None => game.load_all(),
                Some(first) => {
                    game.load_one(first).unwrap();
                    game.load_one(if first == "a" { "b" } else { "a" }).unwrap();
                }
            }
            game.reload("b").unwrap();
        });
        assert_eq!(game.layers(), "a b Actor");
        assert_eq!(warned.len(), 1, "{warned:?}");
        assert!(warned[0].contains("`b` loads after `a` is ignored"), "{warned:?}");
    }
}

#[test]
fn a_folder_that_looks_like_a_mod_is_a_failure_that_names_the_cure() {
    for (path, cure) in [
        ("other/mod.json.txt", "mod.json.txt to mod.json"),
        #[cfg(target_os = "linux")]
        ("other/Mod.json", "Mod.json to mod.json"),
        ("other/mod.json/notes.txt", "is a folder"),
        ("other/other-1.0/mod.json", "up a level"),
        ("other/other.zip", "is missing"),
    ] {
        let mut game = Game::new();
        game.add_marking("good", "");
        game.file(path, MANIFEST);
        let report = game.load();
        assert_eq!(names(report.loaded()), ["good"]);
        says(report.into_result(), &[cure]);
    }
}

#[test]
fn a_stray_file_is_reported_and_fails_nothing() {
    let mut game = Game::new();
    game.add_marking("good", "");
    let strays = [
        ("Cheats.LUA", "loose script"),
        ("mod.json", "belongs to no mod"),
        ("mod.json.txt", "belongs to no mod"),
        #[cfg(not(feature = "zip"))]
        ("pack.zip", "unpack it"),
        #[cfg(feature = "zip")]
        ("pack.7z", "pack the mod as a zip"),
    ];
    strays.iter().for_each(|(name, _)| game.file(name, MANIFEST));
    for harmless in ["README.md", "native.d.lua", ".a.lua", "__MACOSX/good/._mod.json"] {
        game.file(harmless, "");
    }
    let mut report = None;
    let warned = warnings(|| report = Some(game.load()));
    let report = report.unwrap();
    assert_eq!((report.skipped().len(), warned.len()), (4, 4), "{report}");
    for (stray, (name, cause)) in report.skipped().iter().zip(strays) {
        assert_eq!(stray.folder(), game.folder(name));
        assert!(stray.to_string().contains(cause), "{stray}");
        assert!(report.to_string().contains(&format!("\nskipped: {stray}")));
    }
    assert_eq!(names(&report.into_result().unwrap()), ["good"]);
}

#[cfg(unix)]
#[test]
fn a_link_that_leads_nowhere_is_reported() {
    let mut game = Game::new();
    game.add_marking("good", "");
    game.file("hollow/notes.txt", "");
    for (link, target) in [("gone", "moved"), ("loop", "loop"), ("hollow/mod.json", "lost.json")] {
        std::os::unix::fs::symlink(target, game.folder(link)).unwrap();
    }
    let report = game.load();
    assert_eq!((report.loaded().len(), report.failed().len(), report.skipped().len()), (1, 1, 2));
    for target in ["moved", "loop", "lost.json"] {
        assert!(report.to_string().contains(&format!("is a link to {target},")), "{report}");
    }
}
