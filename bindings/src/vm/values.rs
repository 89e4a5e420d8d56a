//! Making, keeping and changing Lua values in ways that `mlua` does not offer.

use std::ffi::c_int;

use mlua::ffi::{self, lua_State};
use mlua::{FromLua, FromLuaMulti, Function, IntoLua, IntoLuaMulti, Table, Value};
use once_cell::unsync::OnceCell;
use overlua_reflect::Result;

use super::raw::{self, RegistryTable};
use super::stack::with_c_api;
use super::{Anchor, OrError, Part, Vm};

impl Vm {
    pub(crate) fn table(&self) -> Result<Table> {
        self.lua().create_table().or_error()
    }

    pub(crate) fn anchor(&self, value: impl IntoLua) -> Result<Anchor> {
        let stack = self.raw_stack();
        let _mark = stack.mark();
        stack.push_value(value)?;
        Anchor::new(stack, stack.top())
    }

    /// The anchored value.
    pub(crate) fn fetch<T: FromLua>(&self, anchor: &Anchor) -> Result<T> {
        let stack = self.raw_stack();
        let _mark = stack.mark();
        stack.push_anchor(anchor)?;
        T::from_lua(stack.value(stack.top())?, &self.lua()).or_error()
    }

    /// Runs one of Overlua's own Lua files, which calls no script.
    pub(crate) fn run_own<R: FromLuaMulti>(
        &self,
        text: &str,
        arguments: impl IntoLuaMulti,
    ) -> Result<R> {
        self.lua().load(text).set_name("=[overlua]").call(arguments).or_error()
    }

    /// The table in `cell`, which the first call makes with `mode` as its `__mode`.
    pub(crate) fn weak_table(&self, cell: &OnceCell<Anchor>, mode: &str) -> Result<Table> {
        self.fetch(cell.get_or_try_init(|| self.new_weak_table(mode))?)
    }

    /// An empty table whose `__mode` is `mode`.
    pub(crate) fn new_weak_table(&self, mode: &str) -> Result<Anchor> {
        let table = self.table()?;
        table.set_metatable(Some(self.weak_metatable(mode)?)).or_error()?;
        self.anchor(table)
    }

    pub(crate) fn weak_metatable(&self, mode: &str) -> Result<Table> {
        self.lua().create_table_from([("__mode", mode)]).or_error()
    }

    /// A userdata without contents. Unlike a table, no script can `rawset` it.
    pub(crate) fn proxy(&self, metatable: &Table) -> Result<Value> {
        metatable.raw_set("__metatable", false).or_error()?;
        // SAFETY: the stack has the metatable, and room for more.
        unsafe {
            with_c_api(&self.lua(), metatable, |state| {
                // With no byte of its own, its address could be that of the next allocation.
                ffi::lua_newuserdata(state, 1);
                ffi::lua_insert(state, -2);
                ffi::lua_setmetatable(state, -2);
            })
        }
    }

    /// A value's real metatable, whatever its `__metatable` says. `mlua`'s own way panics once it
    /// has no room for another reference.
    pub(crate) fn metatable(&self, value: impl IntoLua) -> Result<Option<Table>> {
        // SAFETY: the stack has the value, and room for more.
        unsafe {
            with_c_api(&self.lua(), (value,), |state| {
                ffi::lua_getmetatable(state, 1);
                ffi::lua_remove(state, 1);
            })
        }
    }

    /// The name of a function's parameter, counted from one. A C function has none.
    pub(crate) fn parameter_name(
        &self,
        function: &Function,
        position: u8,
    ) -> Result<Option<String>> {
        // SAFETY: the stack has the function on top, and room. Without a record, `lua_getlocal` only
        // reads that function. A name is a C string that lives as long as the function.
        unsafe {
            with_c_api(&self.lua(), function, |state| {
                let name = ffi::lua_getlocal(state, std::ptr::null(), position.into());
                if name.is_null() {
                    ffi::lua_settop(state, 0);
                } else {
                    ffi::lua_pushstring(state, name);
                    ffi::lua_remove(state, 1);
                }
            })
        }
    }

    /// Removes every field of a table, if that is what the anchor holds. It cannot fail.
    pub(crate) fn clear_table(&self, table: &Anchor) {
        if !table.is_of(self) {
            return;
        }
        // SAFETY: there is room, and clearing a table neither raises nor allocates.
        unsafe {
            self.infallibly(|state| {
                table.push_on(state);
                if ffi::lua_type(state, -1) == ffi::LUA_TTABLE {
                    raw::clear_table(state);
                }
            });
        }
    }

    /// The names and values of the upvalues of a function that is written in Lua. Those of a C
    /// function are its secret, so it has none here.
    pub(crate) fn upvalues(&self, function: &Function) -> Result<Vec<(String, Value)>> {
        let mut all = Vec::new();
        for position in 1..=c_int::from(u8::MAX) {
            // SAFETY: the stack has the function, and room. A name is a C string that lives as
            // long as the function.
            let (name, value): (Option<String>, Value) = unsafe {
                with_c_api(&self.lua(), function, |state| {
                    let is_lua = ffi::lua_iscfunction(state, 1) == 0;
                    let name = is_lua.then(|| ffi::lua_getupvalue(state, 1, position));
                    match name.filter(|name| !name.is_null()) {
                        Some(name) => {
                            ffi::lua_pushstring(state, name);
                            ffi::lua_replace(state, 1);
                        }
                        None => ffi::lua_settop(state, 0),
                    }
                })?
            };
            let Some(name) = name else { break };
            all.push((name, value));
        }
        Ok(all)
    }

    /// Sets the upvalue at a position, from 1 up, of a function that is written in Lua.
    pub(crate) fn set_upvalue(&self, function: &Function, position: u8, to: &Value) -> Result<()> {
        // SAFETY: the stack has both values. Any value is fine in an upvalue of a Lua function.
        unsafe {
            with_c_api(&self.lua(), (function, to), |state| {
                if ffi::lua_iscfunction(state, 1) == 0 {
                    ffi::lua_setupvalue(state, 1, position.into());
                }
            })
        }
    }

    /// A function that calls `special` if its first argument is a userdata with `metatable`, and
    /// otherwise `general`, at almost no cost.
    pub(crate) fn choose_by_metatable(
        &self,
        general: Function,
        special: Function,
        metatable: &Table,
    ) -> Result<Function> {
        let info = general.info();
        let is_bare = info.what == "C" && info.num_upvalues == 0;
        let chooser = if is_bare { choose::<true> } else { choose::<false> };
        let upvalues =
            [Value::Function(general), Value::Function(special), Value::Table(metatable.clone())];
        // SAFETY: these are the upvalues that `choose` expects.
        unsafe { self.c_closure(chooser, upvalues) }
    }

    /// Makes a C closure.
    ///
    /// # Safety
    /// `function` is sound for any arguments, given these upvalues.
    pub(crate) unsafe fn c_closure<const N: usize>(
        &self,
        function: ffi::lua_CFunction,
        upvalues: [Value; N],
    ) -> Result<Function> {
        let upvalues = mlua::MultiValue::from_iter(upvalues);
        // SAFETY: the stack has the upvalues.
        unsafe {
            with_c_api(&self.lua(), upvalues, |state| {
                ffi::lua_pushcclosure(state, function, N as c_int);
            })
        }
    }

    /// Two upvalues that give a C closure a variable: the address of a `T`, and the userdata that
    /// it is in.
    pub(crate) fn variable<T: Copy>(&self, first: T) -> Result<[Value; 2]> {
        const { assert!(align_of::<T>() <= align_of::<u64>()) };
        // SAFETY: Lua aligns a userdata for its own numbers.
        let userdata: Value = unsafe {
            with_c_api(&self.lua(), (), |state| {
                ffi::lua_newuserdata(state, size_of::<T>()).cast::<T>().write(first);
            })?
        };
        Ok([raw::pointer(userdata.to_pointer()), userdata])
    }

    #[inline(always)]
    pub(crate) fn registry_table(&self) -> RegistryTable {
        self.prepared.registry
    }

    /// The address of the table that is the first item of `list`, or zero if that is no table. It
    /// changes nothing that running code can see, so a callee of LuaJIT's FFI may use it.
    ///
    /// # Safety
    /// `list` is a table of this Lua state, which is open.
    #[inline(always)]
    pub(crate) unsafe fn address_of_first(&self, list: &Anchor) -> usize {
        // SAFETY: the idle thread has room.
        unsafe { raw::address_of_first(self.idle.state(), list.held()) }
    }

    /// Runs raw operations that must not fail, unless the Lua state is closing. The stack has
    /// room for ten values, and is put back afterwards.
    ///
    /// # Safety
    /// `work` neither raises an error nor allocates Lua memory.
    #[inline(always)]
    pub(crate) unsafe fn infallibly(&self, work: impl FnOnce(*mut lua_State)) {
        // SAFETY: the caller's promise is the one that `run` asks for.
        unsafe { self.idle.run(work) }
    }
}

/// Calls its second upvalue if the first argument has its third as metatable, and else its first,
/// which is a C function without upvalues if `BARE`.
unsafe extern "C-unwind" fn choose<const BARE: bool>(state: *mut lua_State) -> c_int {
    // SAFETY: a C function has room, and this one holds nothing to drop. A C function without
    // upvalues cannot tell this frame from its own.
    unsafe {
        let mut is_special = false;
        if ffi::lua_type(state, 1) == ffi::LUA_TUSERDATA && ffi::lua_getmetatable(state, 1) != 0 {
            is_special = ffi::lua_rawequal(state, -1, ffi::lua_upvalueindex(3)) != 0;
            ffi::lua_pop(state, 1);
        }
        if BARE
            && !is_special
            && let Some(general) = ffi::lua_tocfunction(state, ffi::lua_upvalueindex(1))
        {
            return general(state);
        }
        ffi::lua_pushvalue(state, ffi::lua_upvalueindex(1 + c_int::from(is_special)));
        ffi::lua_insert(state, 1);
        ffi::lua_call(state, ffi::lua_gettop(state) - 1, ffi::LUA_MULTRET);
        ffi::lua_gettop(state)
    }
}
