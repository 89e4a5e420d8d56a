//! Interfaces as Lua values.

use mlua::Value;
use overlua_reflect::__private::{Data, ErrorExt, Values, did_you_mean};
use overlua_reflect::{Error, ErrorKind, FunctionInfo, InterfaceInfo, Result, World};

use crate::objects::{Forward, read_only};
use crate::runtime::{Call, Runtime};

impl Runtime {
    pub(super) fn interface_value(&self, name: &'static str) -> Result<Value> {
        let find = move |runtime: &Runtime, _: &mut World, member: &str| {
            runtime.interface_member(runtime.registry.interface(name)?, member).map(Value::Function)
        };
        let (value, _) = read_only(self, name, find)?;
        let entry = (name, self.anchor(&value)?);
        self.exported.interfaces.borrow_mut().insert(value.to_pointer().addr(), entry);
        Ok(value)
    }

    fn interface_member(&self, interface: &InterfaceInfo, member: &str) -> Result<mlua::Function> {
        let name = interface.name();
        if member == "GetName" {
            return self.builtin(move |call, world| call.give(world, name));
        }
        let Some(function) = interface.functions().find(|f| f.name() == member).cloned() else {
            let hint = did_you_mean(member, interface.functions().map(FunctionInfo::name));
            let message = format!("the interface {name} has no `{member}`{hint}");
            return Err(Error::new(ErrorKind::NotFound, message));
        };
        self.forwarder(move |call, world| {
            let (runtime, receiver) = (call.runtime, call.get(0, world)?);
            if let Data::Object(object) = receiver
                && let class = world.class_of(object)?
                && class.implements(name)
            {
                let own = class.function(function.name())?;
                let target = runtime.class_function(class.index(), own)?;
                return Ok(Forward { target, like: Some(object) });
            }
            let error = receiver.mismatch(format_args!("an object that implements {name}"), world);
            Err(error.within("`self`").context(&function))
        })
    }
}

impl Call<'_> {
    /// The name of the interface that an argument is, or names.
    pub(crate) fn interface(&self, position: usize, world: &World) -> Result<Option<&'static str>> {
        Ok(match self.get(position, world)? {
            Data::Bytes(name) => (self.runtime.registry.interfaces().map(InterfaceInfo::name))
                .find(|other| other.as_bytes() == name),
            Data::Foreign(_) => {
                let address = self.value(position)?.to_pointer().addr();
                self.runtime.exported.interfaces.borrow().get(&address).map(|(name, _)| *name)
            }
            _ => None,
        })
    }
}
