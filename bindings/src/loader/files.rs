//! What each file has made at its top level. A load runs the file again, and a save only names that.

mod in_state;

use std::cell::{Ref, RefCell};
use std::collections::VecDeque;
use std::ffi::c_int;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::rc::{Rc, Weak};

use indexmap::IndexSet;
use mlua::{Table, Value};
use overlua_reflect::__private::{Data, WorldInternals, WorldSaving};
use overlua_reflect::{ClassInfo, Handle, Result, World};
use rustc_hash::{FxHashMap, FxHashSet};

pub(crate) use self::in_state::ChangedMembers;
use self::in_state::Watched;
use crate::binding::{Binder, Module};
use crate::convert::{Reference, ValueStack};
use crate::scope::Script;
use crate::vm::{Anchor, OrError, Part, Vm};

/// How many tables deep a member may lie in its module.
const DEEPEST: usize = 16;

/// In the index, a module's `State`. It is no member, and neither is what it holds.
const STATE: i64 = 0;

/// In the index, a scope's globals or a standard library.
const GLOBAL: i64 = -1;

/// Any other number is a script's id, times this, plus the position of a path.
const PATHS: i64 = 1 << 24;

/// One step from a module's value to a member.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum MemberKey {
    Index(i64),
    Name(Box<[u8]>),
}

/// What the latest run of one file has made.
pub(crate) struct FileRecord {
    script: Weak<Script>,
    /// The position of each member's table, and its key there. The first is the module's value.
    /// No path goes, so that a function keeps its name after a reload has replaced it.
    paths: IndexSet<(u32, MemberKey)>,
    /// The objects that were spawned while it ran, in order.
    pub(crate) spawns: Vec<Handle>,
    /// The ids of the listeners, timers and tasks that it left running, and starts in a load too.
    pub(crate) started: Vec<u64>,
    /// The members that its first run has also put in `State`, by their addresses.
    in_state: FxHashMap<usize, Watched>,
}

/// What the index knows of a table or a function.
#[derive(Clone, Copy)]
pub(crate) enum Indexed {
    Member(i64),
    Global,
}

/// The records of one world's files.
#[derive(Default)]
pub(crate) struct Files {
    /// By the id of the script.
    records: RefCell<FxHashMap<u64, FileRecord>>,
    /// A table with weak keys, from each member to its number.
    index: once_cell::unsync::OnceCell<Anchor>,
    /// The subscriptions that belong to files which the running ones have required.
    nested: RefCell<FxHashSet<u64>>,
}

impl Files {
    /// Runs a module's file through `run`, and notes what that makes.
    pub(super) fn record(
        &self,
        binder: &Binder,
        world: &mut World,
        module: &Module,
        is_outermost: bool,
        run: impl FnOnce(&mut World) -> Result<()>,
    ) -> Result<()> {
        self.index(binder.vm())?;
        let first = binder.vm().next_number();
        let outer = world.begin_file(module.name());
        let outcome = catch_unwind(AssertUnwindSafe(|| run(world)));
        let spawns = world.end_file(outer);
        let mut made = binder.scopes().subscriptions().since(first);
        // A load runs the file before the game's objects are there, so it cannot start these again.
        let has_listeners = made.iter().any(|it| it.event().is_some());
        let events = if has_listeners { events_of_the_game(world) } else { FxHashSet::default() };
        made.retain(|it| {
            it.owner().is_none_or(|owner| world.is_from_file(owner))
                && it.event().is_none_or(|event| !events.contains(&event))
        });
        let mut nested = self.nested.borrow_mut();
        let started = made.iter().filter(|it| !it.is_mod_hook()).map(|it| it.id());
        let started = started.filter(|id| nested.insert(*id)).collect();
        if is_outermost {
            nested.clear();
        }
        drop(nested);
        outcome.unwrap_or_else(|panic| resume_unwind(panic))?;
        self.change(module, |record| {
            // A file that spawns only while its `State` is empty does so again in a load.
            if !spawns.is_empty() {
                record.spawns = spawns;
            }
            record.started = started;
        });
        Ok(())
    }

    fn change<R>(&self, module: &Module, change: impl FnOnce(&mut FileRecord) -> R) -> R {
        let mut records = self.records.borrow_mut();
        if records.len() == records.capacity() {
            records.retain(|_, record| record.script.strong_count() > 0);
        }
        change(records.entry(module.id()).or_insert_with(|| FileRecord {
            script: Rc::downgrade(module.script()),
            paths: IndexSet::from([(u32::MAX, MemberKey::Index(0))]),
            spawns: Vec::new(),
            started: Vec::new(),
            in_state: FxHashMap::default(),
        }))
    }

    pub(crate) fn of(&self, module: &Module) -> Option<Ref<'_, FileRecord>> {
        Ref::filter_map(self.records.borrow(), |records| records.get(&module.id())).ok()
    }

    /// What a file has spawned and started, for a reload to put back if it fails.
    pub(super) fn last_run(&self, module: &Module) -> Option<(Vec<Handle>, Vec<u64>)> {
        self.of(module).map(|record| (record.spawns.clone(), record.started.clone()))
    }

    pub(super) fn restore_run(&self, module: &Module, run: (Vec<Handle>, Vec<u64>)) {
        self.change(module, |record| (record.spawns, record.started) = run);
    }

    /// Notes that a listener of a file has been added anew.
    pub(crate) fn replace_started(&self, module: &Module, place: usize, id: u64) {
        self.change(module, |record| record.started[place] = id);
    }

    fn index(&self, vm: &Vm) -> Result<&Anchor> {
        self.index.get_or_try_init(|| {
            let anchor = vm.new_weak_table("k")?;
            let index: Table = vm.fetch(&anchor)?;
            let globals = vm.lua().globals();
            for name in [
                "bit",
                "coroutine",
                "debug",
                "io",
                "jit",
                "math",
                "os",
                "package",
                "string",
                "table",
                "utf8",
            ] {
                if let Value::Table(library) = globals.raw_get(name).or_error()? {
                    index.raw_set(library, GLOBAL).or_error()?;
                }
            }
            index.raw_set(globals, GLOBAL).or_error()?;
            Ok(anchor)
        })
    }

    /// Gives a name to each table, function and event that a module's value holds now, and that has none.
    /// Of several paths to one value, the shortest and then the least is its name.
    pub(super) fn name_members(
        &self,
        binder: &Binder,
        module: &Module,
        is_reload: bool,
    ) -> Result<()> {
        let vm = binder.vm();
        let index: Table = vm.fetch(self.index(vm)?)?;
        if let Some(scope) = module.script().scope() {
            index.raw_set(scope.globals(), GLOBAL).or_error()?;
        }
        let stand_ins = binder.scopes().stand_ins().originals(vm)?;
        let first = module.id() as i64 * PATHS;
        let value = module.value()?;
        let state = if value.is_table() { module.state()? } else { Value::Nil };
        let stack = binder.converter().stack();
        let mut seen = FxHashSet::default();
        if is_reload {
            // What the game has put in `State` stays state, even if the new file has it as a member.
            self.walk_state(stack, &state, |table, number, _| {
                seen.extend((number.is_none()).then(|| table.to_pointer()));
                Ok(number.is_none())
            })?;
        }
        // Whether the value is this module's to name, and is met for the first time.
        let mut is_own = |value: &Value| -> Result<bool> {
            let may_be_named = match value {
                Value::Table(table) => {
                    binder
                        .converter()
                        .with_value(table, |it| Ok(it.stack().object_at(it.stack().top())))?
                        .is_none()
                        && stand_ins.raw_get::<Value>(table).or_error()?.is_nil()
                }
                // A save must not lead a mod to a standard function that the sandbox withholds.
                Value::Function(function) => {
                    function.info().source.is_some_and(|it| !it.starts_with("=["))
                }
                Value::UserData(_) => {
                    binder.converter().events().is_owned(value.to_pointer().addr())
                }
                _ => false,
            };
            if !may_be_named || !seen.insert(value.to_pointer()) {
                return Ok(false);
            }
            let number: Option<i64> = index.raw_get(value).or_error()?;
            Ok(number.is_none_or(|number| (first..first + PATHS).contains(&number)))
        };
        if !is_own(&value)? {
            return Ok(());
        }
        index.raw_set(&value, first).or_error()?;
        if state.is_table() && is_own(&state)? {
            index.raw_set(&state, STATE).or_error()?;
        }
        let mut pending = VecDeque::new();
        pending
            .extend(value.is_table().then(|| vm.anchor(&value)).transpose()?.map(|it| (it, 0, 1)));
        while let Some((table, parent, depth)) = pending.pop_front() {
            for (key, anchor) in children(stack, &table)? {
                let child: Value = vm.fetch(&anchor)?;
                if !is_own(&child)? {
                    continue;
                }
                let is_new = index.raw_get::<Value>(&child).or_error()?.is_nil();
                let path = self.change(module, |record| {
                    if is_new {
                        // A table that was collected may have had this address.
                        record.in_state.remove(&child.to_pointer().addr());
                    }
                    record.paths.insert_full((parent, key)).0
                });
                if path as i64 >= PATHS {
                    return Ok(());
                }
                index.raw_set(&child, first + path as i64).or_error()?;
                if child.is_table() && depth < DEEPEST {
                    pending.push_back((anchor, path as u32, depth + 1));
                }
            }
        }
        if is_reload { Ok(()) } else { self.watch_state(stack, module, &state) }
    }

    /// Shows `visit` the address of each value that a save must not copy.
    pub(crate) fn each_indexed(
        &self,
        stack: ValueStack<'_>,
        mut visit: impl FnMut(usize, Indexed),
    ) -> Result<()> {
        let _mark = stack.mark();
        stack.push_anchor(self.index(stack.vm())?)?;
        stack.each_entry(stack.top(), |key| {
            match stack.number(key + 1).map_or(STATE, |number| number as i64) {
                STATE => {}
                GLOBAL => visit(stack.address(key), Indexed::Global),
                number => visit(stack.address(key), Indexed::Member(number)),
            }
            Ok(())
        })
    }

    /// The script of the member with this number, and the path to it, unless the script is gone.
    pub(crate) fn path(&self, number: i64) -> Option<(Rc<Script>, Vec<MemberKey>)> {
        let records = self.records.borrow();
        let record = records.get(&((number / PATHS) as u64))?;
        let last = record.paths.get_index((number % PATHS) as usize);
        let steps = std::iter::successors(last, |step| record.paths.get_index(step.0 as usize));
        let mut path: Vec<_> = steps.map(|step| step.1.clone()).collect();
        path.pop();
        path.reverse();
        Some((record.script.upgrade()?, path))
    }

    /// Whether a value is one that goes by a name.
    pub(crate) fn is_named(&self, vm: &Vm, value: &Value) -> Result<bool> {
        Ok(self.number(vm, value)?.is_some_and(|number| number > STATE))
    }

    /// Whether a value is a member, a scope's globals or a standard library.
    pub(crate) fn is_made_by_set_up(&self, vm: &Vm, value: &Value) -> Result<bool> {
        Ok(self.number(vm, value)?.is_some_and(|number| number != STATE))
    }

    fn number(&self, vm: &Vm, value: &Value) -> Result<Option<i64>> {
        vm.fetch::<Table>(self.index(vm)?)?.raw_get(value).or_error()
    }
}

/// The address of each event of the objects that no file has spawned.
fn events_of_the_game(world: &World) -> FxHashSet<usize> {
    let events_of = |class: &ClassInfo| {
        let properties = class.properties().enumerate();
        Vec::from_iter(
            properties.filter(|(_, it)| it.value_type().has_listeners()).map(|(at, _)| at),
        )
    };
    let by_class: Vec<_> = world.registry().classes().map(events_of).collect();
    let mut addresses = FxHashSet::default();
    for object in world.live_objects() {
        let handle = object.handle(world.id());
        let of_rust = by_class[object.class().index()]
            .iter()
            .filter_map(|at| world.property(handle, *at).ok());
        let declared = world.declared_values(handle).iter().filter(|it| it.property().is_event);
        for event in of_rust.chain(declared.map(|it| it.value())) {
            if let Data::Foreign(remote) = event.as_data()
                && !world.is_from_file(handle)
            {
                addresses.extend(remote.source.identity(remote.index));
            }
        }
    }
    addresses
}

/// The tables, functions and userdata that a table has under integers and strings, by key.
fn children(stack: ValueStack<'_>, table: &Anchor) -> Result<Vec<(MemberKey, Anchor)>> {
    let _mark = stack.mark();
    stack.push_anchor(table)?;
    let mut children = Vec::new();
    let key_at = |index: c_int| {
        stack.with_plain(index, |data| match data {
            Data::Int(position) => Some(MemberKey::Index(position)),
            Data::Bytes(name) => Some(MemberKey::Name(name.into())),
            _ => None,
        })?
    };
    stack.each_entry(stack.top(), |key| {
        if let Some(Reference::Table | Reference::Function | Reference::Userdata) =
            stack.reference(key + 1)
            && let Some(name) = key_at(key)
        {
            children.push((name, Anchor::new(*stack, key + 1)?));
        }
        Ok(())
    })?;
    children.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(children)
}
