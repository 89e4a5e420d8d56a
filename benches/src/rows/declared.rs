//! A property that a script declares. Each row's peer is the same loop on a Rust property.

use overlua::MemorySource;
use overlua::prelude::*;

use super::PARTY;
use super::from_lua::find_loop;
use crate::Outcome;
use crate::game::Game;
use crate::measure::{Contender, Row, Sampling, Who};

/// It has no Rust property under the names that the loops use.
#[derive(Class, Default)]
struct Blank {}

const DECLARED: &str = "return Class{
    name = 'Declared', extends = Native.Blank,
    properties = { health = 'integer', armor = { type = 'integer', default = 2 }, name = 'string' },
}";

fn on_class(class: &str, name: &str) -> Outcome<Contender> {
    let mut registry = Registry::new();
    registry.register::<Blank>()?;
    let builder = Scripts::builder().source(MemorySource::new().with("declared.lua", DECLARED));
    let Game { mut world, scripts } = Game::with(registry, builder)?;
    scripts.load_class(&mut world, "declared")?;
    let actors = scripts.lua().create_table()?;
    for _ in 0..PARTY {
        let actor = world.spawn_by_name(class, Spawn::new())?;
        actors.raw_push(scripts.to_lua(&world, actor)?)?;
    }
    let work = find_loop(scripts.lua(), name)?;
    Ok(Box::new(move |rounds| Ok(scripts.with_lua(&mut world, |_| work.call((&actors, rounds)))?)))
}

pub const ROWS: &[Row] = &[
    Row {
        key: "declared_read",
        title: "Lua reads a script's declared scalar property, and a Rust one",
        operations: PARTY,
        yields: 2 * PARTY as i64,
        sampling: Sampling::USUAL,
        contenders: &[
            (Who::Overlua, || on_class("Declared", "property_read")),
            (Who::Other, || on_class("Actor", "property_read")),
        ],
    },
    Row {
        key: "declared_write",
        title: "Lua writes a script's declared scalar property, and a Rust one",
        operations: PARTY,
        yields: PARTY as i64,
        sampling: Sampling::USUAL,
        contenders: &[
            (Who::Overlua, || on_class("Declared", "property_write")),
            (Who::Other, || on_class("Actor", "property_write")),
        ],
    },
];
