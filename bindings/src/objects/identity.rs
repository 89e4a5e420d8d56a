//! One Lua value for each object, from its first crossing until after its death.

use std::cell::Cell;
use std::ffi::c_int;

use mlua::ffi;
use overlua_reflect::__private::{Header, Object};
use overlua_reflect::{Handle, Result, World};

use crate::runtime::{Runtime, Stack, raw};

const REGISTRY: c_int = ffi::LUA_REGISTRYINDEX;

/// A dead object's key among the dead values. As a positive number it could land in the table's
/// array part, whose size would then follow the highest id.
fn dead_key(handle: Handle) -> ffi::lua_Number {
    -(handle.id() as ffi::lua_Number)
}

impl Stack<'_> {
    /// The object, alive or dead, whose value is at `index`.
    ///
    /// # Safety
    /// `index` is an acceptable index from one up.
    #[inline(always)]
    pub(crate) unsafe fn handle_at(self, index: c_int) -> Option<Handle> {
        // SAFETY: the index is acceptable.
        unsafe { self.live_handle_at(index).or_else(|| self.dead_handle_at(index)) }
    }

    /// The same for a live object only. It never panics.
    ///
    /// # Safety
    /// As for [`handle_at`](Self::handle_at).
    #[inline(always)]
    pub(crate) unsafe fn live_handle_at(self, index: c_int) -> Option<Handle> {
        // SAFETY: the index is acceptable.
        self.runtime.objects.live.get(unsafe { raw::table_address(self.state(), index) })
    }

    #[inline(never)]
    unsafe fn dead_handle_at(self, index: c_int) -> Option<Handle> {
        // SAFETY: the index is acceptable.
        let address = unsafe { raw::table_address(self.state(), index) };
        let objects = &self.runtime.objects;
        let handle = objects.dead.borrow().get(&address).copied()?;
        self.reserve(2).ok()?;
        let _mark = self.mark();
        // SAFETY: there is room, and none of these raises.
        let is_dead = unsafe {
            ffi::lua_rawgeti(self.state(), REGISTRY, objects.shared().dead.index());
            ffi::lua_getmetatable(self.state(), index) != 0
                && ffi::lua_rawequal(self.state(), -1, -2) != 0
        };
        is_dead.then_some(handle)
    }

    /// # Safety
    /// The stack has room for one more value.
    #[inline(always)]
    pub(crate) unsafe fn push_object(self, world: &World, handle: Handle) -> Result<()> {
        // The index in a header means something only to the runtime of the header's world.
        self.runtime.check(world)?;
        match world.find(handle) {
            None => self.push_dead(world, handle),
            // SAFETY: there is room, and the object is alive in this runtime's world.
            Some(object) => unsafe { self.push_live(world, object) },
        }
    }

    /// # Safety
    /// The stack has room for one more value, and the object is alive in this runtime's `world`.
    #[inline(always)]
    pub(crate) unsafe fn push_live(self, world: &World, object: &Header) -> Result<()> {
        let anchor = object.script().get();
        if anchor == 0 {
            return self.push_new(object, object.handle(world.id()));
        }
        // SAFETY: there is room, and the anchor is a table.
        let address = unsafe { self.runtime.registry_table().push_table(self.state(), anchor) };
        self.runtime.objects.live.expect(address, object.handle(world.id()));
        Ok(())
    }

    #[cold]
    #[inline(never)]
    fn push_new(self, object: &Header, handle: Handle) -> Result<()> {
        let objects = &self.runtime.objects;
        let shape = self.runtime.existing_shape(&object.table());
        let metatable =
            shape.as_ref().map_or(&objects.shared().stale, |shape| &shape.metatable).index();
        let anchor = Cell::new(0);
        self.reserve(2)?;
        // SAFETY: there is room, the metatable is a table, and only memory can run out. A
        // finalizer that runs meanwhile cannot reach the world, so it cannot get here first.
        let address = unsafe {
            self.protect(0, |state| {
                ffi::lua_createtable(state, 0, 0);
                ffi::lua_rawgeti(state, REGISTRY, metatable);
                ffi::lua_setmetatable(state, -2);
                ffi::lua_pushvalue(state, -1);
                anchor.set(ffi::luaL_ref(state, REGISTRY));
            })?;
            ffi::lua_topointer(self.state(), -1).addr()
        };
        object.script().set(anchor.get());
        objects.live.insert(address, handle);
        Ok(())
    }

    #[cold]
    fn push_dead(self, world: &World, handle: Handle) -> Result<()> {
        world.class_of(handle)?;
        let shared = self.runtime.objects.shared();
        let (values, metatable) = (shared.dead_values.index(), shared.dead.index());
        let id = dead_key(handle);
        self.reserve(2)?;
        // SAFETY: there is room, both anchors are tables, and only memory can run out.
        let address = unsafe {
            self.protect(0, |state| {
                ffi::lua_rawgeti(state, REGISTRY, values);
                ffi::lua_pushnumber(state, id);
                if ffi::lua_rawget(state, 1) == ffi::LUA_TNIL {
                    ffi::lua_pop(state, 1);
                    ffi::lua_createtable(state, 0, 0);
                    ffi::lua_rawgeti(state, REGISTRY, metatable);
                    ffi::lua_setmetatable(state, 2);
                    ffi::lua_pushnumber(state, id);
                    ffi::lua_pushvalue(state, 2);
                    ffi::lua_rawset(state, 1);
                }
                ffi::lua_remove(state, 1);
            })?;
            ffi::lua_topointer(self.state(), -1).addr()
        };
        self.runtime.remember_dead(address, handle);
        Ok(())
    }
}

impl Runtime {
    /// Empties the value of an object that has left the world, and lets go of it.
    pub(crate) fn bury(&self, object: &Object, handle: Handle) {
        let anchor = object.script().replace(0);
        if anchor == 0 {
            return;
        }
        let shared = self.objects.shared();
        let (values, id) = (shared.dead_values.index(), dead_key(handle));
        let stack = self.stack();
        // SAFETY: there is room, both anchors are tables, and only memory can run out. If it does,
        // a later crossing of the dead handle makes a second value, and nothing worse.
        _ = stack.reserve(2).and_then(|()| unsafe {
            stack.protect(0, |state| {
                ffi::lua_rawgeti(state, REGISTRY, values);
                ffi::lua_pushnumber(state, id);
                ffi::lua_rawgeti(state, REGISTRY, anchor.into());
                ffi::lua_rawset(state, 1);
                ffi::lua_settop(state, 0);
            })
        });
        let mut address = 0;
        // SAFETY: the anchor is a table. Clearing fields that exist is allowed during a traversal,
        // and allocates nothing.
        unsafe {
            self.infallibly(|state| {
                ffi::lua_rawgeti(state, REGISTRY, anchor.into());
                address = ffi::lua_topointer(state, -1).addr();
                clear_table(state);
                ffi::lua_rawgeti(state, REGISTRY, shared.dead.index());
                ffi::lua_setmetatable(state, -2);
                ffi::luaL_unref(state, REGISTRY, anchor);
            });
        }
        self.objects.live.remove(address);
        self.remember_dead(address, handle);
    }

    fn remember_dead(&self, address: usize, handle: Handle) {
        let objects = &self.objects;
        let mut dead = objects.dead.borrow_mut();
        if dead.len() >= objects.sweep_dead_at.get() {
            // SAFETY: the anchor is a table, and raw reads neither raise nor allocate.
            unsafe {
                self.infallibly(|state| {
                    ffi::lua_rawgeti(state, REGISTRY, objects.shared().dead_values.index());
                    dead.retain(|_, handle| {
                        ffi::lua_pushnumber(state, dead_key(*handle));
                        let exists = ffi::lua_rawget(state, -2) != ffi::LUA_TNIL;
                        ffi::lua_pop(state, 1);
                        exists
                    });
                });
            }
            objects.sweep_dead_at.set((dead.len() * 2).max(256));
        }
        dead.insert(address, handle);
    }
}

/// Removes every field of the table on top, without raising or allocating.
///
/// # Safety
/// There is a table on top, and room for three more values.
pub(super) unsafe fn clear_table(state: *mut ffi::lua_State) {
    // SAFETY: clearing fields that exist is allowed during a traversal.
    unsafe {
        ffi::lua_pushnil(state);
        while ffi::lua_next(state, -2) != 0 {
            ffi::lua_pop(state, 1);
            ffi::lua_pushvalue(state, -1);
            ffi::lua_pushnil(state);
            ffi::lua_rawset(state, -4);
        }
    }
}
