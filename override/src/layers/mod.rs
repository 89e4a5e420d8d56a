//! A world's layers, and the tables that follow from them.

mod change;
mod exclusion;
mod layer;
mod listing;
mod loading;
mod script_classes;

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};

use overlua_reflect::__private::{ErrorExt, Frame, Object, Reach, Table, WorldId, WorldInternals};
use overlua_reflect::{Error, ErrorKind, Handle, Result, World};
use rustc_hash::FxHashMap;

pub use layer::Layer;
pub use listing::{Override, WorldOverrides};

use crate::ledger::Ledger;
use crate::source::{LayerSource, SourceId};
use crate::stack::{Applied, Attachment, AttachmentKey, LayerKind, Place, Stack};

/// What a layer is attached to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Target {
    /// A class and its subclasses, by its id: the registry index, or that of a script's class.
    Class(usize),
    /// One object.
    Object(Handle),
}

/// Hears of changes that a script runtime must follow. Only `declare` may fail or run a script.
pub trait Watcher {
    /// The table's stack has been replaced.
    fn rebuilt(&self, table: &Table);
    /// An object that has a script value now points at another table.
    fn moved(&self, object: &Object);
    /// The sources that have left one object, or any objects, are off their stacks. Those that
    /// have joined are on them, and have yet to enter.
    fn committed(&self, world: &World, object: Option<Handle>);

    /// Follows `committed`, to give the objects under `target`, or all, the properties that their
    /// layers declare. An error takes back the change that has `added` a source.
    fn declare(
        &self,
        world: &mut World,
        target: Option<Target>,
        added: Option<&Rc<dyn LayerSource>>,
    ) -> Result<()>;
}

/// The layers of the objects that share one table.
#[derive(Default)]
pub struct Group {
    /// What is attached to the objects themselves.
    pub(crate) own: Vec<Attachment>,
    /// The sources that would apply to the objects, but have not entered them. See `exclusion.rs`.
    excluded: Vec<Rc<dyn LayerSource>>,
    stack: RefCell<Rc<Stack>>,
    script: RefCell<Option<Rc<dyn Any>>>,
}

impl Group {
    /// The group of a table.
    #[inline]
    pub fn of(table: &Table) -> &Group {
        let group = table.extension().get_or_init(|| Rc::new(Group::default()));
        group.downcast_ref().expect("only this crate extends tables")
    }

    /// The group of a table, if it has ever needed one.
    #[inline]
    pub fn existing(table: &Table) -> Option<&Group> {
        table.extension().get()?.downcast_ref()
    }

    /// What is attached to the objects themselves.
    pub fn own(&self) -> &[Attachment] {
        &self.own
    }

    /// The sources that would apply to the objects, but have not entered them.
    pub fn excluded(&self) -> &[Rc<dyn LayerSource>] {
        &self.excluded
    }

    /// Whether `source` defines the function in a slot, and only the native body lies below it.
    #[inline]
    pub fn is_lowest(&self, slot: usize, source: SourceId) -> bool {
        let stack = self.stack.borrow();
        stack.links(slot).last().is_some_and(|link| SourceId::of(&*link.placed.source) == source)
    }

    /// The layers as they are now.
    #[inline]
    pub fn stack(&self) -> Rc<Stack> {
        self.stack.borrow().clone()
    }

    /// What the script runtime keeps for these objects.
    #[inline]
    pub fn script(&self) -> &RefCell<Option<Rc<dyn Any>>> {
        &self.script
    }
}

type TableKey = (usize, Vec<AttachmentKey>, Vec<SourceId>);

/// A class, an object of it, and a source that has not entered that object.
type PassedOver = (usize, Handle, Rc<dyn LayerSource>);

/// Every layer of one world. Any change rebuilds the affected tables from what remains, so the
/// order of removal never matters.
pub struct Layers {
    pub(crate) world: WorldId,
    /// What is attached to each class, by its id.
    pub(crate) classes: RefCell<FxHashMap<usize, Vec<Attachment>>>,
    ledgers: RefCell<FxHashMap<Target, Ledger>>,
    /// The tables of objects that have layers of their own. Unused ones stay until a sweep.
    tables: RefCell<FxHashMap<TableKey, Rc<Table>>>,
    sweep_at: Cell<usize>,
    /// Sources that are leaving a class right now, and so must not enter its new objects.
    pub(crate) departing: RefCell<Vec<(usize, SourceId)>>,
    /// Each such source that a new object has, in case a hook attaches it again.
    passed_over: RefCell<Vec<PassedOver>>,
    /// Whether sources have changed their parents, and a refresh has yet to rebuild the tables.
    is_stale: Cell<bool>,
    counter: Cell<u64>,
    watcher: RefCell<Option<Weak<dyn Watcher>>>,
}

const FEWEST_KEPT_TABLES: usize = 32;

impl Layers {
    /// The layers of a world, which are attached to it on first use.
    pub fn of(world: &mut World) -> Rc<Self> {
        world.hooks().unwrap_or_else(|| {
            let layers = Rc::new(Self {
                world: world.id(),
                classes: RefCell::default(),
                ledgers: RefCell::default(),
                tables: RefCell::default(),
                sweep_at: Cell::new(FEWEST_KEPT_TABLES),
                departing: RefCell::default(),
                passed_over: RefCell::default(),
                is_stale: Cell::new(false),
                counter: Cell::new(0),
                watcher: RefCell::new(None),
            });
            world.attach_hooks(layers.clone());
            layers
        })
    }

    /// Sets the one watcher.
    pub fn watch(&self, watcher: Weak<dyn Watcher>) {
        self.watcher.replace(Some(watcher));
    }

    fn watcher(&self) -> Option<Rc<dyn Watcher>> {
        self.watcher.borrow().as_ref()?.upgrade()
    }

    pub(crate) fn next_number(&self) -> u64 {
        self.counter.set(self.counter.get() + 1);
        self.counter.get()
    }

    pub(crate) fn ledger<R>(&self, target: Target, change: impl FnOnce(&mut Ledger) -> R) -> R {
        let mut ledgers = self.ledgers.borrow_mut();
        let ledger = ledgers.entry(target).or_default();
        let result = change(ledger);
        if ledger.is_empty() {
            ledgers.remove(&target);
        }
        result
    }

    pub(crate) fn forget(&self, object: Handle) {
        let mut ledgers = self.ledgers.borrow_mut();
        if !ledgers.is_empty() {
            ledgers.remove(&Target::Object(object));
        }
    }

    /// What is attached to exactly this class or object.
    pub fn attachments(&self, world: &World, target: Target) -> Result<Vec<Attachment>> {
        Ok(match target {
            Target::Class(class) => self.classes.borrow().get(&class).cloned().unwrap_or_default(),
            Target::Object(object) => Group::of(&world.object(object)?.table()).own.clone(),
        })
    }

    /// What is attached to each class, and with `objects` to each object in spawn order.
    pub fn all_attachments(&self, world: &World, objects: bool) -> Vec<(Target, Attachment)> {
        let classes = world.catalog().all().into_iter().map(Target::Class);
        let live = objects.then(|| world.live_objects()).into_iter().flatten();
        let targets = classes.chain(live.map(|object| Target::Object(object.handle(world.id()))));
        let list = |target| self.attachments(world, target).unwrap_or_default();
        targets.flat_map(|target| list(target).into_iter().map(move |a| (target, a))).collect()
    }

    /// Everything that applies to objects of `class` that have `own`.
    pub(crate) fn applied(&self, world: &World, class: usize, own: &[Attachment]) -> Vec<Applied> {
        let classes = self.classes.borrow();
        let numbered = |list: &[Attachment], on: Option<usize>| -> Vec<Applied> {
            let mut patches = 0;
            let number = |attachment: &Attachment| {
                let position = patches;
                patches += usize::from(attachment.kind == LayerKind::Patch);
                let mut attachment = attachment.clone();
                // A reload may give a script's class another base, and so another depth.
                if let (LayerKind::ClassModule, Some(class)) = (attachment.kind, on) {
                    attachment.sequence = world.catalog().depth(class) as u64;
                }
                (attachment, on, position)
            };
            list.iter().map(number).collect()
        };
        let inherited = world
            .catalog()
            .lineage(class)
            .filter_map(|base| Some(numbered(classes.get(&base)?, Some(base))));
        inherited.flatten().chain(numbered(own, None)).collect()
    }

    /// Gives a new attachment its place in time.
    pub(crate) fn sequence(&self, world: &World, target: Target, new: &Attachment) -> Result<u64> {
        Ok(match (new.kind, target) {
            (LayerKind::Patch, Target::Class(_)) => self.next_number(),
            (LayerKind::Patch, Target::Object(object)) => {
                let object = world.object(object)?;
                let applied =
                    self.applied(world, object.class_id(), &Group::of(&object.table()).own);
                let peers = applied.iter().map(|(a, ..)| a);
                let peers = peers.filter(|a| a.kind == new.kind && a.priority == new.priority);
                peers.map(|a| a.sequence).max().unwrap_or(0)
            }
            (_, Target::Class(class)) => world.catalog().depth(class) as u64,
            (_, Target::Object(_)) => 0,
        })
    }

    /// The tables in use by a class and its subclasses, or by all classes.
    pub fn tables_under(&self, world: &World, class: Option<usize>) -> Vec<Rc<Table>> {
        self.sweep();
        let catalog = world.catalog();
        let within = |other| class.is_none_or(|root| catalog.is_within(other, root));
        let classes = class.map_or_else(|| catalog.all(), |root| catalog.under(root));
        let mut tables: Vec<_> =
            classes.into_iter().map(|class| world.class_table(class)).collect();
        tables.extend(
            self.tables.borrow().values().filter(|table| within(table.class_id())).cloned(),
        );
        tables
    }

    /// Whether an object may use a table, of which the caller holds the one clone that
    /// [`tables_under`](Self::tables_under) has given.
    pub fn may_have_objects(table: &Rc<Table>) -> bool {
        Rc::strong_count(table) > 2
    }

    /// Drops the tables that no object uses, and with them their hold on sources.
    pub fn sweep(&self) {
        let mut tables = self.tables.borrow_mut();
        let unused: Vec<_> = tables.extract_if(|_, table| Rc::strong_count(table) == 1).collect();
        self.sweep_at.set((tables.len() * 2).max(FEWEST_KEPT_TABLES));
        drop(tables);
        drop(unused);
    }

    pub(crate) fn rebuild(&self, world: &World, table: &Table) {
        let group = Group::of(table);
        let stack = Rc::new(Stack::new(
            table.class(),
            &self.applied(world, table.class_id(), &group.own),
            &group.excluded,
        ));
        for slot in 0..table.class().slot_count() {
            table.swap(slot, stack.links(slot).first().map(|link| link.handler.clone()));
        }
        let _old = group.stack.replace(stack);
        if let Some(watcher) = self.watcher() {
            watcher.rebuilt(table);
        }
    }

    /// The table that the objects of a class share if they have `own`, and go without `excluded`.
    pub fn table_for(
        &self,
        world: &World,
        class: usize,
        own: &[Attachment],
        excluded: &[Rc<dyn LayerSource>],
    ) -> Rc<Table> {
        if own.is_empty() && excluded.is_empty() {
            return world.class_table(class);
        }
        let ids = excluded.iter().map(|source| SourceId::of(&**source)).collect();
        let key = (class, own.iter().map(Attachment::key).collect(), ids);
        let known = self.tables.borrow().get(&key).cloned();
        let group = || Group { own: own.to_vec(), excluded: excluded.to_vec(), ..Group::default() };
        known.unwrap_or_else(|| self.add_table(world, key, group()))
    }

    #[cold]
    fn add_table(&self, world: &World, key: TableKey, group: Group) -> Rc<Table> {
        if self.tables.borrow().len() >= self.sweep_at.get() {
            self.sweep();
        }
        let table = Table::for_class(world.class_table(key.0).class().clone(), key.0);
        table.extension().get_or_init(|| Rc::new(group));
        self.rebuild(world, &table);
        self.tables.borrow_mut().insert(key, table.clone());
        table
    }

    /// The table of the objects of a class that have this module, and no other layer of their own.
    pub fn table_with_module(
        &self,
        world: &World,
        class: usize,
        source: Rc<dyn LayerSource>,
    ) -> Rc<Table> {
        self.table_for(world, class, &[Attachment::new(source, LayerKind::ObjectModule, 0)], &[])
    }

    /// Points an object at another of this world's tables, and runs no hook.
    #[inline]
    pub fn move_to(&self, object: &Object, table: Rc<Table>) {
        object.set_table(table);
        if object.script().get() != 0
            && let Some(watcher) = self.watcher()
        {
            watcher.moved(object);
        }
    }

    /// Where a source lies for `target`, or lay until it was removed or suspended.
    pub fn place_of(
        &self,
        world: &World,
        table: &Table,
        target: Target,
        source: &dyn LayerSource,
    ) -> Result<Place> {
        let id = SourceId::of(source);
        let ghost = || {
            let ledgers = self.ledgers.borrow();
            let classes = world.catalog().lineage(table.class_id()).map(Target::Class);
            let ghosts =
                classes.chain([target]).filter_map(|target| ledgers.get(&target)?.ghost(id));
            ghosts.max().map(|(_, place)| place)
        };
        Group::of(table).stack.borrow().place_of(id).or_else(ghost).ok_or_else(|| {
            let (source, class) = (source.name(), table.class().name());
            let message =
                format!("`{source}` is not a layer of this {class}, so it has no `Super`");
            Error::new(ErrorKind::Invalid, message)
        })
    }

    /// The table that calls on `target` go through.
    pub fn table_of(world: &World, target: Target) -> Result<Rc<Table>> {
        match target {
            Target::Class(class) => Ok(world.class_table(class)),
            Target::Object(object) => Ok(world.object(object)?.table()),
        }
    }

    /// Calls the next definition below `source` of the function with this index.
    pub fn call_below(
        world: &mut World,
        target: Target,
        source: &dyn LayerSource,
        function: usize,
        frame: &mut dyn Frame,
    ) -> Result<()> {
        let table = Self::table_of(world, target)?;
        let place = Self::of(world).place_of(world, &table, target, source)?;
        let stack = Group::of(&table).stack();
        let link = table.class().function_at(function).slot().and_then(|s| stack.below(s, place));
        match (link, target) {
            (Some(link), Target::Object(object)) => link.handler.call(world, Some(object), frame),
            (Some(link), Target::Class(_)) => link.handler.call(world, None, frame),
            (None, Target::Object(object)) => world.invoke(object, function, Reach::Native, frame),
            (None, Target::Class(class)) => {
                world.invoke_static(class, function, Reach::Native, frame)
            }
        }
    }
}
