//! Rust closures that Lua calls, with the world.

use std::ffi::c_int;
use std::ops::Deref;
use std::rc::Rc;

use mlua::ffi::lua_State;
use mlua::{Function, IntoLua, Table};
use overlua_reflect::__private::{Data, ErrorExt, Values};
use overlua_reflect::{Error, ErrorKind, Handle, IntoValue, Reflect, Result, World};

use crate::convert::{Converter, StackValues};
use crate::scope::Scopes;
use crate::vm::{self, OrError, Part, Vm};

type Body = dyn Fn(&Call<'_>, &mut World) -> Result<()>;

/// A call from Lua to a builtin. It derefs to the arguments. What is pushed is returned.
pub(crate) struct Call<'a> {
    arguments: StackValues<'a>,
}

impl<'a> Deref for Call<'a> {
    type Target = StackValues<'a>;

    fn deref(&self) -> &StackValues<'a> {
        &self.arguments
    }
}

impl<'a> Call<'a> {
    #[inline]
    pub(crate) fn vm(&self) -> &'a Vm {
        self.converter().vm()
    }

    #[inline]
    pub(crate) fn scopes(&self) -> &'a Scopes {
        self.converter().scopes()
    }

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
        self.stack().push(world, value.to_data())
    }

    /// Adds a result that is a value of `mlua`'s.
    pub(crate) fn give_value(&self, value: impl IntoLua) -> Result<()> {
        self.stack().push_value(value)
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

/// Makes a Lua function of `body`. Lua owns the closure, so it must not hold a `Lua`, a `Live`, or
/// an `Anchor` that leads back to the function and is meant to let it go.
pub(crate) fn builtin(
    converter: &Converter,
    body: impl Fn(&Call<'_>, &mut World) -> Result<()> + 'static,
) -> Result<Function> {
    // SAFETY: `run` reads its upvalues with these types, and takes any arguments.
    unsafe { vm::closure_with_body::<_, Body>(converter, Rc::new(body), run) }
}

/// Sets `table[name]` to a [`builtin`].
pub(crate) fn define(
    converter: &Converter,
    table: &Table,
    name: &str,
    body: impl Fn(&Call<'_>, &mut World) -> Result<()> + 'static,
) -> Result<()> {
    table.raw_set(name, builtin(converter, body)?).or_error()
}

unsafe extern "C-unwind" fn run(state: *mut lua_State) -> c_int {
    // SAFETY: `builtin` has made this function of a `Converter` and a `Body`. The body is cloned
    // inside the crossing, which drops it before it raises.
    unsafe {
        vm::from_upvalue::<Converter>(state, 1).crossing(state, |stack, world| {
            let call = Call { arguments: StackValues::above(stack, 0) };
            vm::body_of::<Body>(state)?(&call, world)?;
            Ok(stack.top() - call.count() as c_int)
        })
    }
}
