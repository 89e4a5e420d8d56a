//! The rows whose loop is in Lua.

use mlua::{Function, Lua, Table, Value};

use crate::Outcome;
use crate::game::{BAG, Game, Unit};
use crate::measure::{Contender, Row, Who};
use crate::peers::bare::Bare;
use crate::peers::handwritten::{Actor, Peer};

fn find_loop(lua: &Lua, name: &str) -> Outcome<Function> {
    let loops: Table = lua.load(include_str!("../../lua/loops.lua")).eval()?;
    Ok(loops.get(name)?)
}

fn overlua(name: &str) -> Outcome<Contender> {
    let Game { mut world, scripts } = Game::bound("actor")?;
    let actor = world.spawn(Unit { bag: vec![1; BAG as usize], ..Unit::default() })?;
    let (actor, work) = (scripts.to_lua(&world, actor)?, find_loop(scripts.lua(), name)?);
    Ok(Box::new(move |rounds| Ok(scripts.with_lua(&mut world, |_| work.call((&actor, rounds)))?)))
}

fn plain(lua: Lua, actor: Value, name: &str) -> Outcome<Contender> {
    let work = find_loop(&lua, name)?;
    Ok(Box::new(move |rounds| {
        let _open = &lua;
        Ok(work.call((&actor, rounds))?)
    }))
}

fn peer(style: Who, name: &str) -> Outcome<Contender> {
    let peer = Peer::new(style)?;
    let (actor, native) = peer.spawn_parts()?;
    native.borrow::<Actor>()?.parts().bag.replace(vec![1; BAG as usize]);
    plain(peer.lua.clone(), actor, name)
}

/// How many objects take turns.
const PARTY: u64 = 100;

fn overlua_party(name: &str) -> Outcome<Contender> {
    let mut game = Game::bound("actor")?;
    let actors = game.spawn(PARTY)?;
    let Game { mut world, scripts } = game;
    let actors = actors.into_iter().map(|actor| scripts.to_lua(&world, actor));
    let actors = scripts.lua().create_sequence_from(actors.collect::<Result<Vec<_>, _>>()?)?;
    let work = find_loop(scripts.lua(), name)?;
    Ok(Box::new(move |rounds| Ok(scripts.with_lua(&mut world, |_| work.call((&actors, rounds)))?)))
}

fn peer_party(style: Who, name: &str) -> Outcome<Contender> {
    let peer = Peer::new(style)?;
    let actors = peer.lua.create_sequence_from(peer.crowd(PARTY)?)?;
    plain(peer.lua.clone(), Value::Table(actors), name)
}

fn bare(make: fn(&Bare) -> Outcome<Value>, name: &str) -> Outcome<Contender> {
    let bare = Bare::new();
    plain(bare.lua.clone(), make(&bare)?, name)
}

/// A row in which Overlua and both peers run the loop that is named like it.
macro_rules! row {
    ($key:literal, $title:literal, yields $yields:expr, target $target:expr $(, $more:expr)* $(,)?) => {
        Row {
            key: $key,
            title: $title,
            operations: 1,
            yields: $yields,
            target: Some($target),
            contenders: &[
                (Who::Overlua, || overlua($key)),
                (Who::Userdata, || peer(Who::Userdata, $key)),
                (Who::Wrapper, || peer(Who::Wrapper, $key)),
                $($more),*
            ],
        }
    };
}

/// The same for a loop over a party.
macro_rules! party_row {
    ($key:literal, $title:literal, yields $yields:expr) => {
        Row {
            key: $key,
            title: $title,
            operations: PARTY,
            yields: $yields * PARTY as i64,
            target: None,
            contenders: &[
                (Who::Overlua, || overlua_party($key)),
                (Who::Userdata, || peer_party(Who::Userdata, $key)),
                (Who::Wrapper, || peer_party(Who::Wrapper, $key)),
            ],
        }
    };
}

const fn per_item(row: Row) -> Row {
    Row { operations: BAG, yields: row.yields * BAG as i64, ..row }
}

pub const ROWS: &[Row] = &[
    row!(
        "native_call", "Lua calls a native method", yields 3, target 2.5,
        (Who::MethodsOnly, || peer(Who::MethodsOnly, "native_call")),
        (Who::Bare, || bare(Bare::with_methods, "native_call")),
    ),
    party_row!("native_turns", "The same on 100 objects in turn", yields 3),
    row!(
        "property_read", "Lua reads an integer property", yields 2, target 2.2,
        (Who::MethodsOnly, || peer(Who::MethodsOnly, "getter_call")),
        (Who::Bare, || bare(Bare::with_properties, "property_read")),
    ),
    row!(
        "property_write", "Lua writes an integer property", yields 1, target 2.2,
        (Who::MethodsOnly, || peer(Who::MethodsOnly, "setter_call")),
        (Who::Bare, || bare(Bare::with_properties, "property_write")),
    ),
    row!(
        "script_field", "Lua reads and writes a script field", yields 1, target 1.0 / 1.1,
        (Who::Bare, || bare(Bare::with_scripts, "script_field")),
    ),
    row!(
        "script_call", "Lua calls a script method", yields 6, target 1.5,
        (Who::Bare, || bare(Bare::with_scripts, "script_call")),
    ),
    party_row!("script_turns", "The same on 100 objects in turn", yields 6),
    row!("string_read", "Lua reads a string property", yields 8, target 1.0),
    row!("string_write", "Lua writes a string property", yields 7, target 1.0),
    row!("struct_read", "Lua reads `self.pos.x`", yields 4, target 1.0),
    row!("nested_write", "Lua writes `self.pos.y`", yields 1, target 1.0),
    per_item(row!("list_read", "Lua reads a list of 1,024, per item", yields 1, target 1.0)),
    per_item(row!("list_copy", "Lua copies it to a table, per item", yields 1, target 1.0)),
    per_item(row!("list_write", "Lua assigns a table to it, per item", yields 1, target 1.0)),
];
