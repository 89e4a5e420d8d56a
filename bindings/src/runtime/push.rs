//! Values on their way into Lua.

use mlua::{Value, ffi};
use overlua_reflect::__private::{Data, ErrorExt, Parts};
use overlua_reflect::{Error, Result, World};

use super::backend::holds;
use super::{Runtime, Stack, raw};

impl Stack<'_> {
    /// Pushes a value. A Rust value with parts is copied. An error lacks its subject.
    #[inline]
    pub(crate) fn push(self, world: &World, data: Data<'_>) -> Result<()> {
        self.reserve(1)?;
        // SAFETY: there is room.
        unsafe { self.push_reserved(world, data) }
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
            Data::Class(class) => self.push_anchor(self.runtime.class_value(world, class)?),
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
            Data::Slice(items) => self.push_copy(world, &*items.to_list()),
            Data::Rust(value) if !matches!(value.as_parts(), Parts::None) => {
                self.push_copy(world, value)
            }
            Data::Rust(_) => Err(data.mismatch("a value without parts", world)),
            Data::Nil | Data::Bool(_) | Data::Int(_) | Data::Float(_) | Data::Object(_) => {
                self.push(world, data)
            }
        }
    }

    pub(crate) fn push_bytes(self, bytes: &[u8]) -> Result<()> {
        self.reserve(2)?;
        // SAFETY: there is room. The bytes are borrowed, so a finalizer that runs cannot change them.
        unsafe {
            self.protect(0, |state| {
                ffi::lua_pushlstring(state, bytes.as_ptr().cast(), bytes.len());
            })
        }
    }
}

impl Runtime {
    /// A value as scripts see it. An error lacks its subject.
    pub(crate) fn to_lua(&self, world: &World, data: Data<'_>) -> Result<Value> {
        let stack = self.stack();
        let _mark = stack.mark();
        stack.push(world, data)?;
        stack.value(stack.top())
    }
}
