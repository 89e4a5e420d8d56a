//! The values of dead objects, which keep their identity for as long as a script holds them.

use std::cell::{Cell, RefCell};
use std::ffi::c_int;

use mlua::ffi::{self, lua_State};
use overlua_reflect::{Handle, Result, World};
use rustc_hash::FxHashMap;

use crate::runtime::{Anchor, Runtime, Stack, out_of_memory, raw};

const FEWEST_PLACES: usize = 64;

/// Most dead values are never seen again. So a death only appends to a list, and the maps catch up
/// when one is asked for.
#[derive(Default)]
pub(super) struct Graves {
    /// The address of each value, with its object. An entry outlasts its value until a sweep, so it
    /// counts only for a table that has the dead metatable.
    list: RefCell<Vec<(usize, Handle)>>,
    index: RefCell<Index>,
    /// A table that holds the values weakly, in the order of the list.
    values: RefCell<Option<Anchor>>,
    /// The size of its array. Nothing is written past that, so it never changes, and no write
    /// allocates. If memory runs out, a dead object crosses as a second value, and nothing worse.
    places: Cell<usize>,
    sweep_at: Cell<usize>,
}

/// Positions in the list, of its first `covered` entries. The latest one counts.
#[derive(Default)]
struct Index {
    by_address: FxHashMap<usize, usize>,
    by_id: FxHashMap<u64, usize>,
    covered: usize,
}

impl Graves {
    fn position(&self, find: impl FnOnce(&Index) -> Option<&usize>) -> Option<usize> {
        let (list, mut index) = (self.list.borrow(), self.index.borrow_mut());
        for (position, (address, handle)) in list.iter().enumerate().skip(index.covered) {
            index.by_address.insert(*address, position);
            index.by_id.insert(handle.id(), position);
        }
        index.covered = list.len();
        find(&index).copied()
    }
}

fn key(position: usize) -> ffi::lua_Integer {
    position as ffi::lua_Integer + 1
}

impl Stack<'_> {
    /// # Safety
    /// `index` is an acceptable index from one up.
    #[inline(never)]
    pub(super) unsafe fn dead_handle_at(self, index: c_int) -> Option<Handle> {
        let (objects, state) = (&self.runtime.objects, self.state());
        // SAFETY: the index is acceptable.
        let address = unsafe { raw::table_address(state, index) };
        if address == 0 || self.reserve(2).is_err() {
            return None;
        }
        let _mark = self.mark();
        // SAFETY: there is room, and none of these raises.
        let is_dead = unsafe {
            objects.shared().dead.push_on(state);
            ffi::lua_getmetatable(state, index) != 0 && ffi::lua_rawequal(state, -1, -2) != 0
        };
        let graves = is_dead.then_some(&objects.graves)?;
        let position = graves.position(|index| index.by_address.get(&address))?;
        Some(graves.list.borrow()[position].1)
    }

    #[cold]
    pub(super) fn push_dead(self, world: &World, handle: Handle) -> Result<()> {
        world.class_of(handle)?;
        let (graves, state) = (&self.runtime.objects.graves, self.state());
        self.reserve(3)?;
        if let Some(position) = graves.position(|index| index.by_id.get(&handle.id()))
            && let Some(values) = &*graves.values.borrow()
        {
            // SAFETY: there is room, the anchor is a table, and a raw read does not raise.
            unsafe {
                values.push_on(state);
                let is_there = ffi::lua_rawgeti(state, -1, key(position)) != ffi::LUA_TNIL;
                ffi::lua_replace(state, -2);
                if is_there {
                    return Ok(());
                }
                ffi::lua_pop(state, 1);
            }
        }
        self.runtime.make_room_for_grave();
        self.push_new_table()?;
        self.reserve(2)?;
        // SAFETY: there is room, and a table is on top.
        unsafe { self.runtime.add_grave(state, raw::table_address(state, self.top()), handle) };
        Ok(())
    }
}

impl Runtime {
    /// Makes the table on top the value of a dead object. This neither raises nor allocates.
    ///
    /// # Safety
    /// `state` is a thread of this runtime with a table on top, and room for two more values.
    #[inline]
    pub(super) unsafe fn add_grave(&self, state: *mut lua_State, address: usize, handle: Handle) {
        let graves = &self.objects.graves;
        let mut list = graves.list.borrow_mut();
        // SAFETY: there is room, the anchors are tables, and the write is within the array.
        unsafe {
            let top = raw::top(state);
            self.objects.shared().dead.push_on(state);
            ffi::lua_setmetatable(state, top);
            if let Some(values) = &*graves.values.borrow()
                && list.len() < graves.places.get()
            {
                values.push_on(state);
                ffi::lua_pushvalue(state, top);
                ffi::lua_rawseti(state, top + 1, key(list.len()));
                raw::truncate(state, top);
            }
        }
        list.push((address, handle));
    }

    #[inline]
    pub(super) fn make_room_for_grave(&self) {
        let graves = &self.objects.graves;
        if graves.list.borrow().len() >= graves.sweep_at.get() {
            self.sweep_graves();
        }
    }

    /// Forgets the values that Lua has freed, and leaves as many free places as stay in use.
    #[inline(never)]
    fn sweep_graves(&self) {
        let graves = &self.objects.graves;
        graves.index.take();
        if let Some(values) = &*graves.values.borrow() {
            let (mut list, mut kept) = (graves.list.borrow_mut(), 0);
            // SAFETY: the anchor is a table, and each write is within its array.
            unsafe {
                self.infallibly(|state| {
                    values.push_on(state);
                    let table = raw::top(state);
                    for position in 0..list.len().min(graves.places.get()) {
                        if ffi::lua_rawgeti(state, table, key(position)) != ffi::LUA_TNIL {
                            if kept < position {
                                ffi::lua_rawseti(state, table, key(kept));
                                raw::push_nil(state);
                                ffi::lua_rawseti(state, table, key(position));
                                list[kept] = list[position];
                            }
                            kept += 1;
                        }
                        raw::truncate(state, table);
                    }
                });
            }
            list.truncate(kept);
        } else {
            graves.list.take();
        }
        let wanted = (graves.list.borrow().len() * 2).max(FEWEST_PLACES);
        let fits = (wanted..=wanted * 4).contains(&graves.places.get());
        if !fits && let Ok(values) = self.move_graves(wanted) {
            graves.list.borrow_mut().shrink_to(wanted);
            graves.values.replace(Some(values));
            graves.places.set(wanted);
        }
        graves.sweep_at.set(graves.places.get().max(wanted));
    }

    /// A table with so many places, and the values that there are.
    fn move_graves(&self, places: usize) -> Result<Anchor> {
        let (graves, stack) = (&self.objects.graves, self.stack());
        let old = graves.values.borrow().as_ref().map(Anchor::index);
        let (count, weak) = (graves.list.borrow().len(), &self.objects.shared().weak_values);
        let places = c_int::try_from(places).map_err(|_| out_of_memory())?;
        let _mark = stack.mark();
        stack.reserve(2)?;
        // SAFETY: there is room, the anchors are tables, and only memory can run out. A finalizer
        // that runs meanwhile cannot reach the world, so it adds no grave.
        unsafe {
            stack.protect(0, |state| {
                ffi::lua_createtable(state, places, 0);
                weak.push_on(state);
                ffi::lua_setmetatable(state, 1);
                let Some(old) = old else { return };
                ffi::lua_rawgeti(state, ffi::LUA_REGISTRYINDEX, old);
                for position in 0..count {
                    ffi::lua_rawgeti(state, 2, key(position));
                    ffi::lua_rawseti(state, 1, key(position));
                }
                ffi::lua_settop(state, 1);
            })?;
        }
        stack.anchor(stack.top())
    }
}
