//! Adding and removing the classes of scripts, whose objects differ from their base's only in layers.

use std::rc::Rc;

use overlua_reflect::__private::ErrorExt;
use overlua_reflect::__private::{Table, WorldInternals};
use overlua_reflect::{Error, Result, World};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Group, Layers, Target};
use crate::source::{LayerSource, SourceId};
use crate::stack::{Attachment, arrange};

impl Layers {
    /// Adds a class that has the layers of its base so far, and gives its id.
    pub fn add_class(&self, world: &mut World, name: &str, base: usize) -> usize {
        let class = world.add_script_class(name, base);
        let table = world.class_table(class);
        table.set_declarations(world.class_table(base).declarations());
        self.rebuild(world, &table);
        class
    }

    /// Removes script classes, and those that extend them, even if a hook fails. Their layers leave,
    /// and then their objects become the nearest class that remains.
    pub fn remove_classes(&self, world: &mut World, classes: &[usize]) -> Result<()> {
        let mut going: Vec<_> =
            classes.iter().flat_map(|class| world.catalog().under(*class)).collect();
        going
            .sort_by_cached_key(|class| std::cmp::Reverse((world.catalog().depth(*class), *class)));
        going.dedup();
        let mut failures = Vec::new();
        for target in going.iter().copied().map(Target::Class) {
            for old in self.attachments(world, target)?.iter().rev() {
                failures
                    .extend(self.detach(world, target, old.kind, SourceId::of(&*old.source)).err());
            }
        }
        if world.id() == self.world {
            failures.extend(self.forget_classes(world, &going));
        }
        Error::gather(failures)
    }

    fn forget_classes(&self, world: &mut World, going: &[usize]) -> Vec<Error> {
        // A hook may have added a subclass, or attached another layer.
        let going: FxHashSet<_> =
            going.iter().flat_map(|class| world.catalog().under(*class)).collect();
        let heir = |class| world.catalog().lineage(class).find(|base| !going.contains(base));
        let heirs: FxHashMap<_, _> =
            going.iter().filter_map(|class| Some((*class, heir(*class)?))).collect();
        let mut moved = Vec::new();
        for object in world.live_objects().take_while(|_| !heirs.is_empty()) {
            let Some(heir) = heirs.get(&object.class_id()) else { continue };
            let table = object.table();
            let group = Group::of(&table);
            self.move_to(object, self.table_for(world, *heir, &group.own, &group.excluded));
            moved.push(object.handle(world.id()));
        }
        for class in &going {
            world.remove_script_class(*class);
            self.ledgers.borrow_mut().remove(&Target::Class(*class));
            let left = self.classes.borrow_mut().remove(class);
            left.iter().flatten().for_each(|attachment| attachment.announce(false));
        }
        let _unused =
            Vec::from_iter(self.tables.borrow_mut().extract_if(|key, _| going.contains(&key.0)));
        let Some(watcher) = self.watcher() else { return Vec::new() };
        let declare = |object| watcher.declare(world, Some(Target::Object(object)), None).err();
        moved.into_iter().filter_map(declare).collect()
    }

    /// The sources of a class's own attachments, or of a table's objects' own, from the lowest up.
    /// Suspended ones count too.
    pub fn sources_of(table: &Table, attachments: &[Attachment]) -> Vec<Rc<dyn LayerSource>> {
        let applied: Vec<_> =
            attachments.iter().zip(0..).map(|(it, at)| (it.clone(), None, at)).collect();
        arrange(table.class(), &applied, &[], true)
            .into_iter()
            .rev()
            .map(|placed| placed.source)
            .collect()
    }
}
