//! What the scripts do in each frame.

use std::time::Duration;

use bevy_ecs::entity_disabling::{DefaultQueryFilters, Disabled};
use bevy_ecs::lifecycle::HookContext;
use bevy_ecs::prelude::*;
use bevy_ecs::query::Allow;
use bevy_ecs::schedule::ScheduleLabel;
use bevy_ecs::world::DeferredWorld;
use bevy_reflect::Reflect;
use bevy_time::{Real, Time, Virtual};
use overlua::{Layer, Scripts};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::ecs::report;
use crate::entities::{EntityObjectFunctions, Links, Object, object_of};
use crate::messages::Bridges;
use crate::runtime::with_scripts;

/// The schedule after `Update` in which scripts start on their entities, hear messages, and run their
/// `update`, timers and tasks, in that order.
#[derive(ScheduleLabel, Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ScriptUpdate;

/// Binds a module to its entity, from the next [`ScriptUpdate`] on. Replacing or removing the
/// component does the same to the module. The entity keeps its script fields.
///
/// A disabled entity gets its module too, but `update` does not run until it is enabled.
#[derive(Component, Reflect, Clone, Debug, PartialEq, Eq)]
#[component(on_insert = note_insert)]
#[reflect(Component, Clone, Debug, PartialEq)]
pub struct Script {
    module: String,
}

impl Script {
    /// The module with this name, such as `ai.elite`, or a mod's `undead:ghoul`.
    pub fn new(module: impl Into<String>) -> Self {
        Self { module: module.into() }
    }

    /// The module's name.
    pub fn module(&self) -> &str {
        &self.module
    }
}

/// The entities whose [`Script`] has come, changed or gone.
#[derive(Resource, Default)]
pub(crate) struct ChangedScripts(pub(crate) Vec<Entity>);

/// The resource of the scripts' world that has the layer of each [`Script`].
#[derive(Default)]
struct Bound(FxHashMap<Entity, Layer>);

/// Covers the entities that a game's own disabling components hide from [`note_scripts`].
fn note_insert(mut ecs: DeferredWorld, context: HookContext) {
    if let Some(mut pending) = ecs.get_resource_mut::<ChangedScripts>() {
        pending.0.push(context.entity);
    }
}

pub(crate) fn note_scripts(
    changed: Query<Entity, (Changed<Script>, Allow<Disabled>)>,
    mut removed: RemovedComponents<Script>,
    mut pending: ResMut<ChangedScripts>,
) {
    pending.0.extend(removed.read().chain(&changed));
}

pub(crate) fn run_frame(ecs: &mut World) {
    let mut changed = std::mem::take(&mut ecs.resource_mut::<ChangedScripts>().0);
    let mut seen = FxHashSet::default();
    changed.retain(|entity| seen.insert(*entity));
    let real = ecs.get_resource::<Time<Real>>().map_or(Duration::ZERO, Time::delta);
    let time = ecs.get_resource::<Time<Virtual>>();
    let game = time.map_or(Duration::ZERO, Time::delta);
    // The ratio also covers a long frame, which virtual time cuts short.
    let scale = match time {
        Some(time) if real.is_zero() => {
            if time.is_paused() {
                0.0
            } else {
                time.relative_speed_f64()
            }
        }
        Some(_) => game.div_duration_f64(real),
        None => 1.0,
    };
    // This fails only if the scripts have failed to start, which has been reported.
    _ = with_scripts(ecs, |scripts, world| {
        for entity in changed {
            let outcome = bind(scripts, world, entity);
            report(world, outcome);
        }
        for bridge in world.resource::<Bridges>()?.clone().0.iter() {
            let outcome = bridge.deliver(world);
            report(world, outcome);
        }
        for (_, object) in enabled(world)? {
            if world.is_alive(object) {
                let outcome = world.get_mut(object)?.update(game.as_secs_f64());
                report(world, outcome);
            }
        }
        let outcome = scripts.set_time_scale(scale).and_then(|()| scripts.tick(world, real));
        report(world, outcome);
        Ok(())
    });
}

/// The entities that have objects, without those that Bevy's queries leave out as disabled.
fn enabled(world: &overlua::World) -> overlua::Result<Vec<(Entity, Object)>> {
    let ecs = crate::ecs::ecs(world)?;
    let filters = ecs.get_resource::<DefaultQueryFilters>();
    let disabling: Vec<_> = filters.into_iter().flat_map(|it| it.disabling_ids()).collect();
    let is_disabled = |entity: EntityRef| disabling.iter().any(|id| entity.contains_id(*id));
    let mut live = Links::of(world)?.live(world);
    live.retain(|(entity, _)| !ecs.get_entity(*entity).is_ok_and(is_disabled));
    Ok(live)
}

/// Makes the entity's module the one that its [`Script`] names, or none.
pub(crate) fn bind(
    scripts: &Scripts,
    world: &mut overlua::World,
    entity: Entity,
) -> overlua::Result<()> {
    if world.resource::<Bound>().is_err() {
        world.insert_resource(Bound::default());
    }
    let Some(script) = crate::ecs::ecs(world)?.get::<Script>(entity).cloned() else {
        let layer = world.resource_mut::<Bound>()?.0.remove(&entity);
        return layer.filter(|it| it.is_installed(world)).map_or(Ok(()), |it| it.restore(world));
    };
    let object = object_of(world, entity)?;
    let layer = scripts.bind_object(world, object, &script.module)?;
    world.resource_mut::<Bound>()?.0.insert(entity, layer);
    Ok(())
}
