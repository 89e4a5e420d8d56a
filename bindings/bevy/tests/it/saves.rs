//! Carrying script state across the game's own save.

use std::collections::HashMap;

use overlua::Save;
use overlua_bevy::{load_scripts, save_scripts};

use crate::support::*;

const FILES: Files = &[(
    "veteran.lua",
    "local overlua = require('overlua')
    local M = Class()
    function M:Initialize()
      starts = (starts or 0) + 1
      self.hits, self.health = 0, self.Health
      overlua.GetMessages().Hit:Add(self, self.on_hit)
    end
    function M:on_hit(hit) self.hits, self.rival, self.last = self.hits + 1, hit.victim, hit end
    function M:OnLoad()
      eye = overlua.GetResources().Weather.eye
      hp_at_load, me = self.Health.hp, self
    end
    function M:update() self.health.hp = self.hits end
    return M",
)];

/// A save in which the veteran has heard of one hit, with the veteran and the victim.
fn saved() -> overlua::Result<(Save, [Entity; 2])> {
    let mut app = game(FILES);
    let veteran = app.world_mut().spawn((Health { hp: 0 }, Script::new("veteran"))).id();
    let victim = app.world_mut().spawn(Health { hp: 50 }).id();
    app.world_mut().write_message(Hit { victim, amount: 4 });
    app.frames(1);
    app.assert_no_errors();
    let bytes = save_scripts(app.world_mut())?.to_bytes()?;
    let save = Save::from_bytes(&bytes)?;
    Ok((save, [veteran, victim]))
}

#[test]
fn script_state_follows_its_entities_into_a_new_app() -> overlua::Result<()> {
    let (save, old) = saved()?;
    let mut app = game(FILES);
    let victim = app.world_mut().spawn(Health { hp: 50 }).id();
    let veteran = app.world_mut().spawn((Health { hp: 1 }, Script::new("veteran"))).id();
    app.world_mut().resource_mut::<Weather>().eye = Some(victim);
    app.world_mut().write_message(Hit { victim, amount: 9 });
    let new_ids = HashMap::from([(old[0], veteran), (old[1], victim)]);
    let report = load_scripts(app.world_mut(), &save, |old| new_ids.get(&old).copied())?;
    assert!(report.losses().is_empty(), "{:?}", report.losses());
    app.lua(
        "assert(hp_at_load == 1 and me.rival.Health.hp == 50 and me.last.amount == 4)
        assert(eye == me.rival)",
    );
    app.world_mut().write_message(Hit { victim, amount: 1 });
    app.frames(1);
    assert_eq!(app.of::<Health>(veteran).hp, 2);
    app.lua("assert(starts == nil)");
    app.world_mut().entity_mut(veteran).remove::<Script>();
    app.frames(1);
    app.lua("assert(me.on_hit == nil)");
    app.assert_no_errors();
    Ok(())
}

#[test]
fn an_entity_that_is_gone_loads_dead_and_a_failed_load_keeps_the_scripts() -> overlua::Result<()> {
    let (save, old) = saved()?;
    let mut app = game(FILES);
    let veteran = app.named("before", Health { hp: 1 });
    let error = load_scripts(app.world_mut(), &save, |_| Some(veteran)).unwrap_err();
    assert!(error.message().contains("two saved entities"));
    app.lua("assert(before.Health.hp == 1)");
    _ = load_scripts(app.world_mut(), &save, |entity| (entity == old[0]).then_some(veteran))?;
    app.lua("assert(before == nil and me.hits == 1 and not IsValid(me.rival))");
    Ok(())
}

/// The query would make new objects, which take the saved ids by their order and not by their entities.
#[test]
fn a_query_at_the_top_of_a_file_fails_a_load_even_after_a_spawn() -> overlua::Result<()> {
    const FILES: Files = &[(
        "census.lua",
        "local pet = Spawn(Native.Entity)
        for entity, health in require('overlua').Query(Native.Health) do entity.seen = health.hp end
        return {}",
    )];
    let mut app = game(FILES);
    for hp in [1, 2] {
        app.world_mut().spawn((Health { hp }, Script::new("census")));
    }
    app.frames(1);
    app.assert_no_errors();
    let save = save_scripts(app.world_mut())?;
    let error = load_scripts(app.world_mut(), &save, Some).map(drop).unwrap_err();
    assert!(error.to_string().contains("no objects while a file runs"), "{error}");
    Ok(())
}
