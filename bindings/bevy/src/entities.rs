//! Entities as objects.
//!
//! An entity gets its object when scripts first need it. Nothing is added to the entity, so archetypes
//! and the order of queries stay as they are without the plugin. [`sync`] follows what Rust has done.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use bevy_ecs::change_detection::Tick;
use bevy_ecs::entity::Entity;
use bevy_ecs::hierarchy::Children;
use overlua::{Class, Error, Handle, Result, World, functions};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::despawned::Despawned;
use crate::ecs::{self, Ecs, ecs, ecs_mut, report};

/// The class that scripts know as `Entity`. Its properties are the components that the game has named.
///
/// A function that the game exports takes and gives an entity as a `Handle<EntityObject>`.
/// [`entity_of`] and [`object_of`] convert between that and Bevy's id.
#[derive(Class, Default, Debug)]
#[class(name = "Entity")]
pub struct EntityObject {
    /// `None` until it is first needed, in an object that a script or a load has made.
    entity: Cell<Option<Entity>>,
}

#[functions]
impl EntityObject {
    /// Runs in each frame, with the seconds of virtual time that it has taken.
    #[overridable]
    fn update(&mut self, dt: f64) {
        _ = dt;
    }
}

pub(crate) type Object = Handle<EntityObject>;

/// Finds the entities that the values of one named type refer to.
#[derive(Clone, Copy)]
pub(crate) struct Referrer {
    /// Looks at the values that have changed within these ticks, or else at all.
    pub(crate) in_changed: fn(&mut Ecs, Option<[Tick; 2]>, &mut Vec<Entity>),
    pub(crate) in_entity: fn(&Ecs, Entity, &mut Vec<Entity>),
}

/// Which object stands for which entity. The world has it as an `Rc`.
pub(crate) struct Links {
    /// The latest generation that has been seen of each index, with its object, alive or dead.
    objects: RefCell<FxHashMap<u32, (Entity, Object)>>,
    /// The pairs that were alive at the latest [`sync`] or are newer, oldest first.
    live: RefCell<Vec<(Entity, Object)>>,
    /// Stands for the despawned entities that have no object of their own.
    dead: Object,
    despawned: RefCell<Despawned<EntityObject>>,
    /// The ids that the plugin has allocated for objects, and has yet to spawn.
    reserved: RefCell<FxHashSet<Entity>>,
    /// The objects that were made while Bevy's world was out of reach, and may lack an entity.
    waiting: RefCell<Vec<Object>>,
    /// The entities whose objects are in their `Initialize`.
    starting: RefCell<Vec<Entity>>,
    loading: RefCell<Option<Loading>>,
    referrers: Vec<Referrer>,
    scanned: Cell<Option<Tick>>,
}

/// A load that is in progress.
#[cfg_attr(not(feature = "save"), allow(dead_code))]
struct Loading {
    /// The entities of the saved objects that have yet to appear, by the objects' ids.
    pending: FxHashMap<u64, Entity>,
    /// How many objects the world had at the latest look.
    seen: usize,
    /// Whether the saved objects are there. Until then no other may be made.
    has_objects: bool,
}

#[cfg(feature = "save")]
impl Links {
    /// Goes before the set-up of a load. An entity that is gone is the placeholder.
    pub(crate) fn begin_load(&self, pending: FxHashMap<u64, Entity>) {
        self.loading.replace(Some(Loading { pending, seen: 0, has_objects: false }));
    }

    /// Goes after the set-up. If no entity's object was saved, nothing need wait for one.
    pub(crate) fn end_set_up(&self) {
        self.loading.borrow_mut().take_if(|loading| loading.pending.is_empty());
    }

    /// Follows all that has waited for the loaded objects.
    pub(crate) fn end_load(&self, world: &mut World) -> Result<()> {
        link_loaded(world);
        self.loading.take();
        sync(world)
    }
}

/// Links the objects that a load has made by now, since its scripts run before it returns. Gives false
/// while the load has yet to make them.
pub(crate) fn link_loaded(world: &World) -> bool {
    let Ok(links) = Links::of(world) else { return true };
    let Some(loading) = &mut *links.loading.borrow_mut() else { return true };
    let count = world.object_count();
    if std::mem::replace(&mut loading.seen, count) != count {
        let appeared = loading.pending.extract_if(|id, _| world.object_by_id(*id).is_some());
        let mut appeared: Vec<_> = appeared.collect();
        appeared.sort_unstable();
        // A load makes its objects all at once. One that comes alone is a file's own spawn.
        loading.has_objects |= appeared.len() > 1 || loading.pending.is_empty();
        for (id, entity) in appeared {
            if let Some(object) = world.object_by_id(id).and_then(|it| world.downcast(it).ok())
                && let Ok(own) = world.get::<EntityObject>(object)
            {
                own.entity.set(Some(entity));
                links.link(entity, object);
            }
        }
    }
    loading.has_objects
}

impl Links {
    /// Goes before the scripts are attached.
    pub(crate) fn install(world: &mut World, referrers: Vec<Referrer>) -> Result<()> {
        let dead = world.spawn(EntityObject::default())?;
        world.destroy(dead)?;
        let placeholder = (Entity::PLACEHOLDER.index_u32(), (Entity::PLACEHOLDER, dead));
        world.insert_resource(Rc::new(Self {
            objects: RefCell::new(FxHashMap::from_iter([placeholder])),
            live: RefCell::default(),
            dead,
            despawned: RefCell::default(),
            reserved: RefCell::default(),
            waiting: RefCell::default(),
            starting: RefCell::default(),
            loading: RefCell::default(),
            referrers,
            scanned: Cell::new(None),
        }));
        // Where Bevy's world is out of reach, these wait for the next sync.
        world.observe_spawn(|world, object: Object| {
            if spawned_entity(world, object).is_err() {
                _ = Links::of(world).map(|links| links.waiting.borrow_mut().push(object));
            }
        });
        world.observe_destroy(|world, object: Object| _ = despawn(world, object));
        Ok(())
    }

    pub(crate) fn of(world: &World) -> Result<&Rc<Self>> {
        world.resource()
    }

    /// The entity's object, if that is known.
    #[inline]
    pub(crate) fn find(&self, entity: Entity) -> Option<Object> {
        let (known, object) = *self.objects.borrow().get(&entity.index_u32())?;
        match known.generation().cmp_approx(&entity.generation()) {
            std::cmp::Ordering::Equal => Some(object),
            std::cmp::Ordering::Greater => {
                Some(self.despawned.borrow().object_of(entity).unwrap_or(self.dead))
            }
            std::cmp::Ordering::Less => None,
        }
    }

    fn link(&self, entity: Entity, object: Object) {
        let old = self.objects.borrow_mut().insert(entity.index_u32(), (entity, object));
        if object != self.dead && old != Some((entity, object)) {
            self.live.borrow_mut().push((entity, object));
        }
    }

    /// The live objects with their entities, oldest first.
    pub(crate) fn live(&self, world: &World) -> Vec<(Entity, Object)> {
        let mut live = self.live.borrow().clone();
        live.retain(|(_, object)| world.is_alive(*object));
        live
    }
}

/// Whether the entity is spawned, or is an id that may yet be.
fn exists(ecs: &Ecs, entity: Entity) -> bool {
    entity != Entity::PLACEHOLDER && ecs.entities().contains(entity)
}

/// The entity that an object has so far.
#[inline]
pub(crate) fn known_entity(world: &World, object: Object) -> Result<Option<Entity>> {
    let entity = &world.get(object)?.entity;
    if entity.get().is_none() {
        link_loaded(world);
    }
    Ok(entity.get())
}

/// The Bevy entity that a script's object stands for.
///
/// # Errors
/// The object is dead, or it is new and Bevy's world is out of reach.
pub fn entity_of(world: &World, object: Handle<EntityObject>) -> Result<Entity> {
    if let Some(entity) = known_entity(world, object)? {
        return Ok(entity);
    }
    let entity = ecs(world)?.entity_allocator().alloc();
    world.get(object)?.entity.set(Some(entity));
    let links = Links::of(world)?;
    links.reserved.borrow_mut().insert(entity);
    links.link(entity, object);
    Ok(entity)
}

/// Like [`entity_of`], and a dead object gives the id that its entity had, as long as that is known.
pub(crate) fn entity_to_store(world: &World, object: Object) -> Result<Entity> {
    entity_of(world, object).or_else(|error| {
        Links::of(world).ok().and_then(|it| it.despawned.borrow().entity_of(object)).ok_or(error)
    })
}

/// Like [`entity_of`], and spawns the entity if the object has only reserved it.
pub(crate) fn spawned_entity(world: &mut World, object: Object) -> Result<Entity> {
    let entity = entity_of(world, object)?;
    spawn_if_reserved(world, entity).map(|()| entity)
}

fn spawn_if_reserved(world: &mut World, entity: Entity) -> Result<()> {
    if Links::of(world)?.reserved.borrow().contains(&entity) {
        let spawned = ecs_mut(world)?.spawn_empty_at(entity).map(drop);
        Links::of(world)?.reserved.borrow_mut().remove(&entity);
        spawned.map_err(Error::custom)?;
    }
    Ok(())
}

/// The object by which scripts know a Bevy entity. It is made on first need. A despawned entity has a
/// dead one.
///
/// # Errors
/// Bevy's world is out of reach, or the `Initialize` of one of the host's scripts fails.
pub fn object_of(world: &mut World, entity: Entity) -> Result<Handle<EntityObject>> {
    if !link_loaded(world) {
        return Err(Error::custom(
            "entities have no objects while a file runs for a load; use `Mod.OnStart` or `OnLoad`",
        ));
    }
    let links = Links::of(world)?.clone();
    if let Some(object) = links.find(entity) {
        return Ok(object);
    }
    if !exists(ecs(world)?, entity) {
        // An id from the future, as from an old save, must not hide the entity that has its index.
        let current = ecs(world)?.entities().resolve_from_index(entity.index()).generation();
        if current.cmp_approx(&entity.generation()).is_ge() {
            links.link(entity, links.dead);
        }
        return Ok(links.dead);
    }
    if links.starting.borrow().contains(&entity) {
        let is_its = |it: &Object| world.get(*it).is_ok_and(|it| it.entity.get() == Some(entity));
        return Ok(world.objects().into_iter().find(is_its).unwrap_or(links.dead));
    }
    links.starting.borrow_mut().push(entity);
    let object = world.spawn(EntityObject { entity: Some(entity).into() });
    links.starting.borrow_mut().retain(|other| *other != entity);
    object.inspect(|object| links.link(entity, *object))
}

/// Gives each of the entities an object, so that the values that refer to them can be read.
pub(crate) fn give_objects(world: &mut World, entities: Vec<Entity>) {
    for entity in entities {
        let object = object_of(world, entity);
        report(world, object);
    }
}

/// Despawns the entity of an object that is ending, and ends the objects of its descendants.
fn despawn(world: &mut World, object: Object) -> Result<()> {
    let links = Links::of(world)?.clone();
    let entity = spawned_entity(world, object)?;
    // An object whose spawn has failed was never the entity's.
    if links.find(entity) != Some(object) {
        return Ok(());
    }
    links.despawned.borrow_mut().add(entity, object);
    let mut family = vec![entity];
    let mut next = 0;
    let mut seen = FxHashSet::default();
    while let Some(parent) = family.get(next) {
        let children = ecs(world)?.get::<Children>(*parent).map_or(&[][..], |it| &it[..]);
        family.extend(children.iter().filter(|child| seen.insert(**child)));
        next += 1;
    }
    ecs::run(world, |ecs| _ = ecs.try_despawn(entity))?;
    family.into_iter().skip(1).for_each(|descendant| end_if_despawned(world, &links, descendant));
    Ok(())
}

fn end_if_despawned(world: &mut World, links: &Links, entity: Entity) {
    if let Some(object) = links.find(entity).filter(|object| world.is_alive(*object))
        && ecs(world).is_ok_and(|ecs| !exists(ecs, entity))
    {
        let outcome = world.destroy(object);
        report(world, outcome);
    }
}

/// Follows what the hooks and observers of one entity have done to it.
pub(crate) fn sync_entity(world: &mut World, entity: Entity) -> Result<()> {
    let links = Links::of(world)?.clone();
    let mut found = Vec::new();
    let ecs = ecs(world)?;
    links.referrers.iter().for_each(|referrer| (referrer.in_entity)(ecs, entity, &mut found));
    end_if_despawned(world, &links, entity);
    give_objects(world, found);
    Ok(())
}

/// Ends each object or entity whose counterpart has ended, and gives objects to the entities that
/// changed values refer to.
pub(crate) fn sync(world: &mut World) -> Result<()> {
    let links = Links::of(world)?.clone();
    for object in links.waiting.take() {
        if world.is_alive(object) {
            let spawned = spawned_entity(world, object);
            report(world, spawned);
        }
    }
    let lent = ecs(world)?;
    let has_ended = |(entity, object): &mut (Entity, Object)| {
        !world.is_alive(*object) || !exists(lent, *entity)
    };
    let ended: Vec<_> = links.live.borrow_mut().extract_if(.., has_ended).collect();
    for (entity, object) in ended {
        let spawned = spawn_if_reserved(world, entity);
        report(world, spawned);
        if exists(ecs(world)?, entity) && ecs::run(world, |ecs| ecs.try_despawn(entity))?.is_err() {
            // One of the game's commands has yet to spawn it, and would fail if the id were gone.
            links.live.borrow_mut().push((entity, object));
        }
        if world.is_alive(object) {
            let outcome = world.destroy(object);
            report(world, outcome);
        }
    }
    if links.despawned.borrow().is_crowded() {
        let (ecs, mut found) = (ecs_mut(world)?, Vec::new());
        links.referrers.iter().for_each(|referrer| (referrer.in_changed)(ecs, None, &mut found));
        links.despawned.borrow_mut().forget_all_but(&found, links.live.borrow().len());
    }
    if !links.referrers.is_empty() && link_loaded(world) {
        let ecs = ecs_mut(world)?;
        let now = ecs.increment_change_tick();
        let ticks = links.scanned.replace(Some(now)).map(|last| [last, now]);
        let mut found = Vec::new();
        links.referrers.iter().for_each(|referrer| (referrer.in_changed)(ecs, ticks, &mut found));
        give_objects(world, found);
    }
    Ok(())
}

/// Lends Bevy's world to a function that the game has exported to scripts. `world` is the one that
/// the function is given.
///
/// Afterwards the plugin looks at every entity that has an object, to follow despawns. So one call that
/// does much is cheaper than many that do little.
///
/// # Errors
/// Bevy's world is out of reach, because Rust code further up the stack is using it.
pub fn with_ecs<R>(
    world: &mut World,
    body: impl FnOnce(&mut bevy_ecs::world::World) -> R,
) -> Result<R> {
    let result = ecs::run(world, body)?;
    sync(world).map(|()| result)
}
