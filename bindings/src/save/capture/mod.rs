//! Turning a world into a document. No script runs, and nothing changes.

mod kept;
mod layers;
mod objects;
mod rust_values;
mod subscriptions;
mod values;
mod views;

use std::rc::Rc;

use overlua_reflect::__private::{Object, WorldInternals};
use overlua_reflect::{Result, World};
use rustc_hash::FxHashMap;

use self::kept::Keeper;
use self::layers::Layouts;
use self::objects::Writer;
use self::values::LuaValues;
use super::format::{Document, Item, Weakness, word};
use super::{Kept, Loss, Runtime, Save};
use crate::binding::Module;
use crate::convert::ValueStack;
use crate::loader::MemberKey;
use crate::vm::Part;
use crate::vm::heap::CollectorPause;

pub(super) fn plain(world: &World) -> Result<Save> {
    let mut writer = Writer::new(world, None)?;
    let mut layouts = Layouts::new(world, []);
    let root = writer.begin_root();
    let objects = writer.document.begin();
    for object in world.live_objects() {
        if let Some(record) = writer.begin_object(object)? {
            writer.end_properties(&record);
            layouts.write(&mut writer, object, None)?;
            writer.end_object(record);
        }
    }
    writer.end_objects(objects);
    Ok(writer.finish(root))
}

pub(super) fn scripted(world: &World, runtime: Runtime<'_>, kept: Option<&Kept>) -> Result<Save> {
    let vm = runtime.binder.vm();
    let _exclusive = vm.exclusive()?;
    let _pause = CollectorPause::begin(vm);
    let stack = runtime.binder.converter().stack();
    let _mark = stack.mark();
    let mut writer = Writer::new(world, Some(runtime))?;
    let mut modules = runtime.loader.loaded_modules();
    modules.extend(runtime.loader.text_patches());
    modules.sort_by_key(|module| module.id());
    let names = modules.iter().map(|it| (it.id(), writer.document.text(it.name()))).collect();
    let capture = Capture {
        keeper: kept.map(|kept| Keeper::new(kept, runtime, &mut writer)),
        values: LuaValues::new(runtime, kept)?,
        module_names: names,
        modules,
        writer,
        world,
        runtime,
        stack,
    };
    vm.hook().unsampled(|| capture.run())
}

/// One save of a world with scripts, in progress.
struct Capture<'a> {
    world: &'a World,
    runtime: Runtime<'a>,
    stack: ValueStack<'a>,
    writer: Writer<'a>,
    values: LuaValues,
    keeper: Option<Keeper<'a>>,
    /// In the order in which they began to load.
    modules: Vec<Rc<Module>>,
    /// By the id of the module.
    module_names: FxHashMap<u64, Item>,
}

impl Capture<'_> {
    fn document(&mut self) -> &mut Document {
        &mut self.writer.document
    }

    fn run(mut self) -> Result<Save> {
        let world = self.world;
        let timers = self.reserve_timers();
        let root = self.writer.begin_root();
        self.write_mods()?;
        self.write_clocks();
        self.write_modules()?;
        self.note_module_losses();
        let scopes = self.runtime.mods.versions().into_iter().map(|(scope, _)| scope);
        let mut layouts = Layouts::new(world, scopes);
        let objects = self.document().begin();
        for object in world.live_objects() {
            if let Some(record) = self.writer.begin_object(object)? {
                self.add_kept_properties(object)?;
                self.writer.end_properties(&record);
                let earlier =
                    self.keeper.as_ref().map(|keeper| (keeper, keeper.object(object.id())));
                layouts.write(&mut self.writer, object, earlier)?;
                self.write_script_state(object)?;
                self.writer.end_object(record);
                // The tables of an object are still in the processor's cache now.
                self.write_pending()?;
            }
        }
        self.writer.end_objects(objects);
        self.write_subscriptions(timers)?;
        self.write_bookkeeping();
        self.write_pending()?;
        Ok(self.writer.finish(root))
    }

    /// Writes the mods' versions, which of them have joined the game, and the scopes' generators.
    fn write_mods(&mut self) -> Result<()> {
        let mods = self.runtime.mods.versions();
        let start = self.document().begin();
        for (scope, version) in &mods {
            let document = self.document();
            let name = document.text(scope.name().map_or("", |name| name));
            let record = document.begin();
            document.text_field(word::VERSION, &*version.to_string());
            let record = document.end_map(record);
            document.push(name);
            document.push(record);
        }
        self.add_kept_mods();
        let record = self.document().end_sorted(start);
        self.document().field(word::MODS, record);

        let mut started = self.runtime.mods.started();
        started.extend(self.keeper.iter().flat_map(Keeper::mods));
        started.sort();
        let started = self.document().texts(started);
        self.document().field(word::STARTED, started);

        let host = self.runtime.binder.scopes().host().clone();
        let start = self.document().begin();
        for scope in mods.into_iter().map(|(scope, _)| scope).chain([host]) {
            if let Some(state) = scope.generator().get() {
                let name = self.document().name(scope.name().map_or("", |name| name));
                self.document().field(name, Item::Int(state.get().cast_signed()));
            }
        }
        self.add_kept_entries(
            |kept| kept.document.get(kept.document.root, word::RANDOM),
            Keeper::has,
        )?;
        let generators = self.document().end_sorted(start);
        self.document().field(word::RANDOM, generators);
        Ok(())
    }

    fn write_clocks(&mut self) {
        let time = self.runtime.time;
        let document = self.document();
        let clocks = document.begin();
        for (key, reading) in [word::GAME, word::REAL].into_iter().zip(time.readings()) {
            let start = document.begin();
            for (key, value) in
                [(word::NOW, reading.now as i128), (word::ROUNDING, reading.rounding.into())]
            {
                let value = document.integer(value);
                document.field(key, value);
            }
            let clock = document.end_map(start);
            document.field(key, clock);
        }
        document.field(word::SCALE, Item::Float(time.scale()));
        let clocks = document.end_map(clocks);
        document.field(word::CLOCKS, clocks);
    }

    /// Writes each module's `State`, and what its file has made.
    fn write_modules(&mut self) -> Result<()> {
        let subscriptions = self.runtime.binder.scopes().subscriptions().since(0);
        let is_running = |id: &u64| subscriptions.binary_search_by_key(id, |it| it.id()).is_ok();
        let all = self.document().begin();
        for module in self.modules.clone() {
            let start = self.document().begin();
            self.document().field(word::TEXT, Item::flag(module.is_live_text()));
            if module.table().is_ok() {
                let state = self.value_of(module.state()?)?;
                self.document().field(word::STATE, state);
            }
            if let Some(file) = self.runtime.loader.files().of(&module) {
                let document = &mut self.writer.document;
                let list = document.begin();
                for object in &file.spawns {
                    let spawn = document.begin();
                    document.field(word::ID, Item::Int(object.id().cast_signed()));
                    document.text_field(word::CLASS, self.world.class_of(*object)?.name());
                    let spawn = document.end_map(spawn);
                    document.push(spawn);
                }
                let spawns = document.end_some(list, Document::end_list);
                document.field(word::SPAWNS, spawns);
                let list = document.begin();
                file.started.iter().for_each(|id| document.push(Item::Bool(is_running(id))));
                let running = document.end_some(list, Document::end_list);
                document.field(word::RUNNING, running);
            }
            let record = self.document().end_map(start);
            let name = self.module_names[&module.id()];
            self.document().push(name);
            self.document().push(record);
        }
        self.add_kept_entries(
            |kept| kept.document.get(kept.document.root, word::MODULES),
            Keeper::has_module,
        )?;
        let modules = self.document().end_sorted(all);
        self.document().field(word::MODULES, modules);
        Ok(())
    }

    /// Lists what a load will not bring back of the modules themselves.
    fn note_module_losses(&mut self) {
        let losses = &mut self.writer.losses;
        for module in self.modules.iter().filter(|module| module.script().is_suspended()) {
            let reason = "is suspended for its failures, and a load resumes it";
            losses.push(Loss::new(module.name(), reason).within(module.name()));
        }
        let files = self.runtime.loader.files();
        for (script, keys) in self.values.changed.keys().filter_map(|number| files.path(*number)) {
            let steps = keys.iter().map(|key| match key {
                MemberKey::Index(position) => format!("[{position}]"),
                MemberKey::Name(name) => format!(".{}", String::from_utf8_lossy(name)),
            });
            let path = format!("{}{}", script.name(), String::from_iter(steps));
            let reason = "is in `State` too and has changed; a load gives `State` the saved table, and the module a new one";
            losses.push(Loss::new(path, reason).within(script.name()));
        }
    }

    /// Writes an object's script fields, and each module's `Data` for it.
    fn write_script_state(&mut self, object: &Object) -> Result<()> {
        let stack = self.stack;
        let _mark = stack.mark();
        if stack.push_if_seen(self.world, object)? {
            let start = self.document().begin();
            self.push_entries(stack.top())?;
            let fields =
                self.document().end_some(start, |it, at| it.end_table(at, Weakness::default()));
            self.document().field(word::FIELDS, fields);
        }
        let start = self.document().begin();
        if self
            .runtime
            .binder
            .private_data()
            .push_all(stack.of_vm(), object.handle(self.world.id()))?
        {
            stack.each_entry(stack.top(), |key| {
                let module = stack.number(key).and_then(|id| self.module_names.get(&(id as u64)));
                if let Some(&name) = module {
                    let data = self.value(key + 1)?;
                    self.document().push(name);
                    self.document().push(data);
                }
                Ok(())
            })?;
        }
        let id = object.id();
        self.add_kept_entries(
            |kept| kept.document.get(kept.object(id), word::DATA),
            Keeper::has_module,
        )?;
        let data = self.document().end_some(start, Document::end_sorted);
        self.document().field(word::DATA, data);
        Ok(())
    }

    /// Writes what a load needs to set the game up alike, and what is no part of its state.
    fn write_bookkeeping(&mut self) {
        let binder = self.runtime.binder;
        let document = &mut self.writer.document;
        let order = document.texts(self.modules.iter().map(|module| module.name()));
        document.field(word::LOAD_ORDER, order);
        let accounts = binder.scopes().accounts().all();
        let classes = document.begin();
        for class in self.world.registry().classes() {
            let start = document.begin();
            for (field, maker) in binder.classes().field_makers(class.index()).of_mods() {
                let maker = accounts.iter().find(|account| account.index() == maker);
                let field = document.name(field);
                document
                    .text_field(field, maker.and_then(|account| account.name()).map(|it| &**it));
            }
            let fields = document.end_some(start, Document::end_map);
            let class = document.name(class.name());
            document.field(class, fields);
        }
        let makers = document.end_some(classes, Document::end_map);
        document.field(word::FIELD_MAKERS, makers);
    }
}
