//! The values of dead objects, which keep their identity for as long as a script holds them.

use std::cell::{Cell, OnceCell, RefCell};
use std::ffi::c_int;

use mlua::ffi::{self, lua_State};
use overlua_reflect::{Handle, Result};
use rustc_hash::FxHashMap;

use super::ValueStack;
use crate::vm::{Anchor, Part, Vm, out_of_memory, raw};

const FEWEST_PLACES: usize = 64;

/// Most dead values are never seen again. So a death only appends to a list, and the maps catch up
/// when one is asked for.
#[derive(Default)]
pub(super) struct DeadObjects {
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
    metatables: OnceCell<Metatables>,
}

struct Metatables {
    /// That of every dead object.
    dead: Anchor,
    /// That of `values`.
    weak_values: Anchor,
}

/// Positions in the list, of its first `covered` entries. The latest one counts.
#[derive(Default)]
struct Index {
    by_address: FxHashMap<usize, usize>,
    by_id: FxHashMap<u64, usize>,
    covered: usize,
}

impl DeadObjects {
    fn position(&self, find: impl FnOnce(&Index) -> Option<&usize>) -> Option<usize> {
        let (list, mut index) = (self.list.borrow(), self.index.borrow_mut());
        for (position, (address, handle)) in list.iter().enumerate().skip(index.covered) {
            index.by_address.insert(*address, position);
            index.by_id.insert(handle.id(), position);
        }
        index.covered = list.len();
        find(&index).copied()
    }

    pub(super) fn install(&self, vm: &Vm, dead: Anchor) -> Result<()> {
        let weak_values = vm.anchor(vm.weak_metatable("v")?)?;
        _ = self.metatables.set(Metatables { dead, weak_values });
        Ok(())
    }

    #[inline]
    fn metatables(&self) -> &Metatables {
        self.metatables.get().expect("`install` runs before any object crosses")
    }

    /// The dead object whose value is at `index`.
    ///
    /// # Safety
    /// `index` is an acceptable index from one up.
    #[inline(never)]
    pub(super) unsafe fn handle_at(&self, stack: ValueStack<'_>, index: c_int) -> Option<Handle> {
        // SAFETY: the index is acceptable.
        let address = unsafe { raw::table_address(stack.state(), index) };
        if address == 0 || !stack.has_metatable(index, &self.metatables().dead).ok()? {
            return None;
        }
        let position = self.position(|index| index.by_address.get(&address))?;
        Some(self.list.borrow()[position].1)
    }

    /// Pushes the value of a dead object and returns true, if Lua has not freed that.
    pub(super) fn push_known(&self, stack: ValueStack<'_>, handle: Handle) -> Result<bool> {
        let position = self.position(|index| index.by_id.get(&handle.id()));
        match (position, &*self.values.borrow()) {
            (Some(position), Some(values)) => stack.push_subtable(values, key(position) as u64),
            _ => Ok(false),
        }
    }

    /// Makes the table on top the value of a dead object. This neither raises nor allocates.
    ///
    /// # Safety
    /// `state` is a thread of this Lua state with a table on top, and room for two more values.
    #[inline]
    pub(super) unsafe fn add(&self, state: *mut lua_State, address: usize, handle: Handle) {
        let mut list = self.list.borrow_mut();
        // SAFETY: there is room, the anchors are tables, and the write is within the array.
        unsafe {
            let top = raw::top(state);
            self.metatables().dead.push_on(state);
            ffi::lua_setmetatable(state, top);
            if let Some(values) = &*self.values.borrow()
                && list.len() < self.places.get()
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
    pub(super) fn make_room(&self, vm: &Vm) {
        if self.list.borrow().len() >= self.sweep_at.get() {
            self.sweep(vm);
        }
    }

    /// Forgets the values that Lua has freed, and leaves as many free places as stay in use.
    #[inline(never)]
    fn sweep(&self, vm: &Vm) {
        self.index.take();
        if let Some(values) = &*self.values.borrow() {
            let (mut list, mut kept) = (self.list.borrow_mut(), 0);
            // SAFETY: the anchor is a table, and each write is within its array.
            unsafe {
                vm.infallibly(|state| {
                    values.push_on(state);
                    let table = raw::top(state);
                    for position in 0..list.len().min(self.places.get()) {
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
            self.list.take();
        }
        let wanted = (self.list.borrow().len() * 2).max(FEWEST_PLACES);
        let fits = (wanted..=wanted * 4).contains(&self.places.get());
        if !fits && let Ok(values) = self.resized(vm, wanted) {
            self.list.borrow_mut().shrink_to(wanted);
            self.values.replace(Some(values));
            self.places.set(wanted);
        }
        self.sweep_at.set(self.places.get().max(wanted));
    }

    /// A table with so many places, and the values that there are.
    fn resized(&self, vm: &Vm, places: usize) -> Result<Anchor> {
        let stack = vm.raw_stack();
        let old = self.values.borrow().as_ref().map(Anchor::index);
        let (count, weak) = (self.list.borrow().len(), &self.metatables().weak_values);
        let places = c_int::try_from(places).map_err(|_| out_of_memory())?;
        let _mark = stack.mark();
        stack.reserve(2)?;
        // SAFETY: there is room, the anchors are tables, and only memory can run out. A finalizer
        // that runs meanwhile cannot reach the world, so it adds no value.
        unsafe {
            stack.protect(0, |state| {
                ffi::lua_createtable(state, places, 0);
                weak.push_on(state);
                ffi::lua_setmetatable(state, 1);
                let Some(old) = old else { return };
                ffi::lua_rawgeti(state, ffi::LUA_REGISTRYINDEX, old.into());
                for position in 0..count {
                    ffi::lua_rawgeti(state, 2, key(position));
                    ffi::lua_rawseti(state, 1, key(position));
                }
                ffi::lua_settop(state, 1);
            })?;
        }
        Anchor::new(stack, stack.top())
    }
}

fn key(position: usize) -> ffi::lua_Integer {
    position as ffi::lua_Integer + 1
}
