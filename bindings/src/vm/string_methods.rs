//! String methods that depend on who is calling. All strings of a Lua state share one metatable.

use std::ffi::c_int;
use std::rc::Rc;

use mlua::Value;
use mlua::ffi::{self, lua_State};
use overlua_reflect::Result;

use super::{AnchorIndex, OrError, Part, Stack, Vm, contain, from_upvalue, raw};

/// Replaces the `__index` of strings. `methods` gives the anchored table whose `__index` serves the
/// calling code, or `None` for the `__index` that strings have now.
pub(crate) fn redirect_string_methods<F>(vm: &Vm, methods: F) -> Result<()>
where
    F: Fn(Stack<'_>) -> Option<AnchorIndex> + 'static,
{
    let Some(metatable) = vm.metatable("")? else { return Ok(()) };
    let original: Value = metatable.raw_get("__index").or_error()?;
    let methods = Rc::new(methods);
    let upvalues = [vm.as_upvalue(), original, raw::pointer(Rc::as_ptr(&methods))];
    vm.kept_for_good.borrow_mut().push(methods);
    // SAFETY: these are the upvalues that `string_member` expects, and the `Vm` keeps the closure.
    let index = unsafe { vm.c_closure(string_member::<F>, upvalues) }?;
    metatable.raw_set("__index", index).or_error()
}

unsafe extern "C-unwind" fn string_member<F>(state: *mut lua_State) -> c_int
where
    F: Fn(Stack<'_>) -> Option<AnchorIndex>,
{
    // SAFETY: the upvalues are the `Vm`, the original `__index` and an `F`. There is room, and no
    // Rust value is live when a call may raise.
    unsafe {
        ffi::lua_settop(state, 2);
        let methods = &*raw::pointer_upvalue(state, 3).cast::<F>();
        let stack = Stack::new(from_upvalue::<Vm>(state, 1), state);
        match contain(|| methods(stack)).flatten() {
            Some(index) => {
                ffi::lua_rawgeti(state, ffi::LUA_REGISTRYINDEX, index.into());
                ffi::lua_getfield(state, -1, c"__index".as_ptr());
                ffi::lua_replace(state, -2);
            }
            None => ffi::lua_pushvalue(state, ffi::lua_upvalueindex(2)),
        }
        ffi::lua_insert(state, 1);
        match ffi::lua_type(state, 1) {
            ffi::LUA_TFUNCTION => ffi::lua_call(state, 2, 1),
            _ => _ = ffi::lua_gettable(state, 1),
        }
    }
    1
}
