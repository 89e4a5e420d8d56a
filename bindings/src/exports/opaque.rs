//! Opaque types and their values in Lua.

use std::ffi::c_int;
use std::rc::Rc;

use indexmap::IndexMap;
use mlua::ffi::{self, lua_State};
use mlua::{LightUserData, Table, Value};
use overlua_reflect::__private::{Data, ErrorExt, Instance, OpaqueField, Values, did_you_mean};
use overlua_reflect::{Error, ErrorKind, OpaqueInfo, Registry, Result, World};

use super::functions;
use crate::objects::read_only_with;
use crate::runtime::{Anchor, Call, OrError, Runtime, Stack, contain};

/// A type, and then each `Super` above it.
fn lineage<'r>(
    registry: &'r Registry,
    name: &str,
) -> impl Iterator<Item = &'r OpaqueInfo> + use<'r> {
    let first = registry.opaque_type(name).ok();
    std::iter::successors(first, |info| registry.opaque_type(info.base()?).ok())
}

enum Member {
    Field(OpaqueField),
    Function(Anchor),
}

/// The names that the values of one type have.
struct Names(&'static str, IndexMap<&'static str, Member>);

impl Names {
    /// The member that a metamethod is asked for.
    fn find(&self, call: &Call<'_>, world: &World) -> Result<&Member> {
        let Self(owner, members) = self;
        let name = match call.get(1, world)? {
            Data::Bytes(name) => String::from_utf8_lossy(name),
            other => other.describe(world).into(),
        };
        members.get(&*name).ok_or_else(|| {
            let hint = did_you_mean(&name, members.keys().copied());
            Error::new(ErrorKind::NotFound, format!("{owner} has no `{name}`{hint}"))
        })
    }

    fn within(&self, field: &OpaqueField, error: Error) -> Error {
        error.within(format_args!("{}.{}", self.0, field.info.name()))
    }

    fn read(&self, call: &Call<'_>, world: &World) -> Result<()> {
        match self.find(call, world)? {
            Member::Function(function) => call.stack.push_anchor(function),
            Member::Field(field) => (field.get)(call.get(0, world)?, world)
                .and_then(|value| match value.as_data() {
                    // Writing to a part of the copy would be lost without a word.
                    data @ Data::Rust(_) => call.give_value(call.runtime.constant(world, data)?),
                    data => call.stack.push(world, data),
                })
                .map_err(|error| self.within(field, error)),
        }
    }

    fn write(&self, call: &Call<'_>, world: &World) -> Result<()> {
        let Member::Field(field @ OpaqueField { set: Some(set), .. }) = self.find(call, world)?
        else {
            let message = format!("{}.{} is read-only", self.0, call.read::<String>(1, world)?);
            return Err(Error::new(ErrorKind::Invalid, message));
        };
        set(call.get(0, world)?, call.get(2, world)?, world).map_err(|e| self.within(field, e))
    }
}

impl Runtime {
    /// `Native.Name` of an opaque type.
    pub(super) fn opaque_type_value(&self, name: &'static str) -> Result<Value> {
        if let Some(value) = self.exported.types.borrow().get(name).cloned() {
            return self.fetch(&value);
        }
        let metatable = self.table()?;
        self.define(&metatable, "__call", move |call, world| {
            let functions = &call.runtime.registry.opaque_type(name)?.members().functions;
            let Some(new) = functions.iter().find(|function| function.info.name() == "new") else {
                let message = format!("{name} has no `new`, so scripts cannot make one");
                return Err(Error::new(ErrorKind::Invalid, message));
            };
            functions::call(new, call.skip(1), world)
        })?;
        let find = move |runtime: &Runtime, world: &mut World, member: &str| {
            runtime.opaque_type_member(world, name, member)
        };
        let (value, _) = read_only_with(self, metatable, name, find)?;
        let anchor = Rc::new(self.anchor(&value)?);
        self.exported.types.borrow_mut().insert(name, anchor);
        Ok(value)
    }

    fn opaque_type_member(&self, world: &World, name: &str, member: &str) -> Result<Value> {
        if member == "Super" {
            let base = self.registry.opaque_type(name)?.base();
            return base.map_or(Ok(Value::Nil), |base| self.opaque_type_value(base));
        }
        // A constructor makes its own type, so it is not inherited.
        let depth = if member == "new" { 1 } else { usize::MAX };
        for info in lineage(&self.registry, name).take(depth) {
            if let Some(value) = self.member_value(world, info.members(), member)? {
                return Ok(value);
            }
        }
        let hint =
            did_you_mean(member, lineage(&self.registry, name).flat_map(|i| i.members().names()));
        Err(Error::new(ErrorKind::NotFound, format!("the type {name} has no `{member}`{hint}")))
    }

    fn opaque_metatable(&self, name: &'static str) -> Result<Table> {
        let mut members = IndexMap::new();
        for own in lineage(&self.registry, name).map(OpaqueInfo::members) {
            for field in &own.fields {
                members.entry(field.info.name()).or_insert_with(|| Member::Field(field.clone()));
            }
            for method in own.functions.iter().filter(|function| function.info.has_receiver()) {
                let function = self.anchor(self.exported_function(method)?)?;
                members.entry(method.info.name()).or_insert(Member::Function(function));
            }
        }
        let (metatable, names) = (self.table()?, Rc::new(Names(name, members)));
        let shared = names.clone();
        self.define(&metatable, "__index", move |call, world| shared.read(call, world))?;
        self.define(&metatable, "__newindex", move |call, world| names.write(call, world))?;
        self.define(&metatable, "__tostring", move |call, world| {
            let value = call.get(0, world)?;
            let own = lineage(&call.runtime.registry, name).find_map(|i| i.show(value, world));
            call.give(world, own.unwrap_or_else(|| Ok(name.to_owned()))?)
        })?;
        // SAFETY: this is the upvalue that `finalize` expects.
        let finalize = unsafe { self.c_closure(finalize, [self.as_upvalue()]) }?;
        metatable.raw_set("__gc", finalize).or_error()?;
        metatable.raw_set("__name", name).or_error()?;
        Ok(metatable)
    }

    fn metatable_of(&self, instance: &Instance) -> Result<Table> {
        let type_id = instance.value_type();
        if let Some(metatable) = self.exported.metatables.borrow().get(&type_id).cloned() {
            return self.fetch(&metatable);
        }
        let Some(info) = self.registry.opaque_of(type_id) else {
            return Err(Error::about_value(format_args!(
                "is a `{}`, which is not exported; call `Registry::export_type`",
                instance.rust_name()
            )));
        };
        let metatable = self.opaque_metatable(info.name())?;
        let anchor = Rc::new(self.anchor(&metatable)?);
        self.exported.metatables.borrow_mut().insert(type_id, anchor);
        Ok(metatable)
    }
}

impl Stack<'_> {
    /// An error lacks its subject.
    pub(super) fn push_instance(self, instance: Rc<Instance>) -> Result<()> {
        let runtime = self.runtime;
        let values = runtime.weak_table(&runtime.exported.values, "v")?;
        let key = LightUserData(std::ptr::without_provenance_mut(instance.address()));
        let mut value: Value = values.raw_get(key).or_error()?;
        if value.is_nil() {
            value = runtime.proxy(&runtime.metatable_of(&instance)?)?;
            let address = value.to_pointer().addr();
            let _stale = runtime.exported.instances.borrow_mut().insert(address, instance);
            values.raw_set(key, &value).or_error()?;
        }
        self.push_value(value)
    }
}

unsafe extern "C-unwind" fn finalize(state: *mut lua_State) -> c_int {
    // SAFETY: the upvalue is the runtime, and the first index is always acceptable.
    let (runtime, address) =
        unsafe { (Runtime::from_upvalue(state, 1), ffi::lua_topointer(state, 1).addr()) };
    contain(|| {
        let _removed = runtime.exported.instances.borrow_mut().remove(&address);
    });
    0
}
