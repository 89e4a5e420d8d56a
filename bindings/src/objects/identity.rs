//! One Lua value for each object, from its first crossing until its death.

use std::cell::RefCell;
use std::ffi::c_int;

use mlua::ffi;
use overlua_reflect::__private::{Header, Object, WorldInternals};
use overlua_reflect::{Handle, Result, World};

use crate::runtime::{Runtime, Stack, raw};

const REGISTRY: c_int = ffi::LUA_REGISTRYINDEX;

/// How many values are made in one protected call, which costs more than a table does.
const BATCH: usize = 16;

/// Places in Lua's registry for the values of objects to come.
#[derive(Default)]
pub(super) struct Spares {
    /// Each holds an empty table that no script has seen.
    blank: RefCell<Vec<c_int>>,
    /// Each holds `false`, and is free for another table.
    vacant: RefCell<Vec<c_int>>,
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

    /// The same for the object that has crossed last, which is the quickest to find.
    ///
    /// # Safety
    /// As for [`handle_at`](Self::handle_at).
    #[inline(always)]
    pub(crate) unsafe fn recent_handle_at(self, index: c_int) -> Option<Handle> {
        // SAFETY: the index is acceptable.
        self.runtime.objects.live.recent(unsafe { raw::table_address(self.state(), index) })
    }

    /// Pushes an object, alive or dead.
    #[inline]
    pub(crate) fn push_handle(self, world: &World, handle: Handle) -> Result<()> {
        self.reserve(1)?;
        // SAFETY: there is room.
        unsafe { self.push_object(world, handle) }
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
        // SAFETY: as the caller promises.
        match unsafe { self.push_seen(world, object) } {
            true => Ok(()),
            false => self.push_new(object, object.handle(world.id())),
        }
    }

    /// The same for an object that has its value already. It declines any other.
    ///
    /// # Safety
    /// As for [`push_live`](Self::push_live).
    #[inline(always)]
    pub(crate) unsafe fn push_seen(self, world: &World, object: &Header) -> bool {
        let anchor = object.script().get();
        if anchor != 0 {
            // SAFETY: there is room, and the anchor is a table.
            let address = unsafe { self.runtime.registry_table().push_table(self.state(), anchor) };
            self.runtime.objects.live.expect(address, object.handle(world.id()));
        }
        anchor != 0
    }

    #[inline(never)]
    fn push_new(self, object: &Header, handle: Handle) -> Result<()> {
        let (objects, state) = (&self.runtime.objects, self.state());
        self.reserve(2)?;
        let anchor = self.take_blank()?;
        // SAFETY: there is room, both are tables, and setting a metatable does not raise.
        let address = unsafe {
            let address = self.runtime.registry_table().push_table(state, anchor);
            self.runtime.push_metatable(state, object);
            ffi::lua_setmetatable(state, -2);
            address
        };
        object.script().set(anchor);
        objects.live.insert(address, handle);
        Ok(())
    }

    /// Pushes an empty table.
    pub(crate) fn push_new_table(self) -> Result<()> {
        self.reserve(3)?;
        let anchor = self.take_blank()?;
        // SAFETY: there is room, and the anchor is a table that nothing else knows.
        unsafe {
            self.runtime.registry_table().push_table(self.state(), anchor);
            self.runtime.vacate(self.state(), anchor);
        }
        Ok(())
    }

    /// Gives the place of a blank table. The stack has room for two more values.
    #[inline]
    fn take_blank(self) -> Result<c_int> {
        let blank = self.runtime.objects.spares.blank.borrow_mut().pop();
        blank.map_or_else(|| self.make_blanks(), Ok)
    }

    #[cold]
    fn make_blanks(self) -> Result<c_int> {
        let Spares { blank, vacant } = &self.runtime.objects.spares;
        // SAFETY: there is room, only memory can run out, and nothing is borrowed when it does. A
        // finalizer that runs meanwhile cannot reach the world, so it takes no table.
        unsafe {
            self.protect(0, |state| {
                for _ in 0..BATCH {
                    // Nearly every object that Lua sees gets a field.
                    ffi::lua_createtable(state, 0, 1);
                    let reused = vacant.borrow_mut().pop();
                    let anchor = match reused {
                        Some(anchor) => {
                            ffi::lua_rawseti(state, REGISTRY, anchor.into());
                            anchor
                        }
                        None => ffi::luaL_ref(state, REGISTRY),
                    };
                    blank.borrow_mut().push(anchor);
                }
            })?;
        }
        let mut blank = blank.borrow_mut();
        // Objects that cross one after the other then lie in that order.
        blank.reverse();
        Ok(blank.pop().expect("a batch is not empty"))
    }
}

impl Runtime {
    /// Reads a little of each object's value. The processor then fetches them all at once, rather
    /// than wait for each when a script comes to it.
    ///
    /// # Safety
    /// The objects are alive in this runtime's world.
    #[inline(never)]
    pub(crate) unsafe fn fetch_ahead<'a>(&self, objects: impl Iterator<Item = &'a Object>) {
        let registry = self.registry_table();
        for object in objects.filter(|object| object.script().get() != 0) {
            // SAFETY: the anchor is a table, as in `push_live`.
            unsafe { registry.touch_table(object.script().get()) };
        }
    }

    /// Empties the value of an object that has left the world, and lets go of it.
    pub(crate) fn bury(&self, object: &Object, handle: Handle) {
        let anchor = object.script().replace(0);
        if anchor == 0 {
            return;
        }
        let objects = &self.objects;
        self.make_room_for_grave();
        // SAFETY: the anchor is a table. Every write is to an entry that exists, so none allocates.
        unsafe {
            self.infallibly(|state| {
                let address = self.registry_table().push_table(state, anchor);
                raw::clear_table(state);
                objects.live.remove(address);
                self.add_grave(state, address, handle);
                self.vacate(state, anchor);
            });
        }
    }

    /// Lets go of a place in the registry. This neither raises nor allocates.
    ///
    /// # Safety
    /// `state` is a thread of this runtime with room for two more values, and the place is the
    /// caller's.
    #[inline]
    unsafe fn vacate(&self, state: *mut ffi::lua_State, anchor: c_int) {
        let mut vacant = self.objects.spares.vacant.borrow_mut();
        // SAFETY: there is room, and each write is to an entry that exists.
        unsafe {
            if vacant.len() == BATCH {
                return ffi::luaL_unref(state, REGISTRY, anchor);
            }
            raw::push_bool(state, false);
            ffi::lua_rawseti(state, REGISTRY, anchor.into());
        }
        vacant.push(anchor);
    }
}
