//! One Lua value for each object, from its first crossing until its death.
//!
//! An object is a plain Lua table, so that script fields run at the speed of the VM. Rust finds the
//! object by that table's address, so nothing that a script can write makes a table an object.

use std::cell::RefCell;
use std::ffi::c_int;

use mlua::{Table, ffi};
use overlua_reflect::__private::{Header, Object, WorldInternals};
use overlua_reflect::{Handle, Result, World};

use super::ValueStack;
use super::addresses::Addresses;
use super::dead_objects::DeadObjects;
use crate::vm::{Anchor, AnchorIndex, Vm, raw};

const REGISTRY: c_int = ffi::LUA_REGISTRYINDEX;

/// How many values are made in one protected call, which costs more than a table does.
const BATCH: usize = 16;

/// The Lua values of one world's objects.
///
/// Invariant: the `script` index in the header of a live object of that world is zero, or is a place
/// in Lua's registry that holds the object's table.
#[derive(Default)]
pub(crate) struct ObjectValues {
    live: Addresses,
    dead: DeadObjects,
    /// Places in the registry for the values of objects to come. Each of these holds an empty table
    /// that no script has seen.
    blank: RefCell<Vec<AnchorIndex>>,
    /// Each of these holds `false`, and is free for another table.
    vacant: RefCell<Vec<AnchorIndex>>,
}

impl ObjectValues {
    pub(super) fn install(&self, vm: &Vm, dead_metatable: Anchor) -> Result<()> {
        self.dead.install(vm, dead_metatable)
    }

    /// Whether a table is the value of a live object.
    pub(crate) fn is_live(&self, table: &Table) -> bool {
        self.live.get(table.to_pointer().addr()).is_some()
    }

    /// Where an object's value is in Lua's registry, if it has one.
    pub(crate) fn anchor_index(&self, object: &Object) -> Option<AnchorIndex> {
        Some(object.script().get()).filter(|index| *index != 0)
    }

    #[inline(always)]
    pub(super) fn live_at(&self, address: usize) -> Option<Handle> {
        self.live.get(address)
    }

    #[inline(always)]
    pub(super) fn live_at_inline(&self, address: usize) -> Option<Handle> {
        self.live.get_inline(address)
    }

    #[inline(always)]
    pub(super) fn recent_at(&self, address: usize) -> Option<Handle> {
        self.live.recent(address)
    }

    /// # Safety
    /// `index` is an acceptable index from one up.
    #[inline(always)]
    pub(super) unsafe fn dead_at(&self, stack: ValueStack<'_>, index: c_int) -> Option<Handle> {
        // SAFETY: the index is acceptable.
        unsafe { self.dead.handle_at(stack, index) }
    }

    #[cold]
    pub(super) fn push_dead(
        &self,
        stack: ValueStack<'_>,
        world: &World,
        handle: Handle,
    ) -> Result<()> {
        world.class_of(handle)?;
        if self.dead.push_known(stack, handle)? {
            return Ok(());
        }
        self.dead.make_room(stack.vm());
        self.push_new_table(stack)?;
        stack.reserve(2)?;
        // SAFETY: there is room, and a table is on top.
        unsafe { self.dead.add(stack.state(), stack.address(stack.top()), handle) };
        Ok(())
    }

    /// # Safety
    /// The stack has room for one more value, and the object is alive in that stack's `world`.
    #[inline(always)]
    pub(crate) unsafe fn push_live(
        &self,
        stack: ValueStack<'_>,
        world: &World,
        object: &Header,
    ) -> Result<()> {
        // SAFETY: the caller's promise is the one that `push_seen` asks for.
        if unsafe { self.push_seen(stack, world, object) } {
            return Ok(());
        }
        self.push_new(stack, world, object)
    }

    /// Pushes an object that has its value already, and declines any other.
    ///
    /// # Safety
    /// The stack has room for one more value, and the object is alive in that stack's `world`.
    #[inline(always)]
    pub(crate) unsafe fn push_seen(
        &self,
        stack: ValueStack<'_>,
        world: &World,
        object: &Header,
    ) -> bool {
        let anchor = object.script().get();
        if anchor != 0 {
            // SAFETY: there is room, and the anchor is a table by the invariant of `ObjectValues`.
            let address = unsafe { stack.vm().registry_table().push_table(stack.state(), anchor) };
            self.live.expect(address, object.handle(world.id()));
        }
        anchor != 0
    }

    #[inline(never)]
    fn push_new(&self, stack: ValueStack<'_>, world: &World, object: &Header) -> Result<()> {
        let handle = object.handle(world.id());
        stack.reserve(4)?;
        let anchor = self.take_blank(stack)?;
        let metatable = stack.converter().support().metatable(object);
        // SAFETY: there is room, both are live tables, and neither call raises.
        let address = unsafe {
            let address = stack.vm().registry_table().push_table(stack.state(), anchor);
            metatable.push(stack.state());
            ffi::lua_setmetatable(stack.state(), -2);
            address
        };
        object.script().set(anchor);
        self.live.insert(address, handle);
        Ok(())
    }

    /// Pushes an empty table, more cheaply than a protected call could make one.
    pub(crate) fn push_new_table(&self, stack: ValueStack<'_>) -> Result<()> {
        stack.reserve(3)?;
        let anchor = self.take_blank(stack)?;
        // SAFETY: there is room, and the anchor is a table that nothing else knows.
        unsafe {
            stack.vm().registry_table().push_table(stack.state(), anchor);
            self.vacate(stack.state(), anchor);
        }
        Ok(())
    }

    /// Gives the place of a blank table. The stack has room for two more values.
    #[inline]
    fn take_blank(&self, stack: ValueStack<'_>) -> Result<c_int> {
        let blank = self.blank.borrow_mut().pop();
        blank.map_or_else(|| self.make_blanks(stack), Ok)
    }

    #[cold]
    fn make_blanks(&self, stack: ValueStack<'_>) -> Result<c_int> {
        let Self { blank, vacant, .. } = self;
        // SAFETY: there is room, only memory can run out, and nothing is borrowed when it does. A
        // finalizer that runs meanwhile cannot reach the world, so it takes no table.
        unsafe {
            stack.protect(0, |state| {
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

    /// Empties the value of an object that has left the world of `vm`, and lets go of it.
    pub(crate) fn mark_dead(&self, vm: &Vm, object: &Object, handle: Handle) {
        let anchor = object.script().replace(0);
        if anchor == 0 {
            return;
        }
        self.dead.make_room(vm);
        // SAFETY: the anchor is a table. Every write is to an entry that exists, so none allocates.
        unsafe {
            vm.infallibly(|state| {
                let address = vm.registry_table().push_table(state, anchor);
                raw::clear_table(state);
                self.live.remove(address);
                self.dead.add(state, address, handle);
                self.vacate(state, anchor);
            });
        }
    }

    /// Keeps a place in the registry for another table. Lua's own list of free places would cost
    /// several more reads and writes. This neither raises nor allocates Lua memory.
    ///
    /// # Safety
    /// `state` is a thread of this Lua state with room for one more value, and the place is the
    /// caller's.
    #[inline]
    unsafe fn vacate(&self, state: *mut ffi::lua_State, anchor: c_int) {
        // SAFETY: there is room, and the write is to an entry that exists.
        unsafe {
            raw::push_bool(state, false);
            ffi::lua_rawseti(state, REGISTRY, anchor.into());
        }
        self.vacant.borrow_mut().push(anchor);
    }

    /// Gives the vacant places back to a Lua state that may outlive its world.
    pub(super) fn release_vacant(&self, vm: &Vm) {
        for anchor in self.vacant.take() {
            // SAFETY: the place is no object's, and releasing it writes only to entries that exist.
            unsafe { vm.infallibly(|state| ffi::luaL_unref(state, REGISTRY, anchor)) };
        }
    }
}
