//! A small game's types, and short ways to run Lua in it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Instant;

pub use bevy_app::prelude::*;
pub use bevy_ecs::prelude::*;
pub use bevy_reflect::Reflect;
pub use bevy_reflect::std_traits::ReflectDefault;
pub use bevy_transform::components::Transform;
pub use overlua::{Error, ErrorKind};
use overlua::{MemorySource, ModSet};
pub use overlua_bevy::prelude::*;
use overlua_bevy::{object_of, with_scripts};

#[derive(Component, Reflect, Debug, PartialEq)]
pub struct Health {
    pub hp: i32,
}

#[derive(Component, Reflect, Debug, PartialEq)]
pub struct Marker;

#[derive(Component, Reflect, Debug, PartialEq)]
#[component(immutable)]
pub struct Team(pub String);

#[derive(Component, Reflect, Debug, PartialEq, Default)]
pub enum State {
    #[default]
    Idle,
    Flee(f32),
    Chase {
        prey: Entity,
        speed: f32,
    },
}

#[derive(Reflect, Debug, PartialEq, Default)]
pub struct Item {
    pub name: String,
    pub count: u8,
    #[reflect(ignore)]
    pub secret: u32,
}

#[derive(Component, Reflect, Debug, PartialEq, Default)]
#[reflect(Default)]
pub struct Bag {
    pub items: Vec<Item>,
    pub held: Option<Item>,
    pub charge: Option<f32>,
    pub prices: BTreeMap<String, u32>,
    pub tiles: HashMap<(i32, i32), u8>,
    pub tags: HashSet<String>,
    pub corner: (i32, String),
    pub slots: [u8; 3],
    pub friends: Vec<Entity>,
    pub found: Option<Instant>,
}

#[derive(Resource, Reflect, Debug, PartialEq, Default)]
pub struct Weather {
    pub rain: f64,
    pub eye: Option<Entity>,
}

#[derive(Message, Reflect, Debug, PartialEq, Clone)]
pub struct Hit {
    pub victim: Entity,
    pub amount: i32,
}

#[derive(Message, Reflect, Debug, PartialEq, Clone)]
pub struct Ping;

/// Every `ScriptError` so far.
#[derive(Resource, Default)]
struct Errors(Vec<Error>);

fn keep_errors(mut new: MessageReader<ScriptError>, mut all: ResMut<Errors>) {
    all.0.extend(new.read().map(|message| message.error.clone()));
}

pub type Files = &'static [(&'static str, &'static str)];

fn source(files: Files) -> MemorySource {
    files.iter().fold(MemorySource::new(), |all, (path, text)| all.with(*path, *text))
}

pub fn game(files: Files) -> App {
    game_with(OverluaPlugin::new(), files)
}

pub fn game_with(plugin: OverluaPlugin, files: Files) -> App {
    let mut app = App::new();
    app.add_plugins(plugin.configure(move |builder| builder.source(source(files))))
        .script_component::<Health>()
        .script_component::<Marker>()
        .script_component::<Team>()
        .script_component_as::<State>("Mood")
        .script_component::<Bag>()
        .script_component::<Transform>()
        .script_resource::<Weather>()
        .script_message::<Hit>()
        .script_message::<Ping>()
        .init_resource::<Weather>()
        .init_resource::<Errors>()
        .add_systems(Last, keep_errors);
    app
}

pub trait Game {
    fn app(&mut self) -> &mut App;

    fn attempt(&mut self, text: &str) -> overlua::Result<()> {
        let text = format!("local overlua = require('overlua') {text}");
        with_scripts(self.app().world_mut(), |scripts, world| scripts.exec(world, &text))
    }

    #[track_caller]
    fn lua(&mut self, text: &str) {
        if let Err(error) = self.attempt(text) {
            panic!("{error}");
        }
    }

    /// The text fails, with these words in the message.
    #[track_caller]
    fn fails(&mut self, text: &str, words: &str) -> Error {
        let error = self.attempt(text).expect_err(text);
        assert!(error.to_string().contains(words), "{text}: {error}");
        error
    }

    /// Spawns an entity, and makes it a global.
    fn named(&mut self, name: &str, bundle: impl Bundle) -> Entity {
        let ecs = self.app().world_mut();
        let entity = ecs.spawn(bundle).id();
        with_scripts(ecs, |scripts, world| {
            let object = object_of(world, entity)?;
            scripts.set_global(world, name, object)
        })
        .unwrap();
        entity
    }

    fn load(&mut self, files: Files) {
        let mut set = ModSet::new();
        set.add_source("memory", source(files)).unwrap();
        let load = |scripts: &overlua::Scripts, world: &mut _| {
            scripts.load_mod_set(world, &set)?.into_result()
        };
        with_scripts(self.app().world_mut(), load).unwrap();
    }

    fn of<T: Component>(&mut self, entity: Entity) -> &T {
        self.app().world().get(entity).unwrap()
    }

    fn frames(&mut self, count: usize) {
        (0..count).for_each(|_| self.app().update());
    }

    fn errors(&mut self) -> Vec<Error> {
        std::mem::take(&mut self.app().world_mut().resource_mut::<Errors>().0)
    }

    #[track_caller]
    fn assert_no_errors(&mut self) {
        assert_eq!(self.errors().iter().map(Error::to_string).collect::<Vec<_>>(), [""; 0]);
    }
}

impl Game for App {
    fn app(&mut self) -> &mut App {
        self
    }
}
