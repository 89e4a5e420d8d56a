//! The classes that scripts have added to one world.
//!
//! A script class has no Rust type. Its objects are those of a registered class, and differ only in
//! their dispatch table. A class's id is its registry index, or for a script class a number after
//! all of those. A name keeps its id for the world's life, so a class that returns is the same one.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::{Mutex, PoisonError};

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::{Handle, World};
use crate::dispatch::Table;
use crate::error::{Error, ErrorExt, ErrorKind, Result, did_you_mean};
use crate::registry::ClassInfo;

#[derive(Default)]
pub(super) struct ScriptClasses {
    /// Every class that there has been, in the order of the ids.
    all: IndexMap<&'static str, ScriptClass, FxBuildHasher>,
    /// The ids of the loaded classes that extend each class directly.
    children: BTreeMap<usize, BTreeSet<usize>>,
    loads: u64,
}

struct ScriptClass {
    /// The registry index of its objects' Rust class.
    native: usize,
    base: usize,
    /// `None` while it is not loaded.
    table: Option<Rc<Table>>,
    /// Its place in the order of loading.
    load: u64,
}

/// A [`ClassOf`](crate::ClassOf) is `Copy`, so each distinct name is kept for the process's life.
fn keep_name(name: &str) -> &'static str {
    static NAMES: Mutex<BTreeSet<&'static str>> = Mutex::new(BTreeSet::new());
    let mut names = NAMES.lock().unwrap_or_else(PoisonError::into_inner);
    let kept = names.get(name).copied().unwrap_or_else(|| Box::leak(name.into()));
    names.insert(kept);
    kept
}

/// All classes of a world, Rust's and the scripts', by id. An id that no class has had panics.
#[derive(Clone, Copy)]
pub struct Catalog<'w>(&'w World);

impl<'w> Catalog<'w> {
    #[inline]
    fn script(self, class: usize) -> Option<(&'static str, &'w ScriptClass)> {
        let position = class.checked_sub(self.0.registry.classes().len())?;
        self.0.script_classes.all.get_index(position).map(|(name, class)| (*name, class))
    }

    /// Whether it is a script's class.
    #[inline]
    pub fn is_scripts(self, class: usize) -> bool {
        class >= self.0.registry.classes().len()
    }

    /// Whether it is a Rust class, or a script's that is loaded now.
    pub fn is_loaded(self, class: usize) -> bool {
        self.script(class).is_none_or(|(_, class)| class.table.is_some())
    }

    /// Refuses a script class that has been unloaded.
    #[inline]
    pub fn check_loaded(self, class: usize) -> Result<()> {
        if !self.is_scripts(class) || self.is_loaded(class) {
            return Ok(());
        }
        let message = format!("the class {} has been unloaded", self.name(class));
        Err(Error::new(ErrorKind::NotFound, message))
    }

    /// Its name, which for a mod's class starts with the mod's.
    pub fn name(self, class: usize) -> &'static str {
        self.script(class).map_or_else(|| self.native(class).name(), |(name, _)| name)
    }

    /// The Rust class of its objects.
    #[inline]
    pub fn native(self, class: usize) -> &'w ClassInfo {
        self.0.registry.class_at(self.script(class).map_or(class, |(_, class)| class.native))
    }

    /// The class that it extends.
    pub fn base(self, class: usize) -> Option<usize> {
        match self.script(class) {
            Some((_, class)) if class.table.is_some() => Some(class.base),
            Some((_, class)) => Some(class.native),
            None => self.native(class).base().map(ClassInfo::index),
        }
    }

    /// The class and its bases, the most derived first.
    pub fn lineage(self, class: usize) -> impl Iterator<Item = usize> + use<'w> {
        std::iter::successors(Some(class), move |class| self.base(*class))
    }

    /// How many bases it has.
    pub fn depth(self, class: usize) -> usize {
        self.lineage(class).count() - 1
    }

    /// Whether `class` is `other` or derives from it.
    #[inline]
    pub fn is_within(self, class: usize, other: usize) -> bool {
        if self.is_scripts(other) {
            return self.lineage(class).any(|base| base == other);
        }
        self.native(class).is_child_of(self.native(other))
    }

    /// The class of an object. A dead one has only its Rust class.
    #[inline]
    pub fn of(self, object: Handle) -> Result<usize> {
        match self.0.find(object) {
            Some(object) => Ok(object.class_id()),
            None => self.0.class_of(object).map(ClassInfo::index),
        }
    }

    /// The script class that has or has had this name.
    pub fn find_script(self, name: &str) -> Option<usize> {
        Some(self.0.registry.classes().len() + self.0.script_classes.all.get_index_of(name)?)
    }

    /// The class that has or has had this name.
    pub fn find_any(self, name: &str) -> Result<usize> {
        self.find_script(name).map_or_else(|| self.find(name), Ok)
    }

    /// The loaded class with this name.
    pub fn find(self, name: &str) -> Result<usize> {
        if let Some(class) = self.find_script(name) {
            return self.check_loaded(class).map(|()| class);
        }
        self.0.registry.class(name).map(ClassInfo::index).map_err(|_| {
            let names = Vec::from_iter(self.all().into_iter().map(|class| self.name(class)));
            let has_short_name = |full: &&&str| full.split_once(':').is_some_and(|it| it.1 == name);
            let hint = match names.iter().find(has_short_name) {
                Some(full) => format!("; did you mean `{full}`?"),
                None => did_you_mean(name, names),
            };
            Error::new(ErrorKind::NotFound, format!("there is no class `{name}`{hint}"))
        })
    }

    /// The Rust classes in the registry's order, and then the scripts' in the order of loading.
    pub fn all(self) -> Vec<usize> {
        self.with_script_subclasses((0..self.0.registry.classes().len()).collect())
    }

    /// Every script class that there has been, loaded or not.
    pub fn script_classes(self) -> std::ops::Range<usize> {
        let first = self.0.registry.classes().len();
        first..first + self.0.script_classes.all.len()
    }

    /// A class and the loaded ones that derive from it, in the order of [`all`](Self::all).
    pub fn under(self, class: usize) -> Vec<usize> {
        if self.is_scripts(class) {
            return self
                .with_script_subclasses(Vec::from_iter(self.is_loaded(class).then_some(class)));
        }
        let within =
            self.0.registry.classes().filter(|other| other.is_child_of(self.native(class)));
        self.with_script_subclasses(within.map(ClassInfo::index).collect())
    }

    fn with_script_subclasses(self, mut classes: Vec<usize>) -> Vec<usize> {
        let mut next = 0;
        while let Some(class) = classes.get(next) {
            classes.extend(self.0.script_classes.children.get(class).into_iter().flatten());
            next += 1;
        }
        classes.sort_by_key(|class| self.script(*class).map_or(0, |(_, class)| class.load));
        classes
    }

    /// The table that its objects start with. For a class that is gone, that of its Rust class.
    #[inline]
    pub(crate) fn table(self, class: usize) -> Rc<Table> {
        match self.script(class) {
            Some((_, ScriptClass { table: Some(table), .. })) => table.clone(),
            Some((_, class)) => self.0.store.class_table(class.native),
            None => self.0.store.class_table(class),
        }
    }
}

impl World {
    #[inline]
    pub(crate) fn catalog(&self) -> Catalog<'_> {
        Catalog(self)
    }

    /// Adds a class whose name no loaded class has, and gives its id. Its table has no layers yet.
    pub(crate) fn add_script_class(&mut self, name: &str, base: usize) -> usize {
        let native = self.catalog().native(base).index();
        let classes = &mut self.script_classes;
        let position = classes.all.get_index_of(name).unwrap_or(classes.all.len());
        let id = self.registry.classes().len() + position;
        classes.loads += 1;
        let table = Some(Table::for_class(self.registry.class_at(native).clone(), id));
        classes
            .all
            .insert(keep_name(name), ScriptClass { native, base, table, load: classes.loads });
        classes.children.entry(base).or_default().insert(id);
        id
    }

    /// Has a script class extend another class of the same Rust class. That must make no circle.
    pub(crate) fn rebase_script_class(&mut self, class: usize, base: usize) {
        self.leave_base(class).base = base;
        self.script_classes.children.entry(base).or_default().insert(class);
    }

    /// Unloads a script class. Its objects and subclasses are the caller's to see to.
    pub(crate) fn remove_script_class(&mut self, class: usize) {
        self.leave_base(class).table = None;
    }

    fn leave_base(&mut self, class: usize) -> &mut ScriptClass {
        let ScriptClasses { all, children, .. } = &mut self.script_classes;
        let entry = &mut all[class - self.registry.classes().len()];
        children.entry(entry.base).or_default().remove(&class);
        entry
    }
}
