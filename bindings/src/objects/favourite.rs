//! A quicker way to the methods of the one object of a shape whose methods are being called most.
//!
//! An object's `__index` has to be a function, since the `__index` of a shared table would not
//! learn whose property is read. But a table can serve one object at a time. Lua finds a method in
//! it without a call, and any other name a little later than before. So samples of the look-ups
//! choose an object that gains by it.

use std::cell::Cell;
use std::ffi::c_int;

use mlua::ffi::{self, lua_State};
use mlua::{Table, Value};
use overlua_reflect::__private::WorldInternals;
use overlua_reflect::{Handle, Result};

use super::access;
use crate::runtime::backend::{self, IS_JIT};
use crate::runtime::{Anchor, OrError, Runtime, Stack, raw};

/// One look-up in so many is a sample. A prime does not fall into step with a loop.
const INTERVAL: u32 = 61;
/// So many samples in a row must be methods of one object.
const STREAK: u32 = 3;
/// After so many look-ups of other names, a favourite has to be chosen again.
const MOST_DETOURS: u32 = 512;

pub(super) struct Samples {
    /// How many look-ups there have been, and which is the next sample.
    count: Cell<u32>,
    next: Cell<u32>,
    /// The address of the latest sample's object, and how many of its methods came in a row.
    streak: Cell<(usize, u32)>,
}

impl Default for Samples {
    fn default() -> Self {
        Self { count: Cell::new(0), next: Cell::new(INTERVAL), streak: Cell::default() }
    }
}

impl Samples {
    /// Counts a look-up, and tells whether it is to be a sample.
    #[inline(always)]
    pub(super) fn is_due(&self) -> bool {
        self.count.set(self.count.get().wrapping_add(1));
        !IS_JIT && self.count.get() == self.next.get()
    }

    pub(super) fn count(&self) -> u32 {
        self.count.get()
    }
}

/// A shape's second metatable.
///
/// Invariant: no object has it but the one in `seat`, and it is not stale.
pub(super) struct Favourite {
    pub(super) metatable: Anchor,
    /// The variable of [`index`], which the metatable keeps.
    seat: *mut Seat,
}

#[derive(Clone, Copy)]
struct Seat {
    object: Option<Handle>,
    detours: u32,
}

impl Favourite {
    /// For a shape's metatable, members and stamp. LuaJIT compiles the look-up of a method as it is.
    pub(super) fn new(
        runtime: &Runtime,
        shared: &Table,
        members: &Table,
        stamp: u64,
    ) -> Result<Option<Self>> {
        if IS_JIT {
            return Ok(None);
        }
        let (metatable, methods, rest) = (runtime.table()?, runtime.table()?, runtime.table()?);
        let add_method = |name: Value, member: Value| match member {
            Value::Function(method) => methods.raw_set(name, method),
            _ => Ok(()),
        };
        members.for_each(add_method).or_error()?;
        let [address, kept] = runtime.variable(Seat { object: None, detours: 0 })?;
        let seat = kept.to_pointer().cast_mut().cast();
        let upvalues = [Value::Table(members.clone()), runtime.as_upvalue(), address, kept];
        // SAFETY: these are the upvalues that `index` expects.
        rest.raw_set("__index", unsafe { runtime.c_closure(index, upvalues) }?).or_error()?;
        methods.set_metatable(Some(rest)).or_error()?;
        shared.for_each(|key: Value, value: Value| metatable.raw_set(key, value)).or_error()?;
        metatable.raw_set("__index", methods).or_error()?;
        metatable.raw_set("__metatable", stamp).or_error()?;
        Ok(Some(Self { metatable: runtime.anchor(metatable)?, seat }))
    }
}

/// Takes a sample of a look-up, and leaves the stack as it is.
///
/// # Safety
/// The running function is an `__index` of [`access`], which has pushed at most one value.
pub(super) unsafe fn sample(state: *mut lua_State, runtime: &Runtime, is_method: bool) {
    // SAFETY: the first index is acceptable.
    let (samples, address) = (&runtime.objects.samples, unsafe { raw::table_address(state, 1) });
    samples.next.set(samples.count.get().wrapping_add(INTERVAL));
    let streak = match samples.streak.get() {
        _ if !is_method => 0,
        (latest, streak) if latest == address => streak + 1,
        _ => 1,
    };
    samples.streak.set((address, streak % STREAK));
    // SAFETY: the state is valid.
    if streak == STREAK && !unsafe { backend::may_interrupt_a_call(state) } {
        // SAFETY: as the caller promises.
        unsafe { choose(state, runtime) };
    }
}

/// Makes the first argument the favourite of its shape. No call of [`index`] is about to begin for
/// the one before, so each such call is for the object in the seat.
///
/// # Safety
/// As for [`sample`].
unsafe fn choose(state: *mut lua_State, runtime: &Runtime) -> Option<()> {
    // SAFETY: a C function has room, and a live object is a table. See the invariant for the seat.
    // Nothing here runs other code, or can panic.
    unsafe {
        let (object, world) = (Stack::new(runtime, state).live_handle_at(1)?, runtime.glimpse()?);
        runtime.with_shape(&world.find(object)?.table(), |shape| {
            let favourite = shape.favourite.try_borrow().ok()?;
            let Favourite { metatable, seat } = favourite.as_ref()?;
            let before = seat.replace(Seat { object: Some(object), detours: 0 }).object;
            if let Some(before) = before.and_then(|before| world.find(before)) {
                runtime.set_metatable(before);
            }
            metatable.push_on(state);
            ffi::lua_setmetatable(state, 1);
            Some(())
        })?
    }
}

/// The `__index` of the favourite's methods. Its upvalues are those of [`access`], and the seat.
unsafe extern "C-unwind" fn index(state: *mut lua_State) -> c_int {
    // SAFETY: see `Favourite::new` for the upvalues. The rest is as in `choose`.
    unsafe {
        let seat = raw::pointer_upvalue(state, 3).cast::<Seat>();
        let Some(object) = (*seat).object else { return 0 };
        (*seat).detours = (*seat).detours.wrapping_add(1);
        if (*seat).detours >= MOST_DETOURS {
            let runtime = Runtime::from_upvalue(state, 2);
            if let Some(object) = runtime.glimpse().and_then(|world| world.find(object)) {
                runtime.set_metatable(object);
            }
        }
        access::read(state, raw::look_up(state, 1, 2), Some(&object))
    }
}
