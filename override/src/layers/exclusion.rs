//! Objects that go without a source that would apply to them.
//!
//! A source that has not entered an object, because its hook has failed or is suspended, must not
//! override anything there. Such objects share a table that leaves the source out. That lasts until
//! the source is resumed, or no longer applies.

use std::rc::Rc;

use overlua_reflect::__private::{Object, Table, WorldInternals};
use overlua_reflect::{Handle, Result, World};

use super::change::Run;
use super::{Group, Layers, Target};
use crate::source::{LayerSource, chain};

impl Layers {
    /// Takes a source off one object, and runs no hook.
    pub(super) fn exclude(&self, world: &World, object: Handle, source: &Rc<dyn LayerSource>) {
        if let Ok(object) = world.object(object) {
            self.change_excluded(world, object, |excluded| excluded.push(source.clone()));
            self.watcher()
                .inspect(|watcher| watcher.committed(world, Some(object.handle(world.id()))));
        }
    }

    fn change_excluded(
        &self,
        world: &World,
        object: &Object,
        change: impl FnOnce(&mut Vec<Rc<dyn LayerSource>>),
    ) {
        let table = object.table();
        let group = Group::of(&table);
        let mut excluded = group.excluded.clone();
        change(&mut excluded);
        let next = self.table_for(world, table.class_id(), &group.own, &excluded);
        // An object keeps the properties that a source declares, even while it goes without it.
        if next.declarations().is_none() && !(group.own.is_empty() && excluded.is_empty()) {
            next.set_declarations(table.declarations());
        }
        self.move_to(object, next);
    }

    /// The objects under `target`, or in the world, that go without some source.
    fn with_exclusions(&self, world: &World, target: Option<Target>) -> Vec<Handle> {
        let excludes =
            |table: &Table| Group::existing(table).is_some_and(|g| !g.excluded.is_empty());
        let pick = |object: &Object| excludes(&object.table()).then(|| object.handle(world.id()));
        if let Some(Target::Object(object)) = target {
            return world.object(object).ok().and_then(pick).into_iter().collect();
        }
        if !self.tables.borrow().values().any(|table| excludes(table)) {
            return Vec::new();
        }
        world.live_objects().filter_map(pick).collect()
    }

    /// Forgets the exclusions of sources that no longer apply, so that those can be attached afresh.
    pub(super) fn prune_exclusions(&self, world: &World, target: Option<Target>) {
        for object in self.with_exclusions(world, target) {
            let Ok(object) = world.object(object) else { continue };
            let applied = self.applied(world, object.class_id(), &Group::of(&object.table()).own);
            let applies = |source: &Rc<dyn LayerSource>| {
                let mut all = applied.iter().flat_map(|(a, ..)| chain(a.source.clone()));
                all.any(|other| Rc::ptr_eq(source, &other))
            };
            self.change_excluded(world, object, |excluded| excluded.retain(applies));
        }
    }

    /// Lets a source and its parents enter the objects that go without them: the one object that
    /// `target` is, or else all. An object on which a hook fails stays without that source.
    pub fn readmit(
        &self,
        world: &mut World,
        target: Option<Target>,
        source: Rc<dyn LayerSource>,
    ) -> Result<()> {
        let mut run = Run::new(self);
        for handle in self.with_exclusions(world, target) {
            for source in Vec::from_iter(chain(source.clone())).iter().rev() {
                let Ok(object) = world.object(handle) else { break };
                let is_it = |other: &Rc<dyn LayerSource>| Rc::ptr_eq(source, other);
                if object.is_dying() || !Group::of(&object.table()).excluded.iter().any(is_it) {
                    continue;
                }
                self.change_excluded(world, object, |excluded| excluded.retain(|s| !is_it(s)));
                if !run.begin(world, handle, source, None) {
                    run.exclude(world, handle, source);
                }
            }
        }
        run.finish()
    }
}
