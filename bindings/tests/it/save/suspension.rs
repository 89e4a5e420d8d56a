//! Suspended layers and modules.

use overlua::Patch;

use super::{NOTHING, Setup, declaring, losses};

fn setup() -> Setup {
    let ghoul =
        declaring("name = 'Ghoul', extends = Native.Unit, properties = { rot = 'integer' }", "");
    let curse =
        declaring("properties = { turns = 'integer' }", "function M:trail() error('cursed') end");
    Setup::new(&[("ghoul", &ghoul), ("curse", &curse)])
        .then(|world, scripts| scripts.load_class(world, "ghoul"))
}

const COUNT: &str = "S.it.rot, S.it.turns = S.it.rot + 1, S.it.turns + 1 assert(next(S.it) == nil)";

#[test]
fn an_object_keeps_its_declared_properties_under_a_suspended_layer() {
    let mut game = setup().start();
    game.exec("S.it = Spawn('Ghoul')");
    let ghoul = game.world.object_by_id(1).unwrap();
    let layer = game.scripts.patch_object(&mut game.world, ghoul, Patch::module("curse")).unwrap();
    game.exec(COUNT);
    layer.suspend(&mut game.world).unwrap();
    game.exec(COUNT);
    game.reopen().exec("assert(S.it:trail() == 'Unit' and S.it.rot == 2 and S.it.turns == 2)");
    layer.resume(&mut game.world).unwrap();
    game.exec("assert(S.it.rot == 2 and S.it.turns == 2)");
}

#[test]
fn a_suspension_for_failures_is_a_loss() {
    let mut game = Setup { suspend_after: Some(1), ..setup() }.start();
    game.exec("S.it = Spawn('Ghoul', { module = 'curse' })");
    let ghoul = game.world.object_by_id(1).unwrap();
    game.world.call::<String>(ghoul, "trail", ()).unwrap_err();
    game.tick(0.0);
    assert_eq!(game.scripts.suspended_modules(), ["curse"]);
    game.exec(COUNT);
    let save = game.lossy_save();
    assert_eq!(
        losses(save.losses()),
        ["curse is suspended for its failures, and a load resumes it"]
    );
    let (mut loaded, _) = game.setup.load(&save);
    assert_eq!(loaded.scripts.suspended_modules(), NOTHING);
    loaded.exec("assert(S.it.rot == 1 and S.it.turns == 1)");
}
