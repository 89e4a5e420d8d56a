//! One module's new text, and the version that it replaces.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use mlua::{Function, Table, Value};
use overlua_reflect::{Result, World};
use rustc_hash::{FxHashMap, FxHashSet};

use super::matching::{Match, match_outlines};
use super::merge::{Mover, class_pairs, is_own_index, keep_own_index};
use super::outline::{Address, Edge, Kind, Outline};
use super::references::{Reference, Search};
use crate::binding::{Contents, Module, Snapshot};
use crate::loader::Loader;
use crate::vm::{Anchor, OrError, Part, Vm};

pub(in crate::loader) struct Replacement {
    pub(super) old: Snapshot,
    text: Vec<u8>,
    /// The addresses of the tables of all loaded modules.
    modules: Rc<FxHashSet<Address>>,
    /// How running the text went. A script may catch a failure, but it still counts.
    outcome: RefCell<Option<Result<()>>>,
    /// The old version, from just before the text ran.
    outline: OnceCell<Outline>,
    /// The globals that held the old version's tables.
    globals: OnceCell<Vec<Reference>>,
    /// The classes that have got new contents, with those that they had.
    classes: RefCell<Vec<(Anchor, Rc<Contents>)>>,
    /// The new version, and the match there of each old value.
    matches: OnceCell<(Outline, Vec<Match>)>,
}

/// What has become of a function of the old version.
pub(super) enum Successor {
    Function(Function),
    /// It was a member, and the module has none of its names now.
    Removed,
    /// Nothing, or more than one thing, has taken its place.
    Unknown,
}

impl Replacement {
    pub(super) fn new(
        loader: &Loader,
        module: &Rc<Module>,
        text: &[u8],
        modules: &Rc<FxHashSet<Address>>,
    ) -> Result<Self> {
        Ok(Self {
            old: Snapshot::of(loader.binder.vm(), module)?,
            text: text.into(),
            modules: modules.clone(),
            outcome: RefCell::default(),
            outline: OnceCell::new(),
            globals: OnceCell::new(),
            classes: RefCell::default(),
            matches: OnceCell::new(),
        })
    }

    pub(in crate::loader) fn module(&self) -> &Rc<Module> {
        self.old.module()
    }

    /// Runs the new text as the module's file, once.
    pub(super) fn apply(&self, loader: &Loader, world: &mut World) -> Result<()> {
        if let Some(outcome) = self.outcome.borrow().clone() {
            return outcome;
        }
        let outcome = self.run(loader, world);
        self.outcome.replace(Some(outcome.clone()));
        outcome
    }

    /// What the file defines ends up in the old tables.
    fn run(&self, loader: &Loader, world: &mut World) -> Result<()> {
        let vm = loader.binder.vm();
        let Some(old) = self.old.table(vm)? else {
            self.old.clear_module();
            return loader.run_file(world, self.module(), &self.text, None);
        };
        let outline = Outline::of(&loader.binder, self.module(), &old, &self.modules)?;
        let outline = self.outline.get_or_init(|| outline);
        _ = self.globals.set(self.holders_of_classes(loader, outline)?);
        let was_own_index = is_own_index(&old)?;
        let first = vm.next_number();
        self.old.clear_module();
        loader.run_file(world, self.module(), &self.text, Some(old.clone()))?;
        if let Ok(new) = self.module().table()
            && !self.is_handed_on(loader, &old, &new)?
        {
            self.adopt(loader, outline, (&old, &new), first)?;
            if was_own_index {
                keep_own_index(&old)?;
            }
        }
        self.old.reinstall_members()
    }

    fn holders_of_classes(&self, loader: &Loader, outline: &Outline) -> Result<Vec<Reference>> {
        let is_class = |address| {
            outline.place_of(address).is_some_and(|place| {
                place == Outline::ROOT || outline.has_own_methods(outline.node(place))
            })
        };
        Search::new(&loader.binder, self.module(), &self.text, &self.modules, &is_class)?.run()
    }

    /// Whether either version returns a table that is another's, and so has none to move.
    fn is_handed_on(&self, loader: &Loader, old: &Table, new: &Table) -> Result<bool> {
        if old == new {
            return Ok(false);
        }
        let originals = loader.binder.scopes().stand_ins().originals(loader.binder.vm())?;
        let is_stand_in = |table| originals.raw_get::<Value>(table).map(|found| !found.is_nil());
        let is_anothers = |other: &Rc<Module>| {
            other.id() != self.module().id() && other.table().is_ok_and(|t| t == *old || t == *new)
        };
        let scope = self.module().script().scope();
        let is_globals = scope.is_some_and(|scope| [old, new].contains(&scope.globals()));
        Ok(is_globals
            || is_stand_in(old).or_error()?
            || is_stand_in(new).or_error()?
            || loader.loaded_modules().iter().any(is_anothers))
    }

    /// Moves the module's table and its classes into the old ones. The file has run since the
    /// number `first`.
    fn adopt(
        &self,
        loader: &Loader,
        before: &Outline,
        (old, new): (&Table, &Table),
        first: u64,
    ) -> Result<()> {
        let (binder, vm) = (&*loader.binder, loader.binder.vm());
        let after = Outline::of(binder, self.module(), new, &self.modules)?;
        let matches = match_outlines(before, &after);
        let (after, matches) = self.matches.get_or_init(|| (after, matches));
        let fresh_state: Value = new.raw_get("State").or_error()?;
        self.old.keep_table();
        let classes = class_pairs(binder, self.module(), (before, after), matches)?;
        if old == new && classes.is_empty() {
            return Ok(());
        }
        let state: Value = old.raw_get("State").or_error()?;
        let kept_state = vm.anchor(&state)?;
        let mut targets: FxHashMap<Address, &Anchor> = FxHashMap::default();
        targets.extend(
            classes.iter().map(|&(from, to)| (after.address(to), &before.node(from).value)),
        );
        if old != new {
            targets.insert(new.to_pointer(), &before.node(Outline::ROOT).value);
        }
        if state.is_table() && fresh_state.is_table() && state != fresh_state {
            targets.insert(fresh_state.to_pointer(), &kept_state);
        }
        self.redirect(loader, new, &targets, first)?;

        let mover = Mover::new(vm)?;
        for (from, to) in classes {
            let class: Table = vm.fetch(&before.node(from).value)?;
            let saved = (vm.anchor(&class)?, Contents::of(vm, &class)?);
            self.classes.borrow_mut().push(saved);
            mover.move_contents(&vm.fetch(&after.node(to).value)?, &class)?;
        }
        if old != new {
            mover.move_contents(new, old)?;
            if !state.is_nil() {
                old.raw_set("State", state).or_error()?;
            }
        }
        Ok(())
    }

    /// Replaces tables, by their addresses, wherever the file has put them.
    fn redirect(
        &self,
        loader: &Loader,
        table: &Table,
        targets: &FxHashMap<Address, &Anchor>,
        first: u64,
    ) -> Result<()> {
        let (binder, vm) = (&*loader.binder, loader.binder.vm());
        let is_wanted = |address| targets.contains_key(&address);
        let mut search = Search::new(binder, self.module(), &self.text, &self.modules, &is_wanted)?;
        search.include_module(table)?;
        for started in binder.scopes().subscriptions().since(first) {
            let callback = started.callback().map(|callback| vm.fetch(&callback)).transpose()?;
            search.include(callback.unwrap_or(Value::Nil))?;
        }
        let references = search.run()?;
        references.iter().try_for_each(|found| found.set(vm, &vm.fetch(targets[&found.target])?))
    }

    /// Makes the old version the module's again. Each step runs, whatever the others do.
    pub(super) fn restore(&self, vm: &Vm) -> Result<()> {
        let mut outcome = self.old.restore(vm);
        for (class, contents) in self.classes.take() {
            outcome = outcome.and(vm.fetch(&class).and_then(|class| contents.put_back(vm, &class)));
        }
        let Some((outline, globals)) = self.outline.get().zip(self.globals.get()) else {
            return outcome;
        };
        for global in globals {
            let table = outline.place_of(global.target).map(|place| &outline.node(place).value);
            let put_back = |table| global.set(vm, &vm.fetch(table)?);
            outcome = outcome.and(table.map_or(Ok(()), put_back));
        }
        outcome
    }

    /// What has become of the function with this address, once the text has run.
    pub(super) fn successor(&self, vm: &Vm, function: Address) -> Result<Successor> {
        let Some((old, (new, matches))) = self.outline.get().zip(self.matches.get()) else {
            return Ok(Successor::Unknown);
        };
        let place = old.place_of(function);
        let Some(place) = place.filter(|place| old.node(*place).kind == Kind::OwnFunction) else {
            return Ok(Successor::Unknown);
        };
        match matches[place] {
            Match::One(to) => vm.fetch(&new.node(to).value).map(Successor::Function),
            Match::Ambiguous => Ok(Successor::Unknown),
            Match::None => self.inherited_successor(vm, old, place),
        }
    }

    /// A member that the file no longer defines may have moved to a parent.
    fn inherited_successor(&self, vm: &Vm, old: &Outline, place: usize) -> Result<Successor> {
        let mut successor = Successor::Unknown;
        for (edge, _) in old.node(Outline::ROOT).edges.iter().filter(|(_, to)| **to == place) {
            let Edge::Field(name) = edge else { continue };
            if let Some(found) = self.module().lineage().find_map(|m| m.anchored_function(name)) {
                return vm.fetch(&found).map(Successor::Function);
            }
            if self.old.had_function(name) {
                successor = Successor::Removed;
            }
        }
        Ok(successor)
    }
}
