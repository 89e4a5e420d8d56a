//! Lua 5.4 and 5.5.

use std::ffi::c_int;

use mlua::ffi::{self, lua_State};
use mlua::{Function, Lua, Table, Value};
use overlua_reflect::Result;

use crate::vm::OrError;

/// Whether Lua code is compiled, so that a call to a C function is dear and cannot yield.
pub(crate) const IS_JIT: bool = false;

/// Whether Lua itself bounds how deeply C calls nest.
pub(crate) const LIMITS_C_CALLS: bool = true;

/// Whether the `table` library and `ipairs` ignore metamethods.
pub(crate) const TABLE_LIBRARY_IS_RAW: bool = false;

/// Whether one full collection frees all that can be freed.
pub(in crate::vm) const FREES_IN_ONE_CYCLE: bool = true;

/// Whether all threads have one debug hook between them.
pub(in crate::vm) const THREADS_SHARE_A_HOOK: bool = false;

/// How many stack slots to reserve beyond those that are pushed.
pub(in crate::vm) const SPARE_SLOTS: usize = 0;

pub(super) const IS_COLLECTING: c_int = ffi::LUA_GCISRUNNING;

/// Whether Lua relies on the type of a loop's variable, and of the table of a named `...`.
#[cfg(feature = "debug")]
pub(in crate::vm) const TRUSTS_CONSTANTS: bool = cfg!(feature = "lua55");

/// The position of the local that follows a function's parameters, if it takes `...`.
#[cfg(feature = "debug")]
pub(in crate::vm) fn varargs_position(function: &Function) -> Option<c_int> {
    let info = function.info();
    info.is_vararg.then(|| c_int::from(info.num_params) + 1)
}

/// Whether Lua has an exact value for an integer.
#[inline(always)]
pub(crate) fn holds(_: i64) -> bool {
    true
}

/// Makes sure that releasing a registry reference never allocates.
pub(in crate::vm) fn prepare_registry(_: &Lua) -> Result<()> {
    Ok(())
}

/// Takes away what hands out raw memory, from a state that Overlua has made.
pub(super) fn withhold_raw_memory(_: &Lua, _package: &Table) -> mlua::Result<()> {
    Ok(())
}

/// The function `newproxy` for Overlua's own Lua, or nil if this backend has none.
pub(crate) fn new_proxy(_: &Lua) -> mlua::Result<Value> {
    Ok(Value::Nil)
}

/// Compiles text whose calls into Rust must find it on the stack, also those in tail position.
pub(crate) fn compile_traceable(
    lua: &Lua,
    name: &str,
    text: &[u8],
    globals: Table,
) -> mlua::Result<Function> {
    super::compile(lua, name, text, globals)
}

/// What confined code gets in place of `load`, if Lua's own does not make traceable code.
pub(crate) fn traceable_load(_: &Lua) -> mlua::Result<Option<Function>> {
    Ok(None)
}

/// Makes allocations fail past `bytes`, unless the host's own limit is lower. A state with a
/// foreign allocator cannot have such a limit.
pub(crate) fn limit_heap(lua: &Lua, bytes: usize) -> Result<()> {
    if let Ok(own @ 1..) = lua.set_memory_limit(bytes) {
        lua.set_memory_limit(own.min(bytes)).or_error()?;
    }
    Ok(())
}

/// The argument of `LUA_GCSTEP` for this much memory.
#[cfg(feature = "lua54")]
pub(super) fn step_size(kibibytes: usize) -> c_int {
    kibibytes as c_int
}

#[cfg(feature = "lua55")]
pub(super) fn step_size(kibibytes: usize) -> usize {
    kibibytes << 10
}

/// Whether a function may read its argument at `position`, from one up.
pub(crate) fn may_take(_: &Lua, function: &Function, position: u8) -> Result<bool> {
    let info = function.info();
    Ok(info.is_vararg || info.num_params >= position)
}

/// Whether the caller of the running C function could yield.
///
/// # Safety
/// `state` is a live thread.
pub(in crate::vm) unsafe fn can_yield(state: *mut lua_State) -> bool {
    // SAFETY: the state is valid.
    unsafe { ffi::lua_isyieldable(state) != 0 }
}

/// Calls the value on top of the stack with the others, and gives the number of its results. The
/// call may yield.
///
/// # Safety
/// This is the last step of a C function that holds nothing to drop.
pub(crate) unsafe fn finish_with_call(state: *mut lua_State) -> c_int {
    unsafe extern "C-unwind" fn resumed(
        state: *mut lua_State,
        _: c_int,
        _: ffi::lua_KContext,
    ) -> c_int {
        // SAFETY: the state is valid.
        unsafe { ffi::lua_gettop(state) }
    }
    // SAFETY: an error or a yield jumps over no destructor.
    unsafe {
        ffi::lua_insert(state, 1);
        ffi::lua_callk(state, ffi::lua_gettop(state) - 1, ffi::LUA_MULTRET, 0, Some(resumed));
        ffi::lua_gettop(state)
    }
}

/// Whether a call has taken the place of its caller's.
///
/// # Safety
/// `record` comes from `lua_getstack` on `state`.
pub(in crate::vm) unsafe fn is_tail_call(
    state: *mut lua_State,
    record: &mut ffi::lua_Debug,
) -> bool {
    // SAFETY: this option cannot raise.
    unsafe { ffi::lua_getinfo(state, c"t".as_ptr(), record) != 0 && record.istailcall != 0 }
}

/// Pushes one of the values, from 1 up, that Lua keeps with the value at `index` apart from its
/// metatable and its contents, or returns false. These are the user values of a userdata.
///
/// # Safety
/// The index is valid, and there is room for one value.
pub(in crate::vm) unsafe fn push_attached(
    state: *mut lua_State,
    index: c_int,
    position: c_int,
) -> bool {
    // SAFETY: only a userdata is asked. The call pushes one value, and does not raise.
    unsafe {
        if ffi::lua_type(state, index) != ffi::LUA_TUSERDATA {
            return false;
        }
        let found = ffi::lua_getiuservalue(state, index, position) != ffi::LUA_TNONE;
        ffi::lua_pop(state, (!found).into());
        found
    }
}

/// The thread whose debug hook the host's calls run under.
///
/// # Safety
/// There is room for one value, which may be left on the stack.
pub(in crate::vm) unsafe fn main_thread(state: *mut lua_State) -> *mut lua_State {
    // SAFETY: there is room, and a raw read cannot raise.
    unsafe {
        ffi::lua_rawgeti(state, ffi::LUA_REGISTRYINDEX, ffi::LUA_RIDX_MAINTHREAD);
        ffi::lua_tothread(state, -1)
    }
}

/// Makes sure that the debug hook sees all code, and that the heap cannot fill unseen.
///
/// # Safety
/// `state` is running a protected C function.
#[cfg_attr(not(feature = "lua55"), expect(unused_variables))]
pub(in crate::vm) unsafe fn prepare_for_sampling(state: *mut lua_State) {
    // A step of Lua 5.5's collector does the same work however much has been allocated, so a few
    // large allocations could fill the heap before a cycle ends. With no speed, a step is a cycle.
    #[cfg(feature = "lua55")]
    // SAFETY: this option takes two integers, and only sets a parameter.
    unsafe {
        ffi::lua_gc(state, ffi::LUA_GCPARAM, ffi::LUA_GCPSTEPMUL, 0);
    }
}

/// Turns the backend's compiler on or off, if it has one. Returns whether that was on.
pub(in crate::vm) fn set_compiler(_: &Lua, _is_on: bool) -> Result<bool> {
    Ok(false)
}

/// Has the running finalizer run again in the next cycle. This may raise.
///
/// # Safety
/// The stack has a userdata without contents, and its metatable.
pub(in crate::vm) unsafe fn finalize_again(state: *mut lua_State) {
    // SAFETY: the metatable is on top.
    unsafe { ffi::lua_setmetatable(state, 1) };
}

/// A function that gives a value's real metatable within compiled code, if the backend compiles.
pub(crate) fn compiled_getmetatable(_: &Lua) -> Result<Option<mlua::Function>> {
    Ok(None)
}

/// LuaJIT's `ffi.cast`, if the backend compiles and its compiler is on.
pub(crate) fn ffi_cast(_: &Lua) -> mlua::Result<Option<mlua::Function>> {
    Ok(None)
}

/// Copies the items after `first`, up to `last`, one place down in the table at index 1.
///
/// # Safety
/// `state` is running a C function that has room and holds nothing to drop. Its first value is a
/// table, whose sequence has both positions.
pub(in crate::vm) unsafe fn shift_down(
    state: *mut lua_State,
    first: ffi::lua_Integer,
    last: ffi::lua_Integer,
) {
    for place in first..last {
        // SAFETY: there is room, and the first value is a table.
        unsafe {
            ffi::lua_rawgeti(state, 1, place + 1);
            ffi::lua_rawseti(state, 1, place);
        }
    }
}

/// Resumes a thread so that hooks run on it, also from inside a hook. Gives the status, and the
/// number of results on that thread.
///
/// # Safety
/// `state` is running a C function that has room and holds nothing to drop. `thread` is new, stays
/// alive, and has a function and its arguments.
#[cfg(feature = "debug")]
pub(in crate::vm) unsafe fn resume_with_hooks(
    state: *mut lua_State,
    thread: *mut lua_State,
    arguments: c_int,
) -> (c_int, c_int) {
    let mut count = 0;
    // SAFETY: the thread can be resumed with these values.
    (unsafe { ffi::lua_resume(thread, state, arguments, &mut count) }, count)
}
