//! The one owner of Lua's debug hook.
//!
//! A Lua thread has one hook, and `mlua` lets a host set or remove it at any time. Once there is a
//! [`Sampler`], that must not switch the limits off, and the host's hook must not be lost either.
//! So each time that control passes from Rust to Lua, the hook is taken back if it has changed. The
//! host's becomes a guest, which Overlua's hook calls for the events that it has asked for.
//! A debugger and a profiler share the hook as [`HookListener`]s. Once they have left, and if there
//! is no sampler, each thread gets its guest back.
//!
//! Lua runs no hook inside a hook, and that lasts until a protected call catches the hook's error.
//! So confined code must not run between the two: `xpcall` skips its handler for a stop, the body of
//! a wrapped coroutine is a protected call, and `coroutine.close` leaves alone one that has died so.

mod callbacks;

use std::cell::{Cell, OnceCell, RefCell};
use std::ffi::{c_int, c_void};
use std::rc::Weak;
use std::time::Instant;

use mlua::ffi::{self, lua_Debug, lua_State};
use mlua::{Function, LightUserData, Table};
use overlua_reflect::Result;
use rustc_hash::{FxHashMap, FxHashSet};

pub(crate) use callbacks::GUARD_CHUNK;

use self::callbacks::{
    HOOK, HOOK_WITHOUT_C_CALLS, charge, charge_library, cycle_ended, is_ours, is_unhooked, sample,
    watch_thread,
};
use super::listeners::{HookListener, HookMask, ListenerSlot, Listeners};
use super::stack::with_c_api;
use super::{OrError, Part, Restore, Stack, Vm, backend};

/// How many instructions pass between samples. A prime, so that few loops keep step with it.
const INTERVAL: c_int = 997;

/// A change of a thread's events starts its count again, so this many changes bring on a sample.
const CHANGES_PER_SAMPLE: u32 = 128;

/// Its address is the registry key of the [`Vm`] that has the hook.
static OWNER_KEY: u8 = 0;

fn owner_key() -> *const c_void {
    (&raw const OWNER_KEY).cast()
}

/// Looks at running code now and then, and may stop it.
pub(crate) trait Sampler {
    /// Charges `steps` to the running code, which is about to allocate `bytes`. Returns whether
    /// that code must stop, in which case the sampler has called `Failures::stop`.
    fn sample(&self, stack: Stack<'_>, steps: u64, bytes: usize) -> bool;
}

/// A hook that the host has set on one thread.
#[derive(Clone, Copy)]
struct Guest {
    function: ffi::lua_Hook,
    mask: c_int,
    /// After how many instructions it wants a count event, and how many have run since the last.
    count: c_int,
    elapsed: c_int,
}

impl Guest {
    fn counts(&self) -> bool {
        self.mask & ffi::LUA_MASKCOUNT != 0 && self.count > 0
    }
}

/// Who shares Lua's debug hook.
#[derive(Default)]
pub(crate) struct DebugHook {
    /// Whether Overlua has taken the hook. Until then scripts pay nothing for it.
    is_taken: Cell<bool>,
    sampler: OnceCell<Weak<dyn Sampler>>,
    listeners: Listeners,
    /// How many times the listeners have changed a thread's events.
    changes: Cell<u32>,
    /// Whether LuaJIT's compiler is off only for the listeners' sake.
    has_stopped_compiler: Cell<bool>,
    on_compiler_switch: OnceCell<Box<dyn Fn(bool) -> Result<()>>>,
    /// Whether Overlua is running Lua for its own ends, which no script pays for.
    is_paused: Cell<bool>,
    /// When a debugger's evaluation has to end. While there is one, nobody else sees its code run.
    deadline: Cell<Option<Instant>>,
    /// Whether Lua's collector has finished a cycle since that was last asked.
    has_collected: Cell<bool>,
    /// The instructions since the last sample, while a guest's count events come more often.
    unsampled: Cell<c_int>,
    /// By the address of their thread. A thread without an entry has the main thread's.
    guests: RefCell<FxHashMap<usize, Option<Guest>>>,
    main_thread: Cell<usize>,
    /// The addresses of the threads on which the hook may have raised an error, and has not run since.
    unhooked: RefCell<FxHashSet<usize>>,
    /// The function from `coroutines.lua`.
    reach_coroutines: OnceCell<Function>,
}

impl DebugHook {
    /// Wraps the functions that make coroutines, so that a sampler can reach those later.
    pub(crate) fn track_coroutines(&self, vm: &Vm, globals: &Table) -> Result<()> {
        _ = self.reach_coroutines.set(vm.run_own(include_str!("coroutines.lua"), globals)?);
        Ok(())
    }

    /// Takes the hook for good, and has `sampler` look at all Lua code that runs from now on.
    pub(crate) fn start_sampling(&self, vm: &Vm, sampler: Weak<dyn Sampler>) -> Result<()> {
        _ = self.sampler.set(sampler);
        let sentinel = vm.table()?;
        // SAFETY: the finalizer has the `Vm` as its upvalue. The stack has the table, and room.
        unsafe {
            sentinel.raw_set("__gc", vm.c_closure(cycle_ended, [vm.as_upvalue()])?).or_error()?;
            self.update_threads(vm)?;
            with_c_api(&vm.lua(), sentinel, |state| {
                ffi::lua_newuserdata(state, 0);
                ffi::lua_insert(state, 1);
                ffi::lua_setmetatable(state, 1);
                ffi::lua_settop(state, 0);
                backend::prepare_for_sampling(state);
            })
        }
    }

    /// Has `listener` hear these events on every thread, in the place of any other in its slot.
    /// LuaJIT's compiler is off while anyone listens. A listener may call this while it hears.
    pub(crate) fn listen(
        &self,
        vm: &Vm,
        slot: ListenerSlot,
        listener: Weak<dyn HookListener>,
        events: HookMask,
    ) -> Result<()> {
        if !self.listeners.is_any() {
            self.has_stopped_compiler.set(self.switch_compiler(vm, false)?);
        }
        self.listeners.set(slot, Some((listener, events)));
        self.update_threads(vm)
    }

    /// Empties a slot.
    pub(crate) fn stop_listening(&self, vm: &Vm, slot: ListenerSlot) -> Result<()> {
        self.listeners.set(slot, None);
        self.update_threads(vm)?;
        if !self.is_needed() && self.has_stopped_compiler.take() {
            self.switch_compiler(vm, true)?;
        }
        Ok(())
    }

    /// Sets what runs when LuaJIT's compiler is turned off for a listener, or on again.
    pub(crate) fn on_compiler_switch(&self, action: impl Fn(bool) -> Result<()> + 'static) {
        _ = self.on_compiler_switch.set(Box::new(action));
    }

    /// Returns whether the compiler was on.
    fn switch_compiler(&self, vm: &Vm, is_on: bool) -> Result<bool> {
        let was_on = backend::set_compiler(&vm.lua(), is_on)?;
        if was_on != is_on
            && let Some(action) = self.on_compiler_switch.get()
        {
            action(is_on)?;
        }
        Ok(was_on)
    }

    /// Adds events for the debugger on every thread that `listen` reaches within `work`.
    #[cfg(feature = "debug")]
    pub(crate) fn adding<R>(&self, events: HookMask, work: impl FnOnce() -> R) -> R {
        let _adding = Restore::set(&self.listeners.adding, events);
        work()
    }

    /// Stops the Lua that `work` runs after `limit`, in the place of all other limits.
    #[cfg(feature = "debug")]
    pub(crate) fn with_time_limit<R>(
        &self,
        limit: std::time::Duration,
        work: impl FnOnce() -> R,
    ) -> R {
        let _deadline = Restore::set(&self.deadline, Some(Instant::now() + limit));
        work()
    }

    /// Tells the listeners of the error that a message handler has got.
    pub(super) fn tell_error(&self, stack: Stack<'_>) {
        if self.listeners.is_any() && self.is_heard(stack.vm()) {
            self.listeners.tell_error(stack);
        }
    }

    fn is_heard(&self, vm: &Vm) -> bool {
        !self.is_paused.get() && self.deadline.get().is_none() && vm.is_open()
    }

    /// Sets the hook on a thread that has not run yet.
    ///
    /// # Safety
    /// `thread` is alive.
    pub(super) unsafe fn watch_new(&self, thread: *mut lua_State) {
        self.set_unhooked(thread, false);
        // SAFETY: the thread is alive.
        unsafe { self.take(thread, INTERVAL) };
    }

    fn is_needed(&self) -> bool {
        self.sampler.get().is_some() || self.listeners.is_any()
    }

    /// Gives every known thread the hook that is needed now.
    fn update_threads(&self, vm: &Vm) -> Result<()> {
        let owner = LightUserData(std::ptr::from_ref(vm).cast_mut().cast());
        // SAFETY: these functions have the `Vm` as their upvalue. The state owns that, so the key
        // leads to it for as long as any hook is set. The stack has the value, and room.
        unsafe {
            let watch = vm.c_closure(watch_thread, [vm.as_upvalue()])?;
            let is_unhooked = vm.c_closure(is_unhooked, [vm.as_upvalue()])?;
            with_c_api::<(), _>(&vm.lua(), owner, |state| {
                ffi::lua_rawsetp(state, ffi::LUA_REGISTRYINDEX, owner_key());
                let main_thread = backend::main_thread(state);
                if self.main_thread.get() == 0 {
                    self.main_thread.set(main_thread.addr());
                }
                self.take(main_thread, INTERVAL);
                self.take(state, INTERVAL);
                self.is_taken.set(self.is_needed());
            })?;
            let Some(reach) = self.reach_coroutines.get() else { return Ok(()) };
            let charge = self.sampler.get().map(|_| self.charge_function(vm)).transpose()?;
            self.unsampled(|| reach.call((watch, self.is_needed(), charge, is_unhooked))).or_error()
        }
    }

    /// `charge(steps, bytes)` pays for work that takes no instructions, and raises a stop.
    pub(crate) fn charge_function(&self, vm: &Vm) -> Result<Function> {
        // SAFETY: this is the upvalue that `charge` expects.
        unsafe { vm.c_closure(charge, [vm.as_upvalue()]) }
    }

    /// Charges the running code from one of `mlua`'s callbacks. Returns whether it must stop.
    pub(crate) fn charge_callback(&self, vm: &Vm, steps: u64) -> bool {
        // SAFETY: `mlua`'s current thread is running the callback's C function, or is idle.
        unsafe { charge_library(vm, vm.lua().state(), steps, 0) }
    }

    /// Charges the running code from a builtin. Returns whether it must stop.
    pub(crate) fn charge_steps(&self, stack: Stack<'_>, steps: u64) -> bool {
        // SAFETY: the stack's thread is running the builtin's C function.
        unsafe { sample(stack.vm(), stack.state(), steps, 0) }
    }

    /// Takes no sample during `work`, which must run no script's code.
    pub(crate) fn unsampled<R>(&self, work: impl FnOnce() -> R) -> R {
        let _paused = Restore::set(&self.is_paused, true);
        work()
    }

    /// Whether Lua's collector has finished a cycle since this was last called.
    pub(crate) fn take_collected(&self) -> bool {
        self.has_collected.take()
    }

    /// Takes the hook back, if the host has set or removed it.
    ///
    /// # Safety
    /// `state` is a live thread.
    #[inline(always)]
    pub(super) unsafe fn reclaim(&self, state: *mut lua_State) {
        // SAFETY: the thread is alive.
        unsafe {
            if self.is_taken.get() && !is_ours(ffi::lua_gethook(state)) {
                self.take(state, INTERVAL);
            }
        }
    }

    /// Sets Overlua's hook on a thread, with a sample after at most `count` instructions. Any other
    /// hook that the thread has becomes its guest. New threads inherit the hook. If nobody needs
    /// Overlua's hook, this sets the guest instead.
    ///
    /// # Safety
    /// `state` is a live thread.
    #[cold]
    #[inline(never)]
    unsafe fn take(&self, state: *mut lua_State, count: c_int) {
        // SAFETY: a hook may be read and set at any time.
        unsafe {
            let current = ffi::lua_gethook(state);
            if !is_ours(current) {
                let mask = ffi::lua_gethookmask(state);
                let count = ffi::lua_gethookcount(state);
                self.set_guest(
                    state,
                    current.map(|function| Guest { function, mask, count, elapsed: 0 }),
                );
            }
            let guest = self.guest(state);
            let mut mask = guest.map_or(0, |guest| guest.mask);
            if !self.is_needed() {
                let count = guest.map_or(0, |guest| guest.count);
                ffi::lua_sethook(state, guest.map(|guest| guest.function), mask, count);
                return;
            }
            let others = HookMask(mask) | self.listeners.mask_of_profiler(self.guest_key(state));
            mask |= self.listeners.mask(self.guest_key(state)).0;
            let is_for_debugger =
                HookMask(mask).has(HookMask::CALLS) && !others.has(HookMask::CALLS);
            let hook = if is_for_debugger { HOOK_WITHOUT_C_CALLS } else { HOOK };
            if self.sampler.get().is_some() {
                mask |= ffi::LUA_MASKCOUNT;
            }
            let count = guest.filter(Guest::counts).map_or(count, |guest| count.min(guest.count));
            ffi::lua_sethook(state, Some(hook), mask, count);
        }
    }

    /// Passes an event to the listeners, and sets the events that they want next.
    ///
    /// # Safety
    /// The stack's thread is running the hook, which has got `record`.
    unsafe fn tell_listeners(&self, stack: Stack<'_>, record: &lua_Debug) {
        let state = stack.state();
        // SAFETY: the thread is running the hook, which has got the record.
        let tell = || unsafe { self.listeners.tell(stack, self.guest_key(state), record) };
        if self.is_heard(stack.vm()) && tell() {
            self.changes.set((self.changes.get() + 1) % CHANGES_PER_SAMPLE);
            // SAFETY: the thread is alive.
            unsafe {
                let is_due = self.changes.get() == 0 || ffi::lua_gethookcount(state) == 1;
                self.take(state, if is_due { 1 } else { INTERVAL });
            }
        }
    }

    /// Notes whether an error from the hook may be on its way through a thread.
    fn set_unhooked(&self, state: *mut lua_State, is_unhooked: bool) {
        let mut unhooked = self.unhooked.borrow_mut();
        if is_unhooked {
            unhooked.insert(state.addr());
        } else if !unhooked.is_empty() {
            unhooked.remove(&state.addr());
        }
    }

    fn guest_key(&self, state: *mut lua_State) -> usize {
        if backend::THREADS_SHARE_A_HOOK { self.main_thread.get() } else { state.addr() }
    }

    fn guest(&self, state: *mut lua_State) -> Option<Guest> {
        let guests = self.guests.borrow();
        if guests.is_empty() {
            return None;
        }
        *guests.get(&self.guest_key(state)).or_else(|| guests.get(&self.main_thread.get()))?
    }

    fn set_guest(&self, state: *mut lua_State, guest: Option<Guest>) {
        let key = self.guest_key(state);
        let mut guests = self.guests.borrow_mut();
        match guest {
            None if key == self.main_thread.get() => {
                guests.retain(|at, g| *at != key && g.is_some())
            }
            None if guests.is_empty() => {}
            _ => _ = guests.insert(key, guest),
        }
    }

    /// Shares out a count event after `ran` instructions. Returns whether a sample is due, and
    /// whether the guest's own event is.
    fn share_count(&self, state: *mut lua_State, ran: c_int) -> (bool, bool) {
        let Some(mut guest) = self.guest(state).filter(Guest::counts) else { return (true, false) };
        guest.elapsed = guest.elapsed.saturating_add(ran);
        let is_guests = guest.elapsed >= guest.count;
        guest.elapsed %= guest.count;
        self.set_guest(state, Some(guest));
        let unsampled = self.unsampled.get() + ran;
        self.unsampled.set(unsampled % INTERVAL);
        (unsampled >= INTERVAL || self.has_collected.get(), is_guests)
    }
}
