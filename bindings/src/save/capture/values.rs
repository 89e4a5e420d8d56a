//! Lua's values as items. A table gets its index when it is first met, and is read later.

use std::collections::VecDeque;
use std::ffi::c_int;

use mlua::{Function, IntoLua, Table, Value};
use overlua_override::__private::Layers;
use overlua_reflect::__private::{Convert, Data, WorldInternals};
use overlua_reflect::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Capture;
use crate::convert::{Reference, ValueList};
use crate::loader::{ChangedMembers, Indexed, MemberKey};
use crate::save::format::{Document, Item, Name, Weakness, word};
use crate::save::{Kept, Loss, Runtime};
use crate::time::Time;
use crate::vm::{OrError, Part};

/// A longer string is written once, however many values it is.
const LONGEST_INLINE: usize = 128;

/// A value that is not saved by its contents.
#[derive(Clone, Copy)]
enum Special {
    Indexed(Indexed),
    StandIn,
    /// It stands for the shared value with this index in the save that was loaded.
    Placeholder(u32),
    /// Overlua has put it there for its own ends.
    Internal,
    /// The metatable of the lists that Rust has given as tables.
    ListMethods,
}

/// What a metatable adds to each table that has it.
#[derive(Clone, Copy)]
struct Metatable {
    weakness: Weakness,
    /// The confined scopes that have set it, and so may change it.
    set_by: Item,
}

/// All maps go by the address of a Lua value, unless they say otherwise.
#[derive(Default)]
pub(super) struct LuaValues {
    known: FxHashMap<usize, Item>,
    special: FxHashMap<usize, Special>,
    /// The members that a `State` holds and the game has changed, which go by their contents.
    pub(super) changed: ChangedMembers,
    /// The tables that their scopes have given to `overlua.Share`.
    shared: FxHashSet<usize>,
    metatables: FxHashMap<usize, Metatable>,
    /// The absent mods that have set each metatable.
    absent_setters: FxHashMap<usize, Vec<String>>,
    long_strings: FxHashMap<Name, Item>,
    /// By the index of the table behind it.
    stand_ins: FxHashMap<u32, Item>,
    /// By the address of the node.
    pub(super) views: FxHashMap<usize, Item>,
    pub(super) copy_types: Option<FxHashMap<String, Convert>>,
    /// The index of each timer that has not ended, by its id.
    pub(super) timers: FxHashMap<u64, u32>,
    tables: ValueList,
    /// The tables that have yet to be read: the position of each in `tables`, and its index.
    pending: VecDeque<(u32, u32)>,
}

impl LuaValues {
    pub(super) fn new(runtime: Runtime<'_>, kept: Option<&Kept>) -> Result<Self> {
        let mut values = Self::default();
        let converter = runtime.binder.converter();
        let vm = converter.vm();
        let stack = converter.stack();
        let _mark = stack.mark();
        let special = &mut values.special;
        let files = runtime.loader.files();
        values.changed = files.changed_in_state(stack)?;
        files.each_indexed(stack, |at, it| _ = special.insert(at, Special::Indexed(it)))?;
        values.changed.values().flatten().for_each(|table| _ = special.remove(table));
        let stand_ins = converter.scopes().stand_ins();
        let each_key = |table: Table, visit: &mut dyn FnMut(usize)| {
            stack.push_value(table)?;
            stack.each_entry(stack.top(), |key| {
                visit(stack.address(key));
                Ok(())
            })
        };
        each_key(stand_ins.originals(vm)?, &mut |at| _ = special.insert(at, Special::StandIn))?;
        each_key(stand_ins.shared(vm)?, &mut |at| _ = values.shared.insert(at))?;
        if let Some(hidden) = stand_ins.hidden_metatable() {
            let equal: Value = hidden.raw_get("__eq").or_error()?;
            special.extend(
                [hidden.to_pointer(), equal.to_pointer()].map(|at| (at.addr(), Special::Internal)),
            );
        }
        let lists = (converter.views().plain_list_metatable(), Special::ListMethods);
        let placeholders = kept.iter().flat_map(|kept| &kept.placeholders);
        for (anchor, what) in
            placeholders.map(|(index, it)| (it, Special::Placeholder(*index))).chain([lists])
        {
            special.insert(vm.fetch::<Value>(anchor)?.to_pointer().addr(), what);
        }
        for (metatable, name) in kept.iter().flat_map(|kept| &kept.setters) {
            let address = vm.fetch::<Value>(metatable)?.to_pointer().addr();
            values.absent_setters.entry(address).or_default().push(name.clone());
        }
        Ok(values)
    }
}

impl Capture<'_> {
    pub(super) fn value_of(&mut self, value: impl IntoLua) -> Result<Item> {
        let stack = self.stack;
        let _mark = stack.mark();
        stack.push_value(value)?;
        self.value(stack.top())
    }

    /// The value at an index of the stack.
    #[inline]
    pub(super) fn value(&mut self, index: c_int) -> Result<Item> {
        self.value_or_key(index, LONGEST_INLINE)
    }

    #[inline]
    fn value_or_key(&mut self, index: c_int, longest_inline: usize) -> Result<Item> {
        let stack = self.stack;
        let plain = stack.with_plain(index, |data| match data {
            Data::Int(value) => Ok(Item::Int(value)),
            Data::Bytes(bytes) if bytes.len() <= longest_inline => Ok(self.document().text(bytes)),
            Data::Bytes(bytes) => Ok(self.long_string(stack.address(index), bytes)),
            other => self.writer.plain_value(other),
        });
        plain.unwrap_or_else(|| self.reference(index))
    }

    fn long_string(&mut self, address: usize, bytes: &[u8]) -> Item {
        let LuaValues { known, long_strings, .. } = &mut self.values;
        let document = &mut self.writer.document;
        *known.entry(address).or_insert_with(|| {
            let name = document.name(bytes);
            *long_strings
                .entry(name)
                .or_insert_with(|| Item::Shared(document.share(Item::Text(name))))
        })
    }

    fn reference(&mut self, index: c_int) -> Result<Item> {
        let stack = self.stack;
        let Some(kind) = stack.reference(index) else { return Ok(Item::Nil) };
        if kind == Reference::Other {
            return Ok(self.writer.lose_as("a coroutine or a pointer"));
        }
        let address = stack.address(index);
        if let Some(item) = self.values.known.get(&address) {
            return Ok(*item);
        }
        let item = match (self.values.special.get(&address).copied(), kind) {
            (Some(Special::Indexed(Indexed::Member(number))), _)
                if let Some(item) = self.member(number, kind, address) =>
            {
                item
            }
            (Some(Special::Indexed(Indexed::Global)), _) => {
                self.writer.lose_as("the globals or a standard library")
            }
            (Some(Special::StandIn), _) => self.stand_in(index)?,
            (Some(Special::Placeholder(index)), _) => self.import_shared(index),
            (Some(Special::Internal | Special::ListMethods), _) => Item::Nil,
            (_, Reference::Table) => match stack.object_at(index) {
                Some(dead) => self.writer.object(dead)?,
                None => self.defer_table(index)?,
            },
            (_, Reference::Function) => match stack.value(index)? {
                Value::Function(function) => self.function(&function)?,
                _ => Item::Nil,
            },
            _ => self.userdata(index)?,
        };
        self.values.known.insert(address, item);
        Ok(item)
    }

    pub(super) fn defer_table(&mut self, index: c_int) -> Result<Item> {
        let position = self.values.tables.add(self.stack, index)?;
        let shared = self.document().share(Item::Nil);
        self.values.pending.push_back((position, shared));
        Ok(Item::Shared(shared))
    }

    /// Reads every table that has been met, and those that they lead to.
    pub(super) fn write_pending(&mut self) -> Result<()> {
        loop {
            if let Some((position, shared)) = self.values.pending.pop_front() {
                let stack = self.stack;
                let _mark = stack.mark();
                self.values.tables.push(stack, position)?;
                let table = self.table(stack.top())?;
                self.document().set_shared(shared, table);
            } else if !self.import_next()? {
                return Ok(());
            }
        }
    }

    /// Adds the keys and values of the table at an index to the innermost map.
    pub(super) fn push_entries(&mut self, table: c_int) -> Result<()> {
        let stack = self.stack;
        stack.each_entry(table, |at| {
            let key = self.value_or_key(at, usize::MAX)?;
            let value = self.value(at + 1)?;
            if !key.is_nil() && !value.is_nil() {
                self.document().push(key);
                self.document().push(value);
            }
            Ok(())
        })
    }

    fn table(&mut self, table: c_int) -> Result<Item> {
        let stack = self.stack;
        let options = self.document().begin();
        let mut weakness = Weakness::default();
        if stack.push_metatable(table)? {
            let index = stack.top();
            if let Some(Special::ListMethods) = self.values.special.get(&stack.address(index)) {
                self.document().field(word::LIST, Item::Bool(true));
            } else {
                let item = self.value(index)?;
                let metatable = self.metatable(index)?;
                self.document().field(word::METATABLE, item);
                self.document().field(word::SET_BY, metatable.set_by);
                weakness = metatable.weakness;
            }
        }
        let is_shared = self.values.shared.contains(&stack.address(table));
        self.document().field(word::SHARED, Item::flag(is_shared));
        let options = self.document().end_some(options, Document::end_map);
        let start = self.document().begin();
        self.push_entries(table)?;
        let document = self.document();
        let entries = document.end_table(start, weakness);
        document.push(entries);
        if !options.is_nil() {
            document.push(options);
        }
        Ok(document.end_list(start))
    }

    fn metatable(&mut self, index: c_int) -> Result<Metatable> {
        let address = self.stack.address(index);
        if let Some(known) = self.values.metatables.get(&address) {
            return Ok(*known);
        }
        let value = self.stack.value(index)?;
        let mode = value
            .as_table()
            .map(|table| table.raw_get::<Value>("__mode"))
            .transpose()
            .or_error()?;
        let has = |letter| {
            mode.as_ref()
                .and_then(Value::as_string)
                .is_some_and(|it| it.as_bytes().contains(&letter))
        };
        let mut setters = self.values.absent_setters.remove(&address).unwrap_or_default();
        for account in self.runtime.binder.scopes().accounts().all() {
            if let Some(scope) = account.scope()
                && let Some(set) = self.runtime.metatables_set_by(&scope)?
                && set.raw_get::<bool>(&value).or_error()?
            {
                setters.push(scope.name().map_or(String::new(), |name| name.to_string()));
            }
        }
        setters.sort();
        setters.dedup();
        let weakness = Weakness { keys: has(b'k'), values: has(b'v') };
        let metatable = Metatable { weakness, set_by: self.document().texts(setters) };
        self.values.metatables.insert(address, metatable);
        Ok(metatable)
    }

    fn member(&mut self, number: i64, kind: Reference, address: usize) -> Option<Item> {
        let (script, path) = self.runtime.loader.files().path(number)?;
        // The listeners of an event that a reload has replaced must not join the new one.
        if kind == Reference::Userdata
            && let Some(current @ Value::UserData(_)) = self.value_at(script.id(), &path)
            && current.to_pointer().addr() != address
        {
            return None;
        }
        let document = self.document();
        let record = document.begin_kind(word::MEMBER);
        document.text_field(word::MODULE, script.name());
        let start = document.begin();
        for key in path {
            let key = match key {
                MemberKey::Index(position) => Item::Int(position),
                MemberKey::Name(name) => document.text(name),
            };
            document.push(key);
        }
        let path = document.end_list(start);
        document.field(word::PATH, path);
        document.field(word::FUNCTION, Item::flag(kind == Reference::Function));
        Some(document.end_shared(record))
    }

    /// What a path leads to now, in the module with this id.
    fn value_at(&self, module: u64, path: &[MemberKey]) -> Option<Value> {
        let position = self.modules.binary_search_by_key(&module, |it| it.id()).ok()?;
        let lua = self.runtime.binder.vm().lua();
        path.iter().try_fold(self.modules[position].value().ok()?, |value, key| match key {
            MemberKey::Index(position) => value.as_table()?.raw_get(*position).ok(),
            MemberKey::Name(name) => value.as_table()?.raw_get(lua.create_string(name).ok()?).ok(),
        })
    }

    /// The value at this address from `overlua.Event()`, if it has a name or the save has met it.
    pub(super) fn owned_event(&mut self, address: usize) -> Option<Item> {
        if let Some(item) = self.values.known.get(&address) {
            return Some(*item);
        }
        let item = match *self.values.special.get(&address)? {
            Special::Indexed(Indexed::Member(number)) => {
                self.member(number, Reference::Userdata, address)?
            }
            Special::Placeholder(index) => self.import_shared(index),
            _ => return None,
        };
        self.values.known.insert(address, item);
        Some(item)
    }

    fn stand_in(&mut self, index: c_int) -> Result<Item> {
        let stack = self.stack;
        let _mark = stack.mark();
        let original =
            self.runtime.binder.scopes().stand_ins().look_behind(stack.of_vm(), index)?;
        let original = self.value(original)?;
        let Item::Shared(behind) = original else { return Ok(original) };
        let document = &mut self.writer.document;
        Ok(*self.values.stand_ins.entry(behind).or_insert_with(|| {
            let start = document.begin_kind(word::READONLY);
            document.field(word::OF, original);
            document.end_shared(start)
        }))
    }

    /// A function that is no member of a module.
    fn function(&mut self, function: &Function) -> Result<Item> {
        let binder = self.runtime.binder;
        if let Some(layer) = binder.restored_by(function)? {
            let installed = layer.and_then(|layer| Layers::object_of(self.world, &layer));
            let installed = installed.filter(|(object, _)| !self.writer.is_left_out(*object));
            let document = self.document();
            let start = document.begin_kind(word::RESTORE);
            if let Some((object, source)) = installed {
                document.field(word::OBJECT, Item::Object(object.id()));
                document.text_field(word::MODULE, source.name());
            }
            return Ok(document.end_shared(start));
        }
        let info = function.info();
        let source = info.source.unwrap_or_default();
        if source.starts_with("=[overlua")
            && let Some(item) = self.bound_function(function, &source)?
        {
            return Ok(item);
        }
        if source.starts_with("=[") {
            return Ok(self.writer.lose_as("a function of Rust or of a library"));
        }
        let file = source.trim_start_matches(['@', '=']);
        let loss =
            Loss::new("", "is a function that no module has as a member, so it cannot be saved");
        Ok(self.writer.lose(Loss {
            file: Some(file.into()),
            line: info.line_defined,
            ..loss.within(file)
        }))
    }

    /// What `methods.lua` has made of a function that was read from a stand-in.
    fn bound_function(&mut self, function: &Function, chunk: &str) -> Result<Option<Item>> {
        let upvalues = self.runtime.binder.vm().upvalues(function)?;
        let find = |name| upvalues.iter().find(|(other, _)| other == name).map(|(_, value)| value);
        let (Some(table), Some(body), Some(_)) =
            (find("self"), find("body"), find("call_on_table"))
        else {
            return Ok(None);
        };
        let parts = [self.value_of(table)?, self.value_of(body)?];
        if let Some(lost) = parts.into_iter().find(|part| matches!(part, Item::Lost(_))) {
            return Ok(Some(lost));
        }
        let reader = self.runtime.binder.scopes().accounts().author(chunk.as_bytes()).flatten();
        let document = self.document();
        let start = document.begin_kind(word::BOUND);
        document.field(word::OF, parts[0]);
        document.field(word::FUNCTION, parts[1]);
        document.text_field(word::BY, reader.as_ref().and_then(|it| it.name()).map(|name| &**name));
        Ok(Some(document.end_shared(start)))
    }

    fn userdata(&mut self, index: c_int) -> Result<Item> {
        let stack = self.stack;
        let converter = stack.converter();
        if let Some(node) = converter.views().node_at(stack, index) {
            return self.view(&node);
        }
        if converter.events().is_owned(stack.address(index)) {
            let start = self.document().begin_kind(word::EVENT);
            return Ok(self.document().end_shared(start));
        }
        if let Some(proxy) = converter.events().at(stack.address(index)) {
            let event =
                proxy.channel().and_then(|it| self.writer.event(std::rc::Rc::as_ptr(&it).addr()));
            return Ok(event
                .unwrap_or_else(|| self.writer.lose_as("an event that no object or global has")));
        }
        let class = |data: Data<'_>| if let Data::Class(class) = data { Some(class) } else { None };
        if let Some(class) = stack.with_data(self.world, index, class)? {
            let name = self.world.catalog().name(class);
            return Ok(Item::Class(self.document().name(name)));
        }
        let value = stack.value(index)?;
        let kind = match Time::timer_id(&value) {
            Some(id) if let Some(index) = self.values.timers.get(&id) => {
                return Ok(Item::Shared(*index));
            }
            Some(_) => word::TIMER,
            None if Time::is_task(&value) => word::TASK,
            None => {
                return Ok(self.writer.lose_as("an opaque value or the event of a dead object"));
            }
        };
        let start = self.document().begin_kind(kind);
        Ok(self.document().end_shared(start))
    }
}
