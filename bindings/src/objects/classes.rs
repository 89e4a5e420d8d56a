//! Classes as Lua values, and `Native`.

use std::cell::{Cell, OnceCell};

use mlua::{Table, Value};
use overlua_override::__private::{Group, Layers, Target};
use overlua_reflect::__private::{Data, ErrorExt, Reach, Values, did_you_mean};
use overlua_reflect::{ClassInfo, Error, ErrorKind, FunctionInfo, Result, World};

use super::Forward;
use super::access::{CONSTANT, OVERRIDDEN, SUPER};
use crate::modules::Module;
use crate::runtime::{Anchor, Call, OrError, Runtime, raw};

/// The Lua values of one class, each made on first use.
#[derive(Default)]
pub(super) struct ClassValues {
    value: OnceCell<Anchor>,
    /// The names that have been read from the class's value.
    cache: OnceCell<Anchor>,
    /// A value that gives the top layer of each function without a receiver, and its cache.
    tops: OnceCell<(Anchor, Anchor)>,
    /// The members that its objects have whatever their layers are.
    reflected: OnceCell<Anchor>,
    pub(super) assign: OnceCell<Anchor>,
    pub(super) checked_fields: Cell<usize>,
}

/// A value that scripts can only read. `find` gives the value of a name the first time it is
/// read, and the returned table remembers it.
pub(crate) fn read_only(
    runtime: &Runtime,
    label: &str,
    find: impl Fn(&Runtime, &mut World, &str) -> Result<Value> + 'static,
) -> Result<(Value, Table)> {
    read_only_with(runtime, runtime.table()?, label, find)
}

/// Like [`read_only`], with further metamethods.
pub(crate) fn read_only_with(
    runtime: &Runtime,
    metatable: Table,
    label: &str,
    find: impl Fn(&Runtime, &mut World, &str) -> Result<Value> + 'static,
) -> Result<(Value, Table)> {
    let (cache, missing) = (runtime.table()?, runtime.table()?);
    let subject = format!("a name in {label}");
    runtime.define(&missing, "__index", move |call, world| {
        let name: String = call.argument(1, &subject, world)?;
        let value = find(call.runtime, world, &name)?;
        if let Value::Table(cache) = call.value(0)? {
            cache.raw_set(name, &value).or_error()?;
        }
        call.give_value(value)
    })?;
    cache.set_metatable(Some(missing)).or_error()?;
    metatable.raw_set("__index", &cache).or_error()?;
    let refusal = format!("{label} is read-only");
    runtime.define(&metatable, "__newindex", move |_, _| {
        Err(Error::new(ErrorKind::Invalid, &refusal))
    })?;
    let label = label.to_owned();
    runtime
        .define(&metatable, "__tostring", move |call, world| call.give(world, label.as_str()))?;
    Ok((runtime.proxy(&metatable)?, cache))
}

pub(super) fn native_table(runtime: &Runtime) -> Result<Value> {
    let find = |runtime: &Runtime, world: &mut World, name: &str| {
        let registry = &runtime.registry;
        if let Ok(class) = registry.class(name) {
            return runtime.to_lua(world, Data::Class(class.index()));
        }
        if let Some((_, info)) = registry.find_type(name) {
            return runtime.type_value(info);
        }
        if let Some(export) = runtime.export(world, name)? {
            return Ok(export);
        }
        let types = registry.types().map(|info| info.name()).chain(registry.exported_names());
        let hint = did_you_mean(name, registry.classes().map(ClassInfo::name).chain(types));
        Err(Error::new(ErrorKind::NotFound, format!("Native has no `{name}`{hint}")))
    };
    read_only(runtime, "Native", find).map(|(value, _)| value)
}

/// The class that an argument is, or names.
pub(super) fn class_argument(
    call: &Call<'_>,
    position: usize,
    subject: &str,
    world: &World,
) -> Result<usize> {
    match call.get(position, world)? {
        Data::Class(class) => Ok(class),
        Data::Bytes(name) => Ok(world.registry().class(&String::from_utf8_lossy(name))?.index()),
        other => Err(other.mismatch("a class, such as `Native.Name`", world).within(subject)),
    }
}

/// Whether `class` is or derives from the class that an argument gives, or implements the interface.
pub(super) fn is_within(
    class: &ClassInfo,
    call: &Call<'_>,
    position: usize,
    subject: &str,
    world: &World,
) -> Result<bool> {
    if let Some(interface) = call.interface(position, world)? {
        return Ok(class.implements(interface));
    }
    Ok(class
        .is_child_of(world.registry().class_at(class_argument(call, position, subject, world)?)))
}

/// What Lua calls for the function with this index, if a module is its topmost layer.
pub(super) fn top_module_function(
    world: &World,
    target: Target,
    index: usize,
) -> Result<Option<mlua::Function>> {
    let table = Layers::table_of(world, target)?;
    let function = table.class().function_at(index);
    if function.slot().is_none_or(|slot| !table.is_overridden(slot)) {
        return Ok(None);
    }
    let stack = Group::of(&table).stack();
    let top = function.slot().and_then(|slot| Module::of(&stack.links(slot).first()?.placed.unit));
    top.map_or(Ok(None), |module| module.entry(function))
}

impl Runtime {
    pub(crate) fn class_value(&self, world: &World, class: usize) -> Result<&Anchor> {
        self.check(world)?;
        let values = &self.objects.classes[class];
        if let Some(value) = values.value.get() {
            return Ok(value);
        }
        let find = move |runtime: &Runtime, world: &mut World, name: &str| {
            runtime.class_member(world, class, name)
        };
        let (value, cache) = read_only(self, self.registry.class_at(class).name(), find)?;
        let (anchor, cache) = (self.anchor(&value)?, self.anchor(cache)?);
        self.objects.class_addresses.borrow_mut().insert(value.to_pointer().addr(), class);
        values.cache.get_or_init(|| cache);
        Ok(values.value.get_or_init(|| anchor))
    }

    /// The class's layers have changed, so its functions may be others now.
    pub(super) fn forget_class_members(&self, class: usize) {
        let ClassValues { cache, tops, .. } = &self.objects.classes[class];
        for cache in cache.get().into_iter().chain(tops.get().map(|(_, cache)| cache)) {
            self.clear_table(cache);
        }
    }

    fn class_member(&self, world: &World, index: usize, name: &str) -> Result<Value> {
        let class = self.registry.class_at(index);
        if let Some(function) = class.find_function(name) {
            return self.class_function(index, function).map(Value::Function);
        }
        if let Some(constant) = class.constants().find(|constant| constant.name() == name) {
            return self
                .constant(world, constant.value().as_data())
                .map_err(|error| error.within(name));
        }
        let builtin = match name {
            "GetName" => self.builtin(move |call, world| {
                call.give(world, call.runtime.registry.class_at(index).name())
            }),
            // The last argument is the other class, so both a dot and a colon work.
            "IsChildOf" => self.builtin(move |call, world| {
                let (class, last) =
                    (call.runtime.registry.class_at(index), call.count().max(1) - 1);
                call.give(world, is_within(class, call, last, "IsChildOf: the class", world)?)
            }),
            _ => {
                let hint = match class.property(name) {
                    Ok(_) => "; it is a property of its objects".into(),
                    Err(_) => {
                        did_you_mean(name, class.member_names().chain(["IsChildOf", "GetName"]))
                    }
                };
                let message = format!("the class {} has no `{name}`{hint}", class.name());
                Err(Error::new(ErrorKind::NotFound, message))
            }
        };
        builtin.map(Value::Function)
    }

    /// A function as it is read from a class. A Lua layer on top is called from Lua, so that values
    /// pass as they are and the call may yield.
    pub(crate) fn class_function(
        &self,
        class: usize,
        function: &FunctionInfo,
    ) -> Result<mlua::Function> {
        let native = self.native_function(class, function.index(), Reach::Top)?;
        let (declaring, index) = (function.declaring_index(), function.index());
        if function.slot().is_none() {
            return Ok(native);
        }
        if !function.has_receiver() {
            return self.follower(self.top_functions(declaring)?, function.name());
        }
        let native = self.anchor(native)?;
        self.forwarder(move |call, world| match call.get(0, world)? {
            Data::Object(object)
                if world
                    .class_of(object)?
                    .is_child_of(call.runtime.registry.class_at(declaring)) =>
            {
                let top = top_module_function(world, Target::Object(object), index)?;
                let target = top.map_or_else(|| call.runtime.fetch(&native), Ok)?;
                Ok(Forward { target, like: Some(object) })
            }
            _ => Ok(Forward { target: call.runtime.fetch(&native)?, like: None }),
        })
    }

    fn top_functions(&self, class: usize) -> Result<Value> {
        let tops = &self.objects.classes[class].tops;
        if let Some((value, _)) = tops.get() {
            return self.fetch(value);
        }
        let find = move |runtime: &Runtime, world: &mut World, name: &str| {
            let index = runtime.registry.class_at(class).function(name)?.index();
            let top = top_module_function(world, Target::Class(class), index)?;
            let native = || runtime.native_function(class, index, Reach::Top);
            top.map_or_else(native, Ok).map(Value::Function)
        };
        let (value, cache) = read_only(self, self.registry.class_at(class).name(), find)?;
        let anchors = (self.anchor(&value)?, self.anchor(cache)?);
        tops.get_or_init(|| anchors);
        Ok(value)
    }

    /// The members that a class's objects have whatever their layers are.
    pub(crate) fn reflected_members(&self, class: &ClassInfo) -> Result<Table> {
        let cached = &self.objects.classes[class.index()].reflected;
        if let Some(members) = cached.get() {
            return self.fetch(members);
        }
        let members = self.table()?;
        let methods = &self.objects.shared().methods;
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
            let native = self.native_function(class.index(), function.index(), Reach::Top)?;
            members.raw_set(function.name(), native).or_error()?;
        }
        let anchor = self.anchor(&members)?;
        cached.get_or_init(|| anchor);
        Ok(members)
    }
}
