use overlua::prelude::*;

#[derive(Class)]
struct Actor;

#[derive(Class)]
struct Goblin(#[base] Actor);

#[functions]
impl Actor {
    #[overridable]
    fn armor(&self) -> i32 {
        1
    }
}

#[functions]
impl Goblin {
    #[overrides(Actor)]
    fn armor(&self) -> f32 {
        1.0
    }
}

fn skip_the_override(actor: &Actor) -> i32 {
    actor.armor()
}

fn main() {}
