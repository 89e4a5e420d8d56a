//! How many objects there are, and have been.

use std::fmt;

use super::Lifetime;
use crate::world::World;

/// The numbers for one class and one lifetime. A subclass has its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ObjectCounts {
    class: &'static str,
    lifetime: Lifetime,
    spawned: u64,
    freed: u64,
}

impl ObjectCounts {
    /// The class's name.
    pub fn class(&self) -> &str {
        self.class
    }

    /// The lifetime.
    pub fn lifetime(&self) -> Lifetime {
        self.lifetime
    }

    /// How many are alive.
    pub fn live(&self) -> u64 {
        self.spawned - self.freed
    }

    /// How many have been spawned, with those whose `Initialize` failed.
    pub fn spawned(&self) -> u64 {
        self.spawned
    }

    /// How many have ended.
    pub fn freed(&self) -> u64 {
        self.freed
    }
}

impl fmt::Display for ObjectCounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { class, lifetime, spawned, freed } = self;
        write!(f, "{class} ({lifetime}): {} live, {spawned} spawned, {freed} freed", self.live())
    }
}

impl World {
    /// The numbers for each class and lifetime that has had an object, in the registry's order.
    pub fn object_counts(&self) -> Vec<ObjectCounts> {
        let all = self.registry.classes().flat_map(|class| {
            Lifetime::ALL.map(|lifetime| {
                let tally = self.store.tally(class.index(), lifetime);
                let (spawned, freed) = (tally.spawned, tally.freed);
                ObjectCounts { class: class.name(), lifetime, spawned, freed }
            })
        });
        all.filter(|counts| counts.spawned > 0).collect()
    }
}
