//! The Lua stack of one call, and the raw operations that are safe on it.

use std::cell::Cell;
use std::ffi::{c_int, c_void};

use mlua::ffi::{self, lua_State};
use mlua::{Function, IntoLua, Lua, RegistryKey, Table, Thread, Value};
use overlua_reflect::__private::ErrorExt;
use overlua_reflect::{Error, ErrorKind, Result};

use super::failure::{OUT_OF_MEMORY, out_of_memory};
use super::raw::{self, Held, RegistryTable};
use super::{Anchor, OrError, Runtime, backend};

/// Values that a runtime makes at its start, so that using them cannot fail.
pub(super) struct Fixed {
    /// A thread that never runs. Its stack always has room, for work that must not fail.
    scratch: Thread,
    /// What [`protected`] runs next. Pushing it as a light userdata could raise on LuaJIT.
    work: Cell<*const Work>,
    pub(super) out_of_memory: RegistryKey,
    /// Two C functions, which the registry keeps for good.
    pub(super) message_handler: Cell<Held>,
    protector: Cell<Held>,
    registry: RegistryTable,
}

impl Fixed {
    pub(super) fn new(lua: &Lua) -> Result<Self> {
        let mut fits = false;
        // SAFETY: `exec_raw` protects the call, and gives it room.
        unsafe { lua.exec_raw::<()>((), |state| fits = raw::fits(state)) }.or_error()?;
        if !fits {
            let message = "the Lua that is linked is not the one that Overlua was built for";
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        backend::prepare_registry(lua)?;
        super::revived::disarm_errors(lua)?;
        let idle = lua.create_function(|_, ()| Ok(())).or_error()?;
        Ok(Self {
            scratch: lua.create_thread(idle).or_error()?,
            work: Cell::new(std::ptr::null()),
            out_of_memory: lua.create_registry_value(OUT_OF_MEMORY).or_error()?,
            message_handler: Cell::new(Held::NIL),
            protector: Cell::new(Held::NIL),
            // SAFETY: the state is valid.
            registry: unsafe { RegistryTable::new(lua.state()) },
        })
    }
}

impl Runtime {
    pub(super) fn finish_fixed(&self) -> Result<()> {
        let keep = |function: ffi::lua_CFunction| {
            // SAFETY: the first upvalue is the runtime, and only this module and `call` use them.
            let function = unsafe { self.c_closure(function, [self.as_upvalue()]) }?;
            let mut held = Held::NIL;
            // SAFETY: `exec_raw` protects the calls and gives them the function.
            let kept = unsafe {
                self.lua().exec_raw::<()>(function, |state| {
                    ffi::lua_pushvalue(state, 1);
                    held = Held::new(state, 1, ffi::luaL_ref(state, ffi::LUA_REGISTRYINDEX));
                })
            };
            kept.or_error().map(|()| held)
        };
        self.fixed.protector.set(keep(protected)?);
        self.fixed.message_handler.set(keep(super::call::message_handler)?);
        Ok(())
    }

    #[inline(always)]
    pub(crate) fn registry_table(&self) -> RegistryTable {
        self.fixed.registry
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
        // SAFETY: `exec_raw` protects the call and gives it the upvalues.
        unsafe {
            let make = |state| ffi::lua_pushcclosure(state, function, N as c_int);
            self.lua().exec_raw(upvalues, make).or_error()
        }
    }

    /// A userdata without contents. Unlike a table, no script can `rawset` it.
    pub(crate) fn proxy(&self, metatable: &Table) -> Result<Value> {
        metatable.raw_set("__metatable", false).or_error()?;
        // SAFETY: `exec_raw` protects the call and gives it the metatable, with room for more.
        unsafe {
            let make = |state| {
                // With no byte of its own, its address could be that of the next allocation.
                ffi::lua_newuserdata(state, 1);
                ffi::lua_insert(state, -2);
                ffi::lua_setmetatable(state, -2);
            };
            self.lua().exec_raw(metatable, make).or_error()
        }
    }

    /// Two upvalues that give a C closure a variable: the address of a `T`, and the userdata that
    /// it is in.
    pub(crate) fn variable<T: Copy>(&self, first: T) -> Result<[Value; 2]> {
        const { assert!(align_of::<T>() <= align_of::<u64>()) };
        // SAFETY: `exec_raw` protects the call, and Lua aligns a userdata for its own numbers.
        let userdata: Value = unsafe {
            let make = |state| ffi::lua_newuserdata(state, size_of::<T>()).cast::<T>().write(first);
            self.lua().exec_raw((), make).or_error()?
        };
        Ok([raw::pointer(userdata.to_pointer()), userdata])
    }

    /// A table's metatable. `mlua`'s own way panics once it has no room for another reference.
    pub(crate) fn metatable(&self, table: &Table) -> Result<Option<Table>> {
        // SAFETY: `exec_raw` protects the call and gives it the table, with room for more.
        unsafe {
            let read = |state| {
                ffi::lua_getmetatable(state, 1);
                ffi::lua_remove(state, 1);
            };
            self.lua().exec_raw(table, read).or_error()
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
                let found = ffi::lua_rawgeti(state, ffi::LUA_REGISTRYINDEX, table.index());
                if found == ffi::LUA_TTABLE {
                    raw::clear_table(state);
                }
            });
        }
    }

    /// Runs raw operations that must not fail, unless the Lua state is closing. The stack has
    /// room for ten values, and is put back afterwards.
    ///
    /// # Safety
    /// `work` neither raises an error nor allocates Lua memory.
    #[inline(always)]
    pub(crate) unsafe fn infallibly(&self, work: impl FnOnce(*mut lua_State)) {
        if let Some(_open) = self.lua.try_upgrade() {
            let state = self.fixed.scratch.state();
            // SAFETY: the thread is anchored, and has the `LUA_MINSTACK` slots it started with.
            unsafe {
                let top = raw::top(state);
                work(state);
                raw::truncate(state, top);
            }
        }
    }
}

/// The stack of the C function that is running, or of an idle thread.
#[derive(Clone, Copy)]
pub(crate) struct Stack<'a> {
    pub(crate) runtime: &'a Runtime,
    state: *mut lua_State,
}

/// Drops what was pushed since it was made.
pub(crate) struct Mark<'a> {
    stack: Stack<'a>,
    pub(crate) top: c_int,
}

impl Drop for Mark<'_> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: nothing pops below a mark, and no slot above it is to-be-closed.
        unsafe { raw::truncate(self.stack.state, self.top) }
    }
}

/// A closure for [`protected`] to run.
struct Work {
    run: unsafe fn(*const c_void, *mut lua_State),
    closure: *const c_void,
}

unsafe extern "C-unwind" fn protected(state: *mut lua_State) -> c_int {
    // SAFETY: only `Stack::protect` calls this, while the runtime has its live `Work`.
    unsafe {
        let work = Runtime::from_upvalue(state, 1).fixed.work.get();
        ((*work).run)((*work).closure, state);
        ffi::lua_gettop(state)
    }
}

impl<'a> Stack<'a> {
    /// # Safety
    /// `state` is a thread of the runtime's Lua that is idle or is running a C function, and stays
    /// so while the result is in use.
    #[inline]
    pub(crate) unsafe fn new(runtime: &'a Runtime, state: *mut lua_State) -> Self {
        Self { runtime, state }
    }

    #[inline]
    pub(crate) fn state(self) -> *mut lua_State {
        self.state
    }

    #[inline]
    pub(crate) fn top(self) -> c_int {
        // SAFETY: the state is valid.
        unsafe { raw::top(self.state) }
    }

    #[inline]
    pub(crate) fn mark(self) -> Mark<'a> {
        Mark { stack: self, top: self.top() }
    }

    /// A mark for when the stack had `top` values. Nothing above may be in use once it drops.
    #[inline]
    pub(crate) fn mark_at(self, top: u8) -> Mark<'a> {
        Mark { stack: self, top: top.into() }
    }

    /// Whether the caller of the running C function could yield.
    pub(crate) fn can_yield(self) -> bool {
        // SAFETY: the state is valid.
        unsafe { backend::can_yield(self.state) }
    }

    /// Makes room for `count` more values.
    #[inline]
    pub(crate) fn reserve(self, count: usize) -> Result<()> {
        let count = c_int::try_from(count.saturating_add(backend::SPARE_SLOTS))
            .map_err(|_| out_of_memory())?;
        // SAFETY: this call reports failure and never raises.
        if unsafe { raw::reserve(self.state, count) } { Ok(()) } else { Err(out_of_memory()) }
    }

    /// Runs raw operations that may raise. `work` has the top `arguments` values as its own stack,
    /// with room for `LUA_MINSTACK` more, and what it leaves there takes their place. It is `Copy`,
    /// so an error jumps over no destructor.
    ///
    /// # Safety
    /// The stack has the arguments and room for two more values. `work` is sound, does not panic,
    /// and raises only when memory runs out.
    pub(crate) unsafe fn protect<F>(self, arguments: c_int, work: F) -> Result<()>
    where
        F: Fn(*mut lua_State) + Copy,
    {
        unsafe fn run<F: Fn(*mut lua_State)>(closure: *const c_void, state: *mut lua_State) {
            // SAFETY: `protect` pairs this function with its own closure.
            unsafe { (*closure.cast::<F>())(state) }
        }
        let work = Work { run: run::<F>, closure: (&raw const work).cast() };
        // A finalizer may come here again before the call begins.
        let outer = self.runtime.fixed.work.replace(&raw const work);
        // SAFETY: there is room, and nothing outside the protected call can raise.
        unsafe {
            self.runtime.fixed.protector.get().push(self.state);
            if arguments > 0 {
                ffi::lua_insert(self.state, -(arguments + 1));
            }
            let status = ffi::lua_pcall(self.state, arguments, ffi::LUA_MULTRET, 0);
            self.runtime.fixed.work.set(outer);
            if status == ffi::LUA_OK {
                return Ok(());
            }
            ffi::lua_pop(self.state, 1);
        }
        Err(out_of_memory())
    }

    /// Pushes a value of `mlua`'s.
    pub(crate) fn push_value(self, value: impl IntoLua) -> Result<()> {
        let lua = self.runtime.lua();
        let value = value.into_lua(&lua).or_error()?;
        self.reserve(3)?;
        lua.exec_raw_lua(|raw| {
            // SAFETY: `mlua` pushes on its own current thread, which has room. A move between
            // threads of one state cannot raise, and to the same thread it does nothing.
            unsafe {
                Stack::new(self.runtime, raw.state()).reserve(3)?;
                raw.push_value(&value).or_error()?;
                ffi::lua_xmove(raw.state(), self.state, 1);
            }
            Ok::<_, Error>(())
        })
    }

    /// The value at an index from one up, or nil past the top.
    pub(crate) fn value(self, index: c_int) -> Result<Value> {
        if !(1..=self.top()).contains(&index) {
            return Ok(Value::Nil);
        }
        self.reserve(1)?;
        self.runtime.lua().exec_raw_lua(|raw| {
            // SAFETY: as in `push_value`, the other way.
            unsafe {
                let current = Stack::new(self.runtime, raw.state());
                let _mark = current.mark();
                current.reserve(3)?;
                ffi::lua_pushvalue(self.state, index);
                ffi::lua_xmove(self.state, raw.state(), 1);
                // `pop_value` would panic once `mlua` has no room for another reference.
                raw.pop().or_error()
            }
        })
    }
}
