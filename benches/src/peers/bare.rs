//! The floor: Lua's C API with no checks. It is sound only for the scripts that the rows run.

use std::ffi::c_int;

use mlua::ffi::{self, lua_State};
use mlua::{Function, Lua, RegistryKey, Table, Value};

use crate::Outcome;

#[repr(C)]
struct Actor {
    health: i32,
    armor: i32,
}

/// A state whose objects have only what one row needs.
pub struct Bare {
    pub lua: Lua,
}

/// # Safety
/// The first argument is an actor.
unsafe fn actor<'a>(state: *mut lua_State) -> &'a mut Actor {
    // SAFETY: as the caller promises.
    unsafe { &mut *ffi::lua_touserdata(state, 1).cast() }
}

unsafe extern "C-unwind" fn heal(state: *mut lua_State) -> c_int {
    // SAFETY: the rows pass an actor and an integer.
    unsafe {
        let (this, amount) = (actor(state), ffi::lua_tointeger(state, 2));
        this.health = this.health.wrapping_add(amount as i32);
        ffi::lua_pushinteger(state, amount);
    }
    1
}

/// Tells the two properties apart by their first letter.
///
/// # Safety
/// The arguments are an actor and the name of a property.
unsafe fn property<'a>(state: *mut lua_State) -> &'a mut i32 {
    // SAFETY: as the caller promises.
    unsafe {
        let this = actor(state);
        if *ffi::lua_tostring(state, 2) as u8 == b'h' { &mut this.health } else { &mut this.armor }
    }
}

unsafe extern "C-unwind" fn index(state: *mut lua_State) -> c_int {
    // SAFETY: the rows read only properties.
    unsafe { ffi::lua_pushinteger(state, (*property(state)).into()) };
    1
}

unsafe extern "C-unwind" fn assign(state: *mut lua_State) -> c_int {
    // SAFETY: the rows write only properties.
    unsafe { *property(state) = ffi::lua_tointeger(state, 3) as i32 };
    0
}

impl Bare {
    pub fn new() -> Self {
        Self { lua: Lua::new() }
    }

    fn function(&self, function: ffi::lua_CFunction) -> Outcome<Function> {
        // SAFETY: the rows call these functions with the arguments that they expect.
        Ok(unsafe { self.lua.create_c_function(function) }?)
    }

    fn userdata(&self, metatable: &Table) -> Outcome<Value> {
        // SAFETY: `exec_raw` protects the calls and gives them the metatable.
        let object = unsafe {
            self.lua.exec_raw(metatable, |state| {
                let place = ffi::lua_newuserdata(state, size_of::<Actor>());
                place.cast::<Actor>().write(Actor { health: 100, armor: 2 });
                ffi::lua_insert(state, -2);
                ffi::lua_setmetatable(state, -2);
            })
        };
        Ok(object?)
    }

    /// Userdata whose `__index` is a table of methods.
    pub fn with_methods(&self, count: u64) -> Outcome<Vec<Value>> {
        let methods = self.lua.create_table_from([("heal", self.function(heal)?)])?;
        let metatable = self.lua.create_table_from([("__index", methods)])?;
        (0..count).map(|_| self.userdata(&metatable)).collect()
    }

    /// Userdata with properties.
    pub fn with_properties(&self, count: u64) -> Outcome<Vec<Value>> {
        let events = [("__index", self.function(index)?), ("__newindex", self.function(assign)?)];
        let metatable = self.lua.create_table_from(events)?;
        (0..count).map(|_| self.userdata(&metatable)).collect()
    }

    /// Plain tables with a script field, whose `__index` is a table of script methods.
    pub fn with_scripts(&self, count: u64) -> Outcome<Vec<Value>> {
        let text = "local class = { __index = { double = function(_, n) return n * 2 end } }
                    return function() return setmetatable({ hits = 0 }, class) end";
        let make: Function = self.lua.load(text).eval()?;
        (0..count).map(|_| Ok(make.call(())?)).collect()
    }

    /// Calls a function that returns its argument under `lua_pcall`, once with each of `count`
    /// objects, and sums the results.
    pub fn echo(self, count: u64) -> Outcome<impl FnMut(i32) -> i32> {
        let function: Function =
            self.lua.load("return function(_, value) return value end").eval()?;
        let function = self.lua.create_registry_value(function)?;
        let keep = |object| self.lua.create_registry_value(object);
        let objects = self.with_scripts(count)?.into_iter().map(keep);
        let objects = objects.collect::<mlua::Result<Vec<_>>>()?;
        let state = self.lua.state();
        Ok(move |value: i32| {
            let _open = &self.lua;
            // SAFETY: the main thread is idle and has room, and the call is protected.
            let call = |object| unsafe {
                let push = |key: &RegistryKey| {
                    ffi::lua_rawgeti(state, ffi::LUA_REGISTRYINDEX, key.id().into())
                };
                push(&function);
                push(object);
                ffi::lua_pushinteger(state, value.into());
                ffi::lua_pcall(state, 2, 1, 0);
                let result = ffi::lua_tointeger(state, -1);
                ffi::lua_pop(state, 1);
                result as i32
            };
            objects.iter().map(call).sum()
        })
    }
}
