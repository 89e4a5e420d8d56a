//! The C functions with which Overlua's own Lua stands in for Lua's standard functions.
//!
//! A wrapper that is written in Lua shows: an error points at the wrapper's line, and a tail call to
//! it erases its caller. These wrappers run the standard function in their own frame instead. No
//! script gets the functions that make them, nor the three from the `debug` library.

use std::ffi::{CStr, c_int};
use std::sync::LazyLock;

use mlua::ffi::{self, lua_CFunction, lua_State, lua_upvalueindex};
use mlua::{Lua, LuaOptions, StdLib, Table};
use overlua_reflect::__private::ErrorExt;
use overlua_reflect::{Error, ErrorKind, Result};

use super::stack::with_c_api;
use super::{OrError, Vm, backend};

/// How many upvalues a C function may have, and still run in the frame of [`prepared`].
const MOST_UPVALUES: c_int = 3;

/// How many levels are searched for Overlua's frames. Finding a level costs as much as its number.
const MOST_LEVELS: c_int = 64;

const DEBUG_NAMES: [&str; 3] = ["getinfo", "getmetatable", "traceback"];

/// These have no upvalues, so those of a spare state serve every state.
static DEBUG_FUNCTIONS: LazyLock<Option<[lua_CFunction; 3]>> = LazyLock::new(|| {
    // SAFETY: this state runs no Lua code.
    let lua = unsafe { Lua::unsafe_new_with(StdLib::DEBUG, LuaOptions::new()) };
    let library: Table = lua.globals().raw_get("debug").ok()?;
    let [first, second, third] = DEBUG_NAMES.map(|name| {
        let function: mlua::Function = library.raw_get(name).ok()?;
        let found = std::cell::Cell::new(None);
        // SAFETY: the stack has the function, and reading its address cannot raise.
        let read = unsafe {
            with_c_api::<(), _>(&lua, function, |state| found.set(ffi::lua_tocfunction(state, 1)))
        };
        read.ok().and(found.get())
    });
    Some([first?, second?, third?])
});

impl Vm {
    /// A table of this file's functions, and of those in [`DEBUG_NAMES`].
    pub(crate) fn standard_tools(&self) -> Result<Table> {
        let missing = || Error::new(ErrorKind::Invalid, "this Lua has no `debug` library");
        let debug = DEBUG_NAMES.into_iter().zip(DEBUG_FUNCTIONS.ok_or_else(missing)?);
        let own: [(&str, lua_CFunction); 6] = [
            ("divert", divert),
            ("front", front),
            ("shield", shield),
            ("error", raise),
            ("fail", fail),
            ("move_to_end", move_to_end),
        ];
        let tools = self.table()?;
        for (name, function) in debug.chain(own) {
            // SAFETY: each of these checks its arguments, and has no upvalues. Only Overlua's own
            // Lua gets the table.
            tools.raw_set(name, unsafe { self.c_closure(function, []) }?).or_error()?;
        }
        let general: mlua::Function = tools.raw_get("getinfo").or_error()?;
        // SAFETY: it checks its arguments, and its upvalue is Lua's `getinfo`.
        let getinfo = unsafe { self.c_closure(names_and_lines, [mlua::Value::Function(general)]) }?;
        tools.raw_set("getinfo", getinfo).or_error()?;
        tools.raw_set("is_jit", backend::IS_JIT).or_error()?;
        Ok(tools)
    }
}

/// Lua's `getinfo`, except that it gives no function. Its last argument must be the options.
///
/// A script that got the function at some level could call one of the C functions that trust their
/// caller. The check is here, since a host's script can replace any function that Lua code would use.
unsafe extern "C-unwind" fn names_and_lines(state: *mut lua_State) -> c_int {
    // SAFETY: this function holds nothing to drop, and the options stay on the stack while they are
    // read. Lua's `getinfo` has no upvalues, so it cannot tell this frame from its own.
    unsafe {
        let last = 2 + c_int::from(ffi::lua_type(state, 1) == ffi::LUA_TTHREAD);
        let options = CStr::from_ptr(ffi::luaL_checkstring(state, last)).to_bytes();
        match ffi::lua_tocfunction(state, lua_upvalueindex(1)) {
            Some(general) if options.iter().all(|option| b"Slnut".contains(option)) => {
                general(state)
            }
            _ => ffi::luaL_argerror(state, last, c"only names and lines are given".as_ptr()),
        }
    }
}

/// `divert(general, key, count)` gives a function that calls `general`, unless one of its first
/// `count` arguments, one or two, has a metatable with a function under `key`.
unsafe extern "C-unwind" fn divert(state: *mut lua_State) -> c_int {
    // SAFETY: a C function has room, and this one holds nothing to drop. The two values are the
    // upvalues that `diverted` expects.
    unsafe {
        let has_two = ffi::luaL_checkinteger(state, 3) == 2;
        let is_bare =
            ffi::lua_iscfunction(state, 1) != 0 && ffi::lua_getupvalue(state, 1, 1).is_null();
        ffi::lua_settop(state, 2);
        let function: lua_CFunction = match (has_two, is_bare) {
            (false, false) => diverted::<1, false>,
            (false, true) => diverted::<1, true>,
            (true, false) => diverted::<2, false>,
            (true, true) => diverted::<2, true>,
        };
        ffi::lua_pushcclosure(state, function, 2);
    }
    1
}

unsafe extern "C-unwind" fn diverted<const COUNT: c_int, const BARE: bool>(
    state: *mut lua_State,
) -> c_int {
    // SAFETY: a C function has room, and this one holds nothing to drop. A C function without
    // upvalues, as the first upvalue is if `BARE`, cannot tell this frame from its own.
    unsafe {
        let top = ffi::lua_gettop(state);
        for position in 1..=COUNT.min(top) {
            if ffi::lua_getmetatable(state, position) != 0 {
                ffi::lua_pushvalue(state, lua_upvalueindex(2));
                if ffi::lua_rawget(state, -2) == ffi::LUA_TFUNCTION {
                    ffi::lua_replace(state, -2);
                    return call_with_arguments(state);
                }
                ffi::lua_settop(state, top);
            }
        }
        if BARE && let Some(general) = ffi::lua_tocfunction(state, lua_upvalueindex(1)) {
            return general(state);
        }
        ffi::lua_pushvalue(state, lua_upvalueindex(1));
        call_with_arguments(state)
    }
}

/// Calls the value on top with all the others, and gives the number of its results.
///
/// # Safety
/// `state` is running a C function that holds nothing to drop, and has pushed a value.
unsafe fn call_with_arguments(state: *mut lua_State) -> c_int {
    // SAFETY: an error jumps over no destructor.
    unsafe {
        ffi::lua_insert(state, 1);
        ffi::lua_call(state, ffi::lua_gettop(state) - 1, ffi::LUA_MULTRET);
        ffi::lua_gettop(state)
    }
}

/// `front(original, prepare)` gives a function that does `original(prepare(...))`, or nil unless
/// `original` is a C function with few upvalues.
unsafe extern "C-unwind" fn front(state: *mut lua_State) -> c_int {
    // SAFETY: a C function has room, and this one holds nothing to drop. The values are the
    // upvalues that `prepared` expects.
    unsafe {
        ffi::lua_settop(state, 2);
        if backend::IS_JIT
            || ffi::lua_iscfunction(state, 1) == 0
            || !ffi::lua_getupvalue(state, 1, MOST_UPVALUES + 1).is_null()
        {
            return 0;
        }
        for position in 1..=MOST_UPVALUES {
            if ffi::lua_getupvalue(state, 1, position).is_null() {
                ffi::lua_pushnil(state);
            }
        }
        ffi::lua_pushvalue(state, 1);
        ffi::lua_pushvalue(state, 2);
        ffi::lua_pushcclosure(state, prepared, MOST_UPVALUES + 2);
    }
    1
}

/// Its upvalues are those of a C function, then that function, and then the one that prepares.
unsafe extern "C-unwind" fn prepared(state: *mut lua_State) -> c_int {
    // SAFETY: this function holds nothing to drop. The original finds its own upvalues in their
    // places, and as much room as any C function, so it cannot tell this frame from its own.
    unsafe {
        ffi::lua_pushvalue(state, lua_upvalueindex(MOST_UPVALUES + 2));
        call_with_arguments(state);
        ffi::luaL_checkstack(state, ffi::LUA_MINSTACK, std::ptr::null());
        match ffi::lua_tocfunction(state, lua_upvalueindex(MOST_UPVALUES + 1)) {
            Some(original) => original(state),
            None => 0,
        }
    }
}

/// `shield(body)` gives a C function that calls `body`.
unsafe extern "C-unwind" fn shield(state: *mut lua_State) -> c_int {
    unsafe extern "C-unwind" fn shielded(state: *mut lua_State) -> c_int {
        // SAFETY: a C function has room, and this one holds nothing to drop.
        unsafe {
            ffi::lua_pushvalue(state, lua_upvalueindex(1));
            call_with_arguments(state)
        }
    }
    // SAFETY: the one value is the upvalue.
    unsafe {
        ffi::lua_settop(state, 1);
        ffi::lua_pushcclosure(state, shielded, 1);
    }
    1
}

/// `move_to_end(list, position)` moves one item of a table's sequence behind all the others.
///
/// LuaJIT's `table.remove` is written in Lua, so its shifting would count as a script's instructions.
unsafe extern "C-unwind" fn move_to_end(state: *mut lua_State) -> c_int {
    // SAFETY: a C function has room, this one holds nothing to drop, and the first value is a table.
    unsafe {
        ffi::luaL_checktype(state, 1, ffi::LUA_TTABLE);
        let position = ffi::luaL_checkinteger(state, 2);
        let last = ffi::lua_rawlen(state, 1) as ffi::lua_Integer;
        if (1..last).contains(&position) {
            ffi::lua_rawgeti(state, 1, position);
            backend::shift_down(state, position, last);
            ffi::lua_rawseti(state, 1, last);
        }
    }
    0
}

/// Whether the function at a level is Overlua's own Lua.
///
/// # Safety
/// `state` is running a C function.
unsafe fn is_own(state: *mut lua_State, level: c_int) -> bool {
    // SAFETY: a zeroed record is valid, neither call raises, and the source is a C string that
    // lives as long as its function, which is running.
    unsafe {
        let mut record: ffi::lua_Debug = std::mem::zeroed();
        level < MOST_LEVELS
            && ffi::lua_getstack(state, level, &mut record) != 0
            && ffi::lua_getinfo(state, c"S".as_ptr(), &mut record) != 0
            && CStr::from_ptr(record.source).to_bytes().starts_with(b"=[overlua")
    }
}

/// Lua's `error`, except that a script's levels do not count the frames of Overlua's own Lua.
unsafe extern "C-unwind" fn raise(state: *mut lua_State) -> c_int {
    // SAFETY: this is a C function that holds nothing to drop.
    unsafe {
        let mut level = ffi::luaL_optinteger(state, 2, 1).clamp(0, 1 << 30) as c_int;
        if level > 1 && !is_own(state, 1) {
            let mut at = 2;
            while at <= level.min(MOST_LEVELS) {
                level += c_int::from(is_own(state, at));
                at += 1;
            }
        }
        raise_at(state, level)
    }
}

/// `fail(message)` raises an error at the nearest caller that is not Overlua's own Lua.
unsafe extern "C-unwind" fn fail(state: *mut lua_State) -> c_int {
    // SAFETY: this is a C function that holds nothing to drop.
    unsafe {
        let mut level = 1;
        while is_own(state, level) {
            level += 1;
        }
        raise_at(state, level)
    }
}

/// Raises the first argument, with the place of a level in front if it is text.
///
/// # Safety
/// `state` is running a C function that holds nothing to drop.
unsafe fn raise_at(state: *mut lua_State, level: c_int) -> c_int {
    // SAFETY: a C function has room, and an error jumps over no destructor.
    unsafe {
        ffi::lua_settop(state, 1);
        let kind = ffi::lua_type(state, 1);
        if level > 0 && (kind == ffi::LUA_TSTRING || backend::IS_JIT && kind == ffi::LUA_TNUMBER) {
            ffi::luaL_where(state, level);
            ffi::lua_insert(state, 1);
            ffi::lua_concat(state, 2);
        }
        ffi::lua_error(state)
    }
}
