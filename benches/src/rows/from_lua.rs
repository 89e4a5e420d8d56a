//! The rows whose loop is in Lua.

use mlua::{Function, Lua, Table, Value};

use super::PARTY;
use crate::Outcome;
use crate::game::{BAG, Game, Unit};
use crate::measure::{Contender, Row, Sampling, Who};
use crate::peers::bare::Bare;
use crate::peers::handwritten::{Actor, Peer};

pub(super) fn find_loop(lua: &Lua, name: &str) -> Outcome<Function> {
    let loops: Table = lua.load(include_str!("../../lua/loops.lua")).eval()?;
    Ok(loops.get(name)?)
}

fn overlua(name: &str) -> Outcome<Contender> {
    let Game { mut world, scripts } = Game::bound("actor")?;
    let actors = scripts.lua().create_table()?;
    for _ in 0..PARTY {
        let actor = world.spawn(Unit { bag: vec![1; BAG as usize], ..Unit::default() })?;
        actors.raw_push(scripts.to_lua(&world, actor)?)?;
    }
    let work = find_loop(scripts.lua(), name)?;
    Ok(Box::new(move |rounds| Ok(scripts.with_lua(&mut world, |_| work.call((&actors, rounds)))?)))
}

fn plain(lua: Lua, actors: Vec<Value>, name: &str) -> Outcome<Contender> {
    let actors = lua.create_sequence_from(actors)?;
    let work = find_loop(&lua, name)?;
    Ok(Box::new(move |rounds| {
        let _open = &lua;
        Ok(work.call((&actors, rounds))?)
    }))
}

fn peer(style: Who, name: &str) -> Outcome<Contender> {
    let peer = Peer::new(style)?;
    let mut actors = Vec::new();
    for _ in 0..PARTY {
        let (actor, native) = peer.spawn_parts()?;
        native.borrow::<Actor>()?.parts().bag.replace(vec![1; BAG as usize]);
        actors.push(actor);
    }
    plain(peer.lua.clone(), actors, name)
}

fn bare(make: fn(&Bare, u64) -> Outcome<Vec<Value>>, name: &str) -> Outcome<Contender> {
    let bare = Bare::new();
    plain(bare.lua.clone(), make(&bare, PARTY)?, name)
}

#[cfg(feature = "luajit")]
fn ffi(name: &str) -> Outcome<Contender> {
    let (lua, actors) = crate::peers::ffi::actors(PARTY)?;
    plain(lua, actors, name)
}

/// A row in which Overlua and both peers run the loop that is named like it. `yields` is what one
/// object adds to the sum.
macro_rules! row {
    ($key:literal, $title:literal, yields $yields:expr $(, $(#[$only:meta])* ($who:expr, $build:expr))* $(,)?) => {
        Row {
            key: $key,
            title: $title,
            operations: PARTY,
            yields: $yields * PARTY as i64,
            sampling: Sampling::USUAL,
            contenders: &[
                (Who::Overlua, || overlua($key)),
                (Who::Userdata, || peer(Who::Userdata, $key)),
                (Who::Wrapper, || peer(Who::Wrapper, $key)),
                $($(#[$only])* ($who, $build)),*
            ],
        }
    };
}

/// Turns a row's figures from per object to per item of the object's list.
const fn per_item(row: Row, sampling: Sampling) -> Row {
    Row { operations: row.operations * BAG, yields: row.yields * BAG as i64, sampling, ..row }
}

const ONE_ROUND: Sampling = Sampling { states: 24, operations: PARTY * BAG };

/// Enough copies for several cycles of the collector in each state.
const MANY_ROUNDS: Sampling = Sampling { states: 6, operations: 20 * PARTY * BAG };

pub const ROWS: &[Row] = &[
    row!(
        "native_call", "Lua calls a native method", yields 3,
        (Who::MethodsOnly, || peer(Who::MethodsOnly, "native_call")),
        (Who::Bare, || bare(Bare::with_methods, "native_call")),
        #[cfg(feature = "luajit")] (Who::Ffi, || ffi("native_call")),
    ),
    row!(
        "property_read", "Lua reads an integer property", yields 2,
        (Who::MethodsOnly, || peer(Who::MethodsOnly, "getter_call")),
        (Who::Bare, || bare(Bare::with_properties, "property_read")),
        #[cfg(feature = "luajit")] (Who::Ffi, || ffi("property_read")),
    ),
    row!(
        "property_write", "Lua writes an integer property", yields 1,
        (Who::MethodsOnly, || peer(Who::MethodsOnly, "setter_call")),
        (Who::Bare, || bare(Bare::with_properties, "property_write")),
        #[cfg(feature = "luajit")] (Who::Ffi, || ffi("property_write")),
    ),
    row!(
        "script_field", "Lua reads and writes a script field", yields 1,
        (Who::Bare, || bare(Bare::with_scripts, "script_field")),
    ),
    row!(
        "script_call", "Lua calls a script method", yields 6,
        (Who::Bare, || bare(Bare::with_scripts, "script_call")),
    ),
    row!("string_read", "Lua reads a string property", yields 8),
    row!("string_write", "Lua writes a string property", yields 7),
    row!(
        "struct_read", "Lua reads `self.pos.x`", yields 4,
        #[cfg(feature = "luajit")] (Who::Ffi, || ffi("struct_read")),
    ),
    row!(
        "nested_write", "Lua writes `self.pos.y`", yields 1,
        #[cfg(feature = "luajit")] (Who::Ffi, || ffi("nested_write")),
    ),
    per_item(row!("list_read", "Lua reads a list of 64, per item", yields 1), ONE_ROUND),
    per_item(row!("list_copy", "Lua copies the list to a table, per item", yields 1), MANY_ROUNDS),
    per_item(row!("list_write", "Lua assigns a table to the list, per item", yields 1), ONE_ROUND),
];
