//! Changing layers, with the hooks that each change runs.
//!
//! A change first lets the sources that it removes leave their objects, while they still apply.
//! Then it swaps the tables, and lets the new sources enter. Hooks may do anything in between, so
//! each step looks at the world afresh, and the ledgers' idle marks keep every hook to one run.

use std::rc::Rc;

use overlua_reflect::__private::{ErrorCollector, ErrorExt, Hooks, Object, Table, WorldInternals};
use overlua_reflect::{Error, ErrorKind, Handle, Result, Spawn, World};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Group, Layers, Target};
use crate::source::{Args, LayerSource, SourceId, chain};
use crate::stack::{Attachment, LayerKind, arrange, position};

/// One edit of one class's or object's list.
pub(crate) struct Edit {
    pub(crate) target: Target,
    pub(crate) remove: Option<(LayerKind, SourceId)>,
    /// With the serial of its `Layer`, if it has one.
    pub(crate) add: Option<(Attachment, Option<u64>)>,
}

impl Edit {
    /// Whether `attachment` goes: by request, or since the new one takes its place.
    fn removes(&self, attachment: &Attachment) -> bool {
        let replaces = |(new, _): &(Attachment, _)| {
            new.kind == attachment.kind
                && (new.kind != LayerKind::Patch || Rc::ptr_eq(&new.source, &attachment.source))
        };
        self.remove.is_some_and(|(kind, source)| attachment.is(kind, source))
            || self.add.as_ref().is_some_and(replaces)
    }
}

/// How often one change lets sources leave. A further round is needed only if a hook has given a
/// leaving source to more objects, or has attached it again.
const MOST_ROUNDS: usize = 16;

/// Sources from the top down.
type Sources = Rc<[Rc<dyn LayerSource>]>;

fn lacking(all: &[Rc<dyn LayerSource>], others: &[Rc<dyn LayerSource>]) -> Sources {
    let others: FxHashSet<_> = others.iter().map(|other| SourceId::of(&**other)).collect();
    all.iter().filter(|source| !others.contains(&SourceId::of(&***source))).cloned().collect()
}

/// What a change does to one object.
struct Difference {
    object: Handle,
    leaving: Sources,
    joining: Sources,
}

/// One change in progress. A panic in a hook counts as a failure, and resumes at the end.
pub(crate) struct Run<'a> {
    layers: &'a Layers,
    out: ErrorCollector,
    /// Whether sources are entering an object that is being spawned.
    is_spawn: bool,
}

impl<'a> Run<'a> {
    pub(crate) fn new(layers: &'a Layers) -> Self {
        Self { layers, out: ErrorCollector::default(), is_spawn: false }
    }

    /// One in which sources enter objects that are new, and go without them if allowed to.
    pub(super) fn for_new_objects(layers: &'a Layers) -> Self {
        Self { is_spawn: true, ..Self::new(layers) }
    }

    #[inline]
    pub(crate) fn finish(self) -> Result<()> {
        self.out.finish()
    }

    #[inline]
    fn hook(&mut self, source: &dyn LayerSource, hook: impl FnOnce() -> Result<()>) -> bool {
        self.out.attempt(|| hook().map_err(|error| error.in_layer(source.name())))
    }

    pub(super) fn set_idle(&self, object: Handle, source: &dyn LayerSource, idle: bool) -> bool {
        self.layers
            .ledger(Target::Object(object), |ledger| ledger.set_idle(SourceId::of(source), idle))
    }

    /// Returns whether the source had entered.
    fn leave(&mut self, world: &mut World, object: Handle, source: &Rc<dyn LayerSource>) -> bool {
        let entered = has(world, object, source) && self.set_idle(object, &**source, true);
        if entered {
            self.hook(&**source, || source.leave(world, object));
        }
        entered
    }

    /// Returns false if the hook fails.
    pub(super) fn enter(
        &mut self,
        world: &mut World,
        object: Handle,
        source: &Rc<dyn LayerSource>,
        args: Args,
    ) -> bool {
        let dying = world.object(object).is_ok_and(|object| object.is_dying());
        if dying || !has(world, object, source) || !self.set_idle(object, &**source, false) {
            return true;
        }
        self.begin(world, object, source, args)
    }

    /// Lets a source enter that is attached, and not marked idle.
    #[inline]
    pub(super) fn begin(
        &mut self,
        world: &mut World,
        object: Handle,
        source: &Rc<dyn LayerSource>,
        args: Args,
    ) -> bool {
        if source.is_suspended() && source.has_enter_hook() {
            self.exclude(world, object, source);
            return true;
        }
        let is_spawn = self.is_spawn;
        let mut goes_without = false;
        let entered = self.hook(&**source, || match source.enter(world, object, args) {
            Err(error) if is_spawn => {
                source.spawn_failed(world, error).map(|()| goes_without = true)
            }
            outcome => outcome,
        });
        if goes_without {
            self.exclude(world, object, source);
        } else if !entered && has(world, object, source) {
            self.set_idle(object, &**source, true);
        }
        entered
    }

    /// Has an object go without a source that has not entered it.
    #[cold]
    pub(super) fn exclude(&self, world: &World, object: Handle, source: &Rc<dyn LayerSource>) {
        if has(world, object, source) {
            self.set_idle(object, &**source, false);
            self.layers.exclude(world, object, source);
        }
    }

    fn tables(&self, world: &World, edit: Option<&Edit>) -> Vec<Rc<Table>> {
        match edit.map(|edit| edit.target) {
            None => self.layers.tables_under(world, None),
            Some(Target::Class(class)) => self.layers.tables_under(world, Some(class)),
            Some(Target::Object(object)) => {
                world.object(object).map(|o| o.table()).into_iter().collect()
            }
        }
    }

    /// The sources that would leave and join a table's objects.
    fn plan(&self, world: &World, table: &Table, edit: Option<&Edit>) -> (Sources, Sources) {
        let group = Group::of(table);
        let mut applied = self.layers.applied(world, table.class_id(), &group.own);
        if let Some(edit) = edit {
            let class = if let Target::Class(class) = edit.target { Some(class) } else { None };
            applied.retain(|(attachment, on, _)| *on != class || !edit.removes(attachment));
            applied.extend(edit.add.iter().map(|(new, _)| (new.clone(), class, usize::MAX)));
        }
        let after: Vec<_> = arrange(table.class(), &applied, &group.excluded, true)
            .into_iter()
            .map(|p| p.source)
            .collect();
        let stack = group.stack();
        (lacking(stack.attached(), &after), lacking(&after, stack.attached()))
    }

    /// The objects that the edit makes a difference to, in spawn order.
    fn differences(&self, world: &World, edit: Option<&Edit>) -> Vec<Difference> {
        let tables = self.tables(world, edit);
        let is_of_one = matches!(edit, Some(Edit { target: Target::Object(_), .. }));
        let used = tables.iter().filter(|table| is_of_one || Layers::may_have_objects(table));
        let plans = used.map(|table| (Rc::as_ptr(table), self.plan(world, table, edit)));
        let plans: FxHashMap<_, _> =
            plans.filter(|(_, (out, new))| !out.is_empty() || !new.is_empty()).collect();
        let difference = |object: &Object| {
            let (leaving, joining) = plans.get(&Rc::as_ptr(&object.table()))?.clone();
            Some(Difference { object: object.handle(world.id()), leaving, joining })
        };
        match edit.map(|edit| edit.target) {
            _ if plans.is_empty() => Vec::new(),
            Some(Target::Object(one)) => {
                world.object(one).ok().and_then(difference).into_iter().collect()
            }
            _ => world.live_objects().filter_map(difference).collect(),
        }
    }

    /// Makes an edit, or with `None` follows changes within the sources themselves. If a new source
    /// fails to enter, the edit is taken back.
    pub(crate) fn change(&mut self, world: &mut World, edit: Option<&Edit>, args: Args<'_>) {
        let mut undo = None;
        if !self.attempt(world, edit, args, &mut undo)
            && let Some(undo) = undo
        {
            self.attempt(world, Some(&undo), None, &mut None);
        }
    }

    fn attempt(
        &mut self,
        world: &mut World,
        edit: Option<&Edit>,
        args: Args<'_>,
        undo: &mut Option<Edit>,
    ) -> bool {
        let outer = self.layers.departing.borrow().len();
        let mut left = Vec::new();
        let mut rounds = 0;
        let differences = loop {
            if world.id() != self.layers.world {
                break None;
            }
            let differences = self.differences(world, edit);
            if rounds == MOST_ROUNDS {
                self.give_up(&differences);
                break Some(differences);
            }
            if !self.leave_all(world, edit, &differences, &mut left) {
                break Some(differences);
            }
            rounds += 1;
        };
        self.layers.departing.borrow_mut().truncate(outer);
        left.extend(self.layers.take_passed_over());
        let Some(differences) = differences else {
            let message = "the world was swapped for another during a change of layers";
            self.out.fail(Error::new(ErrorKind::WrongWorld, message));
            return true;
        };
        for Difference { object, leaving, joining } in &differences {
            leaving.iter().for_each(|source| _ = self.set_idle(*object, &**source, false));
            joining.iter().for_each(|source| _ = self.set_idle(*object, &**source, true));
        }
        *undo = self.commit(world, edit);
        self.layers.prune_exclusions(world, edit.map(|edit| edit.target));
        let mut is_declared = true;
        if let Some(watcher) = self.layers.watcher() {
            let object = edit.and_then(|edit| match edit.target {
                Target::Object(object) => Some(object),
                Target::Class(_) => None,
            });
            watcher.committed(world, object);
            let added = edit.and_then(|edit| edit.add.as_ref()).map(|(new, _)| &new.source);
            is_declared =
                self.out.attempt(|| watcher.declare(world, edit.map(|edit| edit.target), added));
        }
        // A source that left or was passed over enters, if a hook has attached it in another way since.
        for (object, source) in &left {
            self.enter(world, *object, source, None);
        }
        // Only an edit that adds can be taken back. Any other goes on after a failure.
        let stops = edit.is_some_and(|edit| edit.add.is_some() && edit.remove.is_none());
        if stops && !is_declared {
            return false;
        }
        differences.iter().all(|Difference { object, joining, .. }| {
            joining.iter().rev().all(|source| self.enter(world, *object, source, args) || !stops)
        })
    }

    /// Reports the sources that are about to go without a last run of their leave hooks.
    #[cold]
    fn give_up(&mut self, differences: &[Difference]) {
        if let Some(source) = differences.iter().find_map(|difference| difference.leaving.first()) {
            let name = source.name();
            let message = format!(
                "hooks keep putting `{name}` back while it leaves, so it goes without them"
            );
            self.out.fail(Error::new(ErrorKind::Recursion, message).in_layer(name));
        }
    }

    /// Returns whether any source left, after which the differences may be out of date.
    fn leave_all(
        &mut self,
        world: &mut World,
        edit: Option<&Edit>,
        differences: &[Difference],
        left: &mut Vec<(Handle, Rc<dyn LayerSource>)>,
    ) -> bool {
        let before = left.len();
        let whole_class = !matches!(edit, Some(Edit { target: Target::Object(_), .. }));
        for Difference { object, leaving, .. } in differences {
            if let (true, Ok(class)) = (whole_class, world.class_of(*object)) {
                let mut departing = self.layers.departing.borrow_mut();
                for entry in leaving.iter().map(|source| (class.index(), SourceId::of(&**source))) {
                    if !departing.contains(&entry) {
                        departing.push(entry);
                    }
                }
            }
            for source in leaving.iter() {
                if self.leave(world, *object, source) {
                    left.push((*object, source.clone()));
                }
            }
        }
        left.len() > before
    }

    /// Rebuilds a table whose sources may have other parents now.
    fn follow_sources(&self, world: &World, table: &Table) {
        let before = Group::of(table).stack();
        self.layers.rebuild(world, table);
        let after = Group::of(table).stack();
        let after: FxHashSet<_> = after.active().iter().map(|p| SourceId::of(&*p.source)).collect();
        for gone in before.active().iter().filter(|p| !after.contains(&SourceId::of(&*p.source))) {
            let (class, time) = (Target::Class(table.class_id()), self.layers.next_number());
            self.layers.ledger(class, |ledger| ledger.add_ghost(&gone.source, gone.place, time));
        }
    }

    /// Swaps the tables, and returns the edit that would swap them back.
    fn commit(&self, world: &World, edit: Option<&Edit>) -> Option<Edit> {
        let Some(edit) = edit else {
            self.layers.is_stale.set(false);
            self.tables(world, None).iter().for_each(|table| self.follow_sources(world, table));
            return None;
        };
        let (layers, target) = (self.layers, edit.target);
        let mut list = layers.attachments(world, target).ok()?;
        let mut restored = None;
        if let Some(index) = list.iter().position(|attachment| edit.removes(attachment)) {
            let (position, time) = (position(&list, index), layers.next_number());
            let old = list.remove(index);
            let serial = layers.ledger(target, |ledger| {
                let serial = ledger.serial(old.kind, SourceId::of(&*old.source));
                ledger.set_serial(&old, None);
                ledger.add_ghosts(
                    &old,
                    matches!(target, Target::Object(_)).then_some(position),
                    time,
                );
                if old.kind == LayerKind::Patch {
                    ledger.shift_ghosts(position);
                }
                serial
            });
            restored = Some((old, serial));
        }
        if let Some((new, serial)) = &edit.add {
            layers.ledger(target, |ledger| ledger.set_serial(new, *serial));
            // A module goes first, so that binding it late gives the table of binding it at spawn.
            let index = if new.kind == LayerKind::Patch { list.len() } else { 0 };
            list.insert(index, new.clone());
        }
        layers.store(world, target, list);
        edit.add.iter().for_each(|(new, _)| new.announce(true));
        restored.iter().for_each(|(old, _)| old.announce(false));
        let remove = edit.add.as_ref().map(|(new, _)| (new.kind, SourceId::of(&*new.source)));
        Some(Edit { target, remove, add: restored })
    }
}

fn has(world: &World, object: Handle, source: &Rc<dyn LayerSource>) -> bool {
    world.object(object).is_ok_and(|object| {
        Group::of(&object.table()).stack().attached().iter().any(|other| Rc::ptr_eq(other, source))
    })
}

impl Layers {
    /// Replaces the list of a class or object, and runs no hook.
    pub(crate) fn store(&self, world: &World, target: Target, list: Vec<Attachment>) {
        match target {
            Target::Class(class) => {
                let _old = self.classes.borrow_mut().insert(class, list);
                self.tables_under(world, Some(class))
                    .iter()
                    .for_each(|table| self.rebuild(world, table));
            }
            Target::Object(object) => {
                if let Ok(object) = world.object(object) {
                    let (class, table) = (object.class_id(), object.table());
                    self.move_to(
                        object,
                        self.table_for(world, class, &list, &Group::of(&table).excluded),
                    );
                }
            }
        }
    }

    /// Takes the new objects that a source has passed over while it was departing, once it no longer is.
    fn take_passed_over(&self) -> Vec<(Handle, Rc<dyn LayerSource>)> {
        let (departing, mut all) = (self.departing.borrow(), self.passed_over.borrow_mut());
        let ended = all.extract_if(.., |(class, _, source)| {
            !departing.contains(&(*class, SourceId::of(&**source)))
        });
        ended.map(|(_, object, source)| (object, source)).collect()
    }

    /// Rebuilds every table after sources have changed their functions or parents. It visits
    /// objects only if a source joins or leaves them.
    pub fn refresh(&self, world: &mut World) -> Result<()> {
        let mut run = Run::new(self);
        self.is_stale.set(true);
        run.change(world, None, None);
        run.finish()
    }

    /// Completes the refresh whose leave hooks are running, if there is one. This must come before
    /// any change from such a hook. [`adjust`](Self::adjust) would follow the new parents with no hook,
    /// and an edit could move an object to a table that still has the parents that have left it.
    pub fn finish_refresh(&self, world: &mut World) -> Result<()> {
        if self.is_stale.get() { self.refresh(world) } else { Ok(()) }
    }
}

impl Hooks for Layers {
    fn spawned(&self, world: &mut World, object: Handle, options: &Spawn) -> Result<()> {
        let found = world.object(object)?;
        let (class, stack) = (found.class().index(), Group::of(&found.table()).stack());
        let sources = stack.attached();
        // A source that is leaving must be marked as not entered, even if it has no hook for that.
        if !sources.iter().any(|source| source.has_enter_hook())
            && self.departing.borrow().is_empty()
        {
            return Ok(());
        }
        let table = found.table();
        // The object's own module stays, even if the same source is leaving its class.
        let stays = |source: &dyn LayerSource| {
            let id = SourceId::of(source);
            let own = || Group::of(&table).own.iter().flat_map(|a| chain(a.source.clone()));
            !self.departing.borrow().contains(&(class, id))
                || own().any(|s| SourceId::of(&*s) == id)
        };
        // The lowest source enters before any other code runs, so it needs no mark.
        let (first, waiting) = match sources.split_last() {
            Some((lowest, rest)) if stays(&**lowest) && !found.is_dying() => (Some(lowest), rest),
            _ => (None, sources),
        };
        let mut run = Run::for_new_objects(self);
        let args = options.payload();
        waiting.iter().for_each(|source| _ = run.set_idle(object, &**source, true));
        if first.is_none_or(|source| run.begin(world, object, source, args)) {
            let mut upward = waiting.iter().rev();
            upward.all(|source| {
                if stays(&**source) {
                    return run.enter(world, object, source, args);
                }
                self.passed_over.borrow_mut().push((class, object, source.clone()));
                true
            });
        }
        run.finish()
    }

    fn destroying(&self, world: &mut World, object: Handle) -> Result<()> {
        let stack = Group::of(&world.object(object)?.table()).stack();
        if !stack.attached().iter().any(|source| source.has_leave_hook()) {
            return Ok(());
        }
        let mut run = Run::new(self);
        stack.attached().iter().for_each(|source| _ = run.leave(world, object, source));
        run.finish()
    }

    fn destroyed(&self, world: &World, object: &Object) {
        self.forget(object.handle(world.id()));
        if let Some(group) = Group::existing(&object.table()) {
            group.own.iter().for_each(|attachment| attachment.announce(false));
        }
    }
}
