//! What an app has asked for, and the registry that follows from it.

use std::any::Any;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use bevy_ecs::resource::Resource;
use bevy_ecs::schedule::{Schedules, SystemSet};
use overlua::mlua::{Lua, Value, Variadic};
use overlua::{Class, Exports, Glue, Handle, Registry, Result, Scripts, ScriptsBuilder, World};

use crate::components::{Named, Resources};
use crate::ecs::Ecs;
use crate::entities::EntityObject;
use crate::messages::{Bridges, MessageEvents, NamedMessage};
use crate::query::Queries;
use crate::systems::{self, Systems};

type Register = dyn Fn(&mut Registry) -> Result<()> + Send + Sync;
type Configure = dyn Fn(ScriptsBuilder) -> ScriptsBuilder + Send + Sync;
type Start = dyn Fn(&Scripts, &mut World) -> Result<()> + Send + Sync;

/// The plugin's settings.
#[derive(Clone, Default)]
pub(crate) struct Options {
    pub(crate) register: Vec<Arc<Register>>,
    pub(crate) configure: Vec<Arc<Configure>>,
    pub(crate) start: Vec<Arc<Start>>,
    pub(crate) mods: Vec<PathBuf>,
}

/// All that it takes to start the scripts.
#[derive(Resource, Default)]
pub(crate) struct Setup {
    /// `None` in an app without the plugin.
    pub(crate) options: Option<Options>,
    pub(crate) components: Vec<Named<EntityObject>>,
    pub(crate) resources: Vec<Named<Resources>>,
    pub(crate) messages: Vec<NamedMessage>,
    /// The overridable systems that have been initialized. A running schedule is not in `Schedules`.
    pub(crate) systems: BTreeSet<&'static str>,
    pub(crate) has_started: bool,
}

/// The set of one overridable system, by which its name is found before it has run.
#[derive(SystemSet, Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct SystemName(pub(crate) &'static str);

impl Setup {
    pub(crate) fn registry(&self, ecs: &Ecs) -> Result<Registry> {
        let mut registry = Registry::new();
        registry.register_with::<EntityObject>(|class| {
            self.components.iter().for_each(|it| (it.declare)(class, it.property));
        })?;
        registry.register_with::<Resources>(|class| {
            self.resources.iter().for_each(|it| (it.declare)(class, it.property));
        })?;
        registry.register_with::<MessageEvents>(|class| {
            self.messages.iter().for_each(|it| (it.declare)(class, it.name));
        })?;
        registry.register_with::<Systems>(|class| {
            self.system_names(ecs).into_iter().for_each(|name| systems::declare(class, name));
        })?;
        registry.export(self.library())?;
        let mut own = self.options.iter().flat_map(|options| &options.register);
        own.try_for_each(|register| register(&mut registry))?;
        Ok(registry)
    }

    fn system_names(&self, ecs: &Ecs) -> BTreeSet<&'static str> {
        let schedules = ecs.get_resource::<Schedules>().into_iter().flat_map(Schedules::iter);
        let sets = schedules.flat_map(|(_, schedule)| schedule.graph().system_sets.iter());
        let names = sets.filter_map(|(_, set, _)| (set as &dyn Any).downcast_ref::<SystemName>());
        names.map(|name| name.0).chain(self.systems.iter().copied()).collect()
    }

    fn library(&self) -> Exports {
        let queries = Queries::new(&self.components);
        let query = move |lua: &Lua, types: Variadic<Value>| queries.start(lua, types);
        let messages = self.messages.clone();
        Exports::new()
            .glue("Query", &[("...", "any")], &["fun(): Entity, any, any, any, any"], query)
            .doc("Loops over the entities that have all these components, and gives the components too.")
            .in_library()
            .function("GetResources", &[], |world, ()| resources(world))
            .doc("The game's resources.")
            .in_library()
            .function("GetMessages", &[], move |world, ()| message_events(world, &messages))
            .doc("An event for each type of the game's messages.")
            .in_library()
    }
}

/// The world's one object of a class. The tools' worlds make it on first use.
fn only<T: Class>(world: &mut World, make: impl FnOnce(&mut World) -> T) -> Result<Handle<T>> {
    if let Ok(known) = world.resource::<Handle<T>>() {
        return Ok(*known);
    }
    let value = make(world);
    let object = world.spawn(value)?;
    world.insert_resource(object);
    Ok(object)
}

pub(crate) fn resources(world: &mut World) -> Result<Handle<Resources>> {
    only(world, |_| Resources)
}

pub(crate) fn message_events(
    world: &mut World,
    named: &[NamedMessage],
) -> Result<Handle<MessageEvents>> {
    only(world, |world| {
        let mut events = MessageEvents::default();
        world.insert_resource(Bridges(named.iter().map(|it| (it.open)(&mut events)).collect()));
        events
    })
}
