//! The Lua stack of one call, and the operations that are safe on it.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::rc::Rc;

use mlua::ffi::{self, lua_State};
use mlua::{FromLuaMulti, IntoLua, IntoLuaMulti, LightUserData, Lua, Thread, Value, WeakLua};
use overlua_reflect::Result;

use super::raw::{self, Held, Peek, RegistryTable};
use super::{Anchor, OrError, Part, Vm, backend, from_upvalue, out_of_memory};

/// Runs raw operations in a protected call, whose stack starts with `arguments` and has room for
/// `LUA_MINSTACK` more. What `work` leaves there is the result.
///
/// `Lua::exec_raw` does the same, but aborts the process if a host's hook or callback panics under
/// it. Here such a panic resumes in the caller.
///
/// # Safety
/// `work` is sound for that stack, and does not panic. It is `Copy`, so an error jumps over no
/// destructor.
pub(super) unsafe fn with_c_api<R: FromLuaMulti, F: Fn(*mut lua_State) + Copy>(
    lua: &Lua,
    arguments: impl IntoLuaMulti,
    work: F,
) -> Result<R> {
    unsafe extern "C-unwind" fn run<F: Fn(*mut lua_State)>(state: *mut lua_State) -> c_int {
        // SAFETY: only `with_c_api` has this function, and passes its live closure first.
        unsafe {
            let work = ffi::lua_touserdata(state, 1).cast::<F>();
            ffi::lua_remove(state, 1);
            (*work)(state);
            ffi::lua_gettop(state)
        }
    }
    // SAFETY: the function is called once, just below, and no script gets hold of it.
    let function = unsafe { lua.create_c_function(run::<F>) }.or_error()?;
    function.call((LightUserData((&raw const work).cast_mut().cast()), arguments)).or_error()
}

/// A thread that never runs. Its stack always has room, for work that must not fail.
pub(super) struct IdleThread {
    thread: Thread,
    lua: WeakLua,
}

impl IdleThread {
    pub(super) fn new(lua: &Lua) -> Result<Rc<Self>> {
        let body = lua.create_function(|_, ()| Ok(())).or_error()?;
        Ok(Rc::new(Self { thread: lua.create_thread(body).or_error()?, lua: lua.weak() }))
    }

    #[inline(always)]
    pub(super) fn state(&self) -> *mut lua_State {
        self.thread.state()
    }

    /// See [`Vm::infallibly`].
    ///
    /// # Safety
    /// `work` neither raises an error nor allocates Lua memory.
    #[inline(always)]
    pub(super) unsafe fn run(&self, work: impl FnOnce(*mut lua_State)) {
        if let Some(_open) = self.lua.try_upgrade() {
            let state = self.state();
            // SAFETY: the thread is anchored, and has the `LUA_MINSTACK` slots it started with.
            unsafe {
                let top = raw::top(state);
                work(state);
                raw::truncate(state, top);
            }
        }
    }
}

/// What a [`Vm`] makes at its start, so that a protected call needs no allocation.
pub(super) struct Prepared {
    /// What [`protected`] runs next. Pushing it as a light userdata could raise on LuaJIT.
    work: Cell<*const Work>,
    /// Two C functions, which the registry keeps for good.
    pub(super) message_handler: Cell<Held>,
    protector: Cell<Held>,
    pub(super) registry: RegistryTable,
}

impl Prepared {
    pub(super) fn new(lua: &Lua) -> Self {
        Self {
            work: Cell::new(std::ptr::null()),
            message_handler: Cell::new(Held::NIL),
            protector: Cell::new(Held::NIL),
            // SAFETY: the state is valid, and the registry is a table that lives as long as it.
            registry: unsafe { RegistryTable::new(lua.state(), ffi::LUA_REGISTRYINDEX) },
        }
    }

    /// Makes the two C functions, which point at `vm`.
    pub(super) fn finish(&self, vm: &Vm) -> Result<()> {
        let keep = |function: mlua::Function, cell: &Cell<Held>| {
            // SAFETY: the stack has the function, and room.
            unsafe {
                with_c_api(&vm.lua(), function, |state| {
                    ffi::lua_pushvalue(state, 1);
                    cell.set(Held::new(state, 1, ffi::luaL_ref(state, ffi::LUA_REGISTRYINDEX)));
                })
            }
        };
        // SAFETY: the upvalue is the `Vm`, and only `Stack::protect` calls the function.
        keep(unsafe { vm.c_closure(protected, [vm.as_upvalue()]) }?, &self.protector)?;
        keep(super::message_handler(vm)?, &self.message_handler)
    }
}

/// A closure for [`protected`] to run.
struct Work {
    run: unsafe fn(*const c_void, *mut lua_State),
    closure: *const c_void,
}

unsafe extern "C-unwind" fn protected(state: *mut lua_State) -> c_int {
    // SAFETY: only `Stack::protect` calls this, while the `Vm` has its live `Work`.
    unsafe {
        let work = from_upvalue::<Vm>(state, 1).prepared.work.get();
        ((*work).run)((*work).closure, state);
        ffi::lua_gettop(state)
    }
}

/// The stack of the C function that is running, or of an idle thread, with the [`Part`] that the
/// code at hand works with.
pub(crate) struct Stack<'a, P = Vm> {
    part: &'a P,
    state: *mut lua_State,
}

impl<P> Clone for Stack<'_, P> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<P> Copy for Stack<'_, P> {}

/// Drops what was pushed since it was made.
pub(crate) struct Mark<'a> {
    stack: Stack<'a>,
    top: c_int,
}

impl Mark<'_> {
    /// How many values the stack had.
    #[inline(always)]
    pub(crate) fn top(&self) -> c_int {
        self.top
    }
}

impl Drop for Mark<'_> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: nothing pops below a mark, and no slot above it is to-be-closed.
        unsafe { raw::truncate(self.stack.state, self.top) }
    }
}

impl<'a, P: Part> Stack<'a, P> {
    /// # Safety
    /// `state` is a thread of the part's Lua that is idle or is running a C function or a hook, and
    /// stays so while the result is in use.
    #[inline(always)]
    pub(crate) unsafe fn new(part: &'a P, state: *mut lua_State) -> Self {
        Self { part, state }
    }

    #[inline(always)]
    pub(crate) fn part(self) -> &'a P {
        self.part
    }

    #[inline(always)]
    pub(crate) fn vm(self) -> &'a Vm {
        self.part.vm()
    }

    /// The same stack, for code that knows only the [`Vm`].
    #[inline(always)]
    pub(crate) fn of_vm(self) -> Stack<'a> {
        Stack { part: self.vm(), state: self.state }
    }

    /// The same stack, with another part of the same `Vm`.
    pub(crate) fn of_part<Q: Part>(self, part: &'a Q) -> Stack<'a, Q> {
        assert!(std::ptr::eq(self.vm(), part.vm()), "a stack stays with its own `Vm`");
        // SAFETY: the thread is one of that `Vm`'s, and is as usable as it is through `self`.
        unsafe { Stack::new(part, self.state) }
    }

    #[inline(always)]
    pub(crate) fn state(self) -> *mut lua_State {
        self.state
    }

    /// Tells this stack's thread apart from all others that are alive.
    pub(crate) fn thread_address(self) -> usize {
        self.state.addr()
    }

    #[inline]
    pub(crate) fn top(self) -> c_int {
        // SAFETY: the state is valid.
        unsafe { raw::top(self.state) }
    }

    #[inline]
    pub(crate) fn mark(self) -> Mark<'a> {
        Mark { stack: self.of_vm(), top: self.top() }
    }

    /// A mark for when the stack had `top` values.
    ///
    /// # Safety
    /// When the mark drops, the stack has at least `top` values, and none above them is in use.
    #[inline]
    pub(crate) unsafe fn mark_at(self, top: u8) -> Mark<'a> {
        Mark { stack: self.of_vm(), top: top.into() }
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
        let prepared = &self.vm().prepared;
        let work = Work { run: run::<F>, closure: (&raw const work).cast() };
        // A finalizer may come here again before the call begins.
        let outer = prepared.work.replace(&raw const work);
        // SAFETY: there is room, and nothing outside the protected call can raise.
        unsafe {
            prepared.protector.get().push(self.state);
            if arguments > 0 {
                ffi::lua_insert(self.state, -(arguments + 1));
            }
            let status = ffi::lua_pcall(self.state, arguments, ffi::LUA_MULTRET, 0);
            prepared.work.set(outer);
            if status == ffi::LUA_OK {
                return Ok(());
            }
            ffi::lua_pop(self.state, 1);
        }
        Err(out_of_memory())
    }

    #[inline]
    pub(crate) fn push_anchor(self, anchor: &Anchor) -> Result<()> {
        self.reserve(1)?;
        assert!(anchor.is_of(self.vm()), "an anchor of other scripts");
        // SAFETY: there is room, and the anchor is of this stack's Lua.
        unsafe { anchor.push_on(self.state) };
        Ok(())
    }

    pub(crate) fn push_bool(self, value: bool) -> Result<()> {
        self.reserve(1)?;
        // SAFETY: there is room.
        unsafe { raw::push_bool(self.state, value) };
        Ok(())
    }

    pub(crate) fn push_bytes(self, bytes: &[u8]) -> Result<()> {
        self.reserve(2)?;
        // SAFETY: there is room. The bytes are borrowed, so a finalizer that runs cannot change them.
        unsafe {
            self.protect(0, |state| {
                ffi::lua_pushlstring(state, bytes.as_ptr().cast(), bytes.len());
            })
        }
    }

    /// Pushes a value of `mlua`'s.
    pub(crate) fn push_value(self, value: impl IntoLua) -> Result<()> {
        let lua = self.vm().lua();
        let value = value.into_lua(&lua).or_error()?;
        self.reserve(3)?;
        lua.exec_raw_lua(|raw| {
            // SAFETY: `mlua` pushes on its own current thread, which has room. A move between
            // threads of one state cannot raise, and to the same thread it does nothing.
            unsafe {
                Stack::new(self.part, raw.state()).reserve(3)?;
                raw.push_value(&value).or_error()?;
                ffi::lua_xmove(raw.state(), self.state, 1);
            }
            Ok(())
        })
    }

    /// Pushes what `table` has under the key at an index from one up to the top, without
    /// metamethods. Returns whether that is anything but nil. The table stays below the value.
    #[inline]
    pub(crate) fn push_field(self, table: &Anchor, key: c_int) -> Result<bool> {
        assert!((1..=self.top()).contains(&key));
        self.reserve(2)?;
        self.push_anchor(table)?;
        // SAFETY: there is room, the key's index is valid, and a raw read of a table does not raise.
        unsafe {
            assert!(raw::table_address(self.state, self.top()) != 0, "the anchor is no table");
            ffi::lua_pushvalue(self.state, key);
            Ok(ffi::lua_rawget(self.state, -2) != ffi::LUA_TNIL)
        }
    }

    /// Pushes the table that the anchored `table` has under a number, if it has one there.
    pub(crate) fn push_subtable(self, table: &Anchor, key: u64) -> Result<bool> {
        self.reserve(2)?;
        self.push_anchor(table)?;
        // SAFETY: there is room, and a raw read of a table cannot raise.
        unsafe {
            assert!(raw::table_address(self.state, self.top()) != 0, "the anchor is no table");
            ffi::lua_pushnumber(self.state, key as ffi::lua_Number);
            let found = ffi::lua_rawget(self.state, -2) == ffi::LUA_TTABLE;
            ffi::lua_replace(self.state, -2);
            ffi::lua_pop(self.state, (!found).into());
            Ok(found)
        }
    }

    /// The value at an index from one up, or nil past the top.
    pub(crate) fn value(self, index: c_int) -> Result<Value> {
        if !self.has(index) {
            return Ok(Value::Nil);
        }
        self.reserve(1)?;
        self.vm().lua().exec_raw_lua(|raw| {
            // SAFETY: `mlua` pops from its own current thread, which gets room first. A move
            // between threads of one state cannot raise, and to the same thread it does nothing.
            unsafe {
                let current = Stack::new(self.part, raw.state());
                let _mark = current.mark();
                current.reserve(3)?;
                ffi::lua_pushvalue(self.state, index);
                ffi::lua_xmove(self.state, raw.state(), 1);
                // `pop_value` would panic once `mlua` has no room for another reference.
                raw.pop().or_error()
            }
        })
    }

    #[inline]
    fn has(self, index: c_int) -> bool {
        (1..=self.top()).contains(&index)
    }

    /// The number at an index from one up, if that is one.
    pub(crate) fn number(self, index: c_int) -> Option<f64> {
        // SAFETY: the index is valid.
        match self.has(index).then(|| unsafe { raw::peek(self.state, index) })? {
            Peek::Int(value) => Some(value as f64),
            Peek::Float(value) => Some(value),
            _ => None,
        }
    }

    /// A copy of the string at an index from one up, if that is one. It works while Lua closes.
    pub(crate) fn text(self, index: c_int) -> Option<String> {
        // SAFETY: the index is valid, and reading a string converts nothing.
        unsafe {
            let is_string = self.has(index) && ffi::lua_type(self.state, index) == ffi::LUA_TSTRING;
            is_string.then(|| String::from_utf8_lossy(self.bytes(index)).into_owned())
        }
    }

    /// # Safety
    /// The value at `index` is a string, and stays there while the result is in use.
    #[inline]
    pub(crate) unsafe fn bytes<'b>(self, index: c_int) -> &'b [u8] {
        // SAFETY: the value is a string.
        unsafe { raw::bytes(self.state, index) }
    }

    /// The address of the value at an index from one up, or zero if it has none.
    #[inline]
    pub(crate) fn address(self, index: c_int) -> usize {
        // SAFETY: the index is valid.
        if self.has(index) { unsafe { ffi::lua_topointer(self.state, index) }.addr() } else { 0 }
    }

    /// Whether the value at an index from one up has this metatable.
    pub(crate) fn has_metatable(self, index: c_int, metatable: &Anchor) -> Result<bool> {
        let is_there = self.has(index);
        let _mark = self.mark();
        self.push_anchor(metatable)?;
        self.reserve(1)?;
        // SAFETY: the index is valid, there is room, and neither call raises.
        Ok(is_there
            && unsafe {
                ffi::lua_getmetatable(self.state, index) != 0
                    && ffi::lua_rawequal(self.state, -1, -2) != 0
            })
    }

    /// The size of Lua's heap in bytes, or `None` inside a finalizer, where no collection can run.
    pub(crate) fn heap_size(self) -> Option<usize> {
        // SAFETY: counting cannot raise. Inside a finalizer it gives -1.
        let is_finalizing = unsafe { ffi::lua_gc(self.state, ffi::LUA_GCCOUNT, 0) } < 0;
        // This asks the allocator, since Lua 5.5 does not count long strings that its library builds.
        self.vm().try_lua().filter(|_| !is_finalizing).map(|lua| lua.used_memory())
    }

    /// Frees all that Lua's collector can.
    pub(crate) fn collect_garbage(self) {
        loop {
            let before = self.heap_size();
            // SAFETY: a collection does not raise, since errors in finalizers become warnings.
            unsafe { ffi::lua_gc(self.state, ffi::LUA_GCCOLLECT, 0) };
            let has_shrunk = |(before, now)| now + (16 << 10) <= before;
            if backend::FREES_IN_ONE_CYCLE || !before.zip(self.heap_size()).is_some_and(has_shrunk)
            {
                break;
            }
        }
    }
}
