//! The functions that one run of a file has made, found from its table.

use std::collections::VecDeque;
use std::ffi::c_void;

use indexmap::IndexMap;
use mlua::{Function, Table, Value};
use overlua_reflect::Result;
use rustc_hash::FxHashSet;

use crate::binding::Module;
use crate::loader::Loader;
use crate::vm::{Anchor, OrError, Part, Vm};

/// The functions written in a module that its table leads to, through fields and file locals.
pub(super) struct Closures<'a> {
    vm: &'a Vm,
    /// By a name that the next run of the file gives again: `f`, `handlers.f` or `local f`.
    functions: IndexMap<String, Anchor>,
    /// Those that have no such name, or whose name is taken.
    others: Vec<Anchor>,
}

/// How many tables deep a function is still looked for.
const DEEPEST: usize = 4;

impl<'a> Closures<'a> {
    pub(super) fn of(loader: &'a Loader, module: &Module, table: &Table) -> Result<Self> {
        let vm = loader.binder.vm();
        let objects = loader.binder.converter().objects();
        let mut found = Self { vm, functions: IndexMap::new(), others: Vec::new() };
        let mut seen: FxHashSet<*const c_void> = FxHashSet::default();
        for other in loader.loaded_modules() {
            seen.insert(other.value()?.to_pointer());
        }
        let chunk = module.script().chunk();
        let mut pending = VecDeque::from([(Some(String::new()), 0, vm.anchor(table)?)]);
        while let Some((name, depth, value)) = pending.pop_front() {
            let mut follow = |name: Option<String>, depth: usize, next: Value| -> Result<()> {
                let wanted = match &next {
                    Value::Function(function) => function.info().source.as_ref() == Some(&chunk),
                    Value::Table(table) => depth <= DEEPEST && !objects.is_live(table),
                    _ => false,
                };
                if wanted && seen.insert(next.to_pointer()) {
                    pending.push_back((name, depth, vm.anchor(next)?));
                }
                Ok(())
            };
            match vm.fetch(&value)? {
                Value::Table(table) => {
                    for (key, next) in sorted_fields(vm, &table)? {
                        let joint = if depth == 0 { "" } else { "." };
                        let path =
                            name.as_ref().zip(key).map(|(name, key)| format!("{name}{joint}{key}"));
                        follow(path, depth + 1, vm.fetch(&next)?)?;
                    }
                }
                Value::Function(function) => {
                    for (local, next) in vm.upvalues(&function)? {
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
        let vm = self.vm;
        for anchor in self.functions.values().chain(&self.others) {
            let function: Function = vm.fetch(anchor)?;
            for (index, (_, value)) in (1..=u8::MAX).zip(vm.upvalues(&function)?) {
                if value == *from {
                    vm.set_upvalue(&function, index, to)?;
                }
            }
        }
        Ok(())
    }
}

/// The fields that are tables or functions, in an order that is the same for each run of a file.
fn sorted_fields(vm: &Vm, table: &Table) -> Result<Vec<(Option<String>, Anchor)>> {
    let mut fields = Vec::new();
    for pair in table.pairs::<Value, Value>() {
        let (key, value) = pair.or_error()?;
        let name = match key {
            Value::String(name) => Some(name.to_string_lossy()),
            Value::Integer(index) => Some(index.to_string()),
            _ => None,
        };
        if (value.is_table() || value.is_function()) && name.as_deref() != Some("State") {
            fields.push((name, vm.anchor(value)?));
        }
    }
    fields.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(fields)
}
