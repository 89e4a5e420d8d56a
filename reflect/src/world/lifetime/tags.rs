//! Labels for objects, which outlive them for a while.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use crate::error::Result;
use crate::world::object::flag;
use crate::world::{Handle, World};

/// How many dead objects keep their tags.
const GRAVES: usize = 1024;

#[derive(Default)]
pub(in crate::world) struct Tags {
    by_id: FxHashMap<u64, Box<str>>,
    /// The dead among them, oldest first.
    graves: VecDeque<u64>,
}

impl Tags {
    pub(in crate::world) fn bury(&mut self, id: u64) {
        if self.graves.len() == GRAVES
            && let Some(oldest) = self.graves.pop_front()
        {
            self.by_id.remove(&oldest);
        }
        self.graves.push_back(id);
    }
}

impl World {
    /// The label that errors and reports give the object. The 1,024 tagged objects that died
    /// last still have theirs.
    pub fn tag<T>(&self, handle: Handle<T>) -> Option<&str> {
        let tag = self.lifetimes.tags.by_id.get(&handle.id())?;
        (handle.world() == self.id).then_some(tag)
    }

    /// Gives the object a tag, in place of any that it had.
    pub fn set_tag<T>(&mut self, handle: Handle<T>, tag: impl Into<String>) -> Result<()> {
        self.object(handle.erase())?.set(flag::TAGGED, true);
        self.lifetimes.tags.by_id.insert(handle.id(), tag.into().into());
        Ok(())
    }
}
