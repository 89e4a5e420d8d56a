//! Shortcuts past the dynamic calls of `members`, for plain values.
//!
//! A shortcut either does exactly what the general way would, or declines before it has changed
//! anything. It leaves every error to the general way, except those of a body that has run.

use std::sync::Arc;

use super::declared::FIRST_DECLARED;
use super::members::Reach;
use super::{Handle, World};
use crate::dispatch::{Answer, Entry, Give};
use crate::registry::{Cast, ClassInfo, FunctionInfo};
use crate::types::{Data, Reflected};

/// A property of one object that is a Rust field, so that no code of the host's has to find it.
///
/// Invariant: `offset` leads from the header of an object in the handle's slot to a value of the type
/// that `cast` gives. A slot serves one class for good.
#[derive(Clone, Copy)]
pub struct ObjectField {
    object: Handle,
    offset: usize,
    cast: Cast,
}

impl ObjectField {
    /// The value, if the object is alive in this world. It never panics.
    #[inline(always)]
    pub fn get(self, world: &World) -> Option<&dyn Reflected> {
        let header = world.find(self.object)?.as_ptr();
        // SAFETY: the invariant of `ObjectField` covers the place, and writing takes the world mutably.
        Some(unsafe { (self.cast)(header.byte_add(self.offset).cast()).as_ref() })
    }

    /// The value, to change. This ignores `readonly` and `notify`.
    #[inline(always)]
    pub fn get_mut(self, world: &mut World) -> Option<&mut dyn Reflected> {
        let header = world.find(self.object)?.as_ptr();
        // SAFETY: the invariant of `ObjectField` covers the place, and every way to it borrows the world.
        Some(unsafe { (self.cast)(header.byte_add(self.offset).cast()).as_mut() })
    }
}

impl World {
    /// A property of a live object, if it is a Rust field.
    pub(crate) fn field(&self, object: Handle, index: usize) -> Option<ObjectField> {
        let class = self.find(object)?.class();
        let property = self.rust_property(object, index)?;
        let (offset, cast) = property.as_field()?;
        Some(ObjectField { object, offset: class.offset(property.depth) + offset, cast })
    }

    /// The value of a property that is a plain number or a truth value. It never panics.
    #[inline(always)]
    pub(crate) fn scalar(&self, handle: Handle, index: usize) -> Option<Data<'_>> {
        let object = self.find(handle)?;
        let Some(field) = object.class().scalar_field(index) else {
            return self.declared.scalar(handle.slot(), index);
        };
        // SAFETY: the field is of the object's class, and writing takes the world mutably.
        Some(unsafe { field.get(object.as_ptr().cast()) })
    }

    /// Sets such a property and returns true, if nothing speaks against it or has to hear of it.
    #[inline(always)]
    pub(crate) fn set_scalar(&mut self, handle: Handle, index: usize, data: Data<'_>) -> bool {
        let Some(object) = self.find(handle) else { return false };
        let class = std::ptr::from_ref(object.class());
        // SAFETY: the world's registry keeps the class, and setting a scalar does not change that.
        self.set_scalar_as(unsafe { &*class }, handle, index, data)
    }

    /// Like [`set_scalar`](Self::set_scalar), for a caller that expects the object to be of exactly this
    /// class. The address of the write then does not have to wait for the object's table and class.
    #[inline(always)]
    pub(crate) fn set_scalar_as(
        &mut self,
        class: &ClassInfo,
        handle: Handle,
        index: usize,
        data: Data<'_>,
    ) -> bool {
        let field = class.scalar_field(index);
        let Some(object) = self.find(handle) else { return false };
        let Some(field) = field else {
            return self.declared.set_scalar(handle.slot(), index, data);
        };
        // SAFETY: the field is of the object's class, and every way to it borrows the world.
        std::ptr::eq(object.class(), class) && unsafe { field.set(object.as_ptr().cast(), data) }
    }

    /// A property whose value is in the object or is declared by a script, and so no computed or
    /// hosted one.
    #[inline(always)]
    pub(crate) fn own_property(&self, handle: Handle, index: usize) -> Option<&dyn Reflected> {
        if index >= FIRST_DECLARED {
            return self.property(handle, index).ok();
        }
        // SAFETY: the object is alive, and writing to it takes the world mutably.
        unsafe { self.find(handle)?.property(index, false).map(|place| place.as_ref()) }
    }

    /// Whether an object has the value of a hosted property, if that is a struct.
    #[inline(always)]
    pub(crate) fn has_hosted_struct(&self, handle: Handle, index: usize) -> Option<bool> {
        let class = self.find(handle).filter(|_| index < FIRST_DECLARED)?.class();
        class.property_at(index).hosted()?.has_struct(self, handle)
    }

    /// A field of a hosted property's struct, if that is a number or a boolean. `index` is that of a
    /// property of the object's Rust class.
    #[inline(always)]
    pub(crate) fn hosted_scalar(
        &self,
        handle: Handle,
        index: usize,
        key: Data<'_>,
    ) -> Option<&dyn Reflected> {
        self.find(handle)?.class().property_at(index).hosted()?.scalar_field(self, handle, key)
    }

    /// Like [`hosted_scalar`](Self::hosted_scalar), to change it. This ignores `readonly`.
    #[inline(always)]
    pub(crate) fn hosted_scalar_mut(
        &mut self,
        handle: Handle,
        index: usize,
        key: Data<'_>,
    ) -> Option<&mut dyn Reflected> {
        let hosted = Arc::as_ptr(self.find(handle)?.class().property_at(index).hosted()?);
        // SAFETY: the world's registry keeps the property. The host gets only a `WriteAccess`, with
        // which it cannot replace the world or its registry.
        unsafe { &*hosted }.scalar_field_mut(self, handle, key)
    }

    /// Whether the native body that an object has for a method is a leaf.
    #[inline(always)]
    pub(crate) fn has_leaf(&self, handle: Handle, named: &FunctionInfo) -> bool {
        let own = self.find(handle).and_then(|object| object.class().own_version(named));
        own.is_some_and(FunctionInfo::is_leaf)
    }

    /// Runs the native body of a method, if that is what the call reaches and `arguments` are all
    /// that it takes. `give` gets each result.
    #[inline(always)]
    pub(crate) fn invoke_direct(
        &mut self,
        handle: Handle,
        named: &FunctionInfo,
        reach: Reach,
        arguments: &[Data<'_>],
        give: &dyn Give,
    ) -> Answer {
        let Some(object) = self.find(handle) else { return Answer::Declined };
        let class = object.class();
        let function = class.own_version(named).filter(|function| function.has_receiver());
        let Some((function, typed)) = function.and_then(|f| Some((f, f.typed()?))) else {
            return Answer::Declined;
        };
        if let (Reach::Top, Some(slot)) = (reach, function.slot())
            // SAFETY: the table reference ends at once.
            && unsafe { object.table_ref() }.is_overridden(slot)
        {
            return Answer::Declined;
        }
        // SAFETY: the function is of the class of the object, which is alive here, and the adapter
        // was made for this body's signature.
        unsafe {
            let entry = Entry::native(typed.native, class.offset_unchecked(function.depth));
            let (direct, pinned) = (typed.signature.direct, object.clone());
            direct(self, &pinned, &entry, arguments, give)
        }
    }
}
