//! Entering a world, so that plain functions find it.

use std::rc::Rc;

use super::World;
use crate::error::Result;
use crate::plain::{self, Groups};

impl World {
    /// Runs `body`, during which this thread's calls of [`overridable`](crate::overridable)
    /// functions go to this world's layers. That covers the groups that its registry has.
    ///
    /// Calls of `enter` nest, and the innermost counts.
    ///
    /// ```
    /// # use overlua_reflect as overlua;
    /// use overlua::{Registry, World};
    ///
    /// let mut world = World::new(Registry::new());
    /// world.insert_resource(7_u32);
    /// let seven = world.enter(|| World::with_entered(|world| world.resource::<u32>().copied()))?;
    /// assert_eq!(seven, 7);
    /// # Ok::<(), overlua::Error>(())
    /// ```
    pub fn enter<R>(&mut self, body: impl FnOnce() -> R) -> R {
        plain::enter(self, body)
    }

    /// Runs `body` with the world that this thread has [entered](Self::enter).
    ///
    /// Meanwhile the world is borrowed, so overridable functions run without their layers, unless
    /// `body` enters it again.
    ///
    /// # Errors
    /// The thread has entered no world, that world is borrowed, or `body` fails.
    pub fn with_entered<R>(body: impl FnOnce(&mut World) -> Result<R>) -> Result<R> {
        plain::with_entered(body)
    }

    #[inline]
    pub(crate) fn groups(&self) -> &Rc<Groups> {
        self.groups.get_or_init(|| {
            let groups = self.registry.classes().filter(|class| class.is_group());
            Groups::new(groups.map(|class| self.class_table(class.index())))
        })
    }

    /// Makes a world without layers one of those that run the process's hotfixes.
    pub(crate) fn serve_hotfixes(&self) {
        self.groups().serve_hotfixes();
    }
}
