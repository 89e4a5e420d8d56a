//! The Lua state: its stack, the ways in and out of it, and all that differs between backends.
//!
//! Lua's C API can jump over Rust frames and run finalizers at any allocation. This folder wraps it
//! so that the folders above need no `unsafe`, apart from the hot crossings. docs/soundness.md has
//! the rules that the wrappers keep.
//!
//! Script code must run through [`protected_call`], and never through `mlua`'s own calls or
//! metamethods. Those would not lend the world, and may be on another Lua thread.

mod anchor;
pub(crate) mod backend;
mod call;
mod closure;
mod error_value;
mod failure;
mod frames;
mod gate;
pub(crate) mod heap;
mod hook;
#[cfg(feature = "debug")]
mod inspect;
mod listeners;
mod part;
mod probe;
mod raised_tables;
pub(crate) mod raw;
mod revived;
mod stack;
mod standard;
mod string_methods;
mod values;

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::rc::Rc;

use mlua::{Lua, WeakLua};
use overlua_reflect::__private::{Depth, ErrorExt, WorldInternals};
use overlua_reflect::{Error, ErrorKind, Result, World};
use rustc_hash::FxHashSet;

pub(crate) use anchor::{Anchor, AnchorIndex};
pub(crate) use call::{lend_to_host, message_handler, protected_call};
pub(crate) use closure::{body_of, closure_with_body, function};
pub(crate) use error_value::{OrError, is_out_of_memory, out_of_memory};
pub(crate) use failure::{Failures, Raised, contain};
pub(crate) use frames::{ScriptFrame, Trace, is_own_chunk};
pub(crate) use gate::{Restore, crossing};
pub(crate) use hook::{DebugHook, GUARD_CHUNK, Sampler};
#[cfg(feature = "debug")]
pub(crate) use inspect::{Activity, Frame, Span, Variable};
pub(crate) use listeners::{HookEvent, HookListener, HookMask, ListenerSlot};
pub(crate) use part::{Live, Part, from_upvalue};
pub(crate) use probe::{Activation, Moment, Observer, TICKS};
pub(crate) use stack::{Mark, Stack};
pub(crate) use string_methods::redirect_string_methods;

use self::gate::Gate;
use self::part::{Extent, StateParts};
use self::stack::{IdleThread, Prepared};

/// One world's use of one Lua state.
///
/// The state owns it, as the innermost [`Part`], so it outlives every C function that points at it.
/// It holds that state only weakly: whoever enters Lua holds a [`Live`] or a `Lua`.
pub(crate) struct Vm {
    gate: Gate,
    depth: Depth,
    failures: Failures,
    hook: DebugHook,
    probe: probe::Probe,
    prepared: Prepared,
    idle: Rc<IdleThread>,
    lua: WeakLua,
    extent: Extent,
    /// Closures that C functions point at.
    kept_for_good: RefCell<Vec<Rc<dyn Any>>>,
    warned: RefCell<FxHashSet<String>>,
    counter: Cell<u64>,
}

impl Vm {
    /// Makes the `Vm` of `world`, lets `nest` put it into the outermost part, and gives that part
    /// to the Lua state to own.
    pub(crate) fn start<P: Part>(
        lua: &Lua,
        world: &World,
        nest: impl FnOnce(Self) -> Rc<P>,
    ) -> Result<Rc<P>> {
        let parts = StateParts::of(lua)?;
        if parts.is_in_use() {
            return Err(Error::new(ErrorKind::Invalid, "this Lua state serves another world"));
        }
        raw::check_layout(lua)?;
        backend::prepare_registry(lua)?;
        let outermost = nest(Self {
            gate: Gate::new(),
            depth: world.depth().clone(),
            failures: Failures::new(lua)?,
            hook: DebugHook::default(),
            probe: probe::Probe::default(),
            prepared: Prepared::new(lua),
            idle: IdleThread::new(lua)?,
            lua: lua.weak(),
            extent: Extent::default(),
            kept_for_good: RefCell::default(),
            warned: RefCell::default(),
            counter: Cell::new(0),
        });
        parts.adopt(&outermost);
        let vm = outermost.vm();
        vm.prepared.finish(vm)?;
        revived::guard_mlua_finalizers(vm)?;
        vm.gate.open(world);
        Ok(outermost)
    }

    /// Lets go of the world for good. From then on every crossing is an error.
    pub(crate) fn close(&self) {
        self.gate.close();
    }

    pub(crate) fn is_open(&self) -> bool {
        self.gate.is_open()
    }

    /// The Lua state. It is there whenever the caller has the world or a [`Live`].
    pub(crate) fn lua(&self) -> Lua {
        self.lua.upgrade()
    }

    /// The Lua state, or `None` once it is closing, when `mlua`'s values can no longer be used.
    pub(crate) fn try_lua(&self) -> Option<Lua> {
        self.lua.try_upgrade()
    }

    #[inline]
    pub(crate) fn failures(&self) -> &Failures {
        &self.failures
    }

    pub(crate) fn hook(&self) -> &DebugHook {
        &self.hook
    }

    /// Refuses any world but this one's.
    #[inline]
    pub(crate) fn check(&self, world: &World) -> Result<()> {
        self.gate.check(world)
    }

    /// Whether no call from Lua into Rust is under way.
    #[inline]
    pub(crate) fn is_outermost(&self) -> bool {
        self.gate.thread().is_null()
    }

    /// Numbers a call that the host makes itself, which gives it a new budget.
    #[inline(always)]
    pub(crate) fn begin_call(&self) {
        if self.is_outermost() {
            self.failures.begin_call();
        }
    }

    /// Guards work that makes or frees Lua values while the host only shares the world. A finalizer
    /// can then have the world too, and must not begin more such work until the guard drops.
    pub(crate) fn exclusive(&self) -> Result<Restore<'_, bool>> {
        self.gate.exclusive()
    }

    /// The lent world, for work that needs no [`crossing`].
    ///
    /// # Safety
    /// Until the reference ends, nothing panics, and neither Lua code nor the host's code runs.
    #[inline(always)]
    #[allow(clippy::mut_from_ref)]
    pub(crate) unsafe fn world_unchecked(&self) -> Option<&mut World> {
        // SAFETY: a lent world is not borrowed, and no code runs that could take it.
        unsafe { self.gate.lent().as_mut() }
    }

    /// Takes the world back inside one of `mlua`'s own callbacks.
    pub(crate) fn with_world<R>(&self, body: impl FnOnce(&mut World) -> Result<R>) -> Result<R> {
        let lua = self.try_lua().ok_or_else(gate::out_of_reach)?;
        gate::take_world(self, lua.state(), body)
    }

    /// Takes the world back during a call through LuaJIT's FFI, unless it is not lent. `body` may
    /// panic, but must not use the Lua state.
    #[inline(always)]
    pub(crate) fn with_world_in_ffi<R>(&self, body: impl FnOnce(&mut World) -> R) -> Option<R> {
        gate::take_world_in_ffi(self, body)
    }

    /// A number that this `Vm` has not given before, and greater than those it has.
    pub(crate) fn next_number(&self) -> u64 {
        self.counter.set(self.counter.get() + 1);
        self.counter.get()
    }

    /// Reports a likely mistake through `tracing`, once.
    pub(crate) fn warn(&self, message: String) {
        const MOST_WARNINGS: usize = 10_000;
        let mut warned = self.warned.borrow_mut();
        if warned.len() < MOST_WARNINGS && warned.insert(message.clone()) {
            drop(warned);
            tracing::warn!(target: "overlua", "{message}");
        }
    }
}

impl Part for Vm {
    #[inline(always)]
    fn vm(&self) -> &Self {
        self
    }
}
