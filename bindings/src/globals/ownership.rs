//! The methods by which scripts end objects and arrange the ownership tree.

use overlua_reflect::__private::{Data, ErrorExt, WorldInternals};
use overlua_reflect::{Handle, Result, World};

use super::Globals;
use super::methods::{Method, refuse_host_only};
use crate::calls::Call;
use crate::vm::OrError;

pub(super) const METHODS: &[(&str, Method)] = &[
    ("Destroy", |_, _, world, object| {
        refuse_host_only_within(world, object, "destroy")?;
        world.destroy(object)
    }),
    ("QueueDestroy", |_, _, world, object| {
        refuse_host_only_within(world, object, "destroy")?;
        world.queue_destroy(object)
    }),
    ("GetParent", |_, call, world, object| call.give(world, world.parent(object)?)),
    ("SetParent", set_parent),
    ("GetChildren", get_children),
    ("FindChild", |_, call, world, object| {
        let name: String = call.argument(1, "FindChild: the name", world)?;
        call.give(world, world.find_child(object, &name)?)
    }),
    ("GetTag", |_, call, world, object| call.give(world, world.tag(object).map(str::to_owned))),
];

/// Descendants count too, since they end with the object and move with it.
fn refuse_host_only_within(world: &World, object: Handle, verb: &str) -> Result<()> {
    let Some(guarded) = world.host_only_within(object)? else { return Ok(()) };
    refuse_host_only(world.class_of(guarded)?, verb).map_err(|error| {
        if guarded == object {
            return error;
        }
        error.note(format_args!(", and {} owns one", world.label(object)))
    })
}

fn set_parent(_: &Globals, call: &Call<'_>, world: &mut World, object: Handle) -> Result<()> {
    let parent: Option<Handle> = call.argument(1, "SetParent: the parent", world)?;
    refuse_host_only_within(world, object, "reparent")?;
    match parent {
        Some(parent) => world.set_parent(object, parent),
        None => world.remove_parent(object),
    }
}

fn get_children(_: &Globals, call: &Call<'_>, world: &mut World, object: Handle) -> Result<()> {
    let list = call.vm().table()?;
    for child in world.children(object)? {
        list.raw_push(call.converter().to_lua(world, Data::Object(child))?).or_error()?;
    }
    call.give_value(list)
}
