//! Giving tables and their objects what their layers declare, after a change of layers.
//!
//! Everything that can fail comes first, so an error leaves all objects as they were.

use std::rc::Rc;

use mlua::Value;
use overlua_override::__private::{Group, LayerSource, Layers, Target};
use overlua_reflect::__private::{Data, Declarations, ErrorExt, Table, WorldInternals};
use overlua_reflect::{Error, ErrorKind, Handle, Result, World};
use rustc_hash::FxHashMap;

use super::declaration::invalid;
use super::derive::Derivation;
use super::memory::check_limit;
use crate::binding::{Binder, Module};
use crate::vm::{OrError, Part};

/// How often the defaults are worked out again because their own functions have changed layers.
const MOST_PASSES: usize = 4;

/// Follows a change of the layers under `target`, or anywhere. `added` is what it has attached.
#[inline]
pub(crate) fn declare(
    binder: &Binder,
    world: &mut World,
    target: Option<Target>,
    added: Option<&Rc<dyn LayerSource>>,
) -> Result<()> {
    if !binder.content.is_used.get() || !binder.vm().is_open() {
        return Ok(());
    }
    match target {
        Some(Target::Object(object)) => declare_object(binder, world, object, added),
        Some(Target::Class(class)) => declare_classes(binder, world, Some(class), added),
        None => declare_classes(binder, world, None, added),
    }
}

fn indexes(all: Option<&Declarations>) -> impl Iterator<Item = usize> {
    all.into_iter().flat_map(|all| &all.properties).map(|(property, _)| *property.index)
}

/// Whether the objects of a table must be visited, to get new values or new declarations.
fn differs(table: &Table, new: Option<&Declarations>) -> bool {
    let addresses = |all: Option<&Declarations>| {
        Vec::from_iter(
            all.into_iter().flat_map(|all| &all.properties).map(|(it, _)| Rc::as_ptr(it)),
        )
    };
    addresses(table.declarations().as_deref()) != addresses(new)
}

/// Replaces a table's declarations. Its objects must then go through [`follow`].
fn replace(binder: &Binder, table: &Table, new: Option<Rc<Declarations>>) {
    if !indexes(table.declarations().as_deref()).eq(indexes(new.as_deref())) {
        binder.shapes.forget(binder.vm(), table);
    }
    table.set_declarations(new);
}

fn follow(binder: &Binder, world: &mut World, object: Handle) {
    world.find(object).inspect(|object| binder.shapes.set_metatable(binder.vm(), object));
    world.follow_declarations(object, &mut |property, error| {
        binder.content.note_lost(property, error)
    });
}

/// Gives a table of objects with layers of their own its declarations, unless it has them.
pub(crate) fn declare_table(
    binder: &Binder,
    world: &mut World,
    table: &Rc<Table>,
    added: Option<&Rc<dyn LayerSource>>,
) -> Result<()> {
    if !binder.content.is_used.get() || Rc::ptr_eq(table, &world.class_table(table.class_id())) {
        return Ok(());
    }
    let new = Derivation::new(binder, world, added).of_table(world, table)?;
    if table.declarations().is_some() || new.is_none() {
        return Ok(());
    }
    // Lua may have seen its objects already, as when a file that is being reloaded adds a layer.
    let has_shape = Group::of(table).script().borrow().is_some();
    replace(binder, table, new);
    let objects =
        world.live_objects().take_while(|_| has_shape).filter(|it| Rc::ptr_eq(&it.table(), table));
    for object in Vec::from_iter(objects.map(|object| object.handle(world.id()))) {
        follow(binder, world, object);
    }
    Ok(())
}

fn declare_object(
    binder: &Binder,
    world: &mut World,
    object: Handle,
    added: Option<&Rc<dyn LayerSource>>,
) -> Result<()> {
    let Some(table) = world.find(object).map(|object| object.table()) else { return Ok(()) };
    declare_table(binder, world, &table, added)?;
    if let Some(all) = table.declarations() {
        check_script_fields(binder, world, object, &all)?;
    }
    follow(binder, world, object);
    Ok(())
}

fn declare_classes(
    binder: &Binder,
    world: &mut World,
    root: Option<usize>,
    added: Option<&Rc<dyn LayerSource>>,
) -> Result<()> {
    let content = &binder.content;
    for _ in 0..MOST_PASSES {
        let generation = content.generation.get();
        let mut derivation = Derivation::new(binder, world, added);
        let catalog = world.catalog();
        let mut classes = root.map_or_else(|| catalog.all(), |root| catalog.under(root));
        classes.sort_by_cached_key(|class| catalog.depth(*class));
        classes.into_iter().try_for_each(|class| derivation.add_class(world, class))?;
        if generation == content.generation.get() {
            content.generation.set(generation + 1);
            return commit(binder, world, root, derivation);
        }
    }
    Err(Error::new(ErrorKind::Recursion, "the functions among `defaults` keep changing layers"))
}

/// This runs no script.
fn commit(
    binder: &Binder,
    world: &mut World,
    root: Option<usize>,
    derivation: Derivation<'_>,
) -> Result<()> {
    let mut updates = Vec::new();
    let mut visited = FxHashMap::default();
    for table in Layers::of(world).tables_under(world, root) {
        let new = derivation.of_table(world, &table)?;
        if Layers::may_have_objects(&table) && differs(&table, new.as_deref()) {
            visited.insert(Rc::as_ptr(&table), new.clone());
        }
        updates.push((table, new));
    }
    let mut objects = Vec::new();
    let mut bytes = FxHashMap::<&str, usize>::default();
    for object in world.live_objects().take_while(|_| !visited.is_empty()) {
        let Some(new) = visited.get(&Rc::as_ptr(&object.table())) else { continue };
        let object = object.handle(world.id());
        objects.push(object);
        let Some(new) = new else { continue };
        check_script_fields(binder, world, object, new)?;
        let is_joining = |index| {
            indexes(Some(new)).any(|it| it == index) && world.property(object, index).is_err()
        };
        for (_, owner, size) in new.sizes.iter().filter(|(index, ..)| is_joining(*index)) {
            *bytes.entry(owner).or_default() += size;
        }
    }
    bytes.into_iter().try_for_each(|(owner, bytes)| check_limit(binder, owner, bytes))?;

    derivation.prove();
    let charges = derivation.classes.into_iter().map(|(class, (_, charges))| (class, charges));
    binder.content.memory.of_classes.borrow_mut().extend(charges);
    updates.into_iter().for_each(|(table, new)| replace(binder, &table, new));
    for object in &objects {
        world.find(*object).inspect(|object| binder.shapes.set_metatable(binder.vm(), object));
    }
    objects.into_iter().for_each(|object| follow(binder, world, object));
    Ok(())
}

/// Refuses a property that a script field of an object would hide.
fn check_script_fields(
    binder: &Binder,
    world: &World,
    object: Handle,
    new: &Declarations,
) -> Result<()> {
    let found = world.object(object)?;
    let mut joining = new
        .properties
        .iter()
        .filter(|(it, _)| world.property(object, *it.index).is_err())
        .peekable();
    if binder.converter().objects().anchor_index(found).is_none() || joining.peek().is_none() {
        return Ok(());
    }
    let Value::Table(fields) = binder.converter().to_lua(world, Data::Object(object))? else {
        return Ok(());
    };
    for (property, _) in joining {
        let name = &*property.name;
        if fields.raw_get::<Value>(name).or_error()?.is_nil() {
            continue;
        }
        let error = invalid(format!(
            "the property `{name}` is in use as a script field of {}; rename it",
            world.label(object)
        ));
        let stack = Group::of(&found.table()).stack();
        for module in stack.attached().iter().filter_map(Module::of) {
            if let Some(own) =
                module.declaration().filter(|own| own.properties.iter().any(|it| it.name == name))
            {
                return Err(own.locate(&module, &["properties", name], error));
            }
        }
        return Err(error);
    }
    Ok(())
}
