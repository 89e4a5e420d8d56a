//! Values on their way into Lua.

use std::any::Any;
use std::rc::Rc;

use mlua::Value;
use overlua_reflect::__private::{Data, ErrorExt, Parts, WorldInternals};
use overlua_reflect::{Error, Handle, Result, World};

use super::copies::{push_copy, push_owned_copy};
use super::{Converter, HostUserdata, ValueStack};
use crate::vm::backend::holds;
use crate::vm::raw;

impl<'a> ValueStack<'a> {
    #[inline(always)]
    pub(crate) fn converter(self) -> &'a Converter {
        self.part()
    }

    /// Pushes a value. A Rust value with parts is copied. The error does not name the value, so the
    /// caller adds that.
    #[inline]
    pub(crate) fn push(self, world: &World, data: Data<'_>) -> Result<()> {
        self.reserve(1)?;
        // SAFETY: there is room.
        unsafe { self.push_reserved(world, data) }
    }

    /// Pushes the values that `value` gives for `0..count`, with one check for room. `explain` adds
    /// the position to the error for a value that cannot be pushed.
    #[inline(always)]
    pub(crate) fn push_each<'d>(
        self,
        world: &World,
        count: usize,
        value: impl Fn(usize) -> Result<Data<'d>>,
        explain: impl Fn(usize, Error) -> Error,
    ) -> Result<()> {
        self.reserve(count)?;
        for index in 0..count {
            let data = value(index)?;
            // SAFETY: there is room for `count` values, and `value` leaves the stack as it was.
            unsafe { self.push_reserved(world, data) }.map_err(|error| explain(index, error))?;
        }
        Ok(())
    }

    /// # Safety
    /// The stack has room for one more value.
    #[inline(always)]
    pub(crate) unsafe fn push_reserved(self, world: &World, data: Data<'_>) -> Result<()> {
        // SAFETY: there is room.
        unsafe {
            match data {
                _ if self.push_scalar(&data) => Ok(()),
                Data::Object(handle) => self.push_object(world, handle),
                other => self.push_allocating(world, other),
            }
        }
    }

    /// Pushes a value and returns true, if that cannot fail and needs no world.
    ///
    /// # Safety
    /// The stack has room for one more value.
    #[inline(always)]
    pub(crate) unsafe fn push_scalar(self, data: &Data<'_>) -> bool {
        let state = self.state();
        // SAFETY: there is room.
        unsafe {
            if let Data::Int(value) = *data
                && holds(value)
            {
                raw::push_int(state, value);
                return true;
            }
            std::hint::cold_path();
            match *data {
                Data::Float(value) => raw::push_float(state, value),
                Data::Bool(value) => raw::push_bool(state, value),
                Data::Nil => raw::push_nil(state),
                _ => return false,
            }
        }
        true
    }

    #[inline(never)]
    fn push_allocating(self, world: &World, data: Data<'_>) -> Result<()> {
        match data {
            Data::Bytes(bytes) => self.push_bytes(bytes),
            Data::Class(class) => {
                self.vm().check(world)?;
                self.push_anchor(&*self.converter().classes.value(
                    self.converter(),
                    world,
                    class,
                )?)
            }
            // A change to a copy of a shared list would be lost, so it is refused.
            _ if let Some(pointee) = data.pointee(world) => match pointee {
                Data::Rust(list) => push_owned_copy(self, world, list, true),
                text => self.push(world, text),
            },
            Data::Foreign(remote) if let Some(shared) = remote.source.shared(remote.index) => {
                self.push_shared(shared)
            }
            Data::Table(remote) | Data::Foreign(remote) => {
                match remote.source.extract(remote.index)?.downcast::<Value>() {
                    Ok(value) => self.push_value(*value),
                    Err(_) => Err(data.mismatch("a Lua value", world)),
                }
            }
            Data::Int(value) if !holds(value) => self.push_allocating(world, Data::Wide(&value)),
            Data::Wide(value) => {
                Err(Error::about_value(format_args!("is {value}, which no Lua integer can hold")))
            }
            Data::Slice(items) => push_copy(self, world, &*items.to_list()),
            Data::Rust(value) if !matches!(value.as_parts(), Parts::None) => {
                push_copy(self, world, value)
            }
            Data::Rust(_) => Err(data.mismatch("a value without parts", world)),
            Data::Nil | Data::Bool(_) | Data::Int(_) | Data::Float(_) | Data::Object(_) => {
                self.push(world, data)
            }
        }
    }

    /// Pushes an object, alive or dead.
    #[inline(always)]
    pub(crate) fn push_handle(self, world: &World, handle: Handle) -> Result<()> {
        self.reserve(1)?;
        // SAFETY: there is room.
        unsafe { self.push_object(world, handle) }
    }

    /// # Safety
    /// The stack has room for one more value.
    #[inline(always)]
    pub(crate) unsafe fn push_object(self, world: &World, handle: Handle) -> Result<()> {
        // The index in a header means something only to the scripts of the header's world.
        self.vm().check(world)?;
        let objects = &self.converter().objects;
        match world.find(handle) {
            None => objects.push_dead(self, world, handle),
            // SAFETY: there is room, and the object is alive in this stack's world.
            Some(object) => unsafe { objects.push_live(self, world, object) },
        }
    }

    /// Pushes a value that crosses by reference.
    fn push_shared(self, shared: Rc<dyn Any>) -> Result<()> {
        let shared = match shared.downcast() {
            Ok(channel) => return self.converter().events.push(self, &channel),
            Err(other) => other,
        };
        match shared.downcast() {
            Ok(instance) => self.converter().opaque.push(self, instance),
            Err(other) => match other.downcast_ref::<HostUserdata>() {
                Some(held) if held.lua == self.vm().lua().weak() => self.push_value(&held.value),
                Some(_) => Err(Error::about_value("is a userdata of another Lua state")),
                None => Err(Error::about_value("is not a value that Lua can hold")),
            },
        }
    }
}
