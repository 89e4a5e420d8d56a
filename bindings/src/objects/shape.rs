//! The metatable that objects with the same layers share.

use std::cell::Cell;
use std::rc::Rc;

use mlua::{Table, Value, ffi};
use overlua_override::__private::{Group, Watcher};
use overlua_reflect::__private::{Object, Table as DispatchTable};
use overlua_reflect::Result;

use super::access;
use crate::modules::Module;
use crate::runtime::{Anchor, OrError, Runtime};

const REGISTRY: std::ffi::c_int = ffi::LUA_REGISTRYINDEX;

/// The metatable of one dispatch table's objects.
///
/// A change of layers only marks it stale, which cannot fail. The next use fills it again.
pub(crate) struct Shape {
    pub(super) metatable: Anchor,
    /// What `getmetatable` gives for its objects while their layers stay as they are, which lets
    /// Lua cache a `Super`. Zero while it is stale.
    token: Cell<u64>,
    runtime: *const Runtime,
}

impl Runtime {
    pub(super) fn existing_shape(&self, table: &DispatchTable) -> Option<Rc<Shape>> {
        self.shape_in(Group::of(table))
    }

    fn shape_in(&self, group: &Group) -> Option<Rc<Shape>> {
        let shape = group.script().borrow().clone()?.downcast::<Shape>().ok()?;
        std::ptr::eq(shape.runtime, self).then_some(shape)
    }

    /// Brings a live object's metatable up to date, and returns its token.
    pub(crate) fn refresh(&self, object: &Object) -> Result<u64> {
        let table = object.table();
        let shape = self.existing_shape(&table).map_or_else(|| self.new_shape(&table), Ok)?;
        if shape.token.get() == 0 {
            let (metatable, token): (Table, _) =
                (self.fetch(&shape.metatable)?, self.next_number());
            let index = access::index_function(self, self.members(&table)?)?;
            metatable.raw_set("__index", index).or_error()?;
            metatable.raw_set("__metatable", token).or_error()?;
            shape.token.set(token);
        }
        self.set_metatable(object, &shape.metatable);
        Ok(shape.token.get())
    }

    fn new_shape(&self, table: &DispatchTable) -> Result<Rc<Shape>> {
        let (shared, metatable) = (self.objects.shared(), self.table()?);
        metatable.raw_set("__index", self.fetch::<Value>(&shared.stale_index)?).or_error()?;
        metatable
            .raw_set("__newindex", access::assign_function(self, table.class())?)
            .or_error()?;
        metatable.raw_set("__tostring", &shared.tostring).or_error()?;
        metatable.raw_set("__metatable", false).or_error()?;
        metatable.raw_set("__name", table.class().name()).or_error()?;
        let shape = Rc::new(Shape {
            metatable: self.anchor(metatable)?,
            token: Cell::new(0),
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
        let (members, stack) = (self.table()?, Group::of(table).stack());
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

    fn set_metatable(&self, object: &Object, metatable: &Anchor) {
        let anchor = object.script().get();
        if anchor != 0 && self.is_open() {
            // SAFETY: both are tables, and setting a metatable neither raises nor allocates.
            unsafe {
                self.infallibly(|state| {
                    ffi::lua_rawgeti(state, REGISTRY, anchor.into());
                    ffi::lua_rawgeti(state, REGISTRY, metatable.index());
                    ffi::lua_setmetatable(state, -2);
                });
            }
        }
    }

    fn mark_stale(&self, shape: &Shape) {
        if shape.token.replace(0) == 0 {
            return;
        }
        let stale_index = self.objects.shared().stale_index.index();
        // SAFETY: the metatable is a table. The traversal writes only to fields that exist, and
        // reads only keys that are strings, so it neither raises nor allocates.
        unsafe {
            self.infallibly(|state| {
                ffi::lua_rawgeti(state, REGISTRY, shape.metatable.index());
                ffi::lua_pushnil(state);
                while ffi::lua_next(state, -2) != 0 {
                    ffi::lua_pop(state, 1);
                    if ffi::lua_type(state, -1) != ffi::LUA_TSTRING {
                        continue;
                    }
                    let key = std::ffi::CStr::from_ptr(ffi::lua_tostring(state, -1));
                    if key == c"__index" {
                        ffi::lua_pushvalue(state, -1);
                        ffi::lua_rawgeti(state, REGISTRY, stale_index);
                        ffi::lua_rawset(state, -4);
                    } else if key == c"__metatable" {
                        ffi::lua_pushvalue(state, -1);
                        ffi::lua_pushboolean(state, 0);
                        ffi::lua_rawset(state, -4);
                    }
                }
            });
        }
    }

    /// Has every object look up its members again, since a module has gained one.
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
    }

    fn moved(&self, object: &Object) {
        if object.script().get() != 0 {
            let shape = self.existing_shape(&object.table());
            self.set_metatable(
                object,
                shape.as_ref().map_or(&self.objects.shared().stale, |s| &s.metatable),
            );
        }
    }
}
