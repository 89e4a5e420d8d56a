//! Saving and loading scripted objects, beside hand-written `mlua` and serde.
//!
//! Both write CBOR with names and a checksum, into memory, and keep shared tables and cycles. The peer
//! knows its one class, and has no layers, timers, losses or canonical order.

use std::collections::HashMap;
use std::fmt;
use std::time::Instant;

use mlua::{AnyUserData, Lua, Table, UserData, Value};
use overlua::prelude::*;
use overlua::{MemorySource, Save};
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use twox_hash::XxHash64;

use crate::table::{head, line, number};
use crate::{Outcome, scaled};

const MODULE: &str = "return { Initialize = function(self)
    self.hits, self.mood, self.bag = 3, 'calm', { gold = 5, arrows = 20 }
end }";

/// Adds up what the objects in the list `all` have, whose values each side gives by `health`.
const SUM: &str = "local sum = 0
    for _, it in ipairs(all) do sum = sum + health(it) + it.hits + #it.mood + it.bag.gold + it.bag.arrows end
    return sum";
const SUM_OF_ONE: u64 = 100 + 3 + 4 + 5 + 20;

#[derive(Clone, Copy, Default, Reflect, Serialize, Deserialize)]
struct Pos {
    x: f32,
    y: f32,
}

#[derive(Class, Clone, Default, Serialize, Deserialize)]
#[class(module = "soldier")]
struct Soldier {
    #[property]
    name: String,
    #[property]
    health: i32,
    #[property]
    pos: Pos,
}

impl UserData for Soldier {}

fn soldier(number: u64) -> Soldier {
    Soldier {
        name: format!("soldier {number}"),
        health: 100,
        pos: Pos { x: number as f32, y: 0.5 },
    }
}

/// The nanoseconds of a save and of a load, and the bytes of the file.
type Figures = [f64; 3];

fn timed<R>(work: impl FnOnce() -> Outcome<R>) -> Outcome<(f64, R)> {
    let start = Instant::now();
    work().map(|result| (start.elapsed().as_nanos() as f64, result))
}

fn check(sum: u64, count: u64) -> Outcome<()> {
    if sum == count * SUM_OF_ONE {
        Ok(())
    } else {
        Err(format!("a load gave the sum {sum}").into())
    }
}

fn overlua(count: u64) -> Outcome<Figures> {
    let mut registry = Registry::new();
    registry.register::<Soldier>()?;
    let builder = Scripts::builder().source(MemorySource::new().with("soldier.lua", MODULE));
    let mut world = World::new(registry.clone());
    let scripts = builder.clone().attach(&mut world)?;
    (0..count).try_for_each(|number| world.spawn(soldier(number)).map(drop))?;
    let (saving, bytes) = timed(|| Ok(scripts.save(&mut world)?.to_bytes()?))?;
    drop((scripts, world));
    let (loading, (mut world, scripts)) = timed(|| {
        let save = Save::from_bytes(&bytes)?;
        let mut world = save.world(registry);
        let scripts = builder.attach(&mut world)?;
        _ = scripts.load(&mut world, &save)?;
        Ok((world, scripts))
    })?;
    let names =
        "local all, health = Native.Soldier.GetObjects(), function(it) return it.health end";
    check(scripts.eval(&mut world, &format!("{names} {SUM}"))?, count)?;
    Ok([saving, loading, bytes.len() as f64])
}

/// A Lua value in the peer's file.
enum Saved {
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(String),
    /// By its index among the file's tables.
    Table(u32),
}

impl Serialize for Saved {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Bool(value) => to.serialize_bool(*value),
            Self::Int(value) => to.serialize_i64(*value),
            Self::Float(value) => to.serialize_f64(*value),
            Self::Text(text) => to.serialize_str(text),
            Self::Table(index) => [index].serialize(to),
        }
    }
}

impl<'de> Deserialize<'de> for Saved {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(SavedVisitor)
    }
}

struct SavedVisitor;

impl<'de> Visitor<'de> for SavedVisitor {
    type Value = Saved;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a Lua value")
    }

    fn visit_bool<E>(self, value: bool) -> Result<Saved, E> {
        Ok(Saved::Bool(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Saved, E> {
        Ok(Saved::Int(value))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Saved, E> {
        Ok(Saved::Int(value as i64))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Saved, E> {
        Ok(Saved::Float(value))
    }

    fn visit_str<E>(self, text: &str) -> Result<Saved, E> {
        Ok(Saved::Text(text.into()))
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut items: A) -> Result<Saved, A::Error> {
        items.next_element()?.map(Saved::Table).ok_or_else(|| de::Error::custom("no index"))
    }
}

/// The keys and values of a table, as a map.
struct Entries(Vec<(Saved, Saved)>);

impl Serialize for Entries {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

impl<'de> Deserialize<'de> for Entries {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Entries {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a table")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(entry) = map.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}

#[derive(Serialize, Deserialize)]
struct PeerObject {
    properties: Soldier,
    fields: Entries,
}

#[derive(Serialize, Deserialize)]
struct PeerFile {
    objects: Vec<PeerObject>,
    tables: Vec<Entries>,
}

/// The tables that the peer has met. They wait in a Lua list, as `mlua` limits its references.
struct Met {
    indexes: HashMap<usize, u32>,
    list: Table,
}

impl Met {
    fn value(&mut self, value: Value) -> mlua::Result<Saved> {
        Ok(match value {
            Value::Boolean(value) => Saved::Bool(value),
            Value::Integer(value) => Saved::Int(value),
            Value::Number(value) => Saved::Float(value),
            Value::String(text) => Saved::Text(text.to_str()?.to_owned()),
            Value::Table(table) => {
                let next = self.indexes.len() as u32;
                let index = *self.indexes.entry(table.to_pointer().addr()).or_insert(next);
                if index == next {
                    self.list.raw_set(index + 1, table)?;
                }
                Saved::Table(index)
            }
            _ => return Err(mlua::Error::runtime("this cannot be saved")),
        })
    }

    /// The entries of a table, apart from a wrapper's userdata.
    fn entries(&mut self, table: &Table) -> mlua::Result<Entries> {
        let mut entries = Vec::new();
        table.for_each(|key: Value, value: Value| {
            if !value.is_userdata() {
                entries.push((self.value(key)?, self.value(value)?));
            }
            Ok(())
        })?;
        Ok(Entries(entries))
    }
}

/// Each object is a table of script fields, with its userdata under the key 1.
fn peer_save(lua: &Lua, all: &Table) -> Outcome<Vec<u8>> {
    let mut met = Met { indexes: HashMap::new(), list: lua.create_table()? };
    let mut file = PeerFile { objects: Vec::new(), tables: Vec::new() };
    for wrapper in all.sequence_values::<Table>() {
        let wrapper = wrapper?;
        let properties = wrapper.raw_get::<AnyUserData>(1)?.borrow::<Soldier>()?.clone();
        file.objects.push(PeerObject { properties, fields: met.entries(&wrapper)? });
    }
    while file.tables.len() < met.indexes.len() {
        let table = met.list.raw_get(file.tables.len() + 1)?;
        file.tables.push(met.entries(&table)?);
    }
    let mut bytes = minicbor_serde::to_vec(&file)?;
    bytes.extend(XxHash64::oneshot(0, &bytes).to_le_bytes());
    Ok(bytes)
}

fn peer_load(bytes: &[u8]) -> Outcome<(Lua, Table)> {
    let (body, checksum) = bytes.split_last_chunk().ok_or("the file is cut short")?;
    if XxHash64::oneshot(0, body) != u64::from_le_bytes(*checksum) {
        return Err("the file is damaged".into());
    }
    let file: PeerFile = minicbor_serde::from_slice(body)?;
    let lua = Lua::new();
    lua.gc_stop();
    let tables = lua.create_table_with_capacity(file.tables.len(), 0)?;
    for entries in &file.tables {
        tables.raw_push(lua.create_table_with_capacity(0, entries.0.len())?)?;
    }
    let value = |saved: &Saved| match saved {
        Saved::Bool(value) => Ok(Value::Boolean(*value)),
        Saved::Int(value) => Ok(Value::Integer(*value)),
        Saved::Float(value) => Ok(Value::Number(*value)),
        Saved::Text(text) => lua.create_string(text).map(Value::String),
        Saved::Table(index) => tables.raw_get(index + 1),
    };
    let fill = |table: &Table, entries: &Entries| {
        entries.0.iter().try_for_each(|(key, item)| table.raw_set(value(key)?, value(item)?))
    };
    for (entries, position) in file.tables.iter().zip(1..) {
        fill(&tables.raw_get::<Table>(position)?, entries)?;
    }
    let all = lua.create_table_with_capacity(file.objects.len(), 0)?;
    let metatable = lua.create_table()?;
    for PeerObject { properties, fields } in file.objects {
        let wrapper = lua.create_table_with_capacity(1, fields.0.len())?;
        wrapper.raw_set(1, properties)?;
        fill(&wrapper, &fields)?;
        wrapper.set_metatable(Some(metatable.clone()))?;
        all.raw_push(wrapper)?;
    }
    lua.gc_restart();
    Ok((lua, all))
}

fn peer(count: u64) -> Outcome<Figures> {
    let lua = Lua::new();
    let initialize: mlua::Function = lua.load(MODULE).eval::<Table>()?.get("Initialize")?;
    let all = lua.create_table()?;
    for number in 0..count {
        let wrapper = lua.create_sequence_from([soldier(number)])?;
        initialize.call::<()>(&wrapper)?;
        all.raw_push(wrapper)?;
    }
    let (saving, bytes) = timed(|| peer_save(&lua, &all))?;
    drop((initialize, all, lua));
    let (loading, (lua, all)) = timed(|| peer_load(&bytes))?;
    let health = lua.create_function(|_, it: Table| {
        Ok(it.raw_get::<AnyUserData>(1)?.borrow::<Soldier>()?.health)
    })?;
    check(lua.load(format!("local all, health = ... {SUM}")).call((all, health))?, count)?;
    Ok([saving, loading, bytes.len() as f64])
}

/// The best of three for each size.
pub fn report() -> Outcome<()> {
    let best = |contender: fn(u64) -> Outcome<Figures>, count| -> Outcome<Figures> {
        let mut best = [f64::INFINITY; 3];
        for _ in 0..if cfg!(debug_assertions) { 1 } else { 3 } {
            let figures = contender(count)?;
            best = [0, 1, 2].map(|at| best[at].min(figures[at] / count as f64));
        }
        Ok(best)
    };
    head(&["Saves, per scripted object", "Overlua", "Peer", "Ratio"]);
    for (size, count) in [("100,000", 100_000), ("1,000,000", 1_000_000)] {
        let own = best(overlua, scaled(count))?;
        let other = best(peer, scaled(count))?;
        for (at, title) in ["Nanoseconds to save", "Nanoseconds to load", "Bytes in the file"]
            .into_iter()
            .enumerate()
        {
            let cells =
                [number(own[at]), number(other[at]), format!("{:.2}×", other[at] / own[at])];
            line(&format!("{title}, among {size}"), &cells);
        }
    }
    Ok(())
}
