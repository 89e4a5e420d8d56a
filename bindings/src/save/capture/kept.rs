//! Copying the state of absent mods from the save that was loaded into the new one.

use std::collections::BTreeSet;

use overlua_reflect::__private::{Object, WorldInternals};
use overlua_reflect::Result;

use super::Capture;
use super::objects::Writer;
use crate::save::format::{Item, Map, Name, Start, word};
use crate::save::kept::find_handle;
use crate::save::{Kept, Loss, Runtime, names};

pub(super) struct Keeper<'a> {
    pub(super) kept: &'a Kept,
    /// The mods that are still absent.
    mods: BTreeSet<&'a str>,
    /// The modules that still wait for a mod, and those that do so only as layers.
    modules: BTreeSet<&'a str>,
    layers: BTreeSet<&'a str>,
    /// The new index of each shared value that has been met, by its old one.
    indexes: Map<u32, u32>,
    /// The old indexes of those that have yet to be copied.
    pending: Vec<u32>,
}

impl<'a> Keeper<'a> {
    pub(super) fn new(kept: &'a Kept, runtime: Runtime<'_>, writer: &mut Writer<'_>) -> Self {
        let mut mods: BTreeSet<&str> = kept.mods.iter().map(String::as_str).collect();
        let mut started = runtime.mods.started();
        started.sort();
        for name in started.into_iter().filter(|name| mods.remove(&**name)) {
            let reason = "had state from an earlier save, which is dropped, as the mod has started afresh since the load";
            writer.losses.push(Loss {
                scope: Some(name.clone()),
                ..Loss::new(format!("mods.{name}"), reason)
            });
        }
        let mut modules: BTreeSet<&str> = kept.modules.iter().map(String::as_str).collect();
        for module in runtime.loader.loaded_modules().iter().filter(|it| modules.remove(it.name()))
        {
            let reason = "had state from an earlier save, which is dropped, as its file has run afresh since the load";
            let loss = Loss::new(format!("modules.{}", module.name()), reason);
            writer.losses.push(loss.within(module.name()));
        }
        // A mod that has been unloaded since has taken the state of its modules along.
        let scopes = runtime.binder.scopes();
        let has_scope = |name: &&str| names::mod_of(name).is_none_or(|owner| scopes.has_mod(owner));
        modules.retain(has_scope);
        let layers = kept.layers.iter().map(String::as_str).filter(has_scope).collect();
        Self { kept, mods, modules, layers, indexes: Map::default(), pending: Vec::new() }
    }

    pub(super) fn has(&self, mod_name: &str) -> bool {
        self.mods.contains(mod_name)
    }

    /// Whether a module is an absent mod's, or waits for one.
    pub(super) fn has_module(&self, name: &str) -> bool {
        self.modules.contains(name) || names::mod_of(name).is_some_and(|owner| self.has(owner))
    }

    /// Whether an object keeps a class or a layer with this name, which it does not have now.
    pub(super) fn has_layer(&self, name: &str) -> bool {
        self.has_module(name) || self.layers.contains(name)
    }

    pub(super) fn mods(&self) -> impl Iterator<Item = String> {
        self.mods.iter().map(|name| (*name).into())
    }

    pub(super) fn object(&self, id: u64) -> Item {
        self.kept.object(id)
    }
}

impl<'a> Capture<'a> {
    fn kept(&self) -> Option<&'a Kept> {
        self.keeper.as_ref().map(|keeper| keeper.kept)
    }

    /// Whether an absent mod, or a module that cannot run without one, is still awaited.
    fn keeps(&self, awaited: &str) -> bool {
        self.keeper.as_ref().is_some_and(|it| {
            it.has(awaited) || it.modules.contains(awaited) || it.layers.contains(awaited)
        })
    }

    /// Adds the absent mods to the innermost map.
    pub(super) fn add_kept_mods(&mut self) {
        let Some(old) = self.kept().map(|kept| &*kept.document) else { return };
        for (name, record) in old.named(old.get(old.root, word::MODS)) {
            if self.keeper.as_ref().is_some_and(|keeper| keeper.has(name)) {
                let document = self.document();
                let start = document.begin();
                document.text_field(word::VERSION, old.as_str(old.get(record, word::VERSION)));
                document.field(word::ABSENT, Item::Bool(true));
                let record = document.end_map(start);
                let name = document.name(name);
                document.field(name, record);
            }
        }
    }

    /// Adds those entries of an old map to the innermost one for whose keys `is_kept` holds.
    #[inline]
    pub(super) fn add_kept_entries(
        &mut self,
        map: impl FnOnce(&Kept) -> Item,
        is_kept: fn(&Keeper<'a>, &str) -> bool,
    ) -> Result<()> {
        let Some(kept) = self.kept() else { return Ok(()) };
        for (key, value) in kept.document.named(map(kept)) {
            if self.keeper.as_ref().is_some_and(|keeper| is_kept(keeper, key)) {
                let value = self.import(kept, value)?;
                let key = self.document().name(key);
                self.document().field(key, value);
            }
        }
        Ok(())
    }

    /// Adds the declared properties that an object has only with an absent mod to the innermost map.
    pub(super) fn add_kept_properties(&mut self, object: &Object) -> Result<()> {
        let Some(kept) = self.kept() else { return Ok(()) };
        let handle = object.handle(self.world.id());
        for property in kept.properties.get(&object.id()).into_iter().flatten() {
            let key = String::from_utf8_lossy(kept.document.bytes(property.key));
            if self.keeps(&property.awaited)
                && names::declared_named(self.world, handle, &key).is_none()
            {
                let entry = [self.document().text(&*key), self.import(kept, property.value)?];
                entry.into_iter().for_each(|item| self.document().push(item));
            }
        }
        Ok(())
    }

    /// Adds the timers or the listeners of absent mods to the innermost list, unless their objects
    /// have died.
    pub(super) fn add_kept_subscriptions(&mut self, list: Name, start: Start) -> Result<()> {
        let Some(kept) = self.kept() else { return Ok(()) };
        let mut others = self.document().take(start).into_iter();
        let mut next = 0;
        let old = &*kept.document;
        for waiting in kept.subscriptions.iter().filter(|waiting| waiting.list == list) {
            let record = old.shared_of_kind(waiting.entry, word::TIMER).unwrap_or(waiting.entry);
            let event =
                old.shared_of_kind(old.get(record, word::EVENT), word::EVENT).unwrap_or(Item::Nil);
            let has_died = |object| match object {
                Item::Object(id) => {
                    find_handle(&kept.handles, id).is_none_or(|it| !self.world.is_alive(it))
                }
                other => !other.is_nil(),
            };
            let objects = [old.get(record, word::OWNER), old.get(event, word::OBJECT)];
            if self.keeps(&waiting.awaited) && !objects.into_iter().any(has_died) {
                let entry = self.import(kept, waiting.entry)?;
                let before = others.by_ref().take(waiting.position - next);
                before.chain([entry]).for_each(|item| self.document().push(item));
                next = waiting.position + 1;
            }
        }
        others.for_each(|item| self.document().push(item));
        Ok(())
    }

    /// A copy of an item of the old document.
    pub(super) fn import(&mut self, kept: &Kept, item: Item) -> Result<Item> {
        let old = &*kept.document;
        let handle = |id| find_handle(&kept.handles, id);
        Ok(match item {
            Item::Text(name) => self.document().text(old.bytes(name)),
            Item::Wide(name) => Item::Wide(self.document().name(old.bytes(name))),
            Item::Class(name) => Item::Class(self.document().name(old.bytes(name))),
            Item::Object(id) => handle(id).map_or(Ok(Item::Nil), |it| self.writer.object(it))?,
            Item::Shared(index) => {
                let dead = old.shared_of_kind(item, word::DEAD);
                let dead = dead.and_then(|record| handle(old.number_at(record, word::ID).ok()?));
                match (dead, kept.live.get(&index)) {
                    (Some(object), _) => self.writer.object(object)?,
                    (_, Some(anchor)) => {
                        let stack = self.stack;
                        let _mark = stack.mark();
                        stack.push_anchor(anchor)?;
                        Some(self.value(stack.top())?)
                            .filter(|it| !matches!(it, Item::Lost(_)))
                            .unwrap_or(Item::Nil)
                    }
                    _ => self.import_shared(index),
                }
            }
            Item::List(_) | Item::Map(_) => {
                let start = self.document().begin();
                for part in old.list(item).iter().chain(old.map(item).as_flattened()) {
                    let part = self.import(kept, *part)?;
                    self.document().push(part);
                }
                match item {
                    Item::List(_) => self.document().end_list(start),
                    _ => self.document().end_plain_map(start),
                }
            }
            scalar => scalar,
        })
    }

    /// The copy of a shared value of the old document, which gets its contents later.
    pub(super) fn import_shared(&mut self, index: u32) -> Item {
        let Some(Keeper { indexes, pending, .. }) = &mut self.keeper else { return Item::Nil };
        Item::Shared(*indexes.entry(index).or_insert_with(|| {
            pending.push(index);
            self.writer.document.share(Item::Nil)
        }))
    }

    /// Copies one shared value, and returns false if none was left.
    pub(super) fn import_next(&mut self) -> Result<bool> {
        let Some(keeper) = &mut self.keeper else { return Ok(false) };
        let Some(index) = keeper.pending.pop() else { return Ok(false) };
        let kept = keeper.kept;
        let new = keeper.indexes[&index];
        let value = match kept.document.shared(index) {
            value @ (Item::List(_) | Item::Map(_) | Item::Text(_)) => self.import(kept, value)?,
            _ => Item::Nil,
        };
        self.document().set_shared(new, value);
        Ok(true)
    }
}
