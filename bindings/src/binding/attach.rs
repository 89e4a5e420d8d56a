//! Attaching a module to a class or an object.

use std::rc::Rc;

use overlua_override::__private::{Args, Attachment, LayerSource, Layers, Target};
use overlua_override::{Layer, LayerKind};
use overlua_reflect::__private::WorldInternals;
use overlua_reflect::{Handle, Result, World};

use super::content::declare_table;
use super::{Binder, Module, check_against, find_dynamic_members};
use crate::scope::{Started, Transaction};
use crate::vm::Part;

/// Attaches a module. If that fails, so do the listeners, timers and tasks that its hooks started.
pub(crate) fn attach(
    binder: &Binder,
    world: &mut World,
    target: Target,
    module: &Rc<Module>,
    kind: LayerKind,
    priority: i32,
    args: Args<'_>,
) -> Result<Layer> {
    binder.vm().check(world)?;
    find_dynamic_members(world, module)?;
    check_against(binder, world, target, module, kind)?;
    Transaction::begin(binder.scopes()).run(binder.scopes(), world, |world, transaction| {
        module.lineage().for_each(|link| transaction.cover(Started::ByHooksOf(link.id())));
        let attachment = Attachment::new(module.clone(), kind, priority);
        Layers::of(world).attach(world, target, attachment, args)
    })
}

/// Binds a module to an object that is being spawned. The spawn runs its hooks.
#[inline]
pub(crate) fn bind_at_spawn(
    binder: &Binder,
    world: &mut World,
    layers: &Layers,
    object: Handle,
    module: &Rc<Module>,
) -> Result<()> {
    binder.vm().check(world)?;
    module.check_loaded()?;
    let class = world.catalog().of(object)?;
    let known = module.fits.borrow().iter().find(|fit| fit.0 == class).map(|fit| fit.1.upgrade());
    let table = match known {
        Some(Some(table)) => table,
        _ => {
            // A script's class may have returned with another Rust class under it.
            if known.is_none() || world.catalog().is_scripts(class) {
                let target = Target::Object(object);
                check_against(binder, world, target, module, LayerKind::ObjectModule)?;
            }
            let table = layers.table_with_module(world, class, module.clone());
            declare_table(binder, world, &table, Some(&(module.clone() as Rc<dyn LayerSource>)))?;
            let mut fits = module.fits.borrow_mut();
            fits.retain(|fit| fit.0 != class);
            fits.push((class, Rc::downgrade(&table)));
            table
        }
    };
    let found = world.object(object)?;
    layers.move_to(found, table);
    if found.has_declarations() {
        world.follow_declarations(object, &mut |_, _| {});
    }
    Ok(())
}
