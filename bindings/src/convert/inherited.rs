//! What a table with a metatable holds, as far as that can be told without running Lua.
//!
//! A conversion borrows the world, so it calls no metamethod. It follows `__index` from table to
//! table, and refuses a table whose contents depend on a function.

use mlua::{Table, Value};
use overlua_reflect::__private::{Data, ErrorExt, Keys, Reader};
use overlua_reflect::{Error, Result};

use super::Converter;
use crate::vm::{OrError, Part};

/// How many tables one may inherit from. A longer chain is taken for a loop.
const MOST_PARENTS: usize = 100;

/// A table and the tables that it inherits from, nearest first.
struct Chain<'a> {
    tables: Vec<Table>,
    /// The position of the first table that was reached through a stand-in.
    first_foreign: Option<usize>,
    /// Whether the last `__index` is something other than a table, so that any key may have a value.
    is_open: bool,
    reader: &'a Reader<'a>,
}

impl Converter {
    /// A plain table with the entries of `table`, and those among `keys` that it inherits. The error
    /// does not name the table, so the caller adds that.
    #[cold]
    pub(super) fn flatten(
        &self,
        table: Table,
        keys: Keys<'_>,
        reader: &Reader<'_>,
    ) -> Result<Table> {
        let chain = self.chain(table, reader)?;
        self.merge(&chain, self.vm().metatable(&chain.tables[0])?, keys)
    }

    /// Like [`flatten`](Self::flatten), for values that go back to the calling script. Those of
    /// another scope's tables stay read-only.
    pub(crate) fn visible_fields(&self, table: Table, reader: &Reader<'_>) -> Result<Table> {
        if self.vm().metatable(&table)?.is_none() {
            return Ok(table);
        }
        let mut chain = self.chain(table, reader)?;
        let metatable = self.vm().metatable(&chain.tables[0])?;
        let first_foreign = chain.first_foreign.unwrap_or(chain.tables.len());
        let scope = self.scopes.calling();
        for table in &mut chain.tables[first_foreign..] {
            let imported = self.vm().table()?;
            for pair in table.pairs::<Value, Value>() {
                let (key, value) = pair.or_error()?;
                let value = self.scopes.stand_ins().import(self.vm(), &scope, value)?;
                imported.raw_set(key, value).or_error()?;
            }
            *table = imported;
        }
        self.merge(&chain, metatable, Keys::All)
    }

    /// `metatable` is that of the chain's first table.
    fn merge(&self, chain: &Chain<'_>, metatable: Option<Table>, keys: Keys<'_>) -> Result<Table> {
        let Some(metatable) = metatable else { return Ok(chain.tables[0].clone()) };
        let has = |name| metatable.raw_get(name).map(|found: Value| !found.is_nil()).or_error();
        let flat = self.vm().table()?;
        let own = &chain.tables[0];
        own.for_each(|key: Value, value: Value| flat.raw_set(key, value)).or_error()?;
        let is_proxy = own.is_empty();
        let obstacle = match keys {
            Keys::Fields(outline) => {
                (0..outline.len).try_for_each(|index| match outline.key(index) {
                    Data::Bytes(name) => chain.inherit_field(&flat, self.string(name)?),
                    _ => chain.inherit_field(&flat, Value::Integer(index as mlua::Integer + 1)),
                })?;
                None
            }
            Keys::Name(name) => {
                chain.inherit_field(&flat, self.string(name.as_bytes())?)?;
                None
            }
            Keys::Positions if has("__len")? => Some("__len"),
            Keys::All if has("__pairs")? => Some("__pairs"),
            _ if is_proxy && has("__pairs")? => Some("__pairs"),
            _ if is_proxy && has("__len")? => Some("__len"),
            _ if is_proxy && chain.is_open => Some("__index"),
            Keys::Positions => chain.inherit_items(&flat).map(|()| None)?,
            Keys::All => chain.inherit_all(&flat).map(|()| None)?,
        };
        obstacle.map_or(Ok(flat), |metamethod| Err(needs_a_call(metamethod)))
    }

    fn string(&self, bytes: &[u8]) -> Result<Value> {
        self.vm().lua().create_string(bytes).map(Value::String).or_error()
    }

    fn chain<'a>(&self, table: Table, reader: &'a Reader<'a>) -> Result<Chain<'a>> {
        let mut chain = Chain { tables: Vec::new(), first_foreign: None, is_open: false, reader };
        let mut next = Value::Table(table);
        while let Value::Table(table) = next {
            if chain.tables.len() > MOST_PARENTS {
                return Err(Error::about_value(format_args!(
                    "inherits from itself, or from more than {MOST_PARENTS} tables"
                )));
            }
            reader.charge(16)?;
            let reached = table.to_pointer();
            let table = self.behind_stand_in(table)?;
            if table.to_pointer() != reached {
                chain.first_foreign.get_or_insert(chain.tables.len());
            }
            next = match self.vm().metatable(&table)? {
                Some(metatable) => metatable.raw_get("__index").or_error()?,
                None => Value::Nil,
            };
            chain.tables.push(table);
        }
        chain.is_open = !next.is_nil();
        Ok(chain)
    }

    fn behind_stand_in(&self, table: Table) -> Result<Table> {
        let stack = self.stack();
        let _mark = stack.mark();
        stack.push_value(&table)?;
        let index = self.scopes.stand_ins().look_behind(stack.of_vm(), stack.top())?;
        Ok(stack.value(index)?.as_table().cloned().unwrap_or(table))
    }
}

impl Chain<'_> {
    /// The value of `key` in the nearest table that has one.
    fn find(&self, key: &Value) -> Result<Option<Value>> {
        for table in &self.tables {
            self.reader.charge(1)?;
            let value: Value = table.raw_get(key).or_error()?;
            if !value.is_nil() {
                return Ok(Some(value));
            }
        }
        Ok(None)
    }

    /// A class's method of a field's name is no value for that field.
    fn inherit_field(&self, flat: &Table, key: Value) -> Result<()> {
        match self.find(&key)? {
            Some(Value::Function(_)) => Ok(()),
            Some(value) => flat.raw_set(key, value).or_error(),
            None if self.is_open => Err(needs_a_call("__index")),
            None => Ok(()),
        }
    }

    /// The items that `ipairs` finds.
    fn inherit_items(&self, flat: &Table) -> Result<()> {
        let mut position = 1;
        while let Some(item) = self.find(&Value::Integer(position))? {
            flat.raw_set(position, item).or_error()?;
            position += 1;
        }
        Ok(())
    }

    /// Every inherited entry, apart from the workings of a class.
    fn inherit_all(&self, flat: &Table) -> Result<()> {
        for parent in &self.tables[1..] {
            let mut size = 0;
            let mut is_class = has_index(parent).or_error()?;
            let survey = |_: Value, value: Value| {
                size += 1;
                is_class |= value.is_function();
                Ok(())
            };
            parent.for_each(survey).or_error()?;
            self.reader.charge(size)?;
            let inherit = |key: Value, value: Value| {
                if (is_class && serves_class(&key, &value)?)
                    || !flat.raw_get::<Value>(&key)?.is_nil()
                {
                    return Ok(());
                }
                flat.raw_set(key, value)
            };
            parent.for_each(inherit).or_error()?;
        }
        Ok(())
    }
}

fn has_index(table: &Table) -> mlua::Result<bool> {
    Ok(!table.raw_get::<Value>("__index")?.is_nil())
}

/// Whether an entry of a class is a method, a private name or another class, and so no default.
fn serves_class(key: &Value, value: &Value) -> mlua::Result<bool> {
    match (key, value) {
        (_, Value::Function(_)) => Ok(true),
        (Value::String(name), _) if name.as_bytes().starts_with(b"_") => Ok(true),
        (_, Value::Table(table)) => has_index(table),
        _ => Ok(false),
    }
}

fn needs_a_call(metamethod: &str) -> Error {
    Error::about_value(format_args!(
        "gets its contents from `{metamethod}`, which a conversion cannot call; \
         copy them into a plain table first"
    ))
}
