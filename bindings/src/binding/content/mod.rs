//! What scripts add: classes, typed properties and defaults.
//!
//! `Class{…}` leaves a [`Declaration`] on its module, and a class is that module as a layer with a
//! name. After each change of layers, `derive.rs` works out what the affected classes declare, and
//! `apply.rs` gives that to their objects.

mod apply;
mod declaration;
mod define;
mod derive;
mod memory;
pub(crate) mod names;
mod resolve;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use indexmap::IndexMap;
use overlua_reflect::__private::{DeclaredProperty, ErrorExt, WorldInternals};
use overlua_reflect::{Error, ErrorKind, Result, World};
use rustc_hash::FxHashMap;

pub(crate) use apply::declare;
pub(crate) use apply::declare_table;
pub(crate) use declaration::Declaration;
#[cfg(feature = "cli")]
pub(crate) use define::MOST_BASES;
pub(crate) use define::{Definition, define, install, rebase, remove_classes};
pub(crate) use memory::find_hoarder;

use self::memory::Memory;
use self::resolve::Indexes;
use super::{Binder, Module};
use crate::scope::Scope;
use crate::vm::Part;

/// The classes and properties that one world's scripts have declared.
#[derive(Default)]
pub(crate) struct Content {
    /// Whether any module has had a declaration. Until then, a change of layers skips all of this.
    is_used: Cell<bool>,
    /// The module of each script class, by the class's id.
    modules: RefCell<FxHashMap<usize, Rc<Module>>>,
    indexes: Indexes,
    memory: Memory,
    /// Rises whenever the declarations of a class are replaced.
    generation: Cell<u64>,
    series: RefCell<Option<SeriesState>>,
}

#[derive(Default)]
struct SeriesState {
    /// Whether a default has been passed over, which a later step may give a property.
    has_postponed: bool,
    /// By property: why the first value was lost, and how many were.
    lost: IndexMap<Rc<str>, (Error, usize)>,
}

impl Content {
    /// The module that defines a script class.
    pub(crate) fn module_of(&self, class: usize) -> Option<Rc<Module>> {
        self.modules.borrow().get(&class).cloned()
    }

    /// Whether a script class, or one that it extends, is left out of saves.
    #[cfg(feature = "save")]
    pub(crate) fn is_transient(&self, world: &World, class: usize) -> bool {
        let mut declarations =
            world.catalog().lineage(class).filter_map(|it| self.module_of(it)?.declaration());
        declarations.any(|declaration| declaration.notes.is_transient)
    }

    #[cfg(feature = "save")]
    pub(super) fn has_transient_class(
        &self,
        world: &World,
        object: overlua_reflect::Handle,
    ) -> bool {
        world.catalog().of(object).is_ok_and(|class| self.is_transient(world, class))
    }

    /// Makes a module the definition of its class again, after a failed reload of its mod.
    pub(crate) fn give_back(&self, class: usize, module: Rc<Module>) {
        self.modules.borrow_mut().insert(class, module);
    }

    pub(super) fn clear(&self) {
        self.modules.take();
    }

    /// Whether a default that names no property can wait for the end of a [`Series`].
    fn postpone(&self) -> bool {
        self.series.borrow_mut().as_mut().map(|series| series.has_postponed = true).is_some()
    }

    fn note_lost(&self, property: &DeclaredProperty, error: Error) {
        if let Some(series) = self.series.borrow_mut().as_mut() {
            series.lost.entry(property.name.clone()).or_insert((error, 0)).1 += 1;
        }
    }
}

/// A load or a reload, which changes layers in several steps. Until it ends, a property that leaves
/// an object and returns keeps its value, so a failure can put everything back.
pub(crate) struct Series<'a> {
    binder: &'a Binder,
    /// False for one that began within another, which then sees to everything.
    is_outermost: bool,
}

impl<'a> Series<'a> {
    /// Runs `work`, which must take back its own changes if it fails.
    pub(crate) fn run<R>(
        binder: &'a Binder,
        world: &mut World,
        work: impl FnOnce(&mut World, &Self) -> Result<R>,
    ) -> Result<R> {
        let is_outermost = binder.content.series.borrow().is_none();
        let series = Self { binder, is_outermost };
        if !is_outermost {
            return work(world, &series);
        }
        binder.content.series.replace(Some(SeriesState::default()));
        world.set_declared_values_aside(true);
        let outcome = work(world, &series);
        let state = binder.content.series.take().unwrap_or_default();
        world.set_declared_values_aside(false);
        for (name, (error, count)) in state.lost.into_iter().filter(|_| outcome.is_ok()) {
            let cause = error.within("the old value");
            binder.vm().warn(format!(
                "the property `{name}` has a new type, and takes its default on {count} of its objects: {}",
                cause.message()
            ));
        }
        outcome
    }

    /// The last step that may fail: no default waits for a property from here on.
    pub(crate) fn verify(&self, world: &mut World) -> Result<()> {
        let content = &self.binder.content;
        if !self.is_outermost
            || !content.series.borrow().as_ref().is_some_and(|it| it.has_postponed)
        {
            return Ok(());
        }
        let state = content.series.take();
        let outcome = declare(self.binder, world, None, None);
        content.series.replace(state);
        outcome
    }
}

impl Drop for Series<'_> {
    fn drop(&mut self) {
        if self.is_outermost {
            self.binder.content.series.take();
        }
    }
}

/// The id of the class that the scripts of `scope` mean by a name: one of their own, or else the
/// one that everyone knows by it.
pub(crate) fn find_class(world: &World, scope: &Scope, name: &str) -> Result<usize> {
    let catalog = world.catalog();
    let own = scope.name().and_then(|_| catalog.find_script(&scope.qualify(name)));
    match own.filter(|class| catalog.is_loaded(*class)) {
        Some(class) => Ok(class),
        None => catalog.find(name.strip_prefix("host:").unwrap_or(name)),
    }
}

/// Like [`find_class`], for a declaration or a manifest, which must not outlast the class.
pub(crate) fn find_dependency(
    binder: &Binder,
    world: &World,
    scope: &Rc<Scope>,
    name: &str,
) -> Result<usize> {
    binder.scopes().resolve(scope, name)?;
    let class = find_class(world, scope, name)?;
    check_dependency(binder, world, scope, class).map(|()| class)
}

fn check_dependency(binder: &Binder, world: &World, scope: &Rc<Scope>, class: usize) -> Result<()> {
    world.catalog().check_loaded(class)?;
    let Some(module) = binder.content.module_of(class) else { return Ok(()) };
    let name = world.catalog().name(class);
    // During a reload, a class that the new version of its mod lacks is still there.
    if module.script().owner().is_some()
        && !module.script().is_of(&binder.scopes().resolve(scope, name)?.0)
    {
        return Err(Error::new(
            ErrorKind::NotFound,
            format!("there is no class `{name}` any more"),
        ));
    }
    Ok(())
}
