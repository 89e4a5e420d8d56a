//! The file: its errors, its atomic write, its reader under mutation, and saves of earlier versions.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use overlua::prelude::*;
use overlua::{ErrorKind, Save, SaveError};
use twox_hash::XxHash64;

use super::{NOTHING, Setup, games, in_another_process, mods, registry};
use crate::host::says;
use crate::stress::rounds;

const HEADER: usize = 28;

/// A file as docs/saves.md describes it.
fn seal(format: u32, body: &[u8]) -> Vec<u8> {
    let checksum = XxHash64::oneshot(format.into(), body).to_le_bytes();
    let length = (body.len() as u64).to_le_bytes();
    [b"\x89OLSAVE\n", &format.to_le_bytes()[..], &length, &checksum, body].concat()
}

#[track_caller]
fn problem(bytes: &[u8]) -> SaveError {
    *Save::from_bytes(bytes).unwrap_err().downcast_ref().unwrap()
}

fn small() -> Save {
    let mut world = World::new(registry());
    world.spawn_by_name("Orc", Spawn::new()).unwrap();
    Save::of(&world).unwrap()
}

#[test]
fn each_kind_of_bad_file_has_its_own_error() {
    let bytes = small().to_bytes().unwrap();
    let body = &bytes[HEADER..];
    assert_eq!(seal(1, body), bytes);
    for length in 0..bytes.len() {
        assert_eq!(problem(&bytes[..length]), SaveError::Truncated, "{length}");
    }
    for bit in 0..bytes.len() * 8 {
        let mut flipped = bytes.clone();
        flipped[bit / 8] ^= 1 << (bit % 8);
        let expected = if bit < 64 { SaveError::NotASave } else { SaveError::Damaged };
        assert_eq!(problem(&flipped), expected, "{bit}");
    }
    assert_eq!(problem(&[&bytes[..], b"\n"].concat()), SaveError::Damaged);
    assert_eq!(problem(&seal(2, b"anything")), SaveError::NewerFormat);
    says(Save::from_bytes(&seal(2, body)), &["newer version", "format 2"]);

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("slot.sav");
    assert_eq!(says(Save::read(&path), &["cannot read", "slot.sav"]).kind(), ErrorKind::Io);
    fs::write(&path, "return {}").unwrap();
    says(Save::read(&path), &["slot.sav", "this is not a save"]);
}

#[test]
fn sizes_past_the_limits_are_refused_without_allocating() {
    // An array, a map, a string and bytes that each claim 2^62 entries, and then nesting.
    for kind in [0x9b, 0xbb, 0x7b, 0x5b] {
        assert_eq!(problem(&seal(1, &[kind, 0x40, 0, 0, 0, 0, 0, 0, 0, 1])), SaveError::Damaged);
    }
    says(Save::from_bytes(&seal(1, &vec![0x81; 1_000_000])), &["nests more than"]);

    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, small().to_bytes().unwrap()).unwrap();
    file.as_file().set_len((1 << 30) + 1).unwrap();
    let error = says(Save::read(&file), &["too large", "1 GiB"]);
    assert_eq!(
        (error.kind(), error.downcast_ref()),
        (ErrorKind::Limit, Some(&SaveError::TooLarge))
    );
}

/// A save whose record of an `overlua.Event()` has this many keys that no version knows.
fn with_unknown_keys(setup: &Setup, count: u16) -> Vec<u8> {
    let mut game = setup.start();
    game.exec("S.done = require('overlua').Event(); S.done:Add(nil, require('bell').ring)");
    let mut body = game.save().to_bytes().unwrap().split_off(HEADER);
    let record = b"\xa1\x64kind\x65event";
    let at = body.windows(record.len()).position(|it| it == record).unwrap();
    let keys = (0..count).flat_map(|n| format!("\x65{n:05}\0").into_bytes());
    body.splice(at..=at, [0xb9].into_iter().chain((count + 1).to_be_bytes()).chain(keys));
    seal(1, &body)
}

#[test]
fn a_record_may_have_unknown_keys_up_to_a_limit() {
    let setup = mods::undead().with_mods(&[]);
    let (mut game, report) = setup.load(&Save::from_bytes(&with_unknown_keys(&setup, 63)).unwrap());
    assert_eq!(report, NOTHING);
    game.exec("S.done:Broadcast('done')");
    assert_eq!(game.printed(), ["ring done"]);
    says(Save::from_bytes(&with_unknown_keys(&setup, 64)), &["damaged", "more than 64 keys"]);
}

#[test]
fn a_failed_write_leaves_nothing_behind() {
    let folder = tempfile::tempdir().unwrap();
    let taken = folder.path().join("taken");
    fs::create_dir(&taken).unwrap();
    fs::write(taken.join("old"), "old").unwrap();
    for path in [&taken, &folder.path().join("missing/slot.sav")] {
        assert_eq!(says(small().write(path), &["cannot write"]).kind(), ErrorKind::Io);
    }
    assert_eq!(fs::read_to_string(taken.join("old")).unwrap(), "old");
    assert!(!folder.path().join("missing").exists());
}

fn numbered(number: u32) -> Save {
    let mut save = small();
    save.insert("number", &number).unwrap();
    save.insert("filler", &"x".repeat(2_000_000)).unwrap();
    save
}

const PATH: &str = "OVERLUA_TEST_SAVE";

#[test]
fn a_killed_writer_leaves_a_whole_file() {
    if let Some(path) = std::env::var_os(PATH) {
        let saves = [numbered(1), numbered(2)];
        // It ends by itself, should the test that has started it be gone.
        for save in saves.iter().cycle().take(2000) {
            save.write(&path).unwrap();
            println!("\nwritten");
        }
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("slot.sav");
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..rounds(30) {
        numbered(0).write(&path).unwrap();
        let mut command = in_another_process("files::a_killed_writer_leaves_a_whole_file");
        let mut writer = command.env(PATH, &path).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(writer.stdout.take().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap() == "written"));
        std::thread::sleep(Duration::from_micros(random.u64(..40_000)));
        writer.kill().unwrap();
        writer.wait().unwrap();
        assert!([1, 2].contains(&Save::read(&path).unwrap().get::<u32>("number").unwrap()));
    }
}

/// A limit on the size of the process's files stands in for a full disk.
#[cfg(unix)]
#[test]
fn a_write_that_runs_out_of_room_leaves_the_old_file() {
    if let Some(path) = std::env::var_os(PATH) {
        says(numbered(1).write(path), &["cannot write"]);
        return println!("\nrefused");
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("slot.sav");
    numbered(0).write(&path).unwrap();
    let test = in_another_process("files::a_write_that_runs_out_of_room_leaves_the_old_file");
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", "trap '' XFSZ; ulimit -f 100; exec \"$@\"", "sh"]);
    let output =
        shell.arg(test.get_program()).args(test.get_args()).env(PATH, &path).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("\nrefused"), "{output:?}");
    assert_eq!(Save::read(&path).unwrap().get::<u32>("number").unwrap(), 0);
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}

/// Mostly changes that leave the CBOR well formed, so that they reach the load.
fn mutate(body: &mut Vec<u8>, random: &mut fastrand::Rng) {
    let at = random.usize(..body.len());
    let next = |body: &[u8], from: usize, wanted: &dyn Fn(u8) -> bool| {
        (from..body.len() - 1).find(|at| wanted(body[*at]))
    };
    match random.u8(..10) {
        0 => body[at] = random.u8(..),
        1 => _ = body.remove(at),
        2 => body[at] ^= 1 << random.u8(..8),
        // Another object or shared value, or one in the place of the other.
        3..=5 => {
            let Some(tag) = next(body, at, &|byte| matches!(byte, 0xc6 | 0xc7)) else { return };
            let wide = usize::from(body[tag + 1] == 0x18);
            body[tag] ^= u8::from(random.u8(..4) == 0);
            let new = [0x18, random.u8(..40)];
            body.splice(tag + 1..(tag + 2 + wide).min(body.len()), new);
        }
        // Another value in the place of one that takes a byte.
        6 | 7 => {
            let Some(small) = next(body, at, &|byte| byte < 0x18 || matches!(byte, 0xf4..=0xf6))
            else {
                return;
            };
            let values: [&[u8]; 10] = [
                &[0xf6],
                &[0xf5],
                &[0],
                &[0x20],
                &[0x80],
                &[0xa0],
                &[0xc7, 0],
                &[0x1b, 255, 255, 255, 255, 255, 255, 255, 255],
                &[0x1b, 127, 255, 255, 255, 255, 255, 255, 255],
                &[0xfa, 0x7f, 0xc0, 0, 0],
            ];
            body.splice(small..=small, values[random.usize(..values.len())].iter().copied());
        }
        // One name in the place of another.
        _ => {
            let name = |from: usize| {
                let is_name = |at: &usize| {
                    let length = usize::from(body[*at].wrapping_sub(0x60));
                    let is_letter = |byte: &u8| byte.is_ascii_graphic();
                    (2..24).contains(&length)
                        && !body[at - 1].is_ascii_alphabetic()
                        && body
                            .get(at + 1..at + 1 + length)
                            .is_some_and(|it| it.iter().all(is_letter))
                };
                (from.max(1)..body.len())
                    .find(is_name)
                    .map(|at| at..at + 1 + usize::from(body[at] - 0x60))
            };
            if let Some((old, new)) = name(at).zip(name(random.usize(..body.len()))) {
                let new = body[new].to_vec();
                body.splice(old, new);
            }
        }
    }
}

#[test]
fn a_mutated_save_is_refused_or_gives_a_game_that_can_be_saved() {
    let setup = games::setup();
    let mut game = mods::haunted(&setup);
    (0..12).for_each(|tick| games::play(&mut game, tick));
    let original = game.save();
    let (mut read, mut loaded) = (0, 0);
    let rounds = rounds(300);
    for seed in 0..rounds {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut body = original.to_bytes().unwrap().split_off(HEADER);
        (0..random.u8(1..3)).for_each(|_| mutate(&mut body, &mut random));
        let Ok(mut save) = Save::from_bytes(&seal(1, &body)) else { continue };
        println!("seed {seed}");
        read += 1;
        _ = (save.mods(), save.diff(&original), save.load(&mut save.world(registry())));
        if seed % 4 == 0 {
            save.edit(|object| _ = (object.property("mood"), object.remove_field("hat")));
        }
        let setup = if random.bool() { setup.clone() } else { setup.with_mods(&[]) };
        let Ok((mut game, _)) = setup.try_load(&save) else { continue };
        loaded += 1;
        _ = game.scripts.tick(&mut game.world, Duration::from_secs(1));
        game.world.collect().unwrap();
        Save::from_bytes(&game.lossy_save().to_bytes().unwrap()).unwrap();
    }
    assert!(read > rounds / 3 && loaded > rounds / 10 && loaded < read, "{read}, {loaded}");
}

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/save/files")
}

/// Every later version must open these files, on every backend, so none may be replaced. To add one,
/// run this with its name in `OVERLUA_NEW_SAVE`.
#[test]
fn the_saves_of_earlier_versions_open() {
    let setup = mods::undead();
    if let Some(name) = std::env::var_os("OVERLUA_NEW_SAVE") {
        let mut game = mods::haunted(&setup);
        game.exec(
            r"S.values = { 3, 0.1, 2^40, '\0\255', ('long'):rep(50), [true] = S.doomed, [S.v] = Native.Orc }
            S.values.itself, S.copy, S.done = S.values, Copy(S.v.pos), require('overlua').Event()
            S.weak = setmetatable({ S.values }, { __mode = 'v' })
            S.done:Add(nil, require('bell').ring)
            S.timer = Timer.Start{ duration = 9, callback = require('bell').ring, data = S.values }
            S.unit.stock.rope, S.unit.hat, S.loot = 2, 'tall', Spawn('Loot', { tag = 'gem' })
            S.v:SetParent(S.unit)
            S.doomed:Destroy()",
        );
        let mut save = game.save();
        save.insert("dice", &[4, 2]).unwrap();
        assert!(!fixtures().join(&name).exists());
        save.write(fixtures().join(name)).unwrap();
    }
    let paths = Vec::from_iter(fixtures().read_dir().unwrap().map(|entry| entry.unwrap().path()));
    assert!(!paths.is_empty());
    for path in paths {
        let save = Save::read(&path).unwrap();
        assert_eq!(save.get::<[u8; 2]>("dice").unwrap(), [4, 2]);
        let (mut game, report) = setup.load(&save);
        assert_eq!(report, NOTHING, "{}", path.display());
        game.tick(0.5);
        game.exec(
            r"local values, main = S.values, require('undead:main')
            assert(values[1] == 3 and values[2] == 0.1 and values[3] == 2^40 and values[4] == '\0\255' and #values[5] == 200)
            assert(values[true] == S.doomed and not IsValid(S.doomed) and values[S.v] == Native.Orc)
            assert(values.itself == values and S.weak[1] == values and S.copy.x == 0 and S.timer:GetRemaining() == 8.5)
            assert(S.unit.health == -4 and S.unit:trail() == 'poison Unit' and S.unit:hits() == 1 and S.unit.fear == 2)
            assert(S.unit.stock.rope == 2 and S.unit.hat == 'tall' and S.loot:GetTag() == 'gem')
            assert(S.v:GetClass() == S.class and S.v.blood == 4 and S.lair.x == 1 and S.v:GetParent() == S.unit)
            assert(main.State.nights == 3 and main.State.memory == S.bag and S.roll() > 0)
            S.done:Broadcast('done'); S.on_bite:Broadcast(1); main.rise()",
        );
        assert_eq!(game.printed(), ["OnLoad 1", "OnLoad 2", "ring done", "ring 1", "ring rose"]);
    }
}
