//! Rust closures as Lua functions.
//!
//! `mlua`'s callbacks refuse to run while Lua closes, and move `mlua` to the calling thread. These
//! do neither. A closure lives in a userdata that is an upvalue of its C function. A script's
//! finalizer can bring that function back after the closure has dropped, and a call is then an error.

use std::ffi::c_int;
use std::rc::Rc;

use mlua::ffi::{self, lua_State};
use mlua::{Function, Value};
use overlua_reflect::__private::ErrorExt;
use overlua_reflect::{Error, ErrorKind, Result};

use super::gate::guarded;
use super::stack::with_c_api;
use super::{Part, Stack, contain, from_upvalue, raw};

/// What a closure's userdata holds: `None` once it is finalized.
type Slot<B> = Option<Rc<B>>;

/// Makes a Lua function that needs no world. What `body` pushes is returned. It can run while Lua
/// closes, when it must not use `mlua`'s values.
pub(crate) fn function<P: Part, F>(part: &P, body: F) -> Result<Function>
where
    F: Fn(Stack<'_, P>) -> Result<()> + 'static,
{
    unsafe extern "C-unwind" fn run<P: Part, F>(state: *mut lua_State) -> c_int
    where
        F: Fn(Stack<'_, P>) -> Result<()>,
    {
        // SAFETY: `closure_with_body` has made this function of a `P` and an `F`. The body is
        // cloned inside the guard, which drops it before it raises.
        unsafe {
            guarded(from_upvalue::<P>(state, 1), state, |stack| {
                let arguments = stack.top();
                body_of::<F>(state)?(stack)?;
                Ok(stack.top() - arguments)
            })
        }
    }
    // SAFETY: `run` reads its upvalues with these types, and takes any arguments.
    unsafe { closure_with_body(part, Rc::new(body), run::<P, F>) }
}

/// Makes a C closure whose first upvalue is `part`, and in which [`body_of`] gives `body`.
///
/// # Safety
/// `run` is sound for any arguments, given that.
pub(crate) unsafe fn closure_with_body<P: Part, B: ?Sized + 'static>(
    part: &P,
    body: Rc<B>,
    run: ffi::lua_CFunction,
) -> Result<Function> {
    // SAFETY: the slot is valid before it has a finalizer, gets its closure once nothing can raise,
    // and is only ever seen by `body_of` and `finalize`.
    unsafe {
        let slot: Value = with_c_api(&part.vm().lua(), (), |state| {
            ffi::lua_newuserdata(state, size_of::<Slot<B>>()).cast::<Slot<B>>().write(None);
            ffi::lua_createtable(state, 0, 1);
            ffi::lua_pushcfunction(state, finalize::<B>);
            ffi::lua_setfield(state, -2, c"__gc".as_ptr());
            ffi::lua_setmetatable(state, -2);
        })?;
        let address = slot.to_pointer().cast_mut();
        *address.cast::<Slot<B>>() = Some(body);
        part.vm().c_closure(run, [part.as_upvalue(), raw::pointer(address), slot])
    }
}

/// The body of the running function. The clone keeps it alive if it is finalized during the call.
///
/// # Safety
/// [`closure_with_body`] has made the running function, with a `B`.
#[inline(always)]
pub(crate) unsafe fn body_of<B: ?Sized>(state: *mut lua_State) -> Result<Rc<B>> {
    #[cold]
    #[inline(never)]
    fn gone() -> Error {
        let message = "cannot call a destructed callback: Lua has collected this function";
        Error::new(ErrorKind::Invalid, message)
    }
    // SAFETY: the second upvalue is the address of a slot that the third keeps.
    unsafe { (*raw::pointer_upvalue(state, 2).cast::<Slot<B>>()).clone() }.ok_or_else(gone)
}

unsafe extern "C-unwind" fn finalize<B: ?Sized>(state: *mut lua_State) -> c_int {
    // SAFETY: only Lua's collector has this function, and calls it with a slot of a `B`.
    let body = unsafe { (*ffi::lua_touserdata(state, 1).cast::<Slot<B>>()).take() };
    contain(|| drop(body));
    0
}
