//! What a module inherits through `__index`, as class libraries arrange it.

use std::rc::Rc;

use mlua::{Table, Value};
use overlua_reflect::{Result, World};
use rustc_hash::FxHashSet;

use super::hooks::Hooks;
use super::table::{MARK, PROVIDED};
use super::{Binder, ByName, Module, dynamic};
use crate::vm::{OrError, Part};

/// What a module's table gets through `__index`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Heritage {
    Nothing,
    Known,
    /// An `__index` function has yet to be asked.
    Unknown,
}

/// A field that a module has or inherits.
pub(super) struct Field {
    pub(super) name: String,
    pub(super) value: Value,
    /// The table that has it as a raw field.
    pub(super) holder: Table,
    pub(super) is_inherited: bool,
}

/// The tables in which Lua looks for the fields of a module.
pub(super) struct Chain {
    /// The module's own table, and then those that it inherits from, nearest first.
    tables: Vec<Table>,
    /// The `__index` that ends it, if that is a function, whose answers cannot be listed.
    pub(super) function: Option<mlua::Function>,
}

/// Lua itself gives up on a longer chain.
const MOST_LINKS: usize = 2000;

impl Chain {
    /// Reads metatables raw, so no script runs. A parent from `Class` is a layer of its own, and is
    /// left out.
    pub(super) fn of(binder: &Binder, module: &Module) -> Result<Self> {
        let vm = binder.vm();
        let mut table = module.table()?;
        let mut chain = Self { tables: vec![table.clone()], function: None };
        let mut is_foreign = false;
        let mut seen = FxHashSet::default();
        while let Some(metatable) = vm.metatable(&table)? {
            let is_binders = metatable.raw_get::<Value>(MARK).or_error()?.is_light_userdata();
            let scope = module.script().scope();
            let Some(scope) = scope.filter(|_| !(is_binders && seen.is_empty())) else { break };
            if !seen.insert(table.to_pointer()) || seen.len() == MOST_LINKS {
                break;
            }
            table = match metatable.raw_get("__index").or_error()? {
                Value::Table(next) => next,
                Value::Function(function) => {
                    chain.function = Some(function);
                    break;
                }
                _ => break,
            };
            let stand_ins = binder.scopes().stand_ins();
            if let Value::Table(original) = stand_ins.originals(vm)?.raw_get(&table).or_error()? {
                (table, is_foreign) = (original, true);
            }
            // A module that falls back on the globals does not mean them to be its members.
            let is_globals = [&scope, binder.scopes().host()].iter().any(|s| *s.globals() == table);
            if is_globals || binder.converter().objects().is_live(&table) {
                break;
            }
            if is_binders {
                continue;
            }
            if !is_foreign {
                chain.tables.push(table.clone());
                continue;
            }
            let read_only = vm.table()?;
            for pair in table.pairs::<Value, Value>() {
                if let (key @ Value::String(_), value) = pair.or_error()? {
                    read_only.raw_set(key, stand_ins.import(vm, &scope, value)?).or_error()?;
                }
            }
            chain.tables.push(read_only);
        }
        if let Some(answers) = module.answers.borrow().as_ref().filter(|_| chain.function.is_some())
        {
            chain.tables.push(vm.fetch(answers)?);
        }
        Ok(chain)
    }

    pub(super) fn inherits(&self) -> bool {
        self.tables.len() > 1 || self.function.is_some()
    }

    pub(super) fn get(&self, name: &str) -> Result<Value> {
        for table in &self.tables {
            match table.raw_get(name).or_error()? {
                Value::Nil => {}
                value => return Ok(value),
            }
        }
        Ok(Value::Nil)
    }

    /// The fields that have names, sorted by those.
    pub(super) fn fields(&self) -> Result<Vec<Field>> {
        let mut fields = Vec::new();
        for (depth, table) in self.tables.iter().enumerate() {
            let is_inherited = depth > 0;
            for pair in table.pairs::<Value, Value>() {
                if let (Value::String(name), value) = pair.or_error()?
                    && let Ok(name) = name.to_str()
                    && !(is_inherited && PROVIDED.contains(&&*name))
                {
                    let (name, holder) = (name.to_owned(), table.clone());
                    fields.push(Field { name, value, holder, is_inherited });
                }
            }
        }
        // The sort is stable, so the nearest field of each name stays.
        fields.sort_by(|a, b| a.name.cmp(&b.name));
        fields.dedup_by(|later, first| later.name == first.name);
        Ok(fields)
    }
}

impl Module {
    /// Whether its table inherits through `__index`, so that another file may change its functions.
    pub(crate) fn inherits(&self) -> bool {
        self.heritage.get() != Heritage::Nothing
    }

    #[inline]
    pub(crate) fn has_unknown_members(&self) -> bool {
        self.heritage.get() == Heritage::Unknown
    }

    /// Notes its functions again, after what it inherits from may have changed.
    pub(crate) fn inherit_again(self: &Rc<Self>, world: &mut World) -> Result<()> {
        if self.script().is_layer() || self.answers.borrow().is_some() {
            dynamic::ask(world, self)?;
        }
        self.note_functions()
    }

    /// Notes the functions that its table has or inherits now.
    pub(super) fn note_functions(self: &Rc<Self>) -> Result<()> {
        let binder = self.binder()?;
        let chain = if self.table().is_ok() { Some(self.chain()?) } else { None };
        let mut functions = ByName::default();
        for field in chain.as_ref().map(Chain::fields).transpose()?.into_iter().flatten() {
            let Value::Function(function) = field.value else { continue };
            let anchor = Rc::new(binder.vm().anchor(&function)?);
            binder.methods.note_member(binder.vm(), &function, &field.name)?;
            functions.insert(field.name, anchor);
        }
        self.hooks.replace(Hooks::among(binder.vm(), &functions)?);
        self.functions.replace(functions);
        self.heritage.set(match chain {
            Some(chain) if chain.function.is_some() && self.answers.borrow().is_none() => {
                Heritage::Unknown
            }
            Some(chain) if chain.inherits() => Heritage::Known,
            _ => Heritage::Nothing,
        });
        Ok(())
    }
}
