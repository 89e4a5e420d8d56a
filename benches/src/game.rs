//! The game that the rows measure, as an Overlua host writes it.

use overlua::prelude::*;
use overlua::{Event, MemorySource, ScriptsBuilder};

use crate::Outcome;

#[derive(Class)]
pub struct Actor {
    #[property]
    pub health: i32,
    #[property]
    pub armor: i32,
    #[property]
    pub name: String,
}

impl Default for Actor {
    fn default() -> Self {
        Self { health: 100, armor: 2, name: "a goblin".into() }
    }
}

#[functions]
impl Actor {
    #[overridable]
    pub fn echo(&self, value: i32) -> i32 {
        value
    }

    #[overridable]
    pub fn absorb(&self, amount: i32) -> i32 {
        amount - self.armor
    }

    #[overridable]
    pub fn take_damage(&mut self, amount: i32) -> i32 {
        self.health = self.health.wrapping_sub(amount);
        amount
    }

    #[function]
    pub fn heal(&mut self, amount: i32) -> i32 {
        self.health = self.health.wrapping_add(amount);
        amount
    }
}

#[derive(Reflect, Clone, Copy)]
pub struct Vec2 {
    pub x: i32,
    pub y: i32,
}

/// How many items a unit's bag starts with, for the rows that fill it.
pub const BAG: u64 = 64;

#[derive(Class)]
pub struct Unit {
    #[base]
    pub actor: Actor,
    #[property]
    pub pos: Vec2,
    #[property]
    pub bag: Vec<i32>,
    #[property]
    pub on_hit: Event<(i32,)>,
    pub steps: i32,
}

impl Default for Unit {
    fn default() -> Self {
        let (actor, pos) = (Actor::default(), Vec2 { x: 4, y: 0 });
        Self { actor, pos, bag: Vec::new(), on_hit: Event::new(), steps: 0 }
    }
}

#[functions]
impl Unit {
    #[overridable]
    pub fn tick(&mut self, steps: i32) -> i32 {
        self.steps = self.steps.wrapping_add(steps);
        steps
    }
}

macro_rules! sources {
    ($($name:literal),*) => {
        MemorySource::new()$(.with($name, include_str!(concat!("../lua/scripts/", $name))))*
    };
}

/// A world with scripts attached.
pub struct Game {
    pub world: World,
    pub scripts: Scripts,
}

impl Game {
    pub fn new() -> Outcome<Self> {
        Self::with(Registry::new(), Scripts::builder())
    }

    pub fn with(mut registry: Registry, builder: ScriptsBuilder) -> Outcome<Self> {
        registry.register::<Unit>()?;
        let mut world = World::new(registry);
        let sources = sources!(
            "actor.lua",
            "unit.lua",
            "soldier.lua",
            "listener.lua",
            "layer1.lua",
            "layer2.lua",
            "layer3.lua",
            "own1.lua",
            "own2.lua",
            "own3.lua"
        );
        let scripts = builder.source(sources).attach(&mut world)?;
        Ok(Self { world, scripts })
    }

    /// A game in which `module` is bound to every actor.
    pub fn bound(module: &str) -> Outcome<Self> {
        let mut game = Self::new()?;
        game.scripts.bind::<Actor>(&mut game.world, module)?;
        Ok(game)
    }

    pub fn spawn(&mut self, count: u64) -> Outcome<Vec<Handle<Actor>>> {
        (0..count).map(|_| Ok(self.world.spawn(Actor::default())?)).collect()
    }
}
