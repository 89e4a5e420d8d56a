//! Setting aside what a load has left unread.

use std::collections::BTreeSet;
use std::sync::Arc;

use overlua_reflect::Result;

use super::rust_values::is_owned_event;
use super::values::{Restorer, UNMADE};
use crate::save::Kept;
use crate::save::format::{Document, Item, Map, word};
use crate::vm::Anchor;

impl Restorer<'_, '_> {
    /// `None` if everything has been read.
    pub(super) fn into_kept(
        mut self,
        document: &Arc<Document>,
        absent: &BTreeSet<String>,
    ) -> Result<Option<Kept>> {
        let modules: BTreeSet<_> = self.modules.waiting().map(|(name, _)| name.into()).collect();
        let layers: BTreeSet<_> =
            self.modules.waiting_layers().map(|(name, _)| name.into()).collect();
        let awaits_nothing = [absent, &modules, &layers].iter().all(|names| names.is_empty());
        if awaits_nothing && self.values.placeholders.is_empty() {
            return Ok(None);
        }
        let mut live = Map::default();
        let mut is_seen = vec![false; document.all_shared().len()];
        let mut pending = std::mem::take(&mut self.values.unread);
        let properties = std::mem::take(&mut self.objects.kept_properties);
        pending.extend(properties.values().flatten().map(|property| property.value));
        pending.extend(self.values.placeholders.iter().map(|index| document.shared(*index)));
        while let Some(item) = pending.pop() {
            let Item::Shared(index) = item else {
                pending.extend(document.list(item).iter().chain(document.map(item).as_flattened()));
                continue;
            };
            if std::mem::replace(&mut is_seen[index as usize], true) {
                continue;
            }
            let value = document.shared(index);
            let is_running = self.values.timers.contains_key(&index);
            let can_change = matches!(value, Item::List(_))
                || document.kind(value) == Some(word::COPY)
                || is_owned_event(document, value);
            if is_running || can_change && self.values.shared[index as usize] != UNMADE {
                live.insert(index, self.anchor(index)?);
            } else {
                pending.push(value);
            }
        }
        let placeholders = std::mem::take(&mut self.values.placeholders).into_iter();
        let setters = std::mem::take(&mut self.values.absent_setters).into_iter();
        Ok(Some(Kept {
            setters: setters
                .map(|(index, name)| Ok((self.anchor(index)?, name)))
                .collect::<Result<_>>()?,
            placeholders: placeholders
                .map(|index| Ok((index, self.anchor(index)?)))
                .collect::<Result<_>>()?,
            document: document.clone(),
            mods: absent.clone(),
            modules,
            layers,
            handles: self.objects.handles.clone(),
            subscriptions: self.values.waiting,
            properties,
            live,
        }))
    }

    fn anchor(&mut self, index: u32) -> Result<Anchor> {
        let stack = self.stack;
        let _mark = stack.mark();
        self.push(Item::Shared(index))?;
        Anchor::new(*stack, stack.top())
    }
}
