//! Putting the layers of a saved object back, with no hook for those that had entered it.

use std::rc::Rc;

use overlua_reflect::__private::{Object, Table};
use overlua_reflect::{Handle, Result, World};

use super::change::Run;
use super::{Group, Layers};
use crate::source::LayerSource;

impl Layers {
    /// Whether a script runtime follows these layers.
    pub fn is_watched(&self) -> bool {
        self.watcher().is_some()
    }

    /// Gives an object the layers of a table in place of its own, and runs no hook.
    pub fn restore_own(&self, object: &Object, table: Rc<Table>) {
        let old = object.table();
        Group::of(&table).own.iter().for_each(|attachment| attachment.announce(true));
        self.move_to(object, table);
        Group::of(&old).own.iter().for_each(|attachment| attachment.announce(false));
    }

    /// Notes that a source applies to an object, and has yet to enter it.
    pub fn mark_waiting(&self, object: Handle, source: &dyn LayerSource) {
        Run::new(self).set_idle(object, source, true);
    }

    /// Lets a source enter an object as it would at a spawn, if it is still waiting to.
    pub fn enter_waiting(
        &self,
        world: &mut World,
        object: Handle,
        source: &Rc<dyn LayerSource>,
    ) -> Result<()> {
        let mut run = Run::for_new_objects(self);
        run.enter(world, object, source, None);
        run.finish()
    }
}
