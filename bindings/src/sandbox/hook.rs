//! The raw side of the limits: the count hook, and the C functions that look at their caller.
//!
//! Lua runs no hook inside a hook, and that lasts until a protected call catches the hook's error.
//! So confined code must not run between the two: `xpcall` skips its handler for a stop, and the
//! body of every coroutine is a protected call.

use std::ffi::{c_int, c_void};

use mlua::ffi::{self, lua_Debug, lua_State};
use mlua::{Function, LightUserData, Table};
use overlua_reflect::Result;

use crate::runtime::{OrError, Runtime, Stack, backend, contain};

/// How many instructions pass between samples. A prime, so that few loops keep step with it.
const INTERVAL: c_int = 997;

/// Its address is the registry key of the runtime whose limits are in force.
static RUNTIME_KEY: u8 = 0;

fn runtime_key() -> *const c_void {
    (&raw const RUNTIME_KEY).cast()
}

impl Runtime {
    /// Wraps the functions that make coroutines, so that limits can reach those later.
    pub(crate) fn track_coroutines(&self, globals: &Table) -> Result<()> {
        _ = self.meter.arm_coroutines.set(self.run_own(include_str!("coroutines.lua"), globals)?);
        Ok(())
    }

    /// Puts the limits in force, unless they are. Until then scripts pay nothing for them.
    pub(super) fn arm(&self) -> Result<()> {
        if self.meter.armed.get() {
            return Ok(());
        }
        let lua = self.lua();
        let ceiling = self.meter.policy.sandbox.memory.saturating_mul(2).max(lua.used_memory() * 2);
        // A state with a foreign allocator has only the limit that samples check. So has LuaJIT,
        // where a table can lose entries if an allocation fails while it grows.
        if !backend::IS_JIT
            && let Ok(own @ 1..) = lua.set_memory_limit(ceiling)
        {
            lua.set_memory_limit(own.min(ceiling)).or_error()?;
        }
        // SAFETY: each function's first upvalue is the runtime, and `string_member` takes any
        // value as its second. `exec_raw` protects the calls and gives them the three values.
        unsafe {
            let sentinel = self.table()?;
            sentinel
                .raw_set("__gc", self.c_closure(cycle_ended, [self.as_upvalue()])?)
                .or_error()?;
            let strings: Table = lua
                .exec_raw("", |state| {
                    ffi::lua_getmetatable(state, 1);
                    ffi::lua_remove(state, 1);
                })
                .or_error()?;
            let members = [self.as_upvalue(), strings.raw_get("__index").or_error()?];
            let index = self.c_closure(string_member, members)?;
            let install = |state| {
                ffi::lua_rawsetp(state, ffi::LUA_REGISTRYINDEX, runtime_key());
                ffi::lua_newuserdata(state, 0);
                ffi::lua_insert(state, 1);
                ffi::lua_setmetatable(state, 1);
                ffi::lua_settop(state, 0);
                backend::prepare_for_limits(state);
                watch(state, INTERVAL);
            };
            lua.exec_raw::<()>(
                (sentinel, LightUserData(self.weak().as_ptr().cast_mut().cast())),
                install,
            )
            .or_error()?;
            strings.raw_set("__index", index).or_error()?;
            self.infallibly(|state| watch(backend::main_thread(state), INTERVAL));
        }
        self.meter.armed.set(true);
        match self.meter.arm_coroutines.get() {
            Some(arm) => arm.call((self.watch_function()?, self.charge_function()?)).or_error(),
            None => Ok(()),
        }
    }

    /// `watch(thread)` puts the limits in force in a coroutine that is older than they are.
    fn watch_function(&self) -> Result<Function> {
        unsafe extern "C-unwind" fn watch_thread(state: *mut lua_State) -> c_int {
            // SAFETY: the first index is acceptable, and what is no thread gives null.
            unsafe {
                let thread = ffi::lua_tothread(state, 1);
                if !thread.is_null() {
                    watch(thread, INTERVAL);
                }
            }
            0
        }
        // SAFETY: it takes any arguments, and has no upvalues.
        unsafe { self.c_closure(watch_thread, []) }
    }

    /// `charge(steps, bytes)` pays for work that takes no instructions, and raises a stop.
    pub(super) fn charge_function(&self) -> Result<Function> {
        // SAFETY: this is the upvalue that it expects.
        unsafe { self.c_closure(charge, [self.as_upvalue()]) }
    }

    /// Charges the running code from one of `mlua`'s callbacks. Returns whether it must stop.
    pub(super) fn charge_callback(&self, steps: u64) -> bool {
        // SAFETY: `mlua`'s current thread is running the callback's C function.
        unsafe { sample(self, self.lua().state(), steps, 0) }
    }

    /// Whether a value is an object, alive or dead.
    pub(super) fn is_object_function(&self) -> Result<Function> {
        unsafe extern "C-unwind" fn is_object(state: *mut lua_State) -> c_int {
            // SAFETY: the upvalue is the runtime, the first index is acceptable, and there is room.
            unsafe {
                let stack = Stack::new(Runtime::from_upvalue(state, 1), state);
                ffi::lua_pushboolean(state, stack.handle_at(1).is_some().into());
            }
            1
        }
        // SAFETY: this is the upvalue that it expects.
        unsafe { self.c_closure(is_object, [self.as_upvalue()]) }
    }
}

impl Stack<'_> {
    pub(super) fn heap_size(self) -> usize {
        // SAFETY: counting cannot raise. Inside a finalizer it gives -1.
        let kibibytes = unsafe { ffi::lua_gc(self.state(), ffi::LUA_GCCOUNT, 0) };
        usize::try_from(kibibytes).unwrap_or(0) << 10
    }

    pub(super) fn collect_garbage(self) {
        loop {
            let before = self.heap_size();
            // SAFETY: a collection does not raise, since errors in finalizers become warnings.
            unsafe { ffi::lua_gc(self.state(), ffi::LUA_GCCOLLECT, 0) };
            // LuaJIT's buffer for building strings only halves in each cycle.
            if !backend::IS_JIT || self.heap_size() + (16 << 10) > before {
                break;
            }
        }
    }
}

/// Has a thread sampled after every `count` instructions. New threads inherit that.
///
/// # Safety
/// `state` is a live thread.
unsafe fn watch(state: *mut lua_State, count: c_int) {
    // SAFETY: a hook may be set at any time.
    unsafe { ffi::lua_sethook(state, Some(on_count), ffi::LUA_MASKCOUNT, count) };
}

/// Returns whether the running code must stop. If so, each further instruction is looked at.
///
/// # Safety
/// `state` is a thread of the runtime's that is running a C function or a hook.
unsafe fn sample(runtime: &Runtime, state: *mut lua_State, steps: u64, bytes: usize) -> bool {
    // SAFETY: as the caller promises.
    unsafe {
        let stack = Stack::new(runtime, state);
        let charged = contain(|| {
            runtime.is_open() && !runtime.meter.paused.get() && stack.charge(steps, bytes)
        });
        let must_stop = charged.unwrap_or(true);
        if must_stop {
            watch(state, 1);
        }
        must_stop
    }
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

unsafe extern "C-unwind" fn on_count(state: *mut lua_State, _: *mut lua_Debug) {
    // SAFETY: a hook has room. `arm` sets the key before any hook, to a runtime that the state owns.
    unsafe {
        ffi::lua_rawgetp(state, ffi::LUA_REGISTRYINDEX, runtime_key());
        let runtime = &*ffi::lua_touserdata(state, -1).cast::<Runtime>();
        ffi::lua_pop(state, 1);
        // Whoever shortened the count has dropped what had run of it, so a whole one is charged.
        if sample(runtime, state, INTERVAL as u64, 0) {
            raise_stop(state);
        }
        if ffi::lua_gethookcount(state) != INTERVAL {
            watch(state, INTERVAL);
        }
    }
}

unsafe extern "C-unwind" fn charge(state: *mut lua_State) -> c_int {
    // SAFETY: the upvalue is the runtime, and what is no number reads as zero.
    unsafe {
        let (steps, bytes) = (ffi::lua_tonumber(state, 1), ffi::lua_tonumber(state, 2));
        if sample(Runtime::from_upvalue(state, 1), state, steps as u64, bytes as usize) {
            raise_stop(state);
        }
    }
    0
}

/// The finalizer of a value that always comes back. A few instructions can fill the heap, so the
/// end of each cycle of the collector brings the next sample forward.
unsafe extern "C-unwind" fn cycle_ended(state: *mut lua_State) -> c_int {
    // SAFETY: only the collector calls this, with the value, which has a metatable.
    unsafe {
        let runtime = Runtime::from_upvalue(state, 1);
        if runtime.is_open() && ffi::lua_getmetatable(state, 1) != 0 {
            runtime.meter.collected.set(true);
            watch(state, 1);
            backend::finalize_again(state);
        }
    }
    0
}

/// The `__index` of strings. Confined code finds its own `string`, and other code the original.
unsafe extern "C-unwind" fn string_member(state: *mut lua_State) -> c_int {
    // SAFETY: the upvalues are the runtime and the original `__index`, there is room, and no Rust
    // value is live when a call may raise.
    unsafe {
        ffi::lua_settop(state, 2);
        let stack = Stack::new(Runtime::from_upvalue(state, 1), state);
        match string_methods(stack) {
            Some(index) => _ = ffi::lua_rawgeti(state, ffi::LUA_REGISTRYINDEX, index),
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

/// Where the string methods of the calling code are in the registry, if it is confined.
fn string_methods(stack: Stack<'_>) -> Option<ffi::lua_Integer> {
    let account = stack.calling_account()?;
    let own = account.scope.borrow().upgrade().and_then(|scope| Some(scope.strings.get()?.index()));
    own.or_else(|| Some(account.strings.get()?.index()))
}
