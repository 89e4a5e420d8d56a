//! Reading and changing running functions, for a debugger.

use std::ffi::{CStr, c_char, c_int};
use std::ops::Range;

use mlua::ffi::{self, lua_Debug, lua_State};
use mlua::{FromLua, Function, Thread, Value};
use overlua_reflect::__private::ErrorExt;
use overlua_reflect::{Error, ErrorKind, Result, World};

use super::gate::take_world;
use super::{OrError, Part, Stack, Vm, backend, error_value, from_upvalue, is_own_chunk, raw};

/// Where a running function is written.
pub(crate) struct Span<'a> {
    record: &'a lua_Debug,
}

impl Span<'_> {
    pub(crate) fn is_native(&self) -> bool {
        self.record.linedefined < 0
    }

    /// Its lines, with those of the functions inside it. A file has them all, and C has none.
    pub(crate) fn lines(&self) -> Range<u32> {
        line_range((self.record.linedefined, self.record.lastlinedefined))
    }

    pub(crate) fn chunk(&self) -> &[u8] {
        // SAFETY: the source is a C string that lives as long as its function, which is running.
        unsafe { CStr::from_ptr(self.record.source).to_bytes() }
    }
}

#[inline]
fn line_range((first, last): (c_int, c_int)) -> Range<u32> {
    match u32::try_from(first) {
        Ok(0) => 0..u32::MAX,
        Ok(first) => first..last.unsigned_abs() + 1,
        Err(_) => 0..0,
    }
}

/// What a Lua thread is doing.
#[derive(PartialEq, Eq)]
pub(crate) enum Activity {
    /// It is running, or waits for a coroutine that it has resumed.
    Active,
    Suspended,
    /// It has no running function.
    Idle,
}

/// One call on some thread. It can outlast that call, and its methods then fail.
pub(crate) struct Frame {
    thread: Thread,
    /// Its place from the bottom of the stack, from 1 up, which further calls do not change.
    pub(crate) height: c_int,
    pub(crate) function: Function,
    pub(crate) chunk: Vec<u8>,
    pub(crate) line: u32,
    /// What its caller calls it.
    pub(crate) name: Option<String>,
    pub(crate) is_native: bool,
}

/// Where a frame has a variable.
#[derive(Clone, Copy)]
pub(crate) enum Variable {
    /// From 1 up for locals, and from -1 down for the values of `...`.
    Local(c_int),
    Upvalue(u8),
}

/// # Safety
/// `state` is a live thread.
unsafe fn record_at(state: *mut lua_State, level: c_int) -> Option<lua_Debug> {
    // SAFETY: a zeroed record is valid, and the call does not raise.
    unsafe {
        let mut record = std::mem::zeroed();
        (level >= 0 && ffi::lua_getstack(state, level, &mut record) != 0).then_some(record)
    }
}

/// How many functions are running on a thread.
///
/// # Safety
/// `state` is a live thread.
unsafe fn height_of(state: *mut lua_State) -> c_int {
    // SAFETY: the thread is alive.
    let has = |level| unsafe { record_at(state, level) }.is_some();
    let mut high = 1;
    while has(high) {
        high *= 2;
    }
    let mut low = 0;
    while low < high {
        let middle = low.midpoint(high);
        if has(middle) { low = middle + 1 } else { high = middle }
    }
    low
}

/// # Safety
/// `text` is null or a C string.
unsafe fn copy(text: *const c_char) -> Option<String> {
    // SAFETY: what is not null is a C string.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned())
}

fn invalid(message: &str) -> Error {
    Error::new(ErrorKind::Invalid, message)
}

impl Stack<'_> {
    /// Shows `visit` the function at a level. In a hook, the running function is at level zero.
    #[inline]
    pub(crate) fn span_at<R>(self, level: c_int, visit: impl FnOnce(&Span<'_>) -> R) -> Option<R> {
        // SAFETY: the thread is alive, and this option cannot raise.
        unsafe {
            let mut record = record_at(self.state(), level)?;
            ffi::lua_getinfo(self.state(), c"S".as_ptr(), &mut record);
            Some(visit(&Span { record: &record }))
        }
    }

    /// The [lines](Span::lines) of the function at level zero, which are quicker to get than its span.
    #[inline]
    pub(crate) fn running_lines(self) -> Range<u32> {
        // SAFETY: the thread is alive.
        line_range(unsafe { raw::running_lines(self.state()) })
    }

    /// How many functions are running on this thread.
    pub(crate) fn height(self) -> c_int {
        // SAFETY: the thread is alive.
        unsafe { height_of(self.state()) }
    }

    /// The address of the function at level zero, or zero.
    pub(crate) fn running_function(self) -> usize {
        let _mark = self.mark();
        // SAFETY: the thread is alive, there is room, and this option cannot raise.
        unsafe {
            let record = record_at(self.state(), 0).filter(|_| self.reserve(1).is_ok());
            let Some(mut record) = record else { return 0 };
            ffi::lua_getinfo(self.state(), c"f".as_ptr(), &mut record);
        }
        self.address(self.top())
    }

    /// Whether the hook has line events on this thread.
    #[inline]
    pub(crate) fn has_line_events(self) -> bool {
        // SAFETY: the thread is alive.
        unsafe { ffi::lua_gethookmask(self.state()) & ffi::LUA_MASKLINE != 0 }
    }

    pub(crate) fn thread(self) -> Result<Thread> {
        // SAFETY: the thread is alive, and pushing it cannot raise.
        unsafe { self.vm().take_from(self.state(), |state| _ = ffi::lua_pushthread(state)) }
    }

    /// Takes the world back inside a hook or a message handler. It fails if the world is not lent.
    pub(crate) fn with_world<R>(self, body: impl FnOnce(&mut World) -> Result<R>) -> Result<R> {
        take_world(self.vm(), self.state(), body)
    }
}

impl Vm {
    /// The value that `push` pushes on a thread, or nil if it pushes none.
    ///
    /// # Safety
    /// `state` is a live thread of this Lua. `push` pushes at most one value, and does not raise.
    unsafe fn take_from<T: FromLua>(
        &self,
        state: *mut lua_State,
        push: impl FnOnce(*mut lua_State),
    ) -> Result<T> {
        let own = self.raw_stack();
        let mark = own.mark();
        own.reserve(1)?;
        // SAFETY: a thread that is not running may have a value on top for a moment, as Lua's own
        // `debug` library has it. Both threads have room, so the move cannot raise.
        unsafe {
            let other = Stack::new(self, state);
            other.reserve(1)?;
            let before = other.top();
            push(state);
            ffi::lua_xmove(state, own.state(), other.top() - before);
        }
        T::from_lua(own.value(mark.top() + 1)?, &self.lua()).or_error()
    }

    pub(crate) fn activity(&self, thread: &Thread) -> Activity {
        // SAFETY: the handle keeps the thread alive, and its Lua is open while this `Vm` runs.
        unsafe {
            match ffi::lua_status(thread.state()) {
                ffi::LUA_YIELD => Activity::Suspended,
                ffi::LUA_OK if record_at(thread.state(), 0).is_some() => Activity::Active,
                _ => Activity::Idle,
            }
        }
    }

    /// The innermost calls on one of this Lua's threads, from the inside out.
    pub(crate) fn frames(&self, thread: &Thread, most: c_int) -> Result<Vec<Frame>> {
        let state = thread.state();
        let mut frames = Vec::new();
        // SAFETY: the handle keeps the thread alive. These options cannot raise, and `f` pushes one
        // value. The strings are copied before anything else can run.
        unsafe {
            let height = height_of(state);
            for level in 0..most {
                let Some(mut record) = record_at(state, level) else { break };
                ffi::lua_getinfo(state, c"Sln".as_ptr(), &mut record);
                let span = Span { record: &record };
                frames.push(Frame {
                    thread: thread.clone(),
                    height: height - level,
                    chunk: span.chunk().into(),
                    is_native: span.is_native(),
                    line: record.currentline.max(0).unsigned_abs(),
                    name: copy(record.name),
                    function: self.take_from(state, |state| {
                        ffi::lua_getinfo(state, c"f".as_ptr(), &mut record);
                    })?,
                });
            }
        }
        Ok(frames)
    }

    /// `run(f, ...)` calls `f` on a new thread, and gives true and its results, or false and its
    /// error. The hook runs on that thread, even if `run` is called inside the hook.
    pub(crate) fn thread_runner(&self) -> Result<Function> {
        // SAFETY: the upvalue is the `Vm`, and the function takes any arguments.
        unsafe { self.c_closure(run_on_new_thread, [self.as_upvalue()]) }
    }

    /// The error that a raised value stands for.
    pub(crate) fn error_of(&self, raised: Value) -> Error {
        error_value::from_value(raised)
    }
}

impl Frame {
    /// Whether it runs a script's function, and not C or Overlua's own Lua.
    pub(crate) fn is_script(&self) -> bool {
        !self.is_native && !is_own_chunk(&self.chunk)
    }

    /// Its record, which is good until other code runs. Only a script's frame has one.
    fn record(&self) -> Result<lua_Debug> {
        let state = self.thread.state();
        let gone = || invalid("this function has returned");
        // SAFETY: the handle keeps the thread alive, `f` has room, and nothing here raises.
        unsafe {
            let mut record = record_at(state, height_of(state) - self.height).ok_or_else(gone)?;
            if !self.is_script() || !super::raw::reserve(state, 3) {
                return Err(gone());
            }
            ffi::lua_getinfo(state, c"f".as_ptr(), &mut record);
            let is_same = ffi::lua_topointer(state, -1) == self.function.to_pointer();
            ffi::lua_pop(state, 1);
            if is_same { Ok(record) } else { Err(gone()) }
        }
    }

    fn local_name(&self, record: &lua_Debug, position: c_int) -> Option<String> {
        // SAFETY: `record` has made room, and a local that has a name has been pushed.
        unsafe {
            let name = copy(ffi::lua_getlocal(self.thread.state(), record, position))?;
            ffi::lua_pop(self.thread.state(), 1);
            Some(name)
        }
    }

    /// The locals that are in scope, oldest first, without Lua's hidden ones.
    pub(crate) fn locals(&self) -> Result<Vec<(String, Variable)>> {
        let record = self.record()?;
        let all = (1..).map_while(|at| Some((self.local_name(&record, at)?, Variable::Local(at))));
        Ok(all.filter(|(name, _)| !name.starts_with('(')).collect())
    }

    /// The values of `...`.
    pub(crate) fn varargs(&self) -> Result<Vec<Variable>> {
        let record = self.record()?;
        let all = (1..).map_while(|at| self.local_name(&record, -at).map(|_| Variable::Local(-at)));
        Ok(all.collect())
    }

    pub(crate) fn upvalues(&self, vm: &Vm) -> Result<Vec<(String, Variable)>> {
        self.record()?;
        let all = vm.upvalues(&self.function)?.into_iter().zip(1..=u8::MAX);
        Ok(all.map(|((name, _), at)| (name, Variable::Upvalue(at))).collect())
    }

    pub(crate) fn get(&self, vm: &Vm, variable: Variable) -> Result<Value> {
        let mut record = self.record()?;
        // SAFETY: the record is fresh, and `record` has made room for two values. Neither call
        // raises, and each branch leaves at most one value.
        unsafe {
            vm.take_from(self.thread.state(), |state| match variable {
                Variable::Local(at) => _ = ffi::lua_getlocal(state, &record, at),
                Variable::Upvalue(at) => {
                    ffi::lua_getinfo(state, c"f".as_ptr(), &mut record);
                    let is_there = !ffi::lua_getupvalue(state, -1, at.into()).is_null();
                    ffi::lua_remove(state, if is_there { -2 } else { -1 });
                }
            })
        }
    }

    pub(crate) fn set(&self, vm: &Vm, variable: Variable, value: &Value) -> Result<()> {
        if backend::TRUSTS_CONSTANTS && self.may_be_constant(variable)? {
            let old = self.get(vm, variable)?;
            let is_trusted = matches!(old, Value::Integer(_) | Value::Number(_) | Value::Table(_));
            if is_trusted && old.type_name() != value.type_name() {
                let kind = old.type_name();
                return Err(invalid(&format!(
                    "on Lua 5.5 this variable must keep its type, {kind}"
                )));
            }
        }
        let at = match variable {
            Variable::Upvalue(at) => return vm.set_upvalue(&self.function, at, value),
            Variable::Local(at) => at,
        };
        let own = vm.raw_stack();
        let _mark = own.mark();
        own.push_value(value)?;
        let record = self.record()?;
        if self.local_name(&record, at).is_none_or(|name| at > 0 && name.starts_with('(')) {
            return Err(invalid("this variable is out of scope"));
        }
        // SAFETY: the record is fresh, and there is room. The local exists, so the call pops the
        // value. It is none of Lua's hidden ones, and keeps its type if Lua relies on that.
        unsafe {
            ffi::lua_xmove(own.state(), self.thread.state(), 1);
            ffi::lua_setlocal(self.thread.state(), &record, at);
        }
        Ok(())
    }

    /// Whether a variable may be that of a loop, or the table of `...`. An upvalue does not tell.
    fn may_be_constant(&self, variable: Variable) -> Result<bool> {
        let Variable::Local(at) = variable else { return Ok(true) };
        let is_varargs = backend::varargs_position(&self.function) == Some(at);
        let before = (at > 1).then(|| self.record().map(|record| self.local_name(&record, at - 1)));
        Ok(is_varargs || before.transpose()?.flatten().is_some_and(|name| name.starts_with('(')))
    }
}

unsafe extern "C-unwind" fn run_on_new_thread(state: *mut lua_State) -> c_int {
    // SAFETY: the upvalue is the `Vm`, and this function holds nothing to drop. The new thread
    // stays on the stack, and each move comes after a check for room.
    unsafe {
        ffi::luaL_checktype(state, 1, ffi::LUA_TFUNCTION);
        let given = ffi::lua_gettop(state);
        let thread = ffi::lua_newthread(state);
        ffi::lua_insert(state, 1);
        if ffi::lua_checkstack(thread, given + 1) == 0 {
            return 0;
        }
        ffi::lua_xmove(state, thread, given);
        from_upvalue::<Vm>(state, 1).hook.watch_new(thread);
        let (status, count) = backend::resume_with_hooks(state, thread, given - 1);
        ffi::lua_pushboolean(state, (status == ffi::LUA_OK).into());
        if status == ffi::LUA_YIELD {
            ffi::lua_pushstring(state, c"an evaluation cannot yield".as_ptr());
            return 2;
        }
        let count = if status == ffi::LUA_OK { count } else { 1 };
        ffi::luaL_checkstack(state, count + 1, c"too many results".as_ptr());
        ffi::lua_xmove(thread, state, count);
        count + 1
    }
}
