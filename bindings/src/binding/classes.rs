//! Classes as Lua values.

use std::cell::{Cell, RefCell};

use mlua::{Function, Table, Value};
use once_cell::unsync::OnceCell;
use overlua_override::__private::{Group, Layers, Target};
use overlua_reflect::__private::{Data, ErrorExt, Reach, Values, WorldInternals, did_you_mean};
use overlua_reflect::{ClassInfo, Error, ErrorKind, FunctionInfo, Registry, Result, World};
use rustc_hash::FxHashMap;

use super::access::{CONSTANT, OVERRIDDEN, SUPER};
use super::content::find_class;
use super::forward::Forward;
use super::natives::native_function;
use super::{Binder, FieldMakers, Module, assign, class_queries};
use crate::calls::Call;
use crate::vm::{Anchor, OrError, Part, Vm, raw};

/// What is kept about each class.
pub(crate) struct Classes {
    /// By registry index.
    rust: Box<[ClassTables]>,
    /// The names that have been read from the value of each script class, by its id.
    script_caches: RefCell<FxHashMap<usize, Anchor>>,
}

/// The Lua values of one class, each made on first use.
#[derive(Default)]
struct ClassTables {
    /// The names that have been read from the class's value.
    cache: OnceCell<Anchor>,
    /// A value that gives the top layer of each static function, and its cache.
    tops: OnceCell<(Anchor, Anchor)>,
    /// The members that its objects have whatever their layers are.
    reflected: OnceCell<Anchor>,
    /// The `__newindex` of its objects.
    assign: OnceCell<Anchor>,
    /// How many names of script fields have been checked for misspellings.
    checked_fields: Cell<usize>,
    field_makers: FieldMakers,
    /// The address of `assign`, or zero before that is made.
    assign_address: Cell<usize>,
}

/// The id of the class that an argument is, or names.
pub(crate) fn class_argument(
    call: &Call<'_>,
    position: usize,
    subject: &str,
    world: &World,
) -> Result<usize> {
    match call.get(position, world)? {
        Data::Class(class) => Ok(class),
        Data::Bytes(name) => {
            find_class(world, &call.scopes().calling(), &String::from_utf8_lossy(name))
        }
        other => Err(other.mismatch("a class, such as `Native.Name`", world).within(subject)),
    }
}

/// Whether `class` is or derives from the class that an argument gives, or implements the interface.
pub(crate) fn is_within(
    binder: &Binder,
    class: usize,
    call: &Call<'_>,
    position: usize,
    subject: &str,
    world: &World,
) -> Result<bool> {
    if let Some(interface) = binder.interfaces.argument(call, position, world)? {
        return Ok(world.catalog().native(class).implements(interface));
    }
    Ok(world.catalog().is_within(class, class_argument(call, position, subject, world)?))
}

/// What Lua calls for the function with this index, if a module is its topmost layer.
pub(super) fn top_module_function(
    world: &World,
    target: Target,
    index: usize,
) -> Result<Option<Function>> {
    let table = Layers::table_of(world, target)?;
    let function = table.class().function_at(index);
    // Each call of a plain function goes through the world, which keeps track of them.
    if function.slot().is_none_or(|slot| !table.is_overridden(slot)) || function.plain().is_some() {
        return Ok(None);
    }
    let stack = Group::of(&table).stack();
    let top =
        function.slot().and_then(|slot| Module::of(&stack.links(slot).first()?.placed.source));
    top.map_or(Ok(None), |module| module.entry(function))
}

impl Classes {
    pub(super) fn new(registry: &Registry) -> Self {
        Self {
            rust: registry.classes().map(|_| ClassTables::default()).collect(),
            script_caches: RefCell::default(),
        }
    }

    /// Makes the value that scripts find at `Native.Name`.
    pub(super) fn new_value(&self, binder: &Binder, world: &World, class: usize) -> Result<Value> {
        let find = move |binder: &Binder, world: &mut World, name: &str| {
            binder.classes.member(binder, world, class, name)
        };
        let (value, cache) = binder.read_only(world.catalog().name(class), find)?;
        let cache = binder.vm().anchor(cache)?;
        match self.rust.get(class) {
            Some(tables) => _ = tables.cache.set(cache),
            None => _ = self.script_caches.borrow_mut().insert(class, cache),
        }
        Ok(value)
    }

    /// A script class has been loaded again, and may extend another Rust class now.
    pub(super) fn forget_script_members(&self, binder: &Binder, class: usize) {
        self.script_caches.borrow().get(&class).inspect(|cache| binder.vm().clear_table(cache));
    }

    /// The class's layers have changed, so its functions may be others now.
    pub(super) fn forget_members(&self, vm: &Vm, class: usize) {
        let ClassTables { cache, tops, .. } = &self.rust[class];
        for cache in cache.get().into_iter().chain(tops.get().map(|(_, cache)| cache)) {
            vm.clear_table(cache);
        }
    }

    pub(super) fn assign_function(&self, binder: &Binder, class: &ClassInfo) -> Result<Function> {
        let make = || {
            let function = assign::assign_function(binder, class, None)?;
            let address = function.to_pointer().addr();
            binder
                .vm()
                .anchor(function)
                .inspect(|_| self.rust[class.index()].assign_address.set(address))
        };
        binder.vm().fetch(self.rust[class.index()].assign.get_or_try_init(make)?)
    }

    pub(crate) fn field_makers(&self, class: usize) -> &FieldMakers {
        &self.rust[class].field_makers
    }

    /// Those of an object's class. It is known by its class's `__newindex`, so this needs no world.
    pub(crate) fn field_makers_of(&self, vm: &Vm, object: &Table) -> Option<&FieldMakers> {
        let assign: Function = vm.metatable(object).ok()??.raw_get("class_assign").ok()?;
        let address = assign.to_pointer().addr();
        Some(&self.rust.iter().find(|class| class.assign_address.get() == address)?.field_makers)
    }

    pub(super) fn checked_fields(&self, class: &ClassInfo) -> &Cell<usize> {
        &self.rust[class.index()].checked_fields
    }

    fn member(&self, binder: &Binder, world: &World, id: usize, name: &str) -> Result<Value> {
        let class = world.catalog().native(id);
        let index = class.index();
        if let Some(function) = class.find_function(name) {
            let value = self.function(binder, index, function)?;
            binder.methods.note_reflected(binder.vm(), &value, function)?;
            return Ok(Value::Function(value));
        }
        if let Some(constant) = class.constants().find(|constant| constant.name() == name) {
            return binder
                .converter
                .constant(world, constant.value().as_data())
                .map_err(|error| error.within(name));
        }
        if let Some(query) = class_queries::query(binder, id, name) {
            return query.map(Value::Function);
        }
        let declarations = world.class_table(id).declarations();
        let mut declared = declarations.iter().flat_map(|all| &all.properties);
        let hint = if class.property(name).is_ok() || declared.any(|(it, _)| *it.name == *name) {
            "; it is a property of its objects".into()
        } else {
            did_you_mean(name, class.member_names().chain(class_queries::NAMES))
        };
        let message = format!("the class {} has no `{name}`{hint}", world.catalog().name(id));
        Err(Error::new(ErrorKind::NotFound, message))
    }

    /// A function as it is read from a class. A Lua layer on top is called from Lua, so that values
    /// pass as they are and the call may yield.
    pub(super) fn function(
        &self,
        binder: &Binder,
        class: usize,
        function: &FunctionInfo,
    ) -> Result<Function> {
        let native = native_function(binder, class, function.index(), Reach::Top)?;
        let (declaring, index) = (function.declaring_index(), function.index());
        if function.slot().is_none() {
            return Ok(native);
        }
        if !function.has_receiver() {
            return binder
                .forwarders
                .follower(self.top_functions(binder, declaring)?, function.name());
        }
        let native = binder.vm().anchor(native)?;
        binder.forwarders.forwarder(binder, None, move |binder, call, world| {
            match call.get(0, world)? {
                Data::Object(object)
                    if world
                        .class_of(object)?
                        .is_child_of(binder.registry().class_at(declaring)) =>
                {
                    let top = top_module_function(world, Target::Object(object), index)?;
                    let target = top.map_or_else(|| binder.vm().fetch(&native), Ok)?;
                    Ok(Forward { target, like: Some(object) })
                }
                _ => Ok(Forward { target: binder.vm().fetch(&native)?, like: None }),
            }
        })
    }

    fn top_functions(&self, binder: &Binder, class: usize) -> Result<Value> {
        let tops = &self.rust[class].tops;
        if let Some((value, _)) = tops.get() {
            return binder.vm().fetch(value);
        }
        let find = move |binder: &Binder, world: &mut World, name: &str| {
            let index = binder.registry().class_at(class).function(name)?.index();
            let top = top_module_function(world, Target::Class(class), index)?;
            let native = || native_function(binder, class, index, Reach::Top);
            top.map_or_else(native, Ok).map(Value::Function)
        };
        let (value, cache) = binder.read_only(binder.registry().class_at(class).name(), find)?;
        let anchors = (binder.vm().anchor(&value)?, binder.vm().anchor(cache)?);
        tops.get_or_init(|| anchors);
        Ok(value)
    }

    /// The members that a class's objects have whatever their layers are.
    pub(crate) fn reflected_members(&self, binder: &Binder, class: &ClassInfo) -> Result<Table> {
        let cached = &self.rust[class.index()].reflected;
        if let Some(members) = cached.get() {
            return binder.vm().fetch(members);
        }
        let members = binder.vm().table()?;
        let methods = binder.object_methods();
        methods.for_each(|key: Value, value: Value| members.raw_set(key, value)).or_error()?;
        members.raw_set("Super", raw::marker(SUPER)).or_error()?;
        members.raw_set("Overridden", raw::marker(OVERRIDDEN)).or_error()?;
        for (index, property) in class.properties().enumerate() {
            members.raw_set(property.name(), raw::marker(index)).or_error()?;
        }
        for constant in class.constants() {
            members.raw_set(constant.name(), raw::marker(CONSTANT)).or_error()?;
        }
        for function in class.functions() {
            let native = native_function(binder, class.index(), function.index(), Reach::Top)?;
            binder.methods.note_reflected(binder.vm(), &native, function)?;
            members.raw_set(function.name(), native).or_error()?;
        }
        let anchor = binder.vm().anchor(&members)?;
        cached.get_or_init(|| anchor);
        Ok(members)
    }
}
