//! The Lua functions that call reflected Rust functions.

use std::ffi::c_int;
use std::rc::Weak;

use mlua::Function;
use mlua::ffi::lua_State;
use overlua_override::__private::Target;
use overlua_reflect::__private::Reach;
use overlua_reflect::{FunctionInfo, Result, World};

use super::Binder;
use super::access::stack_of;
use super::classes::top_module_function;
use crate::calls::{call_direct, call_general};
use crate::convert::{StackValues, ValueStack};
use crate::scope::unloaded;
use crate::vm::backend::{self, IS_JIT};
use crate::vm::{Part, raw};

/// The Lua function that calls a function of the class with this index.
pub(super) fn native_function(
    binder: &Binder,
    class: usize,
    function: usize,
    reach: Reach,
) -> Result<Function> {
    if binder.registry().class_at(class).function_at(function).is_latent() {
        let latent = binder.latent.get().and_then(Weak::upgrade).ok_or_else(unloaded)?;
        return latent.latent_function(class, function);
    }
    let function = binder.registry().class_at(class).function_at(function);
    let upvalues = [binder.as_upvalue(), raw::pointer(function)];
    // SAFETY: these are the upvalues that `native` expects. The binder keeps its registry.
    unsafe {
        binder
            .vm()
            .c_closure(if reach == Reach::Top { native::<true> } else { native::<false> }, upvalues)
    }
}

unsafe extern "C-unwind" fn native<const TOP: bool>(state: *mut lua_State) -> c_int {
    // SAFETY: the upvalues are the binder and a function in its registry.
    unsafe {
        let function = &*raw::pointer_upvalue(state, 2).cast::<FunctionInfo>();
        let results = stack_of(state, 1).converter().crossing(state, |stack, world| {
            let reach = if TOP { Reach::Top } else { Reach::Native };
            match call_direct(world, stack, function, reach) {
                Some(outcome) => outcome,
                None if TOP && push_lua_layer(world, stack, function)? => Ok(TO_LUA),
                None => call_general(world, StackValues::above(stack, 0), function, reach),
            }
        });
        if TOP && results == TO_LUA { backend::finish_with_call(state) } else { results }
    }
}

/// In place of a number of results: the call is for the function on top of the stack to take.
pub(super) const TO_LUA: c_int = -1;

/// Pushes the Lua override that a call reaches, if a script has kept the native function from before
/// there was one. Called from here, it gets its values as they are, and may yield. LuaJIT allows no
/// yield and bounds no nesting, so there the call goes through the world.
#[inline(never)]
fn push_lua_layer(world: &World, stack: ValueStack<'_>, function: &FunctionInfo) -> Result<bool> {
    if IS_JIT || function.slot().is_none() {
        return Ok(false);
    }
    let declaring = function.declaring_index();
    // SAFETY: the first index is always acceptable in a C function.
    let target = match unsafe { stack.live_handle_at(1) } {
        _ if !function.has_receiver() => Target::Class(declaring),
        Some(object)
            if world.class_of(object)?.is_child_of(world.registry().class_at(declaring)) =>
        {
            Target::Object(object)
        }
        _ => return Ok(false),
    };
    let Some(top) = top_module_function(world, target, function.index())? else { return Ok(false) };
    stack.push_value(top).map(|()| true)
}
