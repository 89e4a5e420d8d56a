//! The functions of an `Overridden`.

use std::cell::{Cell, RefCell};

use mlua::Function;
use overlua_override::__private::Target;
use overlua_reflect::__private::{Data, Reach, Values};
use overlua_reflect::{Result, World};
use rustc_hash::FxHashSet;

use super::links::Link;
use crate::objects::{call_direct, call_native};
use crate::runtime::{Call, Runtime};

/// One function of an `Overridden`, with what its calls have found out.
struct Original {
    link: Link,
    /// The registry index of the class that it was last resolved for, and its index there.
    last: Cell<Option<(usize, usize)>>,
    /// The classes for which skipped mods have been looked for, and the mods' generation then.
    looked: RefCell<(FxHashSet<usize>, u64)>,
}

pub(super) fn overridden_function(runtime: &Runtime, link: Link) -> Result<Function> {
    let (module, name) = (link.module.upgrade(), link.name.clone());
    let original = Original { link, last: Cell::new(None), looked: RefCell::default() };
    let general = runtime.builtin(move |call, world| {
        if let Some((class, index)) = original.last.get()
            && (call.runtime.mods.generation() == 0 || original.has_looked(call, world))
            && let function = call.runtime.registry.class_at(class).function_at(index)
            && let Some(outcome) = call_direct(world, call.stack, function, Reach::Native)
        {
            return outcome.map(drop);
        }
        original.call(call, world)
    })?;
    match module {
        Some(module) => module.quicker_overridden(runtime, &name, general),
        None => Ok(general),
    }
}

impl Original {
    /// Whether skipped mods have been looked for, for the class of the receiver.
    #[inline(never)]
    fn has_looked(&self, call: &Call<'_>, world: &World) -> bool {
        let (classes, generation) = &*self.looked.borrow();
        *generation == call.runtime.mods.generation()
            && matches!(call.get(0, world), Ok(Data::Object(object))
                if world.class_of(object).is_ok_and(|class| classes.contains(&class.index())))
    }

    #[inline(never)]
    fn call(&self, call: &Call<'_>, world: &mut World) -> Result<()> {
        let (runtime, target) = (call.runtime, self.link.target(call, world)?);
        let class = runtime.registry.class_at(match target {
            Target::Class(class) => class,
            Target::Object(object) => world.class_of(object)?.index(),
        });
        let function = match self.last.get() {
            Some((last, index)) if last == class.index() => class.function_at(index),
            _ => class.function(&self.link.name)?,
        };
        self.last.set(Some((class.index(), function.index())));
        let mut looked = self.looked.borrow_mut();
        if std::mem::replace(&mut looked.1, runtime.mods.generation()) != looked.1 {
            looked.0.clear();
        }
        let is_new = looked.0.insert(class.index());
        drop(looked);
        if is_new && let Some(module) = self.link.module.upgrade() {
            runtime.warn_of_skipped_mods(world, &module, target, function);
        }
        call_native(world, call.stack, function, Reach::Native).map(drop)
    }
}
