//! Collection across both heaps: which managed objects the scripts reach.
//!
//! The world marks what Rust reaches. This walks the Lua heap for the rest, and leaves out the
//! anchors that only wait on an unreached object. Each side hands what it finds to the other until
//! neither finds more. The walk runs no Lua code and changes no value, so the dead stay whole.

mod threads;
mod trail;
mod waiting;
mod walk;

use mlua::Lua;
use overlua_reflect::__private::Marks;
use overlua_reflect::{Result, World};

use crate::runtime::{Runtime, backend};
use waiting::Waiting;
use walk::Walk;

/// Keeps finalizers from changing the heap under the walk, and the memory limit from refusing
/// the very collection that would make room.
struct Stillness {
    lua: Lua,
    was_collecting: bool,
    limit: Option<usize>,
}

impl Stillness {
    fn begin(lua: Lua) -> Self {
        let was_collecting = backend::is_collecting(&lua);
        lua.gc_stop();
        Self { was_collecting, limit: lua.set_memory_limit(0).ok(), lua }
    }
}

impl Drop for Stillness {
    fn drop(&mut self) {
        if let Some(limit) = self.limit {
            _ = self.lua.set_memory_limit(limit);
        }
        if self.was_collecting {
            self.lua.gc_restart();
        }
    }
}

impl Runtime {
    /// Marks the managed objects that scripts reach.
    pub(crate) fn mark(&self, world: &World, marks: &mut Marks<'_>) -> Result<()> {
        self.check(world)?;
        let _alone = self.alone()?;
        self.stack().sweep_views()?;
        let _still = Stillness::begin(self.lua());
        let mut waiting = Waiting::new(self, world, marks);
        let mut walk = Walk::start(self.stack(), waiting.anchors(), marks.wants_routes())?;
        loop {
            walk.run(&mut waiting.released)?;
            if walk.is_incomplete() {
                self.warn(format!(
                    "no object is collected while a coroutine is more than {} calls deep",
                    threads::MOST_LEVELS
                ));
                marks.keep_all();
                return Ok(());
            }
            while let Some((handle, node)) = walk.next_found(world) {
                marks.keep(handle, || walk.route(node, world));
            }
            while let Some(object) = marks.next_reached() {
                waiting.reach(object);
            }
            if waiting.released.is_empty() || marks.is_complete() {
                return Ok(());
            }
        }
    }
}
