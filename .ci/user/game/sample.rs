//! The main calls of the API, in the order in which a host meets them.

use actors::{Actor, ActorFunctions};
use overlua::prelude::*;

use crate::classes::{Goblin, Noisy, NoisyFunctions, Volume};

pub fn run() -> Result<()> {
    let mut registry = Registry::new();
    registry.register::<Goblin>()?;
    let mut world = World::new(registry);
    let scripts = Scripts::builder().root("scripts").attach(&mut world)?;

    let grunt: Handle<Goblin> = world.spawn(Goblin::default())?;
    let spawn = Spawn::new().module("ai.elite").arg("rage", 3);
    let elite = world.spawn_with(Goblin::default(), spawn)?;
    assert_eq!(world.get_mut(grunt)?.take_damage(5)?, 3);
    assert_eq!(world.get_mut(elite)?.take_damage(5)?, 0);

    let fix: Layer = scripts.patch::<Actor>(&mut world, "fixes.damage")?;
    assert_eq!(fix.overrides(&world)[0].to_string(), "Actor.take_damage by fixes.damage");
    assert_eq!(world.get_mut(elite)?.take_damage(50)?, 5);
    fix.suspend(&mut world)?;
    assert_eq!(world.get_mut(elite)?.take_damage(50)?, 45);
    fix.resume(&mut world)?;
    assert_eq!(world.get_mut(elite)?.take_damage(50)?, 5);
    fix.restore(&mut world)?;
    assert_eq!(world.get_mut(elite)?.take_damage(50)?, 45);

    let text = "return { armor = function() return 7 end }";
    scripts.patch_with::<Actor>(&mut world, Patch::source("fix-2", text).priority(10))?;
    assert_eq!(world.get_mut(elite)?.armor()?, 7);
    assert_eq!(Actor::bounty(&mut world, 3)?, 30);
    scripts.bind::<Actor>(&mut world, "actors.actor")?;
    assert_eq!(Actor::bounty(&mut world, 3)?, 31);
    scripts.bind_object(&mut world, grunt, "ai.coward")?;
    assert_eq!(world.get_mut(grunt)?.take_damage(50)?, 0);

    scripts.exec(&mut world, "print(Native.Actor.bounty(2))")?;
    scripts.set_global(&mut world, "boss", elite)?;
    world.get_mut(elite)?.heal(200);
    let health: i32 = scripts.eval(&mut world, "return boss.health")?;
    assert_eq!(health, 100);
    assert_eq!(scripts.with_lua(&mut world, |lua| lua.load("boss.rage").eval::<i32>())?, 3);
    assert_eq!(scripts.eval::<i32>(&mut world, "boss.pos.x = 4 return boss.pos:sum()")?, 4);

    world.insert_resource(Volume(11));
    assert_eq!(world.downcast::<Noisy>(elite)?.shout(&mut world)?, 11);
    assert_eq!(world.objects::<Actor>(), [grunt.upcast::<Actor>(), elite.upcast::<Actor>()]);
    assert_eq!(world.downcast::<Goblin>(elite.upcast::<Actor>())?, elite);

    let class = world.registry().class("Goblin")?;
    assert_eq!(class.base().map(|base| base.name()), Some("Actor"));
    let function = class.function("take_damage")?;
    assert_eq!(function.params()[0].name(), "amount");
    assert_eq!(function.doc(), "Loses health, less armor.");
    world.set_property(elite, "rage", 9)?;
    assert_eq!(world.get_property::<i32>(elite, "rage")?, 9);
    assert_eq!(world.call::<i32>(elite, "take_damage", (10,))?, 4);
    assert_eq!(world.call::<i32>(elite, "take_damage__Overridden", (10,))?, 3);

    world.destroy(grunt)?;
    assert!(!world.is_alive(grunt) && world.object_by_id(grunt.id()).is_none());
    Ok(())
}
