//! Classes that the other tests share.

use overlua_reflect::{Class, Handle, Registry, Result, This, World, functions};

/// Anything that fights.
#[derive(Class, Default)]
pub struct Actor {
    /// Hit points.
    #[property]
    pub health: i32,
    #[property(readonly)]
    pub name: String,
    #[property]
    pub target: Option<Handle<Actor>>,
}

#[derive(Class, Default)]
pub struct Goblin {
    #[property]
    pub rage: u8,
    #[base]
    pub actor: Actor,
}

#[derive(Class, Default)]
#[repr(C, align(64))]
pub struct Chief {
    pub followers: u128,
    #[base]
    pub goblin: Goblin,
}

#[functions]
impl Actor {
    #[constant]
    pub const MOST_HEALTH: i32 = 100;

    #[cfg(any())]
    #[overridable]
    pub fn compiled_out(&self) {}

    #[overridable]
    pub fn armor(&self) -> i32 {
        1
    }

    /// Returns what got through.
    #[overridable]
    pub fn take_damage(mut this: This<Self>, amount: i32) -> Result<i32> {
        let dealt = (amount - this.armor()?).max(0);
        this.health -= dealt;
        Ok(dealt)
    }

    #[function]
    pub fn heal(&mut self, #[default(5)] amount: i32) {
        self.health += amount;
    }

    #[function]
    pub fn greet(this: This<Self>, word: &str, count: &mut u32) -> (String, u32) {
        *count += 1;
        (format!("{word} {}", this.name), *count)
    }

    #[overridable]
    pub fn bounty(level: i32) -> i32 {
        level * 10
    }
}

#[functions]
impl Goblin {
    #[overrides(Actor)]
    fn armor(mut this: This<Self>) -> Result<i32> {
        Ok(this.base().armor()? + i32::from(this.rage) + 2)
    }
}

pub fn world() -> World {
    let mut registry = Registry::new();
    registry.register::<Chief>().expect("the classes are valid");
    World::new(registry)
}
