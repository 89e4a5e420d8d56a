//! The only layer of a plain function, which Rust calls without its guard.
//!
//! A call of a plain function always carries on after a failure, so its overrides have guards. But the
//! call itself also remembers what the body has given, and with one layer nothing else needs to be
//! known. Most hotfixes are such a layer, and are spared the guard's table and second protected call.

use std::rc::Rc;

use overlua_override::__private::Group;
use overlua_reflect::__private::{Data, Frame, Handler, Header, Reply, Table};
use overlua_reflect::{Handle, Result, World};

use super::{Binder, Module};

struct SoleLayer {
    guarded: Rc<dyn Handler>,
    bare: Rc<dyn Handler>,
}

impl Handler for SoleLayer {
    fn call(&self, world: &mut World, object: Option<Handle>, frame: &mut dyn Frame) -> Result<()> {
        self.guarded.call(world, object, frame)
    }

    /// Only a plain function's own Rust call comes this way.
    fn call_direct(
        &self,
        world: &mut World,
        object: Option<&Header>,
        arguments: &[Data<'_>],
        reply: &mut dyn Reply,
    ) -> Result<()> {
        self.bare.call_direct(world, object, arguments, reply)
    }
}

/// Finds such layers in a table that has been rebuilt. A mod keeps its guard, which keeps its account.
pub(super) fn drop_guards(binder: &Binder, table: &Table) {
    if !table.class().is_group() {
        return;
    }
    let stack = Group::of(table).stack();
    for function in table.class().functions() {
        if let Some(slot) = function.slot()
            && let [link] = stack.links(slot)
            && let Some(module) = Module::of(&link.placed.source)
            && module.script().owner().is_none()
            && !module.carries_on(binder)
            && let Some(bare) = module.bare_handler(function)
        {
            table.swap(slot, Some(Rc::new(SoleLayer { guarded: link.handler.clone(), bare })));
        }
    }
}
