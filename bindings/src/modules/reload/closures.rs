//! The functions that one run of a file has made, found from its table.

use std::collections::VecDeque;
use std::ffi::{c_int, c_void};

use indexmap::IndexMap;
use mlua::{Function, Table, Value, ffi};
use overlua_reflect::Result;
use rustc_hash::FxHashSet;

use crate::modules::Module;
use crate::runtime::{Anchor, OrError, Runtime};

/// The functions written in a module that its table leads to, through fields and file locals.
pub(super) struct Closures<'a> {
    runtime: &'a Runtime,
    /// By a name that the next run of the file gives again: `f`, `handlers.f` or `local f`.
    functions: IndexMap<String, Anchor>,
    /// Those that have no such name, or whose name is taken.
    others: Vec<Anchor>,
}

/// How many tables deep a function is still looked for.
const DEEPEST: usize = 4;

impl<'a> Closures<'a> {
    pub(super) fn of(runtime: &'a Runtime, module: &Module, table: &Table) -> Result<Self> {
        let mut found = Self { runtime, functions: IndexMap::new(), others: Vec::new() };
        let mut seen: FxHashSet<*const c_void> = FxHashSet::default();
        for other in runtime.loaded_modules() {
            seen.insert(other.value()?.to_pointer());
        }
        let chunk = format!("@{}", module.path);
        let mut pending = VecDeque::from([(Some(String::new()), 0, runtime.anchor(table)?)]);
        while let Some((name, depth, value)) = pending.pop_front() {
            let mut follow = |name: Option<String>, depth: usize, next: Value| -> Result<()> {
                let wanted = match &next {
                    Value::Function(function) => function.info().source.as_ref() == Some(&chunk),
                    Value::Table(table) => depth <= DEEPEST && !runtime.is_object(table),
                    _ => false,
                };
                if wanted && seen.insert(next.to_pointer()) {
                    pending.push_back((name, depth, runtime.anchor(next)?));
                }
                Ok(())
            };
            match runtime.fetch(&value)? {
                Value::Table(table) => {
                    for (key, next) in sorted_fields(runtime, &table)? {
                        let joint = if depth == 0 { "" } else { "." };
                        let path =
                            name.as_ref().zip(key).map(|(name, key)| format!("{name}{joint}{key}"));
                        follow(path, depth + 1, runtime.fetch(&next)?)?;
                    }
                }
                Value::Function(function) => {
                    for (local, next) in upvalues(runtime, &function)? {
                        if local != "_ENV" {
                            follow(Some(format!("local {local}")), 1, next)?;
                        }
                    }
                    match name.filter(|name| !found.functions.contains_key(name)) {
                        Some(name) => _ = found.functions.insert(name, value),
                        None => found.others.push(value),
                    }
                }
                _ => {}
            }
        }
        Ok(found)
    }

    pub(super) fn named(&self) -> impl Iterator<Item = (&String, &Anchor)> {
        self.functions.iter()
    }

    pub(super) fn find(&self, name: &str) -> Option<&Anchor> {
        self.functions.get(name)
    }

    /// Makes every file local that holds `from` hold `to`.
    pub(super) fn redirect(&self, from: &Value, to: &Value) -> Result<()> {
        let runtime = self.runtime;
        for anchor in self.functions.values().chain(&self.others) {
            let function: Function = runtime.fetch(anchor)?;
            for (index, (_, value)) in (1..).zip(upvalues(runtime, &function)?) {
                if value == *from {
                    // SAFETY: `exec_raw` protects the call and gives it both values. The function
                    // is written in Lua, so any value is fine in its upvalue.
                    let set = unsafe {
                        runtime.lua().exec_raw::<()>((&function, to), |state| {
                            _ = ffi::lua_setupvalue(state, 1, index)
                        })
                    };
                    set.or_error()?;
                }
            }
        }
        Ok(())
    }
}

/// The fields that are tables or functions, in an order that is the same for each run of a file.
fn sorted_fields(runtime: &Runtime, table: &Table) -> Result<Vec<(Option<String>, Anchor)>> {
    let mut fields = Vec::new();
    for pair in table.pairs::<Value, Value>() {
        let (key, value) = pair.or_error()?;
        let name = match key {
            Value::String(name) => Some(name.to_string_lossy()),
            Value::Integer(index) => Some(index.to_string()),
            _ => None,
        };
        if (value.is_table() || value.is_function()) && name.as_deref() != Some("State") {
            fields.push((name, runtime.anchor(value)?));
        }
    }
    fields.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(fields)
}

/// The names and values of a function's upvalues. It must be written in Lua.
fn upvalues(runtime: &Runtime, function: &Function) -> Result<Vec<(String, Value)>> {
    let mut all = Vec::new();
    for index in 1..=c_int::from(u8::MAX) {
        // SAFETY: `exec_raw` protects the call and gives it the function, with room. The name is a
        // C string that lives as long as the function.
        let (name, value): (Option<String>, Value) = unsafe {
            let read = |state| {
                let name = ffi::lua_getupvalue(state, 1, index);
                if name.is_null() {
                    ffi::lua_settop(state, 0);
                } else {
                    ffi::lua_pushstring(state, name);
                    ffi::lua_replace(state, 1);
                }
            };
            runtime.lua().exec_raw(function, read).or_error()?
        };
        let Some(name) = name else { break };
        all.push((name, value));
    }
    Ok(all)
}
