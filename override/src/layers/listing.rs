//! Who overrides what.

use std::fmt;

use overlua_reflect::__private::{Table, WorldInternals};
use overlua_reflect::{Handle, Kind, Result, World};

use super::{Group, Target};
use crate::source::SourceId;
use crate::stack::{LayerKind, Placed};

/// One layer's definition of one function, for one class.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Override {
    class: &'static str,
    function: &'static str,
    layer: String,
    owner: Option<String>,
    kind: LayerKind,
    priority: i32,
}

impl Override {
    /// The class whose objects it applies to.
    pub fn class(&self) -> &str {
        self.class
    }

    /// The function that it takes the place of.
    pub fn function(&self) -> &str {
        self.function
    }

    /// The name of the module or Rust layer that defines it.
    pub fn layer(&self) -> &str {
        &self.layer
    }

    /// The mod that the layer belongs to, or `None` for the host.
    pub fn owner(&self) -> Option<&str> {
        self.owner.as_deref()
    }

    /// How the layer came to apply.
    pub fn kind(&self) -> LayerKind {
        self.kind
    }

    /// The priority of a patch, and zero for a module.
    pub fn priority(&self) -> i32 {
        self.priority
    }
}

impl fmt::Display for Override {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{} by {}", self.class, self.function, self.layer)
    }
}

/// Lists the overrides that are in force in a [`World`].
///
/// A list goes by class and function in the order of declaration, and then from the top layer down.
pub trait WorldOverrides: sealed::Sealed {
    /// The overrides on every class, without the layers of single objects.
    fn overrides(&self) -> Vec<Override>;

    /// The overrides that calls on one object go through.
    fn overrides_on(&self, object: Handle<impl Kind>) -> Result<Vec<Override>>;
}

mod sealed {
    pub trait Sealed {}
    impl Sealed for overlua_reflect::World {}
}

impl WorldOverrides for World {
    fn overrides(&self) -> Vec<Override> {
        of_classes(self, &|_| true)
    }

    fn overrides_on(&self, object: Handle<impl Kind>) -> Result<Vec<Override>> {
        Ok(of_table(self, &self.object(object.erase())?.table(), &|_| true))
    }
}

pub(crate) fn of_layer(
    world: &World,
    target: Target,
    kind: LayerKind,
    source: SourceId,
) -> Vec<Override> {
    let from = |class| move |p: &Placed| (p.class, p.place.kind, p.via) == (class, kind, source);
    match target {
        Target::Class(class) => of_classes(world, &from(Some(class))),
        Target::Object(object) => world
            .object(object)
            .map(|object| of_table(world, &object.table(), &from(None)))
            .unwrap_or_default(),
    }
}

fn of_classes(world: &World, wanted: &dyn Fn(&Placed) -> bool) -> Vec<Override> {
    let tables = world.catalog().all().into_iter().map(|class| world.class_table(class));
    tables.flat_map(|table| of_table(world, &table, wanted)).collect()
}

fn of_table(world: &World, table: &Table, wanted: &dyn Fn(&Placed) -> bool) -> Vec<Override> {
    let stack = Group::of(table).stack();
    let mut all = Vec::new();
    for function in table.class().functions() {
        let links = function.slot().map_or(&[][..], |slot| stack.links(slot));
        all.extend(links.iter().map(|link| &link.placed).filter(|placed| wanted(placed)).map(
            |placed| Override {
                class: world.catalog().name(table.class_id()),
                function: function.name(),
                layer: placed.source.name().into(),
                owner: placed.source.owner().map(Into::into),
                kind: placed.place.kind,
                priority: placed.place.priority,
            },
        ));
    }
    all
}
