//! Classes, opaque values and a host's userdata, each of which crosses as one Lua value.

use std::any::TypeId;
use std::cell::RefCell;
use std::rc::{Rc, Weak};

use mlua::{AnyUserData, LightUserData, Table, Value, WeakLua};
use once_cell::unsync::OnceCell;
use overlua_reflect::__private::{ErrorExt, Instance};
use overlua_reflect::{Error, Result, World};
use rustc_hash::FxHashMap;

use super::{Converter, ValueStack};
use crate::vm::{self, Anchor, OrError, Part, Stack, contain};

/// The Lua value of each class that has crossed.
#[derive(Default)]
pub(crate) struct ClassValues {
    /// By the class's id.
    values: RefCell<Vec<Option<Rc<Anchor>>>>,
    /// Ids by the address of a class's value.
    indexes: RefCell<FxHashMap<usize, usize>>,
}

impl ClassValues {
    pub(super) fn value(
        &self,
        converter: &Converter,
        world: &World,
        class: usize,
    ) -> Result<Rc<Anchor>> {
        if let Some(value) = self.values.borrow().get(class).cloned().flatten() {
            return Ok(value);
        }
        let value = converter.support().class_value(world, class)?;
        let anchor = Rc::new(converter.vm().anchor(&value)?);
        self.indexes.borrow_mut().insert(value.to_pointer().addr(), class);
        let mut values = self.values.borrow_mut();
        let length = values.len().max(class + 1);
        values.resize(length, None);
        values[class] = Some(anchor.clone());
        Ok(anchor)
    }

    /// The class whose value has this address.
    pub(super) fn at(&self, address: usize) -> Option<usize> {
        self.indexes.borrow().get(&address).copied()
    }
}

/// Makes the metatable of an opaque type, the first time that a value of it crosses.
pub(crate) trait OpaqueMetatables {
    /// `name` is that of an exported type. The metatable needs no `__gc`.
    fn metatable(&self, converter: &Converter, name: &'static str) -> Result<Table>;
}

/// The opaque Rust values that Lua holds.
#[derive(Default)]
pub(crate) struct OpaqueValues {
    /// By the address of their Lua values.
    instances: RefCell<FxHashMap<usize, Rc<Instance>>>,
    /// A weak table of those Lua values by identity, so that each stays one value.
    values: OnceCell<Anchor>,
    metatables: RefCell<FxHashMap<TypeId, Rc<Anchor>>>,
    maker: OnceCell<Weak<dyn OpaqueMetatables>>,
}

impl OpaqueValues {
    pub(crate) fn install(&self, maker: Weak<dyn OpaqueMetatables>) {
        _ = self.maker.set(maker);
    }

    pub(super) fn clear(&self) {
        self.instances.take();
    }

    /// The Rust value whose Lua value has this address.
    pub(super) fn at(&self, address: usize) -> Option<Rc<Instance>> {
        self.instances.borrow().get(&address).cloned()
    }

    pub(super) fn push(&self, stack: ValueStack<'_>, instance: Rc<Instance>) -> Result<()> {
        let vm = stack.vm();
        let values = vm.weak_table(&self.values, "v")?;
        let key = LightUserData(std::ptr::without_provenance_mut(instance.address()));
        let mut value: Value = values.raw_get(key).or_error()?;
        if value.is_nil() {
            value = vm.proxy(&self.metatable_of(stack.converter(), &instance)?)?;
            let _stale = self.instances.borrow_mut().insert(value.to_pointer().addr(), instance);
            values.raw_set(key, &value).or_error()?;
        }
        stack.push_value(value)
    }

    fn metatable_of(&self, converter: &Converter, instance: &Instance) -> Result<Table> {
        let type_id = instance.value_type();
        if let Some(metatable) = self.metatables.borrow().get(&type_id).cloned() {
            return converter.vm().fetch(&metatable);
        }
        let maker = self.maker.get().and_then(Weak::upgrade);
        let Some((maker, info)) = maker.zip(converter.registry.opaque_of(type_id)) else {
            return Err(Error::about_value(format_args!(
                "is a `{}`, which is not exported; call `Registry::export_type`",
                instance.rust_name()
            )));
        };
        let metatable = maker.metatable(converter, info.name())?;
        metatable.raw_set("__gc", vm::function(converter, finalize)?).or_error()?;
        let anchor = Rc::new(converter.vm().anchor(&metatable)?);
        self.metatables.borrow_mut().insert(type_id, anchor);
        Ok(metatable)
    }
}

/// It only looks an address up, so a value that another finalizer brings back refers to nothing.
fn finalize(stack: Stack<'_, Converter>) -> Result<()> {
    let removed = stack.part().opaque.instances.borrow_mut().remove(&stack.address(1));
    contain(|| drop(removed));
    Ok(())
}

/// An `mlua` userdata of the host's, which does not keep its Lua state open.
pub(crate) struct HostUserdata {
    pub(crate) value: AnyUserData,
    pub(crate) lua: WeakLua,
    pub(crate) address: usize,
}
