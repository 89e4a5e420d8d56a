//! Calls into Rust that LuaJIT compiles.
//!
//! A call to a C function ends a compiled trace, and one through the FFI does not. But its callee
//! must not unwind, run Lua, or touch the Lua state. So each callee does the plain case, with every
//! check that the general path makes, or declines before it has changed anything. Its caller in Lua
//! then takes the general path, which makes every error.
//!
//! Lua never reads or writes Rust's memory, and only numbers cross, as in [`encode`]. The FFI cannot
//! pass a table. So the caller leaves the object in a private table, for [`receiver`] to find.

use std::cell::{Cell, OnceCell};
use std::ffi::c_void;

use mlua::{Function, IntoLua, IntoLuaMulti, LightUserData, Table, Value};
use overlua_reflect::__private::Data;
use overlua_reflect::{Handle, Result};

use super::Converter;
use crate::vm::backend::{self, IS_JIT, holds};
use crate::vm::{Anchor, OrError, Part, Vm};

/// What a callee gives when it leaves the work to the general path.
pub(crate) const DECLINED: f64 = f64::NAN;

/// One world's use of the FFI. It is off on other backends, and while the compiler is.
#[derive(Default)]
pub(crate) struct Ffi {
    /// The table of `ffi.lua`, if the compiler was on at the attach.
    tools: OnceCell<Anchor>,
    is_on: Cell<bool>,
    /// A table of two items: the value that a callee is called on, and the epoch of views' numbers.
    shared: OnceCell<Anchor>,
}

impl Ffi {
    /// Comes before any script runs, and before any object crosses.
    pub(crate) fn install(&self, vm: &Vm) -> Result<()> {
        let Some(cast) = backend::ffi_cast(&vm.lua()).or_error()? else { return Ok(()) };
        let items = [Value::Boolean(false), Value::Integer(0)];
        let shared = vm.lua().create_sequence_from(items).or_error()?;
        _ = self.shared.set(vm.anchor(&shared)?);
        let tools: Table = vm.run_own(include_str!("ffi.lua"), (cast, shared))?;
        _ = self.tools.set(vm.anchor(tools)?);
        self.is_on.set(true);
        Ok(())
    }

    #[inline]
    pub(crate) fn is_on(&self) -> bool {
        IS_JIT && self.is_on.get()
    }

    /// The table of `ffi.lua`, unless the FFI has never been on.
    pub(crate) fn tools(&self, vm: &Vm) -> Result<Option<Table>> {
        self.tools.get().map(|tools| vm.fetch(tools)).transpose()
    }

    /// Calls a function in that table, if there is one.
    fn call(&self, vm: &Vm, name: &str, arguments: impl IntoLuaMulti) -> Result<()> {
        let Some(tools) = self.tools(vm)? else { return Ok(()) };
        tools.raw_get::<Function>(name).and_then(|tool| tool.call(arguments)).or_error()
    }

    /// Notes a cache of functions that [`switch`](Self::switch) is to empty.
    pub(crate) fn note_cache(&self, vm: &Vm, cache: &Table) -> Result<()> {
        self.call(vm, "note_cache", cache)
    }

    /// Turns the FFI on or off, and returns whether that is a change. A function that a script has
    /// kept goes on working.
    pub(crate) fn switch(&self, vm: &Vm, is_on: bool) -> Result<bool> {
        if self.tools.get().is_none() || self.is_on.replace(is_on) == is_on {
            return Ok(false);
        }
        self.call(vm, "switch", is_on).map(|()| true)
    }

    /// Files the value of an event or a delegate under a number that no other will have, and gives
    /// that number unless the FFI has never been on.
    pub(super) fn note_event(&self, vm: &Vm, value: impl IntoLua) -> Result<Option<i64>> {
        let Some(tools) = self.tools(vm)? else { return Ok(None) };
        let number = vm.next_number() as i64;
        tools.raw_get::<Table>("events").and_then(|all| all.raw_set(number, value)).or_error()?;
        Ok(Some(number))
    }

    /// Comes before the numbers of dead views become free. A read that a finalizer or a hook has
    /// interrupted then drops the number that it has got.
    pub(super) fn begin_view_epoch(&self, vm: &Vm) -> Result<()> {
        let Some(shared) = self.shared.get() else { return Ok(()) };
        vm.fetch::<Table>(shared)?.raw_set(2, vm.next_number()).or_error()
    }
}

/// An address for `cast`.
pub(crate) fn address<T>(pointer: *const T) -> LightUserData {
    LightUserData(pointer.cast::<c_void>().cast_mut())
}

/// A table of the addresses of callees, by name.
pub(crate) fn callees(vm: &Vm, all: &[(&str, *const ())]) -> Result<Table> {
    vm.lua().create_table_from(all.iter().map(|&(name, it)| (name, address(it)))).or_error()
}

/// The live object that the running callee is called on, if it is one. It never panics.
#[inline(always)]
pub(crate) fn receiver(converter: &Converter) -> Option<Handle> {
    // SAFETY: `install` has anchored a table there.
    let address = unsafe { converter.vm().address_of_first(converter.ffi().shared.get()?) };
    converter.objects().live_at_inline(address)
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
    const MOST_EXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
    if number.abs() <= MOST_EXACT {
        // SAFETY: the number is finite and within the range. A saturating cast would take longer.
        let whole: i64 = unsafe { number.to_int_unchecked() };
        let is_whole = (whole as f64).to_bits() == number.to_bits();
        Some(if is_whole { Data::Int(whole) } else { Data::Float(number) })
    } else if number.is_finite() {
        Some(Data::Float(number))
    } else {
        number.is_infinite().then_some(Data::Bool(number > 0.0))
    }
}
