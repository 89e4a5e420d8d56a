//! Holding Lua's heap still for a walk.

use mlua::Lua;

use crate::vm::{Vm, backend};

/// Stops Lua's collector and lifts the memory limit until it drops. Finalizers then cannot change
/// the heap under a walk, and the limit cannot refuse the very walk that would make room.
pub(crate) struct CollectorPause {
    lua: Lua,
    was_collecting: bool,
    limit: Option<usize>,
}

impl CollectorPause {
    pub(crate) fn begin(vm: &Vm) -> Self {
        let lua = vm.lua();
        let was_collecting = backend::is_collecting(&lua);
        lua.gc_stop();
        Self { was_collecting, limit: lua.set_memory_limit(0).ok(), lua }
    }
}

impl Drop for CollectorPause {
    fn drop(&mut self) {
        if let Some(limit) = self.limit {
            _ = self.lua.set_memory_limit(limit);
        }
        if self.was_collecting {
            self.lua.gc_restart();
        }
    }
}
