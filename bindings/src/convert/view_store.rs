//! The userdata of views, and freeing their nodes.
//!
//! A view has no finalizer. A weak-key table says which are alive, and that keeps a view whole
//! when another value's finalizer brings it back.

use std::cell::{Cell, OnceCell, RefCell};
use std::ffi::c_int;
use std::rc::{Rc, Weak};

use mlua::{Table, ffi};
use overlua_reflect::__private::{
    Data, ErrorExt, Reader, Reflected, Single, Tracer, Values, WorldInternals,
};
use overlua_reflect::{Error, ErrorKind, Handle, Result, World};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Node, Place, StackValues, ValueStack, is_viewed};
use crate::vm::{Anchor, Vm, backend, raw};

/// The key in `by_slot` of a table that vanishes in each collection.
const CANARY: ffi::lua_Integer = 0;
/// About what a node costs, and how much Rust memory may gather before Lua's collector is told.
pub(super) const NODE_BYTES: usize = 128;
const UNTOLD_BYTES: usize = 256 << 10;

/// The views of one world.
#[derive(Default)]
pub(crate) struct ViewStore {
    /// The node of each userdata, by the slot that the userdata holds.
    nodes: RefCell<Vec<Option<Rc<Node>>>>,
    free: RefCell<Vec<u32>>,
    /// The node of each property that has one.
    roots: RefCell<FxHashMap<(Handle, usize), Weak<Node>>>,
    /// Rust memory given to Lua since the last sweep, and since the collector was last told.
    unswept: Cell<usize>,
    untold: Cell<usize>,
    tables: OnceCell<Tables>,
}

struct Tables {
    /// The metatable of every view, and its address.
    metatable: Anchor,
    address: usize,
    /// Slot to userdata, with weak values.
    by_slot: Anchor,
    /// Userdata to slot, with weak keys.
    alive: Anchor,
    plain_list: Anchor,
}

impl ViewStore {
    /// Takes the metatable of views, which no script may reach, and that of the lists that cross as
    /// plain tables. Neither has a finalizer.
    pub(crate) fn install(&self, vm: &Vm, metatable: &Table, plain_list: &Table) -> Result<()> {
        let tables = Tables {
            metatable: vm.anchor(metatable)?,
            address: metatable.to_pointer().addr(),
            by_slot: vm.new_weak_table("v")?,
            alive: vm.new_weak_table("k")?,
            plain_list: vm.anchor(plain_list)?,
        };
        _ = self.tables.set(tables);
        Ok(())
    }

    #[inline]
    fn tables(&self) -> &Tables {
        self.tables.get().expect("`install` runs before any value crosses")
    }

    /// The metatable of every view.
    pub(crate) fn metatable(&self) -> &Anchor {
        &self.tables().metatable
    }

    /// The metatable of lists that cross as plain tables.
    pub(crate) fn plain_list_metatable(&self) -> &Anchor {
        &self.tables().plain_list
    }

    fn insert(&self, node: Rc<Node>) -> Result<u32> {
        let mut nodes = self.nodes.borrow_mut();
        if let Some(slot) = self.free.borrow_mut().pop() {
            nodes[slot as usize] = Some(node);
            return Ok(slot);
        }
        // Its key in `by_slot` is one more.
        let slot = u32::try_from(nodes.len() + 1).map(|key| key - 1);
        let slot = slot.map_err(|_| Error::new(ErrorKind::Limit, "there are too many views"))?;
        nodes.push(Some(node));
        Ok(slot)
    }

    /// Drops every Rust value that Lua owns. The world is gone, so no view can be used again.
    pub(super) fn clear(&self) {
        self.free.take();
        self.nodes.take();
        self.roots.take();
    }

    /// Traces each value that Lua owns and that has a `Shared` in it, once.
    pub(crate) fn trace_shared(&self, world: &World, tracer: &mut dyn Tracer) {
        struct HasShared(bool);
        impl Tracer for HasShared {
            fn handle(&mut self, _: Handle) {}

            fn shared(&mut self, _: Handle) {
                self.0 = true;
            }
        }
        let (nodes, mut traced) = (self.nodes.borrow(), FxHashSet::default());
        for value in nodes.iter().flatten().filter_map(|node| node.copy(world)) {
            let mut has_shared = HasShared(false);
            value.trace_into(&mut has_shared);
            if has_shared.0 && traced.insert(std::ptr::from_ref(value).addr()) {
                value.trace_into(tracer);
            }
        }
    }

    /// About how much memory the values take that Lua owns.
    pub(crate) fn size_of_copies(&self, world: &World) -> usize {
        self.nodes.borrow().iter().flatten().map(|node| node.own_size(world)).sum()
    }

    /// The node of the value at an index from one up, if that is a view.
    #[inline]
    pub(crate) fn node_at(&self, stack: ValueStack<'_>, index: c_int) -> Option<Rc<Node>> {
        let state = stack.state();
        // SAFETY: the index is valid, there is room, and none of these raises.
        unsafe {
            if !(1..=stack.top()).contains(&index)
                || ffi::lua_type(state, index) != ffi::LUA_TUSERDATA
                || stack.reserve(1).is_err()
                || ffi::lua_getmetatable(state, index) == 0
            {
                return None;
            }
            let metatable = ffi::lua_topointer(state, -1).addr();
            ffi::lua_pop(state, 1);
            (metatable == self.tables().address).then(|| self.node_unchecked(stack, index))?
        }
    }

    /// The node of a view, unless the world is gone.
    ///
    /// # Safety
    /// The value at `index` is a userdata with this store's metatable of views.
    #[inline]
    pub(crate) unsafe fn node_unchecked(
        &self,
        stack: ValueStack<'_>,
        index: c_int,
    ) -> Option<Rc<Node>> {
        // SAFETY: the value is a view, and the reference ends at once.
        unsafe { self.borrow_node(stack, index) }.cloned()
    }

    /// Like [`node_unchecked`](Self::node_unchecked), without a count. It never panics.
    ///
    /// # Safety
    /// The value at `index` is a userdata with this store's metatable of views. Until the reference
    /// ends, no view is made or swept.
    #[inline(always)]
    pub(crate) unsafe fn borrow_node(
        &self,
        stack: ValueStack<'_>,
        index: c_int,
    ) -> Option<&Rc<Node>> {
        // SAFETY: such a userdata holds a slot, and nothing changes the list meanwhile.
        unsafe { self.node_in(*raw::userdata(stack.state(), index).cast::<u32>()) }
    }

    /// The node of the view whose userdata holds this slot. It never panics.
    ///
    /// # Safety
    /// Until the reference ends, no view is made or swept.
    #[inline(always)]
    pub(crate) unsafe fn node_in(&self, slot: u32) -> Option<&Rc<Node>> {
        // SAFETY: nothing changes the list meanwhile.
        unsafe { self.nodes.try_borrow_unguarded() }.ok()?.get(slot as usize)?.as_ref()
    }

    /// The table that holds the userdata of views weakly, by their [numbers](Node::number).
    pub(crate) fn by_number(&self) -> &Anchor {
        &self.tables().by_slot
    }

    /// The number of the view that [`push_property`](Self::push_property) would push, unless Lua has
    /// collected that. It never panics.
    #[inline(always)]
    pub(crate) fn number_of_property(
        &self,
        world: &World,
        object: Handle,
        property: usize,
    ) -> Option<i64> {
        let node = self.existing_root(object, property)?;
        let is_view = node.is_always_viewed() || node.in_object(world).is_some_and(is_viewed);
        node.number().filter(|_| is_view)
    }

    /// The node that a property has already. It never panics.
    #[inline(always)]
    fn existing_root(&self, object: Handle, property: usize) -> Option<Rc<Node>> {
        // SAFETY: the reference ends with the search, which runs no code that could change the map.
        unsafe { self.roots.try_borrow_unguarded() }.ok()?.get(&(object, property))?.upgrade()
    }

    /// The value at an index from one up, for a collection, if it is a view.
    pub(crate) fn held_at(&self, stack: ValueStack<'_>, index: c_int) -> Option<HeldView> {
        self.node_at(stack, index).map(HeldView)
    }

    /// Pushes a property whose value is the Rust value `value`. The error does not name the
    /// property, so the caller adds that.
    #[inline(never)]
    pub(crate) fn push_property(
        &self,
        stack: ValueStack<'_>,
        world: &World,
        (object, property): (Handle, usize),
        value: &dyn Reflected,
    ) -> Result<()> {
        if !is_viewed(value) {
            return stack.push(world, Data::Rust(value));
        }
        self.push_property_view(stack, world, (object, property))
    }

    /// Pushes the view of a property whose value has one.
    #[inline(always)]
    pub(crate) fn push_property_view(
        &self,
        stack: ValueStack<'_>,
        world: &World,
        (object, property): (Handle, usize),
    ) -> Result<()> {
        if let Some(node) = self.existing_root(object, property) {
            return self.push_node(stack, node);
        }
        let readonly = world.rust_property(object, property).is_some_and(|it| it.is_readonly());
        let node = Node::new(world, Place::Property(object, property), readonly);
        self.roots.borrow_mut().insert((object, property), Rc::downgrade(&node));
        self.push_node(stack, node)
    }

    /// Sets a property to the first of `values`. A view of the old value becomes a copy of it,
    /// unless that view is what is assigned.
    #[inline(never)]
    pub(crate) fn replace_property(
        &self,
        world: &mut World,
        object: Handle,
        property: usize,
        values: &StackValues<'_>,
    ) -> Result<()> {
        values.converter().charge_assignment(world, object, property, values)?;
        let node = self.existing_root(object, property);
        let Some(node) = node.filter(|node| !node.is_readonly()) else {
            return world.assign(object, property, values);
        };
        // The view of a hosted value that is taken away does not become a copy.
        if world.rust_property(object, property).is_some_and(|it| it.is_computed())
            && (matches!(values.get(0, world), Ok(Data::Nil)) || node.get(world).is_err())
        {
            return world.assign(object, property, values);
        }
        let old = node.get(world)?;
        if values.view(0).is_some_and(|view| Rc::ptr_eq(&view, &node)) {
            return Ok(());
        }
        let new = values.get(0, world).and_then(|data| old.converter()(data, &Reader::new(world)));
        let new = new.map_err(|error| error.within(node.path(world)))?;
        // Data that is too deep to copy is of no use to its view either.
        let old = match Reader::unmetered(world).admit(old.as_data()) {
            Ok(()) => old.boxed_copy(),
            Err(_) => Box::new(None::<bool>),
        };
        self.roots.borrow_mut().remove(&(object, property));
        values.converter().detach(world, &node, Some(old));
        world.assign(object, property, &Single(new.as_data()))
    }

    /// Pushes the view that a live object's property has already, if a read gives that whatever the
    /// value is. It never panics.
    ///
    /// # Safety
    /// The stack has room for two more values.
    #[inline(always)]
    pub(crate) unsafe fn push_known_property(
        &self,
        stack: ValueStack<'_>,
        object: Handle,
        property: usize,
    ) -> bool {
        let node = self.existing_root(object, property);
        // SAFETY: there is room.
        node.is_some_and(|node| node.is_always_viewed() && unsafe { self.push_known(stack, &node) })
    }

    /// Pushes the userdata that a node has already, if Lua has not collected it.
    ///
    /// # Safety
    /// The stack has room for two more values.
    #[inline(always)]
    unsafe fn push_known(&self, stack: ValueStack<'_>, node: &Node) -> bool {
        let Some((slot, tables)) = node.slot.get().zip(self.tables.get()) else { return false };
        // SAFETY: there is room, and the anchor is a table.
        unsafe {
            tables.by_slot.push_on(stack.state());
            raw::replace_with_item(stack.state(), slot + 1)
        }
    }

    /// Pushes a view of a node that can be reached again, so that the next read reuses it.
    #[inline]
    pub(crate) fn push_node(&self, stack: ValueStack<'_>, node: Rc<Node>) -> Result<()> {
        stack.reserve(2)?;
        // SAFETY: there is room.
        if unsafe { self.push_known(stack, &node) } {
            return Ok(());
        }
        self.push_new(stack, node, true, 0)
    }

    /// Pushes a new userdata. `bytes` is about how much the node owns.
    pub(super) fn push_new(
        &self,
        stack: ValueStack<'_>,
        node: Rc<Node>,
        reuse: bool,
        bytes: usize,
    ) -> Result<()> {
        let slot = self.insert(node.clone())?;
        self.unswept.set(self.unswept.get().saturating_add(NODE_BYTES + bytes));
        self.untold.set(self.untold.get().saturating_add(bytes));
        let debt = if self.untold.get() > UNTOLD_BYTES { self.untold.take() >> 10 } else { 0 };
        let collected = Cell::new(false);
        stack.reserve(2)?;
        // SAFETY: there is room, the anchors are tables, and only memory can run out. The slot is
        // written before the userdata has the metatable that vouches for it.
        unsafe {
            stack.protect(0, |state| {
                if debt > 0 {
                    backend::add_debt(state, debt.min(1 << 20));
                }
                raw::new_userdata(state, size_of::<u32>()).cast::<u32>().write(slot);
                self.tables().metatable.push_on(state);
                ffi::lua_setmetatable(state, 1);
                self.tables().alive.push_on(state);
                ffi::lua_pushvalue(state, 1);
                ffi::lua_pushinteger(state, slot.into());
                ffi::lua_rawset(state, 2);
                self.tables().by_slot.push_on(state);
                if reuse {
                    ffi::lua_pushvalue(state, 1);
                    ffi::lua_rawseti(state, 3, ffi::lua_Integer::from(slot) + 1);
                }
                if ffi::lua_rawgeti(state, 3, CANARY) == ffi::LUA_TNIL {
                    collected.set(true);
                    ffi::lua_createtable(state, 0, 0);
                    ffi::lua_rawseti(state, 3, CANARY);
                }
                ffi::lua_settop(state, 1);
            })?;
        }
        node.slot.set(reuse.then_some(slot));
        // A sweep visits every slot, so it waits until enough is new to pay for that.
        let due = || self.unswept.get() >= self.nodes.borrow().len() * (NODE_BYTES / 8);
        if collected.get() && due() { self.sweep(stack) } else { Ok(()) }
    }

    /// Shows `visit` the slot of each userdata that Lua has not freed.
    fn each_userdata(&self, stack: ValueStack<'_>, mut visit: impl FnMut(usize)) -> Result<()> {
        stack.reserve(3)?;
        let (state, mark) = (stack.state(), stack.mark());
        // SAFETY: there is room. The key stays on the stack, so it stays in the table, and
        // `lua_next` cannot raise.
        unsafe {
            self.tables().alive.push_on(state);
            ffi::lua_pushnil(state);
            while ffi::lua_next(state, mark.top() + 1) != 0 {
                visit(ffi::lua_tointeger(state, -1) as usize);
                ffi::lua_settop(state, mark.top() + 2);
            }
        }
        Ok(())
    }

    /// Drops the nodes, and with them the Rust values, of the views that Lua has freed.
    pub(crate) fn sweep(&self, stack: ValueStack<'_>) -> Result<()> {
        stack.converter().ffi().begin_view_epoch(stack.vm())?;
        let mut alive = vec![false; self.nodes.borrow().len()];
        self.each_userdata(stack, |slot| {
            alive.get_mut(slot).into_iter().for_each(|is| *is = true)
        })?;
        let mut dead = Vec::new();
        let mut nodes = self.nodes.borrow_mut();
        for (slot, entry) in nodes.iter_mut().enumerate().filter(|(slot, _)| !alive[*slot]) {
            if let Some(node) = entry.take() {
                node.slot.set(node.slot.get().filter(|latest| *latest as usize != slot));
                dead.push(node);
            }
        }
        let used = alive.iter().rposition(|alive| *alive).map_or(0, |last| last + 1);
        nodes.truncate(used);
        nodes.shrink_to(used * 4);
        drop(nodes);
        let free = (0..used).rev().filter(|slot| !alive[*slot]).map(|slot| slot as u32);
        self.free.replace(free.collect());
        self.unswept.set(0);
        // A host's `Drop` runs here, when nothing is borrowed.
        drop(dead);
        self.roots.borrow_mut().retain(|_, node| node.strong_count() > 0);
        Ok(())
    }
}

/// A view that a collection has come across.
pub(crate) struct HeldView(Rc<Node>);

impl HeldView {
    /// Visits what the view keeps reachable: its owner, or the handles in a value that Lua owns.
    pub(crate) fn each_handle(&self, world: &World, visit: impl FnMut(Handle)) {
        struct Handles<F>(F);
        impl<F: FnMut(Handle)> Tracer for Handles<F> {
            fn handle(&mut self, handle: Handle) {
                self.0(handle);
            }
        }
        let mut tracer = Handles(visit);
        match self.0.owner(world) {
            Some(owner) => {
                tracer.handle(owner);
                self.0.copy(world).inspect(|computed| computed.trace_into(&mut tracer));
            }
            None => self.0.get(world).into_iter().for_each(|value| value.trace_into(&mut tracer)),
        }
    }
}
