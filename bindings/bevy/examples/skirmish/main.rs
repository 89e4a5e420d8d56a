//! A headless Bevy game, played as it is and then with a mod.

mod game;

use bevy_app::App;
use game::{Battle, Died, Fighter, Health, Target};
use overlua_bevy::prelude::*;

const MODS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/skirmish/mods");

fn plain() -> App {
    let mut app = App::new();
    app.add_plugins(game::plugin);
    app
}

fn moddable(mods: &str) -> App {
    let mut app = plain();
    app.add_plugins(OverluaPlugin::new().mods(mods).group("combat"))
        .script_component::<Fighter>()
        .script_component::<Health>()
        .script_component::<Target>()
        .script_resource::<Battle>()
        .script_message::<Died>();
    app
}

fn main() {
    println!("plain:  {:?}", game::play(&mut plain()));
    println!("modded: {:?}", game::play(&mut moddable(MODS)));
}

#[test]
fn with_no_mods_the_result_is_the_plain_games() {
    let result = game::play(&mut plain());
    assert_eq!(result, ["Knight falls in round 5", "Ogre has 9 hp"]);
    assert_eq!(game::play(&mut moddable("no such folder")), result);
}

#[test]
fn the_mod_changes_the_formula_wraps_the_system_scripts_the_knight_and_hears_the_death() {
    // The knight deals 7 - 2 // 2 = 6 from round 2 on, so the ogre's 34 hp last six rounds. He takes
    // 9 - 3 // 2 = 8 in each of those, and heals 4 in each round in which he is hurt.
    let expected =
        ["a truce", "Ogre falls in round 7", "Knight has slain Ogre", "Knight has 26 hp"];
    assert_eq!(game::play(&mut moddable(MODS)), expected);
}
