//! What differs between the C APIs and the standard libraries of Lua 5.4, Lua 5.5 and LuaJIT.

use std::ffi::c_int;

use mlua::ffi::{self, lua_State};
use mlua::{Function, Lua, Table, Value};
use overlua_reflect::Result;

use super::OrError;

pub(crate) const IS_JIT: bool = cfg!(feature = "luajit");

/// LuaJIT grows a stack, which can raise, when a push takes the last slot that was reserved.
pub(crate) const SPARE_SLOTS: usize = IS_JIT as usize;

/// Whether Lua has an exact value for an integer. LuaJIT's numbers are all floats.
#[inline(always)]
pub(crate) fn holds(integer: i64) -> bool {
    !IS_JIT || integer.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS
}

/// Makes sure that releasing a registry reference never allocates.
pub(super) fn prepare_registry(lua: &Lua) -> Result<()> {
    if !IS_JIT {
        return Ok(());
    }
    // SAFETY: `exec_raw` protects the calls. Zero at the key zero is an empty list of free
    // references, which LuaJIT otherwise leaves nil until the first release.
    unsafe {
        let prepare = |state| {
            if ffi::lua_rawgeti(state, ffi::LUA_REGISTRYINDEX, 0) == ffi::LUA_TNIL {
                ffi::lua_pushinteger(state, 0);
                ffi::lua_rawseti(state, ffi::LUA_REGISTRYINDEX, 0);
            }
        };
        lua.exec_raw((), prepare).or_error()
    }
}

/// Takes away LuaJIT's modules that hand out raw memory, which `mlua` leaves within reach. So goes
/// `newproxy`: a finalizer could bring back values of `mlua`'s that `revived` does not cover.
pub(super) fn withhold_raw_memory(lua: &Lua, package: &Table) -> mlua::Result<()> {
    if IS_JIT {
        // The first such literal loads `ffi`, and registers it for `require`.
        lua.load("return 0LL").exec()?;
        package.raw_get::<Table>("loaded")?.raw_set("ffi", Value::Nil)?;
        package.raw_get::<Table>("preload")?.clear()?;
        lua.set_named_registry_value(NEW_PROXY, new_proxy(lua)?)?;
        lua.globals().raw_set("newproxy", Value::Nil)?;
        // It shows a script every function that runs, also those that trust their caller.
        lua.globals().raw_get::<Table>("jit")?.raw_set("attach", Value::Nil)?;
    }
    Ok(())
}

const NEW_PROXY: &str = "overlua.newproxy";

/// LuaJIT's `newproxy`, for Overlua's own Lua.
pub(crate) fn new_proxy(lua: &Lua) -> mlua::Result<Value> {
    match lua.named_registry_value(NEW_PROXY)? {
        Value::Nil => lua.globals().raw_get("newproxy"),
        withheld => Ok(withheld),
    }
}

const IS_COLLECTING: c_int = cfg_select! { feature = "luajit" => 9, _ => ffi::LUA_GCISRUNNING };

/// Whether Lua's collector is running.
pub(crate) fn is_collecting(lua: &Lua) -> bool {
    // SAFETY: this option only reads a flag.
    lua.exec_raw_lua(|raw| unsafe { ffi::lua_gc(raw.state(), IS_COLLECTING, 0) == 1 })
}

/// Whether the running code may be a finalizer or a host's hook. Only these can run after Lua has
/// chosen a C function to call, and before that function begins.
///
/// # Safety
/// `state` is a live thread.
pub(crate) unsafe fn may_interrupt_a_call(state: *mut lua_State) -> bool {
    // SAFETY: both only read flags. The collector refuses every request from a finalizer.
    unsafe {
        IS_JIT
            || ffi::lua_gc(state, IS_COLLECTING, 0) < 0
            || ffi::lua_gethookmask(state) & ffi::LUA_MASKCALL != 0
    }
}

/// Has a running collector work as if this much had been allocated, which is at most a GiB.
///
/// # Safety
/// `state` is running a protected C function that may run finalizers.
pub(crate) unsafe fn add_debt(state: *mut lua_State, kibibytes: usize) {
    let debt = cfg_select! { feature = "lua55" => kibibytes << 10, _ => kibibytes as c_int };
    // SAFETY: the argument has the type and the unit that this backend reads.
    unsafe {
        if ffi::lua_gc(state, IS_COLLECTING, 0) == 1 {
            ffi::lua_gc(state, ffi::LUA_GCSTEP, debt);
        }
    }
}

/// Whether a function may read its argument at `position`, from one up. LuaJIT does not tell.
pub(crate) fn may_take(function: &Function, position: u8) -> bool {
    cfg_select! {
        feature = "luajit" => {
            _ = (function, position);
            true
        }
        _ => {
            let info = function.info();
            info.is_vararg || info.num_params >= position
        }
    }
}

/// Whether the caller of the running C function could yield.
///
/// # Safety
/// `state` is a live thread.
pub(super) unsafe fn can_yield(state: *mut lua_State) -> bool {
    #[cfg(not(feature = "luajit"))]
    use ffi::lua_isyieldable;
    #[cfg(feature = "luajit")]
    unsafe extern "C-unwind" {
        fn lua_isyieldable(state: *mut lua_State) -> c_int;
    }
    // SAFETY: the state is valid.
    unsafe { lua_isyieldable(state) != 0 }
}

/// Calls the value on top of the stack with the others, and gives the number of its results. Except
/// on LuaJIT, the call may yield.
///
/// # Safety
/// This is the last step of a C function that holds nothing to drop.
pub(crate) unsafe fn finish_with_call(state: *mut lua_State) -> c_int {
    // SAFETY: as the caller promises.
    unsafe {
        let arguments = ffi::lua_gettop(state) - 1;
        ffi::lua_insert(state, 1);
        #[cfg(feature = "luajit")]
        ffi::lua_call(state, arguments, ffi::LUA_MULTRET);
        #[cfg(not(feature = "luajit"))]
        {
            unsafe extern "C-unwind" fn resumed(
                state: *mut lua_State,
                _: c_int,
                _: ffi::lua_KContext,
            ) -> c_int {
                // SAFETY: the state is valid.
                unsafe { ffi::lua_gettop(state) }
            }
            ffi::lua_callk(state, arguments, ffi::LUA_MULTRET, 0, Some(resumed));
        }
        ffi::lua_gettop(state)
    }
}

/// Whether a call has taken the place of its caller's. LuaJIT cannot tell, and there no call takes
/// the place of a mod's.
///
/// # Safety
/// `record` comes from `lua_getstack` on `state`.
pub(super) unsafe fn is_tail_call(state: *mut lua_State, record: &mut ffi::lua_Debug) -> bool {
    // SAFETY: this option cannot raise.
    let is_known = !IS_JIT && unsafe { ffi::lua_getinfo(state, c"t".as_ptr(), record) } != 0;
    is_known && cfg_select! { feature = "luajit" => IS_JIT, _ => record.istailcall != 0 }
}

/// Pushes one of the values, from 1 up, that Lua keeps with the value at `index` apart from its
/// metatable and its contents, or returns false. These are the user values of a userdata, and on
/// LuaJIT the environment of a userdata, a function or a thread.
///
/// # Safety
/// The index is valid, and there is room for one value.
pub(crate) unsafe fn push_attached(state: *mut lua_State, index: c_int, position: c_int) -> bool {
    // SAFETY: as the caller promises. Each call pushes one value, and none raises.
    unsafe {
        #[cfg(feature = "luajit")]
        let ((), found) = (ffi::lua_getfenv(state, index), position == 1);
        #[cfg(not(feature = "luajit"))]
        let found = match ffi::lua_type(state, index) {
            ffi::LUA_TUSERDATA => ffi::lua_getiuservalue(state, index, position) != ffi::LUA_TNONE,
            _ => return false,
        };
        if !found {
            ffi::lua_pop(state, 1);
        }
        found
    }
}

/// The main thread. On LuaJIT, where all threads share one hook, `state` stands in for it.
///
/// # Safety
/// There is room for one value, which may be left on the stack.
pub(crate) unsafe fn main_thread(state: *mut lua_State) -> *mut lua_State {
    #[cfg(not(feature = "luajit"))]
    // SAFETY: there is room, and a raw read cannot raise.
    let state = unsafe {
        ffi::lua_rawgeti(state, ffi::LUA_REGISTRYINDEX, ffi::LUA_RIDX_MAINTHREAD);
        ffi::lua_tothread(state, -1)
    };
    state
}

/// Readies LuaJIT for limits. Compiled code runs no hook, so the compiler is turned off. And its
/// collector, which would let a few instructions fill the heap unseen, runs each cycle in one step.
///
/// # Safety
/// `state` is running a protected C function.
pub(crate) unsafe fn prepare_for_limits(state: *mut lua_State) {
    #[cfg(feature = "luajit")]
    {
        unsafe extern "C-unwind" {
            fn luaJIT_setmode(state: *mut lua_State, index: c_int, mode: c_int) -> c_int;
        }
        const ENGINE_OFF: c_int = 0;
        const ENGINE_FLUSH: c_int = 0x200;
        for mode in [ENGINE_OFF, ENGINE_FLUSH] {
            // SAFETY: these modes use no stack index, and the call is protected.
            unsafe { luaJIT_setmode(state, 0, mode) };
        }
        // SAFETY: this option only sets a number.
        unsafe { ffi::lua_gc(state, ffi::LUA_GCSETSTEPMUL, 0) };
    }
    _ = state;
}

/// Has the running finalizer run again in the next cycle.
///
/// # Safety
/// The stack has a userdata without contents, and its metatable. On LuaJIT, which finalizes each
/// value once, this makes another and so may raise.
pub(crate) unsafe fn finalize_again(state: *mut lua_State) {
    // SAFETY: a C function has room.
    unsafe {
        if IS_JIT {
            ffi::lua_newuserdata(state, 0);
            ffi::lua_replace(state, 1);
        }
        ffi::lua_setmetatable(state, 1);
    }
}
