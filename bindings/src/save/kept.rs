//! What a loaded save has of the mods that are absent.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

use overlua_reflect::Handle;

use super::format::{Document, Item, Map, Name, word};
use crate::vm::Anchor;

/// The loaded save itself, from which each later save copies the parts that nobody has read.
pub(crate) struct Kept {
    pub(super) document: Arc<Document>,
    /// The mods that it has, and that were not loaded.
    pub(super) mods: BTreeSet<String>,
    /// The modules whose files cannot run without an absent mod.
    pub(super) modules: BTreeSet<String>,
    /// The modules that are loaded, and cannot be layers without an absent mod.
    pub(super) layers: BTreeSet<String>,
    /// Its objects, alive and dead, by rising id.
    pub(super) handles: Vec<Handle>,
    pub(super) subscriptions: Vec<KeptSubscription>,
    /// By the id of their object.
    pub(super) properties: Map<u64, Vec<KeptProperty>>,
    /// The shared values that the game has too, and may change.
    pub(super) live: Map<u32, Anchor>,
    /// The metatables that the game has, each with an absent mod that has set it.
    pub(super) setters: Vec<(Anchor, String)>,
    /// What the game holds in the place of an absent mod's functions, tables and timers.
    pub(super) placeholders: Vec<(u32, Anchor)>,
}

/// The value of a declared property that waits for a mod.
pub(super) struct KeptProperty {
    /// The absent mod, or the module that cannot run without one.
    pub(super) awaited: Rc<str>,
    pub(super) key: Name,
    pub(super) value: Item,
}

/// A timer or a listener that waits for a mod.
pub(super) struct KeptSubscription {
    /// The absent mod, or the module that cannot run without one.
    pub(super) awaited: String,
    /// The key of the list that it is from.
    pub(super) list: Name,
    /// Its index there, which it keeps as far as it can.
    pub(super) position: usize,
    pub(super) entry: Item,
}

impl Kept {
    /// The record of an object, or nil if it is newer than the save.
    pub(super) fn object(&self, id: u64) -> Item {
        let document = &*self.document;
        let objects = document.map(document.get(document.root, word::OBJECTS));
        let found =
            objects.binary_search_by_key(&Some(id.into()), |[id, _]| document.as_integer(*id));
        found.map_or(Item::Nil, |position| objects[position][1])
    }
}

/// The handle with this id in a list whose ids rise.
#[inline]
pub(super) fn find_handle(handles: &[Handle], id: u64) -> Option<Handle> {
    // In a world where nothing has died, the ids count from one.
    let guess = handles.get((id as usize).wrapping_sub(1)).filter(|handle| handle.id() == id);
    let search = || handles.get(handles.binary_search_by_key(&id, |handle| handle.id()).ok()?);
    guess.or_else(search).copied()
}
