//! The part of a load that every world has: its objects, their tree and their Rust values.

use std::rc::Rc;

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use overlua_reflect::__private::{
    Channel, ErrorExt, Reflected, SavedId, WorldInternals, WorldSaving,
};
use overlua_reflect::{Error, ErrorKind, Handle, Lifetime, Result, World};
use rustc_hash::FxHashMap;

use super::rust_values::Resolver;
use crate::save::format::{Document, Item, Map, Name, damaged, word};
use crate::save::kept::{KeptProperty, find_handle};
use crate::save::{LoadReport, Loss, Runtime, invalid, names};

const LONGEST_CLASS_NAME: usize = 512;
const MOST_CLASSES: usize = 1 << 16;

/// One live object of the save.
#[derive(Clone, Copy)]
pub(super) struct Saved {
    pub(super) handle: Handle,
    pub(super) record: Item,
    /// Whether a file has spawned it again, so that it only takes its state from the save.
    pub(super) is_from_file: bool,
}

pub(super) struct Objects<'a> {
    pub(super) document: &'a Document,
    /// By rising id.
    pub(super) saved: Vec<Saved>,
    /// Every object that the save refers to, alive or dead, by rising id.
    pub(super) handles: Vec<Handle>,
    /// The objects that files have spawned, and that had died in the saved game.
    superfluous: Vec<Handle>,
    global_events: Vec<(String, Rc<Channel>)>,
    /// The script classes, by the names that they have had.
    class_aliases: FxHashMap<String, usize>,
    /// By the id of their object.
    pub(super) kept_properties: Map<u64, Vec<KeptProperty>>,
    pub(super) losses: IndexSet<Loss, RandomState>,
}

/// Finds classes by their saved names.
struct Classes<'a>(&'a Document, Map<Name, Option<usize>>);

impl Classes<'_> {
    fn of(&mut self, world: &World, record: Item) -> Result<Option<usize>> {
        let document = self.0;
        let item = document.get(record, word::CLASS);
        let Item::Text(name) = item else { return Err(document.bad_field(word::CLASS)) };
        let find = || Some(names::class_named(world.registry(), document.as_str(item)?)?.index());
        Ok(*self.1.entry(name).or_insert_with(find))
    }
}

impl<'a> Objects<'a> {
    /// Makes the objects, with their defaults, their tags and their parents.
    pub(super) fn build(
        document: &'a Document,
        world: &mut World,
        runtime: Option<Runtime<'_>>,
    ) -> Result<Self> {
        let left_out = names::left_out(world, runtime);
        let present = world.live_objects().map(|object| object.handle(world.id()));
        let mut present: Vec<_> =
            present.filter(|object| !left_out.contains(&object.id())).collect();
        if let Some(stray) = present.iter().find(|object| !world.is_from_file(**object)) {
            return Err(invalid(format!(
                "the world has {} before its save is loaded; spawn it only in a new game, or mark \
                 it `transient`",
                world.label(*stray)
            )));
        }
        let limit = world.reserved_limit().unwrap_or(0);
        let records = document.map(document.get(document.root, word::OBJECTS));
        let wanted = saved_ids(document, world, records)?;
        let handles = world.reserve_objects(&wanted).map_err(|error| damaged(error.message()))?;
        let live = wanted.iter().zip(&handles).filter(|(one, _)| one.is_alive).zip(records);
        let saved = live.map(|((_, &handle), &[_, record])| Saved {
            handle,
            record,
            is_from_file: world.is_alive(handle),
        });
        let saved: Vec<_> = saved.collect();
        present.retain(|object| {
            object.id() <= limit && saved.binary_search_by_key(object, |it| it.handle).is_err()
        });
        let objects = Self {
            document,
            saved,
            handles,
            superfluous: present,
            global_events: runtime.map(|it| it.events.global_events()).unwrap_or_default(),
            class_aliases: runtime.map(|it| names::class_aliases(world, it)).unwrap_or_default(),
            kept_properties: Map::default(),
            losses: IndexSet::default(),
        };
        objects.add_unloaded_classes(world)?;
        objects.saved.iter().try_for_each(|saved| objects.make(world, saved))?;
        objects.set_parents(world)?;
        for object in document.list(document.get(document.root, word::QUEUED)) {
            objects.live(world, *object).map_or(Ok(()), |object| world.queue_destroy(object))?;
        }
        world.set_survivors(document.number_at(document.root, word::SURVIVORS)?);
        Ok(objects)
    }

    /// A value that names a script class which is not loaded goes on naming it, as after an unload.
    fn add_unloaded_classes(&self, world: &mut World) -> Result<()> {
        let document = self.document;
        let natives: Map<&str, Item> =
            document.named(document.get(document.root, word::SCRIPT_CLASSES)).collect();
        let mut seen = foldhash::HashSet::default();
        for name in document.class_references().take_while(|_| !natives.is_empty()) {
            if !seen.insert(name) || self.resolver(world).class(name).is_some() {
                continue;
            }
            let Some(name) = document.as_str(Item::Text(name)) else { continue };
            let native = natives.get(name).and_then(|native| document.as_str(*native));
            let Some(native) = native.and_then(|it| names::class_named(world.registry(), it))
            else {
                continue;
            };
            // The name is kept for the life of the process.
            if name.len() > LONGEST_CLASS_NAME || seen.len() > MOST_CLASSES {
                return Err(document.bad_field(word::SCRIPT_CLASSES));
            }
            let class = world.add_script_class(name, native.index());
            world.remove_script_class(class);
        }
        Ok(())
    }

    fn make(&self, world: &mut World, saved: &Saved) -> Result<()> {
        let document = self.document;
        if !saved.is_from_file {
            let lifetime = match document.get(saved.record, word::LIFETIME) {
                Item::Nil => Some(Lifetime::Owned),
                name => document.as_str(name).and_then(|name| name.parse().ok()),
            };
            let lifetime = lifetime.ok_or_else(|| document.bad_field(word::LIFETIME))?;
            if world.class_of(saved.handle)?.has_default() {
                world.build(saved.handle, lifetime, None)?;
            } else {
                let first = self.first_member(world, saved)?;
                world.build(saved.handle, lifetime, first)?;
            }
        }
        match document.get(saved.record, word::TAG) {
            Item::Nil => Ok(()),
            _ => world.set_tag(saved.handle, document.str_at(saved.record, word::TAG)?),
        }
    }

    /// The value that an object whose class has no `Default` is built from.
    fn first_member(&self, world: &World, saved: &Saved) -> Result<Option<Box<dyn Reflected>>> {
        let Some(member) = world.class_of(saved.handle)?.saved().first() else { return Ok(None) };
        let mut properties = self.document.named(self.document.get(saved.record, word::PROPERTIES));
        let Some((_, value)) = properties.find(|(name, _)| *name == member.name()) else {
            return Ok(None);
        };
        self.resolver(world).convert(value, &member.converter()).map_err(|error| {
            error.within(format_args!("the saved {}.{}", world.label(saved.handle), member.name()))
        })
    }

    /// Works from the roots down, so that no check has a long way to go, and a circle is left over.
    fn set_parents(&self, world: &mut World) -> Result<()> {
        let document = self.document;
        let children = |saved: &Saved| {
            let listed = document.list(document.get(saved.record, word::CHILDREN)).iter();
            listed.filter_map(|child| match child {
                Item::Object(id) => self.saved.binary_search_by_key(id, |it| it.handle.id()).ok(),
                _ => None,
            })
        };
        let mut is_child = vec![false; self.saved.len()];
        for saved in &self.saved {
            if children(saved).any(|child| std::mem::replace(&mut is_child[child], true)) {
                return Err(damaged("an object has two parents"));
            }
            if saved.is_from_file {
                world.remove_parent(saved.handle)?;
            }
        }
        let mut pending: Vec<_> = (0..self.saved.len()).filter(|at| !is_child[*at]).collect();
        let mut reached = 0;
        while let Some(parent) = pending.pop().map(|at| &self.saved[at]) {
            reached += 1;
            for child in children(parent) {
                world.set_parent(self.saved[child].handle, parent.handle)?;
                pending.push(child);
            }
        }
        if reached == self.saved.len() {
            Ok(())
        } else {
            Err(damaged("an object is its own ancestor"))
        }
    }

    pub(super) fn resolver<'r>(&'r self, world: &'r World) -> Resolver<'r> {
        Resolver {
            document: self.document,
            world,
            handles: &self.handles,
            global_events: &self.global_events,
            class_aliases: &self.class_aliases,
        }
    }

    /// The live object that an item refers to.
    pub(super) fn live(&self, world: &World, item: Item) -> Option<Handle> {
        let Item::Object(id) = item else { return None };
        find_handle(&self.handles, id).filter(|object| world.is_alive(*object))
    }

    /// Adds to the report, once.
    pub(super) fn note(&mut self, loss: Loss) {
        self.losses.insert(loss);
    }

    /// Starts the report, which holds the objects that nothing else may, and then ends the objects
    /// that files have spawned in vain.
    pub(super) fn hold(&self, world: &mut World) -> Result<LoadReport> {
        let mut report = LoadReport::new();
        for Saved { handle, .. } in &self.saved {
            match world.lifetime(*handle)? {
                Lifetime::Counted => report.shared.push(world.share(*handle)?),
                Lifetime::Managed => report.roots.push(world.root(*handle)?),
                _ => {}
            }
        }
        for object in &self.superfluous {
            if world.is_alive(*object) {
                world.discard(*object)?;
            }
        }
        Ok(report)
    }

    /// Runs the spawn observers.
    pub(super) fn announce(&self, world: &mut World) -> Result<()> {
        self.saved.iter().try_for_each(|saved| world.announce_built(saved.handle))
    }
}

/// The live objects, and the dead ones whose classes there still are, by rising id.
fn saved_ids(document: &Document, world: &World, records: &[[Item; 2]]) -> Result<Vec<SavedId>> {
    let mut classes = Classes(document, Map::default());
    let mut all: Vec<SavedId> = Vec::with_capacity(records.len());
    for &[id, record] in records {
        let last = all.last().map_or(0, |last| last.id);
        let id =
            document.as_integer(id).and_then(|id| u64::try_from(id).ok()).filter(|id| *id > last);
        let id = id.ok_or_else(|| damaged("the ids of its objects do not rise"))?;
        let Some(class) = classes.of(world, record)? else {
            let name = document.str_at(record, word::CLASS)?;
            let message = format!(
                "the saved object #{id} is a `{name}`, and there is no such class; give its \
                 successor `alias = {name:?}`, or change the save with `Save::edit`"
            );
            return Err(Error::new(ErrorKind::NotFound, message));
        };
        all.push(SavedId { id, class, is_alive: true });
    }
    for &record in document.all_shared().iter().filter(|it| document.kind(**it) == Some(word::DEAD))
    {
        if let Some(class) = classes.of(world, record)? {
            all.push(SavedId { id: document.number_at(record, word::ID)?, class, is_alive: false });
        }
    }
    if all.len() > records.len() {
        all.sort_by_key(|one| one.id);
    }
    Ok(all)
}
