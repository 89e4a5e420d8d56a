//! A subclass of another crate's class, and one use of each other macro.

use actors::{Actor, ActorFunctions};
use overlua::AsyncThis;
use overlua::prelude::*;

#[derive(Class, Default)]
#[class(module = "actors.goblin", implements(Noisy))]
pub struct Goblin {
    #[base]
    pub actor: Actor,
    #[property]
    pub rage: i32,
    #[property]
    pub pos: Point,
    #[property]
    pub mood: Mood,
    #[property]
    pub on_shout: Event<(i32,)>,
}

#[derive(Reflect, Default)]
pub struct Point {
    pub x: i32,
    pub y: i32,
}

#[methods]
impl Point {
    #[function]
    fn sum(&self) -> i32 {
        self.x + self.y
    }
}

#[derive(Reflect, Default)]
pub enum Mood {
    #[default]
    Calm,
    Angry {
        at: Point,
    },
}

#[interface]
pub trait Noisy {
    fn shout(&mut self) -> i32;
}

/// State of the host's.
pub struct Volume(pub i32);

#[functions]
impl Goblin {
    #[overrides(Actor)]
    fn armor(mut this: This<Self>) -> Result<i32> {
        Ok(this.base().armor()? + 2)
    }

    #[overridable]
    pub fn shout(mut this: This<Self>) -> Result<i32> {
        let volume = this.world().resource_mut::<Volume>()?.0;
        this.on_shout.clone().broadcast(this.world(), (volume,))?;
        Ok(volume)
    }

    #[function]
    async fn parse(this: AsyncThis<Self>, text: String) -> Result<i32> {
        let number: i32 = text.parse().map_err(Error::custom)?;
        this.with(|this| Ok(this.rage + number))
    }
}
