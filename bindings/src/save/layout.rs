//! The layers of an object as a save has them. Objects with the same layers share one record.

use std::collections::BTreeSet;

use overlua_override::__private::{Attachment, Layers, Target};
use overlua_override::LayerKind;
use overlua_reflect::__private::WorldInternals;
use overlua_reflect::{Result, World};

use super::format::{Document, Item, word};

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Layout {
    /// Its script class and those that this extends, the most derived first.
    pub(super) classes: Vec<String>,
    /// The modules on the object itself, in the order in which they came.
    pub(super) own: Vec<OwnLayer>,
    /// Every module whose `Initialize` has had its turn, with those of the class and with parents.
    pub(super) entered: BTreeSet<String>,
    /// The modules that the object goes without, since their `Initialize` has failed.
    pub(super) excluded: BTreeSet<String>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct OwnLayer {
    pub(super) module: String,
    pub(super) is_patch: bool,
    pub(super) priority: i32,
    pub(super) is_suspended: bool,
    /// The patches of the class that have the same priority and lie below it.
    pub(super) above: BTreeSet<String>,
    /// The mod that has added it, unless the module is that mod's own.
    pub(super) by: Option<String>,
}

/// The patches on a class and on its bases.
pub(super) fn class_patches(world: &World, layers: &Layers, class: usize) -> Vec<Attachment> {
    let lineage = world.catalog().lineage(class);
    let lists = lineage.flat_map(|class| layers.attachments(world, Target::Class(class)));
    lists.flatten().filter(|attachment| attachment.kind == LayerKind::Patch).collect()
}

impl Layout {
    /// A new shared value, or nil if there is nothing to say.
    pub(super) fn write(&self, document: &mut Document) -> Item {
        if *self == Self::default() {
            return Item::Nil;
        }
        let record = document.begin_kind(word::LAYERS);
        let classes = document.texts(&self.classes);
        document.field(word::CLASSES, classes);
        let list = document.begin();
        for layer in &self.own {
            let start = document.begin();
            document.text_field(word::MODULE, &*layer.module);
            document.field(word::PATCH, Item::flag(layer.is_patch));
            if layer.priority != 0 {
                document.field(word::PRIORITY, Item::Int(layer.priority.into()));
            }
            document.field(word::SUSPENDED, Item::flag(layer.is_suspended));
            let above = document.texts(&layer.above);
            document.field(word::ABOVE, above);
            document.text_field(word::BY, layer.by.as_deref());
            let layer = document.end_map(start);
            document.push(layer);
        }
        let own = document.end_some(list, Document::end_list);
        document.field(word::OWN, own);
        for (key, names) in [(word::ENTERED, &self.entered), (word::EXCLUDED, &self.excluded)] {
            let names = document.texts(names);
            document.field(key, names);
        }
        document.end_shared(record)
    }

    /// Reads the `layers` of an object.
    pub(super) fn read(document: &Document, item: Item) -> Result<Self> {
        if item.is_nil() {
            return Ok(Self::default());
        }
        let record = document.shared_of_kind(item, word::LAYERS);
        let record = record.ok_or_else(|| document.bad_field(word::LAYERS))?;
        let names = |record, key| {
            let names = document.list(document.get(record, key)).iter();
            names.filter_map(|name| document.as_str(*name)).map(String::from)
        };
        let read_layer = |layer: &Item| {
            let text = |key| document.as_str(document.get(*layer, key)).map(String::from);
            Ok(OwnLayer {
                module: document.str_at(*layer, word::MODULE)?.into(),
                is_patch: document.get(*layer, word::PATCH).is_set(),
                priority: document.number_at(*layer, word::PRIORITY)?,
                is_suspended: document.get(*layer, word::SUSPENDED).is_set(),
                above: names(*layer, word::ABOVE).collect(),
                by: text(word::BY),
            })
        };
        let own = document.list(document.get(record, word::OWN)).iter().map(read_layer);
        Ok(Self {
            own: own.collect::<Result<_>>()?,
            classes: names(record, word::CLASSES).collect(),
            entered: names(record, word::ENTERED).collect(),
            excluded: names(record, word::EXCLUDED).collect(),
        })
    }

    /// Adds what an earlier layout of the object has of the modules and classes for which `keeps_module`
    /// holds, and the layers that were added by a mod for which `is_kept` holds.
    pub(super) fn add_kept(
        &mut self,
        earlier: Self,
        keeps_module: impl Fn(&str) -> bool,
        is_kept: impl Fn(&str) -> bool,
    ) {
        let is_theirs = |module: &String| keeps_module(module);
        let mut has_any = earlier.entered.iter().any(is_theirs);
        if let Some(first) = earlier.classes.iter().position(is_theirs)
            && self.classes.first().is_none_or(|class| !earlier.classes[..first].contains(class))
        {
            self.classes = earlier.classes[first..].to_vec();
        }
        for (position, layer) in earlier.own.into_iter().enumerate() {
            let clashes = |other: &OwnLayer| {
                other.is_patch == layer.is_patch
                    && (!layer.is_patch || other.module == layer.module)
            };
            let is_wanted = is_theirs(&layer.module) || layer.by.as_deref().is_some_and(&is_kept);
            if let Some(present) = self.own.iter_mut().find(|other| clashes(other)) {
                present.above.extend(layer.above.into_iter().filter(is_theirs));
            } else if is_wanted {
                has_any = true;
                self.own.insert(position.min(self.own.len()), layer);
            }
        }
        // Such a layer may have brought parents of other scopes.
        if has_any {
            self.entered.extend(earlier.entered);
        }
        self.excluded.extend(earlier.excluded.into_iter().filter(is_theirs));
    }
}
