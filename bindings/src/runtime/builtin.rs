//! Rust closures that Lua calls, with the world.

use std::ffi::c_int;
use std::ops::Deref;
use std::rc::Rc;

use mlua::ffi::{self, lua_State};
use mlua::{Function, IntoLua, Table, Value};
use overlua_reflect::__private::{Data, ErrorExt, Values};
use overlua_reflect::{Error, ErrorKind, Handle, IntoValue, Reflect, Result, World};

use super::{OrError, Runtime, StackValues, raw};

type Body = dyn Fn(&Call<'_>, &mut World) -> Result<()>;

/// What a builtin's userdata holds. Lua can still call a closure whose upvalue is finalized.
type Slot = Option<Rc<Body>>;

/// A call from Lua to a builtin. It derefs to the arguments. What is pushed is returned.
pub(crate) struct Call<'a> {
    pub(crate) runtime: &'a Runtime,
    arguments: StackValues<'a>,
}

impl<'a> Deref for Call<'a> {
    type Target = StackValues<'a>;

    fn deref(&self) -> &StackValues<'a> {
        &self.arguments
    }
}

impl Call<'_> {
    /// Converts an argument. `subject` names it in an error, as in `Spawn: the class`.
    pub(crate) fn argument<T: Reflect>(
        &self,
        position: usize,
        subject: &str,
        world: &World,
    ) -> Result<T> {
        self.read(position, world).map_err(|error| error.within(subject))
    }

    /// The object, alive or dead, that the method `name` is called on.
    pub(crate) fn receiver(&self, name: &str, world: &World) -> Result<Handle> {
        match self.get(0, world)? {
            Data::Object(object) => Ok(object),
            other => Err(no_receiver(name, name, other, world)),
        }
    }

    /// Adds a result.
    pub(crate) fn give(&self, world: &World, value: impl IntoValue) -> Result<()> {
        self.stack.push(world, value.to_data())
    }

    /// Adds a result that is a value of `mlua`'s.
    pub(crate) fn give_value(&self, value: impl IntoLua) -> Result<()> {
        self.stack.push_value(value)
    }
}

/// The error for a method that got `data` in the place of its object.
#[cold]
pub(crate) fn no_receiver(function: &str, name: &str, data: Data<'_>, world: &World) -> Error {
    let message = format!(
        "{function}: `self` must be an object, got {}; call it with a colon, as in `object:{name}(…)`",
        data.describe(world)
    );
    Error::new(ErrorKind::Conversion, message)
}

impl Runtime {
    /// Makes a Lua function of `body`. Lua owns the closure, so it must not hold an [`Anchor`]
    /// that leads back to the function, nor a [`Live`].
    ///
    /// [`Anchor`]: super::Anchor
    /// [`Live`]: super::Live
    pub(crate) fn builtin(
        &self,
        body: impl Fn(&Call<'_>, &mut World) -> Result<()> + 'static,
    ) -> Result<Function> {
        self.builtin_from(Rc::new(body))
    }

    /// Sets `table[name]` to a builtin.
    pub(crate) fn define(
        &self,
        table: &Table,
        name: &str,
        body: impl Fn(&Call<'_>, &mut World) -> Result<()> + 'static,
    ) -> Result<()> {
        table.raw_set(name, self.builtin(body)?).or_error()
    }

    fn builtin_from(&self, body: Rc<Body>) -> Result<Function> {
        // SAFETY: `exec_raw` protects the calls. The slot is valid before it has a finalizer, gets
        // its closure once nothing can raise, and is only ever seen by `run` and `finalize`.
        unsafe {
            let make = |state| {
                ffi::lua_newuserdata(state, size_of::<Slot>()).cast::<Slot>().write(None);
                ffi::lua_createtable(state, 0, 1);
                ffi::lua_pushcfunction(state, finalize);
                ffi::lua_setfield(state, -2, c"__gc".as_ptr());
                ffi::lua_setmetatable(state, -2);
            };
            let slot: Value = self.lua().exec_raw((), make).or_error()?;
            let address = slot.to_pointer().cast_mut();
            *address.cast::<Slot>() = Some(body);
            self.c_closure(run, [self.as_upvalue(), raw::pointer(address), slot])
        }
    }
}

unsafe extern "C-unwind" fn run(state: *mut lua_State) -> c_int {
    #[cold]
    #[inline(never)]
    fn gone() -> Error {
        Error::new(ErrorKind::Invalid, "this function has been collected")
    }
    // SAFETY: the upvalues are the runtime, and the address of a `Slot` that the closure keeps. The
    // body is cloned inside the crossing, which drops it before it raises.
    unsafe {
        let runtime = Runtime::from_upvalue(state, 1);
        let slot = raw::pointer_upvalue(state, 2).cast::<Slot>();
        runtime.crossing(state, |stack, world| {
            let body = (*slot).clone().ok_or_else(gone)?;
            let call = Call { runtime, arguments: StackValues::above(stack, 0) };
            body(&call, world)?;
            Ok(stack.top() - call.count() as c_int)
        })
    }
}

unsafe extern "C-unwind" fn finalize(state: *mut lua_State) -> c_int {
    // SAFETY: only Lua's collector has this function, and calls it with a `Slot`.
    let body = unsafe { (*ffi::lua_touserdata(state, 1).cast::<Slot>()).take() };
    super::contain(|| drop(body));
    0
}
