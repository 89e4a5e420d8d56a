//! `overlua.Query`.

use bevy_ecs::component::ComponentId;
use bevy_ecs::entity::Entity;
use bevy_ecs::query::QueryBuilder;
use overlua::mlua::{self, Function, Lua, Value, Variadic};
use overlua::{Error, Result, Scripts, World};

use crate::components::Named;
use crate::ecs::{Ecs, ecs_mut};
use crate::entities::{EntityObject, Links, Object, object_of};

const MOST_COMPONENTS: usize = 16;
const ITERATOR: &str = "overlua-bevy query";

/// What a query needs to know of each named component.
pub(crate) struct Queries(Vec<Column>);

struct Column {
    type_name: &'static str,
    property: &'static str,
    component_id: fn(&mut Ecs) -> ComponentId,
}

impl Queries {
    pub(crate) fn new(components: &[Named<EntityObject>]) -> Self {
        let column = |named: &Named<EntityObject>| Column {
            type_name: named.type_name,
            property: named.property,
            component_id: named.component_id,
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
        let name = if of.is_string() { "a string".into() } else { of.to_string()? };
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

/// The objects of the entities that have all the columns now, as a query of Bevy's finds them.
fn objects(world: &mut World, columns: &[&Column]) -> Result<Vec<Object>> {
    let ecs = ecs_mut(world)?;
    let mut builder = QueryBuilder::<Entity>::new(ecs);
    for column in columns {
        let id = (column.component_id)(builder.world_mut());
        builder.with_id(id);
    }
    let entities: Vec<_> = builder.build().iter(ecs).collect();
    let links = Links::of(world)?.clone();
    let mut objects = Vec::with_capacity(entities.len());
    for entity in entities {
        objects.push(links.find(entity).map_or_else(|| object_of(world, entity), Ok)?);
    }
    Ok(objects)
}

fn iterator(lua: &Lua) -> mlua::Result<Function> {
    if let Some(known) = lua.named_registry_value(ITERATOR)? {
        return Ok(known);
    }
    let new: Function = lua.load(include_str!("query.lua")).set_name("=overlua.Query").eval()?;
    lua.set_named_registry_value(ITERATOR, &new)?;
    Ok(new)
}
