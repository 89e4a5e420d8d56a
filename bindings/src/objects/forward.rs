//! Functions that pass a call on to whichever function its object's layers lead to.

use std::ffi::c_int;

use mlua::ffi::lua_State;
use mlua::{Function, Value};
use overlua_reflect::__private::WorldInternals;
use overlua_reflect::{Handle, Result, World};

use crate::runtime::backend::IS_JIT;
use crate::runtime::raw::{self, Held};
use crate::runtime::{Call, OrError, Runtime, Stack};

/// Where a call goes.
pub(crate) struct Forward {
    pub(crate) target: Function,
    /// The call's object, if the same goes for all with its layers until those change.
    pub(crate) like: Option<Handle>,
}

/// Runs `forward.lua`.
pub(super) fn makers(runtime: &Runtime) -> Result<(Function, Function)> {
    runtime.run_own(include_str!("forward.lua"), IS_JIT)
}

impl Runtime {
    /// A Lua function that passes its call on to the target that `resolve` gives for its first
    /// argument.
    pub(crate) fn forwarder(
        &self,
        resolve: impl Fn(&Call<'_>, &mut World) -> Result<Forward> + 'static,
    ) -> Result<Function> {
        let id = self.objects.forwarders.replace(self.objects.forwarders.get() + 1);
        let resolve = self.builtin(move |call, world| {
            let Forward { target, like } = resolve(call, world)?;
            call.give_value(target)?;
            let Some(object) = like else { return Ok(()) };
            let (runtime, object) = (call.runtime, world.object(object)?);
            let shape = runtime.refresh(object)?;
            if IS_JIT {
                return call.give(world, object.stamp());
            }
            runtime.remember(&shape, id, call.stack.anchor(call.stack.top())?);
            Ok(())
        })?;
        let [latest, kept] = self.variable(Latest { stamp: u64::MAX, target: Held::NIL })?;
        // SAFETY: these are the upvalues that `known` expects.
        let known =
            unsafe { self.c_closure(known, [self.as_upvalue(), latest, kept, raw::number(id)]) }?;
        self.objects.shared().makers.0.call((resolve, known)).or_error()
    }

    /// A Lua function that passes its call on to whatever `tops[name]` is by then.
    pub(super) fn follower(&self, tops: Value, name: &str) -> Result<Function> {
        self.objects.shared().makers.1.call((tops, name)).or_error()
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
        let runtime = Runtime::from_upvalue(state, 1);
        let latest = *raw::pointer_upvalue(state, 2).cast::<Latest>();
        if let Some(object) = Stack::new(runtime, state).recent_handle_at(1)
            && let Some(object) = runtime.glimpse().and_then(|world| world.find(object))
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
    // SAFETY: as in `known`. A shape that has a target is up to date.
    unsafe {
        let (runtime, id) = (Runtime::from_upvalue(state, 1), raw::number_upvalue(state, 4));
        let find = || {
            let object = Stack::new(runtime, state).live_handle_at(1)?;
            let table = runtime.glimpse()?.find(object)?.table();
            let target = runtime.with_shape(&table, |shape| shape.target(id))??;
            Some(Latest { stamp: table.stamp().get(), target })
        };
        let Some(latest) = find() else { return 0 };
        raw::pointer_upvalue(state, 2).cast::<Latest>().write(latest);
        latest.target.push(state);
        1
    }
}
