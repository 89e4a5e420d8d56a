//! The objects that are still there when they should be gone.

use std::collections::BTreeMap;
use std::fmt;

use super::paths::Paths;
use super::{Holder, Lifetime};
use crate::error::Result;
use crate::world::{Handle, World};

/// How many objects of one kind a report names.
const EXAMPLES: usize = 3;

/// A moment in a world's life, for [`World::leak_report`]. The default is its beginning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Checkpoint(u64);

/// The objects that were spawned after a [`Checkpoint`] and that something still holds.
///
/// It prints a line for each class, lifetime and holder.
#[derive(Clone, Debug)]
pub struct LeakReport {
    objects: Vec<(Handle, Holder)>,
    lines: Vec<String>,
}

impl LeakReport {
    /// Whether nothing is left.
    pub fn is_empty(&self) -> bool {
        self.objects.is_empty()
    }

    /// Each object in spawn order, with the holder at the start of its path.
    pub fn objects(&self) -> &[(Handle, Holder)] {
        &self.objects
    }
}

impl fmt::Display for LeakReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.is_empty() {
            true => f.write_str("no objects are left"),
            false => f.write_str(&self.lines.join("\n")),
        }
    }
}

impl World {
    /// The present moment, to ask later what has been left behind since.
    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint(self.store.last_id())
    }

    /// The live objects spawned after `since`, except those that only wait for a flush or a
    /// collection to find them unheld. This frees no object, but costs as much as a collection.
    pub fn leak_report(&self, since: Checkpoint) -> Result<LeakReport> {
        let paths = Paths::search(self)?;
        let mut objects = Vec::new();
        let mut groups: BTreeMap<(&str, Lifetime, Holder), Vec<Handle>> = BTreeMap::new();
        for object in self.store.iter().filter(|object| object.id() > since.0) {
            let (handle, holder) = (object.handle(self.id), paths.holder(object));
            if holder != Holder::Nothing {
                objects.push((handle, holder));
                let group = (object.class().name(), object.lifetime(), holder);
                groups.entry(group).or_default().push(handle);
            }
        }
        let lines = groups.into_iter().map(|((class, lifetime, holder), all)| {
            let named: Vec<_> = all.iter().take(EXAMPLES).map(|&one| self.label(one)).collect();
            let more = if all.len() > EXAMPLES { ", ..." } else { "" };
            let (count, named) = (all.len(), named.join(", "));
            format!("{count} {lifetime} {class}, kept by {holder}: {named}{more}")
        });
        Ok(LeakReport { objects, lines: lines.collect() })
    }
}
