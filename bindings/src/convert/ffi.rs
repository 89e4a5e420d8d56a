//! Calls into Rust that LuaJIT compiles.
//!
//! A call to a C function ends a compiled trace, and one through the FFI does not. But its callee
//! must not unwind, run Lua, or touch the Lua state. So each callee does the plain case, with every
//! check that the general path makes, or declines before it has changed anything. Its caller in Lua
//! then takes the general path, which makes every error.
//!
//! Lua never reads or writes Rust's memory. Only numbers cross: an object as its ticket, and a
//! value as in [`encode`].

use std::cell::RefCell;
use std::ffi::c_void;

use mlua::ffi::{self, lua_State};
use mlua::{FromLuaMulti, Function, IntoLuaMulti, LightUserData, Table};
use overlua_reflect::__private::{Data, WorldInternals};
use overlua_reflect::{Handle, Result, World};

use crate::vm::backend::{self, IS_JIT, holds};
use crate::vm::{Anchor, OrError, Vm, raw};

/// What a callee gives when it leaves the work to the general path.
pub(crate) const DECLINED: f64 = f64::NAN;

/// Makes the bits of a ticket those of a normal float, which Lua passes on unchanged.
const NORMAL: u64 = 1 << 62;

/// One world's use of the FFI. It is off on other backends, and while the compiler is.
#[derive(Default)]
pub(crate) struct Ffi(RefCell<Option<Shared>>);

struct Shared {
    /// The table of `ffi.lua`, and its field `tickets`.
    tools: Anchor,
    tickets: Anchor,
}

impl Ffi {
    /// Comes before any script runs, and before any object crosses.
    pub(crate) fn install(&self, vm: &Vm) -> Result<()> {
        let Some(cast) = backend::ffi_cast(&vm.lua()).or_error()? else { return Ok(()) };
        let tools: Table = vm.run_own(include_str!("ffi.lua"), cast)?;
        let tickets = vm.anchor(tools.raw_get::<Table>("tickets").or_error()?)?;
        self.0.replace(Some(Shared { tools: vm.anchor(tools)?, tickets }));
        Ok(())
    }

    #[inline]
    pub(crate) fn is_on(&self) -> bool {
        IS_JIT && self.0.borrow().is_some()
    }

    /// The table of `ffi.lua`, unless the FFI is off.
    pub(crate) fn tools(&self, vm: &Vm) -> Result<Option<Table>> {
        self.0.borrow().as_ref().map(|shared| vm.fetch(&shared.tools)).transpose()
    }

    /// Calls a function in that table, unless the FFI is off.
    pub(crate) fn call<R: FromLuaMulti>(
        &self,
        vm: &Vm,
        name: &str,
        arguments: impl IntoLuaMulti,
    ) -> Result<Option<R>> {
        let Some(tools) = self.tools(vm)? else { return Ok(None) };
        tools.raw_get::<Function>(name).and_then(|tool| tool.call(arguments)).map(Some).or_error()
    }

    /// Notes a table in which [`stop`](Self::stop) is to put the general functions back.
    pub(crate) fn note_holder(&self, vm: &Vm, holder: &Table) -> Result<()> {
        self.call::<()>(vm, "note_holder", holder).map(drop)
    }

    /// Turns the FFI off for good, since the interpreter is slower with it. A function that a script
    /// has kept goes on working.
    pub(crate) fn stop(&self, vm: &Vm) -> Result<()> {
        self.call::<()>(vm, "stop", ())?;
        self.0.take();
        Ok(())
    }

    /// Makes room for the ticket of the table on top.
    ///
    /// # Safety
    /// `state` is in a protected call, with a table on top and room for three more values.
    #[inline]
    pub(super) unsafe fn reserve_ticket(&self, state: *mut lua_State) {
        let Some(tickets) = self.tickets() else { return };
        // SAFETY: there is room, and nothing is borrowed if memory runs out.
        unsafe {
            tickets.push(state);
            ffi::lua_pushvalue(state, -2);
            raw::push_bool(state, false);
            ffi::lua_rawset(state, -3);
            ffi::lua_pop(state, 1);
        }
    }

    /// Gives the table on top the ticket of an object. It stays after the object's death, when it
    /// leads nowhere. This neither raises nor allocates.
    ///
    /// # Safety
    /// The table has had [`reserve_ticket`](Self::reserve_ticket), and there is room for three values.
    #[inline]
    pub(super) unsafe fn set_ticket(&self, state: *mut lua_State, world: &World, object: Handle) {
        let Some((tickets, ticket)) = self.tickets().zip(world.ticket(object)) else { return };
        // SAFETY: there is room, and the write is to an entry that exists.
        unsafe {
            tickets.push(state);
            ffi::lua_pushvalue(state, -2);
            raw::push_float(state, f64::from_bits(ticket | NORMAL));
            ffi::lua_rawset(state, -3);
            ffi::lua_pop(state, 1);
        }
    }

    #[inline(always)]
    fn tickets(&self) -> Option<raw::Held> {
        if IS_JIT { self.0.borrow().as_ref().map(|shared| shared.tickets.held()) } else { None }
    }
}

/// An address for `cast`.
pub(crate) fn address<T>(pointer: *const T) -> LightUserData {
    LightUserData(pointer.cast::<c_void>().cast_mut())
}

/// The handle for a ticket as Lua has it.
#[inline(always)]
pub(crate) fn redeem(world: &World, ticket: f64) -> Handle {
    world.redeem(ticket.to_bits())
}

/// A finite number as itself, and a boolean as an infinity. Any other value is declined, so no NaN of
/// the host's can pass for one of LuaJIT's tagged values.
#[inline(always)]
pub(crate) fn encode(value: Data<'_>) -> f64 {
    match value {
        Data::Int(value) if holds(value) => value as f64,
        Data::Float(value) if value.is_finite() => value,
        Data::Bool(true) => f64::INFINITY,
        Data::Bool(false) => f64::NEG_INFINITY,
        _ => DECLINED,
    }
}

/// A value from `encode` in `ffi.lua`, as the general path would read it from the stack.
#[inline(always)]
pub(crate) fn decode(number: f64) -> Option<Data<'static>> {
    let whole = number as i64;
    if (whole as f64).to_bits() == number.to_bits() && holds(whole) {
        Some(Data::Int(whole))
    } else if number.is_finite() {
        Some(Data::Float(number))
    } else {
        number.is_infinite().then_some(Data::Bool(number > 0.0))
    }
}
