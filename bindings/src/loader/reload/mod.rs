//! Running changed files again, all or nothing.
//!
//! The new text runs into the module's own table, after a copy of the old version has been put
//! aside. What cannot be taken back, such as ending the old file's timers, waits until the end.

mod closures;
mod replacement;

use std::rc::Rc;

use mlua::Value;
use overlua_override::__private::{Group, Layers, Target};
use overlua_override::LayerKind;
use overlua_reflect::__private::{ErrorExt, WorldInternals, did_you_mean};
use overlua_reflect::{AnyClass, Error, ErrorKind, Result, World};

pub(super) use replacement::Replacement;

use super::Loader;
use crate::binding::{Module, Site, check_against_table};
use crate::scope::{Origin, Started, Subscription, Transaction};
use crate::source;
use crate::vm::Part;

/// Reloads the modules with these names. One that has a file but has not run is left alone.
pub(crate) fn reload_named(loader: &Loader, world: &mut World, names: &[&str]) -> Result<()> {
    let namespaces = &loader.namespaces;
    let mut modules = loader.loaded_modules();
    let is_loaded = |name: &str| modules.iter().any(|module| namespaces.is_named(module, name));
    for name in names.iter().filter(|name| !is_loaded(name)) {
        let scopes = modules.iter().filter_map(|module| module.script().scope());
        let has_file = scopes.chain([loader.binder.scopes().host().clone()]).any(|scope| {
            let local = name.strip_prefix(&scope.qualify(""));
            local.is_some_and(|local| source::find(scope.roots(), local).is_ok())
        });
        if !has_file {
            let hint = did_you_mean(name, modules.iter().map(|module| module.name()));
            let message = format!("no module `{name}` is loaded{hint}");
            return Err(Error::new(ErrorKind::NotFound, message));
        }
    }
    modules.retain(|module| names.iter().any(|name| namespaces.is_named(module, name)));
    let texts = modules.into_iter().map(|module| Ok((namespaces.current_text(&module)?, module)));
    reload(loader, world, &texts.collect::<Result<Vec<_>>>()?)
}

/// Runs the new text of a module that is required during its own batch, so that each file sees the
/// new versions of those that it needs.
pub(super) fn reload_early(loader: &Loader, world: &mut World, module: &Module) -> Result<()> {
    let batch = loader.reloading.borrow().clone();
    let found =
        batch.iter().flat_map(|batch| batch.iter()).find(|r| r.module().id() == module.id());
    found.map_or(Ok(()), |replacement| replacement.apply(loader, world))
}

/// Runs each text in place of its module's.
pub(crate) fn reload(
    loader: &Loader,
    world: &mut World,
    batch: &[(Vec<u8>, Rc<Module>)],
) -> Result<()> {
    let scopes = loader.binder.scopes();
    scopes.vm().check(world)?;
    if !loader.is_idle() {
        let message = "modules cannot be reloaded while a file or another reload is running";
        return Err(Error::new(ErrorKind::Invalid, message));
    }
    if batch.is_empty() {
        return Ok(());
    }
    let _round = scopes.accounts().allowance().begin_round();
    // A syntax error anywhere stops the batch before any of it has had an effect.
    batch.iter().try_for_each(|(text, module)| loader.compile_file(module, text).map(drop))?;
    let replacements = batch.iter().map(|(text, module)| Replacement::new(loader, module, text));
    let reload = Reload { loader, batch: replacements.collect::<Result<_>>()? };
    let transaction = Transaction::begin(scopes);
    let first = transaction.first_number();
    let orphans =
        transaction.run(scopes, world, |world, transaction| reload.apply(world, transaction))?;
    orphans.iter().for_each(|orphan| scopes.subscriptions().end(orphan));
    scopes.subscriptions().end_all(|waiting| {
        waiting.id() < first && matches!(waiting.origin(), Origin::File(id) if reload.has(id))
    });
    Ok(())
}

/// One reload in progress.
struct Reload<'a> {
    loader: &'a Loader,
    batch: Rc<[Replacement]>,
}

/// Lets the loader know of a batch until it drops.
struct Announcement<'a>(&'a Loader);

impl Drop for Announcement<'_> {
    fn drop(&mut self) {
        self.0.reloading.take();
    }
}

impl Reload<'_> {
    fn has(&self, id: u64) -> bool {
        self.batch.iter().any(|replacement| replacement.module().id() == id)
    }

    /// Gives the listeners and timers whose function the new version has removed.
    fn apply<'t>(
        &'t self,
        world: &mut World,
        transaction: &mut Transaction<'t>,
    ) -> Result<Vec<Rc<Subscription>>> {
        let vm = self.loader.binder.vm();
        transaction.report_undo_failures();
        transaction.on_failure(move |world| {
            self.loader.loaded_modules().iter().for_each(|module| module.forget_checks());
            vm.check(world).and_then(|()| Layers::of(world).refresh(world))
        });
        for replacement in self.batch.iter() {
            transaction.cover(Started::ByFile(replacement.module().id()));
            transaction.cover(Started::ByHooksOf(replacement.module().id()));
            transaction.on_failure(move |_| replacement.old.restore(vm));
            replacement.old.detach_parent();
        }
        self.loader.reloading.replace(Some(self.batch.clone()));
        let _announcement = Announcement(self.loader);
        self.batch.iter().try_for_each(|replacement| replacement.apply(self.loader, world))?;
        self.check_attachments(world)?;
        let orphans = self.swap_callbacks(transaction)?;
        Layers::of(world).refresh(world)?;
        self.run_hooks(world).map(|()| orphans)
    }

    /// Checks the new versions wherever they are attached, themselves or as parents.
    fn check_attachments(&self, world: &mut World) -> Result<()> {
        let binder = &*self.loader.binder;
        binder.vm().check(world)?;
        let changed = |module: &Rc<Module>| module.lineage().any(|link| self.has(link.id()));
        self.loader.loaded_modules().into_iter().filter(changed).for_each(|m| m.forget_checks());
        let layers = Layers::of(world);
        for table in layers.tables_under(world, None) {
            let class = table.class().index();
            let (site, list) = match Group::of(&table).own() {
                [] => (Site::Class, layers.attachments(world, Target::Class(class))?),
                own => (Site::Object, own.to_vec()),
            };
            for module in
                list.iter().filter_map(|attachment| Module::of(&attachment.source)).filter(changed)
            {
                // Whether a patch has an effect is a question for the time it is applied.
                check_against_table(binder, &table, site, &module, LayerKind::ClassModule)?;
            }
        }
        Ok(())
    }

    /// Gives waiting listeners and timers the new versions of their functions, and returns those
    /// that have none.
    fn swap_callbacks(&self, transaction: &mut Transaction<'_>) -> Result<Vec<Rc<Subscription>>> {
        let vm = self.loader.binder.vm();
        let mut waiting = self.loader.binder.scopes().subscriptions().since(0);
        waiting.retain(|waiting| !transaction.has_made(waiting.id()));
        let mut orphans = Vec::new();
        for replacement in self.batch.iter() {
            let id = replacement.module().id();
            let mut theirs =
                waiting.iter().filter(|waiting| waiting.script() == Some(id)).peekable();
            if theirs.peek().is_none() {
                continue;
            }
            let successors = replacement.successors(self.loader)?;
            for subscription in theirs.cloned() {
                let current = subscription.callback().map(|f| vm.fetch::<Value>(&f)).transpose()?;
                match current.and_then(|current| successors.get(&current.to_pointer())) {
                    Some(Some(new)) => {
                        let before = subscription.replace_callback(vm.anchor(new)?);
                        transaction.on_failure(move |_| {
                            before.and_then(|before| subscription.replace_callback(before));
                            Ok(())
                        });
                    }
                    Some(None) => orphans.push(subscription),
                    None => {}
                }
            }
        }
        Ok(orphans)
    }

    /// Runs `OnReload` on each object, upward from its lowest layer.
    fn run_hooks(&self, world: &mut World) -> Result<()> {
        const HOOK: &str = "OnReload";
        if !self.batch.iter().any(|replacement| replacement.module().has_function(HOOK)) {
            return Ok(());
        }
        for object in world.objects::<AnyClass>() {
            let Some(stack) = world.find(object).map(|found| Group::of(&found.table()).stack())
            else {
                continue;
            };
            for module in stack.attached().iter().rev().filter_map(Module::of) {
                if self.has(module.id()) && world.is_alive(object) {
                    module.run_hook(world, object, HOOK)?;
                }
            }
        }
        Ok(())
    }
}
