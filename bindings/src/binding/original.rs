//! The functions of an `Overridden`, in the form that takes any call. `shortcuts.rs` has a quicker one.

use std::cell::{Cell, RefCell};

use mlua::Function;
use overlua_override::__private::{Group, Layers, SourceId, Target};
use overlua_reflect::__private::Reach;
use overlua_reflect::{FunctionInfo, Result, World};
use rustc_hash::FxHashSet;

use super::links::Link;
use super::{Binder, Module, shortcuts};
use crate::calls::{Call, call_native};
use crate::vm::{Part, Vm};

/// One function of an `Overridden`, with what its calls have found out.
struct Original {
    link: Link,
    /// The registry index of the class that it was last resolved for, and its index there.
    last: Cell<Option<(usize, usize)>>,
    /// The classes for which skipped mods have been looked for, and the mods' generation then.
    checked_classes: RefCell<FxHashSet<usize>>,
    generation: Cell<u64>,
}

pub(super) fn overridden_function(binder: &Binder, link: Link) -> Result<Function> {
    let module = link.module.upgrade();
    let name = link.name.clone();
    let (last, checked_classes, generation) = Default::default();
    let original = Original { link, last, checked_classes, generation };
    let general = binder.builtin(move |binder, call, world| original.call(binder, call, world))?;
    match module {
        Some(module) => shortcuts::quicker_overridden(binder, &module, &name, general),
        None => Ok(general),
    }
}

impl Original {
    fn call(&self, binder: &Binder, call: &Call<'_>, world: &mut World) -> Result<()> {
        let target = self.link.target(call, world)?;
        let class = binder.registry().class_at(match target {
            Target::Class(class) => class,
            Target::Object(object) => world.class_of(object)?.index(),
        });
        let function = match self.last.get() {
            Some((last, index)) if last == class.index() => class.function_at(index),
            _ => class.function(&self.link.name)?,
        };
        self.last.set(Some((class.index(), function.index())));
        let generation = binder.scopes().generation();
        if self.generation.replace(generation) != generation {
            self.checked_classes.borrow_mut().clear();
        }
        let is_new = self.checked_classes.borrow_mut().insert(class.index());
        if is_new && let Some(module) = self.link.module.upgrade() {
            warn_of_skipped_mods(binder.vm(), world, &module, target, function);
        }
        call_native(world, call.stack(), function, Reach::Native).map(drop)
    }
}

/// Warns if a mod's call of `Overridden` passes over another mod's override.
#[cold]
fn warn_of_skipped_mods(
    vm: &Vm,
    world: &World,
    module: &Module,
    target: Target,
    function: &FunctionInfo,
) {
    let (Some(owner), Some(slot), Ok(table)) =
        (module.script().owner(), function.slot(), Layers::table_of(world, target))
    else {
        return;
    };
    let stack = Group::of(&table).stack();
    let Some(place) = stack.place_of(SourceId::of(module)) else { return };
    let below = stack.links(slot).iter().filter(|link| link.placed.place < place);
    for other in below.filter_map(|link| link.placed.source.owner()).filter(|other| *other != owner)
    {
        vm.warn(format!(
            "mod `{owner}` calls `Overridden.{name}` in `{}`, which skips the mod `{other}`; \
             `Super.{name}` would run it",
            module.name(),
            name = function.name()
        ));
    }
}
