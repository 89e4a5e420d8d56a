//! A class with one member of each kind, for tests that try everything.

use std::collections::{BTreeMap, HashSet};

use overlua::prelude::*;

use crate::host::Actor;

#[derive(Reflect, Default)]
pub struct Point {
    x: f32,
    y: f32,
}

#[derive(Reflect, Default)]
pub enum Order {
    #[default]
    Rest,
    Walk {
        to: Point,
    },
    Chase(Option<Handle<Actor>>),
}

#[derive(Reflect, Default)]
pub struct Item {
    name: String,
    at: Point,
    parts: Vec<Item>,
}

#[derive(Class, Default)]
pub struct Zoo {
    #[base]
    actor: Actor,
    #[property]
    pos: Point,
    #[property]
    order: Order,
    #[property]
    bag: Vec<Item>,
    #[property]
    numbers: Vec<u8>,
    #[property(readonly)]
    corners: [Point; 2],
    #[property]
    places: BTreeMap<String, Point>,
    #[property]
    marks: HashSet<i64>,
    #[property]
    friends: Vec<Handle>,
    #[property]
    pub on_hit: Event<(i32, String)>,
    #[property]
    pick: Delegate<(Point,), i32>,
}

#[functions]
impl Zoo {
    #[overridable]
    pub fn carry(&mut self, name: &str, to: &mut Point) -> (String, Vec<u8>) {
        to.x += self.pos.x;
        self.bag.truncate(3);
        self.bag.push(Item { name: name.into(), ..Item::default() });
        (name.into(), vec![1, 2])
    }

    #[function]
    pub fn ring(mut this: This<Self>) -> Result<()> {
        this.on_hit
            .clone()
            .broadcast(this.world(), (1, "a ring that is too long to be interned by Lua".into()))
    }

    #[function]
    fn shrink(&mut self) {
        self.bag.pop();
        self.places.pop_first();
        self.order = Order::Rest;
    }

    #[function]
    fn ask(mut this: This<Self>) -> Result<i32> {
        this.pick.clone().execute(this.world(), (Point::default(),))
    }
}

pub fn register(registry: &mut Registry) -> Result<()> {
    registry.register::<Zoo>().map(drop)
}
