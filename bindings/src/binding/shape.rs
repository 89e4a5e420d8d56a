//! The metatable that objects with the same layers share.

use std::cell::{OnceCell, RefCell};
use std::rc::{Rc, Weak};

use mlua::ffi::{self, lua_State};
use mlua::{Function, Table, Value};
use overlua_override::__private::Group;
use overlua_reflect::__private::{Header, Object, Table as DispatchTable, WorldInternals};
use overlua_reflect::Result;
use rustc_hash::FxHashMap;

use super::inherited::Field;
use super::{Binder, Module, access, assign, ffi_properties, leaves, shapeless};
use crate::calls::builtin;
use crate::vm::raw::{self, Held};
use crate::vm::{Anchor, OrError, Part, Vm};

/// The metatable of one dispatch table's objects.
///
/// A change of layers only marks it stale, which cannot fail. The next use fills it again.
pub(super) struct Shape {
    metatable: Anchor,
    /// Its stamp is zero while this is stale, and otherwise a number that no table has had before.
    /// The metatable has it as `stamp`, which lets LuaJIT cache a `Super`.
    table: Weak<DispatchTable>,
    /// What each forwarder has resolved to, by its id. No entry goes while the stamp stays.
    targets: RefCell<FxHashMap<usize, Anchor>>,
    /// The address of its [`Shapes`]. A table may still have the shape from an attach that failed.
    owner: usize,
}

impl Shape {
    /// What a forwarder has resolved to. It never panics.
    pub(super) fn target(&self, forwarder: usize) -> Option<Held> {
        self.targets.try_borrow().ok()?.get(&forwarder).map(Anchor::held)
    }
}

/// The shapes of one world's objects.
#[derive(Default)]
pub(super) struct Shapes {
    all: RefCell<Vec<Weak<Shape>>>,
    common: OnceCell<Common>,
}

/// The Lua values that all shapes share.
struct Common {
    /// The methods that every object has.
    methods: Table,
    tostring: Function,
    /// The metatable of an object that has yet to look up its own, and the `__index` of that.
    stale: Anchor,
    stale_index: Anchor,
}

impl Shapes {
    pub(super) fn install(&self, binder: &Binder) -> Result<()> {
        let vm = binder.vm();
        let tostring = builtin(binder.converter(), |call, world| {
            let object = call.receiver("__tostring", world)?;
            let state = if world.is_alive(object) { "" } else { " (destroyed)" };
            call.give(world, world.label(object) + state)
        })?;
        let stale = shapeless::stale_metatable(binder, &tostring)?;
        _ = self.common.set(Common {
            methods: vm.table()?,
            tostring,
            stale_index: vm.anchor(stale.raw_get::<Value>("__index").or_error()?)?,
            stale: vm.anchor(stale)?,
        });
        Ok(())
    }

    #[inline]
    fn common(&self) -> &Common {
        self.common.get().expect("`install` runs before any object crosses")
    }

    pub(super) fn object_methods(&self) -> &Table {
        &self.common().methods
    }

    pub(super) fn tostring(&self) -> &Function {
        &self.common().tostring
    }

    #[inline(always)]
    fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    fn existing_shape(&self, table: &DispatchTable) -> Option<Rc<Shape>> {
        let shape = Group::of(table).script().borrow().clone()?.downcast::<Shape>().ok()?;
        (shape.owner == self.address()).then_some(shape)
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
        (shape.owner == self.address()).then(|| visit(shape))
    }

    /// The metatable of an object's shape, or the one that will make that shape.
    #[inline]
    pub(super) fn metatable(&self, object: &Header) -> Held {
        let own = self.with_shape(&object.table(), |shape| shape.metatable.held());
        own.unwrap_or_else(|| self.common().stale.held())
    }

    /// Brings a live object's metatable up to date.
    pub(super) fn refresh(&self, binder: &Binder, object: &Object) -> Result<Rc<Shape>> {
        let table = object.table();
        let shape =
            self.existing_shape(&table).map_or_else(|| self.new_shape(binder, &table), Ok)?;
        if table.stamp().get() == 0 {
            let metatable: Table = binder.vm().fetch(&shape.metatable)?;
            let stamp = binder.vm().next_number();
            let index =
                access::index_function(binder, &table, &metatable, members(binder, &table)?)?;
            // The `__index` comes last, so that the shape is still stale after any error.
            metatable.raw_set("stamp", stamp).or_error()?;
            metatable.raw_set("__index", index).or_error()?;
            table.stamp().set(stamp);
        }
        self.set_metatable(binder.vm(), object);
        Ok(shape)
    }

    /// Gives an object's table a stamp, unless memory has run out.
    pub(super) fn stamp(&self, binder: &Binder, object: &Object) {
        if object.stamp() == 0 {
            _ = self.refresh(binder, object);
        }
    }

    /// Notes what a forwarder has resolved to, for a shape that is up to date.
    pub(super) fn remember(&self, vm: &Vm, shape: &Shape, forwarder: usize, target: Anchor) {
        /// Forwarders come and go, and leave their targets behind.
        const MOST_TARGETS: usize = 4096;
        if shape.targets.borrow().len() == MOST_TARGETS {
            return self.mark_stale(vm, shape);
        }
        shape.targets.borrow_mut().entry(forwarder).or_insert(target);
    }

    fn new_shape(&self, binder: &Binder, table: &Rc<DispatchTable>) -> Result<Rc<Shape>> {
        let shared = self.common();
        let metatable = binder.vm().table()?;
        metatable
            .raw_set("__index", binder.vm().fetch::<Value>(&shared.stale_index)?)
            .or_error()?;
        let of_class = binder.classes.assign_function(binder, table.class())?;
        metatable.raw_set("class_assign", &of_class).or_error()?;
        let assign = match table.declarations().filter(|all| !all.properties.is_empty()) {
            Some(declared) => assign::assign_function(binder, table.class(), Some(&declared))?,
            None => of_class,
        };
        ffi_properties::set_writer(binder, table, &metatable, assign)?;
        metatable.raw_set("__tostring", &shared.tostring).or_error()?;
        metatable.raw_set("__metatable", false).or_error()?;
        metatable.raw_set("__name", table.class().name()).or_error()?;
        let shape = Rc::new(Shape {
            metatable: binder.vm().anchor(metatable)?,
            table: Rc::downgrade(table),
            targets: RefCell::default(),
            owner: self.address(),
        });
        Group::of(table).script().replace(Some(shape.clone()));
        let mut shapes = self.all.borrow_mut();
        if shapes.len() == shapes.capacity() {
            shapes.retain(|shape| shape.strong_count() > 0);
        }
        shapes.push(Rc::downgrade(&shape));
        Ok(shape)
    }

    /// Gives an object's value, if it has one, the metatable that goes with its table.
    pub(super) fn set_metatable(&self, vm: &Vm, object: &Object) {
        let anchor = object.script().get();
        if anchor != 0 && vm.is_open() {
            // SAFETY: both are tables, and setting a metatable neither raises nor allocates.
            unsafe {
                vm.infallibly(|state| {
                    vm.registry_table().push_table(state, anchor);
                    self.metatable(object).push(state);
                    ffi::lua_setmetatable(state, -2);
                });
            }
        }
    }

    fn mark_stale(&self, vm: &Vm, shape: &Shape) {
        if shape.table.upgrade().is_none_or(|table| table.stamp().replace(0) == 0) {
            return;
        }
        shape.targets.take();
        // SAFETY: the anchor is a table, and there is room.
        unsafe {
            vm.infallibly(|state| {
                shape.metatable.push_on(state);
                self.make_stale(state);
            });
        }
    }

    /// Has the objects of the metatable on top look up their own again. This neither raises nor
    /// allocates.
    ///
    /// # Safety
    /// `state` is a thread of this Lua state, with a table on top and room for three more values.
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
                    self.common().stale_index.push_on(state);
                    ffi::lua_rawset(state, -4);
                } else if [c"stamp", c"members", c"index"].contains(&key) {
                    ffi::lua_pushvalue(state, -1);
                    ffi::lua_pushboolean(state, 0);
                    ffi::lua_rawset(state, -4);
                }
            }
        }
    }

    /// Has every object look up its members again, as when a module has gained one.
    pub(super) fn mark_all_stale(&self, vm: &Vm) {
        self.all
            .borrow()
            .iter()
            .filter_map(Weak::upgrade)
            .for_each(|shape| self.mark_stale(vm, &shape));
    }

    /// The metatable of each shape.
    pub(super) fn metatables(&self, vm: &Vm) -> Result<Vec<Table>> {
        let all: Vec<_> = self.all.borrow().iter().filter_map(Weak::upgrade).collect();
        all.iter().map(|shape| vm.fetch(&shape.metatable)).collect()
    }

    /// Drops a table's shape, since its properties have changed. Each of its objects then needs
    /// [`set_metatable`](Self::set_metatable).
    pub(super) fn forget(&self, vm: &Vm, table: &DispatchTable) {
        self.mark_table_stale(vm, table);
        Group::of(table).script().take();
    }

    /// Has the objects of one table look up their members again.
    pub(super) fn mark_table_stale(&self, vm: &Vm, table: &DispatchTable) {
        if let Some(shape) = self.existing_shape(table) {
            self.mark_stale(vm, &shape);
        }
    }
}

/// Every name that the objects of a table have, as [`access`] reads them.
fn members(binder: &Binder, table: &DispatchTable) -> Result<Table> {
    // With room to spare, few of the names collide.
    let room = 2 * table.class().member_names().count() + 32;
    let members = binder.vm().lua().create_table_with_capacity(0, room).or_error()?;
    let stack = Group::of(table).stack();
    let modules = stack.active().iter().rev().filter_map(|placed| Module::of(&placed.source));
    for module in modules {
        for Field { name, value, holder, .. } in module.member_fields()? {
            let entry = if value.is_function() { value } else { Value::Table(holder) };
            members.raw_set(name, entry).or_error()?;
        }
    }
    for (property, _) in table.declarations().iter().flat_map(|all| &all.properties) {
        members.raw_set(&*property.name, raw::marker(*property.index)).or_error()?;
    }
    let reflected = binder.classes.reflected_members(binder, table.class())?;
    reflected.for_each(|key: Value, value: Value| members.raw_set(key, value)).or_error()?;
    leaves::add_to(binder, table.class(), &members)?;
    for function in table.class().functions().filter(|function| function.has_receiver()) {
        let top = function.slot().and_then(|slot| stack.links(slot).first());
        if let Some(module) = top.and_then(|link| Module::of(&link.placed.source)) {
            let entry = module.entry(function)?;
            entry
                .iter()
                .try_for_each(|it| binder.methods.note_wrapper(binder.vm(), it, function))?;
            members.raw_set(function.name(), entry).or_error()?;
        }
    }
    Ok(members)
}
