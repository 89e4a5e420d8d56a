//! Dynamic access to members by index, on which access by name and scripts are built.

use super::declared::{DeclaredValue, FIRST_DECLARED, gone};
use super::object::Object;
use super::{Handle, World};
use crate::dispatch::{Entry, Frame};
use crate::error::{Error, ErrorExt, ErrorKind, Result};
use crate::registry::{FunctionInfo, Native};
use crate::types::{Data, Reflected, Values};

/// Which body a dynamic call runs.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Reach {
    /// The topmost layer that defines the function, or else the native body.
    Top,
    /// The native body, past all layers.
    Native,
}

#[cold]
fn not_stored() -> Error {
    Error::new(ErrorKind::Invalid, "a computed property has no stored value")
}

fn removed(property: &str) -> Error {
    Error::new(ErrorKind::Disposed, [property, " has been removed from its object"].concat())
}

/// An index that the class lacks panics.
impl World {
    /// A stored property. A computed one is an error.
    #[inline]
    pub(crate) fn property(&self, handle: Handle, index: usize) -> Result<&dyn Reflected> {
        if index >= FIRST_DECLARED {
            return self.declared_value(handle, index).map(DeclaredValue::value);
        }
        // SAFETY: the object is alive, and writing to it takes the world mutably.
        let value =
            unsafe { self.object(handle)?.property(index, false).map(|place| place.as_ref()) };
        value.map_or_else(|| self.hosted_property(handle, index), Ok)
    }

    #[inline(never)]
    fn hosted_property(&self, handle: Handle, index: usize) -> Result<&dyn Reflected> {
        let property = self.object(handle)?.class().property_at(index);
        let value = property.hosted().ok_or_else(not_stored)?.get(self, handle, index)?;
        value.ok_or_else(|| removed(property.name()))
    }

    #[inline(never)]
    fn hosted_property_mut(&mut self, handle: Handle, index: usize) -> Result<&mut dyn Reflected> {
        let property = self.object(handle)?.class().property_at(index);
        let name = property.name();
        let hosted = property.hosted().ok_or_else(not_stored)?.clone();
        hosted.get_mut(self, handle)?.ok_or_else(|| removed(name))
    }

    /// This ignores `readonly`.
    #[inline]
    pub(crate) fn property_mut(
        &mut self,
        handle: Handle,
        index: usize,
    ) -> Result<&mut dyn Reflected> {
        if index >= FIRST_DECLARED {
            let slot = self.object(handle)?.slot();
            return self
                .declared
                .get_mut(slot, index)
                .map(DeclaredValue::value_mut)
                .ok_or_else(gone);
        }
        // SAFETY: the object is alive, and every way to it borrows the world.
        let value =
            unsafe { self.object(handle)?.property(index, true).map(|mut place| place.as_mut()) };
        value.map_or_else(|| self.hosted_property_mut(handle, index), Ok)
    }

    /// Runs the getter of a computed property. A stored one gives `None`, and a hosted one that the
    /// object lacks gives nil.
    #[inline]
    pub(crate) fn compute(
        &self,
        handle: Handle,
        index: usize,
    ) -> Result<Option<Box<dyn Reflected>>> {
        if index >= FIRST_DECLARED {
            return self.declared_value(handle, index).map(|_| None);
        }
        let property = self.object(handle)?.class().property_at(index);
        if let Some(hosted) = property.hosted() {
            let is_absent = hosted.get(self, handle, index)?.is_none();
            return Ok(is_absent.then(|| Box::new(None::<bool>) as _));
        }
        let Some(getter) = property.getter() else { return Ok(None) };
        let value = getter(self, handle);
        value.map(Some).map_err(|error| error.context(self.property_path(handle, index)))
    }

    /// Shows `read` the value of a property, stored or computed.
    pub(crate) fn with_property<R>(
        &self,
        handle: Handle,
        index: usize,
        read: impl FnOnce(Data<'_>) -> R,
    ) -> Result<R> {
        Ok(match self.compute(handle, index)? {
            Some(value) => read(value.as_data()),
            None => read(self.property(handle, index)?.as_data()),
        })
    }

    /// Converts the first of `values` and stores it, or fails and leaves the old value.
    #[inline]
    pub(crate) fn assign(
        &mut self,
        handle: Handle,
        index: usize,
        values: &dyn Values,
    ) -> Result<()> {
        if index >= FIRST_DECLARED {
            return self.assign_declared(handle, index, values);
        }
        let property = self.object(handle)?.class().property_at(index);
        if property.is_readonly() {
            let message = format!("{} is read-only", self.property_path(handle, index));
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        if property.notifier.is_some() {
            return self.assign_and_notify(handle, index, values);
        }
        if property.is_computed() {
            return self.assign_by_setter(handle, index, values);
        }
        property.assigner()(self, handle, index, values)
            .map_err(|error| error.within(self.property_path(handle, index)))
    }

    #[inline(never)]
    fn assign_by_setter(
        &mut self,
        handle: Handle,
        index: usize,
        values: &dyn Values,
    ) -> Result<()> {
        let property = self.object(handle)?.class().property_at(index);
        if let Some(hosted) = property.hosted().cloned() {
            return hosted.assign(self, handle, index, values);
        }
        let setter = property.setter().cloned();
        // A setter may set the property by name again.
        let depth = self.depth.clone();
        let _counted = depth.enter()?;
        setter.ok_or_else(not_stored)?(self, handle, index, values)
    }

    /// Names a property in an error about its value.
    #[cold]
    pub(crate) fn about_property(&self, error: Error, handle: Handle, index: usize) -> Error {
        error.within(self.property_path(handle, index))
    }

    #[inline(never)]
    fn assign_and_notify(
        &mut self,
        handle: Handle,
        index: usize,
        values: &dyn Values,
    ) -> Result<()> {
        let change = self.before_change(handle, index)?;
        self.object(handle)?.class().property_at(index).assigner()(self, handle, index, values)
            .map_err(|error| error.within(self.property_path(handle, index)))?;
        self.after_change(change)
    }

    /// A property as messages name it: `Goblin.health`.
    #[cold]
    pub(crate) fn property_path(&self, handle: Handle, index: usize) -> String {
        let path =
            |class| format!("{}.{}", self.catalog().name(class), self.property_name(handle, index));
        self.catalog().of(handle).map(path).unwrap_or_default()
    }

    /// Calls a function of the object's class. One without a receiver ignores the object.
    #[inline]
    pub(crate) fn invoke(
        &mut self,
        handle: Handle,
        index: usize,
        reach: Reach,
        frame: &mut dyn Frame,
    ) -> Result<()> {
        let object = self.object(handle)?.clone();
        let function = object.class().function_at(index);
        if !function.has_receiver() {
            return self.invoke_static(function.declaring_index(), index, reach, frame);
        }
        if let (Reach::Top, Some(slot)) = (reach, function.slot())
            // SAFETY: the table reference ends before anything else runs.
            && let Some(handler) = unsafe { object.table_ref() }.handler(slot)
        {
            return handler.call(self, Some(handle), frame);
        }
        // SAFETY: the function comes from the class of the object, which is alive here.
        unsafe { self.invoke_native(Some(&object), function, frame) }
    }

    /// Calls a function that has no receiver.
    pub(crate) fn invoke_static(
        &mut self,
        class: usize,
        index: usize,
        reach: Reach,
        frame: &mut dyn Frame,
    ) -> Result<()> {
        let named = self.registry.class_at(class).function_at(index);
        if named.has_receiver() {
            let message = format!("{named} must be called on an object");
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        let table = self.class_table(named.declaring_index());
        let function = table.class().function_at(index);
        let slot = function.slot().filter(|_| reach == Reach::Top);
        let mut call = |world: &mut Self| match slot.and_then(|slot| table.handler(slot)) {
            Some(handler) => handler.call(world, None, frame),
            // SAFETY: the function has no receiver.
            None => unsafe { world.invoke_native(None, function, frame) },
        };
        match function.plain {
            Some(plain) if reach == Reach::Top => crate::plain::call_by_name(plain, self, call),
            _ => call(self),
        }
    }

    /// # Safety
    /// If the function has a receiver, `object` is alive in this world and the function comes
    /// from its most derived class.
    #[inline]
    unsafe fn invoke_native(
        &mut self,
        object: Option<&Object>,
        function: &FunctionInfo,
        frame: &mut dyn Frame,
    ) -> Result<()> {
        match &function.native {
            Native::Typed(typed) => {
                let offset = object.map_or(0, |object| object.class().offset(function.depth));
                let entry = Entry::native(typed.native, offset);
                // SAFETY: the adapter was made for this body's signature.
                unsafe { (typed.signature.invoke)(self, object, &entry, function, frame) }
            }
            Native::Dynamic(body) => {
                body(self, object.map(|object| object.handle(self.id)), function, frame)
            }
        }
    }
}
