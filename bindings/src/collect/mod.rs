//! Collection across both heaps: which managed objects the scripts reach.
//!
//! The world marks what Rust reaches. A walk over the Lua heap finds the rest, and leaves out the
//! anchors that only wait on an unreached object. Each side hands what it finds to the other until
//! neither finds more. The walk runs no Lua code and changes no value, so the dead stay whole.
#![forbid(unsafe_code)]

mod found;
mod waiting;

use overlua_reflect::__private::Marks;
use overlua_reflect::{Result, World};

use crate::binding::Binder;
use crate::vm::Part;
use crate::vm::heap::{CollectorPause, MOST_LEVELS, Walk};
use found::Found;
use waiting::Waiting;

/// Marks the managed objects that scripts reach.
pub(crate) fn mark(binder: &Binder, world: &World, marks: &mut Marks<'_>) -> Result<()> {
    let vm = binder.vm();
    let converter = binder.converter();
    vm.check(world)?;
    let _exclusive = vm.exclusive()?;
    converter.views().sweep(converter.stack())?;
    vm.failures().sweep();
    let pause = CollectorPause::begin(vm);
    let mut waiting = Waiting::new(binder, world, marks);
    let wants_routes = marks.wants_routes();
    let found = Found::new(wants_routes);
    let mut walk =
        Walk::start(&pause, converter.raw_stack(), waiting.anchors(), found, wants_routes)?;
    loop {
        walk.run(&waiting.released)?;
        waiting.released.clear();
        if walk.is_incomplete() {
            vm.warn(format!(
                "no object is collected while a coroutine is more than {MOST_LEVELS} calls deep"
            ));
            marks.keep_all();
            return Ok(());
        }
        while let Some((handle, value)) = walk.visitor_mut().next_object(world) {
            marks.keep(handle, || walk.route(value, |holder| walk.visitor().label(holder, world)));
        }
        while let Some(object) = marks.next_reached() {
            waiting.reach(object);
        }
        if waiting.released.is_empty() || marks.is_complete() {
            return Ok(());
        }
    }
}
