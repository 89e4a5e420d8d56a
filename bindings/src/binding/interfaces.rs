//! Interfaces as Lua values.

use std::cell::RefCell;

use mlua::{Function, Value};
use overlua_reflect::__private::{Data, ErrorExt, Values, did_you_mean};
use overlua_reflect::{Error, ErrorKind, FunctionInfo, InterfaceInfo, Result, World};
use rustc_hash::FxHashMap;

use super::Binder;
use super::forward::Forward;
use crate::calls::Call;
use crate::vm::{Anchor, Part};

/// The names of interfaces, by the address of their Lua values, which are anchored.
#[derive(Default)]
pub(crate) struct Interfaces(RefCell<FxHashMap<usize, (&'static str, Anchor)>>);

impl Interfaces {
    /// Makes the value that scripts find at `Native.Name`.
    pub(crate) fn new_value(&self, binder: &Binder, name: &'static str) -> Result<Value> {
        let find = move |binder: &Binder, _: &mut World, member: &str| {
            interface_member(binder, binder.registry().interface(name)?, member)
                .map(Value::Function)
        };
        let (value, _) = binder.read_only(name, find)?;
        let entry = (name, binder.vm().anchor(&value)?);
        self.0.borrow_mut().insert(value.to_pointer().addr(), entry);
        Ok(value)
    }

    /// The name of the interface that an argument is, or names.
    pub(super) fn argument(
        &self,
        call: &Call<'_>,
        position: usize,
        world: &World,
    ) -> Result<Option<&'static str>> {
        Ok(match call.get(position, world)? {
            Data::Bytes(name) => (world.registry().interfaces().map(InterfaceInfo::name))
                .find(|other| other.as_bytes() == name),
            Data::Foreign(_) => {
                let address = call.value(position)?.to_pointer().addr();
                self.0.borrow().get(&address).map(|(name, _)| *name)
            }
            _ => None,
        })
    }
}

fn interface_member(binder: &Binder, interface: &InterfaceInfo, member: &str) -> Result<Function> {
    let name = interface.name();
    if member == "GetName" {
        return binder.builtin(move |_, call, world| call.give(world, name));
    }
    let Some(function) = interface.functions().find(|f| f.name() == member).cloned() else {
        let hint = did_you_mean(member, interface.functions().map(FunctionInfo::name));
        let message = format!("the interface {name} has no `{member}`{hint}");
        return Err(Error::new(ErrorKind::NotFound, message));
    };
    binder.forwarders.forwarder(binder, None, move |binder, call, world| {
        let receiver = call.get(0, world)?;
        if let Data::Object(object) = receiver
            && let class = world.class_of(object)?
            && class.implements(name)
        {
            let own = class.function(function.name())?;
            let target = binder.classes.function(binder, class.index(), own)?;
            return Ok(Forward { target, like: Some(object) });
        }
        let error = receiver.mismatch(format_args!("an object that implements {name}"), world);
        Err(error.within("`self`").context(&function))
    })
}
