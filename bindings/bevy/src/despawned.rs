//! Which dead object stood for which despawned entity.
//!
//! A component may refer to an entity long after that is gone. Scripts must still find such a key in
//! a map and take it out, so its object has to lead back to the same id.

use bevy_ecs::entity::Entity;
use overlua::Handle;
use rustc_hash::{FxHashMap, FxHashSet};

/// So many of the latest despawns are always remembered.
const RECENT: usize = 1024;

/// The latest despawns, and the older ones that a named value still refers to. `C` is the class
/// of the objects.
#[derive(Default)]
pub(crate) struct Despawned<C> {
    objects: FxHashMap<Entity, Handle<C>>,
    entities: FxHashMap<Handle<C>, Entity>,
    /// The keys of `objects`, oldest first.
    order: Vec<Entity>,
    /// How many there may be beyond twice [`RECENT`], before the search for references pays.
    allowance: usize,
}

impl<C> Despawned<C> {
    pub(crate) fn add(&mut self, entity: Entity, object: Handle<C>) {
        if entity != Entity::PLACEHOLDER && self.objects.insert(entity, object).is_none() {
            self.entities.insert(object, entity);
            self.order.push(entity);
        }
    }

    pub(crate) fn object_of(&self, entity: Entity) -> Option<Handle<C>> {
        self.objects.get(&entity).copied()
    }

    pub(crate) fn entity_of(&self, object: Handle<C>) -> Option<Entity> {
        self.entities.get(&object).copied()
    }

    pub(crate) fn is_crowded(&self) -> bool {
        self.order.len() > 2 * RECENT + self.allowance
    }

    /// Forgets the old despawns that are not among `referred`. `live` is the number of live objects.
    pub(crate) fn forget_all_but(&mut self, referred: &[Entity], live: usize) {
        self.allowance = referred.len() * 2 + live;
        let referred: FxHashSet<_> = referred.iter().collect();
        let old = ..self.order.len().saturating_sub(RECENT);
        for entity in self.order.extract_if(old, |entity| !referred.contains(&*entity)) {
            self.objects.remove(&entity).and_then(|object| self.entities.remove(&object));
        }
    }
}
