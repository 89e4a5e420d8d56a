//! Running changed files again, all or nothing.
//!
//! The new text runs into the module's own table, after a copy of the old version has been put
//! aside. What cannot be taken back, such as ending the old file's timers, waits until the end.

mod matching;
mod merge;
mod outline;
mod references;
mod replacement;

use std::rc::Rc;

use mlua::Value;
use overlua_override::__private::{Group, Layers, Target};
use overlua_override::LayerKind;
use overlua_reflect::__private::{ErrorExt, WorldInternals, did_you_mean};
use overlua_reflect::{AnyClass, Error, ErrorKind, Result, World};
use rustc_hash::{FxHashMap, FxHashSet};

pub(super) use replacement::Replacement;

use self::replacement::Successor;
use super::Loader;
use crate::binding::content::{Definition, Series, define, rebase};
use crate::binding::{Functions, Module, Site, check_against_table};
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
    batch
        .iter()
        .try_for_each(|(text, module)| loader.compile_as_written(module, text).map(drop))?;
    let tables = loader.loaded_modules().into_iter().filter_map(|module| module.table().ok());
    let tables = Rc::new(tables.map(|table| table.to_pointer()).collect());
    let replacements =
        batch.iter().map(|(text, module)| Replacement::new(loader, module, text, &tables));
    let reload = Reload { loader, batch: replacements.collect::<Result<_>>()? };
    let transaction = Transaction::begin(scopes);
    let first = transaction.first_number();
    let orphans = Series::run(&loader.binder, world, |world, series| {
        transaction
            .run(scopes, world, |world, transaction| reload.apply(world, series, transaction))
    })?;
    for orphan in orphans {
        if !loader.binder.follow_owner(world, &orphan).unwrap_or(false) {
            scopes.subscriptions().end(&orphan);
        }
    }
    scopes.subscriptions().end_all(|waiting| {
        waiting.id() < first && matches!(waiting.origin(), Origin::File(id) if reload.has(id))
    });
    batch.iter().for_each(|(_, module)| _ = super::package::show(module));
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
        series: &Series<'_>,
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
            transaction.on_failure(move |_| replacement.restore(vm));
            #[cfg(feature = "save")]
            if let Some(earlier) = self.loader.files.last_run(replacement.module()) {
                transaction.on_failure(move |_| {
                    self.loader.files.restore_run(replacement.module(), earlier);
                    Ok(())
                });
            }
            replacement.old.detach_parent();
        }
        self.loader.reloading.replace(Some(self.batch.clone()));
        let _announcement = Announcement(self.loader);
        self.batch.iter().try_for_each(|replacement| replacement.apply(self.loader, world))?;
        let heirs = self.refresh_heirs(world, transaction)?;
        self.redefine_classes(world, transaction)?;
        self.check_attachments(world, &heirs)?;
        let orphans = self.swap_callbacks(transaction)?;
        Layers::of(world).refresh(world)?;
        series.verify(world)?;
        #[cfg(feature = "save")]
        for replacement in self.batch.iter() {
            self.loader.files.name_members(&self.loader.binder, replacement.module(), true)?;
        }
        self.run_hooks(world).map(|()| orphans)
    }

    /// Has the modules that inherit through `__index` take their bases' new functions, and gives
    /// their ids.
    fn refresh_heirs(
        &self,
        world: &mut World,
        transaction: &mut Transaction<'_>,
    ) -> Result<FxHashSet<u64>> {
        let mut heirs = self.loader.loaded_modules();
        heirs.extend(self.loader.texts.live());
        heirs.retain(|module| module.inherits());
        for heir in &heirs {
            let (module, before) = (heir.clone(), Functions::of(heir));
            transaction.on_failure(move |_| {
                before.restore(&module);
                Ok(())
            });
            heir.inherit_again(world).map_err(|error| error.in_layer(heir.name()))?;
        }
        Ok(heirs.iter().map(|heir| heir.id()).collect())
    }

    /// Gives the script classes of the batch the bases that their new versions name.
    fn redefine_classes<'t>(
        &'t self,
        world: &mut World,
        transaction: &mut Transaction<'t>,
    ) -> Result<()> {
        let binder = &*self.loader.binder;
        binder.vm().check(world)?;
        let catalog = world.catalog();
        let mut before = Vec::new();
        for class in catalog.all() {
            let module = binder.content().module_of(class).filter(|module| self.has(module.id()));
            let Some((module, base)) = module.zip(catalog.base(class)) else { continue };
            let name = catalog.name(class);
            if let Some(new) = module.declaration()
                && new.name.as_deref() != name.rsplit(':').next()
            {
                let message = format!(
                    "a reload of its file cannot rename the class {name}; unload the class, or reload its mod"
                );
                return Err(new.locate(
                    &module,
                    &["name"],
                    Error::new(ErrorKind::Invalid, message),
                ));
            }
            before.push(Definition { class, base, module, replaces: None });
        }
        before.sort_by_key(|definition| catalog.depth(definition.class));
        let modules: Vec<_> = before.iter().map(|definition| definition.module.clone()).collect();
        let after = define(binder, world, &modules)?;
        rebase(binder, world, &after);
        transaction.on_failure(move |world| {
            binder.vm().check(world).map(|()| _ = rebase(binder, world, &before))
        });
        Ok(())
    }

    /// Checks the new versions wherever they are attached, themselves or as parents.
    fn check_attachments(&self, world: &mut World, heirs: &FxHashSet<u64>) -> Result<()> {
        let binder = &*self.loader.binder;
        binder.vm().check(world)?;
        let changed = |module: &Rc<Module>| {
            module.lineage().any(|link| self.has(link.id()) || heirs.contains(&link.id()))
        };
        self.loader.loaded_modules().into_iter().filter(changed).for_each(|m| m.forget_checks());
        let layers = Layers::of(world);
        for table in layers.tables_under(world, None) {
            let class = table.class_id();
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
        let (scopes, vm) = (self.loader.binder.scopes(), self.loader.binder.vm());
        let by_script: FxHashMap<_, _> = self.batch.iter().map(|r| (r.module().id(), r)).collect();
        let mut orphans = Vec::new();
        for subscription in scopes.subscriptions().since(0) {
            let script = subscription.script().filter(|_| !transaction.has_made(subscription.id()));
            let Some(replacement) = script.and_then(|id| by_script.get(&id)) else { continue };
            let current = subscription.callback().map(|f| vm.fetch::<Value>(&f)).transpose()?;
            match replacement.successor(vm, current.unwrap_or(Value::Nil).to_pointer())? {
                Successor::Function(new) => {
                    let answerer = subscription.answerer();
                    let before = subscription.move_to(scopes, &new)?;
                    transaction.on_failure(move |_| {
                        before.and_then(|before| subscription.replace_callback(before));
                        subscription.set_script(script);
                        subscription.set_answerer(answerer);
                        Ok(())
                    });
                }
                Successor::Removed => orphans.push(subscription),
                Successor::Unknown => {}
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
