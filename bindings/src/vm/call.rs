//! Calling Lua.

use std::ffi::c_int;

use mlua::Function;
use mlua::ffi::{self, lua_State};
use overlua_reflect::{Error, Result, World};

use super::failure::take_failure;
use super::gate::lend_world;
use super::{OrError, Part, Raised, Stack, Trace, Vm, from_upvalue};

/// The one way into Lua. `push` pushes a function and its arguments. The world is lent during the
/// call. Then `read` gets the stack, the index below the results, and what `push` gave; or else
/// `fail` makes the error. A Rust panic under the call resumes here.
#[inline(always)]
pub(crate) fn protected_call<'a, P: Part, T, R>(
    part: &'a P,
    world: &mut World,
    push: impl FnOnce(Stack<'a, P>, &World) -> Result<T>,
    read: impl FnOnce(Stack<'a, P>, c_int, &mut World, T) -> Result<R>,
    fail: impl FnOnce(Raised, &mut World) -> Error,
) -> Result<R> {
    let vm = part.vm();
    vm.check(world)?;
    let _counted = vm.depth.enter()?;
    let stack = part.raw_stack();
    let mark = stack.mark();
    let handler = mark.top() + 1;
    stack.reserve(1)?;
    let state = stack.state();
    // SAFETY: there is room, and the registry keeps the handler.
    unsafe { vm.prepared.message_handler.get().push(state) };
    let pushed = push(stack, world)?;
    let arguments = stack.top() - handler - 1;
    assert!(arguments >= 0, "a call needs a function");
    // SAFETY: the function and its arguments are on top, and the call is protected.
    let call = || unsafe { ffi::lua_pcall(state, arguments, ffi::LUA_MULTRET, handler) };
    let status = lend_world(stack, world, call)?;
    if status != ffi::LUA_OK || vm.failures.is_unwinding() {
        let raised = take_failure(stack.of_vm(), status);
        drop(mark);
        return Err(fail(raised, world));
    }
    vm.check(world)?;
    read(stack, handler, world, pushed)
}

/// Lends the world for a host's own `mlua` calls. They nest on the thread that called into Rust,
/// like all others: on any other, Lua's count of C calls would start again.
pub(crate) fn lend_to_host<R>(
    vm: &Vm,
    world: &mut World,
    body: impl FnOnce() -> R,
    fail: impl FnOnce(Raised, &mut World) -> Error,
) -> Result<R> {
    let lua = vm.lua();
    let stack = vm.raw_stack();
    if stack.state() == lua.state() {
        let _counted = vm.depth.enter()?;
        return lend_world(stack, world, body);
    }
    // `mlua` changes its current thread only for the length of one of its own callbacks.
    let mut body = Some(body);
    let mut result = None;
    let entered = lua.scope(|scope| {
        let callback = scope.create_function_mut(|_, ()| {
            if let Some(body) = body.take() {
                result = Some(body());
            }
            Ok(())
        })?;
        let push = |stack: Stack<'_>, _: &World| stack.push_value(callback);
        Ok(protected_call(vm, world, push, |_, _, _, ()| Ok(()), fail))
    });
    entered.or_error()??;
    Ok(result.expect("a call that succeeds has run its callback"))
}

/// The function that notes where an error is raised, for Overlua's own use of `xpcall`.
pub(crate) fn message_handler(vm: &Vm) -> Result<Function> {
    // SAFETY: the upvalue is the `Vm`, and the function takes any error value.
    unsafe { vm.c_closure(note_trace, [vm.as_upvalue()]) }
}

/// Runs where an error is raised, and notes what the stack looks like there.
unsafe extern "C-unwind" fn note_trace(state: *mut lua_State) -> c_int {
    // SAFETY: Lua calls this with the error value and with room. The calls that can raise come
    // before any Rust value that needs dropping, and the closure's upvalue is the `Vm`.
    unsafe {
        let stack = Stack::new(from_upvalue::<Vm>(state, 1), state);
        stack.vm().hook.tell_error(stack);
        let mut has_text = false;
        match ffi::lua_type(state, 1) {
            // The text of a function or a coroutine would be its address.
            ffi::LUA_TSTRING | ffi::LUA_TUSERDATA | ffi::LUA_TFUNCTION | ffi::LUA_TTHREAD => {}
            ffi::LUA_TTABLE => has_text = ffi::luaL_callmeta(state, 1, c"__tostring".as_ptr()) != 0,
            _ => {
                ffi::luaL_tolstring(state, 1, std::ptr::null_mut());
                ffi::lua_replace(state, 1);
            }
        }
        let table_text = has_text.then(|| stack.text(stack.top())).flatten();
        // Without memory for a traceback the error goes on as it is. LuaJIT would replace it.
        let traceback = if stack.is_very_deep() {
            Some(stack.short_traceback())
        } else {
            let pushed =
                stack.protect(0, |state| ffi::luaL_traceback(state, state, std::ptr::null(), 2));
            pushed.ok().and_then(|()| stack.text(stack.top()))
        };
        stack.vm().failures.set_trace(traceback.map(|text| Trace::new(stack, &text, table_text)));
        ffi::lua_settop(state, 1);
    }
    1
}
