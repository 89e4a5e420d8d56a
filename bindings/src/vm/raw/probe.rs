//! Compares the operations that work in place with the C API, on values of each kind.

use std::ffi::{CStr, c_int};

use mlua::ffi::{self, lua_State};

use super::{Found, RegistryTable, clear_table, look_up, peek, portable, top};

const NAMES: [&CStr; 5] = [c"one", c"two", c"three", c"four", c"five"];

/// # Safety
/// The call is protected, and has room. The layout of a thread has been checked.
pub(super) unsafe fn run(state: *mut lua_State) -> bool {
    // SAFETY: the call is protected and has room, and each step relies only on those before it.
    unsafe {
        if !array_fits(state) || !chains_fit(state) {
            return false;
        }
        ffi::lua_pushnil(state);
        ffi::lua_createtable(state, 0, 0);
        for (position, name) in NAMES.iter().enumerate() {
            ffi::lua_pushlightuserdata(state, std::ptr::without_provenance_mut(position));
            ffi::lua_setfield(state, -2, name.as_ptr());
        }
        ffi::lua_pushcclosure(state, compare, 2);
        ffi::lua_pushinteger(state, -7);
        ffi::lua_pushnumber(state, 0.5);
        ffi::lua_pushboolean(state, 0);
        ffi::lua_pushboolean(state, 1);
        ffi::lua_pushnil(state);
        ffi::lua_createtable(state, 0, 0);
        ffi::lua_call(state, 6, 1);
        ffi::lua_toboolean(state, -1) != 0
    }
}

/// Checks the array part of a table. The registry's own may be too short to show it.
unsafe fn array_fits(state: *mut lua_State) -> bool {
    const SIZE: c_int = 4;
    // SAFETY: there is room, and a position is read in place only after the size has been checked.
    unsafe {
        ffi::lua_createtable(state, SIZE, 0);
        let addresses = [1, 2, 3, SIZE].map(|position| {
            ffi::lua_createtable(state, 0, 0);
            let address = ffi::lua_topointer(state, -1).addr();
            ffi::lua_rawseti(state, -2, position.into());
            address
        });
        let table = RegistryTable::new(state, -1);
        table.address_in_array(SIZE + 1).is_none()
            && (1..).zip(addresses).all(|(at, address)| table.address_in_array(at) == Some(address))
    }
}

/// Checks the link between colliding keys. Hashes differ in each run, but of three keys, two always
/// collide in a table of two nodes.
unsafe fn chains_fit(state: *mut lua_State) -> bool {
    // SAFETY: there is room. The keys stay on the stack, so each keeps its hash.
    unsafe {
        let first = ffi::lua_gettop(state) + 1;
        NAMES[..3].iter().for_each(|name| _ = ffi::lua_pushstring(state, name.as_ptr()));
        let links = [[0, 1], [0, 2], [1, 2]].map(|pair| {
            ffi::lua_createtable(state, 0, 2);
            for key in pair {
                ffi::lua_pushvalue(state, first + key);
                ffi::lua_pushboolean(state, 1);
                ffi::lua_rawset(state, -3);
            }
            RegistryTable::new(state, -1).links_of_pair()
        });
        links.iter().all(Option::is_some) && links.contains(&Some(1))
    }
}

unsafe extern "C-unwind" fn compare(state: *mut lua_State) -> c_int {
    // SAFETY: only `run` calls this, and each step relies only on those before it.
    unsafe {
        let count = ffi::lua_gettop(state);
        let fits = top(state) == count
            && (1..=count).all(|index| peek(state, index) == portable::peek(state, index))
            && NAMES.iter().enumerate().all(|(position, name)| {
                ffi::lua_pushstring(state, name.as_ptr());
                look_up(state, 2, ffi::lua_gettop(state)) == Found::Marker(position)
            })
            && {
                ffi::lua_pushvalue(state, ffi::lua_upvalueindex(2));
                let reference = ffi::luaL_ref(state, ffi::LUA_REGISTRYINDEX);
                let address = RegistryTable::new(state, ffi::LUA_REGISTRYINDEX).push_table(state, reference);
                ffi::luaL_unref(state, ffi::LUA_REGISTRYINDEX, reference);
                address == ffi::lua_topointer(state, ffi::lua_upvalueindex(2)).addr()
            }
            && {
                clear_table(state);
                ffi::lua_pushnil(state);
                ffi::lua_next(state, -2) == 0
            };
        ffi::lua_pushboolean(state, fits.into());
    }
    1
}
