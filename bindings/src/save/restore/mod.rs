//! Building a world from a document, which may have come from any file.
//!
//! Files run first, since they spawn objects under saved ids. Then everything is put in place with
//! no script running, and only a world that is whole gets its hooks.

mod kept;
mod layers;
mod modules;
mod named;
mod objects;
mod properties;
mod rust_values;
mod states;
mod subscriptions;
mod values;
mod views;

use std::collections::BTreeSet;
use std::sync::Arc;

use overlua_reflect::__private::{Data, FileIds, WorldSaving};
use overlua_reflect::{Registry, Result, World};

use self::layers::Arrivals;
use self::modules::{Found, Modules};
use self::objects::Objects;
use self::values::{LuaValues, Restorer};
use super::format::{Document, Item, damaged, word};
use super::{Kept, LoadReport, Loss, Runtime, invalid, names};
use crate::vm::heap::CollectorPause;
use crate::vm::{Anchor, Part};

/// The greatest id that a save may have, which every Lua can hold with room to spare.
const MOST_IDS: u64 = 1 << 52;

fn last_id(document: &Document) -> Option<u64> {
    document.number_at(document.root, word::LAST_ID).ok().filter(|id| *id <= MOST_IDS)
}

pub(super) fn empty_world(document: &Document, registry: Registry) -> World {
    let spawn = |record: &Item| {
        let class = document.str_at(*record, word::CLASS).ok();
        let class = class.and_then(|name| names::class_named(&registry, name));
        let id = document.number_at(*record, word::ID).unwrap_or(0);
        (id, class.map_or("", |class| class.name()).into())
    };
    let spawns = |module| {
        FileIds::from_iter(document.list(document.get(module, word::SPAWNS)).iter().map(spawn))
    };
    let modules = document.named(document.get(document.root, word::MODULES));
    let by_file = modules.map(|(name, module)| (name.into(), spawns(module))).collect();
    let mut world = World::new(registry);
    world.reserve_ids(last_id(document).unwrap_or(0), by_file);
    world
}

fn check_world(document: &Document, world: &World) -> Result<()> {
    let last = last_id(document).ok_or_else(|| damaged("its last id is out of range"))?;
    if world.reserved_limit() != Some(last) {
        return Err(invalid(
            "a save is loaded once, into the world that its `Save::world` has given",
        ));
    }
    Ok(())
}

pub(super) fn plain(document: &Document, world: &mut World) -> Result<LoadReport> {
    check_world(document, world)?;
    let mut objects = Objects::build(document, world, None)?;
    if !document.get(document.root, word::CLOCKS).is_nil() {
        objects.note(Loss::new(
            "modules",
            "and all other state of scripts is left out, as this world has no scripts",
        ));
    }
    let arrivals = Arrivals::place(&mut objects, world, None)?;
    objects.set_properties(world, None)?;
    let mut report = objects.hold(world)?;
    arrivals.run(world, None)?;
    objects.announce(world)?;
    report.losses = objects.losses.into_iter().collect();
    Ok(report)
}

pub(super) fn scripted(
    document: &Arc<Document>,
    world: &mut World,
    runtime: Runtime<'_>,
    keep: impl FnOnce(Kept),
) -> Result<LoadReport> {
    check_world(document, world)?;
    let vm = runtime.binder.vm();
    let modules = Modules::require(document, world, runtime)?;
    vm.check(world)?;
    let mut objects = Objects::build(document, world, Some(runtime))?;
    let arrivals = Arrivals::place(&mut objects, world, Some((runtime, &modules)))?;
    objects.set_properties(world, Some(&modules))?;
    for (name, error) in modules.waiting().chain(modules.waiting_layers()) {
        let reason =
            format!("needs a mod that is absent, and its state is kept: {}", error.message());
        objects.note(Loss::new(name, reason).within(name));
    }
    let saved_mods = document.named(document.get(document.root, word::MODS));
    let saved_mods: BTreeSet<&str> = saved_mods.map(|(name, _)| name).collect();
    let absent = saved_mods.iter().filter(|name| !runtime.binder.scopes().has_mod(name));
    let absent: BTreeSet<String> = absent.map(|name| (*name).into()).collect();
    {
        let _exclusive = vm.exclusive()?;
        let _pause = CollectorPause::begin(vm);
        let stack = runtime.binder.converter().stack();
        let _mark = stack.mark();
        let values = LuaValues::new(document);
        let mut restorer = Restorer {
            document,
            world,
            runtime,
            stack,
            objects: &mut objects,
            modules: &modules,
            values,
        };
        vm.hook().unsampled(|| restorer.run())?;
        if let Some(kept) = restorer.into_kept(document, &absent)? {
            keep(kept);
        }
    }
    let started = document.list(document.get(document.root, word::STARTED)).iter();
    let started = started.filter_map(|name| document.as_str(*name));
    started.filter(|name| !absent.contains(*name)).for_each(|name| runtime.mods.mark_started(name));

    let mut report = objects.hold(world)?;
    let saved_version = |name: &str| {
        let mut mods = document.named(document.get(document.root, word::MODS));
        let (_, record) = mods.find(|(other, _)| *other == name)?;
        document.str_at(record, word::VERSION).ok()?.parse::<semver::Version>().ok()
    };
    for (scope, version) in runtime.mods.versions() {
        let name = scope.name().map_or("", |name| name);
        match saved_version(name) {
            None => report.new_mods.push(name.into()),
            Some(saved) if saved > version => {
                let reason = format!(
                    "has state from version {saved}, which the loaded {version} may not understand"
                );
                objects.note(Loss {
                    scope: Some(name.into()),
                    ..Loss::new(format!("mods.{name}"), reason)
                });
            }
            Some(_) => {}
        }
    }
    runtime.mods.migrate(world, saved_version)?;
    arrivals.run(world, Some(runtime))?;
    objects.announce(world)?;
    runtime.mods.start_waiting(world)?;
    report.absent_mods = absent.into_iter().collect();
    report.losses = objects.losses.into_iter().collect();
    Ok(report)
}

impl Restorer<'_, '_> {
    /// Puts all that scripts have in place. No script runs.
    fn run(&mut self) -> Result<()> {
        let states = self.claim_states()?;
        self.note_changed_spawns();
        self.set_clocks()?;
        let timers = self.start_subscriptions()?;
        self.set_states(states)?;
        self.set_timer_data(timers)?;
        self.set_objects_state()?;
        self.fill_tables()?;
        self.set_metatables()?;
        self.set_generators_and_makers()
    }

    /// A file's spawns are matched by their places, so a file that has changed may get them wrong.
    fn note_changed_spawns(&mut self) {
        let document = self.document;
        for [name, record] in document.map(document.get(document.root, word::MODULES)) {
            let Found::Loaded(module) = self.modules.find(*name) else { continue };
            let Some(file) = self.runtime.loader.files().of(module) else { continue };
            let then = document.list(document.get(*record, word::SPAWNS));
            let then_ids =
                then.iter().map(|spawn| document.number_at::<u64>(*spawn, word::ID).ok());
            let is_same = then_ids.eq(file.spawns.iter().map(|object| Some(object.id())));
            if !is_same && !then.is_empty() && !file.spawns.is_empty() {
                let reason = "spawns other objects than it did, so one may have another's state, or be there twice";
                self.objects.note(Loss::new(module.name(), reason).within(module.name()));
            }
        }
    }

    /// Gives each object its script fields and its private data.
    fn set_objects_state(&mut self) -> Result<()> {
        let document = self.document;
        let stack = self.stack;
        let data = self.runtime.binder.private_data();
        for position in 0..self.objects.saved.len() {
            let saved = self.objects.saved[position];
            let _mark = stack.mark();
            let fields = document.get(saved.record, word::FIELDS);
            if saved.is_from_file || !fields.is_nil() {
                stack.push_handle(self.world, saved.handle)?;
                if saved.is_from_file {
                    self.clear(stack.top())?;
                    data.remove_object(saved.handle);
                }
                self.set_fields(saved.handle, fields)?;
            }
            let tables = document.map(document.get(saved.record, word::DATA));
            if tables.is_empty() {
                continue;
            }
            stack.push_sized_table(0, tables.len())?;
            let all = stack.top();
            for [module, table] in tables {
                match self.modules.find(*module) {
                    Found::Loaded(module) => {
                        stack.push(self.world, Data::Int(module.id() as i64))?;
                        self.push(*table)?;
                        stack.set_entries(all)?;
                    }
                    Found::Absent(_) => self.values.unread.push(*table),
                    Found::Gone => {}
                }
            }
            data.set_all(saved.handle, Anchor::new(*stack, all)?);
            self.fill_tables()?;
        }
        Ok(())
    }

    fn set_generators_and_makers(&mut self) -> Result<()> {
        let document = self.document;
        let binder = self.runtime.binder;
        let scopes = binder.scopes();
        for (name, state) in document.named(document.get(document.root, word::RANDOM)) {
            let Item::Int(state) = state else { return Err(document.bad_field(word::RANDOM)) };
            if let Some(generator) =
                self.scope(name).as_ref().and_then(|scope| scope.generator().get())
            {
                generator.set(state.cast_unsigned());
            }
        }
        for (class, fields) in document.named(document.get(document.root, word::FIELD_MAKERS)) {
            let Some(class) = names::class_named(self.world.registry(), class) else { continue };
            for (field, maker) in document.named(fields) {
                if let Some(account) =
                    document.as_str(maker).and_then(|name| scopes.accounts().named(name.as_bytes()))
                {
                    binder
                        .classes()
                        .field_makers(class.index())
                        .restore(field.as_bytes(), &account);
                }
            }
        }
        Ok(())
    }
}
