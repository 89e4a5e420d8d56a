//! Carrying the scripts' state across a game's own save of its ECS.

use bevy_ecs::entity::Entity;
use overlua::{Error, LoadReport, Result, Save};

use crate::ecs::{self, Ecs, report};
use crate::entities::Links;
use crate::frame::{self, Script};
use crate::messages::Bridges;
use crate::runtime::{self, Runtime, with_scripts};

/// The entry of a save that has the id of each entity's object, and the entity's bits.
const ENTITIES: &str = "overlua-bevy entities";

/// Saves the state of the scripts and mods: script fields, `M.State`, timers and listeners. It has no
/// components or resources, which the game saves in its own way, with the entities' ids.
///
/// # Errors
/// As for [`with_scripts`] and [`Scripts::save`](overlua::Scripts::save).
pub fn save_scripts(ecs: &mut bevy_ecs::world::World) -> Result<Save> {
    with_scripts(ecs, |scripts, world| {
        let mut save = scripts.save(world)?;
        let live = Links::of(world)?.live(world);
        let ids: Vec<_> =
            live.iter().map(|(entity, object)| (object.id(), entity.to_bits())).collect();
        save.insert(ENTITIES, &ids)?;
        Ok(save)
    })
}

/// Starts the scripts and mods afresh with the state that [`save_scripts`] has saved. Call it once
/// the game has loaded its own entities. `find` gives the entity that now stands for a saved one.
///
/// The object of an entity that `find` lacks is destroyed after the load.
///
/// # Errors
/// A script is running, `find` gives one entity twice, or the load fails as
/// [`Scripts::load`](overlua::Scripts::load) can. The earlier scripts then stay, but so does whatever
/// the new ones have done to Bevy's world.
pub fn load_scripts(
    ecs: &mut bevy_ecs::world::World,
    save: &Save,
    mut find: impl FnMut(Entity) -> Option<Entity>,
) -> Result<LoadReport> {
    if ecs.get_non_send::<Runtime>().is_some_and(Runtime::is_busy) {
        return Err(Error::custom(
            "cannot load while a script or an overridable system is running",
        ));
    }
    let saved: Vec<(u64, u64)> = save.get(ENTITIES)?;
    let mut found = rustc_hash::FxHashMap::default();
    let mut taken = rustc_hash::FxHashSet::default();
    for (id, bits) in saved {
        let entity = Entity::try_from_bits(bits).and_then(&mut find);
        let entity = entity.filter(|entity| ecs.get_entity(*entity).is_ok());
        if let Some(entity) = entity.filter(|entity| !taken.insert(*entity)) {
            return Err(Error::custom(format!(
                "two saved entities have become the entity {entity}"
            )));
        }
        found.insert(id, entity.unwrap_or(Entity::PLACEHOLDER));
    }
    let (runtime, options) = Runtime::new(ecs, |registry| save.world(registry))?;
    let report = runtime.run(ecs, |world| {
        let links = Links::of(world)?.clone();
        links.begin_load(found);
        for bridge in world.resource::<Bridges>()?.0.iter() {
            bridge.skip(ecs::ecs(world)?);
        }
        let scripts = runtime::start(world, &options)?;
        links.end_set_up();
        let loaded = scripts.load(world, save)?;
        links.end_load(world)?;
        for entity in scripted(ecs::ecs(world)?) {
            let outcome = frame::bind(&scripts, world, entity);
            report(world, outcome);
        }
        Ok(loaded)
    })?;
    ecs.insert_non_send(runtime);
    Ok(report)
}

/// The entities that have a [`Script`], also those that queries leave out as disabled.
fn scripted(ecs: &Ecs) -> Vec<Entity> {
    let id = ecs.component_id::<Script>();
    let archetypes = ecs.archetypes().iter().filter(|it| id.is_some_and(|id| it.contains(id)));
    archetypes.flat_map(|it| it.entities()).map(|it| it.id()).collect()
}
