//! Why an object is alive.

use std::collections::VecDeque;
use std::fmt;

use rustc_hash::FxHashMap;

use super::{Lifetime, Marks};
use crate::error::Result;
use crate::types::Tracer;
use crate::world::object::Object;
use crate::world::{Handle, World};

/// What holds the first object on a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Holder {
    /// The world: the object is owned and has no parent.
    World,
    /// A [`Root`](crate::Root).
    Root,
    /// A [`Shared`](crate::Shared) that is not in a property.
    Shared,
    /// A call in progress on the object.
    Call,
    /// A script.
    Script,
    /// Nothing: a flush or a collection will end it.
    Nothing,
    /// Only a cycle through a [`Shared`](crate::Shared), which no flush or collection ends.
    Cycle,
}

impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::World => "the world",
            Self::Root => "a Root",
            Self::Shared => "a Shared",
            Self::Call => "a call",
            Self::Script => "a script",
            Self::Nothing => "nothing",
            Self::Cycle => "a cycle of Shared",
        })
    }
}

/// A shortest path to an object from what keeps it alive.
///
/// It prints as `the world -> Zone#1 (child) -> Goblin#2.target -> Item#7`, or as
/// `a script, at _G.cache[2] -> Item#7`.
#[derive(Clone, Debug)]
pub struct Retention {
    holder: Holder,
    path: Vec<Handle>,
    text: String,
}

impl Retention {
    /// What holds the first object.
    pub fn holder(&self) -> Holder {
        self.holder
    }

    /// Each object holds the next, and the last is the one that was asked about.
    pub fn path(&self) -> &[Handle] {
        &self.path
    }
}

impl fmt::Display for Retention {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[derive(Clone, Copy)]
struct Arrival {
    holder: Holder,
    /// The slot of the object before, and its property; none for a parent.
    from: Option<(u32, Option<usize>)>,
}

/// A breadth-first search from every holder, the surest first.
pub(super) struct Paths<'w> {
    world: &'w World,
    arrivals: Vec<Option<Arrival>>,
    /// By slot, the managed object that a handle to it keeps: itself or an ancestor.
    kept: Vec<Option<&'w Object>>,
    /// By slot, how a script holds the object.
    routes: FxHashMap<u32, String>,
}

/// Calls a closure with each reference, and whether it is a `Shared`.
struct Visit<F>(F);

impl<F: FnMut(Handle, bool)> Tracer for Visit<F> {
    fn handle(&mut self, handle: Handle) {
        self.0(handle, false);
    }

    fn shared(&mut self, handle: Handle) {
        self.0(handle, true);
    }
}

impl<'w> Paths<'w> {
    pub(super) fn search(world: &'w World) -> Result<Self> {
        let mut kept = vec![None; world.store.slot_count()];
        for top in world.store.iter().filter(|object| object.lifetime() == Lifetime::Managed) {
            world.subtree(top).for_each(|object| kept[object.slot() as usize] = Some(top));
        }
        let mut paths =
            Self { world, arrivals: vec![None; kept.len()], kept, routes: FxHashMap::default() };
        let in_properties = paths.count_shared_properties();
        let mut marks = Marks::from_roots(world);
        marks.routes = Some(FxHashMap::default());
        marks.ask_scripts()?;
        let routes = marks.routes.take().into_iter().flatten();
        let top = |slot: u32| paths.kept[slot as usize].map_or(slot, |top| top.slot());
        let routes: FxHashMap<_, _> = routes.map(|(slot, route)| (top(slot), route)).collect();
        let garbage = |object: &Object| marks.is_unreached(object.handle(world.id));
        paths.spread(|object| match (object.lifetime(), world.holders(object)) {
            (Lifetime::Owned, _) => {
                world.lifetimes.links.parent(object.slot()).is_none().then_some(Holder::World)
            }
            (Lifetime::Managed, 1..) => Some(Holder::Root),
            (_, all) if all > in_properties[object.slot() as usize] => Some(Holder::Shared),
            _ => object.is_pinned().then_some(Holder::Call),
        });
        paths.spread(|object| routes.contains_key(&object.slot()).then_some(Holder::Script));
        paths.spread(|object| {
            let unheld = object.lifetime() == Lifetime::Counted && world.holders(object) == 0;
            (unheld || object.lifetime() == Lifetime::Managed && garbage(object))
                .then_some(Holder::Nothing)
        });
        paths.spread(|object| (object.lifetime() == Lifetime::Counted).then_some(Holder::Cycle));
        paths.spread(|_| Some(Holder::Cycle));
        Ok(Self { routes, ..paths })
    }

    /// By slot, how many properties hold the object through a `Shared`.
    fn count_shared_properties(&self) -> Vec<usize> {
        let mut counts = vec![0; self.arrivals.len()];
        for object in self.world.store.iter() {
            self.each_edge(object, |target, property| {
                if property.is_some() && target.lifetime() == Lifetime::Counted {
                    counts[target.slot() as usize] += 1;
                }
            });
        }
        counts
    }

    /// Visits what `object` keeps alive, with the property through which it does.
    fn each_edge(&self, object: &Object, mut visit: impl FnMut(&'w Object, Option<usize>)) {
        let world = self.world;
        world.children_of(object).for_each(|child| visit(child, None));
        let rust = object.class().properties().map(|property| property.is_weak()).enumerate();
        let declared = world.declared_values(object.handle(world.id)).iter();
        for (index, is_weak) in rust.chain(declared.map(|value| (value.index(), false))) {
            let Ok(value) = world.property(object.handle(world.id), index) else { continue };
            value.trace_into(&mut Visit(|handle, shared| {
                let Some(target) = world.find(handle) else { return };
                let traced = self.kept[target.slot() as usize].filter(|_| !is_weak);
                if let Some(target) = if shared { Some(target) } else { traced } {
                    visit(target, Some(index));
                }
            }));
        }
    }

    fn spread(&mut self, holder_of: impl Fn(&Object) -> Option<Holder>) {
        let mut queue = VecDeque::new();
        for object in self.world.store.iter() {
            let arrival = &mut self.arrivals[object.slot() as usize];
            if arrival.is_none()
                && let Some(holder) = holder_of(object)
            {
                *arrival = Some(Arrival { holder, from: None });
                queue.push_back((object, holder));
            }
        }
        let mut edges = Vec::new();
        while let Some((object, holder)) = queue.pop_front() {
            self.each_edge(object, |target, property| edges.push((target, property)));
            for (target, property) in edges.drain(..) {
                let arrival = &mut self.arrivals[target.slot() as usize];
                if arrival.is_none() {
                    *arrival = Some(Arrival { holder, from: Some((object.slot(), property)) });
                    queue.push_back((target, holder));
                }
            }
        }
    }

    pub(super) fn holder(&self, object: &Object) -> Holder {
        self.arrivals[object.slot() as usize].map_or(Holder::Nothing, |arrival| arrival.holder)
    }

    fn retention(&self, target: &Object) -> Retention {
        let world = self.world;
        let before = |&(slot, _): &(u32, _)| self.arrivals[slot as usize]?.from;
        let steps: Vec<_> = std::iter::successors(Some((target.slot(), None)), before).collect();
        let holder = self.holder(target);
        let mut retention = Retention { holder, path: Vec::new(), text: holder.to_string() };
        let route = steps.last().and_then(|(first, _)| self.routes.get(first));
        if let Some(route) = route.filter(|route| holder == Holder::Script && !route.is_empty()) {
            retention.text += &format!(", at {route}");
        }
        for (slot, property) in steps.into_iter().rev() {
            let object = world.store.in_slot(slot);
            let link = match property {
                Some(index) => format!(".{}", world.property_name(object.handle(world.id), index)),
                None if slot == target.slot() => String::new(),
                None => " (child)".to_owned(),
            };
            retention.path.push(object.handle(world.id));
            retention.text += &format!(" -> {}{link}", world.label(object.handle(world.id)));
        }
        retention
    }
}

impl World {
    /// What keeps an object alive. This frees no object, but costs as much as a collection.
    pub fn why_alive<T>(&self, handle: Handle<T>) -> Result<Retention> {
        let object = self.object(handle.erase())?;
        Ok(Paths::search(self)?.retention(object))
    }
}
