//! Random games, each of which goes on in another process as if it had never been saved.

use std::path::Path;

use overlua::Save;

use super::{Game, NOTHING, Setup, declaring, in_another_process, mods};
use crate::host::module;
use crate::stress::rounds;

const TICKS: u64 = 40;

pub(super) fn setup() -> Setup {
    let setup = mods::undead();
    setup.write("games", include_str!("games.lua"));
    let troll = declaring(
        "name = 'Troll', extends = Native.Orc, defaults = { health = 30 }, properties = { scars = 'integer[]' }",
        "function M:hurt(amount) self.scars:Add(amount) M.Super.hurt(self, amount) end",
    );
    let brain = module(
        "function M:Initialize() Timer.Start{ duration = 0.5, iterations = 9, owner = self, callback = self.think } end
        function M:think() self.pos.x = self.pos.x + math.random() end",
    );
    let shield = module(
        "function M:Initialize() M.Data(self).left = 6 end
        function M:trail() return 'shield ' .. M.Super.trail(self) end
        function M:hurt(amount)
          M.Data(self).left = M.Data(self).left - amount
          M.Super.hurt(self, M.Data(self).left > 0 and 0 or amount)
        end",
    );
    [("troll", troll), ("brain", brain), ("shield", shield)]
        .iter()
        .for_each(|(name, text)| setup.write(name, text));
    setup.then(|world, scripts| scripts.load_class(world, "troll"))
}

pub(super) fn play(game: &mut Game, tick: u64) {
    game.exec("for _ = 1, 6 do require('games').move() end");
    game.tick((tick % 4 + 1) as f64 / 10.0);
    if tick % 9 == 8 {
        game.world.collect().unwrap();
    }
}

/// The state hash after each of the ticks from `first` on.
fn play_on(game: &mut Game, first: u64) -> Vec<u64> {
    let hash_after = |tick| {
        play(game, tick);
        game.hash()
    };
    (first..TICKS).map(hash_after).collect()
}

/// Loads each save in a folder, and writes what it has come to into the save.
fn resume_all(folder: &Path) {
    for entry in Vec::from_iter(folder.read_dir().unwrap()) {
        let path = entry.unwrap().path();
        let save = Save::read(&path).unwrap();
        let (mut game, report) = setup().load(&save);
        assert_eq!(report, NOTHING);
        let hashes = play_on(&mut game, save.get("tick").unwrap());
        let mut end = game.save();
        end.insert("hashes", &hashes).unwrap();
        end.write(path).unwrap();
    }
}

#[test]
fn a_loaded_game_goes_on_like_one_that_was_never_saved() {
    const FOLDER: &str = "OVERLUA_TEST_SAVES";
    if let Some(folder) = std::env::var_os(FOLDER) {
        return resume_all(folder.as_ref());
    }
    let folder = tempfile::tempdir().unwrap();
    let path = |seed: u64| folder.path().join(format!("{seed}.sav"));
    let start = |seed: u64| {
        let mut game = setup().start();
        game.exec(&format!("math.randomseed({seed})"));
        let first = fastrand::Rng::with_seed(seed).u64(1..TICKS - 5);
        (0..first).for_each(|tick| play(&mut game, tick));
        (game, first)
    };
    let mut expected = Vec::new();
    for seed in 0..rounds(12) {
        let (mut saved, first) = start(seed);
        let mut save = saved.save();
        save.insert("tick", &first).unwrap();
        save.write(path(seed)).unwrap();
        let (mut game, _) = start(seed);
        let hashes = play_on(&mut game, first);
        let mut end = game.save();
        end.insert("hashes", &hashes).unwrap();
        expected.push((hashes, end));
    }
    let mut other =
        in_another_process("games::a_loaded_game_goes_on_like_one_that_was_never_saved");
    let output = other.env(FOLDER, folder.path()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    for (seed, (hashes, end)) in (0..).zip(&expected) {
        let resumed = Save::read(path(seed)).unwrap();
        assert_eq!(end.diff(&resumed), NOTHING, "seed {seed}");
        assert_eq!(&resumed.get::<Vec<u64>>("hashes").unwrap(), hashes, "seed {seed}");
        assert!(hashes.windows(2).all(|pair| pair[0] != pair[1]));
    }
}

#[test]
fn a_random_game_is_the_same_after_its_mod_has_been_absent() {
    for seed in 0..rounds(6) {
        let setup = setup();
        let mut game = setup.start();
        game.exec(&format!("math.randomseed({seed})"));
        (0..TICKS).for_each(|tick| play(&mut game, tick));
        let save = game.save();
        let (mut without, report) = setup.with_mods(&[]).load(&save);
        assert_eq!(report.len(), 1, "seed {seed}: {report:?}");
        let (mut back, report) = setup.load(&without.save());
        assert_eq!(report, NOTHING, "seed {seed}");
        assert_eq!(save.diff(&back.save()), NOTHING, "seed {seed}");
    }
}
