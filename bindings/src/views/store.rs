//! The userdata of views, and freeing their nodes.
//!
//! A view has no finalizer. A weak-key table says which are alive, and that keeps a view whole
//! when another value's finalizer brings it back.

use std::cell::{Cell, RefCell};
use std::ffi::c_int;
use std::rc::Rc;

use mlua::ffi;
use overlua_reflect::__private::{Data, ErrorExt, Tracer};
use overlua_reflect::{Error, ErrorKind, Handle, Result, World};
use rustc_hash::FxHashSet;

use super::Views;
use super::node::Node;
use crate::runtime::{Stack, StackValues, backend};

const REGISTRY: c_int = ffi::LUA_REGISTRYINDEX;
/// The key in `by_slot` of a table that vanishes in each collection.
const CANARY: ffi::lua_Integer = 0;
/// About what a node costs, and how much Rust memory may gather before Lua's collector is told.
const NODE_BYTES: usize = 128;
const UNTOLD_BYTES: usize = 256 << 10;

/// The node of each userdata, by the slot that the userdata holds.
#[derive(Default)]
pub(super) struct Store {
    nodes: RefCell<Vec<Option<Rc<Node>>>>,
    free: RefCell<Vec<u32>>,
    /// Rust memory given to Lua since the last sweep, and since the collector was last told.
    unswept: Cell<usize>,
    untold: Cell<usize>,
}

impl Store {
    fn insert(&self, node: Rc<Node>) -> Result<u32> {
        let mut nodes = self.nodes.borrow_mut();
        if let Some(slot) = self.free.borrow_mut().pop() {
            nodes[slot as usize] = Some(node);
            return Ok(slot);
        }
        let slot = u32::try_from(nodes.len());
        let slot = slot.map_err(|_| Error::new(ErrorKind::Limit, "there are too many views"))?;
        nodes.push(Some(node));
        Ok(slot)
    }

    pub(super) fn clear(&self) {
        self.free.take();
        self.nodes.take();
    }
}

impl Views {
    /// Traces each value that Lua owns and that has a `Shared` in it, once.
    pub(crate) fn trace_shared(&self, world: &World, tracer: &mut dyn Tracer) {
        struct HasShared(bool);
        impl Tracer for HasShared {
            fn handle(&mut self, _: Handle) {}

            fn shared(&mut self, _: Handle) {
                self.0 = true;
            }
        }
        let (nodes, mut traced) = (self.store.nodes.borrow(), FxHashSet::default());
        for value in nodes.iter().flatten().filter_map(|node| node.copy(world)) {
            let mut has_shared = HasShared(false);
            value.trace_into(&mut has_shared);
            if has_shared.0 && traced.insert(std::ptr::from_ref(value).addr()) {
                value.trace_into(tracer);
            }
        }
    }
}

impl StackValues<'_> {
    /// The node of a value that is a view.
    #[inline]
    pub(super) fn view(&self, position: usize) -> Option<Rc<Node>> {
        // SAFETY: the index is within the run.
        unsafe { self.stack.view_at(self.index(position)?) }
    }
}

impl Stack<'_> {
    /// # Safety
    /// `index` is an acceptable index from one up.
    #[inline]
    unsafe fn view_at(self, index: c_int) -> Option<Rc<Node>> {
        let state = self.state();
        // SAFETY: the index is acceptable, there is room, and none of these raises.
        unsafe {
            if ffi::lua_type(state, index) != ffi::LUA_TUSERDATA
                || self.reserve(1).is_err()
                || ffi::lua_getmetatable(state, index) == 0
            {
                return None;
            }
            let metatable = ffi::lua_topointer(state, -1).addr();
            ffi::lua_pop(state, 1);
            (metatable == self.runtime.views.shared().address).then(|| self.known_view(index))?
        }
    }

    /// The node of a view, unless the runtime is closed.
    ///
    /// # Safety
    /// The value at `index` is a userdata with this runtime's metatable of views.
    #[inline]
    pub(super) unsafe fn known_view(self, index: c_int) -> Option<Rc<Node>> {
        // SAFETY: such a userdata holds a slot.
        let slot = unsafe { *ffi::lua_touserdata(self.state(), index).cast::<u32>() };
        self.runtime.views.store.nodes.borrow().get(slot as usize)?.clone()
    }

    /// The current value of a userdata that is a view.
    ///
    /// # Safety
    /// As for [`data`](Self::data).
    pub(crate) unsafe fn view_data<'a>(
        &'a self,
        index: c_int,
        world: &'a World,
    ) -> Option<Result<Data<'a>>> {
        // SAFETY: the store keeps the node for as long as the userdata is alive and the world is.
        let node = unsafe { &*Rc::as_ptr(&self.view_at(index)?) };
        Some(node.get(world).map(|value| value.as_data()))
    }

    /// Pushes the userdata that a node has already, if Lua has not collected it.
    #[inline]
    pub(super) fn push_known(self, node: &Node) -> Result<bool> {
        let Some(slot) = node.slot.get() else { return Ok(false) };
        self.reserve(2)?;
        let state = self.state();
        // SAFETY: there is room, the anchor is a table, and raw reads do not raise.
        unsafe {
            ffi::lua_rawgeti(state, REGISTRY, self.runtime.views.shared().by_slot.index());
            let found = ffi::lua_rawgeti(state, -1, ffi::lua_Integer::from(slot) + 1);
            if found == ffi::LUA_TNIL {
                ffi::lua_pop(state, 2);
                return Ok(false);
            }
            ffi::lua_replace(state, -2);
        }
        Ok(true)
    }

    /// Pushes a view of a node that can be reached again, so that the next read reuses it.
    #[inline]
    pub(super) fn push_node(self, node: Rc<Node>) -> Result<()> {
        if self.push_known(&node)? { Ok(()) } else { self.push_new_view(node, true, 0) }
    }

    /// Pushes a new userdata. `bytes` is about how much the node owns.
    pub(super) fn push_new_view(self, node: Rc<Node>, reuse: bool, bytes: usize) -> Result<()> {
        let (store, shared) = (&self.runtime.views.store, self.runtime.views.shared());
        let slot = store.insert(node.clone())?;
        store.unswept.set(store.unswept.get().saturating_add(NODE_BYTES + bytes));
        store.untold.set(store.untold.get().saturating_add(bytes));
        let debt = if store.untold.get() > UNTOLD_BYTES { store.untold.take() >> 10 } else { 0 };
        let collected = Cell::new(false);
        self.reserve(2)?;
        // SAFETY: there is room, the anchors are tables, and only memory can run out. The slot is
        // written before the userdata has the metatable that vouches for it.
        unsafe {
            self.protect(0, |state| {
                if debt > 0 {
                    backend::add_debt(state, debt.min(1 << 20));
                }
                ffi::lua_newuserdata(state, size_of::<u32>()).cast::<u32>().write(slot);
                ffi::lua_rawgeti(state, REGISTRY, shared.metatable.index());
                ffi::lua_setmetatable(state, 1);
                ffi::lua_rawgeti(state, REGISTRY, shared.alive.index());
                ffi::lua_pushvalue(state, 1);
                ffi::lua_pushinteger(state, slot.into());
                ffi::lua_rawset(state, 2);
                ffi::lua_rawgeti(state, REGISTRY, shared.by_slot.index());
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
        let due = || store.unswept.get() >= store.nodes.borrow().len() * (NODE_BYTES / 8);
        if collected.get() && due() { self.sweep_views() } else { Ok(()) }
    }

    /// Shows `visit` the slot of each userdata that Lua has not freed.
    fn each_userdata(self, mut visit: impl FnMut(usize)) -> Result<()> {
        self.reserve(3)?;
        let (state, mark) = (self.state(), self.mark());
        // SAFETY: there is room. The key stays on the stack, so it stays in the table, and
        // `lua_next` cannot raise.
        unsafe {
            ffi::lua_rawgeti(state, REGISTRY, self.runtime.views.shared().alive.index());
            ffi::lua_pushnil(state);
            while ffi::lua_next(state, mark.top + 1) != 0 {
                visit(ffi::lua_tointeger(state, -1) as usize);
                ffi::lua_settop(state, mark.top + 2);
            }
        }
        Ok(())
    }

    /// Drops the nodes, and with them the Rust values, of the views that Lua has freed.
    pub(crate) fn sweep_views(self) -> Result<()> {
        let views = &self.runtime.views;
        let mut alive = vec![false; views.store.nodes.borrow().len()];
        self.each_userdata(|slot| alive.get_mut(slot).into_iter().for_each(|is| *is = true))?;
        let mut dead = Vec::new();
        let mut nodes = views.store.nodes.borrow_mut();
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
        views.store.free.replace(free.collect());
        views.store.unswept.set(0);
        // A host's `Drop` runs here, when nothing is borrowed.
        drop(dead);
        views.roots.borrow_mut().retain(|_, node| node.strong_count() > 0);
        Ok(())
    }

    /// The value at `index`, if it is a view.
    ///
    /// # Safety
    /// `index` is an acceptable index from one up.
    pub(crate) unsafe fn held_view(self, index: c_int) -> Option<HeldView> {
        // SAFETY: as the caller promises.
        unsafe { self.view_at(index) }.map(HeldView)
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
            Some(owner) => tracer.handle(owner),
            None => self.0.get(world).into_iter().for_each(|value| value.trace_into(&mut tracer)),
        }
    }
}
