//! Items as Lua's values. A table is made when it is first needed, and is filled later. So what only
//! an absent mod has is never made.

use std::collections::BTreeSet;
use std::ffi::c_int;
use std::rc::Rc;

use mlua::{Table, Value};
use overlua_reflect::__private::{
    Convert, Data, DeclaredValue, MAX_NESTING, RESERVED_NAMES, WorldInternals,
};
use overlua_reflect::{Handle, Result, World};
use rustc_hash::FxHashMap;

use super::modules::Modules;
use super::objects::Objects;
use super::rust_values::{EventValue, is_owned_event};
use crate::convert::{ValueList, ValueStack, new_event};
use crate::save::format::{Document, Item, Map, Name, damaged, word};
use crate::save::kept::KeptSubscription;
use crate::save::{Loss, Runtime};
use crate::scope::Scope;
use crate::vm::backend::holds;
use crate::vm::{OrError, Part};

pub(super) const UNMADE: u32 = u32::MAX;

/// How many entries go into a table with one protected call.
const BATCH: usize = 32;

/// One load of the state of scripts, in progress.
pub(super) struct Restorer<'a, 'o> {
    pub(super) document: &'a Document,
    pub(super) world: &'a World,
    pub(super) runtime: Runtime<'a>,
    pub(super) stack: ValueStack<'a>,
    pub(super) objects: &'a mut Objects<'o>,
    pub(super) modules: &'a Modules<'a>,
    pub(super) values: LuaValues,
}

/// A number that is no position in `made` is the index of a shared value.
#[derive(Default)]
pub(super) struct LuaValues {
    pub(super) made: ValueList,
    /// The position in `made` of each shared value, and of each string.
    pub(super) shared: Vec<u32>,
    strings: Vec<u32>,
    /// The tables that have yet to be filled, and those that have yet to get their options.
    unfilled: Vec<u32>,
    with_options: Vec<u32>,
    stand_ins: Vec<Item>,
    /// How many values are being made for one another.
    depth: usize,
    /// Whether a name can be a script field of a class.
    is_field: Map<(usize, Name), bool>,
    pub(super) copy_types: Option<FxHashMap<String, Convert>>,
    /// The id of each timer that has been started.
    pub(super) timers: Map<u32, u64>,
    /// What belongs to absent mods.
    pub(super) unread: Vec<Item>,
    pub(super) waiting: Vec<KeptSubscription>,
    pub(super) waiting_timers: foldhash::HashSet<u32>,
    pub(super) placeholders: Vec<u32>,
    pub(super) absent_setters: BTreeSet<(u32, String)>,
}

impl LuaValues {
    pub(super) fn new(document: &Document) -> Self {
        Self {
            shared: vec![UNMADE; document.all_shared().len()],
            strings: vec![UNMADE; document.name_count()],
            ..Self::default()
        }
    }
}

impl Restorer<'_, '_> {
    /// The scope of a loaded mod, or for an empty name the host's.
    pub(super) fn scope(&self, name: &str) -> Option<Rc<Scope>> {
        let scopes = self.runtime.binder.scopes();
        match name {
            "" => Some(scopes.host().clone()),
            _ => scopes.has_mod(name).then(|| scopes.find_mod(name).ok())?,
        }
    }

    pub(super) fn value(&mut self, item: Item) -> Result<Value> {
        let stack = self.stack;
        let _mark = stack.mark();
        self.push(item)?;
        stack.value(stack.top())
    }

    #[inline]
    pub(super) fn push(&mut self, item: Item) -> Result<()> {
        let stack = self.stack;
        let data = match item {
            Item::Nil => Data::Nil,
            Item::Bool(value) => Data::Bool(value),
            Item::Int(value) if holds(value) => Data::Int(value),
            Item::Float(value) => Data::Float(value),
            Item::Text(name) => return self.push_string(name),
            Item::Shared(index) => return self.push_shared(index),
            other => self.rare_data(other)?,
        };
        stack.push(self.world, data)
    }

    fn rare_data(&mut self, item: Item) -> Result<Data<'static>> {
        let resolver = self.objects.resolver(self.world);
        Ok(match item {
            Item::Object(_) => resolver.object(item)?.map_or(Data::Nil, Data::Object),
            Item::Int(value) => {
                self.objects.note(Loss::new(
                    "an integer",
                    "beyond 2^53 is rounded, as this Lua has only floats",
                ));
                Data::Float(value as f64)
            }
            Item::Class(name) => resolver.class(name).map_or_else(
                || {
                    let name = String::from_utf8_lossy(self.document.bytes(name));
                    self.objects
                        .note(Loss::new(name, "is gone, so what referred to the class is nil"));
                    Data::Nil
                },
                Data::Class,
            ),
            _ => return Err(damaged("it has a value that Lua cannot hold")),
        })
    }

    #[inline]
    fn push_string(&mut self, name: Name) -> Result<()> {
        let stack = self.stack;
        let position = &mut self.values.strings[name.index()];
        if *position != UNMADE {
            return self.values.made.push(stack, *position);
        }
        stack.push_bytes(self.document.bytes(name))?;
        *position = self.values.made.add(stack, stack.top())?;
        Ok(())
    }

    fn push_shared(&mut self, index: u32) -> Result<()> {
        let document = self.document;
        let stack = self.stack;
        let position = self.values.shared[index as usize];
        if position != UNMADE {
            return self.values.made.push(stack, position);
        }
        match document.shared(index) {
            Item::Text(name) => return self.push_string(name),
            table @ Item::List(_) => {
                let entries = document.list(table).first().copied().unwrap_or(Item::Nil);
                stack
                    .push_sized_table(document.list(entries).len(), document.map(entries).len())?;
                return self.adopt_table(index);
            }
            _ if self.values.depth > MAX_NESTING => {
                return Err(damaged("a value is made of itself"));
            }
            record => {
                self.values.depth += 1;
                self.push_record(index, record)?;
                self.values.depth -= 1;
            }
        }
        self.values.shared[index as usize] = self.values.made.add(stack, stack.top())?;
        Ok(())
    }

    /// Makes the empty table on top of the stack the one of a shared value.
    pub(super) fn adopt_table(&mut self, index: u32) -> Result<()> {
        self.values.shared[index as usize] = self.values.made.add(self.stack, self.stack.top())?;
        self.values.unfilled.push(index);
        Ok(())
    }

    fn push_record(&mut self, index: u32, record: Item) -> Result<()> {
        let document = self.document;
        let stack = self.stack;
        let resolver = self.objects.resolver(self.world);
        let value = match document.kind(record) {
            Some(word::DEAD) => {
                let object = resolver.object(Item::Shared(index))?;
                return stack.push(self.world, object.map_or(Data::Nil, Data::Object));
            }
            Some(word::EVENT) if is_owned_event(document, record) => {
                new_event(stack.converter(), self.world)?
            }
            Some(word::EVENT) => match resolver.event(record)? {
                Some(channel) => return stack.push(self.world, EventValue(channel).data()),
                None => self.missing_event(index, record)?,
            },
            Some(word::VIEW | word::PART | word::COPY) => return self.push_view(index, record),
            Some(word::MEMBER) => self.member(index, record)?,
            Some(word::READONLY) => {
                let original = document.get(record, word::OF);
                self.values.stand_ins.push(original);
                let original = self.value(original)?;
                self.call_tool("stand_in", original)?
            }
            Some(word::BOUND) => self.bound_function(index, record)?,
            Some(word::RESTORE) => self.restore_function(index, record)?,
            Some(word::TASK) => self.runtime.time.ended_task()?,
            Some(word::TIMER) => {
                self.values.placeholders.extend(self.values.waiting_timers.get(&index));
                self.runtime
                    .time
                    .timer_value(self.values.timers.get(&index).copied().unwrap_or(0))?
            }
            _ => return Err(document.bad_field(word::KIND)),
        };
        stack.push_value(value)
    }

    pub(super) fn clear(&self, table: c_int) -> Result<()> {
        self.stack.value(table)?.as_table().map_or(Ok(()), |table| table.clear().or_error())
    }

    /// Puts entries into the table on top of the stack.
    #[inline]
    fn set_entries(
        &mut self,
        entries: Item,
        mut is_wanted: impl FnMut(&mut Self, Item) -> bool,
    ) -> Result<()> {
        let document = self.document;
        let stack = self.stack;
        let table = stack.top();
        for (count, [key, value]) in (1..).zip(document.entries(entries)) {
            if is_wanted(self, key) {
                self.push(key)?;
                self.push(value)?;
            }
            if count % BATCH == 0 {
                stack.set_entries(table)?;
            }
        }
        stack.set_entries(table)
    }

    /// Gives the object on top of the stack its script fields. None may hide a member of its class.
    pub(super) fn set_fields(&mut self, object: Handle, fields: Item) -> Result<()> {
        let class = self.world.class_of(object)?;
        let declared = self.world.declared_values(object);
        self.set_entries(fields, |this, key| {
            let Item::Text(name) = key else { return true };
            let is_it =
                |it: &&DeclaredValue| it.property().name.as_bytes() == this.document.bytes(name);
            if let Some(value) = declared.iter().find(is_it) {
                let path = format!("{}.{}", class.name(), value.property().name);
                this.objects.note(Loss::new(path, "was a script field, and is a property now"));
                return false;
            }
            *this.values.is_field.entry((class.index(), name)).or_insert_with(|| {
                let mut members = class.member_names().chain(RESERVED_NAMES.iter().copied());
                let member = members.find(|member| member.as_bytes() == this.document.bytes(name));
                if let Some(member) = member {
                    let reason = "was a script field, and is a member of the class now";
                    this.objects.note(Loss::new(format!("{}.{member}", class.name()), reason));
                }
                member.is_none()
            })
        })
    }

    /// Fills every table that has been made, and those that they lead to.
    pub(super) fn fill_tables(&mut self) -> Result<()> {
        let document = self.document;
        let stack = self.stack;
        while let Some(index) = self.values.unfilled.pop() {
            let _mark = stack.mark();
            let parts = document.list(document.shared(index));
            self.values.made.push(stack, self.values.shared[index as usize])?;
            self.set_entries(parts.first().copied().unwrap_or(Item::Nil), |_, _| true)?;
            if let Some(options) = parts.get(1) {
                self.push(document.get(*options, word::METATABLE))?;
                self.values.with_options.push(index);
            }
        }
        Ok(())
    }

    /// Comes last, since Lua and the sandbox both look into a metatable when it is set.
    pub(super) fn set_metatables(&mut self) -> Result<()> {
        let document = self.document;
        let converter = self.runtime.binder.converter();
        let vm = converter.vm();
        for index in std::mem::take(&mut self.values.with_options) {
            let options = document.list(document.shared(index))[1];
            let Value::Table(table) = self.value(Item::Shared(index))? else { continue };
            if document.get(options, word::SHARED).is_set() {
                converter.scopes().stand_ins().shared(vm)?.raw_set(&table, true).or_error()?;
            }
            if document.get(options, word::LIST).is_set() {
                table
                    .set_metatable(Some(vm.fetch(converter.views().plain_list_metatable())?))
                    .or_error()?;
                continue;
            }
            let item = document.get(options, word::METATABLE);
            let mut metatable = self.value(item)?;
            let is_stand_in = document.shared_of_kind(item, word::READONLY).is_some()
                && converter
                    .scopes()
                    .stand_ins()
                    .originals(vm)?
                    .raw_get::<bool>(&metatable)
                    .or_error()?;
            if is_stand_in {
                metatable = self.call_tool("metatable_like", metatable)?;
            }
            let Value::Table(metatable) = metatable else { continue };
            self.set_metatable(&table, &metatable)?;
            let setters = document.list(document.get(options, word::SET_BY)).iter();
            for name in setters.filter_map(|name| document.as_str(*name)) {
                match (self.scope(name), item) {
                    (Some(scope), _)
                        if let Some(set) = self.runtime.metatables_set_by(&scope)? =>
                    {
                        set.raw_set(&metatable, true).or_error()?;
                    }
                    (None, Item::Shared(index)) => {
                        _ = self.values.absent_setters.insert((index, name.into()))
                    }
                    _ => {}
                }
            }
        }
        // On LuaJIT a table needs a metatable that compares it with its stand-in.
        for original in std::mem::take(&mut self.values.stand_ins) {
            let original = self.value(original)?;
            self.call_tool("stand_in", original)?;
        }
        Ok(())
    }

    /// A finalizer runs outside all limits, so only one of the trusted host's is put in force.
    fn set_metatable(&self, table: &Table, metatable: &Table) -> Result<()> {
        let finalizer: Value = metatable.raw_get("__gc").or_error()?;
        let source = finalizer.as_function().and_then(|function| function.info().source);
        let accounts = self.runtime.binder.scopes().accounts();
        if finalizer.is_nil()
            || source.is_some_and(|it| matches!(accounts.author(it.as_bytes()), Some(None)))
        {
            return table.set_metatable(Some(metatable.clone())).or_error();
        }
        metatable.raw_set("__gc", Value::Nil).or_error()?;
        table.set_metatable(Some(metatable.clone())).or_error()?;
        metatable.raw_set("__gc", finalizer).or_error()
    }
}
