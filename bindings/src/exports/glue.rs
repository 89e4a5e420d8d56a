//! Exported functions that are written against `mlua`.

use std::any::Any;
use std::sync::Arc;

use mlua::{FromLuaMulti, IntoLuaMulti, Lua, MultiValue};
use overlua_reflect::__private::{AddForeign, ErrorExt, Values};
use overlua_reflect::{Error, ErrorKind, FunctionInfo, Result, World};

use crate::convert::StackValues;
use crate::vm::Part;

type Erased = dyn Fn(&Lua, MultiValue) -> mlua::Result<MultiValue> + Send + Sync;

struct Body(Box<Erased>);

/// Adds hand-written `mlua` functions to [`Exports`](crate::Exports) and to an
/// [`OpaqueType`](crate::OpaqueType). It is sealed.
///
/// ```
/// use overlua::mlua::Variadic;
/// use overlua::prelude::*;
///
/// let sum = |_: &_, numbers: Variadic<i64>| Ok(numbers.iter().sum::<i64>());
/// let mut registry = Registry::new();
/// registry.export(Exports::new().glue("sum", &[("...", "integer")], &["integer"], sum))?;
/// let mut world = World::new(registry);
/// let scripts = Scripts::builder().attach(&mut world)?;
/// assert_eq!(scripts.eval::<i64>(&mut world, "return Native.sum(1, 2, 3)")?, 6);
/// # Ok::<(), overlua::Error>(())
/// ```
pub trait Glue: AddForeign {
    /// Adds a function that takes and gives `mlua`'s own values, such as callbacks and any number
    /// of arguments. It reaches the world with
    /// [`Scripts::with_world`](crate::Scripts::with_world).
    ///
    /// `params` are pairs of a name and a type, and `results` are types. Both are for tools only,
    /// and are spelt as in Lua Language Server annotations. On a type, a first parameter named
    /// `self` makes it a method.
    #[must_use]
    fn glue<A: FromLuaMulti, R: IntoLuaMulti>(
        self,
        name: &'static str,
        params: &[(&'static str, &'static str)],
        results: &[&'static str],
        body: impl Fn(&Lua, A) -> mlua::Result<R> + Send + Sync + 'static,
    ) -> Self {
        let body = Body(Box::new(move |lua, arguments| {
            body(lua, A::from_lua_multi(arguments, lua)?)?.into_lua_multi(lua)
        }));
        self.add_foreign(name, params, results, Arc::new(body))
    }
}

impl<T: AddForeign> Glue for T {}

/// Runs within one of Overlua's own crossings, so that errors and panics behave as anywhere else.
pub(super) fn call(
    body: &dyn Any,
    function: &FunctionInfo,
    values: StackValues<'_>,
    world: &mut World,
) -> Result<()> {
    let converter = values.converter();
    let (Some(Body(body)), Some(lua)) = (body.downcast_ref(), converter.vm().try_lua()) else {
        return Err(Error::new(
            ErrorKind::Invalid,
            format!("{function} cannot be called from Lua"),
        ));
    };
    let arguments = (0..values.count()).map(|index| values.value(index)).collect::<Result<_>>()?;
    let results = converter.lend_to_host(world, || body(&lua, arguments));
    let results = results.map_err(|error| match error.kind() {
        ErrorKind::Script => error.context(function),
        _ => error,
    })?;
    results.into_iter().try_for_each(|result| values.stack().push_value(result))
}
