//! Running changed files again, all or nothing.
//!
//! The new text runs into the module's own table, after a copy of the old version has been put
//! aside. What cannot be taken back, such as ending the old file's timers, waits until the end.

mod closures;
mod version;

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::rc::Rc;

use mlua::Value;
use overlua_override::__private::{Group, Layers, Target};
use overlua_override::LayerKind;
use overlua_reflect::__private::{ErrorExt, WorldInternals, did_you_mean};
use overlua_reflect::{Error, ErrorKind, Result, World};

use super::Module;
use super::binder::Site;
use crate::runtime::{Anchor, Origin, Runtime, Subscription};
use crate::source;
pub(super) use version::{Contents, Version};

/// One reload in progress.
struct Reload<'a> {
    runtime: &'a Runtime,
    /// The first number that the runtime gave during it.
    first: u64,
    old: Rc<[Version]>,
    /// The functions that waiting listeners and timers had before.
    swapped: Vec<(Rc<Subscription>, Anchor)>,
    /// Those whose function the new version has removed.
    orphaned: Vec<Rc<Subscription>>,
}

impl Runtime {
    /// Every module that a file has made and that is loaded, oldest first.
    pub(crate) fn loaded_modules(&self) -> Vec<Rc<Module>> {
        let known = self.modules.by_chunk.borrow();
        let mut all: Vec<_> = known.values().filter_map(|module| module.upgrade()).collect();
        all.retain(|module| module.is_in_scope());
        all.sort_by_key(|module| module.id);
        all
    }

    /// Reloads the modules with these names. One that has a file but has not run is left alone.
    pub(crate) fn reload_named(&self, world: &mut World, names: &[&str]) -> Result<()> {
        let mut modules = self.loaded_modules();
        for name in names.iter().filter(|name| !modules.iter().any(|module| module.is_named(name)))
        {
            let scopes = modules.iter().filter_map(|module| module.scope.upgrade());
            let has_file = scopes.chain([self.modules.host.clone()]).any(|scope| {
                let local = name.strip_prefix(&scope.qualify(""));
                local.is_some_and(|local| source::find(&scope.roots, local).is_ok())
            });
            if !has_file {
                let hint = did_you_mean(name, modules.iter().map(|module| module.name.as_str()));
                return Err(Error::new(
                    ErrorKind::NotFound,
                    format!("no module `{name}` is loaded{hint}"),
                ));
            }
        }
        modules.retain(|module| names.iter().any(|name| module.is_named(name)));
        let texts = modules.into_iter().map(|module| Ok((module.current_text()?, module)));
        self.reload(world, &texts.collect::<Result<Vec<_>>>()?)
    }

    /// Runs the new text of a module that is required during its own batch, so that each file
    /// sees the new versions of those that it needs.
    pub(super) fn reload_early(&self, world: &mut World, module: &Module) -> Result<()> {
        let batch = self.modules.reloading.borrow().clone();
        let old =
            batch.iter().flat_map(|batch| batch.iter()).find(|old| old.module.id == module.id);
        old.map_or(Ok(()), |old| old.replace(self, world))
    }

    /// Runs each text in place of its module's.
    pub(crate) fn reload(&self, world: &mut World, batch: &[(String, Rc<Module>)]) -> Result<()> {
        self.check(world)?;
        if self.modules.reloading.borrow().is_some() || !self.modules.loading.borrow().is_empty() {
            let message = "modules cannot be reloaded while a file or another reload is running";
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        if batch.is_empty() {
            return Ok(());
        }
        // A syntax error anywhere stops the batch before any of it has had an effect.
        batch.iter().try_for_each(|(text, module)| self.compile_file(module, text).map(drop))?;
        let old = batch
            .iter()
            .map(|(text, module)| Version::of(self, module, text))
            .collect::<Result<_>>()?;
        let first = self.next_number();
        let mut reload =
            Reload { runtime: self, first, old, swapped: Vec::new(), orphaned: Vec::new() };
        self.modules.reloading.replace(Some(reload.old.clone()));
        let outcome = catch_unwind(AssertUnwindSafe(|| reload.apply(world)));
        self.modules.reloading.take();
        match outcome {
            Ok(Ok(())) => {
                reload.commit();
                Ok(())
            }
            Ok(Err(error)) => {
                Error::gather([error].into_iter().chain(reload.undo(world)).collect())
            }
            Err(panic) => {
                reload.undo(world);
                resume_unwind(panic)
            }
        }
    }
}

impl Reload<'_> {
    fn has(&self, id: u64) -> bool {
        self.old.iter().any(|old| old.module.id == id)
    }

    fn apply(&mut self, world: &mut World) -> Result<()> {
        // All parents go first, so that two modules can trade places without forming a circle.
        self.old.iter().for_each(|old| _ = old.module.parent.take());
        self.old.iter().try_for_each(|old| old.replace(self.runtime, world))?;
        self.check_attachments(world)?;
        self.swap_callbacks()?;
        Layers::of(world).refresh(world)?;
        self.run_hooks(world)
    }

    /// Checks the new versions wherever they are attached, themselves or as parents.
    fn check_attachments(&self, world: &mut World) -> Result<()> {
        let runtime = self.runtime;
        runtime.check(world)?;
        let changed = |module: &Rc<Module>| module.lineage().any(|link| self.has(link.id));
        runtime
            .loaded_modules()
            .iter()
            .filter(|module| changed(module))
            .for_each(|module| _ = module.fits.take());
        let layers = Layers::of(world);
        for table in layers.tables_under(world, None) {
            let class = table.class().index();
            let (site, list) = match Group::of(&table).own() {
                [] => (Site::Class, layers.attachments(world, Target::Class(class))?),
                own => (Site::Object, own.to_vec()),
            };
            for module in
                list.iter().filter_map(|attachment| Module::of(&attachment.unit)).filter(changed)
            {
                // Whether a patch has an effect is a question for the time it is applied.
                runtime.prepare_table(&table, site, &module, LayerKind::ClassModule)?;
            }
        }
        Ok(())
    }

    /// Gives waiting listeners and timers the new versions of their functions.
    fn swap_callbacks(&mut self) -> Result<()> {
        let runtime = self.runtime;
        let waiting = runtime.subscriptions.since(0);
        for old in self.old.iter() {
            let is_theirs = |waiting: &&Rc<Subscription>| {
                waiting.id < self.first && waiting.module == Some(old.module.id)
            };
            let mut theirs = waiting.iter().filter(is_theirs).peekable();
            let successors =
                if theirs.peek().is_some() { old.successors(runtime)? } else { continue };
            for subscription in theirs {
                let current = subscription
                    .callback
                    .borrow()
                    .as_ref()
                    .map(|f| runtime.fetch::<Value>(f))
                    .transpose()?;
                match current.and_then(|current| successors.get(&current.to_pointer())) {
                    Some(Some(new)) => {
                        let before = subscription.callback.replace(Some(runtime.anchor(new)?));
                        self.swapped.extend(before.map(|before| (subscription.clone(), before)));
                    }
                    Some(None) => self.orphaned.push(subscription.clone()),
                    None => {}
                }
            }
        }
        Ok(())
    }

    /// Runs `OnReload` on each object, upward from its lowest layer.
    fn run_hooks(&self, world: &mut World) -> Result<()> {
        const HOOK: &str = "OnReload";
        if !self.old.iter().any(|old| old.module.anchored_function(HOOK).is_some()) {
            return Ok(());
        }
        for object in world.objects::<overlua_reflect::AnyClass>() {
            let Some(stack) = world.find(object).map(|found| Group::of(&found.table()).stack())
            else {
                continue;
            };
            for module in stack.attached().iter().rev().filter_map(Module::of) {
                if self.has(module.id) && world.is_alive(object) {
                    let run = || module.run_hook(world, object, HOOK);
                    self.runtime
                        .subscriptions
                        .within(Origin::Initialize(module.id, object), run)?;
                }
            }
        }
        Ok(())
    }

    fn commit(self) {
        self.orphaned.iter().for_each(|orphan| self.runtime.end_subscription(orphan));
        self.runtime.end_subscriptions(|waiting| {
            waiting.id < self.first && matches!(waiting.origin, Origin::File(id) if self.has(id))
        });
    }

    /// Puts the old versions back, and returns what failed on the way.
    fn undo(mut self, world: &mut World) -> Vec<Error> {
        let runtime = self.runtime;
        runtime.end_subscriptions_since(self.first, |waiting| {
            matches!(waiting.origin, Origin::File(id) | Origin::Initialize(id, _) if self.has(id))
        });
        for (subscription, before) in
            self.swapped.drain(..).filter(|(swapped, _)| swapped.is_live())
        {
            subscription.callback.replace(Some(before));
        }
        let mut failures: Vec<Error> =
            self.old.iter().filter_map(|old| old.restore(runtime).err()).collect();
        runtime.loaded_modules().iter().for_each(|module| _ = module.fits.take());
        failures.extend(runtime.check(world).and_then(|()| Layers::of(world).refresh(world)).err());
        failures
    }
}

impl Module {
    /// The names that its scope knows it by.
    fn local_names(&self) -> Vec<String> {
        let Some(scope) = self.scope.upgrade() else { return Vec::new() };
        let modules = scope.modules.borrow();
        let own = self.name.strip_prefix(&scope.qualify("")).unwrap_or(&self.name);
        let spellings =
            [own.to_owned(), format!("{own}.init"), own.trim_end_matches(".init").to_owned()];
        spellings
            .into_iter()
            .filter(|name| modules.get(name).is_some_and(|m| m.id == self.id))
            .collect()
    }

    fn is_in_scope(&self) -> bool {
        !self.local_names().is_empty()
    }

    fn is_named(&self, name: &str) -> bool {
        let scope = self.scope.upgrade();
        scope.is_some_and(|scope| {
            self.local_names().iter().any(|local| scope.qualify(local) == name)
        })
    }

    /// The text that its file has now.
    pub(crate) fn current_text(&self) -> Result<String> {
        let gone = || {
            Error::new(ErrorKind::NotFound, format!("the module `{}` has been unloaded", self.name))
        };
        let scope = self.scope.upgrade().ok_or_else(gone)?;
        Ok(source::find(&scope.roots, self.local_names().first().ok_or_else(gone)?)?.text)
    }
}
