//! Calling Lua.

use std::ffi::c_int;

use mlua::ffi::{self, lua_State};
use mlua::{Function, IntoLuaMulti, MultiValue};
use overlua_reflect::__private::Values;
use overlua_reflect::{Result, World};

use super::failure::Trace;
use super::{OrError, Runtime, Stack, StackValues};

impl Runtime {
    /// The one way into Lua. `push` pushes a function and its arguments, and `read` takes the
    /// results. The world is lent in between. A Rust panic under the call resumes here.
    #[inline(always)]
    pub(crate) fn enter<R>(
        &self,
        world: &mut World,
        push: impl FnOnce(Stack<'_>, &World) -> Result<()>,
        read: impl FnOnce(&StackValues<'_>, &mut World) -> Result<R>,
    ) -> Result<R> {
        self.enter_with(
            world,
            push,
            #[inline(always)]
            |results, world, ()| read(results, world),
        )
    }

    /// Like [`enter`](Self::enter), and `read` gets what `push` has given.
    #[inline(always)]
    pub(crate) fn enter_with<P, R>(
        &self,
        world: &mut World,
        push: impl FnOnce(Stack<'_>, &World) -> Result<P>,
        read: impl FnOnce(&StackValues<'_>, &mut World, P) -> Result<R>,
    ) -> Result<R> {
        self.check(world)?;
        let _counted = self.depth.enter()?;
        let stack = self.stack();
        let mark = stack.mark();
        let handler = mark.top + 1;
        stack.reserve(1)?;
        let state = stack.state();
        // SAFETY: there is room, and the registry keeps the handler.
        unsafe { self.fixed.message_handler.get().push(state) };
        let pushed = push(stack, world)?;
        let arguments = stack.top() - handler - 1;
        assert!(arguments >= 0, "a call needs a function");
        // SAFETY: the function and its arguments are on top, and the call is protected.
        let call = || unsafe { ffi::lua_pcall(state, arguments, ffi::LUA_MULTRET, handler) };
        let status = self.lend(world, call)?;
        if status != ffi::LUA_OK || self.is_unwinding() {
            let error = stack.take_failure(status);
            drop(mark);
            return Err(self.call_failed(world, error));
        }
        self.check(world)?;
        read(&StackValues::above(stack, handler), world, pushed)
    }

    /// Lends the world for a host's own `mlua` calls. They nest on the thread that called into Rust,
    /// like all others: on any other, Lua's count of C calls would start again.
    pub(crate) fn lend_to_host<R>(&self, world: &mut World, body: impl FnOnce() -> R) -> Result<R> {
        let lua = self.lua();
        if self.stack().state() == lua.state() {
            let _counted = self.depth.enter()?;
            return self.lend(world, body);
        }
        // `mlua` changes its current thread only for the length of one of its own callbacks.
        let (mut body, mut result) = (Some(body), None);
        let entered = lua.scope(|scope| {
            let callback = scope.create_function_mut(|_, ()| {
                if let Some(body) = body.take() {
                    result = Some(body());
                }
                Ok(())
            })?;
            Ok(self.enter(world, |stack, _| stack.push_value(callback), |_, _| Ok(())))
        });
        entered.or_error()??;
        Ok(result.expect("a call that succeeds has run its callback"))
    }

    /// The function that notes where an error is raised, for Overlua's own use of `xpcall`.
    pub(crate) fn message_handler(&self) -> Result<Function> {
        // SAFETY: the upvalue is the runtime.
        unsafe { self.c_closure(message_handler, [self.as_upvalue()]) }
    }

    /// Calls a Lua function with values of `mlua`'s.
    pub(crate) fn call(
        &self,
        world: &mut World,
        function: &Function,
        arguments: impl IntoLuaMulti,
    ) -> Result<MultiValue> {
        self.check(world)?;
        let arguments = arguments.into_lua_multi(&self.lua()).or_error()?;
        let push = |stack: Stack<'_>, _: &World| {
            stack.push_value(function)?;
            arguments.into_iter().try_for_each(|argument| stack.push_value(argument))
        };
        self.enter(world, push, |results, _| {
            (0..results.count()).map(|i| results.value(i)).collect()
        })
    }
}

/// Runs where an error is raised, and notes what the stack looks like there.
pub(super) unsafe extern "C-unwind" fn message_handler(state: *mut lua_State) -> c_int {
    // SAFETY: Lua calls this with the error value and with room. The calls that can raise come
    // before any Rust value that needs dropping, and the closure's upvalue is the runtime.
    unsafe {
        if !matches!(ffi::lua_type(state, 1), ffi::LUA_TSTRING | ffi::LUA_TUSERDATA) {
            ffi::luaL_tolstring(state, 1, std::ptr::null_mut());
            ffi::lua_replace(state, 1);
        }
        let stack = Stack::new(Runtime::from_upvalue(state, 1), state);
        // Without memory for a traceback the error goes on as it is. LuaJIT would replace it.
        if stack.protect(0, |state| ffi::luaL_traceback(state, state, std::ptr::null(), 2)).is_err()
        {
            stack.runtime.failures.trace.take();
            ffi::lua_settop(state, 1);
            return 1;
        }
        let mut length = 0;
        let text = ffi::lua_tolstring(state, -1, &mut length);
        let text = String::from_utf8_lossy(std::slice::from_raw_parts(text.cast(), length));
        stack.runtime.failures.trace.set(Some(Trace::new(stack, &text)));
        ffi::lua_settop(state, 1);
    }
    1
}
