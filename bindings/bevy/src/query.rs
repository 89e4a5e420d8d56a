//! `overlua.Query`.

use bevy_ecs::entity::Entity;
use overlua::mlua::{self, Function, Lua, Value, Variadic};
use overlua::{Error, Result, Scripts, World};

use crate::components::Named;
use crate::ecs::{Ecs, ecs_mut};
use crate::entities::{EntityObject, Object, object_of};

const MOST_COMPONENTS: usize = 16;
const ITERATOR: &str = "overlua-bevy query";

/// What a query needs to know of each named component.
pub(crate) struct Queries(Vec<Column>);

struct Column {
    type_name: &'static str,
    property: &'static str,
    holders: fn(&mut Ecs) -> Vec<Entity>,
}

impl Queries {
    pub(crate) fn new(components: &[Named<EntityObject>]) -> Self {
        let column = |&Named { type_name, property, holders, .. }: &Named<EntityObject>| Column {
            type_name,
            property,
            holders,
        };
        Self(components.iter().map(column).collect())
    }

    /// The iterator over the entities that have all these components.
    pub(crate) fn start(&self, lua: &Lua, types: Variadic<Value>) -> mlua::Result<Function> {
        if !(1..=MOST_COMPONENTS).contains(&types.len()) {
            let message = format!("takes 1 to {MOST_COMPONENTS} components, got {}", types.len());
            return Err(mlua::Error::runtime(message));
        }
        let columns = types.iter().zip(1..).map(|(of, place)| self.column(of, place));
        let columns = columns.collect::<mlua::Result<Vec<_>>>()?;
        let objects = Scripts::with_world(lua, |scripts, world| {
            let objects = objects(world, &columns)?;
            scripts.to_lua(world, objects)
        })?;
        let names: Vec<_> = columns.iter().map(|column| column.property).collect();
        iterator(lua)?.call((objects, names))
    }

    fn column(&self, of: &Value, place: usize) -> mlua::Result<&Column> {
        // A type under `Native` prints as its name.
        let name = of.to_string()?;
        self.0.iter().find(|column| column.type_name == name).ok_or_else(|| {
            let shown: String = name.chars().take(60).collect();
            let message = format!(
                "Query: argument {place} must be a component that the game has named, such as \
                 `Native.Health`, got {shown}"
            );
            mlua::Error::external(Error::custom(message))
        })
    }
}

/// The objects of the entities that have the rarest of the columns. The iterator checks the others.
fn objects(world: &mut World, columns: &[&Column]) -> Result<Vec<Object>> {
    let ecs = ecs_mut(world)?;
    let rarest = columns.iter().map(|column| (column.holders)(ecs)).min_by_key(Vec::len);
    rarest.into_iter().flatten().map(|entity| object_of(world, entity)).collect()
}

fn iterator(lua: &Lua) -> mlua::Result<Function> {
    if let Some(known) = lua.named_registry_value(ITERATOR)? {
        return Ok(known);
    }
    let new: Function = lua.load(include_str!("query.lua")).set_name("=overlua.Query").eval()?;
    lua.set_named_registry_value(ITERATOR, &new)?;
    Ok(new)
}
