//! Mods in zips.

use std::io::{Cursor, Write};

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::{Game, names};
use crate::host::says;

const MANIFEST: &str = r#"{ "name": "packed", "version": "1", "main": "lib.start" }"#;
const START: &str = "print('from the zip')";

fn pack(method: CompressionMethod, files: &[(&str, &str)]) -> Vec<u8> {
    let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, text) in files {
        writer.start_file(*name, SimpleFileOptions::default().compression_method(method)).unwrap();
        writer.write_all(text.as_bytes()).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

#[test]
fn a_zip_loads_as_each_system_makes_it() {
    for [manifest, start, other] in [
        ["mod.json", "lib/start.lua", "README"],
        ["packed-main/mod.json", "packed-main/lib/start.lua", "packed-main/"],
        ["é/mod.json", "é/lib/start.lua", "__MACOSX/é/._mod.json"],
        ["packed\\mod.json", "packed\\lib\\start.lua", "packed\\lib\\"],
    ] {
        let mut game = Game::new();
        let files = [(manifest, MANIFEST), (start, START), (other, "")];
        game.file("a.ZIP", pack(CompressionMethod::Deflated, &files));
        game.load_all();
        game.reload("packed").unwrap();
        assert_eq!(game.printed(), ["[packed] from the zip"; 2]);
    }
}

#[test]
fn a_folder_wins_over_a_zip() {
    let mut game = Game::new();
    game.file("a.zip", pack(CompressionMethod::Stored, &[("mod.json", MANIFEST)]));
    game.add_marking("packed", "");
    let report = game.load();
    assert_eq!(report.loaded()[0].folder(), game.folder("packed"));
    assert!(report.failed().is_empty() && report.skipped()[0].to_string().contains("gives way"));
}

#[test]
fn a_bad_zip_stops_only_itself() {
    let with = |name| pack(CompressionMethod::Stored, &[("mod.json", MANIFEST), (name, START)]);
    let good = with("lib/start.lua");
    let changed = |mark: &[u8], offset: usize, new: &[u8]| {
        let at = good.windows(mark.len()).rposition(|found| found == mark).unwrap() + offset;
        [&good[..at], new, &good[at + new.len()..]].concat()
    };
    let stating = |size: u32| changed(b"PK\x01\x02", 24, &size.to_le_bytes());
    for (bytes, cause) in [
        (with("../start.lua"), "leads out"),
        (with("a\\..\\..\\start.lua"), "leads out"),
        (with("C:/start.lua"), "leads out"),
        (with("./mod.json"), "two entries"),
        (good[..good.len() / 2].to_vec(), "damaged"),
        (changed(b"from the", 0, b"F"), "cannot be unpacked"),
        (stating(65 << 20), "more than 64 MiB"),
        (stating(3), "lib/start.lua"),
        (pack(CompressionMethod::Stored, &[("a.lua", "")]), "is missing"),
    ] {
        let mut game = Game::new();
        game.add_marking("good", "");
        game.file("bad.zip", bytes);
        let report = game.load();
        assert_eq!(names(report.loaded()), ["good"]);
        says(report.into_result(), &["bad.zip", cause]);
    }
}
