//! The C functions through which Lua reaches the hook's owner.

use std::ffi::c_int;
use std::ptr::fn_addr_eq;
use std::rc::Weak;
use std::time::Instant;

use mlua::ffi::{self, lua_Debug, lua_State};
use overlua_reflect::__private::ErrorExt;
use overlua_reflect::{Error, ErrorKind};

use super::{Guest, INTERVAL, owner_key};
use crate::vm::{HookMask, Moment, Stack, Vm, backend, contain, from_upvalue, raw};

/// The address of a function is not always unique, so those that are set are kept here.
pub(super) static HOOK: ffi::lua_Hook = on_event;
pub(super) static HOOK_WITHOUT_C_CALLS: ffi::lua_Hook = on_event_but_c_calls;

#[inline(always)]
pub(super) fn is_ours(hook: Option<ffi::lua_Hook>) -> bool {
    hook.is_some_and(|hook| fn_addr_eq(hook, HOOK) || fn_addr_eq(hook, HOOK_WITHOUT_C_CALLS))
}

/// Returns whether the running code must stop. If so, each further instruction is looked at.
///
/// # Safety
/// `state` is a thread of the `Vm`'s that is idle, or is running a C function or a hook.
pub(super) unsafe fn sample(vm: &Vm, state: *mut lua_State, steps: u64, bytes: usize) -> bool {
    // SAFETY: the thread is in one of the states that a `Stack` needs.
    let stack = unsafe { Stack::new(vm, state) };
    let charge = || {
        if let Some(deadline) = vm.hook.deadline.get() {
            if !vm.hook.is_paused.get() && Instant::now() > deadline {
                vm.failures.stop(Error::new(ErrorKind::Limit, "the evaluation takes too long"));
            }
            return vm.failures.is_stopping();
        }
        let sampler = vm.hook.sampler.get().filter(|_| vm.is_open() && !vm.hook.is_paused.get());
        sampler.and_then(Weak::upgrade).is_some_and(|sampler| sampler.sample(stack, steps, bytes))
    };
    let must_stop = contain(charge).unwrap_or(true);
    if must_stop {
        // SAFETY: the thread is alive.
        unsafe { vm.hook.take(state, 1) };
    }
    must_stop
}

/// A [`sample`] for the work of a library function, which a profiler hears of too.
///
/// # Safety
/// `state` is a thread of the `Vm`'s that is idle, or is running a C function.
pub(super) unsafe fn charge_library(
    vm: &Vm,
    state: *mut lua_State,
    steps: u64,
    bytes: usize,
) -> bool {
    // SAFETY: the thread is in one of the states that a `Stack` and a sample need.
    unsafe {
        vm.probe.pass(Stack::new(vm, state), Moment::Library);
        sample(vm, state, steps, bytes)
    }
}

/// The chunk name of the Lua that catches stops for Rust, and so has to run on during one.
pub(crate) const GUARD_CHUNK: &str = "=[overlua guard]";

#[cold]
fn is_in_guard(stack: Stack<'_>) -> bool {
    stack.find_any_frame(0, |frame| Some(frame.chunk == GUARD_CHUNK.as_bytes())) == Some(true)
}

/// # Safety
/// The caller is a C function or a hook, and holds nothing to drop.
unsafe fn raise_stop(state: *mut lua_State) -> ! {
    // SAFETY: there is room. If the push raises, that stops the code just as well.
    unsafe {
        ffi::lua_pushstring(state, c"the script has passed a limit".as_ptr());
        ffi::lua_error(state)
    }
}

/// The hook of a thread on which only the debugger wants calls. Each access to a property is a call of
/// a C function, so those are most of the events, and finding the `Vm` would be most of their cost.
unsafe extern "C-unwind" fn on_event_but_c_calls(state: *mut lua_State, record: *mut lua_Debug) {
    // SAFETY: Lua calls this as a hook, and it holds nothing to drop.
    unsafe {
        if (*record).event != ffi::LUA_HOOKCALL || !raw::is_in_c(state) {
            on_event(state, record);
        }
    }
}

#[inline(never)]
unsafe extern "C-unwind" fn on_event(state: *mut lua_State, record: *mut lua_Debug) {
    // SAFETY: a hook has room, and this one holds nothing to drop if it or the guest raises or
    // yields. `update_threads` sets the key before any hook, to a `Vm` that the state owns.
    unsafe {
        ffi::lua_rawgetp(state, ffi::LUA_REGISTRYINDEX, owner_key());
        let vm = &*ffi::lua_touserdata(state, -1).cast::<Vm>();
        ffi::lua_pop(state, 1);
        vm.hook.set_unhooked(state, false);
        let mut is_guests = true;
        let mut is_due = true;
        if (*record).event == ffi::LUA_HOOKCOUNT {
            let ran = ffi::lua_gethookcount(state);
            (is_due, is_guests) = vm.hook.share_count(state, ran);
            // Whoever shortened the count has dropped what had run of it, so a whole one is charged.
            if (is_due || vm.failures.is_stopping()) && sample(vm, state, INTERVAL as u64, 0) {
                if is_in_guard(Stack::new(vm, state)) {
                    return;
                }
                vm.hook.set_unhooked(state, true);
                raise_stop(state);
            }
            if ran != INTERVAL {
                vm.hook.take(state, INTERVAL);
            }
        }
        if vm.hook.listeners.is_any() {
            if is_due {
                vm.hook.tell_listeners(Stack::new(vm, state), &*record);
            }
        } else if !vm.hook.is_needed() {
            // This thread was out of reach when the last listener left.
            vm.hook.take(state, INTERVAL);
        }
        let kind = HookMask::of((*record).event);
        let wants = |guest: &Guest| is_guests && HookMask(guest.mask).has(kind);
        if let Some(guest) = vm.hook.guest(state).filter(wants) {
            vm.hook.set_unhooked(state, true);
            (guest.function)(state, record);
            vm.hook.set_unhooked(state, false);
            vm.hook.reclaim(state);
        }
    }
}

pub(super) unsafe extern "C-unwind" fn charge(state: *mut lua_State) -> c_int {
    // SAFETY: the upvalue is the `Vm`, and what is no number reads as zero.
    unsafe {
        let steps = ffi::lua_tonumber(state, 1) as u64;
        if charge_library(
            from_upvalue(state, 1),
            state,
            steps,
            ffi::lua_tonumber(state, 2) as usize,
        ) {
            raise_stop(state);
        }
    }
    0
}

/// `watch(thread, is_new)` sets the hook that is needed now on a coroutine.
pub(super) unsafe extern "C-unwind" fn watch_thread(state: *mut lua_State) -> c_int {
    // SAFETY: the upvalue is the `Vm`, both indexes are acceptable, and what is no thread gives
    // null.
    unsafe {
        let thread = ffi::lua_tothread(state, 1);
        if !thread.is_null() {
            let hook = &from_upvalue::<Vm>(state, 1).hook;
            if ffi::lua_toboolean(state, 2) != 0 {
                hook.watch_new(thread);
            } else {
                hook.take(thread, INTERVAL);
            }
        }
    }
    0
}

/// `is_unhooked(thread)` says whether Lua may run no more hooks on a coroutine.
pub(super) unsafe extern "C-unwind" fn is_unhooked(state: *mut lua_State) -> c_int {
    // SAFETY: the upvalue is the `Vm`, the first index is acceptable, and a C function has room.
    unsafe {
        let thread = ffi::lua_tothread(state, 1).addr();
        let is_unhooked = from_upvalue::<Vm>(state, 1).hook.unhooked.borrow().contains(&thread);
        ffi::lua_pushboolean(state, is_unhooked.into());
    }
    1
}

/// The finalizer of a value that always comes back. A few instructions can fill the heap, so the
/// end of each cycle of the collector brings the next sample forward.
pub(super) unsafe extern "C-unwind" fn cycle_ended(state: *mut lua_State) -> c_int {
    // SAFETY: only the collector calls this, with the value, which has a metatable.
    unsafe {
        let vm = from_upvalue::<Vm>(state, 1);
        if vm.is_open() && ffi::lua_getmetatable(state, 1) != 0 {
            vm.hook.has_collected.set(true);
            vm.hook.take(state, 1);
            backend::finalize_again(state);
        }
    }
    0
}
