//! Functions that pass a call on to whichever function its object's layers lead to.

use std::cell::{Cell, OnceCell};
use std::ffi::c_int;

use mlua::ffi::lua_State;
use mlua::{Function, Value};
use overlua_reflect::__private::WorldInternals;
use overlua_reflect::{Handle, Result, World};

use super::Binder;
use super::access::stack_of;
use crate::calls::Call;
use crate::vm::backend::{IS_JIT, compiled_getmetatable};
use crate::vm::raw::{self, Held};
use crate::vm::{Anchor, OrError, Part, Vm, from_upvalue};

/// Where a call goes.
pub(super) struct Forward {
    pub(super) target: Function,
    /// The call's object, if the same goes for all with its layers until those change.
    pub(super) like: Option<Handle>,
}

#[derive(Default)]
pub(super) struct Forwarders {
    /// How many have been made.
    count: Cell<usize>,
    /// The functions of `forward.lua`. Only LuaJIT has the third.
    makers: OnceCell<(Function, Function, Option<Function>)>,
}

impl Forwarders {
    pub(super) fn install(&self, vm: &Vm) -> Result<()> {
        let real_metatable = compiled_getmetatable(&vm.lua())?;
        _ = self.makers.set(vm.run_own(include_str!("forward.lua"), real_metatable)?);
        Ok(())
    }

    fn makers(&self) -> &(Function, Function, Option<Function>) {
        self.makers.get().expect("`install` runs before any script")
    }

    /// A Lua function that passes its call on to the target that `resolve` gives for its first
    /// argument. `count` is the number of arguments, if every call has the same.
    pub(super) fn forwarder(
        &self,
        binder: &Binder,
        count: Option<usize>,
        resolve: impl Fn(&Binder, &Call<'_>, &mut World) -> Result<Forward> + 'static,
    ) -> Result<Function> {
        let id = self.count.replace(self.count.get() + 1);
        let resolve = binder.builtin(move |binder, call, world| {
            let Forward { target, like } = resolve(binder, call, world)?;
            call.give_value(target)?;
            let Some(object) = like else { return Ok(()) };
            let object = world.object(object)?;
            let shape = binder.shapes.refresh(binder, object)?;
            if IS_JIT {
                return call.give(world, object.stamp());
            }
            let target = Anchor::new(*call.stack(), call.stack().top())?;
            binder.shapes.remember(binder.vm(), &shape, id, target);
            Ok(())
        })?;
        let [latest, kept] = binder.vm().variable(Latest { stamp: u64::MAX, target: Held::NIL })?;
        // SAFETY: these are the upvalues that `known` expects.
        let known = unsafe {
            binder.vm().c_closure(known, [binder.as_upvalue(), latest, kept, raw::number(id)])
        }?;
        self.makers().0.call((resolve, known, count)).or_error()
    }

    /// A Lua function that passes its call on to whatever `tops[name]` is by then.
    pub(super) fn follower(&self, tops: Value, name: &str) -> Result<Function> {
        self.makers().1.call((tops, name)).or_error()
    }

    /// On LuaJIT, a test for live objects that stays compiled. `tostring` is their `__tostring`.
    pub(super) fn object_test(&self, tostring: &Function) -> Result<Option<Function>> {
        self.makers().2.as_ref().map(|make| make.call(tostring).or_error()).transpose()
    }
}

/// A forwarder's latest target. The shape whose table has this stamp keeps it.
#[derive(Clone, Copy)]
struct Latest {
    stamp: u64,
    target: Held,
}

/// Gives the target that a forwarder has had for an object with the same layers, or nothing.
unsafe extern "C-unwind" fn known(state: *mut lua_State) -> c_int {
    // SAFETY: see `forwarder` for the upvalues. A C function has room, and an object with the stamp
    // shows that the target is still kept. Nothing here runs other code, or can panic.
    unsafe {
        let stack = stack_of(state, 1);
        let latest = *raw::pointer_upvalue(state, 2).cast::<Latest>();
        if let Some(object) = stack.recent_handle_at(1)
            && let Some(object) = stack.vm().world_unchecked().and_then(|world| world.find(object))
            && object.stamp() == latest.stamp
        {
            latest.target.push(state);
            return 1;
        }
        known_to_shape(state)
    }
}

/// # Safety
/// Only [`known`] calls this, as its last step.
#[inline(never)]
unsafe extern "C-unwind" fn known_to_shape(state: *mut lua_State) -> c_int {
    // SAFETY: the upvalues are those of `known`, and there is room. A shape that has a target is up
    // to date, and keeps that target. Nothing here runs other code, or can panic.
    unsafe {
        let binder = from_upvalue::<Binder>(state, 1);
        let id = raw::number_upvalue(state, 4);
        let find = || {
            let object = stack_of(state, 1).live_handle_at(1)?;
            let table = binder.vm().world_unchecked()?.find(object)?.table();
            let target = binder.shapes.with_shape(&table, |shape| shape.target(id))??;
            Some(Latest { stamp: table.stamp().get(), target })
        };
        let Some(latest) = find() else { return 0 };
        raw::pointer_upvalue(state, 2).cast::<Latest>().write(latest);
        latest.target.push(state);
        1
    }
}
