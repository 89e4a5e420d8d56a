//! The metatable that objects with the same layers share.

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use mlua::ffi::{self, lua_State};
use mlua::{Table, Value};
use overlua_override::__private::{Group, Watcher};
use overlua_reflect::__private::{Header, Object, Table as DispatchTable};
use overlua_reflect::Result;
use rustc_hash::FxHashMap;

use super::favourite::Favourite;
use super::{access, assign};
use crate::modules::Module;
use crate::runtime::raw::Held;
use crate::runtime::{Anchor, OrError, Runtime};

/// The metatable of one dispatch table's objects.
///
/// A change of layers only marks it stale, which cannot fail. The next use fills it again.
pub(super) struct Shape {
    metatable: Anchor,
    /// Its stamp is zero while this is stale, and otherwise a number that no table has had before.
    /// `getmetatable` gives it for the objects, which lets LuaJIT cache a `Super`.
    table: Weak<DispatchTable>,
    /// What each forwarder has resolved to, by its id. No entry goes while the stamp stays.
    targets: RefCell<FxHashMap<usize, Anchor>>,
    pub(super) favourite: RefCell<Option<Favourite>>,
    runtime: *const Runtime,
}

impl Shape {
    /// What a forwarder has resolved to. It never panics.
    pub(super) fn target(&self, forwarder: usize) -> Option<Held> {
        self.targets.try_borrow().ok()?.get(&forwarder).map(Anchor::held)
    }
}

impl Runtime {
    fn existing_shape(&self, table: &DispatchTable) -> Option<Rc<Shape>> {
        let shape = Group::of(table).script().borrow().clone()?.downcast::<Shape>().ok()?;
        std::ptr::eq(shape.runtime, self).then_some(shape)
    }

    /// Shows `visit` a table's shape, if it has one. It never panics.
    #[inline(always)]
    pub(super) fn with_shape<R>(
        &self,
        table: &DispatchTable,
        visit: impl FnOnce(&Shape) -> R,
    ) -> Option<R> {
        let script = Group::existing(table)?.script().try_borrow().ok()?;
        let shape = script.as_deref()?.downcast_ref::<Shape>()?;
        std::ptr::eq(shape.runtime, self).then(|| visit(shape))
    }

    /// Pushes the metatable of an object's shape, or the one that will make that shape.
    ///
    /// # Safety
    /// `state` is a thread of this runtime, with room for one more value.
    #[inline]
    pub(super) unsafe fn push_metatable(&self, state: *mut lua_State, object: &Header) {
        // SAFETY: as the caller promises.
        let push = |metatable: &Anchor| unsafe { metatable.push_on(state) };
        (self.with_shape(&object.table(), |shape| push(&shape.metatable)))
            .unwrap_or_else(|| push(&self.objects.shared().stale));
    }

    /// Brings a live object's metatable up to date.
    pub(super) fn refresh(&self, object: &Object) -> Result<Rc<Shape>> {
        let table = object.table();
        let shape = self.existing_shape(&table).map_or_else(|| self.new_shape(&table), Ok)?;
        if table.stamp().get() == 0 {
            let (metatable, stamp): (Table, _) =
                (self.fetch(&shape.metatable)?, self.next_number());
            let members = self.members(&table)?;
            let index = access::index_function(self, members.clone())?;
            let favourite = Favourite::new(self, &metatable, &members, stamp)?;
            // The `__index` comes last, so that the shape is still stale after any error.
            metatable.raw_set("__metatable", stamp).or_error()?;
            metatable.raw_set("__index", index).or_error()?;
            shape.favourite.replace(favourite);
            table.stamp().set(stamp);
        }
        self.set_metatable(object);
        Ok(shape)
    }

    /// Gives an object's table a stamp, unless memory has run out.
    pub(crate) fn stamp(&self, object: &Object) {
        if object.stamp() == 0 {
            _ = self.refresh(object);
        }
    }

    /// Notes what a forwarder has resolved to, for a shape that is up to date.
    pub(super) fn remember(&self, shape: &Shape, forwarder: usize, target: Anchor) {
        /// Forwarders come and go, and leave their targets behind.
        const MOST_TARGETS: usize = 4096;
        if shape.targets.borrow().len() == MOST_TARGETS {
            return self.mark_stale(shape);
        }
        shape.targets.borrow_mut().entry(forwarder).or_insert(target);
    }

    fn new_shape(&self, table: &Rc<DispatchTable>) -> Result<Rc<Shape>> {
        let (shared, metatable) = (self.objects.shared(), self.table()?);
        metatable.raw_set("__index", self.fetch::<Value>(&shared.stale_index)?).or_error()?;
        metatable
            .raw_set("__newindex", assign::assign_function(self, table.class())?)
            .or_error()?;
        metatable.raw_set("__tostring", &shared.tostring).or_error()?;
        metatable.raw_set("__metatable", false).or_error()?;
        metatable.raw_set("__name", table.class().name()).or_error()?;
        let shape = Rc::new(Shape {
            metatable: self.anchor(metatable)?,
            table: Rc::downgrade(table),
            targets: RefCell::default(),
            favourite: RefCell::default(),
            runtime: self,
        });
        Group::of(table).script().replace(Some(shape.clone()));
        let mut shapes = self.objects.shapes.borrow_mut();
        if shapes.len() == shapes.capacity() {
            shapes.retain(|shape| shape.strong_count() > 0);
        }
        shapes.push(Rc::downgrade(&shape));
        Ok(shape)
    }

    /// Every name that the objects of a table have, as [`access`] reads them.
    fn members(&self, table: &DispatchTable) -> Result<Table> {
        let (members, stack) =
            (self.sparse_table(table.class().member_names().count())?, Group::of(table).stack());
        let modules = stack.active().iter().rev().filter_map(|placed| Module::of(&placed.unit));
        for module in modules {
            let source = module.table()?;
            for (key, value) in module.members()? {
                let entry = if value.is_function() { value } else { Value::Table(source.clone()) };
                members.raw_set(key, entry).or_error()?;
            }
        }
        let reflected = self.reflected_members(table.class())?;
        reflected.for_each(|key: Value, value: Value| members.raw_set(key, value)).or_error()?;
        for function in table.class().functions().filter(|function| function.has_receiver()) {
            let top = function.slot().and_then(|slot| stack.links(slot).first());
            if let Some(module) = top.and_then(|link| Module::of(&link.placed.unit)) {
                members.raw_set(function.name(), module.entry(function)?).or_error()?;
            }
        }
        Ok(members)
    }

    /// A table with room to spare for so many names, so that few of them collide.
    fn sparse_table(&self, names: usize) -> Result<Table> {
        self.lua().create_table_with_capacity(0, 2 * names + 32).or_error()
    }

    /// Gives an object's value, if it has one, the metatable that goes with its table.
    pub(super) fn set_metatable(&self, object: &Object) {
        let anchor = object.script().get();
        if anchor != 0 && self.is_open() {
            // SAFETY: both are tables, and setting a metatable neither raises nor allocates.
            unsafe {
                self.infallibly(|state| {
                    self.registry_table().push_table(state, anchor);
                    self.push_metatable(state, object);
                    ffi::lua_setmetatable(state, -2);
                });
            }
        }
    }

    fn mark_stale(&self, shape: &Shape) {
        if shape.table.upgrade().is_none_or(|table| table.stamp().replace(0) == 0) {
            return;
        }
        shape.targets.take();
        let favourite = shape.favourite.take();
        for metatable in favourite.iter().map(|f| &f.metatable).chain([&shape.metatable]) {
            // SAFETY: the anchor is a table.
            unsafe {
                self.infallibly(|state| {
                    metatable.push_on(state);
                    self.make_stale(state);
                });
            }
        }
    }

    /// Has the objects of the metatable on top look up their own again. This neither raises nor
    /// allocates.
    ///
    /// # Safety
    /// `state` is a thread of this runtime, with a table on top and room for three more values.
    unsafe fn make_stale(&self, state: *mut lua_State) {
        // SAFETY: the traversal writes only to fields that exist, and reads only keys that are
        // strings.
        unsafe {
            ffi::lua_pushnil(state);
            while ffi::lua_next(state, -2) != 0 {
                ffi::lua_pop(state, 1);
                if ffi::lua_type(state, -1) != ffi::LUA_TSTRING {
                    continue;
                }
                let key = std::ffi::CStr::from_ptr(ffi::lua_tostring(state, -1));
                if key == c"__index" {
                    ffi::lua_pushvalue(state, -1);
                    self.objects.shared().stale_index.push_on(state);
                    ffi::lua_rawset(state, -4);
                } else if key == c"__metatable" {
                    ffi::lua_pushvalue(state, -1);
                    ffi::lua_pushboolean(state, 0);
                    ffi::lua_rawset(state, -4);
                }
            }
        }
    }

    /// Has every object look up its members again, as when a module has gained one.
    pub(crate) fn mark_all_stale(&self) {
        let shapes = self.objects.shapes.borrow();
        shapes.iter().filter_map(|shape| shape.upgrade()).for_each(|shape| self.mark_stale(&shape));
    }
}

impl Watcher for Runtime {
    fn rebuilt(&self, table: &DispatchTable) {
        if let Some(shape) = self.existing_shape(table) {
            self.mark_stale(&shape);
        }
        self.forget_class_members(table.class().index());
        self.note_overrides(table);
    }

    fn moved(&self, object: &Object) {
        self.set_metatable(object);
    }
}
