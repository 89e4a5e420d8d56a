//! LuaJIT. `puc.rs` documents each item, and what it needs to be safe.

#[cfg(not(target_pointer_width = "64"))]
compile_error!("overlua supports LuaJIT only on 64-bit targets; use the feature `lua54` or `lua55`");

use std::ffi::c_int;

use mlua::ffi::{self, lua_State};
use mlua::{Function, Lua, Table, Value};
use overlua_reflect::Result;

use crate::vm::OrError;
use crate::vm::stack::with_c_api;

unsafe extern "C-unwind" {
    fn lua_isyieldable(state: *mut lua_State) -> c_int;
    fn luaJIT_setmode(state: *mut lua_State, index: c_int, mode: c_int) -> c_int;
}

pub(crate) const IS_JIT: bool = true;

pub(crate) const LIMITS_C_CALLS: bool = false;

pub(crate) const TABLE_LIBRARY_IS_RAW: bool = true;

/// LuaJIT's buffer for building strings only halves in each cycle.
pub(in crate::vm) const FREES_IN_ONE_CYCLE: bool = false;

pub(in crate::vm) const THREADS_SHARE_A_HOOK: bool = true;

/// LuaJIT grows a stack, which can raise, when a push takes the last slot that was reserved.
pub(in crate::vm) const SPARE_SLOTS: usize = 1;

pub(super) const IS_COLLECTING: c_int = 9;

const ENGINE_OFF: c_int = 0;
const ENGINE_ON: c_int = 0x100;
const ENGINE_FLUSH: c_int = 0x200;

const NEW_PROXY: &str = "overlua.newproxy";
const FFI: &str = "overlua.ffi";
const DEBUG: &str = "overlua.debug";
const CAST: &str = "overlua.cast";

#[cfg(feature = "debug")]
pub(in crate::vm) const TRUSTS_CONSTANTS: bool = false;

#[cfg(feature = "debug")]
pub(in crate::vm) fn varargs_position(_: &Function) -> Option<c_int> {
    None
}

/// LuaJIT's numbers are all floats.
#[inline(always)]
pub(crate) fn holds(integer: i64) -> bool {
    integer.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS
}

pub(in crate::vm) fn prepare_registry(lua: &Lua) -> Result<()> {
    // SAFETY: there is room. Zero at the key zero is an empty list of free references, which LuaJIT
    // otherwise leaves nil until the first release.
    unsafe {
        with_c_api(lua, (), |state| {
            if ffi::lua_rawgeti(state, ffi::LUA_REGISTRYINDEX, 0) == ffi::LUA_TNIL {
                ffi::lua_pushinteger(state, 0);
                ffi::lua_rawseti(state, ffi::LUA_REGISTRYINDEX, 0);
            }
        })
    }
}

/// `mlua` leaves such modules within reach. `newproxy` goes too: a finalizer could bring back values
/// of `mlua`'s that `revived.rs` does not cover.
pub(super) fn withhold_raw_memory(lua: &Lua, package: &Table) -> mlua::Result<()> {
    keep_ffi(lua)?;
    package.raw_get::<Table>("loaded")?.raw_set("ffi", Value::Nil)?;
    package.raw_get::<Table>("preload")?.clear()?;
    lua.set_named_registry_value(NEW_PROXY, new_proxy(lua)?)?;
    lua.globals().raw_set("newproxy", Value::Nil)?;
    // It shows a script every function that runs, also those that trust their caller.
    lua.globals().raw_get::<Table>("jit")?.raw_set("attach", Value::Nil)
}

/// A library, unless it is not loaded or the host has taken it away.
fn library(lua: &Lua, name: &str) -> mlua::Result<Option<Table>> {
    let loaded: Option<Table> = lua.named_registry_value("_LOADED")?;
    let library = loaded.map(|all| all.raw_get::<Value>(name)).transpose()?;
    Ok(library.and_then(|library| library.as_table().cloned()))
}

/// Loads `ffi` and keeps it for good. LuaJIT points at a table that only this library holds, and reads
/// that for many operations on a cdata.
fn keep_ffi(lua: &Lua) -> mlua::Result<Option<Table>> {
    if let Some(kept) = lua.named_registry_value(FFI)? {
        return Ok(Some(kept));
    }
    // The first such literal loads `ffi`, and registers it for `require`. Opening it a second time
    // would forget the C types that are in use.
    lua.load("return 0LL").exec()?;
    let library = library(lua, "ffi")?;
    lua.set_named_registry_value(FFI, library.as_ref()).map(|()| library)
}

/// A state has room for only so many C types, and each parse of a function's type takes more. So all
/// the worlds that use a state share one `cast`, which parses each type once.
pub(crate) fn ffi_cast(lua: &Lua) -> mlua::Result<Option<Function>> {
    let status = library(lua, "jit")?.map(|jit| jit.raw_get::<Value>("status")).transpose()?;
    let Some(Value::Function(status)) = status else { return Ok(None) };
    if !status.call::<bool>(())? {
        return Ok(None);
    }
    if let Some(cast) = lua.named_registry_value(CAST)? {
        return Ok(Some(cast));
    }
    let Some(library) = keep_ffi(lua)? else { return Ok(None) };
    let text = "local cast, typeof, types = (...).cast, (...).typeof, {}
        return function(name, value)
          types[name] = types[name] or typeof(name)
          return cast(types[name], value)
        end";
    let cast: Function = lua.load(text).set_name("=[overlua]").call(library)?;
    lua.set_named_registry_value(CAST, &cast).map(|()| Some(cast))
}

pub(crate) fn compiled_getmetatable(lua: &Lua) -> Result<Option<Function>> {
    debug_library(lua)?.raw_get("getmetatable").or_error()
}

/// A `debug` library that no script has.
fn debug_library(lua: &Lua) -> Result<Table> {
    if let Some(library) = lua.named_registry_value(DEBUG).or_error()? {
        return Ok(library);
    }
    // A library opens into the table that is loaded under its name, if there is one. With a table
    // of our own there, `debug` reaches no global and the host's copy stays as it is.
    let loaded: Table = lua.named_registry_value("_LOADED").or_error()?;
    let earlier: Value = loaded.raw_get("debug").or_error()?;
    let library = lua.create_table().or_error()?;
    loaded.raw_set("debug", &library).or_error()?;
    // SAFETY: there is room, the call is protected, and the library stays in `library`.
    let opened: Result<()> = unsafe {
        with_c_api(lua, (), |state| {
            ffi::lua_pushcfunction(state, ffi::luaopen_debug);
            ffi::lua_call(state, 0, 0);
        })
    };
    loaded.raw_set("debug", earlier).or_error()?;
    opened?;
    lua.set_named_registry_value(DEBUG, &library).map(|()| library).or_error()
}

pub(crate) fn new_proxy(lua: &Lua) -> mlua::Result<Value> {
    match lua.named_registry_value(NEW_PROXY)? {
        Value::Nil => lua.globals().raw_get("newproxy"),
        withheld => Ok(withheld),
    }
}

/// See `tail_calls.rs`.
pub(crate) fn compile_traceable(
    lua: &Lua,
    name: &str,
    text: &[u8],
    globals: Table,
) -> mlua::Result<Function> {
    // Syntax errors are then about what was written, and the rewrite sees only valid text.
    super::compile(lua, name, text, globals.clone())?;
    let rewritten = super::tail_calls::rewrite(text).map_err(|(at, what)| {
        let line = 1 + text[..at].iter().filter(|byte| **byte == b'\n').count();
        let message = format!("{}:{line}: a mod cannot use `{what}`", &name[1..]);
        mlua::Error::SyntaxError { message, incomplete_input: false }
    })?;
    super::compile(lua, name, &rewritten, globals)
}

/// LuaJIT's own also takes any environment but a table for the real one.
pub(crate) fn traceable_load(lua: &Lua) -> mlua::Result<Option<Function>> {
    let load = |lua: &Lua, (text, name, _, env): (mlua::LuaString, String, Value, Value)| {
        let env = env.as_table().cloned().map_or_else(|| lua.create_table(), Ok)?;
        match compile_traceable(lua, &name, &text.as_bytes(), env) {
            Err(mlua::Error::SyntaxError { message, .. }) => Ok((None, Some(message))),
            other => Ok((Some(other?), None)),
        }
    };
    lua.create_function(load).map(Some)
}

/// This sets no limit, since a table can lose entries if an allocation fails while it grows.
pub(crate) fn limit_heap(_: &Lua, _bytes: usize) -> Result<()> {
    Ok(())
}

pub(super) fn step_size(kibibytes: usize) -> c_int {
    kibibytes as c_int
}

/// LuaJIT's C API does not tell, but its `debug` library does.
pub(crate) fn may_take(lua: &Lua, function: &Function, position: u8) -> Result<bool> {
    let ask = |library: Table| {
        let info: Table = library.raw_get::<Function>("getinfo")?.call((function, "u"))?;
        Ok(info.raw_get("isvararg")? || info.raw_get::<u8>("nparams")? >= position)
    };
    let answer: mlua::Result<bool> = ask(debug_library(lua)?);
    answer.or_error()
}

pub(in crate::vm) unsafe fn can_yield(state: *mut lua_State) -> bool {
    // SAFETY: the state is valid.
    unsafe { lua_isyieldable(state) != 0 }
}

/// Here the call cannot yield.
pub(crate) unsafe fn finish_with_call(state: *mut lua_State) -> c_int {
    // SAFETY: an error jumps over no destructor.
    unsafe {
        ffi::lua_insert(state, 1);
        ffi::lua_call(state, ffi::lua_gettop(state) - 1, ffi::LUA_MULTRET);
        ffi::lua_gettop(state)
    }
}

/// LuaJIT cannot tell, and no call takes the place of a traceable function's.
pub(in crate::vm) unsafe fn is_tail_call(_: *mut lua_State, _: &mut ffi::lua_Debug) -> bool {
    false
}

/// The one such value is the environment of a userdata, a function or a thread.
pub(in crate::vm) unsafe fn push_attached(
    state: *mut lua_State,
    index: c_int,
    position: c_int,
) -> bool {
    if position == 1 {
        // SAFETY: the index is valid, there is room, and the call does not raise.
        unsafe { ffi::lua_getfenv(state, index) };
    }
    position == 1
}

/// All threads share one hook, so any will do.
pub(in crate::vm) unsafe fn main_thread(state: *mut lua_State) -> *mut lua_State {
    state
}

/// Compiled code runs no hook, so the compiler is turned off. And the collector, which would let a
/// few instructions fill the heap unseen, runs each cycle in one step.
pub(in crate::vm) unsafe fn prepare_for_sampling(state: *mut lua_State) {
    // SAFETY: these modes use no stack index, and the call is protected.
    unsafe {
        luaJIT_setmode(state, 0, ENGINE_OFF);
        luaJIT_setmode(state, 0, ENGINE_FLUSH);
        ffi::lua_gc(state, ffi::LUA_GCSETSTEPMUL, 0);
    }
}

/// Only the library `jit` can tell whether the compiler is on, and only that library starts it.
pub(in crate::vm) fn set_compiler(lua: &Lua, is_on: bool) -> Result<bool> {
    let loaded: Table = lua.named_registry_value("_LOADED").or_error()?;
    let status = loaded.raw_get::<Table>("jit").and_then(|jit| jit.raw_get::<Function>("status"));
    // A script may have put its own function there, which must not run here.
    let status = status.ok().filter(|status| status.info().what == "C");
    let was_on = status.is_some_and(|status| status.call(()).unwrap_or(false));
    // SAFETY: these modes use no stack index, and the call is protected.
    unsafe {
        with_c_api::<(), _>(lua, (), |state| {
            luaJIT_setmode(state, 0, if is_on { ENGINE_ON } else { ENGINE_OFF });
            luaJIT_setmode(state, 0, ENGINE_FLUSH);
        })?;
    }
    Ok(was_on)
}

/// LuaJIT finalizes each value once, so this makes another.
pub(in crate::vm) unsafe fn finalize_again(state: *mut lua_State) {
    // SAFETY: a C function has room, and the metatable is on top.
    unsafe {
        ffi::lua_newuserdata(state, 0);
        ffi::lua_replace(state, 1);
        ffi::lua_setmetatable(state, 1);
    }
}

/// This calls LuaJIT's own functions, since `mlua`'s wrappers of them are slow in a debug build.
pub(in crate::vm) unsafe fn shift_down(
    state: *mut lua_State,
    first: ffi::lua_Integer,
    last: ffi::lua_Integer,
) {
    let mut place = first as c_int;
    while place < last as c_int {
        // SAFETY: there is room, and the first value is a table.
        unsafe {
            ffi::lua_rawgeti_(state, 1, place + 1);
            ffi::lua_rawseti_(state, 1, place);
        }
        place += 1;
    }
}

/// LuaJIT has one flag for "inside a hook", which turns hooks off on every thread, and has to be set
/// when the hook returns. An error that ends a coroutine clears it, and a `lua_pcall` that fails puts
/// it back. So one error comes before the thread runs, and one after.
#[cfg(feature = "debug")]
pub(in crate::vm) unsafe fn resume_with_hooks(
    state: *mut lua_State,
    thread: *mut lua_State,
    arguments: c_int,
) -> (c_int, c_int) {
    struct Resume {
        thread: *mut lua_State,
        arguments: c_int,
        status: Option<c_int>,
        count: c_int,
    }
    unsafe extern "C-unwind" fn fail(state: *mut lua_State) -> c_int {
        // SAFETY: a C function has room, and this one holds nothing to drop.
        unsafe {
            ffi::lua_pushnil(state);
            ffi::lua_error(state)
        }
    }
    unsafe extern "C-unwind" fn run(state: *mut lua_State) -> c_int {
        // SAFETY: the argument is the caller's live `Resume`. A new thread has room, and the stack
        // keeps it alive. Nothing here needs dropping.
        unsafe {
            let resume = &mut *ffi::lua_touserdata(state, 1).cast::<Resume>();
            let failing = ffi::lua_newthread(state);
            ffi::lua_pushcfunction(state, fail);
            ffi::lua_xmove(state, failing, 1);
            ffi::lua_resume(failing, state, 0, &mut 0);
            let status = ffi::lua_resume(resume.thread, state, resume.arguments, &mut resume.count);
            resume.status = Some(status);
            fail(state)
        }
    }
    let mut resume = Resume { thread, arguments, status: None, count: 0 };
    // SAFETY: there is room, and `resume` outlasts the call, which leaves its error on top. If
    // memory has run out before the thread ran, that error is raised again.
    unsafe {
        ffi::lua_pushcfunction(state, run);
        ffi::lua_pushlightuserdata(state, (&raw mut resume).cast());
        ffi::lua_pcall(state, 1, 0, 0);
        let Some(status) = resume.status else { ffi::lua_error(state) };
        ffi::lua_pop(state, 1);
        (status, resume.count)
    }
}
